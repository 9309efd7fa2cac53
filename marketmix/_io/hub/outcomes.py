"""Each round's outcome, in every release of the target data.

`figures_of` selects the figures that are about a target, and `find_outcomes` matches them to its
rounds by their task ids and dates.
"""

import calendar
from typing import NamedTuple

import numpy as np
import polars as pl

from marketmix._contracts.space import LARGEST_VALUE
from marketmix._errors import MarketmixError
from marketmix._io.cells.table import some
from marketmix._io.hub.rounds import TARGET_DATE, TIME, describe
from marketmix._io.hub.target_data import AS_OF, VALUE, Figures, TargetData
from marketmix._io.hub.targets import POINT_TYPES, Target, targets_of
from marketmix._io.hub.tasks import ROUND, as_rising_numbers, normalised, spelt_as
from marketmix._report.text import counted

INDEX = " index"  # a round's position
_FIGURE = " figure"  # one observation, which rounds at several horizons share
_MOST_CONFLICTING_SHARE = 0.2
_MOST_DAYS_PAST_WEEK = 2  # from mid-week, a horizon could mean either week
_NUMBER_TYPES = ["quantile", "sample", *POINT_TYPES]
_MOST_OUTLYING_SHARE = 0.2  # a few corrections may be negative, even where forecasts may not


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


def figures_of(target_data: TargetData, target: Target, notes: list[str]) -> list[Figures]:
    """This target's rows in each source that has any. The one with most releases is first."""
    for sources in target_data.sources():
        found = []
        for each in sources:
            own_notes = [*each.notes]
            if len(rows := _rows_about(each, target_data, target, own_notes)):
                found.append(Figures(each.name, rows, _count_releases(rows), tuple(own_notes)))
            else:
                notes += own_notes
        if found:
            # The oracle output is what a hub scores against, but only releases avoid look-ahead.
            return sorted(found, key=lambda each: -each.releases)
    return []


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
    none = pl.DataFrame(schema={INDEX: pl.UInt32, AS_OF: pl.Date, VALUE: pl.Float64})
    is_count = target.tasks[-1].is_count and target.output_type in _NUMBER_TYPES
    found = Outcomes("", none, none, has_releases=False, are_whole=is_count)
    sources = figures_of(target_data, target, problems)
    notes += target_data.faults
    for source in sources:
        has_releases, own_notes = source.releases > 0, [*source.notes]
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
            are_whole = target.output_type in _NUMBER_TYPES and _are_whole(source.rows[VALUE])
            is_backdated = has_releases and _is_backdated(source.rows)
            found = Outcomes(source.name, versions, none, has_releases, are_whole, is_backdated)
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


def _rows_about(
    source: Figures, target_data: TargetData, target: Target, notes: list[str]
) -> pl.DataFrame:
    """The rows of a source that give usable figures for this target."""
    rows, is_pmf, is_cdf = source.rows, target.output_type == "pmf", target.output_type == "cdf"
    if is_pmf and "output_type_id" not in rows.columns:
        return rows.clear()
    if "output_type" in rows.columns:
        kinds = ["pmf"] if is_pmf else [*_NUMBER_TYPES, *["cdf"] * is_cdf]
        rows = rows.filter(pl.col("output_type").is_in(kinds).fill_null(True))
    keys = target.keys or {"target": [target.name]}
    keys = {name: keys[name] for name in keys if name in rows.columns and rows[name].count()}
    if not keys and len(rows) and not _is_only_possible_target(target_data, target):
        notes.append(f"No column of {source.name} says which of the hub's targets it is about.")
        return rows.clear()
    for name, values in keys.items():
        if not (is_named := rows[name].is_in(values)).any() and rows[name].count():
            theirs = some(rows[name].drop_nulls().unique().sort().to_list())
            notes.append(f"The {name} in {source.name} is {theirs}, never {some(values)}.")
        rows = rows.filter(is_named)
    rows = _without_partial_weeks(rows, source.name, notes)
    if is_pmf:
        return rows.filter(pl.col(VALUE) == 1)
    rows = rows.with_columns(pl.when(pl.col(VALUE).abs() <= LARGEST_VALUE).then(VALUE).alias(VALUE))
    return rows if is_cdf else _on_forecast_scale(rows, source.name, target, notes)


def _without_partial_weeks(rows: pl.DataFrame, source: str, notes: list[str]) -> pl.DataFrame:
    """Drop figures released before their target date, which count only a part of their week."""
    if AS_OF not in rows.columns or TARGET_DATE not in rows.columns:
        return rows
    is_partial = (rows[AS_OF] < rows[TARGET_DATE]).fill_null(False)
    if not is_partial.any():
        return rows
    if count := rows[VALUE].filter(is_partial).count():
        notes.append(
            f"Ignored {counted(count, 'figure')} that {source} released before the target date."
        )
    return rows.filter(~is_partial)


def _on_forecast_scale(
    rows: pl.DataFrame, source: str, target: Target, notes: list[str]
) -> pl.DataFrame:
    """Counts as shares, if shares are forecast. No rows are left if they are in other units."""
    column, value = target.tasks[-1].share_column, pl.col(VALUE)
    whole = [name for name in rows.columns if name not in (column, VALUE)]
    if column in rows.columns and whole:
        total = value.sum().over(whole)
        if (rows[VALUE] > 1).any():
            notes.append(f"Took the counts in {source} as shares of their sum over {column}.")
            rows = rows.unique(maintain_order=True).with_columns(value / total)
        # Where nothing was counted, the shares are unknown.
        return rows.with_columns(pl.when(total > 0).then(value.fill_nan(None)).alias(VALUE))
    low = min(task.bounds[0] for task in target.tasks)
    high = max(task.bounds[1] for task in target.tasks)
    outlying = rows.filter((value < low) | (value > high))[VALUE]
    if len(outlying) > _MOST_OUTLYING_SHARE * rows[VALUE].count():
        notes.append(
            f"Did not use {source}: figures such as {outlying[0]:g} are beyond the limits that "
            "tasks.json sets for forecasts, so they seem to be in other units."
        )
        return rows.clear()
    return rows


def _is_only_possible_target(target_data: TargetData, target: Target) -> bool:
    """Whether figures that name no target can only be of this one."""

    def form(each: Target) -> tuple[bool, bool]:
        task = each.tasks[-1]
        return each.output_type == "pmf", bool(task.target_column or task.time_unit)

    rivals = {each.name for each in targets_of(target_data.hub) if form(each) == form(target)}
    return len(rivals) == 1 or bool(target_data.options.truth and target_data.options.target)


def _count_releases(rows: pl.DataFrame) -> int:
    """How many releases there are, or 0 if `as_of` only dates a late copy of a season's figures.

    It marks releases if there is one for most target dates, or if some figure is in two of them.
    """
    if AS_OF not in rows.columns or TARGET_DATE not in rows.columns:
        return 0
    pairs = rows.select(AS_OF, TARGET_DATE).drop_nulls().unique()
    releases, dates = pairs[AS_OF].n_unique(), pairs[TARGET_DATE].n_unique()
    # The first release may bring years of figures, so those after it are also counted alone.
    later_dates = pairs.filter(pl.col(TARGET_DATE) >= pl.col(AS_OF).min())[TARGET_DATE].n_unique()
    if releases > dates / 2 or (later_dates and releases - 1 > later_dates / 2):
        return releases
    figure = [name for name in rows.columns if name not in (AS_OF, VALUE, "output_type_id")]
    are_repeated = len(pairs) > dates and rows.n_unique([*figure, AS_OF]) > rows.n_unique(figure)
    return releases if are_repeated else 0


def _is_backdated(rows: pl.DataFrame) -> bool:
    """Whether most releases have as their `as_of` the last target date that they cover."""
    ends = rows.group_by(AS_OF).agg(pl.max(TARGET_DATE)).drop_nulls()
    return 2 * (ends[AS_OF] == ends[TARGET_DATE]).sum() > len(ends)


def _are_whole(values: pl.Series) -> bool:
    """Whether the figures are counts. Those that have only been 0 or 1 may be proportions."""
    return bool((values == values.round()).all() and (values.abs() > 1).any())


def _match_versions(
    source: Figures, target: Target, rounds: pl.DataFrame, parts: list[str], notes: list[str]
) -> pl.DataFrame:
    """The versions of each round's outcome in one source, as `Outcomes` holds them."""
    rows = _as_intervals(source.rows, parts, notes) if target.output_type == "cdf" else source.rows
    if AS_OF not in rows.columns:
        rows = rows.with_columns(pl.lit(None, pl.Date).alias(AS_OF))
    shared = [name for name in (*target.columns, TARGET_DATE) if name in rows.columns]
    keys = [name for name in shared if rows[name].count()]
    wanted = _identified_rounds(rounds.with_row_index(INDEX), keys, source, target, notes)
    if not keys:
        return rows.clear().select(pl.lit(0, pl.UInt32).alias(INDEX), AS_OF, VALUE).clear()
    # A hub that respells a place keeps both spellings in tasks.json, but only one in its figures.
    wanted = wanted.with_columns(
        _spelt_as_in_figures(wanted[name], rows[name], target)
        for name in keys
        if name != TARGET_DATE
    )
    if TARGET_DATE in keys:
        wanted = _at_week_ends(wanted, rows[TARGET_DATE], target, notes)
    _note_unmatched_labels(wanted, rows, keys, source.name, notes)
    if target.output_type == "pmf":
        rows = _as_categories(rows, source.name, target, notes)
    # `identity.numbered_alike` would do this join, but takes ten times as long on many releases.
    figures = wanted.group_by(keys, maintain_order=True).agg(INDEX).with_row_index(_FIGURE)
    rows = rows.join(figures.drop(INDEX), on=keys, nulls_equal=True)
    rows = _changes(rows, figures, source.name, source.releases > 0, notes)
    rows = rows.join(figures.select(_FIGURE, INDEX).explode(INDEX), on=_FIGURE)
    return rows.select(INDEX, AS_OF, VALUE).sort(INDEX, AS_OF)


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
    rounds: pl.DataFrame, rows: pl.DataFrame, keys: list[str], source: str, notes: list[str]
) -> None:
    """Say which of the rounds' labels have no figure, and which labels the figures have instead."""
    if not len(rounds):
        return
    for name in keys:
        ours, theirs = (set(each[name].unique().drop_nulls()) for each in (rounds, rows))
        lacking, spare = ours - theirs, theirs - ours
        if name == TARGET_DATE and ours:  # later dates are simply still to come
            lacking = {date for date in lacking if date < max(theirs)}
            spare = set() if ours & theirs else {date for date in spare if date >= min(ours)}
        if lacking:
            what = f"{'date' if name == TARGET_DATE else name} {some(sorted(map(str, lacking)))}"
            hint = f", but has {some(sorted(map(str, spare)))}" if spare else ""
            notes.append(f"{source} has no figure for the {what}{hint}.")


def _as_categories(
    rows: pl.DataFrame, source: str, target: Target, notes: list[str]
) -> pl.DataFrame:
    """With the position of the category that happened as each row's value."""
    outcomes = target.outcomes
    if unlisted := set(rows["output_type_id"].unique().drop_nulls()) - {*outcomes}:
        notes.append(f"{source} has the outcome {some(sorted(unlisted))}, unlike tasks.json.")
    position = pl.col("output_type_id").cast(pl.Enum(outcomes), strict=False).to_physical()
    return rows.with_columns(position.cast(pl.Float64).alias(VALUE))


def _as_intervals(rows: pl.DataFrame, thresholds: list[str], notes: list[str]) -> pl.DataFrame:
    """With the position of the interval that holds each figure as its value.

    An oracle output says whether the figure was at most each threshold, and others give the figure.
    """
    value, steps = pl.col(VALUE), rows.clear()
    if "output_type_id" in rows.columns:
        is_cdf = pl.col("output_type") == "cdf" if "output_type" in rows.columns else pl.lit(True)
        steps = rows.filter(is_cdf.fill_null(True), pl.col("output_type_id").is_not_null())
    if len(steps):
        ids = spelt_as(steps["output_type_id"], thresholds)
        steps = steps.with_columns(ids.cast(pl.Enum(thresholds), strict=False).to_physical())
        position = pl.col("output_type_id").cast(pl.Float64)
        lowest = (position.filter(value == 0).max() + 1).fill_null(0)
        highest = position.filter(value == 1).min().fill_null(len(thresholds))
        figures = steps.group_by(pl.exclude("output_type_id", VALUE))
        return figures.agg(pl.when(lowest == highest).then(lowest).alias(VALUE))
    if not (numbers := as_rising_numbers(thresholds)):
        notes.append("Its thresholds are labels, so only an oracle output can place its outcomes.")
        return rows.clear()
    places = pl.Series(np.searchsorted(numbers, rows[VALUE].to_numpy()), dtype=pl.Float64)
    return rows.with_columns(pl.when(value.is_not_null()).then(places).alias(VALUE))


def _changes(
    rows: pl.DataFrame, figures: pl.DataFrame, source: str, has_releases: bool, notes: list[str]
) -> pl.DataFrame:
    """Each figure's first value and every change to it, or without releases only its last."""
    figure, as_of, value = pl.col(_FIGURE), pl.col(AS_OF), pl.col(VALUE)
    rows = rows.group_by(_FIGURE, AS_OF).agg(value.min(), other=value.max())
    if len(twice := rows.filter(value != pl.col("other")).sort(_FIGURE)):
        first = figures[twice[_FIGURE][0]].rename({TARGET_DATE: "date"}, strict=False)
        place = describe(first, [name for name in first.columns if name not in (_FIGURE, INDEX)])
        if len(twice) > _MOST_CONFLICTING_SHARE * len(rows):
            raise MarketmixError(f"{source} gives two outcomes for {place}.")
        notes.append(
            f"Ignored {counted(len(twice), 'figure')} with two values in {source}, such as for "
            f"{place}."
        )
        rows = rows.filter(value.eq_missing(pl.col("other")))
    # An undated row may be later than any release, so it cannot stand in for one.
    rows = rows.filter(as_of.is_not_null() | as_of.is_null().all().over(_FIGURE))
    rows = rows.sort(_FIGURE, AS_OF)
    if not has_releases:
        is_last = figure.ne_missing(figure.shift(-1))
        return rows.filter(is_last)
    is_first, has_changed = figure.ne_missing(figure.shift()), value.ne_missing(value.shift())
    return rows.filter(is_first | has_changed)
