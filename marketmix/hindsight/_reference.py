"""`Reference`: anything with a loss per round that a rule can be held against."""

from functools import cached_property

import attrs
import numpy as np

from marketmix._arrays import Floats, Integers
from marketmix._contracts.bound_loss import score_each
from marketmix._contracts.loss import Loss, prepared
from marketmix._data.forecasts import Forecasts
from marketmix._engine.backtest import Backtest
from marketmix._errors import MarketmixError
from marketmix._read_only import ReadOnly


@attrs.frozen(eq=False, slots=False)
class Reference(ReadOnly):
    """A yardstick that a rule can be held against, with its loss in each round.

    Attributes
    ----------
    name
        What the yardstick is.
    losses
        Its loss in each round. That is NaN where it has no forecast, or the round is open.
    weights
        For an expert or a blend, a weight for each expert.
    path
        For a sequence, the position of the expert that it follows in each round, or −1.
    mean_loss_by_switches
        For a sequence, the least mean loss with at most 0, 1, ... switches.

    Examples
    --------
    >>> reference = Reference("last year", np.array([1.0, np.nan, 3.0]))
    >>> reference.rounds, reference.mean_loss
    (2, 2.0)
    """

    name: str
    losses: Floats = attrs.field(repr=False)
    weights: Floats | None = None
    path: Integers | None = attrs.field(default=None, repr=False)
    mean_loss_by_switches: Floats | None = attrs.field(default=None, repr=False)

    @cached_property
    def rounds(self) -> int:
        """How many rounds it has a loss in."""
        return int(np.count_nonzero(~np.isnan(self.losses)))

    @cached_property
    def mean_loss(self) -> float:
        """Its mean loss over those rounds."""
        return float(np.nansum(self.losses)) / self.rounds if self.rounds else np.nan


def losses_of(backtest: Backtest, predictions: Floats) -> Floats:
    """The loss of a prediction for each round, of which a row of NaN is none."""
    observed = np.where(np.isnan(predictions[:, 0]), np.nan, backtest.forecasts._scored)
    return score_each(backtest.bound_loss, predictions, observed, backtest.forecasts._widths)


def prepared_by_round(backtest: Backtest, predictions: Floats) -> Floats:
    """A prediction for each round, as the loss prepares the experts' forecasts."""
    loss, widths = backtest.game.loss, backtest.forecasts._widths
    if widths is None:
        return prepared(loss, predictions)
    rows = predictions.copy()
    for width in np.unique(widths):
        rows[widths == width, :width] = prepared(loss, predictions[widths == width, :width])
    return rows


def scored(forecasts: Forecasts | Backtest, loss: str | Loss | None) -> Backtest:
    """The forecasts made ready for a loss. Timing plays no part in hindsight."""
    if not isinstance(forecasts, Backtest):
        forecasts = Backtest.of(forecasts, loss, prior=None, sequential=True, delay=None)
    if not forecasts.forecasts._is_scored.any():
        raise MarketmixError("No forecast has an outcome yet, so there is nothing to score.")
    return forecasts
