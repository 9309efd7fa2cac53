"""Shannon entropy, which gives Bayes, Vovk's algorithm and the LMSR."""

import math

import attrs
import numpy as np

from marketmix._arrays import Floats, Vector
from marketmix._compiled import kernel
from marketmix._contracts.entropy import Entropy
from marketmix._convex.potential import Potential
from marketmix._convex.pricer import (
    Pricer,
    cost_of_one,
    leader,
    only,
    shares_for_event,
    shares_to_price,
)
from marketmix._convex.simplex import softmax

# Within these limits no weight, sum or product below overflows or loses digits to underflow.
_LARGEST_EXPONENT, _LARGEST_TOTAL, _SMALLEST_PRICE = 200.0, 1e80, 1e-200
# Each update leaves a rounding of the sum's size then. This many leave it 12 digits.
_MOST_ROUNDINGS = 1e4
# The others' share of the sum is found by subtraction, which must not cancel further than this.
_SMALLEST_REMAINDER = 0.02


@attrs.frozen
class Shannon(Entropy):
    """Shannon's entropy, which gives Bayes's rule, Vovk's algorithm and the LMSR.

    For weights μ, Φ(μ) = Σ μ_i ln μ_i, which has the sign that makes it convex. Its conjugate at a
    dual vector v is ln Σ exp(v_i), the cost function of the logarithmic market scoring rule (LMSR).
    So weights and prices are in proportion to exp(v).

    References
    ----------
    Reid, Frongillo and Williamson (2014), Generalised mixability, constant regret, and Bayesian
    updating.

    Examples
    --------
    >>> Shannon().conjugate_gradient(np.log([1.0, 3.0]))
    array([0.25, 0.75])
    """

    name = "shannon"

    def term(self, weights: Floats) -> Floats:
        return weights * np.log(np.where(weights == 0, 1.0, weights))

    def gradient(self, weights: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(weights) + 1

    def mixability(self, experts: int) -> float:
        return 1.0

    def bind(self, size: int) -> Potential:
        return LogSumExp(size)


class _RunningSum(Pricer):
    """LMSR trades in constant time, from a running Σ exp((q_i − q_top)/b)."""

    weights: Vector
    total: float
    roundings: float  # the sum of the totals since the last recount
    top_base: float
    top_sold: float

    def __init__(self, base: Vector, **fields: object) -> None:
        super().__init__(base, weights=np.zeros(len(base)), **fields)

    @kernel
    def note_change(self, outcome: int) -> None:
        self.is_stale = True
        if outcome >= 0:
            weight = _weight(self, outcome)
            self.roundings += self.total
            self.total += weight - self.weights[outcome]
            self.weights[outcome] = weight
            if self.roundings < _MOST_ROUNDINGS * self.total and self.total < _LARGEST_TOTAL:
                return
        top = leader(self)
        self.top_base, self.top_sold = self.base[top], self.sold[top]
        weights, total = self.weights, 0.0
        for index in range(len(weights)):
            weights[index] = _weight(self, index)
            total += weights[index]
        self.total, self.roundings = total, 0.0

    @kernel
    def price(self, outcome: int) -> float:
        return min(float(self.weights[outcome]) / self.total, 1.0)

    @kernel
    def cost_of(self, outcome: int, shares: float) -> float:
        price, exponent = float(self.weights[outcome]) / self.total, shares / self.liquidity
        rise = price * math.expm1(exponent)
        if price < _SMALLEST_PRICE or not _SMALLEST_REMAINDER < 1 + rise < _LARGEST_TOTAL:
            return cost_of_one(self, outcome, shares)
        self.price_after = (price + rise) / (1 + rise)
        return self.liquidity * math.log1p(rise)

    @kernel
    def shares_for(self, outcome: int, amount: float) -> float:
        price, exponent = float(self.weights[outcome]) / self.total, amount / self.liquidity
        if price < _SMALLEST_PRICE or exponent > _LARGEST_EXPONENT:
            return shares_for_event(self, only(self.direction, outcome), amount)
        return self.liquidity * math.log1p(math.expm1(exponent) / price)

    @kernel
    def shares_to(self, outcome: int, price: float) -> float:
        now = float(self.weights[outcome]) / self.total
        if not _SMALLEST_PRICE < now < 1 - _SMALLEST_REMAINDER:
            return shares_to_price(self, only(self.direction, outcome), price)
        return self.liquidity * math.log(price / now * ((1 - now) / (1 - price)))


@kernel(inline=True)
def _weight(pricer: _RunningSum, outcome: int) -> float:
    lead = (pricer.base[outcome] - pricer.top_base) + (pricer.sold[outcome] - pricer.top_sold)
    return math.exp(lead / pricer.liquidity)


class LogSumExp(Potential):
    shortcuts = _RunningSum

    @kernel
    def evaluate(self, point: Vector, prices: Vector) -> float:
        return softmax(point, prices)
