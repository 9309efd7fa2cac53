"""A table as a file."""

import gzip
import os
import sys
from pathlib import Path

import polars as pl

from marketmix._atomic import FilePath, replacing
from marketmix._errors import MarketmixError
from marketmix._io.cells.table import as_labels
from marketmix._report.text import printable

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}
_FORMULA = r"^\s*[-=+@]|^[\t\r]"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def save(frame: pl.DataFrame, path: FilePath, guards_formulas: bool = True) -> str:
    """Write a table in the format that the path's suffix names."""
    spelt = _inert if guards_formulas else pl.DataFrame.clone
    if path == "-":
        text = spelt(frame).write_csv()
        if sys.stdout.isatty():
            text = "\n".join(map(printable, text.split("\n")))
        if hasattr(sys.stdout, "buffer"):  # UTF-8 as in a file, whatever the locale
            sys.stdout.flush()
            sys.stdout.buffer.write(text.encode())
        else:
            sys.stdout.write(text)
        return "standard output"
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in _SEPARATORS and not name.endswith(".parquet"):
        raise MarketmixError(f"Cannot write {path}: end it in .csv, .tsv, .csv.gz or .parquet.")
    with replacing(Path(path)) as temporary, open(temporary, "wb") as file:
        if suffix == ".parquet":
            frame.write_parquet(file)
        elif name.endswith(".gz"):
            text = spelt(frame).write_csv(separator=_SEPARATORS[suffix])
            file.write(gzip.compress(text.encode(), compresslevel=6, mtime=0))
        else:
            spelt(frame).write_csv(file, separator=_SEPARATORS[suffix])
    return os.fspath(path)


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""
    spelt = (pl.Datetime, pl.Duration, pl.Categorical, pl.Enum, pl.List, pl.Struct, pl.Binary)
    texts = [as_labels(each) if each.dtype in spelt else each for each in frame]
    columns = [_guarded(each) if each.dtype == pl.String else each for each in texts]
    return pl.DataFrame(dict(zip(_guarded(pl.Series(frame.columns)), columns, strict=True)))


def _guarded(text: pl.Series) -> pl.Series:
    if not (is_formula := text.str.contains(_FORMULA)).any():
        return text
    return ("'" + text).zip_with(is_formula & ~text.str.contains(_NUMBER), text)
