from functools import partial

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import marketmix as mm


def table(header, rows):
    """A day's number in a row becomes its date."""

    def cell(each):
        return str(np.datetime64("2024-01-01") + each) if isinstance(each, int) else each

    return "\n".join([header, *(",".join(map(cell, row)) for row in rows)])


def test_a_rematch_is_another_round_if_its_result_rules_out_a_revision(read, refusal):
    text = "match,date,y,a\nA v B,2023-05-01,1,.6\nC v D,2023-05-02,0,.4\nA v B,2024-05-01,{},.3"
    assert len(read(text.format(0))) == 3
    assert "--round match " in refusal(text.format(1))


@pytest.mark.parametrize("name", ["match", "event", "id", "question"])
def test_rows_of_one_name_are_revisions_only_if_they_resolve_together(read, name):
    text = name + ",time,resolved,y,a\np,1,5,1,.6\np,2,{},1,.7\nq,3,4,0,.1"
    assert (len(read(text.format(5))), len(read(text.format(9)))) == (2, 3)


@pytest.mark.parametrize("name", ["event", "id", "event_id", "match_id"])
@pytest.mark.parametrize("other", [0, 1])
def test_outcomes_that_agree_do_not_merge_rounds(read, refusal, name, other):
    text = f"{name},time,y,a\np,1,0,.2\nq,1,{other},.5\np,2,0,.1\np,3,{{}},.3"
    assert f"--round {name} " in refusal(text.format(0))
    assert [len(read(text.format(0), round=each)) for each in (name, "")] == [2, 4]
    assert len(read(text.format(1).replace("p,2,0,.1\n", ""))) == 3


def test_matches_whose_results_always_repeat_are_not_taken_for_rematches(refusal):
    rows = [f"m{at},{2 * at + late},{at % 2},.5" for at in range(30) for late in (0, 1)]
    assert "--round match " in refusal("\n".join(["match,time,y,a", *rows]))


@pytest.mark.parametrize("name", ["match", "game", "question"])
@pytest.mark.parametrize("between", [[], [("A v B", 1, "", ".8")]])
def test_one_result_that_comes_again_is_in_doubt(read, refusal, name, between):
    rows = [("A v B", 0, "1", ".9"), *between, ("A v B", 2, "1", ".7"), ("C v D", 3, "0", ".4")]
    text = table(f"{name},date,y,a", rows)
    assert f"--round {name} " in refusal(text)
    assert_allclose(read(text, round=name).to_array()[:, 0, 0], [0.7, 0.4])
    assert len(read(text, round="")) == len(rows)


def test_two_revisions_on_one_day_do_not_hide_the_doubt(refusal):
    rows = [("A v B", day, "1", ".9") for day in (0, 1, 1)]
    assert "--round match " in refusal(table("match,date,y,a", rows))


def test_a_rematch_does_not_explain_results_that_repeat_far_sooner(refusal):
    rows = [("A v B", 0, "1", ".9"), ("A v B", 1, "1", ".8"), ("A v B", 90, "0", ".8")]
    assert "--round match " in refusal(table("match,date,y,a", rows))


def test_one_mistyped_result_does_not_turn_revisions_into_rematches(refusal):
    rows = [(f"m{at}", at + day, str(at % 2), ".5") for at in range(10) for day in range(3)]
    assert "--round match " in refusal(table("match,date,y,a", [*rows, ("m0", 3, "1", ".5")]))


@pytest.mark.parametrize("results", ["101", "10 "])
def test_sides_that_meet_daily_with_different_results_play_rematches(read, results):
    rows = [("A v B", day, result, ".5") for day, result in enumerate(results)]
    assert len(read(table("match,date,y,a", rows))) == 3


def test_a_product_whose_sales_seldom_change_keeps_its_rounds(read):
    rows = [(f"p{at}", day, str(at + day // 39), "1.5") for at in range(3) for day in range(40)]
    assert len(read(table("id,date,y,a", rows))) == 120


def test_real_leagues_are_rematches(reference):
    paths = sorted((reference / "data/football/raw").glob("*Premier.csv"))[1:]
    read = partial(pl.read_csv, encoding="utf8-lossy", truncate_ragged_lines=True)
    games = pl.concat(read(path).select("Date", "HomeTeam", "AwayTeam", "FTR") for path in paths)
    sides = pl.format("{} v {}", "HomeTeam", "AwayTeam")
    games = games.drop_nulls("FTR").select("Date", match=sides, y=pl.col("FTR") == "H", a=0.5)
    assert games["match"].n_unique() < len(mm.read_forecasts(games)) == len(games)


@pytest.mark.parametrize("outcomes", ["11", "1 ", " 1", "  "])
def test_a_wording_that_comes_again_is_not_merged_unasked(read, refusal, outcomes):
    rows = [("Rain tomorrow?", 7 * week, each, ".5") for week, each in enumerate(outcomes)]
    text = table("question,date,y,a", rows)
    assert "--round question " in refusal(text)
    assert [len(read(text, round=each)) for each in ("question", "")] == [1, 2]


def test_a_numbered_question_that_opens_again_is_in_doubt(refusal):
    rows = [("q1", 0, "1", ".5"), ("q1", 7, "", ".5")]
    assert "--round question " in refusal(table("question,date,y,a", rows))


@pytest.mark.parametrize("name", ["question", "match"])
@pytest.mark.parametrize("last", [(9, "1"), (9, "0")])
def test_resolved_tells_revisions_from_a_name_that_comes_back(read, refusal, name, last):
    rows = [("p", 0, 3, "1", ".1"), ("p", 1, 3, "1", ".2"), ("p", 7, *last, ".3")]
    text = table(f"{name},date,resolved,y,a", rows)
    assert f"--round {name},resolved " in refusal(text)
    forecasts = read(text, round=f"{name},resolved")
    assert_allclose(forecasts.to_array()[:, 0, 0], [0.2, 0.3])


def test_two_games_on_one_day_of_a_series_are_not_merged_unasked(read, refusal):
    days = [("01T12:00", "01"), ("02T12:00", "02"), ("02T18:00", "02")]
    rows = [("A v B", f"2024-01-{made}", f"2024-01-{end}", "1", ".5") for made, end in days]
    assert "--round game " in refusal(table("game,time,resolved,y,a", rows))
    assert len(read(table("game,time,resolved,y,a", rows), round="")) == 3


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("question,date,resolved,y", ("Rain?", 0, 1, "1"), ("Rain?", 7, 8, "1")),
        ("question,date,y", ("Rain?", 0, "1"), ("Rain?", 7, "")),
        ("match,date,y", ("A v B", 0, "1"), ("A v B", 7, "1")),
    ],
)
def test_a_long_table_does_not_merge_a_name_that_comes_back(read, refusal, header, first, second):
    name = header.partition(",")[0]
    text = table(header + ",user,p", [(*first, "u", ".2"), (*second, "u", ".7")])
    assert f"--round {name}," in refusal(text)
    assert_allclose(read(text, round=f"{name},date").to_array()[:, 0, 0], [0.2, 0.7])
    assert_allclose(read(text, round=name).to_array()[:, 0, 0], [0.7])


@pytest.mark.parametrize(
    "text",
    [
        "question,time,resolved,y,user,p p,1,5,1,u,.2 p,2,9,1,u,.7",  # it was put off
        "question,time,y,user,p p,1,,u,.2 p,2,1,u,.7",
        "question,time,y,user,p p,1,1,u,.2 p,2,,v,.7",
        "match,time,y,user,p 17,1,1,u,.2 17,2,1,u,.7",
        "match,time,y,user,p p,2024-01-01T09:00,1,u,.2 p,2024-01-01T14:00,1,u,.7",
    ],
)
def test_a_long_tables_plain_revisions_are_one_round(read, text):
    assert len(read(text.replace(" ", "\n"))) == 1


def test_a_result_that_comes_again_is_in_doubt_without_times_too(read, refusal):
    text = "match,y,a\nA v B,1,.9\nA v B,{},.8\nC v D,0,.4"
    assert "--round ''" in refusal(text.format(1))
    assert len(read(text.format(1), round="")) == len(read(text.format(0))) == 3
