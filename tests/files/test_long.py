import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import marketmix as mm

HEADER = "round,expert,outcome,probability,observed\n"
ROWS = """\
01,bob,rain,0.7,rain
01,bob,dry,0.3,rain
01,ann,rain,0.4,rain
01,ann,dry,0.6,rain
02,bob,rain,0.2,dry
02,bob,dry,0.8,dry
03,ann,rain,0.9,
03,ann,dry,0.1,
"""
RAIN = HEADER + ROWS
NAN = [np.nan, np.nan]
EXPECTED = [[[0.6, 0.4], [0.3, 0.7]], [NAN, [0.8, 0.2]], [[0.1, 0.9], NAN]]


def test_probabilities_with_absences_and_an_open_round(read):
    forecasts = read(RAIN)
    assert list(forecasts.rounds) == ["01", "02", "03"]
    assert (forecasts.experts, forecasts.outcomes) == (("ann", "bob"), ("dry", "rain"))
    assert not forecasts.space.ordered
    assert_allclose(forecasts.to_array(), EXPECTED)
    assert_array_equal(forecasts.observed, [1, 0, np.nan])
    assert "2 absent forecasts and 1 open round" in " ".join(forecasts.notes)


@pytest.mark.parametrize("seed", range(5))
def test_row_order_changes_nothing(read, seed):
    rows = np.random.default_rng(seed).permutation(ROWS.splitlines())
    assert_allclose(read(HEADER + "\n".join(rows)).to_array(), EXPECTED)


def test_stated_outcomes_keep_their_order(read):
    forecasts = read(RAIN, outcomes=["rain", "snow", "dry"])
    assert forecasts.space.ordered
    assert_allclose(forecasts.to_array()[0, 0], [0.4, 0, 0.6])


def test_an_outcome_without_a_row_has_no_probability(read):
    forecasts = read(RAIN + "04,ann,snow,0.5,snow\n04,ann,dry,0.5,snow\n04,bob,dry,1,snow\n")
    assert_allclose(forecasts.to_array()[3], [[0.5, 0, 0.5], [1, 0, 0]])


def test_rounded_probabilities_are_normalised(read):
    forecasts = read(HEADER + "1,a,x,0.33,x\n1,a,y,0.33,x\n1,a,z,0.33,x\n")
    assert_allclose(forecasts.values, [[1 / 3] * 3])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("02,bob,rain,0.8,dry", "given twice"),
        ("02,bob,dry,0.8,rain", "conflicts"),
        ("02,bob,dry,0.8,hail", "Unknown observed outcome 'hail'"),
        ("02,bob,dyr,0.8,dry", "Unknown outcome 'dyr'"),
    ],
)
def test_a_bad_row_is_named_by_round_and_expert(refusal, row, cause):
    message = refusal(RAIN.replace("02,bob,dry,0.8,dry", row))
    assert message.startswith("Round '02', expert 'bob'")
    assert cause in message


def test_an_expert_left_out_is_not_checked(read):
    assert read(RAIN.replace("0.8", "8"), exclude="b*").experts == ("ann",)


def test_a_benchmark_is_kept_apart(read):
    forecasts = read(RAIN, benchmark="BOB")
    assert forecasts.experts == ("ann",)
    assert_allclose(forecasts.benchmarks["bob"], [[0.3, 0.7], [0.8, 0.2], NAN])


@pytest.mark.parametrize("option", ["experts", "exclude", "benchmark"])
def test_a_name_that_fits_nobody_is_refused(refusal, option):
    assert "Did you mean 'ann'?" in refusal(RAIN, **{option: "anne"})


def test_outcomes_that_are_digits_are_labels_not_positions(read):
    forecasts = read(HEADER + "a,e,1,0.7,1.0\na,e,2,0.3,1.0\nb,e,1,0.5,2\nb,e,2,0.5,2\n")
    assert_array_equal(forecasts.observed, [0, 1])


def test_none_can_be_an_outcome(read):
    assert read(HEADER + "a,e,none,0.7,none\na,e,some,0.3,none\n").observed[0] == 0


def test_one_probability_is_that_of_a_yes(read):
    forecasts = read("question,forecaster,prob,outcome\nq,a,0.8,TRUE\nq,b,0.4,TRUE\nr,a,0.1,no\n")
    assert_allclose(forecasts.values, [[0.8, 0.2], [0.4, 0.6], [0.1, 0.9]])
    assert_array_equal(forecasts.observed, [0, 1])


def test_a_missing_observed_column_is_named(refusal):
    text = "".join(line.rpartition(",")[0] + "\n" for line in RAIN.splitlines())
    assert "--observed" in refusal(text)


def test_percentages_and_odds_need_saying(read, refusal):
    percent, odds = (HEADER + f"1,a,x,{x},x\n1,a,y,{y},x\n" for x, y in [(75, 25), (1.2, 3.6)])
    assert "--percent" in refusal(percent)
    assert "--odds" in refusal(odds)
    assert_allclose(read(percent, percent=True).values, [[0.75, 0.25]])
    assert_allclose(read(odds, odds=True).values, [[0.75, 0.25]])
    assert "not --percent" in refusal(RAIN, percent=True)


def test_quantiles_are_sorted_by_level(read):
    forecasts = read("round,expert,quantile,value,observed\n1,a,0.9,7,5\n1,a,0.10,3,5\n")
    assert forecasts.space.levels == (0.1, 0.9)
    assert_array_equal(forecasts.values, [[3, 7]])


def test_numbers_with_other_names_series_and_confidence(read):
    text = "shop,wk,who,guess,sold,Confidence\nA,1,x,5,1,0.5\nB,1,x,6,0,\nB,1,y,7,0,0\n"
    forecasts = read(text, series="shop", round="wk", expert="who", value="guess", observed="sold")
    assert list(forecasts.series) == ["A", "B"]
    assert_array_equal(forecasts.to_array(), [[5, np.nan], [6, np.nan]])
    assert_array_equal(forecasts.confidence, [0.5, 1])


def test_a_row_id_is_not_taken_for_the_round(read):
    forecasts = read("id,date,model,value,actual\n1,2024-01-01,a,1,2\n2,2024-01-01,b,3,2\n")
    assert list(forecasts.rounds) == ["2024-01-01"]


def test_two_spellings_are_one_expert_unless_they_meet(read):
    header = "round,expert,value,observed\n"
    assert read(header + "1,Bo Li,1,1\n2,bo li,1,1\n3,Bo\xa0Li ,1,1\n").experts == ("Bo Li",)
    assert read(header + "1,O'B,1,1\n2,O’B,1,1\n3,O'B,1,1\n").experts == ("O'B",)
    assert list(read(header + "May 1,a,1,1\nMay\xa01,b,1,1\n").rounds) == ["May 1"]
    assert read(header + "1,A,1,1\n1,a,1,1\n").experts == ("A", "a")


def test_sparse_forecasts_cost_only_their_rows():
    rounds = np.repeat(np.arange(20_000), 5)
    experts = (7 * rounds + np.tile(np.arange(5), 20_000)) % 20_000
    frame = pl.DataFrame({"round": rounds, "expert": experts, "value": experts, "observed": 1})
    forecasts = mm.read_forecasts(frame)
    assert len(forecasts.experts) == 20_000
    assert_array_equal(forecasts.values[:, 0], forecasts.expert_ids)


@pytest.mark.parametrize("column", ["expert", "outcome"])
def test_an_id_in_the_wrong_column_is_refused(column):
    rows = np.arange(100_000)
    cells = {"round": rows, "expert": "a", "outcome": "x", "probability": 1.0, "observed": "x"}
    with pytest.raises(mm.MarketmixError, match=f"100,000 different values.*--{column}"):
        mm.read_forecasts(pl.DataFrame(cells | {column: rows}))


def test_models_may_be_numbered(read):
    assert read("round,model,value,observed\n1,1,3,3\n1,2,4,3\n").experts == ("1", "2")


def test_a_lone_outcome_label_asks_for_the_others(refusal):
    assert "--outcomes rain," in refusal("round,expert,outcome,p,y\n1,a,rain,.3,dry\n")
