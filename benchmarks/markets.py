"""Trades with a ledger, beside a plain NumPy LMSR that keeps none."""

import numpy as np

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


def beside_numpy(name, work, trades, outcomes, target):
    ours, theirs = race(work, one_by_one(PlainLMSR(outcomes), outcomes, 2000))
    return Ratio(name, PEER, ours / trades, theirs / 2000, target)


def measure():
    for outcomes, target in {2: 2.5, 100: 2.5, 10_000: 25}.items():
        work = one_by_one(mm.Market(outcomes, liquidity=LIQUIDITY), outcomes, 20_000)
        yield beside_numpy(f"`market.buy`, {outcomes:,} outcomes", work, 20_000, outcomes, target)

    market, sequence = mm.Market(2, liquidity=LIQUIDITY), orders(2, 500_000)
    name = "`market.trade_many`, 2 outcomes"
    yield beside_numpy(name, lambda: market.trade_many(*sequence), 500_000, 2, 25)

    name = "`market.buy` after 3,000,000 trades"
    old, new = race(one_by_one(market, 2, 20_000), one_by_one(mm.Market(2), 2, 20_000))
    yield Ratio(name, "a new market", old / 20_000, new / 20_000, 1.2, at_most=True)

    crowds = {"a mixed crowd": None, "Kelly bettors": [{"kind": "kelly", "count": 20}]}
    for name, traders in crowds.items():
        scenario = mm.Scenario(makers="shannon", traders=traders, runs=2000)
        trades = mm.simulate(scenario).results[0].trades.sum()
        name = f"a simulated trade by {name}, 2 outcomes"
        yield beside_numpy(name, lambda scenario=scenario: mm.simulate(scenario), trades, 2, 10)
