"""The search for columns that may bear on timing, by their cells, headings and patterns."""

import contextlib
import functools
import itertools

import attrs
import numpy as np
import polars as pl

from marketmix._arrays import Array
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import has_fractions, holds_numbers, numbers
from marketmix._io.cells.options import folded
from marketmix._io.cells.table import Table
from marketmix._io.cells.times import holds_dates, looks_like_times, times
from marketmix._io.tables import headings, horizons, patterns
from marketmix._io.tables.horizons import Outcomes
from marketmix._io.tables.runs import heads_of

_SAMPLE_ROWS, _SAMPLE_ROUNDS = 100_000, 5000
_MOST_UNNAMED = 8


class Search:
    """`clocks` are the columns of dates or whole-number times, and `found` the roles so far."""

    def __init__(self, table: Table, found: dict[str, list[str]]) -> None:
        self.table, self.found, self.options = table, found, table.options
        loose = [] if self.options.round else found.get("round", [])
        used = {name for names in found.values() for name in names if name not in loose}
        used |= {*self.options.experts, *self.options.exclude, *self.options.benchmark}
        self.free = [name for name in table.columns if name not in used]
        self.clocks = [*found.get("time", []), *found.get("resolved", [])]
        self._moments: dict[str, Array] = {}

    @functools.cached_property
    def heads(self) -> Table:
        return self._heads(self.table.frame)

    def _heads(self, frame: pl.DataFrame) -> Table:
        """A row for each stretch of a round's rows. Its notes are not kept."""
        table = attrs.evolve(self.table, frame=frame, notes=[])
        if "expert" not in self.found:
            return table
        roles = ("observed", "round", "series", "unit", "horizon")
        shared = [name for role in roles for name in self.found.get(role, [])]
        others = [name for name in self.free if not has_fractions(table, name)]
        return heads_of(table, list({*shared, *self.clocks, *others}))[1]

    def moments(self, name: str) -> Array:
        if name not in self._moments:
            self._moments[name] = times(self.heads, name)
        return self._moments[name]

    def _is_whole(self, name: str) -> bool:
        return holds_numbers(self.table, name) and not has_fractions(self.table, name)

    def find_clocks(self) -> None:
        table, named = self.table, self.found.get("round", [])
        self.clocks += [
            name for name in self.free if name not in named and holds_dates(table, name)
        ]
        if len(self.clocks) < 2:
            self.clocks += [
                name
                for name in self.free
                if headings.says_origin(name) or headings.says_target(name)
                if name not in self.clocks and self._is_whole(name)
            ]
        for name in named:  # a round may be named for its time, or for the time that it forecasts
            if len(self.clocks) < 2 and name not in self.clocks and holds_dates(table, name):
                with contextlib.suppress(MarketmixError):
                    if not self.clocks or self.precedes(self.clocks[0], name):
                        self.clocks.append(name)
                    elif not self._is_surely_origin(self.clocks[0]) and self.precedes(
                        name, self.clocks[0]
                    ):
                        self.clocks.insert(0, name)
        if len(self.clocks) == 1 and not holds_dates(table, only := self.clocks[0]):
            is_one_of_two = headings.says_origin(only) or headings.says_target(only)
            self.clocks += self._counting() if is_one_of_two else []

    def require_readable(self) -> None:
        """Text that is meant as times joins the clocks or stops the run, unless it only labels."""
        named = self.found.get("round", [])
        for name in self.free:
            if name in self.clocks or not looks_like_times(self.table, name):
                continue
            is_alone = not self.clocks and "horizon" not in self.found
            if name in named and (is_alone or len(self.clocks) > 1 or folded(name) == "round"):
                continue
            try:
                self.moments(name)
            except MarketmixError as error:
                raise MarketmixError(
                    f"{error} The column seems to hold times. Write them in full or, if they have "
                    f"no bearing on when outcomes were known, give --exclude {name!r} or "
                    "--resolved ''."
                ) from None
            self.clocks += [] if name in named else [name]

    def _is_surely_origin(self, name: str) -> bool:
        return bool(self.options.time) or folded(name) == "time" or headings.says_origin(name)

    def _counting(self) -> list[str]:
        """A column such as `week` or `t`, if it alone counts the time."""
        named = [
            name
            for name in dict.fromkeys([*self.found.get("round", []), *self.free])
            if folded(name) in headings.COUNTING and not headings.says_horizon(name)
            if name not in self.clocks and self._is_whole(name)
        ]
        return named if len(named) == 1 else []

    def find_horizon(self) -> None:
        if "horizon" not in self.found and self.options.horizon is None:
            free = [
                each for each in self.free if each not in (*self.clocks, *self.options.outcomes)
            ]
            named = filter(self._is_horizon, filter(headings.mentions_horizon, free))
            spelt = (name for name in free if horizons.holds_lengths(self.table, name))
            if name := next(itertools.chain(named, spelt), None):
                self.found["horizon"] = [name]
        if "horizon" in self.found:
            if self.found.get("round") == self.found["horizon"]:
                del self.found["round"]
            if not self.clocks and self.options.time != "" and self.options.resolved != "":
                self.clocks = self._counting()

    def _is_horizon(self, name: str) -> bool:
        if not self.table.sample(name):
            return False
        if has_fractions(self.table, name) or not headings.says_horizon(name):
            # It may be an expert's name, but a horizon takes a few values over and over.
            is_few = 3 * self.table.frame[name].n_unique() <= len(self.table)
            return is_few and holds_numbers(self.table, name) and not self.options.odds
        if folded(name) != "step" or len(self.clocks) > 1:
            return True
        within, frame = (
            [*self.found.get("series", []), *self.found.get("unit", [])],
            self.heads.frame,
        )
        if not (clocks := self.clocks or self._counting()):
            within += [each for each in self._labels(self.heads) if each != name]
            is_repeated = frame.n_unique(list({name, *within})) < len(frame)
            return "expert" not in self.found and is_repeated and self._restarts(name, within, None)
        # A step that goes hand in hand with the time merely counts the rounds.
        both, steps, moments = (
            frame.n_unique([*within, *each]) for each in ([name, *clocks], [name], clocks)
        )
        if both == steps or both > moments or frame[name].n_unique() == 1:
            return both > steps
        return self._restarts(name, within, clocks[0])

    def _restarts(self, name: str, within: list[str], clock: str | None) -> bool:
        """Whether a count ever goes back as the time, or else the table, goes on."""
        rows = attrs.evolve(self.table, notes=[])
        groups = {*within, *self.found.get("expert", [])}
        frame = pl.DataFrame(
            {
                "at": times(rows, clock) if clock else np.arange(len(rows)),
                "count": horizons.counts_of(rows, name)[0],
                "group": rows.frame.select(*groups).to_struct() if groups else 0,
            }
        )
        falls = (pl.col("count").diff().over("group") < 0).any()
        return bool(frame.sort("at", "count").select(falls).item())

    def _labels(self, rows: Table) -> list[str]:
        """The free columns that may say what a round is about."""
        return [
            name
            for name in self.free
            if not holds_numbers(rows, name) or (headings.says_place(name) and self._is_whole(name))
        ]

    def outcomes(self, rows: Table, parts: dict[str, Array]) -> Outcomes:
        labels = [*self.found.get("series", []), *self.found.get("unit", [])]
        labels += [name for name in self._labels(rows) if name not in (*parts, *self.clocks)]
        return Outcomes.of(rows, self.found["observed"], labels, *parts.values())

    def find_unnamed(self) -> None:
        """Whole numbers under other names, which the rows' pattern shows to be times or steps."""
        known = [*self.clocks, *self.found.get("horizon", [])]
        whole = [name for name in self.free if name not in known and self._is_whole(name)]
        if not whole or len(known) > 2 or len(known) + len(whole) < 2:
            return
        rows = self._heads(self.table.frame.head(_SAMPLE_ROWS))
        rows = attrs.evolve(rows, frame=rows.frame.head(_SAMPLE_ROUNDS))
        columns = {
            name: times(rows, name) if name in self.clocks else horizons.counts_of(rows, name)[0]
            for name in known
        }
        for name in whole:
            with contextlib.suppress(MarketmixError):
                if len(columns) < _MOST_UNNAMED and patterns.is_even(cells := numbers(rows, name)):
                    columns[name] = cells
        sizes = range(3, max(1, len(known)), -1)
        for names in (each for size in sizes for each in itertools.combinations(columns, size)):
            parts = {name: columns[name] for name in names}
            if not {*known} <= {*names} or any(np.isnan(each).any() for each in parts.values()):
                continue
            for clocks, horizon in patterns.readings(parts, self.outcomes(rows, parts)):
                stated = self.found.get("horizon", [] if self.options.horizon == "" else horizon)
                if {*self.clocks} <= {*clocks} and horizon == stated:
                    self.clocks = clocks
                    self.found.update({"horizon": horizon} if horizon else {})
                    return

    def precedes(self, one: str, other: str) -> bool:
        """Whether one column is never later than another."""
        first, second = self.moments(one), self.moments(other)
        return first.dtype == second.dtype and not (first > second).any()
