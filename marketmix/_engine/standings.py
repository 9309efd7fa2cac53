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


def largest_regrets(
    forecasts: Forecasts, loss: BoundLoss, order: Integers, losses: Floats
) -> tuple[Floats, Integers]:
    """Each learner's largest regret after each round in `order`, and the expert that it is to."""
    sheet = Scoresheet(forecasts, loss, losses)
    totals = np.zeros((len(losses), len(forecasts.experts)))
    ranked = np.full_like(totals, -np.inf)
    paths, rivals = np.empty((2, len(losses), len(order)))
    for first, last in stretches(len(order)):
        _follow(sheet, order, first, last, totals, ranked, paths, rivals)
    return paths, rivals.astype(np.int64)


@kernel
def _follow(
    sheet: Scoresheet,
    order: Integers,
    first: int,
    last: int,
    totals: Matrix,
    ranked: Matrix,
    paths: Matrix,
    rivals: Matrix,
) -> None:
    """`ranked` is `totals`, but minus infinity for an expert who has yet to forecast."""
    for step in range(first, last):
        size = score_round(sheet, order[step])
        for learner in range(len(totals)):
            total, regret, own_loss = (
                totals[learner],
                ranked[learner],
                sheet.learners[learner, order[step]],
            )
            rival = int(rivals[learner, step - 1]) if step else 0
            leader, before = rival, regret[rival]
            for row in range(size):
                expert, confidence = int(sheet.round.experts[row]), sheet.round.confidence[row]
                total[expert] += confidence * (own_loss - sheet.losses[row])
                regret[expert] = total[expert]
                if regret[expert] > regret[rival]:
                    rival = expert
            if regret[leader] < before:  # only then can an absent expert have come to lead
                for expert in range(len(regret)):
                    if regret[expert] > regret[rival]:
                        rival = expert
            paths[learner, step], rivals[learner, step] = regret[rival], rival
