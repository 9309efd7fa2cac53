"""A long table's rows of one name make one round, unless the name seems to be used again."""

import numpy as np
import polars as pl

from marketmix._arrays import Array
from marketmix._io.cells.options import folded
from marketmix._io.cells.table import as_labels
from marketmix._io.tables.horizons import Outcomes
from marketmix._io.tables.namesakes import FIXTURES, are_numbered
from marketmix._io.tables.patterns import enough_repeats
from marketmix._io.tables.rounds import Rounds

_SAMPLE_ROWS = 50_000


def require_one_round_a_name(rounds: Rounds) -> None:
    """Stop where merging the rows of a name might lose a round."""
    roles = rounds.roles
    if not rounds.is_long or len(rounds) == len(rounds.heads) or rounds.heads.options.round:
        return
    if "round" not in roles or folded(column := roles["round"]) == "round":
        return
    if (rounds.moments["time"] == rounds.latest("time")[rounds.ids]).all():
        return
    signs = {
        "after it had resolved, with a later time of resolution": _resolves_again,
        "without the outcome that this expert's earlier rows give": _opens_again,
        "on a later day, which may be a rematch": _meets_again,
    }
    for how, find in signs.items():
        if len(heads := find(rounds)):
            raise rounds.fault(
                int(heads[0]),
                f"it is forecast again {how}. Give --round {column} if this revises the forecast, "
                f"or else give each round its own name, as --round {column},{roles['time']} does.",
            )


def _resolves_again(rounds: Rounds) -> Array:
    made, due = rounds.moments["time"], rounds.moments.get("resolved")
    if due is None or due.dtype != made.dtype:
        return np.empty(0, int)
    earliest = due[rounds.first]
    np.fmin.at(earliest, rounds.ids, due)
    return np.flatnonzero((made >= earliest[rounds.ids]) & (due > earliest[rounds.ids]))


def _opens_again(rounds: Rounds) -> Array:
    if not rounds.heads.frame[rounds.roles["observed"]].has_nulls():
        return np.empty(0, int)
    is_given = _outcomes(rounds).are_given().to_numpy()
    if (is_given | (np.bincount(rounds.ids, is_given) == 0)[rounds.ids]).all():
        return np.empty(0, int)
    rows = _rows(rounds).with_columns(is_given=is_given[rounds.head_of_rows()])
    made = pl.col("made")
    last_given = pl.when("is_given").then(made).max()
    is_later = (made > last_given.over("round")) & pl.col("is_given").any().over("round", "expert")
    return rows.filter(is_later)["head"].to_numpy()


def _meets_again(rounds: Rounds) -> Array:
    """The same sides often meet again, but many results that all agree are no accident."""
    roles = rounds.roles
    if folded(roles["round"]) not in FIXTURES or "resolved" in roles:
        return np.empty(0, int)
    made, enough = pl.col("made"), enough_repeats(_outcomes(rounds), 0)
    gap = made - made.min().over("round", "expert")
    is_later = (gap.dt.total_days() if rounds.moments["time"].dtype.kind == "M" else gap) > 0
    for count in (_SAMPLE_ROWS, len(rounds.table)):  # the first rows settle most tables
        again = _rows(rounds, count).filter(is_later)
        if again["round"].n_unique() >= enough:
            return np.empty(0, int)
    is_numbered = are_numbered(rounds.by_round(rounds.heads.labels(roles["round"])))
    return np.empty(0, int) if is_numbered else again["head"].to_numpy()


def _outcomes(rounds: Rounds) -> Outcomes:
    return Outcomes.of(rounds.heads, rounds.roles.of("observed"), [])


def _rows(rounds: Rounds, count: int | None = None) -> pl.DataFrame:
    heads = rounds.head_of_rows()[:count]
    return pl.DataFrame(
        {
            "head": heads,
            "round": rounds.ids[heads],
            "made": rounds.moments["time"][heads],
            "expert": as_labels(rounds.table.frame[rounds.roles["expert"]][:count]),
        }
    )
