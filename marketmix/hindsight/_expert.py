"""The best single expert."""

import numpy as np

from marketmix._arrays import Floats, Integers
from marketmix._contracts.loss import Loss
from marketmix._data.forecasts import Forecasts
from marketmix._engine.backtest import Backtest
from marketmix._engine.run import Run
from marketmix._engine.standings import Standings, row_losses, standings
from marketmix._errors import MarketmixError
from marketmix.hindsight._reference import Reference, losses_of, scored
from marketmix.rules import Average

# An expert who forecast only the easy rounds would otherwise look best.
LEAST_ATTENDANCE = 0.8


def best_expert(forecasts: Forecasts | Backtest, loss: str | Loss | None = None) -> Reference:
    """The expert with the least mean loss, of those present in 80% of the resolved rounds.

    Where experts miss rounds, each is measured against the plain average on its own rounds, so
    that skipping the hard ones is no advantage.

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
    plain = backtest.without_prior()
    average = Run(plain, Average(), plain.play(Average()))
    table = standings(backtest.forecasts, backtest.bound_loss, average.losses[None])
    best = best_of(backtest, table, eligible_experts(backtest, table), average.losses)
    return as_reference(backtest, best, "best expert")


def eligible_experts(backtest: Backtest, table: Standings) -> Integers:
    """The experts who were present often enough to be named best."""
    resolved = np.count_nonzero(backtest.forecasts._is_scored)
    eligible = np.flatnonzero(table.rounds >= LEAST_ATTENDANCE * resolved - 1e-9)
    if not len(eligible):
        raise MarketmixError(
            f"No expert is present in {LEAST_ATTENDANCE:.0%} of the rounds, so none is named best."
        )
    return eligible


def best_of(backtest: Backtest, table: Standings, eligible: Integers, average: Floats) -> int:
    """Which of these experts is best, given their standings and the plain average's losses."""
    forecasts, totals = backtest.forecasts, table.total_loss[eligible]
    excess = np.zeros(len(eligible))
    if not forecasts.is_dense:
        by_row = np.repeat(np.where(np.isfinite(average), average, 0), np.diff(forecasts.offsets))
        plain = np.bincount(forecasts.expert_ids, by_row, len(forecasts.experts))[eligible]
        with np.errstate(divide="ignore", invalid="ignore"):
            excess = np.where(totals == plain, 0.0, (totals - plain) / np.abs(plain))
    keys = [totals / table.rounds[eligible], excess, table.infinite_losses[eligible]]
    return int(eligible[np.lexsort(keys)[0]])


def as_reference(backtest: Backtest, best: int, title: str) -> Reference:
    """One expert as a yardstick."""
    forecasts = backtest.forecasts
    if forecasts.is_dense and forecasts.round_outcomes is None:
        losses = losses_of(backtest, forecasts._spread(forecasts.values)[:, best])
    else:
        rows, losses = np.flatnonzero(forecasts.expert_ids == best), np.full(len(forecasts), np.nan)
        rounds = np.searchsorted(forecasts.offsets, rows, side="right") - 1
        losses[rounds] = row_losses(forecasts, backtest.bound_loss)[rows]
    weights = np.eye(1, len(forecasts.experts), best)[0]
    return Reference(f"{title}: {forecasts.experts[best]}", losses, weights)
