"""Backtests in random layouts, under usual headings and under headings that say nothing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import marketmix as mm

HEADINGS = {
    "origin": ["cutoff", "origin", "forecast_date", "issued", "date", "Stand", "c1"],
    "target": ["ds", "target_date", "timestamp", "due", "period", "Termin", "c2"],
    "horizon": ["horizon", "h", "weeks_out", "step", "k", "type", "c3"],
    "store": ["store", "unique_id", "unit", "item_id", "Filiale", "c4"],
}
CLOCKS = [
    pd.date_range("2024-01-01", periods=40, freq="W"),
    pd.date_range("2024-01-01", periods=40, freq="MS"),
    pd.date_range("2024-01-01", periods=40, freq="D"),
    pd.date_range("2024-01-01", periods=40, freq="h"),
    pd.Index(range(200, 240)),
]
NOW, SEEDS = 12, range(150)


def backtest(seed, shift=0):
    """The table, and each row's origin. Outcomes after `NOW` are moved by `shift`."""
    rng = np.random.default_rng(seed)
    names = {role: str(rng.choice(each)) for role, each in HEADINGS.items()}
    clock = CLOCKS[0 if names["horizon"] == "weeks_out" else rng.integers(len(CLOCKS))]
    leads, stores = [[3], [1, 2, 3], [2, 4]][rng.integers(3)], rng.integers(1, 3)
    made, store, lead = (
        x.ravel() for x in np.meshgrid(range(24), range(stores), leads, indexing="ij")
    )
    y = rng.normal(100, 10, (40, 2))[made + lead, store]
    spelling = rng.choice(["", "Lag ", "t+"])
    columns = {
        "origin": clock[made],
        "target": clock[made + lead],
        "horizon": [f"{spelling}{each}" for each in lead] if spelling else lead,
        "store": np.array(["north", "south"])[store],
    }
    columns.pop(rng.choice(["origin", "target", "horizon", ""]), None)
    frame = pd.DataFrame({names[role]: cells for role, cells in columns.items()})
    frame["actual"] = y + shift * (made + lead > NOW)
    labels = list(frame.columns)
    frame = frame.assign(arima=y + rng.normal(size=len(y)), ets=y + rng.normal(1, 2, len(y)))
    if rng.random() < 0.5:
        frame = frame.melt(labels, var_name="model", ignore_index=False).sort_index(kind="stable")
    return frame[rng.permutation(frame.columns)].reset_index(drop=True), made


def read_or_stop(frame):
    try:
        return mm.read_forecasts(frame)
    except mm.MarketmixError:
        return None


def assert_alike(one, other, count):
    assert (one.experts, one.space) == (other.experts, other.space)
    for name in ("time", "resolved", "series", "unit", "horizon", "observed"):
        ours, theirs = (getattr(each, name) for each in (one, other))
        assert (ours is None) == (theirs is None), name
        assert_array_equal(ours, theirs if theirs is None else theirs[:count], name)
    assert_array_equal(one.to_array(), other.to_array()[:count])


def test_most_of_the_layouts_are_read():
    assert sum(read_or_stop(backtest(seed)[0]) is not None for seed in SEEDS) > len(SEEDS) / 2


@pytest.mark.parametrize("seed", SEEDS)
def test_later_outcomes_move_no_earlier_prediction_under_any_headings(seed):
    (frame, made), (shifted, _) = backtest(seed), backtest(seed, shift=9)
    if (before := read_or_stop(frame)) and (after := read_or_stop(shifted)):
        assert before.experts == ("arima", "ets") or before.experts == ("ets", "arima")
        runs = [mm.replay(each, "ewa").predictions for each in (before, after)]
        assert_allclose(runs[0][made <= NOW], runs[1][made <= NOW], rtol=0, atol=1e-12)
        assert not np.allclose(*runs)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_longer_table_is_read_in_the_same_way_or_stops(seed):
    frame, _ = backtest(seed)
    rows = len(frame) // 24
    read = [read_or_stop(frame.head(origins * rows)) for origins in (1, 2, 3, 5, 8, 13, 24)]
    *shorter, longest = [each for each in read if each] or [None]
    for each in shorter:
        assert_alike(each, longest, len(each))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_table_read_by_its_printed_schema_is_identical(seed, tmp_path):
    if first := read_or_stop(frame := backtest(seed)[0]):
        (tmp_path / "s.toml").write_text(str(first.schema))
        second = mm.read_forecasts(frame, schema=tmp_path / "s.toml")
        assert second.schema == first.schema
        assert_alike(second, first, len(first))
        assert_array_equal(second.rounds, first.rounds)
