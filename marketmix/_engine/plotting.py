"""Runs as they unfolded, in the form that the plots take."""

import contextlib
import re
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._contracts.rule import Guarantee
from marketmix._data.forecasts import Forecasts
from marketmix._data.timing import as_times
from marketmix._engine.backtest import Backtest
from marketmix._engine.standings import largest_regrets
from marketmix._errors import MarketmixError
from marketmix._report.plots.canvas import Axes
from marketmix._report.plots.timeline import Timeline
from marketmix._report.plots.totals import Key, Regret, plot_regrets


class Played(Protocol):
    """What a regret is drawn from."""

    @property
    def losses(self) -> Floats: ...

    @property
    def guarantee(self) -> Guarantee: ...


def resolved(forecasts: Forecasts) -> Timeline:
    """The rounds that are scored, in time order."""
    is_resolved = forecasts._is_scored
    if not is_resolved.any():
        raise MarketmixError("No round has an outcome yet, so only the weights can be plotted.")
    return Timeline(_times(forecasts), is_resolved)


def attended(forecasts: Forecasts) -> Timeline:
    """The rounds that have a forecast, in time order."""
    return Timeline(_times(forecasts), forecasts._rows.sizes > 0)


def plot_regret(ax: "Axes | None", backtest: Backtest, runs: Mapping[Key, Played]) -> Axes:
    """Plot each run's largest regret, under the bound for whichever expert that is to."""
    timeline, regrets = resolved(backtest.forecasts), []
    losses = np.array([run.losses for run in runs.values()])
    largest = largest_regrets(backtest.forecasts, backtest.bound_loss, timeline.order, losses)
    for (key, run), path, rivals in zip(runs.items(), *largest, strict=True):
        # An infinite loss ends the line, even where the experts' losses are infinite too.
        path[np.logical_or.accumulate(np.isinf(run.losses[timeline.order]))] = np.inf
        bound = None if run.guarantee.bound is None else run.guarantee.bound[rivals]
        regrets.append(Regret(key, path, bound, run.guarantee.is_estimate))
    return plot_regrets(ax, timeline, backtest.game.loss.name, regrets)


def _times(forecasts: Forecasts) -> Array | None:
    """The rounds' times, or else their names if those are dates in the order played."""
    if forecasts.time is None and re.match(r"\d{4}-\d\d-\d\d", str(forecasts.rounds[0])):
        with contextlib.suppress(MarketmixError):
            dates = as_times(forecasts.rounds, "rounds")
            if (dates[1:] >= dates[:-1]).all():
                return dates
    return forecasts.time
