"""Leaves out wild forecasts, before anything predicts or learns from them."""

import numpy as np

from marketmix._arrays import Ids, Vector
from marketmix._compiled import as_rows, kernel, window
from marketmix._contracts.loss import BoundLoss, loss_of
from marketmix._contracts.round import Round, expert_in, gather
from marketmix._contracts.rule import Game, RuleState
from marketmix._convex.selection import Selector, median_of
from marketmix._convex.vectors import largest, smallest
from marketmix.rules._auto.correction import error_of, middle_of
from marketmix.rules._auto.typical_error import UnitErrors, add_error
from marketmix.rules._wrapper import Wrapper, pass_inward

# Of two forecasts that are far apart, neither can be called the wild one.
_FEWEST_EXPERTS = 3
# Counts would often fall exactly on a limit, where rounding would decide.
_OFF_TIES = 1 + 1e-6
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
    # For each row: its distance in limits, and the share of its confidence that it keeps.
    distances: Vector
    shares: Vector
    # Room for the rows that are kept, or for those that set the limits.
    experts: Ids
    forecasts: Vector
    confidence: Vector
    weights: Vector

    def __init__(self, game: Game, inner: RuleState, reach: float) -> None:
        super().__init__(game, inner, 0, 2, reach=reach, loss=game.loss.bind(game.space))
        self.errors, self.standing = UnitErrors(game), np.where(game.prior > 0, 1.0, 1e-15)
        self.rounds, self.wild_rounds, self.earned, self.forgiven = np.zeros((4, game.experts))
        self.distances, self.shares, self.confidence, self.weights = np.zeros((4, game.experts))
        self.experts, self.selector = np.zeros(game.experts, np.uint32), Selector(game.experts)
        self.forecasts = np.zeros(game.experts * game.space.width)

    @kernel
    def predict(self, round: Round) -> None:
        distances = window(self.distances, 0, len(round.experts))
        for row in range(len(distances)):
            distances[row] = 0.0
        _set_limits(self, round)
        _measure(self, round)
        if smallest(distances) < _ABSURD < largest(distances):
            _set_limits(self, round)
            _measure(self, round)
        view = _screen(self, round)
        self.inner.predict(view)
        if len(view.experts) < len(round.experts):
            kept = 0
            for row in range(len(round.experts)):
                round.weights[row] = view.weights[kept] if self.shares[row] > 0 else 0.0
                kept += self.shares[row] > 0

    @kernel
    def update(self, round: Round) -> None:
        _measure(self, round)
        self.inner.update(_screen(self, round))
        medians, unit = window(round.memo, 0, len(round.prediction)), round.unit
        add_error(self.errors, unit, error_of(medians, round.outcome))
        experts, rounds, distances = round.experts, self.rounds, self.distances
        for row in range(len(experts)):
            rounds[experts[row]] += 1
            if distances[row] > 1:
                _judge(self, round, row)


@kernel
def _set_limits(state: Screened, round: Round) -> None:
    """Write the memo, from the rows whose distance is not absurd."""
    (size, width), count = round.forecasts.shape, 0
    forecasts, confidence, distances = round.forecasts, round.confidence, state.distances
    medians, limits = window(round.memo, 0, width), window(round.memo, width, width)
    values, weights = window(state.forecasts, 0, size), window(state.confidence, 0, size)
    gather(state.standing, round, weights)
    for row in range(size):
        weights[row] *= confidence[row] * (distances[row] < _ABSURD)
        count += distances[row] < _ABSURD
    for column in range(width):
        for row in range(size):
            values[row] = forecasts[row, column]
        median = medians[column] = median_of(state.selector, values, weights)
        for row in range(size):
            values[row] = abs(values[row] - median)
        limits[column] = median_of(state.selector, values, weights)
    # Quantiles say how large an error to expect, even before there has been one.
    foreseen = (medians[width - 1] - medians[0]) / 4
    for column in range(width):
        error, spread = state.errors.mean[round.unit], limits[column] + foreseen
        error = max(min(error, _MOST_ERROR * spread) if spread else error, foreseen)
        limits[column] = _OFF_TIES * state.reach * (1 + 2 / count) * (limits[column] + error)


@kernel
def _measure(state: Screened, round: Round) -> None:
    """Write each row's distance from the median in its own limits, or 0 if it is within one."""
    (size, width), experts, earned = round.forecasts.shape, round.experts, state.earned
    forecasts, distances = round.forecasts, window(state.distances, 0, size)
    for row in range(size):
        distances[row] = 0.0
    error = _OFF_TIES * state.errors.mean[round.unit]
    for column in range(width if size >= _FEWEST_EXPERTS else 0):
        median, limit = round.memo[column], round.memo[width + column]
        for row in range(size):
            gap = abs(forecasts[row, column] - median)
            own_limit = limit + 2 * error * earned[expert_in(experts, row, len(earned))]
            distances[row] = max(distances[row], gap / own_limit if gap > own_limit else 0.0)


@kernel
def _screen(state: Screened, round: Round) -> Round:
    """The round as the inner rule sees it."""
    experts, view, size = round.experts, pass_inward(state, round), len(round.experts)
    distances, shares = window(state.distances, 0, size), window(state.shares, 0, size)
    wild_rounds, rounds = state.wild_rounds, state.rounds
    is_anyone_left = smallest(distances) < 2
    for row in range(size):
        expert = expert_in(experts, row, len(rounds))
        tame = 1 - wild_rounds[expert] / (rounds[expert] + 1)
        shares[row] = tame**4 * (_share_at(distances[row]) if is_anyone_left else 1.0)
    return view if smallest(shares) == 1 else _keep_rows(state, round, view)


@kernel
def _keep_rows(state: Screened, round: Round, view: Round) -> Round:
    (size, width), kept, shares = round.forecasts.shape, 0, state.shares
    experts, confidence, numbers = state.experts, state.confidence, state.forecasts
    for row in range(size):
        experts[kept], confidence[kept] = round.experts[row], shares[row] * round.confidence[row]
        for column in range(width):
            numbers[kept * width + column] = round.forecasts[row, column]
        kept += shares[row] > 0
    view.experts = window(state.experts, 0, kept)
    view.confidence = window(state.confidence, 0, kept)
    view.forecasts = as_rows(state.forecasts, kept, width)
    if kept < size:
        view.weights = window(state.weights, 0, kept)
    return view


@kernel
def _judge(state: Screened, round: Round, row: int) -> None:
    """Note whether a forecast that was past its limit did better than the median."""
    expert, forecast = round.experts[row], round.forecasts[row]
    medians = window(round.memo, 0, len(forecast))
    own_loss = loss_of(state.loss, forecast, round.outcome)
    margin = (_OFF_TIES - 1) * abs(own_loss)
    if own_loss + margin < loss_of(state.loss, medians, round.outcome):
        # No further than the outcome itself was, whatever a lopsided loss made of the rest.
        missed_by, usual = abs(round.outcome - middle_of(medians)), state.errors.mean[round.unit]
        state.earned[expert] = max(state.earned[expert], missed_by / usual if usual else 0.0)
    elif state.distances[row] >= _ABSURD and not state.forgiven[expert]:
        state.forgiven[expert] = 1.0  # one slip of the keyboard counts as an absence
        state.rounds[expert] -= 1
    else:
        state.wild_rounds[expert] += 1 - _share_at(state.distances[row])


@kernel(inline=True)
def _share_at(distance: float) -> float:
    return min(max(2 - distance, 0.0), 1.0)
