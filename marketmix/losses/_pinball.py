"""The losses that are linear on each side of the outcome."""

import attrs
import numpy as np

from marketmix._arrays import Floats, Matrix, Vector
from marketmix._compiled import kernel
from marketmix._contracts.bound_loss import BoundLoss
from marketmix._contracts.loss import Loss, PointLoss
from marketmix._contracts.plugin import number
from marketmix._contracts.space import LARGEST_VALUE, Space


@attrs.frozen
class Absolute(PointLoss):
    """The size of the error, which the median minimises.

    For a prediction p and an outcome y, ℓ(p, y) = |p − y|. Its slope at a tie is taken as 0.
    Specs may also call it `mae`.

    Examples
    --------
    >>> Absolute().value([1.0, 5.0], 2.0)
    array([1., 3.])
    """

    name = "absolute"
    aliases = ("mae",)
    is_convex = True

    def bind(self, space: Space) -> BoundLoss:
        return _AbsoluteKernels(plugin=self, is_relative=False)


@attrs.frozen
class Percentage(PointLoss):
    """The size of the error, as a fraction of the outcome.

    For a prediction p and an outcome y, ℓ(p, y) = |p − y|/|y|. An outcome of 0 is refused.
    Specs may also call it `mape`.

    Examples
    --------
    >>> Percentage().value([90.0, 150.0], 100.0)
    array([0.1, 0.5])
    """

    name = "percentage"
    aliases = ("mape",)
    is_convex = True

    def bind(self, space: Space) -> BoundLoss:
        return _AbsoluteKernels(plugin=self, is_relative=True)

    def objection(self, observed: Floats) -> tuple[int, str] | None:
        if not (is_zero := np.abs(observed) < 1 / LARGEST_VALUE).any():
            return None
        return int(is_zero.argmax()), (
            "the outcome is 0, so every expert's percentage loss is undefined. Use absolute loss."
        )


@attrs.frozen
class Pinball(PointLoss):
    """The lopsided absolute error that a chosen quantile minimises.

    For a prediction p and an outcome y, the loss is τ(y − p) if p is too low, and (1 − τ)(p − y) if
    it is too high.

    Parameters
    ----------
    tau
        The quantile's level τ, between 0 and 1.

    References
    ----------
    Gneiting and Raftery (2007), Strictly proper scoring rules, prediction, and estimation.

    Examples
    --------
    >>> Pinball(tau=0.75).value([0.0, 8.0], 4.0)
    array([3., 1.])
    """

    name = "pinball"
    is_convex = True
    tau: float = attrs.field(default=0.5, validator=number(above=0, below=1))

    def bind(self, space: Space) -> BoundLoss:
        return _PinballKernels(plugin=self, levels=np.array([self.tau], float), scale=1.0)


@attrs.frozen
class WeightedIntervalScore(Loss):
    """The weighted interval score of a set of quantiles.

    It is twice the mean, over the levels, of each quantile's `Pinball` loss. For a median and
    central intervals that equals the score of Bracher and others.

    References
    ----------
    Bracher, Ray, Gneiting and Reich (2021), Evaluating epidemic forecasts in an interval format.

    Examples
    --------
    The pinball losses are ½, 0 and 1, and twice their mean is 1.

    >>> import marketmix as mm
    >>> forecasts = mm.Forecasts([[[2, 4, 8]]], [4], quantiles=[0.25, 0.5, 0.75])
    >>> mm.replay(forecasts, "average", WeightedIntervalScore()).losses
    array([1.])
    """

    name = "wis"
    is_convex = True
    kind = "quantiles"

    def bind(self, space: Space) -> BoundLoss:
        return _PinballKernels(plugin=self, levels=np.array(space.levels), scale=2 / space.width)


class _UnmixableKernels(BoundLoss):
    @kernel
    def substitute(self, mix_loss: Vector, prediction: Vector) -> None:
        raise NotImplementedError("This loss has no range to predict within.")


class _AbsoluteKernels(_UnmixableKernels):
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


class _PinballKernels(_UnmixableKernels):
    levels: Vector
    scale: float

    @kernel
    def score(self, forecasts: Matrix, outcome: float, losses: Vector) -> None:
        levels, scale = self.levels, self.scale
        for row in range(len(losses)):
            losses[row] = scale * _total_pinball(forecasts[row], levels, outcome)

    @kernel
    def slope(self, forecast: Vector, outcome: float, gradient: Vector) -> None:
        for column in range(len(forecast)):
            gradient[column] = self.scale * ((outcome < forecast[column]) - self.levels[column])


@kernel(reorder=True)
def _total_pinball(quantiles: Vector, levels: Vector, outcome: float) -> float:
    total = 0.0
    for column in range(len(levels)):
        error = quantiles[column] - outcome
        total += (1 - levels[column] if error > 0 else -levels[column]) * error
    return total
