"""A hub's target data: what happened, for each task that was forecast."""

from pathlib import Path
from urllib.parse import unquote

import polars as pl

from marketmix._errors import MarketmixError
from marketmix._io.cells.loading import load
from marketmix._io.cells.numbers import numbers
from marketmix._io.cells.options import Options
from marketmix._io.cells.table import Table, as_labels
from marketmix._io.hub.tasks import Task

_SUFFIXES = (".csv", ".csv.gz", ".parquet", ".arrow")
_NOT_APPLICABLE = ["NA"]


def data_files(folder: Path, pattern: str) -> list[Path]:
    """The tables that a pattern finds."""
    paths = sorted(folder.glob(pattern))
    return [path for path in paths if path.name.endswith(_SUFFIXES) and path.name[0] != "."]


def as_text(table: Table, columns: list[str]) -> pl.DataFrame:
    """Columns as hubs compare them: as text, with null for NA or a column that is not there."""
    blank = pl.repeat(None, len(table), dtype=pl.String, eager=True)
    cells = {name: table.frame.get_column(name, default=blank) for name in columns}
    return pl.DataFrame(
        {name: as_labels(each).replace(_NOT_APPLICABLE, None) for name, each in cells.items()}
    )


def read_truth(hub: Path) -> pl.DataFrame | None:
    """The oracle output or else the time series, with its numbers in `oracle_value`."""
    for name, column in {"oracle-output": "oracle_value", "time-series": "observation"}.items():
        folder = hub / "target-data"
        paths = data_files(folder, f"{name}.*") or data_files(folder, f"{name}/**/*")
        if paths:
            return pl.concat([_part(path, folder, column) for path in paths], how="diagonal")
    return None


def _part(path: Path, folder: Path, column: str) -> pl.DataFrame:
    table = load([path], Options(decimal="point"))
    if (found := table.find(column) or table.find("value")) is None:
        raise MarketmixError(f"{path} has no column {column}, which should say what happened.")
    values = pl.Series(numbers(table, found), nan_to_null=True)
    partitions = (part.partition("=") for part in path.relative_to(folder).parent.parts)
    return as_text(table, table.columns).with_columns(
        **{name: pl.lit(unquote(value)) for name, is_pair, value in partitions if is_pair},
        oracle_value=values,
    )


def with_observed(
    rows: pl.DataFrame, truth: pl.DataFrame | None, task: Task, target_date: str
) -> pl.DataFrame:
    """The rows with an `observed` column, which is empty where the hub does not say."""
    is_pmf = task.output_type == "pmf"
    if truth is None or (is_pmf and "output_type_id" not in truth.columns):
        return rows.with_columns(observed=pl.lit(None, pl.String))
    dates = [name for name in ("target_end_date", "target_date", "date") if name in truth.columns]
    if dates and target_date not in truth.columns:
        truth = truth.rename({dates[0]: target_date})
    if "output_type" in truth.columns:
        kinds = ["pmf"] if is_pmf else ["quantile", "mean", "median", "sample"]
        truth = truth.filter(pl.col("output_type").is_in(kinds))
    truth = truth.filter(True, **{key: task.keys[key] for key in task.keys if key in truth.columns})
    shared = dict.fromkeys([*task.ids, target_date])
    keys = [name for name in shared if name in truth.columns and truth[name].count()]
    if not keys:
        return rows.with_columns(observed=pl.lit(None, pl.String))
    if "as_of" in truth.columns:
        truth = truth.filter(pl.col("as_of").eq_missing(pl.col("as_of").max().over(keys)))
    if is_pmf:
        truth = truth.filter(oracle_value=1)
    outcome = pl.col("output_type_id" if is_pmf else "oracle_value").alias("observed")
    known = truth.select(*keys, outcome).drop_nulls("observed").unique(maintain_order=True)
    if len(twice := known.filter(known.select(keys).is_duplicated())):
        place = ", ".join(f"{name} {twice[name][0]}" for name in keys)
        raise MarketmixError(f"The hub's target data give two outcomes for {place}.")
    return rows.join(known, on=keys, how="left", nulls_equal=True, maintain_order="left")
