"""`Seat`: carries out the orders of one trader in Python, and reads the books for it."""

import math
from collections import defaultdict
from collections.abc import Hashable
from numbers import Number
from typing import Any

import numpy as np

from marketmix._arrays import Floats, Vector
from marketmix._books.book import BUNDLE
from marketmix._books.fill import FILLED, NOT_FINITE, OVER_BUDGET, TOO_LARGE, fill
from marketmix._books.posting import withdraw
from marketmix._books.queues import BIDS, NO_ORDER, OFFERS
from marketmix._compiled import kernel, unchecked
from marketmix._contracts.amounts import per_outcome
from marketmix._contracts.orders import (
    Cancel,
    Depth,
    LastOrder,
    Limit,
    Receipt,
    RestingFill,
    RestingOrder,
)
from marketmix._contracts.space import Space
from marketmix._contracts.strategy import Strategy, trade, trade_within
from marketmix._convex.bundle import hold_shares
from marketmix._errors import MarketmixError

# One step of an order, once it is checked. A bundle is an array, and an outcome is its position.
Part = Floats | Limit | Cancel | None

_PRICE_DECIMALS = 12  # to which orders are matched
_REASONS = {
    OVER_BUDGET: "The trader cannot afford it: in some outcome it would owe more than it has, "
    "if its resting orders were filled too.",
    TOO_LARGE: "It is so large that rounding would change what the account is worth.",
    NOT_FINITE: "The maker gives it no finite cost.",
}
_NO_ORDERS = Depth((), ())


class Waiting(Strategy):
    """The strategy of a trader in Python. The loop stops at its turn, and a `Seat` acts for it."""

    def __init__(self, size: int, **fields: object) -> None:
        super().__init__(size, waits=True, **fields)

    @kernel
    def act(self) -> None:
        pass


class Seat:
    """One account of a simulation, as a trader in Python uses it. It cannot reach the truth."""

    def __init__(self, name: Hashable, strategy: Strategy, space: Space) -> None:
        self.name, self.strategy, self.space = name, strategy, space
        self.market, self.book = strategy.market, strategy.market.book
        self.account, self.fee = strategy.account, self.book.fee
        self.turns = 0  # how many have ended, by which a `Turn` knows that it is over
        self.begin_run()

    def begin_run(self) -> None:
        self.turns += 1
        self.memory: dict[Any, Any] = {}
        self.has_lent_path = False
        self._receipts: tuple[Receipt, ...] = ()
        self._unfilled: dict[int, float] = {}  # each order's shares when the trader was last told

    def look(self) -> tuple[Floats, int]:
        """The prices, belief, signal, position, cash and progress in one row, and a random seed."""
        seen = np.empty(4 * self.space.width + 2)
        return seen, unchecked(_look)(self.strategy, seen)

    def last_order(self) -> LastOrder:
        """What has happened since this was last asked, which is once a turn."""
        orders, fills = self.book.orders, []
        for number, before in list(self._unfilled.items()):
            left = self._unfilled[number] = orders.remaining.item(number)
            if left < before:
                fills.append(RestingFill(*self._describe(number, before - left)))
            if not orders.is_resting.item(number):
                del self._unfilled[number]
        return LastOrder(self._receipts, tuple(fills))

    def resting_orders(self) -> tuple[RestingOrder, ...]:
        return tuple(RestingOrder(*self._describe(*each)) for each in self._unfilled.items())

    def depths(self) -> dict[Hashable, Depth]:
        orders, labels = self.book.orders, self.space.outcomes
        depths = dict.fromkeys(labels, _NO_ORDERS)
        for outcome in orders.listed[: orders.listed_count].tolist():
            bids, offers = self._levels(2 * outcome + BIDS), self._levels(2 * outcome + OFFERS)
            depths[labels[outcome]] = Depth(bids[::-1], offers)
            if orders.is_folded:
                depths[labels[1]] = Depth(_mirrored(offers), _mirrored(bids[::-1]))
        return depths

    def can_afford(self, bundle: Floats) -> bool:
        return unchecked(_is_affordable)(self.strategy, bundle)

    def read(self, order: Any) -> list[Part]:
        """An order's parts. All are checked before any is done, so a mistake changes nothing."""
        if order is None:
            return []
        if isinstance(order, list | tuple) and not any(map(_is_scalar, order)):
            return [self._read_part(part) for part in order]
        return [self._read_part(order)]

    def carry_out(self, parts: list[Part]) -> tuple[Receipt, ...]:
        """Do each part in order, and end the turn."""
        self.turns += 1
        self._receipts = tuple(map(self._carry_out_part, parts))
        return self._receipts

    def _read_part(self, part: Any) -> Part:
        if isinstance(part, Limit):
            return Limit(int(self.space.encode(part.outcome)), part.shares, part.price)
        if isinstance(part, Cancel):
            if part.order is not None and not self._has_placed(part.order):
                raise MarketmixError(f"{self.name} has placed no order with the id {part.order}.")
            return part
        return None if part is None else per_outcome(part, f"order of {self.name}", self.space)

    def _has_placed(self, number: int) -> bool:
        is_in_use = self.market.first_order <= number < self.market.next_order
        return is_in_use and self.book.orders.accounts.item(number) == self.account

    def _carry_out_part(self, part: Part) -> Receipt:
        if isinstance(part, np.ndarray):
            status, cost, paid = unchecked(_trade_bundle)(self.strategy, part)
            if status != FILLED:
                return self._refuse(_REASONS[status], np.zeros(len(part)))
            return Receipt(part, cost, paid)
        if isinstance(part, Limit):
            return self._place(part)
        if part is not None:
            if part.order is not None and not self.book.orders.is_resting.item(part.order):
                return self._refuse(f"Order {part.order} no longer rests.")
            for number in self._unfilled if part.order is None else [part.order]:
                unchecked(withdraw)(self.book, number)
        return Receipt()

    def _place(self, limit: Limit) -> Receipt:
        orders, number = self.book.orders, self.market.next_order
        orders.make_room(number)
        terms: Any = limit.outcome, limit.shares, limit.price
        status, traded, cost, paid = unchecked(trade_within)(self.strategy, number, *terms)
        if status != FILLED:
            return self._refuse(_REASONS[status])
        self.market.next_order = number + 1
        if not orders.is_resting.item(number):
            return Receipt(traded, cost, paid)
        self._unfilled[number] = orders.remaining.item(number)
        return Receipt(traded + 0.0, cost, paid, resting=number)

    def _refuse(self, reason: str, shares: Any = 0.0) -> Receipt:
        self.strategy.refusals += 1
        return Receipt(shares, refused=reason)

    def _describe(self, number: int, shares: float) -> tuple[int, Hashable, float, float]:
        """An order's id, outcome and price, with some of its shares given its sign."""
        orders = self.book.orders
        outcome = self.space.outcomes[orders.outcomes.item(number)]
        signed = math.copysign(shares, orders.shares.item(number))
        return number, outcome, signed, orders.limits.item(number)

    def _levels(self, queue: int) -> tuple[tuple[float, float], ...]:
        """The shares at each price in a queue, from the lowest price up."""
        orders, unread = self.book.orders, [self.book.orders.heads.item(queue)]
        levels: dict[float, list[float]] = defaultdict(list)
        while unread:
            if (number := unread.pop()) != NO_ORDER:
                price = round(orders.prices.item(number), _PRICE_DECIMALS)
                levels[price].append(orders.remaining.item(number))
                unread += orders.left.item(number), orders.right.item(number)
        return tuple((price, math.fsum(levels[price])) for price in sorted(levels))


def _is_scalar(item: Any) -> bool:
    """Whether an item makes its list a bundle, and not a list of parts."""
    return isinstance(item, Number | str) or getattr(item, "ndim", None) == 0


def _mirrored(levels: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    return tuple((round(1 - price, _PRICE_DECIMALS), shares) for price, shares in levels)


@kernel
def _look(strategy: Strategy, seen: Vector) -> int:
    market, book, size = strategy.market, strategy.market.book, len(strategy.belief)
    for index in range(size):
        seen[index] = book.pricer.price(index)
        seen[size + index] = strategy.belief[index]
        seen[2 * size + index] = strategy.signal[index]
        seen[3 * size + index] = book.positions[strategy.account, index]
    seen[4 * size], seen[4 * size + 1] = book.cash[strategy.account], market.progress
    return market.random_state


@kernel
def _trade_bundle(strategy: Strategy, shares: Vector) -> tuple[int, float, float]:
    hold_shares(strategy.market.book.request, shares)
    if strategy.market.book.request.count == 0:
        return FILLED, 0.0, 0.0
    return trade(strategy, BUNDLE, 1.0)


@kernel
def _is_affordable(strategy: Strategy, shares: Vector) -> bool:
    book = strategy.market.book
    hold_shares(book.request, shares)
    if book.request.count == 0:
        return True
    return fill(book, strategy.account, BUNDLE, 1.0, 0.0, math.inf, False)[0] == FILLED
