"""ML-Poly (Gaillard, Stoltz and van Erven 2014)."""

import attrs

from marketmix._arrays import Vector
from marketmix._compiled import kernel
from marketmix._compiled.intrinsics import larger
from marketmix._contracts.round import Round, expert_in
from marketmix._contracts.rule import Game, RuleState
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
        regret, variance, padding = self.regret, self.variance, self.largest_square
        padding = padding if padding > 0 else 1.0
        for row in range(len(experts)):
            expert = expert_in(experts, row, len(regret))
            weights[row] = max(regret[expert], 0.0) / (variance[expert] + padding)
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
