"""The trades that maximise a bettor's expected log wealth, allowing for their own price impact."""

import math

from marketmix._arrays import Vector
from marketmix._books.book import Book
from marketmix._compiled import kernel
from marketmix._convex.pricer import Pricer
from marketmix._convex.roots import MOST_STEPS, next_guess, secant

NO_EDGE = -1
# Stands in for no wealth at all, on which the bettor would set an infinite value.
_LEAST_WEALTH = 1e-150
# An outcome that is believed at no more than this share of its price is written off.
_WRITTEN_OFF = 0.02


@kernel(inline=True)
def best_edge(book: Book, values: Vector, least: float) -> tuple[int, bool]:
    """The security furthest from its value, by over `least` after fees, and if it is cheap."""
    pricer, kept = book.pricer, 1 - book.fee
    best, is_cheap, dust = NO_EDGE, False, least * pricer.liquidity
    for outcome in range(len(values)):
        price = pricer.price(outcome)
        if values[outcome] - price / kept > least and pricer.base[outcome] > -math.inf:
            best, is_cheap, least = outcome, True, values[outcome] - price / kept
        elif price * kept - values[outcome] > least and _saleable(pricer, outcome) > dust:
            best, is_cheap, least = outcome, False, price * kept - values[outcome]
    return best, is_cheap


@kernel
def kelly_bet(
    book: Book, belief: Vector, wealth: Vector, values: Vector, tolerance: float
) -> tuple[int, float]:
    """The best bet on the one security that is most mispriced: its outcome and signed shares.

    With two outcomes that is the whole Kelly portfolio. With more, repeated bets converge on it.
    """
    total = _value_securities(book, belief, wealth, values)
    outcome, is_cheap = best_edge(book, values, tolerance)
    if outcome == NO_EDGE:
        return NO_EDGE, 0.0
    pricer, markup = book.pricer, 1 / (1 - book.fee) if is_cheap else 1 - book.fee
    price, stake = markup * pricer.price(outcome), max(wealth[outcome], _LEAST_WEALTH)
    resale = 0.0
    for index in range(len(belief)):  # from here on, `values` holds the beliefs that count
        is_sold = index != outcome and _is_written_off(pricer, belief, index)
        resale += total * pricer.price(index) * (1 - book.fee) if is_sold else 0.0
        values[index] = 0.0 if is_sold else belief[index]
    excess = _overpayment(values, wealth, resale, outcome, 0.0, 0.0, price)
    # The slope if prices move as the LMSR's do, which is close enough to start from.
    slope = total * price * (1 - price) * (1 + stake / pricer.liquidity)
    guess = affordable = 0.0
    low, high = _ruinous(wealth, outcome, price)
    largest_sale = -_saleable(pricer, outcome)
    for step in range(MOST_STEPS):
        previous, previous_excess = guess, excess
        guess, low, high = next_guess(guess, excess, slope, low, high, step)
        guess = max(guess, largest_sale)
        if not abs(guess - previous) > tolerance * abs(guess):
            break
        paid = markup * pricer.cost_of(outcome, guess)
        price = markup * pricer.price_after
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
def _saleable(pricer: Pricer, outcome: int) -> float:
    """How many shares the maker will take back."""
    return float(pricer.base[outcome] + pricer.sold[outcome]) - pricer.least_shares


@kernel(inline=True)
def _ruinous(wealth: Vector, outcome: int, price: float) -> tuple[float, float]:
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
