"""A forecast and its intervals over time, against what happened."""

from collections.abc import Mapping, Sequence

import numpy as np

from marketmix._arrays import Floats
from marketmix._report.plots.canvas import Axes, Legend, add_legend, colour, wrap_title
from marketmix._report.plots.timeline import Timeline, draw_line, thinned

USUAL_BANDS = (50, 80, 95)  # any more shades could not be told apart
_OPACITY = 0.17  # of each band; the narrow ones lie on the wide ones, and so look darker
_CROWD = 100  # more outcomes than this get smaller dots


def plot_forecast(
    ax: "Axes | None",
    timeline: Timeline,
    title: str,
    y_label: str,
    centre: Floats | None,
    bands: Mapping[float, Floats],
    observed: Floats,
) -> Axes:
    """Draw the timeline's rounds. Each band is (rounds, 2), and NaN marks what a round lacks."""
    from matplotlib.patches import Patch

    ax, x = timeline.start(ax, title, y_label), timeline.x
    legend: Legend = []
    if centre is not None:
        marker = "_" if len(x) == 1 else ""
        line = draw_line(ax, x, timeline.mean(centre), color=colour(0), marker=marker)
        legend.append((line, "forecast"))
    ends = {
        percent: np.array([timeline.mean(end) for end in bands[percent].T])
        for percent in nearest(sorted(bands), USUAL_BANDS)
    }
    ends = {percent: pair for percent, pair in ends.items() if not np.isnan(pair).all()}
    for layers, (percent, (low, high)) in zip(range(len(ends), 0, -1), ends.items(), strict=True):
        kept = np.union1d(thinned(low), thinned(high))
        # The edge shows a lone round's interval, which has no area.
        edge = 6 if len(x) == 1 else 0
        ax.fill_between(x[kept], low[kept], high[kept], color=colour(0), alpha=_OPACITY, lw=edge)
        key = Patch(facecolor=colour(0), alpha=1 - (1 - _OPACITY) ** layers)
        legend.append((key, f"{percent:g}% interval"))
    dots = {"marker": "o", "markersize": 2.2 if len(x) > _CROWD else 3.5, "linestyle": ""}
    outcomes = draw_line(ax, x, timeline.mean(observed), color="black", zorder=3, **dots)
    return wrap_title(add_legend(ax, [*legend, (outcomes, "outcome")]))


def nearest(percents: Sequence[float], usual: Sequence[float]) -> list[float]:
    """All of the percentages if they are no more than the usual ones, or else the nearest to each.

    >>> nearest([10, 40, 90, 98], [50, 95])
    [40, 98]
    """
    if len(percents) <= len(usual):
        return list(percents)
    return sorted({min(percents, key=lambda percent: abs(percent - each)) for each in usual})
