"""The books, and the one function that fills an order, for markets and simulations alike."""

import math

import numpy as np

from marketmix._arrays import Matrix, Vector
from marketmix._convex.curve import Curve, bundle_cost, shares_for_event
from marketmix._native import Struct, kernel

# In place of an outcome: trade a multiple of `Book.order`.
BUNDLE = -1
FILLED, NO_ROOM, OVER_BUDGET, OVER_LIMIT, BELOW_FLOOR, BELOW_TICK, NOT_FINITE, SETTLED = range(8)
# A row of `entries` is one leg of a trade, and its first leg carries the money.
ENTRY_COLUMNS = ("trade", "account", "outcome", "shares", "cost", "paid")

# A change that misses a balance by this share of itself was meant to clear it: 0.3 − 0.1 − 0.2.
_CLEARING_TOLERANCE = 1e-11
# An amount that misses a whole number of ticks only by the cost's rounding is that number.
_TICK_TOLERANCE, _MOST_TICK_SLACK = 1e-14, 1e-6


class Book(Struct):
    """A maker's curve and cash, with its traders' accounts and the latest entries."""

    curve: Curve
    fee: float
    tick: float  # 0 for none
    is_settled: bool
    takings: float  # all that traders have paid, fees included
    fees: float  # the part of that beyond the cost function: fees and rounding to ticks
    # One entry or row for each account.
    cash: Vector
    credit: Vector  # infinite for a trader without a budget, and otherwise 0
    positions: Matrix
    shortest: Vector  # at most the smallest position, which spares most trades a search
    # The record.
    keeps_entries: bool
    entries: Matrix
    entry_count: int
    trade_count: int
    # Workspace.
    order: Vector
    legs: Vector

    def __init__(self, curve: Curve, fee: float, tick: float, accounts: int) -> None:
        super().__init__(curve=curve, fee=fee, tick=tick)
        self.order, self.legs = np.zeros((2, len(curve.base)))
        self.cash, self.credit, self.shortest = np.zeros((3, accounts))
        self.positions = np.zeros((accounts, len(curve.base)))
        self.entries = np.empty((0, len(ENTRY_COLUMNS)))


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
    curve, legs, position = book.curve, book.legs, book.positions[account]
    shares, cost, paid = size, 0.0, 0.0
    if outcome == BUNDLE:  # one security costs the same to the last digit, however it is ordered
        outcome = _sole_leg(book.order)
        shares *= 1.0 if outcome == BUNDLE else book.order[outcome]
    if spends:
        paid = -_round_up(-size, book.tick)
        cost = paid * (1 - book.fee)
        if not cost > 0:
            return BELOW_TICK, 0.0, 0.0, 0.0
        if outcome == BUNDLE:
            shares = shares_for_event(curve, book.order, cost)
        else:
            shares = curve.shares_for(outcome, cost)
    first, last = (0, len(legs)) if outcome == BUNDLE else (outcome, outcome + 1)
    shortest, buys = book.shortest[account], False
    for index in range(first, last):
        leg = shares * book.order[index] if outcome == BUNDLE else shares
        if not spends and _clears(position[index], leg):
            leg = -position[index]
        legs[index] = leg
        standing = curve.base[index] + curve.sold[index]
        if standing + leg < curve.floor and leg < 0 and not _clears(standing - curve.floor, leg):
            return BELOW_FLOOR, shares, 0.0, 0.0
        shortest, buys = min(shortest, position[index] + leg), buys or leg > 0
    if not spends:
        if outcome == BUNDLE:
            cost = bundle_cost(curve, legs, 1.0)
        else:
            shares = legs[outcome]
            cost = curve.cost_of(outcome, shares)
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
            means = max(book.cash[account] + book.shortest[account], 0.0) + curve.liquidity
            if -(cash + shortest) > _CLEARING_TOLERANCE * min(abs(paid), means):
                return OVER_BUDGET, shares, cost, paid
            paid, cash = book.cash[account] + shortest, 0.0 - shortest
    if commits:
        if book.keeps_entries and not _record(book, account, first, last, cost, paid):
            return NO_ROOM, shares, cost, paid
        for index in range(first, last):
            position[index] += legs[index]
            curve.sold[index] += legs[index]
        curve.note_change(outcome)
        book.cash[account], book.shortest[account] = cash, shortest
        book.takings += paid
        book.fees += paid - cost
    return FILLED, shares, cost, paid


@kernel
def pay_out(book: Book, payout: Vector) -> None:
    """Turn every position into cash, at these values for a share of each outcome."""
    for account in range(len(book.cash)):
        position, worth = book.positions[account], 0.0
        for index in range(len(payout)):
            worth += position[index] * payout[index]
            position[index] = 0.0
        # The budget held in every outcome, so only rounding could overdraw a mixture of them.
        book.cash[account] = max(book.cash[account] + worth, 0.0 - book.credit[account])
        book.shortest[account] = 0.0
        book.takings -= worth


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
        if book.curve.base[index] > -math.inf:
            leg = book.legs[index] if first <= index < last else 0.0
            shortest = min(shortest, position[index] + leg)
    return shortest


@kernel(inline=True)
def _record(book: Book, account: int, first: int, last: int, cost: float, paid: float) -> bool:
    """Write a row for each leg, if there is room."""
    entries, row = book.entries, book.entry_count
    if row + last - first > len(entries):
        return False
    for index in range(first, last):
        if book.legs[index] != 0:
            entries[row, 0], entries[row, 1], entries[row, 2] = book.trade_count, account, index
            entries[row, 3], entries[row, 4], entries[row, 5] = book.legs[index], cost, paid
            row, cost, paid = row + 1, 0.0, 0.0
    book.trade_count += row > book.entry_count
    book.entry_count = row
    return True
