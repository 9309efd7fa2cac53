"""A column's cells as numbers, however they were spelt."""

import re

import polars as pl

from marketmix._arrays import Floats
from marketmix._io.cells.spelling import MISSING, parsed, proven_marks, quoted, tidied
from marketmix._io.cells.table import Table

_SAMPLE_CELLS = 200
_ROWS_THAT_SHOW_A_KIND = 10_000
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]")
_NO_PRICE = ["sp", "nr", "off"]  # starting price, non-runner, off the board
_DIGITS = re.compile(r"-?\d+([.,]\d+)?")


def numbers(table: Table, column: str) -> Floats:
    """The column's numbers, with NaN where a cell is empty or says NA."""
    cells = table.frame[column]
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        return cells.cast(pl.Float64).to_numpy()
    cells = cells if cells.dtype == pl.String else table.labels(column)
    values = _plainly(table, cells)
    return (_carefully(table, column, cells) if values is None else values).to_numpy()


def holds_numbers(table: Table, column: str) -> bool:
    """Whether the column is meant as numbers, even if some cells are mistyped."""
    cells = table.frame[column]
    if cells.dtype not in (pl.String, pl.Categorical):
        return cells.dtype.is_numeric() and cells.count() > 0
    if (sample := table.sample(column)) and all(map(_DIGITS.fullmatch, sample)):
        return True
    text = _first_given(cells.head(_ROWS_THAT_SHOW_A_KIND))
    text = (text if len(text) else _first_given(cells)).str.strip_chars("%() ")
    values = parsed(text, "point").fill_null(parsed(text, "comma"))
    values = values.fill_null(quoted(text)) if table.options.odds else values
    return 2 * values.count() >= len(text) > 0


def _first_given(cells: pl.Series) -> pl.Series:
    text = tidied(cells.unique(maintain_order=True).head(_SAMPLE_CELLS).cast(pl.String))
    return text.filter(~text.is_in(MISSING))


def has_fractions(table: Table, column: str) -> bool:
    """Whether the column starts with numbers that no id would be."""
    return any(map(_FRACTION.match, table.sample(column)))


def _plainly(table: Table, cells: pl.Series) -> pl.Series | None:
    """The numbers by a single cast, where the decimal mark is not in doubt and nothing is odd."""
    marks = {table.options.decimal} if table.options.decimal else table.decimal_marks
    if marks == {"point"} or not (marks or table.has_semicolons):
        values = cells.cast(pl.Float64, strict=False)
    elif cells.str.contains(".", literal=True).any():
        return None
    else:
        swapped = cells.str.replace(",", ".", literal=True) if marks == {"comma"} else cells
        values = swapped.cast(pl.Float64, strict=False)
    if values.count() == cells.count():
        return values
    odd = cells.filter(values.is_null()).unique()
    return values if tidied(odd).is_in(MISSING).all() else None


def _carefully(table: Table, column: str, cells: pl.Series) -> pl.Series:
    text = tidied(cells)
    if table.options.percent:
        text = text.str.replace(r"\s*%$", "")
    by_point, by_comma = parsed(text, "point"), parsed(text, "comma")
    values = by_point.fill_null(by_comma).fill_null(text.cast(pl.Float64, strict=False))
    if table.options.odds:
        values = values.fill_null(quoted(text))
    blanks = [*MISSING, *_NO_PRICE] if table.options.odds else MISSING
    if (wrong := values.is_null() & ~text.is_in(blanks)).any():
        row = wrong.arg_true()[0]
        hint = " For percentages, give --percent." if text[row].endswith("%") else ""
        hint = " For odds, give --odds." if quoted(text[row : row + 1]).count() else hint
        raise table.fault(column, row, f"is not a number.{hint}")
    if not (unclear := by_point != by_comma).any():
        return values
    stated = table.options.decimal
    marks = {stated} if stated else proven_marks(text) or table.decimal_marks
    if len(marks) != 1:
        raise table.fault(
            column,
            unclear.arg_true()[0],
            "may have decimals or thousands. Give --decimal point or --decimal comma.",
        )
    return values if marks == {"point"} else by_comma.fill_null(values)
