"""The file that `combine` and `write_hub` make, held to the hub's checks."""

import json
import shutil
import warnings
from pathlib import Path

import jsonschema
import numpy as np
import polars as pl
import pytest
import yaml
from hub_checks import failures, rows_of
from numpy.testing import assert_allclose
from small_hub import COLUMNS, DATES, configure, edit, file_of, split_rounds, task, without, write

import marketmix as mm

NAME = "2025-01-18-marketmix-combined"
OUT = Path("out", f"{NAME}.csv")
SAMPLES = {"output_type_id_params": {"type": "character"}, "value": {"type": "double"}}


def ids(round, index=1):
    return round["model_tasks"][index]["task_ids"]


def test_the_submission_is_the_latest_date_in_the_hubs_columns(hub):
    forecasts = mm.read_hub(hub, target="cases", horizon=1)
    crossed = np.tile([5.0, -1.0], (len(forecasts), 1))
    path = mm.write_hub("out", forecasts, crossed, hub=hub, model_id="my-mix")
    assert Path(path) == Path("out/2025-01-18-my-mix.csv")
    assert Path(path).read_text().split() == [
        ",".join([*COLUMNS, "output_type", "output_type_id", "value"]),
        *(
            f"2025-01-18,cases,1,{location},2025-01-25,quantile,{cells}"
            for location in ("01", "US")
            for cells in ("0.25,0.0", "0.75,5.0")
        ),
    ]


@pytest.mark.parametrize("form", ["csv", "parquet", "arrow"])
def test_one_command_writes_every_target_and_so_do_several(hub, cli, form):
    configure(hub, lambda admin: admin.update(file_format=[form]), "admin")
    cli("combine", hub, "-o", "whole")
    for words in (["trend"], ["cases", "--horizon", "0"], ["cases", "--horizon", "1"], ["trend"]):
        cli("combine", hub, "-o", "parts", "--rule", "average", "--target", *words)
    whole, parts = (Path(each, f"{NAME}.{form}") for each in ("whole", "parts"))
    assert not failures(hub, whole) | failures(hub, parts)
    labels = [sorted(list(row.values())[:-1] for row in rows_of(each)) for each in (whole, parts)]
    assert labels[0] == labels[1]
    assert len(labels[0]) == 2 * 2 * 2 * 2


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        (lambda text: text.replace(",01,", ",1,"), "valid_vals"),
        (without("quantile,0.75"), "req_vals"),
        (lambda text: text + text.partition("\n")[2], "rows_unique"),
        (lambda text: text.replace("up,0.", "up,1."), "value_col_sum1"),
        (lambda text: text.replace("0.25,", "0.25,9"), "value_col_non_desc"),
        (lambda text: text.replace("0.25,", "0.25,-"), "value_col_valid"),
        (lambda text: text.replace("horizon", "lead"), "colnames"),
    ],
)
def test_the_checks_catch_a_planted_fault(hub, fault, check):
    assert not failures(hub, file_of(hub))
    write(file_of(hub), fault(file_of(hub).read_text()))
    assert check in failures(hub, file_of(hub))


def test_parquet_has_the_hubs_simplest_types(hub, cli):
    def only_counts(round):
        del round["model_tasks"][0]
        round["model_tasks"][0]["output_type"]["quantile"]["value"]["type"] = "integer"
        round["file_format"] = ["parquet"]

    configure(hub, only_counts)
    cli("combine", hub, "-o", "out")
    types = [pl.Date, pl.String, pl.Int32, pl.String, pl.Date, pl.String, pl.Float64, pl.Int32]
    assert pl.read_parquet(OUT.with_suffix(".parquet")).dtypes == types


@pytest.mark.parametrize("out", ["out", "-"])
def test_labels_are_not_guarded_against_spreadsheets(hub, cli, out):
    edit(hub, "*/**/*.*", lambda text: text.replace(",up,", ",+50% or more,"))
    edit(hub, "hub-config/tasks.json", lambda text: text.replace('"up"', '"+50% or more"'))
    printed = cli("combine", hub, "-o", out).stdout
    assert ",pmf,+50% or more," in (printed if out == "-" else OUT.read_text())


@pytest.mark.parametrize(("outcome", "written"), [("30", "2"), ("30.5", "2.4"), ("0", "2.4")])
def test_values_are_whole_where_the_outcomes_show_counts(hub, outcome, written):
    edit(hub, "target-data/*", lambda text: text.replace("30.5", outcome))
    forecasts = mm.read_hub(hub, target="cases")
    mm.write_hub("out", forecasts, np.full((len(forecasts), 2), 2.4), hub=hub)
    assert {row["value"] for row in rows_of(OUT)} == {written}


def test_what_no_model_gives_is_said_first_and_is_kept_once_added(hub, cli):
    required = {"sample": SAMPLES | {"is_required": True}}
    configure(hub, lambda round: round["model_tasks"][1]["output_type"].update(required))
    forecasts = mm.read_hub(hub, target="cases")
    with pytest.raises(UserWarning), warnings.catch_warnings(action="error"):
        mm.write_hub("out", forecasts, forecasts.to_array()[:, 0], hub=hub)
    assert not OUT.exists()
    assert "'cases' (sample), which this file lacks" in cli("combine", hub, "-o", "out").stderr
    assert failures(hub, OUT) == {"req_vals"}
    medians = [line for line in OUT.read_text().split() if ",quantile,0.25," in line]
    samples = [x.replace("quantile,0.25", f"sample,00{at}") for at, x in enumerate(medians)]
    write(OUT, OUT.read_text() + "\n".join(samples))
    assert "Warning" not in cli("combine", hub, "-o", "out").stderr
    assert set(samples) < set(OUT.read_text().split())
    assert not failures(hub, OUT)


def test_a_required_target_that_the_file_lacks_is_named(hub, cli):
    configure(hub, lambda round: ids(round).update(target={"required": ["cases"]}))
    words = ["combine", hub, "-o", "out", "--target"]
    assert "'cases' (quantile), which this file lacks" in cli(*words, "trend").stderr
    assert "Warning" not in cli(*words, "cases").stderr


def test_a_required_horizon_must_come_with_every_place(hub, cli):
    configure(hub, lambda round: ids(round).update(horizon={"required": [0], "optional": [1]}))
    refused = cli("combine", hub, "-o", "out", "--target", "cases", "--horizon", "1")
    assert "requires horizon 0" in refused.stderr
    assert not OUT.parent.exists()
    edit(hub, f"model-output/*/{DATES[2]}*", without("cases,0,US"))
    assert "Left out 1 forecast of 'cases'" in cli("combine", hub, "-o", "out").stderr
    assert not failures(hub, OUT)


def test_a_target_without_horizons_shares_the_file(hub, cli):
    peak = task("peak", "quantile", [0.25, 0.75])
    peak["task_ids"] |= {"horizon": {"optional": ["NA"]}, "target_end_date": {"optional": None}}
    configure(hub, lambda round: round["model_tasks"].append(peak))
    for path in hub.glob("model-output/*/*"):
        rows = [f"{path.name[:10]},peak,NA,US,,quantile,{level},9\n" for level in (0.25, 0.75)]
        write(path, path.read_text() + "".join(rows))
    seasons = "peak,NA,US,quantile,NA,7\npeak,NA,US,quantile,NA,8\n"
    edit(hub, "target-data/*", lambda text: text + seasons)
    assert cli("combine", hub, "-o", "out", "--series", "horizon").exit_code == 0
    assert "2025-01-18,peak,NA,US,NA,quantile,0.25,9.0" in OUT.read_text()
    assert not failures(hub, OUT)


@pytest.mark.parametrize("file", ["", "2025-01-11-two-arima.csv"])
def test_the_output_model_is_never_pooled(hub, cli, file):
    folder = hub / "model-output/two-arima"
    cli("combine", hub, "--target", "trend", "-o", folder / file, "--rule", "average")
    rows = rows_of(folder / (file or "2025-01-18-two-arima.csv"))
    ours = [row for row in rows if row["output_type_id"] == "up" and row["horizon"] != "-1"]
    assert_allclose([float(row["value"]) for row in ours], [0.7] * 4)


@pytest.mark.parametrize(
    ("out", "model_id", "message"),
    [
        ("clone/target-data/oracle-output.csv", None, "input files"),
        ("2025-01-11-my-mix.csv", "my-mix", "must be named 2025-01-18-my-mix.csv"),
        ("out/2025-01-18-my-mix.parquet", "my-mix", "takes only csv"),
        ("out", "../mix", "team-model"),
        ("out", "my-a+b", "team-model"),
        ("out", "my-ninechars", "at most 8 characters"),
        ("notes.csv", None, "its rows would be lost"),
    ],
)
def test_a_wrong_destination_is_refused(hub, out, model_id, message):
    schema = {"properties": {"model_abbr": {"maxLength": 8}}}
    write(hub / "hub-config/model-metadata-schema.json", json.dumps(schema))
    write(Path("notes.csv"), "a,b\n1,2\n")
    forecasts, before = mm.read_hub(hub, target="trend"), sorted(Path().rglob("*"))
    with pytest.raises(mm.MarketmixError, match=message):
        mm.write_hub(out, forecasts, forecasts.to_array()[:, 0], hub=hub, model_id=model_id)
    assert sorted(Path().rglob("*")) == before


def test_a_new_model_gets_metadata_to_fill_in_once(hub, cli):
    properties = {
        "team_abbr": {"type": "string"},
        "license": {"enum": ["MIT"], "description": "Terms:\nof use"},
        "people": {"type": "array", "items": {"properties": {"name": {}}, "required": ["name"]}},
        "ensemble_of_hub_models": {"type": "boolean"},
    }
    schema = {"properties": properties, "required": [*properties], "additionalProperties": False}
    write(hub / "hub-config/model-metadata-schema.json", json.dumps(schema))
    cli("combine", hub, "-o", hub / "model-output/123-mix")
    path = hub / "model-metadata/123-mix.yml"
    fields = yaml.safe_load(path.read_text())
    expected = {"team_abbr": "123", "license": None, "people": [{"name": None}]}
    assert fields == expected | {"ensemble_of_hub_models": True}
    jsonschema.validate(fields | {"license": "MIT"}, schema)
    write(path, "team_abbr: mine")
    cli("combine", hub, "-o", hub / "model-output/123-mix")
    assert path.read_text() == "team_abbr: mine"


def test_the_command_the_backtest_and_the_weights_agree(tmp_path, cli):
    hub, out = mm.demo_hub(tmp_path / "hub"), tmp_path / "2026-02-14-my-mix.csv"
    backtest = mm.replay(mm.read_hub(hub, target="visits")).predictions[-9:].ravel().round()
    for words in ([], ["--weights", tmp_path / "weights.csv"]):
        cli("combine", hub, "-o", out, *words)
        assert pl.read_csv(out).filter(target="visits")["value"].to_list() == backtest.tolist()
    assert set(pl.read_csv(tmp_path / "weights.csv")["target"]) == {"admissions", "visits"}


def test_a_state_sees_no_later_release(tmp_path, cli):
    written = []
    for name in ("whole", "cut"):
        hub = mm.demo_hub(tmp_path / name)
        if name == "cut":
            edit(hub, "target-data/*", lambda text: text[: text.index("\n2025-12-17")])
        for date in ("2025-12-06", "2025-12-13"):
            out, state = hub / f"{date}-my-mix.csv", hub / "state"
            cli("combine", hub, "--target", "visits", "-o", out, "--state", state)
        written.append(out.read_text())
    assert written[0] == written[1]


@pytest.mark.parametrize(
    ("name", "words", "types", "failed"),
    [
        ("hubs/rsv", [], {"quantile"}, set()),
        ("hubs/simple_v4", [], {"quantile"}, set()),
        ("hubs/target_file_v6", [], {"pmf", "quantile", "mean"}, {"req_vals"}),
        ("hubs/samples", ["--rule", "median"], {"pmf", "mean", "median"}, {"req_vals"}),
        ("data/flusight/raw", [], {"pmf", "quantile"}, set()),
    ],
)
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_real_hubs_take_the_file_unless_they_need_samples(
    reference, tmp_path, cli, name, words, types, failed, form
):
    hub = shutil.copytree(reference / name, tmp_path / "hub", copy_function=shutil.copyfile)
    configure(hub, lambda round: round.update(file_format=[form]))
    done = cli("combine", hub, "-o", tmp_path / "out", *words)
    (path,) = tmp_path.glob(f"out/*.{form}")
    assert {row["output_type"] for row in rows_of(path)} == types
    assert failures(hub, path) == failed
    assert ("--output-type sample adds" in done.stderr) == bool(failed)
    if failed:
        drawing = ["combine", hub, "-o", path.parent, "--output-type=sample", "--rule=average"]
        # The models of target_file_v6 give samples for only one of their tasks.
        is_warned = "will refuse 60 rows" in cli(*drawing).stderr
        assert is_warned == bool(failures(hub, path)) == ("v6" in name)
        path.unlink()
        cli(*drawing)
        cli("combine", hub, "-o", path.parent, *words)
        assert {row["output_type"] for row in rows_of(path)} == {*types, "sample"}
        assert not failures(hub, path)


@pytest.mark.parametrize("reason", ["takes only sample output", "the pool has no forecast"])
def test_an_old_round_does_not_pass_for_this_weeks(hub, cli, reason):
    def ask_for_samples(round):
        for each in round["model_tasks"]:
            each["output_type"] = {"sample": SAMPLES}

    if "sample" in reason:
        split_rounds(hub, ask_for_samples)
    else:
        for model in ("one-ensemble", "two-arima"):
            file_of(hub, model, DATES[2]).unlink()
    done = cli("combine", hub, "-o", "out", "--rule", "median")
    assert (done.exit_code, Path("out").exists()) == (
        (2, False) if "sample" in reason else (0, True)
    )
    assert reason in " ".join(done.stderr.split())
    cli("combine", hub, "-o", "out", "--rule", "median", "--reference-date", DATES[1])
    assert not failures(hub, next(Path("out").glob("*.csv")))


@pytest.mark.parametrize("date", ["1/18/2025", ""])
def test_rows_whose_date_a_spreadsheet_has_changed_are_not_lost(hub, cli, date):
    cli("combine", hub, "-o", "out")
    OUT.write_text(text := OUT.read_text().replace(f"\n{DATES[2]}", f"\n{date}"))
    assert "would be lost" in cli("combine", hub, "-o", "out", "--target", "trend").stderr
    assert OUT.read_text() == text


@pytest.mark.parametrize(
    ("output_type", "loss", "written"), [("mean", "square", "0.4"), ("median", "absolute", "0")]
)
def test_the_mean_of_a_count_is_not_treated_as_its_median_is(hub, output_type, loss, written):
    configure(hub, lambda round: round.update(model_tasks=[task("cases", output_type, None)]))
    edit(hub, "target-data/*", lambda text: text.replace("30.5", "30"))
    for path in hub.glob("model-output/*/*"):
        header, date = path.read_text().split()[0], path.name[:10]
        write(path, f"{header}\n{date},cases,0,01,{date},{output_type},NA,0.4\n")
    run = mm.replay(forecasts := mm.read_hub(hub), "average")
    mm.write_hub("out", forecasts, run, hub=hub)
    assert (run.loss.name, rows_of(OUT)[0]["value"]) == (loss, written)


def test_earlier_submissions_stay_out_of_the_pool_without_a_model_id(hub, cli):
    before = mm.read_hub(hub, target="cases").experts
    cli("combine", hub, "-o", hub / "model-output/my-mix")
    after = mm.read_hub(hub, target="cases")
    assert after.experts == before
    assert "Left out as made with marketmix: my-mix." in after.notes
    assert "my-mix" in mm.read_hub(hub, target="cases", experts=["my-mix"]).experts
