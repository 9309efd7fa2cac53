"""The rows that count: none made after its round resolved, and none after `as_of`."""

import attrs
import numpy as np
import polars as pl

from marketmix._arrays import Array
from marketmix._errors import MarketmixError
from marketmix._io.cells.spelling import MISSING
from marketmix._io.cells.table import Table
from marketmix._io.tables.as_of import are_known, moment_of
from marketmix._io.tables.headings import says_settled
from marketmix._io.tables.recurring import require_one_round_a_name
from marketmix._io.tables.roles import Roles
from marketmix._io.tables.rounds import Rounds
from marketmix._report.text import counted


def standing_rounds(table: Table, roles: Roles) -> Rounds:
    """The table's rounds, from what was known in time."""
    earlier_notes, rounds = len(table.notes), Rounds(table, roles)
    as_of = table.options.as_of
    if "time" not in roles:
        table.options.refuse(["as_of"], "a table without times")
        return rounds
    require_one_round_a_name(rounds)
    made, notes = rounds.moments["time"], list[str]()
    is_dropped = is_late = _are_late(rounds)
    if as_of is None and not is_late.any():
        return rounds
    is_hidden = np.zeros(len(rounds), bool)
    if as_of is not None:
        moment = moment_of(as_of, made)
        is_hidden = ~are_known(rounds, moment)
        is_dropped, is_late = is_late | (made > moment), is_late & (made <= moment)
        notes.append(f"Read the table as of {as_of}, without later forecasts and outcomes.")
    notes += [_late_note(rounds, is_late)] if is_late.any() else []
    if is_dropped.all():
        raise MarketmixError(f"No forecast had been made as of {as_of}.")
    frame = _with_outcomes_in_every_row(rounds)
    shown = pl.Series(~is_hidden[rounds.of_rows()])
    frame = frame.with_columns(pl.when(shown).then(name) for name in roles.of("observed", "status"))
    table.notes[earlier_notes:] = notes
    kept = frame.filter(pl.Series(~is_dropped[rounds.head_of_rows()]))
    return Rounds(attrs.evolve(table, frame=kept), roles)


def _are_late(rounds: Rounds) -> Array:
    made = rounds.moments["time"]
    if "resolved" not in rounds.roles or rounds.moments["resolved"].dtype != made.dtype:
        return np.zeros(len(made), bool)
    known = rounds.latest("resolved")[rounds.ids]
    is_late: Array = made > known
    if not is_late.any() or made.dtype.kind != "M" or (known > known.astype("M8[D]")).any():
        return is_late
    # A forecast on a bare date may have come after the news. It is spared if it is of that day's
    # value, or if all of its round's forecasts are as late.
    is_spared = made.astype("M8[D]") <= known
    if says_settled(rounds.roles["resolved"]):
        is_spared &= np.bincount(rounds.ids, ~is_late)[rounds.ids] == 0
    return np.asarray(is_late & ~is_spared)


def _late_note(rounds: Rounds, is_late: Array) -> str:
    roles, place = rounds.roles, rounds.heads.place(int(is_late.argmax()))
    if 2 * len(np.unique(rounds.ids[~is_late])) < len(rounds):
        raise MarketmixError(
            f"{place}: {roles['time']!r} is later than {roles['resolved']!r}, and so it is in most "
            "rounds. Give --time for the column that says when the forecasts were made, and "
            "--resolved for when the outcomes became known, or --resolved '' if none does."
        )
    rows = rounds.table.frame.filter(pl.Series(is_late[rounds.head_of_rows()]))
    forecast = roles.of("round", "series", "unit", "horizon", "expert", "time", "resolved")
    count = (
        counted(rows.n_unique(forecast), "forecast")
        if rounds.is_long
        else counted(len(rows), "row")
    )
    return f"Left out {count} made after the round had resolved. The first is at {place}."


def _with_outcomes_in_every_row(rounds: Rounds) -> pl.DataFrame:
    """A row that is to be dropped may be the only one that says how and when its round ended."""
    table, ids = rounds.table, rounds.of_rows()
    frame = table.frame
    if len(rounds) == len(table):
        return frame
    for name in rounds.roles.of("observed"):
        is_given = ~table.labels(name).str.to_lowercase().is_in(MISSING).fill_null(True)
        # Any real outcome of the round will do, or else any word such as "none" that may be one.
        merit = is_given.cast(int).to_numpy() + frame[name].is_not_null().to_numpy()
        order = np.lexsort((merit, ids))
        best = order[np.cumsum(np.bincount(ids)) - 1][ids]
        frame = frame.with_columns(frame[name].zip_with(is_given, frame[name].gather(best)))
    if "resolved" in rounds.roles:
        known = rounds.latest("resolved")[ids]
        frame = frame.with_columns(pl.Series(rounds.roles["resolved"], known, nan_to_null=True))
    return frame
