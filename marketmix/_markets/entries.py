"""`Entries`: the record of a market's trades, and of the events that they name."""

from collections.abc import Iterator

import numpy as np

from marketmix._arrays import Integers, Matrix
from marketmix._books.book import ENTRY_COLUMNS, FIRST_EVENT, Book

_FIRST_ROWS = 64
_LEGS_PER_BLOCK = 1_000_000


class Entries:
    """An event is kept once, as the bytes of its outcomes' positions, however often it trades."""

    def __init__(self, book: Book) -> None:
        self.book, book.keeps_entries = book, True
        self.events: dict[bytes, int] = {}  # the number that stands for each in an entry

    def number(self, event: bytes) -> int:
        """An event's number, or the next free one."""
        return self.events.get(event, FIRST_EVENT - len(self.events))

    def members(self) -> list[Integers]:
        """Each event's outcomes, in the order that they were first traded."""
        return [np.frombuffer(event, np.int64) for event in self.events]

    def make_room(self, rows: int) -> None:
        """Make sure that this many more entries fit."""
        book, needed = self.book, self.book.entry_count + rows
        if needed > len(book.entries):
            grown = np.empty((max(2 * len(book.entries), _FIRST_ROWS, needed), len(ENTRY_COLUMNS)))
            grown[: book.entry_count] = self.table()
            book.entries = grown

    def table(self) -> Matrix:
        """A view of the entries, in the columns that the book writes."""
        return self.book.entries[: self.book.entry_count]

    def legs(self) -> Iterator[Matrix]:
        """The entries in blocks, with each event written out as a bundle would be."""
        table, members = self.table(), self.members()
        step = _LEGS_PER_BLOCK // max(map(len, members), default=1) + 1
        for first in range(0, len(table) or 1, step):
            block = table[first : first + step]
            outcomes = block[:, 2].astype(np.int64)
            is_event, sizes = outcomes <= FIRST_EVENT, np.ones(len(block), np.int64)
            named = [members[FIRST_EVENT - number] for number in outcomes[is_event]]
            sizes[is_event] = list(map(len, named))
            legs = np.repeat(block, sizes, axis=0)
            legs[np.repeat(is_event, sizes), 2] = np.concatenate([[], *named])
            legs[:, 4:] = 0.0
            legs[sizes.cumsum() - sizes, 4:] = block[:, 4:]
            yield legs
