"""Each expert's loss, and the regret to it, on the rounds in which it was present."""

import math
from typing import NamedTuple

import numpy as np

from marketmix._arrays import Floats, Integers, Matrix, Vector
from marketmix._compiled import Struct, kernel, set_without_copying, window
from marketmix._compiled.stretches import stretches
from marketmix._contracts.bound_loss import BoundLoss
from marketmix._contracts.round import Round
from marketmix._data.forecasts import Forecasts
from marketmix._data.rows import RoundTable, show_round

# The columns that are summed for each expert; the last begins one for each learner.
_ROUNDS, _LOSS, _INFINITE, _REGRETS = range(4)


class Standings(NamedTuple):
    """Per expert, over its resolved rounds. `regret` has a row for each learner."""

    rounds: Integers
    total_loss: Floats
    infinite_losses: Integers
    regret: Floats


class Scoresheet(Struct):
    """Forecasts and several learners' losses, for kernels that score the experts round by round."""

    loss: BoundLoss
    table: RoundTable
    learners: Matrix  # (learners, rounds)
    # The round last scored, and the losses of its experts.
    round: Round
    losses: Vector

    def __init__(self, forecasts: Forecasts, loss: BoundLoss, learners: Floats) -> None:
        self.loss, self.table = loss, RoundTable(forecasts._rows, forecasts.observed)
        self.round, self.losses = Round(), np.empty(len(forecasts.experts))
        set_without_copying(self, learners=np.ascontiguousarray(learners))


@kernel(inline=True)
def score_round(sheet: Scoresheet, index: int) -> int:
    """Fill `round` and `losses`, and return how many experts were scored: 0 if it is open."""
    show_round(sheet.table, index, sheet.round)
    outcome = sheet.table.observed[index]
    size = 0 if math.isnan(outcome) else len(sheet.round.experts)
    if size:
        sheet.loss.score(sheet.round.forecasts, outcome, window(sheet.losses, 0, size))
    return size


def row_losses(forecasts: Forecasts, loss: BoundLoss) -> Floats:
    """The loss of each forecast, NaN in an open round."""
    sheet = Scoresheet(forecasts, loss, np.empty((0, 0)))
    losses = np.full(len(forecasts._rows), np.nan)
    for first, last in stretches(len(forecasts)):
        _score_rows(sheet, first, last, losses)
    return losses


@kernel
def _score_rows(sheet: Scoresheet, first: int, last: int, losses: Vector) -> None:
    for index in range(first, last):
        for row in range(score_round(sheet, index)):
            losses[sheet.table.offsets[index] + row] = sheet.losses[row]


def standings(forecasts: Forecasts, loss: BoundLoss, learners: Floats) -> Standings:
    """Score the experts once against several learners' losses, given as (learners, rounds)."""
    sheet, pool = Scoresheet(forecasts, loss, learners), len(forecasts.experts)
    sums = np.zeros((pool, _REGRETS + len(learners)))
    for first, last in stretches(len(forecasts)):
        _add_up(sheet, first, last, sums)
    regret = sums[:, _REGRETS:].T.copy()
    regret[np.isnan(regret)] = 0.0  # both have lost infinitely, and neither is ahead
    counts = sums[:, [_ROUNDS, _INFINITE]].astype(np.int64)
    return Standings(counts[:, 0], sums[:, _LOSS], counts[:, 1], regret)


@kernel
def _add_up(sheet: Scoresheet, first: int, last: int, sums: Matrix) -> None:
    learners, losses = sheet.learners, sheet.losses
    for round in range(first, last):
        size = score_round(sheet, round)
        experts, trust = sheet.round.experts, sheet.round.confidence
        for row in range(size):
            own, loss, confidence = sums[experts[row]], losses[row], trust[row]
            own[_ROUNDS] += 1
            own[_LOSS] += loss
            own[_INFINITE] += loss == math.inf
            for learner in range(len(learners)):
                own[_REGRETS + learner] += confidence * (learners[learner, round] - loss)
