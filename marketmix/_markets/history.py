"""Past prices, which a market does not store, worked out again from its ledger."""

import numpy as np

from marketmix._arrays import Floats, Integers, Matrix
from marketmix._books.book import LIQUIDITY
from marketmix._books.crossing import sets_handed_in
from marketmix._books.posting import hand_in_sets
from marketmix._compiled import kernel
from marketmix._compiled.stretches import stretches
from marketmix._convex.pricer import Pricer
from marketmix._convex.vectors import smallest
from marketmix._markets.entries import Entries
from marketmix._markets.opening import Maker, pricer_at


def volumes(entries: Entries, width: int) -> Floats:
    """The shares of each outcome that have been bought and sold."""
    total = np.zeros(width)
    for era, rows in entries.by_era(entries.table()):
        for legs in entries.legs(era.outcomes, rows[rows[:, 6] != LIQUIDITY]):
            total += np.bincount(legs[:, 2].astype(np.int64), np.abs(legs[:, 3]), width)
    return total


def price_history(
    maker: Maker, entries: Entries, shown: Integers
) -> tuple[Integers, Floats, Floats]:
    """At each era's start and each trade: the trades so far, and the `shown` prices and shares.

    An outcome has no price before it was split off.
    """
    parts = []
    for era, rows in entries.by_era(entries.table()):
        pricer = pricer_at(maker, era.liquidity, era.shares.copy())
        present = shown[shown < era.outcomes.width]
        rows = rows[(rows[:, 0] >= era.trades) & (rows[:, 6] != LIQUIDITY)]
        opening = np.full((1, len(shown)), np.nan)
        opening[0, : len(present)] = pricer.prices[present]
        parts.append((np.array([era.trades]), opening, np.zeros_like(opening)))
        for legs in entries.legs(era.outcomes, rows):
            trades, starts = np.unique(legs[:, 0].astype(np.int64), return_index=True)
            prices = np.full((len(trades), len(shown)), np.nan)
            shares, starts = np.zeros_like(prices), np.append(starts, len(legs))
            for first, last in stretches(len(trades)):
                _retrace(
                    pricer, legs, starts[first : last + 1], present, prices[first:], shares[first:]
                )
            parts.append((trades + 1, prices, shares))
    trades, prices, shares = map(np.concatenate, zip(*parts, strict=True))
    return trades, prices, shares


@kernel
def _retrace(
    pricer: Pricer, legs: Matrix, starts: Integers, shown: Integers, prices: Matrix, shares: Matrix
) -> None:
    for step in range(len(starts) - 1):
        trade = legs[starts[step] : starts[step + 1]]
        for row in range(len(trade)):
            outcome = int(trade[row, 2])
            pricer.sold[outcome] += trade[row, 3]
            pricer.note_change(outcome, outcome + 1)
            for column in range(len(shown)):
                if shown[column] == outcome and (row == 0 or trade[row, 6] == 0):
                    shares[step, column] = trade[row, 3]
        if pricer.never_short:
            hand_in_sets(pricer, _sets_of(pricer, trade))
        for column in range(len(shown)):
            prices[step, column] = pricer.price(shown[column])


@kernel
def _sets_of(pricer: Pricer, trade: Matrix) -> float:
    """The complete sets that a trade handed in, from its legs."""
    net, own = pricer.direction, pricer.scaled
    for index in range(len(net)):
        net[index] = own[index] = 0.0
    for row in range(len(trade)):
        net[int(trade[row, 2])] += trade[row, 3]
        own[int(trade[row, 2])] += trade[row, 3] if trade[row, 6] == 0 else 0.0
    return sets_handed_in(smallest(own), smallest(net))
