"""A blend of numbers that may go beyond the experts, as when one errs like another but more."""

import numpy as np

from marketmix._arrays import Vector
from marketmix._contracts.rule import Game, Round, RuleState, blend
from marketmix._convex.simplex import largest, normalise
from marketmix._native import kernel

# Experts this close to their mean, relative to its size, differ only by its rounding.
_ROUNDING = 1e-12


class Extrapolator(RuleState):
    """The mean forecast plus Σ c·(x − mean), with c learnt by normalised least mean squares.

    The weights that it reports are the positive part of those that this implies.
    """

    learnt = ("coefficient", "typical_square", "updates", "has_seen_negative")
    coefficient: Vector
    typical_square: float
    updates: float
    has_seen_negative: bool
    prior: Vector

    def __init__(self, game: Game) -> None:
        super().__init__(coefficient=np.zeros(game.experts), prior=game.prior, memo_size=1)

    @kernel(reorder=True)
    def predict(self, round: Round) -> None:
        experts, weights, forecasts = round.experts, round.weights, round.forecasts
        coefficient, confidence, prior = self.coefficient, round.confidence, self.prior
        for row in range(len(experts)):
            weights[row] = prior[experts[row]]
        blend(round)
        mean, lean, total = round.prediction[0], 0.0, 0.0
        for row in range(len(experts)):
            lean += confidence[row] * coefficient[experts[row]] * (forecasts.flat[row] - mean)
            total += confidence[row] * coefficient[experts[row]]
        for row in range(len(experts)):
            implied = (1 - total) * weights[row] + confidence[row] * coefficient[experts[row]]
            weights[row] = max(implied, 0.0)
        normalise(weights)
        round.memo[0], round.prediction[0] = mean, mean + lean
        if mean + lean < 0 and not self.has_seen_negative:  # counts must stay counts
            round.prediction[0] = max(mean + lean, min(mean, 0.0))

    @kernel(reorder=True)
    def update(self, round: Round) -> None:
        experts, forecasts, confidence = round.experts, round.forecasts, round.confidence
        coefficient, mean, importance = self.coefficient, round.memo[0], largest(round.confidence)
        # The error is that of today's coefficients, or a week's rounds would each correct it.
        error, square = round.outcome - mean, 0.0
        for row in range(len(experts)):
            deviation = confidence[row] / importance * (forecasts.flat[row] - mean)
            error -= coefficient[experts[row]] * deviation
            square += deviation * deviation
        self.has_seen_negative |= round.outcome < 0
        if not square > (_ROUNDING * mean) ** 2:
            return
        self.updates += 1
        self.typical_square += (importance * square - self.typical_square) / self.updates
        step = error / (importance * square + self.typical_square)
        for row in range(len(experts)):
            coefficient[experts[row]] += step * confidence[row] * (forecasts.flat[row] - mean)
