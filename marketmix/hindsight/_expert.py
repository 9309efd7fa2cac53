"""The best single expert."""

import numpy as np

from marketmix._contracts.loss import Loss
from marketmix._data.forecasts import Forecasts
from marketmix._engine.backtest import Backtest
from marketmix._engine.standings import Standings, row_losses, standings
from marketmix._errors import MarketmixError
from marketmix.hindsight._reference import Reference, losses_of, scored

# An expert who forecast only the easy rounds would otherwise look best.
LEAST_ATTENDANCE = 0.8


def best_expert(forecasts: Forecasts | Backtest, loss: str | Loss | None = None) -> Reference:
    """The expert with the least mean loss, of those present in 80% of the resolved rounds.

    Parameters
    ----------
    forecasts
        The experts' forecasts and the outcomes. Their timing plays no part.
    loss
        A spec or a loss. The default is `log`, `square` or `wis`, by the kind of forecast.

    Examples
    --------
    >>> import marketmix as mm
    >>> best = best_expert(mm.Forecasts([[1, 3], [1, 3]], [3, 4], experts=["ann", "bo"]))
    >>> best.name, best.mean_loss
    ('best expert: bo', 0.5)
    """
    backtest = scored(forecasts, loss)
    nobody = np.empty((0, len(backtest.forecasts)))
    return best_of(backtest, standings(backtest.forecasts, backtest.bound_loss, nobody))


def best_of(backtest: Backtest, table: Standings) -> Reference:
    """The same, from standings that are already known."""
    forecasts = backtest.forecasts
    resolved = np.count_nonzero(~np.isnan(forecasts.observed))
    eligible = np.flatnonzero(table.rounds >= LEAST_ATTENDANCE * resolved - 1e-9)
    if not len(eligible):
        raise MarketmixError(
            f"No expert is present in {LEAST_ATTENDANCE:.0%} of the rounds, so none is named best."
        )
    means = table.total_loss[eligible] / table.rounds[eligible]
    best = eligible[np.lexsort([means, table.infinite_losses[eligible]])[0]]
    if forecasts.is_dense and forecasts.round_outcomes is None:
        losses = losses_of(backtest, forecasts._spread(forecasts.values)[:, best])
    else:
        rows, losses = np.flatnonzero(forecasts.expert_ids == best), np.full(len(forecasts), np.nan)
        rounds = np.searchsorted(forecasts.offsets, rows, side="right") - 1
        losses[rounds] = row_losses(forecasts, backtest.bound_loss)[rows]
    weights = np.eye(1, len(forecasts.experts), best)[0]
    return Reference(f"best expert: {forecasts.experts[best]}", losses, weights)
