"""The rules that find when forecasts were made, and when their outcomes became known."""

import contextlib
import re

import attrs
import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats
from marketmix._contracts.durations import (
    MONTHS,
    NO_UNIT,
    SECONDS,
    UNITS,
    WORKING_DAYS,
    Duration,
    are_month_ends,
    parse_duration,
)
from marketmix._contracts.schema import TIMES, WITHIN_A_ROUND, folded
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import has_fractions, holds_numbers
from marketmix._io.cells.spelling import MISSING
from marketmix._io.cells.table import Table
from marketmix._io.cells.times import holds_clock_times, holds_dates, looks_like_times, times
from marketmix._io.inference.draft import Draft, option, quoted
from marketmix._io.tables import headings
from marketmix._io.tables.outcomes import observed_cells
from marketmix._io.tables.times import counts_in, steps_in, times_in

_UNIT = "|".join(word for word in UNITS if word != "s")
_LENGTH = re.compile(
    rf"(\+|p|in )?\d+(\.\d+)?[ _-]?({_UNIT})([ _-](ahead|out)|,? [\d:]+)?"
    rf"|({_UNIT}|t|m) ?\+ ?\d+[a-z]?|d-\d|h ?= ?\d+|(lag|lead|horizon|step)[ _=-]?\d+",
    re.IGNORECASE,
)
# Daily times are at least this far apart, even if their hour wanders or the clocks change.
_NEARLY_A_DAY = np.timedelta64(20, "h")
_NEXT_TIME = {"--resolved ''": "each outcome is known by the next time"}


def find_horizon(draft: Draft) -> None:
    """A horizon is named for one, or has cells such as `2 days` or `Lag 1`."""
    table, schema = draft.table, draft.schema
    if schema.horizon is not None:
        return
    names = [name for name in draft.free if name not in schema.outcomes]
    if draft.given.round is None and folded("".join(schema.round or ())) == "step":
        # Beside another count or a time, a step is not the time itself.
        others = [name for name in names if headings.says_time(name) or _counts(table, name)]
        names += schema.round if others or schema._columns(*TIMES) else []  # type: ignore[arg-type]
    for name in names:
        cells = [text for text in table.sample(name) if text.lower() not in MISSING]
        is_named = headings.says_horizon(name) and not has_fractions(table, name)
        is_spelt = table.frame[name].dtype == pl.Duration or all(map(_LENGTH.fullmatch, cells))
        if cells and (is_named or is_spelt):
            is_name = schema.round == (name,)
            counts = [each for each in names if each != name and _counts(table, each)]
            draft.say(horizon=[name], round=(counts[:1] or None) if is_name else schema.round)
            return


def find_times(draft: Draft) -> None:
    """Headings say which time is which. Of two that do not, the earlier is the forecast's own."""
    if draft.schema.time != () and not (draft.schema.time and draft.schema.resolved is not None):
        columns = _columns_of_times(draft)
        columns = [x for x in columns if not any(_ends_hours(draft, x, y) for y in columns)]
        unnamed = _claim_named_times(draft, columns)
        _place_unnamed_times(draft, unnamed)
    table, schema = draft.table, draft.schema
    if schema.day_ahead and schema.time and not schema.target_time:
        draft.say(time=None, target_time=schema.time)
    elif (
        schema.resolved
        and schema.target_time is None
        and not headings.says_settled(schema.resolved[0])
    ):
        is_target = not _is_filled_in_later(table, schema.resolved[0])
        draft.say(target_time=schema.resolved if is_target else ())
    if schema.known_at_cutoff is None and "cutoff" in folded("".join(schema.time or ())):
        draft.say(known_at_cutoff=True)


def _columns_of_times(draft: Draft) -> list[str]:
    table, schema, found = draft.table, draft.schema, list[str]()
    for name in draft.free:
        if holds_clock_times(table, name):
            continue
        if not table.sample(name):
            found += [name] if headings.says_settled(name) else []
        elif headings.says_plain_time(name) or holds_dates(table, name):
            found.append(name)
        elif headings.says_time(name) and holds_numbers(table, name):
            found += [name] if headings.says_settled(name) or not has_fractions(table, name) else []
        elif looks_like_times(table, name) and schema.resolved is None:
            try:
                times(draft.rows(None), name)
                found.append(name)
            except MarketmixError as error:
                readings = {option("ignore", name): "it has no bearing on timing"} | _NEXT_TIME
                draft.doubt([name], f"{error} If it holds times, write them in full.", readings)
    return found


def _ends_hours(draft: Draft, end: str, start: str) -> bool:
    """Whether two columns only bound the hours forecast, each ending as the next starts."""
    rows = draft.rows()
    if (
        end == start
        or not re.search("start|begin|from", folded(start))
        or not holds_dates(rows, end)
    ):
        return False
    starts, ends = (np.unique(times(rows, name)) for name in (start, end))
    is_tiled = starts.dtype == ends.dtype and np.array_equal(starts[1:], ends[:-1])
    return bool(is_tiled and ends[0] - starts[0] < _NEARLY_A_DAY)


def _claim_named_times(draft: Draft, columns: list[str]) -> list[str]:
    """Give roles to those whose headings say which time they are, and return the others."""
    says = {"resolved": headings.says_settled, "time": headings.says_origin}
    says |= {} if draft.schema.resolved is not None else {"target_time": headings.says_target}
    for role, is_named in says.items():
        if getattr(draft.schema, role) is None and (name := next(filter(is_named, columns), None)):
            columns.remove(name)
            draft.say(**{role: [name]})
    return columns


def _place_unnamed_times(draft: Draft, columns: list[str]) -> None:
    schema, rows = draft.schema, draft.rows(None)
    placed = [name for name in schema._columns(*TIMES) if name in rows.columns]
    if len(placed) + len(columns) < 2:
        columns += _name_as_time(draft, [*placed, *columns])
    for name in columns[::-1]:
        others = [each for each in (*placed, *columns) if each != name]
        if any(_only_labels(rows, name, each, each in columns) for each in others):
            columns.remove(name)
    if stamps := list(filter(headings.says_edited, columns)):
        _doubt_times(draft, stamps)
        columns = [name for name in columns if name not in stamps]
    is_plain = all(map(headings.says_plain_time, columns))
    roles = ["time"] * (schema.time is None)
    if schema.target_time is None and (schema.resolved is None or (schema.time and is_plain)):
        roles += ["target_time"] * (schema.resolved != ())
    if len(columns) == len(roles) == 2 and not _precedes(rows, *columns):
        columns.reverse()
    is_unordered = len(columns) == 2 and not _precedes(rows, *columns)
    second = dict(zip(roles, columns, strict=False)).get("target_time")
    if second and len(schema.time or ()) == 1 and not headings.says_time(second):
        is_unordered = not _precedes(rows, schema._columns("time")[0], second)
    if len(columns) > len(roles) or is_unordered or (second and _varies_in_a_round(draft, second)):
        _doubt_times(draft, columns)
        return
    made = "".join(schema.time or ())
    # A forecast_date that is never the earlier of the two is the date that was forecast.
    is_loose = draft.given.time is None and folded(made).startswith("forecast")
    if second and is_loose and _precedes(rows, second, made) and not _precedes(rows, made, second):
        roles, columns = ["time", "target_time"], [second, made]
    for role, name in zip(roles, columns, strict=False):
        is_late = role == "target_time" and not schema.resolved and _is_filled_in_later(rows, name)
        draft.say(**{"resolved" if is_late else role: [name]})
    named = draft.schema._columns("round")
    is_one_of_two = len(draft.schema._columns(*TIMES)) > 1 and {*named} & {*columns}
    if is_one_of_two and draft.given.round is None and folded(named[0]) != "round":
        draft.say(round=None)


def _doubt_times(draft: Draft, columns: list[str]) -> None:
    name, it = (columns[0], "it") if len(columns) == 1 else ("COLUMN", "one")
    readings = {
        option("time", name): f"{it} is when the forecasts were made",
        option("resolved", name): f"{it} is when the outcomes became known",
        option("ignore", name): f"{it} is neither",
    }
    question = f"It is unclear what the times in {quoted(columns)} are."
    draft.doubt(columns, question, readings | _NEXT_TIME)


def check_unnamed_target(draft: Draft) -> None:
    """A second time under an unknown heading is not the target if its outcomes differ."""
    schema, names = draft.schema, draft.schema._columns("target_time")
    is_unnamed = names and not (
        draft.given.target_time or schema.resolved or headings.says_time(*names)
    )
    if is_unnamed and schema.time and not (schema.round or draft.in_doubt):
        rows = draft.rows()
        if schema.repeats == "error" and _agree(rows, times_in(rows, names)) is False:
            _doubt_times(draft, names)


def _name_as_time(draft: Draft, others: list[str]) -> list[str]:
    """The round's name, if it is a date, or a count beside a numbered origin or target."""
    rows = draft.rows(None)
    if len(names := draft.schema._columns("round")) != 1 or names[0] in others:
        return []
    if not others or holds_dates(rows, others[0]):
        is_time = holds_dates(rows, names[0])
    else:
        is_time = _counts(rows, names[0]) and not headings.says_plain_time(others[0])
    with contextlib.suppress(MarketmixError):  # a name may merely start with a date
        if is_time and len(times(rows, names[0])):
            is_earlier = others and not _precedes(rows, others[0], names[0])
            is_origin = others and (folded(others[0]) == "time" or draft.schema.time)
            return [] if is_earlier and is_origin else names
    return []


def _only_labels(rows: Table, name: str, other: str, is_unnamed: bool) -> bool:
    """Whether a column repeats another, or names the month or season that the other falls in."""
    if not rows.sample(name):
        return False
    cells, others = times(rows, name), times(rows, other)
    if cells.dtype != others.dtype:
        return False
    if np.array_equal(cells, others, equal_nan=True):
        return is_unnamed or name in rows.options._columns("round")
    if folded(name) not in (*headings.CALENDAR[:-1], "season") or headings.says_target(other):
        return False
    starts = np.unique(cells)
    return bool((starts[starts.searchsorted(others, "right") - 1] == cells).all())


def _precedes(rows: Table, one: str, other: str) -> bool:
    first, second = times(rows, one), times(rows, other)
    return first.dtype == second.dtype and not (first > second).any()


def _varies_in_a_round(draft: Draft, column: str) -> bool:
    """Whether a long table's question has several of these times, as only its forecasts can."""
    schema, frame = draft.schema, draft.table.frame
    name = folded("".join(schema.round or ()))
    if not (schema.expert and name.startswith(("question", "event"))):
        return False
    key = schema._columns("round", "series", "unit", "horizon")
    return frame.n_unique([*key, column]) > frame.n_unique(key)


def _is_filled_in_later(table: Table, name: str) -> bool:
    return name not in table.columns or headings.says_settled(name) or table.frame[name].has_nulls()


def _counts(table: Table, name: str) -> bool:
    is_named = folded(name) in headings.COUNTING
    return is_named and holds_numbers(table, name) and not has_fractions(table, name)


def relate_horizon(draft: Draft) -> None:
    """Beside a lone time, find whether that is the origin or the target, and a step's length."""
    schema, columns = draft.schema, draft.schema._columns(*TIMES)
    is_settled = () in (schema.time, schema.resolved) or schema.day_ahead or draft.in_doubt
    if not schema.horizon or is_settled or (schema.time and columns != [*schema.time]):
        return
    if schema.delay is not None and not schema.horizon_step:
        return
    rows, (horizon,) = draft.rows(None), schema.horizon
    rows = attrs.evolve(rows, frame=rows.frame.unique(schema._round_key, maintain_order=True))
    counts, unit = steps_in(rows, horizon)
    step = parse_duration(schema.horizon_step) if schema.horizon_step else unit
    is_constant = bool((counts == counts[0]).all())
    if step is None and is_constant and counts[0] in (0, 1):
        return
    # A table of outcomes is joined by the target, which a delay does not give.
    otherwise = {} if schema.truth else {"--delay": "every outcome comes equally late"}
    otherwise["--horizon ''"] = "it is no horizon"
    if not columns or len(schema.time or ()) > 1:
        question = f"The column {horizon!r} says how far ahead the forecasts look, but none says "
        question += "when they were made, in one column such as 2024-04."
        draft.doubt([horizon], question, {"--time COLUMN": "one does"} | otherwise)
        return
    if (wrong := ~(abs(counts) < 1e6)).any():
        error = rows.fault(horizon, int(wrong.argmax()), "does not say how many steps ahead it is.")
        draft.doubt([horizon], str(error), otherwise)
        return
    clock, moments = columns[0], times_in(rows, columns[:1])
    if (missing := np.isnan(moments)).any():
        raise rows.fault(clock, int(missing.argmax()), "should hold a time.")
    if step and (step.unit == NO_UNIT) == (moments.dtype.kind == "M"):
        if schema.horizon_step:
            raise MarketmixError("--horizon-step needs a unit for dates, and none for numbers.")
        step = None
    steps = [step] if step else _spacings(moments)
    to_targets = [each for each in steps if _agree(rows, each.after(moments, counts))]
    may_be_target = _agree(rows, moments)
    is_origin = draft.given.time or headings.says_origin(clock)
    # Earlier batches may have had one horizon, which could not show that the time is the target.
    is_contradicted = schema.partial and schema.time and may_be_target and not to_targets
    is_moot = is_constant and not schema.partial  # with one horizon, either reading learns alike
    if not schema.time or (may_be_target and not (to_targets or is_origin)):
        draft.say(time=None, target_time=[clock])
        to_origins = [each for each in steps if _explains_origins(each, moments, counts)]
        found = step or next(iter(to_origins), None)
    elif not is_contradicted and (is_origin or is_moot or may_be_target is False or to_targets):
        is_counted = moments.dtype.kind != "M" and _agree(rows, moments + counts) is not False
        found = step or next(iter(to_targets), Duration(1, NO_UNIT) if is_counted else None)
    else:
        question = f"Beside {horizon!r}, it is unclear which time {clock!r} holds."
        lacking = "" if step else " --horizon-step LENGTH"
        readings = {
            option("time", clock) + lacking: "it is when the forecasts were made",
            option("resolved", clock) + lacking: "it is the time that they are for",
        }
        draft.doubt([clock], question, readings | otherwise)
        return
    if found is None:
        question = f"Neither {horizon!r} nor {clock!r} shows how long a step of the horizon is."
        readings = {"--horizon-step 1d": "it is a day, or else 1h, 1w, 1mo or the like"}
        draft.doubt([], question, readings | otherwise)
    draft.say(horizon_step=found)


def _spacings(moments: Array) -> list[Duration]:
    """The gap between the times, which is what a step of the horizon is unless it is ruled out."""
    distinct = np.unique(moments)
    if moments.dtype.kind != "M":
        return [Duration(float(np.diff(distinct).min(initial=np.inf)), NO_UNIT)][
            : len(distinct) - 1
        ]
    if len(distinct) < 2:
        return []
    days, months = distinct.astype("M8[D]"), distinct.astype("M8[M]")
    if len(np.unique(distinct - months)) == 1 or (
        are_month_ends(days) and (days == distinct).all()
    ):
        return [Duration(float(np.diff(months).min().astype(int)), MONTHS)]
    gap = Duration(float(np.diff(distinct).min() / np.timedelta64(1, "s")), SECONDS)
    skips_weekends = np.is_busday(days).all() and np.ptp(days).astype(int) >= len(days)
    return [Duration(1, WORKING_DAYS), gap] if gap == UNITS["d"] and skips_weekends else [gap]


def _agree(rows: Table, targets: Array) -> bool | None:
    """Whether rounds that would share a target share their outcome, if that can be told."""
    subject = rows.options._columns("series", "unit", "key")
    frame = rows.frame.select(*subject, pl.Series(" target", targets), observed_cells(rows))
    given = frame.drop_nulls(frame.columns[-1])
    count = given.drop(given.columns[-1]).n_unique() if len(given) else 0
    if count == len(given) or given[:, -1].n_unique() == 1:
        return None
    return given.n_unique() == count


def _explains_origins(step: Duration, targets: Array, counts: Floats) -> bool:
    """Whether forecasts would share their origins, with the longest horizon starting no later."""
    origins = step.after(targets, -counts)
    nearest, furthest = (origins[counts == each] for each in (counts.min(), counts.max()))
    is_shared = counts.min() < counts.max() and np.isin(furthest, nearest).any()
    return bool(is_shared and furthest.min() <= nearest.min())


def require_known_timing(draft: Draft) -> None:
    """With one time and nothing more, an outcome is taken to be known by the next. Is it?"""
    schema = draft.schema
    if schema.day_ahead and not schema.target_time:
        raise MarketmixError("--day-ahead needs the column of the times that were forecast.")
    if not schema._columns(*TIMES) and schema.time is None and schema.delay is None:
        for name in draft.free:
            if holds_clock_times(draft.table, name):
                question = f"The column {name!r} holds times of day, and none holds their dates."
                readings = {"--time ''": "the rows are in order of time"}
                draft.doubt([name], question, readings, *readings if not schema.round else ())
    if has_lone_time(draft):
        (clock, *parts) = schema._columns("time", "target_time")
        if not parts and clock not in draft.in_doubt:
            _doubt_hours(draft, clock)
            _doubt_calendar(draft, clock)


def has_lone_time(draft: Draft) -> bool:
    """Whether the table has a time, and nothing says how late the outcomes come."""
    schema = draft.schema
    is_said = schema.resolved is not None or schema.delay is not None
    is_said = is_said or bool(schema.horizon_step or schema.day_ahead)
    return bool(schema.time) != bool(schema.target_time) and not is_said


def _doubt_hours(draft: Draft, clock: str) -> None:
    schema, rows = draft.schema, draft.rows(None)
    is_our_own = (schema.round, schema.time) == (("round",), ("time",))
    if is_our_own or headings.says_origin(clock) or schema.horizon:
        return
    changes = [pl.col(x).ne_missing(pl.col(x).shift()) for x in (clock, *schema._columns("round"))]
    rows = attrs.evolve(rows, frame=rows.frame.filter(pl.any_horizontal(changes)))
    if (moments := times_in(rows, [clock])).dtype.kind != "M":
        return
    if schema.round:
        cell = [*schema._round_key, *schema._columns(*WITHIN_A_ROUND)]
        if draft.table.frame.n_unique(cell) < len(draft.table):
            return  # nothing is learnt from revised questions until a column says when they ended
        latest = rows.frame.select(*schema.round, pl.Series(" time", moments))
        moments = latest.group_by(schema.round).max()[" time"].to_numpy()
    if (np.diff(np.unique(moments)) < _NEARLY_A_DAY).any():
        draft.doubt(
            [],
            f"The times in {clock!r} lie less than a day apart, and nothing says when the "
            "forecasts were made or when their outcomes came.",
            {
                "--day-ahead 12:00": "each day was forecast at that time on the day before",
                "--delay 24h": "each was made that long before its outcome came",
                "--delay 0": "each outcome was known before the next forecast was made",
            },
        )


def _doubt_calendar(draft: Draft, clock: str) -> None:
    """A year or a month that is not the date's may be a second time."""
    rows, free = draft.rows(), {folded(name): name for name in draft.unused}
    for stem in ("", "target", "forecast"):
        parts = {unit: free[stem + unit] for unit in headings.CALENDAR if stem + unit in free}
        parts = {
            unit: name
            for unit, name in parts.items()
            if name not in draft.ignored and not holds_dates(rows, name)
        }
        if not {"year", "month"} & {*parts} or (dates := times_in(rows, [clock])).dtype.kind != "M":
            continue
        cells, date = (
            {unit: counts_in(rows, name) for unit, name in parts.items()},
            pl.Series(dates),
        )
        years = cells.get("year", date.dt.year().to_numpy()) - date.dt.year().to_numpy()
        if "month" in cells:
            gaps = abs(years) + abs(cells["month"] - date.dt.month().to_numpy())
            gaps += abs(cells["day"] - date.dt.day().to_numpy()) if "day" in cells else 0
        elif "week" in cells:  # conventions differ by up to a week
            gaps = abs(52 * years + cells["week"] - date.dt.ordinal_day().to_numpy() / 7) - 2
        else:  # a season's year, or a fiscal quarter, may lag behind the date
            gaps = 4 * years + cells.get("quarter", 0) - date.dt.quarter().to_numpy()
            gaps = gaps if "quarter" in cells else years
        if (gaps > 0).any():
            names = list(parts.values())
            question = f"The time in {quoted(names)} is not that in {clock!r}. If it is when the "
            question += "outcomes came, write it in one column, such as 2024-04, for --resolved."
            readings = {option("ignore", *names): "it has no bearing on timing"} | _NEXT_TIME
            draft.doubt(names, question, readings)
