"""A log's cells as rows of trades, in order of time.

The frame has the columns `row` (its place in the table), `market`, `trader`, `answer`, `outcome`,
`id`, `time`, `unit`, `size`, `paid` (in all, at the venue), `is_limit` and `is_redemption`.
"""

import attrs
import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats
from marketmix._contracts.space import LARGEST_VALUE
from marketmix._data.trades import AMOUNT, REACHED, SHARES, UNITS
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import numbers
from marketmix._io.cells.options import matching
from marketmix._io.cells.table import Table, some
from marketmix._io.cells.times import times
from marketmix._io.inference.draft import option
from marketmix._io.trades.roles import PURCHASES, REDEMPTIONS, SALES
from marketmix._report.text import counted

_TRUE, _FALSE = ("true", "1", "yes", "t", "y"), ("false", "0", "no", "f", "n", "na", "nan", "")
# Venues leave sizes this small, of either sign, by rounding.
_DUST = 1e-9


def without_skipped(table: Table) -> Table:
    """The table without the rows that `skip` describes."""
    for rule in table.options.skip:
        name, is_negated, value = parts_of(rule)
        cells = table.labels(table.require(name)).fill_null("").str.to_lowercase()
        values = matching("value", [value.lower()], cells.unique().to_list(), partial=True)
        is_kept = cells.is_in(values) == is_negated
        if count := len(table) - int(is_kept.sum()):
            table.notes.append(f"Left out {counted(count, 'row')} with {rule}.")
            table = attrs.evolve(table, frame=table.frame.filter(is_kept))
    if not len(table):
        raise MarketmixError(f"The log has no trades. {' '.join(table.notes)}")
    return table


def of_chosen_markets(table: Table) -> Table:
    """The rows of the markets that `only` names. An answer is named as "market / answer"."""
    if not table.options.only:
        return table
    if not table.options._columns("market", "answer"):
        raise MarketmixError("--only picks markets, but no column names them. Give --market.")
    markets, answers = _labels(table, "market"), _labels(table, "answer")
    answers = markets + " / " + answers if table.options.market else answers
    names = pl.concat([markets, answers]).drop_nulls().unique(maintain_order=True).to_list()
    picked = matching("market", table.options.only, names)
    table.notes.append(f"Kept only {some(table.options.only)}.")
    return attrs.evolve(
        table, frame=table.frame.filter(markets.is_in(picked) | answers.is_in(picked))
    )


def parts_of(rule: str) -> tuple[str, bool, str]:
    """A rule's column, whether it is negated, and its value.

    >>> parts_of("type!=TRADE")
    ('type', True, 'TRADE')
    """
    name, sign, value = rule.partition("=")
    if not sign:
        raise MarketmixError(f"--skip takes COLUMN=VALUE or COLUMN!=VALUE, not {rule!r}.")
    return name.removesuffix("!").strip(), name.endswith("!"), value.strip()


def rows_of(table: Table) -> pl.DataFrame:
    """Every row, checked, with the earliest first."""
    schema = table.options
    named = {role: _labels(table, role) for role in ("market", "trader", "answer", "outcome", "id")}
    is_sale, is_redemption = _actions(table)
    for role in ("market", "outcome"):
        for column in schema._columns(role):
            is_named = named[role].is_not_null().to_numpy() | is_redemption
            _require(table, is_named, column, f"names no {role}.")
    units, sizes, paid = _sizes(table, is_sale, is_redemption)
    limits = numbers(table, schema.limit[0]) if schema.limit else np.full(len(table), np.nan)
    rows = pl.DataFrame(
        named
        | {"time": _times(table), "unit": units, "size": sizes, "paid": paid}
        | {"is_limit": ~np.isnan(limits), "is_redemption": is_redemption}
    ).with_row_index("row")
    return (rows.reverse() if _has_newest_first(table, rows) else rows).sort(
        "time", maintain_order=True
    )


def _require(table: Table, is_fine: Array, column: str, reason: str) -> None:
    if not is_fine.all():
        raise table.fault(column, is_fine.argmin(), reason)


def _labels(table: Table, role: str) -> pl.Series:
    if not (columns := table.options._columns(role)):
        return pl.repeat(None, len(table), dtype=pl.String, eager=True)
    return table.labels(columns[0])


def _is_among(table: Table, role: str, words: tuple[str, ...]) -> Array:
    cells = _labels(table, role).fill_null("").str.to_lowercase()
    return cells.is_in([word.lower() for word in words]).to_numpy()


def _actions(table: Table) -> tuple[Array, Array]:
    """Whether each row says that it is a sale, and whether it is a redemption."""
    schema = table.options
    is_sale = _is_among(table, "action", schema.sale or SALES)
    is_redemption = _is_among(table, "redemption", _TRUE)
    for column in schema._columns("redemption"):
        is_flag = is_redemption | _is_among(table, "redemption", _FALSE)
        _require(table, is_flag, column, "is neither true nor false.")
    is_redemption = is_redemption | _is_among(table, "action", REDEMPTIONS)
    for column in schema._columns("action"):
        is_clear = is_sale | is_redemption | _is_among(table, "action", PURCHASES)
        others = _labels(table, "action").filter(~is_clear).str.to_lowercase()
        if schema.sale and is_sale.any() and others.n_unique() == 1 and others.count():
            continue  # the one other word is for a purchase
        reason = (
            "is neither buy nor sell. Give --sale VALUE for what marks a sale, or "
            f"{option('skip', f'{column}=VALUE')} to leave rows out."
        )
        _require(table, is_clear, column, reason)
    return is_sale, is_redemption


def _sizes(table: Table, is_sale: Array, is_redemption: Array) -> tuple[Array, Floats, Floats]:
    """Each row's unit, its signed size in that, and what it came to at the venue."""
    schema = table.options
    given = np.full((len(UNITS), len(table)), np.nan)
    for unit in (AMOUNT, SHARES):
        for column in schema._columns(UNITS[unit]):
            given[unit] = values = _numbers(table, column)
            _require(table, ~(np.abs(values) >= LARGEST_VALUE), column, "is too large.")
    has_size = ~np.isnan(given).all(0)
    for column in schema._columns("reached"):
        given[REACHED] = prices = _prices(table, column)
        is_fine = has_size | is_redemption | ~((prices <= 0) | (prices >= 1))
        _require(table, is_fine, column, _not_a_price(table, column))
    units = np.isnan(given).argmin(0)
    sizes = np.take_along_axis(given, units[None], 0)[0]
    reason = "leaves the trade without a size."
    _require(table, ~np.isnan(sizes) | is_redemption, schema._columns(*UNITS)[0], reason)
    if schema.action:
        is_fine = is_sale | is_redemption | (sizes >= 0)
        _require(table, is_fine, schema.action[0], "goes with a negative size.")
    elif schema.shares:
        reason = "and the amount have opposite signs. Both are positive for a purchase."
        is_opposed = (given[AMOUNT] * given[SHARES] < 0) & (np.abs(sizes) > _DUST)
        _require(table, is_redemption | ~is_opposed, schema.shares[0], reason)
    sizes = np.where(is_sale & (units != REACHED), -np.abs(sizes), sizes)
    paid = np.full(len(table), np.nan)
    for column in schema._columns("paid"):
        prices = _prices(table, column)
        is_fine = is_redemption | ~((prices < 0) | (prices > 1))
        _require(table, is_fine, column, _not_a_price(table, column))
        paid = np.where(units == SHARES, sizes * prices, np.nan)
    return units, sizes, paid


def _numbers(table: Table, column: str) -> Floats:
    if table.frame[column].dtype == pl.String:
        is_percent = table.labels(column).str.ends_with("%").fill_null(False).to_numpy()
        _require(table, ~is_percent, column, "is a percentage. Write a price from 0 to 1.")
    return numbers(table, column)


def _prices(table: Table, column: str) -> Floats:
    """The price of each row's own outcome, from 0 to 1."""
    schema, prices = table.options, _numbers(table, column)
    if column in (schema.in_cents or ()):
        if 0 < np.fmax.reduce(prices) < 1:
            reason = "is under one cent, like every price there. For dollars, give --in-cents ''."
            raise table.fault(column, np.nanargmax(prices), reason)
        prices = prices / 100
    if column in (schema.yes_prices or ()):
        is_no = _is_among(table, "outcome", ("no",))
        reason = f"is neither yes nor no, though {column} is the price of yes."
        is_fine = is_no | _is_among(table, "outcome", ("yes", ""))
        _require(table, is_fine, schema._columns("outcome")[0], reason)
        prices = np.where(is_no, 1 - prices, prices)
    return prices


def _not_a_price(table: Table, column: str) -> str:
    if column in (table.options.in_cents or ()):
        return "is not between 0 and 100."
    return f"is not between 0 and 1. For cents, give {option('in_cents', column)}."


def _times(table: Table) -> Floats:
    """Dates as milliseconds since 1970, and numbers as they are, since only their order counts."""
    if not (columns := table.options._columns("time")):
        return np.zeros(len(table))
    if len(columns) > 1:
        parts = pl.DataFrame([table.labels(name) for name in columns])
        table = table.with_columns(*parts.select(pl.concat_str(columns, separator=" ")))
    moments = times(table, columns[0])
    _require(table, moments == moments, columns[0], "is not a time.")
    return moments.astype(np.int64) / 1000 if moments.dtype.kind == "M" else moments


def _has_newest_first(table: Table, rows: pl.DataFrame) -> bool:
    """Times that only rise or only fall in each market settle it. Otherwise the schema does."""
    steps = rows.select(pl.col("time").diff().over("market")).to_series()
    rises, falls = (steps > 0).any(), (steps < 0).any()
    is_reversed = falls if rises != falls else bool(table.options.newest_first)
    if is_reversed:
        table.notes.append("The newest come first, so trades that share a time go bottom up.")
    elif not table.options.time:
        table.notes.append("No column gives times, so trades are made in the order of the rows.")
    return is_reversed
