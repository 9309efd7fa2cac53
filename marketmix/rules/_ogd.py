"""Online gradient descent on the simplex (Zinkevich 2003)."""

import math

import attrs

from marketmix._arrays import Vector
from marketmix._compiled import kernel
from marketmix._contracts.plugin import number
from marketmix._contracts.round import Round, gather
from marketmix._contracts.rule import Game, Rule, RuleState
from marketmix._convex.simplex import project
from marketmix.rules._regret import RegretState, regrets_in


@attrs.frozen
class OGD(Rule):
    """Online gradient descent on the weights.

    The weights w start at the prior. With g the gradient of round t's loss in the weights, and G
    the greatest length of g so far,

        w ← the point of the simplex nearest to w − t^(−α) g/G.

    Parameters
    ----------
    alpha
        How fast the steps shrink, α.

    References
    ----------
    Zinkevich (2003), Online convex programming and generalized infinitesimal gradient ascent.

    Examples
    --------
    The first prediction is 2 and g is (−1, −3), so each weight moves by 1/√10.

    >>> import marketmix as mm
    >>> forecasts = mm.Forecasts([[1, 3], [1, 3]], [2.5, 2.5])
    >>> mm.replay(forecasts, OGD()).weights[1].round(3)
    array([0.184, 0.816])
    """

    name = "ogd"
    alpha: float = attrs.field(default=0.5, validator=number(at_least=0))

    def bind(self, game: Game) -> RuleState:
        return _State(game, True, weight=game.prior.copy(), alpha=self.alpha)


class _State(RegretState):
    learnt = ("weight", "rounds", "largest_norm")
    weight: Vector
    rounds: float
    largest_norm: float
    alpha: float

    @kernel
    def predict(self, round: Round) -> None:
        gather(self.weight, round, round.weights)
        round.blend()

    @kernel
    def update(self, round: Round) -> None:
        # Minus the regret is the gradient up to a constant, which the projection ignores.
        experts, regrets, forecasts = round.experts, regrets_in(self, round), round.forecasts
        squares = regret_squares = 0.0
        for row in range(len(experts)):
            gradient = 0.0
            for column in range(forecasts.shape[1]):
                gradient += self.slope[column] * forecasts[row, column]
            squares += gradient * gradient
            regret_squares += regrets[row] * regrets[row]
        self.rounds += 1
        norm = math.sqrt(squares if squares < math.inf else regret_squares)
        self.largest_norm = max(self.largest_norm, norm)
        if norm > 0:
            step = self.rounds**-self.alpha / self.largest_norm
            for row in range(len(experts)):
                self.weight[experts[row]] += step * regrets[row]
            project(self.weight, self.weight)
