"""What every plot shares: its axes, its colours, and a legend of plain text."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import matplotlib.axes

Axes: TypeAlias = "matplotlib.axes.Axes"
Legend = list[tuple[Any, str]]

# Okabe and Ito's colours, which colour-blind readers can tell apart, with a wine for their yellow.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255")
GREY, PALE = "#666666", "#d4d4d4"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

_SIZE = (6.8, 4.4)  # inches
_MOST_ENTRIES = 14  # any more would leave no room for the plot
_NARROWEST = 40  # letters in a line of the legend
_FILLED = 0.9  # of the axes' width, because some letters are wider than others
_LEGEND_DROP = 0.48  # inches, which clear the ticks and the axis's label


def colour(position: int) -> str:
    """One of `COLOURS`, or once they run out, another that is still distinct."""
    from matplotlib import colormaps, colors

    spare = position - len(COLOURS)
    return COLOURS[position] if spare < 0 else colors.to_hex(colormaps["tab20b"](7 * spare % 20))


def prepare_axes(ax: "Axes | None", title: str, x_label: str, y_label: str) -> Axes:
    """The axes given, or a new figure's, titled and lightly ruled."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=_SIZE, layout="constrained").subplots()
    ax.set_title(title, loc="left", fontsize="medium", fontweight="bold", **LITERAL)
    ax.set_xlabel(x_label, **LITERAL)
    ax.set_ylabel(y_label, **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=GREY, alpha=0.15, linewidth=0.6)
    ax.set_axisbelow(True)
    return ax


def wrap_title(ax: Axes) -> Axes:
    """Give a title that is wider than the axes further lines."""
    title = ax.get_title("left")
    text = ax.set_title(title, loc="left", fontsize="medium", fontweight="bold", **LITERAL)
    if (width := text.get_window_extent().width) > ax.bbox.width:
        text.set_text(
            textwrap.fill(title, max(int(_FILLED * len(title) * ax.bbox.width / width), 20))
        )
    return ax


def start_y_at_zero(ax: Axes) -> None:
    """Start the heights at 0, with a margin above that keeps even a level line off the edge."""
    ax.update_datalim([(0.0, 0.0)], updatex=False)
    ax.autoscale(axis="y")
    ax.set_ylim(bottom=0)


def add_legend(ax: Axes, legend: Sequence[tuple[Any, str]]) -> Axes:
    """Add the legend: below the axes if the figure makes room for such things, else within."""
    from matplotlib.lines import Line2D
    from matplotlib.transforms import offset_copy

    if not legend:
        return ax
    if len(legend) > _MOST_ENTRIES:
        rest = f"and {len(legend) - _MOST_ENTRIES + 1:,} more"
        legend = [*legend[: _MOST_ENTRIES - 1], (Line2D([], [], linestyle=""), rest)]
    figure: Any = ax.figure
    if (layout := figure.figure.get_layout_engine()) is None:
        _legend(ax, legend, loc="best", edgecolor="none")
        return ax
    layout.execute(figure.figure)  # to learn how wide the axes will be
    below = {
        "loc": "upper left",
        "bbox_to_anchor": (0, 0),
        "bbox_transform": offset_copy(ax.transAxes, figure, y=-_LEGEND_DROP),
        "frameon": False,
        "borderaxespad": 0,
    }
    for rows in range(1, len(legend) + 1):
        box = _legend(ax, legend, ncols=-(-len(legend) // rows), columnspacing=1.2, **below)
        if (width := box.get_window_extent().width) <= ax.bbox.width:
            return ax
    # A legend that is wider than the axes would squeeze them, so its labels take further lines.
    letters = _FILLED * max(len(label) for _, label in legend) * ax.bbox.width / width
    for text in box.get_texts():
        text.set_text(textwrap.fill(text.get_text(), max(int(letters), _NARROWEST)))
    return ax


def _legend(ax: Axes, legend: Sequence[tuple[Any, str]], **place: Any) -> Any:
    # The labels go in afterwards, because a legend drops those that start with an underscore.
    box = ax.legend([key for key, _ in legend], ["-"] * len(legend), fontsize="small", **place)
    for text, (_, label) in zip(box.get_texts(), legend, strict=True):
        text.set(text=label, **LITERAL)
    return box
