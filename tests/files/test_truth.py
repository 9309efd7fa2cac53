import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import marketmix as mm

DAYS = pd.date_range("2024-01-01", periods=30)


def backtest():
    rng = np.random.default_rng(0)
    y = rng.normal(100, 10, (30, 2))
    rows = [
        {"store": "pq"[at], "origin": DAYS[made], "lead_days": lead, "date": DAYS[made + lead]}
        | {"y": y[made + lead, at], "a": y[made + lead, at] + rng.normal(), "b": rng.normal(100, 3)}
        for made in range(20)
        for lead in (1, 2)
        for at in (0, 1)
    ]
    frame = pd.DataFrame(rows)
    return frame, frame[["store", "date", "y"]].drop_duplicates()


@pytest.mark.parametrize("dropped", [[], ["origin"], ["date"], ["lead_days"]])
@pytest.mark.parametrize("is_long", [False, True])
def test_outcomes_of_their_own_are_joined_by_what_was_forecast(dropped, is_long):
    frame, truth = backtest()
    frame = frame.drop(columns=dropped)
    if is_long:
        frame = frame.melt([name for name in frame if name not in "ab"], var_name="model")
    options = {"resolved": "date"} if dropped == ["origin"] else {}
    whole = mm.read_forecasts(frame, experts="a,b", **options)
    truth = truth.sample(frac=1, random_state=0).rename(columns={"y": "actual"})
    joined = mm.read_forecasts(frame.drop(columns="y"), truth=truth, experts="a,b", **options)
    assert_array_equal(joined.observed, whole.observed)
    assert_array_equal(mm.replay(joined).predictions, mm.replay(whole).predictions)


def releases(truth, rng):
    """Each figure comes one to three days late, and is corrected two to six days after that."""
    first = truth.date + pd.to_timedelta(rng.integers(1, 4, len(truth)), "D")
    second = first + pd.to_timedelta(rng.integers(2, 7, len(truth)), "D")
    rough = truth.assign(as_of=first, y=truth.y + rng.normal(0, 8, len(truth)))
    return pd.concat([rough, truth.assign(as_of=second)])


def test_each_forecast_learns_from_the_figures_as_they_then_stood():
    frame, truth = backtest()
    released, options = releases(truth, np.random.default_rng(1)), {"experts": "a,b"}
    forecasts = mm.read_forecasts(frame.drop(columns="y"), truth=released, **options)
    assert_array_equal(forecasts.observed, frame.y)
    predictions = mm.replay(forecasts, "ewa(eta=0.02, gradient=false)").predictions
    for row in frame.itertuples():
        seen = released[released.as_of < row.origin].sort_values("as_of")
        past = frame.drop(columns="y").merge(seen.drop_duplicates(["store", "date"], keep="last"))
        weights = np.exp(-0.02 * (past[["a", "b"]].sub(past.y, axis=0) ** 2).sum().to_numpy())
        assert predictions[row.Index] == pytest.approx(weights @ [row.a, row.b] / weights.sum())


def test_as_of_hides_later_releases():
    frame, truth = backtest()
    released = releases(truth, np.random.default_rng(1))
    then = mm.read_forecasts(frame.drop(columns="y"), truth=released, as_of=DAYS[10], experts="a,b")
    seen = released[released.as_of < DAYS[10]].sort_values("as_of")
    seen = seen.drop_duplicates(["store", "date"], keep="last")
    expected = frame[frame.origin <= DAYS[10]].drop(columns="y").merge(seen, "left").y
    assert_array_equal(then.observed, expected)


def test_questions_take_their_outcomes_and_their_ends_by_name(read, tmp_path):
    (truth := tmp_path / "ends.csv").write_text(
        "question;resolution;resolved\np;YES;2024-01-05\nq;annulled;2024-01-06\nr;;\n"
    )
    rows = ["p,u,2024-01-01,.2", "p,u,2024-01-09,.99", "q,u,2024-01-02,.5", "r,u,2024-01-03,.5"]
    forecasts = read("\n".join(["question,user,time,p", *rows]), truth=truth)
    assert_array_equal(forecasts.observed, [0, np.nan, np.nan])
    assert (forecasts.values[0, 0], list(forecasts.annulled)) == (0.2, [False, True, False])


def test_each_file_has_its_own_decimal_mark_and_the_table_fills_gaps(read, tmp_path):
    (truth := tmp_path / "t.csv").write_text("Date;Actual\n02.01.2024;1.234,5\n")
    forecasts = read("date,y,a\n2024-01-01,7.5,3.5\n2024-01-02,1,3.5\n2024-01-03,,3.5", truth=truth)
    assert_allclose(forecasts.observed, [7.5, 1234.5, np.nan])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("date,y 2024-01-01,5", "do not give the store"),
        ("date,store,y 2024-01-01,p,5 2024-01-01,p,6", "line 3 gives another outcome"),
        ("date,store,y 2024-01-01,north,5", "Write them alike"),
        ("date,store,y 2024-01-01,p,5 2024-01-01,q,6 2024-01-02,p,7x", "t.csv, line 4"),
        ("date,store,units,price 2024-01-01,p,5,2", "--observed"),
        ("store,y p,5", "such as date"),
        ("date,store,y 1,p,5", "both have dates"),
    ],
)
def test_outcomes_that_cannot_be_joined_are_refused(refusal, tmp_path, text, cause):
    (truth := tmp_path / "t.csv").write_text(text.replace(" ", "\n"))
    assert cause in refusal("date,store,a\n2024-01-01,p,3.5\n2024-01-01,q,4.5", truth=truth)


def table(**columns):
    return pd.DataFrame(columns)


def test_a_later_date_beside_the_outcomes_needs_a_role():
    frame = table(question=["p", "q"], date=DAYS[:2], a=0.9, b=0.2)
    truth = table(question=["p", "q"], outcome=[1, 0], closed=DAYS[[20, 25]])
    with pytest.raises(mm.MarketmixError, match="--resolved closed"):
        mm.read_forecasts(frame, truth=truth)
    waiting = mm.read_forecasts(frame, truth=truth, resolved="closed")
    assert_allclose(mm.replay(waiting, "bayes").predictions[:, 0], 0.55)
    ignoring = mm.read_forecasts(frame, truth=truth, ignore="closed")
    assert mm.read_forecasts(frame, truth=truth, schema=ignoring.schema).resolved is None
    assert len(mm.read_forecasts(frame, truth=truth.assign(closed=DAYS[:2]))) == 2


@pytest.mark.parametrize("more", [{}, {"horizon": [2, 3]}])
def test_outcomes_are_not_joined_to_the_day_on_which_a_forecast_was_made(more):
    frame = table(forecast_date=DAYS[:2], a=1.5, b=2.5, **more)
    with pytest.raises(mm.MarketmixError, match="when the forecasts were made"):
        mm.read_forecasts(frame, truth=table(date=DAYS, actual=range(30)), delay="3d")


@pytest.mark.parametrize(
    ("targets", "times", "cause"),
    [
        (["2024Q1", "2024Q2"], ["2024-01-01", "2024-02-01"], "within a period"),
        (["2024-01-01 05:00", "2024-01-02 05:00"], ["2024-01-01 06:00+01:00"], "time zone"),
    ],
)
def test_outcomes_on_another_grid_or_clock_are_refused(targets, times, cause):
    with pytest.raises(mm.MarketmixError, match=cause):
        mm.read_forecasts(table(ds=targets, a=1.5, b=2.5), truth=table(date=times, actual=7))


@pytest.mark.parametrize("options", [{}, {"key": "home,away"}])
def test_without_dates_outcomes_are_joined_by_the_labels_that_both_tables_have(options):
    frame = table(home=[*"ABA"], away=[*"BAC"], elo=[0.6, 0.3, 0.5])
    truth = table(home=[*"BA"], away=[*"AB"], result=[0, 1])
    forecasts = mm.read_forecasts(frame, truth=truth, **options)
    assert_array_equal(forecasts.observed, [0, 1, np.nan])
    with pytest.raises(mm.MarketmixError, match="same 'home' and 'away'"):
        mm.read_forecasts(pd.concat([frame, frame], ignore_index=True), truth=truth, **options)


def test_outcomes_that_lack_the_dates_name_the_option_that_joins_them():
    frame = table(date=DAYS[:2], home=[*"AB"], away=[*"BA"], elo=[0.6, 0.3])
    truth = table(home=[*"BA"], away=[*"AB"], result=[0, 1])
    with pytest.raises(mm.MarketmixError, match="--round home,away --repeats error"):
        mm.read_forecasts(frame, truth=truth)
    joined = mm.read_forecasts(frame, truth=truth, round="home,away", repeats="error")
    assert_array_equal(joined.observed, [0, 1])


@pytest.mark.parametrize(
    ("origins", "targets", "release"),
    [
        (
            ["2025-01-01 12:00", "2025-01-02 12:00"],
            ["2025-01-02", "2025-01-03"],
            "2025-01-02 06:00",
        ),
        (["2024-12-20", "2025-01-20"], ["2025-01", "2025-02"], "2025-01-15"),
    ],
)
def test_an_early_release_reaches_no_forecast_before_its_period_ends(
    cli, tmp_path, monkeypatch, origins, targets, release
):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"origin": origins, "target_date": targets, "a": 10, "b": 20})
    truth = pd.DataFrame({"target_date": targets[:1], "as_of": release, "y": 11})
    truth.to_csv("truth.csv", index=False)
    for row, words in enumerate([["--observed", ""], ["--truth", "truth.csv"]]):
        table[row : row + 1].to_csv("batch.csv", index=False)
        assert not cli(
            "combine", "batch.csv", *words, "--state", "state", "-o", "out.csv"
        ).exit_code
    assert pd.read_csv("out.csv")["value"].tolist() == [15]


def test_batches_with_dated_releases_equal_one_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, days = np.random.default_rng(0), np.datetime64("2025-01-01") + np.arange(30)
    levels, (made, ahead) = rng.normal(100, 10, 30), np.indices((20, 3)).reshape(2, -1)
    table = pd.DataFrame({"origin": days[made], "target_date": days[made + ahead + 1]})
    table[["a", "b"]] = levels[made + ahead + 1, None] + rng.normal([2, -1], [3, 5], (60, 2))
    truth = pd.DataFrame({"target_date": days, "y": levels, "as_of": days + rng.integers(1, 4, 30)})
    truth.to_csv("truth.csv", index=False)
    predicted = []
    for first in range(0, 60, 15):
        table[first : first + 15].to_csv("batch.csv", index=False)
        cli("combine", "batch.csv", "--truth", "truth.csv", "--state", "state", "-o", "out.csv")
        predicted += pd.read_csv("out.csv")["value"].tolist()
    assert_allclose(predicted, mm.replay(mm.read_forecasts(table, truth=truth)).predictions)


def test_outcomes_alone_are_taken_by_a_job_that_writes_the_inputs_layout(cli, tmp_path):
    batches = "date,y,a,b\n2026-01-05,102,99,110\n2026-01-12,,104,115\n", "date,y\n2026-01-12,108\n"
    for week, text in enumerate(batches):
        (path := tmp_path / "batch.csv").write_text(text)
        words = "--state", tmp_path / "state", "--layout", "input", "-o", tmp_path / f"{week}.csv"
        done = cli("combine", path, *words)
    assert "Found the rounds of 1 outcome" in done.stdout
