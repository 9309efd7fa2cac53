"""Writes a trade into the books: the taker's request, and the resting orders that it fills."""

import math

import numpy as np

from marketmix._arrays import Vector
from marketmix._books.book import (
    ACCOUNT,
    BUNDLE,
    COST,
    FIRST_EVENT,
    ORDER,
    OUTCOME,
    PAID,
    SHARES,
    TRADE,
    Book,
)
from marketmix._books.queues import NO_ORDER, dequeue, enqueue
from marketmix._compiled import kernel, window
from marketmix._convex.bundle import expand
from marketmix._convex.pricer import Pricer, add_exactly, cost_with_sets, invalidate
from marketmix._convex.vectors import smallest

# A trade may gain this part of the liquidity from rounding. Anything more goes against the trader.
NEGLIGIBLE = 1e-11
_LAST_PLACE = 2.0**-52


@kernel(inline=True)
def credited(balance: float, change: float, slack: float) -> float:
    """A trader's balance after a change, rounded down if rounding would add more than `slack`."""
    total, lost = add_exactly(balance, change)
    return total - abs(total) * _LAST_PLACE if lost < -slack else total


@kernel
def post(book: Book, account: int, start: int, stop: int, shares: float) -> None:
    """Move shares of some outcomes from the maker to an account."""
    pricer, count = book.pricer, stop - start
    position, slack = window(book.positions[account], start, count), NEGLIGIBLE * pricer.liquidity
    sold, residue = window(pricer.sold, start, count), window(pricer.residue, start, count)
    for index in range(count):
        position[index] = credited(position[index], shares, slack)
    for index in range(count):
        sold[index], lost = add_exactly(sold[index], shares)
        residue[index] += lost
    pricer.note_change(start, stop)


@kernel(inline=True)
def collect(book: Book, cost: float, paid: float) -> None:
    """Add a payment to the maker's takings."""
    maker = book.maker
    maker.takings, lost = add_exactly(maker.takings, paid)
    maker.residue += lost
    maker.fees += paid - cost


@kernel
def post_request(
    book: Book, account: int, security: int, shares: float, cost: float, paid: float, order: int
) -> None:
    """Move the request's shares to an account, take its payment, and write its entries."""
    request, is_event = book.request, security <= FIRST_EVENT
    collect(book, cost, paid)
    if is_event and shares:
        record(book, account, security, shares, cost, paid, order)
    elif request.count == 0 and paid:
        record(book, account, BUNDLE, 0.0, cost, paid, order)
    for span in range(request.count):
        start, size = request.starts[span], request.sizes[span]
        post(book, account, start, request.stops[span], size)
        if size and not is_event:
            record(book, account, start, size, cost, paid, order)
            cost = paid = 0.0


@kernel(inline=True)
def record(
    book: Book, account: int, security: int, shares: float, cost: float, paid: float, order: int
) -> None:
    if book.entry_count < len(book.entries):
        entry = book.entries[book.entry_count]
        entry[TRADE], entry[ACCOUNT], entry[OUTCOME] = book.trade_count, account, security
        entry[SHARES], entry[COST], entry[PAID], entry[ORDER] = shares, cost, paid, order
    book.entry_count += 1


@kernel
def post_action(book: Book, kind: int, account: int, security: int, deposit: float) -> None:
    """Write an entry that moves no shares, and add any signed deposit to its account."""
    if deposit:
        slack = NEGLIGIBLE * book.pricer.liquidity
        book.cash[account] = credited(book.cash[account], deposit, slack)
        book.deposits[account] = credited(book.deposits[account], deposit, slack)
    record(book, account, security, 0.0, deposit, 0.0, kind)
    book.trade_count += 1


@kernel
def hand_in_sets(pricer: Pricer, sets: float) -> None:
    """Raise q by the complete sets that a sale bought and handed in."""
    base, residue = pricer.base, pricer.residue
    for index in range(len(base)):
        base[index], lost = add_exactly(base[index], sets)
        residue[index] += lost
    invalidate(pricer)


@kernel
def least_worth(book: Book, account: int, cash: float) -> tuple[float, float]:
    """The least that an account could be worth after the request, and its smallest position.

    `cash` is its balance after paying. The least is over the live outcomes, and supposes that those
    of its resting orders that lose in each are filled.
    """
    legs, position = expand(book.request, book.legs), book.positions[account]
    slack, least, shortest = NEGLIGIBLE * book.pricer.liquidity, math.inf, math.inf
    for index in range(len(position)):
        if book.pricer.base[index] > -math.inf:
            held, pledged = credited(position[index], legs[index], slack), 0.0
            if book.order_counts[account]:
                pledged = book.bid_stakes[account] + book.pledges[account, index]
            least, shortest = min(least, (cash + held) - pledged), min(shortest, held)
    return least, shortest


@kernel
def pledge(book: Book, order: int, shares: float) -> None:
    """Set aside what so many shares of an order can lose, or if they are negative release it."""
    orders = book.orders
    account, outcome, limit = orders.accounts[order], orders.outcomes[order], orders.limits[order]
    if orders.shares[order] > 0:  # a bid loses its price on every outcome but its own
        book.bid_stakes[account] += limit * shares
        book.pledges[account, outcome] -= limit * shares
    else:
        book.offer_stakes[account] += (1 - limit) * shares
        book.pledges[account, outcome] += (1 - limit) * shares


@kernel
def rest(book: Book, order: int) -> None:
    """Queue what remains of an order, against its account's budget."""
    enqueue(book.orders, order)
    book.order_counts[book.orders.accounts[order]] += 1
    pledge(book, order, book.orders.remaining[order])
    book.matcher.room_below = book.matcher.room_above = 0.0


@kernel
def withdraw(book: Book, order: int) -> None:
    """Take an order out of its queue, if it rests there."""
    orders, account = book.orders, book.orders.accounts[order]
    if orders.is_resting[order]:
        dequeue(orders, order)
        pledge(book, order, -orders.remaining[order])
        book.order_counts[account] -= 1
        if book.order_counts[account] == 0:  # nothing is left but rounding
            book.bid_stakes[account] = book.offer_stakes[account] = 0.0
            for nth in range(2 if orders.is_folded else orders.listed_count):
                book.pledges[account, nth if orders.is_folded else orders.listed[nth]] = 0.0


@kernel
def withdraw_all(book: Book) -> None:
    orders = book.orders
    for nth in range(2 * orders.listed_count):
        queue = 2 * orders.listed[nth // 2] + nth % 2
        while orders.heads[queue] != NO_ORDER:
            withdraw(book, orders.heads[queue])


@kernel
def pay_out(book: Book, payout: Vector) -> None:
    """Turn every position into cash, at these values for a share of each outcome."""
    slack, likeliest = NEGLIGIBLE * book.pricer.liquidity, np.argmax(payout)
    for account in range(len(book.cash)):
        position = book.positions[account]
        # Complete sets are worth their number exactly, however large that is.
        sets, worth = position[likeliest], 0.0
        for index in range(len(payout)):
            worth += (position[index] - sets) * payout[index]
            if position[index]:
                position[index] = 0.0
        cash = credited(credited(book.cash[account], sets, slack), worth, slack)
        # The budget held in every outcome, so only rounding could overdraw a mixture of them.
        book.cash[account], book.shortest[account] = max(cash, 0.0 - book.credit[account]), 0.0
        collect(book, -sets, -sets)
        collect(book, -worth, -worth)


@kernel(inline=True)
def before_fee(paid: float, fee: float) -> float:
    return paid * (1 - fee) if paid > 0 else paid / (1 - fee)


@kernel(inline=True)
def sets_handed_in(least_own: float, least_net: float) -> float:
    """How many complete sets a trade hands in to a maker that is never short.

    They are the taker's own, and as many as cover the largest net sale. The arguments are the
    fewest shares of any outcome in the taker's bundle, and in that bundle with the orders' fills.
    """
    return max(least_own, 0.0) - least_net


@kernel
def shares_filled(book: Book, order: int) -> float:
    """How many shares of the incoming order the matcher filled."""
    matcher, queue = book.matcher, book.orders.queues[order]
    is_partial = matcher.current[queue] == order
    return float(matcher.taken[queue] if is_partial else book.orders.remaining[order])


@kernel
def cost_with_fills(book: Book, alone: float) -> float:
    """What the request costs once the orders pay their part; `alone` if none is filled."""
    pricer = book.pricer
    least_own = smallest(expand(book.request, book.net))
    orders_pay = visit_fills(book, False)
    if book.fill_count == 0 and not math.isnan(alone):
        return alone
    book.sets = sets_handed_in(least_own, smallest(book.net)) if pricer.never_short else 0.0
    return cost_with_sets(pricer, book.net, book.sets) - orders_pay


@kernel
def visit_fills(book: Book, posts: bool) -> float:
    """Post the resting orders' fills, or else add them to `net`. Returns their cost."""
    orders, matcher, total = book.orders, book.matcher, 0.0
    book.fill_count = 0
    for nth in range(2 * orders.listed_count):
        queue = 2 * orders.listed[nth // 2] + nth % 2
        # The fills are linked from last to first, and a ledger reads better the other way.
        order, first = matcher.finished[queue], NO_ORDER
        while order != NO_ORDER:
            if order != matcher.incoming:
                first = order
            order = orders.previous[order]
        while first != NO_ORDER and first != matcher.current[queue]:
            following = orders.left[first]
            total += _visit_fill(book, first, orders.remaining[first], posts)
            first = following
        if matcher.taken[queue] and matcher.current[queue] != matcher.incoming:
            total += _visit_fill(book, matcher.current[queue], matcher.taken[queue], posts)
    return total


@kernel
def _visit_fill(book: Book, order: int, filled: float, posts: bool) -> float:
    """Post one order's fill, or else add it to `net`. Returns its cost before fees."""
    orders, slack = book.orders, NEGLIGIBLE * book.pricer.liquidity
    account, outcome = orders.accounts[order], orders.outcomes[order]
    shares = math.copysign(filled, orders.shares[order])
    paid = shares * orders.limits[order]
    cost = before_fee(paid, book.fee)
    book.fill_count += 1
    if not posts:
        book.net[outcome] += shares
        book.turnover += filled
        return cost
    if filled == orders.remaining[order]:
        withdraw(book, order)
    else:
        pledge(book, order, -filled)
    orders.remaining[order] -= filled
    post(book, account, outcome, outcome + 1, shares)
    position, cash = book.positions[account], credited(book.cash[account], -paid, slack)
    book.shortest[account] = min(book.shortest[account], position[outcome])
    if cash + book.shortest[account] + book.credit[account] < 0:
        book.shortest[account] = smallest(position)
        if 0 < -(cash + book.shortest[account]) <= slack:  # the order was covered but for rounding
            cash = 0.0 - book.shortest[account]
    book.cash[account] = cash
    collect(book, cost, paid)
    record(book, account, outcome, shares, cost, paid, order)
    return cost
