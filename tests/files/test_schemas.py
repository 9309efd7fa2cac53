import json
import pickle
import tomllib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import marketmix as mm

SALES = "day,shop,sold,arima,ets\n2024-01-01,p,5,4.5,6\n2024-01-01,q,8,7.5,9\n2024-01-02,p,,6,7\n"


def sales(count=40, **columns):
    y, a, b = np.random.default_rng(0).normal(0, [[10], [3], [3]], (3, count))
    days = pd.date_range("2025-01-01", periods=count)
    frame = pd.DataFrame({"date": days, "y": 100 + y, "arima": 100 + y + a, "ets": 100 + y + b})
    return frame.assign(**columns)


def test_every_column_has_a_role_and_the_schema_is_a_value(read):
    text = "day,shop,sold,arima,note\n2024-01-01,p,5,4.5,wet\n2024-01-01,q,8,7.5,wet\n"
    schema = read(text, observed="sold").schema
    assert tomllib.loads(str(schema)) == {
        "kind": "numbers",
        "observed": "sold",
        "round": "day",
        "time": "day",
        "key": "shop",
        "repeats": "error",
        "ignore": "note",
        "forecasts": {"arima": "arima"},
    }
    assert {schema} == {pickle.loads(pickle.dumps(schema)), mm.Schema(**schema.to_dict())}


def test_a_schema_may_rename_and_group_columns():
    frame = pd.DataFrame({"was": [9.5], "worst": [5.5], "best": [15.5]})
    columns = {"worst": {"expert": "plan", "level": 0.1}, "best": {"expert": "plan", "level": 0.9}}
    forecasts = mm.read_forecasts(frame, schema=mm.Schema(observed="was", forecasts=columns))
    assert (forecasts.experts, forecasts.space.levels) == (("plan",), (0.1, 0.9))
    assert_array_equal(forecasts.values, [[5.5, 15.5]])


def test_options_override_any_part():
    frame = sales(plan=lambda table: table.y * 0.5 + table.ets * 0.5, issued="2024-12-01")
    schema = mm.read_forecasts(frame, ignore="plan,issued").schema
    assert mm.read_forecasts(frame, schema=schema, exclude="ets").experts == ("arima",)
    assert mm.read_forecasts(frame, schema=schema, experts="ets,plan").experts == ("ets", "plan")
    moved = mm.read_forecasts(frame, schema=schema, time="issued")
    assert (len(set(moved.time)), moved.schema.target_time) == (1, ("date",))


def test_a_column_that_a_schemas_file_does_not_list_is_not_pooled_unasked():
    schema = mm.read_forecasts(sales()).schema
    with pytest.raises(mm.MarketmixError, match="'theta' would be pooled"):
        mm.read_forecasts(sales(theta=lambda table: table.ets + 1), schema=schema)


@pytest.mark.parametrize("heading", ['a "b" \\c', "x,y", "\x1b[41mred", "Météo 雪", "a.b"])
def test_any_heading_survives_printing(tmp_path, heading):
    frame = sales().rename(columns={"ets": heading}).assign(**{f"{heading}?": "text"})
    schema = mm.read_forecasts(frame).schema
    (tmp_path / "s.toml").write_text(str(schema), encoding="utf-8")
    assert mm.Schema.load(tmp_path / "s.toml") == schema
    assert "\x1b" not in str(schema)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('observd = "y"', "Did you mean 'observed'"),
        ("observed = ", "cannot be read as TOML"),
        ('repeats = "sometimes"', "Unknown repeats"),
        ('percent = "no"', "true or false"),
        ('time = "when"', "Unknown column 'when'"),
        ("forecasts = 3", "must give each heading its expert"),
        ('[forecasts]\narima = "a"\nets = "a"', "one meaning"),
        ('level_pattern = "("', "not a regular expression"),
    ],
)
def test_a_faulty_schema_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(mm.MarketmixError, match=cause):
        mm.read_forecasts(sales(), schema=tmp_path / "s.toml")


STRAYS = {
    "price": lambda table: np.linspace(2.5, 4.5, len(table)),
    "promo": lambda table: np.arange(len(table)) % 7 // 6,
    "n": lambda table: np.arange(len(table)) + 80,
    "k": lambda table: 3,
    "revenue": lambda table: 1.02 * table.y,
    "2025-03": lambda table: table.ets + 1,
}


@pytest.mark.parametrize("name", STRAYS)
def test_a_column_that_is_unlike_a_forecast_stops_the_run_until_it_is_named(name):
    frame = sales(**{name: STRAYS[name]})
    with pytest.raises(mm.MarketmixError, match=f"'{name}' would be pooled.*--ignore {name} "):
        mm.read_forecasts(frame)
    assert mm.read_forecasts(frame, ignore=name).experts == ("arima", "ets")
    assert mm.read_forecasts(frame, experts="*").experts == ("arima", "ets", name)


def test_strays_are_found_even_if_they_outnumber_the_forecasts():
    frame = sales(price=STRAYS["price"], promo=STRAYS["promo"], heat=np.sin(np.arange(40)))
    with pytest.raises(mm.MarketmixError, match="--ignore price,promo,heat "):
        mm.read_forecasts(frame)


def test_a_poor_expert_or_one_wild_forecast_is_no_stray():
    frame = sales(naive=lambda table: table.y.shift(), flat=100.5)
    frame.loc[3, "ets"] = 1e9
    assert len(mm.read_forecasts(frame).experts) == 4


def test_a_suffix_or_the_other_sides_chance_is_in_doubt():
    with pytest.raises(mm.MarketmixError, match="unknown suffix"):
        mm.read_forecasts(sales(arima_x=lambda t: t.arima + 1, ets_x=lambda t: t.ets + 1))
    chances = np.linspace(0.2, 0.7, 6)
    with pytest.raises(mm.MarketmixError, match=r"'p_away'.*other outcome"):
        mm.read_forecasts(pd.DataFrame({"y": [1, 0] * 3, "p": chances, "p_away": 1 - chances}))


@pytest.mark.parametrize("panel", ["prices_de", "temperature_pnw", "m3_monthly", "electricity_uk"])
def test_real_experts_are_no_strays(reference, panel):
    long = pd.read_csv(reference / f"panels/{panel}.csv.gz")
    wide = long.pivot(
        index=["round", "time", "resolved", "observed"], columns="expert", values="value"
    )
    assert len(mm.read_forecasts(wide.reset_index()).experts) == long.expert.nunique()


def test_rows_that_share_a_time_name_the_column_that_tells_them_apart():
    long = sales(4).melt(["date", "y"], var_name="vendor")
    with pytest.raises(mm.MarketmixError, match=r"differs in 'vendor'.*--expert vendor"):
        mm.read_forecasts(long)
    assert mm.read_forecasts(long, expert="vendor").experts == ("arima", "ets")


def test_a_label_of_the_experts_does_not_split_their_rounds():
    long = sales(4).melt(["date", "y"], var_name="model")
    assert len(mm.read_forecasts(long.assign(team=long.model.str[0]))) == 4


def test_inspect_marks_every_doubt_and_one_edit_settles_them(cli, tmp_path):
    hours = pd.date_range("2025-01-01", periods=40, freq="h")
    sales(date=hours, price=STRAYS["price"]).to_csv(table := tmp_path / "t.csv", index=False)
    draft, schema = cli("inspect", table), tmp_path / "s.toml"
    assert (draft.exit_code, draft.stdout.count("# DOUBT")) == (2, 2)
    schema.write_text(draft.stdout)
    assert (
        len(json.loads(cli("inspect", table, "--schema", schema, "--json").stdout)["doubts"]) == 2
    )
    schema.write_text(f'day_ahead = "12:00"\nignore = "price"\n{draft.stdout}')
    settled = cli("inspect", table, "--schema", schema)
    assert settled.exit_code == 0
    assert tomllib.loads(settled.stdout)["forecasts"] == {"arima": "arima", "ets": "ets"}


@pytest.mark.parametrize("command", [["compare"], ["equivalence"], ["combine", "-o", "out.csv"]])
def test_every_result_starts_with_how_the_table_was_read(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("date,y,ann,bob\n2024-01-01,1,.9,.2\n2024-01-02,0,.4,.3")
    printed = " ".join(cli(*command, "t.csv").stdout.split("\n\n")[0].split())
    reading = json.loads(cli(*command, "t.csv", "--json").stdout)["reading"]
    assert printed.startswith(reading["account"])
    assert "The experts are ann and bob." in reading["account"]
    assert reading["schema"]["time"] == "date"


def test_a_large_pool_is_listed_by_inspect(cli, tmp_path):
    names = [f"person {n}" for n in range(30)]
    pd.DataFrame({"round": 1, "expert": names, "value": 2.5, "y": 3}).to_csv(tmp_path / "t.csv")
    assert "marketmix inspect" in " ".join(mm.read_forecasts(tmp_path / "t.csv").notes)
    listed = " ".join(cli("inspect", tmp_path / "t.csv").stdout.replace("#", "").split())
    assert all(name in listed for name in names)


def test_help_groups_the_options(cli):
    groups = {
        each.partition(":")[0]: each for each in cli("compare", "--help").stdout.split("\n\n")
    }
    assert all(option in groups["Timing"] for option in ("--delay", "--day-ahead", "--resolved"))
    assert "--rule" in groups["Options"]


@pytest.mark.parametrize("name", ["promo", "arima_h7", "theta_4wk_ahead"])
def test_a_flag_or_a_longer_horizon_is_not_pooled_unasked(name):
    frame = sales().rename(columns={"arima": "arima_h1"})
    frame[name] = np.arange(40) % 2 if name == "promo" else frame["ets"] + 1
    frame[["y", "arima_h1", "ets"]] /= 50 if name == "promo" else 1
    with pytest.raises(mm.MarketmixError, match=f"--ignore {name}"):
        mm.read_forecasts(frame)


def test_a_panel_without_a_named_time_is_not_learnt_product_by_product(read, refusal):
    rows = [f"{sku},{week},{week % 7},2.5,3.5" for sku in "PQ" for week in (202451, 202452, 202501)]
    text = "\n".join(["sku,Woche,y,a,b", *rows])
    assert "--time Woche --key sku" in refusal(text)
    assert_array_equal(read(text, time="Woche", key="sku").time, [202451, 202452, 202501] * 2)


def test_a_period_counts_within_its_fiscal_year(read):
    rows = [f"FY{year},P{period},N,5,2.5,3.5" for year in (24, 25) for period in (1, 2)]
    times = read("\n".join(["Fiscal Year,Period,Region,y,a,b", *rows])).time
    assert (np.diff(times) > 0).all()


def test_an_unknown_id_that_keeps_its_outcome_may_name_a_question(read, refusal):
    rows = [f"{day // 3},{'pq'[day % 2]},2025-01-0{day + 1},0.4,{day // 3}" for day in range(6)]
    text = "\n".join(["ifp_id,user,date,probability,outcome", *rows])
    assert "--round ifp_id" in refusal(text)
    assert len(read(text, round="ifp_id")) == 2


def test_the_start_and_end_of_an_hour_do_not_say_when_it_was_forecast():
    hours = pd.date_range("2025-01-02", periods=41, freq="h")
    frame = sales(delivery_start=hours[:-1], delivery_end=hours[1:]).drop(columns="date")
    with pytest.raises(mm.MarketmixError, match="--day-ahead"):
        mm.read_forecasts(frame)
    assert len(np.unique(mm.read_forecasts(frame, day_ahead="12:00").time)) == 2


@pytest.mark.parametrize("suffix", ["tuned", "v2", "large", "tuned_v2"])
@pytest.mark.parametrize("rows", [2, 40])
def test_versions_of_models_are_models(suffix, rows):
    more = {f"arima_{suffix}": lambda t: t.arima + 1, f"ets_{suffix}": lambda t: t.ets - 1}
    assert len(mm.read_forecasts(sales(rows, **more)).experts) == 4


@pytest.mark.parametrize("suffix", ["scale", "spread", "90", "v2_width", "top"])
def test_other_suffixes_stop_however_well_they_forecast(suffix):
    more = {f"arima_{suffix}": lambda t: t.arima + 1, f"ets_{suffix}": lambda t: t.ets - 1}
    with pytest.raises(mm.MarketmixError, match="unknown suffix"):
        mm.read_forecasts(sales(**more))


def answers(count, **columns):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"y": rng.permutation(count) % 2, "elo": rng.random(count)}).assign(
        **columns
    )


@pytest.mark.parametrize("name", ["persistence", "Naive", "svm_rbf", "model2"])
def test_a_method_may_give_only_0_and_1_and_be_right_for_a_while(name):
    assert name in mm.read_forecasts(answers(40, **{name: lambda t: t.y.shift()})).experts
    assert name in mm.read_forecasts(answers(20, **{name: lambda t: t.y})).experts


@pytest.mark.parametrize(
    ("name", "rows", "cells"),
    [
        ("svm", 40, lambda t: t.y),
        ("svm", 8, lambda t: 1 - t.y),
        ("won", 8, lambda t: t.y),
        ("svm_correct", 40, lambda t: t.y.shift()),
    ],
)
def test_a_copy_of_the_answers_or_a_flag_still_stops(name, rows, cells):
    with pytest.raises(mm.MarketmixError, match=f"--ignore {name}"):
        mm.read_forecasts(answers(rows, **{name: cells}))


def test_a_poor_baseline_is_pooled_but_its_price_is_not():
    assert (
        len(
            mm.read_forecasts(
                sales(baseline_mean=50.5, naive=lambda t: t.y[::-1].values + 40)
            ).experts
        )
        == 4
    )
    with pytest.raises(mm.MarketmixError, match="--ignore baseline_price"):
        mm.read_forecasts(sales(baseline_price=50.5))


GAMES = ["A,B,1,.6", "C,D,0,.5", "A,C,0,.7", "B,D,1,.2", "A,B,0,.6", "C,A,1,.4"]


@pytest.mark.parametrize(
    "sides", ["fighter_a,fighter_b", "White,Black", "favorite,underdog", "R_fighter,B_fighter"]
)
@pytest.mark.parametrize("rows", [1, 6])
def test_the_two_sides_tell_apart_a_days_contests(read, sides, rows):
    lines = [f"2025-01-0{1 + at // 2},{game}" for at, game in enumerate(GAMES[:rows])]
    forecasts = read("\n".join([f"date,{sides},y,elo", *lines]))
    assert (len(forecasts), ",".join(forecasts.schema.key)) == (rows, sides)


def test_sides_that_hold_numbers_are_experts(read):
    assert read("date,y,team_a,team_b\n2025-01-01,5,4,7").experts == ("team_a", "team_b")


def test_undated_contests_are_in_order_unless_their_seasons_go_back(read, refusal):
    lines = [f"{2020 + at // 4},{game}" for at, game in enumerate(GAMES)]
    forecasts = read("\n".join(["season,home,away,y,elo", *lines]))
    assert (len(forecasts), forecasts.time) == (6, None)
    by_team = "\n".join(["season,home,away,y,elo", *sorted(lines, key=lambda x: x[5])])
    assert "--time season --key home,away" in refusal(by_team)
