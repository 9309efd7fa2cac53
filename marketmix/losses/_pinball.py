"""The losses that are linear on each side of the outcome."""

import attrs
import numpy as np

from marketmix._arrays import Floats, Matrix, Vector
from marketmix._compiled import kernel
from marketmix._contracts.loss import BoundLoss, Loss, PointLoss
from marketmix._contracts.plugin import number
from marketmix._contracts.space import LARGEST_VALUE, Space


@attrs.frozen
class Absolute(PointLoss):
    """ℓ(p, y) = |p − y|, with slope 0 at a tie."""

    name = "absolute"

    def bind(self, space: Space) -> BoundLoss:
        return _Distance(plugin=self, is_relative=False)


@attrs.frozen
class Percentage(PointLoss):
    """ℓ(p, y) = |p − y|/|y|, as a fraction. An outcome of 0 is refused."""

    name = "percentage"

    def bind(self, space: Space) -> BoundLoss:
        return _Distance(plugin=self, is_relative=True)

    def objection(self, observed: Floats) -> tuple[int, str] | None:
        if not (is_zero := np.abs(observed) < 1 / LARGEST_VALUE).any():
            return None
        return int(is_zero.argmax()), (
            "the outcome is 0, so every expert's percentage loss is undefined. Use absolute loss."
        )


@attrs.frozen
class Pinball(PointLoss):
    """ℓ(p, y) = (1[y < p] − τ)(p − y), which the τ-quantile minimises.

    >>> Pinball(tau=0.75).value([0.0, 8.0], 4.0)
    array([3., 1.])
    """

    name = "pinball"
    tau: float = attrs.field(default=0.5, validator=number(above=0, below=1))

    def bind(self, space: Space) -> BoundLoss:
        return _Pinballs(plugin=self, levels=np.array([self.tau], float), scale=1.0)


@attrs.frozen
class WeightedIntervalScore(Loss):
    """The weighted interval score of quantiles: twice their mean pinball loss.

    For a median and central intervals this equals the score of Bracher et al. (2021).
    """

    name = "wis"
    kind = "quantiles"

    def bind(self, space: Space) -> BoundLoss:
        return _Pinballs(plugin=self, levels=np.array(space.levels), scale=2 / space.width)


class _Unmixable(BoundLoss):
    @kernel
    def substitute(self, mix_loss: Vector, prediction: Vector) -> None:
        raise NotImplementedError("This loss has no range to predict within.")


class _Distance(_Unmixable):
    is_relative: bool

    @kernel
    def score(self, forecasts: Matrix, outcome: float, losses: Vector) -> None:
        unit = abs(outcome) if self.is_relative else 1.0
        for row in range(len(losses)):
            losses[row] = abs(forecasts.flat[row] - outcome) / unit

    @kernel
    def slope(self, forecast: Vector, outcome: float, gradient: Vector) -> None:
        unit = abs(outcome) if self.is_relative else 1.0
        gradient[0] = (int(forecast[0] > outcome) - int(forecast[0] < outcome)) / unit


class _Pinballs(_Unmixable):
    levels: Vector
    scale: float

    @kernel
    def score(self, forecasts: Matrix, outcome: float, losses: Vector) -> None:
        levels = self.levels
        for row in range(len(losses)):
            total = 0.0
            for column in range(len(levels)):
                error = forecasts[row, column] - outcome
                total += ((error > 0) - levels[column]) * error
            losses[row] = self.scale * total

    @kernel
    def slope(self, forecast: Vector, outcome: float, gradient: Vector) -> None:
        for column in range(len(forecast)):
            gradient[column] = self.scale * ((outcome < forecast[column]) - self.levels[column])
