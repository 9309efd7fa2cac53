"""CSV and TSV: chardet finds the encoding, CleverCSV the separator, and Polars the cells."""

import csv
import functools
import inspect
import io
import itertools
import mmap
import re
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from marketmix._contracts.schema import TIMES, folded
from marketmix._errors import MarketmixError
from marketmix._io.cells.options import Options, matching
from marketmix._io.cells.sheet import MOST_LINES_ABOVE, Sheet, find_header, skipped, stacked_header
from marketmix._io.cells.table import as_labels

# A few accents among digits are too little evidence to choose among all encodings.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")
_SEPARATORS = [",", ";", "\t", "|"]
_SNIFFED_LETTERS = 4000
_TOP_BYTES = 2**22
_SPARE_COLUMNS = 3
# Unlike 1.234, these cannot be thousands.
_SURELY_DECIMAL = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))")
# Polars versions that lack this keyword fill short rows unasked.
_FILL_SHORT_ROWS: dict[str, Any] = (
    {"missing_columns": "insert"}
    if "missing_columns" in inspect.signature(pl.scan_csv).parameters
    else {}
)


def from_text(data: bytes | mmap.mmap, name: str, options: Options) -> Sheet:
    """The table in these bytes, which if mapped are those of the file `name`."""
    data, notes = _as_utf8(data, name, options.encoding)
    top = io.StringIO(data[:_TOP_BYTES].decode("utf-8-sig", "ignore"), newline="")
    lines = list(itertools.islice(top, MOST_LINES_ABOVE))
    if any("\0" in line for line in lines):
        raise MarketmixError(f"{name} has NUL bytes, so it is damaged or needs its --encoding.")
    if any(line.endswith("\r") for line in lines):
        data = bytes(data).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    separator = _separator("".join(lines)[:_SNIFFED_LETTERS])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    numbered = [(row, reader.line_num) for row in reader]
    rows = [row for row, _ in numbered]
    if stacked := stacked_header(rows):
        header, headings = stacked
        above, rows[:header] = numbered[header][1], [[]] * header
    else:
        header = find_header(rows, name, options)
        headings, above = numbered[header]
    while not headings[-1].strip():
        headings.pop()
    scan = functools.partial(
        pl.scan_csv,
        data if isinstance(data, bytes) else Path(name).absolute(),
        glob=False,
        has_header=False,
        separator=separator,
        skip_lines=above,
        raise_if_empty=False,
        **_FILL_SHORT_ROWS,
    )
    width = max(map(len, rows[header:]))
    decimals = _decimal_columns(headings, rows[header + 1 :], options)
    try:
        schema = _as_text(width) | dict.fromkeys(decimals, pl.Float64)
        cells = scan(schema=schema, null_values=dict.fromkeys(decimals, "NA")).collect()
    except pl.exceptions.PolarsError:
        # As text, an odd cell can be read or named, and a row that has slipped fills a spare.
        cells = scan(schema=_as_text(width + _SPARE_COLUMNS), truncate_ragged_lines=True).collect()
    if len(lines) == above < MOST_LINES_ABOVE and len(data) < _TOP_BYTES:
        cells = cells.clear()  # Polars 1 skips no lines if that would leave none
    for spare in cells.get_columns()[len(headings) :]:
        if spare.count() and (filled := as_labels(spare).is_not_null()).any():
            raise MarketmixError(
                f"{name}, line {above + filled.arg_true()[0] + 1} has more cells than the header "
                f"has names. Name every column, and quote cells that hold {separator!r}."
            )
    notes += skipped(rows[:header], name)
    return Sheet(headings, cells, f"{name}, line", above, separator == ";", notes)


def _as_utf8(
    data: bytes | mmap.mmap, name: str, stated: str | None
) -> tuple[bytes | mmap.mmap, list[str]]:
    if stated is None and np.frombuffer(data, np.uint8).max(initial=0) < 128:
        return data, []
    from chardet import detect

    # Only the text from the first byte beyond ASCII says anything of the encoding.
    start = 0 if stated else next(re.finditer(rb"[\x80-\xff]", data)).start()
    evidence = data[start : start + _TOP_BYTES]
    encoding = stated or detect(evidence, include_encodings=_ENCODINGS)["encoding"] or "ascii"
    try:
        recoded = data if encoding == "utf-8" else str(data, encoding).encode()
    except (UnicodeError, LookupError):
        raise MarketmixError(
            f"{name} is not {encoding} text. Give a CSV, TSV, Parquet or Excel file and, for text "
            "in another encoding, its --encoding."
        ) from None
    is_guess = not stated and not encoding.lower().startswith("utf")
    return recoded, [f"{Path(name).name} is not UTF-8, and was read as {encoding}."] * is_guess


def _separator(text: str) -> str:
    if {*text} & {*_SEPARATORS} <= {","}:  # there is no choice, and CleverCSV is slow to import
        return ","
    import clevercsv

    dialect = clevercsv.Sniffer().sniff(text, _SEPARATORS)
    return (dialect and dialect.delimiter) or ","


def _as_text(width: int) -> dict[str, type[pl.DataType]]:
    return {str(index): pl.String for index in range(width)}


def _decimal_columns(headings: list[str], rows: list[list[str]], options: Options) -> list[str]:
    """The columns that can go straight to numbers, which saves a large file much time."""
    labels = options.headings("round", "series", "expert", "outcome", "key", *TIMES)
    labels |= set(map(folded, matching("column", options.keep, [*map(str.strip, headings)], True)))
    return [
        str(index)
        for index, heading in enumerate(headings)
        if any(_SURELY_DECIMAL.fullmatch(row[index]) for row in rows if len(row) > index)
        and not (folded(heading) in labels or options.decimal == "comma")
    ]
