"""The loss contract: write `value`, and the gradient and minimax prediction are derived."""

from typing import ClassVar

import attrs
import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.bound_loss import BoundLoss, score_each
from marketmix._contracts.plugin import Estimate, Plugin, shaped
from marketmix._contracts.space import Kind, Space
from marketmix._derive import (
    loss_mixability,
    point_gradient,
    point_minimax,
    probability_gradient,
    probability_minimax,
)
from marketmix._errors import MarketmixError


class Loss(Plugin):
    """What every loss offers. Write a new one as a `ProbabilityLoss` or a `PointLoss`.

    Attributes
    ----------
    kind
        The forecasts that it scores: "probabilities", "numbers", "quantiles" or "samples". A loss
        on quantiles scores samples too.
    is_convex
        Whether it is convex in the forecast, as `adahedge`'s bound needs. The default is False.

    Examples
    --------
    >>> import marketmix as mm
    >>> loss = mm.losses.Brier()
    >>> isinstance(loss, Loss), loss.kind, loss.mixability(outcomes=2)
    (True, 'probabilities', 1.0)
    """

    family = "loss"
    kind: ClassVar[Kind]
    is_convex: ClassVar[bool] = False

    def bind(self, space: Space) -> BoundLoss:
        """The loss as kernels call it. Raise `MarketmixError` to decline these forecasts.

        Parameters
        ----------
        space
            What a forecast looks like.
        """
        return BoundLoss(plugin=self)

    def mixability(self, outcomes: int) -> float:
        """The largest rate η at which the loss is mixable in Vovk's sense, or 0 if none is.

        Parameters
        ----------
        outcomes
            The number of outcomes. A loss on numbers ignores it.
        """
        return 0.0

    def exp_concavity(self, outcomes: int) -> float:
        """The largest rate η at which exp(−ηℓ) is concave in the forecast, or 0 if none is known.

        Up to that rate, a plain weighted mean has a constant regret bound.

        Parameters
        ----------
        outcomes
            The number of outcomes. A loss on numbers ignores it.
        """
        return 0.0

    def extremes(self, space: Space) -> Floats:
        """The outcomes that a minimax prediction must guard against.

        They are every outcome's position, or for numbers the two ends of the range if it has one.

        Parameters
        ----------
        space
            What a forecast looks like.
        """
        return np.arange(float(space.width if space.outcomes else 0))

    def prepare(self, forecasts: Floats) -> Floats:
        """The experts' forecasts as rules should see them, or the array itself if unchanged.

        Parameters
        ----------
        forecasts
            A row for each forecast, which must not be written to.
        """
        return forecasts

    def objection(self, observed: Floats) -> tuple[int, str] | None:
        """The position of the first outcome that the loss cannot score and why, or None.

        Parameters
        ----------
        observed
            The outcomes.
        """
        return None

    def _score_pairs(self, space: Space, forecasts: Floats, observed: Floats) -> Floats:
        bound = self.bind(space)
        if type(bound).score is BoundLoss.score:
            raise MarketmixError(f"The loss {self.name} must define value().")
        rows = np.ascontiguousarray(forecasts.reshape(-1, space.width))
        return score_each(bound, rows, observed.ravel()).reshape(observed.shape)[()]


class ProbabilityLoss(Loss):
    """The base of a loss ℓ_x(p), for probabilities p when outcome x happens.

    Supply `value`. The other methods are then derived, and any may be replaced by a closed form.

    Examples
    --------
    >>> class Logarithmic(ProbabilityLoss):
    ...     def value(self, probabilities):
    ...         return -np.log2(probabilities)
    >>> Logarithmic().value(np.array([0.5, 0.25, 0.25]))
    array([1., 2., 2.])
    """

    kind = "probabilities"

    def value(self, probabilities: Floats) -> Floats:
        """The loss ℓ_x(p) for every outcome x, in the shape of the argument.

        Parameters
        ----------
        probabilities
            Forecasts p, with the outcomes along the last axis.
        """
        probabilities = self.prepare(np.asarray(probabilities, float))
        outcomes = probabilities.shape[-1]
        forecasts = np.repeat(probabilities[..., None, :], outcomes, axis=-2)
        observed = np.broadcast_to(np.arange(float(outcomes)), probabilities.shape).copy()
        return self._score_pairs(Space.of(outcomes), forecasts, observed)

    def gradient(self, probabilities: Floats, outcome: int) -> Floats:
        """The gradient of ℓ_x(p) in p, up to a constant.

        Parameters
        ----------
        probabilities
            One forecast p.
        outcome
            The position x of what happened.
        """
        return probability_gradient(self, np.asarray(probabilities, float), outcome)

    def minimax(self, mix_loss: Floats) -> Floats:
        """The forecast p that minimises the largest ℓ_x(p) − m(x) over the outcomes x.

        Parameters
        ----------
        mix_loss
            The loss m(x) to stay under, for each outcome.
        """
        return probability_minimax(self, np.asarray(mix_loss, float))

    def mixability(self, outcomes: int) -> float:
        """The largest rate η at which the loss is mixable. It is an `Estimate` unless replaced.

        Parameters
        ----------
        outcomes
            The number of outcomes.
        """
        self._score(np.full((outcomes + 1, outcomes), 1 / outcomes), 0.0)  # checks its shape
        return Estimate(loss_mixability(self, outcomes))

    def value_only(self) -> "ProbabilityLoss":
        """This loss without its closed forms, so that everything is derived from `value`."""
        return _ProbabilityValueOnly(self)

    def _score(self, forecasts: Floats, outcome: float) -> Floats:
        return shaped(self, "value", self.value(forecasts), forecasts.shape)[:, int(outcome)]

    def _slope(self, forecast: Floats, outcome: float) -> Floats:
        return shaped(self, "gradient", self.gradient(forecast, int(outcome)), forecast.shape)


class PointLoss(Loss):
    """The base of a loss ℓ(p, y), for a predicted number p when y is observed.

    Supply `value`, from which the gradient is derived. The rules `aa` and `gaa` also need
    `interval`, and either a rate or `mixability`.

    Examples
    --------
    >>> import marketmix as mm
    >>> class Quartic(PointLoss):
    ...     def value(self, predictions, observed):
    ...         return (predictions - observed) ** 4
    >>> mm.replay(mm.Forecasts([[1, 3]], [4]), "average", Quartic()).losses
    array([16.])
    """

    kind = "numbers"

    def value(self, predictions: Floats, observed: Floats) -> Floats:
        """The loss ℓ(p, y), element by element.

        Parameters
        ----------
        predictions, observed
            The numbers p and y, in shapes that broadcast.
        """
        predictions, observed = np.broadcast_arrays(predictions, observed)
        return self._score_pairs(Space(), predictions.astype(float), observed.astype(float))

    def gradient(self, predictions: Floats, observed: Floats) -> Floats:
        """The slope of ℓ(p, y) in p, element by element.

        Parameters
        ----------
        predictions, observed
            The numbers p and y, in shapes that broadcast.
        """
        return point_gradient(self, np.asarray(predictions, float), np.asarray(observed, float))

    def interval(self) -> tuple[float, float] | None:
        """The range that outcomes are promised to lie in, if there is one."""
        return None

    def extremes(self, space: Space) -> Floats:
        return np.array(self.interval() or (), float)

    def minimax(self, mix_loss: Floats) -> float:
        """The p that minimises the larger ℓ(p, y) − m(y), for y at the interval's two ends.

        Parameters
        ----------
        mix_loss
            The loss m(y) to stay under, at the low end and at the high end.
        """
        return point_minimax(self, np.asarray(mix_loss, float))

    def value_only(self) -> "PointLoss":
        """This loss without its closed forms, so that everything is derived from `value`."""
        return _PointValueOnly(self)

    def _score(self, forecasts: Floats, outcome: float) -> Floats:
        losses = self.value(forecasts[:, 0], np.float64(outcome))  # type: ignore[arg-type]
        return shaped(self, "value", losses, forecasts.shape[:1])

    def _slope(self, forecast: Floats, outcome: float) -> Floats:
        slope = self.gradient(forecast, np.float64(outcome))  # type: ignore[arg-type]
        return shaped(self, "gradient", np.ravel(slope), forecast.shape)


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


def prepared(loss: Loss, forecasts: Floats) -> Floats:
    """`loss.prepare`, in the form that kernels read."""
    rows = shaped(loss, "prepare", loss.prepare(forecasts), forecasts.shape)
    return np.ascontiguousarray(rows)
