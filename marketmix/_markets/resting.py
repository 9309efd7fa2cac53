"""`RestingOrders`: the orders that wait in a market for their price."""

import math
import reprlib
from collections.abc import Hashable
from numbers import Real
from typing import Any

import attrs
import numpy as np

from marketmix._books.fill import NO_ROOM, OVER_BUDGET
from marketmix._books.placing import place_order
from marketmix._books.posting import withdraw
from marketmix._compiled import unchecked
from marketmix._contracts.amounts import positive
from marketmix._contracts.labels import plain_label
from marketmix._contracts.space import LARGEST_VALUE
from marketmix._errors import MarketmixError
from marketmix._locking import synchronised
from marketmix._markets.execution import Execution

# Orders are matched to 12 decimals, so a price must be well clear of 0 and 1.
_LEAST_PRICE = 1e-9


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
    _market: Execution = attrs.field(eq=False)

    @property
    def filled(self) -> float:
        """The shares that have been traded, with the sign of the order."""
        with self._market._lock:
            left = self._market._book.orders.remaining.item(self.number)
        return self.shares - math.copysign(left, self.shares)

    @property
    def remaining(self) -> float:
        """The shares that still rest, with the sign of the order; 0 once filled or cancelled."""
        with self._market._lock:
            orders = self._market._book.orders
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


class RestingOrders(Execution):
    @property
    @synchronised
    def orders(self) -> list[Order]:
        """The orders that are resting, oldest first."""
        traders, numbers = self._traders, np.flatnonzero(self._book.orders.is_resting)
        return [self._order(number, traders) for number in numbers.tolist()]

    @synchronised
    def place(self, outcome: Any, shares: float, price: float, *, trader: Hashable = None) -> Order:
        """Place a limit order, and return the `Order`.

        Whatever can trade at the price or better does so at once. The rest waits, and is filled at
        exactly that price when a later trade reaches it.

        Parameters
        ----------
        outcome
            The label of one outcome.
        shares
            How many shares to buy, or if negative to sell.
        price
            The most to pay for a share, or the least to receive, fees included.
        trader
            Who trades. A budget must cover the order, and stays tied up while it rests.
        """
        is_number = isinstance(shares, Real) and not isinstance(shares, bool)
        if not (is_number and 0 < abs(shares) < LARGEST_VALUE):
            raise MarketmixError(
                f"shares must be a finite number other than 0, not {reprlib.repr(shares)}."
            )
        shares, price = float(shares), positive(price, "price", below=1)
        if not _LEAST_PRICE <= price <= 1 - _LEAST_PRICE:
            raise MarketmixError(f"An order's price must be {_LEAST_PRICE:g} or more from 0 and 1.")
        if (position := self._locate(outcome)) < 0:
            raise MarketmixError(
                f"An order rests on one outcome, and {reprlib.repr(outcome)} holds several. "
                "To trade an event up to a price, use trade_to."
            )
        self._require_live(position, outcome)
        book = self._book
        book.orders.make_room(number := book.orders.placed + 1)

        def place(account: int) -> None:
            arguments = book, number, account, position, shares, price, True
            while (result := unchecked(place_order)(*arguments)[0]) == NO_ROOM:
                self._make_room(position)
            if result:
                raise self._refusal(result, trader, shares * price * (result == OVER_BUDGET), 0.0)

        self._with_names(trader, None, place)
        return Order(
            number, plain_label(trader), self._outcomes.decode(position), shares, price, self
        )

    @synchronised
    def cancel(self, order: Order | int) -> None:
        """Withdraw what remains of a resting order, and free the budget that covered it.

        Parameters
        ----------
        order
            An `Order` of this market, or its number.
        """
        orders, number = self._book.orders, order.number if isinstance(order, Order) else order
        is_known = type(number) in (int, np.int64) and 0 < int(number) <= orders.placed
        if is_known and isinstance(order, Order) and order._market is not self:
            is_known = order == self._order(order.number, self._traders)  # as after a `load`
        if not is_known:
            raise MarketmixError(f"This market has no such order: {reprlib.repr(order)}.")
        if not orders.is_resting[number]:
            ending = "cancelled" if orders.remaining[number] else "filled"
            raise MarketmixError(f"Order {number} is already {ending}.")
        withdraw(self._book, int(number))

    def _order(self, number: int, traders: tuple[Hashable, ...]) -> Order:
        orders = self._book.orders
        outcome = self._outcomes.decode(orders.outcomes[number])
        stated = orders.shares.item(number), orders.limits.item(number)
        return Order(number, traders[orders.accounts[number]], outcome, *stated, self)
