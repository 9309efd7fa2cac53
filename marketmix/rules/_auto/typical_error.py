"""The size of error to expect in a round, which puts large and small series on one scale."""

import math

import numpy as np

from marketmix._arrays import Vector
from marketmix._compiled import kernel
from marketmix._contracts.rule import Game, Learning

# A unit's typical error is that of its last 50 rounds or so.
_MEMORY = 0.98
# No error counts as more than this many typical ones.
_LARGEST_SCORE = 4.0
# A round whose spread suggests this much less than its unit's error is from a smaller series.
_ALLOWANCE = 3.0


class UnitErrors(Learning):
    """Each unit's recent mean absolute error, which is 0 before the first."""

    learnt = ("mean", "weight")
    mean: Vector
    weight: Vector

    def __init__(self, game: Game) -> None:
        self.mean, self.weight = np.zeros((2, len(game.units)))


@kernel(inline=True)
def add_error(errors: UnitErrors, unit: int, error: float) -> None:
    weight = errors.weight[unit] = _MEMORY * errors.weight[unit] + 1
    errors.mean[unit] += (abs(error) - errors.mean[unit]) / weight


class TypicalError(Learning):
    """A unit's mean error, but not much more than the round's spread has usually implied."""

    learnt = ("by_unit", "log_ratio", "count")
    by_unit: UnitErrors
    log_ratio: float  # the mean, of an error over its round's spread
    count: float

    def __init__(self, game: Game) -> None:
        self.by_unit = UnitErrors(game)


@kernel
def typical_error(state: TypicalError, unit: int, log_spread: float) -> float:
    """The error to expect. The log spread is minus infinity if all the forecasts are equal."""
    implied = _ALLOWANCE * math.exp(log_spread + state.log_ratio) or math.inf
    return min(float(state.by_unit.mean[unit]), implied)


@kernel
def score_error(state: TypicalError, unit: int, log_spread: float, error: float) -> float:
    """Learn from an error, and return it as a multiple of the typical one."""
    errors = state.by_unit
    # One wild outcome must not set the scale.
    largest = errors.weight[unit] * _LARGEST_SCORE * errors.mean[unit] or math.inf
    add_error(errors, unit, min(abs(error), largest))
    if not error:
        return 0.0
    if log_spread > -math.inf:
        state.count += 1
        state.log_ratio += (math.log(abs(error)) - log_spread - state.log_ratio) / state.count
    score = error / typical_error(state, unit, log_spread)
    return min(max(score, -_LARGEST_SCORE), _LARGEST_SCORE)
