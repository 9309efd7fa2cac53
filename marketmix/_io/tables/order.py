"""The order in which a table's rounds came."""

import numpy as np
import polars as pl

from marketmix._arrays import Integers
from marketmix._contracts.schema import folded
from marketmix._errors import MarketmixError
from marketmix._io.tables import headings
from marketmix._io.tables.rounds import Rounds


def put_in_order(rounds: Rounds, experts: Integers | None = None) -> None:
    """Number the rounds in the order that they came. `experts` has each row's, if long.

    That is the table's order, unless there are no times and the labels count otherwise, or
    the rows are so mixed that the table has no order.
    """
    made, named = rounds.times.made, rounds.schema._columns("round")
    if made is None and (rounds.names is None or rounds.is_serial):
        return
    is_mixed = experts is not None and _is_mixed(rounds, experts)
    is_dated_by_label = bool(named) and rounds.schema._columns("time") == named
    counts = bool(named) and all(folded(name) in headings.COUNTING for name in named)
    if not (is_mixed or (is_dated_by_label and not rounds.schema.key) or (counts and made is None)):
        return
    assert rounds.labels is not None
    labels = rounds.by_round(rounds.labels)
    count = _count(rounds, named) if counts else _counted_by(labels)
    keys = [labels if count is None else count]
    if made is not None:
        keys.insert(0, pl.Series(rounds.latest(made)))
    elif count is None and is_mixed:
        raise MarketmixError(
            "The order of the rounds is unclear: the experts list them differently, and their "
            "labels do not count up. Sort the rows by round, or add a `time` column."
        )
    elif count is None or (not is_mixed and _wraps(rounds, named, count)):
        return
    if not is_mixed and _rises(rounds, keys[0]):
        return
    keys += [] if rounds.series is None else [rounds.by_round(rounds.series)]
    frame = pl.DataFrame({str(index): key for index, key in enumerate(keys)})
    order = frame.with_row_index().sort(frame.columns, maintain_order=True)["index"].to_numpy()
    if (order[1:] < order[:-1]).any():
        rounds.reorder(order)
        by = " and ".join(rounds.schema._columns("time") or rounds.schema._round_key[:1])
        rounds.heads.notes.append(f"The rows were out of order, so rounds were sorted by {by}.")


def _count(rounds: Rounds, columns: list[str]) -> pl.Series | None:
    """A number that orders the rounds by these columns, as by year and then month."""
    counts = [_counted_by(rounds.by_round(rounds.heads.labels(name))) for name in columns]
    if len(counts) == 1 or any(count is None for count in counts):
        return counts[0] if len(counts) == 1 else None
    parts = pl.DataFrame({str(index): count for index, count in enumerate(counts)})
    return parts.to_struct().rank("dense")


def _wraps(rounds: Rounds, columns: list[str], count: pl.Series) -> bool:
    """Whether each series merely runs on into another year, as weeks 51, 52, 1, 2 do."""
    if folded(columns[0]) not in headings.CALENDAR[1:]:
        return False
    series = None if rounds.series is None else rounds.by_round(rounds.series)
    key = pl.col("key")
    runs_on = (key < key.shift().fill_null(key.last())).sum() <= 1
    keys = pl.DataFrame({"key": count, "series": series})
    return bool(keys.select(runs_on.over("series").all()).item())


def _rises(rounds: Rounds, key: pl.Series) -> bool:
    """Whether each series has its rounds in order of this key."""
    if rounds.series is None or key.is_sorted():
        return key.is_sorted()
    keys = pl.DataFrame({"key": key, "series": rounds.by_round(rounds.series)})
    rises = pl.col("key") >= pl.col("key").shift().over("series")
    return bool(keys.select(rises.all()).item())


def _is_mixed(rounds: Rounds, experts: Integers) -> bool:
    """Whether some expert's rows go back to an earlier round."""
    if (rounds.ids[1:] >= rounds.ids[:-1]).all():
        return False
    rows = pl.DataFrame({"round": rounds.of_rows(), "expert": experts})
    within = ["expert"]
    if rounds.series is not None and rounds.times.made is None:
        series = rounds.series.gather(rounds.spread(np.arange(len(rounds.heads))))
        rows, within = rows.with_columns(series=series), [*within, "series"]
    return bool(rows.select((pl.col("round").diff().over(within) < 0).any()).item())


def _counted_by(labels: pl.Series) -> pl.Series | None:
    """The number in each label, if they are all numbers or all alike, as r1 and r2 are."""
    count = labels.cast(pl.Float64, strict=False)
    if not count.has_nulls():
        return count
    parts = labels.str.extract_groups(r"^(\D*)(\d+)(\D*)$").struct.unnest()
    if parts["2"].has_nulls() or parts.n_unique(["1", "3"]) > 1:
        return None
    return parts["2"].cast(pl.Float64, strict=False)
