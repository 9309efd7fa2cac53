"""One player takes many series in turn, and each must fare as it would alone."""

import numpy as np
import pytest
from games import LOSSES, arrays, forecasts_of
from numpy.testing import assert_allclose, assert_array_equal

import marketmix as mm
from marketmix._data.revisions import Revisions

ROUNDS, SERIES = 360, 12


class Recent(mm.PythonRule):
    name = "recent_loss"

    def start(self, game):
        return {"loss": np.zeros(game.experts)}

    def weigh(self, state, round):
        return 1 / (1 + state["loss"][round.experts])

    def update(self, state, feedback):
        state["loss"][feedback.experts] = feedback.losses


GAMES = [
    *(("auto", kind) for kind in LOSSES),
    ("adahedge", "numbers"),
    ("fixed_share", "numbers"),
    ("gaa", "probabilities"),
    (Recent(), "numbers"),
]


def panel(kind, observed=None, rounds=slice(None)):
    """Series of unequal lengths, whose outcomes come up to three steps late."""
    rng = np.random.default_rng(0)
    predictions, outcomes = arrays(kind, rounds=ROUNDS, absent=0.2)
    time, series = np.sort(rng.integers(0, 30, ROUNDS)), rng.integers(0, SERIES, ROUNDS)
    details = {"time": time, "resolved": time + rng.integers(0, 3, ROUNDS), "series": series}
    details |= {"rounds": np.arange(ROUNDS), "unit": series + time // 12}
    outcomes = outcomes if observed is None else observed
    return forecasts_of(kind, predictions, outcomes, **details).select(np.arange(ROUNDS)[rounds])


@pytest.mark.parametrize(("rule", "kind"), GAMES, ids=str)
def test_each_series_fares_as_it_would_alone(rule, kind):
    whole = panel(kind)
    run = mm.replay(whole, rule, LOSSES[kind])
    for name in range(SERIES):
        alone = mm.replay(whole.select(whole.series == name), rule, LOSSES[kind])
        assert_array_equal(run.predictions[whole.series == name], alone.predictions)
        assert_array_equal(run.by_series[name].bound, alone.bound)


@pytest.mark.parametrize(("rule", "kind"), GAMES, ids=str)
def test_a_saved_stream_of_many_series_equals_one_replay(rule, kind, tmp_path):
    """Batches are small, so that most leave some series out, and some bring new units."""
    if not isinstance(rule, str):
        mm.register(Recent)
    whole, stream = panel(kind), mm.Stream(rule, LOSSES[kind])
    expected = mm.replay(whole, rule, LOSSES[kind]).predictions
    for time in range(30):
        batch = whole.time == time
        assert_array_equal(stream.feed(whole.select(batch)).predictions, expected[batch])
        stream.save(tmp_path / "state.json")
        stream = mm.Stream.load(tmp_path / "state.json")


@pytest.mark.parametrize(("rule", "kind"), GAMES, ids=str)
def test_each_prediction_learns_from_the_outcomes_as_they_then_stood(rule, kind):
    rng, whole = np.random.default_rng(1), panel(kind)
    rounds = rng.choice(ROUNDS, 150, replace=False)
    until = whole.time[rounds] + rng.integers(1, 12, 150)
    revisions = Revisions(rounds, until, rng.permutation(whole.observed)[:150])
    found = mm.replay(whole._with(_revisions=revisions), rule, LOSSES[kind]).predictions
    for time in range(30):
        then = whole.observed.copy()
        then[rounds[until >= time]] = revisions.outcomes[until >= time]
        expected = mm.replay(panel(kind, then), rule, LOSSES[kind]).predictions
        assert_array_equal(found[whole.time == time], expected[whole.time == time])


def test_a_series_saves_nothing_for_units_that_it_never_met(tmp_path):
    def size(count):
        each = np.repeat(np.arange(count), 3)
        table = mm.Forecasts(
            *arrays("numbers", rounds=3 * count), series=each, unit=each, rounds=range(3 * count)
        )
        stream = mm.Stream()
        stream.feed(table)
        stream.save(tmp_path / f"{count}.json")
        return (tmp_path / f"{count}.json").stat().st_size

    assert size(2000) < 11 * size(200)


@pytest.mark.parametrize("rule", ["auto", "aa"])
def test_a_backlog_of_open_rounds_may_come_and_go(rule, tmp_path):
    """The room for slices grows past what kernels hand over, and is then more than is needed."""
    predictions, observed = arrays("probabilities", rounds=900)
    time, series = np.divmod(np.arange(900), 3)
    resolved = np.where((series == 0) & (time > 40), np.maximum(time, 200), time)
    details = {"time": time, "resolved": resolved, "series": series}
    whole, stream = forecasts_of("probabilities", predictions, observed, **details), mm.Stream(rule)
    expected = mm.replay(whole, rule).predictions
    for week in range(15):
        batch = time // 20 == week
        assert_allclose(stream.feed(whole.select(batch)).predictions, expected[batch], rtol=1e-12)
        stream.save(tmp_path / "state.json")
        stream = mm.Stream.load(tmp_path / "state.json")
