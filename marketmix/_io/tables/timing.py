"""Which columns say when forecasts were made and outcomes known. In doubt, reading stops."""

import contextlib
import functools
import itertools

import attrs
import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import has_fractions, holds_numbers, numbers
from marketmix._io.cells.options import CALENDAR, folded
from marketmix._io.cells.table import Table, some
from marketmix._io.cells.times import holds_dates, times
from marketmix._io.tables import headings, horizons, patterns
from marketmix._io.tables.horizons import Outcomes, Step
from marketmix._io.tables.runs import heads_of

_SAMPLE_ROWS, _SAMPLE_ROUNDS = 100_000, 5000
_MOST_UNNAMED = 8
_OTHERWISE = "If each outcome is known by the next time, give --resolved '' instead."
_OR_NO_HORIZON = "Or give --delay, or --horizon '' if the column has no bearing on time."


def settle_timing(table: Table, found: dict[str, list[str]]) -> Table:
    """Put `time`, `resolved` and `horizon` in `found`. The table gains any that is worked out."""
    return _Timing(table, found).settle()


class _Timing:
    """`clocks` are the columns of dates, or of times that are whole numbers."""

    def __init__(self, table: Table, found: dict[str, list[str]]) -> None:
        self.table, self.found, self.options = table, found, table.options
        loose = [] if self.options.round else found.get("round", [])
        used = {name for names in found.values() for name in names if name not in loose}
        used |= {*self.options.experts, *self.options.exclude, *self.options.benchmark}
        self.free = [name for name in table.columns if name not in used]
        self.clocks = [*found.get("time", []), *found.get("resolved", [])]
        self._moments: dict[str, Array] = {}

    def settle(self) -> Table:
        options, found = self.options, self.found
        if options.time != "" and not (options.resolved == "" and options.time):
            self._find_clocks()
        self._find_horizon()
        is_open = options.time != "" and options.resolved != ""
        if is_open:
            self._find_unnamed()
        if len(self.clocks) > 1 and options.time != "":
            self._choose_clocks()
        elif self.clocks and "resolved" not in found:
            found["time"] = self.clocks
        if "time" in found and "resolved" in found:
            return self._with_missing_origins()
        if "horizon" in found and options.resolved != "" and (self.clocks or is_open):
            return self._by_horizon(found["horizon"][0])
        if "resolved" in found and is_open:
            return self._by_resolved(found["resolved"][0])
        return self.table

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

    def _times(self, name: str) -> Array:
        if name not in self._moments:
            self._moments[name] = times(self.heads, name)
        return self._moments[name]

    def _is_whole(self, name: str) -> bool:
        return holds_numbers(self.table, name) and not has_fractions(self.table, name)

    def _find_clocks(self) -> None:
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
                    if not self.clocks or self._precedes(self.clocks[0], name):
                        self.clocks.append(name)
                    elif "resolved" in self.found:
                        self.clocks.insert(0, name)
        if len(self.clocks) == 1 and not holds_dates(table, only := self.clocks[0]):
            is_one_of_two = headings.says_origin(only) or headings.says_target(only)
            self.clocks += self._counting() if is_one_of_two else []

    def _counting(self) -> list[str]:
        """A column such as `week` or `t`, if it alone counts the time."""
        named = [
            name
            for name in dict.fromkeys([*self.found.get("round", []), *self.free])
            if folded(name) in headings.COUNTING and not headings.says_horizon(name)
            if name not in self.clocks and self._is_whole(name)
        ]
        return named if len(named) == 1 else []

    def _find_horizon(self) -> None:
        if "horizon" not in self.found and self.options.horizon is None:
            for name in filter(headings.mentions_horizon, self.free):
                if name not in (*self.clocks, *self.options.outcomes) and self._is_horizon(name):
                    self.found["horizon"] = [name]
                    break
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
        if not (clocks := self.clocks or self._counting()):
            return False
        # A step that goes hand in hand with the time merely counts the rounds.
        within, frame = (
            [*self.found.get("series", []), *self.found.get("unit", [])],
            self.heads.frame,
        )
        both, steps, moments = (
            frame.n_unique([*within, *each]) for each in ([name, *clocks], [name], clocks)
        )
        return both > steps and (both > moments or frame[name].n_unique() == 1)

    def _outcomes(self, rows: Table, parts: dict[str, Array]) -> Outcomes:
        labels = [*self.found.get("series", []), *self.found.get("unit", [])]
        labels += [
            name
            for name in self.free
            if name not in (*parts, *self.clocks)
            if not holds_numbers(rows, name) or (headings.says_place(name) and self._is_whole(name))
        ]
        return Outcomes.of(rows, self.found["observed"], labels, *parts.values())

    def _find_unnamed(self) -> None:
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
            for clocks, horizon in patterns.readings(parts, self._outcomes(rows, parts)):
                stated = self.found.get("horizon", [] if self.options.horizon == "" else horizon)
                if {*self.clocks} <= {*clocks} and horizon == stated:
                    self.clocks = clocks
                    self.found.update({"horizon": horizon} if horizon else {})
                    return

    def _precedes(self, one: str, other: str) -> bool:
        """Whether one column is never later than another."""
        first, second = self._times(one), self._times(other)
        return first.dtype == second.dtype and not (first > second).any()

    def _choose_clocks(self) -> None:
        """The earliest time is when a forecast was made, and the latest when its outcome came."""
        options, found, clocks = self.options, self.found, self.clocks
        known = found["resolved"][0] if options.resolved else None
        known = known or next(filter(headings.says_settled, clocks), None)
        made = found["time"][0] if options.time or (known and "time" in clocks) else None
        origins = [name for name in clocks if headings.says_origin(name) and name != known]
        targets = [name for name in clocks if headings.says_target(name) and name != made]
        if not made and origins and (known or targets or len(clocks) > 2):
            made = origins[0]
        if made and len(clocks) == 2 and targets:
            known = known or targets[0]
        if not (made and known):
            made, known = self._by_order(made, known, origins, targets)
        found["time"] = [made]
        found.pop("resolved", None)
        if known and options.resolved != "":
            found["resolved"] = [known]
            named = found.get("round", [""])[0]
            if named in (made, known) and not options.round and folded(named) != "round":
                del found["round"]

    def _by_order(
        self, made: str | None, known: str | None, origins: list[str], targets: list[str]
    ) -> tuple[str, str | None]:
        clocks = [name for name in self.clocks if name in (made, known) or not self._is_idle(name)]
        doubt = MarketmixError(
            f"The columns {some(clocks)} hold times, and the table does not show which is which. "
            "Give --time for the one that says when the forecasts were made, and --resolved for "
            f"when the outcomes became known. {_OTHERWISE}"
        )
        if len({self._times(name).dtype for name in clocks}) > 1:
            raise doubt
        others = [name for name in clocks if name != known]
        varying = [name for name in others if name not in targets and self._varies(name)]
        is_stamped = len(varying) == 1 and made in (None, *varying)
        first = [name for name in others if all(self._precedes(name, each) for each in others)]
        named = origins or [name for name in others if name not in targets and (known or targets)]
        if not (choice := [made] if made else varying * is_stamped or first or named[:1]):
            raise doubt
        made = choice[0]
        later = [name for name in others if name != made and not self._precedes(name, made)]
        if known or self.options.resolved == "" or len(clocks) == 1 or (is_stamped and not later):
            return made, known
        for name in later:
            is_clear = name in targets or made in (*origins, *varying) or self._precedes(made, name)
            if is_clear and all(self._precedes(each, name) for each in later):
                return made, name
        if not later and made in origins:
            return made, None
        raise doubt

    def _is_idle(self, name: str) -> bool:
        """Whether a column only repeats another, or names the month or season that it falls in."""
        cells, place = self._times(name), self.clocks.index(name)
        for index, other in enumerate(self.clocks):
            if index != place and self._precedes(name, other):
                if np.array_equal(cells, self._times(other), equal_nan=True):
                    if index < place:
                        return True
                elif folded(name) in (*CALENDAR[:-1], "season") and cells.dtype.kind == "M":
                    starts = np.unique(cells)
                    within = starts[starts.searchsorted(self._times(other), "right") - 1]
                    if (within == cells).all() and not headings.says_target(other):
                        return True
        return False

    def _varies(self, name: str) -> bool:
        """Whether a question's rows differ in this time, as only their forecasts' times can."""
        named = self.found.get("round", [])
        if not named or name in named or folded(named[0]) in headings.COUNTING[1:]:
            return False
        within = [*named, *self.found.get("series", []), *self.found.get("unit", [])]
        return self.heads.frame.n_unique([*within, name]) > self.heads.frame.n_unique(within)

    def _by_horizon(self, horizon: str) -> Table:
        """Work out the second time from a lone one and the horizon."""
        counts, step = horizons.counts_of(self.heads, horizon)
        if self.options.horizon_step:
            step = horizons.stated_step(self.options.horizon_step)
        is_next = step is None and (counts == counts[0]).all() and counts[0] in (0, 1)
        if is_next or (self.options.delay is not None and not self.options.horizon_step):
            return self._by_resolved(self.clocks[0]) if "resolved" in self.found else self.table
        if not self.clocks:
            raise MarketmixError(
                f"The column {horizon!r} says how far ahead the forecasts look, but none says when "
                f"they were made. Name one with --time. {_OR_NO_HORIZON}"
            )
        clock = self.clocks[0]
        if (missing := np.isnan(self._times(clock))).any():
            raise self.heads.fault(clock, int(missing.argmax()), "should hold a time.")
        if isinstance(step, float) == (self._times(clock).dtype.kind == "M") and step is not None:
            if self.options.horizon_step:
                raise MarketmixError("--horizon-step needs a unit for dates, and none for numbers.")
            step = None
        is_target, step = self._relation(clock, horizon, counts, step)
        quiet = attrs.evolve(self.table, notes=[])
        counts = horizons.counts_of(quiet, horizon)[0] * (-1 if is_target else 1)
        other = f"{clock} {'-' if is_target else '+'} {horizon}"
        pair = [[other], [clock]] if is_target else [[clock], [other]]
        self.found.update(zip(("time", "resolved"), pair, strict=True))
        self.table.notes.append(f"A step of {horizon} was taken to be {horizons.spell(step)}.")
        return self._with(other, horizons.shifted(times(quiet, clock), counts, step))

    def _relation(self, clock: str, horizon: str, counts: Floats, step: Step) -> tuple[bool, Step]:
        """Whether a lone time is the one that was forecast, and the length of a step."""
        moments, options = self._times(clock), self.options
        if (wrong := ~(abs(counts) < 1e6)).any():
            raise self.heads.fault(
                horizon,
                int(wrong.argmax()),
                f"does not say how many steps ahead the forecast looks. {_OR_NO_HORIZON}",
            )
        outcomes = self._outcomes(self.heads, {clock: moments, horizon: counts})
        repeats, is_constant = outcomes.repeats(moments, counts), (counts == counts[0]).all()
        is_named_target = "resolved" in self.found or headings.says_target(clock)
        is_target = bool(options.resolved) or repeats > 0 or (is_named_target and not repeats)
        is_origin = options.time or repeats < 0 or headings.says_origin(clock) or is_constant
        if (is_target and options.time) or not (is_target or is_origin):
            raise MarketmixError(
                f"Beside {horizon!r}, the column {clock!r} may say when the forecasts were made "
                f"(--time {clock}) or what time they are for (--resolved {clock})"
                f"{', as its repeated outcomes suggest' * (repeats > 0)}. Give the right one. "
                f"{_OR_NO_HORIZON}"
            )
        if step is not None:
            return is_target, step
        find = horizons.steps_to_origins if is_target else horizons.steps_to_targets
        steps = [] if is_constant else find(moments, counts, outcomes)
        if not steps and moments.dtype.kind != "M":
            is_plain = not is_constant or (np.diff(np.unique(moments)) == 1).all()
            steps = [1.0] * bool(is_plain and outcomes.repeats(moments + counts, counts) >= 0)
        if not steps:
            raise MarketmixError(
                f"The column {horizon!r} says how many steps lie between a forecast and its "
                f"outcome, but neither it nor {clock!r} shows how long a step is. Give "
                f"--horizon-step, such as 1h, 1d, 1w or 1mo. {_OR_NO_HORIZON}"
            )
        return is_target, steps[0]

    def _by_resolved(self, known: str) -> Table:
        """Without a time, no forecast can have used an outcome that came with or after its own."""
        moments = times(attrs.evolve(self.table, notes=[]), known)
        self.found["time"] = [name := f"{known} (filled)" if np.isnan(moments).any() else known]
        if name == known:
            return self.table
        return self._with(name, np.where(np.isnan(moments), np.fmax.reduce(moments), moments))

    def _with_missing_origins(self) -> Table:
        """Forecasts of the future, with no origin, start from the last time before their first."""
        table, made, known = self.table, self.found["time"][0], self.found["resolved"][0]
        if not table.frame[made].has_nulls() or headings.says_settled(known):
            return table
        quiet, series = attrs.evolve(table, notes=[]), self.found.get("series", [])
        rows = pl.DataFrame(
            {
                "made": times(quiet, made),
                "due": times(quiet, known),
                "is_open": table.labels(self.found["observed"][0]).is_null(),
                "series": table.labels(series[0]) if series else 0,
            },
            nan_to_null=True,
        )
        due, is_future = pl.col("due"), pl.col("made").is_null() & pl.col("is_open")
        start = due.filter(due < due.filter(is_future).min()).max()
        anywhere = pl.min_horizontal(pl.col("made").max(), start)
        origin = pl.when(is_future).then(pl.coalesce(start.over("series"), anywhere))
        filled = rows.select(pl.coalesce("made", origin)).to_series()
        if count := filled.count() - rows["made"].count():
            table.notes.append(
                f"Where {made} is empty ({count:,} of the rows), it was taken to be the last "
                f"{known} before those rows."
            )
        return self._with(made, filled.to_numpy())

    def _with(self, name: str, moments: Array) -> Table:
        column = pl.Series(name, moments, nan_to_null=True)
        return attrs.evolve(self.table, frame=self.table.frame.with_columns(column))
