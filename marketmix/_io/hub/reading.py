"""`read_hub`: a hubverse hub's folder, as it is published.

`HubReader` reads the files once, for any number of targets. For each target it chooses the pool
(`models`), finds the rounds (`rounds`), collects their forecasts (`forecasts`), matches the target
data to them (`outcomes`) and works out when each outcome was known (`deadlines`).
"""

import datetime
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import attrs
import numpy as np
import polars as pl

from marketmix._arrays import Array
from marketmix._atomic import FilePath
from marketmix._contracts.durations import as_delay
from marketmix._contracts.labels import natural_key
from marketmix._contracts.schema import FIELDS, Names
from marketmix._data.forecasts import Forecasts
from marketmix._data.known import as_last_known
from marketmix._data.source import Source
from marketmix._errors import MarketmixError
from marketmix._io.cells.options import Options, matching
from marketmix._io.cells.table import some
from marketmix._io.hub.codes import positions_in
from marketmix._io.hub.config import Hub, dates_of
from marketmix._io.hub.deadlines import time_outcomes
from marketmix._io.hub.forecasts import ModelForecasts, collect_forecasts
from marketmix._io.hub.model_output import ModelOutput, model_files, read_output
from marketmix._io.hub.models import Models
from marketmix._io.hub.outcomes import find_outcomes
from marketmix._io.hub.rounds import LABELS, ROWS, TARGET_DATE, TIME, NoForecastsError, find_rounds
from marketmix._io.hub.target_data import TargetData
from marketmix._io.hub.targets import POINT_TYPES, USUAL_TYPES, Target, chosen_targets
from marketmix._io.hub.tasks import NOT_APPLICABLE, ROUND
from marketmix._io.tables.account import gaps_in
from marketmix._io.tables.pool import Pool

ROUND_ID = "round_id"  # kept beside the task ids, where none of them holds it
_ALSO_FOR_HUBS = "series horizon delay keep encoding experts exclude benchmark"
_TABLE_OPTIONS = ("as_of", *(name for name in FIELDS if name not in _ALSO_FOR_HUBS.split()))


def read_hub(
    folder: FilePath,
    *,
    target: str | None = None,
    output_type: str | None = None,
    horizon: str | int | Iterable[int] | None = None,
    reference_date: Any = None,
    model_id: str | None = None,
    truth: FilePath | Iterable[FilePath] | None = None,
    delay: Any = None,
    experts: Names = None,
    exclude: Names = None,
    benchmark: Names = None,
    designated: bool = False,
    hub_team: Names = None,
    series: Names = None,
    keep: Names = None,
    partial: bool = False,
    encoding: str | None = None,
) -> Forecasts:
    """Read one target of a hubverse hub, with a round for each date and task.

    A round's location is its `unit`, and its horizon its `horizon`. The result's `observed` holds
    the latest figures. Where the target data have `as_of`, `replay` and `compare` learn from each
    figure as it stood at each deadline.

    Parameters
    ----------
    folder
        The hub, which holds hub-config and model-output.
    target, output_type
        Which target to read, and "pmf", "quantile", "mean", "median", "cdf" or "sample". The
        default is the only one that fits. A cdf is read as the probabilities of the intervals
        between its thresholds.
    horizon
        The horizons to read. The default is all from 0 up, and any that the hub requires.
    reference_date
        The last round to read, as YYYY-MM-DD or by its id.
    model_id
        The model that will be written, which is never pooled.
    truth
        A file of outcomes, or several, if they are not where the hubverse keeps them.
    delay
        How long after its target date a figure comes: a duration such as "10d", or a number of
        the hub's rounds. The default is what `as_of` says, or else a week.
    experts, exclude, benchmark
        Who alone is pooled, who is left out, and who is scored but not pooled: names or patterns.
        By default the hub's own models stay out of the pool, and its ensemble is the benchmark.
    designated
        Pool only the models that their teams have designated for the hub's ensemble.
    hub_team
        The team that runs the hub, if the metadata and admin.json do not show it.
    series
        The task columns each of whose values has a learner of its own.
    keep
        Task columns that the hub must have. All of them are in the result's `kept`.
    partial
        Whether the names given for `experts`, `exclude` and `benchmark` may be missing.
    encoding
        The encoding of the hub's files.

    Examples
    --------
    >>> import tempfile
    >>> import marketmix as mm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     forecasts = mm.read_hub(mm.demo_hub(folder), target="admissions", horizon=[0, 1])
    >>> forecasts
    Forecasts(120 rounds, 3 experts, 5 quantiles)
    >>> forecasts.experts, list(forecasts.benchmarks)
    (('ash-seir', 'elm-arima', 'oak-trees'), ['Demo-ensemble'])
    """
    given = {name: value for name, value in locals().items() if name != "folder"}
    return read_folder(folder, Options.of(given))


def read_folder(folder: FilePath, options: Options) -> Forecasts:
    """`read_hub`, with its options already checked."""
    reader = HubReader(folder, options, is_single=True)
    return reader.read(reader.targets[0]).forecasts


@attrs.frozen(eq=False)
class HubSource(Source):
    """The target and output type that were read, under which a combination is submitted.

    `parts` are the levels, categories or thresholds, as tasks.json spells them.
    """

    target: str
    output_type: str
    parts: list[str]
    has_whole_outcomes: bool
    encoding: str | None

    @staticmethod
    def of(forecasts: Forecasts) -> "HubSource":
        if not isinstance(source := forecasts._source, HubSource):
            raise MarketmixError("These forecasts were not read from a hub.")
        return source


class TargetForecasts(NamedTuple):
    """One target's forecasts, with what the weekly job needs to know of their last round.

    `why_no_outcomes` is a message if outcomes should have come by its deadline and none had.
    `is_dated` is false for a target such as a season's peak, from which nothing can be learnt.
    `turnout` counts the pooled models in the round before the last, and in the last.
    """

    target: Target
    forecasts: Forecasts
    round_id: str
    date: datetime.date
    why_no_outcomes: str | None
    is_dated: bool
    turnout: tuple[int, int]


class HubReader:
    """A hub whose files are read once.

    `targets` are those that the options select, but for the `extras`: samples and cdfs, which are
    read only if nothing else fits.
    """

    def __init__(self, folder: FilePath, options: Options, is_single: bool) -> None:
        options.refuse(_TABLE_OPTIONS, "a hub, which describes itself")
        self.hub, self.options = Hub.at(folder), options
        targets = chosen_targets(self.hub, options)
        usual = [each for each in targets if each.output_type in USUAL_TYPES] or targets
        self._target_data = TargetData(self.hub, options, usual)
        self._files = model_files(self.hub, options)
        self._models = Models(self.hub, sorted(self._files, key=natural_key), options)
        self.targets = [self._only(usual)] if is_single else usual
        self.extras = [each for each in targets if each not in usual]

    def _only(self, targets: list[Target]) -> Target:
        """The one target that fits. Distributions are preferred, and then targets with outcomes."""
        likely = [each for each in targets if each.output_type not in POINT_TYPES] or targets
        if len(likely) > 1:
            likely = [each for each in likely if self._target_data.figures_of(each, [])] or likely
        if len(likely) > 1:
            raise MarketmixError(
                f"This hub has {some(list(map(str, likely)))}. Choose with --target or "
                "--output-type."
            )
        return likely[0]

    def rounds_after(self, date: datetime.date) -> list[str]:
        """The hub's later rounds for which some model has a file, in order."""
        dates = dates_of(path for paths in self._files.values() for path in paths)
        return [each for each in dates if each > str(date) and each in self.hub.round_ids]

    def read(self, target: Target) -> TargetForecasts:
        """One target's forecasts and outcomes. It can be read only once."""
        notes, outcome_notes = [*self._models.notes], list[str]()
        pool = self._models.pool(target, notes)
        rounds, found = self._forecasts(target, pool, notes)
        outcomes = find_outcomes(self._target_data, target, rounds, found.parts, outcome_notes)
        delay = as_delay(self.options.delay)
        timed = time_outcomes(rounds, target, outcomes, delay)
        if outcomes.source:
            outcome_notes.append(timed.note)
        turnout = _turnout(found, rounds[TIME].to_numpy(), len(pool.experts))
        pooled, parts = _experts_and_benchmarks(found, pool, len(rounds), notes), found.parts
        del found  # so that only two copies of the values are ever held
        forecasts = Forecasts.from_rows(
            observed=timed.observed,
            time=timed.time,
            resolved=timed.resolved,
            **pooled,
            **self._round_labels(rounds, target),
        )
        summary = (
            f"Read the hub's {target.output_type} target {target.name}: {forecasts.summary()}."
        )
        source = HubSource(
            target.name,
            target.output_type,
            parts,
            outcomes.are_whole,
            self.options.encoding,
            fixed_delay=delay or 0,
        )
        forecasts = forecasts._with(
            notes=(summary, *gaps_in(forecasts), *notes, *outcome_notes),
            _revisions=timed.revisions,
            _source=source,
        )
        why_no_outcomes = None
        if timed.are_expected and np.isnan(as_last_known(forecasts).observed).all():
            late = f"No outcome of {target} had come by the deadline for {rounds[ROUND][-1]}."
            why_no_outcomes = " ".join([late, *outcome_notes] if outcomes.source else outcome_notes)
        return TargetForecasts(
            target,
            forecasts,
            round_id=rounds[ROUND][-1],
            date=rounds[TIME][-1],
            why_no_outcomes=why_no_outcomes,
            is_dated=rounds[TARGET_DATE].count() > 0,
            turnout=turnout,
        )

    @functools.cached_property
    def _outputs(self) -> dict[Target, ModelOutput]:
        pools = [self._models.pool(target, []) for target in self.targets]
        names = {name for pool in pools for name in pool.names}
        files = {name: paths for name, paths in self._files.items() if name in names}
        groups = [target.tasks for target in self.targets]
        outputs = read_output(self.hub, files, groups, self.options.encoding)
        return dict(zip(self.targets, outputs, strict=True))

    def _forecasts(
        self, target: Target, pool: Pool, notes: list[str]
    ) -> tuple[pl.DataFrame, ModelForecasts]:
        """The rounds in which the pool has a valid forecast, up to the one asked for."""
        output, last = self._outputs.pop(target), self.options.reference_date
        faults = [*output.notes]

        def no_valid_forecast() -> NoForecastsError:
            message = f"No model in the pool has a valid forecast of {target}."
            return NoForecastsError(" ".join([message, *faults]))

        rounds = find_rounds(output.labels, target, self.options, faults)
        if last is not None and last in rounds[ROUND]:
            until = pl.col(TIME).filter(pl.col(ROUND) == last).max()
            rounds = rounds.filter((pl.col(TIME) < until) | (pl.col(ROUND) == last))
        if not len(rounds) or not pool.experts:
            raise no_valid_forecast()

        def name_of(at: int) -> str:
            return str(_round_names(rounds[int(at)], target)[0])

        found = collect_forecasts(self.hub, output, target, rounds, pool.names, name_of, faults)
        has_expert = np.zeros(len(rounds), bool)
        has_expert[found.rounds[found.models < len(pool.experts)]] = True
        rounds = rounds.filter(has_expert)
        if not len(rounds):
            raise no_valid_forecast()
        if last not in (None, rounds[ROUND][-1]):
            raise NoForecastsError(
                f"No model in the pool has forecast {target} for {last}. "
                f"The latest reference date before it is {rounds[ROUND][-1]}."
            )
        notes += faults
        return rounds.drop(LABELS, ROWS), found.in_rounds(has_expert)

    def _round_labels(self, rounds: pl.DataFrame, target: Target) -> dict[str, Any]:
        """What `Forecasts` is told of each round, besides its timing."""
        kept = {name: _as_objects(rounds[name]) for name in target.columns}
        if not all(task.round_column for task in target.tasks):
            kept[ROUND_ID] = _as_objects(rounds[ROUND])
        matching("task column", self.options.keep, list(kept))
        details: dict[str, Any] = {"rounds": _round_names(rounds, target), "kept": kept}
        if self.options.series:
            series = matching("task column", self.options.series, target.columns)
            details["series"] = _joined(rounds.select(series).fill_null(NOT_APPLICABLE))
        if "location" in kept and rounds["location"].count():
            details["unit"] = kept["location"]
        if "horizon" in kept and rounds["horizon"].count():
            steps = rounds["horizon"].cast(pl.Int64, strict=False)
            details["horizon"] = kept["horizon"] if steps.has_nulls() else steps.to_numpy()
        return details


def _turnout(found: ModelForecasts, times: Array, experts: int) -> tuple[int, int]:
    """How many of the pool forecast at the time before the last, and how many at the last."""
    last = np.searchsorted(times, times[-1])
    previous = np.searchsorted(times, times[max(last - 1, 0)])
    _, before, now = np.split(found.models, np.searchsorted(found.rounds, [previous, last]))
    return len(np.unique(before[before < experts])), len(np.unique(now[now < experts]))


def _round_names(rounds: pl.DataFrame, target: Target) -> Array:
    """Each round's id and the task ids that vary. A saved state knows its rounds by these."""
    fixed = {name for name, values in target.keys.items() if len(values) == 1}
    fixed |= {task.round_column for task in target.tasks if task.round_column}
    return _joined(rounds.select(ROUND, *(name for name in target.columns if name not in fixed)))


def _as_objects(labels: pl.Series) -> Array:
    """The labels as an array, in which those that are equal share one string."""
    distinct = labels.unique()
    return np.asarray(distinct.to_numpy()[positions_in(labels, distinct)])


def _joined(columns: pl.DataFrame) -> Array:
    joined = pl.concat_str(columns.columns, separator=" ", ignore_nulls=True)
    return columns.select(joined).to_series().to_numpy()


def _experts_and_benchmarks(
    found: ModelForecasts, pool: Pool, count: int, notes: list[str]
) -> dict[str, Any]:
    """The pool's forecasts and the benchmarks', as `Forecasts.from_rows` takes them."""
    is_present = np.bincount(found.models, minlength=len(pool.names)) > 0
    present = [name for name, is_there in zip(pool.names, is_present, strict=True) if is_there]
    benchmarks = {}
    for name in (name for name in pool.benchmarks if name in present):
        own = found.models == pool.names.index(name)
        benchmarks[name] = np.full((count, found.space.width), np.nan)
        benchmarks[name][found.rounds[own]] = found.values[own]
    if benchmarks:
        notes.append(f"Scored but did not pool {some(list(benchmarks))}.")
    if silent := [name for name in pool.experts if name not in present]:
        notes.append(f"Found no forecast of this target by {some(silent)}.")
    pooled = found.models < len(pool.experts) if benchmarks else slice(None)
    return {
        "round_ids": found.rounds[pooled],
        "expert_ids": (np.cumsum(is_present) - 1)[found.models[pooled]],
        "values": found.values[pooled],
        "experts": [name for name in pool.experts if name in present],
        "space": found.space,
        "benchmarks": benchmarks,
    }
