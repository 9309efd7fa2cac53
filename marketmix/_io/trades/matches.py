"""Each trade once: without repeated rows, and without the resting side of a match."""

import ast
import bisect
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from marketmix._data.trades import REACHED, UNITS
from marketmix._io.cells.spelling import MISSING
from marketmix._io.cells.table import Table
from marketmix._io.inference.draft import Draft, option
from marketmix._report.text import counted

# An order and the fills that it makes at once are stamped within so many milliseconds.
_AT_ONCE = 1000


class Fill(NamedTuple):
    size: float
    time: float
    match: str | None  # the id of the other side, unless that was the venue's own maker


def without_repeats(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """Pages that overlap give the same trade twice, with the same id."""
    if not table.options.id or rows["id"].n_unique() == len(rows):
        return rows
    same, size = ["id", "market", "trader", "answer", "outcome", "time"], pl.col("size").abs()
    is_stale = pl.col("is_limit") & (size < size.max().over(same))  # it has since filled further
    is_new = pl.struct(*same, "size").is_first_distinct() & ~is_stale
    distinct = rows.filter(is_new | pl.col("id").is_null())
    if count := len(rows) - len(distinct):
        table.notes.append(f"Left out {counted(count, 'repeated row')}, by {table.options.id[0]}.")
    return distinct


def doubt_both_sides(draft: Draft, table: Table, rows: pl.DataFrame) -> None:
    """Stop where the log may hold both sides of a match, and does not say which was resting."""
    schema = table.options
    if not (schema.id or schema.limit):
        return
    rows = rows.filter(~pl.col("is_redemption"), pl.col("size") != 0, pl.col("unit") != REACHED)
    # With two outcomes, a purchase of one goes in the same direction as a sale of the other.
    outcome = pl.col("outcome").str.to_lowercase()
    is_first = outcome == outcome.first().over("market", "answer")
    rows = rows.with_columns(direction=is_first == (pl.col("size") > 0))
    if schema.id and rows["id"].n_unique() < len(rows):
        sides = pl.col("direction").n_unique().over("market", "id")
        traders = pl.col("trader").n_unique().over("market", "id")
        is_shared = (sides > 1) & ((traders > 1) | pl.col("trader").is_null())
        if len(shared := rows.filter(is_shared, pl.col("id").is_not_null())):
            draft.doubt(
                [],
                f"{table.place(shared['row'][0])} shares its {schema.id[0]} with a trade the "
                "other way, so the log may have both sides of each match. Fetch only the takers' "
                "trades, if you can.",
                {"--skip COLUMN=VALUE": "that marks the resting side", "--id ''": "both count"},
            )
    if schema.limit and not schema.fills:
        run = pl.col("direction").rle_id()
        is_opposed_later = (run < run.max()).over("market", "answer")
        if len(rows.filter("is_limit", is_opposed_later)):
            draft.doubt(
                [],
                f"The column {schema.limit[0]!r} marks limit orders, which later rows may have "
                "filled, so that a match would count twice.",
                {
                    "--fills COLUMN": "one lists their fills",
                    option("limit", ""): "each filled when it was placed",
                    option("skip", f"{schema.limit[0]}!="): "they all rested",
                },
            )


def without_resting_sides(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """The rows, with each limit order cut down to what it traded when it was placed.

    A later fill is the taker's trade. If the log lacks that, the fill stands for it at its time.
    """
    rows = rows.with_row_index("turn")
    orders = rows.filter("is_limit", pl.col("size") != 0, pl.col("unit") != REACHED)
    if not (table.options.fills and len(orders)):
        return rows.drop("turn")
    turns = dict(rows.select("id", "turn").drop_nulls().iter_rows())
    times = dict(rows.group_by("market").agg("time").iter_rows())
    cells = table.frame[table.options.fills[0]].gather(orders["row"]).to_list()
    sizes, moved, resting = rows["size"].to_numpy().copy(), [], 0
    columns = orders.select("row", "turn", "market", "time", "unit").iter_rows()
    for (row, turn, market, placed, unit), cell in zip(columns, cells, strict=True):
        fills, at_once = list(_fills(table, row, cell, UNITS[unit])), []
        for fill in fills:
            if fill.match in turns:
                is_later, has_taker = turns[fill.match] > turn, True
            else:  # the taker may have traded another answer, through a row that is not served
                is_later = fill.match is not None and fill.time > placed + _AT_ONCE
                has_taker = _has_time_near(times[market], fill.time)
            if not is_later:
                at_once.append(fill.size)
            elif has_taker:
                resting += 1
            else:
                moved.append((turn, fill.time, fill.size))
        if len(at_once) < len(fills):
            sizes[turn] = sum(at_once)
    if resting:
        table.notes.append(
            f"Left out {counted(resting, 'fill')} of resting orders, as the takers' trades count."
        )
    is_spent = (sizes == 0) & (rows["size"] != 0).to_numpy()
    kept = rows.with_columns(size=sizes).filter(~is_spent)
    if moved:
        table.notes.append(f"Added {counted(len(moved), 'later fill')} whose taker is not logged.")
        turn, time, size = zip(*moved, strict=True)
        added = rows[list(turn)].with_columns(time=pl.Series(time), size=pl.Series(size))
        kept = pl.concat([kept, added]).sort("time", maintain_order=True)
    return kept.drop("turn")


def _has_time_near(times: list[float], time: float) -> bool:
    return bisect.bisect_left(times, time - _AT_ONCE) < bisect.bisect_right(times, time + _AT_ONCE)


def _fills(table: Table, row: int, cell: Any, unit: str) -> Iterator[Fill]:
    """A cell holds a list, or its text in JSON or, as pandas saves it, in Python."""
    try:
        if isinstance(cell, str) and cell.strip().lower() not in MISSING:
            cell = cell.strip().replace("}\n {", "}, {")  # NumPy leaves out the commas
            cell = json.loads(cell) if '"' in cell else ast.literal_eval(cell)
        for each in cell if isinstance(cell, list) else ():
            match = each.get("matchedBetId")
            yield Fill(float(each[unit]), float(each["timestamp"]), match and str(match))
    except (ValueError, SyntaxError, TypeError, KeyError, AttributeError, RecursionError):
        reason = f"is not a list of fills, each with its {unit}, timestamp and matchedBetId."
        raise table.fault(table.options._columns("fills")[0], row, reason) from None
