"""`Execution`: turns what a trader asks for into a call of the one fill."""

import math
import reprlib
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from marketmix._books import fill as status
from marketmix._books.book import FIRST_EVENT
from marketmix._books.fill import NO_ROOM, fill
from marketmix._books.matching import PRICE_TOLERANCE
from marketmix._compiled import unchecked
from marketmix._contracts.amounts import PLAIN_LABELS
from marketmix._convex.bundle import hold_event, resize, spread
from marketmix._convex.pricer import cost_with_sets, shares_to_price
from marketmix._convex.roots import root
from marketmix._errors import MarketmixError
from marketmix._markets.entries import Security
from marketmix._markets.outcomes import spans_of
from marketmix._markets.state import MarketState

Traded = TypeVar("Traded")
_FILL: Any = fill  # as a `Kernel`, whose bare entry point saves a call on every order
_NO_SPANS = np.zeros(0, np.int64)
# A conditional price is a ratio, which below this price of the condition has too few digits.
_LEAST_CONDITION = 1e-9
# A price may jump between neighbouring doubles of q. One that is further off has not been reached.
_LARGEST_MISS = 1e-6
# No trade is sought beyond this multiple of the liquidity and the spread of q.
_FURTHEST = 1e12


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


class Request(NamedTuple):
    """An outcome or event as a trader gave it, and as the books know it."""

    number: int  # an outcome's position, or an event's number in the ledger
    outcome: Any
    given: Any


class Execution(MarketState):
    """The book's request holds the event that was last located."""

    _security: Security

    def _locate(self, outcome: Any, given: Any = None) -> int:
        """An outcome's position; or an event's number, with the event written to the request."""
        outcomes = self._outcomes
        if given is None:
            if (
                type(outcome) in PLAIN_LABELS
                and (at := outcomes.positions.get(outcome)) is not None
            ):
                return at
            self._security = outcomes.event(outcome), None
            held, refunded = outcomes.spans(self._security[0]), _NO_SPANS
            if len(held) == 2 and held[1] == held[0] + 1:
                return int(held[0])
        else:
            self._security = event, condition = outcomes.event(outcome), outcomes.event(given)
            is_in, stands = outcomes.mask(event), outcomes.mask(condition)
            self._require_doubt(is_in, stands, outcome, given)
            held, refunded = spans_of(is_in & stands), spans_of(~stands)
        unchecked(hold_event)(self._book.request, held, refunded)
        return self._entries.number(self._security)

    def _require_doubt(self, is_in: Any, stands: Any, outcome: Any, given: Any) -> None:
        if not self.prices @ stands >= _LEAST_CONDITION:
            raise MarketmixError(
                f"The condition {reprlib.repr(given)} has a price below {_LEAST_CONDITION:g}, "
                "which is too low to trade on."
            )
        if (possible := is_in[stands & self._is_live]).all() or not possible.any():
            raise MarketmixError(
                f"Given {reprlib.repr(given)}, {reprlib.repr(outcome)} is "
                f"{'certain' if possible.any() else 'impossible'}, so there is nothing to trade."
            )

    def _require_live(self, number: int, outcome: Any) -> None:
        base, book = self._pricer.base, self._book
        first = number if number >= 0 else book.request.starts[0]
        if base[first] == -math.inf and (number >= 0 or not self._is_live[self._held()].any()):
            raise MarketmixError(f"{reprlib.repr(outcome)} is retired, so its price stays at 0.")

    def _held(self) -> Any:
        """Whether each outcome is in the event that was last located."""
        return self._outcomes.mask(self._security[0])

    def _execute(
        self,
        trader: Hashable,
        request: Request,
        shares: float,
        amount: float,
        limit: float,
        quote: bool,
    ) -> Fill:
        """Trade signed shares, or else a signed amount, whatever the security."""
        if request.given is not None and not amount:
            self._set_refund(request.number, shares)
        return self._fill(trader, request.number, shares, amount, limit, quote)

    def _fill(
        self, trader: Hashable, number: int, shares: float, amount: float, limit: float, quote: bool
    ) -> Fill:
        try:  # spares a known trader the cost of a call
            account = self._accounts.numbers[trader]
            is_known = number > FIRST_EVENT or self._security in self._entries.events
        except (KeyError, TypeError):
            account, is_known = self._accounts.number(trader), False
        if not (is_known or quote):
            security = self._security if number <= FIRST_EVENT else None
            return self._with_names(
                trader, security, lambda _: self._fill(trader, number, shares, amount, limit, quote)
            )
        result, traded, cost, paid = _FILL.unchecked(
            self._book, account, number, shares, amount, limit, not quote
        )
        if result:
            if result != NO_ROOM:
                raise self._refusal(result, trader, paid, limit)
            self._make_room(number)
            return self._fill(trader, number, shares, amount, limit, quote)
        filled = Fill(paid)
        filled.shares, filled.cost = traded, cost
        return filled

    def _make_room(self, number: int) -> None:
        self._entries.make_room(status.rows_needed(self._book, number))

    def _cost(self, number: int, shares: float) -> float:
        """What shares would cost a trader with no budget and no holdings."""
        return self._fill(object(), number, shares, 0.0, math.inf, True).cost

    def _set_refund(self, number: int, shares: float) -> None:
        """Make a conditional trade's refund equal to its cost."""
        request = self._book.request

        def excess(refund: float) -> float:
            request.refund = refund
            return refund - self._cost(number, shares)

        refund = root(excess, 0.0, abs(shares), furthest=4 * abs(shares))
        if refund is None:
            raise MarketmixError(
                f"{self._maker!r} charges 1 or more for the case that the condition fails, so no "
                "refund can cover this trade's cost."
            )
        request.refund = refund

    def _shares_to(self, request: Request, price: float) -> float:
        """The signed shares that move a security to a price, and fill no order at that price."""
        shares = self._nearest_shares(request, price)
        if shares and self._pricer.potential.shortcuts is None:  # the LMSR's prices never jump
            reached = self._price_after(request, shares)
            if abs(reached - price) > _LARGEST_MISS:
                raise MarketmixError(
                    f"No trade with {self._maker!r} moves {reprlib.repr(request.outcome)} to "
                    f"{price:g}: its price jumps past that, and would stop at {reached:.6g}. Trade "
                    "a number of shares, or an amount."
                )
        return shares

    def _nearest_shares(self, request: Request, price: float) -> float:
        book, pricer, number = self._book, self._pricer, request.number
        self._require_live(number, request.outcome)
        now = self.price(request.outcome, request.given)
        if now > 0.5 and pricer.sums_to_one and request.given is None:
            inside = 1 if number >= 0 else (self._held() & self._is_live).sum()
            if inside == self._is_live.sum():
                name = reprlib.repr(request.outcome)
                raise MarketmixError(f"{name} is certain, so its price stays at 1.")
        if not pricer.never_short and request.given is None:
            if number >= 0:
                alone = pricer.shares_to(number, price)
            else:
                resize(book.request, 1.0)
                alone = shares_to_price(pricer, spread(book.request, book.legs), price)
            if not (book.orders.count and self._reaches_an_order(number, alone)):
                return alone
        gap = now - price
        short = math.copysign(PRICE_TOLERANCE / 2, gap)  # so that a price held by an order is met
        if abs(gap) <= PRICE_TOLERANCE:
            return 0.0
        reach = _FURTHEST * (pricer.liquidity + np.ptp(self.shares[self._is_live]))
        shares = root(
            lambda shares: self._price_after(request, shares) - price - short if shares else gap,
            0.0,
            abs(gap) * pricer.liquidity,
            furthest=reach,
        )
        if shares is None:
            name = reprlib.repr(request.outcome)
            raise MarketmixError(f"No trade with {self._maker!r} moves {name} to {price:g}.")
        return shares

    def _reaches_an_order(self, number: int, shares: float) -> bool:
        self._cost(number, shares)
        return self._book.fill_count > 0

    def _price_after(self, request: Request, shares: float) -> float:
        self._execute(object(), request, shares, 0.0, math.inf, True)
        book = self._book
        net = book.net if book.fill_count else spread(book.request, book.net)
        cost_with_sets(book.pricer, net, book.sets)  # for the prices that it leaves in `after`
        return self._price_at(book.pricer.potential.after, request.outcome, request.given)

    def _with_names(
        self, trader: Hashable, security: Security | None, trade: Callable[[int], Traded]
    ) -> Traded:
        """Register a new trader or event for a trade, and strike them off if it is not made."""
        accounts, entries, book = self._accounts, self._entries, self._book
        account, before = accounts.number(trader), (book.trade_count, book.orders.placed)
        is_newcomer = account == len(accounts.numbers)
        is_new_event = security is not None and security not in entries.events
        try:
            if is_newcomer:
                accounts.enrol(trader)
            if security is not None:
                entries.events[security] = entries.number(security)
            return trade(account)
        except BaseException:
            if (book.trade_count, book.orders.placed) == before:
                if is_newcomer:
                    accounts.numbers.pop(trader, None)
                if security is not None and is_new_event:
                    entries.events.pop(security, None)
            raise

    def _refusal(self, result: int, trader: Hashable, paid: float, limit: float) -> MarketmixError:
        account, book = self._accounts.number(trader), self._book
        moves = f"costs {paid:.10g}" if paid > 0 else f"brings in {0 - paid:.10g}"
        bound = f"max_cost={limit:.10g}" if limit > 0 else f"the {0 - limit:.10g} required"
        orders = ", if their resting orders were filled" if book.order_counts[account] else ""
        reasons = {
            status.OVER_BUDGET: f"Trader {trader!r} has {book.cash[account]:.10g} in cash, and "
            f"cannot afford this: it {moves}, and in some outcome they would owe more than they "
            f"have{orders}.",
            status.OVER_LIMIT: f"This trade {moves}, which is worse than {bound}.",
            status.BELOW_TICK: f"The amount is less than one tick of {book.tick:g}.",
            status.OUT_OF_REACH: f"No number of shares comes to {abs(paid):.10g}: their price "
            "falls to nothing first.",
            status.TOO_LARGE: f"Trader {trader!r} would hold so many complete sets that rounding "
            "would change what the account is worth. Trade fewer, or sell those that it has.",
            status.NOT_FINITE: "The cost function gives this trade no finite cost.",
            status.CLOSED: "The market is settled, and takes no more trades."
            if self.is_settled
            else "All the liquidity has been withdrawn. Trading resumes after add_liquidity.",
        }
        return MarketmixError(reasons[result])
