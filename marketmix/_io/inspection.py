"""`Inspection`: a table's schema as TOML, with comments for whoever edits it."""

import textwrap
from collections.abc import Sequence
from typing import Any, Self

import attrs

from marketmix._contracts.schema import Schema, as_toml
from marketmix._data.forecasts import Forecasts
from marketmix._data.timing import Timing
from marketmix._errors import MarketmixError
from marketmix._io.cells.table import some
from marketmix._report.result import Result
from marketmix._report.text import listed, printable

_WIDTH = 98
_MEANINGS = {
    "observed": "what happened",
    "status": "may say that a round was annulled",
    "round": "names a round",
    "series": "each value has a learner of its own",
    "unit": "what a round is about",
    "horizon": "how far ahead a forecast looks",
    "key": "tells apart rounds that share a time",
    "repeats": 'a round that comes again: "error", "revision" or "round"',
    "time": "when a forecast was made",
    "target_time": "the time that it is for",
    "resolved": "when its outcome became known",
    "horizon_step": "the length of one step of the horizon",
    "day_ahead": "when each day was forecast, on the day before",
    "delay": "how late an outcome comes",
    "known_at_cutoff": "a forecast has seen the outcome at its own time",
    "expert": "who forecast",
    "sample": "numbers the draws of a forecast",
    "sd": "the standard deviation of a normal distribution about the value",
    "withdrawn": "when a forecast ceased to stand",
    "required": "a row without it is skipped",
    "own_outcomes": "whether each round has only the outcomes that it lists",
    "ignore": "no part in the reading",
}
_MEANINGS_IN_A_LOG = _MEANINGS | {
    "time": "when a trade was made",
    "outcome": "what was traded",
    "market": "each value has a maker of its own",
    "answer": "the answer whose yes or no was traded",
    "action": "buy or sell",
    "amount": "the money; a row is replayed by this if it has it",
    "shares": "a row without an amount is replayed by this",
    "paid": "the price paid for each share",
    "reached": "the price that a trade left; used if a row has no size",
    "id": "a row that repeats one is left out",
    "redemption": "true for a redemption, which is left out",
    "limit": "a limit order's price",
    "fills": "says how much of a limit order rested",
    "in_cents": "prices that run to 100",
    "yes_prices": "the price of yes, even where no was traded",
    "newest_first": "where the times do not say",
    "binary": "every market has two outcomes",
    "sum_to_one": "the markets in which exactly one answer wins",
    "skip": "rows that are left out",
}


@attrs.frozen(repr=False)
class Inspection(Result):
    """How a table is read or, if there are `doubts`, as much of that as is clear."""

    schema: Schema
    account: str = ""
    experts: Sequence[str] = ()
    doubts: Sequence[str] = ()

    exit_status = 2

    @classmethod
    def of(cls, forecasts: Forecasts) -> Self:
        if forecasts.schema is None:
            raise MarketmixError("The table holds outcomes, but no forecasts.")
        timing = Timing(forecasts.time, forecasts.resolved, forecasts.delay)
        account = " ".join([*forecasts.notes, f"Timing: {timing}."])
        if key := forecasts.schema._round_key:
            account += f" A round is known by its {some(key)}."
        return cls(forecasts.schema, account, list(map(str, forecasts.experts)))

    @property
    def failed(self) -> bool:
        return bool(self.doubts)

    @property
    def text(self) -> str:
        paragraphs = [self.account, *(f"DOUBT: {each}" for each in self.doubts)]
        if self.doubts:
            paragraphs[0] = "A draft. Settle each doubt by its option, or by the key of that name."
        elif self.schema.expert and listed(self.experts) not in self.account:
            paragraphs.append(f"Pooled: {listed(self.experts)}.")
        wrapped = (
            textwrap.wrap(printable(each), _WIDTH, break_on_hyphens=False) for each in paragraphs
        )
        comments = "#\n".join("".join(f"# {line}\n" for line in lines) for lines in wrapped)
        meanings = _MEANINGS_IN_A_LOG if self.schema.kind == "trades" else _MEANINGS
        return f"{comments}\n{as_toml(self.schema, meanings)}"

    def _json_fields(self) -> dict[str, Any]:
        return attrs.asdict(self, recurse=False) | {"schema": self.schema.to_dict()}
