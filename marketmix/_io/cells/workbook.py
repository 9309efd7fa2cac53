"""Excel workbooks, which fastexcel reads."""

import functools
from collections.abc import Callable
from typing import Any

import polars as pl

from marketmix._contracts.schema import folded
from marketmix._errors import MarketmixError
from marketmix._io.cells.options import Options, matching
from marketmix._io.cells.sheet import MOST_LINES_ABOVE, Sheet, find_header, skipped
from marketmix._io.cells.spelling import spelt_exactly


def from_workbook(data: bytes, name: str, options: Options) -> Sheet:
    """The sheet that the options name, or else the first with an observed column."""
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        titles = matching("sheet", [options.sheet], book.sheet_names) if options.sheet else None
        tops = {title: _top(book, title) for title in titles or book.sheet_names}
        observed = options.headings("observed")
        title = max(
            tops, key=lambda each: any(observed & {*map(folded, row)} for row in tops[each])
        )
        rows = tops[title]
        header = find_header(rows, name, options)
        load = functools.partial(book.load_sheet, title, header_row=header, schema_sample_rows=None)
        try:
            body = load().to_polars()
        except fastexcel.CalamineCellError:  # no type is inferred for a column that has #NAME?
            body = load(dtypes="string").to_polars()
        body = _with_exact_numbers(body, load)
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise MarketmixError(f"{name} cannot be read as a workbook: {reason}.") from None
    notes = skipped(rows[:header], name)
    if len(book.sheet_names) > 1 and not options.sheet:
        notes.append(f"Read the sheet {title}; --sheet names another.")
    return Sheet(rows[header], body, f"{name}, row", header + 1, notes=notes)


def _top(book: Any, title: str) -> list[list[str]]:
    top = book.load_sheet(
        title, header_row=None, skip_rows=0, n_rows=MOST_LINES_ABOVE, dtypes="string"
    )
    return [[cell or "" for cell in row] for row in top.to_polars().rows()]


def _with_exact_numbers(body: pl.DataFrame, load: Callable[..., Any]) -> pl.DataFrame:
    """In a column that has any text, fastexcel spells numbers out, to only nine decimals."""
    texts = [column for column in body if column.dtype == pl.String]
    mixed = [column for column in texts if column.cast(pl.Float64, strict=False).count()]
    if not mixed:
        return body
    # Text such as "1.234" also loads as a float, but only a true number loads as a boolean.
    numbers, flags = (load(dtypes=kind).to_polars() for kind in ("float", "boolean"))
    for text in mixed:
        is_number = flags[text.name].is_not_null() & ~text.is_in(["true", "false"])
        body = body.with_columns(spelt_exactly(numbers[text.name]).zip_with(is_number, text))
    return body
