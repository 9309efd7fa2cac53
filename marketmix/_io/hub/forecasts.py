"""The models' rows for one target, collected into valid forecasts of one width."""

import itertools
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.space import Bins, Medians, Space, Trajectories
from marketmix._data.samples import as_draws
from marketmix._data.validation import unsound_rows
from marketmix._io.cells.table import some
from marketmix._io.hub.config import Hub
from marketmix._io.hub.model_output import ModelOutput, Runs
from marketmix._io.hub.rounds import LABELS, TASK, NoForecastsError
from marketmix._io.hub.targets import POINT_TYPES, Target
from marketmix._io.hub.tasks import USUAL_MOST_SAMPLES, Task, normalised
from marketmix._io.tables.faults import Faults
from marketmix._report.text import counted

_Batches = list[tuple[Runs, Integers]]  # runs, and the forecast that each is part of
_BLOCK = 4096
_ROUNDING = 1e-6  # by which a cdf that was worked out in single precision may fall


class ModelForecasts(NamedTuple):
    """A row of `values` for each forecast, in order of round and then of model.

    `parts` are the levels, categories or thresholds that were read, as tasks.json spells them.
    """

    space: Space
    parts: list[str]
    rounds: Integers
    models: Integers
    values: Floats

    def in_rounds(self, is_kept: Array) -> "ModelForecasts":
        """The forecasts in the rounds that a mask keeps, which are numbered afresh."""
        if is_kept.all():
            return self
        rows = is_kept[self.rounds]
        rounds = (np.cumsum(is_kept) - 1)[self.rounds[rows]]
        return self._replace(rounds=rounds, models=self.models[rows], values=self.values[rows])


def collect_forecasts(
    hub: Hub,
    output: ModelOutput,
    target: Target,
    rounds: pl.DataFrame,
    models: list[str],
    name_of: Callable[[int], str],
    notes: list[str],
) -> ModelForecasts:
    """These models' forecasts in these rounds. A faulty one is mended or absent.

    The output's rows are used up.
    """
    cells, run_forecasts = _forecasts_of_runs(output, rounds, models)
    forecast_rounds, forecast_models = np.divmod(cells, len(models))

    def locate(forecast: int) -> str:
        model = models[forecast_models[forecast]]
        return f"Round {name_of(forecast_rounds[forecast])!r}, expert {model!r}"

    batches = list(zip(output.batches, run_forecasts, strict=True))
    task = target.tasks[rounds[TASK][-1]]
    parts = _parts(hub, target, task, batches, len(cells))
    other_levels = _other_levels(target, rounds, parts)
    labels = list(dict.fromkeys([*parts, *itertools.chain(*other_levels.values())]))
    columns: Callable[[Runs], Array]
    if target.output_type == "sample":
        width, columns = _most_draws(target, batches, len(cells), notes), _draw_columns
    else:
        width, columns = max(len(labels), 1), _part_columns(hub, target, labels)
    space = _space(target, parts, width)
    values, conflicting = _tabulate(
        batches, columns, (len(cells), width), target.output_type == "pmf"
    )
    batches.clear()
    output.batches.clear()  # they are as large as the values, which are yet to be copied
    if len(conflicting):
        values[conflicting] = np.nan
        notes.append(
            f"Counted as absent {counted(len(conflicting), 'forecast')} given twice with different "
            f"values. The first is {locate(conflicting[0])}."
        )
    if other_levels:
        tasks = rounds[TASK].to_numpy()[forecast_rounds]
        _interpolate_levels(values, labels, space.width, other_levels, target, tasks, notes)
    if target.output_type == "cdf":
        values = _between_thresholds(values)
    values, unsound = np.ascontiguousarray(values[:, : space.width]), list[int]()
    for start in range(0, len(values), _BLOCK):  # by blocks, since samples may fill the memory
        block = values[start : start + _BLOCK]
        if target.output_type == "sample":
            block[:] = as_draws(block)
        unsound += [start + row for row in unsound_rows(block, space)]
    if not unsound:
        return ModelForecasts(space, parts, forecast_rounds, forecast_models, values)
    faults = Faults(lambda at: locate(unsound[at]), lambda _: space, notes, may_be_misread=False)
    values[unsound] = faults.mended(values[unsound], None)
    is_given = ~np.isnan(values[:, 0])
    return ModelForecasts(
        space, parts, forecast_rounds[is_given], forecast_models[is_given], values[is_given]
    )


def _forecasts_of_runs(
    output: ModelOutput, rounds: pl.DataFrame, models: list[str]
) -> tuple[Integers, list[Integers]]:
    """Each forecast's cell in a rounds-by-models table, and the forecast that each run is part of.

    A run of another round or model is given the position after the last forecast.
    """
    label_rounds = np.full(len(output.labels), -1)
    spellings = rounds[LABELS].list.len().to_numpy().astype(int)
    label_rounds[rounds[LABELS].explode().to_numpy()] = np.repeat(np.arange(len(rounds)), spellings)
    positions = np.array([models.index(name) if name in models else -1 for name in output.models])
    spare_cell, run_cells = len(rounds) * len(models), []
    is_filled = np.zeros(spare_cell + 1, bool)
    for runs in output.batches:
        run_rounds, run_models = label_rounds[runs.labels], positions[runs.models]
        is_wanted = (run_rounds >= 0) & (run_models >= 0)
        run_cells.append(np.where(is_wanted, run_rounds * len(models) + run_models, spare_cell))
        is_filled[run_cells[-1]] = True
    is_filled[spare_cell] = True
    forecasts = np.cumsum(is_filled) - 1
    return np.flatnonzero(is_filled[:-1]), [forecasts[each] for each in run_cells]


def _tabulate(
    batches: _Batches, columns: Callable[[Runs], Array], shape: tuple[int, int], is_pmf: bool
) -> tuple[Floats, Integers]:
    """The values with a row for each forecast, and the forecasts that give two for one column."""
    count, width = shape
    table, conflicting = np.full(count * width, np.nan), [np.empty(0, np.int64)]
    is_given = np.zeros(table.size if is_pmf else 0, bool)
    for runs, forecasts in batches:
        own, places = columns(runs), np.repeat(forecasts * width, runs.sizes)
        is_wanted = (own < width) & (places < table.size)
        places, values = (places + own)[is_wanted], runs.values[is_wanted]
        before, table[places] = table[places], values
        with np.errstate(invalid="ignore"):  # an infinite value is a fault of another kind
            differs = (np.abs(before - values) > 0) | (np.abs(table[places] - values) > 0)
        conflicting.append(places[differs] // width)
        if is_pmf:
            is_given[places] = True
    table = table.reshape(shape)
    if is_pmf:  # as in tables, a category without a row has no chance
        is_given = is_given.reshape(shape)
        table[~is_given & is_given.any(axis=1, keepdims=True)] = 0
    return table, np.unique(np.concatenate(conflicting))


def _parts(hub: Hub, target: Target, task: Task, batches: _Batches, count: int) -> list[str]:
    """The `output_type_id` of each column that is read. `task` is the last round's."""
    if target.output_type in (*POINT_TYPES, "sample"):
        return []
    if target.output_type == "pmf":
        if len(target.outcomes) < 2:
            raise NoForecastsError(f"In tasks.json, {target} has fewer than two categories.")
        return target.outcomes
    if target.output_type == "cdf":
        if not (labels := task.parts.required or task.parts.allowed):
            raise NoForecastsError(f"In tasks.json, {target} does not list its thresholds.")
    elif not (labels := task.levels):
        raise NoForecastsError(f"In tasks.json, {target} does not list its quantile levels.")
    elif not all(0 < float(each) < 1 for each in labels):
        raise NoForecastsError(f"{target} requires the level 0 or 1, which cannot be combined.")
    if task.parts.required:
        return labels
    # If a level that few give were needed, the rest would be absent.
    uses = np.zeros(len(hub.parts) + 1, np.int64)
    for runs, forecasts in batches:
        uses += np.bincount(runs.parts[np.repeat(forecasts < count, runs.sizes)], None, len(uses))
    uses = uses[list(map(hub.parts.index, labels))]
    return [
        each for each, used in zip(labels, uses, strict=True) if used > uses.max() / 2
    ] or labels


def _space(target: Target, parts: list[str], width: int) -> Space:
    if target.output_type == "cdf":
        inner = [f"({low}, {high}]" for low, high in itertools.pairwise(parts)]
        return Bins((f"up to {parts[0]}", *inner, f"above {parts[-1]}"))
    if target.output_type == "sample":
        return Trajectories.of_size(width)
    if target.output_type == "median":
        return Medians()
    if target.output_type == "quantile":
        return Space.of(quantiles=map(float, parts))
    return Space.of(parts or None)


def _part_columns(hub: Hub, target: Target, labels: list[str]) -> Callable[[Runs], Array]:
    """A function that gives each row's column, which is past the end if its id is not a label."""
    if target.output_type in POINT_TYPES:
        return lambda runs: np.zeros(len(runs.parts), np.int32)
    spelling = str if target.output_type == "pmf" else normalised
    columns = {spelling(label): column for column, label in enumerate(labels)}
    found = [columns.get(spelling(part), len(labels)) for part in hub.parts]
    by_part = np.array([*found, len(labels)], np.int32)
    return lambda runs: by_part[runs.parts]


def _draw_columns(runs: Runs) -> Array:
    """Each sample's rank by id within its run, so that an id given twice has one column."""
    ranks = np.zeros(len(runs.parts), np.int32)
    np.cumsum(runs.parts[1:] != runs.parts[:-1], out=ranks[1:])
    return np.asarray(ranks - np.repeat(ranks[np.cumsum(runs.sizes) - runs.sizes], runs.sizes))


def _most_draws(target: Target, batches: _Batches, count: int, notes: list[str]) -> int:
    """The most draws that a forecast has, unless one has so many that the rest would not fit."""
    limit = max(USUAL_MOST_SAMPLES, *(task.sample_counts[1] for task in target.tasks))
    lasts = (_draw_columns(runs)[np.cumsum(runs.sizes) - 1][at < count] for runs, at in batches)
    most = 1 + max(int(each.max(initial=0)) for each in lasts)
    if most > limit:
        notes.append(f"Scored only {limit:,} draws of a forecast, though some have up to {most:,}.")
    return min(most, limit)


def _between_thresholds(cumulative: Floats) -> Floats:
    """The probabilities of the intervals, of which the first and the last are unbounded."""
    with np.errstate(invalid="ignore"):  # a faulty forecast is dropped later
        chances = np.diff(cumulative, prepend=0, append=1)
    return np.where((chances < 0) & (chances > -_ROUNDING), 0, chances)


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
    return np.asarray(found.clip(*task.bounds))
