"""Intervals around a combined number, and `auto`'s calibration of quantiles."""

from statistics import NormalDist

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import marketmix as mm

Z90 = NormalDist().inv_cdf(0.95)
LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]


def panel(rounds, seed=0, noise=1.0):
    """Three experts near a moving level, and outcomes with normal noise of this size."""
    rng = np.random.default_rng(seed)
    level = 10 * np.sin(np.arange(rounds) / 30)
    table = level[:, None] + 0.1 * np.reshape(noise, (-1, 1)) * rng.normal(size=(rounds, 3))
    return table, level + noise * rng.normal(size=rounds)


def held(ends, observed):
    return (ends[:, 0] <= observed) & (observed <= ends[:, 1])


def ends_of(table, observed, rule="average", **details):
    return mm.replay(mm.Forecasts(table, observed, **details), rule, intervals=90).intervals[90]


@pytest.mark.parametrize("rule", ["auto", "average", "median", "mlpol", "ridge"])
def test_intervals_approach_the_true_ones_and_leave_the_rule_alone(rule):
    table, observed = panel(3000)
    forecasts = mm.Forecasts(table, observed)
    run = mm.replay(forecasts, rule, intervals=[50, 90])
    assert_array_equal(run.predictions, mm.replay(forecasts, rule).predictions)
    for coverage, ends in run.intervals.items():
        width = 2 * NormalDist().inv_cdf(0.5 + coverage / 200)
        assert held(ends, observed)[10:].mean() == pytest.approx(coverage / 100, abs=0.02)
        assert np.diff(ends[1000:]).mean() == pytest.approx(width, rel=0.08)


def test_intervals_are_nested_and_empty_until_ten_errors_are_known():
    run = mm.replay(mm.Forecasts(*panel(300)), delay=5, intervals=[99, 10, 50, 51])
    assert list(run.intervals) == [10, 50, 51, 99]
    ends = np.hstack([run.intervals[each] for each in (99, 51, 50, 10)])
    assert np.isnan(ends[:15]).all()
    assert (np.diff(ends[15:, [0, 2, 4, 6, 7, 5, 3, 1]]) >= 0).all()


def test_later_outcomes_move_no_interval():
    table, observed = panel(100)
    changed = np.append(observed[:60], np.full(40, -1e6))
    timing = {"time": np.arange(100), "resolved": np.arange(100) + 3}
    before, after = (ends_of(table, each, "auto", **timing) for each in (observed, changed))
    assert_array_equal(before[:64], after[:64])
    assert (before[64] != after[64]).all()


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e12, 0), (1.8, -32)])
def test_intervals_are_free_of_units(factor, shift):
    table, observed = panel(200)
    observed[0] = -1
    converted = ends_of(factor * table + shift, factor * observed + shift)
    assert_allclose((converted - shift) / factor, ends_of(table, observed), atol=1e-8)


@pytest.mark.parametrize("label", ["unit", "horizon", "series", None])
def test_large_and_small_errors_each_get_their_own_width(label):
    noise = np.tile([0.01, 1.0, 100.0], 1500)
    table, observed = panel(len(noise), noise=noise)
    details = {label: np.tile([1, 2, 3], 1500)} if label else {}
    ends = ends_of(table, observed, **details)[1500:]
    for size in np.unique(noise):
        own = noise[1500:] == size
        # Without a label only the experts' spread tells the sizes apart, and it is noisy.
        assert held(ends, observed[1500:])[own].mean() >= (0.86 if label else 0.7)
        if label:
            assert np.diff(ends[own]).mean() == pytest.approx(2 * Z90 * size, rel=0.15)


def test_a_bias_of_one_unit_is_taken_out_of_its_intervals():
    table, observed = panel(4000)
    observed = observed + np.tile([5, -5], 2000)
    ends = ends_of(table, observed, unit=np.tile(["hill", "valley"], 2000))[2000:]
    assert held(ends, observed[2000:]).mean() == pytest.approx(0.9, abs=0.03)
    assert np.diff(ends).mean() < 5 + 2 * Z90  # without the bias taken out, about 10 + 2.6


@pytest.mark.parametrize("where", ["outcome", "forecast"])
@pytest.mark.parametrize("rule", ["auto", "average"])
def test_one_wild_number_does_not_spoil_later_intervals(where, rule):
    table, observed = panel(400)
    (observed if where == "outcome" else table[:, 0])[200] = 1e30
    assert np.diff(ends_of(table, observed, rule)[220:]).mean() == pytest.approx(2 * Z90, rel=0.3)


def test_intervals_follow_a_lasting_change_of_scale():
    noise = np.repeat([1.0, 1000.0], 300)
    observed = noise * np.random.default_rng(0).normal(size=600)
    assert held(ends_of(np.zeros((600, 1)), observed), observed)[330:].mean() > 0.85


def test_counts_get_no_negative_ends_and_perfect_forecasts_no_width():
    counts = np.random.default_rng(0).poisson(0.5, 200)
    assert ends_of(np.full((200, 2), [0.4, 0.6]), counts)[10:].min() == 0
    assert_array_equal(ends_of(np.full((12, 1), 3.0), np.full(12, 3.0))[10:], 3)


def test_a_learner_gives_a_replays_intervals_across_a_save(tmp_path):
    table, observed = panel(40)
    learner, live = mm.Learner(3, intervals=[90]), []
    for round, (row, outcome) in enumerate(zip(table, observed, strict=True)):
        learner.predict(row if round % 2 else row[::1].astype(object))
        assert learner.weights.sum() == pytest.approx(1)
        live.append(learner.intervals[90])
        learner.save(tmp_path / "learner.json")
        learner = mm.Learner.load(tmp_path / "learner.json")
        learner.update(outcome)
    assert_array_equal(live, ends_of(table, observed, "auto"))
    learner.predict_many(table[:2], keys="ab", units=["new", None])
    assert learner.intervals[90].shape == (2, 2)
    assert np.isfinite(learner.intervals[90]).all()


def weekly(first, last, known):
    """Weeks of two series at two horizons, with the outcomes of those before `known`."""
    table, observed = panel(160)
    week, horizon = np.arange(160) // 4, np.tile([1, 2], 80)
    forecasts = mm.Forecasts(
        table,
        np.where(week + horizon <= known, observed, np.nan),
        rounds=np.arange(160),
        time=week,
        resolved=week + horizon - 0.5,
        horizon=horizon,
        series=np.tile(["a", "a", "b", "b"], 40),
    )
    return forecasts.select((first <= week) & (week < last))


def test_a_stream_gives_a_replays_intervals_and_repeats_them(tmp_path):
    whole = mm.replay(weekly(0, 40, 99), intervals=[80, 90])
    apart = mm.replay(weekly(0, 40, 99), intervals=[80, 90], n_jobs=2)
    assert_array_equal(apart.intervals[80], whole.intervals[80])
    assert_array_equal(whole.by_series["b"].intervals[90][-1], whole.intervals[90][-1])
    stream = mm.Stream(intervals=[80, 90])
    for week in range(0, 40, 4):
        combined = stream.feed(weekly(week - 4, week + 4, week + 3))
        assert_array_equal(combined.intervals[90], whole.intervals[90][combined.forecasts.rounds])
        stream.save(tmp_path / "state.json")
        stream = mm.Stream.load(tmp_path / "state.json")


def test_a_saved_stream_may_start_to_give_intervals_but_not_change_them(tmp_path):
    stream, path = mm.Stream(), tmp_path / "state.json"
    stream.feed(weekly(0, 20, 19))
    stream.save(path)
    stream = mm.Stream.load(path, intervals=90)
    combined = stream.feed(weekly(0, 40, 99))
    assert_array_equal(combined.predictions, mm.replay(weekly(0, 40, 99)).predictions)
    assert np.isnan(combined.intervals[90][:100]).all()
    assert np.isfinite(combined.intervals[90][110:]).all()
    stream.save(path)
    with pytest.raises(mm.MarketmixError, match="intervals of 90"):
        mm.Stream.load(path, intervals=80)


@pytest.mark.parametrize("given", [0.9, [80, 100], "wide", [np.nan], True])
def test_a_coverage_must_be_a_percentage(given):
    with pytest.raises(mm.MarketmixError, match="percentages"):
        mm.replay(mm.Forecasts(*panel(5)), intervals=given)


def test_only_numbers_take_intervals():
    with pytest.raises(mm.MarketmixError, match="these are probabilities"):
        mm.replay(mm.demo_forecasts(), intervals=90)


@pytest.mark.parametrize(("bias", "spread"), [(0, 0.3), (1, 0.4), (0.5, 0.6), (0, 1), (0, 3)])
@pytest.mark.parametrize("kind", ["quantiles", "samples"])
def test_auto_calibrates_an_ensemble_that_is_narrow_or_biased(bias, spread, kind):
    table, observed = panel(500, seed=1)
    members = (
        table[:, :1, None] + bias + spread * np.random.default_rng(2).normal(size=(500, 1, 50))
    )
    if kind == "samples":
        draws = mm.replay(mm.Forecasts(members, observed, kind=kind)).predictions
        ends = np.quantile(draws, [0.05, 0.95], axis=1, method="hazen").T
    else:
        quantiles = np.moveaxis(np.quantile(members, LEVELS, axis=2), 0, 2)
        ends = mm.replay(mm.Forecasts(quantiles, observed, quantiles=LEVELS)).predictions[:, [0, 4]]
    assert held(ends, observed).mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("wild", ["outcome", "forecasts"])
def test_a_wild_first_round_does_not_set_the_width(wild):
    random = np.random.default_rng(1)
    observed, forecasts = random.normal(50, 3, 200), random.normal(50, 0.1, (200, 2))
    (observed if wild == "outcome" else forecasts)[0] = 1e6
    run = mm.replay(mm.Forecasts(forecasts, observed), "average", intervals=[90])
    assert np.diff(run.intervals[90])[20:].mean() == pytest.approx(2 * Z90 * 3, rel=0.2)
