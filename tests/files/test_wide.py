import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import marketmix as mm


def test_experts_keep_their_column_order_and_the_date_is_the_time(read):
    forecasts = read("Date,Y,zed,abe\n2024-01-01,5,4,6\n2024-01-02,,7,NA\n")
    assert forecasts.experts == ("zed", "abe")
    assert_array_equal(forecasts.to_array(), [[4, 6], [7, np.nan]])
    assert_array_equal(forecasts.time, np.array(["2024-01-01", "2024-01-02"], "datetime64"))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("", "0 1 2"),
        ("Unnamed: 0", "5 7 9"),
        ("store_id", "17 17 4"),
        ("StationID", "17 17 4"),
        ("Year", "2019 2020 2021"),
        ("when", "20240101 20240108 20240115"),
        ("state", "01 06 25"),
        ("remarks", "fine odd fine"),
    ],
)
def test_ids_and_dates_are_never_experts(read, name, cells):
    rows = [f"{cell},2.5,3.5,1.5" for cell in cells.split()]
    assert read("\n".join([f"{name},actual,hybrid,model", *rows])).experts == ("hybrid", "model")


def test_a_second_column_of_outcomes_is_no_expert_but_fractions_are_no_ids(read):
    forecasts = read("observed,actual,y,t,week,price_index\n2,2,1,1.5,2.5,3.5\n")
    assert forecasts.experts == ("y", "t", "week", "price_index")


def test_a_mistyped_cell_does_not_drop_its_expert(refusal):
    assert "line 3, column 'b': '4o' is not" in refusal("y,a,b\n5,2,3\n6,3,4o\n7,4,5\n")


@pytest.mark.parametrize("answers", ["1 0", "Yes no", "TRUE FALSE", "1.0 0.0"])
def test_a_yes_or_no_outcome_makes_probabilities(read, answers):
    forecasts = read("observed,a\n{},0.9\n{},0.3\n".format(*answers.split()))
    assert forecasts.outcomes == ("yes", "no")
    assert_allclose(forecasts.values, [[0.9, 0.1], [0.3, 0.7]])
    assert_array_equal(forecasts.observed, [0, 1])


def test_the_number_is_for_the_yes_or_else_the_first_outcome(read, refusal):
    assert_allclose(read("y,a\n1,0.9\n", outcomes="0,1").values, [[0.1, 0.9]])
    assert_allclose(read("y,a\nwet,0.9\n", outcomes="wet,dry").values, [[0.9, 0.1]])
    assert "--outcomes" in refusal("y,a\nwet,0.9\ndry,0.2\n")


def test_numbers_above_one_for_a_yes_or_no_need_an_option(read, refusal):
    text = "y,a\n1,80\n0,4\n"
    assert all(option in refusal(text) for option in ("--percent", "--odds", "--kind numbers"))
    assert_allclose(read(text, percent=True).values[:, 0], [0.8, 0.04])
    assert_allclose(read(text, kind="numbers").values[:, 0], [80, 4])
    assert "--percent" in refusal("y,a\n1,80%\n")
    assert_allclose(read("y,a\n1,80%\n", percent=True).values, [[0.8, 0.2]])


@pytest.mark.parametrize("name", ["{expert}_{outcome}", "{expert}:{outcome}", "{outcome}_{expert}"])
def test_a_column_for_each_expert_and_outcome(read, name):
    names = [name.format(expert=e, outcome=o) for e in "ab" for o in ("win", "no_win", "void")]
    forecasts = read(f"result,{','.join(names)}\nwin,.5,.3,.2,.6,.3,.1\nno_win,.1,.9,0,,,\n")
    assert (forecasts.experts, forecasts.outcomes) == (("a", "b"), ("win", "no_win", "void"))
    assert_allclose(forecasts.values, [[0.5, 0.3, 0.2], [0.6, 0.3, 0.1], [0.1, 0.9, 0]])


def test_numbered_experts_are_not_outcomes(read):
    assert read("y,model_0,model_1\n1,.7,.3\n0,.2,.8\n").experts == ("model_0", "model_1")


def test_an_expert_that_lacks_an_outcomes_column_is_refused(refusal):
    assert "'b' has no column for" in refusal("y,a_x,a_z,b_x\nx,.5,.5,.4\nz,.5,.5,.4\n")


def test_odds_lose_their_margin_and_bad_quotes_are_counted(read):
    text = "FTR,Home,XH,XA,YH,YA,ZH,ZA\nH,Ely,1.2,3.6,0,2,9,9\nA,Rye,,,1.9,1.9,9,9\n"
    forecasts = read(text, odds="X,Y", outcomes="H,A", observed="FTR", keep="home")
    assert_allclose(forecasts.values, [[0.75, 0.25], [0.5, 0.5]])
    assert list(forecasts.kept["Home"]) == ["Ely", "Rye"]
    assert "1 blank quote and 1 impossible" in " ".join(forecasts.notes)


def test_the_highest_score_wins(read, refusal):
    options = {"observed": "s1,s2", "outcomes": "1,2", "experts": "elo"}
    text = "elo1,elo2,s1,s2\n.6,.4,99,101\n.5,.5,,\n"
    assert_array_equal(read(text, **options).observed, [1, np.nan])
    assert "tied" in refusal(text.replace("101", "99"), **options)


def test_a_row_of_totals_is_not_a_round(read):
    assert len(read("item,y,a\np,2,3\nq,4,5\nTotal,6,8\n")) == 2


def test_options_that_do_not_apply_are_refused(refusal):
    assert "--target does not apply" in refusal("y,a\n2,3\n", target="cases")


def test_before_any_outcome_probabilities_are_known_by_their_numbers(read):
    assert read("y,a,b\n,.9,.2\n").outcomes == ("yes", "no")
    assert read("y,a,b\n,.9,2\n").kind == read("y,a\n,.9\n", kind="numbers").kind == "numbers"
    forecasts = read("y,a_win,a_no_win,b_win,b_no_win\n,.9,.1,.2,.8\n")
    assert (forecasts.experts, forecasts.outcomes) == (("a", "b"), ("win", "no_win"))
    assert len(read("y,a_old,a_new,b_old,b_new\n,9,1,2,8\n").experts) == 4


def test_empty_optional_columns_and_errors_play_no_part(read):
    forecasts = read("time,series,y,a,a_error\n,,2,3.5,1.5\n")
    assert (forecasts.experts, forecasts.time, forecasts.series) == (("a",), None, None)


def test_amounts_may_carry_their_unit(read):
    assert_array_equal(read('y,a,b\n$3.50,"$1,200.00",-$2\n').to_array(), [[1200, -2]])
    assert_array_equal(read("y,a\n3.1%,2.5%\n", percent=True).to_array(), [[2.5]])


def test_a_pandas_index_names_rounds_and_is_no_expert():
    frame = pd.DataFrame({"y": [2.5, 3.5], "a": [1.5, 2.5]})
    weeks = pd.period_range("2024-01-01", periods=2, freq="W")
    for index in (weeks, weeks.start_time.date, [[7, 9], weeks.rename("date")]):
        forecasts = mm.read_forecasts(frame.set_axis(index))
        assert forecasts.experts == ("a",)
        assert_array_equal(forecasts.time, np.array(["2024-01-01", "2024-01-08"], "datetime64"))


@pytest.mark.parametrize(
    "text",
    [
        "date,series,y,a 2024-01-01,x,1,2.5 2024-01-01,z,2,2.5 2024-01-01,Total,3,5.2",
        "date,demand,y,a 2024-01-01,low,1,2.5 2024-01-02,high,2,2.5 2024-01-03,average,3,5.2",
        "y,a_low,a_average,a_high low,.2,.3,.5 high,.2,.3,.5 average,.2,.3,.5",
    ],
)
def test_a_last_round_is_not_taken_for_a_row_of_totals(read, text):
    assert len(read(text.replace(" ", "\n"))) == 3
