"""What a result is made of: paragraphs, tables of text and charts."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import attrs

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@attrs.frozen
class TextTable:
    """Cells of text. The first `text_columns` are set left and may wrap; the rest are figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    notes: Sequence[str] = ()
    text_columns: int = 1


Section = str | TextTable


class Chart(NamedTuple):
    """A plot for a report, and what to look for in it."""

    draw: Callable[["Axes"], "Axes"]
    caption: str
