"""Running totals: loss against the plain average, and regret against its bound."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from marketmix._arrays import Floats
from marketmix._display.text import counted
from marketmix._plots.canvas import GREY, Axes, Legend, colour, finish, name
from marketmix._plots.timeline import Timeline, trace

_DASHES = ("--", ":", "-.")


class Regret(NamedTuple):
    """A rule's largest regret after each round of a timeline, and the bound on that regret."""

    rule: str
    path: Floats
    bound: Floats | None
    is_estimate: bool = False


def plot_losses(
    ax: "Axes | None",
    timeline: Timeline,
    loss: str,
    average: Floats,
    rules: Mapping[str, Floats],
    references: Mapping[str, Floats],
) -> Axes:
    """Add up how much more than the average each lost. NaN marks a round that one of them lacks."""
    ax = timeline.start(
        ax, f"Total {name(loss)} loss against the plain average", "Extra loss (lower is better)"
    )
    # Beside an infinite loss of the average's, every finite loss would be the same.
    is_comparable = np.isfinite(average)
    label = "plain average"
    if hopeless := int(np.isinf(average).sum()):
        label += f" (infinite in {counted(hopeless, 'round')}, left out)"
    legend: Legend = [(ax.axhline(0, color=GREY, linewidth=1), label)]
    for position, (who, losses) in enumerate([*rules.items(), *references.items()]):
        is_shared = is_comparable & ~np.isnan(losses)
        extra = np.subtract(losses, average, out=np.zeros(len(losses)), where=is_shared)
        label = name(who, 36)
        if is_shared.sum() < is_comparable.sum():
            label += f" ({counted(int(is_shared.sum()), 'round')})"
        style = _style(position, is_reference=position >= len(rules))
        totals = np.cumsum(timeline.reduce(np.add, extra))
        legend.append(_total(ax, timeline, totals, label, style))
    return finish(ax, legend)


def plot_regrets(
    ax: "Axes | None", timeline: Timeline, loss: str, regrets: Sequence[Regret]
) -> Axes:
    """Draw each rule's regret, and its bound in the same colour."""
    ax = timeline.start(ax, f"Regret in {name(loss)} loss", "Loss beyond the best expert so far")
    ax.axhline(0, color=GREY, linewidth=0.6)
    legend: Legend = []
    for position, each in enumerate(regrets):
        style = _style(position, is_reference=False)
        legend.append(_total(ax, timeline, timeline.latest(each.path), name(each.rule), style))
        if each.bound is not None:
            # Bounds often coincide, so each has its dashes in the gaps of the last.
            dashed = style | {"linestyle": (4 * position, (4, 4)), "marker": ""}
            line = trace(ax, timeline.x, timeline.latest(each.bound), **dashed)
            if len(timeline.x) == 1:
                line.set(marker="_", markersize=20)
            kind = "estimated bound" if each.is_estimate else "bound"
            legend.append((line, f"{kind} for {name(each.rule)}"))
    return finish(ax, legend)


def _style(position: int, is_reference: bool) -> dict[str, Any]:
    if is_reference:
        dashes = _DASHES[position % len(_DASHES)]
        return {"color": colour(position), "linestyle": dashes, "linewidth": 1.2}
    return {"color": colour(position), "zorder": 3}


def _total(
    ax: Axes, timeline: Timeline, totals: Floats, label: str, style: dict[str, Any]
) -> tuple[Any, str]:
    """A line that, if it becomes infinite, ends in an arrowhead at the edge of the axes."""
    line = trace(ax, timeline.x, totals, **style)
    if np.isinf(totals[-1]):
        first, is_worse = int(np.flatnonzero(np.isfinite(np.r_[0, totals]))[-1]), totals[-1] > 0
        ax.plot(
            timeline.x[[first]],
            [float(is_worse)],
            "^" if is_worse else "v",
            color=style["color"],
            transform=ax.get_xaxis_transform(),
            clip_on=False,
        )
        label += " (infinite from ▲)" if is_worse else " (minus infinity from ▼)"
    ax.update_datalim([(x, 0.0) for x in ax.convert_xunits(timeline.x[[0, -1]])])
    return line, label
