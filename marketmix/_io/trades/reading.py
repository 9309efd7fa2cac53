"""`read_trades`: from a log's cells, through its schema, to `Trades`."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import polars as pl

from marketmix._atomic import FilePath
from marketmix._contracts.schema import OF_A_LOG, OF_A_TRADE, Names, Schema, said_in
from marketmix._contracts.space import Space
from marketmix._data.trades import UNITS, Trades
from marketmix._errors import MarketmixError
from marketmix._io.cells.loading import load
from marketmix._io.cells.options import Options, matching
from marketmix._io.cells.table import Table
from marketmix._io.inference.draft import Draft, option
from marketmix._io.inference.producers import Producer, before_loading, producer_of, stated_schema
from marketmix._io.tables.account import account_of_columns
from marketmix._io.tables.left_out import without_incomplete, without_summary
from marketmix._io.trades import markets, matches, roles
from marketmix._io.trades.rows import of_chosen_markets, parts_of, rows_of, without_skipped
from marketmix._report.text import counted, listed

_KEYS = {*OF_A_TRADE, *OF_A_LOG, "kind", "time", "outcome", "outcomes", "ignore", "required"}
_KEYS |= {"date_order", "decimal", "encoding", "sheet"}
_BY = ("amount", "shares", "the price reached")


def read_trades(
    source: Any,
    *,
    schema: Schema | FilePath | None = None,
    market: str | None = None,
    trader: str | None = None,
    time: Names = None,
    outcome: str | None = None,
    answer: str | None = None,
    action: str | None = None,
    amount: str | None = None,
    shares: str | None = None,
    paid: str | None = None,
    reached: str | None = None,
    id: str | None = None,
    redemption: str | None = None,
    limit: str | None = None,
    fills: str | None = None,
    sale: Names = None,
    in_cents: Names = None,
    yes_prices: Names = None,
    newest_first: bool | None = None,
    outcomes: str | int | Iterable[Any] | None = None,
    binary: bool = False,
    sum_to_one: bool | Names = None,
    only: Names = None,
    skip: Names = None,
    ignore: Names = None,
    date_order: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Trades:
    """Read a log of real trades, for `simulate` to replay.

    Its `Schema` comes from `schema`, or else from a venue whose headings it has, and rules on
    headings fill in the rest. The other keywords override it: one that names a column picks
    another, or none if it is "". If the log is unclear, reading stops and names the keywords.

    Parameters
    ----------
    source
        A path to a table or to JSON, a pandas or Polars frame, or a list of these.
    schema
        A `Schema`, a TOML file of one, or a registered name such as "manifold". "" uses none.
    market, trader, time
        The columns that say where a trade was made, by whom, and when.
    outcome, answer
        The column of what was traded, and that of any answer whose yes or no it is.
    action, sale
        The column that says buy or sell, and what it says for a sale if that is another word.
    amount, shares, reached
        The columns of money, of shares, and of the price that a trade left. A row is replayed by
        the first that it gives. If any of them is named, only those that are named count.
    paid
        The column of the price paid for each share, to compare with what each maker charges.
    in_cents, yes_prices
        The columns of prices that run to 100, and those that give yes's price even for a no.
    id, redemption
        The column that names a trade, and one that is true for a redemption.
    limit, fills
        The columns of a limit order's price, and of its fills as Manifold lists them.
    newest_first
        Whether later rows are earlier trades, where their times do not say.
    outcomes, binary
        The outcomes that all markets share, in order; or whether each has two of its own.
    sum_to_one
        The markets in which exactly one answer wins: names or patterns, True for all or False.
    only
        The markets to read: names or patterns.
    skip
        The rows to leave out, such as "status=cancelled" or "type!=trade".
    ignore
        Columns that play no part: names or patterns.
    date_order, decimal, encoding, sheet
        How the file was saved, as for `read_forecasts`.

    Examples
    --------
    >>> import polars as pl
    >>> log = pl.DataFrame({"action": ["buy", "sell"], "outcome": ["yes", "yes"], "n": [9, 4]})
    >>> read_trades(log, shares="n").to_frame()["size"].to_list()
    [9.0, -4.0]
    """
    keywords = {name: given for name, given in locals().items() if name not in ("source", "schema")}
    return read_log(source, schema, keywords)


def read_log(source: Any, schema: Any, keywords: dict[str, Any]) -> Trades:
    """`read_trades` for any keywords. Those that do not apply to a log are refused."""
    given = keywords.get("outcomes")
    labels = () if given is None or isinstance(given, str) else Space.of(given).outcomes
    options = Options.of(keywords | ({"outcomes": labels} if labels else {}))
    table, venue = _loaded(source, options, stated_schema(schema))
    draft = Draft(without_skipped(without_incomplete(without_summary(table))))
    roles.find_roles(draft, is_known=venue is not None)
    _spell_prices(draft)
    if not (draft.schema.outcome and draft.schema._columns(*UNITS)):
        draft.require_no_doubts()
    try:
        table = of_chosen_markets(draft.table)
        rows = matches.without_repeats(table, rows_of(table))
        matches.doubt_both_sides(draft, table, rows)
        exclusive = markets.summing_to_one(draft, table, rows)
    finally:  # a doubt comes before a fault, which it may have caused
        draft.require_no_doubts()
    trades = _with_size(table, matches.without_resting_sides(table, rows))
    fields = markets.arranged(table, rows, trades, exclusive, labels or table.options.outcomes)
    settled = attrs.evolve(table.options, **table.settled).schema
    notes = (_summary(fields, trades, venue), *account_of_columns(settled), *table.notes)
    return Trades(**fields, schema=settled, notes=tuple(dict.fromkeys(notes)))


def is_log(sources: Sequence[str], schema: Any, keywords: dict[str, Any]) -> bool:
    """Whether a table is of trades: by what is said of it, its producer, or its headings."""
    options, stated = Options.of(keywords), stated_schema(schema)
    options = options.over(before_loading(stated))
    said = said_in(options).keys()
    if options.kind or said & {*OF_A_TRADE, *OF_A_LOG}:
        return options.kind == "trades" or bool(said & {*OF_A_TRADE, *OF_A_LOG})
    # A pipe can be read only once, so it is not looked into.
    if said - _KEYS or options.truth or not all(map(os.path.isfile, sources)):
        return False
    table = load(sources, options)
    producer = producer_of(table) if stated is None else None
    return producer.schema.kind == "trades" if producer else roles.is_log(table)


def _loaded(
    source: Any, options: Options, stated: Schema | Producer | None
) -> tuple[Table, str | None]:
    """The table under all that is said of it, and the name of any venue that wrote it."""
    said = before_loading(stated)
    merged = options.over(said)
    if merged.kind not in (None, "trades"):
        raise MarketmixError(f"The schema is for forecasts of {merged.kind}, and not for trades.")
    if others := [name for name in said_in(merged) if name not in _KEYS]:
        raise MarketmixError(f"{option(others[0])} does not apply to a log of trades.")
    table = load(source if isinstance(source, list | tuple) else [source], merged)
    if not len(table):
        raise MarketmixError("The log has no trades.")
    if stated is None and (found := producer_of(table)) and found.schema.kind == "trades":
        stated = found
    if isinstance(stated, Producer):
        said = stated.schema_for(table, None)
        said = attrs.evolve(said, skip=[x for x in said.skip if table.find(parts_of(x)[0])])
    if options._columns(*UNITS):
        said = attrs.evolve(said, amount=None, shares=None, reached=None)
    merged = attrs.evolve(options, skip=dict.fromkeys([*said.skip, *options.skip])).over(said)
    merged = attrs.evolve(merged, kind="trades")
    return attrs.evolve(table, options=merged), getattr(stated, "name", None)


def _spell_prices(draft: Draft) -> None:
    """Of the columns that are said to be in cents or of yes, keep those that the table has."""
    for key in ("in_cents", "yes_prices"):
        if names := getattr(draft.schema, key):
            found = [draft.table.find(name) or name for name in names]
            draft.say(**{key: matching("column", found, draft.table.columns, True) or None})


def _with_size(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that trade something. A complete set is worth 1 whoever wins, and moves no price."""
    is_empty = ~rows["is_redemption"] & (rows["size"] == 0)
    kinds = {
        "redemption": rows["is_redemption"],
        "unfilled order": is_empty & rows["is_limit"],
        "empty trade": is_empty & ~rows["is_limit"],
    }
    if counts := [counted(int(each.sum()), kind) for kind, each in kinds.items() if each.any()]:
        table.notes.append(f"Left out {listed(counts)}.")
    if not len(trades := rows.filter(~rows["is_redemption"] & ~is_empty)):
        raise MarketmixError("Every trade in the log has a size of 0, or is a redemption.")
    return trades


def _summary(fields: dict[str, Any], trades: pl.DataFrame, venue: str | None) -> str:
    counts = trades["unit"].value_counts().sort("unit").rows()
    units = [
        f"{count:,} by {_BY[unit]}" if counts[1:] else f"by {_BY[unit]}" for unit, count in counts
    ]
    known = f", by the schema {venue}" if venue else ""
    sales = f" with {counted(sold, 'sale')}," if (sold := int((trades["size"] < 0).sum())) else ""
    who = f" by {counted(len(fields['traders']), 'trader')}" if any(fields["traders"]) else ""
    return (
        f"Read a log{known}: {counted(len(trades), 'trade')}{who} in "
        f"{counted(len(fields['markets']), 'market')},{sales} to replay {listed(units)}."
    )
