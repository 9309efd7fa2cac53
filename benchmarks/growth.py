"""Time and peak memory at ten times the size. Each job has a process of its own, on Linux."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import marketmix as mm
from benchmarks import hubs, makers, markets, reading
from benchmarks.harness import Ratio, resident
from benchmarks.rules import numbers, probabilities, quantiles
from benchmarks.scale import SLACK


def stream(rounds, folder):
    turns = np.arange(rounds)
    table = mm.Forecasts(*numbers(rounds, 10), time=turns % 1000, series=turns // 1000)

    def work():
        (fed := mm.Stream()).feed(table)
        fed.save(folder / "state.json")
        mm.Stream.load(folder / "state.json").feed(table)

    return work


def on_chances(rule, loss, rounds, folder):
    return partial(mm.replay, mm.Forecasts(*probabilities(rounds, 10, 3)), rule, loss)


def on_quantiles(rule, rounds, folder):
    return partial(mm.replay, quantiles(rounds), rule)


def trades(entropy, count, outcomes, folder):
    return markets.one_by_one(mm.Market(outcomes, entropy, markets.LIQUIDITY), outcomes, count)


def saved_market(trades, folder):
    return markets.round_trips(folder, trades)[0]


def comparison(rows, folder):
    reading.long_numbers(np.random.default_rng(0), rows).write_csv(folder / "table.csv")
    return lambda: repr(mm.compare(mm.read_forecasts(folder / "table.csv")))


def hub(files, folder):
    hubs.generate(folder, files + 2 * len(hubs.WEEKS))  # the hub's own two models are not pooled
    return partial(mm.read_hub, folder, target=hubs.TARGETS[0])


# Each job, its smaller size, and whether it holds enough memory to be worth measuring.
JOBS = {
    "a stream fed, saved, loaded and fed again, {:,} rounds": (stream, 100_000, True),
    "`aa` with `proper(quadratic)`, {:,} rounds": (
        partial(on_chances, "aa", "proper(quadratic)"),
        100_000,
        True,
    ),
    "greedy `gaa(quadratic)`, {:,} rounds": (
        partial(on_chances, "gaa(quadratic, eta=0.1, greedy=true)", "log"),
        100_000,
        True,
    ),
    "`median`, {:,} × 30 × 23 quantiles": (partial(on_quantiles, "median"), 10_000, True),
    "`auto`, {:,} × 30 × 23 quantiles": (partial(on_quantiles, "auto"), 10_000, True),
    "`tsallis(alpha=0.6)`, {:,} outcomes": (partial(trades, "tsallis(0.6)", 2000), 100, False),
    "a separable formula, {:,} outcomes": (partial(trades, makers.Kaniadakis(), 2000), 100, False),
    "Shannon plus a norm, {:,} outcomes": (
        partial(trades, makers.ShannonPlusNorm(), 200),
        100,
        False,
    ),
    "saving and loading {:,} trades": (saved_market, 1_000_000, True),
    "`compare`, {:,} rows": (comparison, 1_000_000, True),
    "reading a hub with {:,} files to pool": (hub, 111, True),
}


def cost(prepare, size):
    """The best seconds of two runs, and their peak memory with the input, after a warm-up."""
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as folder:
        prepare(max(size // 100, 62), Path(small))()
        before, seconds = resident("VmRSS"), []
        work = prepare(size, Path(folder))
        Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
        for _ in range(2):
            started = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - started)
        return min(seconds), resident("VmHWM") - before


def measure():
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as pool:
        for name, (prepare, size, holds_memory) in JOBS.items():
            large, small = pool.map(cost, [prepare] * 2, [10 * size, size])
            work, peer = name.format(10 * size), "ten times a tenth of that"
            yield Ratio(work, peer, large[0], 10 * small[0], SLACK, True)
            if holds_memory:
                yield Ratio("its memory", peer, large[1], 10 * small[1], SLACK, True, "memory")
