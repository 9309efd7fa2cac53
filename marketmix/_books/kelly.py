"""The trades that maximise a bettor's expected log wealth, allowing for their own price impact."""

import math

from marketmix._arrays import Vector
from marketmix._books.book import Book
from marketmix._books.placing import dealing_prices
from marketmix._compiled import kernel
from marketmix._convex.pricer import Pricer, markup
from marketmix._convex.roots import MOST_STEPS, next_guess, secant

NO_EDGE = -1
# Stands in for no wealth at all, on which the bettor would set an infinite value.
_LEAST_WEALTH = 1e-150
# An outcome that is believed at no more than this share of its price is written off.
_WRITTEN_OFF = 0.02


@kernel(inline=True)
def best_edge(book: Book, values: Vector, least: float, with_orders: bool) -> tuple[int, bool]:
    """The security furthest from its value, by over `least` after fees, and if it is cheap."""
    pricer, kept = book.pricer, 1 - book.fee
    best, is_cheap, discount = NO_EDGE, False, markup(pricer)
    for outcome in range(len(values)):
        costs = pricer.price(outcome)
        fetches = costs - discount
        if with_orders and book.orders.count:
            fetches, costs = dealing_prices(book, outcome)
        if values[outcome] - costs / kept > least and pricer.base[outcome] > -math.inf:
            best, is_cheap, least = outcome, True, values[outcome] - costs / kept
        elif fetches * kept - values[outcome] > least:
            best, is_cheap, least = outcome, False, fetches * kept - values[outcome]
    return best, is_cheap


@kernel
def kelly_bet(
    book: Book, belief: Vector, wealth: Vector, values: Vector, tolerance: float
) -> tuple[int, float]:
    """The best bet on the one security that is most mispriced: its outcome and signed shares.

    With two outcomes that is the whole Kelly portfolio. With more, repeated bets converge on it.
    """
    total = _value_securities(book, belief, wealth, values)
    outcome, is_cheap = best_edge(book, values, tolerance, False)
    if outcome == NO_EDGE:
        return NO_EDGE, 0.0
    pricer, with_fee = book.pricer, 1 / (1 - book.fee) if is_cheap else 1 - book.fee
    price = with_fee * (pricer.price(outcome) - (0.0 if is_cheap else markup(pricer)))
    stake = max(wealth[outcome], _LEAST_WEALTH)
    resale = 0.0
    for index in range(len(belief)):  # from here on, `values` holds the beliefs that count
        is_sold = index != outcome and _is_written_off(pricer, belief, index)
        resale += total * pricer.price(index) * (1 - book.fee) if is_sold else 0.0
        values[index] = 0.0 if is_sold else belief[index]
    excess = _overpayment(values, wealth, resale, outcome, 0.0, 0.0, price)
    # The slope if prices move as the LMSR's do, which is close enough to start from.
    slope = total * price * (1 - price) * (1 + stake / pricer.liquidity)
    guess = affordable = 0.0
    low, high = _ruinous_trades(wealth, outcome, price)
    for step in range(MOST_STEPS):
        previous, previous_excess = guess, excess
        guess, low, high = next_guess(guess, excess, slope, low, high, step)
        if not abs(guess - previous) > tolerance * abs(guess):
            break
        paid = with_fee * pricer.cost_of(outcome, guess)
        price = with_fee * pricer.price_after
        excess = _overpayment(values, wealth, resale, outcome, guess, paid, price)
        affordable = guess if math.isfinite(excess) else affordable
        slope = secant(excess - previous_excess, guess - previous)
    return outcome, affordable


@kernel
def _value_securities(book: Book, belief: Vector, wealth: Vector, values: Vector) -> float:
    """Write what one more share of each is worth in cash, and return the utility of cash.

    A bettor keeps next to no wealth in an outcome that is written off, and so could afford only a
    sliver of any other. It therefore only sells, and values such wealth at what it will fetch.
    """
    pricer, kept = book.pricer, 1 - book.fee
    total, rest, only_sells = 0.0, 1.0, False
    for index in range(len(belief)):
        values[index] = belief[index] / max(wealth[index], _LEAST_WEALTH)
        if _is_written_off(pricer, belief, index):
            rest, only_sells = rest - kept * pricer.price(index), True
        else:
            total += values[index]
    total /= max(rest, _LEAST_WEALTH)
    for index in range(len(belief)):
        values[index] /= total
        if only_sells:
            price = kept * pricer.price(index)
            if _is_written_off(pricer, belief, index):  # its edge is the wealth left to sell
                values[index] = price - min(price * wealth[index] * total - belief[index], price)
            values[index] = min(values[index], price)
    return total


@kernel(inline=True)
def _is_written_off(pricer: Pricer, belief: Vector, outcome: int) -> bool:
    return pricer.sums_to_one and float(belief[outcome]) <= _WRITTEN_OFF * pricer.price(outcome)


@kernel(inline=True)
def _ruinous_trades(wealth: Vector, outcome: int, price: float) -> tuple[float, float]:
    """The sale and the purchase that would cost all of some outcome's wealth at a fixed price."""
    spare = math.inf
    for index in range(len(wealth)):
        if index != outcome:
            spare = min(spare, max(wealth[index], 0.0))
    sale = -max(wealth[outcome], 0.0) / (1 - price) if price < 1 else -math.inf
    return sale, spare / price if price > 0 else math.inf


@kernel(inline=True)
def _overpayment(
    belief: Vector,
    wealth: Vector,
    resale: float,
    outcome: int,
    shares: float,
    paid: float,
    price: float,
) -> float:
    """Minus the gain from one more share, times the wealth if it wins. Infinite past ruin."""
    winning, losing = wealth[outcome] + shares - paid, resale
    if winning < 0 and shares:
        return math.copysign(math.inf, shares)
    for index in range(len(belief)):
        if index != outcome:
            if wealth[index] < paid and shares:
                return math.copysign(math.inf, shares)
            losing += belief[index] / max(wealth[index] - paid, _LEAST_WEALTH)
    return float(price * losing * winning - belief[outcome] * (1 - price))
