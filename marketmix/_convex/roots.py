"""Roots of increasing functions of one variable."""

import math
from collections.abc import Callable

from marketmix._compiled import kernel

# Enough for bisection alone to cross the range of a double, should Newton steps never help.
MOST_STEPS = 4000
# Newton's method needs more steps than this only on an exponential tail, where it is slow. From
# then on, every other step is a bisection.
_PURE_NEWTON_STEPS = 12


@kernel
def next_guess(
    guess: float, excess: float, slope: float, low: float, high: float, step: int
) -> tuple[float, float, float]:
    """Narrow the bracket (low, high), whose ends may be infinite, and pick a point inside it.

    Returns the point and the new bracket. The point equals `guess` when no double is left to try.
    """
    if excess > 0:
        high = guess
    else:
        low = guess
    newton = guess - excess / slope
    if math.isinf(high - low):
        reach = 4 * (abs(guess) + 1)  # a flat stretch would send Newton to infinity
        if not abs(newton - guess) < reach:
            newton = guess - math.copysign(reach, excess)
        return newton, low, high
    may_use_newton = step < _PURE_NEWTON_STEPS or step % 2 == 0
    if newton == guess or (may_use_newton and low < newton < high):
        return newton, low, high
    middle = low + (high - low) / 2
    return (middle if low < middle < high else guess), low, high


@kernel(inline=True)
def secant(rise: float, run: float) -> float:
    """A slope for `next_guess` from two trials. NaN, which makes it bisect, if they show none."""
    return rise / run if 0 < rise / run < math.inf else math.nan


def root(
    function: Callable[[float], float], start: float, step: float, furthest: float
) -> float | None:
    """Where a Python function crosses 0, sought from `start`; None if not within `furthest`."""
    from scipy.optimize import brentq

    if (first := function(start)) == 0:
        return start
    near, reach = start, math.copysign(step, -first)
    while function(start + reach) * math.copysign(1, first) > 0:
        if abs(reach) >= furthest:
            return None
        near, reach = start + reach, math.copysign(min(4 * abs(reach), furthest), reach)
    return float(brentq(function, near, start + reach, xtol=1e-300, maxiter=MOST_STEPS))
