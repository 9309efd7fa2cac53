"""A market's prices and trades, and the distribution that they imply."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from marketmix._arrays import Floats, Integers
from marketmix._report.plots.canvas import (
    GREY,
    Axes,
    Legend,
    add_legend,
    colour,
    prepare_axes,
    start_y_at_zero,
)
from marketmix._report.plots.labels import names
from marketmix._report.plots.overlaps import alternate_colours
from marketmix._report.plots.timeline import draw_line, thinned, use_integer_ticks

_MOST_MARKS = 150
_NARROW = 0.001  # of the range, or about a pixel. Only such buckets are thinned out.


def plot_prices(
    ax: "Axes | None",
    outcomes: Sequence[Hashable],
    hidden: int,
    trades: Integers,
    prices: Floats,
    shares: Floats,
) -> Axes:
    """Draw the (steps, outcomes) `prices` after so many `trades`, and the `shares` just traded."""
    from matplotlib.lines import Line2D

    title = f"Prices of {len(outcomes)} of {len(outcomes) + hidden:,} outcomes"
    ax = prepare_axes(ax, title if hidden else "Prices", "Trades so far", "Price")
    use_integer_ticks(ax)
    steps = {"drawstyle": "steps-post", **({"marker": ""} if len(trades) > 1 else {})}
    legend: Legend = [
        (draw_line(ax, trades, prices[:, at], color=colour(at), **steps), label)
        for at, label in enumerate(names(outcomes))
    ]
    lines = [line for line, _ in legend]
    sizes = np.abs(shares)
    largest = np.argsort(-sizes, axis=None, kind="stable")[:_MOST_MARKS]
    step, outcome = np.unravel_index(largest, sizes.shape)
    some = "one of the largest " if np.count_nonzero(sizes) > _MOST_MARKS else ""
    for sign, marker, one, many in [(1, "^", "buy", "buys"), (-1, "v", "sale", "sales")]:
        if (chosen := sign * shares[step, outcome] > 0).any():
            at = step[chosen], outcome[chosen]
            areas, shades = 14 + 60 * sizes[at] / sizes.max(), list(map(colour, at[1]))
            ax.scatter(trades[at[0]], prices[at], areas, shades, marker=marker, zorder=3)
            key = Line2D([], [], color=GREY, marker=marker, linestyle="")
            legend.append((key, some + many if some else one))
    start_y_at_zero(ax)
    alternate_colours(ax, lines)
    return add_legend(ax, legend)


def plot_distribution(
    ax: "Axes | None", edges: Floats, chances: Floats, mean: float, tails: Mapping[Hashable, float]
) -> Axes:
    """Draw the chance of each bucket between finite `edges`, as a density, and list the `tails`."""
    from matplotlib.lines import Line2D

    ax = prepare_axes(
        ax, "The distribution that prices imply", "Value", "Price per unit of the range"
    )
    widths = np.diff(edges)
    densities = chances / widths
    wide = np.flatnonzero(widths[:-1] > _NARROW * np.ptp(edges))
    kept = np.unique(np.r_[thinned(densities), wide, wide + 1])
    steps = densities[kept], np.append(edges[kept], edges[-1])
    bars = ax.stairs(*steps, fill=True, color=colour(0), alpha=0.6)
    legend: Legend = [(bars, "prices")]
    blank = Line2D([], [], linestyle="")
    legend += [(blank, f"{chance:.1%} in {label}, not drawn") for label, chance in tails.items()]
    if np.isfinite(mean):
        legend.append((ax.axvline(mean, color=colour(1)), f"mean, {mean:.4g}"))
    return add_legend(ax, legend)
