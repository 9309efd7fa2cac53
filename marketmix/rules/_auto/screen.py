"""Leaves out wild forecasts, before anything predicts or learns from them."""

import math

import numpy as np

from marketmix._arrays import Ids, Vector, aligned_vectors, aligned_zeros
from marketmix._compiled import as_rows, as_vector, kernel, window
from marketmix._compiled.intrinsics import larger
from marketmix._contracts.bound_loss import BoundLoss, loss_of
from marketmix._contracts.round import Round, expert_in, gather
from marketmix._contracts.rule import Game, RuleState
from marketmix._convex.selection import Selector, find_medians
from marketmix._convex.vectors import count_positive, largest, smallest
from marketmix.rules._auto.correction import error_of, middle_of
from marketmix.rules._auto.typical_error import UnitErrors, add_error
from marketmix.rules._wrapper import Wrapper, pass_inward

# Of two forecasts that are far apart, neither can be called the wild one.
_FEWEST_EXPERTS = 3
# Counts would often fall exactly on a limit, where rounding would decide.
_TIE_MARGIN = 1 + 1e-6
# A forecast this many limits away does not even count towards the median.
_ABSURD = 10.0
# An error that is more than this many times a round's own spread was made on larger numbers.
_MOST_ERROR = 10.0


class Screened(Wrapper):
    """A forecast's confidence falls from full at one limit from the median to none at two.

    For n experts, the limit is reach·(1 + 2/n) times the sum of the median deviation and the
    median's typical error. So experts who agree do not make a dissenter wild, if they are often as
    far out as it is. An expert who is past the limit and right has its own limit widened. One who
    is often past it and wrong loses confidence in every round. The memo holds each level's median,
    and then its limit.

    A row that loses all confidence keeps its place, and the inner rule must treat it as absent.
    Without it the pool would not be full, and no loop over the experts would vectorise.
    """

    learnt = ("inner", "errors", "rounds", "wild_rounds", "earned", "forgiven")
    errors: UnitErrors  # the median's
    # For each expert.
    rounds: Vector
    wild_rounds: Vector
    earned: Vector  # in its unit's typical errors
    forgiven: Vector
    standing: Vector  # next to none, for an expert with no prior weight
    reach: float
    loss: BoundLoss
    selector: Selector
    distances: Vector  # each row's, in limits
    # Room for the round as it is screened, or for what sets the limits.
    forecasts: Vector
    confidence: Vector

    def __init__(self, game: Game, inner: RuleState, reach: float) -> None:
        super().__init__(game, inner, 0, 2, reach=reach, loss=game.loss.bind(game.space))
        self.errors, self.standing = UnitErrors(game), np.where(game.prior > 0, 1.0, 1e-15)
        self.rounds, self.wild_rounds, self.earned, self.forgiven = aligned_vectors(4, game.experts)
        self.distances, self.confidence = aligned_vectors(2, game.experts)
        self.selector = Selector(game.experts, game.space.width)
        self.forecasts = aligned_zeros(game.experts * game.space.width)

    @kernel
    def predict(self, round: Round) -> None:
        distances = window(self.distances, 0, len(round.experts))
        for row in range(len(distances)):
            distances[row] = 0.0
        _set_limits(self, round)
        _write_distances(self, round)
        if largest(distances) > _ABSURD > smallest(distances):
            _set_limits(self, round)
            _write_distances(self, round)
        self.inner.predict(_screen(self, round))

    @kernel
    def update(self, round: Round) -> None:
        _write_distances(self, round)
        self.inner.update(_screen(self, round))
        medians, unit = window(round.memo, 0, len(round.prediction)), round.unit
        add_error(self.errors, unit, error_of(medians, round.outcome))
        experts, rounds, distances = round.experts, self.rounds, self.distances
        for row in range(len(experts)):
            rounds[expert_in(experts, row, len(rounds))] += 1
        if largest(window(distances, 0, len(experts))) > 1:
            medians_loss = loss_of(self.loss, medians, round.outcome)
            for row in range(len(experts)):
                if distances[row] > 1:
                    _record_outlier(self, round, row, medians_loss)


@kernel
def _set_limits(state: Screened, round: Round) -> None:
    """Write the memo, from the rows whose distance is not absurd."""
    (size, width), count = round.forecasts.shape, 0
    forecasts, confidence, distances = round.forecasts, round.confidence, state.distances
    medians, limits = window(round.memo, 0, width), window(round.memo, width, width)
    deviations, weights = as_rows(state.forecasts, size, width), window(state.confidence, 0, size)
    gather(state.standing, round, weights)
    for row in range(size):
        weight = weights[row] * confidence[row]
        weights[row] = weight if distances[row] < _ABSURD else 0.0
        count += distances[row] < _ABSURD
    find_medians(state.selector, forecasts, weights, medians)
    for column in range(width):
        median = medians[column]
        for row in range(size):
            deviations[row, column] = abs(forecasts[row, column] - median)
    find_medians(state.selector, deviations, weights, limits)
    # Quantiles say how large an error to expect, even before there has been one.
    foreseen = (medians[width - 1] - medians[0]) / 4
    for column in range(width):
        error, spread = state.errors.mean[round.unit], limits[column] + foreseen
        error = max(min(error, _MOST_ERROR * spread) if spread else error, foreseen)
        limits[column] = _TIE_MARGIN * state.reach * (1 + 2 / count) * (limits[column] + error)


@kernel
def _write_distances(state: Screened, round: Round) -> None:
    """Write each row's distance from the median in its own limits, or 0 if it is within one."""
    (size, width), experts, earned = round.forecasts.shape, round.experts, state.earned
    forecasts, distances = round.forecasts, window(state.distances, 0, size)
    for row in range(size):
        distances[row] = 0.0
    error = _TIE_MARGIN * state.errors.mean[round.unit]
    for column in range(width if size >= _FEWEST_EXPERTS else 0):
        median, limit = round.memo[column], round.memo[width + column]
        for row in range(size):
            gap = abs(forecasts[row, column] - median)
            own_limit = limit + 2 * error * earned[expert_in(experts, row, len(earned))]
            distances[row] = larger(distances[row], gap / own_limit if gap > own_limit else 0.0)


@kernel
def _screen(state: Screened, round: Round) -> Round:
    """The round as the inner rule sees it."""
    view = pass_inward(state, round)
    view.confidence = window(state.confidence, 0, len(round.experts))
    _write_confidence(state, round.experts, round.confidence, view.confidence)
    if count_positive(view.confidence) < len(round.experts):
        _replace_outliers(state, view)
    return view


@kernel
def _write_confidence(state: Screened, experts: Ids, given: Vector, kept: Vector) -> None:
    """Write the confidence that each row keeps."""
    wild_rounds, rounds = state.wild_rounds, state.rounds
    distances = window(state.distances, 0, len(kept))
    is_anyone_left = distances[0] < 2 or smallest(distances) < 2
    for row in range(len(kept)):
        expert = expert_in(experts, row, len(rounds))
        tame = 1 - wild_rounds[expert] / (rounds[expert] + 1)
        kept[row] = tame**4 * _confidence_at(distances[row] if is_anyone_left else 0.0) * given[row]


@kernel
def _replace_outliers(state: Screened, view: Round) -> None:
    """Give them another row's numbers, since a loss may overflow at their own, or refuse them."""
    (size, width), given, confidence = view.forecasts.shape, view.forecasts, view.confidence
    numbers, copied, kept = as_vector(given), state.forecasts, 0
    while kept < size - 1 and not confidence[kept]:
        kept += 1
    view.forecasts = as_rows(copied, size, width)
    if width == 1:
        stand_in = numbers[kept]
        for row in range(size):
            own = numbers[row]
            copied[row] = own if confidence[row] > 0 else stand_in
    else:
        for row in range(size):
            source, target = given[row if confidence[row] > 0 else kept], view.forecasts[row]
            for column in range(width):
                target[column] = source[column]


@kernel
def _record_outlier(state: Screened, round: Round, row: int, medians_loss: float) -> None:
    """Note whether a forecast that was past its limit did better than the median."""
    expert, forecast = round.experts[row], round.forecasts[row]
    medians = window(round.memo, 0, len(forecast))
    own_loss = loss_of(state.loss, forecast, round.outcome)
    margin = (_TIE_MARGIN - 1) * abs(own_loss)
    if own_loss + margin < medians_loss:
        # No further than the outcome itself was, whatever a lopsided loss made of the rest.
        missed_by, usual = abs(round.outcome - middle_of(medians)), state.errors.mean[round.unit]
        state.earned[expert] = max(state.earned[expert], missed_by / usual if usual else 0.0)
    elif state.distances[row] == math.inf:
        state.rounds[expert] -= 1  # with a limit of 0, a miss by one looks like a miss by a million
    elif state.distances[row] >= _ABSURD and not state.forgiven[expert]:
        state.forgiven[expert] = 1.0  # one slip of the keyboard counts as an absence
        state.rounds[expert] -= 1
    else:
        state.wild_rounds[expert] += 1 - _confidence_at(state.distances[row])


@kernel(inline=True)
def _confidence_at(distance: float) -> float:
    return min(max(2 - distance, 0.0), 1.0)
