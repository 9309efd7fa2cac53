"""The best single expert."""

import numpy as np

from marketmix._data.forecasts import Forecasts
from marketmix._engine.backtest import Backtest
from marketmix._engine.standings import Standings, row_losses, standings
from marketmix._errors import MarketmixError
from marketmix.hindsight._reference import Reference, losses_of, scored

# An expert who forecast only the easy rounds would otherwise look best.
LEAST_ATTENDANCE = 0.8


def best_expert(forecasts: Forecasts | Backtest, loss: object = None) -> Reference:
    """The least mean loss among experts present in at least 80% of the resolved rounds."""
    backtest = scored(forecasts, loss)
    nobody = np.empty((0, len(backtest.forecasts)))
    return best_of(backtest, standings(backtest.forecasts, backtest.bound_loss, nobody))


def best_of(backtest: Backtest, table: Standings) -> Reference:
    """The same, from standings that are already known."""
    forecasts = backtest.forecasts
    resolved = np.count_nonzero(~np.isnan(forecasts.observed))
    regulars = np.flatnonzero(table.rounds >= LEAST_ATTENDANCE * resolved - 1e-9)
    if not len(regulars):
        raise MarketmixError(
            f"No expert is present in {LEAST_ATTENDANCE:.0%} of the rounds, so none is named best."
        )
    means = table.total_loss[regulars] / table.rounds[regulars]
    best = regulars[np.lexsort([means, table.infinite_losses[regulars]])[0]]
    if forecasts.is_dense and forecasts.round_outcomes is None:
        losses = losses_of(backtest, forecasts._spread(forecasts.values)[:, best])
    else:
        rows, losses = np.flatnonzero(forecasts.expert_ids == best), np.full(len(forecasts), np.nan)
        rounds = np.searchsorted(forecasts.offsets, rows, side="right") - 1
        losses[rounds] = row_losses(forecasts, backtest.bound_loss)[rows]
    weights = np.eye(1, len(forecasts.experts), best)[0]
    return Reference(f"best expert: {forecasts.experts[best]}", losses, weights)
