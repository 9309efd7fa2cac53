"""A combined forecast as one tidy table, and a table as a file."""

import gzip
import os
import sys
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from marketmix._arrays import Array, Floats, as_floats
from marketmix._atomic import FilePath, replacing
from marketmix._data.forecasts import Forecasts
from marketmix._errors import MarketmixError
from marketmix._io.cells.options import USUAL_NAMES, folded
from marketmix._io.cells.table import as_labels

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}
_FORMULA = r"^\s*[-=+@]|^[\t\r]"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def write_forecasts(
    path: FilePath,
    forecasts: Forecasts,
    predictions: ArrayLike,
    *,
    expert: str = "combined",
) -> str:
    """Write a prediction for each round as a long table that `read_forecasts` reads back.

    The suffix chooses CSV or TSV, either with .gz, or Parquet; "-" prints CSV. The file is
    replaced whole or not at all. Returns where it went.

    >>> forecasts = Forecasts([[10.0, 14.0]], [None], rounds=["May"])
    >>> _ = write_forecasts("-", forecasts, [12.0])
    round,expert,value,observed
    May,combined,12.0,
    """
    return save(_tidy(forecasts, by_round(forecasts, predictions), expert), path)


def by_round(forecasts: Forecasts, predictions: ArrayLike) -> Floats:
    """The predictions as (rounds, width)."""
    values, shape = as_floats(predictions, "predictions"), (len(forecasts), forecasts.space.width)
    if values.shape[:1] != shape[:1] or values.size != shape[0] * shape[1]:
        raise MarketmixError(f"The predictions have shape {values.shape}; expected {shape}.")
    return values.reshape(shape)


def save(frame: pl.DataFrame, path: FilePath) -> str:
    """Write a table in the format that the path's suffix names."""
    if path == "-":
        text = _inert(frame).write_csv()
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
            text = _inert(frame).write_csv(separator=_SEPARATORS[suffix])
            file.write(gzip.compress(text.encode(), compresslevel=6, mtime=0))
        else:
            _inert(frame).write_csv(file, separator=_SEPARATORS[suffix])
    return os.fspath(path)


def _tidy(forecasts: Forecasts, values: Floats, expert: str) -> pl.DataFrame:
    space, count = forecasts.space, len(forecasts)
    rows, parts = np.divmod(np.arange(values.size), space.width)
    observed = pl.Series(forecasts.observed, nan_to_null=True)
    numbers = pl.Series(values.ravel(), nan_to_null=True)
    forecast = {"value": numbers}
    if space.outcomes:
        outcomes = pl.Series(list(map(str, space.outcomes)))
        forecast = {"outcome": outcomes.gather(parts), "probability": numbers}
        observed = outcomes.gather(observed.cast(pl.UInt32))
    elif space.levels:
        forecast = {"quantile": pl.Series(space.levels).gather(parts), "value": numbers}
    details = {name: getattr(forecasts, name) for name in ("series", "time", "resolved")}
    described = {name: each for name, each in details.items() if each is not None}
    for name, cells in forecasts.kept.items():
        described[f"kept_{name}" if folded(name) in USUAL_NAMES else name] = cells
    before = {"round": forecasts.rounds, **described, "expert": np.full(count, expert, object)}
    columns = {name: _column(cells).gather(rows) for name, cells in before.items()}
    return pl.DataFrame(columns | forecast | {"observed": observed.gather(rows)})


def _column(cells: Array) -> pl.Series:
    if cells.dtype.kind == "M":
        days = cells.astype("datetime64[D]")
        return pl.Series(
            days if ((days == cells) | np.isnat(cells)).all() else cells.astype("M8[us]")
        )
    if cells.dtype.kind in "biuf":
        column = pl.Series(cells, nan_to_null=True)
        whole = column.cast(pl.Int64, strict=False) if cells.dtype.kind == "f" else column
        return whole if whole.eq_missing(column).all() else column
    return pl.Series(
        [None if cell is None else str(cell) for cell in cells.tolist()], dtype=pl.String
    )


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""
    texts = [as_labels(each) if each.dtype == pl.Datetime else each for each in frame]
    columns = [_guarded(each) if each.dtype == pl.String else each for each in texts]
    return pl.DataFrame(dict(zip(_guarded(pl.Series(frame.columns)), columns, strict=True)))


def _guarded(text: pl.Series) -> pl.Series:
    if not (is_formula := text.str.contains(_FORMULA)).any():
        return text
    return ("'" + text).zip_with(is_formula & ~text.str.contains(_NUMBER), text)
