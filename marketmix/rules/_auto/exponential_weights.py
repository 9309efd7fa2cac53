"""Exponential weights on gradients, in each expert's own units and in steps of many rounds."""

import math

import numpy as np

from marketmix._arrays import Vector, aligned_zeros
from marketmix._compiled import kernel, window
from marketmix._contracts.round import Round, expert_in, gather
from marketmix._contracts.rule import Game
from marketmix._convex.simplex import exponentiate
from marketmix.rules._regret import RegretState, log_prior, regrets_in

# Regrets come in typical losses, so a variance this small is only rounding.
_LEAST_VARIANCE = 1e-20


class ExponentialWeights(RegretState):
    """w = π exp(b·R/√(V + H)), where H is the harmonic mean of the V that are present.

    Rounds that were predicted from the same state, such as a week's locations, share their
    surprises. They count as one step: V sums the squares of whole steps' regrets. After n steps,
    b = boldness·n²/(n² + patience²).
    """

    learnt = ("regret", "variance", "step_regret", "last_step", "updates", "steps", "newest_step")
    regret: Vector
    variance: Vector  # of the steps before the latest
    step_regret: Vector
    last_step: Vector
    updates: float  # names the step that a round predicted now belongs to
    steps: float
    newest_step: float
    boldness: float
    patience: float
    least_spread: float
    log_prior: Vector
    leads: Vector

    def __init__(
        self, game: Game, *, boldness: float, patience: float = 0.0, least_spread: float = 0.0
    ) -> None:
        super().__init__(game, True, boldness=boldness, patience=patience, memo_size=1)
        self.log_prior, self.last_step = log_prior(game), np.full(game.experts, -1.0)
        self.newest_step, self.least_spread = -1.0, least_spread
        self.leads = aligned_zeros(game.experts)

    @kernel
    def predict(self, round: Round) -> None:
        weights, confidence, round.memo[0] = round.weights, round.confidence, self.updates
        boldness = self.boldness / (1 + (self.patience / max(self.steps, 1.0)) ** 2)
        spreads, leads = window(self.regrets, 0, len(weights)), window(self.leads, 0, len(weights))
        # Look-ups stand apart from roots and divisions, which then vectorise whoever is absent.
        experts, variance, step_regret = round.experts, self.variance, self.step_regret
        for row in range(len(weights)):
            expert = expert_in(experts, row, len(variance))
            spreads[row] = variance[expert] + step_regret[expert] * step_regret[expert]
        gather(self.log_prior, round, weights)
        gather(self.regret, round, leads)
        typical = _harmonic_mean(spreads, confidence) + self.least_spread**2
        for row in range(len(weights)):
            score = weights[row] + boldness * (leads[row] / math.sqrt(spreads[row] + typical))
            weights[row] = score if confidence[row] > 0 else -math.inf
        exponentiate(weights)
        round.blend()

    @kernel
    def update(self, round: Round) -> None:
        experts, regrets, step = round.experts, regrets_in(self, round), round.memo[0]
        regret, variance, step_regret = self.regret, self.variance, self.step_regret
        last_step, confidence = self.last_step, round.confidence
        for row in range(len(experts)):
            expert = expert_in(experts, row, len(regret))
            moved = (step - last_step[expert]) * (confidence[row] > 0)
            closed = step_regret[expert] if moved else 0.0
            variance[expert] += closed * closed
            regret[expert] += regrets[row]
            step_regret[expert] = step_regret[expert] - closed + regrets[row]
            last_step[expert] += moved
        self.steps += step > self.newest_step
        self.updates, self.newest_step = self.updates + 1, max(step, self.newest_step)


@kernel(reorder=True)
def _harmonic_mean(spreads: Vector, confidence: Vector) -> float:
    """Of those that have confidence and are more than rounding, or 1 if none is."""
    known = total = 0.0
    for row in range(len(spreads)):
        counts = (spreads[row] > _LEAST_VARIANCE) & (confidence[row] > 0)
        known += 1.0 if counts else 0.0
        total += 1 / spreads[row] if counts else 0.0
    return known / total if known else 1.0
