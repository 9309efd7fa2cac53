"""The weekly job on many series, with a state and without, as a user runs it."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import marketmix as mm
from benchmarks.harness import Ratio, race

EXPERTS = 5
# It reports its own peak memory, since the one that `wait4` gives starts from this process's.
COMMAND = """
import atexit, pathlib, runpy, sys
sys.dont_write_bytecode = False  # an installed package has its bytecode
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
runpy.run_module("marketmix", run_name="__main__")
"""


def history(series, weeks, horizons, first=0):
    """Each series' forecasts from these weeks, with the outcomes that are known by the last."""
    shape = (weeks, series, horizons)
    week, name, step = (each.ravel() for each in np.indices(shape))
    random, target = np.random.default_rng(0), week + step + 1
    size = np.exp(random.normal(5, 1, series))
    observed = (size * random.normal(1, 0.1, (weeks + horizons + 1, series)))[target, name]
    values = size[name] * np.random.default_rng(1).normal(1, 0.08, (len(week), EXPERTS)).T
    start = np.datetime64("2025-01-06")
    table = pl.DataFrame(
        {
            "unique_id": np.char.add("item_", name.astype(str)),
            "ds": start + 7 * target,
            "cutoff": start + 7 * week,
            "y": observed.round(),
            **{f"model_{at}": each.round(3) for at, each in enumerate(values)},
        }
    )
    return table.filter(week >= first)


def as_known(table, cutoff):
    known = pl.when(pl.col("ds") <= cutoff).then("y")
    return table.filter(pl.col("cutoff") <= cutoff).with_columns(y=known)


def combine(*words):
    """The seconds and the peak memory of one command."""
    started = time.perf_counter()
    command = [sys.executable, "-c", COMMAND, "combine", *words, "-o", "out.csv"]
    status = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return time.perf_counter() - started, 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


def as_chances(table):
    """The same forecasts, of whether each outcome is even."""
    return table.with_columns(pl.col("^model_.*$") % 1, y=1 - pl.col("y") % 2)


def jobs(series, weeks, horizons, repeats, change=pl.DataFrame):
    """The least time and memory of a plain run, a first one with a state, and one more week."""
    table = change(history(series, weeks + 1, horizons))
    before, now = table["cutoff"].unique().sort()[-2:]
    as_known(table, before).write_csv("history.csv")
    as_known(table, now).filter(pl.col("ds") >= now).write_csv("week.csv")
    costs = []
    for _ in range(repeats):
        Path("state.json").unlink(missing_ok=True)
        plain, first = combine("history.csv"), combine("history.csv", "--state", "state.json")
        shutil.copy("state.json", "next.json")
        costs.append([plain, first, combine("week.csv", "--state", "next.json")])
    return np.min(costs, axis=0)


def measure():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        plain, first, week = jobs(1500, 40, 3, repeats=4)
        work = "`combine --state` on 1,500 series × 40 weeks × 3 horizons"
        yield Ratio(work, "`combine`", first[0], plain[0], 1.5, True)
        yield Ratio("One more week with that state", "the same", week[0], plain[0], 0.7, True)
        sizes = map(os.path.getsize, ("state.json", "history.csv"))
        yield Ratio("That state", "the history's CSV", *sizes, 0.4, True, "size")
        plain, first, week = jobs(20_000, 8, 1, repeats=2, change=as_chances)
        work = "`combine --state` on 20,000 series × 8 weeks of probabilities"
        yield Ratio(work, "`combine`", first[0], plain[0], 2, True)
        yield Ratio("One more week with that state", "the same", week[0], plain[0], None, True)
        plain, first, _ = jobs(100_000, 8, 1, repeats=2)
        for at, quantity in enumerate(("time", "memory")):
            work = "`combine --state` on 100,000 series × 8 weeks"
            yield Ratio(work, "`combine`", first[at], plain[at], 2, True, quantity)

    table = history(18_000, 10, 1)
    values, observed = table.select("^model_.*$").to_numpy(), table["y"].to_numpy()
    apart = mm.Forecasts(values, observed, series=table["unique_id"], time=table["cutoff"])
    together = mm.Forecasts(values, observed, time=table["cutoff"])
    times = race(lambda: str(mm.compare(apart)), lambda: str(mm.compare(together)), 3)
    yield Ratio("`compare` on 18,000 series of ten rounds", "one series", *times, 2, True)
