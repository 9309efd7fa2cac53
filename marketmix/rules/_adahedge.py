"""AdaHedge (de Rooij, van Erven, Grünwald and Koolen 2014)."""

import math

import attrs
import numpy as np

from marketmix._arrays import Vector
from marketmix._compiled import kernel, window
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game, RuleState
from marketmix._convex.simplex import exponentiate
from marketmix.rules._regret import RegretRule, RegretState, log_prior, regrets_in


@attrs.frozen
class AdaHedge(RegretRule):
    """Exponential weights at η = ln K/Δ, where Δ sums the gaps between mean and mix loss."""

    name = "adahedge"

    def bind(self, game: Game) -> RuleState:
        return Hedging(game, self.gradient, gap=0.0)


class Hedging(RegretState):
    learnt = ("regret", "gap")
    regret: Vector
    gap: float
    complexity: float
    log_prior: Vector
    shares: Vector

    def __init__(self, game: Game, gradient: bool, gap: float) -> None:
        super().__init__(game, gradient, gap=gap, log_prior=log_prior(game))
        self.complexity, self.shares = math.log(max(game.experts, 2)), np.zeros(game.experts)

    @kernel
    def predict(self, round: Round) -> None:
        _weigh(self, round, round.weights)
        round.blend()

    @kernel
    def update(self, round: Round) -> None:
        experts, regrets, confidence = round.experts, regrets_in(self, round), round.confidence
        shares, regret = window(self.shares, 0, len(experts)), self.regret
        before, mass_before, mean = _weigh(self, round, shares), 0.0, 0.0
        for row in range(len(experts)):
            mass_before += confidence[row] * shares[row]
            mean += confidence[row] * shares[row] * regrets[row]
            regret[experts[row]] += regrets[row]
        after, mass_after = _weigh(self, round, shares), 0.0
        for row in range(len(experts)):
            mass_after += confidence[row] * shares[row]
        if mass_before > 0:
            mix = after - before + math.log(mass_after / mass_before) * self.gap / self.complexity
            self.gap += max(mix - mean / mass_before, 0.0)


@kernel
def _weigh(state: Hedging, round: Round, weights: Vector) -> float:
    """Write π exp(η(R − c)) for those present, and return c. While Δ = 0, η is infinite."""
    experts, regret, log_prior = round.experts, state.regret, state.log_prior
    rate, top = state.complexity / state.gap, -math.inf
    for expert in experts:
        top = max(top, regret[expert]) if log_prior[expert] > -math.inf else top
    for row in range(len(experts)):
        deficit = top - regret[experts[row]]
        weights[row] = log_prior[experts[row]] - (rate * deficit if deficit > 0 else 0.0)
    return top + exponentiate(weights) / rate
