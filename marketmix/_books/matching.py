"""Which resting orders a trade fills.

A taker's bundle r gets the best price that the maker and the orders offer together. With x the
shares that orders buy, each at its own limit, that is

    the least, over x, of  C(q + r + x) − C(q) − Σ limit·x.

At the least, no order is left that could trade. With one outcome's orders this is the familiar
rule: trade with the maker until its price reaches the best order, then with that order, and so on.
The sum is convex in x, so it is lowered one outcome at a time until nothing moves.
"""

import math

import numpy as np

from marketmix._arrays import Integers, Vector
from marketmix._books.queues import BIDS, NO_ORDER, OFFERS, Queues, next_in_queue
from marketmix._compiled import Struct, kernel
from marketmix._convex.pricer import Pricer, invalidate, markup, refresh
from marketmix._convex.roots import MOST_STEPS, next_guess, secant
from marketmix._convex.vectors import largest, smallest
from marketmix._errors import ConvergenceError

# Prices this close are equal.
PRICE_TOLERANCE = 1e-12
# Shares below this part of the liquidity move no price by more than that, and are not left over.
_DUST = 2e-12
# A pass that moves less than this part of the liquidity is following noise in the prices.
_EXACTLY_SETTLED, _ROUGHLY_SETTLED = 1e-11, 1e-8
# An order this near the maker's price is taken to hold it there. A wrong guess only wastes a step.
_HELD = 1e-9
# A search for a price ends within this of it, or when its steps are this part of their sum.
_ROUNDING = 1e-15
# Past this many times the liquidity, a trade's effect on prices has too few digits to go by.
_LARGEST_EXPONENT = 100.0
# Besides those that finish an order. Where many orders tie, the last digits can take for ever.
_MOST_EXACT_PASSES, _MOST_PASSES = 1000, 10_000


class Matcher(Struct):
    """Works out the fills on a copy of the maker, and changes neither it nor the orders."""

    orders: Queues
    pricer: Pricer
    trial: Pricer  # the maker with the shares r + x sold
    origin: Vector  # its q before that
    incoming: int  # an order that is being placed, or NO_ORDER
    # For each queue: the order that is being filled, how far, and the last that was filled whole.
    current: Integers
    taken: Vector
    finished: Integers
    # The outcomes that move together, and the queue in which each moves.
    moving: Integers
    is_moving: Integers
    has_moved: Integers  # in this pass
    # How far the logarithm of every price can fall and rise before an order is reached.
    room_below: float
    room_above: float
    next_room_below: float
    next_room_above: float

    def __init__(self, orders: Queues, pricer: Pricer) -> None:
        size = len(pricer.base)
        kept = ("potential", "liquidity", "sums_to_one", "never_short")
        trial = type(pricer)(np.zeros(size), **{name: getattr(pricer, name) for name in kept})
        super().__init__(orders=orders, pricer=pricer, trial=trial, origin=np.zeros(size))
        self.current, self.finished = np.zeros((2, 2 * size), np.int64)
        self.moving, self.is_moving, self.has_moved = np.zeros((3, size), np.int64)
        self.taken = np.zeros(2 * size)

    @kernel(deferred=True)
    def may_reach(self, outcome: int, shares: float, cost: float) -> bool:
        """Whether an order may trade after the trade in one outcome that was just costed."""
        pricer, orders = self.pricer, self.orders
        self.next_room_below = self.next_room_above = 0.0
        if not (pricer.sums_to_one and abs(shares) < _LARGEST_EXPONENT * pricer.liquidity):
            return True
        shift = -cost / pricer.liquidity
        below, above, count = self.room_below + shift, self.room_above - shift, 1
        if not (pricer.is_proportional and below > 0 and above > 0):
            below, above, count = math.inf, math.inf, orders.listed_count + 1
        for nth in range(count):
            listed = orders.listed[nth - 1] if nth else outcome
            price = pricer.potential.after[listed]
            if pricer.is_proportional:
                own = shares / pricer.liquidity if listed == outcome else 0.0
                price = pricer.price(listed) * math.exp(own + shift)
            bid, offer = best_prices(orders, listed)
            if not bid - PRICE_TOLERANCE <= price <= offer + PRICE_TOLERANCE:
                return True
            if pricer.is_proportional:
                below = min(below, math.log(price / bid) if bid > 0 else math.inf)
                above = min(above, math.log(offer / price))
        self.next_room_below, self.next_room_above = below, above
        return False

    @kernel(deferred=True)
    def match(self, bundle: Vector, incoming: int) -> None:
        """Find the fills that go with a taker's bundle, or with an incoming order."""
        orders, trial = self.orders, self.trial
        _start(self, bundle, incoming)
        settled = _EXACTLY_SETTLED if trial.potential.is_exact else _ROUGHLY_SETTLED
        for passes in range(_MOST_PASSES + 4 * orders.count):
            moved = 0.0
            if passes == _MOST_EXACT_PASSES + 4 * orders.count:
                settled = _ROUGHLY_SETTLED
            for nth in range(orders.listed_count):
                outcome = orders.listed[nth]
                alone = _move_alone(self, outcome, 1.0) or _move_alone(self, outcome, -1.0)
                self.has_moved[outcome] = alone > 0
                moved = max(moved, alone)
            if orders.listed_count > 1:
                moved = max(max(moved, _move_together(self, 1.0)), _move_together(self, -1.0))
                if trial.never_short:
                    moved = max(moved, _buy_most_sold(self))
            size = max(largest(trial.sold), -smallest(trial.sold))
            if moved <= settled * trial.liquidity + 10 * _ROUNDING * size:
                return
        raise ConvergenceError("The resting orders could not be matched with the maker's prices.")


@kernel(inline=True)
def best_prices(orders: Queues, outcome: int) -> tuple[float, float]:
    """The highest bid and the lowest offer; 0 and infinity if there are none."""
    bid, offer = orders.heads[2 * outcome + BIDS], orders.heads[2 * outcome + OFFERS]
    return (
        float(orders.prices[bid]) if bid != NO_ORDER else 0.0,
        float(orders.prices[offer]) if offer != NO_ORDER else math.inf,
    )


@kernel
def _start(matcher: Matcher, bundle: Vector, incoming: int) -> None:
    orders, pricer, trial = matcher.orders, matcher.pricer, matcher.trial
    refresh(pricer)
    matcher.incoming, trial.liquidity = incoming, pricer.liquidity
    matcher.next_room_below = matcher.next_room_above = 0.0
    # A taker's complete sets go to a maker that is never short as they are.
    sets = max(smallest(bundle), 0.0) if pricer.never_short else 0.0
    for index in range(len(bundle)):
        trial.base[index] = matcher.origin[index] = pricer.point[index] * pricer.liquidity + sets
        trial.sold[index], matcher.is_moving[index] = bundle[index], False
    _add_complete_sets(matcher)
    invalidate(trial)
    for nth in range(2 * orders.listed_count):
        queue = 2 * orders.listed[nth // 2] + nth % 2
        matcher.current[queue], matcher.finished[queue] = orders.heads[queue], NO_ORDER
        matcher.taken[queue] = 0.0
    if incoming == NO_ORDER:
        return
    # An order that can trade is ahead of its whole queue, and first meets those that it crosses.
    queue = orders.queues[incoming]
    orders.left[incoming], orders.right[incoming] = orders.heads[queue], NO_ORDER
    matcher.current[queue], opposite = incoming, queue ^ 1
    while matcher.current[queue] == incoming and matcher.current[opposite] != NO_ORDER:
        gap = orders.prices[incoming] - orders.prices[matcher.current[opposite]]
        if (gap if queue % 2 == BIDS else -gap) < -PRICE_TOLERANCE:
            break
        shares = min(_unfilled(matcher, queue), _unfilled(matcher, opposite))
        _take(matcher, queue, shares)
        _take(matcher, opposite, shares)


@kernel(inline=True)
def _unfilled(matcher: Matcher, queue: int) -> float:
    return float(matcher.orders.remaining[matcher.current[queue]] - matcher.taken[queue])


@kernel
def _take(matcher: Matcher, queue: int, shares: float) -> None:
    """Fill more of a queue, or if `shares` is negative less, within one order."""
    orders, order = matcher.orders, matcher.current[queue]
    dust = _DUST * matcher.trial.liquidity
    if shares < 0:
        if matcher.taken[queue] == 0:
            order = matcher.current[queue] = matcher.finished[queue]
            matcher.finished[queue] = orders.previous[order]
            matcher.taken[queue] = orders.remaining[order]
        left = matcher.taken[queue] + shares
        matcher.taken[queue] = left if left > dust else 0.0
    elif shares >= _unfilled(matcher, queue) - dust:
        orders.previous[order], matcher.finished[queue] = matcher.finished[queue], order
        matcher.current[queue], matcher.taken[queue] = next_in_queue(orders, order), 0.0
    else:
        matcher.taken[queue] += shares


@kernel
def _next_step(matcher: Matcher, outcome: int, sign: float) -> tuple[int, float, float]:
    """How orders would next buy (+1) or sell (−1) an outcome: a queue, a price and the most shares.

    They can fill an order, or take back a fill on the other side. If neither, the shares are 0.
    """
    orders = matcher.orders
    queue = 2 * outcome + (BIDS if sign > 0 else OFFERS)
    fresh, other = matcher.current[queue], queue ^ 1
    is_partial = matcher.taken[other] > 0
    filled = matcher.current[other] if is_partial else matcher.finished[other]
    if filled != NO_ORDER and (
        fresh == NO_ORDER or sign * (orders.prices[filled] - orders.prices[fresh]) > PRICE_TOLERANCE
    ):
        most = matcher.taken[other] if is_partial else orders.remaining[filled]
        return other, float(orders.prices[filled]), float(most)
    if fresh == NO_ORDER:
        return queue, 0.0, 0.0
    return queue, float(orders.prices[fresh]), _unfilled(matcher, queue)


@kernel(inline=True)
def _is_fill(queue: int, sign: float) -> bool:
    """Whether a step in this queue fills an order, and does not take a fill back."""
    return (queue % 2 == BIDS) == (sign > 0)


@kernel
def _move_alone(matcher: Matcher, outcome: int, sign: float) -> float:
    """Let an outcome's orders buy or sell while that pays. Returns how many shares they did."""
    moved = 0.0
    while True:
        queue, price, most = _next_step(matcher, outcome, sign)
        if most == 0:
            return moved
        matcher.moving[0] = queue
        shares = _advance(matcher, 1, sign, price, most, False)
        moved += shares
        if shares < most:
            return moved


@kernel
def _move_together(matcher: Matcher, sign: float) -> float:
    """Move, as one, the outcomes whose orders hold their prices.

    One by one they would only undo each other, ever more slowly. This also trades a complete set
    of orders whose prices sum to exactly 1.
    """
    orders, count, total, most, all_fill = matcher.orders, 0, 0.0, math.inf, True
    for nth in range(orders.listed_count):
        outcome = orders.listed[nth]
        queue, price, shares = _next_step(matcher, outcome, sign)
        is_held = abs(price - matcher.trial.price(outcome)) <= abs(markup(matcher.trial)) + _HELD
        if shares and (matcher.has_moved[outcome] or is_held):
            matcher.moving[count] = queue
            count, total, most = count + 1, total + price, min(most, shares)
            all_fill &= _is_fill(queue, sign)
    return _advance(matcher, count, sign, total, most, all_fill) if count > 1 else 0.0


@kernel
def _buy_most_sold(matcher: Matcher) -> float:
    """Buy, as one, the outcomes that tie for the largest sale to a maker that is never short.

    Together they spare it complete sets, and so cost less than any of them does alone.
    """
    orders, trial, count, total, most = matcher.orders, matcher.trial, 0, 0.0, math.inf
    tied = smallest(trial.sold) + _DUST * trial.liquidity
    for nth in range(orders.listed_count):
        if trial.sold[orders.listed[nth]] <= tied:
            matcher.moving[count], price, shares = _next_step(matcher, orders.listed[nth], 1.0)
            count, total, most = count + 1, total + price, min(most, shares)
    return _advance(matcher, count, 1.0, total, most, False) if count > 1 and most else 0.0


@kernel
def _advance(
    matcher: Matcher, count: int, sign: float, price: float, most: float, takes_ties: bool
) -> float:
    """Trade the `moving` outcomes until the maker's price for them is `price`, or by `most`."""
    liquidity = matcher.trial.liquidity
    excess = sign * (_price_after(matcher, count, sign, 0.0) - price)
    if excess > PRICE_TOLERANCE or not (takes_ties or excess < -PRICE_TOLERANCE):
        return 0.0
    shares = 0.0
    if excess >= -PRICE_TOLERANCE:
        tried = min(most, liquidity)  # a longer step there and back would lose digits
        if sign * (_price_after(matcher, count, sign, tried) - price) > PRICE_TOLERANCE:
            _price_after(matcher, count, sign, -tried)
            return 0.0
        _price_after(matcher, count, sign, most - tried)
        shares = most
    guess, low, high, slope = 0.0, 0.0, math.inf, max(price * (1 - price), -excess)
    for step in range(0 if shares else MOST_STEPS):
        previous, previous_excess = guess, excess
        guess, low, high = next_guess(guess, excess, slope, low, high, step)
        guess = min(guess, most / liquidity)
        reached = most if guess == most / liquidity else guess * liquidity
        excess = sign * (_price_after(matcher, count, sign, reached - shares) - price)
        shares, slope = reached, secant(excess - previous_excess, guess - previous)
        if abs(excess) <= _ROUNDING or abs(guess - previous) <= _ROUNDING * guess:
            break
    for nth in range(count):
        queue = matcher.moving[nth]
        _take(matcher, queue, shares if _is_fill(queue, sign) else -shares)
    return shares


@kernel
def _price_after(matcher: Matcher, count: int, sign: float, shares: float) -> float:
    """Buy or sell more of the `moving` outcomes, and return the price of the next share."""
    trial, total = matcher.trial, 0.0
    if shares:
        for nth in range(count):
            outcome = matcher.moving[nth] // 2
            trial.sold[outcome] += sign * shares
            trial.note_change(outcome, outcome + 1)
        _add_complete_sets(matcher)
    for nth in range(count):
        total += trial.price(matcher.moving[nth] // 2)
    return total - markup(trial) if _trades_sets(matcher, count, sign) else total


@kernel
def _add_complete_sets(matcher: Matcher) -> None:
    """For a maker that is never short, add the complete sets that make no sale negative."""
    trial = matcher.trial
    if trial.never_short:
        sets = -smallest(trial.sold)
        for index in range(len(trial.base)):
            trial.base[index] = matcher.origin[index] + sets
        invalidate(trial)


@kernel
def _trades_sets(matcher: Matcher, count: int, sign: float) -> bool:
    """Whether the next share changes how many complete sets are handed in."""
    trial, inside, outside = matcher.trial, math.inf, math.inf
    if not trial.never_short:
        return False
    for nth in range(count):
        matcher.is_moving[matcher.moving[nth] // 2] = True
    for index in range(len(trial.sold)):
        if matcher.is_moving[index]:
            inside, matcher.is_moving[index] = min(inside, trial.sold[index]), False
        else:
            outside = min(outside, trial.sold[index])
    return inside < outside - sign * _DUST / 10 * trial.liquidity
