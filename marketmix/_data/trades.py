"""`Trades`: a log of real trades, in order and ready to replay."""

from collections.abc import Hashable
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.schema import Schema
from marketmix._read_only import ReadOnly
from marketmix._report.result import Result
from marketmix._report.sections import Section

# A trade is replayed by the first of these that its row gives.
UNITS = ("amount", "shares", "reached")
AMOUNT, SHARES, REACHED = range(len(UNITS))


@attrs.frozen(kw_only=True, eq=False, repr=False, slots=False)
class Trades(ReadOnly, Result):
    """A log as `read_trades` returns it. `to_frame` gives the trades that `simulate` replays.

    Attributes
    ----------
    markets, outcomes
        The markets' names, and the outcomes of each. A log that names no market has one, None.
    traders
        The traders' names.
    schema, notes
        How the log was read, as a `Schema` and in sentences.

    Examples
    --------
    >>> import marketmix as mm, polars as pl
    >>> log = {"market": ["rain", "cup"], "outcome": ["yes", "no"], "amount": [5, 8]}
    >>> trades = mm.read_trades(pl.DataFrame(log))
    >>> len(trades), trades.markets, trades.outcomes[0]
    (2, ('rain', 'cup'), ('no', 'yes'))
    """

    markets: tuple[str | None, ...]
    outcomes: tuple[tuple[Hashable, ...], ...]
    traders: tuple[str | None, ...]
    schema: Schema
    notes: tuple[str, ...]
    # The trades are grouped by market, and in order of time within each.
    _offsets: Integers
    _trader_numbers: Integers
    _positions: Integers
    _is_against: Array  # the trade is in every outcome but the one at its position
    _units: Integers
    _sizes: Floats  # negative for a sale
    _paid: Floats  # at the venue, or NaN

    def __len__(self) -> int:
        return len(self._sizes)

    def _sections(self) -> list[Section]:
        return [" ".join(self.notes)]

    def _json_fields(self) -> dict[str, Any]:
        return {"account": " ".join(self.notes), "schema": self.schema.to_dict()}

    def _columns(self) -> dict[str, Any]:
        numbers = np.repeat(np.arange(len(self.markets)), np.diff(self._offsets)).tolist()
        places = zip(numbers, self._positions.tolist(), strict=True)
        return {
            "market": [self.markets[each] for each in numbers],
            "trader": [self.traders[each] for each in self._trader_numbers.tolist()],
            "outcome": [self.outcomes[market][position] for market, position in places],
            "against": self._is_against,
            "by": [UNITS[each] for each in self._units.tolist()],
            "size": self._sizes,
        }


def position_among(outcomes: tuple[Hashable, ...], label: Any) -> int:
    """Where a label is, as spelt or else in any case; −1 if nowhere. A file's labels are text."""
    for spell in (str, lambda each: str(each).casefold()):
        if spell(label) in (spelt := list(map(spell, outcomes))):
            return spelt.index(spell(label))
    return -1
