"""Files, standard input and data frames as one `Table`."""

import csv
import gzip
import io
import itertools
import os
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import polars as pl

from marketmix._atomic import FilePath
from marketmix._display.text import counted
from marketmix._errors import MarketmixError, unknown
from marketmix._files.options import Options, folded
from marketmix._files.table import LINE, Table, as_labels

MOST_BYTES = 8 * 2**30
MOST_COLUMNS = 100_000
_MOST_LINES_ABOVE = 50
_SNIFFED_LETTERS = 4000
_BLOCK_BYTES = 2**24
# A few accents among digits are too little evidence to choose among all encodings.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")


class _Sheet(NamedTuple):
    """Cells under their headings. The first row is on line `above + 1` of `origin`."""

    headings: Sequence[str]
    cells: pl.DataFrame
    origin: str
    above: int = 0
    has_semicolons: bool = False
    notes: Sequence[str] = ()


def load(sources: Iterable[Any], options: Options) -> Table:
    """The rows of all the sources, one after another, with columns matched by name."""
    frames: list[pl.DataFrame] = []
    origins, notes, offset, has_semicolons = [], [], 0, False
    spelling: dict[str, str] = {}
    for source in sources:
        sheet = _sheet(source, options)
        frame = _named(sheet).with_row_index(LINE, offset + sheet.above + 1)
        respelt = {name: spelling.get(name.casefold(), name) for name in frame.columns}
        frames.append(frame.rename(respelt) if len({*respelt.values()}) == frame.width else frame)
        spelling = {name.casefold(): name for name in frame.columns} | spelling
        origins.append((offset, sheet.origin))
        offset += sheet.above + frame.height
        notes += sheet.notes
        has_semicolons |= sheet.has_semicolons
    if not frames:
        raise MarketmixError("There is no file to read.")
    table = Table(
        pl.concat(frames, how="diagonal_relaxed"), options, origins, has_semicolons, notes
    )
    return _without_blank_rows(table)


def _sheet(source: Any, options: Options) -> _Sheet:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        frame = source.lazy().collect()
        return _Sheet(frame.columns, frame, "Row")
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return _from_pandas(source)
    if not isinstance(source, str | os.PathLike):
        raise MarketmixError(
            f"Give a path or a pandas or Polars frame, not a {type(source).__name__}."
        )
    name = "Standard input" if source == "-" else os.fspath(source)
    try:
        data = _bytes(source)
        if data.startswith(b"PAR1"):
            frame = pl.read_parquet(data)
            return _Sheet(frame.columns, frame, f"{name}, row")
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _from_workbook(data, name, options)
        return _from_text(data, name, options)
    except (OSError, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        if "malformed" in reason or "could not parse" in reason:
            reason = 'a quotation mark (") is not closed, or is inside a cell that is not quoted'
        raise MarketmixError(f"{name} cannot be read: {reason}.") from None


def _bytes(source: FilePath) -> bytes:
    too_large = MarketmixError(f"{source} is beyond the limit of {MOST_BYTES >> 30} GiB.")
    if source != "-" and os.path.getsize(source) > MOST_BYTES:
        raise too_large
    data = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    if not data.startswith(b"\x1f\x8b"):
        return data
    unpacked = io.BytesIO()
    with gzip.open(io.BytesIO(data)) as stream:
        while unpacked.write(stream.read(_BLOCK_BYTES)):
            if unpacked.tell() > MOST_BYTES:
                raise too_large
    return unpacked.getvalue()


def _as_utf8(data: bytes, name: str, encoding: str | None) -> tuple[bytes, list[str]]:
    if encoding is None and data.isascii():
        return data, []
    import chardet

    found = (
        encoding
        or chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data))["encoding"]
    )
    if found is None:
        raise MarketmixError(f"{name} is not a CSV, TSV, Parquet or Excel file.")
    try:
        recoded = data if found == "utf-8" else data.decode(found).encode()
    except (UnicodeError, LookupError):
        raise MarketmixError(f"{name} is not {found} text. Give its --encoding.") from None
    is_guess = not encoding and not found.lower().startswith("utf")
    return recoded, [f"{Path(name).name} is not UTF-8, and was read as {found}."] * is_guess


def _from_text(data: bytes, name: str, options: Options) -> _Sheet:
    import clevercsv

    data, notes = _as_utf8(data, name, options.encoding)
    stream = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="")
    lines = list(itertools.islice(stream, _MOST_LINES_ABOVE))
    if any(line.endswith("\r") for line in lines):
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    dialect = clevercsv.Sniffer().sniff("".join(lines)[:_SNIFFED_LETTERS], [",", ";", "\t", "|"])
    separator = (dialect and dialect.delimiter) or ","
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    header = _find_header(rows, name, options)
    headings = rows[header]
    while not headings[-1].strip():
        headings.pop()
    # Spare columns catch cells beyond the header, which mean that a row has slipped.
    width = max(map(len, rows)) + 1
    cells = pl.scan_csv(
        data,
        has_header=False,
        separator=separator,
        skip_lines=ends[header],
        schema={str(index): pl.String for index in range(width)},
        missing_columns="insert",
        truncate_ragged_lines=True,
        raise_if_empty=False,
    ).collect()
    for spare in cells.get_columns()[len(headings) :]:
        if spare.null_count() < len(spare) and (filled := as_labels(spare).is_not_null()).any():
            raise MarketmixError(
                f"{name}, line {ends[header] + filled.arg_true()[0] + 1} has more cells than the "
                f"header has names. Name every column, and quote cells that hold {separator!r}."
            )
    notes += _skipped(rows[:header], name)
    return _Sheet(headings, cells, f"{name}, line", ends[header], separator == ";", notes)


def _from_workbook(data: bytes, name: str, options: Options) -> _Sheet:
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        title = options.sheet or book.sheet_names[0]
        if title not in book.sheet_names:
            raise unknown("sheet", title, book.sheet_names)
        top = book.load_sheet(
            title, header_row=None, skip_rows=0, n_rows=_MOST_LINES_ABOVE, dtypes="string"
        )
        rows = [[cell or "" for cell in row] for row in top.to_polars().rows()]
        header = _find_header(rows, name, options)
        body = book.load_sheet(title, header_row=header, schema_sample_rows=None).to_polars()
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise MarketmixError(f"{name} cannot be read as a workbook: {reason}.") from None
    notes = _skipped(rows[:header], name)
    if len(book.sheet_names) > 1 and not options.sheet:
        notes.append(f"Read the first sheet, {title}; --sheet names another.")
    return _Sheet(rows[header], body, f"{name}, row", header + 1, notes=notes)


def _from_pandas(frame: Any) -> _Sheet:
    """Column by column, because Polars' own conversion needs PyArrow and pure columns."""
    if frame.index.dtype.kind == "M" or hasattr(frame.index, "to_timestamp"):
        frame = frame.rename_axis(frame.index.name or "date")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = {}
    for index, (_, column) in enumerate(frame.items()):
        if getattr(column.dtype, "tz", None):
            column = column.dt.tz_convert(None)
        if column.dtype.kind == "M":
            cells = column.to_numpy("datetime64[us]")
        elif (cells := column.to_numpy()).dtype.kind not in "biuf":
            cells = column.astype("string").to_numpy(object, na_value=None).tolist()
        columns[str(index)] = cells
    headings = [
        "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
        for name in frame.columns
    ]
    return _Sheet(headings, pl.DataFrame(columns), "Row")


def _find_header(rows: list[list[str]], name: str, options: Options) -> int:
    """The row with the most names that we know; titles and the like come above it."""
    if not any(cell.strip() for row in rows for cell in row):
        raise MarketmixError(f"{name} is empty.")
    if max(map(len, rows)) > MOST_COLUMNS:
        raise MarketmixError(f"{name} is beyond the limit of {MOST_COLUMNS:,} columns.")
    known = options.headings

    def merit(index: int) -> tuple[bool, int, int]:
        cells = set(map(folded, filter(str.strip, rows[index])))
        return len(cells) > 1, len(cells & known), len(cells) if cells & known else bool(cells)

    return max(range(len(rows)), key=merit)


def _skipped(rows: list[list[str]], name: str) -> list[str]:
    count = sum(any(map(str.strip, row)) for row in rows)
    return [f"Skipped {counted(count, 'line')} above the header of {Path(name).name}."] * (
        count > 0
    )


def _named(sheet: _Sheet) -> pl.DataFrame:
    """The columns that have a heading. One without is a spreadsheet's margin, or an index."""
    headings = [heading.strip() for heading in sheet.headings]
    for heading, count in Counter(filter(None, headings)).items():
        if count > 1:
            place = sheet.origin.rpartition(",")[0] or "The frame"
            raise MarketmixError(f"{place} has {count} columns named {heading!r}.")
    pairs = zip(headings, sheet.cells.get_columns(), strict=False)
    return pl.DataFrame([column.alias(heading) for heading, column in pairs if heading])


def _without_blank_rows(table: Table) -> Table:
    if not table.columns:
        raise MarketmixError("The table has no columns.")
    first = table.frame[table.columns[0]]
    suspects = (first < "!").fill_null(True) if first.dtype == pl.String else first.is_null()
    rows = suspects.arg_true()
    for column in table.columns:
        if len(rows):
            rows = rows.filter(as_labels(table.frame[column].gather(rows)).is_null())
    if not len(rows):
        return table
    is_blank = pl.int_range(pl.len(), dtype=rows.dtype).is_in(rows.implode())
    return attrs.evolve(table, frame=table.frame.filter(~is_blank))
