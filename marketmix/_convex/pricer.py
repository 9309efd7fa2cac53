"""A potential at a market's own state and scale: C(q) = b·Φ*(q/b)."""

import math

import numpy as np

from marketmix._arrays import Vector
from marketmix._compiled import Struct, kernel
from marketmix._convex.bundle import Bundle, expand
from marketmix._convex.potential import Potential, shares_costing
from marketmix._convex.roots import MOST_STEPS, next_guess, secant
from marketmix._convex.vectors import smallest, total_of
from marketmix._errors import ConvergenceError

# Numbers that differ by this share are the same number, rounded twice.
_ROUNDING = 4e-16
# A price is reached when its log-odds miss by this share of the move, or of 1 if that is less.
_ODDS_TOLERANCE = 1e-12


class Pricer(Struct):
    """Prices and costs at q = base + sold + residue.

    The three parts are stored apart, so that a tiny sale is not rounded away when q is large.

    These methods work for any potential. A potential may name, as `shortcuts`, a subclass with
    faster ones, which falls back on the functions below when it cannot be accurate.
    """

    potential: Potential
    liquidity: float
    base: Vector  # minus infinity marks a retired security
    sold: Vector
    residue: Vector  # what rounding has taken from the other two
    sums_to_one: bool  # true of a conjugate: adding a constant to q then changes no price
    never_short: bool  # a sale buys the other outcomes and hands in complete sets, so q never falls
    is_proportional: bool  # a trade in one security scales all the other prices alike
    price_after: float  # what one more share would fetch or cost, after the last `cost_of`
    # What `refresh` found, unless `is_stale`.
    is_stale: bool
    point: Vector
    prices: Vector
    level: float
    # The same after the trade that was last costed, which spares `refresh` the work if it is made.
    next_point: Vector
    next_prices: Vector
    next_level: float
    # Workspace.
    scaled: Vector
    direction: Vector
    nothing: Vector  # always zeros: the bundle with no shares

    def __init__(self, base: Vector, **fields: object) -> None:
        super().__init__(base=base, is_stale=True, next_level=math.nan, **fields)
        self.sold, self.residue, self.point, self.prices = np.zeros((4, len(base)))
        self.next_point, self.next_prices = np.zeros((2, len(base)))
        self.scaled, self.direction, self.nothing = np.zeros((3, len(base)))

    @kernel
    def note_change(self, start: int, stop: int) -> None:
        """Take note that q has changed in these coordinates."""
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
        return shares_for_event(self, indicator(self.direction, outcome), amount)

    @kernel
    def shares_to(self, outcome: int, price: float) -> float:
        """The signed shares after which one more would cost, or fetch, this price."""
        if not self.never_short or price >= self.price(outcome):
            return shares_to_price(self, indicator(self.direction, outcome), price)
        if price >= self.price(outcome) - markup(self):  # between the bid and the offer
            return 0.0
        # A sale is a purchase of all the other outcomes.
        others = indicator(self.direction, outcome)
        for index in range(len(others)):
            others[index] = 1 - others[index]
        return -shares_to_price(self, others, 1 - price)

    @kernel(deferred=True)
    def cost_of_bundle(self, bundle: Bundle) -> float:
        return routed_cost(self, expand(bundle, self.direction))

    @kernel(deferred=True)
    def shares_of_event_for(self, event: Bundle, amount: float) -> float:
        """How many of an event, whose sizes are 1, a positive amount buys."""
        return shares_for_event(self, expand(event, self.direction), amount)


@kernel
def price_of(pricer: Pricer, outcome: int) -> float:
    """`Pricer.price`, as a function that Python can call without checks."""
    return pricer.price(outcome)


@kernel(inline=True)
def invalidate(pricer: Pricer) -> None:
    """Mark all cached prices as out of date, after any change to q or the liquidity."""
    pricer.note_change(0, len(pricer.base))


@kernel(inline=True)
def add_exactly(total: float, change: float) -> tuple[float, float]:
    """A rounded sum, and what it lacks of the true one (Knuth's two-sum)."""
    rounded = total + change
    taken = rounded - total
    return rounded, (total - (rounded - taken)) + (change - taken)


@kernel(inline=True)
def share_difference(pricer: Pricer, outcome: int, other: int) -> float:
    """How far q is higher in one coordinate than in another."""
    base, sold, residue = pricer.base, pricer.sold, pricer.residue
    apart = (base[outcome] - base[other]) + (sold[outcome] - sold[other])
    return float(apart + (residue[outcome] - residue[other]))


@kernel
def refresh(pricer: Pricer) -> None:
    """Bring `point`, `prices` and `level` up to date."""
    if pricer.is_stale:
        point, was_costed = pricer.point, not math.isnan(pricer.next_level)
        _write_point(pricer, pricer.nothing, point)
        for index in range(len(point)):
            was_costed &= point[index] == pricer.next_point[index]
        if was_costed:
            pricer.level = pricer.next_level
            for index in range(len(point)):
                pricer.prices[index] = pricer.next_prices[index]
        else:
            pricer.level = pricer.potential.evaluate(point, pricer.prices)
        pricer.is_stale = False


@kernel
def _write_point(pricer: Pricer, change: Vector, point: Vector) -> int:
    """Write q/b after a change, and return the position of its largest coordinate.

    If prices sum to 1, that coordinate is subtracted from all. No price changes, and the
    differences keep their digits however large q is.
    """
    base, sold, residue, top = pricer.base, pricer.sold, pricer.residue, 0
    highest = -math.inf
    for index in range(len(point)):
        if base[index] + (sold[index] + change[index]) > highest:
            top, highest = index, base[index] + (sold[index] + change[index])
    top_base = top_sold = top_residue = 0.0
    if pricer.sums_to_one:
        top_sold, lost = add_exactly(sold[top], change[top])
        top_base, top_residue = base[top], residue[top] + lost
    for index in range(len(point)):
        moved, lost = add_exactly(sold[index], change[index])
        apart = (base[index] - top_base) + (moved - top_sold)
        point[index] = (apart + ((residue[index] + lost) - top_residue)) / pricer.liquidity
    return top


@kernel
def markup(pricer: Pricer) -> float:
    """How much less than its price a share fetches, when a sale has to buy the other outcomes."""
    if not pricer.never_short:
        return 0.0
    refresh(pricer)
    return total_of(pricer.prices) - 1


@kernel
def indicator(direction: Vector, outcome: int) -> Vector:
    """Write, and return, 1 for this outcome and 0 for every other."""
    for index in range(len(direction)):
        direction[index] = index == outcome
    return direction


@kernel
def bundle_cost(pricer: Pricer, bundle: Vector) -> float:
    """C(q + bundle) − C(q). The prices that follow are left in the potential's `after`."""
    refresh(pricer)
    potential, scaled, liquidity = pricer.potential, pricer.scaled, pricer.liquidity
    for index in range(len(scaled)):
        scaled[index] = bundle[index] / liquidity
    if potential.has_own_cost or smallest(bundle) == -math.inf:
        return liquidity * potential.cost(pricer.point, pricer.prices, pricer.level, scaled)
    pricer.next_level = math.nan  # in case `evaluate` fails
    top = _write_point(pricer, bundle, pricer.next_point)
    level = potential.evaluate(pricer.next_point, pricer.next_prices)
    pricer.next_level = level
    for index in range(len(scaled)):
        potential.after[index] = pricer.next_prices[index]
    if pricer.sums_to_one:  # add back what `_write_point` subtracted
        level += pricer.point[top] + scaled[top]
    return liquidity * potential._cost_from_level(
        pricer.point, pricer.prices, pricer.level, scaled, level
    )


@kernel
def cost_with_sets(pricer: Pricer, bundle: Vector, sets: float) -> float:
    """What a bundle costs if it is bought with so many complete sets, which are then handed in."""
    for index in range(len(bundle)):
        pricer.direction[index] = bundle[index] + sets
    return bundle_cost(pricer, pricer.direction) - sets


@kernel
def routed_cost(pricer: Pricer, bundle: Vector) -> float:
    """What the maker charges for a bundle."""
    sets = max(-smallest(bundle), 0.0) if pricer.never_short else 0.0
    return cost_with_sets(pricer, bundle, sets)


@kernel
def cost_of_one(pricer: Pricer, outcome: int, shares: float) -> float:
    """What the maker charges for shares in one security."""
    bundle, after = indicator(pricer.direction, outcome), pricer.potential.after
    bundle[outcome] = shares
    cost = routed_cost(pricer, bundle)
    pricer.price_after = after[outcome]
    if pricer.never_short and shares < 0:
        pricer.price_after -= total_of(after[: len(bundle)]) - 1
    return cost


@kernel
def shares_for_event(pricer: Pricer, event: Vector, amount: float) -> float:
    """How many shares of an event, given as zeros and ones, a positive amount buys."""
    refresh(pricer)
    spent, point, prices = amount / pricer.liquidity, pricer.point, pricer.prices
    price, _ = _price_and_complement(pricer, prices, event)
    guess = min(spent / price, spent + 1)  # capped, because the price may be 0
    return pricer.liquidity * shares_costing(
        pricer.potential, point, prices, pricer.level, pricer.nothing, event, spent, guess
    )


@kernel
def shares_to_price(pricer: Pricer, event: Vector, price: float) -> float:
    """The signed change of q in an event that moves it to a price."""
    refresh(pricer)
    point, trial, trial_prices = pricer.point, pricer.scaled, pricer.potential.after
    guess, low, high, slope = 0.0, -math.inf, math.inf, 1.0
    excess = _log_odds_excess(pricer, pricer.prices, event, price)
    tolerance = _ROUNDING + _ODDS_TOLERANCE * min(abs(excess), 1.0)
    for step in range(MOST_STEPS):
        if abs(excess) <= tolerance:
            return pricer.liquidity * guess
        previous, previous_excess = guess, excess
        guess, low, high = next_guess(guess, excess, slope, low, high, step)
        if not math.isfinite(guess):
            break
        if abs(guess - previous) <= _ROUNDING * abs(guess):
            return pricer.liquidity * guess
        for index in range(len(point)):
            trial[index] = point[index] + guess * event[index]
        pricer.potential.evaluate(trial, trial_prices)
        excess = _log_odds_excess(pricer, trial_prices, event, price)
        slope = secant(excess - previous_excess, guess - previous)
    raise ConvergenceError("No number of shares moves the price to the one asked for.")


@kernel
def _price_and_complement(pricer: Pricer, prices: Vector, event: Vector) -> tuple[float, float]:
    """An event's price, and 1 less that price.

    If prices sum to 1, the second is the sum of the others, which keeps its digits when it is tiny.
    """
    inside, outside = 0.0, 0.0
    for index in range(len(prices)):
        inside += prices[index] * event[index]
        outside += prices[index] * (1 - event[index])
    return inside, outside if pricer.sums_to_one else max(1 - inside, 0.0)


@kernel
def _log_odds_excess(pricer: Pricer, prices: Vector, event: Vector, price: float) -> float:
    """The event's log-odds less those of `price`. It is nearer linear in q than the price is."""
    inside, outside = _price_and_complement(pricer, prices, event)
    return math.log(inside / price * ((1 - price) / outside))
