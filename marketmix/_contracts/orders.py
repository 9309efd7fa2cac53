"""What a trader in Python may order, and what it is told of its orders and of the book."""

import reprlib
from collections.abc import Hashable
from numbers import Integral, Real
from typing import Any, NamedTuple

import attrs

from marketmix._contracts.amounts import positive
from marketmix._contracts.space import LARGEST_VALUE
from marketmix._errors import MarketmixError

# Orders are matched to 12 decimals, so a price must be well clear of 0 and 1.
_LEAST_PRICE = 1e-9


def order_shares(given: Any) -> float:
    """The signed shares of a limit order."""
    is_number = isinstance(given, Real) and not isinstance(given, bool)
    if not (is_number and 0 < abs(given) < LARGEST_VALUE):
        raise MarketmixError(
            f"shares must be a finite number other than 0, not {reprlib.repr(given)}."
        )
    return float(given)


def order_price(given: Any) -> float:
    """The price of a limit order."""
    price = positive(given, "price", below=1)
    if not _LEAST_PRICE <= price <= 1 - _LEAST_PRICE:
        raise MarketmixError(f"An order's price must be {_LEAST_PRICE:g} or more from 0 and 1.")
    return price


@attrs.frozen
class Limit:
    """A limit order in a simulation. It trades what it can at once, and the rest waits in the book.

    Parameters
    ----------
    outcome
        The outcome's label.
    shares
        How many shares to buy, or if negative to sell.
    price
        The worst price for a share, fees included.

    Examples
    --------
    The maker's price reaches 0.6 after 20 shares, and the other 30 rest.

    >>> import marketmix as mm
    >>> episode = mm.Episode({"makers": "quadratic", "liquidity": 100, "traders": []})
    >>> turn = episode.turn
    >>> (receipt,) = episode.act(Limit(0, shares=50, price=0.6))
    >>> round(receipt.shares, 6), round(episode.turn.orders[0].shares, 6)
    (20.0, 30.0)
    """

    outcome: Hashable
    shares: float = attrs.field(converter=order_shares)
    price: float = attrs.field(converter=order_price)


class RestingOrder(NamedTuple):
    """One of a trader's own orders in the book, as `Turn.orders` lists them.

    Attributes
    ----------
    id
        Its number, for `Cancel` and in the ledger.
    outcome, price
        As in its `Limit`.
    shares
        The signed shares that still rest.

    Examples
    --------
    >>> import marketmix as mm
    >>> episode = mm.Episode({"traders": []})
    >>> turn, receipts = episode.turn, episode.act(mm.Limit(0, 5, 0.4))
    >>> episode.turn.orders
    (RestingOrder(id=2, outcome=0, shares=5.0, price=0.4),)
    """

    id: int
    outcome: Hashable
    shares: float
    price: float


def _order_id(given: Any) -> int:
    number = given.id if isinstance(given, RestingOrder) else given
    if isinstance(number, bool) or not isinstance(number, Integral):
        raise MarketmixError(
            f"Cancel takes one of turn.orders or its id, not {reprlib.repr(given)}. "
            "Cancel() withdraws them all."
        )
    return int(number)


@attrs.frozen(init=False)
class Cancel:
    """Withdraws one of a trader's resting orders in a simulation, or all of them.

    Parameters
    ----------
    order
        One of `Turn.orders`, or its id. Leave it out to withdraw them all.

    Examples
    --------
    >>> import marketmix as mm
    >>> episode = mm.Episode({"traders": []})
    >>> turn, receipts = episode.turn, episode.act([Limit(0, 5, 0.4), Limit(0, 5, 0.3)])
    >>> receipts = episode.act(Cancel(episode.turn.orders[0]))
    >>> [order.price for order in episode.turn.orders]
    [0.3]
    """

    order: int | None

    # None is not the default, because it is the `resting` of an order that never rested.
    def __init__(self, order: Any = ...) -> None:
        object.__setattr__(self, "order", None if order is ... else _order_id(order))


class Receipt(NamedTuple):
    """What became of one part of an order, on the turn when it was given.

    Attributes
    ----------
    shares
        The signed shares that traded: an array for a bundle, and a number for any other part.
    cost, paid
        What they cost before fees, and with fees. Both are negative for a sale.
    resting
        The id under which the rest of a `Limit` went into the book, or None.
    refused
        Why nothing was done, or None if the part went through.

    Examples
    --------
    >>> import marketmix as mm
    >>> episode = mm.Episode({"makers": "quadratic", "liquidity": 100, "traders": []})
    >>> turn = episode.turn
    >>> small, large = episode.act([{0: 20}, {0: 1000}])
    >>> small.shares, round(small.cost, 6), large.shares, bool(large.refused)
    (array([20.,  0.]), 11.0, array([0., 0.]), True)
    """

    shares: Any = 0.0
    cost: float = 0.0
    paid: float = 0.0
    resting: int | None = None
    refused: str | None = None


class RestingFill(NamedTuple):
    """Shares of a trader's resting order that later trades took.

    Attributes
    ----------
    id, outcome, price
        Those of the order.
    shares
        The signed shares that traded. The trader paid `shares` times `price`, fees included.

    Examples
    --------
    >>> import marketmix as mm
    >>> episode = mm.Episode({"traders": []})
    >>> turn, receipts = episode.turn, episode.act([mm.Limit(0, 5, 0.49), {0: -50}])
    >>> episode.turn.last.fills
    (RestingFill(id=2, outcome=0, shares=5.0, price=0.49),)
    """

    id: int
    outcome: Hashable
    shares: float
    price: float


class LastOrder(NamedTuple):
    """What has become of a trader's orders since its last turn began. It is `Turn.last`.

    Attributes
    ----------
    parts
        A `Receipt` for each part of its last order, and none if it passed.
    fills
        A `RestingFill` for each of its resting orders that has traded since.

    Examples
    --------
    >>> import marketmix as mm
    >>> mm.Episode().turn.last
    LastOrder(parts=(), fills=())
    """

    parts: tuple[Receipt, ...]
    fills: tuple[RestingFill, ...]


class Depth(NamedTuple):
    """Everyone's resting orders on one outcome, as `Turn.book` gives them.

    A price is before fees, like the maker's. With two outcomes, a bid for one is also shown as an
    offer of the other, because a trade in either can fill it.

    Attributes
    ----------
    bids, offers
        A (price, shares) pair for each price at which orders rest, the best first.

    Examples
    --------
    >>> import marketmix as mm
    >>> episode = mm.Episode({"outcomes": ["yes", "no"], "traders": []})
    >>> turn, receipts = episode.turn, episode.act([mm.Limit("yes", 5, 0.4)] * 2)
    >>> episode.turn.book["no"]
    Depth(bids=(), offers=((0.6, 10.0),))
    """

    bids: tuple[tuple[float, float], ...]
    offers: tuple[tuple[float, float], ...]
