import csv
import datetime
import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import marketmix as mm
from marketmix._cli.source import _read
from marketmix._io import write_hub

DATES = ["2025-01-04", "2025-01-11", "2025-01-18"]
MODELS = {"Flu-ensemble": 0.5, "Flu-baseline": 0.4, "one-ensemble": 0.7, "two-arima": 0.2}
COLUMNS = ["reference_date", "target", "horizon", "location", "target_end_date"]


def later(date, weeks):
    return str(datetime.date.fromisoformat(date) + datetime.timedelta(weeks=weeks))


def task(target, output_type, parts):
    ends = [later(DATES[0], weeks) for weeks in range(-1, 5)]
    allowed = zip(COLUMNS, [DATES, [target], [-1, 0, 1], ["01", "US"], ends], strict=True)
    output = {"output_type_id": {"required": parts}, "value": {"type": "double", "minimum": 0}}
    return {
        "task_ids": {name: {"required": None, "optional": values} for name, values in allowed},
        "output_type": {output_type: output},
        "target_metadata": [
            {"target_id": target, "target_keys": {"target": target}, "time_unit": "week"}
        ],
    }


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def submit(hub, model, date, up):
    lines = [",".join([*COLUMNS, "output_type", "output_type_id", "value"])]
    for horizon in (-1, 0, 1):
        for location in ("US", "01"):
            ids = f"{horizon},{location},{later(date, horizon)}"
            lines += [f"{date},trend,{ids},pmf,down,{1 - up}", f"{date},trend,{ids},pmf,up,{up}"]
            lines += [f"{date},cases,{ids},quantile,{q},{100 * up + 4 * q}" for q in (0.75, 0.25)]
    write(hub / "model-output" / model / f"{date}-{model}.csv", "\n".join(lines) + "\n")


def configure(hub, change=lambda round: None):
    tasks = [task("trend", "pmf", ["up", "down"]), task("cases", "quantile", [0.25, 0.75])]
    round = {"round_id_from_variable": True, "round_id": "reference_date", "model_tasks": tasks}
    change(round)
    write(hub / "hub-config" / "tasks.json", json.dumps({"rounds": [round]}))


@pytest.fixture
def hub(tmp_path):
    hub = tmp_path / "clone"
    configure(hub)
    for model, up in MODELS.items():
        for date in DATES:
            submit(hub, model, date, up)
    lines = ["as_of,target,target_end_date,location,output_type,output_type_id,oracle_value"]
    for date in DATES[:2]:
        lines += [f"2025-02-01,trend,{date},US,pmf,up,1", f"2025-02-01,trend,{date},US,pmf,down,0"]
        lines += [f"2025-0{month}-01,cases,{date},01,quantile,NA,{month}0" for month in (3, 2)]
    write(hub / "target-data" / "oracle-output.csv", "\n".join(lines))
    return hub


def test_the_hubs_own_models_are_not_pooled(hub):
    forecasts = mm.read_forecasts(hub, target="trend")
    assert forecasts.experts == ("one-ensemble", "two-arima")
    assert (forecasts.outcomes, forecasts.space.ordered) == (("up", "down"), True)
    assert_allclose(forecasts.to_array()[0], [[0.7, 0.3], [0.2, 0.8]])
    assert_allclose(forecasts.benchmarks["Flu-ensemble"], 0.5)
    assert set(forecasts.kept["horizon"]) == {"0", "1"}
    named = mm.read_hub(hub, target="trend", experts="Flu-*,two-*", benchmark="one-*")
    assert named.experts == ("Flu-baseline", "Flu-ensemble", "two-arima")


def test_the_hubs_baseline_stays_out_when_its_ensemble_is_the_output(hub):
    forecasts = mm.read_hub(hub, target="trend", model_id="Flu-ensemble")
    assert (forecasts.experts, forecasts.benchmarks) == (("one-ensemble", "two-arima"), {})


def test_an_outcome_is_used_only_after_its_target_date(hub):
    forecasts = mm.read_hub(hub, output_type="pmf", horizon=1)
    assert_array_equal(forecasts.observed, [np.nan, 0, *[np.nan] * 4])
    ups = mm.replay(forecasts, rule="bayes", loss="log").predictions[:, 0]
    assert_allclose(ups, [0.45] * 4 + [(0.7**2 + 0.2**2) / 0.9] * 2)


def test_what_happens_after_forecasts_are_due_is_not_used(hub):
    due = {"relative_to": "reference_date", "start": -9, "end": -7}
    configure(hub, lambda round: round.update(submissions_due=due))
    forecasts = mm.read_hub(hub, target="trend", horizon=1)
    assert_allclose(mm.replay(forecasts, rule="aa", loss="log").predictions[:, 0], 0.45)


def test_quantiles_meet_the_latest_version_of_the_truth(hub):
    forecasts = mm.read_hub(hub, target="cases", horizon=0, reference_date=DATES[1])
    assert_array_equal(forecasts.observed, [30, np.nan, 30, np.nan])
    assert_allclose(forecasts.to_array()[0], [[71, 73], [21, 23]])


def test_a_time_series_serves_as_the_truth(hub):
    (hub / "target-data" / "oracle-output.csv").unlink()
    write(hub / "target-data" / "time-series.csv", f"date,location,observation\n{DATES[0]},US,9\n")
    assert mm.read_hub(hub, target="cases", horizon=0).observed[1] == 9
    assert np.isnan(mm.read_hub(hub, target="trend").observed).all()


def test_rows_that_the_hub_would_reject_are_counted(hub):
    path = hub / "model-output" / "two-arima" / f"{DATES[0]}-two-arima.csv"
    lines = path.read_text().replace(",01,", ",XX,").splitlines()
    write(path, "\n".join(line for line in lines if "quantile,0.75" not in line))
    forecasts = mm.read_hub(hub, target="cases", horizon=0)
    assert np.isnan(forecasts.to_array()[:2, 1]).all()
    assert "Ignored 1 row" in " ".join(forecasts.notes)
    assert "1 forecast that lacked a quantile" in " ".join(forecasts.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Choose with --target"),
        ({"target": "trends"}, "Did you mean 'trend'"),
        ({"target": "trend", "horizon": -1}, "Unknown horizon"),
        ({"target": "trend", "reference_date": "2025-01-12"}, "before it is 2025-01-11"),
        ({"target": "trend", "reference_date": "2020-01-01"}, "No model"),
        ({"target": "trend", "percent": True}, "does not apply"),
    ],
)
def test_an_unclear_request_is_refused(hub, options, message):
    with pytest.raises(mm.MarketmixError, match=message):
        mm.read_forecasts(hub, **options)


def test_one_models_file_points_to_the_folder(hub):
    with pytest.raises(mm.MarketmixError, match="Give the hub's folder"):
        mm.read_forecasts(next(hub.glob("model-output/*/*.csv")))


def test_the_submission_is_the_latest_date_in_the_hubs_columns(hub, tmp_path):
    forecasts = mm.read_hub(hub, target="cases", horizon=1)
    crossed = np.tile([5.0, -1.0], (len(forecasts), 1))
    path = write_hub(tmp_path / "out", forecasts, crossed, hub=hub, model_id="my-mix")
    assert path == str(tmp_path / "out" / "2025-01-18-my-mix.csv")
    with open(path) as file:
        header, *rows = csv.reader(file)
    assert header == [*COLUMNS, "output_type", "output_type_id", "value"]
    assert rows == [
        ["2025-01-18", "cases", "1", location, "2025-01-25", "quantile", level, value]
        for location in ("01", "US")
        for level, value in [("0.25", "0.0"), ("0.75", "5.0")]
    ]


@pytest.mark.parametrize("file", ["", "2025-01-11-two-arima.csv"])
def test_the_output_model_is_never_pooled(hub, file):
    out = str(hub / "model-output" / "two-arima" / file)
    source = _read((str(hub),), {"target": "trend"}, out)
    assert source.forecasts.experts == ("one-ensemble",)
    path = source.write(out, source.forecasts, source.forecasts.values)
    assert path.endswith(file or "2025-01-18-two-arima.csv")
    assert pl.read_csv(path).filter(output_type_id="up")["value"].to_list() == [0.7] * 4


@pytest.mark.parametrize(
    ("out", "model_id", "message"),
    [
        ("clone/target-data/oracle-output.csv", None, "input files"),
        ("2025-01-11-my-mix.csv", "my-mix", "must be named 2025-01-18-my-mix.csv"),
        ("out", "../mix", "team-model"),
    ],
)
def test_a_wrong_destination_is_refused(hub, tmp_path, out, model_id, message):
    forecasts = mm.read_hub(hub, target="trend")
    with pytest.raises(mm.MarketmixError, match=message):
        write_hub(tmp_path / out, forecasts, forecasts.to_array()[:, 0], hub=hub, model_id=model_id)


def test_a_submission_without_a_required_horizon_is_refused(hub, tmp_path):
    def require(round):
        round["model_tasks"][0]["task_ids"]["horizon"] = {"required": [0], "optional": [1]}

    configure(hub, require)
    forecasts = mm.read_hub(hub, target="trend", horizon=1)
    with pytest.raises(mm.MarketmixError, match="requires horizon 0"):
        write_hub(tmp_path, forecasts, forecasts.to_array()[:, 0], hub=hub)
