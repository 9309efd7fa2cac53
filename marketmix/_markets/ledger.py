"""`Ledger`: a market's trades, as users see them."""

import copy
from typing import Any, Self

import numpy as np

from marketmix._arrays import Array, Matrix
from marketmix._books.book import FIRST_EVENT
from marketmix._markets.state import MarketState
from marketmix._report.result import Result, as_frame
from marketmix._report.sections import Section, TextTable
from marketmix._report.text import counted, figure

_ROWS_SHOWN = 20
# A longer run of neighbouring outcomes is named by its two ends.
_LONGEST_LISTED = 3


class Ledger(Result):
    """A market's trades, in order. Its length counts them.

    `to_frame` has a row for a trade in an `outcome` or an `event`. A bundle has a row for each leg,
    with the money on the first.

    Examples
    --------
    >>> import marketmix as mm
    >>> market = mm.Market(["red", "green", "blue"])
    >>> _ = market.buy(["red", "blue"], 10, trader="ann")
    >>> market.ledger.to_frame().select("trader", "event", "shares").rows()
    [('ann', 'red or blue', 10.0)]
    """

    def __init__(self, market: MarketState) -> None:
        self._market = market

    def __len__(self) -> int:
        with self._market._lock:
            return self._market._book.trade_count

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def legs(self, library: str = "polars") -> Any:
        """The frame of `to_frame`, but with a row for each outcome of an event.

        Parameters
        ----------
        library
            "polars" or "pandas".
        """
        with self._market._lock:
            columns = self._rows(np.concatenate([*self._market._entries.legs()]))
        return as_frame({name: each for name, each in columns.items() if name != "event"}, library)

    def to_json(self) -> dict[str, Any]:
        """The columns of `to_frame`, as plain data."""
        return self._columns()

    def _columns(self) -> dict[str, Array]:
        with self._market._lock:
            return self._rows(self._market._entries.table())

    def _sections(self) -> list[Section]:
        with self._market._lock:
            entries, traders = self._market._entries.table(), len(self._market._accounts.numbers)
            columns, trades = self._rows(entries[-_ROWS_SHOWN:]), len(self)
        rows = [
            [
                str(trade),
                "" if trader is None else str(trader),
                event or str(outcome),
                *map(figure, money),
            ]
            for trade, trader, outcome, *money, event in zip(*columns.values(), strict=True)
        ]
        hidden = len(entries) - len(rows)
        notes = [f"{counted(hidden, 'earlier row')} not shown: use to_frame()."] if hidden else []
        header = [name.capitalize() for name in columns if name != "event"]
        return [
            f"{counted(trades, 'trade')} by {counted(traders, 'trader')}.",
            TextTable(header, rows, notes=notes, text_columns=3),
        ]

    def _rows(self, entries: Matrix) -> dict[str, Array]:
        market = self._market
        trade, account, outcome = entries[:, :3].T.astype(np.int64)
        shares, cost, paid = entries[:, 3:].T.copy()
        events = np.fromiter([*map(self._named, market._entries.members()), None], object)
        return {
            "trade": trade,
            "trader": np.fromiter(market._accounts.numbers, object)[account],
            "outcome": np.fromiter([*market.outcomes, None], object)[np.maximum(outcome, -1)],
            "shares": shares,
            "cost": cost,
            "fee": paid - cost,
            "paid": paid,
            "event": events[np.maximum(FIRST_EVENT - outcome, -1)],
        }

    def _named(self, members: Array) -> str:
        names, outcomes = list[str](), self._market.outcomes
        for run in np.split(members, np.flatnonzero(np.diff(members) > 1) + 1):
            if len(run) > _LONGEST_LISTED:
                names.append(f"{outcomes[run[0]]} to {outcomes[run[-1]]}")
            else:
                names += [str(outcomes[each]) for each in run]
        return " or ".join(names)
