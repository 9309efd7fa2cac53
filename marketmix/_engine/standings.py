"""Each expert's loss, and the regret to it, on the rounds in which it was present."""

import math
from typing import NamedTuple

import numpy as np

from marketmix._arrays import Floats, Ids, Integers, Matrix, Vector
from marketmix._contracts.loss import BoundLoss
from marketmix._engine.forecasts import Forecasts
from marketmix._native import Struct, kernel, window
from marketmix._native.stretches import stretches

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
    offsets: Integers
    experts: Ids  # empty if everyone is always present
    forecasts: Matrix
    confidence: Vector  # empty if it is always 1
    observed: Vector
    learners: Matrix  # (learners, rounds)
    losses: Vector  # of the experts present in the round last scored

    def __init__(self, forecasts: Forecasts, loss: BoundLoss, learners: Floats) -> None:
        self.loss, self.learners = loss, np.ascontiguousarray(learners)
        self.offsets, self.forecasts = forecasts.offsets, forecasts.values
        self.experts = np.empty(0, np.uint32) if forecasts.is_dense else forecasts.expert_ids
        self.confidence = np.empty(0) if forecasts.confidence is None else forecasts.confidence
        self.observed, self.losses = forecasts.observed, np.empty(len(forecasts.experts))


@kernel(inline=True)
def score_round(sheet: Scoresheet, round: int) -> tuple[int, int]:
    """Fill `losses`, and return the round's first row and its size: 0 if it is open."""
    start, outcome = sheet.offsets[round], sheet.observed[round]
    size = 0 if math.isnan(outcome) else sheet.offsets[round + 1] - start
    if size:
        sheet.loss.score(
            window(sheet.forecasts, start, size), outcome, window(sheet.losses, 0, size)
        )
    return start, size


@kernel(inline=True)
def expert_in(sheet: Scoresheet, start: int, row: int) -> tuple[int, float]:
    """The expert in a row of the round that begins at `start`, and its confidence."""
    expert = int(sheet.experts[start + row]) if len(sheet.experts) else row
    return expert, sheet.confidence[start + row] if len(sheet.confidence) else 1.0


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
        start, size = score_round(sheet, round)
        for row in range(size):
            expert, confidence = expert_in(sheet, start, row)
            own, loss = sums[expert], losses[row]
            own[_ROUNDS] += 1
            own[_LOSS] += loss
            own[_INFINITE] += loss == math.inf
            for learner in range(len(learners)):
                own[_REGRETS + learner] += confidence * (learners[learner, round] - loss)
