"""Writes a trade into the books: the accounts, the maker's side, the orders and the entries."""

import math

import numpy as np

from marketmix._arrays import Vector
from marketmix._books.book import BUNDLE, FIRST_EVENT, Book
from marketmix._books.queues import NO_ORDER, dequeue, enqueue
from marketmix._compiled import kernel, window
from marketmix._convex.bundle import spread
from marketmix._convex.pricer import Pricer, add_exactly, restart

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
        entry[0], entry[1], entry[2], entry[3] = book.trade_count, account, security, shares
        entry[4], entry[5], entry[6] = cost, paid, order
    book.entry_count += 1


@kernel
def hand_in_sets(pricer: Pricer, sets: float) -> None:
    """Raise q by the complete sets that a sale bought and handed in."""
    base, residue = pricer.base, pricer.residue
    for index in range(len(base)):
        base[index], lost = add_exactly(base[index], sets)
        residue[index] += lost
    restart(pricer)


@kernel
def spare(book: Book, account: int, cash: float) -> tuple[float, float]:
    """After the request, with this cash: the least that an account is worth, and its shortest.

    Its worth is in the outcome that is worst for it, if just the wrong orders of its own fill.
    """
    legs, position = spread(book.request, book.legs), book.positions[account]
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
