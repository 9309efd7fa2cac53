"""What makers cost and achieve in a simulation."""

import textwrap
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from marketmix._arrays import Floats
from marketmix._report.plots.canvas import (
    GREY,
    LITERAL,
    Axes,
    Legend,
    add_legend,
    colour,
    prepare_axes,
    start_y_at_zero,
)
from marketmix._report.plots.labels import LONGEST_SPEC, name, names
from marketmix._report.plots.overlaps import alternate_colours, alternate_dashes
from marketmix._report.plots.timeline import draw_line, use_integer_ticks

_BARS = 60
_TICK_WIDTH = 24  # letters; a longer name beside the axes takes further lines


# A name and values for each line. Two makers can have one name, so this is no mapping.
Lines = Sequence[tuple[str, Floats]]


class Profits(NamedTuple):
    """A maker's profit in each run, the most that it lost in one market, and the most it could."""

    maker: str
    runs: Floats
    largest_loss: float
    worst_case_loss: float


def plot_profits(ax: "Axes | None", makers: Sequence[Profits]) -> Axes:
    """Draw a row for each maker: a histogram of its runs, beside its worst case."""
    ax = prepare_axes(ax, "Profit against the worst case", "Profit per market", "")
    ax.axvline(0, color=GREY, linewidth=0.6)
    ends = [(-each.worst_case_loss, each.runs.min(), each.runs.max()) for each in makers]
    width = np.ptp(ends) / _BARS or 1.0
    rows = -np.arange(len(makers))
    for row, each, (limit, low, high) in zip(rows, makers, ends, strict=True):
        # The bars start at the worst case, so that none seems to cross it unless a run did.
        edges = np.arange(min(limit, low), high + 1.5 * width, width)
        counts = np.histogram(each.runs, edges)[0]
        # Even a single run shows, because the rare ones are those that matter.
        heights = np.where(counts > 0, 0.03 + 0.62 * counts / counts.max(), 0)
        bars = ax.stairs(row + heights, edges, baseline=row, fill=True, color=colour(0), alpha=0.6)

    def mark(values: list[float], marker: str, **style: Any) -> Any:
        return ax.plot(values, rows, marker, **style)[0]

    means = mark([each.runs.mean() for each in makers], "o", color="black", markersize=5)
    seen = mark([-each.largest_loss for each in makers], "x", color="black")
    limits = [-each.worst_case_loss for each in makers]
    worst = mark(limits, "|", color=colour(1), markersize=14, markeredgewidth=2.5)
    labels = names((each.maker for each in makers), LONGEST_SPEC)
    ax.set_yticks(rows, [textwrap.fill(label, _TICK_WIDTH) for label in labels], **LITERAL)
    ax.set_ylim(rows[-1] - 0.35, 0.8)
    legend = [(bars, "runs"), (means, "mean"), (seen, "worst market seen"), (worst, "worst case")]
    return add_legend(ax, legend)


def plot_price_errors(ax: "Axes | None", paths: Lines) -> Axes:
    """Draw each maker's mean price error, given as (runs, stages), as trading goes on."""
    ax = prepare_axes(
        ax, "Price error as trading goes on", "Share of the trading done", "Price error"
    )
    stages = paths[0][1].shape[1]
    means = [(maker, errors.mean(0)) for maker, errors in paths]
    legend = _draw_makers(ax, np.arange(1, stages + 1) / stages, means, is_error=True)
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.set_xlim(0, 1.02)
    return add_legend(ax, legend)


def plot_sweep(
    ax: "Axes | None", size: str, sizes: Floats, errors: Lines, target: float | None
) -> Axes:
    """Draw each maker's price error at each subsidy or liquidity, as `size` names it."""
    from matplotlib.ticker import NullLocator

    x_label = "Subsidy (the worst-case loss)" if size == "subsidy" else "Liquidity"
    ax = prepare_axes(ax, f"What a {size} buys", x_label, "Price error at the close")
    order = np.argsort(sizes)
    # The target comes first, so that the heights allow for it.
    style: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1, "zorder": 3}
    goal = [] if target is None else [(ax.axhline(target, **style), "target")]
    ordered = [(maker, each[order]) for maker, each in errors]
    legend = _draw_makers(ax, sizes[order], ordered, is_error=True)
    ticks = sizes[order][:: -(-len(order) // 10)]
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    return add_legend(ax, legend + goal)


def plot_fees(ax: "Axes | None", fees: Floats, returns: Lines) -> Axes:
    """Draw the providers' return with each maker, at each of the rising fees."""
    from matplotlib.ticker import PercentFormatter

    ax = prepare_axes(ax, "What a fee earns", "Fee", "Providers' expected return")
    ax.axhline(0, color=GREY, linewidth=0.8)
    legend = _draw_makers(ax, fees, returns, is_error=False)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return add_legend(ax, legend)


def plot_tracking(
    ax: "Axes | None", maker: str, outcomes: Sequence[Hashable], prices: Floats, truth: Floats
) -> Axes:
    """Draw the (turns, outcomes) prices of one market, with the truth where it is known."""
    from matplotlib.lines import Line2D

    has_truth = np.isfinite(truth).any()
    title = f"{'Price against the truth' if has_truth else 'Prices'}: {name(maker)}"
    ax = prepare_axes(ax, title, "Turns so far", "Price")
    use_integer_ticks(ax)
    turns, steps = np.arange(len(prices)), {"drawstyle": "steps-post", "marker": ""}
    legend: Legend = []
    truths = []
    for at, label in enumerate(names(outcomes)):
        legend.append(
            (draw_line(ax, turns, prices[:, at], color=colour(at), **steps), f"price of {label}")
        )
        shade = "black" if len(outcomes) == 1 else colour(at)
        dashed = {"color": shade, "linestyle": "--", "linewidth": 1, "zorder": 3}
        truths.append(draw_line(ax, turns, truth[:, at], **dashed, **steps))
    start_y_at_zero(ax)
    if len(outcomes) == 1:
        ax.set_ylim(top=1.02)
    alternate_colours(ax, [line for line, _ in legend])
    alternate_dashes(ax, truths)
    if has_truth:
        legend.append((Line2D([], [], color="black", linestyle="--", linewidth=1), "truth"))
    return add_legend(ax, legend)


def _draw_makers(ax: Axes, x: Floats, heights: Lines, is_error: bool) -> Legend:
    """Draw a line for each maker."""
    lines = [draw_line(ax, x, each, color=colour(at)) for at, (_, each) in enumerate(heights)]
    if is_error:
        start_y_at_zero(ax)
    alternate_colours(ax, lines)
    return list(zip(lines, names((maker for maker, _ in heights), LONGEST_SPEC), strict=True))
