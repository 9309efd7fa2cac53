"""Small trades where a price leaves 0, worked out in decimal arithmetic.

Such a price is the difference of two numbers near 1, so doubles hold few of its digits.
"""

import bisect
import decimal
from decimal import Decimal

from marketmix._arrays import Vector
from marketmix._convex.curve import COST, SHARES_FOR, Curve
from marketmix._convex.potential import Potential
from marketmix._convex.roots import MOST_STEPS
from marketmix._native import kernel, slot

# An answer above this share of the liquidity has 11 digits, however small the price.
_LARGE_ANSWER = 2e-5
# Doubles will do unless this relative change in q changes the price by this factor.
_NUDGE, _SENSITIVE = 1e-8, 1.001
# A decimal power takes tens of microseconds, and a solution takes a hundred for each outcome.
_MOST_OUTCOMES = 50
# A cost is a difference of potentials. It is found to the first precision that leaves 15 digits.
_PRECISIONS, _DIGITS_LEFT = (50, 120, 350), 15
# Far more than the error of shares found in doubles: relative, and as a share of the liquidity.
_RELATIVE_MISS, _ABSOLUTE_MISS = 1e-3, 1e-12
# Shares are found to this share of an amount, or to its square of the liquidity.
_FINEST = 1e-16
# Rounding can take a Newton step past a root near 0, so a step divides its guess by at most this.
LONGEST_FALL = 10**12


class _Refined(Curve):
    @kernel
    def refine(self, question: int, direction: Vector, given: float, answer: float) -> float:
        is_affordable = not self.potential.is_hurried and len(direction) <= _MOST_OUTCOMES
        if is_affordable and abs(answer) < _LARGE_ANSWER * self.liquidity:
            shares = given if question == COST else answer
            cheap = _worth_at_dearer_end(self, direction, shares, 0.0)
            if _worth_at_dearer_end(self, direction, shares, _NUDGE) > _SENSITIVE * cheap:
                return self.solve(question, direction, given, answer)
        return answer

    @slot
    def solve(self, question: int, direction: Vector, given: float, answer: float) -> float:
        if question == COST:
            return self._outcome(direction, given)[0]
        from scipy.optimize import brentq

        def excess(shares: float) -> float:
            cost, price = self._outcome(direction, shares)
            return (cost if question == SHARES_FOR else price) / given - 1

        miss = _RELATIVE_MISS * abs(answer) + _ABSOLUTE_MISS * self.liquidity
        least = _FINEST * (given if question == SHARES_FOR else _FINEST * self.liquidity)
        return float(brentq(excess, answer - miss, answer + miss, xtol=least, maxiter=MOST_STEPS))

    def _outcome(self, direction: Vector, shares: float) -> tuple[float, float]:
        """The cost of so many shares of a bundle, and its price afterwards."""
        potential = self.potential
        assert isinstance(potential, Edged)
        legs, liquidity = list(map(Decimal, direction.tolist())), Decimal(self.liquidity)
        for digits in _PRECISIONS:
            with decimal.localcontext(decimal.Context(digits)):
                parts = zip(self.base.tolist(), self.sold.tolist(), strict=True)
                held = [Decimal(base) + Decimal(sold) for base, sold in parts]
                top = max(held)
                start = [(each - top) / liquidity for each in held]
                size = Decimal(shares) / liquidity
                end = [each + size * leg for each, leg in zip(start, legs, strict=True)]
                (before, old), (after, new) = map(potential.evaluate_exactly, (start, end))
                cost = liquidity * (after - before)
                price = sum(each * leg for each, leg in zip(new, legs, strict=True) if each)
                is_free = not any(
                    leg and (a or b) for leg, a, b in zip(legs, old, new, strict=True)
                )
                if is_free or abs(after - before) > Decimal(10) ** (_DIGITS_LEFT - digits):
                    break
        return 0.0 if is_free else float(cost), float(price)


class Edged(Potential):
    """A potential whose prices are a power of the heights (v − λ)₊."""

    shortcuts = _Refined

    def evaluate_exactly(self, point: list[Decimal]) -> tuple[Decimal, list[Decimal]]:
        """`evaluate`, up to a constant, at the decimal context's precision."""
        raise NotImplementedError


def heights_above(point: list[Decimal], power: Decimal) -> tuple[Decimal, list[Decimal]]:
    """The λ for which Σ (v − λ)₊^power = 1, and those heights."""
    ranked = sorted((each for each in point if each.is_finite()), reverse=True)

    def is_unpriced(level: Decimal) -> bool:
        return sum((each - level) ** power for each in ranked if each > level) >= 1

    count = bisect.bisect_left(ranked, True, key=is_unpriced)
    lowest = ranked[count - 1]
    # The sum is convex in this root of the lowest height, so Newton falls to the answer.
    degree = min(power, Decimal(1))
    root = (1 / Decimal(count)) ** (degree / power)
    while True:
        height = root ** (1 / degree)
        heights = [each - lowest + height for each in ranked[:count]]
        terms = [each**power for each in heights]
        slope = sum(term / each for term, each in zip(terms, heights, strict=True))
        lower = root * (1 - (sum(terms) - 1) * degree / (power * height * slope))
        if not lower < root:
            heights = [each - lowest + height if each >= lowest else Decimal(0) for each in point]
            return lowest - height, heights
        root = max(lower, root / LONGEST_FALL)


def power_prices(point: list[Decimal], power: Decimal) -> tuple[Decimal, list[Decimal]]:
    """The potential whose prices are (v − λ)₊^power, and those prices."""
    level, heights = heights_above(point, power)
    prices = [height**power for height in heights]
    worth = sum(price * height for price, height in zip(prices, heights, strict=True))
    return level + worth / (power + 1), prices


@kernel
def _worth_at_dearer_end(curve: Curve, direction: Vector, shares: float, nudge: float) -> float:
    """The gross price of a bundle with its purchases made, and each leg nudged upwards."""
    trial, prices, worth = curve.potential.trial, curve.potential.trial_prices, 0.0
    for index in range(len(direction)):
        trial[index] = curve.point[index] * (1 - nudge if direction[index] else 1.0)
        trial[index] += max(shares * direction[index], 0.0) / curve.liquidity
    curve.potential.evaluate(trial, prices)
    for index in range(len(direction)):
        if prices[index] > 0:
            worth += prices[index] * abs(direction[index])
    return worth
