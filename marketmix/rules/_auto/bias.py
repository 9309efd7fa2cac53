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

    An error is measured in its cell's mean absolute errors, so that no large unit or wild outcome
    swamps the rest. It is measured from the overall mean, which a lopsided loss may want to keep.
    """

    learnt = ("total", "count", "scale", "mean", "rounds", "products", "squares", "error_squares")
    # By unit and horizon.
    total: Matrix
    count: Matrix
    scale: Matrix
    mean: float
    rounds: float
    # Sums of a cell's bias times the next error, of its square, and of that error's square.
    products: float
    squares: float
    error_squares: float

    def __init__(self, game: Game) -> None:
        self.total, self.count, self.scale = np.zeros((3, len(game.units), len(game.horizons)))


@kernel(inline=True)
def bias_in(state: LocalBias, round: Round) -> float:
    """The shrunken mean of the past errors of this round's unit and horizon."""
    unit, horizon = round.unit, round.horizon
    return float(state.total[unit, horizon] / (state.count[unit, horizon] + _PRIOR_ERRORS))


@kernel(inline=True)
def expected_error(state: LocalBias, round: Round, steps: float, largest_scale: float) -> float:
    """The part of the bias that will recur. The regression's penalty is a step's squared errors."""
    penalised = state.squares + state.error_squares / max(steps, 1.0)
    slope = min(max(state.products / penalised, 0.0), 1.0) if penalised > 0 else 0.0
    scale = min(float(state.scale[round.unit, round.horizon]), largest_scale)
    return slope * bias_in(state, round) * scale


@kernel
def learn_bias(state: LocalBias, round: Round, bias: float, error: float) -> None:
    """Learn a round's error, given the bias that its cell had when it was predicted."""
    cell = round.unit, round.horizon
    if round.unit or round.horizon:
        count = state.count[cell] = _MEMORY * state.count[cell] + 1
        state.scale[cell] += (abs(error) - state.scale[cell]) / count
        error = error / state.scale[cell] if error else 0.0
        state.rounds += 1
        state.mean += (error - state.mean) / state.rounds
        error -= state.mean
        state.total[cell] = _MEMORY * state.total[cell] + error
        state.products += bias * error
        state.squares += bias * bias
        state.error_squares += error * error
