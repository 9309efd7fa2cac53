"""The loss contract: write `value`, and the gradient and minimax prediction are derived."""

import math
from typing import Any, ClassVar

import attrs
import numpy as np

from marketmix._arrays import Floats, Integers, Matrix, Vector
from marketmix._contracts.plugin import Plugin
from marketmix._contracts.space import Kind, Space
from marketmix._derive import (
    loss_mixability,
    point_gradient,
    point_minimax,
    probability_gradient,
    probability_minimax,
)
from marketmix._errors import MarketmixError
from marketmix._native import Struct, as_rows, kernel, slot, window


class BoundLoss(Struct):
    """A loss as kernels call it. These bodies call the plugin's NumPy; kernels may replace them.

    A forecast is a vector: the probabilities, the quantiles, or a single number. An outcome is
    a float: the index of what happened, or the number observed.
    """

    plugin: Any
    one_loss: Vector

    def __init__(self, **fields: Any) -> None:
        super().__init__(one_loss=np.zeros(1), **fields)

    @slot
    def score(self, forecasts: Matrix, outcome: float, losses: Vector) -> None:
        """Write the loss of each forecast."""
        with np.errstate(divide="ignore"):
            if self.plugin.kind == "probabilities":
                losses[:] = self.plugin.value(forecasts.copy())[:, int(outcome)]
            else:
                losses[:] = self.plugin.value(forecasts[:, 0].copy(), np.float64(outcome))
        if not (losses > -math.inf).all():
            culprit = forecasts[np.argmin(losses > -math.inf)].tolist()
            raise MarketmixError(f"The loss {self.plugin} is NaN or -inf at {culprit}.")

    @slot
    def slope(self, forecast: Vector, outcome: float, gradient: Vector) -> None:
        """Write the loss's gradient in the forecast."""
        if self.plugin.kind == "probabilities":
            gradient[:] = self.plugin.gradient(forecast.copy(), int(outcome))
        else:
            gradient[:] = self.plugin.gradient(forecast.copy(), np.float64(outcome))

    @slot
    def substitute(self, mix_loss: Vector, prediction: Vector) -> None:
        """Write the forecast whose loss exceeds the mix loss by least, at the worst outcome."""
        prediction[:] = self.plugin.minimax(mix_loss.copy())


class Loss(Plugin):
    """What every loss offers. Write a new one as a `ProbabilityLoss` or a `PointLoss`."""

    family = "loss"
    kind: ClassVar[Kind]

    def bind(self, space: Space) -> BoundLoss:
        """The loss as kernels call it. Raises if it cannot score forecasts in this space."""
        return BoundLoss(plugin=self)

    def mixability(self, outcomes: int) -> float:
        """The largest η at which the loss is mixable in Vovk's sense; 0 if there is none."""
        return 0.0

    def extremes(self, space: Space) -> Floats:
        """The outcomes that a minimax prediction must guard against."""
        return np.arange(float(len(space.outcomes)))

    def prepare(self, forecasts: Floats) -> Floats:
        """The experts' forecasts as rules should see them; the array itself if unchanged."""
        return forecasts

    def objection(self, observed: Floats) -> tuple[int, str] | None:
        """The first of these outcomes that the loss cannot score, and why."""
        return None

    def _score_pairs(self, space: Space, forecasts: Floats, observed: Floats) -> Floats:
        bound = self.bind(space)
        if type(bound).score is BoundLoss.score:
            raise MarketmixError(f"The loss {self.name} must define value().")
        rows = np.ascontiguousarray(forecasts.reshape(-1, space.width))
        return score_each(bound, rows, observed.ravel()).reshape(observed.shape)[()]


class ProbabilityLoss(Loss):
    """A loss on probability forecasts. Supply `value`; the other methods are optional.

    >>> import marketmix as mm
    >>> mm.losses.Brier().value([0.75, 0.25])
    array([0.125, 1.125])
    """

    kind = "probabilities"

    def value(self, probabilities: Floats) -> Floats:
        """ℓ_x(p) for every outcome x, over the last axis."""
        probabilities = self.prepare(np.asarray(probabilities, float))
        outcomes = probabilities.shape[-1]
        forecasts = np.repeat(probabilities[..., None, :], outcomes, axis=-2)
        observed = np.broadcast_to(np.arange(float(outcomes)), probabilities.shape).copy()
        return self._score_pairs(Space.of(outcomes), forecasts, observed)

    def gradient(self, probabilities: Floats, outcome: int) -> Floats:
        """∇ℓ_x(p) for one forecast, up to a constant."""
        return probability_gradient(self, np.asarray(probabilities, float), outcome)

    def minimax(self, mix_loss: Floats) -> Floats:
        """The p that minimises the largest ℓ_x(p) − m(x)."""
        return probability_minimax(self, np.asarray(mix_loss, float))

    def mixability(self, outcomes: int) -> float:
        """The largest η at which the loss is mixable; an `Estimate` unless replaced."""
        return loss_mixability(self, outcomes)

    def value_only(self) -> "ProbabilityLoss":
        """This loss without its closed forms, so that everything is derived from `value`."""
        return _ProbabilityValueOnly(self)


class PointLoss(Loss):
    """A loss on forecasts of a number. Supply `value`; the other methods are optional.

    `aa` and `gaa` also need `interval`, and a rate or `mixability`.

    >>> import marketmix as mm
    >>> mm.losses.Absolute().value([1.0, 5.0], 2.0)
    array([1., 3.])
    """

    kind = "numbers"

    def value(self, predictions: Floats, observed: Floats) -> Floats:
        """ℓ(p, y), element by element."""
        predictions, observed = np.broadcast_arrays(predictions, observed)
        return self._score_pairs(Space(), predictions.astype(float), observed.astype(float))

    def gradient(self, predictions: Floats, observed: Floats) -> Floats:
        """∂ℓ/∂p, element by element."""
        return point_gradient(self, np.asarray(predictions, float), np.asarray(observed, float))

    def interval(self) -> tuple[float, float] | None:
        """The range that outcomes are promised to lie in, if there is one."""
        return None

    def extremes(self, space: Space) -> Floats:
        return np.array(self.interval() or (), float)

    def minimax(self, mix_loss: Floats) -> float:
        """The p that minimises the larger ℓ(p, y) − m(y), for y at the interval's two ends."""
        return point_minimax(self, np.asarray(mix_loss, float))

    def value_only(self) -> "PointLoss":
        """This loss without its closed forms, so that everything is derived from `value`."""
        return _PointValueOnly(self)


@attrs.frozen
class _ProbabilityValueOnly(ProbabilityLoss):
    name = "value_only"
    loss: ProbabilityLoss

    def value(self, probabilities: Floats) -> Floats:
        return self.loss.value(probabilities)


@attrs.frozen
class _PointValueOnly(PointLoss):
    name = "value_only"
    loss: PointLoss

    def value(self, predictions: Floats, observed: Floats) -> Floats:
        return self.loss.value(predictions, observed)

    def interval(self) -> tuple[float, float] | None:
        return self.loss.interval()


@kernel(inline=True)
def loss_of(loss: BoundLoss, forecast: Vector, outcome: float) -> float:
    """The loss of a single forecast."""
    loss.score(as_rows(forecast, 1, len(forecast)), outcome, loss.one_loss)
    return float(loss.one_loss[0])


def score_each(
    loss: BoundLoss, forecasts: Floats, observed: Floats, offsets: Integers | None = None
) -> Floats:
    """The loss of each forecast, NaN where the outcome is. `offsets` groups them in rounds."""
    losses = np.empty(len(forecasts))
    offsets = np.empty(0, np.int64) if offsets is None else offsets
    _score_rounds(loss, offsets, forecasts, observed, losses)
    return losses


@kernel
def _score_rounds(
    loss: BoundLoss, offsets: Integers, forecasts: Matrix, observed: Vector, losses: Vector
) -> None:
    for index in range(len(observed)):
        first, last = (offsets[index], offsets[index + 1]) if len(offsets) else (index, index + 1)
        if math.isnan(observed[index]):
            for row in range(first, last):
                losses[row] = math.nan
        elif last > first:
            rows = window(forecasts, first, last - first)
            loss.score(rows, observed[index], window(losses, first, last - first))
