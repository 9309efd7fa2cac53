import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from games import LOSSES, arrays, forecasts_of, space_of

import marketmix as mm


@pytest.fixture
def learner():
    return mm.Learner(["elo", "raptor"], outcomes=["win", "loss"], rule="bayes")


@pytest.mark.parametrize(
    "forecasts",
    [
        [[0.6, 0.4], [0.8, 0.2]],
        np.array([[0.6, 0.4], [0.8, 0.2]], order="F"),
        {"raptor": (0.8, 0.2), "elo": (0.6, 0.4)},
        {"raptor": {"loss": 0.2, "win": 0.8}, "elo": pd.Series({"loss": 0.4, "win": 0.6})},
        {"elo": [0.7, 0.3]},
        [None, [0.7, 0.3]],
        pd.DataFrame({"raptor": [0.2, 0.8], "elo": [0.4, 0.6]}, index=["loss", "win"]),
    ],
)
def test_forecasts_may_come_in_many_forms(learner, forecasts):
    assert learner.predict(forecasts) == pytest.approx([0.7, 0.3])


def test_numbers_give_a_float():
    assert mm.Learner(["a", "b"]).predict(pd.Series({"b": 3, "a": 1})) == pytest.approx(2)
    assert type(mm.Learner(2).predict([1, 3])) is float


def test_a_late_update_uses_the_prediction_that_was_issued(learner):
    learner.predict([[0.9, 0.1], [0.1, 0.9]], key="first")
    learner.predict({"elo": [0.8, 0.2]}, key="second")
    learner.predict([[0.6, 0.4], [0.2, 0.8]])
    assert learner.open_rounds == ["first", "second", None]
    learner.update("win", key="second")
    learner.update("win")
    learner.update("loss", key="first")
    assert learner.weights == pytest.approx(np.array([0.6 * 0.1, 0.2 * 0.9]) / 0.24)
    assert "2 rounds" in learner.no_bound_reason


def test_predicting_again_replaces_the_open_round(learner):
    learner.predict([[0.9, 0.1], [0.1, 0.9]])
    assert learner.weights.tolist() == [0.5, 0.5]
    learner.predict([[0.1, 0.9], [0.3, 0.7]])
    learner.update("win")
    assert learner.weights == pytest.approx([0.25, 0.75])
    assert (learner.open_rounds, learner.rounds) == ([], 1)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda it: it.update("draw"), "Unknown outcome 'draw'"),
        (lambda it: it.update("win", key="never"), "Unknown open round 'never'"),
        (lambda it: it.predict([[0.5, 0.5], [0.5, 0.9]]), "Round 0, expert 'raptor'.*sum to 1.4"),
        (lambda it: it.predict({"new": [0.5, 0.5], "elo": [2, -1]}), "expert 'elo'.*negative"),
        (lambda it: it.predict([[0.5, 0.5]]), "each of the 2 experts"),
        (lambda it: it.predict([0.5, 0.5]), "expert 'elo': expected 2 numbers"),
        (lambda it: it.predict({"elo": {"won": 1}}), "Did you mean 'win'"),
        (lambda it: it.predict([[1, 0]] * 2, confidence=[1, 2]), "confidence must be between"),
        (lambda it: it.predict([[1, 0]] * 2, key=[1]), "key"),
    ],
)
def test_a_refused_call_changes_nothing(learner, mistake, message):
    learner.predict([[0.1, 0.9], [0.3, 0.7]])
    with pytest.raises(mm.MarketmixError, match=message):
        mistake(learner)
    learner.update("win")
    assert learner.weights == pytest.approx([0.25, 0.75])


def test_an_outcome_is_learnt_once(learner):
    learner.predict([[0.1, 0.9], [0.3, 0.7]])
    learner.update("win")
    with pytest.raises(mm.MarketmixError, match="No round is open"):
        learner.update("win")


@pytest.mark.parametrize("rule", ["bayes", "aa", "mlpol", "boa", "ewa"])
def test_joining_late_is_the_same_as_having_been_absent(rule):
    predictions, observed = arrays("probabilities")
    predictions[:20, 3] = np.nan
    learner = mm.Learner(3, 3, rule=rule)
    whole = mm.replay(mm.Forecasts(predictions, observed), rule)
    for forecasts, outcome, issued in zip(predictions, observed, whole.predictions, strict=True):
        assert learner.predict(dict(enumerate(forecasts))) == pytest.approx(issued, rel=1e-9)
        learner.update(outcome)
    assert learner.bound == pytest.approx(whole.bound)


def test_gaa_reports_no_bound_once_an_expert_has_joined():
    learner = mm.Learner(["a"], 2, rule="gaa")
    learner.predict({"a": [0.5, 0.5], "b": [0.9, 0.1]})
    learner.update(0)
    assert learner.bound is not None
    learner.predict({"c": [0.5, 0.5]})
    assert "joined in mid-game" in learner.no_bound_reason


def test_a_learner_survives_pickling_with_a_round_open():
    learner = mm.Learner(2)
    learner.predict([1, 3])
    twin = pickle.loads(pickle.dumps(learner))
    for each in (learner, twin):
        each.update(3)
    assert twin.predict([2, 5]) == learner.predict([2, 5]) > 3.5


def test_pandas_forecasts_are_matched_by_label_or_else_by_position():
    learner = mm.Learner(["a", "b"], rule="average", prior=[3, 1])
    assert (
        learner.predict(pd.Series([0.0, 4.0])) == learner.predict(pd.Series({"b": 4, "a": 0})) == 1
    )
    learner = mm.Learner(["a", "b"], ["yes", "no"], rule="average")
    rows = pd.DataFrame({"no": [0.1, 0.3], "yes": [0.9, 0.7]}, index=["a", "b"])
    assert learner.predict(rows) == pytest.approx([0.8, 0.2])


@pytest.mark.parametrize("kind", LOSSES)
@pytest.mark.parametrize("form", ["array", "dict", "confidence", "confidence in a list"])
def test_late_rounds_with_absences_and_units_are_replays_however_given(kind, form):
    predictions, observed = arrays(kind, experts=12, absent=0.5)
    predictions[[0, 7]], predictions[9, 1:] = np.nan, np.nan
    units = np.arange(len(observed)) % 3
    trust = np.random.default_rng(0).integers(0, 4, predictions.shape[:2]) / 3
    trust = trust if "confidence" in form else None
    table = forecasts_of(kind, predictions, observed, confidence=trust, unit=units, delay=2)
    learner, issued = mm.Learner(12, loss=LOSSES[kind], **space_of(kind)), []
    for round, rows in enumerate(predictions):
        named = {at: row.tolist() for at, row in enumerate(rows) if not np.isnan(row).any()}
        options = {"key": round, "unit": round % 3}
        if trust is not None:
            options["confidence"] = trust[round].tolist() if "list" in form else trust[round]
        issued.append(learner.predict(named if form == "dict" else rows, **options))
        learner = copy.deepcopy(learner) if round % 20 == 0 else learner
        if round >= 2:
            learner.update(observed[round - 2], key=round - 2)
    np.testing.assert_equal(issued, mm.replay(table, loss=LOSSES[kind]).predictions)


def test_an_unsound_forecast_leaves_an_open_round_with_absences_as_it_was():
    learner = mm.Learner(3, rule="ewa(eta=1)")
    learner.predict([1.0, np.nan, 3.0])
    with pytest.raises(mm.MarketmixError, match="expert 2"):
        learner.predict([np.nan, 7.0, np.inf])
    copy.deepcopy(learner).update(0.0)
    learner.update(2.5)  # the regrets are −1, 0 and 1
    assert learner.weights == pytest.approx(np.exp([-1, 0, 1]) / np.exp([-1, 0, 1]).sum())
