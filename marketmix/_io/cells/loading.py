"""Files, standard input and data frames as one `Table`."""

import csv
import gzip
import io
import mmap
import os
import sys
import zlib
from collections import Counter
from collections.abc import Iterable
from typing import Any

import attrs
import polars as pl

from marketmix._atomic import FilePath
from marketmix._errors import MarketmixError
from marketmix._io.cells.delimited import from_text
from marketmix._io.cells.options import Options
from marketmix._io.cells.records import from_json, is_json
from marketmix._io.cells.sheet import Sheet
from marketmix._io.cells.spelling import spelt_exactly
from marketmix._io.cells.table import LINE, Table, as_labels
from marketmix._io.cells.workbook import from_workbook

MOST_BYTES = 8 * 2**30
_BLOCK_BYTES = 2**20
_MOST_COMPRESSION = 1032  # the limit of deflate


def load(sources: Iterable[Any], options: Options) -> Table:
    """The rows of all the sources, one after another, with columns matched by name."""
    frames: list[pl.DataFrame] = []
    notes, keys = list[str](), list[str]()
    origins, offset, has_semicolons = [], 0, False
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
        keys += sheet.keys
        has_semicolons |= sheet.has_semicolons
    if not frames:
        raise MarketmixError("There is no file to read.")
    cells = pl.concat(_alike(frames) if len(frames) > 1 else frames, how="diagonal_relaxed")
    return _without_blank_rows(Table(cells, options, origins, has_semicolons, notes, keys))


def _alike(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Numbers that are about to join a column of another type, made to keep their values."""
    texts = {column.name for frame in frames for column in frame if column.dtype == pl.String}
    singles = pl.col(pl.Float32).cast(pl.String).cast(pl.Float64)  # so that 0.15 stays 0.15
    return [
        frame.with_columns(singles).with_columns(
            spelt_exactly(each) for each in frame if each.name in texts and each.dtype.is_float()
        )
        for frame in frames
    ]


def _sheet(source: Any, options: Options) -> Sheet:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        frame = source.lazy().collect()
        return Sheet(frame.columns, frame, "Row")
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return _from_pandas(source, keeps_zones=bool(options.day_ahead))
    if not isinstance(source, str | os.PathLike):
        raise MarketmixError(
            f"Give a path or a pandas or Polars frame, not a {type(source).__name__}."
        )
    name = "Standard input" if source == "-" else os.fspath(source)
    try:
        data = _contents(source)
        if data[:4] == b"PAR1" or data[:6] == b"ARROW1":
            frame = (pl.read_parquet if data[:1] == b"P" else pl.read_ipc)(bytes(data))
            return Sheet(frame.columns, frame, f"{name}, row")
        if data[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            return from_workbook(bytes(data), name, options)
        if is_json(data):
            return from_json(bytes(data), name, options)
        return from_text(data, name, options)
    except (OSError, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        if "malformed" in reason or "could not parse" in reason:
            reason = 'a quotation mark (") is not closed, or is inside a cell that is not quoted'
        raise MarketmixError(f"{name} cannot be read: {reason}.") from None


def _contents(source: FilePath) -> bytes | mmap.mmap:
    """The unpacked bytes. A file is mapped, so that Polars can read it without a copy."""
    too_large = MarketmixError(f"{source} is beyond the limit of {MOST_BYTES >> 30} GiB.")
    data: bytes | mmap.mmap
    if source == "-":
        data = sys.stdin.buffer.read()
    else:
        with open(source, "rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else file.read()
    if len(data) > MOST_BYTES:
        raise too_large
    if data[:2] != b"\x1f\x8b":
        return data
    with gzip.open(io.BytesIO(data)) as stream:
        # Its size is measured first, a block at a time, unless it is too small to pass the limit.
        while len(data) * _MOST_COMPRESSION > MOST_BYTES and stream.read(_BLOCK_BYTES):
            if stream.tell() > MOST_BYTES:
                raise too_large
        stream.seek(0)
        return stream.read()


def _from_pandas(frame: Any, keeps_zones: bool) -> Sheet:
    """Column by column, because Polars' own conversion needs PyArrow and pure columns."""
    width, index = len(frame.columns), frame.index
    if index.inferred_type in ("date", "datetime", "datetime64", "period"):
        frame = frame.rename_axis(index.name or "date")
    elif index.inferred_type == "string":
        frame = frame.rename_axis(index.name or "index")
    if index.nlevels > 1 or (frame.index.name is not None and frame.index.name not in frame):
        frame = frame.reset_index(allow_duplicates=True)
    columns = {}
    for position, (_, column) in enumerate(frame.items()):
        if hasattr(column.dtype, "freq"):
            column = column.dt.start_time
        if getattr(column.dtype, "tz", None):
            column = column.astype(str) if keeps_zones else column.dt.tz_convert(None)
        if column.dtype.kind == "M":
            cells = column.to_numpy("datetime64[us]")
        elif column.dtype.kind in "biuf" and not hasattr(column.dtype, "na_value"):
            cells = column.to_numpy()
        elif column.dtype.kind in "iuf":
            cells = column.to_numpy(float, na_value=float("nan"))
        else:
            codes, distinct = column.astype("string").factorize()
            cells = pl.Series([*distinct, None], dtype=pl.String).gather(codes)  # -1 is missing
            if column.dtype == object and cells.str.contains(".", literal=True).any():
                floats = [cell if isinstance(cell, float) else None for cell in column]
                cells = spelt_exactly(pl.Series(floats, dtype=pl.Float64)).fill_null(cells)
        columns[str(position)] = cells
    headings = [
        "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
        for name in frame.columns
    ]
    return Sheet(headings, pl.DataFrame(columns), "Row", keys=headings[: len(headings) - width])


def _named(sheet: Sheet) -> pl.DataFrame:
    """The columns that have a heading, and an index of text or dates, named as pandas would."""
    headings = [heading.strip() for heading in sheet.headings]
    for at, column in enumerate(sheet.cells.head(1)[:, : len(headings)]):
        first = as_labels(column)
        if headings[at] or not first.count():
            break
        if not first.cast(pl.Float64, strict=False).count():
            headings[at] = f"Unnamed: {at}"
    for heading, count in Counter(filter(None, headings)).items():
        if count > 1:
            place = sheet.origin.rpartition(",")[0] or "The frame"
            raise MarketmixError(f"{place} has {count} columns named {heading!r}.")
    pairs = zip(headings, sheet.cells.get_columns(), strict=False)
    return pl.DataFrame([column.alias(heading) for heading, column in pairs if heading])


def _without_blank_rows(table: Table) -> Table:
    if not table.columns:
        raise MarketmixError("The table has no columns.")
    # One column rules out most rows, and the others are read only in the rows that remain.
    likely = min(table.frame.drop(LINE), key=lambda column: not column.dtype.is_numeric())
    rows = (likely if likely.dtype.is_numeric() else as_labels(likely)).is_null().arg_true()
    for column in table.columns:
        if len(rows):
            rows = rows.filter(as_labels(table.frame[column].gather(rows)).is_null())
    if not len(rows):
        return table
    is_blank = pl.repeat(False, len(table), eager=True).scatter(rows, True)
    return attrs.evolve(table, frame=table.frame.filter(~is_blank))
