"""Limit orders, which rest in a market until a trade reaches their price."""

import math
import reprlib
from collections.abc import Hashable
from typing import Any, Protocol

import attrs
import numpy as np

from marketmix._arrays import Array
from marketmix._books.fill import NO_ROOM, OVER_BUDGET
from marketmix._books.placing import fill_crossed, place_order
from marketmix._books.posting import withdraw
from marketmix._compiled import unchecked
from marketmix._contracts.labels import plain_label
from marketmix._contracts.orders import order_price, order_shares
from marketmix._errors import MarketmixError
from marketmix._markets import execution
from marketmix._markets.state import MarketState


class _Market(Protocol):
    """What an `Order` needs of its market, to read how much of it has been filled."""

    _lock: Any
    _state: MarketState


@attrs.frozen(repr=False)
class Order:
    """A limit order, as `Market.place` returns it. It keeps up with its market.

    Attributes
    ----------
    number
        Its number in the market and in the ledger, counted from 1.
    trader, outcome, shares, price
        What was asked for. Negative shares sell.

    Examples
    --------
    The maker's price reaches 0.6 after 20 shares, and the next 10 come from the order.

    >>> import marketmix as mm
    >>> market = mm.Market(["yes", "no"], "quadratic", liquidity=100)
    >>> order = market.place("yes", shares=-50, price=0.6, trader="ann")
    >>> fill = market.buy("yes", 30)
    >>> order
    Order 1: 'ann' sells 50 of 'yes' at 0.6; 10 filled, 40 resting
    """

    number: int
    trader: Hashable
    outcome: Hashable
    shares: float
    price: float
    _market: _Market = attrs.field(eq=False)

    @property
    def filled(self) -> float:
        """The shares that have been traded, with the sign of the order."""
        with self._market._lock:
            left = self._market._state.book.orders.remaining.item(self.number)
        return self.shares - math.copysign(left, self.shares)

    @property
    def remaining(self) -> float:
        """The shares that still rest, with the sign of the order; 0 once filled or cancelled."""
        with self._market._lock:
            orders = self._market._state.book.orders
            left = orders.remaining.item(self.number) * orders.is_resting.item(self.number)
        return math.copysign(left, self.shares) + 0.0

    def __repr__(self) -> str:
        filled, remaining = abs(self.filled), abs(self.remaining)
        rest = f", {remaining:.6g} resting" if remaining else ", the rest cancelled"
        return (
            f"Order {self.number}: {self.trader!r} {'buys' if self.shares > 0 else 'sells'} "
            f"{abs(self.shares):.6g} of {self.outcome!r} at {self.price:.6g}; {filled:.6g} filled"
            + (rest if filled < abs(self.shares) else "")
        )


def place(market: _Market, trader: Hashable, outcome: Any, shares: Any, price: Any) -> Order:
    state, book = market._state, market._state.book
    shares, price = order_shares(shares), order_price(price)
    request = execution.locate(state, outcome)
    if request.security is not None:
        raise MarketmixError(
            f"An order rests on one outcome, and {reprlib.repr(outcome)} holds several. "
            "To trade an event up to a price, use trade_to."
        )
    execution.require_live(state, request)
    state.accounts.admit(trader)
    position, number = request.number, book.orders.placed + 1
    book.orders.make_room(number)

    def submit(account: int) -> None:
        arguments = book, number, account, position, shares, price, True
        while (result := unchecked(place_order)(*arguments)[0]) == NO_ROOM:
            execution.make_room(state, position)
        if result:
            paid = shares * price if result == OVER_BUDGET else 0.0
            raise execution.refusal(state, result, trader, paid, 0.0)

    execution.register_and_trade(state, trader, None, submit)
    label = state.outcomes.decode(position)
    return Order(number, plain_label(trader), label, shares, price, market)


def cancel(market: _Market, order: Order | int) -> None:
    book = market._state.book
    number = order.number if isinstance(order, Order) else order
    is_known = type(number) in (int, np.int64) and 0 < int(number) <= book.orders.placed
    if is_known and isinstance(order, Order) and order._market is not market:
        # It may be from before the market was saved and loaded, or copied.
        is_known = [order] == _by_number(market, [order.number])
    if not is_known:
        raise MarketmixError(f"This market has no such order: {reprlib.repr(order)}.")
    if not book.orders.is_resting[number]:
        ending = "cancelled" if book.orders.remaining[number] else "filled"
        raise MarketmixError(f"Order {number} is already {ending}.")
    withdraw(book, int(number))


def cancel_on(state: MarketState, is_chosen: Array) -> None:
    """Cancel the resting orders on a mask of outcomes."""
    orders = state.book.orders
    for order in np.flatnonzero(orders.is_resting & is_chosen[orders.outcomes]).tolist():
        withdraw(state.book, order)


def fill_reached(state: MarketState) -> None:
    """Fill the resting orders that the maker's prices have reached without a trade."""
    book = state.book
    if book.orders.count and not book.is_closed:
        state.journal.make_room(book.orders.count + 2)
        fill_crossed(book)


def resting(market: _Market) -> list[Order]:
    return _by_number(market, np.flatnonzero(market._state.book.orders.is_resting).tolist())


def _by_number(market: _Market, numbers: list[int]) -> list[Order]:
    state = market._state
    orders, traders = state.book.orders, list(state.accounts.numbers)
    return [
        Order(
            number,
            traders[orders.accounts[number]],
            state.outcomes.decode(orders.outcomes[number]),
            orders.shares.item(number),
            orders.limits.item(number),
            market,
        )
        for number in numbers
    ]
