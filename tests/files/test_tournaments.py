import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import marketmix as mm

HEADER = "question,user,option,probability,resolution\n"
REVISED = """\
question,user,timestamp,probability,resolution,resolution_date
p,ann,2024-01-01,0.2,yes,2024-01-10
p,bob,2024-01-02,0.4,yes,2024-01-10
p,ann,2024-01-05,0.8,yes,2024-01-10
p,bob,2024-01-11,0.99,yes,2024-01-10
q,ann,2024-01-03,0.5,no,2024-01-20
q,cy,2024-01-15,0.1,no,2024-01-20
"""


def written(forecasts):
    frame = mm.combined_frame(forecasts, mm.replay(forecasts, "average").predictions)
    return {(row["round"], row["outcome"]): row["probability"] for row in frame.to_dicts()}


def test_questions_have_only_their_own_options(read):
    rows = "p,u,a,.6,B\np,u,b,.4,B\nq,u,a,.5,\nq,u,b,.2,\nq,u,c,.3,\nr,u,yes,.9,no\ns,u,,.7,YES\n"
    forecasts = read(HEADER + rows)
    assert written(forecasts) == pytest.approx(
        {("p", "a"): 0.6, ("p", "b"): 0.4, ("q", "a"): 0.5, ("q", "b"): 0.2, ("q", "c"): 0.3}
        | {("r", "yes"): 0.9, ("r", "no"): 0.1, ("s", "yes"): 0.7, ("s", "no"): 0.3}
    )
    assert_array_equal(forecasts.observed, [1, np.nan, 1, 0])


def test_zeros_left_out_do_not_join_unrelated_questions(read):
    rows = "p,u,left,.6,left\np,u,right,.4,left\np,v,left,1,left\nq,u,red,.5,\nq,u,blue,.5,\n"
    assert list(read(HEADER + rows).round_outcomes) == [("left", "right"), ("blue", "red")]


def test_an_outcome_that_only_other_rounds_list_shows_that_they_share_them(read):
    text = HEADER + "p,u,a,.6,c\np,u,b,.4,c\nq,u,a,.5,a\nq,u,b,.2,a\nq,u,c,.3,a\n"
    assert_allclose(read(text).values[0], [0.6, 0.4, 0])
    with pytest.raises(mm.MarketmixError, match=r"line 2.*Unknown observed outcome 'c'"):
        read(text, own_outcomes=True)


def test_many_questions_cost_only_their_options():
    question = np.repeat(np.arange(3000), [1000, *[2] * 2999])
    sizes = np.bincount(question)[question]
    cells = {"question": question, "option": np.arange(len(question)), "p": 1 / sizes}
    forecasts = mm.read_forecasts(pl.DataFrame(cells).with_columns(user=pl.lit("u"), y=None))
    assert forecasts._rows.numbers.size == len(question)
    assert "matrix" not in vars(forecasts._rows)


def test_races_have_their_own_runners(read):
    text = """race,bookmaker,horse,odds,winner
1,x,Ash,1.2,Ash\n1,x,Elm,3.6,Ash\n1,y,Ash,1.9,Ash\n1,y,Elm,1.9,Ash
2,x,Elm,2,Oak\n2,x,Fir,4,Oak\n2,x,Oak,4,Oak\n2,y,Elm,2,Oak\n2,y,Fir,4,Oak\n"""
    options = {"odds": True, "round": "race", "outcome": "horse", "observed": "winner"}
    assert written(read(text, **options)) == pytest.approx(
        {("1", "Ash"): 0.625, ("1", "Elm"): 0.375}
        | {("2", "Elm"): 0.5, ("2", "Fir"): 0.25, ("2", "Oak"): 0.25}
    )
    scored = read(text, benchmark="y", **options).benchmarks["y"]
    assert_allclose(scored, [[0.5, 0.5, 0], [np.nan] * 3])


@pytest.mark.parametrize("step", [1, -1])
def test_the_latest_forecast_before_resolution_stands(read, step):
    header, *rows = REVISED.splitlines()
    forecasts = read("\n".join([header, *rows[::step]]))
    assert written(forecasts)["p", "yes"] == pytest.approx(0.6)
    assert sorted(forecasts.time.astype("M8[D]").astype(str)) == ["2024-01-05", "2024-01-15"]


def test_without_dates_of_resolution_no_question_learns_from_another(read):
    text = (
        "question,date,y,a,b\n1,2024-01-01,{0},.2,.4\n1,2024-01-02,{0},.8,\n2,2024-01-09,0,.1,.9\n"
    )

    def chances(**options):
        return {mm.replay(read(text.format(y), **options), "bayes").predictions[1, 0] for y in "01"}

    assert chances() == {0.5}
    assert len(chances(delay="3d")) == 2


def test_a_faulty_revision_leaves_the_earlier_forecast(read):
    assert written(read(REVISED.replace("0.8", "8")))["p", "yes"] == pytest.approx(0.3)


def test_revisions_on_one_day_go_by_the_order_of_the_rows(read):
    text = REVISED.replace("p,bob,2024-01-11,0.99", "p,ann,2024-01-05,0.6")
    assert written(read(text))["p", "yes"] == pytest.approx(0.5)


def test_as_of_hides_later_forecasts_people_and_outcomes(read, refusal):
    early = read(REVISED, as_of="2024-01-04")
    assert early.experts == ("ann", "bob")
    assert written(early)["p", "yes"] == pytest.approx(0.3)
    assert_array_equal(early.observed, [np.nan, np.nan])
    assert_array_equal(read(REVISED, as_of="2024-01-16").observed, [0, np.nan])
    assert "No forecast had been made" in refusal(REVISED, as_of="2023-01-01")
    assert "must be a date" in refusal(REVISED, as_of="soon")


def test_a_wide_tables_revisions_are_one_round(read):
    text = "question,date,y,a,b\n1,2024-01-01,1,.2,.4\n1,2024-01-02,1,.8,\n2,2024-01-01,0,.5,.5\n"
    assert_allclose(read(text).to_array()[:, :, 0], [[0.8, 0.4], [0.5, 0.5]])


@pytest.mark.parametrize("cells", ["Annulled,", "void,", "CANCELLED,", ",voided"])
def test_an_annulled_question_is_unscored_and_counted(read, cells):
    forecasts = read(f"question,user,p,y,status\np,u,.7,yes,closed\nq,u,.5,{cells}\n")
    run = mm.replay(forecasts, "average")
    assert run.mean_loss == pytest.approx(-np.log(0.7))
    assert "It has 1 annulled round." in forecasts.notes
    assert list(mm.read_forecasts(mm.combined_frame(forecasts, run.predictions)).annulled) == [0, 1]


def test_cancelled_may_be_a_real_outcome(read):
    forecasts = read(HEADER + "p,u,cancelled,.1,cancelled\np,u,flown,.9,cancelled\n")
    assert (forecasts.annulled, list(forecasts.observed)) == (None, [0])


def test_no_forecast_is_said_to_be_replaced_if_its_revision_was_faulty(read):
    rows = ["a,1,x,.2", "a,1,z,.8", "a,2,x,.6", "a,2,z,.1", "b,1,x,.5", "b,1,z,.5"]
    text = "\n".join(["question,user,time,option,p,y", *(f"q,{row},x" for row in rows)])
    assert "in place of" not in " ".join(read(text).notes)
    assert "in place of 1 earlier one" in " ".join(read(text.replace(".1", ".4")).notes)


def test_a_wide_tables_notes_say_how_to_keep_merged_rows_apart(read):
    text = "question,date,y,a\nq1,2024-01-01,1,.2\nq2,2024-01-02,0,.5\nq1,2024-01-03,1,.8"
    assert "--round '' keeps them apart" in " ".join(read(text).notes)
    assert (len(read(text)), len(read(text, round=""))) == (2, 3)


def test_a_push_is_annulled_unless_it_is_an_outcome(read):
    text = "result,a_home,a_away\nhome,-150,130\naway,100,-120\npush,-110,-110"
    assert list(read(text, odds=True).annulled) == [False, False, True]
    assert read("result,a_win,a_push\nwin,.9,.1\npush,.8,.2").annulled is None
