"""A potential at a market's own state and scale: C(q) = b·Φ*(q/b)."""

import math

import numpy as np

from marketmix._arrays import Vector
from marketmix._compiled import Struct, kernel
from marketmix._convex.potential import Potential, shares_costing
from marketmix._convex.roots import MOST_STEPS, next_guess, secant
from marketmix._errors import ConvergenceError

# Numbers that differ by this share are the same number, rounded twice.
_ROUNDING = 4e-16
# A price is reached when its log-odds miss by this share of the move, or of 1 if that is less.
_ODDS_TOLERANCE = 1e-12


class Pricer(Struct):
    """Prices and costs at q = base + sold. Keeping the two apart lets a tiny sale register.

    Its methods trade one security by the general route. A potential may name a subclass with
    `shortcuts` for them, which falls back on the functions below when it cannot be accurate.
    """

    potential: Potential
    liquidity: float
    base: Vector  # minus infinity marks a retired security
    sold: Vector
    least_shares: float  # no coordinate of q may fall below this
    sums_to_one: bool  # true of a conjugate: adding a constant to q then changes no price
    price_after: float  # the security's price after the trade last passed to `cost_of`
    # What `refresh` found, unless `is_stale`.
    is_stale: bool
    point: Vector
    prices: Vector
    level: float
    # Workspace.
    bundle: Vector
    direction: Vector
    nothing: Vector

    def __init__(self, base: Vector, **fields: object) -> None:
        super().__init__(base=base, is_stale=True, **fields)
        self.sold, self.point, self.prices = np.zeros((3, len(base)))
        self.bundle, self.direction, self.nothing = np.zeros((3, len(base)))

    @kernel
    def note_change(self, outcome: int) -> None:
        """Take note that q has changed in this coordinate, or if it is negative, in any."""
        self.is_stale = True

    @kernel
    def price(self, outcome: int) -> float:
        refresh(self)
        return float(self.prices[outcome])

    @kernel
    def cost_of(self, outcome: int, shares: float) -> float:
        return cost_of_one(self, outcome, shares)

    @kernel
    def shares_for(self, outcome: int, amount: float) -> float:
        return shares_for_event(self, only(self.direction, outcome), amount)

    @kernel
    def shares_to(self, outcome: int, price: float) -> float:
        return shares_to_price(self, only(self.direction, outcome), price)


@kernel
def leader(pricer: Pricer) -> int:
    """The coordinate in which q is largest."""
    base, sold, top = pricer.base, pricer.sold, 0
    for index in range(len(base)):
        if base[index] + sold[index] > base[top] + sold[top]:
            top = index
    return top


@kernel
def refresh(pricer: Pricer) -> None:
    """Bring `point`, `prices` and `level` up to date."""
    if pricer.is_stale:
        base, sold, point, top = pricer.base, pricer.sold, pricer.point, leader(pricer)
        top_base, top_sold = (base[top], sold[top]) if pricer.sums_to_one else (0.0, 0.0)
        for index in range(len(point)):
            point[index] = ((base[index] - top_base) + (sold[index] - top_sold)) / pricer.liquidity
        pricer.level = pricer.potential.evaluate(point, pricer.prices)
        pricer.is_stale = False


@kernel
def only(direction: Vector, outcome: int) -> Vector:
    """Write, and return, the event that holds just this outcome."""
    for index in range(len(direction)):
        direction[index] = index == outcome
    return direction


@kernel
def bundle_cost(pricer: Pricer, bundle: Vector, multiple: float) -> float:
    """C(q + multiple·bundle) − C(q)."""
    refresh(pricer)
    scaled, liquidity = pricer.bundle, pricer.liquidity
    for index in range(len(scaled)):
        scaled[index] = multiple * bundle[index] / liquidity
    return liquidity * pricer.potential.cost(pricer.point, pricer.prices, pricer.level, scaled)


@kernel
def cost_of_one(pricer: Pricer, outcome: int, shares: float) -> float:
    """The cost of shares in one security."""
    cost = bundle_cost(pricer, only(pricer.direction, outcome), shares)
    pricer.price_after = pricer.potential.after[outcome]
    return cost


@kernel
def shares_for_event(pricer: Pricer, event: Vector, amount: float) -> float:
    """How many shares of an event, given as zeros and ones, a positive amount buys."""
    refresh(pricer)
    spent, point, prices = amount / pricer.liquidity, pricer.point, pricer.prices
    guess = min(spent / _split(pricer, prices, event)[0], spent + 1)
    return pricer.liquidity * shares_costing(
        pricer.potential, point, prices, pricer.level, pricer.nothing, event, spent, guess
    )


@kernel
def shares_to_price(pricer: Pricer, event: Vector, price: float) -> float:
    """The signed shares that move an event to a price, or that reach `least_shares` on the way."""
    refresh(pricer)
    point, trial, trial_prices = pricer.point, pricer.bundle, pricer.potential.after
    lowest = -math.inf
    for index in range(len(point)):
        if event[index] and point[index] > -math.inf:
            lowest = max(lowest, pricer.least_shares / pricer.liquidity - point[index])
    guess, low, high, slope = 0.0, -math.inf, math.inf, 1.0
    excess = _odds_excess(pricer, pricer.prices, event, price)
    tolerance = _ROUNDING + _ODDS_TOLERANCE * min(abs(excess), 1.0)
    for step in range(MOST_STEPS):
        if abs(excess) <= tolerance:
            return pricer.liquidity * guess
        previous, previous_excess = guess, excess
        guess, low, high = next_guess(guess, excess, slope, low, high, step)
        guess = max(guess, lowest)
        if not math.isfinite(guess):
            break
        if abs(guess - previous) <= _ROUNDING * abs(guess):
            return pricer.liquidity * guess
        for index in range(len(point)):
            trial[index] = point[index] + guess * event[index]
        pricer.potential.evaluate(trial, trial_prices)
        excess = _odds_excess(pricer, trial_prices, event, price)
        slope = secant(excess - previous_excess, guess - previous)
    raise ConvergenceError("No number of shares moves the price to the one asked for.")


@kernel
def _split(pricer: Pricer, prices: Vector, event: Vector) -> tuple[float, float]:
    """An event's price, and 1 less that price, to full precision where the rest add up to it."""
    inside, outside = 0.0, 0.0
    for index in range(len(prices)):
        inside += prices[index] * event[index]
        outside += prices[index] * (1 - event[index])
    return inside, outside if pricer.sums_to_one else max(1 - inside, 0.0)


@kernel
def _odds_excess(pricer: Pricer, prices: Vector, event: Vector, price: float) -> float:
    inside, outside = _split(pricer, prices, event)
    return math.log(inside / price * ((1 - price) / outside))
