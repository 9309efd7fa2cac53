"""Places a limit order, which trades what it can at once and may leave the rest to wait."""

import math
from collections.abc import Mapping

from marketmix._arrays import Array
from marketmix._books.book import BUNDLE, Book
from marketmix._books.fill import CLOSED, FILLED, OVER_BUDGET, complete, payment, rounding_margin
from marketmix._books.matching import PRICE_TOLERANCE, best_prices
from marketmix._books.posting import NEGLIGIBLE, cost_with_fills, least_worth, rest, shares_filled
from marketmix._books.queues import BIDS, NO_ORDER, write_order
from marketmix._compiled import kernel
from marketmix._convex.bundle import hold_outcome, resize
from marketmix._convex.pricer import markup


@kernel
def place_order(
    book: Book, order: int, account: int, outcome: int, shares: float, limit: float, rests: bool
) -> tuple[int, float, float, float]:
    """Trade up to a limit, which includes the fee. `order` is a number that is free.

    Returns a status, and the shares that trade at once with their cost and the amount paid.
    """
    if book.is_closed:
        return CLOSED, 0.0, 0.0, 0.0
    orders, request, traded, cost, paid = book.orders, book.request, 0.0, 0.0, 0.0
    write_order(orders, order, account, outcome, shares, limit, book.fee)
    if rests and not _is_covered(book, order):
        return OVER_BUDGET, 0.0, 0.0, 0.0
    if _may_trade(book, order):
        book.matcher.match(book.pricer.nothing, order)
        traded = math.copysign(shares_filled(book, order), shares)
    if traded:
        book.turnover = abs(traded)
        hold_outcome(request, outcome)
        resize(request, traded)
        cost = cost_with_fills(book, math.nan)
        # Rounding may not take the order past its limit, unless the maker would feel the loss.
        least = cost + rounding_margin(book, book.turnover) - NEGLIGIBLE * book.pricer.liquidity
        paid = max(min(payment(book, cost), traded * limit), least)
        status, paid = complete(book, account, outcome, traded, cost, paid, order * rests, True)
        if status != FILLED:
            return status, traded, cost, paid
    orders.remaining[order] -= abs(traded)
    orders.placed = max(orders.placed, order)
    if rests and orders.remaining[order] > 0:
        rest(book, order)
    return FILLED, traded, cost, paid


@kernel
def dealing_prices(book: Book, outcome: int) -> tuple[float, float]:
    """What the next share fetches and costs before fees, from the maker or an order."""
    orders, price = book.orders, book.pricer.price(outcome)
    bid, offer = best_prices(orders, 0 if orders.is_folded else outcome)
    if orders.is_folded and outcome:
        bid, offer = 1 - offer, 1 - bid if bid else math.inf
    return max(price - markup(book.pricer), bid), min(price, offer)


@kernel
def fill_crossed(book: Book) -> None:
    """Fill the orders that a change of prices has reached. What they overpay counts as a fee.

    The entries must have room for every resting order and one more. Nothing else can refuse it.
    """
    book.request.count, book.turnover = 0, 0.0
    book.matcher.match(book.pricer.nothing, NO_ORDER)
    book.maker.fees -= cost_with_fills(book, 0.0)
    account = len(book.cash) - 1  # blank, and it trades nothing
    complete(book, account, BUNDLE, 0.0, 0.0, 0.0, NO_ORDER, True)


def requeue_from(book: Book, stated: Mapping[str, Array]) -> None:
    """Give a book that has no orders these ones, as the STATED columns, oldest first."""
    count = len(stated["shares"])
    book.orders.make_room(count)
    book.orders.placed = count
    for name, column in stated.items():
        getattr(book.orders, name)[1 : count + 1] = column.reshape(count)
    _requeue(book)


@kernel
def _requeue(book: Book) -> None:
    orders = book.orders
    for order in range(1, orders.placed + 1):
        if orders.is_resting[order]:
            account, outcome = orders.accounts[order], orders.outcomes[order]
            shares, limit = orders.shares[order], orders.limits[order]
            remaining = orders.remaining[order]
            write_order(orders, order, account, outcome, shares, limit, book.fee)
            orders.remaining[order] = remaining
            rest(book, order)


@kernel
def _is_covered(book: Book, order: int) -> bool:
    """Whether the budget holds however much of this order and the account's others is filled."""
    orders, request, account = book.orders, book.request, book.orders.accounts[order]
    shares, limit, cash = orders.shares[order], orders.limits[order], book.cash[account]
    stake = shares * limit if shares > 0 else -shares * (1 - limit)
    staked = book.bid_stakes[account] + book.offer_stakes[account] + stake
    if cash + book.shortest[account] - staked + book.credit[account] >= 0:
        return True
    # The worst that the order can do is to lose its stake wherever it loses at all.
    hold_outcome(request, orders.outcomes[order])
    resize(request, math.copysign(stake, shares))
    least = least_worth(book, account, cash - stake if shares > 0 else cash)[0]
    return -least <= NEGLIGIBLE * min(staked, book.pricer.liquidity)


@kernel
def _may_trade(book: Book, order: int) -> bool:
    """Whether an order reaches the maker or the other side of its queue, or ties with either."""
    queue, price = book.orders.queues[order], float(book.orders.prices[order])
    bid, offer = best_prices(book.orders, queue // 2)
    fetches, costs = dealing_prices(book, queue // 2)
    reach = abs(markup(book.pricer)) + PRICE_TOLERANCE  # other outcomes' orders may close that gap
    if queue % 2 == BIDS:
        return price > bid + PRICE_TOLERANCE and price >= costs - reach
    return price < offer - PRICE_TOLERANCE and price <= fetches + reach
