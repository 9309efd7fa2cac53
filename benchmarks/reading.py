"""Reading a large CSV, and comparing rules on it, against a bare parse by Polars."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import marketmix as mm
from benchmarks.harness import Ratio, race

ROWS = 10_000_000
EXPERTS = [f"model_{letter}" for letter in "jihgfedcba"]
OUTCOMES = ["home", "draw", "away"]


def long_table(generator):
    forecasts, rounds = ROWS // len(OUTCOMES), ROWS // (len(OUTCOMES) * len(EXPERTS)) + 1
    forecast, outcome = np.divmod(np.arange(forecasts * len(OUTCOMES)), len(OUTCOMES))
    round, expert = np.divmod(forecast, len(EXPERTS))
    return pl.DataFrame(
        {
            "round": "r" + pl.Series(round).cast(str),
            "expert": pl.Series(EXPERTS).gather(expert),
            "outcome": pl.Series(OUTCOMES).gather(outcome),
            "probability": generator.dirichlet([2] * len(OUTCOMES), forecasts).ravel().round(6),
            "observed": pl.Series(OUTCOMES).gather(generator.integers(3, size=rounds)[round]),
            "time": np.datetime64("2000-01-01") + round // 50,
        }
    )


def long_numbers(generator, rows=ROWS):
    round, expert = np.divmod(np.arange(rows), len(EXPERTS))
    return pl.DataFrame(
        {
            "round": round,
            "expert": pl.Series(EXPERTS).gather(expert),
            "value": generator.normal(100, 10, rows).round(4),
            "observed": generator.normal(100, 10, round[-1] + 1).round(2)[round],
        }
    )


def wide_table(generator):
    names = ["observed", *EXPERTS[:4]]
    numbers = {name: generator.normal(100, 10, ROWS).round(4) for name in names}
    return pl.DataFrame({"round": np.arange(ROWS), **numbers})


def rules_time(forecasts):
    """What the default rules take on their own: a replay of each, and its total loss."""
    runs, started = mm.compare(forecasts).runs, time.perf_counter()
    totals = [mm.replay(forecasts, run.rule, run.loss).total_loss for run in runs]
    elapsed = time.perf_counter() - started
    assert totals == [run.total_loss for run in runs]
    return elapsed


def measure():
    tables = {"long probabilities": long_table, "long numbers": long_numbers, "wide": wide_table}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "forecasts.csv"
        for form, table in tables.items():
            table(np.random.default_rng(0)).write_csv(path)
            ours, parse = race(lambda: mm.read_forecasts(path), lambda: pl.read_csv(path), 3)
            yield Ratio(f"read {ROWS:,} rows, {form}", "`polars.read_csv`", ours, parse, None, True)
            whole, _ = race(lambda: repr(mm.compare(mm.read_forecasts(path))), lambda: None, 2)
            allowed = 2 * parse + rules_time(mm.read_forecasts(path))
            beside = "twice that, and the rules"
            yield Ratio("`compare` on those rows", beside, whole, allowed, 1, True)
            started = time.perf_counter()
            repr(mm.compare(mm.read_forecasts(path), n_jobs=1))
            alone = time.perf_counter() - started
            yield Ratio("the same, with the rules on one core", beside, alone, allowed, None, True)
