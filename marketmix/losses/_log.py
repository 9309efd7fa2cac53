"""Log loss."""

import math
import sys

import attrs
import numpy as np

from marketmix._arrays import Floats, Matrix, Vector
from marketmix._compiled import kernel
from marketmix._contracts.bound_loss import BoundLoss
from marketmix._contracts.loss import ProbabilityLoss
from marketmix._contracts.plugin import number
from marketmix._contracts.space import Space
from marketmix._convex.simplex import exponentiate, normalise
from marketmix._errors import MarketmixError

SMALLEST_PROBABILITY = sys.float_info.min


@attrs.frozen
class Log(ProbabilityLoss):
    """Minus the logarithm of the probability that was given to what happened.

    If the forecast is p and outcome x happens, ℓ_x(p) = −ln p_x. It is infinite if p_x is 0.

    Parameters
    ----------
    floor
        Each expert's probabilities are raised to at least this and renormalised, before any rule
        sees them. A rule's own prediction is scored as it was issued.

    References
    ----------
    Gneiting and Raftery (2007), Strictly proper scoring rules, prediction, and estimation.

    Examples
    --------
    >>> Log().value([0.5, 0.5]).round(4)
    array([0.6931, 0.6931])
    >>> Log(floor=0.25).value([1.0, 0.0]).round(4)  # scored as (0.8, 0.2)
    array([0.2231, 1.6094])
    """

    name = "log"
    is_convex = True
    floor: float = attrs.field(default=None, validator=number(at_least=0, below=0.5))

    def bind(self, space: Space) -> BoundLoss:
        return LogKernels(plugin=self)

    def mixability(self, outcomes: int) -> float:
        return 1.0

    def exp_concavity(self, outcomes: int) -> float:
        return 1.0

    def prepare(self, forecasts: Floats) -> Floats:
        if not self.floor:
            return forecasts
        if self.floor * forecasts.shape[-1] >= 1:
            raise MarketmixError(
                f"log: the floor must be below 1/{forecasts.shape[-1]}, not {self.floor:g}."
            )
        raised = np.maximum(forecasts, self.floor)
        raised /= raised.sum(-1, keepdims=True)
        return raised


class LogKernels(BoundLoss):
    @kernel
    def score(self, forecasts: Matrix, outcome: float, losses: Vector) -> None:
        for row in range(len(losses)):
            # Subtracting from 0 gives a certain forecast the loss 0.0, where negation gives −0.0.
            losses[row] = 0.0 - math.log(forecasts[row, np.uint64(outcome)])

    @kernel
    def slope(self, forecast: Vector, outcome: float, gradient: Vector) -> None:
        for column in range(len(forecast)):
            gradient[column] = -1 / forecast[column] if column == outcome else 0.0

    @kernel
    def substitute(self, mix_loss: Vector, prediction: Vector) -> None:
        for column in range(len(mix_loss)):
            prediction[column] = -mix_loss[column]
        exponentiate(prediction)
        normalise(prediction)
        floor_underflow(mix_loss, prediction)


@kernel(inline=True)
def floor_underflow(mix_loss: Vector, prediction: Vector) -> None:
    """Keep a probability above 0 if its mix loss is finite, or its log loss would be infinite."""
    for column in range(len(mix_loss)):
        if mix_loss[column] < math.inf:
            prediction[column] = max(prediction[column], SMALLEST_PROBABILITY)
