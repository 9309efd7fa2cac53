"""Where outcomes are found, and when a rule may learn from them."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hub_checks import rows_of
from numpy.testing import assert_allclose, assert_array_equal
from small_hub import DATES, configure, edit, later, split_rounds, task, without, write

import marketmix as mm
from marketmix._plugins import REGISTRY

LEARNT_ONCE = (0.7**2 + 0.2**2) / 0.9  # Bayes's chance of "up", after one "up"
SERIES = "target-data/time-series.csv"


def cases(hub, **options):
    return mm.read_hub(hub, target="cases", horizon=0, **options)


def ups(hub, **options):
    forecasts = mm.read_hub(hub, target="trend", horizon=0, **options)
    return mm.replay(forecasts, "bayes", "log").predictions[::2, 0]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (SERIES, f"date,location,observation\n{DATES[0]},1,9\n"),
        ("target-data/time-series/location=01/a.csv", f"date,observation\n{DATES[0]},9\n"),
        ("latest.csv", f"target,location,truth_date,year_week,value\ncases,01,{DATES[0]},W1,9\n"),
        ("latest.csv", f"Location,week ending,Value\n01,{DATES[0]},9\n"),
    ],
)
def test_outcomes_are_found_and_their_labels_matched(hub, file, text):
    shutil.rmtree(hub / "target-data")
    write(hub / file, text)
    forecasts = cases(hub, truth=hub / file if file == "latest.csv" else None)
    assert_array_equal(forecasts.observed, [9, *[np.nan] * 5])
    assert "has no figure for the location US" in " ".join(forecasts.notes)


def test_a_series_that_names_no_target_serves_only_the_one_that_its_file_names(tmp_path):
    hub = mm.demo_hub(tmp_path)
    rows = pl.read_csv(hub / SERIES).filter(target="visits").drop("target")
    rows.write_csv(hub / SERIES)
    forecasts = mm.read_hub(hub, target="admissions")
    assert np.isnan(forecasts.observed).all()
    assert "which of the hub's targets it is about" in " ".join(forecasts.notes)
    path = (hub / SERIES).rename(tmp_path / "latest-visits.csv")
    assert np.isnan(mm.read_hub(hub, target="admissions", truth=path).observed).all()
    assert mm.read_hub(hub, target="visits", truth=[path]).observed[0] == 273


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (f"date,location,value\n{DATES[0]},Alabama,9\n", "location 01 and US, but has Alabama"),
        (f"date,state,value\n{DATES[0]},01,9\n", "has no column location"),
        (f"date,location,value\n{later(DATES[0], days=1)},01,9\n", "but has 2025-01-05"),
        (f"date,target,location,value\n{DATES[0]},case,01,9\n", "is case, never cases"),
    ],
)
def test_labels_that_do_not_match_are_reported(hub, text, note):
    shutil.rmtree(hub / "target-data")
    write(hub / SERIES, text)
    forecasts = cases(hub)
    assert np.isnan(forecasts.observed).all()
    assert note in " ".join(forecasts.notes)


@pytest.mark.parametrize(
    ("columns", "figure"),
    [
        ("covid,flu", 3),
        ("flu_pct_positive,sarscov2_pct_positive", 4),
        ("covid_tests,wk_covid_rate", 4),
        ("covid_tests,covid_deaths,flu", np.nan),
        ("covid_or_flu,flu", np.nan),
    ],
)
def test_each_target_may_have_a_column_of_its_own(hub, columns, figure):
    configure(hub, lambda round: round["model_tasks"].append(task("wk flu rate", "mean", None)))
    edit(hub, "*/**/*.*", lambda text: text.replace("cases", "wk covid rate"))
    (hub / "target-data/oracle-output.csv").unlink()
    cells = ",".join("345"[: columns.count(",") + 1])
    text = f"time_value,geo_value,{columns}\n{DATES[0]},01,{cells}\n"
    write(hub / "target-data/season_1/data.csv", text)
    write(hub / "target-data/places.csv", "geo_value,name\n01,North\n")
    forecasts = mm.read_hub(hub, target="wk covid rate", truth=hub / "target-data")
    assert_array_equal(forecasts.observed[0], figure)
    assert "In data.csv, took the column" in " ".join(forecasts.notes)
    assert "Skipped 1 file" in " ".join(forecasts.notes)


def test_a_place_that_the_hub_respells_keeps_its_past(hub):
    def respell(round):
        round["model_tasks"][1]["task_ids"]["location"]["optional"] = ["new-town", "US"]

    edit(hub, "hub-config/tasks.json", lambda text: text.replace('"01"', '"New Town"'))
    split_rounds(hub, respell)
    for pattern in (f"model-output/*/{DATES[2]}*", "target-data/*"):
        edit(hub, pattern, lambda text: text.replace(",01,", ",new-town,"))
    edit(hub, "model-output/*/*", lambda text: text.replace(",01,", ",New Town,"))
    forecasts = cases(hub)
    assert_array_equal(forecasts.observed[forecasts.unit == "New Town"], [30.5, 30.5])


def test_two_outcomes_for_one_task_are_refused(hub):
    edit(hub, "target-data/*", lambda text: f"{text}cases,{DATES[0]},01,quantile,NA,9\n")
    with pytest.raises(mm.MarketmixError, match=f"two outcomes .* location 01, date {DATES[0]}"):
        cases(hub)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("date,location,count\n2025-01-04,01,1\n", "no column that says what happened"),
        ("as_of,date,location,value\n" + "2025-01-08,2025-01-04,01,{}\n" * 2, "two outcomes"),
    ],
)
def test_a_faulty_time_series_leaves_the_oracle_output(hub, text, note):
    write(hub / SERIES, text.format(1, 2))
    forecasts = cases(hub)
    assert forecasts.observed[0] == 30.5
    assert note in " ".join(forecasts.notes)


def test_without_outcomes_nothing_is_written_unless_the_hub_has_no_past(hub, cli):
    (hub / "target-data/oracle-output.csv").rename(hub / "target-data/latest.csv")
    for words in (["combine", hub, "-o", "out"], ["compare", hub, "--target", "cases"]):
        refused = cli(*words)
        assert refused.exit_code == 2
        assert "Looked in target-data/oracle-output and target-data/time-series" in refused.stderr
        assert "such as target-data/latest.csv" in refused.stderr
    assert not Path("out").exists()
    truth = ["--truth", hub / "target-data/latest.csv"]
    for words in (truth, ["--reference-date", DATES[0]], ["--rule", "median"]):
        assert cli("combine", hub, "-o", "out", *words).exit_code == 0


def test_the_account_claims_no_learning_that_a_rule_does_not_do(hub, cli):
    assert "open round" not in " ".join(cli("combine", hub, "-o", "out").stdout.split())
    shutil.rmtree(hub / "target-data")
    said = " ".join(cli("combine", hub, "-o", "out", "--rule", "median").stdout.split())
    assert "with median, which needs no outcomes." in said
    assert "learnt" not in said


@pytest.mark.parametrize("learns", [False, True])
def test_a_plugin_needs_outcomes_unless_it_declares_that_it_learns_nothing(
    hub, cli, monkeypatch, learns
):
    class Even(mm.PythonRule):
        def weigh(self, state, round):
            return np.ones(len(round.experts))

    if not learns:
        Even.learns = False
    for name, blank in vars(type(REGISTRY)()).items():  # so that the rule is not left registered
        monkeypatch.setattr(REGISTRY, name, blank)
    mm.register(Even)
    shutil.rmtree(hub / "target-data")
    result = cli("combine", hub, "-o", "out", "--rule", "even")
    assert ("Nothing was written" in result.stderr) == learns
    assert ("with even, which needs no outcomes." in " ".join(result.stdout.split())) != learns
    assert Path("out").exists() != learns


def test_a_target_without_outcomes_does_not_hold_up_the_others(hub, cli):
    edit(hub, "target-data/*", without("trend"))
    assert "Found no outcomes for 'trend'" in cli("combine", hub, "-o", "out").stderr
    assert {row["target"] for row in rows_of(next(Path("out").glob("*.csv")))} == {"cases"}


@pytest.mark.parametrize(
    ("due", "delay", "first"),
    [(0, None, 2), (0, 0, 1), (0, "6d", 1), (0, 2, 3), (-3, "3d", 1), (-3, "4d", 2), (1, None, 1)],
)
def test_a_figure_is_used_only_by_forecasts_that_fall_due_after_it_comes(hub, due, delay, first):
    window = {"relative_to": "reference_date", "start": -9, "end": due}
    configure(hub, lambda round: round.update(submissions_due=window))
    assert_allclose(ups(hub, delay=delay)[: first + 1], ([0.45] * first + [LEARNT_ONCE])[:3])


@pytest.mark.parametrize(
    "window",
    [
        {"relative_to": "reference_date", "start": -6, "end": 7},
        {"relative_to": "reference_date", "start": -300, "end": 300},
        {"start": "2024-12-01", "end": "2025-12-01"},
    ],
)
def test_a_round_left_open_for_late_files_sees_no_later_figures(hub, window):
    configure(hub, lambda round: round.update(submissions_due=window))
    assert_allclose(ups(hub), [0.45, 0.45, LEARNT_ONCE])
    assert "Each is taken as due on its own date." in " ".join(cases(hub).notes)


def test_the_assumed_delay_is_stated_and_the_option_changes_it(hub, cli):
    words = ["combine", hub, "--target", "trend", "-o", "out", "--json"]
    usual, prompt = cli(*words).stdout, cli(*words, "--delay", "1d").stdout
    assert ("assumed to come 7 days after" in usual, '"learnt": 1' in usual) == (True, True)
    assert ("assumed to come 1 day after" in prompt, '"learnt": 3' in prompt) == (True, True)


def oracle(hub, *releases):
    """The first week's trend in the US, as some releases had it."""
    lines = [f"{as_of},trend,{DATES[0]},US,pmf,{outcome},1\n" for as_of, outcome in releases]
    header = "as_of,target,target_end_date,location,output_type,output_type_id,oracle_value\n"
    write(hub / "target-data/oracle-output.csv", header + "".join(lines))


def test_a_figure_is_learnt_as_it_stood_and_scored_as_it_ended(hub):
    oracle(hub, (DATES[1], "up"), (later(DATES[1], days=1), "down"), ("2025-06-01", "up"))
    learnt_down = (0.7 * 0.3 + 0.2 * 0.8) / 1.1
    assert_allclose(ups(hub), [0.45, LEARNT_ONCE, learnt_down])
    run = mm.replay(mm.read_hub(hub, target="trend", horizon=0), "aa", "brier")
    assert run.forecasts.observed[1] == 0
    assert run.no_bound_reason == "some outcomes were revised after they had been learnt"


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["2025-01-09-trend", "2025-01-16-trend"], [LEARNT_ONCE, 0.37 / 1.1]),
        (["trend_2025-01-04", "trend_2025-01-30"], [0.45, LEARNT_ONCE]),
    ],
    ids=["named for the release", "named for the last week"],
)
def test_dated_snapshots_are_a_history_of_releases(hub, names, expected):
    (hub / "target-data/oracle-output.csv").unlink()
    folder = hub / "target-data/agency/snapshots"
    for name, outcome in zip(names, ["up", "down"], strict=True):
        text = f"date,location,output_type_id,value\n{DATES[0]},US,{outcome},1\n"
        write(folder / f"{name}.csv", text)
    assert "such as target-data/agency/snapshots" in " ".join(cases(hub).notes)
    assert_allclose(ups(hub, truth=folder), [0.45, *expected])


def test_a_figure_that_is_released_late_is_learnt_late(hub):
    oracle(hub, (later(DATES[1], days=1), "up"))
    assert_allclose(ups(hub), [0.45, 0.45, LEARNT_ONCE])
    oracle(hub, (later(DATES[2], days=1), "up"))
    assert_allclose(ups(hub), [0.45] * 3)


def test_one_date_on_a_whole_seasons_figures_is_no_history(hub):
    edit(hub, "target-data/*", lambda text: "as_of," + text.strip().replace("\n", "\n2025-07-05,"))
    assert_allclose(ups(hub), [0.45, 0.45, LEARNT_ONCE])


@pytest.mark.parametrize("rule", ["auto", "mlpol", "ewa"])
@pytest.mark.parametrize("series", [None, "location"])
@pytest.mark.parametrize("change", ["revised", "withdrawn", "unpublished"])
def test_later_releases_leave_earlier_predictions_unchanged(tmp_path, rule, series, change):
    hub, deadline = mm.demo_hub(tmp_path), "2025-12-10"
    rows = pl.read_csv(hub / SERIES, infer_schema=False)
    rows = rows.filter((pl.col("location") != "02") | (pl.col("as_of") > "2025-12-20"))
    rows.write_csv(hub / SERIES)
    pl.DataFrame(rows.drop("as_of").unique(rows.columns[1:4], keep="last")).write_csv(
        hub / "target-data/oracle-output.csv"
    )
    before = mm.replay(mm.read_hub(hub, target="visits", series=series), rule)
    is_later, figure = pl.col("as_of") > deadline, pl.col("observation").cast(int)
    other = pl.when(~is_later).then(figure).otherwise(3 * figure if change == "revised" else None)
    rows = rows.filter(~is_later) if change == "unpublished" else rows.with_columns(other)
    rows.write_csv(hub / SERIES)
    after = mm.replay(mm.read_hub(hub, target="visits", series=series), rule)
    is_early = before.forecasts.time <= np.datetime64(later(deadline, days=3))
    assert_array_equal(after.predictions[is_early], before.predictions[is_early])
    assert_array_equal(after.weights[is_early], before.weights[is_early])
    assert not np.allclose(after.predictions[~is_early], before.predictions[~is_early])
    fed = [mm.Stream(rule).feed(run.forecasts).predictions[is_early] for run in (before, after)]
    assert_array_equal(*fed)


@pytest.mark.parametrize("jobs", [None, 2])
def test_the_backtest_is_what_each_weeks_job_would_have_made(tmp_path, jobs):
    hub = mm.demo_hub(tmp_path)
    forecasts = mm.read_hub(hub, target="visits", series="horizon")
    backtest = mm.replay(forecasts, "mlpol", n_jobs=jobs).predictions
    rows = pl.read_csv(hub / SERIES, infer_schema=False)
    for date in ("2025-10-25", "2025-12-13", "2026-02-14"):
        then = rows.filter(pl.col("as_of") == later(date, days=-3)).drop("as_of")
        then.write_csv(hub / SERIES)
        week = mm.read_hub(hub, target="visits", series="horizon", reference_date=date, delay=0)
        made = mm.replay(week, "mlpol").predictions[week.time == np.datetime64(date)]
        assert_allclose(backtest[forecasts.time == np.datetime64(date)], made, rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "time"), [("as_of_date", ""), ("Release date", ""), ("data_version", "T14:00:00Z")]
)
def test_the_column_of_releases_may_have_another_name(hub, name, time):
    oracle(hub, (DATES[1] + time, "up"), (DATES[2] + time, "down"))
    edit(hub, "target-data/*", lambda text: text.replace("as_of", name))
    assert_allclose(ups(hub), [0.45, LEARNT_ONCE, 0.37 / 1.1])


def test_the_figure_for_a_week_that_is_not_over_is_no_outcome(hub):
    (hub / "target-data/oracle-output.csv").unlink()
    figures = [("01-01", "01-04", 3), ("01-08", "01-04", 9), ("01-08", "01-11", 4)]
    lines = [f"2025-{as_of},2025-{date},01,{value}\n" for as_of, date, value in figures]
    write(hub / SERIES, "as_of,date,location,observation\n" + "".join(lines))
    forecasts = cases(hub)
    assert_array_equal(forecasts.observed[::2], [9, np.nan, np.nan])
    assert "Ignored 2 figures that" in " ".join(forecasts.notes)


def test_figures_that_are_never_revised_are_a_history_despite_a_long_past(hub):
    past = [(later(DATES[0], days=-3), later(DATES[0], -week)) for week in range(1, 20)]
    pairs = [*past, (later(DATES[2], days=1), DATES[0]), (later(DATES[2], 1), DATES[1])]
    oracle(hub)
    lines = "".join(f"{as_of},trend,{date},US,pmf,up,1\n" for as_of, date in pairs)
    edit(hub, "target-data/*", lambda text: text + lines)
    assert_allclose(ups(hub), [0.45] * 3)
    assert "first outcome came on 2025-01-19" in " ".join(mm.read_hub(hub, target="trend").notes)


@pytest.mark.parametrize(("delay", "last"), [(None, 0.37 / 1.1), ("8d", LEARNT_ONCE)])
def test_a_release_named_for_its_last_week_comes_after_that_week(hub, delay, last):
    oracle(hub, (DATES[0], "up"), (DATES[1], "down"))
    edit(hub, "target-data/*", lambda text: f"{text}{DATES[1]},trend,{DATES[1]},XX,pmf,up,1\n")
    assert_allclose(ups(hub, delay=delay), [0.45, 0.45 if delay else LEARNT_ONCE, last])
    assert "last date that its release covers" in " ".join(mm.read_hub(hub, target="trend").notes)


def test_target_data_with_only_a_header_hold_no_outcomes(hub):
    oracle(hub)
    assert "Found no outcomes for 'cases' (quantile)." in cases(hub).notes
