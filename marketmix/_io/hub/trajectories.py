"""A submission's samples: whole trajectories, drawn from the models by the rule's weights.

The task ids in the hub's `compound_taskid_set` name a compound task, such as one place. The others
name the steps of its trajectories, such as the horizons. The hub's checks ask that all of a group
of tasks have the same steps, and that all of a file's compound tasks have as many samples.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats, Integers
from marketmix._data.rows import spans
from marketmix._engine.run import Run
from marketmix._errors import MarketmixError
from marketmix._io.cells.table import as_labels, some
from marketmix._io.hub.config import Hub
from marketmix._io.hub.model_output import ModelOutput, files_of_round, read_output
from marketmix._io.hub.rounds import describe
from marketmix._io.hub.tasks import IS_SAMPLE, NOT_APPLICABLE, ROUND, Task
from marketmix._io.writing import row_weights
from marketmix._live.combined import Combined
from marketmix._report.text import counted

_MODEL, _WEIGHT = " model", " weight"
_COMPOUND, _STEP, _ROW = " compound", " step", " row"
_ID_BASE = 36  # digits and letters, for when digits alone would be too long


class _Offer(NamedTuple):
    """One model's draws for one compound task: a row for each id, and a column for each step.

    NaN marks a value that the id lacks or the hub would refuse. `weights` has one for each step.
    """

    model: str
    steps: Integers
    weights: Floats
    draws: Floats

    def along(self, steps: Integers) -> "_Offer":
        """Only the trajectories that have all these steps, and only those steps."""
        if (is_kept := np.isin(self.steps, steps)).sum() < len(steps):
            return _Offer(self.model, steps, np.zeros(len(steps)), np.empty((0, len(steps))))
        draws = self.draws[:, is_kept]
        return _Offer(self.model, steps, self.weights[is_kept], draws[~np.isnan(draws).any(axis=1)])


class _Mixture(NamedTuple):
    """A compound task's `labels`, with a row for each step, and the models that have them all."""

    task: Task
    labels: pl.DataFrame
    offers: list[_Offer]


def cannot_draw(rule: object, what: str) -> MarketmixError:
    """The error for a rule whose weights are no chances."""
    return MarketmixError(
        f"Samples are drawn from the models by the rule's weights, and {rule} gives {what}. Use "
        "a rule such as average or auto."
    )


def weighted_tasks(labels: pl.DataFrame, is_chosen: Array, run: Run | Combined) -> pl.DataFrame:
    """The chosen rounds' labels, once for each model that forecast them, with its weight."""
    if isinstance(run, Run) and run.rule.weights_by is None:
        raise cannot_draw(run.rule, "no weights")
    weights = row_weights(run)
    rows = np.flatnonzero(is_chosen[weights.rounds])
    if len(np.unique(weights.rounds[rows])) < is_chosen.sum():
        raise MarketmixError(
            "The state has predicted this round before, and keeps no weights by which to draw its "
            "samples again. Combine the hub without a state."
        )
    values = weights.values[rows].reshape(len(rows), -1).mean(axis=1)  # over any levels
    if (values < 0).any():
        raise cannot_draw(run.rule, "negative weights")
    models = pl.Series(_MODEL, list(map(str, weights.names))).gather(weights.experts[rows])
    return labels[weights.rounds[rows]].with_columns(models, pl.Series(_WEIGHT, values))


def draw_samples(
    hub: Hub,
    weighted: pl.DataFrame,
    others: pl.DataFrame,
    encoding: str | None,
    warnings: list[str],
) -> pl.DataFrame:
    """Rows of samples for the `weighted_tasks`, which fit beside the `others` in the file."""
    round_id = weighted[ROUND][0]
    tasks = [task for task in hub.tasks_of(round_id) if task.output_type == "sample"]
    old, mixtures = others.filter(IS_SAMPLE), list[_Mixture]()
    for _, members in itertools.groupby(tasks, lambda task: task.group):
        group = list(members)
        admits = pl.any_horizontal(task.admits() for task in group)
        if len(own := weighted.filter(admits)):
            found = _mixtures(hub, group, own, encoding, warnings)
            _check_beside(old.filter(admits), found, warnings)
            mixtures += found
        weighted = weighted.filter(~admits)
    if not mixtures:
        return others.clear()
    count, taken = _count(tasks, mixtures, old), set(old["output_type_id"].drop_nulls())
    generator = np.random.RandomState(0)  # whose numbers no version of NumPy will change
    rows = [others.clear()]
    for (_, labels, offers), ids in zip(mixtures, _new_ids(mixtures, count, taken), strict=True):
        # They are shuffled, so that the first few ids are a fair sample too.
        draws = _drawn(offers, count)[generator.permutation(count)]
        rows.append(
            labels[np.repeat(np.arange(len(labels)), count)].with_columns(
                output_type_id=pl.Series(ids * len(labels)),
                value=as_labels(pl.Series(draws.T.ravel())),
            )
        )
    return pl.concat(rows)


def _mixtures(
    hub: Hub, group: list[Task], weighted: pl.DataFrame, encoding: str | None, warnings: list[str]
) -> list[_Mixture]:
    """The compound tasks of one group for which some model has whole trajectories."""
    task, round_id = group[0], weighted[ROUND][0]
    compound = task.compound_columns
    along = [name for name in task.free_columns if name not in compound]
    weighted = weighted.with_row_index(_ROW)
    weighted = weighted.with_columns(
        pl.first(_ROW).over(ROUND, *compound).alias(_COMPOUND),
        pl.first(_ROW).over(ROUND, *along).alias(_STEP),
    )
    files = {name: files_of_round(hub, name, round_id) for name in weighted[_MODEL].unique().sort()}
    offers = _offers(read_output(hub, files, [group], encoding)[0], weighted, task)
    steps = _common_steps(offers, weighted, task, along)
    tasks = weighted.unique([_COMPOUND, _STEP], keep="first").sort(_COMPOUND, _STEP)
    mixtures, unused = [], set[str]()
    by_compound = tasks.filter(pl.col(_STEP).is_in(steps.tolist())).partition_by(_COMPOUND)
    for labels in by_compound:
        own = [each.along(steps) for each in offers.get(labels[_COMPOUND][0], [])]
        if whole := [each for each in own if len(each.draws)]:
            unused |= {each.model for each in own if not len(each.draws)}
            mixtures.append(_Mixture(task, labels.select(ROUND, *hub.labels, "output_type"), whole))
    if unused:
        warnings.append(
            f"Drew no samples from {some(sorted(unused))} wherever no trajectory was whole and "
            "within the hub's limits. The other models share that weight."
        )
    written = pl.concat(
        [tasks.select(*hub.labels).clear(), *(x.labels.select(*hub.labels) for x in mixtures)]
    )
    if len(lacking := tasks.join(written, on=list(hub.labels), how="anti", nulls_equal=True)):
        warnings.append(
            f"Left out the samples of {counted(len(lacking), 'task')}, such as "
            f"{describe(lacking.sort(_ROW), list(task.ids))}. All trajectories must span the same "
            "tasks, and too few models have whole ones that span these."
        )
    return mixtures


def _offers(output: ModelOutput, weighted: pl.DataFrame, task: Task) -> dict[int, list[_Offer]]:
    """Each compound task's offers, in the order of the models' names."""
    keys, offers = [ROUND, *task.ids, _MODEL], dict[int, list[_Offer]]()
    for runs in output.batches:
        models = pl.Series(_MODEL, output.models).gather(runs.models)
        labels = output.labels[runs.labels].select(keys[:-1]).with_columns(models)
        labels = labels.with_columns(start=np.cumsum(runs.sizes) - runs.sizes, size=runs.sizes)
        found = labels.join(weighted, on=keys, nulls_equal=True).sort(_COMPOUND, _MODEL, _STEP)
        values = _as_allowed(runs.values, task)
        for own in found.partition_by(_COMPOUND, _MODEL):
            sizes = own["size"].to_numpy()
            rows = spans(own["start"].to_numpy(), sizes)
            steps, firsts, columns = np.unique(own[_STEP].to_numpy(), True, True)
            ids, id_rows = np.unique(runs.parts[rows], return_inverse=True)
            draws = np.full((len(ids), len(steps)), np.nan)
            draws[id_rows, np.repeat(columns, sizes)] = values[rows]
            offer = _Offer(own[_MODEL][0], steps, own[_WEIGHT].to_numpy()[firsts], draws)
            held = offers.setdefault(own[_COMPOUND][0], [])
            if not held or held[-1].model != offer.model:  # a second file counts for nothing
                held.append(offer)
    return offers


def _as_allowed(values: Floats, task: Task) -> Floats:
    """The values, with NaN for any that the hub would refuse."""
    low, high = task.bounds
    is_allowed = np.isfinite(values) & (low <= values) & (values <= high)
    if task.limits.get("type") == "integer":
        is_allowed &= values == values.round()
    return np.where(is_allowed, values, np.nan)


def _common_steps(
    offers: dict[int, list[_Offer]], weighted: pl.DataFrame, task: Task, along: list[str]
) -> Integers:
    """The steps that every trajectory will have, which are those of some model's.

    They have what the hub requires. Then, if possible, at least half the models have them, so that
    an extra horizon does not leave its one model alone. Then they give the most tasks.
    """
    patterns = [
        Counter(frozenset(x.steps.tolist()) for x in own if len(x.along(x.steps).draws))
        for own in offers.values()
    ]
    total = sum(each.total() for each in patterns)

    def merit(steps: frozenset[int]) -> tuple[bool, bool, int, int, list[int]]:
        labels = weighted[sorted(steps)]
        is_enough = all({*task.ids[name].required} <= {*labels[name]} for name in along)
        models = [sum(n for own, n in each.items() if steps <= own) for each in patterns]
        tasks = len(steps) * sum(map(bool, models))
        return is_enough, 2 * sum(models) >= total, tasks, sum(models), sorted(steps)

    best = max({*itertools.chain(*patterns)}, key=merit, default=frozenset())
    return np.array(sorted(best), np.int64)


def _check_beside(old: pl.DataFrame, mixtures: list[_Mixture], warnings: list[str]) -> None:
    """Refuse to add to trajectories that the file keeps, and warn if they have other steps."""
    if not len(old) or not mixtures:
        return
    task, new = mixtures[0].task, pl.concat(each.labels for each in mixtures)
    compound = [ROUND, *task.compound_columns]
    if len(shared := old.join(new, on=compound, how="semi", nulls_equal=True)):
        raise MarketmixError(
            f"The file has samples for {describe(shared, list(task.ids))}, and the hub's "
            "trajectories span both those and these. Combine all their targets and horizons in one "
            "run of `marketmix combine`, or move the file away."
        )
    along = [ROUND, *(name for name in task.free_columns if name not in compound)]
    if {*old.select(along).unique().rows()} != {*new.select(along).unique().rows()}:
        warnings.append(
            "The file's other samples span other tasks than these, which the hub's checks refuse. "
            "Combine all the targets in one run of `marketmix combine`."
        )


def _count(tasks: list[Task], mixtures: list[_Mixture], old: pl.DataFrame) -> int:
    """As many samples as the file's others have, or else the models, within the hub's limits."""
    count = max(sum(len(offer.draws) for offer in each.offers) for each in mixtures)
    if len(old):
        count = old.group_by(pl.exclude("output_type_id", "value")).len()["len"].sort()[-1]
    present = {each.task for each in mixtures} | {x for x in tasks if len(old.filter(x.admits()))}
    fewest, most = zip(*(task.sample_counts for task in present), strict=True)
    return max(min(count, *most), *fewest)


def _drawn(offers: list[_Offer], count: int) -> Floats:
    """A systematic sample, which gives each model its share of the count to within one.

    Each model's trajectories are taken at even ranks of their totals, which keeps its spread.
    """
    weights = np.array([each.weights.mean() for each in offers])
    ends = np.cumsum(weights if weights.any() else np.ones(len(offers)))
    shares = np.diff(np.floor(count * ends / ends[-1] + 0.5), prepend=0).astype(int)
    chosen = []
    for (*_, draws), share in zip(offers, shares, strict=True):
        ranked = np.lexsort([*draws.T, draws.sum(axis=1)])
        chosen.append(draws[ranked[np.arange(1, 2 * share, 2) * len(draws) // max(2 * share, 1)]])
    return np.concatenate(chosen)


def _new_ids(mixtures: list[_Mixture], count: int, taken: set[str]) -> Iterator[list[str]]:
    """The ids of each compound task's samples. They are numbers, unless those are too long."""
    numbers, last = itertools.count(1), count * len(mixtures) + len(taken)
    for task, _, _ in mixtures:
        is_text = task.sampling.get("type") != "integer"
        longest = (is_text and task.sampling.get("max_length")) or math.inf
        base = 10 if len(str(last)) <= longest else _ID_BASE
        spelt = (np.base_repr(number, base) for number in numbers)
        free = (each for each in spelt if each not in taken and each != NOT_APPLICABLE)
        ids = task.parts.allowed[:count] or list(itertools.islice(free, count))
        if len(ids[-1]) > longest:
            raise MarketmixError(
                f"The hub's max_length of {longest} leaves too few ids for {last:,} samples."
            )
        taken.update(ids)
        yield ids
