"""The models' rows for one target, collected into valid forecasts at one set of levels."""

import itertools
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.space import Space
from marketmix._data.validation import unsound_rows
from marketmix._io.cells.table import some
from marketmix._io.hub.config import Hub
from marketmix._io.hub.model_output import ModelOutput
from marketmix._io.hub.rounds import LABELS, TASK, NoForecastsError
from marketmix._io.hub.targets import POINT_TYPES, Target
from marketmix._io.hub.tasks import Task, normalised
from marketmix._io.tables.faults import Faults
from marketmix._report.text import counted


class ModelForecasts(NamedTuple):
    """A row of `values` for each forecast, in order of round and then of model."""

    space: Space
    rounds: Integers
    models: Integers
    values: Floats

    def in_rounds(self, is_kept: Array) -> "ModelForecasts":
        """The forecasts in the rounds that a mask keeps, which are numbered afresh."""
        if is_kept.all():
            return self
        rows = is_kept[self.rounds]
        rounds = (np.cumsum(is_kept) - 1)[self.rounds[rows]]
        return ModelForecasts(self.space, rounds, self.models[rows], self.values[rows])


def collect_forecasts(
    hub: Hub,
    output: ModelOutput,
    target: Target,
    rounds: pl.DataFrame,
    models: list[str],
    name_of: Callable[[int], str],
    notes: list[str],
) -> ModelForecasts:
    """These models' forecasts in these rounds. A faulty one is mended or absent."""
    cells, run_forecasts = _forecasts_of_runs(output, rounds, models)
    forecast_rounds, forecast_models = np.divmod(cells, len(models))

    def locate(forecast: int) -> str:
        model = models[forecast_models[forecast]]
        return f"Round {name_of(forecast_rounds[forecast])!r}, expert {model!r}"

    space, labels = _space(hub, output, target, rounds, run_forecasts < len(cells))
    other_levels = _other_levels(target, rounds, labels)
    labels = list(dict.fromkeys([*labels, *itertools.chain(*other_levels.values())]))
    shape = len(cells), max(space.width, len(labels))
    values, conflicting = _tabulate(
        output, run_forecasts, _columns(hub, target, labels), shape, target.output_type == "pmf"
    )
    if len(conflicting):
        values[conflicting] = np.nan
        notes.append(
            f"Counted as absent {counted(len(conflicting), 'forecast')} given twice with different "
            f"values. The first is {locate(conflicting[0])}."
        )
    if other_levels:
        tasks = rounds[TASK].to_numpy()[forecast_rounds]
        _interpolate_levels(values, labels, space.width, other_levels, target, tasks, notes)
    values = np.ascontiguousarray(values[:, : space.width])
    if not unsound_rows(values, space):
        return ModelForecasts(space, forecast_rounds, forecast_models, values)
    values = Faults(locate, lambda _: space, notes, may_be_misread=False).mended(values, None)
    is_given = ~np.isnan(values[:, 0])
    return ModelForecasts(
        space, forecast_rounds[is_given], forecast_models[is_given], values[is_given]
    )


def _forecasts_of_runs(
    output: ModelOutput, rounds: pl.DataFrame, models: list[str]
) -> tuple[Integers, Integers]:
    """Each forecast's cell in a rounds-by-models table, and the forecast that each run is part of.

    A run of another round or model is given the position after the last forecast.
    """
    label_rounds = np.full(len(output.labels), -1)
    spellings = rounds[LABELS].list.len().to_numpy().astype(int)
    label_rounds[rounds[LABELS].explode().to_numpy()] = np.repeat(np.arange(len(rounds)), spellings)
    positions = np.array([models.index(name) if name in models else -1 for name in output.models])
    run_rounds, run_models = label_rounds[output.run_labels], positions[output.run_models]
    spare_cell = len(rounds) * len(models)
    is_wanted = (run_rounds >= 0) & (run_models >= 0)
    run_cells = np.where(is_wanted, run_rounds * len(models) + run_models, spare_cell)
    is_filled = np.zeros(spare_cell + 1, bool)
    is_filled[run_cells] = is_filled[spare_cell] = True
    return np.flatnonzero(is_filled[:-1]), (np.cumsum(is_filled) - 1)[run_cells]


def _tabulate(
    output: ModelOutput,
    run_forecasts: Integers,
    columns: Array,
    shape: tuple[int, int],
    is_pmf: bool,
) -> tuple[Floats, Integers]:
    """The values with a row for each forecast, and the forecasts that give two for one column."""
    # Values that are not wanted go to a spare row or a spare column, which saves filtering.
    count, width = shape
    table = np.full((count + 1, width + 1), np.nan)
    places = np.repeat(run_forecasts * (width + 1), output.run_sizes)
    places += columns[output.parts]
    table.reshape(-1)[places] = output.values
    values = table[:count, :width]
    times_given = np.bincount(places, minlength=table.size).reshape(table.shape)[:count, :width]
    if is_pmf:  # as in tables, a category without a row has no chance
        values[(times_given == 0) & times_given.any(axis=1, keepdims=True)] = 0
    if times_given.max(initial=0) <= 1:
        return values, np.empty(0, np.int64)
    was_overwritten = np.abs(table.reshape(-1)[places] - output.values) > 0
    forecasts, parts = np.divmod(places[was_overwritten], width + 1)
    return values, np.unique(forecasts[(forecasts < count) & (parts < width)])


def _space(
    hub: Hub, output: ModelOutput, target: Target, rounds: pl.DataFrame, is_wanted: Array
) -> tuple[Space, list[str]]:
    """The kind of forecast, and the `output_type_id` of each of its columns."""
    if target.output_type in POINT_TYPES:
        return Space(), []
    if target.output_type == "pmf":
        if len(target.outcomes) < 2:
            raise NoForecastsError(f"In tasks.json, {target} has fewer than two categories.")
        return Space.of(target.outcomes), target.outcomes
    task = target.tasks[rounds[TASK][-1]]
    if not (labels := task.levels):
        raise NoForecastsError(f"In tasks.json, {target} does not list its quantile levels.")
    if not all(0 < float(each) < 1 for each in labels):
        raise NoForecastsError(f"{target} requires the level 0 or 1, which cannot be combined.")
    if not task.parts.required:  # if a level that few give were needed, the rest would be absent
        given = output.parts[np.repeat(is_wanted, output.run_sizes)]
        uses = np.bincount(given, minlength=len(hub.parts))[list(map(hub.parts.index, labels))]
        usual = [each for each, used in zip(labels, uses, strict=True) if used > uses.max() / 2]
        labels = usual or labels
    return Space.of(quantiles=map(float, labels)), labels


def _columns(hub: Hub, target: Target, labels: list[str]) -> Array:
    """The column for each of `hub.parts`, and then for a row whose id is not among them."""
    if target.output_type in POINT_TYPES:
        return np.zeros(len(hub.parts) + 1, np.int32)
    spelling = str if target.output_type == "pmf" else normalised
    columns = {spelling(label): column for column, label in enumerate(labels)}
    found = [columns.get(spelling(part), len(labels)) for part in hub.parts]
    return np.array([*found, len(labels)], np.int32)


def _other_levels(target: Target, rounds: pl.DataFrame, wanted: list[str]) -> dict[int, list[str]]:
    """The levels of each task that did not ask for all that are wanted, by its position."""
    if target.output_type != "quantile":
        return {}
    other_levels = {}
    for index in rounds[TASK].unique().sort():
        task = target.tasks[index]
        own = [each for each in task.levels if 0 < float(each) < 1]
        own = own if task.parts.required else [each for each in own if each in wanted]
        if len(own) > 1 and not {*wanted} <= {*own}:
            other_levels[index] = own
    return other_levels


def _interpolate_levels(
    values: Floats,
    labels: list[str],
    width: int,
    other_levels: dict[int, list[str]],
    target: Target,
    tasks: Array,
    notes: list[str],
) -> None:
    """Fill in the first `width` levels, where a forecast lacks one that it was not asked for."""
    count, added = 0, set[str]()
    for index, own in other_levels.items():
        lacking = [each for each in labels[:width] if each not in own]
        rows = np.flatnonzero(tasks == index)[:, None]
        given, sought = ([*map(labels.index, each)] for each in (own, lacking))
        found = _interpolated(
            values[rows, given], [*map(float, own)], [*map(float, lacking)], target.tasks[index]
        )
        is_filled = np.isnan(values[rows, sought]) & ~np.isnan(found)
        values[rows, sought] = np.where(is_filled, found, values[rows, sought])
        count += int(is_filled.any(axis=1).sum())
        added.update(lacking[at] for at in np.flatnonzero(is_filled.any(axis=0)))
    if count:
        notes.append(
            f"Interpolated the level {some(sorted(added, key=float))} in "
            f"{counted(count, 'forecast')} from rounds that asked for other levels."
        )


def _interpolated(values: Floats, given: list[float], wanted: list[float], task: Task) -> Floats:
    """Quantiles at other levels, by straight lines against the normal distribution's quantiles.

    That is exact for a normal forecast, and gives tails that a line against the level would not.
    """
    known, sought = (np.array([*map(NormalDist().inv_cdf, each)]) for each in (given, wanted))
    left = (np.searchsorted(known, sought) - 1).clip(0, len(known) - 2)
    along = (sought - known[left]) / (known[left + 1] - known[left])
    rising = np.sort(values, axis=1)
    with np.errstate(invalid="ignore", over="ignore"):  # a faulty forecast is dropped later
        found = rising[:, left] + along * (rising[:, left + 1] - rising[:, left])
    found[np.isnan(values).any(axis=1)] = np.nan
    low, high = task.limits.get("minimum", -np.inf), task.limits.get("maximum", np.inf)
    return np.asarray(found.clip(low, high))
