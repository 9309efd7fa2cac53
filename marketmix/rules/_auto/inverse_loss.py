"""Weights from each expert's past loss, relative to the others' in the same rounds."""

import math

import numpy as np

from marketmix._arrays import Vector, aligned_vectors
from marketmix._compiled import kernel, window
from marketmix._compiled.intrinsics import larger
from marketmix._contracts.bound_loss import BoundLoss
from marketmix._contracts.round import Round, expert_in
from marketmix._contracts.rule import Game, RuleState
from marketmix._convex.vectors import dot, total_of

# No expert counts as this much better than the rest. A loss that can be negative needs the limit.
_LEAST_RATIO = 1e-3


class InverseLoss(RuleState):
    """w = π/ratio^power, where ratio is an expert's total loss over the mean expert's.

    It is a ratio of totals, since a mean of ratios would weigh each round by its own outcome. It is
    shrunk towards 1 as if by one more step. Each new step multiplies an expert's past by `memory`.
    """

    learnt = ("excess", "usual", "steps", "last_step", "updates")
    excess: Vector  # each expert's loss, less the mean loss of those present
    usual: Vector  # that mean
    steps: Vector
    last_step: Vector
    updates: float
    power: int
    memory: float
    prior: Vector
    loss: BoundLoss
    losses: Vector

    def __init__(self, game: Game, power: int, memory: float) -> None:
        super().__init__(power=power, memory=memory, prior=game.prior, memo_size=1)
        self.excess, self.usual, self.steps, self.losses = aligned_vectors(4, game.experts)
        self.last_step, self.loss = np.full(game.experts, -1.0), game.loss.bind(game.space)

    @kernel
    def predict(self, round: Round) -> None:
        experts, weights, round.memo[0] = round.experts, round.weights, self.updates
        excess, usual, steps, prior = self.excess, self.usual, self.steps, self.prior
        squares, is_odd = window(self.losses, 0, len(experts)), self.power % 2 == 1
        for row in range(len(experts)):
            expert = expert_in(experts, row, len(prior))
            evidence = usual[expert] * (steps[expert] + 1)
            # The ratio is weighed/evidence, so its inverse takes one division.
            weighed = larger(evidence + excess[expert] * steps[expert], _LEAST_RATIO * evidence)
            merit = evidence / weighed if evidence > 0 else 1.0
            weights[row], squares[row] = prior[expert] * (merit if is_odd else 1.0), merit * merit
        for _ in range(self.power // 2):  # a loop of products vectorises, and a power does not
            for row in range(len(experts)):
                weights[row] *= squares[row]
        round.blend()

    @kernel
    def update(self, round: Round) -> None:
        experts, confidence, step = round.experts, round.confidence, round.memo[0]
        excess, usual, steps, last_step = self.excess, self.usual, self.steps, self.last_step
        losses, memory = window(self.losses, 0, len(experts)), self.memory
        self.loss.score(round.forecasts, round.outcome, losses)
        mean = dot(losses, confidence) / total_of(confidence)
        for row in range(len(experts) if math.isfinite(mean) else 0):
            expert = expert_in(experts, row, len(excess))
            # Sums and not choices, since a store that is conditional can be very slow.
            newer = larger(step - last_step[expert], 0.0) if confidence[row] > 0 else 0.0
            kept, added = (memory, 1.0) if newer > 0 else (1.0, 0.0)
            excess[expert] = kept * excess[expert] + confidence[row] * (losses[row] - mean)
            usual[expert] = kept * usual[expert] + confidence[row] * abs(mean)
            steps[expert] = kept * steps[expert] + added
            last_step[expert] += newer
        self.updates += 1
