"""A blend of numbers that may go beyond the experts, as when one errs like another but more."""

from marketmix._arrays import Vector, aligned_vectors
from marketmix._compiled import as_vector, kernel, window
from marketmix._compiled.intrinsics import larger
from marketmix._contracts.round import Round, expert_in, gather
from marketmix._contracts.rule import Game, RuleState
from marketmix._convex.simplex import normalise
from marketmix._convex.vectors import dot, largest
from marketmix.rules._auto.correction import LEAST_SHARE

# Experts this close to their mean, relative to its size, differ only by its rounding.
_ROUNDING = 1e-12
# The blend goes at most this many times as far from the mean as the furthest expert.
_FURTHEST = 2.0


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
    gathered: Vector  # c, for those present
    deviations: Vector

    def __init__(self, game: Game) -> None:
        self.coefficient, self.gathered, self.deviations = aligned_vectors(3, game.experts)
        self.prior, self.memo_size = game.prior, 1

    @kernel
    def predict(self, round: Round) -> None:
        weights = round.weights
        gather(self.prior, round, weights)
        round.blend()
        mean = round.memo[0] = round.prediction[0]
        offset, deviations = _offset(self, round, 1.0), window(self.deviations, 0, len(weights))
        furthest = 0.0
        for row in range(len(deviations)):
            furthest = larger(furthest, abs(deviations[row]))
        limit = _FURTHEST * furthest
        extrapolated = mean + min(max(offset, -limit), limit)
        is_count = mean >= 0 and not self.has_seen_negative
        round.prediction[0] = max(extrapolated, LEAST_SHARE * mean) if is_count else extrapolated
        gathered, confidence = window(self.gathered, 0, len(weights)), round.confidence
        kept = 1 - dot(gathered, confidence)
        for row in range(len(weights)):
            weights[row] = max(kept * weights[row] + gathered[row] * confidence[row], 0.0)
        normalise(weights)

    @kernel
    def update(self, round: Round) -> None:
        experts, mean, importance = round.experts, round.memo[0], largest(round.confidence)
        # The error is that of today's coefficients, or a week's rounds would each correct it.
        error = round.outcome - mean - _offset(self, round, importance)
        coefficient, deviations = self.coefficient, window(self.deviations, 0, len(experts))
        square = dot(deviations, deviations)
        self.has_seen_negative |= round.outcome < 0
        if square > (_ROUNDING * mean) ** 2:
            self.updates += 1
            self.typical_square += (importance * square - self.typical_square) / self.updates
            # With the error in the divisor, experts who nearly agree cannot earn huge coefficients.
            step = error / (square + self.typical_square / importance + error * error)
            for row in range(len(experts)):
                coefficient[expert_in(experts, row, len(coefficient))] += step * deviations[row]


@kernel
def _offset(state: Extrapolator, round: Round, full_confidence: float) -> float:
    """Σ c·deviation over those present. It leaves both factors in the workspace."""
    size, mean, scale = len(round.experts), round.memo[0], 1 / full_confidence
    gathered, deviations = window(state.gathered, 0, size), window(state.deviations, 0, size)
    numbers, confidence = as_vector(round.forecasts), round.confidence
    gather(state.coefficient, round, gathered)
    for row in range(size):
        deviations[row] = confidence[row] * scale * (numbers[row] - mean)
    return dot(gathered, deviations)
