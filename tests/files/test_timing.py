import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import marketmix as mm

ORIGINS = ["origin", "cutoff", "as_of", "Forecast Date", "issued", "created_at"]
TARGETS = ["date", "ds", "timestamp", "target_date", "valid_time", "due"]
HORIZONS = ["horizon", "h", "Lead", "step", "steps_ahead", "lag"]
CLOCKS = {
    "days": pd.date_range("2024-01-01", periods=60),
    "weeks": pd.date_range("2024-01-01", periods=60, freq="W"),
    "month ends": pd.date_range("2020-01-31", periods=60, freq="ME"),
    "working days": pd.bdate_range("2024-01-01", periods=60),
    "hours": pd.date_range("2024-01-01", periods=60, freq="h"),
    "numbers": pd.Index(range(100, 160)),
}
NOW = 12


def backtest(seed, shift):
    """A rolling backtest in a random layout. Outcomes after `NOW` are moved by `shift`."""
    rng = np.random.default_rng(seed)
    clock, leads = CLOCKS[rng.choice(list(CLOCKS))], range(1, rng.integers(3, 7))
    stores = ["north", "south"][: rng.integers(1, 3)]
    y = {store: rng.normal(100, 10, 60).round(2) for store in stores}
    table = pd.DataFrame(
        {
            "made": made,
            "lead": lead,
            "store": store,
            "y": y[store][made + lead] + shift * (made + lead > NOW),
            "low": 90.5,
            "high": 110.5,
        }
        for made in range(1, 25)
        for store in stores
        for lead in leads
    )
    parts = {
        rng.choice(ORIGINS): clock[table.made],
        rng.choice(TARGETS): clock[table.made + table.lead],
        rng.choice(HORIZONS): table.lead,
    }
    dropped = rng.integers(4)
    parts = {name: each for at, (name, each) in enumerate(parts.items()) if at != dropped}
    frame = table[["y", "low", "high"]].assign(**parts, unit=table.store)
    frame = frame[rng.permutation(frame.columns)]
    order = rng.permutation(len(frame)) if rng.random() < 0.5 else np.arange(len(frame))
    frame = frame.assign(check=(table.made <= NOW).map({True: "early", False: "late"})).iloc[order]
    if rng.random() < 0.5:
        frame = frame.melt([*parts, "unit", "y", "check"], var_name="model")
    return frame


@pytest.mark.parametrize("seed", range(80))
def test_outcomes_that_were_not_yet_known_move_no_prediction(seed):
    def predictions(shift):
        forecasts = mm.read_forecasts(backtest(seed, shift), keep="check")
        assert set(forecasts.experts) == {"low", "high"}
        made = mm.replay(forecasts, "mlpol").predictions
        return made[forecasts.kept["check"] == "early"], made[forecasts.kept["check"] == "late"]

    (early, late), (early_after, late_after) = predictions(0), predictions(50)
    assert_array_equal(early, early_after)
    assert not np.allclose(late, late_after)


def days(*texts):
    return np.array([f"2024-01-{text:02}" for text in texts], "M8[us]")


@pytest.mark.parametrize("header", ["from,to", "date,forecast_date", "Start,date"])
def test_of_two_dates_the_earlier_is_when_the_forecast_was_made(read, header):
    forecasts = read(f"{header},y,a\n2024-01-01,2024-01-08,2,3\n2024-01-02,2024-01-02,2,3\n")
    assert_array_equal([forecasts.time, forecasts.resolved], [days(1, 2), days(8, 2)])


def test_the_latest_of_several_dates_is_when_the_outcome_came(read):
    text = "forecast_date,target_date,released,y,a\n2024-01-01,2024-01-08,2024-01-20,2,3\n"
    assert read(text).resolved == days(20)


def test_dates_in_no_order_are_refused_until_named(read, refusal):
    text = "from,to,y,a\n2024-01-01,2024-01-08,2,3\n2024-01-09,2024-01-03,2,3\n"
    assert all(word in refusal(text) for word in ("'to' and 'from'", "--time", "--resolved"))
    assert "--resolved ''" in refusal(text, time="from")
    assert_array_equal(read(text, time="from", resolved="").time, days(1, 9))


def test_the_month_of_a_date_is_no_second_time(read):
    forecasts = read("month,date,y,a\n2024-01,2024-01-05,2,3\n2024-01,2024-01-06,2,3\n")
    assert_array_equal(forecasts.time, days(5, 6))
    assert forecasts.resolved is None


def test_a_step_of_unknown_length_is_refused_until_stated(read, refusal):
    text = "forecast_date,horizon,y,a\n2024-01-01,2,5,3\n2024-01-02,2,6,3\n"
    assert "--horizon-step" in refusal(text)
    assert_array_equal(read(text, horizon_step="1w").resolved, days(15, 16))
    assert_array_equal(read(text.replace("horizon", "lead_days")).resolved, days(3, 4))
    assert_array_equal(read(text.replace(",2,", ",48h,")).resolved, days(3, 4))
    assert read(text, delay="3d").delay == np.timedelta64(3, "D")
    assert read(text, resolved="").resolved is read(text.replace(",2,", ",1,")).resolved is None


def test_a_lone_date_that_could_be_either_end_is_refused(read, refusal):
    text = "date,h,y,a\n2024-01-10,1,5,3\n2024-01-20,2,6,3\n"
    assert "--resolved date" in refusal(text, horizon_step="1d")
    assert_array_equal(read(text, horizon_step="1d", resolved="date").time, days(9, 18))
    assert_array_equal(read(text, horizon_step="1d", time="date").resolved, days(11, 22))


def test_a_horizon_without_a_time_is_refused(refusal):
    assert "--time" in refusal("horizon,y,a\n1,5,3\n2,6,3\n")


def test_a_lone_resolved_time_still_holds_outcomes_back(read):
    text = "question,resolved,y,a,b\np,2024-01-09,1,.9,.1\nq,2024-01-02,1,.9,.1\nr,,,.9,.1\n"
    assert_allclose(mm.replay(read(text), "bayes").predictions[:2, 0], [0.82, 0.5])


@pytest.mark.parametrize("seed", range(10))
def test_a_matchs_statistics_are_not_taken_for_horizons(seed):
    rng = np.random.default_rng(seed)
    cells = {name: rng.integers(5, size=200) for name in ("HS", "HY", "HR", "AY")}
    cells |= {"home": rng.choice(list("abcdefghijklmnopqrst"), 200), "y": rng.random(200) < 0.5}
    frame = pl.DataFrame(cells | {"date": np.datetime64("2024-01-01") + np.arange(200) // 5})
    assert (
        mm.read_forecasts(frame.with_columns(elo=0.5), experts="elo", repeats="round").resolved
        is None
    )


def test_a_month_before_its_target_is_an_origin(read):
    forecasts = read("month,target_month,y,a\n2024-01,2024-04,2,3\n2024-02,2024-05,2,3\n")
    assert_array_equal(forecasts.time, np.array(["2024-01", "2024-02"], "M8[us]"))


def test_whole_number_forecasts_are_not_taken_for_times():
    counts = np.random.default_rng(0).poisson(2, (300, 4))
    frame = pl.DataFrame(counts, ["y", "a", "b", "c"]).with_columns(t=pl.int_range(300))
    forecasts = mm.read_forecasts(frame)
    assert (forecasts.experts, forecasts.resolved) == (("a", "b", "c"), None)


@pytest.mark.parametrize("times", [["1", "2", "3"], ["2024-01-01", "2024-01-02", "2024-01-03"]])
def test_an_outcome_at_the_cutoff_is_known(read, tmp_path, times):
    rows = "{1},{0},1,.9,.1\n{2},{1},,.9,.1\n".format(*times)
    assert mm.replay(read(f"ds,origin,y,a,b\n{rows}"), "bayes").predictions[1, 0] == 0.5
    forecasts = read(f"ds,cutoff,y,a,b\n{rows}")
    predictions = mm.replay(forecasts, "bayes").predictions
    assert predictions[1, 0] == pytest.approx(0.9 * 0.9 + 0.1 * 0.1, abs=1e-3)
    written = pl.read_csv(mm.write_forecasts(tmp_path / "out.csv", forecasts, predictions))
    assert written["resolved"].cast(str).unique().sort().to_list() == times[1:]


def test_late_forecasts_are_left_out_and_counted(read, refusal):
    header = "round,expert,value,time,resolved,observed\n"
    forecasts = read(header + "p,a,1,1,,\np,b,9,6,5,9\nq,a,2,2,3,4\n")
    assert (forecasts.experts, list(forecasts.time)) == (("a",), [1, 2])
    assert_array_equal([forecasts.observed, forecasts.resolved], [[9, 4], [5, 3]])
    assert "Left out 1 forecast made after" in (notes := " ".join(forecasts.notes))
    assert "line 3" in notes
    assert "in most rounds" in refusal(header + "p,a,1,7,5,9\n")


def test_a_forecast_on_the_day_of_resolution_stands_only_if_all_are_as_late(read):
    header = "round,expert,value,time,resolved,observed\n"
    late = "p,b,9,2024-01-05 15:00,2024-01-05,9\n"
    assert read(header + late).experts == ("b",)
    assert read(header + "p,a,1,2024-01-04 15:00,2024-01-05,9\n" + late).experts == ("a",)


def daily(heading, cells):
    rows = (f"2024-01-{day:02},{cell},{day}.5,3.5\n" for day, cell in enumerate(cells, 10))
    return f"date,{heading},y,a\n" + "".join(rows)


def test_a_step_that_restarts_is_a_horizon(read, refusal):
    text = daily("step", [1, 2, 1, 2])
    assert "Beside 'step'" in refusal(text)
    made = read(text, resolved="date", horizon_step="1d").time
    assert_array_equal(made, np.array(["2024-01-09"] * 2 + ["2024-01-11"] * 2, "M8[us]"))
    assert "same 'step'" in refusal("step,y,a\n1,5,3.5\n2,6,3.5\n1,6,3.5\n2,7,3.5")


def test_a_step_without_another_time_counts_rounds(read):
    assert read("step,item,y,a\n1,p,5,3.5\n2,p,6,3.5\n1,q,8,3.5\n2,q,7,3.5").horizon is None


@pytest.mark.parametrize("spelling", ["{} days", "D+{}", "t+{}", "{}d", "{} days 00:00:00", "P{}D"])
def test_a_horizon_in_words_is_known_under_any_heading(read, spelling):
    pairs = [(day, lead) for day in (1, 2, 3) for lead in (1, 2)]
    rows = [f"2024-01-0{day},{spelling.format(lead)},{day + lead},3.5" for day, lead in pairs]
    forecasts = read("\n".join(["date,gap,y,a", *rows]))
    assert list((forecasts.resolved - forecasts.time) / np.timedelta64(1, "D")) == [1, 2] * 3


@pytest.mark.parametrize(
    "cells",
    ["Apr-24,Jul-24", "April 24,July 24", "Q2 2024,Q3 2024", "2024M04,2024M07", "4/2024,7/2024"],
)
@pytest.mark.parametrize("options", [{}, {"resolved": "for"}])
def test_months_are_read_as_spreadsheets_write_them(read, cells, options):
    forecasts = read(daily("for", cells.split(",")), **options)
    after = ["2024-07", "2024-10"] if "Q" in cells else ["2024-05", "2024-08"]
    assert_array_equal(forecasts.resolved + np.timedelta64(1, "s"), np.array(after, "M8[us]"))


@pytest.mark.parametrize(
    "cells",
    ["Apr-29,Apr-30,May-01", "3 Apr,4 Apr", "2024H2,2025H1", "2024-04-01,2024-04-02,soon"],
)
def test_text_that_looks_like_times_is_not_ignored(read, refusal, cells):
    text = daily("for", cells.split(","))
    assert "--ignore for" in refusal(text)
    assert read(text, exclude="for").resolved is None
    assert read(text, resolved="").resolved is None


def test_labels_that_are_no_second_time_are_not_refused(read):
    assert read(daily("month", ["Jan-24"] * 3)).resolved is None
    assert read(daily("season", ["2023/24"] * 3)).resolved is None
    assert list(read("day,y,a\n3 Apr,1,3.5\n4 Apr,2,3.5").rounds) == ["3 Apr", "4 Apr"]


def test_a_month_is_not_a_time_without_its_year(refusal):
    targets = [(made + lead, lead) for made in range(20) for lead in (1, 2, 3)]
    rows = [f"{2020 + at // 12},{1 + at % 12},{lead},{at}.5,3.5" for at, lead in targets]
    message = refusal("\n".join(["year,month,horizon,y,a", *rows]))
    assert "in one column such as 2024-04" in message


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("year,month", "2024,4"),
        ("year,month", "2023,11"),
        ("year,month", "2024,April"),
        ("year,quarter", "2024,Q2"),
        ("year,week", "2024,9"),
        ("year,month,day", "2024,1,25"),
        ("year", "2025"),
        ("month", "4"),
    ],
)
def test_a_second_time_in_parts_is_not_ignored(read, refusal, heading, cell):
    text = daily(heading, [cell] * 3)
    assert "is not that in 'date'" in refusal(text)
    assert len(read(text, resolved="")) == 3


@pytest.mark.parametrize("clock", ["date", "forecast_date"])
@pytest.mark.parametrize(
    ("heading", "cell"),
    [("year,month", "2024,1"), ("month", "Jan"), ("year,week", "2024,2"), ("year", "2023")],
)
def test_parts_that_label_the_date_are_not_refused(read, clock, heading, cell):
    assert read(daily(heading, [cell] * 3).replace("date", clock)).resolved is None


def test_a_fiscal_calendar_labels_the_date(read):
    assert len(read(daily("fiscal_year,fiscal_quarter", ["2024,3"] * 3))) == 3


@pytest.mark.parametrize(
    "periods", [("2024-04", "2024-07"), ("Apr 2024", "Jul 2024"), ("2024Q2", "2024Q3")]
)
def test_a_periods_outcome_is_not_known_until_it_ends(read, periods):
    rows = [("03-20", 0), ("04-15", 0), ("04-16", 1), ("07-01", 1)]

    def predictions(y):
        lines = (f"2024-{day},{periods[at]},{'' if at else y},10,20" for day, at in rows)
        forecasts = read("\n".join(["forecast_date,target_date,y,a,b", *lines]))
        return mm.replay(forecasts, "mlpol").predictions

    assert (predictions(11) != predictions(19)).tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("due", "made"),
    [
        ("2024-01-09", ["2024-01-08 09:00", "2024-01-09 09:00", "2024-01-10 00:00"]),
        ("2024-01-09 00:00", ["2024-01-08 09:00", "2024-01-08 23:00", "2024-01-09 09:00"]),
        ("2024-W02", ["2024-01-05", "2024-01-12", "2024-01-15"]),
    ],
)
def test_the_outcome_of_a_day_or_a_week_is_not_known_until_it_ends(read, due, made):
    later = due.replace("2024", "2025")
    rows = [f"{made[0]},{due},1,.9,.1", *(f"{each},{later},,.9,.1" for each in made[1:])]
    forecasts = read("\n".join(["forecast_date,target_date,y,a,b", *rows]))
    assert_allclose(mm.replay(forecasts, "bayes").predictions[:, 0], [0.5, 0.5, 0.82])


GERMAN = "Januar Februar März April Mai Juni Juli August September Oktober November Dezember"
PARTS = {
    "Jahr,Monat": lambda day: f"{day.year},{day.month}",
    "mois,annee": lambda day: f"{day.month},{day.year}",
    "year,mes": lambda day: f"{day.year},{day.month}",
    "Jahr,Name": lambda day: f"{day.year},{GERMAN.split()[day.month - 1]}",
    "Periode": lambda day: f"{day:%Y%m}",
    "Monat": lambda day: day.month,
    "Jahr,KW": lambda day: "{},{}".format(*day.isocalendar()),
    "ano,mes,dia": lambda day: f"{day.year},{day.month},{day.day}",
}


def in_parts(heading, leads, count=20, unit="months"):
    rows = (
        f"{day:%F},{PARTS[heading](day + pd.DateOffset(**{unit: lead}))},{100 + at}.5,103.5"
        for at in range(count)
        for day in [pd.Timestamp("2023-03-10") + pd.DateOffset(**{unit: at})]
        for lead in leads
    )
    return "\n".join([f"date,{heading},y,a", *rows])


@pytest.mark.parametrize("heading", PARTS)
@pytest.mark.parametrize("leads", [[3], [1, 2, 3], range(1, 9)])
def test_a_second_time_in_parts_is_not_passed_over_under_any_heading(refusal, heading, leads):
    assert any(repr(name) in refusal(in_parts(heading, leads)) for name in heading.split(","))


@pytest.mark.parametrize("delay", [None, 0, 1, 2])
@pytest.mark.parametrize("by_store", [False, True])
@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("date,store", "2024-01-0{}"),
        ("week,store", "{}"),
        ("week,unit", "W{}"),
        ("t,item", "{}"),
        ("season,week,team", "2023/24,{}"),
        ("year,month,town", "2024,{}"),
    ],
)
def test_no_round_learns_from_another_of_its_time(read, heading, cell, by_store, delay):
    pairs = [(at, store) for at in (1, 2) for store in "pqrs"]
    pairs.sort(key=lambda pair: pair[by_store])
    rows = [f"{cell.format(at)},{store},1,.9,.1" for at, store in pairs]
    forecasts = read("\n".join([f"{heading},y,a,b", *rows]), delay=delay)
    chances = mm.replay(forecasts, "bayes").predictions[:, 0]
    assert np.isclose(chances, 0.5).sum() == 4


def test_forecasts_of_a_number_near_the_year_are_no_years(read):
    text = "date,y,a,b\n2024-01-01,2021,2026,2020\n2024-01-02,2022,2027,2020"
    assert read(text).experts == ("a", "b")


def test_weeks_that_start_again_with_an_unknown_label_are_refused(read, refusal):
    text = "week,Ort,y,a\n1,p,5,3.5\n2,p,6,3.5\n1,q,7,3.5\n2,q,8,3.5"
    assert "--key Ort" in refusal(text)
    assert (list(read(text, key="Ort").time), read(text, round="").time) == ([1, 2, 1, 2], None)


def test_shared_weeks_that_run_into_another_year_are_refused(refusal):
    rows = [f"{week},{store},5,3.5" for week in (51, 52, 1) for store in "pq"]
    assert "--time ''" in refusal("\n".join(["week,store,y,a", *rows]))


@pytest.mark.parametrize("clock", ["resolved", "target_time", "valid_date"])
@pytest.mark.parametrize("horizon", ["horizon", "note"])
def test_a_delay_counts_from_a_lone_time_of_resolution(read, clock, horizon):
    rows = [f"2024-01-0{day},3,1,.9,.1" for day in range(1, 6)]
    forecasts = read("\n".join([f"{clock},{horizon},y,a,b", *rows]), delay="3d", experts="a,b")
    assert mm.replay(forecasts, "bayes").predictions[:, 0] == pytest.approx([0.5] * 4 + [0.82])


def test_a_later_batch_with_one_horizon_does_not_guess_what_its_date_means(read, refusal):
    text = "date,lead_days,y,a\n2026-01-04,2,12,13.5"
    assert "--resolved date" in refusal(text, partial=True)
    assert read(text, partial=True, resolved="date").time[0] == np.datetime64("2026-01-02")


def test_a_delay_cannot_change_once_as_of_has_hidden_outcomes():
    table = pl.DataFrame({"time": [1, 2, 3, 4], "a": [1.5, 2.5, 3.5, 4.5], "y": [2.0, 3, 4, 5]})
    with pytest.raises(mm.MarketmixError, match="Read it again with delay=2"):
        mm.replay(mm.read_forecasts(table, as_of=4), delay=2)
    assert mm.replay(mm.read_forecasts(table, as_of=4, delay=2), delay=2).resolved_rounds == 1


@pytest.mark.parametrize("heading", ["datetime", "time", "ds", "Zeit"])
def test_hours_need_to_say_when_they_were_forecast(read, refusal, heading):
    text = f"{heading},y,a\n2024-01-02 00:00,5,3.5\n2024-01-02 01:00,6,3.5"
    assert all(option in refusal(text) for option in ("--day-ahead", "--delay 0"))
    assert len(read(text, delay=0)) == len(read(text, resolved="")) == 2


@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "America/Chicago"])
@pytest.mark.parametrize("is_text", [False, True])
def test_a_days_hours_are_forecast_together_on_the_day_before(zone, is_text):
    hours = pd.date_range("2024-10-25", "2024-11-05 23:00", freq="h", tz=zone)
    frame = pd.DataFrame({"time": hours.astype(str) if is_text else hours, "y": 5.5, "a": 3.5})
    made = pd.DatetimeIndex(mm.read_forecasts(frame, day_ahead="11:00").time, tz="UTC")
    local = made.tz_convert(zone).tz_localize(None)
    assert (local.normalize() == hours.tz_localize(None).normalize() - pd.Timedelta("1D")).all()
    assert set(local.hour) == {11}


def test_hour_24_belongs_to_the_day_that_it_ends(read):
    text = "time,y,a\n2024-01-02 23:00,5,3.5\n2024-01-02 24:00,6,3.5"
    assert set(read(text, day_ahead="12").time) == {np.datetime64("2024-01-01T12:00", "us")}


@pytest.mark.parametrize("heading", ["updated_at", "Stand"])
def test_a_stamp_on_every_row_is_not_the_target(read, refusal, heading):
    text = daily(heading, ["2024-03-01"] * 3)
    assert f"--ignore {heading}" in refusal(text)
    assert read(text, ignore=heading).resolved is None
