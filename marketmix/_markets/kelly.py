"""The trades that maximise a bettor's expected log wealth, allowing for their own price impact."""

import math
from typing import Any

import numpy as np

from marketmix._arrays import Floats, Vector
from marketmix._contracts.space import Space
from marketmix._convex.curve import Curve
from marketmix._convex.roots import MOST_STEPS, next_guess, secant
from marketmix._errors import ConvergenceError, MarketmixError
from marketmix._markets.book import Book
from marketmix._markets.checks import distribution, per_outcome
from marketmix._markets.market import Market
from marketmix._native import kernel

NO_EDGE = -1
# A portfolio is final once no price is further than this from the bettor's value for it.
_FINAL_EDGE = 1e-11
_MOST_BETS = 20_000
# Stands in for no wealth at all, on which the bettor would set an infinite value.
_LEAST_WEALTH = 1e-150
# An outcome that is believed at no more than this share of its price is written off.
_WRITTEN_OFF = 0.02


def kelly_bundle(market: Market, belief: Any, wealth: Any) -> Floats:
    """The r that maximises Σ belief·ln(wealth + r − cost(r)), before fees. It trades nothing.

    `wealth` is a number, or one for each outcome: cash plus position.

    >>> market = Market(2, liquidity=1e9)
    >>> bundle = kelly_bundle(market, [0.8, 0.2], wealth=100)
    >>> (100 + bundle - market.cost(bundle)).round(3)
    array([160.,  40.])
    """
    space = Space.of(market.outcomes)
    belief = distribution(belief, "beliefs", space)
    wealth = per_outcome([wealth] * space.width if np.isscalar(wealth) else wealth, "wealth", space)
    if wealth.min() < 0:
        raise MarketmixError(f"The wealth must not be negative, but is {wealth.min():g}.")
    scratch = Market(space.width, market.entropy, market.liquidity, shares=market.shares)
    for _ in range(_MOST_BETS):
        outcome, shares = kelly_bet(
            scratch._book, belief, wealth, np.empty_like(belief), _FINAL_EDGE
        )
        if abs(shares) <= np.spacing(wealth.max()) or outcome == NO_EDGE:
            return scratch.outstanding
        wealth -= scratch.trade_many([outcome], [shares])[0]
        wealth[outcome] += shares
    raise ConvergenceError(f"The Kelly portfolio did not settle within {_MOST_BETS:,} trades.")


@kernel(inline=True)
def best_edge(book: Book, values: Vector, least: float) -> tuple[int, bool]:
    """The security furthest from its value, by over `least` after fees, and if it is cheap."""
    curve, kept = book.curve, 1 - book.fee
    best, is_cheap, dust = NO_EDGE, False, least * curve.liquidity
    for outcome in range(len(values)):
        price = curve.price(outcome)
        if values[outcome] - price / kept > least and curve.base[outcome] > -math.inf:
            best, is_cheap, least = outcome, True, values[outcome] - price / kept
        elif price * kept - values[outcome] > least and _saleable(curve, outcome) > dust:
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
    curve, markup = book.curve, 1 / (1 - book.fee) if is_cheap else 1 - book.fee
    price, stake = markup * curve.price(outcome), max(wealth[outcome], _LEAST_WEALTH)
    resale = 0.0
    for index in range(len(belief)):  # from here on, `values` holds the beliefs that count
        is_sold = index != outcome and _is_written_off(curve, belief, index)
        resale += total * curve.price(index) * (1 - book.fee) if is_sold else 0.0
        values[index] = 0.0 if is_sold else belief[index]
    excess = _overpayment(values, wealth, resale, outcome, 0.0, 0.0, price)
    # The slope if prices move as the LMSR's do, which is close enough to start from.
    slope = total * price * (1 - price) * (1 + stake / curve.liquidity)
    guess = affordable = 0.0
    low, high = _ruinous(wealth, outcome, price)
    floor = -_saleable(curve, outcome)
    for step in range(MOST_STEPS):
        previous, previous_excess = guess, excess
        guess, low, high = next_guess(guess, excess, slope, low, high, step)
        guess = max(guess, floor)
        if not abs(guess - previous) > tolerance * abs(guess):
            break
        paid = markup * curve.cost_of(outcome, guess)
        price = markup * curve.price_after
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
    curve, kept = book.curve, 1 - book.fee
    total, rest, only_sells = 0.0, 1.0, False
    for index in range(len(belief)):
        values[index] = belief[index] / max(wealth[index], _LEAST_WEALTH)
        if _is_written_off(curve, belief, index):
            rest, only_sells = rest - kept * curve.price(index), True
        else:
            total += values[index]
    total /= max(rest, _LEAST_WEALTH)
    for index in range(len(belief)):
        values[index] /= total
        if only_sells:
            price = kept * curve.price(index)
            if _is_written_off(curve, belief, index):  # its edge is the wealth left to sell
                values[index] = price - min(price * wealth[index] * total - belief[index], price)
            values[index] = min(values[index], price)
    return total


@kernel(inline=True)
def _is_written_off(curve: Curve, belief: Vector, outcome: int) -> bool:
    return curve.sums_to_one and float(belief[outcome]) <= _WRITTEN_OFF * curve.price(outcome)


@kernel(inline=True)
def _saleable(curve: Curve, outcome: int) -> float:
    """How many shares the maker will take back."""
    return float(curve.base[outcome] + curve.sold[outcome]) - curve.floor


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
