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
from marketmix._io.cells.loading import load
from marketmix._io.cells.numbers import holds_numbers, numbers
from marketmix._io.cells.options import Options
from marketmix._io.cells.table import Table, some
from marketmix._io.cells.times import holds_dates, times
from marketmix._io.hub.config import Hub, data_files, read_config
from marketmix._io.hub.rounds import TARGET_DATE
from marketmix._io.hub.targets import targets_of
from marketmix._io.hub.tasks import DATE, Task, spelt_as
from marketmix._io.tables.headings import RELEASES
from marketmix._report.text import counted, listed

AS_OF, VALUE = " as of", " value"
USUAL_DELAY_DAYS = 7
_STANDARD_NAMES = ("oracle-output", "time-series")
_VALUE_HEADINGS = ("oracle_value", "observation", "value", "observed", "truth", "actual")
_DATE_HEADINGS = ("target_end_date", "target_date", "truth_date", "date", "time", "time_value")
_OTHER_NAMES = {"location": "geo_value"}  # as in Delphi's Epidata, which some hubs follow
_SYNONYMS = {"influenza": "flu", "sarscov2": "covid", "covid19": "covid"}


class Figures(NamedTuple):
    """Figures, with whichever task ids they have. `name` says where they came from.

    `releases` counts the values of `as_of`, if they trace the figures' history. `notes` say how
    the figures were read, for when they are used.
    """

    name: str
    rows: pl.DataFrame
    releases: int = 0
    notes: tuple[str, ...] = ()


class TargetData:
    """The sources of a hub's outcomes, each of which is read when first needed."""

    def __init__(self, hub: Hub, options: Options) -> None:
        self.hub, self.options, self.folder = hub, options, hub.folder / "target-data"
        self.faults = list[str]()
        for each in options.truth:
            if not isinstance(each, str):
                raise MarketmixError(
                    f"A hub's truth takes a path or a list of paths, not {type(each).__name__}."
                )

    def sources(self) -> Iterator[list[Figures]]:
        """The user's files and then the hub's own, which serve for targets that those lack."""
        if self.options.truth:
            yield [self._user_figures]
        yield self._hub_figures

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

    @functools.cached_property
    def _user_figures(self) -> Figures:
        parts, notes = list[pl.DataFrame](), list[str]()
        for path in map(Path, self.options.truth):
            if path.is_dir():
                parts += self._read_folder(path, notes)
            else:
                parts.append(self._read_file(path, None, notes))
        names = some([Path(each).name for each in self.options.truth])
        return Figures(names, pl.concat(parts, how="diagonal"), notes=tuple(dict.fromkeys(notes)))

    def _read_folder(self, folder: Path, notes: list[str]) -> list[pl.DataFrame]:
        """The figures in each file. Other tables, such as lists of places, are skipped."""
        parts, faults = [], []
        for path in data_files(folder, "**/*"):
            try:
                parts.append(self._read_file(path, folder, notes))
            except MarketmixError as error:
                faults.append(str(error))
        if not parts:
            empty = f"--truth names the folder {folder}, which holds no table."
            raise MarketmixError(faults[0] if faults else empty)
        if faults:
            notes.append(f"Skipped {counted(len(faults), 'file')}. {faults[0]}")
        return parts

    @functools.cached_property
    def _hub_figures(self) -> list[Figures]:
        """The oracle output and the time series. It is an error if some exist and none is read."""
        sources = []
        for name in _STANDARD_NAMES:
            paths = data_files(self.folder, f"{name}.*") or data_files(self.folder, f"{name}/**/*")
            notes = list[str]()
            try:
                if parts := [self._read_file(path, self.folder, notes) for path in paths]:
                    rows = pl.concat(parts, how="diagonal")
                    sources.append(Figures(f"target-data/{name}", rows, notes=tuple(notes[:1])))
            except MarketmixError as error:
                self.faults.append(str(error))
        if self.faults and not sources:
            raise MarketmixError(self.faults[0])
        return sources

    def _read_file(self, path: Path, root: Path | None, notes: list[str]) -> pl.DataFrame:
        """One file's figures. The folders between `root` and it may name columns, as a=b."""
        table = load([path], Options(decimal="point", encoding=self.options.encoding))
        folders = path.relative_to(root).parent.parts if root else ()
        pairs = (part.partition("=") for part in folders)
        partitions = {name: pl.lit(unquote(value)) for name, is_pair, value in pairs if is_pair}
        table = Table(table.frame.with_columns(**partitions), table.options, table.origins)
        if value := _first_column(table, _VALUE_HEADINGS):
            keys = {value: self._keys_in_file_name(path.name)}
        elif wide := _columns_of_targets(self.hub, table):
            keys = {column: _keys_of(task) for column, task in wide.items()}
            meanings = listed([f"{column} for {task.target!r}" for column, task in wide.items()])
            notes.append(f"In {path.name}, took the column {meanings}.")
        else:
            raise MarketmixError(
                f"{path} has no column that says what happened. Call one observation, or name "
                "each after its target."
            )
        labels, parts = self._labels(table), []
        for column, named in keys.items():
            values = pl.Series(numbers(table, column), nan_to_null=True)
            lacking = {name: pl.lit(each) for name, each in named.items() if name not in labels}
            parts.append(pl.DataFrame({VALUE: values} | labels).with_columns(**lacking))
        rows = pl.concat(parts, how="diagonal")
        # In the standard folders, a date in a name only divides the latest figures among files.
        is_standard = root == self.folder and path.relative_to(root).parts[0].startswith(
            _STANDARD_NAMES
        )
        return rows if is_standard else _with_release(rows, path.name)

    def _labels(self, table: Table) -> dict[str, pl.Series]:
        """The dates and task ids that a table has."""
        dates = {AS_OF: self._release_column(table), TARGET_DATE: self._date_column(table)}
        columns = {role: _dates(table, name) for role, name in dates.items() if name}
        spellings = {"target": [], "output_type": [], "output_type_id": self.hub.parts}
        for name, labels in (spellings | self.hub.labels).items():
            found = table.find(name) or table.find(_OTHER_NAMES.get(name, name))
            if found and found != dates[TARGET_DATE]:
                columns[name] = spelt_as(table.frame[found], labels)
        return columns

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


def _first_column(table: Table, headings: Iterable[str]) -> str | None:
    """The table's column for the first of these headings that it has."""
    return next(filter(None, map(table.find, headings)), None)


def _keys_of(task: Task) -> dict[str, str]:
    """The cells by which a row names this task's target."""
    return {key: values[0] for key, values in task.keys.items()} or {"target": task.target}


def _with_release(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """Give a snapshot that has no `as_of` the date in its file's name."""
    if AS_OF in rows.columns or TARGET_DATE not in rows.columns or not (date := DATE.search(name)):
        return rows
    named = pl.lit(date[0]).str.to_date("%F", strict=False)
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
