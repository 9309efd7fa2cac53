"""The figures that a source of target data has for one target.

A source may be larger than the memory, so it is held as parts that can be read again. Each part is
surveyed once, and the surveys say whether the source is of use and which parts are needed.
"""

import datetime
from collections.abc import Callable, Iterator
from typing import NamedTuple

import attrs
import polars as pl

from marketmix._contracts.space import LARGEST_VALUE
from marketmix._io.cells.table import some
from marketmix._io.hub.rounds import TARGET_DATE
from marketmix._io.hub.targets import POINT_TYPES, Target
from marketmix._report.progress import progress
from marketmix._report.text import counted

AS_OF, VALUE = " as of", " value"
NUMBER_TYPES = ("quantile", "sample", *POINT_TYPES)
_MOST_OUTLYING_SHARE = 0.2  # a few corrections may be negative, even where forecasts may not

Span = tuple[datetime.date, datetime.date]
Part = Callable[[Span | None], pl.DataFrame]  # its rows, less any that it can tell are outside


class Survey(NamedTuple):
    """What one part holds for one target.

    `names` are the cells that name any target. The rest is about this target's rows: the distinct
    `labels` of each column, the distinct `dates` of release and target, and some `totals`.
    """

    part: Part
    names: dict[str, pl.Series]
    labels: dict[str, pl.Series]
    dates: pl.DataFrame
    totals: pl.DataFrame

    @classmethod
    def of(cls, part: Part, rows: pl.DataFrame, target: Target) -> "Survey":
        rows = _of_output_type(rows, target)
        names = {name: _distinct(rows[name]) for name in _keys(rows, target)}
        own, count = _named(rows, target), len(rows)
        partial = own.select((_IS_PARTIAL & pl.col(VALUE).is_not_null()).sum()).item()
        rows, value = _usable(own, target), pl.col(VALUE)
        low = min(task.bounds[0] for task in target.tasks)
        high = max(task.bounds[1] for task in target.tasks)
        outlying = value.filter((value < low) | (value > high))
        totals = rows.select(
            of_any_target=pl.lit(count),
            partial=pl.lit(partial),
            rows=pl.len(),
            given=value.count(),
            fractions=(value != value.round()).sum(),
            above_one=(value > 1).sum(),
            beyond_one=(value.abs() > 1).sum(),
            outlying=outlying.len(),
            example=outlying.first(),
        )
        labels = {each.name: _distinct(each) for each in rows.drop(VALUE)}
        dates = rows.select(AS_OF, TARGET_DATE).drop_nulls().unique().shrink_to_fit()
        return cls(part, names, labels, dates, totals.cast(pl.Float64))


@attrs.frozen(eq=False)
class Figures:
    """One target's figures in the source of this `name`. `notes` say how they were read.

    `labels` has the values in each column that has any. `releases` counts those of `as_of`, if they
    trace the figures' history.
    """

    name: str
    target: Target
    surveys: list[Survey]
    notes: list[str]
    labels: dict[str, pl.Series]
    dates: pl.DataFrame
    totals: dict[str, float]
    releases: int = 0

    @classmethod
    def of(
        cls, name: str, target: Target, surveys: list[Survey], is_only: bool, notes: list[str]
    ) -> "Figures | None":
        """The figures, if any can be used. `is_only` says that no other target could be meant."""
        surveys = [each for each in surveys if each.names] or surveys
        totals = pl.concat(each.totals for each in surveys)
        sums = totals.sum().row(0, named=True)
        if not surveys[0].names and sums["of_any_target"] and not is_only:
            notes.append(f"No column of {name} says which of the hub's targets it is about.")
            return None
        for key, theirs in _together([each.names for each in surveys]).items():
            if not {*theirs} & {*(ours := _key_values(target)[key])}:
                notes.append(f"The {key} in {name} is {some(sorted(theirs))}, never {some(ours)}.")
        if count := int(sums["partial"]):
            notes.append(
                f"Ignored {counted(count, 'figure')} that {name} released before the target date."
            )
        labels = _together([each.labels for each in surveys])
        dates = pl.concat(each.dates for each in surveys).unique()
        found = cls(name, target, surveys, notes, labels, dates, sums)
        if found.share_column and sums["above_one"]:
            notes.append(
                f"Took the counts in {name} as shares of their sum over {found.share_column}."
            )
        if found.are_as_forecast and sums["outlying"] > _MOST_OUTLYING_SHARE * sums["given"]:
            notes.append(
                f"Did not use {name}: figures such as {totals['example'].drop_nulls()[0]:g} are "
                "beyond the limits that tasks.json sets for forecasts, so they seem to be in other "
                "units."
            )
            return None
        return attrs.evolve(found, releases=found._count_releases()) if sums["rows"] else None

    @property
    def share_column(self) -> str | None:
        """The column over which figures make up a whole, if shares of it are forecast."""
        column = self.target.tasks[-1].share_column
        is_shared = column in self.labels and len(self.labels) > 1
        return column if is_shared and self.target.output_type in NUMBER_TYPES else None

    @property
    def are_as_forecast(self) -> bool:
        """Whether the figures are the very numbers that are forecast."""
        return self.target.output_type in NUMBER_TYPES and not self.share_column

    @property
    def are_whole(self) -> bool:
        """Whether the figures are counts. Those that have only been 0 or 1 may be proportions."""
        totals = self.totals
        return self.are_as_forecast and not totals["fractions"] and totals["beyond_one"] > 0

    @property
    def is_backdated(self) -> bool:
        """Whether most releases have as their `as_of` the last target date that they cover."""
        ends = self.dates.group_by(AS_OF).agg(pl.max(TARGET_DATE))
        return self.releases > 0 and 2 * (ends[AS_OF] == ends[TARGET_DATE]).sum() > len(ends)

    def read(self, dates: pl.Series | None) -> Iterator[pl.DataFrame]:
        """The rows of each part, in the same columns. Only these target dates are sure to come."""
        span, surveys = None, [each for each in self.surveys if each.totals["rows"][0]]
        if dates is not None and len(dates) and not dates.has_nulls():
            dates = dates.unique().sort()
            span, wanted = (dates[0], dates[-1]), set(dates)
            surveys = [x for x in surveys if not wanted.isdisjoint(x.labels[TARGET_DATE])]
        columns = pl.DataFrame([each.clear() for each in self.labels.values()])
        with progress(f"Matching {self.name}", len(surveys)) as advance:
            for each in surveys:
                rows = _named(_of_output_type(each.part(span), self.target), self.target)
                yield pl.concat([_usable(rows, self.target), columns], how="diagonal")
                advance(1)

    def _count_releases(self) -> int:
        """How many releases there are, or 0 if `as_of` only dates a late copy of a season.

        It marks releases if there is one for most target dates, or if some figure is in two.
        """
        pairs = self.dates
        releases, dates = pairs[AS_OF].n_unique(), pairs[TARGET_DATE].n_unique()
        # The first release may bring years of figures, so those after it are also counted alone.
        later = pairs.filter(pl.col(TARGET_DATE) >= pl.col(AS_OF).min())[TARGET_DATE].n_unique()
        if releases > dates / 2 or (later and releases - 1 > later / 2):
            return releases
        shared = pairs[TARGET_DATE].filter(pairs[TARGET_DATE].is_duplicated()).unique()
        return releases if len(shared) and self._is_any_repeated(shared) else 0

    def _is_any_repeated(self, dates: pl.Series) -> bool:
        """Whether a figure for one of these dates is in two releases. Few parts usually tell."""
        figure = [name for name in self.labels if name not in (AS_OF, "output_type_id")]
        seen = pl.DataFrame(schema={"figure": pl.UInt64, AS_OF: pl.Date})
        for rows in self.read(dates):
            own = rows.filter(pl.col(TARGET_DATE).is_in(dates.to_list()))
            hashes = own.select(figure).hash_rows().alias("figure")
            seen = pl.concat([seen, pl.DataFrame([hashes, own[AS_OF]])]).unique()
            if seen["figure"].n_unique() < len(seen):
                return True
        return False


_IS_PARTIAL = (pl.col(AS_OF) < pl.col(TARGET_DATE)).fill_null(False)


def _of_output_type(rows: pl.DataFrame, target: Target) -> pl.DataFrame:
    """The rows that suit the target's output type, with both columns of dates."""
    undated = (pl.lit(None, pl.Date).alias(x) for x in (AS_OF, TARGET_DATE) if x not in rows)
    rows, own = rows.with_columns(undated), target.output_type
    if own == "pmf" and "output_type_id" not in rows.columns:
        return rows.clear()
    if "output_type" not in rows.columns:
        return rows
    types = [own] if own == "pmf" else [own, *NUMBER_TYPES]
    return rows.filter(pl.col("output_type").is_in(types).fill_null(True))


def _key_values(target: Target) -> dict[str, list[str]]:
    return target.keys or {"target": [target.name]}


def _keys(rows: pl.DataFrame, target: Target) -> list[str]:
    """The columns by which these rows name their targets."""
    return [name for name in _key_values(target) if name in rows.columns and rows[name].count()]


def _named(rows: pl.DataFrame, target: Target) -> pl.DataFrame:
    """The rows that name this target, or all if they name none."""
    for name in _keys(rows, target):
        rows = rows.filter(pl.col(name).is_in(_key_values(target)[name]))
    return rows


def _usable(rows: pl.DataFrame, target: Target) -> pl.DataFrame:
    """Less figures released before their target date, which count only a part of their week."""
    rows, value = rows.filter(~_IS_PARTIAL), pl.col(VALUE)
    if target.output_type == "pmf":
        return rows.filter(value == 1)
    return rows.with_columns(pl.when(value.abs() <= LARGEST_VALUE).then(value).alias(VALUE))


def _distinct(cells: pl.Series) -> pl.Series:
    """The distinct values, copied so that they do not hold on to the memory of all the cells."""
    return pl.Series(cells.name, cells.unique().drop_nulls().to_list(), cells.dtype)


def _together(parts: list[dict[str, pl.Series]]) -> dict[str, pl.Series]:
    """The distinct values of each column that has any."""
    names = dict.fromkeys(name for each in parts for name in each)
    columns = (pl.concat([each[name] for each in parts if name in each]) for name in names)
    return {each.name: each.unique() for each in columns if len(each)}
