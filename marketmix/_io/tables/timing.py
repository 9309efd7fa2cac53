"""When forecasts were made and outcomes known, worked out if need be. In doubt, reading stops."""

import attrs
import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats
from marketmix._contracts.durations import as_delay
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import holds_numbers
from marketmix._io.cells.table import Table
from marketmix._io.cells.times import times
from marketmix._io.tables import headings, horizons
from marketmix._io.tables.calendars import require_whole_times
from marketmix._io.tables.chronology import choose_clocks
from marketmix._io.tables.clocks import Search
from marketmix._io.tables.date_parts import Parts, parts_alone, parts_beside
from marketmix._io.tables.horizons import Step

_OR_NO_HORIZON = "Or give --delay, or --horizon '' if the column has no bearing on time."


def settle_timing(table: Table, found: dict[str, list[str]]) -> Table:
    """Put `time`, `resolved` and `horizon` in `found`. The table gains any that is worked out."""
    search, options = Search(table, found), table.options
    if options.time != "" and not (options.resolved == "" and options.time):
        search.find_clocks()
    search.find_horizon()
    is_open = options.time != "" and options.resolved != ""
    if is_open and not options.resolved:
        search.require_readable()
    parts = _set_parts_aside(search) if options.time != "" else {}
    if is_open:
        search.find_unnamed()
    if options.time != "":
        require_whole_times(search, parts)
    if len(search.clocks) > 1 and options.time != "":
        choose_clocks(search)
    elif search.clocks and "resolved" not in found:
        found["time"] = search.clocks
    if "time" in found and "resolved" in found:
        return _with_missing_origins(search)
    if "horizon" in found and options.resolved != "" and (search.clocks or is_open):
        return _by_horizon(search, found["horizon"][0])
    if "resolved" in found and is_open:
        return _by_resolved(search, found["resolved"][0])
    return search.table


def _set_parts_aside(search: Search) -> Parts:
    """Keep the parts of a date from being experts or horizons. Alone, they serve as the time."""
    found = search.found
    if search.clocks:
        parts = parts_beside(search, search.clocks[0])
    elif {"expert", "round", "horizon"} & {*found}:
        return {}
    elif parts := parts_alone(search):
        (year, years), (month, months) = parts.values()
        found["time"] = [name := year if year == month else f"{year} + {month}"]
        search.table = _with(search, name, (100 * years + months).astype(int))
    unknown = [
        name
        for name in dict.fromkeys(name for name, _ in parts.values())
        if holds_numbers(search.table, name) and not headings.says_place(name)
    ]
    search.free = [name for name in search.free if name not in unknown]
    if unknown and "expert" not in found:
        found["calendar"] = unknown
    return parts


def _by_horizon(search: Search, horizon: str) -> Table:
    """Work out the second time from a lone one and the horizon."""
    counts, step = horizons.counts_of(search.heads, horizon)
    if search.options.horizon_step:
        step = horizons.stated_step(search.options.horizon_step)
    is_next = step is None and (counts == counts[0]).all() and counts[0] in (0, 1)
    if is_next or (search.options.delay is not None and not search.options.horizon_step):
        return (
            _by_resolved(search, search.clocks[0]) if "resolved" in search.found else search.table
        )
    if not search.clocks:
        raise MarketmixError(
            f"The column {horizon!r} says how far ahead the forecasts look, but none says when "
            f"they were made. Name one with --time. {_OR_NO_HORIZON}"
        )
    clock = search.clocks[0]
    if (missing := np.isnan(search.moments(clock))).any():
        raise search.heads.fault(clock, int(missing.argmax()), "should hold a time.")
    if isinstance(step, float) == (search.moments(clock).dtype.kind == "M") and step is not None:
        if search.options.horizon_step:
            raise MarketmixError("--horizon-step needs a unit for dates, and none for numbers.")
        step = None
    is_target, step = _relation(search, clock, horizon, counts, step)
    quiet = attrs.evolve(search.table, notes=[])
    counts = horizons.counts_of(quiet, horizon)[0] * (-1 if is_target else 1)
    other = f"{clock} {'-' if is_target else '+'} {horizon}"
    pair = [[other], [clock]] if is_target else [[clock], [other]]
    search.found.update(zip(("time", "resolved"), pair, strict=True))
    search.table.notes.append(f"A step of {horizon} was taken to be {horizons.spell(step)}.")
    return _with(search, other, horizons.shifted(times(quiet, clock), counts, step))


def _relation(
    search: Search, clock: str, horizon: str, counts: Floats, step: Step
) -> tuple[bool, Step]:
    """Whether a lone time is the one that was forecast, and the length of a step."""
    moments, options = search.moments(clock), search.options
    if (wrong := ~(abs(counts) < 1e6)).any():
        raise search.heads.fault(
            horizon,
            int(wrong.argmax()),
            f"does not say how many steps ahead the forecast looks. {_OR_NO_HORIZON}",
        )
    outcomes = search.outcomes(search.heads, {clock: moments, horizon: counts})
    repeats, is_constant = outcomes.repeats(moments, counts), (counts == counts[0]).all()
    is_named_target = "resolved" in search.found or headings.says_target(clock)
    is_target = bool(options.resolved) or repeats > 0 or (is_named_target and not repeats)
    # With one horizon either reading learns alike, but earlier batches may have had more.
    is_moot = is_constant and not options.partial
    is_origin = options.time or repeats < 0 or headings.says_origin(clock) or is_moot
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


def _by_resolved(search: Search, known: str) -> Table:
    """Without a time, no forecast can have used an outcome that came with or after its own."""
    moments = times(attrs.evolve(search.table, notes=[]), known)
    search.found["time"] = [name := f"{known} (filled)" if np.isnan(moments).any() else known]
    if as_delay(search.options.delay):  # a round that has `resolved` would not wait for it
        del search.found["resolved"]
    if name == known:
        return search.table
    return _with(search, name, np.where(np.isnan(moments), np.fmax.reduce(moments), moments))


def _with_missing_origins(search: Search) -> Table:
    """Forecasts of the future, with no origin, start from the last time before their first."""
    table, made, known = search.table, search.found["time"][0], search.found["resolved"][0]
    if not table.frame[made].has_nulls() or headings.says_settled(known):
        return table
    quiet, series = attrs.evolve(table, notes=[]), search.found.get("series", [])
    rows = pl.DataFrame(
        {
            "made": times(quiet, made),
            "due": times(quiet, known),
            "is_open": table.labels(search.found["observed"][0]).is_null(),
            "series": table.labels(series[0]) if series else 0,
        },
        nan_to_null=True,
    )
    due, is_future = (
        pl.col("due"),
        pl.col("made").is_null() & pl.col("due").is_not_null() & pl.col("is_open"),
    )
    start = due.filter(due < due.filter(is_future).min()).max()
    anywhere = pl.min_horizontal(pl.col("made").max(), start)
    origin = pl.when(is_future).then(pl.coalesce(start.over("series"), anywhere))
    filled = rows.select(pl.coalesce("made", origin)).to_series()
    if count := filled.count() - rows["made"].count():
        table.notes.append(
            f"Where {made} is empty ({count:,} of the rows), it was taken to be the last "
            f"{known} before those rows."
        )
    return _with(search, made, filled.to_numpy())


def _with(search: Search, name: str, moments: Array) -> Table:
    column = pl.Series(name, moments, nan_to_null=True)
    return attrs.evolve(search.table, frame=search.table.frame.with_columns(column))
