"""Rows of a wide table that share a name: revisions of one round, or different rounds?

Outcomes can disprove a revision, but not prove one, since those of different rounds may agree. A
wrong guess either way does harm: merged rounds are lost, and a revision that is taken for a new
round learns its own outcome from the earlier row.
"""

import re

import attrs
import numpy as np
import polars as pl

from marketmix._errors import MarketmixError
from marketmix._io.cells.options import folded
from marketmix._io.cells.table import Table
from marketmix._io.cells.times import times
from marketmix._io.tables.horizons import Outcomes
from marketmix._io.tables.patterns import chance_of_agreeing, enough_repeats

FIXTURES = ("match", "game")
_NUMBERED = re.compile(r"(q|question)?[ _#-]*\d[\d._-]*[a-z]?", re.IGNORECASE)
_SAMPLE_ROWS = 20_000
_MICROSECONDS_IN_A_SEASON = 300 * 86_400e6
# A rematch shows that sides meet again after such a gap, but not after a far shorter one.
_FAR_SHORTER = 0.1
# Agreement is odd if it is this much likelier with nine revisions in ten than with none.
_ODDS_ON_REVISIONS, _SHARE_REVISED = 1000, 0.9


def names_rounds(table: Table, found: dict[str, list[str]]) -> tuple[Table, bool]:
    """Whether a round column that repeats still names the rounds, so that its rows are revisions.

    If a name also comes back for a later round, the table gains a column that tells the two apart.
    """
    column = found["round"][0]
    name, outcomes = folded(column), Outcomes.of(table, found["observed"], [])
    rows = _beside_the_last(table, found, outcomes)
    pairs = rows.drop_nulls("gap")
    later = pairs.filter(pl.col("gap") > 0)
    if later["ends_alike"].any() and not (pairs["ends_alike"] & pairs["differs"]).any():
        if not pairs["is_apart"].any():
            return table, True
        # Two games on one day share a date, and so do forecasts of one time from several origins.
        is_ahead = (later["ends_alike"] & later["was_ahead"]).any()
        if name != "id" and is_ahead and not (pairs["is_apart"] & pairs["overlaps"]).any():
            return _with_turns(table, found, rows), True
    is_question = name.startswith("question") and len(later) and not pairs["is_apart"].any()
    if is_question and not later["reopens"].any():
        is_numbered = name != "question" or are_numbered(table.labels(column))
        if is_numbered or later.filter("agrees")["name"].n_unique() >= enough_repeats(outcomes, 0):
            return table, True
    # A bare id with several outcomes may be a product's, whose sales are often the same for weeks.
    is_subject = name == "id" and pairs["is_apart"].any()
    if is_question or (not is_subject and _may_be_revised(pairs, outcomes)):
        raise MarketmixError(
            f"Rows with the same {column!r} may revise one forecast or be different rounds, and "
            f"their outcomes do not show which. Give --round {column} to score only the latest of "
            "them, or --round '' to score each. If there are both, give each round its own name."
        )
    table.notes.append(
        f"Rows with the same {column} were read as different rounds. If they revise one "
        f"forecast, give --round {column}."
    )
    return table, False


def require_no_untimed_revisions(table: Table, found: dict[str, list[str]]) -> None:
    """Without times, each row is a round and learns from those above."""
    column = found["round"][0]
    if folded(column) == "id" or table.options.time == "":
        return
    for rows in (attrs.evolve(table, frame=table.frame.head(_SAMPLE_ROWS)), table):
        outcomes = Outcomes.of(rows, found["observed"], [])
        pairs = _beside_the_last(rows, found, outcomes).drop_nulls("gap")
        if len(rows) == len(table) or pairs["differs"].any():  # the first rows settle most tables
            break
    if _may_be_revised(pairs, outcomes):
        raise MarketmixError(
            f"Rows with the same {column!r} have the same outcome, so they may revise one "
            f"forecast. If they do, add a column of times and give --round {column}. If they are "
            "different rounds, give --round ''."
        )


def are_numbered(names: pl.Series) -> bool:
    """Whether names are such as 17 and q17. Unlike a wording, a number is not given out twice."""
    return all(map(_NUMBERED.fullmatch, names.drop_nulls().unique()))


def _beside_the_last(table: Table, found: dict[str, list[str]], outcomes: Outcomes) -> pl.DataFrame:
    """The rows by name and time, and how each compares with the last one of its name."""
    quiet = attrs.evolve(table, notes=[])
    named = [name for role in ("round", "series", "unit") for name in found.get(role, [])]
    made = times(quiet, found["time"][0]) if "time" in found else np.arange(len(table), dtype=float)
    due = times(quiet, found["resolved"][0]) if "resolved" in found else np.full(len(made), np.nan)
    is_seasonal = folded(named[0]) in FIXTURES and made.dtype.kind == "M"
    labels = pl.DataFrame({str(index): table.labels(name) for index, name in enumerate(named)})
    cells = {
        "name": labels.with_row_index().select(pl.first("index").over(labels.columns)).to_series(),
        "made": np.where(np.isnan(made), np.nan, made.astype(float)),
        "due": np.where(np.isnan(due), np.nan, due.astype(float)),
        "observed": outcomes.frame["observed"],
    }
    rows = pl.DataFrame(cells, nan_to_null=True).with_row_index("row").sort("name", "made", "row")
    time, end, outcome = pl.col("made"), pl.col("due"), pl.col("observed")
    gap, last_end, last_outcome = time - _last(time), _last(end), _last(outcome)
    is_next_season = (gap > _MICROSECONDS_IN_A_SEASON) & is_seasonal
    is_over = end.is_null() & ((last_end < time) | is_next_season)
    facts = {
        "agrees": outcome == last_outcome,
        "differs": outcome != last_outcome,
        "reopens": outcome.is_null() & last_outcome.is_not_null(),
        "ends_alike": end == last_end,
        "was_ahead": _last(time) < end,
        "overlaps": last_end > time,
        "is_timed_apart": (end != last_end) | is_over,
    }
    known = {fact: holds.fill_null(False) for fact, holds in facts.items()}
    compared = rows.lazy().select("row", "name", gap=gap, **known)
    return compared.with_columns(is_apart=pl.col("differs") | pl.col("is_timed_apart")).collect()


def _last(cell: pl.Expr) -> pl.Expr:
    """The last cell above that is filled, if its row has the same name."""
    owner = pl.when(cell.is_not_null()).then("name").forward_fill().shift()
    return pl.when(owner == pl.col("name")).then(cell.forward_fill().shift())


def _may_be_revised(pairs: pl.DataFrame, outcomes: Outcomes) -> bool:
    """Whether outcomes agree in a way that the rounds known to be different do not explain."""
    gap = pl.col("gap")
    told = pairs.filter(gap > 0, pl.col("agrees") | pl.col("differs"), ~pl.col("is_timed_apart"))
    if not told["agrees"].any():
        return False
    shortest = pairs.select(gap.filter("is_apart").min().fill_null(np.inf)).item()
    if told.select((gap < _FAR_SHORTER * shortest).any()).item():
        return True
    # Revisions come sooner than rematches, so the closest pairs are weighed first.
    unrevised = 1 - _SHARE_REVISED
    if_agrees = np.log(_SHARE_REVISED / chance_of_agreeing(outcomes) + unrevised)
    evidence = pl.when("agrees").then(if_agrees).otherwise(np.log(unrevised))
    by_gap = told.group_by("gap").agg(evidence=evidence.sum()).sort("gap")["evidence"]
    return bool(by_gap.to_numpy().cumsum().max() > np.log(_ODDS_ON_REVISIONS))


def _with_turns(table: Table, found: dict[str, list[str]], rows: pl.DataFrame) -> Table:
    """The second round of a name is called name#2."""
    column = found["round"][0]
    turns = rows.select("row", turn=pl.col("is_apart").cum_sum().over("name") + 1).sort("row")
    labels = table.labels(column)
    numbered = labels.zip_with(turns["turn"] == 1, labels + "#" + turns["turn"].cast(pl.String))
    found["round"] = [name := f"{column} (numbered)"]
    return attrs.evolve(table, frame=table.frame.with_columns(numbered.alias(name)))
