"""`OrderTaker`: the part of a market that takes orders."""

import math
import reprlib
from collections.abc import Callable, Collection, Hashable
from functools import cached_property
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from marketmix._arrays import Floats
from marketmix._books import fill as status
from marketmix._books.book import BUNDLE, FIRST_EVENT
from marketmix._books.fill import NO_ROOM, fill
from marketmix._contracts.amounts import PLAIN_LABELS, PLAIN_NUMBERS, per_outcome, positive
from marketmix._contracts.space import LARGEST_VALUE
from marketmix._convex.pricer import bundle_cost, shares_to_price
from marketmix._copying import synchronised
from marketmix._errors import MarketmixError
from marketmix._markets.sequence import checked_sequence, trade_in_turn, undoing_failure
from marketmix._markets.state import MarketState

# A price this close to a limit, relatively, was traded to it.
_PRICE_TOLERANCE = 1e-9

Traded = TypeVar("Traded")
_FILL: Any = fill  # as a `Kernel`, whose bare entry point saves a call on every order


class Fill(float):
    """What a trader pays for an order, as a float that is negative for a sale.

    Attributes
    ----------
    shares
        The signed number of shares, or for `Market.trade` the bundle.
    cost
        What they cost before fees and ticks.

    Examples
    --------
    The price moves from 0.5 to 0.6, so 20 shares cost 11. The fee is a fifth of what is paid.

    >>> import marketmix as mm
    >>> fill = mm.Market(["yes", "no"], "quadratic", liquidity=100, fee=0.2).buy("yes", 20)
    >>> fill.shares, round(fill.cost, 2), round(fill.fee, 2), round(fill, 2)
    (20.0, 11.0, 2.75, 13.75)
    """

    __slots__ = ("cost", "shares")
    cost: float
    shares: Any

    @property
    def paid(self) -> float:
        """The amount paid, as a plain float."""
        return float(self)

    @property
    def fee(self) -> float:
        """The fee, with any rounding to a tick."""
        return self - self.cost


class OrderTaker(MarketState):
    """Quotes and fills. An `outcome` is a label, or an event: a list or set of labels.

    With `quote=True` a method returns the same `Fill`, or refuses alike, and changes nothing.
    """

    _ordered_event: bytes  # the event last written to the book's order

    @cached_property
    def _indices(self) -> dict[Hashable, int]:
        return {label: int(index) for label, index in self._space.codes.items()}

    @synchronised
    def cost(self, bundle: Any) -> float:
        """What a bundle r would cost, C(q + r) − C(q), before fees and ticks. It changes nothing.

        Parameters
        ----------
        bundle
            Shares of each outcome, as a list or a mapping by label.
        """
        self._book.order[:] = per_outcome(bundle, "shares", self._space)
        return self._fill(object(), BUNDLE, 1.0, False, math.inf, True).cost

    @synchronised
    def trade(
        self,
        bundle: Any,
        trader: Hashable = None,
        *,
        max_cost: float | None = None,
        quote: bool = False,
    ) -> Fill:
        """Trade shares of several outcomes at once, and return the `Fill`.

        Parameters
        ----------
        bundle
            Shares of each outcome, as a list or a mapping by label. A negative number is sold.
        trader
            Who trades. A trader without an account has no budget.
        max_cost
            The most that the trader will pay, fees included.
        quote
            Whether to return the same fill, or refuse alike, and change nothing.
        """
        self._book.order[:] = bundle = per_outcome(bundle, "shares", self._space)
        filled = self._fill(trader, BUNDLE, 1.0, False, _limit(max_cost), quote)
        filled.shares = bundle
        return filled

    def buy(
        self,
        outcome: Any,
        shares: float | None = None,
        *,
        amount: float | None = None,
        trader: Hashable = None,
        max_cost: float | None = None,
        max_price: float | None = None,
        quote: bool = False,
    ) -> Fill:
        """Buy an outcome, and return the `Fill`. An order past a limit is refused whole.

        Parameters
        ----------
        outcome
            A label, or an event: a list or set of labels.
        shares
            How many shares to buy.
        amount
            In place of `shares`, how much to spend, fees included.
        trader
            Who trades. A trader without an account has no budget.
        max_cost
            The most that the trader will pay, fees included.
        max_price
            The highest that the price may be after the trade.
        quote
            Whether to return the same fill, or refuse alike, and change nothing.
        """
        spends = shares is None
        if spends == (amount is None):
            raise MarketmixError("To buy, give either shares or amount.")
        size: Any = amount if spends else shares
        if not (type(size) in PLAIN_NUMBERS and 0.0 < size < LARGEST_VALUE):
            size = positive(size, "amount" if spends else "shares")
        limit = math.inf if max_cost is None else _limit(max_cost)
        with self._lock:  # the decorator would add a tenth to the commonest call
            index = self._buyable(outcome) if spends else self._locate(outcome)
            if max_price is not None:
                self._hold_price(trader, index, size, spends, max_price, "max_price")
            return self._fill(trader, index, size, spends, limit, quote)

    @synchronised
    def sell(
        self,
        outcome: Any,
        shares: float,
        *,
        trader: Hashable = None,
        min_proceeds: float | None = None,
        min_price: float | None = None,
        quote: bool = False,
    ) -> Fill:
        """Sell an outcome, and return the `Fill`. An order past a limit is refused whole.

        Parameters
        ----------
        outcome
            A label, or an event: a list or set of labels.
        shares
            How many shares to sell. More than are held is a short sale, which a budget must cover.
        trader
            Who trades. A trader without an account has no budget.
        min_proceeds
            The least that the trader will accept, after fees.
        min_price
            The lowest that the price may be after the trade.
        quote
            Whether to return the same fill, or refuse alike, and change nothing.
        """
        size, index = -positive(shares, "shares"), self._locate(outcome)
        if min_price is not None:
            self._hold_price(trader, index, size, False, min_price, "min_price")
        least = -math.inf if min_proceeds is None else _limit(min_proceeds, "min_proceeds")
        return self._fill(trader, index, size, False, -least, quote)

    @synchronised
    def trade_to(
        self,
        outcome: Any,
        price: float,
        *,
        trader: Hashable = None,
        max_cost: float | None = None,
        quote: bool = False,
    ) -> Fill:
        """Buy or sell an outcome until it has a price, and return the `Fill`.

        Parameters
        ----------
        outcome
            A label, or an event: a list or set of labels.
        price
            The price to reach, between 0 and 1.
        trader
            Who trades. A trader without an account has no budget.
        max_cost
            The most that the trader will pay, fees included.
        quote
            Whether to return the same fill, or refuse alike, and change nothing.
        """
        shares = self.shares_to(outcome, price)
        return self._fill(trader, self._locate(outcome), shares, False, _limit(max_cost), quote)

    @synchronised
    def trade_many(self, outcomes: ArrayLike, shares: ArrayLike, trader: Hashable = None) -> Floats:
        """Make a sequence of trades in one fast call, all or none. Returns what each paid.

        Parameters
        ----------
        outcomes
            Each trade's outcome.
        shares
            Each trade's shares, which are negative for a sale.
        trader
            Who trades. A trader without an account has no budget.
        """
        indices, sizes = checked_sequence(self._space, outcomes, shares)
        self._entries.make_room(len(sizes))

        def trade_all(account: int) -> Floats:
            with undoing_failure(self._book, account):
                paid, refusal = trade_in_turn(self._book, account, indices, sizes)
                if refusal:
                    error = self._refusal(refusal, trader, float(paid[-1]), math.inf)
                    raise MarketmixError(
                        f"Trade {len(paid) - 1} is refused, so none was made. {error}"
                    )
            return paid

        return self._with_names(trader, None, trade_all)

    @synchronised
    def shares_for(self, outcome: Any, amount: float) -> float:
        """How many shares an amount would buy. It changes nothing.

        Parameters
        ----------
        outcome
            A label, or an event: a list or set of labels.
        amount
            How much to spend, fees included.
        """
        return float(self.buy(outcome, amount=amount, trader=object(), quote=True).shares)

    @synchronised
    def shares_to(self, outcome: Any, price: float) -> float:
        """The signed shares that would move an outcome to a price. It changes nothing.

        Parameters
        ----------
        outcome
            A label, or an event: a list or set of labels.
        price
            The price to reach, between 0 and 1.
        """
        price, index = positive(price, "price", below=1), self._buyable(outcome)
        pricer = self._book.pricer
        event = self._event(index)
        if pricer.sums_to_one and event[pricer.base > -math.inf].all():
            raise MarketmixError(f"{reprlib.repr(outcome)} is certain, so its price stays at 1.")
        if index < 0:
            shares = shares_to_price(pricer, event, price)
        else:
            shares = pricer.shares_to(index, price)
        if pricer.least_shares > -math.inf:
            reached = self._price_after(event, shares)
            if reached > price * (1 + _PRICE_TOLERANCE):
                raise MarketmixError(
                    f"The price of {reprlib.repr(outcome)} cannot be sold below {reached:.6g}: "
                    "this maker's shares must not become negative."
                )
        return shares

    def _locate(self, outcome: Any) -> int:
        """An outcome's index; or an event's number, with the event written to the order."""
        if type(outcome) in PLAIN_LABELS and (index := self._indices.get(outcome)) is not None:
            return index
        if self._is_label(outcome):
            return int(self._space.encode(outcome))
        members = [int(self._space.encode(member)) for member in outcome]
        if len(members) == 1:
            return members[0]
        if not members or len(set(members)) < len(members):
            raise MarketmixError(
                f"An event lists one or more outcomes, each once, not {reprlib.repr(outcome)}."
            )
        self._book.order[:] = 0.0
        self._book.order[members] = 1.0
        self._ordered_event = np.sort(members).astype(np.int64).tobytes()
        return self._entries.number(self._ordered_event)

    def _is_label(self, given: Any) -> bool:
        """Whether this is meant as one outcome, known or not, and not as a collection."""
        if isinstance(given, tuple | frozenset):
            return any(given == outcome for outcome in self._space.outcomes)
        return isinstance(given, str | bytes) or not isinstance(given, Collection)

    def _buyable(self, outcome: Any) -> int:
        index, base = self._locate(outcome), self._book.pricer.base
        if (base[self._book.order > 0].max() if index < 0 else base[index]) == -math.inf:
            raise MarketmixError(f"{reprlib.repr(outcome)} is retired, so its price stays at 0.")
        return index

    def _event(self, index: int) -> Floats:
        return self._book.order if index < 0 else np.eye(1, self._space.width, index)[0]

    def _price_after(self, event: Floats, shares: float) -> float:
        pricer = self._book.pricer
        bundle_cost(pricer, event, shares)
        return float(pricer.potential.after @ event)

    def _hold_price(
        self, trader: Hashable, index: int, size: float, spends: bool, limit: Any, what: str
    ) -> None:
        limit = positive(limit, what, zero=True)
        shares = self._fill(trader, index, size, spends, math.inf, True).shares
        price = self._price_after(self._event(index), shares)
        if math.copysign(1, size) * (price - limit) > _PRICE_TOLERANCE * limit:
            raise MarketmixError(
                f"This trade would move the price to {price:.10g}, past {what}={limit:.10g}. "
                "To stop at a price, use trade_to."
            )

    def _fill(
        self, trader: Hashable, index: int, size: float, spends: bool, limit: float, quote: bool
    ) -> Fill:
        try:  # spares a known trader the cost of a call
            account = self._accounts.numbers[trader]
            is_known = index > FIRST_EVENT or self._ordered_event in self._entries.events
        except (KeyError, TypeError):
            account, is_known = self._accounts.number(trader), False
        if not (is_known or quote):
            event = self._ordered_event if index <= FIRST_EVENT else None
            return self._with_names(
                trader, event, lambda _: self._fill(trader, index, size, spends, limit, quote)
            )
        result, shares, cost, paid = _FILL.unchecked(
            self._book, account, index, size, spends, limit, not quote
        )
        if result == NO_ROOM:
            self._entries.make_room(self._space.width if index == BUNDLE else 1)
            return self._fill(trader, index, size, spends, limit, quote)
        if result:
            raise self._refusal(result, trader, paid, limit)
        filled = Fill(paid)
        filled.shares, filled.cost = shares, cost
        return filled

    def _with_names(
        self, trader: Hashable, event: bytes | None, trade: Callable[[int], Traded]
    ) -> Traded:
        """Register a new trader or event for a trade, and strike them off if it is not made."""
        accounts, entries, trades = self._accounts, self._entries, self._book.trade_count
        account = accounts.number(trader)
        is_newcomer = account == len(accounts.numbers)
        is_new_event = event is not None and event not in entries.events
        try:
            if is_newcomer:
                accounts.enrol(trader)
            if event is not None:
                entries.events[event] = entries.number(event)
            return trade(account)
        except BaseException:
            if self._book.trade_count == trades:
                if is_newcomer:
                    accounts.numbers.pop(trader, None)
                if event is not None and is_new_event:
                    entries.events.pop(event, None)
            raise

    def _refusal(self, result: int, trader: Hashable, paid: float, limit: float) -> MarketmixError:
        cash = self._book.cash[self._accounts.number(trader)]
        moves = f"costs {paid:.10g}" if paid > 0 else f"brings in {0 - paid:.10g}"
        bound = f"max_cost={limit:.10g}" if limit > 0 else f"the {0 - limit:.10g} required"
        reasons = {
            status.OVER_BUDGET: f"Trader {trader!r} has {cash:.10g} in cash, and cannot afford this"
            f" trade: it {moves}, and in some outcome they would owe more than they have.",
            status.OVER_LIMIT: f"This trade {moves}, which is worse than {bound}.",
            status.NEGATIVE_SHARES: "This sale would make the maker's shares negative, and its "
            "worst case would no longer hold.",
            status.BELOW_TICK: f"The amount is less than one tick of {self._book.tick:g}.",
            status.NOT_FINITE: "The cost function gives this trade no finite cost.",
            status.SETTLED: "The market is settled, and takes no more trades.",
        }
        return MarketmixError(reasons[result])


def _limit(given: Any, what: str = "max_cost") -> float:
    if given is None:
        return math.inf
    if not isinstance(given, Real) or given != given:
        raise MarketmixError(f"{what} must be a number, not {reprlib.repr(given)}.")
    return float(given)
