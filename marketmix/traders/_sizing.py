"""How the built-in traders size their orders to their means, so that a poor one still takes part.

The market refuses whole what a budget does not cover. These traders then ask for a quarter as much,
up to three times. Only an order that they give up on counts as refused.
"""

from marketmix._books.fill import FILLED
from marketmix._books.placing import dealing_prices
from marketmix._compiled import kernel
from marketmix._contracts.strategy import PASSING, Strategy, is_accepted, trade, trade_within

_ATTEMPTS, _SHRINKAGE = 4, 0.25


class Pushing(Strategy):
    """A strategy that may call `push`."""

    @kernel(deferred=True)
    def _push_through_orders(self, outcome: int, price: float, limit: float) -> bool:
        book = self.market.book
        if price > dealing_prices(book, outcome)[1]:
            traded = limit_within_means(self, PASSING, outcome, limit, price / (1 - book.fee))
        else:
            traded = limit_within_means(self, PASSING, outcome, -limit, price * (1 - book.fee))
        return 0 < abs(traded) < limit


@kernel
def push(strategy: Pushing, outcome: int, price: float, limit: float) -> bool:
    """Trade an outcome towards a price, by at most `limit` shares. Says whether it got there."""
    book = strategy.market.book
    if book.orders.count:
        return strategy._push_through_orders(outcome, price, limit)
    shares = book.pricer.shares_to(outcome, price)
    capped = min(max(shares, -limit), limit)
    return trade_within_means(strategy, outcome, capped) and abs(shares) < limit


@kernel(inline=True)
def trade_within_means(strategy: Strategy, outcome: int, shares: float) -> bool:
    """Trade these shares or fewer, and return whether any were traded."""
    if shares == 0:
        return False
    for _ in range(_ATTEMPTS):
        status = trade(strategy, outcome, shares)[0]
        if status == FILLED:
            break
        shares *= _SHRINKAGE
    return is_accepted(strategy, status)


@kernel
def limit_within_means(
    strategy: Strategy, order: int, outcome: int, shares: float, price: float
) -> float:
    """Place a limit order for these shares or fewer, and return those that traded at once."""
    for _ in range(_ATTEMPTS):
        status, traded, _, _ = trade_within(strategy, order, outcome, shares, price)
        if status == FILLED:
            break
        shares = (traded or shares) * _SHRINKAGE
    return traded if is_accepted(strategy, status) else 0.0
