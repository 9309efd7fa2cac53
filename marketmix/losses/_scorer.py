"""The losses of some forecasts on every outcome, which a mix loss needs in each round."""

import math

import numpy as np

from marketmix._arrays import Matrix, Vector
from marketmix._compiled import Struct, kernel
from marketmix._contracts.bound_loss import BoundLoss
from marketmix._contracts.loss import Loss, ProbabilityLoss
from marketmix._contracts.space import Space


class Scorer(Struct):
    """Scores forecasts on every outcome, with one call of the loss for each.

    If one call reads the whole forecast, that takes time quadratic in the number of outcomes. A
    subclass reuses work between outcomes to make it linear.
    """

    loss: BoundLoss
    outcomes: Vector

    @kernel
    def score(self, forecasts: Matrix, losses: Matrix) -> None:
        """Write a row for each outcome, with the loss of each forecast."""
        for x in range(len(losses)):
            self.loss.score(forecasts, self.outcomes[x], losses[x])


def scorer_of(loss: Loss, space: Space) -> Scorer:
    """The scorer that the loss's kernels name in their attribute `scorer`, or a general one."""
    bound = loss.bind(space)
    is_in_numpy = isinstance(loss, ProbabilityLoss) and type(bound) is BoundLoss
    kind: type[Scorer] = getattr(bound, "scorer", _NumPyScorer if is_in_numpy else Scorer)
    return kind(loss=bound, outcomes=loss.extremes(space))


class _NumPyScorer(Scorer):
    """A loss's `value` covers every outcome, so one call will do."""

    def score(self, forecasts: Matrix, losses: Matrix) -> None:
        with np.errstate(divide="ignore"):
            table = self.loss.plugin.value(forecasts.copy())
        if np.shape(table) == forecasts.shape and (table > -math.inf).all():
            losses[:] = table.T
        else:
            super().score(forecasts, losses)  # which raises an error that says what is wrong
