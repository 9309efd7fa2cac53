"""What a result is made of: paragraphs, tables of text and charts."""

from collections.abc import Callable, Mapping, Sequence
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

    @classmethod
    def of(
        cls,
        columns: Mapping[str, Sequence[str]],
        title: str,
        notes: Sequence[str] = (),
        text_columns: int = 1,
    ) -> "TextTable":
        """From columns of cells, by heading."""
        rows = list(zip(*columns.values(), strict=True))
        return cls(list(columns), rows, title, notes, text_columns)


Section = str | TextTable


class Chart(NamedTuple):
    """A plot for a report, and what to look for in it."""

    draw: Callable[["Axes"], "Axes"]
    caption: str
