"""Weights over time: one rule's on all its experts, or several views' laid over one another."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from marketmix._arrays import Floats, Ids, Integers
from marketmix._report.plots.canvas import COLOURS, GREY, PALE, Axes, Legend, add_legend, colour
from marketmix._report.plots.labels import name, names
from marketmix._report.plots.overlaps import alternate_colours
from marketmix._report.plots.timeline import Timeline, draw_line
from marketmix._report.text import counted

_BANDS = 250  # any narrower, and a stack is a blur
_SUM_TOLERANCE = 1e-6  # weights that miss 1 by less look like shares of a whole
_MARKERS, _MARKS = "oxs+^", 14
_SMALLEST_DIFFERENCE = 1e-17  # stands for 0 on a logarithmic axis, below any rounding error


def plot_weights(
    ax: "Axes | None",
    timeline: Timeline,
    rule: str,
    experts: Sequence[Hashable],
    rows: tuple[Floats, Ids, Integers],
) -> Axes:
    """Stack the leading experts' weights, or draw lines if they are not shares of a whole.

    `rows` holds weights, their experts, and the offset at which each round's begin.
    """
    from scipy.sparse import csr_array

    weights, ids, offsets = rows
    table = csr_array(rows, shape=(len(offsets) - 1, len(experts)))
    # Squares favour an expert who once led over one who always had a little.
    prominence = np.bincount(ids, weights**2, len(experts))
    leaders = np.argsort(-prominence, kind="stable")[: len(COLOURS)]
    columns = [timeline.mean(table @ np.eye(1, len(experts), each)[0]) for each in leaders]
    labels, colours = names(experts[each] for each in leaders), list(COLOURS[: len(leaders)])
    totals = timeline.mean(table @ np.ones(len(experts)))
    if others := len(experts) - len(leaders):
        columns.append(totals - sum(columns))
        labels.append(f"{counted(others, 'other')}, together")
        colours.append(PALE)
    y_label = "Weight" if timeline.sizes.max() == 1 else "Mean weight at each time"
    ax = timeline.start(ax, f"Weights of {name(rule, 44)}", y_label)
    if weights.min() >= 0 and np.abs(totals - 1).max() < _SUM_TOLERANCE:
        keys = _stack(ax, timeline, columns, colours)
    else:
        ax.axhline(0, color=GREY, linewidth=0.6)
        keys = [
            draw_line(ax, timeline.x, column, color=shade, zorder=2 if shade == PALE else 3)
            for column, shade in zip(columns, colours, strict=True)
        ]
        alternate_colours(ax, keys[: len(leaders)])
    return add_legend(ax, list(zip(keys, labels, strict=True)))


def _stack(ax: Axes, timeline: Timeline, columns: list[Floats], colours: list[str]) -> list[Any]:
    x = timeline.x
    firsts = np.arange(0, len(x), -(-len(x) // _BANDS))
    sizes = np.diff(firsts, append=len(x))
    if sizes.max() > 1:
        ax.set_ylabel(f"Mean weight over about {timeline.sizes.sum() / len(sizes):,.0f} rounds")
    means = np.array([np.add.reduceat(column, firsts) / sizes for column in columns])
    edges = np.append(x[firsts], x[-1] + (np.median(np.diff(x)) if len(x) > 1 else 1))
    ax.margins(0)
    ax.set_ylim(0, 1)
    heights = np.column_stack([means, means[:, -1]])
    return list(ax.stackplot(edges, heights, colors=colours, step="post", linewidth=0))


def plot_overlay(
    ax: "Axes | None", timeline: Timeline, experts: Sequence[Hashable], views: Mapping[str, Floats]
) -> Axes:
    """Draw the first view's (rounds, experts) weights as lines, and the others' as marks."""
    from matplotlib.lines import Line2D

    ax = timeline.start(ax, "The leading experts' weights in each view", "Weight")
    (first, lines), *others = views.items()
    legend: Legend = [(Line2D([], [], color=GREY), first)]
    for turn, (view, weights) in enumerate(others):
        # The views take turns along the line, so that none hides another.
        places = (np.arange(_MARKS) + (turn + 0.5) / len(others)) / _MARKS
        marked = np.unique((places * len(timeline.x)).astype(int))
        style: dict[str, Any] = {"marker": _MARKERS[turn], "linestyle": "", "fillstyle": "none"}
        for position, column in enumerate(weights.T):
            heights = timeline.mean(column)[marked]
            ax.plot(timeline.x[marked], heights, color=colour(position), zorder=3, **style)
        legend.append((Line2D([], [], color=GREY, **style), view))
    for position, (label, column) in enumerate(zip(names(experts), lines.T, strict=True)):
        line = draw_line(ax, timeline.x, timeline.mean(column), color=colour(position), linewidth=1)
        legend.append((line, label))
    alternate_colours(ax, [line for line, _ in legend[len(views) :]])
    return add_legend(ax, legend)


def plot_differences(ax: "Axes | None", timeline: Timeline, differences: Floats) -> Axes:
    """Draw each round's difference on a logarithmic scale that reaches up to 1 at least."""
    ax = timeline.start(ax, "The largest difference between the views", "Difference")
    largest = np.maximum(timeline.reduce(np.fmax, differences), _SMALLEST_DIFFERENCE)
    top = largest.max(initial=1.0, where=np.isfinite(largest))
    ax.set(yscale="log", ylim=(_SMALLEST_DIFFERENCE / 3, top * 3))
    draw_line(ax, timeline.x, np.minimum(largest, top * 3), color=colour(0), linewidth=1)
    return ax
