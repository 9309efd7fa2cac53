"""The role of each column of a log: by its heading, or else a doubt if it could matter."""

import re

import polars as pl

from marketmix._contracts.schema import folded
from marketmix._data.trades import UNITS
from marketmix._errors import unknown
from marketmix._io.cells.numbers import has_fractions, holds_numbers
from marketmix._io.cells.options import USUAL_NAMES
from marketmix._io.cells.table import Table, some
from marketmix._io.cells.times import holds_clock_times, holds_dates, looks_like_times
from marketmix._io.inference.draft import Draft, option, quoted

PURCHASES = ("buy", "bought", "purchase", "b")
SALES = ("sell", "sold", "sale", "s")
REDEMPTIONS = ("redeem", "redemption", "merge", "split")

# In order of preference. A column takes the first role that claims it.
_USUAL_NAMES = {
    role: names.split()
    for role, names in {
        "action": "action side direction type trade_type buy_sell",
        "outcome": "outcome side taker_side answer option",
        "answer": "answer answer_id",
        "market": "market market_id contract_id condition_id question_id question ticker",
        "trader": "trader trader_id user_id user username account wallet",
        "time": "time timestamp datetime date created_time created_at",
        "amount": "amount",
        "shares": "shares quantity qty contracts",
        "reached": "reached price_after",
        "id": "trade_id bet_id fill_id",
        "redemption": "is_redemption",
    }.items()
}
# The words in a heading that hint at what a column is about.
_HINTS = {
    subject: set(words.split())
    for subject, words in {
        "market": "market contract question ticker symbol event condition slug title game match",
        "action": "side direction action buy sell sale",
        "time": "time timestamp date datetime ts epoch created when t",
        "serial": "id index unnamed row seq sequence",
        "filling": "filled unfilled remaining matched executed limit cancelled canceled taker",
        "trader": "trader user username wallet",
        "outcome": "outcome token asset",
        "aside": "comment comments note notes memo fee fees commission balance profit",
    }.items()
}
# Seconds since 1970, or thousandths of them and so on, in the years 2001 to 2033.
_EPOCH = re.compile(r"1\d{9}(\d{3}){0,3}(\.\d+)?")


def is_log(table: Table) -> bool:
    """Whether the headings are those of trades, and not of forecasts."""

    def has(*names: str) -> bool:
        return any(map(table.find, names))

    observed = (name for name in USUAL_NAMES["observed"] if name != "outcome")
    has_size = has("amount", "shares", "size") or (has("price") and has("trader", "side", "action"))
    return has_size and has("outcome", "side") and not has(*observed, *USUAL_NAMES["probability"])


def find_roles(draft: Draft, is_known: bool) -> None:
    """Complete the schema. A known venue's other columns matter only to a role that it lacks."""
    if draft.missing:
        raise unknown("column", draft.missing[0], draft.table.columns)
    is_size_named = bool(draft.given._columns(*UNITS))
    for role, usual in _USUAL_NAMES.items():
        if getattr(draft.schema, role) is None and not (role in UNITS and is_size_named):
            names = (name for name in _free(draft, *usual) if _suits(draft, role, name))
            draft.say(**{role: next(([name] for name in names), None)})
    _join_day_to_clock(draft)
    _find_price(draft, is_size_named)
    _doubt_what_is_lacking(draft)
    skipped_by = {
        draft.table.find(rule.partition("=")[0].rstrip("! ")) for rule in draft.schema.skip
    }
    for name in draft.free:
        _doubt_column(draft, name, is_known or name in skipped_by)
    draft.say(ignore=[name for name in draft.unused if name not in draft.in_doubt])


def _free(draft: Draft, *headings: str) -> list[str]:
    found = map(draft.table.find, headings)
    return [name for name in found if name and name in draft.free]


def _suits(draft: Draft, role: str, name: str) -> bool:
    """A `side` may be buy or sell, or yes or no, and a `type` may be anything."""
    if role == "action" and folded(name) != "action":
        return _says(draft.table, name, (*PURCHASES, *SALES)) and not (
            _says(draft.table, name, ("a",))  # b may be an outcome
        )
    return role in ("action", *UNITS) or bool(draft.table.sample(name))


def _says(table: Table, name: str, words: tuple[str, ...]) -> bool:
    return bool(_words_in(table, name).is_in(words).any())


def _words_in(table: Table, name: str) -> pl.Series:
    return table.labels(name).unique().drop_nulls().str.to_lowercase()


def _join_day_to_clock(draft: Draft) -> None:
    clock, days = draft.schema._columns("time"), _free(draft, "date", "day")
    if draft.given.time is None and clock and days and holds_clock_times(draft.table, clock[0]):
        draft.say(time=[days[0], *clock])


def _find_price(draft: Draft, is_size_named: bool) -> None:
    """A `price` is what was paid if it is beside a size, and in a row without one, was reached."""
    if not (prices := _free(draft, "price")):
        return
    if not is_size_named and draft.schema.shares is None and (sizes := _free(draft, "size")):
        draft.say(shares=sizes, paid=prices)
        return
    table, schema = draft.table, draft.schema
    has_size = pl.repeat(False, len(table), eager=True)
    for name in schema._columns("amount", "shares"):
        has_size |= table.labels(name).is_not_null()
    if not (has_size.any() or is_size_named) and _possible_sizes(draft):
        return  # the size is in doubt, and so is the price
    has_price = table.labels(prices[0]).is_not_null()
    if schema.paid is None and (has_price & has_size).any():
        draft.say(paid=prices)
    if schema.reached is None and not is_size_named and (has_price & ~has_size).any():
        draft.say(reached=prices)


def _possible_sizes(draft: Draft) -> list[str]:
    """The unclaimed columns of numbers whose headings hint at nothing else."""
    return [
        name
        for name in draft.free
        if holds_numbers(draft.table, name) and folded(name) != "price"
        if not _hints(name, "market", "time", "trader", "action", "serial", "aside")
    ]


def _doubt_what_is_lacking(draft: Draft) -> None:
    columns = some(draft.table.columns)
    if not draft.schema.outcome:
        question = f"No column says which outcome was traded, out of {columns}."
        draft.doubt([], question, {"--outcome COLUMN": "one does"})
    if not draft.schema._columns(*UNITS):
        sizes, prices = _possible_sizes(draft), _free(draft, "price")
        name = sizes[0] if len(sizes) == 1 else "COLUMN"
        readings = {
            option("amount", name): "it is money",
            option("shares", name): "it counts shares",
            option("reached", *prices or [name]): "that is the price that a trade left",
        }
        question = (
            f"A trade's size may be in {quoted(sizes)}."
            if sizes
            else f"No column is called amount, shares or price, out of {columns}."
        )
        draft.doubt([*sizes, *prices], question, readings)


def _doubt_column(draft: Draft, name: str, is_known: bool) -> None:
    table, readings = draft.table, dict[str, str]()
    cells = table.labels(name)
    if draft.schema.action is None and _may_mark_sales(table, name):
        readings[_as_action(table, name)] = "it says buy or sell"
    if _varies_within(draft, cells, "market"):
        readings |= _other_readings(draft, name, cells, is_known)
    if readings:
        readings[option("ignore", name)] = "it plays no part"
        examples = quoted([each[:20] for each in dict.fromkeys(table.sample(name))][:3] or [""])
        draft.doubt([name], f"The column {name!r} has no role, and holds {examples}.", readings)


def _may_mark_sales(table: Table, name: str) -> bool:
    if not _hints(name, "action"):
        return _says(table, name, SALES[:-1])  # a lone s may be anything
    return not _words_in(table, name).is_in([*PURCHASES, "false", "0"]).all()


def _other_readings(draft: Draft, name: str, cells: pl.Series, is_known: bool) -> dict[str, str]:
    """What a column may be that is not the same throughout each market."""
    table, schema = draft.table, draft.schema
    as_time = {option("time", name): "it says when a trade was made"}
    if _hints(name, "time") or _holds_times(table, name):
        return as_time if draft.given.time is None and not (is_known and schema.time) else {}
    as_market = {option("market", name): "it tells markets apart"}
    if _hints(name, "market") and schema.market is None:
        return as_market
    if is_known or _hints(name, "aside"):
        return {}
    as_filter = {option("skip", f"{name}=VALUE"): "it marks rows that are not trades"}
    if _hints(name, "filling"):
        as_size = f"{option('amount', name)} or {option('shares', name)}"
        return {as_size: "it is what was filled"} if holds_numbers(table, name) else as_filter
    if has_fractions(table, name):
        return {}
    # Whole numbers that only rise would give the order that the rows have anyway.
    may_order = schema.time is None and holds_numbers(table, name)
    may_order = may_order and not cells.cast(pl.Float64, strict=False).is_sorted()
    readings = as_time if may_order else {}
    if _is_twin(draft, cells, *(role for role in ("outcome", "trader") if _hints(name, role))):
        return {}
    is_serial = len(cells) > 2 or _hints(name, "serial")  # two labels may be buy and sell
    if is_serial and cells.drop_nulls().n_unique() == len(cells):
        return readings
    if draft.given.market is None:
        readings = as_market | readings
    if schema.action is None and cells.n_unique() == 2:
        readings[_as_action(table, name)] = "it says buy or sell"
    if schema.answer is None and schema.market:
        readings[option("answer", name)] = "it names the answer whose yes or no was traded"
    if schema.trader is None:
        readings[option("trader", name)] = "it names the trader"
    return readings | as_filter


def _holds_times(table: Table, name: str) -> bool:
    if any(holds(table, name) for holds in (holds_dates, looks_like_times, holds_clock_times)):
        return True
    return bool(sample := table.sample(name)) and all(map(_EPOCH.fullmatch, sample))


def _as_action(table: Table, name: str) -> str:
    return option("action", name) + ("" if _says(table, name, SALES) else " --sale VALUE")


def _hints(name: str, *subjects: str) -> bool:
    """Whether a heading, in camelCase or any other style, has a word that hints at a subject."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return any(word.lower() in _HINTS[subject] for word in words for subject in subjects)


def _varies_within(draft: Draft, cells: pl.Series, role: str) -> bool:
    """Whether rows that agree in this role differ in these cells. Without the role, all agree."""
    known = [draft.table.labels(name).alias(role) for name in draft.schema._columns(role)]
    pairs = pl.DataFrame([*known, cells.alias("cells")]).n_unique()
    return pairs > (known[0].n_unique() if known else 1)


def _is_twin(draft: Draft, cells: pl.Series, *roles: str) -> bool:
    """Whether the cells only spell the column of one of these roles in another way."""
    return any(
        draft.table.labels(name).n_unique() == cells.n_unique()
        and not _varies_within(draft, cells, role)
        for role in roles
        for name in draft.schema._columns(role)
    )
