"""Chooses which of a run's rounds make one readable line, and plots its forecast of them."""

from collections.abc import Hashable, Mapping
from numbers import Integral

import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._contracts.labels import horizon_key, numbered
from marketmix._data.central import Bands, central_intervals, centres
from marketmix._data.chances import yes_position
from marketmix._data.forecasts import Forecasts
from marketmix._engine import plotting
from marketmix._errors import MarketmixError, unknown
from marketmix._report.plots import forecast
from marketmix._report.plots.canvas import Axes
from marketmix._report.plots.labels import name
from marketmix._report.plots.timeline import Timeline
from marketmix._report.text import label_text

# More rounds than this would be a blur. Chances are drawn as means, and the others are cut short.
_MOST_ROUNDS, _STRETCHES = 150, 40


def plot_forecast(
    ax: "Axes | None",
    forecasts: Forecasts,
    rule: str,
    predictions: Floats,
    learnt: Bands,
    wanted: Mapping[str, Hashable],
    last: int | None,
) -> Axes:
    """`wanted` has a series, a unit, a horizon and an outcome, each None if it is to be chosen."""
    if last is not None and (not isinstance(last, Integral) or last < 1):
        raise MarketmixError(f"last must be a number of rounds, 1 or more, not {last!r}.")
    space, rows = forecasts.space, predictions.reshape(len(forecasts), -1)
    shown, about = _one_line(forecasts, wanted)
    time, count = plotting.attended(forecasts).time, int(shown.sum())
    if last is not None or not space.outcomes:
        shown = _latest(Timeline(time, shown), forecasts._is_scored, last or _MOST_ROUNDS)
    timeline = _timeline(forecasts, time, shown)
    if shown.sum() < count:
        timeline.label += f" (the last {shown.sum():,} of {count:,} rounds)"
    title = ", ".join([f"Forecast of {name(rule, 40)}", *about])
    if not space.outcomes:
        if wanted["outcome"] is not None:
            raise MarketmixError(f"Only probabilities have an outcome to choose, not {space.kind}.")
        bands, centre = {**central_intervals(space, rows), **learnt}, centres(space, rows)
        if centre is None and not bands:  # levels with no median and no pairs
            at = int(np.abs(np.subtract(space.levels, 0.5)).argmin())
            centre, title = rows[:, at], f"{title}, level {space.levels[at]:g}"
        return forecast.plot_forecast(
            ax, timeline, title, "Value", centre, bands, forecasts.observed
        )
    at, what = _outcome(forecasts, wanted["outcome"])
    y_label = f"Probability of {what}"
    happened = np.where(np.isnan(forecasts.observed), np.nan, forecasts.observed == at)
    if shown.sum() > _MOST_ROUNDS and (shown & forecasts._is_scored).any():
        timeline = Timeline(time, shown & forecasts._is_scored)
        timeline.coarsen(_STRETCHES)
        timeline.label += f" (means over about {timeline.sizes.mean():,.0f} rounds)"
    return forecast.plot_forecast(ax, timeline, title, y_label, rows[:, at], {}, happened)


def _one_line(forecasts: Forecasts, wanted: Mapping[str, Hashable]) -> tuple[Array, list[str]]:
    """A mask of the rounds of one series, unit and horizon, and the names of those that vary.

    Of those not given, it takes the one with most outcomes. A tie goes to the shortest horizon, to
    the largest numbers, or else to the first in the table.
    """
    shown, about = forecasts._rows.sizes > 0, dict.fromkeys(["series", "unit", "horizon"], "")
    for by in sorted(about, key=lambda by: wanted[by] is None):
        if (column := getattr(forecasts, by)) is None:
            if wanted[by] is not None:
                raise MarketmixError(f"These forecasts have no {by}, so {by}= cannot be given.")
            continue
        codes, labels = numbered(column)
        present = np.unique(codes[shown])
        if wanted[by] is None:
            scored = shown & forecasts._is_scored
            counts = np.bincount(codes[scored], minlength=len(labels))
            sizes = np.bincount(codes[scored], np.abs(forecasts.observed[scored]), len(labels))
            tied = present[counts[present] == counts.max()].tolist()
            code = tied[0 if forecasts.space.outcomes else sizes[tied].argmax()]
            if by == "horizon":
                code = min(tied, key=lambda at: horizon_key(labels[at]))
        else:
            known = {label_text(labels[each]): each for each in present}
            if (code := known.get(label_text(wanted[by]))) is None:
                raise unknown(by, wanted[by], known)
        shown = shown & (codes == code)
        if len(present) > 1 or wanted[by] is not None:
            about[by] = f"{by} {name(label_text(labels[code]))}"
    return shown, list(filter(None, about.values()))


def _latest(timeline: Timeline, is_scored: Array, count: int) -> Array:
    """A mask of so many of the last scored rounds, and of as many open ones after them at most."""
    order, shown = timeline.order, np.zeros(len(is_scored), bool)
    scored = np.flatnonzero(is_scored[order])
    first = scored[-count] if len(scored) > count else 0
    shown[order[first : scored[-1] + count + 1] if len(scored) else order[-count:]] = True
    return shown


def _timeline(forecasts: Forecasts, time: Array | None, shown: Array) -> Timeline:
    """By the time of the forecast or of the outcome, if one of them tells the rounds apart."""
    for times, whose in [(time, "forecast"), (forecasts.resolved, "outcome")]:
        if times is not None and not np.isnan(times[shown]).any():
            timeline = Timeline(times, shown)
            if timeline.label != "Round" and timeline.sizes.max() == 1:
                timeline.label += f" of the {whose}"
                return timeline
    return Timeline(time, shown, by_round=True)


def _outcome(forecasts: Forecasts, wanted: Hashable) -> tuple[int, str]:
    """Which outcome's chance to draw, and its name: by default the yes, or else the commonest."""
    outcomes = forecasts.outcomes
    if wanted is not None:
        if wanted not in outcomes:
            raise unknown("outcome", wanted, outcomes)
        at = outcomes.index(wanted)
    elif not outcomes:
        return 0, "each round's first outcome"
    elif len(outcomes) == 2:
        at = yes_position(outcomes)
    else:
        codes = forecasts.observed[forecasts._is_scored].astype(np.int64)
        at = int(np.bincount(codes, minlength=1).argmax())
    return at, name(outcomes[at])
