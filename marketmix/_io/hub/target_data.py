"""A hub's target data, or the files given as `truth`, read into columns with standard names."""

import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from marketmix._contracts.schema import folded
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import holds_numbers, numbers
from marketmix._io.cells.options import Options
from marketmix._io.cells.table import Table, some
from marketmix._io.cells.times import holds_dates, times
from marketmix._io.hub.config import Hub, data_files, read_config
from marketmix._io.hub.figures import AS_OF, VALUE, Figures, Part, Span, Survey
from marketmix._io.hub.rounds import TARGET_DATE
from marketmix._io.hub.scanning import load_rows, scan
from marketmix._io.hub.targets import Target, targets_of
from marketmix._io.hub.tasks import DATE, Task, spelt_as
from marketmix._io.tables.headings import RELEASES
from marketmix._report.progress import progress
from marketmix._report.text import counted, listed

USUAL_DELAY_DAYS = 7
_PART_ROWS = 2**18
_STANDARD_NAMES = ("oracle-output", "time-series")
_VALUE_HEADINGS = ("oracle_value", "observation", "value", "observed", "truth", "actual")
_DATE_HEADINGS = ("target_end_date", "target_date", "truth_date", "date", "time", "time_value")
_OTHER_NAMES = {"location": "geo_value"}  # as in Delphi's Epidata, which some hubs follow
_SYNONYMS = {"influenza": "flu", "sarscov2": "covid", "covid19": "covid"}


class _Source(NamedTuple):
    """Some files, with a survey of each part for each target. `notes` say how they were read."""

    name: str
    surveys: list[dict[Target, Survey]]
    notes: list[str]


class _Layout(NamedTuple):
    """A file's headings: for dates, for labels, and for figures, with the keys that those imply."""

    dates: dict[str, str]
    labels: dict[str, str]
    figures: dict[str, dict[str, str]]

    @property
    def headings(self) -> set[str]:
        return {*self.dates.values(), *self.labels.values(), *self.figures}


class TargetData:
    """The sources of these targets' outcomes, each of which is surveyed when first needed."""

    def __init__(self, hub: Hub, options: Options, targets: list[Target]) -> None:
        self.hub, self.options, self.folder = hub, options, hub.folder / "target-data"
        self.targets, self.faults = targets, list[str]()
        self._spellings = {
            "target": [],
            "output_type": [],
            "output_type_id": hub.parts,
        } | hub.labels
        for each in options.truth:
            if not isinstance(each, str):
                raise MarketmixError(
                    f"A hub's truth takes a path or a list of paths, not {type(each).__name__}."
                )

    def figures_of(self, target: Target, notes: list[str]) -> list[Figures]:
        """The target's figures in each source that has any. The one with most releases is first."""
        for sources in self._sources():
            found = []
            for name, surveys, read_notes in sources:
                own, own_notes = [each[target] for each in surveys], [*read_notes]
                if figures := Figures.of(name, target, own, self._is_only(target), own_notes):
                    found.append(figures)
                else:
                    notes += own_notes
            if found:
                # A hub scores against its oracle output, but only releases avoid look-ahead.
                return sorted(found, key=lambda each: -each.releases)
        return []

    def looked_for(self) -> str:
        """A sentence or two on where outcomes were sought, and where else they might be."""
        places = [*self.options.truth, *(f"target-data/{name}" for name in _STANDARD_NAMES)]
        paths = data_files(self.folder, "*")
        paths += dict.fromkeys(path.parent for path in data_files(self.folder, "*/**/*"))
        others = [
            path.relative_to(self.hub.folder).as_posix()
            for path in paths
            if not path.relative_to(self.folder).parts[0].startswith(_STANDARD_NAMES)
        ]
        hint = f", such as {some(others)}" if others and not self.options.truth else ""
        return (
            f"Looked in {some(places)} (.csv, .parquet, .arrow or a folder). "
            f"--truth names other files{hint}."
        )

    def _sources(self) -> Iterator[list[_Source]]:
        """The user's files and then the hub's own, which serve for targets that those lack."""
        if self.options.truth:
            yield [self._user_source]
        yield self._hub_sources

    def _is_only(self, target: Target) -> bool:
        """Whether figures that name no target can only be of this one."""

        def form(each: Target) -> tuple[bool, bool]:
            task = each.tasks[-1]
            return each.output_type == "pmf", bool(task.target_column or task.time_unit)

        rivals = {each.name for each in targets_of(self.hub) if form(each) == form(target)}
        return len(rivals) == 1 or bool(self.options.truth and self.options.target)

    @functools.cached_property
    def _user_source(self) -> _Source:
        surveys, notes = list[dict[Target, Survey]](), list[str]()
        for path in map(Path, self.options.truth):
            if path.is_dir():
                surveys += self._survey_folder(path, notes)
            else:
                surveys += self._survey(path, None, notes)
        names = some([Path(each).name for each in self.options.truth])
        return _Source(names, surveys, list(dict.fromkeys(notes)))

    def _survey_folder(self, folder: Path, notes: list[str]) -> list[dict[Target, Survey]]:
        """Each file that has figures. Other tables, such as lists of places, are skipped."""
        surveys, faults = [], []
        for path in _with_progress(folder.name, data_files(folder, "**/*")):
            try:
                surveys += self._survey(path, folder, notes)
            except MarketmixError as error:
                faults.append(str(error))
        if not surveys:
            empty = f"--truth names the folder {folder}, which holds no table."
            raise MarketmixError(faults[0] if faults else empty)
        if faults:
            notes.append(f"Skipped {counted(len(faults), 'file')}. {faults[0]}")
        return surveys

    @functools.cached_property
    def _hub_sources(self) -> list[_Source]:
        """The oracle output and the time series. It is an error if some exist and none is read."""
        sources = []
        for name in _STANDARD_NAMES:
            paths = data_files(self.folder, f"{name}.*") or data_files(self.folder, f"{name}/**/*")
            surveys, notes = [], list[str]()
            try:
                for path in _with_progress(name, paths):
                    surveys += self._survey(path, self.folder, notes)
            except MarketmixError as error:
                self.faults.append(str(error))
            else:
                sources += [_Source(f"target-data/{name}", surveys, notes[:1])] if surveys else []
        if self.faults and not sources:
            raise MarketmixError(self.faults[0])
        return sources

    def _survey(
        self, path: Path, root: Path | None, notes: list[str]
    ) -> list[dict[Target, Survey]]:
        """Survey one file's parts for every target."""
        return [
            {target: Survey.of(part, rows, target) for target in self.targets}
            for part, rows in self._parts(path, root, notes)
        ]

    def _parts(
        self, path: Path, root: Path | None, notes: list[str]
    ) -> Iterator[tuple[Part, pl.DataFrame]]:
        """One file's parts, each with its rows.

        The folders between `root` and it may name columns, as a=b. A file that can be scanned is
        read again when it is needed, and any other is held.
        """
        steps = path.relative_to(root).parts if root else (path.name,)
        pairs = (step.partition("=") for step in steps[:-1])
        partitions = {name: unquote(value) for name, is_pair, value in pairs if is_pair}
        # In the standard folders, a date in a name only divides the latest figures among files.
        is_standard = root == self.folder and steps[0].startswith(_STANDARD_NAMES)
        release = None if is_standard else DATE.search(path.name)

        def loaded(rows: pl.LazyFrame | None, first: int = 0) -> Table:
            table = load_rows(path, rows, self.options.encoding, first)
            return table.with_columns(*(pl.lit(x).alias(name) for name, x in partitions.items()))

        whole = None if release else scan(path)
        head = loaded(None if whole is None else whole.head(_PART_ROWS))
        layout = self._layout(head, path, notes)
        start = _with_release(self._figures(head, layout), release and release[0])
        if whole is None:
            yield (lambda _: start), start
            return
        schema, date = whole.collect_schema(), layout.dates.get(TARGET_DATE, "")
        needed = whole.select(name for name in schema if name in layout.headings)

        def read(first: int, span: Span | None) -> pl.DataFrame:
            rows = needed.slice(first, _PART_ROWS)
            if span and schema.get(date) == pl.Date:
                rows = rows.filter(pl.col(date).is_between(*span))
            return self._figures(loaded(rows, first), layout)

        yield functools.partial(read, 0), start
        for first in range(_PART_ROWS, whole.select(pl.len()).collect().item(), _PART_ROWS):
            yield functools.partial(read, first), read(first, None)

    def _layout(self, table: Table, path: Path, notes: list[str]) -> _Layout:
        if value := _first_column(table, _VALUE_HEADINGS):
            figures = {value: self._keys_in_file_name(path.name)}
        elif wide := _columns_of_targets(self.hub, table):
            figures = {column: _keys_of(task) for column, task in wide.items()}
            meanings = listed([f"{column} for {task.target!r}" for column, task in wide.items()])
            notes.append(f"In {path.name}, took the column {meanings}.")
        else:
            raise MarketmixError(
                f"{path} has no column that says what happened. Call one observation, or name "
                "each after its target."
            )
        dates = {AS_OF: self._release_column(table), TARGET_DATE: self._date_column(table)}
        labels = {x: table.find(x) or table.find(_OTHER_NAMES.get(x, x)) for x in self._spellings}
        return _Layout(
            {role: name for role, name in dates.items() if name},
            {role: name for role, name in labels.items() if name and name != dates[TARGET_DATE]},
            figures,
        )

    def _figures(self, table: Table, layout: _Layout) -> pl.DataFrame:
        """A row for each figure, with whichever dates and task ids the table has."""
        labels, parts = {role: _dates(table, name) for role, name in layout.dates.items()}, []
        for role, name in layout.labels.items():
            labels[role] = spelt_as(table.frame[name], self._spellings[role])
        for column, named in layout.figures.items():
            values = pl.Series(numbers(table, column), nan_to_null=True)
            lacking = {name: pl.lit(each) for name, each in named.items() if name not in labels}
            parts.append(pl.DataFrame({VALUE: values} | labels).with_columns(**lacking))
        return pl.concat(parts, how="diagonal")

    def _release_column(self, table: Table) -> str | None:
        """`as_of`, or else a column of dates with another heading for releases."""
        if found := table.find("as_of"):
            return found
        others = (table.find(name) for name in RELEASES if name not in self.hub.labels)
        return next((name for name in others if name and holds_dates(table, name)), None)

    def _date_column(self, table: Table) -> str | None:
        """The column of target dates: by its heading, or else the only unexplained dates."""
        stated = read_config(self.hub.folder, "target-data").get("date_col")
        names = [stated, *(task.target_column for task in self.hub.tasks), *_DATE_HEADINGS]
        if found := _first_column(table, (str(name) for name in names if name)):
            return found
        known = {*self.hub.labels, self._release_column(table)}
        dates = [name for name in table.columns if name not in known and holds_dates(table, name)]
        return dates[0] if len(dates) == 1 else None

    def _keys_in_file_name(self, name: str) -> dict[str, str]:
        """The keys of the target that a name such as latest-ILI_incidence.csv ends in."""
        stem = folded(DATE.sub("", name.partition(".")[0]))
        fits = [
            (len(folded(label)), task)
            for task in self.hub.tasks
            for label in (task.target, *(values[0] for values in task.keys.values() if values))
            if stem.endswith(folded(label))
        ]
        return _keys_of(max(fits, key=lambda fit: fit[0])[1]) if fits else {}


def _with_progress(name: str, paths: list[Path]) -> Iterator[Path]:
    with progress(f"Reading {name}", len(paths)) as advance:
        for path in paths:
            yield path
            advance(1)


def _first_column(table: Table, headings: Iterable[str]) -> str | None:
    """The table's column for the first of these headings that it has."""
    return next(filter(None, map(table.find, headings)), None)


def _keys_of(task: Task) -> dict[str, str]:
    """The cells by which a row names this task's target."""
    return {key: values[0] for key, values in task.keys.items()} or {"target": task.target}


def _with_release(rows: pl.DataFrame, date: str | None) -> pl.DataFrame:
    """Give a snapshot that has no `as_of` the date in its file's name."""
    if AS_OF in rows.columns or TARGET_DATE not in rows.columns or not date:
        return rows
    named = pl.lit(date).str.to_date("%F", strict=False)
    # No figure is out on its own date, so such a name gives the last week covered, not the release.
    is_early = named <= pl.col(TARGET_DATE).max()
    later = pl.col(TARGET_DATE).max() + pl.duration(days=USUAL_DELAY_DAYS + 1)
    return rows.with_columns(pl.when(is_early).then(later).otherwise(named).alias(AS_OF))


def _dates(table: Table, column: str) -> pl.Series:
    if table.frame[column].dtype == pl.Date:
        return table.frame[column]
    if not table.frame[column].count():
        return pl.repeat(None, len(table), dtype=pl.Date, eager=True)
    moments = pl.Series(times(table, column), nan_to_null=True)
    if moments.dtype != pl.Datetime and moments.count():
        raise table.fault(column, moments.is_not_null().arg_true()[0], "is not a date.")
    return moments.cast(pl.Date)


def _columns_of_targets(hub: Hub, table: Table) -> dict[str, Task]:
    """Each column's target, in a table with a column for each, such as flu, rsv and covid.

    A column fits a target if it has its name, or else a word that only that target has and none
    that only others have. A target that several columns fit gets none.
    """
    tasks = {each.name: each.tasks[-1] for each in targets_of(hub) if each.output_type != "pmf"}
    # A time series cannot hold a target that has no date, such as the season's peak.
    tasks = {name: task for name, task in tasks.items() if task.target_column or task.time_unit}
    columns = [name for name in table.columns if holds_numbers(table, name)]
    found = {}
    for name, task in tasks.items():
        others = {word for other in tasks if other != name for word in _words(other)}
        own, foreign = _words(name) - others, others - _words(name)
        fits = [each for each in columns if folded(each) == folded(name)]
        if others and not fits:
            fits = [each for each in columns if _words(each) & own and not _words(each) & foreign]
        if len(fits) == 1:
            found[fits[0]] = task
    return found


def _words(name: str) -> set[str]:
    return {_SYNONYMS.get(word, word) for word in re.findall(r"[^\W_]+", name.casefold())}
