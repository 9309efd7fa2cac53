"""`Table`: named columns of cells as they were saved, which know where each row came from."""

import bisect
import functools
import os
from collections.abc import Sequence
from typing import Any, Self, SupportsInt

import attrs
import polars as pl

from marketmix._arrays import Array
from marketmix._contracts.schema import folded
from marketmix._errors import MarketmixError, unknown
from marketmix._io.cells.options import Options
from marketmix._io.cells.spelling import proven_marks, tidied
from marketmix._report.text import listed

# No heading starts with a space, so this name is free. It counts on through all the files.
LINE = " line"
_MOST_NAMES_SHOWN = 6
_SAMPLE_ROWS = 20
_ROWS_THAT_SHOW_LABELS = 10_000


@attrs.frozen(eq=False)
class Table:
    """`origins` pairs each file's offset in `LINE` with the words that introduce its lines.

    `settled` holds the fields of a schema that the cells settled as they were read.
    """

    frame: pl.DataFrame
    options: Options
    origins: Sequence[tuple[int, str]] = ((0, "Row"),)
    has_semicolons: bool = False
    notes: list[str] = attrs.Factory(list)
    keys: Sequence[str] = ()
    settled: dict[str, Any] = attrs.Factory(dict)

    def __len__(self) -> int:
        return self.frame.height

    @functools.cached_property
    def columns(self) -> list[str]:
        return [name for name in self.frame.columns if name != LINE]

    @property
    def name(self) -> str:
        """The first file's name, for a sentence."""
        return os.path.basename(self.origins[0][1].rpartition(",")[0]) or "The frame"

    def with_columns(self, *columns: pl.Series | pl.Expr) -> Self:
        """With these columns too, or in place of those that have their names."""
        return attrs.evolve(self, frame=self.frame.with_columns(columns))

    def take(self, rows: Array | pl.Series) -> Self:
        """The rows at these positions."""
        return attrs.evolve(self, frame=self.frame[rows])

    @functools.cached_property
    def _by_name(self) -> dict[str, str]:
        return {folded(name): name for name in reversed(self.columns)} | {
            x: x for x in self.columns
        }

    def find(self, name: str) -> str | None:
        """The column of this name, spelt exactly or else in any case."""
        return self._by_name.get(name) or self._by_name.get(folded(name))

    def require(self, name: str) -> str:
        """The column that a user named."""
        if (found := self.find(name)) is None:
            raise unknown("column", name, self.columns)
        return found

    def place(self, row: SupportsInt) -> str:
        """A row's file and line: how an error message starts."""
        line = self.frame[LINE][int(row)]
        offset, words = self.origins[bisect.bisect_left(self.origins, (line, "")) - 1]
        return f"{words} {line - offset}"

    def fault(self, column: str, row: SupportsInt, reason: str) -> MarketmixError:
        """The error for one cell."""
        cell = self.frame[column][int(row)]
        shown = "the empty cell" if cell is None else repr(str(cell)[:60])
        return MarketmixError(f"{self.place(row)}, column {column!r}: {shown} {reason}")

    def labels(self, column: str) -> pl.Series:
        """A column as trimmed text, with null for an empty cell."""
        return as_labels(self.frame[column])

    def sample(self, column: str) -> list[str]:
        """The first few cells of a column that are not empty, as text."""
        cells = self.frame[column]
        first = cells.head(_SAMPLE_ROWS).to_list()
        if any(cell is None or cell != cell for cell in first):
            given = cells.drop_nans() if cells.dtype.is_float() else cells
            first = given.drop_nulls().head(_SAMPLE_ROWS).to_list()
        return [text for cell in first if (text := str(cell).strip().removesuffix(".0"))]

    @functools.cached_property
    def decimal_marks(self) -> set[str]:
        """The decimal marks of which the first rows give proof, in any column."""
        columns = self.frame.head(_SAMPLE_ROWS).select(pl.col(pl.String, pl.Float64))
        cells = [str(cell) for row in columns.rows() for cell in row]
        return proven_marks(tidied(pl.Series(cells, dtype=pl.String)))

    def coded(self, column: str) -> tuple[Array, list[str | None]]:
        """Each row's position in a list of the column's labels, in which None is an empty cell."""
        cells = self.frame[column]
        cells = cells if cells.dtype == pl.String else as_labels(cells)
        cells = cells.fill_null("") if cells.has_nulls() else cells
        # The first rows usually show every label, which spares a pass over the rest.
        distinct = cells.head(_ROWS_THAT_SHOW_LABELS).unique()
        if (codes := _positions(cells, distinct)).has_nulls():
            distinct = cells.unique()
            codes = _positions(cells, distinct)
        return codes.to_numpy(), as_labels(without_invisibles(distinct)).to_list()


def as_labels(cells: pl.Series) -> pl.Series:
    """Cells of any type as the text that a CSV file would hold."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series(
            cells.name, [None if each is None else str(each) for each in cells], pl.String
        )
    if cells.dtype == pl.Datetime:
        return cells.dt.to_string("%F %T%.f").str.strip_suffix(" 00:00:00")
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = cells.cast(pl.String).str.strip_chars()
    if text.str.starts_with("'").any():  # the guard that keeps a label from being a formula
        text = text.str.replace(r"^'([-=+@])", "$1")
    return text.replace("", None) if (text == "").any() else text


def _positions(cells: pl.Series, distinct: pl.Series) -> pl.Series:
    position = pl.first().cast(pl.Enum(distinct), strict=False).to_physical()
    return cells.to_frame().lazy().select(position).collect().to_series()


def without_invisibles(text: pl.Series) -> pl.Series:
    """Labels that look the same on the page are made the same."""
    text = text.str.normalize("NFC").str.replace_all(r"[\u200b\u2060\ufeff\u00ad]", "")
    return text.str.replace_all(r"\s+", " ")


def some(names: Sequence[str]) -> str:
    """Names for a sentence, cut short if they are many.

    >>> some("abcdefghi")
    'a, b, c, d, e and 4 more'
    """
    if len(names) <= _MOST_NAMES_SHOWN:
        return listed(names)
    shown = _MOST_NAMES_SHOWN - 1
    return listed([*names[:shown], f"{len(names) - shown:,} more"])
