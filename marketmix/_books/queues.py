"""Resting orders, queued by price and then by time.

Each queue is a skew heap (Sleator and Tarjan 1986), so an order joins or leaves in logarithmic
time. Reading past an order sorts the heap that far, which changes no priority and needs no undoing.
"""

import numpy as np

from marketmix._arrays import Integers, Vector
from marketmix._compiled import Struct, kernel

NO_ORDER = 0  # orders are numbered from 1
BIDS, OFFERS = 0, 1  # outcome n has the queues 2n + BIDS and 2n + OFFERS
# Prices that agree to this many digits have the same priority, as 0.3 and 1 − 0.7 should.
_RANKS = 1e13
STATED = ("accounts", "outcomes", "shares", "limits", "remaining", "is_resting")
_DERIVED = ("queues", "prices", "times", "left", "right", "parents", "previous")


class Queues(Struct):
    """Every order that has been placed, and a queue of bids and one of offers for each outcome."""

    is_folded: bool  # with two outcomes, a bid for the second is queued as an offer of the first
    count: int  # how many orders rest
    clock: int
    placed: int  # the highest number in use
    # An entry for each order, as it was stated.
    accounts: Integers
    outcomes: Integers
    shares: Vector  # negative to sell
    limits: Vector  # the price of a share, fees included
    remaining: Vector  # not signed
    is_resting: Integers
    # And as it is queued.
    queues: Integers
    prices: Vector  # the maker's price for the queue's outcome at which it starts to trade
    times: Integers
    left: Integers
    right: Integers
    parents: Integers
    previous: Integers  # the order that the latest matching took just before it
    # An entry for each queue or outcome.
    heads: Integers
    listed: Integers  # the first `listed_count` hold every outcome that has had an order, rising
    listed_count: int
    is_listed: Integers

    def __init__(self, outcomes: int, is_folded: bool) -> None:
        super().__init__(is_folded=is_folded, heads=np.zeros(2 * outcomes, np.int64))
        self.listed, self.is_listed = np.zeros((2, outcomes), np.int64)
        for name in STATED + _DERIVED:
            is_real = name in ("shares", "limits", "remaining", "prices")
            setattr(self, name, np.zeros(2, float if is_real else np.int64))

    def make_room(self, order: int) -> None:
        """Make sure that an order of this number fits."""
        if order >= len(self.previous):  # which grows last
            for name in STATED + _DERIVED:
                held = getattr(self, name)
                setattr(self, name, np.pad(held, (0, 2 * order - len(held))))


@kernel
def write_order(
    orders: Queues, order: int, account: int, outcome: int, shares: float, limit: float, fee: float
) -> None:
    """Fill in an order that is not resting, and note that its outcome has orders."""
    orders.accounts[order], orders.outcomes[order] = account, outcome
    orders.shares[order], orders.limits[order], orders.remaining[order] = shares, limit, abs(shares)
    side, price = (BIDS, limit * (1 - fee)) if shares > 0 else (OFFERS, limit / (1 - fee))
    if orders.is_folded and outcome:
        outcome, side, price = 0, 1 - side, 1 - price
    orders.queues[order], orders.prices[order] = 2 * outcome + side, price
    if not orders.is_listed[outcome]:
        # Matching breaks ties by this list, so its order must not depend on orders that have gone.
        at = orders.listed_count
        while at and orders.listed[at - 1] > outcome:
            orders.listed[at] = orders.listed[at - 1]
            at -= 1
        orders.listed[at], orders.is_listed[outcome] = outcome, True
        orders.listed_count += 1


@kernel
def enqueue(orders: Queues, order: int) -> None:
    """Put an order behind all those of a price as good."""
    queue = orders.queues[order]
    orders.times[order], orders.is_resting[order] = orders.clock, True
    orders.left[order] = orders.right[order] = NO_ORDER
    orders.heads[queue] = _merge(orders, orders.heads[queue], order, NO_ORDER)
    orders.clock += 1
    orders.count += 1


@kernel
def dequeue(orders: Queues, order: int) -> None:
    parent = orders.parents[order]
    rest = _merge(orders, orders.left[order], orders.right[order], parent)
    if parent == NO_ORDER:
        orders.heads[orders.queues[order]] = rest
    elif orders.left[parent] == order:
        orders.left[parent] = rest
    else:
        orders.right[parent] = rest
    orders.is_resting[order] = False
    orders.count -= 1


@kernel
def next_in_queue(orders: Queues, order: int) -> int:
    """The next order in the queue, given that this one was reached from its head."""
    if orders.right[order] != NO_ORDER:
        orders.left[order] = _merge(orders, orders.left[order], orders.right[order], order)
        orders.right[order] = NO_ORDER
    return int(orders.left[order])


@kernel
def _merge(orders: Queues, one: int, other: int, parent: int) -> int:
    """Join two heaps under a parent, and return the first order of both."""
    top = last = NO_ORDER
    while one != NO_ORDER or other != NO_ORDER:
        if one == NO_ORDER or (other != NO_ORDER and _is_ahead(orders, other, one)):
            one, other = other, one
        if last == NO_ORDER:
            top, orders.parents[one] = one, parent
        else:
            orders.left[last], orders.parents[one] = one, last
        if other == NO_ORDER:
            break
        last, one = one, orders.right[one]
        orders.right[last] = orders.left[last]
    return top


@kernel(inline=True)
def _is_ahead(orders: Queues, order: int, other: int) -> bool:
    dearer = np.rint(orders.prices[order] * _RANKS) - np.rint(orders.prices[other] * _RANKS)
    if dearer == 0:
        return bool(orders.times[order] < orders.times[other])
    return bool((dearer > 0) == (orders.queues[order] % 2 == BIDS))
