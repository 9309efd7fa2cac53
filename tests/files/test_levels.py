import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import marketmix as mm

INTERVALS = """\
unique_id,ds,cutoff,y,A,A-lo-80,A-hi-80,B,B-hi-80,B-lo-80
s,2024-02-01,2024-01-01,9,10,5,15,12,17,7
"""


@pytest.mark.parametrize(
    "names",
    [
        "{m}-lo-80 {m} {m}-hi-80",
        "{m}-lo-80.0 {m}-median {m}-hi-80.0",
        "{m}_lower_80 {m}_mean {m}_upper_80",
        "{m}-LO-80 {m} {m}-Hi-80",
        "{m}_q10 {m}_q50 {m}_q90",
        "{m}-q-10 {m} {m}-q-90",
        "{m}_P10 {m}_P50 {m}_P90",
        "{m}_q0.1 {m}_q0.5 {m}_q0.9",
        "{m}_0.1 {m}_0.5 {m}_0.9",
        "{m}.10% {m}.50% {m}.90%",
        "q10_{m} q50_{m} q90_{m}",
    ],
)
def test_quantiles_in_columns(read, names):
    header = ",".join(name.format(m=m) for m in ("ets", "net_v2") for name in names.split())
    forecasts = read(f"y,{header}\n9,5,10,15,7,12,17\n")
    assert (forecasts.experts, forecasts.space.levels) == (("ets", "net_v2"), (0.1, 0.5, 0.9))
    assert_array_equal(forecasts.values, [[5, 10, 15], [7, 12, 17]])


@pytest.mark.parametrize("names", ["0.025,0.5,0.975", "q025,q50,q975", "lo-95,forecast,hi-95"])
def test_a_row_for_each_model(read, names):
    text = f"round,model,y,{names}\n1,a,9,5,10,15\n1,b,9,7,12,17\n"
    assert read(text).space.levels == (0.025, 0.5, 0.975)
    assert_array_equal(read(text).values, [[5, 10, 15], [7, 12, 17]])
    assert_array_equal(read(text, kind="numbers").values, [[10], [12]])


def test_a_models_columns_may_differ_in_case(read):
    assert_array_equal(read("y,Ets,ETS-lo-80,ets-hi-80\n9,10,5,15\n").values, [[5, 10, 15]])


def test_kind_numbers_reads_the_points_alone(read):
    assert_array_equal(read(INTERVALS, kind="numbers").to_array(), [[10, 12]])


def test_a_model_without_intervals_is_left_out_unless_most_are(read):
    text = "y,A,A-lo-80,A-hi-80,B{}\n9,10,5,15,12{}\n"
    assert read(text.format("", "")).experts == ("A",)
    assert "Left out B" in " ".join(read(text.format("", "")).notes)
    assert_array_equal(read(text.format(",C", ",13")).to_array(), [[10, 12, 13]])


def test_models_named_for_a_parameter_are_not_quantiles(read, refusal):
    assert "--quantile ''" in refusal("y,ses_0.1,ses_0.9\n9,5,7\n9,8,6\n")
    assert read("y,ses_0.1,ses_0.3\n9,5,7\n").experts == ("ses_0.1", "ses_0.3")
    assert read("y,ses_0.1,ses_0.9\n9,5,7\n", quantile="").experts == ("ses_0.1", "ses_0.9")


@pytest.mark.parametrize("name", ["a_lower", "upper", "a_std", "lag_7", "y_lag1", "Lead", "h"])
def test_bounds_lags_and_leads_are_no_experts(read, name):
    assert read(f"cutoff,ds,y,a,{name}\n1,4,2.5,3.5,3\n").experts == ("a",)


def test_units_and_horizons_are_context_and_are_written(read):
    text = "date,due,shop,n,model,value,y\n" + "".join(
        f"2024-01-01,2024-01-09,{shop},8,{model},1.5,2\n" for shop in ("01", "02") for model in "ab"
    )
    forecasts = read(text, unit="shop", horizon="n")
    written = mm.combined_frame(forecasts, [1, 2])
    assert written.select("unit", "horizon").rows() == [("01", 8), ("02", 8)]
    assert list(mm.read_forecasts(written).unit) == ["01", "02"]


def test_one_name_may_serve_several_units(read):
    forecasts = read("week,unit,model,value,y\n1,p,a,1,2\n1,q,a,3,4\n2,p,a,5,6\n")
    assert list(forecasts.rounds) == ["1 p", "1 q", "2 p"]


def test_a_backtest_and_its_future_come_back_with_a_combined_model(cli, tmp_path):
    (cv := tmp_path / "cv.csv").write_text(INTERVALS)
    future = "unique_id,ds,A,A-lo-80,A-hi-80,B,B-lo-80,B-hi-80\ns,2024-03-01,1,0,2,3,2,6\n"
    (tmp_path / "next.csv").write_text(future)
    out, weights = tmp_path / "out.csv", tmp_path / "weights.csv"
    options = ["--rule", "average", "--layout", "input", "--weights", weights]
    assert cli("combine", cv, tmp_path / "next.csv", "-o", out, *options).exit_code == 0
    assert out.read_text().splitlines() == [
        INTERVALS.split()[0] + ",combined,combined-lo-80,combined-hi-80",
        INTERVALS.split()[1] + ",11.0,6.0,16.0",
        "s,2024-03-01,,,1,0,2,3,6,2,2.0,1.0,4.0",
    ]
    assert pl.read_csv(weights).select("time", "expert", "weight").rows() == [
        (time, model, 0.5) for time in ("2024-01-01", "2024-02-01") for model in "AB"
    ]
    assert "--name" in cli("combine", out, "-o", tmp_path / "again.csv", *options).stderr


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("y,a,b\n1,80,60\n0,20,10\n", {"percent": True}),
        ("y,a,b\n1,.8,.6\n0,.2,.1\n", {"outcomes": "0,1"}),
        ("y,win_a,loss_a,win_b,loss_b\nwin,.8,.2,.6,.4\nloss,.2,.8,.1,.9\n", {}),
        ("y,XH,XA,YH,YA\nH,1.2,3.6,1.9,1.9\n", {"odds": True, "outcomes": "H,A"}),
        ("round,model,y,0.1,0.9\n1,a,9,5,15\n1,b,9,7,17\n", {}),
        ("round,model,y,quantile,value\n1,a,9,.1,5\n1,a,9,.9,8\n1,b,9,.1,6\n1,b,9,.9,9\n", {}),
        ("question,user,time,p,y\nq,a,1,.2,yes\nq,b,2,.4,yes\nq,a,3,.8,yes\nr,a,1,.3,\n", {}),
        ("id,user,option,p,y\nq,a,x,.2,x\nq,a,z,.8,x\nr,b,u,.5,\nr,b,v,.5,\n", {}),
    ],
)
def test_the_input_layout_reads_back_as_one_more_expert(read, text, options):
    forecasts = read(text, **options)
    predictions = mm.replay(forecasts, "average").predictions
    frame = mm.combined_frame(forecasts, predictions, layout="input", expert="mix")
    back = mm.read_forecasts(frame, **options)
    assert {*back.experts} == {*forecasts.experts, "mix"}
    assert np.allclose(back.to_array()[:, back.experts.index("mix")], predictions)


def test_arrays_have_no_input_layout():
    with pytest.raises(mm.MarketmixError, match="from a table"):
        mm.combined_frame(mm.Forecasts([[2.0]], [3]), [2.0], layout="input")


def test_the_point_forecast_of_r_is_the_middle(read):
    forecasts = read("date,model,Point Forecast,Lo 80,Hi 80,actual\n2024-01-02,x,10,8,13,9")
    assert forecasts.to_array().tolist() == [[[8, 10, 13]]]
