import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import marketmix as mm

CHANCES = {"ann": [0.9, 0.2, 0.6, 0.1], "bob": [0.7, 0.4, 0.5, 0.3]}
NAN = np.nan


def by_each_route(observed):
    frame = pl.DataFrame({"observed": observed, **CHANCES})
    long = frame.with_row_index("round").unpivot(
        index=["round", "observed"], variable_name="expert"
    )
    return [mm.Forecasts(CHANCES, observed), mm.read_forecasts(frame), mm.read_forecasts(long)]


@pytest.mark.parametrize(
    "observed",
    [[1, 0, None, 0], [True, False, None, False], ["Yes", "no", None, "N"], [1.0, 0.0, 0.5, 0.0]],
)
def test_chances_of_a_yes_are_the_same_by_every_route(observed):
    for forecasts in by_each_route(observed):
        assert (forecasts.experts, forecasts.outcomes) == (("ann", "bob"), ("yes", "no"))
        assert_allclose(forecasts.to_array()[0], [[0.9, 0.1], [0.7, 0.3]])
        assert mm.replay(forecasts, "average").mean_loss == pytest.approx(
            -np.log(0.8 * 0.7 * 0.8) / 3
        )


def test_a_question_that_resolved_to_a_fraction_is_annulled_and_counted():
    for forecasts in by_each_route([1.0, 0.0, 0.5, 0.0]):
        assert forecasts.annulled.tolist() == [False, False, True, False]
        assert "1 round that resolved to a fraction" in " ".join(forecasts.notes)


@pytest.mark.parametrize("rates", [[0.8, 0.3, 0.5, 0.2], [0, 0, 0.4, 0], [1, 0, 0.4, 0.3]])
def test_rates_stay_numbers(rates):
    for forecasts in by_each_route(list(map(float, rates))):
        assert forecasts.observed.tolist() == rates


def test_the_kind_can_be_stated():
    assert mm.Forecasts([[1, 2]], [1]).values.tolist() == [[1], [2]]
    assert mm.Forecasts([[0.25]], [1], kind="numbers").values.tolist() == [[0.25]]
    assert mm.Forecasts([[1]], [1], kind="probabilities").values.tolist() == [[1, 0]]
    with pytest.raises(mm.MarketmixError, match="Round 0, expert 1: 80 is not a chance"):
        mm.Forecasts([[0.5, 80]], [1], kind="probabilities")
    with pytest.raises(mm.MarketmixError, match="kind must"):
        mm.Forecasts([[[0.5, 0.5]]], [1], kind="numbers")


def test_with_two_outcomes_a_number_is_the_chance_of_the_first_or_of_the_yes():
    rain = mm.Forecasts([[0.75]], ["dry"], outcomes=["wet", "dry"], benchmarks={"b": [0.5]})
    assert (rain.values.tolist(), rain.observed.tolist()) == ([[0.75, 0.25]], [1])
    assert rain.benchmarks["b"].tolist() == [[0.5, 0.5]]
    for outcomes in ([0, 1], [1, 0], ["no", "yes"], ["true", "false"]):
        run = mm.replay(mm.Forecasts([[0.75]], [1], outcomes=outcomes), "average")
        assert run.mean_loss == pytest.approx(-np.log(0.75))
    with pytest.raises(mm.MarketmixError, match="by its label"):
        mm.Forecasts([[0.75]], [1], outcomes=["wet", "dry"])
    with pytest.raises(mm.MarketmixError, match="one expert's probabilities"):
        mm.Forecasts([[0.7, 0.3], [0.4, 0.6], [0.5, 0.5]], [None] * 3, outcomes=["wet", "dry"])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_columns_are_matched_by_name(frame):
    given, trust = frame({"b": [20.0], "a": [10.0]}), frame({"a": [1.0], "b": [0.5]})
    forecasts = mm.Forecasts(given, [11], experts=["a", "b"], confidence=trust)
    assert (forecasts.to_array().tolist(), forecasts.confidence.tolist()) == ([[10, 20]], [1, 0.5])
    assert mm.Forecasts(given, [11], confidence=trust).confidence.tolist() == [0.5, 1]
    assert mm.Forecasts(given, [11], experts=["x", "y"]).to_array().tolist() == [[20, 10]]
    with pytest.raises(mm.MarketmixError, match="Unknown expert 'c'"):
        mm.Forecasts(given, [11], experts=["a", "c"])
    with pytest.raises(mm.MarketmixError, match="Unknown expert in the confidence 'c'"):
        mm.Forecasts(given, [11], confidence=frame({"a": [1.0], "c": [0.5]}))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_outcomes_are_matched_by_name(frame):
    given = {"a": frame({"x": [0.75], "y": [0.25]}), "b": frame({"y": [1.0], "x": [0.0]})}
    assert mm.Forecasts(given, ["y"]).values.tolist() == [[0.75, 0.25], [0, 1]]
    assert mm.Forecasts(given, ["y"], outcomes=["y", "x"]).values.tolist() == [[0.25, 0.75], [1, 0]]


def test_rounds_are_matched_by_index():
    backwards = pd.Series([3.0, 2, 1], index=[2, 1, 0])
    details = dict.fromkeys(["time", "resolved", "rounds", "series", "unit", "horizon"], backwards)
    forecasts = mm.Forecasts(
        {"a": pd.Series([1.0, 2, 3]), "b": backwards},
        backwards,
        confidence=pd.DataFrame({"b": backwards / 4}),
        benchmarks=backwards.to_frame("mean"),
        kept={"size": backwards},
        **details,
    )
    columns = [forecasts.to_array()[:, 1], 4 * forecasts.confidence[1::2], forecasts.kept["size"]]
    columns += [forecasts.benchmarks["mean"][:, 0], forecasts.observed]
    for column in [*columns, *(getattr(forecasts, name) for name in details)]:
        assert column.tolist() == [1, 2, 3]


def test_indexes_that_do_not_match_are_refused():
    with pytest.raises(mm.MarketmixError, match="index of observed"):
        mm.Forecasts(pd.DataFrame({"a": [1.0, 2]}), pd.Series([1.0, 2], index=[5, 6]))
    with pytest.raises(mm.MarketmixError, match="index of time"):
        mm.Forecasts([[1], [2]], pd.Series([1, 2]), time=pd.Series([1, 2], index=[1, 0]))


def test_a_series_for_each_round_is_matched_by_name():
    rows = [pd.Series({"a": 1, "b": 2}), pd.Series({"b": 4, "a": 3})]
    assert mm.Forecasts(rows, [2, 3]).to_array().tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_dates_are_not_forecasts(frame):
    with pytest.raises(mm.MarketmixError, match=r"'day'.*dates"):
        mm.Forecasts(frame({"day": np.array(["2024-01-01"], "M8[us]"), "a": [2.0]}), [2])


def test_masks_are_honoured_in_lists():
    rows = [np.ma.array([1.0, 99], mask=[0, 1]), np.ma.array([2.0, 3])]
    days = np.ma.array(np.array(["2024-01-01", "2024-01-02"], "M8[ns]"), mask=[0, 1])
    forecasts = mm.Forecasts(rows, [5, np.ma.masked], time=days.data, resolved=days)
    assert_array_equal(forecasts.to_array(), [[1, NAN], [2, 3]])
    assert_array_equal(forecasts.observed, [5, NAN])
    assert np.isnat(forecasts.resolved).tolist() == [False, True]


def test_a_learner_honours_masks_and_names():
    hidden = np.ma.array([0.0, 1.0], mask=True)
    learner = mm.Learner(["a", "b"], ["x", "y"], rule="average")
    for given in ([[0.75, 0.25], hidden], {"a": np.array([0.75, 0.25]), "b": hidden}):
        assert learner.predict(given).tolist() == [0.75, 0.25]
    by_outcome = pl.DataFrame({"y": [0.25, 0.25], "x": [0.75, 0.75]})
    assert learner.predict(by_outcome).tolist() == [0.75, 0.25]
    numbers = mm.Learner(2, rule="average")
    assert numbers.predict(np.ma.array([1.0, 99], mask=[0, 1])) == 1
    trust = pd.DataFrame([[0, 1], [1, 0]], index=[1, 0])
    many = numbers.predict_many(pd.DataFrame([[1, 2], [3, 4]]), ["p", "q"], confidence=trust)
    assert many.tolist() == [1, 4]
