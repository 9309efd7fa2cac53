"""Shannon entropy, which gives Bayes, Vovk's algorithm and the LMSR."""

import math

import attrs
import numpy as np

from marketmix._arrays import Floats, Vector
from marketmix._compiled import kernel, window
from marketmix._contracts.entropy import Entropy
from marketmix._convex.bundle import Bundle, expand
from marketmix._convex.potential import Potential
from marketmix._convex.pricer import (
    Pricer,
    cost_of_one,
    indicator,
    routed_cost,
    share_difference,
    shares_for_event,
    shares_to_price,
)
from marketmix._convex.simplex import softmax
from marketmix._convex.vectors import exponential, total_of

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
    """LMSR trades that touch only their own outcomes, from a running Σ exp((q_i − q_top)/b)."""

    weights: Vector
    total: float
    roundings: float  # the sum of the totals since the last recount
    top_base: float
    top_sold: float
    top_residue: float

    def __init__(self, base: Vector, **fields: object) -> None:
        super().__init__(base, weights=np.zeros(len(base)), is_proportional=True, **fields)

    @kernel
    def note_change(self, start: int, stop: int) -> None:
        self.is_stale, size = True, len(self.weights)
        if stop - start < size:
            self.roundings += self.total
            before = _weight_of(self, start, stop)
            self.total += _reweigh(self, start, stop) - before
            if self.roundings < _MOST_ROUNDINGS * self.total and self.total < _LARGEST_TOTAL:
                return
        top = 0
        for index in range(size):
            if not share_difference(self, index, top) <= 0:  # NaN if both are retired
                top = index
        self.top_base, self.top_sold = self.base[top], self.sold[top]
        self.top_residue = self.residue[top]
        self.total, self.roundings = _reweigh(self, 0, size), 0.0

    @kernel
    def price(self, outcome: int) -> float:
        return min(float(self.weights[outcome]) / self.total, 1.0)

    @kernel
    def cost_of(self, outcome: int, shares: float) -> float:
        price, exponent = float(self.weights[outcome]) / self.total, shares / self.liquidity
        rise = price * math.expm1(exponent)
        if not _is_accurate(price, rise):
            return cost_of_one(self, outcome, shares)
        self.price_after = (price + rise) / (1 + rise)
        return self.liquidity * math.log1p(rise)

    @kernel
    def shares_for(self, outcome: int, amount: float) -> float:
        shares = _shares_at(self, float(self.weights[outcome]), amount)
        if shares:
            return shares
        return shares_for_event(self, indicator(self.direction, outcome), amount)

    @kernel
    def shares_to(self, outcome: int, price: float) -> float:
        now = float(self.weights[outcome]) / self.total
        if not _SMALLEST_PRICE < now < 1 - _SMALLEST_REMAINDER:
            return shares_to_price(self, indicator(self.direction, outcome), price)
        return self.liquidity * math.log(price / now * ((1 - now) / (1 - price)))

    @kernel(deferred=True)
    def cost_of_bundle(self, bundle: Bundle) -> float:
        rise, least, weight = 0.0, 1.0, 0.0
        for span in range(bundle.count):
            weight += _weight_of(self, bundle.starts[span], bundle.stops[span])
            if span + 1 == bundle.count or bundle.sizes[span + 1] != bundle.sizes[span]:
                rise += weight / self.total * math.expm1(bundle.sizes[span] / self.liquidity)
                least, weight = min(least, weight / self.total), 0.0
        if not _is_accurate(least, rise):
            return routed_cost(self, expand(bundle, self.direction))
        return self.liquidity * math.log1p(rise)

    @kernel(deferred=True)
    def shares_of_event_for(self, event: Bundle, amount: float) -> float:
        weight = 0.0
        for span in range(event.count):
            weight += _weight_of(self, event.starts[span], event.stops[span])
        shares = _shares_at(self, weight, amount)
        if shares:
            return shares
        return shares_for_event(self, expand(event, self.direction), amount)


@kernel(inline=True)
def _is_accurate(price: float, rise: float) -> bool:
    return price >= _SMALLEST_PRICE and _SMALLEST_REMAINDER < 1 + rise < _LARGEST_TOTAL


@kernel(inline=True)
def _shares_at(pricer: _RunningSum, weight: float, amount: float) -> float:
    """How many shares of this weight an amount buys, or 0 if the closed form is not accurate."""
    price, exponent = weight / pricer.total, amount / pricer.liquidity
    if price < _SMALLEST_PRICE or exponent > _LARGEST_EXPONENT:
        return 0.0
    return pricer.liquidity * math.log1p(math.expm1(exponent) / price)


@kernel(inline=True)
def _weight_of(pricer: _RunningSum, start: int, stop: int) -> float:
    return total_of(window(pricer.weights, start, stop - start))


@kernel
def _reweigh(pricer: _RunningSum, start: int, stop: int) -> float:
    """Work out these weights again, and return their sum."""
    count, liquidity = stop - start, pricer.liquidity
    base, sold = window(pricer.base, start, count), window(pricer.sold, start, count)
    residue, weights = window(pricer.residue, start, count), window(pricer.weights, start, count)
    top_base, top_sold, top_residue = pricer.top_base, pricer.top_sold, pricer.top_residue
    for index in range(count):
        apart = (base[index] - top_base) + (sold[index] - top_sold) + (residue[index] - top_residue)
        weights[index] = exponential(min(apart / liquidity, _LARGEST_EXPONENT))
    return total_of(weights)


class LogSumExp(Potential):
    shortcuts = _RunningSum

    @kernel
    def evaluate(self, point: Vector, prices: Vector) -> float:
        return softmax(point, prices)
