"""Exponential weights in each expert's own units, with forgetting and steps of many rounds."""

import math

import numpy as np

from marketmix._arrays import Vector
from marketmix._compiled import kernel, window
from marketmix._contracts.round import Round, expert_in
from marketmix._contracts.rule import Game
from marketmix._convex.simplex import exponentiate
from marketmix._convex.vectors import total_of
from marketmix.rules._regret import RegretState, log_prior, regrets_in

# A variance that has decayed this far is none, and its reciprocal would overflow.
_LEAST_VARIANCE = 1e-290


class Tracker(RegretState):
    """w = π exp(boldness·R/√(V + H)), where H is the harmonic mean of the V that are present.

    Rounds that were predicted from the same state, such as a week's locations, share their
    surprises. They count as one step: V sums the squares of whole steps' regrets. At each of an
    expert's steps, its past is multiplied by `memory`.
    """

    learnt = ("regret", "variance", "step_regret", "last_step", "updates")
    regret: Vector
    variance: Vector  # of the steps before the latest
    step_regret: Vector
    last_step: Vector
    updates: float
    memory: float
    boldness: float
    log_prior: Vector

    def __init__(self, game: Game, *, gradient: bool, memory: float, boldness: float) -> None:
        super().__init__(game, gradient, memory=memory, boldness=boldness, memo_size=1)
        self.log_prior, self.last_step = log_prior(game), np.full(game.experts, -1.0)

    @kernel
    def predict(self, round: Round) -> None:
        experts, weights, round.memo[0] = round.experts, round.weights, self.updates
        variance, step_regret = self.variance, self.step_regret
        regret, log_prior, boldness = self.regret, self.log_prior, self.boldness
        spreads = window(self.regrets, 0, len(experts))
        known = 0
        for row in range(len(experts)):
            expert = expert_in(experts, row, len(regret))
            spread = spreads[row] = variance[expert] + step_regret[expert] * step_regret[expert]
            weights[row] = 1 / spread if spread > _LEAST_VARIANCE else 0.0
            known += spread > _LEAST_VARIANCE
        typical = known / total_of(weights) if known else 1.0
        for row in range(len(experts)):
            expert = expert_in(experts, row, len(regret))
            lead = regret[expert] / math.sqrt(spreads[row] + typical)
            weights[row] = log_prior[expert] + boldness * lead
        exponentiate(weights)
        round.blend()

    @kernel
    def update(self, round: Round) -> None:
        experts, regrets, step = round.experts, regrets_in(self, round), round.memo[0]
        regret, variance, step_regret = self.regret, self.variance, self.step_regret
        last_step, memory = self.last_step, self.memory
        for row in range(len(experts)):
            expert = expert_in(experts, row, len(regret))
            is_new = last_step[expert] != step
            kept = memory if is_new else 1.0
            closed = step_regret[expert] if is_new else 0.0
            variance[expert] = (variance[expert] + closed * closed) * (kept * kept)
            regret[expert] = kept * regret[expert] + regrets[row]
            step_regret[expert] = step_regret[expert] - closed + regrets[row]
            last_step[expert] = step
        self.updates += 1
