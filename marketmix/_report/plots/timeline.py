"""Rounds along an axis in time order, and long lines thinned without losing their extremes."""

from typing import Any

import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._report.plots.canvas import Axes, prepare_axes

_STRETCHES = 1000  # about one for each pixel across
_FEW_POINTS = 30
# Matplotlib's calendar has the years 1 to 9999, and an axis needs margins.
_CALENDAR = np.array(["1000", "9000"], "datetime64[us]")


class Timeline:
    """The rounds that are `shown`, in `order`. Those that share a time share a point of `x`.

    With `numbered_from`, the times give only the order, and each round has a point of its own.
    """

    def __init__(self, time: Array | None, shown: Array, numbered_from: int | None = None) -> None:
        self.time = time
        self.order: Integers = np.flatnonzero(shown)
        self.label = "Round"
        places: Array = self.order + 1
        if time is not None:
            self.order = self.order[np.argsort(time[self.order], kind="stable")]
            first, last = time[self.order[[0, -1]]]
            are_dates = time.dtype.kind == "M"
            if first < last and (not are_dates or _CALENDAR[0] < first < last < _CALENDAR[1]):
                places = time[self.order]
                self.label = "Date" if are_dates else "Time"
        if numbered_from is not None:
            self.label, places = "Round", np.arange(len(self.order)) + numbered_from
        self.x, self.starts = np.unique(places, return_index=True)
        self.sizes = np.diff(self.starts, append=len(self.order))

    def coarsen(self, points: int) -> None:
        """Join neighbours into at most so many points, with about as many rounds in each."""
        stretches = (self.starts + self.sizes // 2) * points // len(self.order)
        _, firsts, counts = np.unique(stretches, return_index=True, return_counts=True)
        self.x, self.starts = self.x[firsts + counts // 2], self.starts[firsts]
        self.sizes = np.diff(self.starts, append=len(self.order))

    def latest(self, ordered: Floats) -> Floats:
        """At each point, the last of some values that are already in `order`."""
        return np.asarray(ordered[self.starts + self.sizes - 1])

    def reduce(self, how: np.ufunc, values: Floats) -> Floats:
        """At each point, its rounds' values brought together."""
        return np.asarray(how.reduceat(values[self.order], self.starts))

    def mean(self, values: Floats) -> Floats:
        return self.reduce(np.add, values) / self.sizes

    def start(self, ax: "Axes | None", title: str, y_label: str) -> Axes:
        """Axes with this timeline along the bottom."""
        from matplotlib import dates

        ax = prepare_axes(ax, title, self.label, y_label)
        ax.set_xmargin(0.01)
        ax.xaxis.update_units(self.x)  # type: ignore[no-untyped-call]
        if self.x.dtype.kind == "M":
            ticks = dates.AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
            ax.xaxis.set_major_locator(ticks)
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]
        elif self.label == "Round":
            use_integer_ticks(ax)
        # The axis spans every round, even if all the lines end early.
        ends = ax.convert_xunits(self.x[[0, -1]])  # type: ignore[no-untyped-call]
        ax.update_datalim([(end, 0.0) for end in ends], updatey=False)
        return ax


def use_integer_ticks(ax: Axes) -> None:
    """Mark whole numbers along the bottom."""
    from matplotlib.ticker import MaxNLocator

    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter("{x:,.0f}")


def thinned(values: Floats) -> Integers:
    """The positions that keep a line's ends, and its lowest and highest point in each stretch."""
    if len(values) <= 2 * _STRETCHES:
        return np.arange(len(values))
    size = -(-len(values) // _STRETCHES)
    stretches = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
    firsts = np.arange(len(stretches)) * size
    ends = [0, len(values) - 1]
    return np.unique(np.r_[ends, firsts + stretches.argmin(1), firsts + stretches.argmax(1)])


def draw_line(ax: Axes, x: Array, y: Floats, **style: Any) -> Any:
    """Draw a line through the finite points, however many there are."""
    is_finite = np.isfinite(y)
    x, y = x[is_finite], y[is_finite]
    kept = thinned(y)
    dots = {"marker": "o", "markersize": 3} if len(y) <= _FEW_POINTS else {}
    return ax.plot(x[kept], y[kept], **{"linewidth": 1.3, **dots, **style})[0]
