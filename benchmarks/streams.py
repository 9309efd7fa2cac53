"""A stream's first feed, beside one replay of the same table."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from click.testing import CliRunner

import marketmix as mm
from benchmarks.harness import Ratio, race
from marketmix._cli import main

ROUNDS = 100_000


def tables():
    random, turns = np.random.default_rng(0), np.arange(ROUNDS)
    observed = random.normal(size=ROUNDS).cumsum()
    values = observed[:, None] + random.normal(size=(ROUNDS, 10)) * np.linspace(0.5, 2, 10)
    hours = np.datetime64("2000-01-01") + turns * np.timedelta64(1, "h")
    forms = {
        "with times": {"time": hours},
        "with names": {"rounds": [f"round {turn}" for turn in turns]},
        "in 50 units": {"time": hours[turns // 50], "unit": turns % 50},
        "in 100 series": {"time": hours[turns // 100], "series": turns % 100},
    }
    return {name: mm.Forecasts(values, observed, **details) for name, details in forms.items()}


def measure():
    for name, table in (made := tables()).items():
        times = race(lambda table=table: mm.Stream().feed(table), lambda t=table: mm.replay(t), 3)
        yield Ratio(f"`Stream.feed`, 100,000 rounds {name}", "`replay`", *times, 2, at_most=True)

    with tempfile.TemporaryDirectory() as folder:
        source, output, state = (str(Path(folder, each)) for each in ("in.csv", "out.csv", "state"))
        table = made["with times"]
        experts = dict(zip("abcdefghij", table.values.reshape(ROUNDS, -1).T, strict=True))
        pl.DataFrame({"time": table.time, **experts, "observed": table.observed}).write_csv(source)

        def combine(*options):
            Path(state).unlink(missing_ok=True)
            command = ["combine", source, "-o", output, "--delay", "0"]
            done = CliRunner().invoke(main, command + list(options))
            assert done.exit_code == 0, done.output

        times = race(lambda: combine("--state", state), lambda: mm.replay(table))
        work = "`combine --state` on those with times, from a CSV file to another"
        yield Ratio(work, "`replay`", *times, 2, at_most=True)
