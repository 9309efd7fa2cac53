"""`write_hub`: a combined forecast as one model's submission to a hubverse hub."""

import re
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from marketmix._arrays import Floats
from marketmix._atomic import FilePath
from marketmix._data.forecasts import Forecasts
from marketmix._errors import MarketmixError
from marketmix._io.cells.table import some
from marketmix._io.hub.reading import DEFAULT_MODEL, model_folder
from marketmix._io.hub.tasks import Task, read_tasks
from marketmix._io.tables.saving import save
from marketmix._io.tables.tidy import by_round

_MODEL_ID = re.compile(r"[A-Za-z0-9_+]+-[A-Za-z0-9_+]+")


def write_hub(
    path: FilePath,
    forecasts: Forecasts,
    predictions: ArrayLike,
    *,
    hub: FilePath,
    model_id: str | None = None,
) -> str:
    """Write the predictions for the latest reference date as `<date>-<team>-<model>.csv`.

    Parameters
    ----------
    path
        A folder, which is made if need be, or the file itself; "-" prints CSV.
    forecasts
        What `read_hub(hub)` returned.
    predictions
        A row for each of their rounds, such as a run's `predictions`.
    hub
        The hub's folder, whose tasks.json says what a submission must hold.
    model_id
        The name to submit under, as team-model. The default is marketmix-combined.

    Returns
    -------
    str
        Where the submission went.

    Examples
    --------
    >>> import marketmix as mm
    >>> def submit(hub):
    ...     forecasts = mm.read_hub(hub, output_type="quantile", model_id="MyTeam-mix")
    ...     predictions = mm.replay(forecasts).predictions
    ...     return mm.write_hub("out", forecasts, predictions, hub=hub, model_id="MyTeam-mix")
    """
    model_id = model_id or DEFAULT_MODEL
    if not _MODEL_ID.fullmatch(model_id):
        raise MarketmixError(
            f"A model id is team-model, each of letters, digits and _, not {model_id!r}."
        )
    if forecasts.time is None or not forecasts.kept:
        raise MarketmixError("These forecasts were not read from a hub.")
    values = by_round(forecasts, predictions)
    latest = forecasts.time.max()
    date = str(latest.astype("datetime64[D]"))
    chosen = (forecasts.time == latest) & ~np.isnan(values).any(axis=1)
    if not chosen.any():
        raise MarketmixError(f"There is no combined forecast for {date}.")
    rounds = pl.DataFrame({name: list(cells[chosen]) for name, cells in forecasts.kept.items()})
    rounds = rounds.cast(pl.String)
    task = _task_of(rounds, forecasts, Path(hub))
    _check_required(rounds, task)
    parts = list(map(str, forecasts.outcomes or forecasts.space.levels))
    frame = rounds[np.repeat(np.arange(len(rounds)), len(parts))].with_columns(
        pl.col(pl.String).fill_null("NA"),
        output_type=pl.lit(task.output_type),
        output_type_id=pl.Series(parts * len(rounds)),
        value=_within_limits(values[chosen], task),
    )
    if path == "-":
        return save(frame, path)
    return save(frame, _destination(Path(path), Path(hub), date, model_id))


def _task_of(rounds: pl.DataFrame, forecasts: Forecasts, hub: Path) -> Task:
    output_type = "pmf" if forecasts.outcomes else "quantile"
    for task in reversed(read_tasks(hub)):
        is_alike = task.output_type == output_type and {*task.ids} == {*rounds.columns}
        if is_alike and rounds.select(task.admits().any()).item():
            return task
    raise MarketmixError(f"These forecasts fit no task in the tasks.json of {hub}.")


def _check_required(rounds: pl.DataFrame, task: Task) -> None:
    for name, values in task.ids.items():
        lacking = [value for value in values.required if value not in rounds[name]]
        if lacking and name not in (task.date_column, *task.keys):
            raise MarketmixError(
                f"The hub requires {name} {some(lacking)}, for which there is no combined "
                "forecast, so the submission would not be valid."
            )


def _within_limits(values: Floats, task: Task) -> pl.Series:
    """Rules with negative weights can leave the hub's range, or cross quantiles."""
    values = values.clip(task.limits.get("minimum", -np.inf), task.limits.get("maximum", np.inf))
    if task.output_type == "pmf":
        return pl.Series((values / values.sum(axis=1, keepdims=True)).ravel())
    rising = pl.Series(np.sort(values, axis=1).ravel())
    return rising.round().cast(pl.Int64) if task.limits.get("type") == "integer" else rising


def _destination(path: Path, hub: Path, date: str, model_id: str) -> Path:
    name = f"{date}-{model_id}"
    if path.is_dir() or path.suffix.lower() not in (".csv", ".parquet", ".gz", ".tsv"):
        path = path / f"{name}.csv"
    elif re.match(r"\d{4}-\d\d-\d\d-", path.name) and path.name.partition(".")[0] != name:
        raise MarketmixError(f"This submission must be named {name}.csv, not {path.name}.")
    inputs = [model_folder(hub), hub / "target-data", hub / "hub-config"]
    is_own = path.resolve().parent == (model_folder(hub) / model_id).resolve()
    if not is_own and any(path.resolve().is_relative_to(each.resolve()) for each in inputs):
        raise MarketmixError(
            f"{path} is among the hub's input files. Write to {model_folder(hub) / model_id}, or "
            "outside the hub."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
