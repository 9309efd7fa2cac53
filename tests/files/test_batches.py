import json

import pytest

import marketmix as mm


@pytest.fixture
def feed(cli, tmp_path):
    def feed(text):
        (path := tmp_path / "in.csv").write_text(text.replace(" ", "\n"))
        files = ["-o", tmp_path / "out.csv", "--state", tmp_path / "state.json"]
        result = cli("combine", path, *files, "--rule", "average", "--json")
        assert result.exit_code == 0, result.output
        report = json.loads(result.stdout)
        return report["new"], report["repeated"], report["learnt"] + report["waiting"]

    return feed


@pytest.mark.parametrize(
    ("first", "outcomes"),
    [
        ("date,y,a,b 2024-01-01,,3,4", "date,y 2024-01-01,1"),
        ("date,y,a,b 2024-01-01,,.3,.4", "date,y,a,b 2024-01-01,1,,"),
        ("round,y,a_q10,a_q90 r,,3,4", "round,y r,1"),
        ("round,expert,value,y r,a,3,", "round,expert,value,y r,,,5"),
        ("round,expert,value,y r,a,3, r,b,4,", "round,expert,value,y r,a,,5 r,b,,5"),
        ("question,user,p,y q,a,.3,", "question,y q,annulled r,no"),
        ("question,user,option,p,y q,a,x,.5, q,a,z,.5, r,a,1,.5, r,a,2,.5,", "question,y r,2"),
        ("question,user,date,p,y q,a,2024-01-01,.3,", "question,y q,yes"),
        ("cutoff,ds,y,a 1,2,,3.5 1,3,,3.5", "cutoff,ds,y 1,3,7"),
    ],
)
def test_a_batch_may_hold_outcomes_alone(feed, first, outcomes):
    feed(first)
    assert feed(outcomes) == (0, 1, 0 if "annulled" in outcomes else 1)


def test_an_outcome_by_name_alone_still_waits_for_its_resolved_time(feed, tmp_path):
    def learnt():
        return json.loads((tmp_path / "state.json").read_text())["learners"][0]["tally"]["learnt"]

    feed("round,time,resolved,y,a p,1,5,,3.5")
    feed("round,y p,4")
    feed("round,time,resolved,y,a q,3,9,,3.5")
    assert learnt() == 0
    feed("round,time,resolved,y,a r,6,9,,3.5")
    assert learnt() == 1


def test_a_long_batch_may_mix_outcomes_alone_with_new_forecasts(feed):
    feed("round,expert,value,y 1,a,3,")
    assert feed("round,expert,value,y 1,,,5 2,a,4,") == (1, 1, 1)


@pytest.mark.parametrize("column", ["store_id", "team", "unit"])
@pytest.mark.parametrize("rest", [("y,a", ",3.5"), ("y,model,value", ",a,3.5")])
def test_equal_forecasts_of_two_things_are_two_rounds(feed, column, rest):
    labels = ["x", "z"] if column == "team" else [17, 18]
    batches = [f"date,{column},{rest[0]} 2024-01-01,{label},{rest[1]}" for label in labels]
    assert [feed(batch)[:2] for batch in (*batches, *batches)] == [(1, 0), (1, 0), (0, 1), (0, 1)]


def test_columns_that_change_after_the_event_do_not_make_a_new_round(feed):
    header = "date,team,status,goals,referee,resolved,y,a "
    feed(header + "2024-01-01,x,due,,,,,3.5")
    assert feed(header + "2024-01-01,x,played,3-1,Bo,2024-01-02,4,3.5") == (0, 1, 1)


def test_a_target_date_is_not_taken_for_an_origin(feed):
    feed("forecast_date,date,y,a 2024-01-01,2024-01-08,,3.5 2024-01-08,2024-01-15,,3.5")
    assert feed("date,y 2024-01-08,4") == (0, 0, 0)
    assert feed("forecast_date,date,y 2024-01-01,2024-01-08,4") == (0, 1, 1)


def test_forecasts_without_their_cutoff_are_refused_by_a_state_that_has_one(feed, cli, tmp_path):
    backtest = "ds,cutoff,y,a 2024-02-01,2024-01-01,4,3.5"
    feed(backtest)
    state, future = tmp_path / "state.json", tmp_path / "future.csv"
    before = state.read_bytes()
    future.write_text("ds,y,a\n2024-03-01,,4.5")
    options = ["--state", state, "-o", tmp_path / "out.csv"]
    result = cli("combine", future, *options)
    assert result.exit_code != 0
    assert "cutoff" in result.stderr
    assert state.read_bytes() == before
    assert cli("combine", tmp_path / "in.csv", future, *options).exit_code == 0
    assert feed("ds,cutoff,y 2024-03-01,2024-02-01,5") == (0, 1, 1)


def test_a_months_outcome_alone_finds_its_round(read):
    stream = mm.Stream("mlpol")
    stream.feed(read("forecast_date,target_date,y,a,b\n2024-03-20,2024-04,,10,20\n"))
    alone = read("forecast_date,target_date,y\n2024-03-20,2024-04,11\n", partial=True)
    assert stream.feed(alone).skipped == 0
    later = stream.feed(read("forecast_date,target_date,y,a,b\n2024-05-01,2024-06,,10,20\n"))
    assert later.predictions == pytest.approx([10])
