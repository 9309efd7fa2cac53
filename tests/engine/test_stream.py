import json
from functools import partial

import numpy as np
import polars as pl
import pytest
from games import LOSSES, PAIRINGS, absence_for, arrays, forecasts_of

import marketmix as mm

NAMES = ["a", "b", "c", "d"]


def weekly(kind, rule, seed=0):
    """Twenty weeks of three rounds, whose outcomes come up to three weeks late."""
    predictions, observed = arrays(kind, absent=absence_for(rule), seed=seed)
    time = np.arange(60) // 3
    resolved = time + np.random.default_rng(seed).integers(0, 4, 60)
    return predictions, observed, {"time": time, "resolved": resolved, "rounds": np.arange(60)}


def feed_and_reload(stream, forecasts, path):
    combined = stream.feed(forecasts)
    stream.save(path)
    return mm.Stream.load(path), combined


@pytest.mark.parametrize(("rule", "kind"), PAIRINGS)
def test_pieces_saved_in_between_equal_one_run(rule, kind, tmp_path):
    predictions, observed, details = weekly(kind, rule)
    whole = forecasts_of(kind, predictions, observed, **details)
    stream, issued = mm.Stream(rule, LOSSES[kind], window=5), []
    for rounds in np.split(np.arange(60), [4, 9, 30, 31]):
        stream, combined = feed_and_reload(stream, whole.select(rounds), tmp_path / "state.json")
        issued.append(combined.predictions)
    assert np.array_equal(np.concatenate(issued), mm.replay(whole, rule, LOSSES[kind]).predictions)


@pytest.mark.parametrize("timing", [{}, {"sequential": True}, {"delay": 4}, {"delay": "9d"}])
@pytest.mark.parametrize("has_resolved", [False, True])
def test_pieces_equal_one_run_under_every_timing(timing, has_resolved, tmp_path):
    predictions, observed, details = weekly("numbers", "auto")
    for name in ("time", "resolved"):
        details[name] = np.datetime64("2024-01-01") + 7 * details[name]
    details["resolved"] = details["resolved"] if has_resolved else None
    whole = forecasts_of("numbers", predictions, observed, series=np.arange(60) % 2, **details)
    stream, issued = mm.Stream(**timing), []
    for rounds in np.split(np.arange(60), 12):
        stream, combined = feed_and_reload(stream, whole.select(rounds), tmp_path / "state.json")
        issued.append(combined.predictions)
    assert np.array_equal(np.concatenate(issued), mm.replay(whole, **timing).predictions)


@pytest.mark.parametrize("kind", list(LOSSES))
def test_a_growing_file_with_outcomes_filled_in_later_and_new_experts_equals_one_auto_run(kind):
    predictions, observed, details = weekly(kind, "auto", seed=1)
    predictions[:20, 3] = predictions[:8, 0] = np.nan
    whole = mm.replay(forecasts_of(kind, predictions, observed, experts=NAMES, **details))
    # The guard on probabilities shares its prior among the experts, so it must know how many.
    stream = mm.Stream(window=8, experts=NAMES if kind == "probabilities" else ())
    for week in range(20):
        seen = slice(3 * week + 3)
        so_far = {name: column[seen] for name, column in details.items()}
        known = np.where(so_far["resolved"] < week, observed[seen], np.nan)
        present = [k for k in (3, 2, 1, 0) if not np.isnan(predictions[seen, k]).all()]
        names = [NAMES[k] for k in present]
        piece = forecasts_of(kind, predictions[seen][:, present], known, experts=names, **so_far)
        combined = stream.feed(piece)
        assert (combined.new, combined.revisions) == (3, [])
        assert combined.predictions[-3:] == pytest.approx(whole.predictions[seen][-3:], rel=1e-9)
    assert combined.skipped > 0


@pytest.mark.parametrize(
    "details",
    [
        {"time": np.arange(60)},
        {"rounds": np.arange(60)},
        {"rounds": np.random.default_rng(0).permutation(60)},
    ],
    ids=["times", "rising names", "unordered names"],
)
def test_rows_fed_twice_are_learnt_once_and_older_ones_are_counted(details):
    whole = forecasts_of("numbers", *arrays("numbers"), **details)
    stream = mm.Stream("mlpol", sequential=True, window=10)
    stream.feed(whole)
    weights = stream.learners[None].weights
    again = stream.feed(whole)
    assert (again.new, again.learnt, again.repeated, again.skipped) == (0, 0, 10, 50)
    assert np.array_equal(stream.learners[None].weights, weights)


def test_an_ancient_piece_with_rising_names_is_not_learnt_again():
    whole = forecasts_of("numbers", *arrays("numbers"), rounds=[f"week {n}" for n in range(60)])
    stream = mm.Stream(window=10)
    stream.feed(whole)
    assert stream.feed(whole.select(range(5, 15))).skipped == 10


def test_a_backfilled_round_is_not_predicted_from_its_own_future():
    stream = mm.Stream()
    stream.feed(mm.Forecasts([[1, 2]] * 3, [1, 1, 1], time=[1, 3, 5]))
    late = stream.feed(mm.Forecasts([[1, 2]] * 2, [1, 1], time=[2, 4]))
    assert (late.skipped, late.forecasts.time.tolist()) == (1, [4])


def test_revisions_are_reported_and_not_learnt():
    predictions, observed = arrays("numbers", rounds=5)
    stream = mm.Stream()
    first = stream.feed(mm.Forecasts(predictions, observed, rounds=list("vwxyz")))
    observed[1], predictions[2, 0] = 7.0, 9.0
    again = stream.feed(mm.Forecasts(predictions, observed, rounds=list("vwxyz")))
    assert [place for place, _ in again.revisions] == ["Round 'w'", "Round 'x'"]
    assert "to 7.0" in again.revisions[0][1]
    assert np.array_equal(again.predictions, first.predictions)


def test_a_revision_is_found_anywhere_in_a_long_history():
    predictions, observed = arrays("numbers", rounds=10_000)
    names = np.arange(10_000)
    stream = mm.Stream("average", window=10_000)
    stream.feed(mm.Forecasts(predictions, observed, rounds=names))
    predictions[[4_500, 9_999], 0] += 1
    again = stream.feed(mm.Forecasts(predictions[7:], observed[7:], rounds=names[7:]))
    assert [place for place, _ in again.revisions] == ["Round 4500", "Round 9999"]


def test_a_forecast_that_comes_in_before_anything_is_learnt_is_taken_in():
    stream = mm.Stream("average")
    stream.feed(mm.Forecasts([[1, np.nan]], [None], rounds=["May"]))
    again = stream.feed(mm.Forecasts([[1, 3]], [None], rounds=["May"]))
    assert (again.predictions.tolist(), again.revisions) == ([2], [])


def test_outcomes_are_matched_by_name():
    stream = mm.Stream("bayes")
    stream.feed(mm.Forecasts([[[0.8, 0.2], [0.4, 0.6]]], ["y"], outcomes=["y", "n"], rounds=[1]))
    swapped = mm.Forecasts([[[0, 1], [1, 0]]], [None], outcomes=["n", "y"], rounds=[2])
    assert stream.feed(swapped).predictions[0] == pytest.approx([1 / 3, 2 / 3])


def test_the_state_does_not_grow_with_history(tmp_path):
    sizes = []
    for rounds in (200, 2000):
        stream = mm.Stream(window=50)
        stream.feed(forecasts_of("numbers", *arrays("numbers", rounds), time=np.arange(rounds)))
        stream.save(tmp_path / f"{rounds}.json")
        sizes.append((tmp_path / f"{rounds}.json").stat().st_size)
    assert sizes[1] < 1.05 * sizes[0]


def test_a_feed_that_fails_changes_nothing(tmp_path):
    class Fragile(mm.PythonRule):
        def start(self, game):
            return {"rounds": 0}

        def weigh(self, state, advice):
            return advice.forecasts[:, 0]

        def update(self, state, feedback):
            state["rounds"] += 1

    stream = mm.Stream(Fragile())
    stream.feed(mm.Forecasts([[1, 2]], [1], rounds=[0]))
    stream.save(tmp_path / "before.json")
    with pytest.raises(mm.MarketmixError, match="finite weight"):
        stream.feed(mm.Forecasts([[1, 2], [1, -2]], [1, 1], rounds=[1, 2]))
    stream.save(tmp_path / "after.json")
    before, after = (json.loads((tmp_path / f"{n}.json").read_text()) for n in ("before", "after"))
    assert before == after


@pytest.mark.parametrize(
    ("piece", "message"),
    [
        (mm.Forecasts([[1, 2]], [1]), "needs a round name or a time"),
        (mm.Forecasts([[1, 2]], [1], time=[3]), "have numbers for times, but the state has no"),
        (mm.Forecasts([[1, 2]], [1], rounds=[2], series=["x"]), "have series, or neither"),
        (mm.Forecasts([[1, 2]] * 2, [1, 1], rounds=[2, 2]), "Two rounds are named 2"),
        (mm.Forecasts([[[1, 0]]], [1], rounds=[2]), "but the state is for numbers"),
    ],
)
def test_a_piece_that_does_not_fit_is_refused(piece, message):
    stream = mm.Stream()
    stream.feed(mm.Forecasts([[1, 2]], [1], rounds=[1]))
    with pytest.raises(mm.MarketmixError, match=message):
        stream.feed(piece)


@pytest.mark.parametrize("overlap", [0, 2, 60])
def test_rounds_known_by_time_and_unit_may_be_cut_anywhere(overlap):
    predictions, observed = arrays("probabilities")
    (time, unit), stream, issued = np.divmod(np.arange(60), 5), mm.Stream("mlpol"), []
    for first in range(0, 60, 4):
        rows = slice(max(first - overlap, 0), first + 4)
        combined = stream.feed(
            mm.Forecasts(predictions[rows], observed[rows], time=time[rows], unit=unit[rows])
        )
        assert (combined.new, combined.revisions) == (4, [])
        issued.append(combined.predictions[-4:])
    whole = mm.replay(mm.Forecasts(predictions, observed, time=time), "mlpol")
    assert np.array_equal(np.concatenate(issued), whole.predictions)


def test_a_nameless_round_gets_its_own_outcome_in_any_order():
    rows, stream = [[1, 2], [200, 100]], mm.Stream("mlpol")
    stream.feed(mm.Forecasts(rows, [None, None], time=[1, 1], keys={"home": ["Ely", "Rye"]}))
    again = stream.feed(mm.Forecasts(rows[1:], [100], time=[1], keys={"home": ["Rye"]}))
    assert (again.new, again.predictions.tolist(), again.waiting) == (0, [150], 1)
    assert stream.feed(
        mm.Forecasts([[5, 7]], [None], time=[2], keys={"home": ["Ely"]})
    ).predictions == [7]
    assert len(stream.learners[None].open_rounds) == 2


@pytest.mark.parametrize("name", ["time", "rounds"])
def test_rows_laid_out_ahead_are_predicted_once_they_are_filled_in(name):
    predictions, observed = arrays("numbers", rounds=8)
    weeks, stream = np.arange(8), mm.Stream()
    for week in weeks:
        so_far = np.where(weeks[:, None] <= week, predictions, np.nan)
        known = np.where(weeks < week, observed, np.nan)
        combined = stream.feed(mm.Forecasts(so_far, known, **{name: weeks}))
    whole = mm.replay(mm.Forecasts(predictions, observed, **{name: weeks}))
    assert np.array_equal(combined.predictions, whole.predictions)


def test_an_open_round_keeps_the_forecasts_that_a_later_piece_leaves_out():
    stream = mm.Stream("average")
    stream.feed(mm.Forecasts([[1]], [None], experts=["a"], rounds=["May"]))
    assert stream.feed(mm.Forecasts([[3]], [None], experts=["b"], rounds=["May"])).predictions == [
        2
    ]
    closed = stream.feed(mm.Forecasts([[1]], [5], experts=["a"], rounds=["May"]))
    assert (closed.predictions.tolist(), closed.revisions) == ([2], [])


def test_a_revision_is_reported_even_while_its_outcome_waits():
    stream = mm.Stream()
    stream.feed(mm.Forecasts([[1, 2]], [1], time=[1]))
    assert "from 1.0 to 2.0" in stream.feed(mm.Forecasts([[1, 2]], [2], time=[1])).revisions[0][1]


def test_a_name_that_is_used_again_later_is_refused():
    stream = mm.Stream()
    stream.feed(mm.Forecasts([[1, 2]], [1], rounds=["final"], time=[2024]))
    with pytest.raises(mm.MarketmixError, match="now has a later time"):
        stream.feed(mm.Forecasts([[3, 4]], [None], rounds=["final"], time=[2025]))


def test_a_learner_cannot_erase_the_record_of_what_a_stream_was_fed(tmp_path):
    whole = forecasts_of("numbers", *arrays("numbers"), time=np.arange(60))
    feed_and_reload(mm.Stream(), whole, tmp_path / "state.json")
    learner = mm.Learner.load(tmp_path / "state.json")
    with pytest.raises(mm.MarketmixError, match="which rounds have been fed"):
        learner.save(tmp_path / "state.json")
    learner.save(tmp_path / "learner.json")
    assert mm.Stream.load(tmp_path / "state.json").feed(whole).learnt == 0


def test_rounds_with_equal_forecasts_are_told_apart_by_their_keys_or_refused():
    stream = mm.Stream("mlpol")
    for home in ("Ely", "Rye"):
        batch = mm.Forecasts([[1, 2]], [None], time=[1], keys={"home": [home]})
        assert stream.feed(batch).new == 1
    with pytest.raises(mm.MarketmixError, match="contradicts the state"):
        stream.feed(mm.Forecasts([[1, 2]], [2], time=[1]))
    with pytest.raises(mm.MarketmixError, match="no column tells them apart"):
        stream.feed(mm.Forecasts([[1, 2]] * 2, [2, 2], time=[2, 2], keys={"home": ["Ely"] * 2}))


@pytest.mark.parametrize("kind", list(LOSSES))
def test_a_batch_may_hold_outcomes_alone(kind):
    predictions, observed = arrays(kind, rounds=9)
    stream, issued = mm.Stream(), []
    for week in range(9):
        rounds, outcomes = [week], [0, 1, 2] if kind == "probabilities" else None
        batch = forecasts_of(kind, predictions[rounds], [None], rounds=rounds)
        issued.append(stream.feed(batch).predictions[0])
        alone = mm.Forecasts.from_rows(
            [], [], [], observed[rounds], experts=[], space=mm.Space.of(outcomes), rounds=rounds
        )
        assert stream.feed(alone).learnt == 1
    whole = mm.replay(forecasts_of(kind, predictions, observed))
    assert np.array_equal(issued, whole.predictions)


def test_a_round_that_is_later_annulled_is_given_up():
    stream = mm.Stream()
    stream.feed(mm.Forecasts([[1, 2]], [None], rounds=["May"]))
    combined = stream.feed(mm.Forecasts([[1, 2]], [None], rounds=["May"], annulled=[True]))
    assert (combined.learnt, combined.revisions, stream.learners[None].open_rounds) == (0, [], [])


def test_outcomes_alone_may_list_more_options_than_the_state_has_seen():
    stream, table = mm.Stream("bayes"), partial(mm.Forecasts.from_rows, experts=["a"])
    stream.feed(table([0], [0], [[0.6, 0.4]], [None], round_outcomes=[["x", "y"]], rounds=["q1"]))
    results = table([], [], [], ["x", "z"], round_outcomes=[[*"xy"], [*"xyz"]], rounds=["q1", "q2"])
    combined = stream.feed(results)
    assert (combined.learnt, combined.skipped, len(combined.predictions)) == (1, 1, 0)


@pytest.mark.parametrize("has_times", [False, True])
def test_a_name_is_never_learnt_again_however_long_ago_it_left_the_window(has_times, tmp_path):
    names = [f"game {n}" for n in np.random.default_rng(0).permutation(60)]

    def batch(rows, start=0):
        time = {"time": start + np.arange(60)[rows]} if has_times else {}
        return mm.Forecasts(*(each[rows] for each in arrays("numbers")), rounds=names[rows], **time)

    stream, _ = feed_and_reload(mm.Stream(window=5), batch(slice(60)), tmp_path / "state.json")
    again = stream.feed(batch(slice(10, 20)))
    assert (again.learnt, again.skipped, again.first_skipped) == (0, 10, f"Round {names[10]!r}")
    if has_times:
        with pytest.raises(mm.MarketmixError, match="now has a later time"):
            stream.feed(batch(slice(10, 20), start=100))


@pytest.mark.parametrize("kind", list(LOSSES))
def test_the_weights_of_pieces_are_those_of_one_run(kind):
    predictions, observed, details = weekly(kind, "auto")
    whole, stream = forecasts_of(kind, predictions, observed, **details), mm.Stream("mlpol")
    pieces = [stream.feed(whole.select(x), keep_weights=True) for x in np.split(np.arange(60), 4)]
    frame = pl.concat(map(mm.weights_frame, pieces))
    assert frame.equals(mm.weights_frame(mm.replay(whole, "mlpol")))
