"""The one function that fills an order, for markets and simulations alike."""

import math

import numpy as np

from marketmix._arrays import Vector
from marketmix._books.book import BUNDLE, FIRST_EVENT, Book
from marketmix._compiled import kernel
from marketmix._convex.pricer import bundle_cost, shares_for_event

FILLED, NO_ROOM, OVER_BUDGET, OVER_LIMIT, NEGATIVE_SHARES, BELOW_TICK, NOT_FINITE, SETTLED = range(
    8
)
# A change that misses a balance by this share of itself was meant to clear it: 0.3 − 0.1 − 0.2.
_CLEARING_TOLERANCE = 1e-11
# An amount that misses a whole number of ticks only by the cost's rounding is that number.
_TICK_TOLERANCE, _MOST_TICK_SLACK = 1e-14, 1e-6


@kernel
def fill(
    book: Book, account: int, outcome: int, size: float, spends: bool, limit: float, commits: bool
) -> tuple[int, float, float, float]:
    """Trade `size` shares, or if `spends` as many as `size` buys, paying at most `limit`.

    Returns a status, the shares, their cost and the amount paid. The books change only if the
    status is FILLED and the order `commits`.
    """
    if book.is_settled:
        return SETTLED, 0.0, 0.0, 0.0
    pricer, legs, position = book.pricer, book.legs, book.positions[account]
    shares, cost, paid = size, 0.0, 0.0
    event = outcome if outcome <= FIRST_EVENT else 0
    if outcome < 0:  # one security costs the same to the last digit, however it is ordered
        outcome = _sole_leg(book.order)
        shares *= 1.0 if outcome == BUNDLE else book.order[outcome]
    if spends:
        paid = -_round_up(-size, book.tick)
        cost = paid * (1 - book.fee)
        if not cost > 0:
            return BELOW_TICK, 0.0, 0.0, 0.0
        if outcome == BUNDLE:
            shares = shares_for_event(pricer, book.order, cost)
        else:
            shares = pricer.shares_for(outcome, cost)
    first, last = (0, len(legs)) if outcome == BUNDLE else (outcome, outcome + 1)
    event *= outcome == BUNDLE
    if event and not spends:
        shares = _clearing_event(position, book.order, shares)
    shortest, buys = book.shortest[account], False
    for index in range(first, last):
        leg = shares * book.order[index] if outcome == BUNDLE else shares
        if not (spends or event) and _clears(position[index], leg):
            leg = -position[index]
        legs[index] = leg
        standing = pricer.base[index] + pricer.sold[index]
        if (
            standing + leg < pricer.least_shares
            and leg < 0
            and not _clears(standing - pricer.least_shares, leg)
        ):
            return NEGATIVE_SHARES, shares, 0.0, 0.0
        shortest, buys = min(shortest, position[index] + leg), buys or leg > 0
    if not spends:
        if outcome == BUNDLE:
            cost = bundle_cost(pricer, legs, 1.0)
        else:
            shares = legs[outcome]
            cost = pricer.cost_of(outcome, shares)
        paid = _round_up(cost / (1 - book.fee) if cost > 0 else cost * (1 - book.fee), book.tick)
        if buys and cost >= 0:  # even a cost that underflows
            paid = max(paid, book.tick)
    if not (math.isfinite(cost) and math.isfinite(shares)):
        return NOT_FINITE, shares, cost, paid
    if paid > limit:
        return OVER_LIMIT, shares, cost, paid
    cash = book.cash[account] - paid
    if cash + shortest + book.credit[account] < 0:
        shortest = _shortest_after(book, position, first, last)
        if cash + shortest < 0:
            # Complete sets make `paid` as large as one likes, so it cannot set the scale alone.
            means = max(book.cash[account] + book.shortest[account], 0.0) + pricer.liquidity
            if -(cash + shortest) > _CLEARING_TOLERANCE * min(abs(paid), means):
                return OVER_BUDGET, shares, cost, paid
            paid, cash = book.cash[account] + shortest, 0.0 - shortest
    if commits:
        if book.keeps_entries and book.entry_count + (1 if event else last - first) > len(
            book.entries
        ):
            return NO_ROOM, shares, cost, paid
        if book.keeps_entries:
            _record(book, account, event, shares, first, last, cost, paid)
        for index in range(first, last):
            position[index] += legs[index]
            pricer.sold[index] += legs[index]
        pricer.note_change(outcome)
        book.cash[account], book.shortest[account] = cash, shortest
        book.maker.takings += paid
        book.maker.fees += paid - cost
    return FILLED, shares, cost, paid


@kernel
def _sole_leg(order: Vector) -> int:
    """The one outcome in an order, or BUNDLE if it has more or none."""
    sole, legs = BUNDLE, 0
    for index in range(len(order)):
        if order[index] != 0:
            sole, legs = index, legs + 1
    return sole if legs == 1 else BUNDLE


@kernel(inline=True)
def _clears(balance: float, change: float) -> bool:
    return abs(balance + change) <= _CLEARING_TOLERANCE * abs(change)


@kernel(inline=True)
def _round_up(amount: float, tick: float) -> float:
    if tick == 0:
        return amount
    ticks = amount / tick
    slack = min(_TICK_TOLERANCE * abs(ticks), _MOST_TICK_SLACK)
    # Dividing by 100 gives the double nearest to so many cents; multiplying by 0.01 may not.
    return float(np.ceil(ticks - slack)) / (1 / tick) + 0.0


@kernel
def _shortest_after(book: Book, position: Vector, first: int, last: int) -> float:
    """The smallest position in an outcome that can still win, once these legs are added."""
    shortest = math.inf
    for index in range(len(position)):
        if book.pricer.base[index] > -math.inf:
            leg = book.legs[index] if first <= index < last else 0.0
            shortest = min(shortest, position[index] + leg)
    return shortest


@kernel(inline=True)
def _clearing_event(position: Vector, event: Vector, shares: float) -> float:
    """The shares of an event, or a holding in it that they miss only by rounding."""
    for index in range(len(event)):
        if event[index] and _clears(position[index], shares):
            return -float(position[index])
    return shares


@kernel(inline=True)
def _record(
    book: Book,
    account: int,
    event: int,
    shares: float,
    first: int,
    last: int,
    cost: float,
    paid: float,
) -> None:
    """Write an entry for the event, or else for each of the legs from `first` to `last`."""
    entries, row = book.entries, book.entry_count
    for index in range(first, first + 1 if event else last):
        security, size = (event, shares) if event else (index, book.legs[index])
        if size != 0:
            entries[row, 0], entries[row, 1], entries[row, 2] = book.trade_count, account, security
            entries[row, 3], entries[row, 4], entries[row, 5] = size, cost, paid
            row, cost, paid = row + 1, 0.0, 0.0
    book.trade_count += row > book.entry_count
    book.entry_count = row
