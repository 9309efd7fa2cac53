"""`Ledger`: who holds each account, and every trade that they made."""

import math
import reprlib
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from marketmix._arrays import Array, Floats, Matrix
from marketmix._contracts.space import plain_label
from marketmix._display.result import Result, Section, Table
from marketmix._display.text import counted, figure
from marketmix._errors import MarketmixError
from marketmix._markets.book import ENTRY_COLUMNS, Book

# Pages of entries double up to this many rows, and are never copied while trading.
_FIRST_PAGE, _LARGEST_PAGE = 64, 1 << 20
_ROWS_SHOWN = 20


class Account(NamedTuple):
    """A trader's books at one moment. `deposit` is None for a trader without a budget."""

    cash: float
    position: Floats
    deposit: float | None


class Ledger(Result):
    """A market's trades, in order. Its length counts them, and `to_frame` has a row per leg."""

    def __init__(self, book: Book, outcomes: tuple[Hashable, ...]) -> None:
        self.book, self.outcomes = book, outcomes
        # The account after the last of these is blank and has no budget: a newcomer's.
        self.numbers: dict[Hashable, int] = {}
        self.deposits: list[float | None] = []
        self.pages: list[Matrix] = []
        book.keeps_entries, book.credit[0] = True, math.inf

    def __len__(self) -> int:
        return self.book.trade_count

    def number(self, trader: Hashable) -> int:
        """A trader's account, or the blank one if they have none."""
        try:
            return self.numbers.get(trader, len(self.deposits))
        except TypeError:
            raise MarketmixError(f"A trader needs a name, not {reprlib.repr(trader)}.") from None

    def enrol(self, trader: Hashable, deposit: float | None) -> None:
        """Give the blank account to a trader, and prepare another."""
        book, account = self.book, len(self.deposits)
        if account + 1 == len(book.cash):
            for name in ("cash", "credit", "shortest", "positions"):
                held = getattr(book, name)
                grown = np.zeros((2 * len(held), *held.shape[1:]))
                grown[: len(held)] = held
                setattr(book, name, grown)
        if deposit is not None:
            book.cash[account], book.credit[account] = deposit, 0.0
        book.credit[account + 1] = math.inf
        self.numbers[plain_label(trader)] = account
        self.deposits.append(deposit)

    def account(self, number: int) -> Account:
        book = self.book
        return Account(book.cash.item(number), book.positions[number].copy(), self.deposits[number])

    def turn_page(self, rows: int) -> None:
        """Make room for at least this many more entries."""
        book = self.book
        size = max(min(2 * len(book.entries), _LARGEST_PAGE), _FIRST_PAGE, rows)
        page = np.empty((size, len(ENTRY_COLUMNS)))
        self.pages.append(book.entries[: book.entry_count])
        book.entries, book.entry_count = page, 0

    def entries(self) -> Matrix:
        """Every leg of every trade, in the columns that the book writes."""
        return np.concatenate([*self.pages, self.book.entries[: self.book.entry_count]])

    def columns(self) -> dict[str, Array]:
        return self._columns(self.entries())

    def to_json(self) -> dict[str, Any]:
        return self.columns()

    def sections(self) -> list[Section]:
        entries = self.entries()
        columns = self._columns(entries[-_ROWS_SHOWN:])
        rows = [
            [str(trade), "" if trader is None else str(trader), str(outcome), *map(figure, money)]
            for trade, trader, outcome, *money in zip(*columns.values(), strict=True)
        ]
        hidden = len(entries) - len(rows)
        notes = [f"{counted(hidden, 'earlier row')} not shown: use to_frame()."] if hidden else []
        return [
            f"{counted(len(self), 'trade')} by {counted(len(self.deposits), 'trader')}.",
            Table([name.capitalize() for name in columns], rows, notes=notes, text_columns=3),
        ]

    def _columns(self, entries: Matrix) -> dict[str, Array]:
        trade, account, outcome, shares, cost, paid = entries.T
        return {
            "trade": trade.astype(np.int64),
            "trader": np.fromiter(self.numbers, object)[account.astype(np.int64)],
            "outcome": np.fromiter(self.outcomes, object)[outcome.astype(np.int64)],
            "shares": shares,
            "cost": cost,
            "fee": paid - cost,
            "paid": paid,
        }
