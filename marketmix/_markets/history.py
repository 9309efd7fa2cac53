"""Past prices, which a market does not store, worked out again from its ledger."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marketmix._arrays import Floats, Integers, Matrix
from marketmix._compiled import kernel
from marketmix._compiled.stretches import stretches
from marketmix._contracts.space import Space
from marketmix._convex.pricer import Pricer
from marketmix._markets.opening import Maker, opening_pricer


class Era(NamedTuple):
    """The pricer from so many trades on, until the liquidity changes or an outcome retires."""

    trades: int
    base: Floats
    liquidity: float


def price_history(
    maker: Maker, space: Space, eras: Sequence[Era], entries: Matrix, shown: Integers
) -> tuple[Integers, Floats, Floats]:
    """At each era's start and each trade: the trades so far, and the `shown` prices and shares."""
    starts = np.searchsorted(entries[:, 0], np.arange(entries[-1, 0] + 2 if len(entries) else 1))
    sold, earlier = np.zeros(space.width), entries[: starts[eras[0].trades]]
    np.add.at(sold, earlier[:, 2].astype(np.int64), earlier[:, 3])
    parts = []
    for era, end in zip(eras, [*(each.trades for each in eras[1:]), len(starts) - 1], strict=True):
        pricer = opening_pricer(maker, space, era.liquidity, None, None, era.base)
        pricer.sold[:] = sold
        pricer.note_change(-1)
        legs = starts[np.r_[era.trades, era.trades : end + 1]]  # the first step has none
        prices, shares = np.zeros((2, len(legs) - 1, len(shown)))
        for first, last in stretches(len(prices)):
            _retrace(pricer, entries, legs, shown, prices, shares, first, last)
        sold = pricer.sold
        parts.append((np.arange(era.trades, end + 1), prices, shares))
    trades, prices, shares = map(np.concatenate, zip(*parts, strict=True))
    return trades, prices, shares


@kernel
def _retrace(
    pricer: Pricer,
    entries: Matrix,
    legs: Integers,
    shown: Integers,
    prices: Matrix,
    shares: Matrix,
    first: int,
    last: int,
) -> None:
    for step in range(first, last):
        for row in range(legs[step], legs[step + 1]):
            outcome = int(entries[row, 2])
            pricer.sold[outcome] += entries[row, 3]
            pricer.note_change(outcome)
            for column in range(len(shown)):
                if shown[column] == outcome:
                    shares[step, column] = entries[row, 3]
        for column in range(len(shown)):
            prices[step, column] = pricer.price(shown[column])
