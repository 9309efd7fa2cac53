"""The rows that do not count: totals, and forecasts that are late, withdrawn or after `as_of`."""

import re

import attrs
import numpy as np

from marketmix._arrays import Array
from marketmix._contracts.durations import as_delay
from marketmix._contracts.schema import WITHIN_A_ROUND, folded
from marketmix._data.timing import Timing
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import holds_numbers
from marketmix._io.cells.spelling import MISSING
from marketmix._io.cells.table import Table
from marketmix._io.cells.times import holds_dates, times
from marketmix._io.tables.rounds import Rounds
from marketmix._io.tables.times import as_of_in
from marketmix._report.text import counted

_SUMMARY = re.compile(r"((grand )?totals?|sum|average|mean):?", re.IGNORECASE)


def without_summary(table: Table) -> Table:
    """The table without a last row of totals."""
    experts = filter(None, map(table.find, table.options.headings("expert")))
    if len(table) < 3 or not all(holds_numbers(table, name) for name in experts):
        return table  # in a long table, "average" may be an expert
    last = attrs.evolve(table, frame=table.frame.tail(1))
    for column, cell in last.frame.row(0, named=True).items():
        word = cell.strip() if isinstance(cell, str) else ""
        if _SUMMARY.fullmatch(word) and (table.frame[column] == cell).sum() == 1:
            is_outcome = folded(column) in table.options.headings("observed") and any(
                folded(word) in folded(name) for name in (*table.options.outcomes, *table.columns)
            )
            if is_outcome or any(
                holds_dates(last, x) for x in last.columns if not holds_numbers(last, x)
            ):
                return table
            table.notes.append(f"Skipped the last row, {word}.")
            return attrs.evolve(table, frame=table.frame.head(-1))
    return table


def without_incomplete(table: Table) -> Table:
    """The table without the rows that lack a required cell, unless they all do."""
    for name in filter(None, map(table.find, table.options.required)):
        cells = table.frame[name]
        if cells.dtype.is_float():
            is_given = cells.is_not_nan().fill_null(False)
        else:
            is_given = ~table.labels(name).str.to_lowercase().is_in(MISSING).fill_null(True)
        if is_given.any() and (count := len(table) - int(is_given.sum())):
            table.notes.append(f"Skipped {counted(count, 'row')} without a {name}.")
            table = attrs.evolve(table, frame=table.frame.filter(is_given))
    return table


def leave_out_untimely(rounds: Rounds) -> None:
    """Mark the heads whose forecasts do not stand, and the rounds whose outcomes were not known."""
    schema, made = rounds.schema, rounds.times.made
    if made is None:
        schema.refuse(["as_of", "withdrawn"], "a table without times")
        return
    moment = None if schema.as_of is None else as_of_in(rounds.table, made)
    is_made = np.ones(len(made), bool) if moment is None else made <= moment
    if not is_made.any():
        raise MarketmixError(f"No forecast had been made as of {schema.as_of}.")
    is_late = _are_late(rounds, made)
    _note_late(rounds, is_late, is_made)
    is_standing = is_made & ~is_late
    if schema.withdrawn:
        is_standing &= ~_are_withdrawn(rounds, made, moment)
    if not is_standing.all():
        rounds.is_standing = is_standing
        rounds.is_hidden = np.bincount(rounds.ids, is_standing, len(rounds)) == 0
    if moment is not None:
        is_unknown = ~_timing(rounds, made, ~is_late).are_known(moment, rounds.details()["series"])
        rounds.is_hidden = is_unknown if rounds.is_hidden is None else is_unknown | rounds.is_hidden
        note = f"Read the table as of {schema.as_of}, without later forecasts and outcomes."
        rounds.table.notes.append(note)


def has_no_ends(rounds: Rounds) -> bool:
    """Whether nothing says when the outcomes came, which revised questions need."""
    schema = rounds.schema
    return rounds.times.known is None and schema.resolved != () and schema.delay is None


def _timing(rounds: Rounds, made: Array, is_in_time: Array) -> Timing:
    """The timing of the whole table, including the rows that come after `as_of`."""
    schema, known, time = rounds.schema, rounds.times.known, rounds.latest(made, is_in_time)
    resolved = None if known is None else rounds.latest(known)
    if resolved is not None:  # a round whose every forecast was late does not hold its outcome back
        time = np.fmin(time, resolved)
    elif has_no_ends(rounds) and schema.repeats == "revision":
        cell = [*schema._round_key, *schema._columns(*WITHIN_A_ROUND)]
        if rounds.table.frame.n_unique(cell) < len(rounds.table):
            resolved = np.full_like(time, time.max())
    return Timing(time, resolved, as_delay(schema.delay))


def _are_late(rounds: Rounds, made: Array) -> Array:
    if rounds.times.due is None:
        return np.zeros(len(made), bool)
    due = rounds.latest(rounds.times.due)[rounds.ids]
    is_late: Array = made > due
    if not is_late.any() or made.dtype.kind != "M" or (due > due.astype("M8[D]")).any():
        return is_late
    # A forecast on a bare date may have come after the news. It is spared if it is of that day's
    # value, or if all of its round's forecasts are as late.
    is_spared = made.astype("M8[D]") <= due
    if rounds.times.target is None:
        is_spared &= np.bincount(rounds.ids, ~is_late)[rounds.ids] == 0
    return np.asarray(is_late & ~is_spared)


def _note_late(rounds: Rounds, is_late: Array, is_made: Array) -> None:
    if not (is_late & is_made).any():
        return
    schema, place = rounds.schema, rounds.heads.place(int((is_late & is_made).argmax()))
    if 2 * len(np.unique(rounds.ids[~is_late])) < len(rounds):
        made, due = (
            schema._columns("time", "target_time"),
            schema._columns("resolved", "target_time"),
        )
        raise MarketmixError(
            f"{place}: {made[0]!r} is later than {repr(due[0]) if due else 'its outcome'}, and so "
            "it is in most rounds. Give --time for the column that says when the forecasts were "
            "made, and --resolved for when the outcomes came, or --resolved '' if none does."
        )
    rows = rounds.table.frame.filter(rounds.spread(is_late & is_made))
    forecast = [*schema._round_key, *schema._columns("expert", "time")]
    count = rows.n_unique(list(dict.fromkeys(forecast))) if rounds.is_long else len(rows)
    rounds.table.notes.append(
        f"Left out {counted(count, 'forecast' if rounds.is_long else 'row')} made after the round "
        f"had resolved. The first is at {place}."
    )


def _are_withdrawn(rounds: Rounds, made: Array, moment: Array | None) -> Array:
    """A forecast must stand until its round ends or, if that is still to come, until now."""
    (column,) = rounds.schema._columns("withdrawn")
    ends = times(rounds.heads, column)
    if np.isnan(ends).all():
        return np.zeros(len(made), bool)
    if ends.dtype != made.dtype:
        raise MarketmixError("The table's times must all be dates, or all be numbers.")
    due = None if rounds.times.due is None else rounds.latest(rounds.times.due)[rounds.ids]
    now = made.max() if moment is None else moment
    is_ended: Array = ends <= now
    if due is not None:
        is_ended = np.where(np.isnan(due), is_ended, (ends < due) & (is_ended | (moment is None)))
    if count := int(is_ended.sum()):
        note = f"Left out {counted(count, 'forecast')} that had been replaced or withdrawn."
        rounds.table.notes.append(note)
    return is_ended
