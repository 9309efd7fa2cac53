"""Running totals: loss against the plain average, and regret against its bound."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from marketmix._arrays import Floats
from marketmix._report.plots.canvas import GREY, Axes, Legend, add_legend, colour
from marketmix._report.plots.labels import LONGEST_SPEC, name, names
from marketmix._report.plots.overlaps import alternate_colours, alternate_dashes
from marketmix._report.plots.timeline import Timeline, draw_line
from marketmix._report.text import counted

# Rules have the colours, so yardsticks are told apart by these.
_DASHES, _SHADES = ("--", ":", "-."), ("black", "#8c6d31")


_FURTHEST_BOUND = 3  # times the height of the curves; a bound further above is only named
_LARGE = 1e4  # totals above this read better as 20k or 300M than with a power of ten


class Key(NamedTuple):
    """A rule's name, and the place that gives it the same colour in every plot."""

    name: str
    place: int = 0


class Regret(NamedTuple):
    """A rule's largest regret after each round of a timeline, and the bound on that regret."""

    rule: Key
    path: Floats
    bound: Floats | None
    is_estimate: bool = False


def plot_losses(
    ax: "Axes | None",
    timeline: Timeline,
    loss: str,
    average: Floats,
    rules: Mapping[Key, Floats],
    references: Mapping[str, Floats],
) -> Axes:
    """Add up how much more than the average each lost. NaN marks a round that one of them lacks."""
    ax = timeline.start(
        ax, f"Total {name(loss)} loss against the plain average", "Extra loss (lower is better)"
    )
    # Beside an infinite loss of the average's, every finite loss would be the same.
    is_comparable = np.isfinite(average)
    label = "plain average"
    if infinite := int(np.isinf(average).sum()):
        label += f" (infinite in {counted(infinite, 'round')}, left out)"
    legend: Legend = [(ax.axhline(0, color=GREY, linewidth=1), label)]
    lines = [(rule.name, losses, _solid(rule)) for rule, losses in rules.items()]
    lines += [(*each, _dashed(position)) for position, each in enumerate(references.items())]
    labels = names((who for who, _, _ in lines), LONGEST_SPEC)
    for label, (_, losses, style) in zip(labels, lines, strict=True):
        is_shared = is_comparable & ~np.isnan(losses)
        extra = np.subtract(losses, average, out=np.zeros(len(losses)), where=is_shared)
        if is_shared.sum() < is_comparable.sum():
            label += f" ({counted(int(is_shared.sum()), 'round')})"
        totals = np.cumsum(timeline.reduce(np.add, extra))
        legend.append(_draw_total(ax, timeline, totals, label, style))
    alternate_colours(ax, [line for line, _ in legend[1 : len(rules) + 1]])
    return add_legend(ax, legend)


def plot_regrets(
    ax: "Axes | None", timeline: Timeline, loss: str, regrets: Sequence[Regret]
) -> Axes:
    """Draw each rule's regret, and its bound in the same colour."""
    from matplotlib.lines import Line2D

    ax = timeline.start(ax, f"Regret in {name(loss)} loss", "Loss beyond best expert")
    ax.axhline(0, color=GREY, linewidth=0.6)
    legend: Legend = []
    bounds: Legend = []
    paths = np.concatenate([[0.0], *(timeline.latest(each.path) for each in regrets)])
    low, high = paths[np.isfinite(paths)].min(), paths[np.isfinite(paths)].max()
    ceiling = high + _FURTHEST_BOUND * (high - low) if high > low else np.inf
    labels = names((each.rule.name for each in regrets), LONGEST_SPEC)
    for label, each in zip(labels, regrets, strict=True):
        style = _solid(each.rule)
        legend.append(_draw_total(ax, timeline, timeline.latest(each.path), label, style))
        if each.bound is not None:
            dashed = style | {"linestyle": (0, (3, 3)), "marker": ""}
            heights = timeline.latest(each.bound)
            title = f"estimated bound for {label}" if each.is_estimate else f"bound for {label}"
            if heights.min() > ceiling:  # drawing it would flatten the curves
                key = Line2D([], [], color=style["color"], linestyle="", marker="^")
                bounds.append((key, f"{title}: {heights[-1]:,.4g}, far above"))
                continue
            line = draw_line(ax, timeline.x, np.where(heights > ceiling, np.nan, heights), **dashed)
            if len(timeline.x) == 1:
                line.set(marker="_", markersize=20)
            bounds.append((line, title))
    alternate_colours(ax, [line for line, _ in legend])
    alternate_dashes(ax, [line for line, _ in bounds])
    return add_legend(ax, legend + bounds)


def _solid(rule: Key) -> dict[str, Any]:
    return {"color": colour(rule.place), "zorder": 3}


def _dashed(position: int) -> dict[str, Any]:
    shade, dashes = _SHADES[position % len(_SHADES)], _DASHES[position % len(_DASHES)]
    # Above the rules, because a solid line shows through a broken one, and would hide it.
    return {"color": shade, "linestyle": dashes, "linewidth": 1.1, "marker": "", "zorder": 4}


def _draw_total(
    ax: Axes, timeline: Timeline, totals: Floats, label: str, style: dict[str, Any]
) -> tuple[Any, str]:
    """A line that, if it becomes infinite, ends in an arrowhead at the edge of the axes."""
    from matplotlib.ticker import EngFormatter

    line = draw_line(ax, timeline.x, totals, **style)
    if np.isinf(totals[-1]):
        first = int(np.flatnonzero(np.isfinite(np.r_[0, totals]))[-1])  # after the last finite one
        is_worse = totals[-1] > 0
        ax.plot(
            timeline.x[[first]],
            [float(is_worse)],
            "^" if is_worse else "v",
            color=style["color"],
            transform=ax.get_xaxis_transform(),
            clip_on=False,
        )
        label += " (infinite loss at ▲)" if is_worse else " (experts all infinite at ▼)"
    if ax.dataLim.height > _LARGE:
        ax.yaxis.set_major_formatter(EngFormatter(sep=""))
    return line, label
