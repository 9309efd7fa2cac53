"""A combined forecast as rows of text that a hub accepts."""

import math

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from marketmix._arrays import Floats
from marketmix._data.forecasts import Forecasts
from marketmix._errors import MarketmixError
from marketmix._io.hub.config import Hub
from marketmix._io.hub.labels import spelt_as
from marketmix._io.hub.reader import ROUND_ID, HubSource
from marketmix._io.hub.tasks import ROUND, Task
from marketmix._io.tables.tidy import by_round


def latest_rows(hub: Hub, forecasts: Forecasts, predictions: ArrayLike) -> pl.DataFrame:
    """The predictions for the latest of the hub's rounds, with a column for every task id."""
    source = HubSource.of(forecasts)
    assert forecasts.time is not None
    values = by_round(forecasts, predictions)
    tasks = [
        each
        for each in hub.tasks
        if each.target == source.target and each.output_type == source.output_type
    ]
    blank = [None] * len(forecasts)
    kept = {name: list(forecasts.kept.get(name, blank)) for name in (*hub.labels, ROUND_ID)}
    labels = pl.DataFrame(kept, schema=dict.fromkeys(kept, pl.String))
    columns = dict.fromkeys([ROUND_ID, *(task.round_column for task in tasks if task.round_column)])
    labels = labels.select(
        pl.coalesce(list(columns)).alias(ROUND),
        *hub.labels,
        output_type=pl.lit(source.output_type),
    )
    round_id = labels[ROUND][int(np.argsort(forecasts.time, kind="stable")[-1])]
    is_left = (labels[ROUND] == round_id).fill_null(False).to_numpy() & np.isfinite(values).all(1)
    if round_id and not is_left.any():
        raise MarketmixError(f"There is no combined forecast for {round_id}.")
    parts = []
    for task in tasks:
        chosen = is_left & labels.select(task.admits()).to_series().to_numpy()
        if chosen.any():
            parts.append(_rows(labels.filter(chosen), values[chosen], forecasts, task))
        is_left = is_left & ~chosen
    if not parts:
        raise MarketmixError(f"These forecasts fit no task in the tasks.json of {hub.folder}.")
    return pl.concat(parts)


def _rows(labels: pl.DataFrame, values: Floats, forecasts: Forecasts, task: Task) -> pl.DataFrame:
    parts = pl.Series([None], dtype=pl.String)
    if forecasts.space.parts:
        parts = spelt_as(pl.Series(forecasts.space.parts), task.parts.allowed)
        is_allowed = parts.is_in(task.parts.allowed)  # the categories may differ by round
        parts, values = parts.filter(is_allowed), values[:, is_allowed.to_numpy()]
    if task.share_column and task.output_type == "mean":
        values = _summing_to_one(labels.drop(task.share_column), values)
    return labels[np.repeat(np.arange(len(labels)), len(parts))].with_columns(
        output_type_id=pl.concat([parts] * len(labels)),
        value=_within_limits(values, task, HubSource.of(forecasts).has_whole_outcomes),
    )


def _summing_to_one(wholes: pl.DataFrame, values: Floats) -> Floats:
    """Each share is combined on its own, so those of one whole need not add up."""
    share = pl.col("value")
    scaled = (share / share.sum()).fill_nan(1 / pl.len()).over(wholes.columns)
    shares = wholes.with_columns(value=pl.Series(values[:, 0].clip(0))).select(scaled)
    return shares.to_numpy()


def _within_limits(values: Floats, task: Task, are_whole: bool) -> pl.Series:
    """Rules with negative weights can leave the hub's range, or cross quantiles."""
    low, high = task.limits.get("minimum", -math.inf), task.limits.get("maximum", math.inf)
    if task.output_type == "pmf":
        values = values.clip(max(low, 0), high)
        values[~values.any(axis=1)] = 1
        return pl.Series((values / values.sum(axis=1, keepdims=True)).ravel()).cast(pl.String)
    rising = np.sort(values, axis=1).ravel()
    if not are_whole and task.limits.get("type") != "integer":
        return pl.Series(rising.clip(low, high)).cast(pl.String)
    return pl.Series([f"{each:z.0f}" for each in rising.round().clip(np.ceil(low), np.floor(high))])
