"""The table's own columns by which a stream knows a round that has no name."""

import polars as pl

from marketmix._arrays import Array
from marketmix._data.details import TARGET
from marketmix._io.cells.numbers import has_fractions, holds_numbers
from marketmix._io.cells.table import Table
from marketmix._io.tables import headings
from marketmix._io.tables.rounds import Rounds, as_objects


def keys_of(rounds: Rounds) -> dict[str, Array] | None:
    """What tells apart unnamed rounds that share a time, and will not change afterwards."""
    table, roles = rounds.heads, rounds.roles
    if "round" in roles or "time" not in roles:
        return None
    is_open = rounds.by_round(table.frame[roles["observed"]]).is_null()
    keys = {}
    for name in dict.fromkeys([*roles.others(table), *roles.kept]):
        if (
            name not in roles.of(*roles.columns)
            and _names_a_thing(table, name)
            and rounds.constant(name)
        ):
            cells = rounds.by_round(table.labels(name))
            if not _shows_progress(cells, is_open):
                keys[name] = as_objects(cells)
    if rounds.targets is not None and not headings.says_settled(roles["resolved"]):
        keys[TARGET] = rounds.targets[rounds.last()]
    return keys


def _names_a_thing(table: Table, column: str) -> bool:
    if headings.says_counter(column) or headings.says_progress(column) or not table.sample(column):
        return False
    if not holds_numbers(table, column):
        return True
    is_id = headings.says_place(column) or column in table.keys
    is_id = is_id or any(text[:1] == "0" and text[1:2].isdigit() for text in table.sample(column))
    return is_id and not has_fractions(table, column)


def _shows_progress(cells: pl.Series, is_open: pl.Series) -> bool:
    """Whether one value marks the open rounds, and another the rest."""
    pairs = pl.DataFrame({"cell": cells, "is_open": is_open})
    return 1 < is_open.sum() < len(cells) - 1 and pairs.n_unique() == cells.n_unique() == 2
