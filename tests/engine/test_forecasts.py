import datetime

import numpy as np
import pandas as pd
import pytest

import marketmix as mm

NAMES = {"experts": ["elo", "raptor"], "rounds": ["Mon", "Tue"]}


def with_cell(cell, usual):
    return [[usual, usual], [usual, cell]]


def test_probabilities_that_sum_to_one_within_rounding_are_normalised():
    assert mm.Forecasts([[[0.33] * 3]], [0]).values[0] == pytest.approx([1 / 3] * 3, rel=1e-15)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ([-0.1, 1.1], "probability of 0 is negative"),
        ([0.5, 0.4], "sum to 0.9, not 1"),
        ([60, 40], "percentages"),
        ([0.5, np.nan], "no number for 1"),
        ([np.inf, 0], "must be finite"),
    ],
)
def test_bad_probabilities_are_refused_by_round_and_expert(cell, cause):
    with pytest.raises(mm.MarketmixError, match=f"Round 'Tue', expert 'raptor': .*{cause}"):
        mm.Forecasts(with_cell(cell, [0.5, 0.5]), [0, 1], **NAMES)


@pytest.mark.parametrize("cell", [np.inf, -np.inf, 1e200])
def test_an_infinite_forecast_is_refused_by_round_and_expert(cell):
    with pytest.raises(mm.MarketmixError, match="Round 'Tue', expert 'raptor': a forecast must"):
        mm.Forecasts(with_cell(cell, 1.0), [0, 1], **NAMES)


def test_a_fault_deep_in_a_large_table_is_located():
    predictions = np.ones((5000, 3))
    predictions[10, 0], predictions[4321, 2] = np.nan, np.inf
    with pytest.raises(mm.MarketmixError, match="Round 4321, expert 2"):
        mm.Forecasts(predictions, np.ones(5000))


def test_crossing_quantiles_are_refused():
    with pytest.raises(mm.MarketmixError, match="expert 'raptor': the quantiles cross: 3 at level"):
        mm.Forecasts(with_cell([3, 2], [1, 1]), [0, 1], quantiles=[0.25, 0.75], **NAMES)


def test_a_zero_outcome_is_refused_under_percentage_loss():
    with pytest.raises(mm.MarketmixError, match="Round 'Tue': the outcome is 0"):
        mm.replay(mm.Forecasts(with_cell(1, 1), [1, 0], **NAMES), loss="percentage")


@pytest.mark.parametrize("observed", ["draw", 2, -1, 0.5, True])
def test_an_unknown_outcome_is_refused_by_round(observed):
    with pytest.raises(mm.MarketmixError, match="Round 'Tue': Unknown outcome"):
        mm.Forecasts(np.full((2, 2, 2), 0.5), ["win", observed], outcomes=["win", "loss"], **NAMES)


@pytest.mark.parametrize("blank", [None, np.nan, "", pd.NA])
def test_a_blank_outcome_leaves_the_round_open(blank):
    forecasts = mm.Forecasts(np.full((2, 1, 2), 0.5), ["b", blank], outcomes=["a", "b"])
    assert np.array_equal(forecasts.observed, [1, np.nan], equal_nan=True)


def test_labels_that_are_numbers_are_never_taken_for_indices():
    assert mm.Forecasts(np.full((2, 1, 2), 0.5), [1, 0], outcomes=[1, 0]).observed.tolist() == [
        0,
        1,
    ]


def test_the_arrays_are_copied():
    predictions, observed = np.ones((2, 2)), np.ones(2)
    run = mm.replay(mm.Forecasts(predictions, observed), "average")
    predictions[:], observed[:] = 5, 9
    assert run.regret.tolist() == run.losses.tolist() == [0, 0]


def test_masked_entries_and_zero_confidence_are_absences():
    masked = mm.Forecasts(np.ma.array([[1.0, 9.0]], mask=[[0, 1]]), [1])
    doubted = mm.Forecasts([[1.0, 9.0]], [1], confidence=[[0.5, 0]])
    nullable = mm.Forecasts(pd.DataFrame({"a": [1], "b": [None]}, dtype="Float64"), [1])
    assert masked.values.tolist() == doubted.values.tolist() == nullable.values.tolist() == [[1]]


def test_rows_in_any_order_make_the_same_table():
    rows = mm.Forecasts.from_rows(
        [1, 0, 1], [1, 1, 0], [4, 2, 3], [0, 0], space=mm.Space(), experts=2
    )
    assert np.array_equal(rows.to_array(), [[np.nan, 2], [3, 4]], equal_nan=True)
    with pytest.raises(mm.MarketmixError, match="Round 0, expert 1: the forecast is given twice"):
        mm.Forecasts.from_rows([0, 0], [1, 1], [4, 2], [0], space=mm.Space(), experts=2)


def test_times_in_different_zones_are_compared_as_instants():
    noon = datetime.datetime(2024, 1, 1, 12, tzinfo=datetime.UTC)
    forecasts = mm.Forecasts([[1]] * 2, [1, 1], time=[noon, "2024-01-01T13:00+01:00"])
    assert forecasts.time[0] == forecasts.time[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"predictions": [1, 2]}, "must have shape"),
        ({"predictions": [["a", "b"]] * 2}, "array of numbers"),
        ({"predictions": np.full((2, 2), np.nan), "observed": [None] * 2}, "no forecasts"),
        ({"observed": [1]}, "observed needs one entry for each of the 2 rounds"),
        ({"observed": [1, np.inf]}, "Round 1: The outcome must be a finite number"),
        ({"experts": ["a", "a"]}, "listed twice"),
        ({"experts": ["a"]}, "expected"),
        ({"time": [1, None]}, "Round 1 has no time"),
        ({"time": ["soon", "later"]}, "ISO 8601"),
        ({"time": [1, 2], "resolved": ["2024-01-01"] * 2}, "both be dates"),
        ({"confidence": [[1, 1], [1, 2]]}, "Round 1, expert 1: the confidence"),
        ({"series": ["a", None]}, "Round 1 has no series"),
        ({"delay": "a while"}, "A delay is"),
        ({"delay": -1}, "A delay is"),
    ],
)
def test_other_mistakes_are_named(arguments, message):
    with pytest.raises(mm.MarketmixError, match=message):
        mm.Forecasts(**{"predictions": np.ones((2, 2)), "observed": [1, 1]} | arguments)
