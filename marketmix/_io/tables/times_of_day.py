"""A column of times of day. It may say when a game starts, so it seldom says when outcomes came."""

import attrs
import polars as pl

from marketmix._errors import MarketmixError
from marketmix._io.cells.table import Table
from marketmix._io.cells.times import holds_clock_times, holds_dates


def with_times_of_day(table: Table, found: dict[str, list[str]]) -> Table:
    """Join them to the dates if they order revisions, and stop if alone they show a tie."""
    clock = table.find("time")
    is_taken = any(clock in names for names in found.values())
    if not clock or is_taken or table.options.time == "" or not holds_clock_times(table, clock):
        return table
    if "time" not in found:
        _require_no_ties(table, found, clock)
    elif "expert" in found and "round" in found and holds_dates(table, day := found["time"][0]):
        roles = ("round", "series", "unit", "horizon", "expert", "outcome", "quantile", "time")
        cell = {name for role in roles for name in found.get(role, [])}
        is_bare = not any(":" in text for text in table.sample(day))
        cells = table.frame.n_unique([*cell]) if is_bare else len(table)
        if cells < len(table) and cells < table.frame.n_unique([*cell, clock]):
            found["clock"] = [clock]
            parts = map(table.labels, (day, clock))
            joined = pl.concat_str(parts, separator=" ", ignore_nulls=True).alias(day)
            return attrs.evolve(table, frame=table.frame.with_columns(joined))
    return table


def _require_no_ties(table: Table, found: dict[str, list[str]], clock: str) -> None:
    """In the order of the rows, the second of two rounds at once would learn from the first."""
    if table.options.delay is not None or ("expert" in found and "round" not in found):
        return
    is_same = [pl.col(name) == pl.col(name).shift() for name in (clock, *found.get("series", []))]
    if "expert" in found:
        is_same.append(pl.any_horizontal(pl.col(at) != pl.col(at).shift() for at in found["round"]))
    if (is_tied := table.frame.select(pl.all_horizontal(is_same)).to_series()).any():
        raise MarketmixError(
            f"{table.place(is_tied.arg_true()[0])}: the round has the same {clock!r} as the one "
            "above, and no date says whether they came at once. Add the dates, or give --time '' "
            "if each outcome was known before the next row."
        )
