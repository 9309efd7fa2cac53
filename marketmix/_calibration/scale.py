"""The size of error to expect in a round: a learnt mix of five estimates.

All five are multiples of the usual error of the round's cell, which is its unit and horizon. They
are that error itself; the cell's latest errors; the latest errors of all cells; the forecasts'
spread against its usual size; and likewise the prediction's height above the lowest outcome.
"""

import math

import numpy as np

from marketmix._arrays import Matrix, Vector
from marketmix._compiled import kernel
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game, Learning

# The memo: what was known when the round was predicted. A scale of 0 means that there was none.
LEARNT_BEFORE, SCALE, USUAL, _SPREAD, _HEIGHT, _ESTIMATES = range(6)
_COUNT = 5
MEMO_SIZE = _ESTIMATES + _COUNT

# A cell's usual error is that of its last 50 rounds or so, and its latest that of the last 5.
_LONG_MEMORY, SHORT_MEMORY = 0.98, 0.8
# Among all cells, each step halves the weight of earlier steps.
_STEP_MEMORY = 0.5
# Each mean starts from this many rounds of what was expected.
_PRIOR_ROUNDS = 2.0
# No error counts as more than this many times the size that was expected, or else twice the last.
LARGEST_ERROR = 4.0
# How fast the mix moves, and the share that goes back to the opening mix so that none dies out.
_MIX_RATE, _MIX_RETURN = 2.0, 0.001


class ErrorScale(Learning):
    learnt = (
        *("rounds", "errors", "spreads", "heights", "recent_rounds", "recent_errors", "last_error"),
        *("error_share", "spread_share", "step", "step_rounds", "step_errors"),
        *("lowest", "outcomes", "mix"),
    )
    # By unit and horizon: fading sums.
    rounds: Matrix
    errors: Matrix
    spreads: Matrix
    heights: Matrix
    recent_rounds: Matrix
    recent_errors: Matrix
    last_error: Matrix
    # For all horizons and then for each: errors and spreads, as shares of their sum. Their ratio
    # starts off a new cell.
    error_share: Vector
    spread_share: Vector
    # Over all cells: the latest step to be learnt from, and fading sums in usual errors.
    step: float
    step_rounds: float
    step_errors: float
    lowest: float
    outcomes: float
    mix: Vector
    opening_mix: Vector

    def __init__(self, game: Game, trust_in_spread: float) -> None:
        for name in self.learnt[:7]:
            setattr(self, name, np.zeros((len(game.units), len(game.horizons))))
        self.error_share, self.spread_share = np.zeros((2, len(game.horizons)))
        mix = np.array([1.0, 1.0, 1.0, trust_in_spread, 1.0])
        self.mix, self.opening_mix = mix / mix.sum(), mix / mix.sum()


@kernel
def expect(state: ErrorScale, round: Round, centre: float, spread: float, memo: Vector) -> bool:
    """Write the memo, and return whether anything is known of the error to expect."""
    cell = round.unit, round.horizon
    height = max(centre - state.lowest, 0.0) if state.outcomes else 0.0
    memo[LEARNT_BEFORE], memo[_SPREAD], memo[_HEIGHT] = state.outcomes, spread, height
    rounds, implied = state.rounds[cell], spread * _error_per_spread(state, round.horizon)
    prior_rounds = _PRIOR_ROUNDS if implied > 0 else 0.0
    total = state.errors[cell] + prior_rounds * implied
    memo[USUAL] = memo[SCALE] = 0.0
    if not total > 0:
        return bool(rounds > 0)
    usual = memo[USUAL] = total / (rounds + prior_rounds)
    memo[_ESTIMATES] = 1.0
    memo[_ESTIMATES + 1] = _shrunk(state.recent_errors[cell] / usual, state.recent_rounds[cell])
    memo[_ESTIMATES + 2] = _shrunk(state.step_errors, state.step_rounds)
    memo[_ESTIMATES + 3] = _over_mean(spread, state.spreads[cell], rounds)
    memo[_ESTIMATES + 4] = _over_mean(height, state.heights[cell], rounds)
    memo[SCALE] = usual * _mixed(state, memo)
    return True


@kernel
def learn_scale(state: ErrorScale, round: Round, error: float, rate: float, memo: Vector) -> None:
    """Learn from the size of a round's error."""
    cell, spread, height = (round.unit, round.horizon), memo[_SPREAD], memo[_HEIGHT]
    for horizon in (0, round.horizon):
        if error + spread > 0:
            state.error_share[horizon] += error / (error + spread)
            state.spread_share[horizon] += spread / (error + spread)
    if memo[LEARNT_BEFORE] != state.step:
        state.step = memo[LEARNT_BEFORE]
        state.step_errors *= _STEP_MEMORY
        state.step_rounds *= _STEP_MEMORY
    if 1 < state.rounds[cell] < 2:  # two errors have come, and the first had nothing to limit it
        _forget_if_wild(state, round, max(error, state.last_error[cell]))
    kept = 1.0
    if memo[SCALE] > 0:
        _learn_mix(state, min(error / memo[SCALE], LARGEST_ERROR), rate, memo)
        expected = max(memo[SCALE], memo[USUAL])
        state.step_errors += min(error, LARGEST_ERROR * expected) / memo[USUAL]
        state.step_rounds += 1
        if state.errors[cell] > 0:  # a wild spread would otherwise excuse a wild error
            expected = min(expected, LARGEST_ERROR * state.errors[cell] / state.rounds[cell])
        most = max(LARGEST_ERROR * expected, 2 * state.last_error[cell])
        kept = most / error if error > most else 1.0
    # A wild forecast, and not the outcome, may be to blame, so the spread and height shrink too.
    state.rounds[cell] = _LONG_MEMORY * state.rounds[cell] + 1
    state.errors[cell] = _LONG_MEMORY * state.errors[cell] + kept * error
    state.spreads[cell] = _LONG_MEMORY * state.spreads[cell] + kept * spread
    state.heights[cell] = _LONG_MEMORY * state.heights[cell] + kept * height
    state.recent_rounds[cell] = SHORT_MEMORY * state.recent_rounds[cell] + 1
    state.recent_errors[cell] = SHORT_MEMORY * state.recent_errors[cell] + kept * error
    state.last_error[cell] = kept * error
    state.lowest = min(state.lowest if state.outcomes else math.inf, round.outcome)
    state.outcomes += 1


@kernel(inline=True)
def _forget_if_wild(state: ErrorScale, round: Round, later_error: float) -> None:
    """Start a cell again if its first error dwarfs those that followed."""
    cell = round.unit, round.horizon
    if state.errors[cell] > LARGEST_ERROR**2 * later_error > 0:
        state.rounds[cell] = state.errors[cell] = state.spreads[cell] = state.heights[cell] = 0.0
        state.recent_rounds[cell] = state.recent_errors[cell] = 0.0


@kernel(inline=True)
def _learn_mix(state: ErrorScale, size: float, rate: float, memo: Vector) -> None:
    """A multiplicative step up the likelihood of an error of this size, as Laplace's law has it."""
    mix, mixed, total = state.mix, _mixed(state, memo), 0.0
    for index in range(_COUNT):
        step = _MIX_RATE * rate * (size - 1) * (memo[_ESTIMATES + index] / mixed - 1)
        step = min(max(step, -1.0), 1.0)
        mix[index] *= (2 + step) / (2 - step)  # nearly exp(step), and quicker
        total += mix[index]
    for index in range(_COUNT):
        mix[index] = (1 - _MIX_RETURN) * mix[index] / total + _MIX_RETURN * state.opening_mix[index]


@kernel(inline=True)
def _mixed(state: ErrorScale, memo: Vector) -> float:
    total = 0.0
    for index in range(_COUNT):
        total += state.mix[index] * memo[_ESTIMATES + index]
    return total


@kernel(inline=True)
def _error_per_spread(state: ErrorScale, horizon: int) -> float:
    """The horizon's own ratio, or else that of all horizons."""
    known = horizon if state.spread_share[horizon] else 0
    spread = state.spread_share[known]
    return float(state.error_share[known] / spread) if spread else 0.0


@kernel(inline=True)
def _shrunk(total: float, count: float) -> float:
    """A mean that is drawn towards 1."""
    return (total + _PRIOR_ROUNDS) / (count + _PRIOR_ROUNDS)


@kernel(inline=True)
def _over_mean(value: float, total: float, count: float) -> float:
    """A value over the mean of earlier ones and itself, which bounds the ratio."""
    return value * (count + 1) / (total + value) if total + value > 0 else 1.0
