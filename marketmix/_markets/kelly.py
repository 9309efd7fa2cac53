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
    if 1 < np.count_nonzero(belief) < space.width:
        raise MarketmixError("A Kelly bundle needs every belief above 0, or all but one at 0.")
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
    best, is_cheap = NO_EDGE, False
    for outcome in range(len(values)):
        price = curve.price(outcome)
        if values[outcome] - price / kept > least and curve.base[outcome] > -math.inf:
            best, is_cheap, least = outcome, True, values[outcome] - price / kept
        elif price * kept - values[outcome] > least and _saleable(curve, outcome) > 0:
            best, is_cheap, least = outcome, False, price * kept - values[outcome]
    return best, is_cheap


@kernel
def kelly_bet(
    book: Book, belief: Vector, wealth: Vector, values: Vector, tolerance: float
) -> tuple[int, float]:
    """The best bet on the one security that is most mispriced: its outcome and signed shares.

    With two outcomes that is the whole Kelly portfolio. With more, repeated bets converge on it.
    """
    total = 0.0
    for index in range(len(belief)):
        values[index] = belief[index] / max(wealth[index], _LEAST_WEALTH)
        total += values[index]
    for index in range(len(belief)):
        values[index] /= total
    outcome, is_cheap = best_edge(book, values, tolerance)
    if outcome == NO_EDGE:
        return NO_EDGE, 0.0
    curve, markup = book.curve, 1 / (1 - book.fee) if is_cheap else 1 - book.fee
    price, stake = markup * curve.price(outcome), max(wealth[outcome], _LEAST_WEALTH)
    excess = _overpayment(belief, wealth, outcome, 0.0, 0.0, price)
    # The slope if prices move as the LMSR's do, which is close enough to start from.
    slope = total * price * (1 - price) * (1 + stake / curve.liquidity)
    guess = affordable = 0.0
    low, high = _ruinous(wealth, outcome, price)
    low = max(low, -_saleable(curve, outcome))
    for step in range(MOST_STEPS):
        previous, previous_excess = guess, excess
        guess, low, high = next_guess(guess, excess, slope, low, high, step)
        if not abs(guess - previous) > tolerance * abs(guess):
            break
        paid = markup * curve.cost_of(outcome, guess)
        excess = _overpayment(belief, wealth, outcome, guess, paid, markup * curve.price_after)
        affordable = guess if math.isfinite(excess) else affordable
        slope = secant(excess - previous_excess, guess - previous)
    return outcome, affordable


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
    belief: Vector, wealth: Vector, outcome: int, shares: float, paid: float, price: float
) -> float:
    """Minus the gain from one more share, times the wealth if it wins. Infinite past ruin."""
    winning, losing = wealth[outcome] + shares - paid, 0.0
    if winning < 0 and shares:
        return math.copysign(math.inf, shares)
    for index in range(len(belief)):
        if index != outcome:
            if wealth[index] < paid and shares:
                return math.copysign(math.inf, shares)
            losing += belief[index] / max(wealth[index] - paid, _LEAST_WEALTH)
    return float(price * losing * winning - belief[outcome] * (1 - price))
