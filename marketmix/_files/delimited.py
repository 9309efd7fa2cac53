"""CSV and TSV: chardet finds the encoding, CleverCSV the separator, and Polars the cells."""

import csv
import io
import itertools
import re
from pathlib import Path

import polars as pl

from marketmix._errors import MarketmixError
from marketmix._files.options import Options, folded
from marketmix._files.sheet import MOST_LINES_ABOVE, Sheet, find_header, skipped
from marketmix._files.table import as_labels

# A few accents among digits are too little evidence to choose among all encodings.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")
_SEPARATORS = [",", ";", "\t", "|"]
_SNIFFED_LETTERS = 4000
# Unlike 1.234, these cannot be thousands.
_SURELY_DECIMAL = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))")


def from_text(data: bytes, name: str, options: Options) -> Sheet:
    """The table in a text file's bytes."""
    import clevercsv

    data, notes = _as_utf8(data, name, options.encoding)
    stream = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="")
    lines = list(itertools.islice(stream, MOST_LINES_ABOVE))
    if any(line.endswith("\r") for line in lines):
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    dialect = clevercsv.Sniffer().sniff("".join(lines)[:_SNIFFED_LETTERS], _SEPARATORS)
    separator = (dialect and dialect.delimiter) or ","
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    numbered = [(row, reader.line_num) for row in reader]
    rows = [row for row, _ in numbered]
    header = find_header(rows, name, options)
    headings, above = numbered[header]
    while not headings[-1].strip():
        headings.pop()
    # Spare columns catch cells beyond the header, which mean that a row has slipped.
    types = _types(headings, rows[header + 1 :], options)
    types += [pl.Categorical] * (max(map(len, rows)) + 1 - len(headings))
    try:
        cells = _parse(data, separator, above, types)
    except pl.exceptions.ComputeError:  # as text, the odd cell can be read or named
        cells = _parse(data, separator, above, [pl.String] * len(types))
    for spare in cells.get_columns()[len(headings) :]:
        if spare.count() and (filled := as_labels(spare).is_not_null()).any():
            raise MarketmixError(
                f"{name}, line {above + filled.arg_true()[0] + 1} has more cells than the header "
                f"has names. Name every column, and quote cells that hold {separator!r}."
            )
    notes += skipped(rows[:header], name)
    return Sheet(headings, cells, f"{name}, line", above, separator == ";", notes)


def _as_utf8(data: bytes, name: str, stated: str | None) -> tuple[bytes, list[str]]:
    if stated is None and data.isascii():
        return data, []
    from chardet import detect

    encoding = stated or detect(data, include_encodings=_ENCODINGS, max_bytes=len(data))["encoding"]
    if encoding is None:
        raise MarketmixError(f"{name} is not a CSV, TSV, Parquet or Excel file.")
    try:
        recoded = data if encoding == "utf-8" else data.decode(encoding).encode()
    except (UnicodeError, LookupError):
        raise MarketmixError(f"{name} is not {encoding} text. Give its --encoding.") from None
    is_guess = not stated and not encoding.lower().startswith("utf")
    return recoded, [f"{Path(name).name} is not UTF-8, and was read as {encoding}."] * is_guess


def _types(headings: list[str], rows: list[list[str]], options: Options) -> list[type[pl.DataType]]:
    """Text, except where a leaner type loses nothing. That halves the time for a large file."""
    repeated = options.headings("expert", "outcome")
    labels = options.headings("round", "series", "time", "resolved")
    types: list[type[pl.DataType]] = []
    for index, heading in enumerate(headings):
        has_decimals = any(_SURELY_DECIMAL.fullmatch(row[index]) for row in rows if row[index:])
        if folded(heading) in repeated:
            types.append(pl.Categorical)
        elif has_decimals and folded(heading) not in labels and not options.keeps(heading):
            types.append(pl.String if options.decimal == "comma" else pl.Float64)
        else:
            types.append(pl.String)
    return types


def _parse(data: bytes, separator: str, above: int, types: list[type[pl.DataType]]) -> pl.DataFrame:
    schema = {str(index): each for index, each in enumerate(types)}
    return pl.scan_csv(
        data,
        has_header=False,
        separator=separator,
        skip_lines=above,
        schema=schema,
        missing_columns="insert",
        truncate_ragged_lines=True,
        raise_if_empty=False,
    ).collect()
