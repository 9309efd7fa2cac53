"""Trades that are filled at once: from what a trader asks for to a call of the compiled `fill`."""

import math
import reprlib
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from marketmix._arrays import Array, Integers, Vector, as_floats
from marketmix._books import fill as status
from marketmix._books.book import BUNDLE, Book
from marketmix._books.fill import FILLED, NO_ROOM, fill, rows_needed
from marketmix._books.matching import PRICE_TOLERANCE
from marketmix._compiled import kernel, unchecked
from marketmix._compiled.kernel import writable
from marketmix._compiled.stretches import stretches
from marketmix._contracts.amounts import PLAIN_LABELS, positive
from marketmix._contracts.space import LARGEST_VALUE
from marketmix._convex.bundle import expand, hold_event, hold_shares, resize
from marketmix._convex.pricer import bundle_cost, cost_with_sets, shares_to_price
from marketmix._convex.roots import root
from marketmix._errors import MarketmixError
from marketmix._markets.accounts import ANYONE
from marketmix._markets.ledger import Security
from marketmix._markets.outcomes import Outcomes, spans_of
from marketmix._markets.state import MarketState

Traded = TypeVar("Traded")
_FILL: Any = fill  # as a `Kernel`, whose bare entry point saves a call on every order
_NO_SPANS = np.zeros(0, np.int64)
# A conditional price is a ratio, which below this price of the condition has too few digits.
_LEAST_CONDITION = 1e-9
# A price this close to a trader's limit, relatively, is within it.
_LIMIT_TOLERANCE = 1e-9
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
    """An outcome or event as the books know it, and as the trader gave it."""

    number: int  # an outcome's position, or an event's number in the journal, which is negative
    security: Security | None  # None for a single outcome
    outcome: Any
    given: Any


# Finding what is traded


def locate(state: MarketState, outcome: Any, given: Any = None) -> Request:
    """Look up an outcome or event.

    An event's spans are written to `book.request`, so it must be traded before another is located.
    """
    outcomes = state.outcomes
    security: Security
    if given is None:
        position = outcomes.positions.get(outcome) if type(outcome) in PLAIN_LABELS else None
        if position is not None:
            return Request(position, None, outcome, None)
        event = outcomes.event(outcome)
        held, refunded = outcomes.spans(event), _NO_SPANS
        if len(held) == 2 and held[1] == held[0] + 1:  # an event of one outcome
            return Request(int(held[0]), None, outcome, None)
        security = event, None
    else:
        event, condition = outcomes.event(outcome), outcomes.event(given)
        in_event, in_condition = outcomes.mask(event), outcomes.mask(condition)
        _require_uncertain(state, in_event, in_condition, outcome, given)
        held, refunded = spans_of(in_event & in_condition), spans_of(~in_condition)
        security = event, condition
    unchecked(hold_event)(state.book.request, held, refunded)
    return Request(state.journal.number(security), security, outcome, given)


def require_live(state: MarketState, request: Request) -> None:
    """Refuse an outcome that is retired, or an event whose outcomes all are."""
    base = state.book.pricer.base
    if request.security is None:
        is_retired = base[request.number] == -math.inf
    else:
        first = state.book.request.starts[0]  # if this is live, the rest need no look
        is_retired = base[first] == -math.inf and _count_live(state, request) == 0
    if is_retired:
        name = reprlib.repr(request.outcome)
        raise MarketmixError(f"{name} is retired, so its price stays at 0.")


def _count_live(state: MarketState, request: Request) -> int:
    """How many of the outcomes in the request's event can still win."""
    if request.security is None:
        return int(state.book.pricer.base[request.number] > -math.inf)
    event, _ = request.security
    return int((state.outcomes.mask(event) & state.is_live).sum())


def _require_uncertain(
    state: MarketState, in_event: Array, in_condition: Array, outcome: Any, given: Any
) -> None:
    """Refuse a condition that has next to no price, or that decides the event."""
    if not state.prices @ in_condition >= _LEAST_CONDITION:
        raise MarketmixError(
            f"The condition {reprlib.repr(given)} has a price below {_LEAST_CONDITION:g}, "
            "which is too low to trade on."
        )
    pays = in_event[in_condition & state.is_live]
    if pays.all() or not pays.any():
        raise MarketmixError(
            f"Given {reprlib.repr(given)}, {reprlib.repr(outcome)} is "
            f"{'certain' if pays.any() else 'impossible'}, so there is nothing to trade."
        )


# One trade


def execute(
    state: MarketState,
    trader: Hashable,
    request: Request,
    shares: float,
    amount: float,
    limit: float,
    quote: bool,
) -> Fill:
    """Trade signed shares, or else a signed amount, of an outcome, event or conditional event."""
    if request.given is not None and not amount:
        _set_refund(state, request.number, shares)
    return fill_order(state, trader, request.number, request.security, shares, amount, limit, quote)


def trade_bundle(
    state: MarketState, trader: Hashable, shares: Vector, limit: float, quote: bool
) -> Fill:
    hold_shares(state.book.request, shares)
    filled = fill_order(state, trader, BUNDLE, None, 1.0, 0.0, limit, quote)
    filled.shares = shares
    return filled


def cost_of_bundle(state: MarketState, shares: Vector) -> float:
    """C(q + r) − C(q), which leaves out fees and resting orders."""
    book, pricer = state.book, state.book.pricer
    if pricer.never_short and (state.shares + shares).min() < 0:
        raise MarketmixError(f"{state.maker.name} has no cost function at negative shares.")
    if book.orders.count or book.is_closed or pricer.never_short:
        return bundle_cost(pricer, shares)
    hold_shares(book.request, shares)
    return _quoted_cost(state, BUNDLE, 1.0)  # to the last digit what a trade is charged


def fill_order(
    state: MarketState,
    trader: Hashable,
    number: int,
    security: Security | None,
    shares: float,
    amount: float,
    limit: float,
    quote: bool,
) -> Fill:
    """Call the compiled `fill`, and raise if it refuses. `limit` is the most that may be paid.

    This is the only Python call between `Market.buy` and compiled code, for a known trader.
    """
    accounts = state.accounts
    try:
        account = accounts.numbers[trader]
        is_registered = security is None or security in state.journal.events
    except (KeyError, TypeError):
        account, is_registered = accounts.admit(trader), False
    if trader is None and accounts.has_budgets:  # it may have an account from before the budgets
        accounts.admit(trader)
    if not (is_registered or quote):
        return register_and_trade(
            state,
            trader,
            security,
            lambda _: fill_order(state, trader, number, security, shares, amount, limit, quote),
        )
    result, traded, cost, paid = _FILL.unchecked(
        state.book, account, number, shares, amount, limit, not quote
    )
    if result:
        if result != NO_ROOM:
            raise refusal(state, result, trader, paid, limit)
        make_room(state, number)
        return fill_order(state, trader, number, security, shares, amount, limit, quote)
    filled = Fill(paid)
    filled.shares, filled.cost = traded, cost
    return filled


def make_room(state: MarketState, number: int) -> None:
    """Grow the journal to hold the entries of the trade that was last quoted."""
    state.journal.make_room(rows_needed(state.book, number))


def register_and_trade(
    state: MarketState, trader: Hashable, security: Security | None, trade: Callable[[int], Traded]
) -> Traded:
    """Register a trader and an event, if they are new, and call `trade` with the account.

    They are removed again if that raises without having traded or placed an order.
    """
    accounts, journal, book = state.accounts, state.journal, state.book
    account = accounts.number(trader)
    is_new_trader = account == len(accounts.numbers)
    is_new_event = security is not None and security not in journal.events
    counts_before = book.trade_count, book.orders.placed
    try:
        if is_new_trader:
            accounts.enrol(trader)
        if security is not None:
            journal.events[security] = journal.number(security)
        return trade(account)
    except BaseException:
        if (book.trade_count, book.orders.placed) == counts_before:
            if is_new_trader:
                accounts.numbers.pop(trader, None)
            if security is not None and is_new_event:
                journal.events.pop(security, None)
        raise


def refusal(
    state: MarketState, result: int, trader: Hashable, paid: float, limit: float
) -> MarketmixError:
    """The error that explains a status of the compiled `fill`."""
    account, book = state.accounts.number(trader), state.book
    moves = f"costs {paid:.10g}" if paid > 0 else f"brings in {0 - paid:.10g}"
    bound = f"max_cost={limit:.10g}" if limit > 0 else f"the {0 - limit:.10g} required"
    orders = ", if their resting orders were filled" if book.order_counts[account] else ""
    closed = "All the liquidity has been withdrawn. Trading resumes after add_liquidity."
    if state.is_settled:
        closed = "The market is settled, and takes no more trades."
    elif state.is_closed:
        closed = "The market is closed. Trading resumes after reopen."
    shortfall = "the refund alone costs more" if paid > 0 else "their price falls to nothing first"
    reasons = {
        status.OVER_BUDGET: f"Trader {trader!r} has {book.cash[account]:.10g} in cash, and "
        f"cannot afford this: it {moves}, and in some outcome they would owe more than they "
        f"have{orders}.",
        status.OVER_LIMIT: f"This trade {moves}, which is worse than {bound}.",
        status.BELOW_TICK: f"The amount is less than one tick of {book.tick:g}.",
        status.OUT_OF_REACH: f"No number of shares comes to {abs(paid):.10g}: {shortfall}.",
        status.TOO_LARGE: f"Trader {trader!r} would hold so many complete sets that rounding "
        "would change what the account is worth. Trade fewer, or sell those that it has.",
        status.NOT_FINITE: "The cost function gives this trade no finite cost.",
        status.CLOSED: closed,
    }
    return MarketmixError(reasons[result])


def _quoted_cost(state: MarketState, number: int, shares: float) -> float:
    """What shares would cost a trader with no budget and no holdings."""
    return fill_order(state, ANYONE, number, None, shares, 0.0, math.inf, True).cost


def _set_refund(state: MarketState, number: int, shares: float) -> None:
    """Make a conditional trade's refund equal to its cost."""
    bundle = state.book.request

    def excess(refund: float) -> float:
        bundle.refund = refund
        return refund - _quoted_cost(state, number, shares)

    refund = root(excess, 0.0, abs(shares), furthest=4 * abs(shares))
    if refund is None:
        raise MarketmixError(
            f"{state.maker!r} charges 1 or more for the case that the condition fails, so no "
            "refund can cover this trade's cost."
        )
    bundle.refund = refund


# Trading to a price


def require_price(
    state: MarketState,
    trader: Hashable,
    request: Request,
    shares: float,
    amount: float,
    limit: Any,
    what: str,
) -> None:
    """Refuse a trade that would move the price past `limit`, the argument called `what`."""
    limit = positive(limit, what, zero=True)
    shares = execute(state, trader, request, shares, amount, math.inf, True).shares
    price = _price_after(state, request, shares)
    if math.copysign(1, shares) * (price - limit) > _LIMIT_TOLERANCE * limit:
        raise MarketmixError(
            f"This trade would move the price to {price:.10g}, past {what}={limit:.10g}. "
            "To stop at a price, use trade_to."
        )


def shares_to(state: MarketState, request: Request, price: float) -> float:
    """The signed shares that move a security to a price, and fill no order at that price."""
    require_live(state, request)
    pricer = state.book.pricer
    current = state.price(request.outcome, request.given)
    may_be_certain = current > 0.5 and pricer.sums_to_one and request.given is None
    if may_be_certain and _count_live(state, request) == state.is_live.sum():
        name = reprlib.repr(request.outcome)
        raise MarketmixError(f"{name} is certain, so its price stays at 1.")
    shares = _shares_from_maker(state, request, price)
    if shares is None:
        shares = _search_for_shares(state, request, current, price)
    if shares and pricer.potential.shortcuts is None:  # the LMSR's prices never jump
        reached = _price_after(state, request, shares)
        if abs(reached - price) > _LARGEST_MISS:
            raise MarketmixError(
                f"No trade with {state.maker!r} moves {reprlib.repr(request.outcome)} to "
                f"{price:g}: its price jumps past that, and would stop at {reached:.6g}. Trade "
                "a number of shares, or an amount."
            )
    return shares


def _shares_from_maker(state: MarketState, request: Request, price: float) -> float | None:
    """The pricer's own answer. None if it has none, or if the trade would fill a resting order."""
    book, pricer = state.book, state.book.pricer
    if pricer.never_short or request.given is not None:
        return None
    if request.security is None:
        shares = pricer.shares_to(request.number, price)
    else:
        resize(book.request, 1.0)
        shares = shares_to_price(pricer, expand(book.request, book.legs), price)
    if book.orders.count:
        _quoted_cost(state, request.number, shares)  # which counts the fills
        if book.fill_count > 0:
            return None
    return shares


def _search_for_shares(state: MarketState, request: Request, current: float, price: float) -> float:
    """Find the shares by quoting trades of different sizes."""
    gap, liquidity = current - price, state.pricer.liquidity
    if abs(gap) <= PRICE_TOLERANCE:
        return 0.0
    # Aim just short of the price, so that the search stops before an order that rests there.
    margin = math.copysign(PRICE_TOLERANCE / 2, gap)

    def excess(shares: float) -> float:
        return _price_after(state, request, shares) - price - margin if shares else gap

    furthest = _FURTHEST * (liquidity + np.ptp(state.shares[state.is_live]))
    shares = root(excess, 0.0, abs(gap) * liquidity, furthest=furthest)
    if shares is None:
        name = reprlib.repr(request.outcome)
        raise MarketmixError(f"No trade with {state.maker!r} moves {name} to {price:g}.")
    return shares


def _price_after(state: MarketState, request: Request, shares: float) -> float:
    """The security's price once these shares, and the orders that they fill, have traded."""
    book = state.book
    execute(state, ANYONE, request, shares, 0.0, math.inf, True)
    net = book.net if book.fill_count else expand(book.request, book.net)
    cost_with_sets(book.pricer, net, book.sets)  # for the prices that it leaves in `after`
    return state.price_at(book.pricer.potential.after, request.outcome, request.given)


# A sequence of trades


def trade_many(state: MarketState, trader: Hashable, outcomes: Any, shares: Any) -> Vector:
    """Make all of these trades in turn, or none. Returns what each paid."""
    sizes, positions = as_floats(shares, "shares"), _positions(state.outcomes, outcomes)
    if sizes.shape != positions.shape:
        raise MarketmixError(
            f"Give one number of shares for each of the {len(positions):,} outcomes traded, "
            f"not an array of shape {sizes.shape}."
        )
    is_finite = np.abs(sizes) < LARGEST_VALUE
    if not is_finite.all():
        at = is_finite.argmin()
        raise MarketmixError(f"The shares must be finite, but trade {at} has {sizes[at]}.")

    def trade_all(account: int) -> Vector:
        with state.transaction(account):
            paid, result = _trade_in_turn(state, account, writable(positions), writable(sizes))
            if result != FILLED:
                error = refusal(state, result, trader, float(paid[-1]), math.inf)
                raise MarketmixError(f"Trade {len(paid) - 1} is refused, so none was made. {error}")
        return paid

    state.accounts.admit(trader)
    return register_and_trade(state, trader, None, trade_all)


def _positions(known: Outcomes, outcomes: Any) -> Integers:
    """Each trade's outcome, by its position."""
    if isinstance(outcomes, str) or not hasattr(outcomes, "__len__"):
        raise MarketmixError(f"Give a list with each trade's outcome, not {outcomes!r}.")
    # A long array of integers needs no look-up if the labels are 0, 1, 2 and so on.
    is_numbered = isinstance(outcomes, np.ndarray) and outcomes.dtype.kind in "iu"
    if is_numbered and outcomes.ndim == 1 and len(outcomes) > known.width:
        are_positions = all(known.positions.get(each) == each for each in range(known.width))
        if are_positions and 0 <= outcomes.min() <= outcomes.max() < known.width:
            return np.ascontiguousarray(outcomes, np.int64)
    return known.encode_all(outcomes)


def _trade_in_turn(
    state: MarketState, account: int, outcomes: Integers, shares: Vector
) -> tuple[Vector, int]:
    """What each trade paid, up to and including any that is refused, and the last one's status."""
    paid = np.empty(len(shares))
    state.journal.make_room(len(shares) + 1)
    for first, last in stretches(len(shares)):
        while first < last:
            first, result = _fill_each(state.book, account, outcomes, shares, paid, first, last)
            if result == NO_ROOM:
                make_room(state, outcomes.item(first))
            elif result != FILLED:
                return paid[: first + 1], result
    return paid, FILLED


@kernel
def _fill_each(
    book: Book,
    account: int,
    outcomes: Integers,
    shares: Vector,
    paid: Vector,
    first: int,
    last: int,
) -> tuple[int, int]:
    for at in range(first, last):
        result, _, _, paid[at] = fill(book, account, outcomes[at], shares[at], 0.0, math.inf, True)
        if result != FILLED:
            return at, result
    return last, FILLED
