"""Chooses which of a run's rounds make one readable line, and plots its forecast of them."""

from collections.abc import Hashable, Mapping
from numbers import Integral

import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.labels import horizon_key, numbered
from marketmix._data.central import central_intervals, centres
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
    learnt: Mapping[float, Floats],
    wanted: Mapping[str, Hashable],
    last: int | None,
) -> Axes:
    """`wanted` has a series, a unit, a horizon and an outcome, each None if it is to be chosen."""
    if last is not None and (not isinstance(last, Integral) or last < 1):
        raise MarketmixError(f"last must be a number of rounds, 1 or more, not {last!r}.")
    space, rows = forecasts.space, predictions.reshape(len(forecasts), -1)
    shown, about = _one_line(forecasts, wanted)
    time, about = plotting.attended(forecasts).time, [f"Forecast of {name(rule, 40)}", *about]
    if last is None and space.outcomes and (shown & forecasts._is_scored).sum() > _MOST_ROUNDS:
        timeline = Timeline(time, shown & forecasts._is_scored)
        timeline.coarsen(_STRETCHES)
        about.append(f"means of about {timeline.sizes.mean():,.0f} rounds")
    else:
        order = Timeline(time, shown).order
        latest = _latest(forecasts._is_scored[order], last or _MOST_ROUNDS)
        timeline = _timeline(forecasts, time, order[latest], latest.start)
        if len(timeline.order) < len(order):
            about.append(f"the last {len(timeline.order):,} of {len(order):,} rounds")
    observed, y_label = forecasts.observed, "Value"
    bands, centre = {**central_intervals(space, rows), **learnt}, centres(space, rows)
    if space.outcomes:
        at, what = _outcome(forecasts, wanted["outcome"])
        centre, y_label = rows[:, at], f"Probability of {what}"
        observed = np.where(np.isnan(observed), np.nan, observed == at)
    elif wanted["outcome"] is not None:
        raise MarketmixError(f"Only probabilities have an outcome to choose, not {space.kind}.")
    elif centre is None and not bands:  # levels with no median and no pairs
        at = int(np.abs(np.subtract(space.levels, 0.5)).argmin())
        centre, y_label = rows[:, at], f"Quantile at level {space.levels[at]:g}"
    return forecast.plot_forecast(ax, timeline, ", ".join(about), y_label, centre, bands, observed)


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


def _latest(is_scored: Array, count: int) -> slice:
    """So many of the last scored rounds, and at most as many open ones after them."""
    scored = np.flatnonzero(is_scored)
    if not len(scored):
        return slice(max(len(is_scored) - count, 0), None)
    return slice(scored[-count] if len(scored) > count else 0, scored[-1] + count + 1)


def _timeline(forecasts: Forecasts, time: Array | None, rounds: Integers, before: int) -> Timeline:
    """By the time of the forecast or the outcome, if one tells the rounds apart, or by number."""
    shown = np.isin(np.arange(len(forecasts)), rounds)
    for times, whose in [(time, "forecast"), (forecasts.resolved, "outcome")]:
        if times is not None and not np.isnan(times[shown]).any():
            timeline = Timeline(times, shown)
            if timeline.label != "Round" and timeline.sizes.max() == 1:
                timeline.label += f" of the {whose}"
                return timeline
    return Timeline(time, shown, numbered_from=before + 1)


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
