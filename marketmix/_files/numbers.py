"""A column's cells as numbers, however they were spelt."""

import polars as pl

from marketmix._arrays import Floats
from marketmix._files.table import Table

MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "-", "–", "—", ".", "?"]

_SPELLING = r"^[-+]?(\d*|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d*)?(e[-+]?\d+)?$"
_WITH_POINT = _SPELLING.format(mark=".", group=",")
_WITH_COMMA = _SPELLING.format(mark=",", group=".")
_SAMPLE_ROWS = 200


def numbers(table: Table, column: str) -> Floats:
    """The column's numbers, with NaN where a cell is empty or says NA."""
    cells = table.frame[column]
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        return cells.cast(pl.Float64).to_numpy()
    cells = cells if cells.dtype == pl.String else table.labels(column)
    values = cells.cast(pl.Float64, strict=False)
    if values.null_count() > cells.null_count() or not _points_are_decimal(table, cells):
        values = _respelt(table, column, cells)
    return values.to_numpy()


def holds_numbers(table: Table, column: str) -> bool:
    """Whether the column is meant as numbers, even if some cells are mistyped."""
    cells = table.frame[column]
    if cells.dtype not in (pl.String, pl.Categorical):
        return cells.dtype.is_numeric() and cells.null_count() < len(cells)
    cells = cells.drop_nulls().cast(pl.String)
    if cells.head(_SAMPLE_ROWS).cast(pl.Float64, strict=False).is_finite().sum() > _SAMPLE_ROWS / 2:
        return True
    text = _tidied(cells)
    text = text.filter(~text.is_in(MISSING)).str.strip_chars("$€£%() ")
    are_numbers = text.str.contains(_WITH_POINT) | text.str.contains(_WITH_COMMA)
    return 2 * are_numbers.sum() >= len(text) > 0


def has_fractions(table: Table, column: str) -> bool:
    """Whether the column starts with numbers that no id would be."""
    return table.sample(column).str.contains(r"^[-+]?\d*[.,]\d*[1-9]").any()


def _tidied(cells: pl.Series) -> pl.Series:
    text = cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    return text.str.replace("−", "-", literal=True).str.replace(r"^\((\d.*)\)$", "-$1")


def _marks(text: pl.Series) -> set[str]:
    """The decimal marks that some cell proves, as 1.5 does and 1.500 does not."""
    point, comma = text.str.contains(_WITH_POINT), text.str.contains(_WITH_COMMA)
    proofs = {"point": point & ~comma & (text != "."), "comma": comma & ~point}
    return {mark for mark, proof in proofs.items() if proof.any()}


def _table_marks(table: Table) -> set[str]:
    sample = table.frame.head(_SAMPLE_ROWS).select(pl.col(pl.String, pl.Float64).cast(pl.String))
    return _marks(_tidied(pl.concat([pl.Series([""]), *sample.get_columns()]).unique()))


def _points_are_decimal(table: Table, cells: pl.Series) -> bool:
    """Whether a column of plain numbers surely does not mean thousands by its points."""
    if table.options.decimal:
        return table.options.decimal == "point"
    if _marks(cells.head(_SAMPLE_ROWS)) or not cells.str.contains(".", literal=True).any():
        return True
    marks = _table_marks(table)
    return marks == {"point"} if table.has_semicolons else marks != {"comma"}


def _respelt(table: Table, column: str, cells: pl.Series) -> pl.Series:
    plain = cells.cast(pl.Float64, strict=False)
    odd = _tidied(cells.filter(plain.is_null()).drop_nulls().unique())
    if odd.is_in(MISSING).all() and _points_are_decimal(table, cells):
        return plain
    text = _tidied(cells)
    if table.options.percent:
        text = text.str.replace(r"\s*%$", "")
    by_point = _parsed(text, _WITH_POINT, text.str.replace_all("[, ']", ""))
    by_comma = _parsed(text, _WITH_COMMA, text.str.replace_all("[. ']", "").str.replace(",", "."))
    values = by_point.fill_null(by_comma).fill_null(plain)
    if (wrong := values.is_null() & ~text.is_in(MISSING)).any():
        row = wrong.arg_true()[0]
        hint = " For percentages, give --percent." if text[row].endswith("%") else ""
        raise table.fault(column, row, f"is not a number.{hint}")
    if not (unclear := by_point != by_comma).any():
        return values
    stated = table.options.decimal
    marks = {stated} if stated else _marks(text) or _table_marks(table)
    if len(marks) != 1:
        raise table.fault(
            column,
            unclear.arg_true()[0],
            "may have decimals or thousands. Give --decimal point or --decimal comma.",
        )
    return values if marks == {"point"} else by_comma.fill_null(values)


def _parsed(text: pl.Series, spelling: str, bare: pl.Series) -> pl.Series:
    fits = text.str.contains(spelling).fill_null(False)
    return bare.cast(pl.Float64, strict=False).set(~fits, None)
