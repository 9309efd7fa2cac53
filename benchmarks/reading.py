"""`read_forecasts` against a bare parse of the same CSV by Polars."""

import tempfile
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


def long_numbers(generator):
    round, expert = np.divmod(np.arange(ROWS), len(EXPERTS))
    return pl.DataFrame(
        {
            "round": round,
            "expert": pl.Series(EXPERTS).gather(expert),
            "value": generator.normal(100, 10, ROWS).round(4),
            "observed": generator.normal(100, 10, round[-1] + 1).round(2)[round],
        }
    )


def wide_table(generator):
    names = ["observed", *EXPERTS[:4]]
    numbers = {name: generator.normal(100, 10, ROWS).round(4) for name in names}
    return pl.DataFrame({"round": np.arange(ROWS), **numbers})


def measure():
    tables = {"long probabilities": long_table, "long numbers": long_numbers, "wide": wide_table}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "forecasts.csv"
        for form, table in tables.items():
            table(np.random.default_rng(0)).write_csv(path)
            ours, theirs = race(lambda: mm.read_forecasts(path), lambda: pl.read_csv(path), 2)
            work = f"read a CSV of {ROWS:,} rows, {form}"
            yield Ratio(work, "polars.read_csv", ours, theirs, target=2, at_most=True)
