"""What a result is made of: paragraphs, tables of text and charts."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import attrs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_OPEN_ROWS = 12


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


class Account(str):
    """The paragraph that says how a table was read, which a page sets apart from the answer."""


Section = str | TextTable


class Chart(NamedTuple):
    """A plot for a report, and what to look for in it."""

    draw: Callable[["Axes"], "Axes"]
    caption: str


class Heading(NamedTuple):
    """The start of a topic on a page."""

    text: str


class Fold(NamedTuple):
    """Parts of a page that stay hidden until the reader opens their `summary`."""

    summary: str
    parts: Sequence["Part"]


Part = Section | Chart | Heading | Fold


def folded_if_long(section: Section) -> Part:
    """A table with many rows, under its title. Anything else is left as it is."""
    if isinstance(section, str) or len(section.rows) <= _MOST_OPEN_ROWS:
        return section
    summary = f"{section.title or 'The table'} ({len(section.rows):,} rows)"
    return Fold(summary, [attrs.evolve(section, title="")])
