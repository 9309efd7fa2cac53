"""The error that is peculiar to a unit and horizon, such as a weather station's in a valley."""

import numpy as np

from marketmix._arrays import Matrix
from marketmix._compiled import kernel
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game, Learning

# A cell's mean is of its last 30 errors or so, and of two more that are taken to be 0.
_MEMORY, _PRIOR_ERRORS = 0.97, 2.0


class LocalBias(Learning):
    """Each cell's mean error, and a ridge regression that says how much of it will recur.

    Errors come as multiples of the typical one. They are measured from their overall mean, which a
    lopsided loss may want to keep.
    """

    learnt = ("total", "count", "mean", "rounds", "products", "squares", "error_squares")
    # By unit and horizon.
    total: Matrix
    count: Matrix
    mean: float
    rounds: float
    # Sums of a cell's bias times the next error, of its square, and of that error's square.
    products: float
    squares: float
    error_squares: float

    def __init__(self, game: Game) -> None:
        self.total, self.count = np.zeros((2, len(game.units), len(game.horizons)))


@kernel(inline=True)
def bias_in(state: LocalBias, round: Round) -> float:
    """The shrunken mean of the past errors of this round's unit and horizon."""
    unit, horizon = round.unit, round.horizon
    return float(state.total[unit, horizon] / (state.count[unit, horizon] + _PRIOR_ERRORS))


@kernel(inline=True)
def recurring_share(state: LocalBias, steps: float) -> float:
    """The regression's slope, from 0 to 1. Its penalty is one step's squared errors."""
    penalised = state.squares + state.error_squares / max(steps, 1.0)
    return min(max(state.products / penalised, 0.0), 1.0) if penalised > 0 else 0.0


@kernel
def learn_bias(state: LocalBias, round: Round, bias: float, error: float) -> None:
    """Learn a round's error, given the bias that its cell had when it was predicted."""
    unit, horizon = round.unit, round.horizon
    if unit or horizon:
        state.rounds += 1
        state.mean += (error - state.mean) / state.rounds
        error -= state.mean
        state.total[unit, horizon] = _MEMORY * state.total[unit, horizon] + error
        state.count[unit, horizon] = _MEMORY * state.count[unit, horizon] + 1
        state.products += bias * error
        state.squares += bias * bias
        state.error_squares += error * error
