"""Quantiles of the outcome around a prediction, learnt from that prediction's past errors.

The quantile at level τ is the prediction + s·(β·b + w·θ). Here s is the size of error to expect,
and b is the cell's recent bias. Each θ takes gradient steps on its pinball loss, which is quantile
tracking (Angelopoulos, Candès and Tibshirani 2023): it rises when outcomes exceed it too often,
and falls otherwise. The width w does the same for all levels at once, which is quicker when the
scale is out, and β is the share of a bias that recurs.
"""

import math
from collections.abc import Sequence

import numpy as np

from marketmix._arrays import Matrix, Vector
from marketmix._calibration import scale
from marketmix._calibration.scale import LARGEST_ERROR, LEARNT_BEFORE, SCALE, SHORT_MEMORY
from marketmix._compiled import kernel, window
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game, Learning
from marketmix._convex.vectors import snapped

# After the scale's memo. The quantiles are as they were before any were put in order or cut at 0.
IS_NOTED, _CENTRE, _BIAS, _SHIFT, _WIDTH, QUANTILES = range(scale.MEMO_SIZE, scale.MEMO_SIZE + 6)

# The first steps are as small as if this many had gone before.
_PRIOR_STEPS = 10.0
_QUANTILE_RATE, _WIDTH_RATE, _BIAS_RATE = 0.15, 0.3, 0.5
# The width is set by how often errors fall outside the central interval that misses this share.
_MISSES = 0.1


def _logistic(level: float) -> float:
    """A quantile of the logistic distribution whose mean absolute value is 1."""
    return math.log(level / (1 - level)) / math.log(4)


_LIMIT = _logistic(1 - _MISSES / 2)


class ErrorQuantiles(Learning):
    learnt = ("scale", "offsets", "width", "recurring", "biases", "delays")
    scale: scale.ErrorScale
    offsets: Vector  # θ
    width: float
    recurring: float  # β
    biases: Matrix  # by unit and horizon, the fading sum of errors in their expected sizes
    delays: float  # summed over the errors: 1, and the outcomes learnt while each was awaited
    levels: Vector
    paces: Vector  # 1 over the standard deviation of each level's gradient
    memo_size: int

    def __init__(self, game: Game, levels: Sequence[float], trust_in_spread: float = 1.0) -> None:
        self.scale, self.levels = scale.ErrorScale(game, trust_in_spread), np.array(levels)
        self.offsets, self.width = np.array(list(map(_logistic, levels))), 1.0
        self.biases = np.zeros((len(game.units), len(game.horizons)))
        self.paces = 1 / np.sqrt(self.levels * (1 - self.levels))
        self.memo_size = QUANTILES + len(levels)


@kernel
def predict_quantiles(
    state: ErrorQuantiles, round: Round, centre: float, spread: float, memo: Vector
) -> bool:
    """Write the memo, and return whether anything is known of the error to expect."""
    is_known = scale.expect(state.scale, round, centre, spread, memo)
    cell, size = (round.unit, round.horizon), memo[SCALE]
    memo[IS_NOTED], memo[_CENTRE], memo[_WIDTH] = 1.0, centre, state.width
    memo[_BIAS] = state.biases[cell] / (state.scale.recent_rounds[cell] + 1)
    memo[_SHIFT] = state.recurring * memo[_BIAS]
    quantiles = window(memo, QUANTILES, len(state.levels))
    for index in range(len(quantiles)):
        quantiles[index] = centre + size * (memo[_SHIFT] + state.width * state.offsets[index])
    return is_known


@kernel
def learn_quantiles(state: ErrorQuantiles, round: Round, memo: Vector) -> float:
    """Learn from a round's outcome. Returns the size of step that suits its delay.

    Rounds that are open together share their surprises, and none has seen the others' steps. So
    steps shrink with the root of the summed delays, as in gradient descent with late feedback.
    """
    outcome, cell = round.outcome, (round.unit, round.horizon)
    error = outcome - snapped(memo[_CENTRE], outcome)
    delay = 1 + state.scale.outcomes - memo[LEARNT_BEFORE]
    rate = 1 / math.sqrt(state.delays + (1 + _PRIOR_STEPS) * delay)
    state.biases[cell] *= SHORT_MEMORY
    if memo[SCALE] > 0:
        state.delays += delay
        relative, quantiles = error / memo[SCALE], window(memo, QUANTILES, len(state.levels))
        for index in range(len(quantiles)):
            slope = state.levels[index] - (outcome < quantiles[index])
            state.offsets[index] += _QUANTILE_RATE * rate * state.paces[index] * slope
        left = relative - memo[_SHIFT]
        state.width *= 1 + _WIDTH_RATE * rate * ((abs(left) > memo[_WIDTH] * _LIMIT) - _MISSES)
        pull = _BIAS_RATE * rate * memo[_BIAS] * (int(left > 0) - int(left < 0))
        state.recurring = min(max(state.recurring + pull, 0.0), 1.0)
        state.biases[cell] += min(max(relative, -LARGEST_ERROR), LARGEST_ERROR)
    scale.learn_scale(state.scale, round, abs(error), rate, memo)
    return rate


@kernel(inline=True)
def floor_of(state: ErrorQuantiles, least_predicted: float) -> float:
    """0 if neither the prediction nor any outcome has been negative, and else minus infinity."""
    return 0.0 if state.scale.lowest >= 0 and least_predicted >= 0 else -math.inf


@kernel(inline=True)
def nest(quantiles: Vector, floor: float) -> None:
    """Make quantiles rise from a floor, by moving the outer of any two that cross."""
    middle = len(quantiles) // 2
    quantiles[middle] = max(quantiles[middle], floor)
    for index in range(middle + 1, len(quantiles)):
        quantiles[index] = max(quantiles[index], quantiles[index - 1])
    for index in range(middle - 1, -1, -1):
        quantiles[index] = min(max(quantiles[index], floor), quantiles[index + 1])
