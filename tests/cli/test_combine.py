import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from games import arrays

import marketmix as mm
from marketmix._saved import locked


@pytest.fixture
def table():
    predictions, observed = arrays("numbers", rounds=40, experts=3)
    days = np.datetime64("2024-01-01") + 7 * np.arange(40)
    return pl.DataFrame(
        {"date": days, "observed": observed} | dict(zip("abc", predictions.T, strict=True))
    )


@pytest.fixture
def combine(cli, tmp_path):
    def run(frame, *options):
        frame.write_csv(tmp_path / "in.csv")
        result = cli("combine", tmp_path / "in.csv", "-o", tmp_path / "out.csv", "--json", *options)
        assert result.exit_code == 0, result.output
        return pl.read_csv(tmp_path / "out.csv")["value"].to_numpy(), json.loads(result.stdout)

    return run


def with_last_open(frame):
    return frame.with_columns(pl.when(pl.int_range(pl.len()) < pl.len() - 1).then("observed"))


def test_every_round_is_written_open_ones_included(combine, table):
    values, report = combine(with_last_open(table))
    assert values == pytest.approx(mm.replay(mm.read_forecasts(table)).predictions, rel=1e-12)
    assert (report["rule"], report["rounds"], report["open"]) == ("auto", 40, 1)


def test_reordering_named_columns_changes_nothing(combine, table, tmp_path):
    state, shuffled = (
        ("--state", tmp_path / "state.json"),
        table.select("c", "observed", "a", "date", "b"),
    )
    whole = combine(table)[0]
    assert combine(shuffled)[0] == pytest.approx(whole, rel=1e-9)
    assert [*combine(table[:20], *state)[0], *combine(shuffled[20:], *state)[0]] == pytest.approx(
        whole, rel=1e-9
    )


@pytest.mark.parametrize(("rule", "declared"), [("auto", ""), ("gaa", "c"), ("fixed_share", "c")])
def test_weekly_pieces_with_a_latecomer_equal_one_run(combine, table, tmp_path, rule, declared):
    table = table.with_columns(pl.when(pl.int_range(pl.len()) >= 10).then("c"))
    options = ("--rule", rule, "--loss", "square(low=-9, high=9)")
    whole, issued = combine(table, *options)[0], []
    for week in range(40):  # last week's row with its outcome, and this week's without
        piece = with_last_open(table[max(week - 1, 0) : week + 1])
        piece = piece.drop("c") if week < 10 else piece
        issued.append(
            combine(piece, *options, "--state", tmp_path / "s.json", "--declare", declared)[0][-1]
        )
    assert issued == pytest.approx(whole, rel=1e-9)


def test_repeats_revisions_and_old_rows_are_reported(combine, table, tmp_path):
    state = ("--state", tmp_path / "state.json")
    combine(table, *state, "--window", 5)
    revised = table.with_columns(pl.col("observed") + (pl.int_range(pl.len()) == 36))
    values, report = combine(revised, *state)
    assert (len(values), report["new"], report["repeated"], report["skipped"]) == (6, 0, 6, 34)
    assert [each["change"][:11] for each in report["revisions"]] == ["the outcome"]


def test_a_learner_can_take_over_from_the_command_line(combine, table, tmp_path):
    combine(table[:39], "--state", tmp_path / "state.json")
    learner = mm.Learner.load(tmp_path / "state.json")
    assert learner.predict(table.select(*"abc").row(39, named=True)) == pytest.approx(
        combine(table)[0][39]
    )


def test_a_refusal_leaves_the_state_and_output_whole(cli, combine, table, tmp_path):
    state, out = tmp_path / "state.json", tmp_path / "out.csv"
    combine(table[:20], "--state", state, "--rule", "boa", "--prior", "a=2,b=1,c=1")
    combine(table[:21], "--state", state, "--rule", "boa", "--prior", "c=1,b=1,a=2")
    table.write_csv(tmp_path / "in.csv")

    def refused(*options):
        before = state.read_bytes(), out.read_bytes()
        result = cli("combine", tmp_path / "in.csv", "-o", out, "--state", state, *options)
        assert (result.exit_code, state.read_bytes(), out.read_bytes()) == (2, *before)
        return result.stderr

    assert "another --rule" in refused("--rule", "mlpol")
    assert "another --prior" in refused("--prior", "a=1,b=1,c=1")
    assert "another --delay" in refused("--delay", "2")
    assert "same file" in refused("-o", state)
    assert "Cannot write" in refused("-o", tmp_path / "nowhere" / "out.csv")
    with locked(state):
        assert "another writer" in refused()
    state.write_bytes(state.read_bytes()[:-50])
    assert "damaged" in refused()


def test_csv_on_standard_output_is_not_mixed_with_messages(cli):
    result = cli("combine", "--demo", "-o", "-")
    assert len(pl.read_csv(result.stdout.encode())) == 3 * 1461
    assert "Combined 1,461 rounds" in result.stderr


KILLER = """
import os, random, signal, sys, time
from pathlib import Path
import marketmix as mm
from marketmix._cli import main
from marketmix._cli import source
from marketmix import _io

# Polars' threads do not survive a fork, so each child gets forecasts that are already in memory.
demo, rng = mm.demo_forecasts(), random.Random(0)
state = Path("state.json")
_io.write_forecasts = lambda *arguments: "nowhere"

def combine(rounds):
    source.Source.forecasts = demo.select(range(rounds))
    main(f"combine --demo -o out.csv --state {state} --json".split(), standalone_mode=False)

def child(kill_after):
    started = time.perf_counter()
    if not (pid := os.fork()):
        combine(400)
        os._exit(0)
    if kill_after is not None:
        time.sleep(kill_after)
        os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    return time.perf_counter() - started

combine(300)
combine(300)
old = state.read_bytes()
duration = child(None)
new, seen = state.read_bytes(), set()
for attempt in range(100):
    state.write_bytes(old)
    child(duration * rng.uniform(0.8, 1.2))
    seen.add(found := state.read_bytes())
    duration *= 1.05 if found == old else 0.95  # home in on the moment of writing
assert old != new and seen == {old, new}, len(seen)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_killed_a_hundred_times_the_state_is_old_or_new(tmp_path):
    finished = subprocess.run(
        [sys.executable, "-c", KILLER], cwd=tmp_path, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize(
    ("header", "pieces", "options"),
    [
        ("round,y,a,b", ["1,,.9,.2", "1,1,.9,.2", "2,,.8,.3"], []),
        ("round,y,a,b", ["1,3,.9,2", "2,1,.8,.3", "3,,.5,.1"], []),
        ("round,y,a_w,a_l,b_w,b_l", ["1,,.9,.1,.2,.8", "1,l,.9,.1,.2,.8", "2,,.8,.2,.3,.7"], []),
        ("date,week,y,a,b", ["2024-01-01,1,3,1,2", "2024-01-02,1,4,5,3", "2025-01-01,1,,5,6"], []),
        ("round,expert,outcome,p,y", ["1,a,x,.5,x 1,a,w,.3,x 1,a,z,.2,x", "2,a,w,1,z"], []),
        ("round,expert,value,y", ["1,a,1,2 1,b,4,2", "2,a,3,"], ["--exclude", "b"]),
    ],
    ids=["yes or no", "counts", "named columns", "weeks", "unlisted outcomes", "no one to exclude"],
)
def test_a_small_piece_is_read_as_the_whole_file_is(cli, tmp_path, header, pieces, options):
    def last_row(rows, *state):
        (tmp_path / "in.csv").write_text("\n".join([header, *rows]))
        result = cli("combine", tmp_path / "in.csv", "-o", "-", *options, *state)
        assert result.exit_code == 0, result.output
        return pl.read_csv(result.stdout.encode()).row(-1, named=True)

    issued = [last_row(piece.split(), "--state", tmp_path / "state.json") for piece in pieces]
    rows = " ".join(pieces).split()
    whole = last_row(rows[1:] if ",," in rows[0] else rows)
    assert issued[-1] == pytest.approx(whole)


def test_a_batch_of_outcomes_alone_keeps_the_last_forecasts(cli, tmp_path):
    (first := tmp_path / "first.csv").write_text(
        "date,observed,a,b\n2026-01-01,3,2,5\n2026-01-02,,3,6\n"
    )
    (late := tmp_path / "late.csv").write_text("date,observed\n2026-01-02,4\n")
    options = ["-o", output := tmp_path / "out.csv", "--state", tmp_path / "state.json"]
    cli("combine", first, *options)
    written = output.read_text()
    assert json.loads(cli("combine", late, *options, "--json").stdout)["waiting"] == 1
    assert output.read_text() == written


@pytest.mark.parametrize(
    ("layout", "is_long", "low", "high"),
    [
        ("long", False, "interval_90_low", "interval_90_high"),
        ("input", False, "combined-lo-90", "combined-hi-90"),
        ("input", True, "interval_90_low", "interval_90_high"),
    ],
)
def test_intervals_are_written_in_each_layout(cli, table, tmp_path, layout, is_long, low, high):
    given = table.unpivot(index=["date", "observed"], variable_name="model") if is_long else table
    given.write_csv(tmp_path / "in.csv")
    files = [tmp_path / "in.csv", "-o", tmp_path / "out.csv", "--state", tmp_path / "state.json"]
    result = cli("combine", *files, "--intervals", "90", "--layout", layout)
    assert "Intervals of 90% held" in " ".join(result.stdout.split())
    expected = mm.replay(mm.read_forecasts(table), intervals=90).intervals[90]
    written = pl.read_csv(tmp_path / "out.csv", infer_schema_length=None).select(low, high)
    np.testing.assert_allclose(written.tail(40).to_numpy(), expected)
    assert mm.read_forecasts(tmp_path / "out.csv").kind == "numbers"
