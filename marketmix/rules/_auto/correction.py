"""Corrects what all the experts get wrong together, which no weighting of them can."""

import math

import numpy as np

from marketmix._arrays import Matrix, Vector
from marketmix._contracts.loss import BoundLoss
from marketmix._contracts.rule import Game, Round, RuleState
from marketmix._convex.simplex import softmax
from marketmix._convex.vectors import largest
from marketmix._native import as_rows, kernel, window
from marketmix.rules._auto.wrapper import Wrapper, pass_inward
from marketmix.rules._committee import Ballot, put_to_chair

# The two coefficients. Each has a prior of 0 ± ¼, in a likelihood whose unit is a typical loss.
_STRETCH, _SHIFT = 0, 1
_PRIOR_PRECISION = 16.0
_LARGEST_COEFFICIENT = 1.0
# Each step halves the weight of earlier steps' errors.
_ERROR_MEMORY = 0.5
# The columns of `evidence`: totals over closed steps, then sums over the latest one.
_PULL, _CURVATURE, _SLOPES, _SQUARES, _COEFFICIENTS = range(5)
# The memo starts with the coefficients, then these; the plain and corrected predictions follow.
_ERROR, _REACH, _STEP, _CANDIDATES = 2, 3, 4, 5


class Corrected(Wrapper):
    """Stretches and shifts the inner prediction, by coefficients learnt with online Newton steps.

    Probabilities are raised to the power e^stretch. Quantiles move away from their middle by
    that factor; a number, which a loss may treat as a quantile, moves by stretch times twice the
    typical error. Both also move by shift times the recent error. A chair chooses between the
    plain and the corrected prediction, so a bad correction cannot cost much.
    """

    learnt = (
        "inner",
        "chair",
        "evidence",
        "step",
        "step_rounds",
        "updates",
        "error",
        "error_weight",
        "typical_error",
        "has_seen_negative",
    )
    evidence: Matrix
    step: float  # named by the number of updates before its rounds were predicted
    step_rounds: float
    updates: float
    error: float
    error_weight: float
    typical_error: float
    has_seen_negative: bool
    unit: float  # the size of the present round's series, set from outside
    chair: RuleState
    ballot: Ballot
    loss: BoundLoss
    slope: Vector
    are_probabilities: bool

    def __init__(self, game: Game, inner: RuleState, chair: RuleState) -> None:
        super().__init__(inner, _CANDIDATES + 2 * game.space.width, chair=chair, unit=1.0)
        self.evidence, self.ballot = np.zeros((2, 5)), Ballot(chair, 2)
        self.loss, self.slope = game.loss.bind(game.space), np.zeros(game.space.width)
        self.are_probabilities = game.space.kind == "probabilities"

    @kernel
    def predict(self, round: Round) -> None:
        memo, width, view = round.memo, len(round.prediction), pass_inward(self, round)
        candidates = as_rows(window(memo, _CANDIDATES, 2 * width), 2, width)
        plain, corrected = candidates[0], candidates[1]
        view.prediction = plain
        self.inner.predict(view)
        memo[_STRETCH], memo[_SHIFT] = _estimate(self, _STRETCH), _estimate(self, _SHIFT)
        memo[_ERROR] = self.unit * self.error / self.error_weight if self.error_weight else 0.0
        memo[_REACH] = 2 * self.unit * self.typical_error if width == 1 else 0.0
        memo[_STEP] = self.updates
        factor = math.exp(memo[_STRETCH])
        if self.are_probabilities:
            for column in range(width):
                corrected[column] = factor * math.log(plain[column])
            softmax(corrected, corrected)
        else:
            # Counts must not be corrected to below zero.
            floor = -math.inf if self.has_seen_negative or plain[0] < 0 else 0.0
            middle = _middle(plain)
            moved = middle + memo[_SHIFT] * memo[_ERROR] + memo[_STRETCH] * memo[_REACH]
            for column in range(width):
                corrected[column] = max(moved + factor * (plain[column] - middle), floor)
        self.chair.predict(put_to_chair(self.ballot, round, candidates, 1.0))

    @kernel
    def update(self, round: Round) -> None:
        memo, width, view = round.memo, len(round.prediction), pass_inward(self, round)
        candidates = as_rows(window(memo, _CANDIDATES, 2 * width), 2, width)
        plain, corrected, importance = candidates[0], candidates[1], largest(round.confidence)
        view.prediction = plain
        self.inner.update(view)
        self.chair.update(put_to_chair(self.ballot, round, candidates, importance))
        if memo[_STEP] != self.step:
            _close_step(self, memo[_STEP])
        self.loss.slope(corrected, round.outcome, self.slope)
        if self.are_probabilities:
            _record(
                self,
                _STRETCH,
                memo[_STRETCH],
                importance * _sharpening_slope(corrected, self.slope),
            )
        else:
            middle, by_stretch, by_shift = _middle(corrected), 0.0, 0.0
            for column in range(width):
                by_stretch += self.slope[column] * (corrected[column] - middle + memo[_REACH])
                by_shift += self.slope[column] * memo[_ERROR]
            _record(self, _STRETCH, memo[_STRETCH], importance * by_stretch)
            _record(self, _SHIFT, memo[_SHIFT], importance * by_shift)
            error = (round.outcome - _middle(plain)) / self.unit
            self.typical_error += (abs(error) - self.typical_error) / (self.updates + 1)
            self.error += error
            self.error_weight += 1
            self.has_seen_negative |= round.outcome < 0
        self.step_rounds += 1
        self.updates += 1


@kernel(inline=True)
def _middle(quantiles: Vector) -> float:
    return float(quantiles[len(quantiles) // 2] + quantiles[(len(quantiles) - 1) // 2]) / 2


@kernel
def _sharpening_slope(probabilities: Vector, slope: Vector) -> float:
    """The loss's derivative in the log of the exponent: Σ slope·p·(ln p − Σ p ln p)."""
    entropy = along = along_log = 0.0
    for column in range(len(slope)):
        term = probabilities[column] * math.log(probabilities[column])
        entropy += term
        along += slope[column] * probabilities[column]
        along_log += slope[column] * term
    return along_log - along * entropy


@kernel(inline=True)
def _record(state: Corrected, which: int, coefficient: float, slope: float) -> None:
    if slope * slope < math.inf:
        state.evidence[which, _SLOPES] += slope
        state.evidence[which, _SQUARES] += slope * slope
    state.evidence[which, _COEFFICIENTS] += coefficient


@kernel(inline=True)
def _totals(state: Corrected, which: int) -> tuple[float, float]:
    """The pull and curvature of the quadratic model, with the latest step included.

    A step whose rounds all err the same way is one piece of evidence, not many, so its curvature
    is the square of its summed slope where that exceeds the sum of squares.
    """
    evidence = state.evidence[which]
    curvature = max(evidence[_SLOPES] * evidence[_SLOPES], evidence[_SQUARES])
    pull = curvature * evidence[_COEFFICIENTS] / max(state.step_rounds, 1.0) - evidence[_SLOPES]
    return evidence[_PULL] + pull, evidence[_CURVATURE] + curvature


@kernel(inline=True)
def _estimate(state: Corrected, which: int) -> float:
    pull, curvature = _totals(state, which)
    return min(
        max(pull / (_PRIOR_PRECISION + curvature), -_LARGEST_COEFFICIENT), _LARGEST_COEFFICIENT
    )


@kernel(inline=True)
def _close_step(state: Corrected, next_step: float) -> None:
    for which in (_STRETCH, _SHIFT):
        evidence = state.evidence[which]
        evidence[_PULL], evidence[_CURVATURE] = _totals(state, which)
        evidence[_SLOPES] = evidence[_SQUARES] = evidence[_COEFFICIENTS] = 0.0
    state.error *= _ERROR_MEMORY
    state.error_weight *= _ERROR_MEMORY
    state.step, state.step_rounds = next_step, 0.0
