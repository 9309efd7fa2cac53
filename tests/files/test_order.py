import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import marketmix as mm


def wide(column, labels):
    return f"{column},y,a,b\n" + "".join(f"{label},2.5,3.5,4.5\n" for label in labels)


@pytest.mark.parametrize(
    "labels", [["2", "9", "10"], ["r2", "r9", "r10"], ["31/12/2023", "01/01/2024", "02/01/2024"]]
)
def test_rounds_that_count_are_put_in_order(read, labels):
    forecasts = read(wide("round", [labels[2], labels[0], labels[1]]))
    assert list(forecasts.rounds) == labels
    assert "out of order" in " ".join(forecasts.notes)


@pytest.mark.parametrize(("column", "labels"), [("match_id", "931"), ("round", ["May", "June"])])
def test_other_labels_keep_the_order_of_the_file(read, column, labels):
    assert list(read(wide(column, labels)).rounds) == list(labels)


def test_with_times_rows_keep_their_place_and_learn_in_time(read):
    rows = ["2024-01-01,1,.9,.2", "2024-01-02,0,.6,.3", "2024-01-03,1,.5,.1"]
    forwards, backwards = (
        mm.replay(read("\n".join(["date,y,a,b", *each])), rule="aa", loss="log")
        for each in (rows, rows[::-1])
    )
    assert_allclose(backwards.predictions, forwards.predictions[::-1])


def test_a_late_expert_listed_first_does_not_reorder_rounds(read):
    text = "question,expert,value,observed\nq10,a,1,2\nq9,b,1,2\nq10,b,1,2\n"
    assert list(read(text).rounds) == ["q9", "q10"]


def test_rounds_with_no_order_are_refused(refusal):
    text = "round,expert,value,observed\nx,a,1,2\ny,a,1,2\ny,b,1,2\nx,b,1,2\n"
    assert "order of the rounds is unclear" in refusal(text)


def test_a_round_waits_for_its_last_expert(read):
    text = "round,expert,value,observed,time\nq,a,1,2,2024-01-05\nq,b,1,2,2024-01-03\n"
    assert read(text).time == np.datetime64("2024-01-05")


def test_rounds_on_one_day_keep_their_names_as_the_file_grows(read):
    days = ["2024-01-01", "2024-01-02", "2024-01-02"]
    assert list(read(wide("date", days), repeats="round").rounds) == [*days[:2], "2024-01-02#2"]
    assert list(read(wide("date", days[:2])).rounds) == days[:2]


def test_a_target_date_says_when_the_outcome_is_known(read):
    rows = "2024-01-01,2024-01-08,a,1,2\n2024-01-01,2024-01-15,a,1,3\n"
    forecasts = read("forecast_date,target_date,model,value,actual\n" + rows)
    assert_array_equal(forecasts.resolved, np.array(["2024-01-08", "2024-01-15"], "datetime64"))


def test_a_repeated_round_is_refused_unless_series_differ(read, refusal):
    text = "line,round,y,a\nA,1,2,3\nB,1,2,3\n"
    assert "--series" in refusal(text)
    assert list(read(text, series="line").series) == ["A", "B"]


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
def test_months_are_ordered_within_their_years(read, order):
    labels = np.array(["2023,11", "2023,12", "2024,1"])[order]
    assert list(read(wide("year,month", labels)).rounds) == ["2023 11", "2023 12", "2024 1"]


def test_weeks_may_run_on_into_the_next_year(read):
    assert list(read(wide("week", [51, 52, 1, 2])).rounds) == ["51", "52", "1", "2"]
    assert list(read(wide("week", [1, 3, 2, 4])).rounds) == ["1", "2", "3", "4"]


def test_a_date_beside_a_forecast_date_is_when_the_outcome_is_known(read):
    forecasts = read(wide("forecast_date,date", ["2024-01-01,2024-01-09"]))
    assert forecasts.resolved == np.datetime64("2024-01-09")


def test_experts_may_forecast_one_week_on_different_days(read):
    forecasts = read("week,date,model,value,y\n1,2024-01-01,a,1,2\n1,2024-01-02,b,1,2\n")
    assert list(forecasts.rounds) == ["1"]


def test_one_expert_may_answer_two_questions_a_day(read):
    assert len(read("question,date,model,value,y\np,2024-01-01,a,1,2\nq,2024-01-01,a,1,3\n")) == 2


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["08", "09", "10"], ["08", "09", "10"]),
        (["1", " 2", "3 "], ["1", "2", "3"]),
        (["2", "1", "3"], ["1", "2", "3"]),
        ([8, 9, 10], ["8", "9", "10"]),
    ],
)
def test_numbered_rounds_keep_their_spelling_and_come_in_order(labels, expected):
    frame = pl.DataFrame({"round": labels, "ann": [1.5] * 3, "bo": 2.5, "observed": 3.5})
    assert list(mm.read_forecasts(frame).rounds) == expected


@pytest.mark.parametrize("late", ["13:00", "1:00 PM"])
def test_times_of_day_beside_dates_order_revisions(read, late):
    rows = [f"2024-01-02,{late},.9", "2024-01-02,9:00,.1", "2024-01-01,9:00,.5"]
    for turn in range(3):
        lines = [f"q,u,1,{row}" for row in rows[turn:] + rows[:turn]]
        assert read("\n".join(["question,user,y,date,time,p", *lines])).values[0, 0] == 0.9


@pytest.mark.parametrize(
    "text",
    [
        "time,y,a 10:00,1,.9 10:00,1,.9 11:00,0,.9",
        "round,expert,time,y,p p,u,10:00,1,.9 q,u,10:00,1,.9 r,u,11:00,0,.9",
    ],
)
def test_rounds_at_one_time_of_day_do_not_learn_from_each_other_unasked(read, refusal, text):
    text = text.replace(" ", "\n")
    assert "--time ''" in refusal(text)
    assert len(read(text, time="")) == 3
