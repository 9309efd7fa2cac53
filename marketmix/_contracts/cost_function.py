"""The contract for a maker that is no entropy's conjugate."""

import math
from typing import ClassVar

import numpy as np

from marketmix._arrays import Floats, Vector
from marketmix._contracts.plugin import Plugin, shaped
from marketmix._convex.potential import Potential
from marketmix._errors import MarketmixError


class CostFunction(Plugin):
    """A convex C(q) at unit liquidity, whose prices need not sum to 1. A market uses b·C(q/b).

    Supply `corners`, and `evaluate` or for a compiled one `bind`.

    >>> from marketmix import Market
    >>> class Marked(CostFunction):
    ...     def evaluate(self, shares):  # the LMSR with 1% added to each price
    ...         total = np.logaddexp.reduce(shares)
    ...         return total + 0.01 * shares.sum(), np.exp(shares - total) + 0.01
    ...
    ...     def corners(self, size):  # C(q) is at least the largest q
    ...         return np.zeros(size)
    >>> Market(2, Marked()).prices
    array([0.51, 0.51])
    """

    family = "maker"
    never_short: ClassVar[bool] = True  # whether a trade that makes some q negative is refused

    def evaluate(self, shares: Floats) -> tuple[float, Floats]:
        """C(q) and its gradient."""
        raise MarketmixError(f"The maker {self.name} must define evaluate(shares).")

    def opening_shares(self, size: int) -> Floats:
        """The q from which a market opens."""
        return np.zeros(size)

    def corners(self, size: int) -> Floats:
        """For each θ, a bound on q_θ − C(q) over every allowed q. It gives the worst case."""
        raise MarketmixError(
            f"The maker {self.name} must define corners(size), or its worst case is unknown: for "
            "each outcome, the most that q − C(q) can be. Zeros will do if C(q) ≥ max q."
        )

    def bind(self, size: int) -> Potential:
        """C on `size` coordinates, as kernels call it."""
        return _Interpreted(size, maker=self)


class _Interpreted(Potential):
    maker: CostFunction

    def evaluate(self, point: Vector, prices: Vector) -> float:
        total, slopes = self.maker.evaluate(point.copy())
        level = float(shaped(self.maker, "evaluate", total, ()))
        prices[:] = shaped(self.maker, "evaluate", slopes, prices.shape)
        if not math.isfinite(level):
            raise MarketmixError(f"The maker {self.maker!r} has cost {level} at {point}.")
        return level
