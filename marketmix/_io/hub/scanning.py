"""Parquet files, of which Polars can read some rows and columns without the rest."""

from pathlib import Path

import attrs
import polars as pl

from marketmix._errors import MarketmixError
from marketmix._io.cells.loading import load
from marketmix._io.cells.options import Options
from marketmix._io.cells.table import Table


def scan(path: Path) -> pl.LazyFrame | None:
    """A lazy scan, or None for a file that only `load` can read or say what is wrong with."""
    if path.suffix != ".parquet":
        return None
    try:
        rows = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        names = rows.collect_schema().names()
    except (OSError, pl.exceptions.PolarsError):
        return None
    return rows if all(name and name == name.strip() for name in names) else None


def load_rows(path: Path, rows: pl.LazyFrame | None, encoding: str | None, first: int = 0) -> Table:
    """These rows of a file's scan, which start at its `first`, or without a scan the whole file."""
    options = Options(decimal="point", encoding=encoding)
    if rows is None:
        return load([path], options)
    try:
        return attrs.evolve(load([rows], options), origins=[(-first, f"{path}, row")])
    except (OSError, pl.exceptions.PolarsError) as error:
        reason = str(error).partition("\n")[0]
        raise MarketmixError(f"{path} cannot be read: {reason}.") from None
