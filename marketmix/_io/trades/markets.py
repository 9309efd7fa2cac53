"""The markets of a log, and the outcomes of each.

Answers that sum to one are one market's outcomes, and a no on one is a trade in all the others.
An independent answer is a yes-or-no market of its own.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
import polars as pl

from marketmix._data.trades import position_among
from marketmix._errors import MarketmixError, unknown
from marketmix._io.cells.options import matching
from marketmix._io.cells.table import Table, some
from marketmix._io.inference.draft import Draft, option
from marketmix._report.text import counted

Outcomes = tuple[Hashable, ...]
_OTHER_SIDE = {"yes": "no", "no": "yes"}


def summing_to_one(draft: Draft, table: Table, rows: pl.DataFrame) -> list[str | None]:
    """The markets whose answers sum to one.

    A trade in one such answer moves the others by redemptions of no size, which rules out that
    they are independent. Nothing rules out the reverse, since a venue may not serve those rows.
    """
    schema = table.options
    markets = (
        rows.filter(pl.col("answer").is_not_null())
        .group_by("market", maintain_order=True)
        .agg(
            has_several=pl.col("answer").n_unique() > 1,
            is_linked=(pl.col("is_redemption") & (pl.col("size") == 0)).any(),
        )
    )
    markets = markets if schema.outcomes else markets.filter("has_several")
    names = markets["market"].to_list()
    if schema.sum_to_one is not None:
        if not schema.market:
            return names if schema.sum_to_one else []
        every = rows["market"].drop_nulls().unique(maintain_order=True).to_list()
        stated = set(matching("market", schema.sum_to_one, every, partial=bool(schema.only)))
        return [name for name in names if name in stated]
    linked = markets.filter("is_linked")["market"].to_list()
    if unclear := markets.filter(~pl.col("is_linked"))["market"].to_list():
        readings = {"--sum-to-one '*'": "exactly one answer wins"}
        readings[option("sum_to_one", *linked or [""])] = "each is a question of its own"
        if len(unclear) > 1:
            readings[option("sum_to_one", *linked, "MARKETS")] = "that is so only in some"
            readings["--sum-to-one '*'"] += " in each"
        where = f" of {some(unclear)}" if schema.market else ""
        column = schema._columns("answer")[0]
        draft.doubt([], f"The answers{where}, in {column!r}, may or may not sum to one.", readings)
    return linked


def arranged(
    table: Table,
    rows: pl.DataFrame,
    trades: pl.DataFrame,
    exclusive: list[str | None],
    listed: Outcomes,
) -> dict[str, Any]:
    """The fields of `Trades` that say what was traded, and by whom.

    An answer that is in `rows` is an outcome, even if none of the `trades` is in it.
    """
    rows, trades = (_labelled(table, each, exclusive) for each in (rows, trades))
    names = trades.select("market", "question").unique(maintain_order=True).with_row_index("number")
    keys = ["market", "question"]
    labels = rows.select(*keys, "label", "row").filter(pl.col("label").is_not_null())
    labels = labels.join(names, keys, nulls_equal=True).sort("row")
    labels = labels.unique(["number", "label"], keep="first", maintain_order=True)
    spellings = {label.casefold(): label for label in labels["label"].reverse()}
    markets = tuple(" / ".join(filter(None, parts)) or None for parts in names[keys].iter_rows())
    outcomes, places = [], []
    by_market = labels.group_by("number").agg("label", "row").sort("number")
    for number, own, first_rows in by_market.iter_rows():
        known = listed or _outcomes_of(table, markets[number], own, spellings)
        outcomes.append(known)
        positions = {str(each): position for position, each in enumerate(known)}
        for label, row in zip(own, first_rows, strict=True):
            position = positions[label] if label in positions else position_among(known, label)
            if position < 0:
                raise MarketmixError(f"{table.place(row)}: {unknown('outcome', label, known)}")
            places.append((number, label, position))
    traders = trades.select("trader").unique(maintain_order=True).with_row_index("trader_number")
    found = pl.DataFrame(places, ["number", "label", "position"], orient="row")
    for other, on in ((names, keys), (found.cast({"number": pl.UInt32}), ["number", "label"])):
        trades = trades.join(other, on, nulls_equal=True, maintain_order="left")
    trades = trades.join(traders, "trader", nulls_equal=True, maintain_order="left")
    trades = trades.sort("number", maintain_order=True)
    if count := names["question"].count():
        table.notes.append(f"Gave each of {counted(count, 'answer')} a market of its own.")
    if exclusive:
        table.notes.append(f"The answers sum to one in {counted(len(exclusive), 'market')}.")
    return {
        "markets": markets,
        "outcomes": tuple(outcomes),
        "traders": tuple(traders["trader"]),
        "offsets": np.searchsorted(trades["number"].to_numpy(), np.arange(len(markets) + 1)),
        "trader_numbers": trades["trader_number"].to_numpy().astype(np.int64),
        "positions": trades["position"].to_numpy(),
        "is_against": trades["is_against"].to_numpy(),
        "units": trades["unit"].to_numpy(),
        "sizes": trades["size"].to_numpy(),
        "paid": trades["paid"].to_numpy(),
    }


def _labelled(table: Table, rows: pl.DataFrame, exclusive: list[str | None]) -> pl.DataFrame:
    """With the `label` that each row is for or `is_against`, and any `question` of its own."""
    answer, side = pl.col("answer"), pl.col("outcome").str.to_lowercase()
    if len(odd := rows.filter(answer.is_not_null(), ~side.is_in(list(_OTHER_SIDE)))):
        reason = "is neither yes nor no, though its row names an answer."
        raise table.fault(table.options._columns("outcome")[0], odd["row"][0], reason)
    is_exclusive = pl.col("market").fill_null("").is_in([name or "" for name in exclusive])
    if len(odd := rows.filter(is_exclusive, answer.is_null(), ~pl.col("is_redemption"))):
        reason = "names no answer, though its market's answers sum to one."
        raise table.fault(table.options._columns("answer")[0], odd["row"][0], reason)
    return rows.with_columns(
        question=pl.when(~is_exclusive).then(answer),
        label=pl.when(is_exclusive).then(answer).when(~pl.col("is_redemption")).then("outcome"),
        is_against=is_exclusive & (side == "no"),
    )


def _outcomes_of(
    table: Table, market: str | None, labels: list[str], spellings: dict[str, str]
) -> Outcomes:
    """Those that its rows name, in the log's first spelling, with the other side of a lone one."""
    known = {spellings[label.casefold()] for label in labels}
    if len(known) == 1:
        (label,) = known
        if other := _OTHER_SIDE.get(label.casefold()):
            cased = (
                other.upper() if label.isupper() else other.title() if label.istitle() else other
            )
            known.add(spellings.get(other, cased))
        elif table.options.binary:
            known.add(f"not {label}")
        else:
            raise MarketmixError(
                f"The {f'market {market!r}' if market else 'log'} trades only {label!r}. List "
                "them all with --outcomes, or give --binary if every market has two outcomes."
            )
    return tuple(sorted(known, key=str.casefold))
