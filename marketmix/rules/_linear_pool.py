"""The linear pool: a mixture of the experts' distributions.

Quantiles give a distribution that is uniform between neighbours. Each tail is uniform too, with
the mean of the exponential tail that passes through the two outermost quantiles.
"""

import math

import attrs
import numpy as np

from marketmix._arrays import Integers, Matrix, Vector
from marketmix._compiled import kernel
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game, Rule, RuleState
from marketmix._contracts.space import Quantiles
from marketmix._convex.selection import MASS_ROUNDING
from marketmix.rules._average import Average
from marketmix.rules._wrapper import Wrapper, pass_inward


@attrs.frozen
class LinearPool(Rule):
    """The quantiles of the mixture of the experts' distributions. It learns nothing.

    `average` takes the mean of each quantile, and so has the experts' mean width. The mixture is
    wider where they disagree. It is weighted by the prior if there is one. For probabilities and
    numbers the two rules are the same.

    Examples
    --------
    >>> import marketmix as mm
    >>> forecasts = mm.Forecasts([[[0, 1, 2], [1, 2, 3]]], [2], quantiles=[0.25, 0.5, 0.75])
    >>> mm.replay(forecasts, LinearPool()).predictions.round(2)
    array([[0.26, 1.5 , 2.74]])
    """

    name = "linear_pool"

    def bind(self, game: Game) -> RuleState:
        mean = Average().bind(game)
        return Mixture(game, mean) if isinstance(game.space, Quantiles) else mean


class Mixture(Wrapper):
    """The mixture of the distributions, with the inner rule's weights.

    When the inner rule learns, it is shown the mixture as its own prediction.
    """

    learnt = ("inner",)
    levels: Vector  # with 0 and 1 at the ends
    knots: Matrix  # each expert's quantiles at those levels
    passed: Integers  # for each expert, the last knot at or below the point last tried; -1 if none
    # The width of each tail, over the gap between the two quantiles beside it.
    lower_tail: float
    upper_tail: float

    def __init__(self, game: Game, inner: RuleState) -> None:
        levels = np.array([0, *game.space.levels, 1])
        super().__init__(game, inner, 0, levels=levels, knots=np.zeros((game.experts, len(levels))))
        self.passed = np.zeros(game.experts, np.int64)
        if game.space.width > 1:
            self.lower_tail = 2 / math.log(levels[2] / levels[1])
            self.upper_tail = 2 / math.log((1 - levels[-3]) / (1 - levels[-2]))

    @kernel
    def predict(self, round: Round) -> None:
        self.inner.predict(pass_inward(self, round))
        forecasts, prediction, width = round.forecasts, round.prediction, len(round.prediction)
        for row in range(len(forecasts)):
            knots, given = self.knots[row], forecasts[row]
            for column in range(width):
                knots[1 + column] = given[column]
            knots[0] = knots[1] - self.lower_tail * (given[min(1, width - 1)] - knots[1])
            knots[width + 1] = knots[width] + self.upper_tail * (knots[width] - knots[width - 1])
            self.passed[row] = -1
        for column in range(width):
            level, floor = self.levels[1 + column], prediction[column - 1] if column else -math.inf
            quantile, is_clear = _solve(self, round, column, level - MASS_ROUNDING)
            if not is_clear:  # it may be in a gap between the experts, so take the gap's middle
                quantile = (quantile + _solve(self, round, column, level + MASS_ROUNDING)[0]) / 2
            prediction[column] = max(quantile, floor)

    @kernel
    def update(self, round: Round) -> None:
        self.inner.update(round)


@kernel
def _solve(state: Mixture, round: Round, column: int, level: float) -> tuple[float, bool]:
    """Where the mixture reaches a level, and whether it is known to go on rising there.

    Newton's method, in a bracket from which each step removes a whole linear piece.
    """
    low, high, guess = math.inf, -math.inf, round.prediction[column]
    for row in range(len(round.weights)):
        if round.weights[row]:
            low, high = (
                min(low, round.forecasts[row, column]),
                max(high, round.forecasts[row, column]),
            )
    while low < high:
        guess = guess if low <= guess < high else low + (high - low) / 2
        guess = guess if guess < high else low  # the two are neighbouring doubles
        mass, density, start, end = _piece_at(state, round.weights, guess)
        guess += (level - mass) / density if density else math.copysign(math.inf, level - mass)
        if guess < start:
            high = start
        elif guess < end:
            return min(max(guess, low), high), (end - guess) * density > 4 * MASS_ROUNDING
        else:
            low = end
    return (high if high > -math.inf else low), False


@kernel(inline=True)
def _piece_at(state: Mixture, weights: Vector, point: float) -> tuple[float, float, float, float]:
    """The mixture's mass up to a point, its density there, and the ends of that linear piece."""
    levels, last = state.levels, len(state.levels) - 1
    mass, density, start, end = 0.0, 0.0, -math.inf, math.inf
    for row in range(len(weights)):
        knots, at = state.knots[row], state.passed[row]
        while at < last and knots[at + 1] <= point:
            at += 1
        while at >= 0 and knots[at] > point:
            at -= 1
        state.passed[row] = at
        left, right = knots[at] if at >= 0 else -math.inf, knots[at + 1] if at < last else math.inf
        start, end = max(start, left), min(end, right)
        if 0 <= at < last:
            slope = weights[row] * (levels[at + 1] - levels[at]) / max(right - left, 1e-300)
            mass, density = (
                mass + weights[row] * levels[at] + slope * (point - left),
                density + slope,
            )
        elif at == last:
            mass += weights[row]
    return mass, density, start, end
