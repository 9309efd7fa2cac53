"""ML-Poly (Gaillard, Stoltz and van Erven 2014)."""

import attrs

from marketmix._arrays import Vector
from marketmix._compiled import kernel
from marketmix._compiled.intrinsics import larger
from marketmix._contracts.round import Round, expert_in
from marketmix._contracts.rule import Game, RuleState
from marketmix.rules._regret import RegretRule, RegretState, refuse_prior, regrets_in


@attrs.frozen
class MLPol(RegretRule):
    """Polynomial weights with a rate for each expert, which needs no tuning.

    A round's regret r to an expert is the rule's loss less the expert's. With R the sum of r, V the
    sum of r², and E the largest |r| to any expert so far, the weights are in proportion to

        w = max(R, 0)/(V + E²).

    So only experts who are ahead of the rule have weight. If none is, all share equally. The rule
    takes no prior.

    Parameters
    ----------
    gradient
        Whether regret is measured on the loss's tangent at the prediction. The rule then competes
        with the best fixed blend of the experts, and otherwise with the best expert.

    References
    ----------
    Gaillard, Stoltz and van Erven (2014), A second-order bound with excess losses.

    Examples
    --------
    The first prediction is 2, and the regrets to the two experts are −1 and 1.

    >>> import marketmix as mm
    >>> forecasts = mm.Forecasts([[1, 3], [1, 3]], [2.5, 2.5])
    >>> mm.replay(forecasts, MLPol()).weights[1]
    array([0., 1.])
    """

    name = "mlpol"

    def bind(self, game: Game) -> RuleState:
        refuse_prior(self, game)
        return Polynomial(game, self.gradient)


class Polynomial(RegretState):
    """A regret below `least_regret` is taken for rounding."""

    learnt = ("regret", "variance", "largest_square")
    regret: Vector
    variance: Vector
    largest_square: float
    least_regret: float

    @kernel
    def predict(self, round: Round) -> None:
        experts, weights = round.experts, round.weights
        regret, variance, padding = self.regret, self.variance, self.largest_square
        padding, least = padding if padding > 0 else 1.0, self.least_regret
        for row in range(len(experts)):
            expert = expert_in(experts, row, len(regret))
            weights[row] = max(regret[expert] - least, 0.0) / (variance[expert] + padding)
        round.blend()

    @kernel
    def update(self, round: Round) -> None:
        experts, regrets = round.experts, regrets_in(self, round)
        regret, variance, largest = self.regret, self.variance, self.largest_square
        for row in range(len(experts)):
            expert, gain = expert_in(experts, row, len(regret)), regrets[row]
            regret[expert] += gain
            variance[expert] += gain * gain
            largest = larger(largest, gain * gain)
        self.largest_square = largest
