"""The quantiles of a mixture of the experts' distributions.

Quantiles give a distribution that is uniform between neighbours. Each tail is uniform too, with
the mean of the exponential tail that passes through the two outermost quantiles.
"""

import math

import numpy as np

from marketmix._arrays import Ids, Matrix, Vector
from marketmix._compiled import kernel
from marketmix._compiled.intrinsics import larger
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game, RuleState
from marketmix._convex.selection import MASS_ROUNDING
from marketmix.rules._wrapper import Wrapper, pass_inward

# Stands for infinity, which times a density of 0 would be NaN.
_FAR = 1e300


class Mixture(Wrapper):
    """The mixture of the distributions, with the inner rule's weights.

    When the inner rule learns, it is shown the mixture as its own prediction.
    """

    learnt = ("inner",)
    # With 0 and 1 twice at the ends, so that the flat pieces beyond the tails are like any other.
    levels: Vector
    knots: Matrix  # each expert's quantiles at those levels, from minus infinity to infinity
    # Each expert's piece at the point last tried: its first knot, its ends, and their levels.
    pieces: Ids
    starts: Vector
    ends: Vector
    start_levels: Vector
    end_levels: Vector
    moving: Ids  # the rows whose piece is not yet the right one
    # For each level, the least and greatest quantile that has weight. The mixture's lies between.
    lows: Vector
    highs: Vector
    # The width of each tail, over the gap between the two quantiles beside it.
    lower_tail: float
    upper_tail: float

    def __init__(self, game: Game, inner: RuleState) -> None:
        levels = np.array([0, 0, *game.space.levels, 1, 1])
        super().__init__(game, inner, 0, levels=levels, knots=np.zeros((game.experts, len(levels))))
        self.knots[:, 0], self.knots[:, -1] = -_FAR, _FAR
        self.pieces, self.moving = np.zeros((2, game.experts), np.uint32)
        self.starts, self.ends, self.start_levels, self.end_levels = np.zeros((4, game.experts))
        self.lows, self.highs = np.zeros((2, game.space.width))
        if game.space.width > 1:
            self.lower_tail = 2 / math.log(levels[3] / levels[2])
            self.upper_tail = 2 / math.log((1 - levels[-4]) / (1 - levels[-3]))

    @kernel
    def predict(self, round: Round) -> None:
        self.inner.predict(pass_inward(self, round))
        if len(round.weights) == 1:
            return
        _lay_out(self, round.forecasts, round.weights)
        weights, prediction, levels = round.weights, round.prediction, self.levels
        guess, floor = prediction[0], -math.inf
        for column in range(len(prediction)):
            level = levels[2 + column]
            quantile, density = _solve(self, weights, column, level - MASS_ROUNDING, guess)
            if not density:  # it may be in a gap between the experts, so take the gap's middle
                beyond, _ = _solve(self, weights, column, level + MASS_ROUNDING, quantile)
                quantile = (quantile + beyond) / 2
            floor = prediction[column] = max(quantile, floor)
            guess = quantile + (levels[3 + column] - level) / density

    @kernel
    def update(self, round: Round) -> None:
        self.inner.update(round)


@kernel(inline=True)
def _lay_out(state: Mixture, forecasts: Matrix, weights: Vector) -> None:
    """Write the knots and each level's bracket, and put every expert on its first piece."""
    width, lows, highs = forecasts.shape[1], state.lows, state.highs
    for column in range(width):
        lows[column], highs[column] = math.inf, -math.inf
    for row in range(len(forecasts)):
        knots, given = state.knots[row], forecasts[row]
        shut_out = 0.0 if weights[row] else math.inf
        for column in range(width):
            quantile = knots[2 + column] = given[column]
            lows[column] = -larger(-lows[column], -quantile - shut_out)
            highs[column] = larger(highs[column], quantile - shut_out)
        first, last = given[0], given[width - 1]
        knots[1] = first - state.lower_tail * (given[min(1, width - 1)] - first)
        knots[width + 2] = last + state.upper_tail * (last - knots[width])
        state.pieces[row], state.starts[row], state.ends[row] = 0, -_FAR, knots[1]
        state.start_levels[row] = state.end_levels[row] = 0.0


@kernel
def _solve(
    state: Mixture, weights: Vector, column: int, level: float, guess: float
) -> tuple[float, float]:
    """Where the mixture reaches a level, and its density there, or 0 if it may stop rising.

    Newton's method, in a bracket from which each step removes a whole linear piece.
    """
    low, high = state.lows[column], state.highs[column]
    while low < high:
        guess = guess if low <= guess < high else low + (high - low) / 2
        guess = guess if guess < high else low  # the two are neighbouring doubles
        _move_to(state, len(weights), guess)
        mass, density, start, end = _piece_at(state, weights, guess)
        guess += (level - mass) / density if density else math.copysign(math.inf, level - mass)
        if start <= guess < end:
            is_clear = (end - guess) * density > 4 * MASS_ROUNDING
            return min(max(guess, low), high), density if is_clear else 0.0
        low, high = (low, start) if guess < start else (end, high)
    return high, 0.0


@kernel(inline=True)
def _move_to(state: Mixture, size: int, point: float) -> None:
    """Give each expert the piece that holds a point."""
    levels, knots, pieces, moving = state.levels, state.knots, state.pieces, state.moving
    starts, start_levels = state.starts, state.start_levels
    ends, end_levels = state.ends, state.end_levels
    count, one = np.uint64(0), np.uint64(1)  # unsigned, so that no index is checked for wrapping
    for row in range(size):  # a list of those who must move spares a branch that nothing predicts
        moving[count] = row
        count += np.uint64((point < starts[row]) | (point >= ends[row]))
    for place in range(count):
        row = moving[place]
        piece = np.uint64(pieces[row])
        while knots[row, piece + one] <= point:
            piece += one
        while knots[row, piece] > point:
            piece -= one
        pieces[row], starts[row], ends[row] = piece, knots[row, piece], knots[row, piece + one]
        start_levels[row], end_levels[row] = levels[piece], levels[piece + one]


@kernel(reorder=True)
def _piece_at(state: Mixture, weights: Vector, point: float) -> tuple[float, float, float, float]:
    """The mixture's mass up to a point, its density there, and the ends of that linear piece."""
    starts, start_levels = state.starts, state.start_levels
    ends, end_levels = state.ends, state.end_levels
    mass, density, start, end = 0.0, 0.0, -math.inf, -math.inf
    for row in range(len(weights)):
        slope = (end_levels[row] - start_levels[row]) / larger(ends[row] - starts[row], 1e-300)
        mass += weights[row] * (start_levels[row] + slope * (point - starts[row]))
        density += weights[row] * slope
        start, end = larger(start, starts[row]), larger(end, -ends[row])
    return mass, density, start, -end
