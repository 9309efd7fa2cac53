import tracemalloc

import numpy as np
import pytest
from games import arrays

import marketmix as mm


class Counting(mm.PythonRule):
    """Predicts how many outcomes it has been told."""

    def start(self, game):
        return {"told": 0}

    def weigh(self, state, advice):
        return advice.confidence

    def predict(self, state, advice, weights):
        return state["told"]

    def update(self, state, feedback):
        state["told"] += 1


DAYS = np.datetime64("2024-01-01") + np.array([0, 1, 2, 3, 4])


@pytest.mark.parametrize(
    ("details", "options", "told", "timing"),
    [
        ({}, {}, [0, 1, 2, 3, 4], "known before the next round"),
        ({}, {"delay": 2}, [0, 0, 0, 1, 2], "after 2 more rounds"),
        ({"time": [1, 1, 2, 2, 3]}, {}, [0, 0, 2, 2, 4], "at a later time"),
        ({"time": [3, 2, 2, 1, 1]}, {}, [4, 2, 2, 0, 0], "at a later time"),
        ({"time": [3, 2, 2, 1, 1]}, {"sequential": True}, [4, 2, 3, 0, 1], "before the next round"),
        ({"time": [1, 2, 3, 4, 5], "resolved": [4, 2, 0, 9, 9]}, {}, [0, 0, 1, 2, 3], "resolved"),
        ({"time": DAYS}, {"delay": "2d"}, [0, 0, 0, 1, 2], "more than 2 days"),
        (
            {"time": DAYS, "resolved": [DAYS[0], *[None] * 4]},
            {"delay": "2d"},
            [0, 1, 1, 1, 2],
            "without one",
        ),
        ({"series": list("ababa")}, {}, [0, 0, 1, 1, 2], "before the next round"),
    ],
)
def test_a_prediction_uses_exactly_the_outcomes_known_before_it(details, options, told, timing):
    run = mm.replay(mm.Forecasts(np.ones((5, 1)), np.ones(5), **details), Counting(), **options)
    assert run.predictions.tolist() == told
    assert timing in run.timing


def test_open_rounds_are_predicted_but_not_scored_or_learnt():
    run = mm.replay(mm.Forecasts(np.ones((3, 1)), [2, None, 2]), Counting())
    assert run.predictions.tolist() == [0, 1, 1]
    assert (run.total_loss, run.mean_loss, run.resolved_rounds) == (5, 2.5, 2)


def test_with_nobody_present_the_prediction_is_uniform_or_the_last_outcome():
    numbers = mm.Forecasts([[np.nan], [1], [np.nan]], [5, 7, 9])
    np.testing.assert_equal(mm.replay(numbers, "average").predictions, [np.nan, 1, 7])
    stores = mm.Forecasts([[900], [np.nan]], [950, 3], unit=["big", "small"])
    np.testing.assert_equal(mm.replay(stores, "average").predictions, [900, np.nan])
    chances = mm.Forecasts([[[0.9, 0.1]], [[np.nan] * 2]], [0, 0])
    assert mm.replay(chances, "bayes").predictions[1].tolist() == [0.5, 0.5]


def test_a_round_that_nobody_forecast_is_not_scored(tmp_path):
    absent = [np.nan, np.nan]
    forecasts = mm.Forecasts(
        [absent, [1001, 1003], absent, [1009, 1013]],
        [1000, 1003, 2000, 1009],
        rounds=list("abcd"),
        benchmarks={"old": [0, 1000, 0, 1010]},
    )
    comparison = mm.compare(forecasts, hindsight=True)
    assert (comparison["average"].mean_loss, comparison["average"].resolved_rounds) == (2.5, 2)
    references = {each.name: each.mean_loss for each in comparison.boards[0].references}
    assert (references["best expert: 0"], references["benchmark: old"]) == (2, 5)
    assert comparison.scores[-1].same_as.rule.name == "median"
    assert "leaves out 2 rounds that nobody" in " ".join(repr(comparison).split())
    stream = mm.Stream(delay=2)
    stream.feed(forecasts.select([0, 1]))
    stream.save(tmp_path / "state.json")
    fed = mm.Stream.load(tmp_path / "state.json").feed(forecasts)
    np.testing.assert_equal(fed.predictions, mm.replay(forecasts, delay=2).predictions)


def test_regret_is_on_each_experts_own_rounds_weighted_by_confidence():
    forecasts = mm.Forecasts([[0, 3], [2, np.nan]], [0, 0], confidence=[[1, 0.5], [1, 1]])
    assert mm.replay(forecasts, "average").regret == pytest.approx([1, 0.5 * (1 - 9)])


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_each_series_has_a_learner_of_its_own(n_jobs):
    predictions, observed = arrays("probabilities", absent=0.2)
    series = np.array(list("xyz"))[np.random.default_rng(0).integers(0, 3, 60)]
    run = mm.replay(
        mm.Forecasts(predictions, observed, series=series), "gaa", keep_weights=True, n_jobs=n_jobs
    )
    for name, part in run.by_series.items():
        alone = mm.replay(
            mm.Forecasts(predictions[series == name], observed[series == name]), "gaa"
        )
        assert np.array_equal(run.predictions[series == name], alone.predictions)
        assert np.array_equal(run.weights[series == name], alone.weights)
        assert part.total_loss == alone.total_loss
    assert run.bound == pytest.approx(3 * alone.bound)


def test_a_replay_needs_little_memory_beyond_its_input():
    forecasts = mm.Forecasts(*arrays("numbers", rounds=5000, experts=200))
    mm.replay(forecasts.select([0])).regret  # noqa: B018
    tracemalloc.start()
    assert mm.replay(forecasts).regret.shape == (200,)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < forecasts.values.nbytes / 10


def test_a_plugins_exception_comes_through_the_compiled_loop():
    class Broken(Counting):
        def update(self, state, feedback):
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        mm.replay(mm.Forecasts([[1]], [1]), Broken())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "log"}, "scores probabilities, but these forecasts are numbers"),
        ({"prior": [1]}, "a weight for each of 2 experts"),
        ({"prior": [1, -1]}, "expert 'b' must be finite and not negative"),
        ({"prior": {"a": 1}}, "no weight for the expert 'b'"),
        ({"prior": {"a": 1, "bb": 1}}, "Did you mean 'b'"),
        ({"delay": "3d"}, "needs a date"),
        ({"delay": 1, "sequential": True}, "not both"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(mm.MarketmixError, match=message):
        mm.replay(mm.Forecasts([[1, 2]], [1], experts=["a", "b"]), **options)


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_a_run_converts_to_a_frame(library):
    forecasts = mm.Forecasts([[[0.5, 0.5]]] * 2, ["b", None], outcomes=["a", "b"])
    frame = mm.replay(forecasts, "bayes").to_frame(library)
    assert list(frame.columns) == ["round", "prediction_a", "prediction_b", "observed", "loss"]
    assert frame["observed"][0] == "b"


def test_labels_stay_text_in_a_terminal_and_a_notebook():
    run = mm.replay(mm.Forecasts([[1, 2]], [1], experts=["[red]<b>", "\x1b[2J" + "long" * 40]))
    assert "[red]<b>" in repr(run)
    assert "\x1b" not in repr(run)
    assert max(map(len, repr(run).splitlines())) <= 80
    assert "[red]&lt;b&gt;" in run._repr_html_()
