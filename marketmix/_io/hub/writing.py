"""`write_hub`: a combined forecast as one model's submission to a hubverse hub.

A `Submission` turns the latest predictions into rows of text, draws any samples (`trajectories`),
adds them to the rows that the file already has, and checks the whole before anything is written.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from marketmix._arrays import Floats
from marketmix._atomic import FilePath, is_stream, replacing
from marketmix._data.forecasts import Forecasts
from marketmix._engine.run import Run
from marketmix._errors import MarketmixError
from marketmix._io.cells.table import some
from marketmix._io.hub import metadata
from marketmix._io.hub.config import Hub
from marketmix._io.hub.formats import FORMATS, allowed_formats, read_text, write_text
from marketmix._io.hub.metadata import DEFAULT_MODEL
from marketmix._io.hub.model_output import OUTPUT_COLUMNS
from marketmix._io.hub.reading import ROUND_ID, HubSource
from marketmix._io.hub.requirements import (
    complete_rows,
    incomplete_row_warnings,
    missing_target_warnings,
)
from marketmix._io.hub.tasks import DATE, IS_SAMPLE, ROUND, Task, spelt_as
from marketmix._io.hub.trajectories import draw_samples, weighted_tasks
from marketmix._io.tables.tidy import by_round
from marketmix._live.combined import Combined
from marketmix._report.text import counted, printable

_FILE_SUFFIXES = (*FORMATS, "gz", "tsv", "txt", "xlsx")


def write_hub(
    path: FilePath,
    forecasts: Forecasts,
    predictions: ArrayLike | Run | Combined,
    *,
    hub: FilePath,
    model_id: str | None = None,
) -> str:
    """Write the predictions for the latest round as `<round>-<team>-<model>.csv`, or `.parquet`.

    The file keeps its rows for other targets, output types and horizons, so one call for each
    target makes a whole submission. A warning comes first if the hub requires more than the file
    will hold. A model that has no metadata gets a file to fill in.

    Parameters
    ----------
    path
        A folder, which is made if need be, or the file itself; "-" prints CSV.
    forecasts
        What `read_hub(hub)` returned.
    predictions
        What `replay` or `Stream.feed` returned for them, or a row for each of their rounds. Samples
        need the former: what is written is then the models' own trajectories, mixed by the rule's
        weights, and not the rule's predictions.
    hub
        The hub's folder, whose hub-config says what a submission must hold.
    model_id
        The name to submit under, as team-model. The default is marketmix-combined.

    Returns
    -------
    str
        Where the submission went.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import marketmix as mm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     hub = mm.demo_hub(Path(folder, "hub"))
    ...     for target in ("admissions", "visits"):
    ...         forecasts = mm.read_hub(hub, target=target, model_id="my-mix")
    ...         predictions = mm.replay(forecasts).predictions
    ...         path = mm.write_hub(folder, forecasts, predictions, hub=hub, model_id="my-mix")
    ...     Path(path).name, len(Path(path).read_text().splitlines())
    ('2026-02-14-my-mix.csv', 91)
    """
    combinations = [(forecasts, predictions)]
    submission = Submission.of(Hub.at(hub), model_id or DEFAULT_MODEL, path, combinations)
    for warning in submission.warnings:
        warnings.warn(printable(warning), stacklevel=2)
    return submission.write()[0]


def _latest_rows(
    hub: Hub, forecasts: Forecasts, result: ArrayLike | Run | Combined
) -> pl.DataFrame:
    """The predictions for the latest of the hub's rounds, with a column for every task id.

    Samples have a row for each task and model instead, with its weight.
    """
    source = HubSource.of(forecasts)
    assert forecasts.time is not None
    run = result if isinstance(result, Run | Combined) else None
    if source.output_type == "sample" and run is None:
        raise MarketmixError(
            "A hub's samples are whole trajectories, which are drawn from the models by the rule's "
            "weights. Give the run itself, and not its predictions."
        )
    values = by_round(
        forecasts, result.predictions if isinstance(result, Run | Combined) else result
    )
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
        output_type_id=pl.lit(None, pl.String),
        value=pl.lit(None, pl.String),
    )
    round_id = labels[ROUND][int(np.argsort(forecasts.time, kind="stable")[-1])]
    is_pending = (labels[ROUND] == round_id).fill_null(False).to_numpy() & np.isfinite(values).all(
        1
    )
    if round_id and not is_pending.any():
        raise MarketmixError(f"There is no combined forecast for {round_id}.")
    parts = []
    for task in tasks:
        chosen = is_pending & labels.select(task.admits()).to_series().to_numpy()
        if chosen.any() and run is not None and task.output_type == "sample":
            parts.append(weighted_tasks(labels, chosen, run))
        elif chosen.any():
            parts.append(_rows_of_task(labels.filter(chosen), values[chosen], forecasts, task))
        is_pending = is_pending & ~chosen
    if not parts:
        raise MarketmixError(f"These forecasts fit no task in the tasks.json of {hub.folder}.")
    return pl.concat(parts)


def _rows_of_task(
    labels: pl.DataFrame, values: Floats, forecasts: Forecasts, task: Task
) -> pl.DataFrame:
    source = HubSource.of(forecasts)
    parts = spelt_as(pl.Series(source.parts or [None], dtype=pl.String), task.parts.allowed)
    if task.output_type == "cdf":
        values = values.clip(0).cumsum(axis=1)
        values = values[:, :-1] / np.where(values[:, -1:] > 0, values[:, -1:], 1)
    if source.parts:
        is_allowed = parts.is_in(task.parts.allowed)  # the categories may differ by round
        parts, values = parts.filter(is_allowed), values[:, is_allowed.to_numpy()]
    if task.share_column and task.output_type == "mean":
        values = _summing_to_one(labels.drop(task.share_column, "value"), values)
    return labels[np.repeat(np.arange(len(labels)), len(parts))].with_columns(
        output_type_id=pl.concat([parts] * len(labels)),
        value=_within_limits(values, task, source.has_whole_outcomes),
    )


def _summing_to_one(wholes: pl.DataFrame, values: Floats) -> Floats:
    """Scale the shares of each whole to sum to 1, since each was combined on its own."""
    share = pl.col("value")
    scaled = (share / share.sum()).fill_nan(1 / pl.len()).over(wholes.columns)
    shares = wholes.with_columns(value=pl.Series(values[:, 0].clip(0))).select(scaled)
    return shares.to_numpy()


def _within_limits(values: Floats, task: Task, are_whole: bool) -> pl.Series:
    """Values as text, in order and within the hub's limits, which negative weights may break."""
    low, high = task.bounds
    if task.output_type == "pmf":
        values = values.clip(max(low, 0), high)
        values[~values.any(axis=1)] = 1
        return pl.Series((values / values.sum(axis=1, keepdims=True)).ravel()).cast(pl.String)
    rising = np.sort(values, axis=1).ravel()
    are_whole &= task.output_type not in ("mean", "cdf")  # those of a count are not counts
    if not are_whole and task.limits.get("type") != "integer":
        return pl.Series(rising.clip(low, high)).cast(pl.String)
    return pl.Series([f"{each:z.0f}" for each in rising.round().clip(np.ceil(low), np.floor(high))])


@attrs.frozen(eq=False)
class Submission:
    """One model's file for one round.

    `path` is None for standard output. `kept` counts the rows that the file already had.
    """

    hub: Hub
    model_id: str
    round_id: str
    path: Path | None
    rows: pl.DataFrame
    kept: int
    warnings: list[str]

    @classmethod
    def of(
        cls,
        hub: Hub,
        model_id: str,
        out: FilePath,
        combinations: Sequence[tuple[Forecasts, ArrayLike | Run | Combined]],
    ) -> "Submission":
        """The new rows, beside those of other targets and horizons that the file already has."""
        latest = pl.concat((_latest_rows(hub, *each) for each in combinations), how="diagonal")
        metadata.check_model_id(hub, model_id)
        round_id = latest[ROUND][0]
        tasks, warnings = hub.tasks_of(round_id), list[str]()
        path = None if out == "-" else _destination(Path(out), hub, round_id, model_id)
        new = latest.select(ROUND, *hub.labels, *OUTPUT_COLUMNS)
        earlier = _earlier_rows(hub, path, new, tasks)
        # New samples replace the old even in a task for which no trajectory turns out to be whole.
        weighted = latest.filter(IS_SAMPLE)
        others = _not_replaced(earlier, weighted, tasks)
        if len(weighted):
            encoding = HubSource.of(combinations[0][0]).encoding
            drawn = draw_samples(hub, weighted, others, encoding, warnings)
            new = pl.concat([new.filter(~IS_SAMPLE), drawn])

        def kept_beside(rows: pl.DataFrame) -> pl.DataFrame:
            return _not_replaced(
                others if "sample" in rows["output_type"] else earlier, rows, tasks
            )

        new = complete_rows(new, kept_beside(new), tasks, warnings)
        if not len(new):
            raise MarketmixError(warnings[-1])
        old = kept_beside(new)
        rows = pl.concat([old, new])
        warnings += missing_target_warnings(rows, tasks) + incomplete_row_warnings(old, new, tasks)
        columns = dict.fromkeys(name for task in tasks for name in task.ids)
        rows = rows.select(*columns, *OUTPUT_COLUMNS)
        return cls(hub, model_id, round_id, path, rows, len(old), warnings)

    def write(self) -> tuple[str, list[str]]:
        """Write the file, and metadata if the model has none. Say where, and what else was done."""
        template = self._template_path()
        text = metadata.template(self.hub, self.model_id) if template else ""
        where, notes = write_text(self.hub, self.rows, self.path), []
        if self.kept:
            notes.append(f"Kept {counted(self.kept, 'other row')} that the file already had.")
        if template:
            template.parent.mkdir(exist_ok=True)
            with replacing(template) as temporary:
                temporary.write_text(text, encoding="utf-8")
            is_placed = template.parent.name == metadata.FOLDER
            move = "" if is_placed else f", and move it to the hub's {metadata.FOLDER} folder"
            notes.append(f"The model had no metadata. Fill in {template}{move}.")
        return where, notes

    def _template_path(self) -> Path | None:
        """Where to write metadata, if there are none: in the submission's hub, or beside it."""
        if self.path is None or is_stream(self.path):
            return None
        folder, own = self.path.parent, self.hub.folder / metadata.FOLDER
        if folder.resolve().parent == self.hub.model_folder.resolve():
            folder = own
        elif folder.parent.name == "model-output":
            folder = folder.parent.parent / metadata.FOLDER
        if any(metadata.metadata_file(each, self.model_id) for each in (own, folder)):
            return None
        return folder / f"{self.model_id}.yml"


def _destination(path: Path, hub: Hub, round_id: str, model_id: str) -> Path:
    """The file to write, given a file or a folder. One that the hub would not take is refused."""
    if is_stream(path):
        return path
    name, formats = f"{round_id}-{model_id}", allowed_formats(hub, round_id)
    suffix = path.suffix.lower().removeprefix(".")
    is_folder = path.is_dir() or suffix not in _FILE_SUFFIXES
    folder = path if is_folder else path.parent
    # A hub takes one file for each round, whatever its format.
    files = sorted(each for each in folder.glob(f"{name}.*") if each.suffix[1:] in FORMATS)
    if is_folder:
        path = files[0] if files else path / f"{name}.{formats[0]}"
    inputs = [hub.model_folder, hub.folder / "target-data", hub.folder / "hub-config"]
    is_own = path.resolve().parent == (hub.model_folder / model_id).resolve()
    if not is_own and any(path.resolve().is_relative_to(each.resolve()) for each in inputs):
        raise MarketmixError(
            f"{path} is among the hub's input files. Write to {hub.model_folder / model_id}, or "
            "outside the hub."
        )
    if path.suffix.lower()[1:] not in formats:
        raise MarketmixError(f"The hub takes only {some(formats)} files, so not {path}.")
    is_named = path.name.partition(".")[0] == name
    if not is_named and (is_own or DATE.match(path.name)):
        raise MarketmixError(f"This submission must be named {name}{path.suffix}, not {path.name}.")
    if is_named and (others := [each for each in files if each.name != path.name]):
        raise MarketmixError(
            f"The hub takes one file for each round, and there is already {others[0]}. Write to "
            "that, or move it away."
        )
    return path


def _earlier_rows(
    hub: Hub, path: Path | None, new: pl.DataFrame, tasks: list[Task]
) -> pl.DataFrame:
    """This round's rows in the file that is about to be replaced, in the new rows' columns."""
    if path is None or is_stream(path) or not path.is_file() or not path.stat().st_size:
        return new.clear()
    rows = read_text(hub, path)
    if not {*OUTPUT_COLUMNS} <= {*rows.columns} <= {*new.columns}:
        raise MarketmixError(
            f"{path} does not have the columns of a submission, so its rows would be lost. Move "
            "it away first."
        )
    rows = pl.concat([new.clear(), rows], how="diagonal")
    rows = rows.with_columns(pl.lit(new[ROUND][0]).alias(ROUND))
    if (column := tasks[0].round_column) is None:
        return rows
    is_of_a_round = rows.drop_nulls("value")[column].is_in(hub.round_ids).fill_null(False)
    if not is_of_a_round.all():
        raise MarketmixError(
            f"{path} has rows whose {column} is no round of the hub, so they would be lost. Spell "
            "it as tasks.json does, or move the file away."
        )
    return rows.filter(pl.col(column) == pl.col(ROUND))


def _not_replaced(earlier: pl.DataFrame, new: pl.DataFrame, tasks: list[Task]) -> pl.DataFrame:
    """The earlier rows of any target, output type and horizon that has no new rows."""
    for task in tasks:
        if len(own := new.filter(task.admits())):
            is_replaced = task.is_of_target()
            if "horizon" in task.ids:
                horizons = own["horizon"].fill_null("").unique().to_list()
                is_replaced &= pl.col("horizon").fill_null("").is_in(horizons)
            earlier = earlier.filter(~is_replaced)
    return earlier
