import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from saved_streams import FED, OPEN, table

import marketmix as mm


@pytest.fixture
def feed(cli, tmp_path):
    def feed(text):
        (path := tmp_path / "in.csv").write_text(text.replace(" ", "\n"))
        files = ["-o", tmp_path / "out.csv", "--state", tmp_path / "state.json"]
        result = cli("combine", path, *files, "--rule", "average", "--json")
        assert result.exit_code == 0, result.stderr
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
        return mm.Stream.load(tmp_path / "state.json").learners[None].rounds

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
    assert feed("date,y 2024-01-01,4") == (0, 0, 0)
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


def test_an_outcome_ends_every_open_round_that_forecast_it(feed):
    feed("store,cutoff,ds,y,a p,1,3,,3.5 p,2,3,,3.5 q,2,3,,3.5 p,2,4,,3.5")
    assert feed("store,ds,actual p,3,7") == (0, 1, 2)
    assert feed("store,ds,actual p,3,7 q,3,8") == (0, 2, 3)


@pytest.fixture
def refused(cli, tmp_path):
    def refused(text, *options):
        (path := tmp_path / "in.csv").write_text(text.replace(" ", "\n"))
        before = (state := tmp_path / "state.json").read_bytes()
        result = cli("combine", path, "-o", tmp_path / "out.csv", "--state", state, *options)
        assert (result.exit_code, state.read_bytes()) == (2, before)
        return " ".join(result.stderr.split())

    return refused


def test_a_batch_that_contradicts_the_schema_is_refused(feed, refused):
    feed("date,store,lead_days,y,a 2024-01-01,p,2,,3.5 2024-01-01,q,2,,3.5")
    row = "date,store,lead_days,y,a 2024-01-01,p,2,4,3.5"
    assert "contradicts" in refused(row, "--resolved", "date")
    assert "horizon_step" in refused(row, "--horizon-step", "1w")
    assert "contradicts" in refused(row, "--key", "")
    assert "'store'" in refused("date,lead_days,y,a 2024-01-01,2,4,3.5")
    assert "give the store" in refused("date,y 2024-01-03,4")
    assert "'price'" in refused("date,store,lead_days,y,price 2024-01-02,p,2,4,3.5")


def test_a_label_that_changes_does_not_make_a_new_round(feed):
    feed("date,store,promo,y,a 2024-01-01,p,planned,4,3.5 2024-01-02,p,planned,5,3.5")
    assert feed("date,store,promo,y,a 2024-01-01,p,ran,4,3.5 2024-01-02,p,ran,5,3.5")[:2] == (0, 2)


def test_options_and_the_order_of_dates_are_remembered(cli, tmp_path):
    files = [path := tmp_path / "in.csv", "-o", "-", "--state", tmp_path / "state.json"]
    path.write_text("day,won,a,b\n31/01/2024,1,80,60")
    cli("combine", *files, "--observed", "won", "--percent", "--exclude", "b", "--rule", "average")
    path.write_text("day,won,a,b\n01/02/2024,,70,10")
    written = pl.read_csv(cli("combine", *files).stdout.encode())
    assert written.select("time", "probability").row(0) == ("2024-02-01", 0.7)


@pytest.mark.parametrize("name", ["backtest", "stores", "names"])
def test_batches_with_a_file_of_outcomes_equal_one_run(cli, tmp_path, name):
    batch, truth, weights = (tmp_path / f"{each}.csv" for each in ("in", "truth", "weights"))
    options = ["-o", "-", "--rule", "mlpol", "--weights", weights]
    batch.write_text(table(name, range(20)))
    whole = pl.read_csv(cli("combine", batch, *options).stdout.encode())["value"]
    expected, step = pl.read_csv(weights)["weight"], 1 if name == "names" else 2
    for start in range(0, 20, step):
        batch.write_text(table(name, range(start, start + step), columns="ab"))
        truth.write_text(table(name, range(20), known=max(start, 1), columns="y"))
        said = ["--truth", truth] if start else ["--observed", ""]
        done = cli("combine", batch, *options, *said, "--state", tmp_path / "state.json")
        assert pl.read_csv(done.stdout.encode())["value"].equals(whole[start : start + step])
        assert pl.read_csv(weights)["weight"].equals(expected[2 * start : 2 * (start + step)])


SAMPLES = sorted((Path(__file__).parents[1] / "samples").glob("stream-*/*.json"))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
@pytest.mark.parametrize("by_outcomes", [False, True])
def test_an_earlier_releases_state_carries_on_with_its_open_rounds(
    cli, tmp_path, sample, by_outcomes
):
    state, batch, name = shutil.copy(sample, tmp_path), tmp_path / "in.csv", sample.stem

    def combine(text, *options):
        batch.write_text(text.replace("planned", "ran"))
        done = cli("combine", batch, "-o", tmp_path / "out.csv", "--json", *options)
        assert done.exit_code == 0, done.stderr
        return json.loads(done.stdout), pl.read_csv(tmp_path / "out.csv")["value"][-4:]

    # Without times, a round that was fed open was still open when the next one was predicted.
    whole = combine(table(name, range(FED + 4)), "--rule", "mlpol")[1]
    if by_outcomes and (sample.parent.name, name) != ("stream-1", "stores"):
        report, _ = combine(table(name, range(FED - OPEN, FED), columns="y"), "--state", state)
        assert (report["repeated"], report["skipped"]) == (OPEN, 0)
    report, values = combine(table(name, range(FED + 4)), "--state", state)
    assert (report["new"], report["revisions"]) == (4, [])
    learners = mm.Stream.load(state).learners.values()
    assert sum(each.rounds for each in learners) + report["waiting"] == FED + 4
    if name in ("stores", "backtest"):
        assert values.to_list() == pytest.approx(whole.to_list(), rel=1e-12)


@pytest.mark.parametrize(
    "first",
    [
        "date,sold,a,b 2024-01-08,,3.5,4.5",
        "origin,target_date,sold,a,b 2024-01-01,2024-01-08,,3.5,4.5",
        "date,model,value,sold 2024-01-08,a,3.5, 2024-01-08,b,4.5,",
    ],
)
@pytest.mark.parametrize("heading", ["actual", "value"])
def test_a_file_of_releases_ends_open_rounds(feed, first, heading):
    feed(first.replace("sold", "y"))
    assert feed(f"date,as_of,{heading} 2024-01-08,2024-01-10,5") == (0, 1, 1)


def test_a_batch_may_lack_the_outcomes_column_but_not_rename_it(feed):
    feed("date,y,a,b 2024-01-01,,3.5,4.5")
    assert feed("date,a,b 2024-01-02,3.5,4.5") == (1, 0, 0)
    assert feed("date,y,a,b 2024-01-02,4,3.5,4.5") == (0, 1, 1)
    with pytest.raises(AssertionError, match="Unknown column 'y'"):
        feed("date,sold,a,b 2024-01-03,4,3.5,4.5")


@pytest.mark.parametrize(
    ("batch", "cause"),
    [
        ("date,store,y,a,b 2024-01-01,1,4,3.5,4.5", "state has '01'"),
        ("date,store,y,a,b,price 2024-01-02,01,4,3.5,4.5,499", "--ignore price"),
    ],
)
def test_a_respelt_label_or_a_wild_newcomer_is_refused(feed, batch, cause):
    feed("date,store,y,a,b 2024-01-01,01,4,3.5,4.5")
    with pytest.raises(AssertionError, match=cause):
        feed(batch)


@pytest.mark.parametrize(
    "names", [["ses_0.1", "ses_0.5", "ses_0.9"], ["m", "m_x", "n", "n_x"], ["a", "bias", "lead"]]
)
def test_a_state_without_a_schema_knows_its_experts_headings(read, names):
    """Like a state of a released format, one that was fed arrays has saved no schema."""
    stream, values = mm.Stream("average"), [3 + at for at in range(len(names))]
    stream.feed(mm.Forecasts([values], [4.5], experts=names, rounds=["p"]))
    for round, count in (("q", 2), ("r", len(names))):
        header, cells = ",".join(names[:count]), ",".join(map(str, values[:count]))
        batch = read(
            f"question,y,{header}\n{round},4.5,{cells}", schema=stream.schema, partial=True
        )
        combined = stream.feed(batch)
        assert (batch.experts, combined.joined) == (tuple(names[:count]), [])


def test_only_a_fault_in_the_outcomes_says_that_they_were_fixed(feed, refused):
    feed("round,y,a 1,1,.5")
    rows = " ".join(f"{at + 2},{at % 2},.5,{at % 2}" for at in range(6))
    assert "were fixed" not in refused(f"round,y,a,won {rows}")
    assert "were fixed" in refused("round,y,a 2,maybe,.5")


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("date,y,a 2024-01-01,4,3.5 2024-01-01,5,4.5", "--repeats round"),
        ("sku,Woche,y,a p,1,4,3.5 p,2,4,3.5 q,1,4,3.5 q,2,4,3.5", "--time ''"),
    ],
)
def test_a_first_batch_is_offered_only_what_a_stream_can_take(cli, tmp_path, text, option):
    (path := tmp_path / "in.csv").write_text(text.replace(" ", "\n"))
    assert option in cli("combine", path, "-o", "-").stderr
    stop = cli("combine", path, "-o", "-", "--state", tmp_path / "state.json").stderr
    assert (option in stop, "--key" in stop) == (False, True)
