"""The liquidity-sensitive LMSR of Othman, Pennock, Reeves and Sandholm."""

import math

import attrs
import numpy as np

from marketmix._arrays import Floats, Vector
from marketmix._compiled import kernel
from marketmix._contracts.cost_function import CostFunction
from marketmix._contracts.plugin import number
from marketmix._convex.potential import Potential


@attrs.frozen
class LiquiditySensitive(CostFunction):
    """An LMSR whose liquidity grows with the shares sold, and whose prices sum to more than 1.

    For the shares sold q,

        C(q) = b ln Σ exp(q_i/b),  where b = α Σ q_i.

    A market's `liquidity` is the opening b. A sale buys every other outcome and hands in complete
    sets at 1 each, so q never falls.

    Parameters
    ----------
    alpha
        The growth α. With n outcomes the prices sum to at most 1 + α n ln n.

    References
    ----------
    Othman, Pennock, Reeves and Sandholm (2013), A practical liquidity-sensitive automated market
    maker.

    Examples
    --------
    Each opening price is ½ + 0.05 ln 2.

    >>> from marketmix import Market
    >>> Market(2, LiquiditySensitive(alpha=0.05)).prices.round(4)
    array([0.5347, 0.5347])
    """

    name = "ls_lmsr"
    alpha: float = attrs.field(default=0.05, validator=number(at_least=1e-6, at_most=1e6))

    def evaluate(self, shares: Floats) -> tuple[float, Floats]:
        shares, prices = np.array(shares, float), np.empty(len(shares))
        return self.bind(len(shares)).evaluate(shares, prices), prices

    def opening_shares(self, size: int) -> Floats:
        return np.full(size, 1 / (self.alpha * size))

    def corners(self, size: int) -> Floats:
        return np.zeros(size)

    def bind(self, size: int) -> Potential:
        # C is proportional to q, so its rounding error has no fixed part.
        return _LiquiditySensitivePotential(size, alpha=self.alpha, unit=0.0)


class _LiquiditySensitivePotential(Potential):
    """Each price is the LMSR's, plus α times the Shannon entropy of those LMSR prices."""

    alpha: float

    @kernel
    def evaluate(self, point: Vector, prices: Vector) -> float:
        top, liquidity = 0, 0.0
        for index in range(len(point)):
            top = index if point[index] > point[top] else top
            liquidity += self.alpha * point[index]
        # The largest weight is 1. It is left out, so that log1p keeps the digits of the rest.
        other_weights = weighted_gaps = 0.0
        for index in range(len(point)):
            gap = (point[top] - point[index]) / liquidity if liquidity > 0 else 0.0
            prices[index] = math.exp(-gap)
            if index != top:
                other_weights += prices[index]
                weighted_gaps += prices[index] * gap
        markup = self.alpha * (math.log1p(other_weights) + weighted_gaps / (1 + other_weights))
        for index in range(len(point)):
            prices[index] = prices[index] / (1 + other_weights) + markup
        return float(point[top]) + liquidity * math.log1p(other_weights)
