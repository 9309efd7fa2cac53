"""The fills that the matcher found: what they leave for the taker to pay, and posting them."""

import math

from marketmix._books.book import Book
from marketmix._books.posting import NEGLIGIBLE, collect, credited, pledge, post, record, withdraw
from marketmix._books.queues import NO_ORDER
from marketmix._compiled import kernel
from marketmix._convex.bundle import spread
from marketmix._convex.pricer import cost_with_sets
from marketmix._convex.vectors import smallest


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
def filled_of(book: Book, order: int) -> float:
    """How many shares of the incoming order the matcher filled."""
    matcher, queue = book.matcher, book.orders.queues[order]
    is_partial = matcher.current[queue] == order
    return float(matcher.taken[queue] if is_partial else book.orders.remaining[order])


@kernel
def cost_with_fills(book: Book, alone: float) -> float:
    """What the request costs once the orders pay their part; `alone` if none is filled."""
    pricer = book.pricer
    least_own = smallest(spread(book.request, book.net))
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
            first, order = order if order != matcher.incoming else first, orders.previous[order]
        while first != NO_ORDER and first != matcher.current[queue]:
            following = orders.left[first]
            total += _visit(book, first, orders.remaining[first], posts)
            first = following
        if matcher.taken[queue] and matcher.current[queue] != matcher.incoming:
            total += _visit(book, matcher.current[queue], matcher.taken[queue], posts)
    return total


@kernel
def _visit(book: Book, order: int, filled: float, posts: bool) -> float:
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
