"""AdaHedge (de Rooij, van Erven, Grünwald and Koolen 2014)."""

import math

import attrs
import numpy as np

from marketmix._arrays import Vector
from marketmix._contracts.rule import Game, Round, RuleState, blend
from marketmix._convex.simplex import softmax
from marketmix._native import kernel, window
from marketmix.rules._regret import RegretRule, RegretState, log_prior, regrets_in


@attrs.frozen
class AdaHedge(RegretRule):
    """Exponential weights at η = ln K/Δ, where Δ sums the gaps between mean and mix loss."""

    name = "adahedge"

    def bind(self, game: Game) -> RuleState:
        return _State(game, self.gradient, log_prior=log_prior(game), shares=np.zeros(game.experts))


class _State(RegretState):
    learnt = ("regret", "gap")
    regret: Vector
    gap: float
    log_prior: Vector
    shares: Vector

    @kernel
    def predict(self, round: Round) -> None:
        _soft_maximum(self, round, round.weights)
        for row in range(len(round.weights)):
            round.weights[row] /= round.confidence[row]  # `blend` applies it again
        blend(round)

    @kernel
    def update(self, round: Round) -> None:
        experts, regrets = round.experts, regrets_in(self, round)
        shares = window(self.shares, 0, len(experts))
        before, mean = _soft_maximum(self, round, shares), 0.0
        for row in range(len(experts)):
            mean += shares[row] * regrets[row]
            self.regret[experts[row]] += regrets[row]
        if before > -math.inf:
            self.gap += max(_soft_maximum(self, round, shares) - before - mean, 0.0)


@kernel
def _soft_maximum(state: _State, round: Round, shares: Vector) -> float:
    """(1/η) ln Σ π exp(ηR) over those present, and each one's share. While Δ = 0, η is infinite."""
    experts, regret, log_prior = round.experts, state.regret, state.log_prior
    rate = math.log(max(len(regret), 2)) / state.gap
    top = -math.inf
    for expert in experts:
        top = max(top, regret[expert]) if log_prior[expert] > -math.inf else top
    for row in range(len(experts)):
        deficit = top - regret[experts[row]]
        shares[row] = log_prior[experts[row]] + math.log(round.confidence[row])
        shares[row] -= rate * deficit if deficit > 0 else 0.0
    return top + softmax(shares, shares) / rate if top > -math.inf else softmax(shares, shares)
