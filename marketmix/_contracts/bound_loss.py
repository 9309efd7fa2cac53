"""`BoundLoss`: a loss as kernels call it, and the ways to score forecasts with one."""

import math
from typing import Any

import numpy as np

from marketmix._arrays import Floats, Integers, Matrix, Vector
from marketmix._compiled import Struct, as_rows, kernel, slot, unchecked, window
from marketmix._contracts.plugin import shaped
from marketmix._errors import MarketmixError


class BoundLoss(Struct):
    """A loss as kernels call it. Subclass it to compile a loss, and return it from `bind`.

    A method that is not replaced by a kernel calls the plugin's NumPy code. A forecast is a vector:
    the probabilities, the quantiles, or a single number. An outcome is a float: the position of
    what happened, or the number observed.

    Parameters
    ----------
    **fields
        The loss itself as `plugin`, and a value for any field that a subclass adds.

    Examples
    --------
    >>> import marketmix as mm
    >>> bound, losses = mm.losses.Square().bind(mm.Space()), np.empty(2)
    >>> bound.score(np.array([[1.0], [5.0]]), 2.0, losses)
    >>> losses
    array([1., 9.])
    """

    plugin: Any
    one_loss: Vector
    has_scored: bool

    def __init__(self, **fields: Any) -> None:
        super().__init__(one_loss=np.zeros(1), **fields)

    @slot
    def score(self, forecasts: Matrix, outcome: float, losses: Vector) -> None:
        """Write the loss of each forecast.

        Parameters
        ----------
        forecasts
            A row for each forecast.
        outcome
            What happened.
        losses
            Where to write, with a place for each row.
        """
        with np.errstate(divide="ignore"):
            losses[:] = self.plugin._score(forecasts.copy(), outcome)
        if not (losses > -math.inf).all():
            culprit = forecasts[np.argmin(losses > -math.inf)].tolist()
            raise MarketmixError(f"The loss {self.plugin} is NaN or -inf at {culprit}.")
        self.has_scored = True

    @slot
    def slope(self, forecast: Vector, outcome: float, gradient: Vector) -> None:
        """Write the loss's gradient in the forecast.

        Parameters
        ----------
        forecast
            One forecast.
        outcome
            What happened.
        gradient
            Where to write, as long as the forecast.
        """
        if not self.has_scored:  # which checks the shape of the value that slopes come from
            self.score(forecast[None].copy(), outcome, np.empty(1))
        gradient[:] = self.plugin._slope(forecast.copy(), outcome)

    @slot
    def substitute(self, mix_loss: Vector, prediction: Vector) -> None:
        """Write the forecast whose loss exceeds the mix loss by least, at the worst outcome.

        Parameters
        ----------
        mix_loss
            The loss to stay under, at each of the loss's `extremes`.
        prediction
            Where to write.
        """
        found = np.ravel(self.plugin.minimax(mix_loss.copy()))
        prediction[:] = shaped(self.plugin, "minimax", found, prediction.shape)


@kernel(inline=True)
def loss_of(loss: BoundLoss, forecast: Vector, outcome: float) -> float:
    """The loss of a single forecast, for use in a kernel.

    Parameters
    ----------
    loss
        What a loss's `bind` returned.
    forecast
        The probabilities, the quantiles, or a vector of one number.
    outcome
        The position of what happened, or the number observed.

    Examples
    --------
    >>> import marketmix as mm
    >>> loss_of(mm.losses.Square().bind(mm.Space()), np.array([5.0]), 2.0)
    9.0
    """
    loss.score(as_rows(forecast, 1, len(forecast)), outcome, loss.one_loss)
    return float(loss.one_loss[0])


def score_each(
    loss: BoundLoss, forecasts: Floats, observed: Floats, widths: Integers | None = None
) -> Floats:
    """The loss of a forecast for each outcome; NaN where that is. `widths` cut the rows short."""
    rows, outcomes = (np.ascontiguousarray(each, float) for each in (forecasts, observed))
    if rows.shape[:-1] != outcomes.shape or not isinstance(loss, BoundLoss):
        raise TypeError("score_each needs a BoundLoss, and a row of forecasts for each outcome.")
    losses = np.empty(len(rows))
    widths = np.empty(0, np.int64) if widths is None else widths
    unchecked(_score_rounds)(loss, rows, outcomes, widths, losses)
    return losses


def score_all(loss: BoundLoss, forecasts: Floats, outcome: float) -> Floats:
    """The loss of several forecasts of one outcome."""
    losses = np.empty(len(forecasts))
    loss.score(np.ascontiguousarray(forecasts, float), float(outcome), losses)
    return losses


@kernel
def _score_rounds(
    loss: BoundLoss, forecasts: Matrix, observed: Vector, widths: Integers, losses: Vector
) -> None:
    for index in range(len(observed)):
        losses[index] = math.nan
        if not math.isnan(observed[index]):
            row = as_rows(forecasts[index], 1, widths[index] if len(widths) else forecasts.shape[1])
            loss.score(row, observed[index], window(losses, index, 1))
