"""A market's record of trades: the `Journal` that stores it, and the `Ledger` that users read."""

import copy
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from marketmix._arrays import Array, Floats, Integers, Matrix
from marketmix._books.book import (
    ACCOUNT,
    BUNDLE,
    CLOSING,
    COST,
    DEPOSIT,
    ENTRY_COLUMNS,
    FIRST_EVENT,
    LIQUIDITY,
    ORDER,
    OUTCOME,
    PAID,
    REDEMPTION,
    REOPENING,
    SETTLEMENT,
    SHARES,
    TRADE,
    WITHDRAWAL,
    Book,
)
from marketmix._books.queues import NO_ORDER
from marketmix._markets.outcomes import Event, Outcomes, spans_of
from marketmix._report.result import Result, as_frame
from marketmix._report.sections import Section, TextTable
from marketmix._report.text import counted, figure

# An event, and the condition on which it is traded, if any.
Security = tuple[Event, Event | None]

STOP = len(ENTRY_COLUMNS)  # the column that `Journal.spans` adds

_FIRST_ROWS = 64
_ROWS_PER_BLOCK = 1_000_000
_ROWS_SHOWN = 20
# What an entry is, by what it has in place of an order's number.
_KINDS = {
    NO_ORDER: "trade",
    LIQUIDITY: "liquidity",
    DEPOSIT: "deposit",
    WITHDRAWAL: "withdrawal",
    REDEMPTION: "redemption",
    CLOSING: "closing",
    REOPENING: "reopening",
    SETTLEMENT: "settlement",
}


class Era(NamedTuple):
    """The maker just after its liquidity or outcomes changed, from which prices can be replayed."""

    trades: int  # how many came before
    outcomes: Outcomes
    shares: Floats
    liquidity: float


class Journal:
    """The entries that a book writes, with the traders, events and eras that they refer to."""

    def __init__(self, book: Book, traders: Collection[Hashable], opening: Era) -> None:
        self.book = book
        self.traders = traders  # in the order of their accounts; a market goes on adding to it
        self.events: dict[Security, int] = {}  # the number that stands for each in an entry
        self.eras: tuple[Era, ...] = (opening,)
        book.keeps_entries = True

    def number(self, security: Security) -> int:
        """An event's number, or the next free one."""
        return self.events.get(security, FIRST_EVENT - len(self.events))

    def begin(self, era: Era) -> None:
        """Start an era. It replaces the last if that had no trades, unless that is the opening."""
        is_last_idle = len(self.eras) > 1 and self.eras[-1].trades == era.trades
        kept = self.eras[:-1] if is_last_idle else self.eras
        self.eras = (*kept, era)

    def make_room(self, rows: int) -> None:
        """Make sure that this many more entries fit."""
        book, needed = self.book, self.book.entry_count + rows
        if needed > len(book.entries):
            grown = np.empty((max(2 * len(book.entries), _FIRST_ROWS, needed), len(ENTRY_COLUMNS)))
            grown[: book.entry_count] = self.entries()
            book.entries = grown

    def entries(self) -> Matrix:
        """A view of the entries so far, with the columns of ENTRY_COLUMNS."""
        return self.book.entries[: self.book.entry_count]

    def tally(self) -> str:
        """How many trades there have been, in words. A change of liquidity counts as one."""
        others = int((self.entries()[:, ORDER] < LIQUIDITY).sum())  # each is one entry
        trades = counted(self.book.trade_count - others, "trade")
        return f"{trades} and {counted(others, 'other action')}" if others else trades

    def by_era(self, entries: Matrix) -> list[tuple[Era, Matrix]]:
        """Each era with its part of some entries. Any from before the first count as its own."""
        starts = np.searchsorted(entries[:, TRADE], [era.trades for era in self.eras[1:]])
        return list(zip(self.eras, np.split(entries, starts), strict=True))

    def spans(self, outcomes: Outcomes, entries: Matrix) -> Iterator[Matrix]:
        """Entries with a row for each span of neighbouring outcomes, in blocks that split no trade.

        A row holds the outcomes from its OUTCOME up to its STOP, which is one more column.
        """
        is_event = entries[:, OUTCOME] <= FIRST_EVENT
        most_rows = np.cumsum(np.where(is_event, outcomes.width, 1))
        cuts = np.flatnonzero(np.diff(most_rows // _ROWS_PER_BLOCK)) + 1
        trade_starts = np.searchsorted(entries[:, TRADE], entries[cuts, TRADE])
        securities = list(self.events)
        for block in np.split(entries, np.unique(trade_starts)):
            yield _split_events(block, outcomes, securities)


def _split_events(entries: Matrix, outcomes: Outcomes, securities: list[Security]) -> Matrix:
    """Replace each event's entry with one for each span of the bundle that it stands for."""
    rows = np.flatnonzero(entries[:, OUTCOME] <= FIRST_EVENT)
    numbers = entries[rows, OUTCOME].astype(np.int64).tolist()
    members = {each: _members(outcomes, securities[FIRST_EVENT - each]) for each in set(numbers)}
    counts = np.ones(len(entries), np.int64)
    counts[rows] = [sum(map(len, members[number])) // 2 for number in numbers]
    spans, _ = _repeated(np.column_stack([entries, entries[:, OUTCOME] + 1]), counts)
    firsts = counts.cumsum() - counts
    for row, number in zip(rows, numbers, strict=True):
        held, refunded = members[number]
        own = spans[firsts[row] : firsts[row] + counts[row]]
        own[:, [OUTCOME, STOP]] = np.append(held, refunded).reshape(-1, 2)
        own[len(held) // 2 :, SHARES] = entries[row, COST]  # the refund
    return spans


def _members(outcomes: Outcomes, security: Security) -> tuple[Integers, Integers]:
    """The spans on which a security pays, and those on which it is refunded."""
    event, condition = security
    if condition is None:
        return outcomes.spans(event), np.zeros(0, np.int64)
    in_condition = outcomes.mask(condition)
    return spans_of(outcomes.mask(event) & in_condition), spans_of(~in_condition)


def _legs(spans: Matrix) -> Matrix:
    """The entries with a row for each outcome of a span."""
    legs, places = _repeated(spans[:, :STOP], (spans[:, STOP] - spans[:, OUTCOME]).astype(np.int64))
    legs[:, OUTCOME] += places
    return legs


def _repeated(entries: Matrix, counts: Integers) -> tuple[Matrix, Integers]:
    """Each entry so many times, with its money on the first, and each row's place among them."""
    rows = np.repeat(entries, counts, axis=0)
    places = np.arange(len(rows)) - np.repeat(counts.cumsum() - counts, counts)
    rows[places > 0, COST : PAID + 1] = 0.0
    return rows, places


class JournalOwner(Protocol):
    """A `Market`, or the record of a simulated one."""

    _lock: Any

    @property
    def _journal(self) -> Journal: ...


class Ledger(Result):
    """A market's trades and other actions, in order. Its length counts them.

    `to_frame` has a row for a trade in an `outcome` or an `event`. A bundle has a row for each leg,
    with the money on the first. Each resting order that a trade fills has a row in that trade. The
    `kind` of a row is "trade", "order" (whose number is in `order`), "liquidity", "deposit",
    "withdrawal", "redemption", "closing", "reopening" or "settlement" (of a variable). `paid` is
    what goes from an account to the maker, and `deposit` what comes into it from outside.

    Examples
    --------
    >>> import marketmix as mm
    >>> market = mm.Market(["red", "green", "blue"])
    >>> _ = market.buy(["red", "blue"], 10, trader="ann")
    >>> market.ledger.to_frame().select("trader", "event", "shares").rows()
    [('ann', 'red or blue', 10.0)]
    """

    def __init__(self, owner: JournalOwner) -> None:
        self._owner = owner

    def __len__(self) -> int:
        with self._owner._lock:
            return self._owner._journal.book.trade_count

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def legs(self, library: str = "polars") -> Any:
        """The frame of `to_frame`, but with a row for each outcome of an event.

        Parameters
        ----------
        library
            "polars" or "pandas".
        """
        journal = self._owner._journal
        with self._owner._lock:
            eras = journal.by_era(journal.entries())
            blocks = [block for era, rows in eras for block in journal.spans(era.outcomes, rows)]
            columns = _labelled(journal, _legs(np.concatenate(blocks)))
        del columns["event"]
        return as_frame(columns, library)

    def _json_fields(self) -> dict[str, Any]:
        return self._columns()

    def _columns(self) -> dict[str, Array]:
        journal = self._owner._journal
        with self._owner._lock:
            return _labelled(journal, journal.entries())

    def _sections(self) -> list[Section]:
        journal = self._owner._journal
        with self._owner._lock:
            entries, tally, traders = journal.entries(), journal.tally(), len(journal.traders)
            columns = _labelled(journal, entries[-_ROWS_SHOWN:])
        rows = []
        for trade, trader, outcome, *money, event, kind, order, deposit in zip(
            *columns.values(), strict=True
        ):
            who = "" if trader is None else str(trader)
            what = event or ("" if outcome is None else str(outcome))
            what = f"{figure(abs(deposit))} cash" if deposit else what  # a column would not fit
            how = f"order {order}" if order else kind
            figures = [figure(each) if any(money) else "" for each in money]
            rows.append([str(trade), who, what, how, *figures])
        hidden = len(entries) - len(rows)
        notes = [f"{counted(hidden, 'earlier row')} not shown: use to_frame()."] if hidden else []
        header = ["Trade", "Trader", "Outcome", "Kind", "Shares", "Cost", "Fee", "Paid"]
        return [
            f"{tally} by {counted(traders, 'trader')}.",
            TextTable(header, rows, notes=notes, text_columns=4),
        ]


def _labelled(journal: Journal, entries: Matrix) -> dict[str, Array]:
    """A ledger's columns for some entries, with names in place of numbers."""
    trade, account, order = entries[:, [TRADE, ACCOUNT, ORDER]].T.astype(np.int64)
    shares, cost, paid = entries[:, SHARES : PAID + 1].T.copy()
    is_transfer = (order == DEPOSIT) | (order == WITHDRAWAL)
    cost, deposit = np.where(is_transfer, 0.0, cost), np.where(is_transfer, cost, 0.0)
    securities = list(journal.events)
    outcomes, events = [], []
    for era, rows in journal.by_era(entries):
        numbers = rows[:, OUTCOME].astype(np.int64)
        outcomes.append(_looked_up(numbers, era.outcomes.decode))
        is_sets = rows[:, ORDER] == REDEMPTION
        names = _event_names(era.outcomes, securities, np.where(is_sets, BUNDLE, numbers))
        names[is_sets] = "complete set"
        events.append(names)
    kinds = _looked_up(-order, lambda code: _KINDS[-code])
    kinds[order > 0] = "order"
    return {
        "trade": trade,
        "trader": np.fromiter([*journal.traders, None], object)[account],  # NO_ACCOUNT is last
        "outcome": np.concatenate(outcomes),
        "shares": shares,
        "cost": cost,
        "fee": paid - cost,
        "paid": paid,
        "event": np.concatenate(events),
        "kind": kinds,
        "order": np.where(order > 0, order, None),
        "deposit": deposit,
    }


def _event_names(outcomes: Outcomes, securities: list[Security], numbers: Integers) -> Array:
    """The name of each entry's event, or None if the entry is not for one."""

    def name(position: int) -> str:
        event, condition = securities[position]
        return outcomes.name(event) + (f", given {outcomes.name(condition)}" if condition else "")

    return _looked_up(FIRST_EVENT - numbers, name)


def _looked_up(positions: Integers, find: Callable[[int], Any]) -> Array:
    """What is at each position, found once for each; None where the position is negative."""
    positions = np.maximum(positions, -1) + 1
    found = np.full(positions.max(initial=0) + 1, None)
    for position in np.flatnonzero(np.bincount(positions)[1:]).tolist():
        found[position + 1] = find(position)
    return found[positions]
