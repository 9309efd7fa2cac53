"""A market's prices and trades, and what makers cost and achieve in a simulation."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from marketmix._arrays import Floats, Integers
from marketmix._report.plots.canvas import GREY, LITERAL, Axes, Legend, colour, finish, name, start
from marketmix._report.plots.timeline import count_along, trace

_MOST_MARKS = 150
_BARS = 60


class Profits(NamedTuple):
    """A maker's profit in each run, the most that it lost in one market, and the most it could."""

    maker: str
    runs: Floats
    largest_loss: float
    worst_case_loss: float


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
    ax = start(ax, title if hidden else "Prices", "Trades so far", "Price")
    count_along(ax)
    steps = {"drawstyle": "steps-post", **({"marker": ""} if len(trades) > 1 else {})}
    legend: Legend = [
        (trace(ax, trades, prices[:, at], color=colour(at), **steps), name(outcome))
        for at, outcome in enumerate(outcomes)
    ]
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
    ax.set_ylim(bottom=0)
    return finish(ax, legend)


def plot_profits(ax: "Axes | None", makers: Sequence[Profits]) -> Axes:
    """Draw a row for each maker: a histogram of its runs, beside its worst case."""
    ax = start(ax, "Profit against the worst case", "Profit per market", "")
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
    ax.set_yticks(rows, [name(each.maker, 24) for each in makers], **LITERAL)
    ax.set_ylim(rows[-1] - 0.35, 0.8)
    legend = [(bars, "runs"), (means, "mean"), (seen, "worst market seen"), (worst, "worst case")]
    return finish(ax, legend)


def plot_price_errors(ax: "Axes | None", paths: Mapping[str, Floats]) -> Axes:
    """Draw each maker's mean price error, given as (runs, stages), as trading goes on."""
    ax = start(ax, "Price error as trading goes on", "Share of the trading done", "Price error")
    legend: Legend = []
    for position, (maker, errors) in enumerate(paths.items()):
        done = np.arange(1, errors.shape[1] + 1) / errors.shape[1]
        legend.append((trace(ax, done, errors.mean(0), color=colour(position)), name(maker)))
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.set(xlim=(0, 1.02), ylim=(0, None))
    return finish(ax, legend)


def plot_sweep(
    ax: "Axes | None", subsidies: Floats, errors: Mapping[str, Floats], target: float | None
) -> Axes:
    """Draw each maker's price error at each of the subsidies."""
    from matplotlib.ticker import NullLocator

    ax = start(
        ax, "What a subsidy buys", "Subsidy (the worst-case loss)", "Price error at the close"
    )
    order = np.argsort(subsidies)
    legend: Legend = [
        (trace(ax, subsidies[order], each[order], color=colour(position)), name(maker))
        for position, (maker, each) in enumerate(errors.items())
    ]
    if target is not None:
        legend.append((ax.axhline(target, color=GREY, linestyle="--", linewidth=1), "target"))
    ticks = subsidies[order][:: -(-len(order) // 10)]
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_ylim(bottom=0)
    return finish(ax, legend)
