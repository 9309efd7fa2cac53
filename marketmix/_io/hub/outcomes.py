"""Each round's outcome, in every release of the target data.

`find_outcomes` matches a target's figures to its rounds by their task ids and dates. A row that is
needed keeps only its figure's number, its release and its value.
"""

import calendar
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from marketmix._errors import MarketmixError
from marketmix._io.cells.table import some
from marketmix._io.hub.codes import coded
from marketmix._io.hub.figures import AS_OF, NUMBER_TYPES, VALUE, Figures
from marketmix._io.hub.rounds import TARGET_DATE, TIME, describe
from marketmix._io.hub.target_data import TargetData
from marketmix._io.hub.targets import Target
from marketmix._io.hub.tasks import ROUND, as_rising_numbers, normalised, spelt_as
from marketmix._report.text import counted

INDEX = " index"  # a round's position
_FIGURE = " figure"  # one observation, which rounds at several horizons share
_BLOCK, _BLOCK_FIGURES = " block", 4096  # whose releases are compared at one time
_VERSIONS = {INDEX: pl.UInt32, AS_OF: pl.Date, VALUE: pl.Float64}
_MOST_CONFLICTING_SHARE = 0.2
_MOST_DAYS_PAST_WEEK = 2  # from mid-week, a horizon could mean either week


class Outcomes(NamedTuple):
    """The outcomes of a target's rounds, and the name of their `source`, which is "" for none.

    `versions` has a row for each round and change of its outcome, in order of both.
    `AS_OF` is null where the release is unknown, and `VALUE` where the figure was withdrawn.
    `unreleased` has the outcomes that are in another source, but in none of the releases.
    `is_backdated` says that `AS_OF` is the last date which a release covers, and not its own.
    """

    source: str
    versions: pl.DataFrame
    unreleased: pl.DataFrame
    has_releases: bool
    are_whole: bool
    is_backdated: bool = False


def find_outcomes(
    target_data: TargetData,
    target: Target,
    rounds: pl.DataFrame,
    parts: list[str],
    notes: list[str],
) -> Outcomes:
    """The outcomes in the first source that matches any round, with gaps filled by the rest.

    `parts` are the thresholds of a cdf, between which its figures are placed.
    """
    problems = list[str]()
    none = pl.DataFrame(schema=_VERSIONS)
    is_count = target.tasks[-1].is_count and target.output_type in NUMBER_TYPES
    found = Outcomes("", none, none, has_releases=False, are_whole=is_count)
    sources = target_data.figures_of(target, problems)
    notes += target_data.faults
    for source in sources:
        own_notes = [*source.notes]
        try:
            versions = _match_versions(source, target, rounds, parts, own_notes)
        except MarketmixError as error:
            # No submission depends on the outcomes of a target that has no date.
            if source is sources[-1] and not found.source and rounds[TARGET_DATE].count():
                raise
            notes.append(f"{error} It was not used.")
            continue
        if not versions[VALUE].count():
            problems += own_notes
        elif not found.source:
            notes += own_notes
            found = Outcomes(
                source.name,
                versions,
                none,
                source.releases > 0,
                source.are_whole,
                source.is_backdated,
            )
        elif len(others := _only_in_other(found.versions, versions)):
            found = _supplemented(found, others, source.name, notes)
    if not found.source:
        notes += [f"Found no outcomes for {target}.", *problems, target_data.looked_for()]
    return found


def _only_in_other(versions: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """The latest of the other versions, for the rounds that have no outcome in `versions`."""
    latest = others.unique(INDEX, keep="last", maintain_order=True).drop_nulls(VALUE)
    return latest.join(versions.drop_nulls(VALUE), on=INDEX, how="anti")


def _supplemented(found: Outcomes, others: pl.DataFrame, name: str, notes: list[str]) -> Outcomes:
    """Add a second source's outcomes. If the first has releases, these are only scored."""
    if not found.has_releases:
        kept = found.versions.join(others, on=INDEX, how="anti")
        versions = pl.concat([kept, others]).sort(INDEX)
        return found._replace(source=f"{found.source} and {name}", versions=versions)
    notes.append(
        f"Scored but did not learn from {counted(len(others), 'outcome')} of {name} that no "
        "release has."
    )
    return found._replace(unreleased=others)


def _match_versions(
    source: Figures, target: Target, rounds: pl.DataFrame, parts: list[str], notes: list[str]
) -> pl.DataFrame:
    """The versions of each round's outcome in one source, as `Outcomes` holds them."""
    labels, versions = source.labels, [pl.DataFrame(schema=_VERSIONS)]
    keys = [name for name in (*target.columns, TARGET_DATE) if name in labels]
    wanted = _identified_rounds(rounds.with_row_index(INDEX), keys, source, target, notes)
    if not keys or not len(wanted):
        return versions[0]
    # A hub that respells a place keeps both spellings in tasks.json, but only one in its figures.
    wanted = wanted.select(INDEX, *keys).with_columns(
        _spelt_as_in_figures(wanted[name], labels[name], target)
        for name in keys
        if name != TARGET_DATE
    )
    if TARGET_DATE in keys:
        wanted = _at_week_ends(wanted, labels[TARGET_DATE], target, notes)
    _note_unmatched_labels(wanted, labels, keys, source.name, notes)
    if not (valued := _valuation(source, parts, notes)):
        return versions[0]

    numbering = _Numbering(wanted, keys, source)
    figures = wanted.select(numbering.figures(wanted), INDEX)
    conflicts, count = list[pl.DataFrame](), 0
    for block in _blocks(source, numbering, wanted.get_column(TARGET_DATE, default=None)):
        rows = valued(block)
        if source.share_column:
            rows = _as_shares(rows, numbering.shares, are_counts=source.totals["above_one"] > 0)
        rows = rows.join(figures, on=_FIGURE, how="semi")
        rows = rows.group_by(_FIGURE, AS_OF).agg(pl.min(VALUE), other=pl.max(VALUE))
        conflicts.append(rows.filter(pl.col(VALUE) != pl.col("other")).select(_FIGURE))
        count += len(rows)
        changes = _changes(
            rows.filter(pl.col(VALUE).eq_missing(pl.col("other"))), source.releases > 0
        )
        versions.append(changes.join(figures, on=_FIGURE).select(*_VERSIONS))
    if twice := sum(map(len, conflicts)):
        first = figures.join(pl.concat(conflicts), on=_FIGURE)[INDEX].min()
        row = wanted.filter(pl.col(INDEX) == first).rename({TARGET_DATE: "date"}, strict=False)
        place = describe(row, row.drop(INDEX).columns)
        if twice > _MOST_CONFLICTING_SHARE * count:
            raise MarketmixError(f"{source.name} gives two outcomes for {place}.")
        notes.append(
            f"Ignored {counted(twice, 'figure')} with two values in {source.name}, such as for "
            f"{place}."
        )
    return pl.concat(versions).sort(INDEX, AS_OF)


class _Numbering:
    """A number for each figure that the rounds need, found from its labels without a join.

    Where figures make up a whole, all of its `shares` are needed, and have neighbouring numbers.
    """

    def __init__(self, rounds: pl.DataFrame, keys: list[str], source: Figures) -> None:
        column = source.share_column
        self._labels = {name: rounds[name].unique().sort() for name in keys if name != column}
        self._wholes = np.unique(coded(rounds, self._labels))
        self._shares = (
            {column: source.labels[column].append(rounds[column].unique()).unique()}
            if column
            else {}
        )
        self.shares = math.prod(len(each) + 1 for each in self._shares.values())

    def figures(self, rows: pl.DataFrame) -> pl.Series:
        """Each row's number, or null if no round needs it."""
        codes = coded(rows, self._labels)
        wholes = np.searchsorted(self._wholes, codes).clip(max=len(self._wholes) - 1)
        numbers = pl.Series(_FIGURE, wholes * self.shares + coded(rows, self._shares))
        return numbers.cast(pl.UInt32).set(pl.Series(self._wholes[wholes] != codes), None)


def _blocks(
    source: Figures, numbering: _Numbering, dates: pl.Series | None
) -> Iterator[pl.DataFrame]:
    """The rows that are needed, with numbers for their labels. Each figure is in just one block."""
    columns = [AS_OF, VALUE]
    if source.target.output_type not in NUMBER_TYPES and "output_type_id" in source.labels:
        columns.append("output_type_id")
    block = (pl.col(_FIGURE) // (numbering.shares * _BLOCK_FIGURES)).alias(_BLOCK)
    blocks = defaultdict[int, list[pl.DataFrame]](list)
    for rows in source.read(dates):
        own = rows.select(numbering.figures(rows), *columns).drop_nulls(_FIGURE).with_columns(block)
        for each in own.partition_by(_BLOCK):
            blocks[each[_BLOCK][0]].append(each.drop(_BLOCK))
    for at in sorted(blocks):
        yield pl.concat(blocks.pop(at))


def _as_shares(rows: pl.DataFrame, shares: int, are_counts: bool) -> pl.DataFrame:
    """With each figure as a share of its whole. Where nothing was counted, that is unknown."""
    value, rows = pl.col(VALUE), rows.unique(maintain_order=True)
    total = value.sum().over(pl.col(_FIGURE) // shares, AS_OF)
    return rows.with_columns(
        pl.when(total > 0).then(value / total if are_counts else value).alias(VALUE)
    )


def _spelt_as_in_figures(ours: pl.Series, theirs: pl.Series, target: Target) -> pl.Series:
    """The rounds' labels as the figures spell them, unless that could merge two of the hub's."""
    lists = [task.ids[ours.name].allowed for task in target.tasks if ours.name in task.ids]
    if any(len({*map(normalised, each)}) < len(each) for each in lists):
        return ours
    return spelt_as(ours, theirs.drop_nulls().unique().to_list()).fill_null(ours).alias(ours.name)


def _at_week_ends(
    rounds: pl.DataFrame, dates: pl.Series, target: Target, notes: list[str]
) -> pl.DataFrame:
    """Move target dates that were counted in weeks back to the weekday of the figures.

    Weeks that are counted from a Sunday or a Monday may be dated by the Saturday just before.
    """
    if any(task.target_column or task.time_unit != "week" for task in target.tasks):
        return rounds
    if len(weekdays := dates.drop_nulls().dt.weekday().unique()) != 1:
        return rounds
    past = (pl.col(TARGET_DATE).dt.weekday().cast(pl.Int32) + 7 - weekdays[0]) % 7
    is_near = past.is_between(1, _MOST_DAYS_PAST_WEEK)
    if rounds.select(is_near.any()).item():
        day = calendar.day_name[weekdays[0] - 1]
        notes.append(f"Took each horizon to mean the week that ends on the {day} just before it.")
    return rounds.with_columns(pl.col(TARGET_DATE) - pl.duration(days=past * is_near))


def _identified_rounds(
    rounds: pl.DataFrame, keys: list[str], source: Figures, target: Target, notes: list[str]
) -> pl.DataFrame:
    """The rounds that `keys` identify. Any other might be given another place's figure."""
    tasks, named = target.tasks, {*keys, *target.keys}
    origins = {name for task in tasks for name in (task.origin_column, task.round_column)}
    if TARGET_DATE not in keys and not origins & named and rounds[TARGET_DATE].count():
        notes.append(f"No column of {source.name} holds the dates of its figures.")
        return rounds.clear()
    if TARGET_DATE in keys:
        named |= {"horizon"}
    named |= {"scenario_id", *filter(None, (*origins, *(task.target_column for task in tasks)))}
    for name in [name for name in target.columns if name not in named]:
        # A column that merely follows from the round and its horizon tells nothing apart.
        varies = pl.col(name).n_unique().over([ROUND, *keys]) > 1
        is_sometimes_empty = pl.col(name).is_null().any()
        if rounds[name].count() and rounds.select(varies.any() | is_sometimes_empty).item():
            notes.append(f"{source.name} has no column {name}, which tells the forecasts apart.")
            rounds = rounds.filter(pl.col(name).is_null())
    if keys and len(rounds) and not rounds[TARGET_DATE].count():
        spans_seasons = (pl.max(TIME) - pl.min(TIME)).over(keys) >= pl.duration(weeks=52)
        if rounds.select(spans_seasons.any()).item():
            notes.append(f"No column of {source.name} says which season a figure belongs to.")
            rounds = rounds.filter(~spans_seasons)
    return rounds


def _note_unmatched_labels(
    rounds: pl.DataFrame,
    labels: dict[str, pl.Series],
    keys: list[str],
    source: str,
    notes: list[str],
) -> None:
    """Say which of the rounds' labels have no figure, and which labels the figures have instead."""
    for name in keys:
        ours, theirs = set(rounds[name].unique().drop_nulls()), set(labels[name])
        lacking, spare = ours - theirs, theirs - ours
        if name == TARGET_DATE and ours:  # later dates are simply still to come
            lacking = {date for date in lacking if date < max(theirs)}
            spare = set() if ours & theirs else {date for date in spare if date >= min(ours)}
        if lacking:
            what = f"{'date' if name == TARGET_DATE else name} {some(sorted(map(str, lacking)))}"
            hint = f", but has {some(sorted(map(str, spare)))}" if spare else ""
            notes.append(f"{source} has no figure for the {what}{hint}.")


def _valuation(
    source: Figures, parts: list[str], notes: list[str]
) -> Callable[[pl.DataFrame], pl.DataFrame] | None:
    """What turns rows into outcomes: numbers, or the positions of categories or intervals."""
    output_type, ids = source.target.output_type, set(source.labels.get("output_type_id", ()))
    if output_type in NUMBER_TYPES:
        return lambda rows: rows
    if output_type == "pmf":
        if unlisted := ids - {*parts}:
            notes.append(
                f"{source.name} has the outcome {some(sorted(unlisted))}, unlike tasks.json."
            )
        if not ids:
            return None
        return lambda rows: rows.with_columns(
            _positions(rows["output_type_id"], parts).alias(VALUE)
        )
    if ids and "cdf" in source.labels.get("output_type", ["cdf"]):
        return lambda rows: _between_steps(rows, parts)
    if numbers := as_rising_numbers(parts):
        passed = pl.sum_horizontal(pl.col(VALUE) > each for each in numbers).cast(pl.Float64)
        placed = pl.when(pl.col(VALUE).is_not_null()).then(passed).alias(VALUE)
        return lambda rows: rows.with_columns(placed)
    notes.append("Its thresholds are labels, so only an oracle output can place its outcomes.")
    return None


def _positions(ids: pl.Series, parts: list[str]) -> pl.Series:
    return ids.cast(pl.Enum(parts), strict=False).to_physical().cast(pl.Float64)


def _between_steps(rows: pl.DataFrame, thresholds: list[str]) -> pl.DataFrame:
    """The interval in which an oracle's cdf steps from 0 to 1, if its rows leave only one."""
    ids = _positions(spelt_as(rows["output_type_id"], thresholds), thresholds)
    value, position = pl.col(VALUE), pl.col("output_type_id")
    lowest = (position.filter(value == 0).max() + 1).fill_null(0)
    highest = position.filter(value == 1).min().fill_null(len(thresholds))
    figures = rows.with_columns(output_type_id=ids).group_by(_FIGURE, AS_OF)
    return figures.agg(pl.when(lowest == highest).then(lowest).alias(VALUE))


def _changes(rows: pl.DataFrame, has_releases: bool) -> pl.DataFrame:
    """Each figure's first value and every change to it, or without releases only its last."""
    figure, as_of, value = pl.col(_FIGURE), pl.col(AS_OF), pl.col(VALUE)
    # An undated row may be later than any release, so it cannot stand in for one.
    rows = rows.filter(as_of.is_not_null() | as_of.is_null().all().over(_FIGURE))
    rows = rows.sort(_FIGURE, AS_OF)
    if not has_releases:
        is_last = figure.ne_missing(figure.shift(-1))
        return rows.filter(is_last)
    is_first, has_changed = figure.ne_missing(figure.shift()), value.ne_missing(value.shift())
    return rows.filter(is_first | has_changed)
