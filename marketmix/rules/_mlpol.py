"""ML-Poly (Gaillard, Stoltz and van Erven 2014)."""

import attrs

from marketmix._arrays import Vector
from marketmix._contracts.rule import Game, Round, RuleState
from marketmix._native import kernel
from marketmix._native.intrinsics import larger
from marketmix.rules._regret import RegretRule, RegretState, regrets_in


@attrs.frozen
class MLPol(RegretRule):
    """Polynomial weights with a rate per expert: w = R₊/(V + max E²). It takes no prior."""

    name = "mlpol"

    def bind(self, game: Game) -> RuleState:
        self.refuse_prior(game)
        return _Polynomial(game, self.gradient)


class _Polynomial(RegretState):
    learnt = ("regret", "variance", "largest_square")
    regret: Vector
    variance: Vector
    largest_square: float

    @kernel
    def predict(self, round: Round) -> None:
        experts, weights = round.experts, round.weights
        regret, variance, floor = self.regret, self.variance, self.largest_square
        floor = floor if floor > 0 else 1.0
        is_everyone = len(experts) == len(regret)
        for row in range(len(experts)):
            expert = row if is_everyone else experts[row]
            weights[row] = max(regret[expert], 0.0) / (variance[expert] + floor)
        round.blend()

    @kernel
    def update(self, round: Round) -> None:
        experts, regrets = round.experts, regrets_in(self, round)
        regret, variance, largest = self.regret, self.variance, self.largest_square
        is_everyone = len(experts) == len(regret)
        for row in range(len(experts)):
            expert, gain = row if is_everyone else experts[row], regrets[row]
            regret[expert] += gain
            variance[expert] += gain * gain
            largest = larger(largest, gain * gain)
        self.largest_square = largest
