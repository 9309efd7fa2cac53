"""One number between −1 and 1, learnt by online Newton steps."""

import math

from marketmix._compiled import kernel
from marketmix._contracts.rule import Learning

# A prior of 0 ± ¼, in a likelihood whose unit is a typical loss.
_PRIOR_PRECISION = 16.0


class Coefficient(Learning):
    """The minimum of a quadratic model of the loss, whose curvature is the squared slope.

    A step whose rounds all err the same way is one piece of evidence, not many, so its curvature
    is the square of its summed slope where that exceeds the sum of squares.
    """

    learnt = ("value", "pull", "curvature", "step", "rounds", "slopes", "squares", "values")
    value: float
    # The model, from the steps before the latest.
    pull: float
    curvature: float
    # The latest step, and sums over its rounds.
    step: float
    rounds: float
    slopes: float
    squares: float
    values: float


@kernel
def observe(coefficient: Coefficient, step: float, value: float, slope: float) -> None:
    """Learn from the loss's slope at the value that a round of this step was predicted with."""
    if step != coefficient.step:
        coefficient.pull, coefficient.curvature = _model(coefficient)
        coefficient.step = step
        coefficient.rounds = coefficient.slopes = coefficient.squares = coefficient.values = 0.0
    coefficient.rounds += 1
    coefficient.values += value
    if slope * slope < math.inf:
        coefficient.slopes += slope
        coefficient.squares += slope * slope
    pull, curvature = _model(coefficient)
    coefficient.value = min(max(pull / (_PRIOR_PRECISION + curvature), -1.0), 1.0)


@kernel(inline=True)
def _model(coefficient: Coefficient) -> tuple[float, float]:
    """The pull and curvature, with the latest step included."""
    curvature = max(coefficient.slopes * coefficient.slopes, coefficient.squares)
    pull = curvature * coefficient.values / max(coefficient.rounds, 1.0) - coefficient.slopes
    return coefficient.pull + pull, coefficient.curvature + curvature
