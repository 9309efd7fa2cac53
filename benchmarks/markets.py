"""Trades with a ledger, beside a plain NumPy LMSR that keeps none."""

import io
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import marketmix as mm
from benchmarks.harness import Ratio, race

PEER = "a NumPy LMSR with no ledger"
LIQUIDITY = 100.0


class PlainLMSR:
    def __init__(self, outcomes):
        self.shares = np.zeros(outcomes)

    def potential(self):
        scaled = self.shares / LIQUIDITY
        top = scaled.max()
        return LIQUIDITY * (top + np.log(np.exp(scaled - top).sum()))

    def buy(self, outcome, shares):
        before = self.potential()
        self.shares[outcome] += shares
        return self.potential() - before


def orders(outcomes, count):
    random = np.random.default_rng(0)
    return random.integers(outcomes, size=count), random.exponential(2, count)


def one_by_one(market, outcomes, count):
    pairs = list(zip(*(column.tolist() for column in orders(outcomes, count)), strict=True))

    def work():
        for outcome, shares in pairs:
            market.buy(outcome, shares)

    return work


def crowded(outcomes):
    """A deep market with orders on every outcome, either side of its price."""
    market, random = mm.Market(outcomes, liquidity=1e7), np.random.default_rng(1)
    for number, away in enumerate(random.uniform(0.2, 0.9, 100_000).tolist()):
        sign = 1 if number // outcomes % 2 else -1
        market.place(number % outcomes, sign * 5, (1 - sign * away) / outcomes, trader=number % 50)
    return market


def ranges(market, count):
    def work():
        for turn in range(count):
            market.buy(mm.between(50 * (turn % 101), 50 * (turn % 101) + 5000), 2.0)

    return work


def round_trips(folder, trades=1_000_000):
    market = mm.Market(["yes", "no"], fee=0.01)
    for trader, (outcomes, shares) in enumerate([orders(2, trades // 10)] * 10):
        market.trade_many(np.take(market.outcomes, outcomes), shares, f"trader {trader}")
    ledger = market.ledger.to_frame()

    def ours():
        market.save(folder / "market.json")
        mm.Market.load(folder / "market.json")

    def theirs():
        ledger.write_csv(folder / "ledger.csv")
        pl.read_csv(folder / "ledger.csv")

    return ours, theirs


def logged(folder, trades, markets):
    """Read a CSV of trades, and replay it against one maker."""
    outcomes, shares = orders(2, trades)
    turns = np.arange(trades)
    log = {"time": turns, "market": turns % markets, "trader": turns % 997}
    log |= {"outcome": np.take(["yes", "no"], outcomes), "shares": shares}
    pl.DataFrame(log).write_csv(folder / "log.csv")
    return lambda: mm.simulate(trades=folder / "log.csv", makers="shannon")


def plotting(buckets, plot):
    from matplotlib.figure import Figure

    market = mm.Market.over(np.linspace(0, 10_000, buckets + 1))
    ranges(market, 20)()
    return lambda: getattr(market, plot)(Figure().subplots()).figure.savefig(io.BytesIO())


def beside_numpy(name, work, trades, outcomes, target):
    ours, theirs = race(work, one_by_one(PlainLMSR(outcomes), outcomes, 2000))
    return Ratio(name, PEER, ours / trades, theirs / 2000, target)


def measure():
    for outcomes, target in {2: 5, 100: 5, 10_000: 25}.items():
        work = one_by_one(mm.Market(outcomes, liquidity=LIQUIDITY), outcomes, 20_000)
        yield beside_numpy(f"`market.buy`, {outcomes:,} outcomes", work, 20_000, outcomes, target)

    market, sequence = mm.Market(2, liquidity=LIQUIDITY), orders(2, 500_000)
    name = "`market.trade_many`, 2 outcomes"
    yield beside_numpy(name, lambda: market.trade_many(*sequence), 500_000, 2, 25)

    name = "`market.buy` after 3,000,000 trades"
    old, new = race(one_by_one(market, 2, 20_000), one_by_one(mm.Market(2), 2, 20_000))
    yield Ratio(name, "a new market", old / 20_000, new / 20_000, 1.2, at_most=True)

    for outcomes in (2, 10_000):
        name = f"`market.buy` beside 100,000 resting orders, {outcomes:,} outcomes"
        pair = crowded(outcomes), mm.Market(outcomes, liquidity=1e7)
        busy, empty = race(*(one_by_one(each, outcomes, 20_000) for each in pair))
        yield Ratio(name, "a market with none", busy / 20_000, empty / 20_000, 2, at_most=True)

    name = "a range trade over half of 10,000 buckets"
    yield beside_numpy(name, ranges(mm.Market.over(range(10_001)), 2000), 2000, 10_000, 2)

    with tempfile.TemporaryDirectory() as folder:
        name = "saving and loading a market of 1,000,000 trades"
        times = race(*round_trips(Path(folder)), repeats=3)
        yield Ratio(name, "Polars writing and reading its ledger as CSV", *times, 10, at_most=True)
        for markets in (1, 1000):
            name = f"reading and replaying a logged trade, {100_000 // markets:,} to a market"
            yield beside_numpy(name, logged(Path(folder), 100_000, markets), 100_000, 2, None)

    for plot in ("plot_distribution", "plot_prices"):
        times = race(plotting(1_000_000, plot), plotting(1000, plot), repeats=3)
        name = f"`{plot}` after 20 range trades, 1,000,000 buckets"
        yield Ratio(name, "1,000 buckets", *times, 3, at_most=True)

    crowds = {"a mixed crowd": None, "Kelly bettors": [{"kind": "kelly", "count": 20}]}
    for name, traders in crowds.items():
        scenario = mm.Scenario(makers="shannon", traders=traders, runs=2000)
        trades = mm.simulate(scenario).results[0].trades.sum()
        name = f"a simulated trade by {name}, 2 outcomes"
        yield beside_numpy(name, lambda scenario=scenario: mm.simulate(scenario), trades, 2, 10)
