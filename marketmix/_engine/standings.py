"""Each expert's loss, and the regret to it, on the rounds in which it was present."""

import math
from typing import NamedTuple

import numpy as np

from marketmix._arrays import Floats, Ids, Integers, Matrix, Vector
from marketmix._contracts.loss import BoundLoss
from marketmix._engine.forecasts import Forecasts
from marketmix._native import kernel, window


class Standings(NamedTuple):
    """Per expert, over its resolved rounds. `regret` has a row for each learner."""

    rounds: Integers
    total_loss: Floats
    infinite_losses: Integers
    regret: Floats


def standings(forecasts: Forecasts, loss: BoundLoss, learners: Floats) -> Standings:
    """Score the experts once against several learners' losses, given as (learners, rounds)."""
    pool = len(forecasts.experts)
    sums, regret = np.zeros((3, pool)), np.zeros((len(learners), pool))
    _add_up(
        loss,
        forecasts.offsets,
        np.empty(0, np.uint32) if forecasts.is_dense else forecasts.expert_ids,
        forecasts.values,
        np.empty(0) if forecasts.confidence is None else forecasts.confidence,
        forecasts.observed,
        np.ascontiguousarray(learners),
        np.empty(pool),
        sums,
        regret,
    )
    regret[np.isnan(regret)] = 0.0  # both have lost infinitely, and neither is ahead
    return Standings(sums[0].astype(np.int64), sums[1], sums[2].astype(np.int64), regret)


@kernel
def _add_up(
    loss: BoundLoss,
    offsets: Integers,
    experts: Ids,
    forecasts: Matrix,
    confidence: Vector,
    observed: Vector,
    learners: Matrix,
    scratch: Vector,
    sums: Matrix,
    regret: Matrix,
) -> None:
    for index in range(len(observed)):
        start, size = offsets[index], offsets[index + 1] - offsets[index]
        if size == 0 or math.isnan(observed[index]):
            continue
        loss.score(window(forecasts, start, size), observed[index], window(scratch, 0, size))
        for row in range(size):
            expert = experts[start + row] if len(experts) else np.uint32(row)
            trust = confidence[start + row] if len(confidence) else 1.0
            sums[0, expert] += 1
            sums[1, expert] += scratch[row]
            sums[2, expert] += scratch[row] == math.inf
            for learner in range(len(learners)):
                regret[learner, expert] += trust * (learners[learner, index] - scratch[row])
