"""Predictions against what happened, for each kind of forecast. The diagonal is perfect."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._report.plots.canvas import (
    COLOURS,
    GREY,
    Axes,
    Legend,
    add_legend,
    colour,
    prepare_axes,
)
from marketmix._report.plots.labels import name, names
from marketmix._report.plots.overlaps import alternate_colours

_BANDS, _MANY_CHANCES = 10, 500  # fewer chances than this get half as many bands
_MOST_DOTS, _MOST_MARKED = 3000, 30
_FEW_TIES = 0.01  # a smaller share of outcomes would not show
_FEWEST_JOINED = 10  # a band with fewer chances is mostly luck, and stays off the line
_Z = 1.96  # standard errors in a 95% interval


def plot_calibration(
    ax: "Axes | None",
    rule: str,
    predictions: Floats,
    observed: Floats,
    outcomes: Sequence[Hashable],
    levels: Sequence[float],
) -> Axes:
    """Draw probabilities of `outcomes`, quantiles at `levels`, or else numbers."""
    title = f"Calibration of {name(rule, 40)}"
    if outcomes:
        ax = prepare_axes(ax, title, "Probability given", "How often it happened")
        legend = _reliability(ax, predictions, observed, outcomes)
    elif levels:
        ax = prepare_axes(ax, title, "Quantile level", "Share of outcomes at or below it")
        legend = _coverage(ax, predictions, observed, levels)
    else:
        ax = prepare_axes(ax, title, "Predicted", "Observed")
        legend = [_scatter(ax, predictions, observed)]
    corner = 0.0 if outcomes or levels else float(predictions[0])
    diagonal = ax.axline((corner, corner), slope=1, color=GREY, linestyle="--", linewidth=1)
    if outcomes or levels:
        ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        alternate_colours(ax, [line for line, _ in legend if line in ax.lines])
    return add_legend(ax, [*legend, (diagonal, "perfect")])


def plot_pooled(
    ax: "Axes | None", rule: str, predictions: Floats, observed: Floats, widths: Array
) -> Axes:
    """Draw the probabilities of rounds that each have so many outcomes of their own."""
    places = np.arange(predictions.shape[1])
    exists = places < widths[:, None]
    chances, is_wrong = predictions[exists], (observed[:, None] != places)[exists]
    pairs = np.column_stack([chances, 1 - chances])
    return plot_calibration(ax, rule, pairs, is_wrong.astype(float), ["every outcome", ""], ())


def _coverage(ax: Axes, predictions: Floats, observed: Floats, levels: Sequence[float]) -> Legend:
    """With a band for ties, such as dry days, which lift even a perfect forecast's line."""
    below, shares = (
        each(observed[:, None], predictions).mean(0) for each in (np.less, np.less_equal)
    )
    marker = "o" if len(levels) <= _MOST_MARKED else ""
    legend: Legend = [
        (ax.plot(levels, shares, marker=marker, color=colour(0), markersize=4)[0], "coverage")
    ]
    if (shares - below).max() > _FEW_TIES:
        band = ax.fill_between(levels, below, shares, color=colour(0), alpha=0.17, linewidth=0)
        legend.append((band, "outcomes equal to the quantile"))
    return legend


def _reliability(
    ax: Axes, predictions: Floats, observed: Floats, outcomes: Sequence[Hashable]
) -> Legend:
    happened = observed[:, None] == np.arange(len(outcomes))
    if len(outcomes) > len(COLOURS):
        line = _frequencies(ax, predictions.ravel(), happened.ravel(), colour(0))
        return [(line, f"all {len(outcomes):,} outcomes together")]
    # Of two outcomes, the second would only mirror the first.
    shown = outcomes[:1] if len(outcomes) == 2 else outcomes
    return [
        (_frequencies(ax, predictions[:, at], happened[:, at], colour(at)), label)
        for at, label in enumerate(names(shown))
    ]


def _frequencies(ax: Axes, chances: Floats, happened: Array, shade: str) -> Any:
    """How often it happened in each band of probability, with a Wilson interval."""
    bands = _BANDS if len(chances) >= _MANY_CHANCES else _BANDS // 2
    groups = np.minimum(chances * bands, bands - 1).astype(np.int64)
    sizes = np.bincount(groups)
    given, hits = (np.bincount(groups, each)[sizes > 0] for each in (chances, happened))
    sizes = sizes[sizes > 0]
    middle = (hits + _Z**2 / 2) / (sizes + _Z**2)
    reach = _Z * np.sqrt(hits * (sizes - hits) / sizes + _Z**2 / 4) / (sizes + _Z**2)
    ax.vlines(given / sizes, middle - reach, middle + reach, color=shade, alpha=0.35)
    points, is_joined = np.array([given, hits]) / sizes, sizes >= _FEWEST_JOINED
    ax.plot(*points[:, ~is_joined], "o", color=shade, markersize=4, fillstyle="none")
    return ax.plot(*points[:, is_joined], "o-", color=shade, markersize=4)[0]


def _scatter(ax: Axes, predictions: Floats, observed: Floats) -> tuple[Any, str]:
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.patches import Patch

    ax.locator_params(nbins=5)
    if len(observed) <= _MOST_DOTS:
        dots = ax.scatter(predictions, observed, s=12, color=colour(0), alpha=0.5, linewidths=0)
        return dots, "a round"
    shades = LinearSegmentedColormap.from_list("rounds", ["#9ecae1", "#08306b"])
    ax.hexbin(predictions, observed, gridsize=70, bins="log", mincnt=1, cmap=shades, linewidths=0)
    return Patch(color=colour(0)), "rounds (darker where there are more)"
