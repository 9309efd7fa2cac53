"""The one function that fills an order, for markets and simulations alike."""

import math

import numpy as np

from marketmix._books.book import BUNDLE, Book
from marketmix._books.posting import (
    NEGLIGIBLE,
    before_fee,
    cost_with_fills,
    credited,
    hand_in_sets,
    least_worth,
    post_request,
    visit_fills,
)
from marketmix._books.queues import NO_ORDER
from marketmix._compiled import kernel, window
from marketmix._convex.bundle import expand, hold_outcome, resize
from marketmix._convex.pricer import add_exactly
from marketmix._convex.roots import MOST_STEPS, next_guess, secant
from marketmix._convex.vectors import smallest

FILLED, NO_ROOM, CLOSED, OVER_BUDGET, OVER_LIMIT = range(5)
OUT_OF_REACH, BELOW_TICK, NOT_FINITE, TOO_LARGE = range(5, 9)
# Complete sets need no budget, but may not round away more than this share of one, or of b.
_MOST_LOST = 1e-9
# A change that misses a balance by this share of itself was meant to clear it: 0.3 − 0.1 − 0.2.
CLEARING_TOLERANCE = 1e-11
# An amount that misses a whole number of ticks only by the cost's rounding is that number.
_TICK_TOLERANCE, _MOST_TICK_SLACK = 1e-14, 1e-6
# A cost is within this share of the shares traded: it takes five roundings to work one out.
_COST_ROUNDING = 6 * 2.0**-53
# A search for the shares that an amount trades ends within this share of either.
_SEARCH_ROUNDING = 2e-15
# It gives up on a sale of this many times the amount and the liquidity.
_LARGEST_SALE = 1e12


@kernel
def fill(
    book: Book,
    account: int,
    security: int,
    shares: float,
    amount: float,
    limit: float,
    commits: bool,
) -> tuple[int, float, float, float]:
    """Trade shares of an outcome, or that multiple of the book's request, paying at most `limit`.

    With a signed `amount`, it trades as many shares as come to that. Returns a status, the shares,
    their cost and the amount paid. The books change only if the status is FILLED and it `commits`.
    """
    if book.is_closed:
        return CLOSED, 0.0, 0.0, 0.0
    request = book.request
    if security >= 0:
        hold_outcome(request, security)
    if amount:
        paid = -_round_up(-amount, book.tick)
        cost = request.refund = before_fee(paid, book.fee)
        if cost == 0:
            return BELOW_TICK, 0.0, 0.0, 0.0
        shares = _shares_costing(book, cost)
        if not math.isfinite(shares):
            return OUT_OF_REACH, shares, cost, paid
    else:
        resize(request, shares)
        shares = _clear_holdings(book, account, security, shares)
        cost = quote(book)
        paid = payment(book, cost)
        if not math.isfinite(cost):
            return NOT_FINITE, shares, cost, paid
    if paid > limit:
        return OVER_LIMIT, shares, cost, paid
    status, paid = complete(book, account, security, shares, cost, paid, NO_ORDER, commits)
    return status, shares, cost, paid


@kernel
def quote(book: Book) -> float:
    """What the request costs before fees, with the resting orders that it would fill."""
    pricer, request, matcher = book.pricer, book.request, book.matcher
    outcome, least, most, covered = _sole_outcome(book), math.inf, -math.inf, 0
    for span in range(request.count):
        least, most = min(least, request.sizes[span]), max(most, request.sizes[span])
        covered += request.stops[span] - request.starts[span]
    book.fill_count, book.turnover = 0, max(max(most, -least), 0.0)
    book.sets = max(-least, 0.0) if pricer.never_short else 0.0
    if covered == len(book.net) and least == most and (pricer.sums_to_one or book.sets):
        book.turnover, matcher.next_room_below, matcher.next_room_above = 0.0, 0.0, 0.0
        return least  # complete sets, which move no price
    # One security costs the same to the last digit, however it is ordered.
    cost = pricer.cost_of_bundle(request) if outcome == BUNDLE else pricer.cost_of(outcome, most)
    if book.orders.count and (outcome == BUNDLE or matcher.may_reach(outcome, most, cost)):
        matcher.match(expand(request, book.net), NO_ORDER)
        return cost_with_fills(book, cost)
    return cost


@kernel
def payment(book: Book, cost: float) -> float:
    """What the request's cost comes to with the fee, and with all rounding against the trader."""
    cost += rounding_margin(book, book.turnover)
    paid = _round_up(cost / (1 - book.fee) if cost > 0 else cost * (1 - book.fee), book.tick)
    if book.tick and cost >= 0:  # even a purchase whose cost underflows
        for span in range(book.request.count):
            paid = max(paid, book.tick) if book.request.sizes[span] > 0 else paid
    return paid


@kernel
def complete(
    book: Book,
    account: int,
    security: int,
    shares: float,
    cost: float,
    paid: float,
    order: int,
    commits: bool,
) -> tuple[int, float]:
    """Check the budget for the request that was quoted, and post it. Returns what is paid too."""
    request, slack = book.request, NEGLIGIBLE * book.pricer.liquidity
    cash, shortest = credited(book.cash[account], -paid, slack), book.shortest[account]
    lost = abs(add_exactly(book.cash[account], -paid)[1])
    for span in range(request.count):
        held, size = _least_held(book, account, span), request.sizes[span]
        shortest = min(shortest, credited(held, size, slack))
        lost = max(lost, abs(add_exactly(held, size)[1]))
    worth = max(book.cash[account] + book.shortest[account], 0.0)
    if lost > _MOST_LOST * (worth + book.pricer.liquidity) + book.credit[account]:
        return TOO_LARGE, paid
    staked = book.bid_stakes[account] + book.offer_stakes[account]
    if cash + shortest - staked + book.credit[account] < 0:
        least, shortest = least_worth(book, account, cash)
        if -least > min(CLEARING_TOLERANCE * max(abs(paid), staked), slack):
            return OVER_BUDGET, paid
        if cash + shortest < 0:
            paid, cash = book.cash[account] + shortest, 0.0 - shortest
    if not commits:
        return FILLED, paid
    if book.keeps_entries and book.entry_count + rows_needed(book, security) > len(book.entries):
        return NO_ROOM, paid
    entries, matcher = book.entry_count, book.matcher
    book.cash[account], book.shortest[account] = cash, shortest
    post_request(book, account, security, shares, cost, paid, order)
    if book.fill_count:
        visit_fills(book, True)
    if book.sets:
        hand_in_sets(book.pricer, book.sets)
    matcher.room_below, matcher.room_above = matcher.next_room_below, matcher.next_room_above
    book.trade_count += book.entry_count > entries
    return FILLED, paid


@kernel(inline=True)
def rows_needed(book: Book, security: int) -> int:
    """How many entries the request that was quoted can take."""
    return (book.request.count if security == BUNDLE else 0) + book.fill_count + 1


@kernel(inline=True)
def rounding_margin(book: Book, turnover: float) -> float:
    """The most that rounding can have taken from a cost, if that is not negligible."""
    margin = _COST_ROUNDING * turnover
    return margin if margin > NEGLIGIBLE * book.pricer.liquidity else 0.0


@kernel(inline=True)
def _sole_outcome(book: Book) -> int:
    request = book.request
    is_sole = request.count == 1 and request.stops[0] == request.starts[0] + 1
    return int(request.starts[0]) if is_sole else BUNDLE


@kernel
def _shares_costing(book: Book, cost: float) -> float:
    """Size and quote the request so that it has this cost. Returns its shares, or NaN."""
    request, outcome = book.request, _sole_outcome(book)
    if not request.units[request.count - 1]:  # it has a condition
        resize(request, 0.0)
        if quote(book) / cost >= 1:  # the refund alone takes it all, as it can if prices exceed 1
            return math.nan
    elif cost > 0:
        resize(request, 1.0)
        if outcome == BUNDLE:
            shares = book.pricer.shares_of_event_for(request, cost)
        else:
            shares = book.pricer.shares_for(outcome, cost)
        shares -= rounding_margin(book, shares)
        resize(request, shares)
        book.fill_count, book.sets = 0, 0.0
        if book.orders.count:
            quote(book)
        if book.fill_count == 0:
            return shares
    guess, low, high, excess, slope = 0.0, -math.inf, math.inf, -cost, abs(cost)
    for step in range(MOST_STEPS):  # in units of the cost
        previous, previous_excess = guess, excess
        guess, low, high = next_guess(guess, excess, slope, low, high, step)
        if not -guess * abs(cost) < _LARGEST_SALE * (abs(cost) + book.pricer.liquidity):
            break
        shares = guess * abs(cost)
        resize(request, shares)
        excess = quote(book) + rounding_margin(book, book.turnover) - cost
        if min(abs(excess / cost), abs(1 - previous / guess)) <= _SEARCH_ROUNDING:
            return shares
        slope = secant(excess - previous_excess, guess - previous)
    return math.nan


@kernel(inline=True)
def _least_held(book: Book, account: int, span: int) -> float:
    start = book.request.starts[span]
    return smallest(window(book.positions[account], start, book.request.stops[span] - start))


@kernel
def _clear_holdings(book: Book, account: int, security: int, shares: float) -> float:
    """Trade a holding whole where the request misses it only by rounding. Returns the shares."""
    request = book.request
    for span in range(request.count):
        held, size = book.positions[account, request.starts[span]], request.sizes[span]
        if request.units[span] and abs(held + size) <= CLEARING_TOLERANCE * abs(size):
            request.sizes[span] = -held
            if security != BUNDLE:
                resize(request, -held)
                return float(-held)
    return shares


@kernel(inline=True)
def _round_up(amount: float, tick: float) -> float:
    if tick == 0:
        return amount
    ticks = amount / tick
    slack = min(_TICK_TOLERANCE * abs(ticks), _MOST_TICK_SLACK)
    # Dividing by 100 gives the double nearest to so many cents; multiplying by 0.01 may not.
    return float(np.ceil(ticks - slack)) / (1 / tick) + 0.0
