"""Combined forecasts and their weights as long tables, which the reader reads back."""

import math
from collections.abc import Mapping

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from marketmix._arrays import Array, Floats, Integers, as_floats
from marketmix._contracts.schema import folded
from marketmix._data.forecasts import Forecasts
from marketmix._data.rows import offsets_of
from marketmix._engine.intervals import as_coverages, end_columns
from marketmix._errors import MarketmixError
from marketmix._io.cells.options import USUAL_NAMES
from marketmix._io.tables.outcomes import ANNULLED
from marketmix._io.tables.sample_form import SampleForm
from marketmix._io.tables.times import as_given
from marketmix._live.combined import RowWeights

Intervals = Mapping[float, Floats]


def by_round(forecasts: Forecasts, predictions: ArrayLike) -> Floats:
    """The predictions as (rounds, width)."""
    values, shape = as_floats(predictions, "predictions"), (len(forecasts), forecasts.space.width)
    if values.shape[:1] != shape[:1] or values.size != shape[0] * shape[1]:
        raise MarketmixError(f"The predictions have shape {values.shape}; expected {shape}.")
    return values.reshape(shape)


def checked_intervals(forecasts: Forecasts, given: Mapping[float, ArrayLike]) -> Intervals:
    """Intervals as (rounds, 2), which only numbers may have."""
    as_coverages(list(given), forecasts.space)
    intervals = {coverage: as_floats(ends, "intervals") for coverage, ends in given.items()}
    if shapes := {ends.shape for ends in intervals.values()} - {(len(forecasts), 2)}:
        raise MarketmixError(
            f"The intervals have shape {shapes.pop()}; expected {(len(forecasts), 2)}."
        )
    return intervals


def interval_cells(intervals: Intervals) -> dict[str, pl.Series]:
    """A long table's columns for the ends of intervals."""
    return {name: pl.Series(x, nan_to_null=True) for name, x in end_columns(intervals).items()}


def parts_of(
    forecasts: Forecasts, values: Floats, form: SampleForm | None = None
) -> tuple[Integers, dict[str, pl.Series]]:
    """A row for each number of each round: its round, and its columns under their usual names."""
    space, widths = forecasts.space, forecasts._widths
    if form:
        values = form.numbers(forecasts, values)
        if not (form.levels or form.draws):
            pair = pl.DataFrame(values, ["mean", "sd"], orient="row", nan_to_null=True)
            return np.arange(len(values)), pair.to_dict()
    if widths is None:
        rows, parts = np.divmod(np.arange(values.size), values.shape[1])
    else:
        rows, parts = np.nonzero(np.arange(space.width) < widths[:, None])
    numbers = pl.Series(values[rows, parts], nan_to_null=True)
    if space.outcomes:
        labels, starts = _outcomes(forecasts)
        return rows, {"outcome": labels.gather(starts[rows] + parts), "probability": numbers}
    if form and form.draws:
        return rows, {"sample": pl.Series(parts + 1), "value": numbers}
    if levels := form.levels if form else space.levels:
        return rows, {"quantile": pl.Series(levels).gather(parts), "value": numbers}
    return rows, {"value": numbers}


def tidy(
    forecasts: Forecasts,
    values: Floats,
    expert: str,
    form: SampleForm | None,
    intervals: Intervals,
) -> pl.DataFrame:
    """A prediction for each round, as the forecasts of one expert."""
    rows, forecast = parts_of(forecasts, values, form)
    forecast |= interval_cells(intervals)
    observed = pl.Series(forecasts.observed, nan_to_null=True)
    if forecasts.space.outcomes:
        labels, starts = _outcomes(forecasts)
        observed = labels.gather((observed + pl.Series(starts)).cast(pl.UInt32))
    if forecasts.annulled is not None and forecasts.annulled.any():
        observed = observed.cast(pl.String).set(pl.Series(forecasts.annulled), ANNULLED)
    name = {"expert": pl.Series([expert]).new_from_index(0, len(rows))}
    return pl.DataFrame(
        _described(forecasts, rows) | name | forecast | {"observed": observed.gather(rows)}
    )


def tidy_weights(forecasts: Forecasts, given: RowWeights) -> pl.DataFrame:
    """The weight on each forecast, which has a row for each level if the weights have a column."""
    weights = given.values
    rows, parts = np.divmod(np.arange(weights.size), math.prod(weights.shape[1:]))
    columns = _described(forecasts, given.rounds[rows])
    columns["expert"] = pl.Series(list(map(str, given.names))).gather(given.experts[rows])
    if weights.ndim > 1:
        columns["quantile"] = pl.Series(forecasts.space.levels).gather(parts)
    return pl.DataFrame(columns | {"weight": pl.Series(weights.ravel())})


def _outcomes(forecasts: Forecasts) -> tuple[pl.Series, Integers]:
    """The labels of all outcomes, and where each round's begin among them."""
    if forecasts.round_outcomes is None or forecasts._widths is None:
        return pl.Series(list(map(str, forecasts.outcomes))), np.zeros(len(forecasts), np.int64)
    labels = [str(label) for each in forecasts.round_outcomes for label in each]
    return pl.Series(labels), offsets_of(forecasts._widths)[:-1]


def _described(forecasts: Forecasts, rows: Integers) -> dict[str, pl.Series]:
    """The columns that say which round each row is of."""
    roles = ("series", "unit", "horizon", "time", "resolved")
    details = {name: each for name in roles if (each := getattr(forecasts, name)) is not None}
    if "resolved" in details and forecasts.schema and forecasts.schema.known_at_cutoff:
        details["resolved"] = as_given(details["resolved"])
    for name, cells in forecasts.kept.items():
        if not (name in ("unit", "horizon") and name in details):
            details[f"kept_{name}" if folded(name) in USUAL_NAMES else name] = cells
    described = {"round": forecasts.rounds, **details}
    columns = {name: _column(cells) for name, cells in described.items()}
    if [columns[name].dtype for name in roles[-2:] if name in columns] == [pl.Datetime, pl.Date]:
        # Beside times of day, a bare date would be read back as the end of that day.
        columns["resolved"] = columns["resolved"].dt.to_string("%F 00:00:00")
    return {name: column.gather(rows) for name, column in columns.items()}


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
    texts = cells.tolist()
    if not set(map(type, texts)) <= {str}:
        texts = [None if cell is None else str(cell) for cell in texts]
    return pl.Series(texts, dtype=pl.String)
