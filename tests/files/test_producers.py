"""Made-up rows under the headings that each producer writes."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import marketmix as mm
from marketmix._plugins import REGISTRY


def average(forecasts):
    return mm.replay(forecasts, "average").predictions


def test_nixtlas_parameters_and_folds_are_no_experts(read):
    header = ",unique_id,ds,cutoff,fold,y,A,A-lo-80,A-hi-80,A-loc,A-scale,B-median,B-lo-80,B-hi-80"
    text = f"{header}\n0,s,2024-02-01,2024-01-01,0,9,10,5,15,10.5,2.5,12,7,17"
    assert_array_equal(average(read(text)), [[6, 11, 16]])
    assert read(text, kind="numbers").experts == ("A", "B")
    assert read(text, schema="nixtla").schema == read(text).schema


def test_autogluons_and_chronos_items_are_series(read):
    rows = [f"{item},2024-01-01,{model},9.5,5,10,15,11" for item in "pq" for model in "AB"]
    forecasts = read("\n".join(["item_id,timestamp,model,mean,0.1,0.5,0.9,target", *rows]))
    assert (list(forecasts.series), forecasts.experts) == (["p", "q"], ("A", "B"))
    rows = [f"p,2024-01-01,{name},10,5,10,15" for name in ("load", "price")]
    text = "\n".join(["item_id,timestamp,target_name,predictions,0.1,0.5,0.9", *rows])
    assert list(read(text, observed="").unit) == ["load", "price"]


@pytest.mark.parametrize("is_panel", [False, True])
def test_sktimes_intervals_read_alike_from_a_frame_and_its_csv(read, is_panel):
    columns = pd.MultiIndex.from_product([["naive", "drift"], ["y"], [0.8], ["lower", "upper"]])
    index = pd.period_range("2024-01", periods=2, freq="M")
    truth = pd.DataFrame({"date": index, "y": [9.5, 10.5]})
    if is_panel:
        index = pd.MultiIndex.from_product([["p"], index], names=["instances", "timepoints"])
    frame = pd.DataFrame([[5.5, 15.5, 7.5, 17.5]] * 2, index, columns)
    for forecasts in (mm.read_forecasts(frame, truth=truth), read(frame.to_csv(), truth=truth)):
        assert (forecasts.space.levels, list(forecasts.observed)) == ((0.1, 0.9), [9.5, 10.5])
        assert_allclose(average(forecasts), [[6.5, 16.5]] * 2)


def test_darts_gives_a_forecast_the_heading_of_its_outcome(read):
    truth = pd.DataFrame({"ds": ["2024-01-01"], "y": [9.5]})
    forecasts = read("ds,y\n2024-01-01,12.5", truth=truth)
    assert (forecasts.values.item(), forecasts.observed.item()) == (12.5, 9.5)
    assert read("ds,y_q0.025,y_q0.500\n2024-01-01,1,2", truth=truth).space.levels == (0.025, 0.5)


def test_scoringutils_has_rows_of_observations_alone(read):
    header = "location,target_end_date,target_type,observed,forecast_date,quantile_level,predicted,"
    rows = [
        f"DE,2021-05-08,{kind},9,2021-05-03,{level},{10 * level + at},m{at},1"
        for kind in ("Cases", "Deaths")
        for at in (0, 2)
        for level in (0.25, 0.75)
    ]
    forecasts = read(
        "\n".join([f"{header}model,horizon", "DE,2021-01-02,Cases,7,NA,NA,NA,NA,NA", *rows])
    )
    assert list(forecasts.unit) == ["DE Cases", "DE Deaths"]
    assert_allclose(average(forecasts), [[3.5, 8.5]] * 2)


METACULUS = """\
Question ID,Forecaster ID,Forecaster Username,Start Time,End Time,Forecaster Count,Probability Yes,Probability of Resolution
1,501,ann,2026-01-01 10:00:00+00:00,2026-01-03 10:00:00+00:00,,0.5,0.5
1,501,ann,2026-01-03 10:00:00+00:00,,,0.9,0.9
1,502,bob,2026-01-02 10:00:00+00:00,2026-02-01 10:00:00+00:00,,0.1,0.1
1,503,cy,2026-01-04 10:00:00+00:00,2026-06-01 10:00:00+00:00,,0.7,0.7
1,,recency_weighted,2026-01-04 10:00:00+00:00,,3,0.6,0.6
2,501,ann,2026-01-05 10:00:00+00:00,,,,0.2
"""  # noqa: E501


def test_a_metaculus_forecast_stands_unless_it_was_withdrawn(read, tmp_path):
    (truth := tmp_path / "question_data.csv").write_text(
        "Question ID,Open Time,Resolution,Resolution Known Time\n"
        "1,2025-12-01 00:00:00+00:00,yes,2026-03-01 00:00:00+00:00\n"
        "2,2025-12-01 00:00:00+00:00,41.5,2026-03-01 00:00:00+00:00\n"
    )
    forecasts = read(METACULUS, truth=truth)
    assert (forecasts.experts, list(forecasts.observed)) == (("ann", "cy"), [0])
    assert_allclose(average(forecasts), [[0.8, 0.2]])
    assert average(read(METACULUS, truth=truth, as_of="2026-01-20"))[0, 0] == pytest.approx(1.7 / 3)
    assert list(read(METACULUS, truth=truth, benchmark="recency_weighted").benchmarks)


def test_football_datas_maximum_average_and_closing_odds_are_no_bookmakers(read):
    books = ["B365", "VC", "Max", "Avg", "BbMx", "B365C", "VCC", "AvgC"]
    header = ",".join(book + outcome for book in books for outcome in "HDA")
    odds = ",".join(["2,4,4"] * len(books))
    rows = [
        f"E0,13/08/22,{at}:00,{home},Rye,1,H,{odds},1.9,1.9" for at, home in enumerate("PQ", 12)
    ]
    text = "\n".join([f"Div,Date,Time,HomeTeam,AwayTeam,FTHG,FTR,{header},B365AHH,B365AHA", *rows])
    assert read(text).experts == read(text, odds=True).experts == ("B365", "VC")
    assert (read(text, benchmark="Avg").experts, len(set(read(text).time))) == (("B365", "VC"), 1)
    assert read(text, odds="B365C").experts == ("B365C",)


def test_real_football_files_need_no_option(reference):
    for path in (reference / "data/football/raw").glob("*.csv"):
        experts = mm.read_forecasts(path).experts
        assert "B365" in experts
        assert not {"BbMx", "BbAv"} & {*experts}


@pytest.mark.parametrize("text", ['signatures = [["Tag", "Ist"]]\nobserved = "Ist"', "observd = 1"])
def test_a_plugin_registers_a_schema_as_a_file(cli, tmp_path, monkeypatch, text):
    for name, blank in vars(type(REGISTRY)()).items():
        monkeypatch.setattr(REGISTRY, name, blank)
    (schema := tmp_path / "planner.toml").write_text(text)
    (plugin := tmp_path / "plugin.py").write_text(
        "import pathlib, marketmix as mm\n@mm.hookimpl\n"
        f"def marketmix_schemas():\n    return [pathlib.Path({str(schema)!r})]\n"
    )
    listing = json.loads(cli("plugins", "--plugin", plugin, "--json").stdout)
    if "observd" in text:
        assert "Unknown key 'observd'" in listing["failures"][0]["reason"]
        return
    assert listing["schemas"][-1]["name"] == "planner"
    forecasts = mm.read_forecasts(pd.DataFrame({"Tag": ["2024-01-01"], "Ist": 5.5, "Plan": 4.5}))
    assert (forecasts.experts, forecasts.observed) == (("Plan",), np.array([5.5]))
