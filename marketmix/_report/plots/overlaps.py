"""Lines that coincide, drawn so that each of them still shows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._report.plots.canvas import Axes

_NEAR = 0.003  # of the axes' height, which is half a line's width
_SHORTEST = 0.01  # of the width; lines that meet for less are only crossing
_TURN, _DASH = 4.0, 3.0  # in line widths
_RING = 4.0  # points


def alternate_colours(ax: Axes, lines: Sequence[Any]) -> None:
    """Where solid lines coincide, draw their colours in turn. Lone dots get rings."""
    from matplotlib.collections import LineCollection

    _ring_dots(ax, [line for line in lines if len(np.unique(line.get_xydata(), axis=0)) == 1])
    if len(lines := _drawn(lines)) < 2:
        return
    x, heights = _on_one_grid(lines)
    covers, parts = _covers(ax, heights), []
    for top in range(len(lines)):
        is_hidden = covers[:top] == top
        changes = np.flatnonzero((is_hidden[:, 1:] != is_hidden[:, :-1]).any(0)) + 1
        for first, last in zip(np.r_[0, changes], np.r_[changes, len(x) - 1], strict=True):
            if x[last] - x[first] > _SHORTEST * np.ptp(x):
                hidden = np.flatnonzero(is_hidden[:, first])
                for turn, at in enumerate(hidden):
                    points = np.column_stack([x[first : last + 1], heights[at, first : last + 1]])
                    dashes = (-_TURN * turn, (_TURN, _TURN * len(hidden)))
                    parts.append((points, lines[at].get_color(), dashes))
    if parts:
        paths, colours, styles = map(list, zip(*parts, strict=True))
        above = {"linewidths": lines[-1].get_linewidth(), "zorder": lines[-1].get_zorder() + 0.1}
        marks = LineCollection(paths, colors=colours, linestyles=styles, **above)
        ax.add_collection(marks, autolim=False)


def alternate_dashes(ax: Axes, lines: Sequence[Any]) -> None:
    """Let dashed lines that mostly coincide take turns, and keep the gaps that make them dashed."""
    if len(lines := _drawn(lines)) < 2:
        return
    x, heights = _on_one_grid(lines)
    covers = _covers(ax, heights)
    for top in range(len(lines)):
        group = np.flatnonzero((covers == top) @ np.diff(x) > np.ptp(x) / 2)
        for turn, at in enumerate(group if len(group) > 1 else ()):
            lines[at].set_linestyle((-2 * _DASH * turn, (_DASH, (2 * len(group) - 1) * _DASH)))


def _ring_dots(ax: Axes, dots: Sequence[Any]) -> None:
    """Make each dot larger than those on top of it."""
    points = np.array([dot.get_xydata()[0] for dot in dots])
    for at, dot in enumerate(dots):
        apart = np.abs(points[at + 1 :] - points[at])
        above = (apart <= _NEAR * np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)).all(1).sum()
        dot.set_markersize(dot.get_markersize() + _RING * above)


def _drawn(lines: Sequence[Any]) -> list[Any]:
    return [line for line in lines if len(line.get_xydata()) > 1]


def _on_one_grid(lines: Sequence[Any]) -> tuple[Floats, Floats]:
    """Each line's height, or NaN, just before and just after every point of any of them."""
    tables = [line.get_xydata() for line in lines]
    x = np.unique(np.concatenate([table[:, 0] for table in tables]))
    rows = []
    for line, (own, y) in zip(lines, (table.T for table in tables), strict=True):
        before = after = np.interp(x, own, y)
        if line.get_drawstyle() == "steps-post":
            before, after = (
                y[(own.searchsorted(x, side) - 1).clip(0)] for side in ("left", "right")
            )
        is_within = ((own[0] <= x) & (x <= own[-1]))[:, None]
        rows.append(np.where(is_within, np.column_stack([before, after]), np.nan).ravel())
    return x.repeat(2), np.array(rows)


def _covers(ax: Axes, heights: Floats) -> Integers:
    """For each line and each step of the grid, the last line that is drawn in the same place."""
    near = _NEAR * np.ptp(ax.get_ylim())
    covers = np.arange(len(heights))[:, None].repeat(heights.shape[1] - 1, 1)
    for top in reversed(range(len(heights))):
        is_near: Array = np.abs(heights[:top] - heights[top]) <= near
        is_free = covers[: top + 1] == np.arange(top + 1)[:, None]
        covers[:top][is_near[:, :-1] & is_near[:, 1:] & is_free[:top] & is_free[top]] = top
    return covers
