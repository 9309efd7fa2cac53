"""Puts rounds on one scale, so that neither a zero nor a large series swamps what is learnt."""

import math

import numpy as np

from marketmix._arrays import Matrix, Vector, aligned_zeros
from marketmix._compiled import as_rows, as_vector, kernel, window
from marketmix._contracts.bound_loss import BoundLoss, loss_of
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game, RuleState
from marketmix._convex.vectors import count_positive, snapped
from marketmix.rules._auto.correction import Shifted
from marketmix.rules._wrapper import Wrapper, pass_inward

# After n outcomes, this much over n + 1 goes to the uniform forecast: 0.01 ln T of log loss in all.
_SMOOTHING = 0.01
# The variance of log spread that one series shows anyway. Only the excess is put down to size.
_VARIANCE_WITHIN_SERIES = 0.5
# No round counts for more than e³, about 20, times the largest surprise before it. A fixed limit
# would favour whoever ignores rare events.
_LOG_OUTLIER = 3.0
# Keeps a round's importance far from overflow.
_LARGEST_LOG = 300.0


class Smoothed(Wrapper):
    """Mixes a little of the uniform forecast into every expert's, so that no loss is infinite."""

    learnt = ("inner", "updates")
    updates: float
    smoothed: Vector

    def __init__(self, game: Game, inner: RuleState) -> None:
        super().__init__(game, inner, 1, smoothed=aligned_zeros(game.experts * game.space.width))

    @kernel
    def predict(self, round: Round) -> None:
        round.memo[0] = _SMOOTHING / (self.updates + 1)
        self.inner.predict(_smooth(self, round))

    @kernel
    def update(self, round: Round) -> None:
        self.inner.update(_smooth(self, round))
        self.updates += 1


@kernel(inline=True)
def _smooth(state: Smoothed, round: Round) -> Round:
    view, forecasts, smoothed = pass_inward(state, round), round.forecasts, state.smoothed
    kept, added = 1 - round.memo[0], round.memo[0] / forecasts.shape[1]
    for cell in range(forecasts.size):
        smoothed[cell] = kept * forecasts.flat[cell] + added
    view.forecasts = as_rows(smoothed, len(forecasts), forecasts.shape[1])
    return view


class Rescaled(Wrapper):
    """Learns from each round in inverse proportion to the loss expected of it.

    That loss comes from a running regression of log loss on the log spread of the forecasts. The
    round's own outcome is only one of all those in the regression, so the loss stays proper.
    """

    learnt = (
        "inner",
        "count",
        "count_with_spread",
        "mean_spread",
        "mean_loss",
        "mean_ratio",
        "surprise",
        "spread_squares",
        "products",
    )
    count: float
    count_with_spread: float
    mean_spread: float
    mean_loss: float
    mean_ratio: float
    surprise: float  # the largest log of a loss over the loss expected
    spread_squares: float
    products: float
    shifted: Shifted
    loss: BoundLoss
    confidence: Vector
    issued: Vector

    def __init__(self, game: Game, inner: Shifted) -> None:
        super().__init__(game, inner, 1, shifted=inner, confidence=aligned_zeros(game.experts))
        self.loss, self.issued = game.loss.bind(game.space), np.zeros(game.space.width)

    @kernel
    def predict(self, round: Round) -> None:
        self.shifted.log_spread = round.memo[0] = _log_spread(round.forecasts, round.confidence)
        self.inner.predict(pass_inward(self, round))

    @kernel
    def update(self, round: Round) -> None:
        spread, issued = round.memo[0], self.issued
        for column in range(len(issued)):
            issued[column] = round.outcome
        least = loss_of(self.loss, issued, round.outcome)  # not 0 for a likelihood, say
        for column in range(len(issued)):
            issued[column] = snapped(round.prediction[column], round.outcome)
        loss = loss_of(self.loss, issued, round.outcome) - (least if math.isfinite(least) else 0.0)
        log_loss = math.log(loss) if 0 < loss < math.inf else -math.inf
        if log_loss > -math.inf:
            _regress(self, spread, log_loss)
        elif not self.count:  # nothing has been missed yet, so there is no scale to learn on
            return
        expected = _expected_log_loss(self, spread)
        excess = max(log_loss - expected - self.surprise - _LOG_OUTLIER, 0.0)
        self.surprise = max(self.surprise, log_loss - expected - excess)
        importance = _bounded_exp(-expected - excess)
        if log_loss > -math.inf:  # the regression gives a geometric mean, and this the true one
            self.mean_ratio += (loss * importance - self.mean_ratio) / self.count
        importance /= max(self.mean_ratio, 1.0)
        # A factor common to all confidences scales the regrets and leaves the weights alone.
        view, confidence = pass_inward(self, round), window(self.confidence, 0, len(round.experts))
        given = round.confidence
        for row in range(len(confidence)):
            confidence[row] = importance * given[row]
        view.confidence, view.prediction, self.shifted.log_spread = confidence, issued, spread
        self.inner.update(view)


@kernel(inline=True)
def _log_spread(forecasts: Matrix, confidence: Vector) -> float:
    """The log mean deviation of all the numbers in a round; minus infinity if they are equal."""
    first, share = forecasts[0, 0], 1 / (forecasts.shape[1] * count_positive(confidence))
    centre = first + share * _gaps(forecasts, confidence, first)[0]
    return math.log(share * _gaps(forecasts, confidence, centre)[1])


@kernel(inline=True, reorder=True)
def _gaps(forecasts: Matrix, confidence: Vector, point: float) -> tuple[float, float]:
    """The sums of the gaps from a point, and of their sizes, in the rows that have confidence."""
    numbers, total, size = as_vector(forecasts), 0.0, 0.0
    if len(numbers) == len(confidence):  # one column, so a loop over the rows vectorises
        for row in range(len(numbers)):
            gap = (numbers[row] - point) * (confidence[row] > 0)
            total, size = total + gap, size + abs(gap)
    else:
        for row in range(len(confidence)):
            for column in range(forecasts.shape[1]):
                gap = (forecasts[row, column] - point) * (confidence[row] > 0)
                total, size = total + gap, size + abs(gap)
    return total, size


@kernel(inline=True)
def _expected_log_loss(state: Rescaled, spread: float) -> float:
    noise = _VARIANCE_WITHIN_SERIES * state.count_with_spread
    if spread == -math.inf or state.spread_squares <= noise:
        return state.mean_loss
    size = (1 - noise / state.spread_squares) * (spread - state.mean_spread)  # as James and Stein
    degree = min(max(state.products / state.spread_squares, 0.0), 2.0)
    return state.mean_loss + degree * size


@kernel(inline=True)
def _regress(state: Rescaled, spread: float, log_loss: float) -> None:
    state.count += 1
    state.mean_loss += (log_loss - state.mean_loss) / state.count
    if spread > -math.inf:
        state.count_with_spread += 1
        deviation = spread - state.mean_spread
        state.mean_spread += deviation / state.count_with_spread
        state.spread_squares += deviation * (spread - state.mean_spread)
        state.products += (
            deviation * (log_loss - state.mean_loss) if state.count_with_spread > 1 else 0.0
        )


@kernel(inline=True)
def _bounded_exp(exponent: float) -> float:
    return math.exp(min(max(exponent, -_LARGEST_LOG), _LARGEST_LOG)) if exponent else 1.0
