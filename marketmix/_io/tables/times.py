"""Each row's times by the schema: when it was made, what it is for, and when its outcome came."""

import calendar
import contextlib
import re
from typing import NamedTuple

import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats
from marketmix._contracts.durations import NO_UNIT, UNITS, Duration, parse_duration
from marketmix._contracts.schema import TIMES
from marketmix._data.timing import as_times
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import holds_numbers, numbers
from marketmix._io.cells.table import Table, some
from marketmix._io.cells.times import holds_dates, local_days, period_of, times

# The columns that a table of outcomes adds: each row's outcome, and when it was first released.
OBSERVED, RELEASED = "(observed)", "(released)"

_INSTANT, _DAY = np.timedelta64(1, "us"), np.timedelta64(1, "D")
_LAST_SECOND_OF_A_DAY = np.timedelta64(86_399, "s")
_SAMPLE_ROWS = 10_000
_COUNT_AND_UNIT = re.compile(r"[^\d-]*(-?\d+(?:\.\d+)?)\s*([a-z]*)\D*?(?:0?0:00:00)?")
_MONTHS = {name.lower(): number for number, name in enumerate(calendar.month_abbr) if name}


class RowTimes(NamedTuple):
    """A forecast is late if it is made after `due`, and may use an outcome only after `known`."""

    made: Array | None = None
    target: Array | None = None
    due: Array | None = None
    known: Array | None = None


def row_times(rows: Table) -> RowTimes:
    """The times that the rows give, and those that follow from them."""
    schema = rows.options
    columns = map(schema._columns, TIMES)
    made, target, resolved = (times_in(rows, names) if names else None for names in columns)
    resolved = None if resolved is None or np.isnan(resolved).all() else resolved
    if len({each.dtype for each in (made, target, resolved) if each is not None}) > 1:
        raise MarketmixError(
            f"The times in {some(schema._columns(*TIMES))} must all be dates, or all be numbers. "
            "Write a year as the day on which it ends, such as 2024-12-31."
        )
    step = parse_duration(schema.horizon_step) if schema.horizon and schema.horizon_step else None
    if schema.day_ahead and schema.target_time and target is not None:
        made = _issued_the_day_before(rows, schema.target_time[0], target)
    elif step and made is not None and target is None and resolved is None:
        target = step.after(_whole(rows, "time", made), _steps(rows, step, made))
    elif step and made is None and target is not None:
        made = step.after(_whole(rows, "target_time", target), -_steps(rows, step, target))
    elif made is not None and target is not None:
        made = _with_missing_origins(rows, made, target)
    is_lone = made is None
    if made is None and (made := resolved if target is None else target) is None:
        return RowTimes()
    if is_lone and target is None:  # a question that is still open comes after all the others
        made = np.where(np.isnan(made), np.fmax.reduce(made), made)
    made = _whole(rows, "target_time" if is_lone else "time", made)

    has_one_time = is_lone and (target is None or schema.resolved in (None, schema.target_time))
    if schema.resolved == () or (has_one_time and (resolved is None or schema.delay)):
        due = known = None  # a round that had a second time would not wait for the delay
    else:
        due, known = _due_and_known(rows, made, target, resolved)
    if RELEASED in rows.frame.columns:
        released = rows.frame[RELEASED].to_numpy()
        due, known = (released if x is None else np.fmax(x, released) for x in (due, known))
    return RowTimes(made, target, due, known)


def _due_and_known(
    rows: Table, made: Array, target: Array | None, resolved: Array | None
) -> tuple[Array | None, Array | None]:
    schema = rows.options
    if (due := target if resolved is None else resolved) is None:
        return None, None
    column = next(iter(schema._columns("target_time" if resolved is None else "resolved")), None)
    # Beside forecasts that are dated more finely, the outcome of a month comes at its end.
    period = period_of(rows, column) if column and due.dtype.kind == "M" else None
    if period and period != (period_of(rows, schema.time[0]) if schema.time else None):
        due = pl.Series(due).dt.offset_by(period).dt.offset_by("-1s").to_numpy()
    if target is not None:
        due = np.where(np.isnan(due), target, due)
    known = usable_after(due, rows, column, made)
    return due, _just_before(known) if schema.known_at_cutoff else known


def usable_after(due: Array, rows: Table, column: str | None, made: Array | None) -> Array:
    """Beside forecasts that have times of day, the outcome of a bare date may come all day."""
    if due.dtype.kind != "M" or (due > due.astype("M8[D]")).any():
        return due
    if made is not None:
        moments = made if rows.options.as_of is None else np.append(made, as_of_in(rows, made))
        if (moments == moments.astype("M8[D]")).all():
            return due
    cells = rows.frame[column].head(_SAMPLE_ROWS) if column else pl.Series()
    says_midnight = cells.dtype == pl.String and cells.str.contains(":").any()
    return due if says_midnight else due + _LAST_SECOND_OF_A_DAY


def as_of_in(table: Table, like: Array) -> Array:
    """The user's `as_of`, as one of the table's times."""
    given, is_dated = table.options.as_of, like.dtype.kind == "M"
    try:
        moment = as_times([given if is_dated else float(str(given))], "as_of")
    except ValueError:
        moment = np.array([np.nan])
    if moment.dtype != like.dtype or np.isnan(moment[0]):
        wanted = "a date such as 2024-01-31 or 2024-01-31T18:00" if is_dated else "a number"
        raise MarketmixError(f"--as-of must be {wanted}, like the table's times, not {given!r}.")
    return moment


def times_in(rows: Table, names: list[str]) -> Array:
    """A role's times. Several columns are a date and a time of day, or a year and its parts."""
    is_dated = holds_dates(rows, names[0])
    if is_dated and len(names) > 1:
        joined = pl.concat_str(map(rows.labels, names), separator=" ", ignore_nulls=True)
        return times(rows.with_columns(joined.alias(names[0])), names[0])
    if is_dated or (len(names) == 1 and names != rows.options._columns("round")):
        return times(rows, names[0])
    counts = np.zeros(len(rows))
    for name in names:  # from coarse to fine, as in 202404
        counts = 100 * counts + counts_in(rows, name)
    return counts


def _whole(rows: Table, role: str, moments: Array) -> Array:
    if (missing := np.isnan(moments)).any():
        raise rows.fault(rows.options._columns(role)[0], missing.argmax(), "should hold a time.")
    return moments


def _issued_the_day_before(rows: Table, column: str, target: Array) -> Array:
    if target.dtype.kind != "M":
        raise MarketmixError(f"--day-ahead needs dates, but {column!r} holds numbers.")
    days, ahead_of_utc = local_days(rows, column, _whole(rows, "target_time", target))
    hours, minutes = map(int, str(rows.options.day_ahead).split(":"))
    issued = days - _DAY + np.timedelta64(60 * hours + minutes, "m") - ahead_of_utc
    # On the day that the clocks change, its hours are still forecast together.
    each = pl.DataFrame({"day": days, "issued": issued.astype("M8[us]")})
    return each.select(pl.min("issued").over("day")).to_series().to_numpy()


def _with_missing_origins(rows: Table, made: Array, target: Array) -> Array:
    """Forecasts of the future, with no origin, start from the last time before their first."""
    schema = rows.options
    if not np.isnan(made).any():
        return made
    observed, series = schema._columns("observed"), schema._columns("series")
    cells = {
        "made": made,
        "due": target,
        "is_open": rows.labels(observed[0]).is_null() if observed and not schema.truth else True,
        "series": rows.frame.select(series).hash_rows() if series else 0,
    }
    due = pl.col("due")
    is_future = pl.col("made").is_null() & due.is_not_null() & pl.col("is_open")
    start = due.filter(due < due.filter(is_future).min()).max()
    anywhere = pl.min_horizontal(pl.col("made").max(), start)
    origin = pl.when(is_future).then(pl.coalesce(start.over("series"), anywhere))
    filled = pl.DataFrame(cells, nan_to_null=True).select(pl.coalesce("made", origin)).to_series()
    if filled.null_count() < np.isnan(made).sum():
        names = schema._columns("time", "target_time")
        rows.notes.append(f"An empty {names[0]} was taken to be the last {names[-1]} before it.")
    return filled.to_numpy()


def _just_before(moments: Array) -> Array:
    """The engine uses an outcome only after its time, so one known at its time must come early."""
    return moments - _INSTANT if moments.dtype.kind == "M" else np.nextafter(moments, -np.inf)


def as_given(moments: Array) -> Array:
    """The times, with `_just_before` undone where it was done."""
    if moments.dtype.kind == "M":
        later = moments + _INSTANT
        return np.where(later == later.astype("M8[s]"), later, moments)
    later = np.nextafter(moments, np.inf)
    return np.where(later == later.round(6), later, moments)


def _steps(rows: Table, step: Duration, moments: Array) -> Floats:
    (column,) = rows.options._columns("horizon")
    if (step.unit == NO_UNIT) == (moments.dtype.kind == "M"):
        raise MarketmixError("--horizon-step needs a unit for dates, and none for numbers.")
    counts, _ = steps_in(rows, column)
    if (wrong := ~(abs(counts) < 1e6)).any():
        raise rows.fault(column, wrong.argmax(), "does not say how many steps ahead it is.")
    return counts


def steps_in(rows: Table, column: str) -> tuple[Floats, Duration | None]:
    """Each row's horizon as a count, and the step that its cells or its heading name, if any."""
    cells = rows.frame[column]
    if cells.dtype == pl.Duration:
        return cells.dt.total_minutes().cast(pl.Float64).to_numpy(), UNITS["min"]
    words = re.findall("minute|hour|day|week|month|quarter|year", column.lower())[:1]
    if holds_numbers(rows, column):
        counts = numbers(rows, column)
    else:
        codes, labels = rows.coded(column)
        found = [_COUNT_AND_UNIT.fullmatch((label or "").lower()) for label in labels]
        counts = np.array([float(each[1]) if each else np.nan for each in found])[codes]
        words += [each[2] for each in found if each]
    steps = {UNITS[word] for word in words if word in UNITS and UNITS[word].unit != NO_UNIT}
    return (
        (np.full(len(rows), np.nan), None) if len(steps) > 1 else (counts, min(steps, default=None))
    )


def counts_in(rows: Table, column: str) -> Floats:
    """A count of periods, which may be spelt April, Q2 or 2023/24. Anything else is NaN."""
    with contextlib.suppress(MarketmixError):
        if holds_numbers(rows, column):
            return numbers(rows, column)
    codes, labels = rows.coded(column)
    return np.asarray(np.array([_count(label or "") for label in labels])[codes])


def _count(text: str) -> float:
    count = re.fullmatch(r"[^\W\d]*[ _-]?(\d+)|(\d{4})[/-]\d+", text)
    return float(count[1] or count[2]) if count else _MONTHS.get(text[:3].lower(), np.nan)
