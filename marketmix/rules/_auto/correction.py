"""Corrects what all the experts get wrong together, which no weighting of them can.

`Sharpened` corrects probabilities, and `Shifted` numbers and quantiles. The size of a correction is
a `Coefficient` between −1 and 1, learnt by online Newton steps. `LocalBias` is the error that is
peculiar to a unit and horizon, such as a weather station's in a valley.
"""

import math
from typing import ClassVar

import numpy as np

from marketmix._arrays import Matrix, Vector
from marketmix._compiled import as_rows, kernel, slot, window
from marketmix._contracts.bound_loss import BoundLoss
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game, Learning, RuleState
from marketmix._convex.simplex import softmax
from marketmix._convex.vectors import dot, largest, snapped
from marketmix.rules._auto.exponential_weights import ExponentialWeights
from marketmix.rules._auto.ties import snap
from marketmix.rules._auto.typical_error import TypicalError, score_error, typical_error
from marketmix.rules._stacking import MetaRound, as_meta_round
from marketmix.rules._wrapper import Wrapper, pass_inward

# A prior of 0 ± ¼, in a likelihood whose unit is a typical loss.
_PRIOR_PRECISION = 16.0
# A cell's mean is of its last 30 errors or so, and of two more that are taken to be 0.
_MEMORY, _PRIOR_ERRORS = 0.97, 2.0
# What has never been negative is lowered to no less than this share, since a loss may refuse 0.
LEAST_SHARE = 0.01
# Each step halves the weight of earlier steps' errors.
_ERROR_MEMORY = 0.5
# The memo holds these as they were when the round was predicted, and then both predictions.
# The meta-learner counts the same steps, so the first entry serves as its memo too.
_STEP, _STRETCH, _SHIFT, _ERROR, _REACH, _BIAS, _PREDICTIONS = range(7)
# A crowd that disagrees has a timid mean. The power rises by this, times the share of the
# uncertainty that is disagreement, times n/(n + 100) for n effective members.
_CROWD_BOLDNESS, _HALF_CROWD = 5.0, 100.0


class Coefficient(Learning):
    """The minimum of a quadratic model of the loss, whose curvature is the squared slope.

    A step whose rounds all err the same way is one piece of evidence, not many, so its curvature
    is the square of its summed slope where that exceeds the sum of squares.
    """

    learnt = ("value", "pull", "curvature", "step", "rounds", "slopes", "squares", "values")
    value: float
    # The model, from the steps before the latest.
    pull: float
    curvature: float
    # The latest step, and sums over its rounds.
    step: float
    rounds: float
    slopes: float
    squares: float
    values: float


@kernel
def observe(coefficient: Coefficient, step: float, value: float, slope: float) -> None:
    """Learn from the loss's slope at the value that a round of this step was predicted with."""
    if step != coefficient.step:
        coefficient.pull, coefficient.curvature = _model(coefficient)
        coefficient.step = step
        coefficient.rounds = coefficient.slopes = coefficient.squares = coefficient.values = 0.0
    coefficient.rounds += 1
    coefficient.values += value
    if slope * slope < math.inf:
        coefficient.slopes += slope
        coefficient.squares += slope * slope
    pull, curvature = _model(coefficient)
    coefficient.value = min(max(pull / (_PRIOR_PRECISION + curvature), -1.0), 1.0)


@kernel(inline=True)
def _model(coefficient: Coefficient) -> tuple[float, float]:
    """The pull and curvature, with the latest step included."""
    curvature = max(coefficient.slopes * coefficient.slopes, coefficient.squares)
    pull = curvature * coefficient.values / max(coefficient.rounds, 1.0) - coefficient.slopes
    return coefficient.pull + pull, coefficient.curvature + curvature


class LocalBias(Learning):
    """Each cell's mean error, and a ridge regression that says how much of it will recur.

    Errors come as multiples of the typical one. They are measured from their overall mean, which a
    lopsided loss may want to keep.
    """

    learnt = ("total", "count", "mean", "rounds", "products", "squares", "error_squares")
    # By unit and horizon.
    total: Matrix
    count: Matrix
    mean: float
    rounds: float
    # Sums of a cell's bias times the next error, of its square, and of that error's square.
    products: float
    squares: float
    error_squares: float

    def __init__(self, game: Game) -> None:
        self.total, self.count = np.zeros((2, len(game.units), len(game.horizons)))


@kernel(inline=True)
def bias_in(state: LocalBias, round: Round) -> float:
    """The shrunken mean of the past errors of this round's unit and horizon."""
    unit, horizon = round.unit, round.horizon
    return float(state.total[unit, horizon] / (state.count[unit, horizon] + _PRIOR_ERRORS))


@kernel(inline=True)
def recurring_share(state: LocalBias, steps: float) -> float:
    """The regression's slope, from 0 to 1. Its penalty is one step's squared errors."""
    penalised = state.squares + state.error_squares / max(steps, 1.0)
    return min(max(state.products / penalised, 0.0), 1.0) if penalised > 0 else 0.0


@kernel
def learn_bias(state: LocalBias, round: Round, bias: float, error: float) -> None:
    """Learn a round's error, given the bias that its cell had when it was predicted."""
    unit, horizon = round.unit, round.horizon
    if unit or horizon:
        state.rounds += 1
        state.mean += (error - state.mean) / state.rounds
        error -= state.mean
        state.total[unit, horizon] = _MEMORY * state.total[unit, horizon] + error
        state.count[unit, horizon] = _MEMORY * state.count[unit, horizon] + 1
        state.products += bias * error
        state.squares += bias * bias
        state.error_squares += error * error


class _Corrected(Wrapper):
    """A meta-learner weighs the plain prediction against the corrected, in case that is bad."""

    learnt: ClassVar[tuple[str, ...]] = ("inner", "meta_learner", "stretch", "updates")
    meta_learner: ExponentialWeights
    stretch: Coefficient
    updates: float
    meta_round: MetaRound
    loss: BoundLoss
    slope: Vector  # of the loss, at the corrected prediction

    def __init__(self, game: Game, inner: RuleState, meta_learner: ExponentialWeights) -> None:
        super().__init__(game, inner, _PREDICTIONS, 2, meta_learner=meta_learner)
        self.stretch, self.meta_round = Coefficient(), MetaRound(2)
        self.loss, self.slope = game.loss.bind(game.space), np.zeros(game.space.width)

    @slot
    def correct(self, round: Round, plain: Vector, corrected: Vector) -> None:
        raise NotImplementedError

    @slot
    def learn_correction(
        self, round: Round, plain: Vector, corrected: Vector, importance: float
    ) -> None:
        """Learn how the correction should have been."""
        raise NotImplementedError

    @kernel
    def predict(self, round: Round) -> None:
        memo, width, view = round.memo, len(round.prediction), pass_inward(self, round)
        both = as_rows(window(memo, _PREDICTIONS, 2 * width), 2, width)
        view.prediction = both[0]
        self.inner.predict(view)
        memo[_STEP], memo[_STRETCH] = self.updates, self.stretch.value
        self.correct(round, both[0], both[1])
        self.meta_learner.predict(as_meta_round(self.meta_round, round, both, 1.0, _STEP))

    @kernel
    def update(self, round: Round) -> None:
        width, view = len(round.prediction), pass_inward(self, round)
        both = as_rows(window(round.memo, _PREDICTIONS, 2 * width), 2, width)
        view.prediction, importance = both[0], largest(round.confidence)
        snap(window(round.memo, _PREDICTIONS, 2 * width), round.outcome)
        self.inner.update(view)
        self.meta_learner.update(as_meta_round(self.meta_round, round, both, importance, _STEP))
        self.loss.slope(both[1], round.outcome, window(self.slope, 0, width))
        self.learn_correction(round, both[0], both[1], importance)
        self.updates += 1


class Sharpened(_Corrected):
    """Raises probabilities to the power e^stretch, and higher for a large crowd that disagrees."""

    @kernel
    def correct(self, round: Round, plain: Vector, corrected: Vector) -> None:
        weights, disagreement = round.weights, 0.0
        for row in range(len(weights)):
            for column in range(len(plain)):
                disagreement += weights[row] * (round.forecasts[row, column] - plain[column]) ** 2
        share = disagreement / max(1 - dot(plain, plain), disagreement) if disagreement else 0.0
        crowd = 1 / (1 + _HALF_CROWD * dot(weights, weights))
        power = math.exp(round.memo[_STRETCH]) * (1 + _CROWD_BOLDNESS * share * crowd)
        for column in range(len(plain)):
            corrected[column] = power * math.log(plain[column])
        softmax(corrected, corrected)

    @kernel
    def learn_correction(
        self, round: Round, plain: Vector, corrected: Vector, importance: float
    ) -> None:
        # The loss's derivative in the stretch is Σ slope·p·(ln p − Σ p ln p).
        slope, entropy, along, along_log = self.slope, 0.0, 0.0, 0.0
        for column in range(len(corrected)):
            term = corrected[column] * math.log(corrected[column])
            entropy += term
            along += slope[column] * corrected[column]
            along_log += slope[column] * term
        by_stretch = importance * (along_log - along * entropy)
        observe(self.stretch, round.memo[_STEP], round.memo[_STRETCH], by_stretch)


class Shifted(_Corrected):
    """Moves numbers and quantiles by shift times the recent error.

    Quantiles also spread from their middle by the factor e^stretch. A number, which a loss may
    treat as a quantile, moves instead by stretch times twice the typical error, and also by the
    bias of its unit and horizon. Errors are kept as multiples of the typical one.
    """

    learnt = (
        *_Corrected.learnt,
        "shift",
        "bias",
        "error",
        "error_weight",
        "typical",
        "has_seen_negative",
    )
    shift: Coefficient
    bias: LocalBias
    error: float
    error_weight: float
    typical: TypicalError
    has_seen_negative: bool
    log_spread: float  # of the present round, set from outside

    def __init__(self, game: Game, inner: RuleState, meta_learner: ExponentialWeights) -> None:
        super().__init__(game, inner, meta_learner)
        self.shift, self.bias, self.typical = Coefficient(), LocalBias(game), TypicalError(game)

    @kernel
    def correct(self, round: Round, plain: Vector, corrected: Vector) -> None:
        memo, size = round.memo, typical_error(self.typical, round.unit, self.log_spread)
        memo[_SHIFT], memo[_BIAS] = self.shift.value, bias_in(self.bias, round)
        memo[_ERROR] = size * self.error / self.error_weight if self.error_weight else 0.0
        memo[_REACH] = 2 * size if len(plain) == 1 else 0.0
        middle, factor = middle_of(plain), math.exp(memo[_STRETCH])
        moved = middle + memo[_SHIFT] * memo[_ERROR] + memo[_STRETCH] * memo[_REACH]
        moved += size * memo[_BIAS] * recurring_share(self.bias, self.meta_learner.steps)
        is_count = not self.has_seen_negative and plain[0] >= 0
        for column in range(len(plain)):
            lowest = LEAST_SHARE * plain[column] if is_count else -math.inf
            corrected[column] = max(moved + factor * (plain[column] - middle), lowest)

    @kernel
    def learn_correction(
        self, round: Round, plain: Vector, corrected: Vector, importance: float
    ) -> None:
        memo, slope, middle = round.memo, self.slope, middle_of(corrected)
        if memo[_STEP] != self.shift.step:
            self.error *= _ERROR_MEMORY
            self.error_weight *= _ERROR_MEMORY
        by_stretch = by_shift = 0.0
        for column in range(len(slope)):
            by_stretch += slope[column] * (corrected[column] - middle + memo[_REACH])
            by_shift += slope[column] * memo[_ERROR]
        observe(self.stretch, memo[_STEP], memo[_STRETCH], importance * by_stretch)
        observe(self.shift, memo[_STEP], memo[_SHIFT], importance * by_shift)
        missed_by = error_of(plain, round.outcome)
        error = score_error(self.typical, round.unit, self.log_spread, missed_by)
        if len(plain) == 1:
            learn_bias(self.bias, round, memo[_BIAS], error)
        self.error += error
        self.error_weight += 1
        self.has_seen_negative |= round.outcome < 0


@kernel(inline=True)
def error_of(forecast: Vector, outcome: float) -> float:
    """The outcome less the forecast's middle, which is 0 if they differ only by rounding."""
    return outcome - snapped(middle_of(forecast), outcome)


@kernel(inline=True)
def middle_of(quantiles: Vector) -> float:
    """The middle quantile, or the number itself."""
    return float(quantiles[len(quantiles) // 2] + quantiles[(len(quantiles) - 1) // 2]) / 2
