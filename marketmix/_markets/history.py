"""Past prices, which a market does not store, worked out again from its ledger."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marketmix._arrays import Floats, Integers, Matrix
from marketmix._contracts.space import Space
from marketmix._convex.curve import Curve
from marketmix._markets.opening import Maker, opening_curve
from marketmix._native import kernel
from marketmix._native.stretches import stretches


class Era(NamedTuple):
    """The curve from so many trades on, until the liquidity changes or an outcome retires."""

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
        curve = opening_curve(maker, space, era.liquidity, None, None, era.base)
        curve.sold[:] = sold
        curve.note_change(-1)
        legs = starts[np.r_[era.trades, era.trades : end + 1]]  # the first step has none
        prices, shares = np.zeros((2, len(legs) - 1, len(shown)))
        for first, last in stretches(len(prices)):
            _retrace(curve, entries, legs, shown, prices, shares, first, last)
        sold = curve.sold
        parts.append((np.arange(era.trades, end + 1), prices, shares))
    trades, prices, shares = map(np.concatenate, zip(*parts, strict=True))
    return trades, prices, shares


@kernel
def _retrace(
    curve: Curve,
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
            curve.sold[outcome] += entries[row, 3]
            curve.note_change(outcome)
            for column in range(len(shown)):
                if shown[column] == outcome:
                    shares[step, column] = entries[row, 3]
        for column in range(len(shown)):
            prices[step, column] = curve.price(shown[column])
