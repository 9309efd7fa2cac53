"""`Combined`: the combined forecasts of a table, and an account of how its rounds were treated."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.rule import Rule
from marketmix._contracts.space import Samples
from marketmix._data.forecasts import Forecasts
from marketmix._engine.intervals import coverage_note
from marketmix._engine.run import prediction_columns
from marketmix._errors import MarketmixError
from marketmix._read_only import ReadOnly
from marketmix._report.result import Result
from marketmix._report.sections import Section, TextTable
from marketmix._report.text import counted, listed

_REVISIONS_SHOWN = 10


class RowWeights(NamedTuple):
    """The weight on each of some forecasts, with its round and its position in `names`."""

    rounds: Integers
    experts: Integers
    names: tuple[Hashable, ...]
    values: Floats


def require_weights(rule: Rule) -> None:
    """Refuse a rule that has none to write."""
    if rule.weights_by is None:
        raise MarketmixError(f"{rule} gives the experts no weights.")


@attrs.frozen(repr=False, eq=False, slots=False)
class Combined(Result, ReadOnly):
    """The combined forecasts of a batch, and what became of its rounds. `Stream.feed` makes it.

    Attributes
    ----------
    forecasts, predictions
        The batch, less any rounds that were skipped, and a prediction for each of its rounds.
    intervals
        By coverage, (rounds, 2): any intervals around the predictions, as a run has them.
    rule, loss, timing
        The specs that were used, and what was assumed about when outcomes became known.
    new, repeated
        How many rounds were predicted now, and how many had been before.
    learnt, waiting
        How many outcomes were learnt, and how many are held until a forecast may use them.
    skipped, first_skipped
        How many rounds were too old to place, or had an outcome alone and were unknown; the first.
    revisions
        Each round that differs from when it was first fed, and how.
    joined
        The experts that are new in the pool.
    output
        Where the command line wrote the predictions.

    Examples
    --------
    >>> import marketmix as mm
    >>> batch = mm.Forecasts([[1, 3], [2, 4]], [2, None], rounds=["May", "June"])
    >>> combined = mm.Stream().feed(batch)
    >>> combined.new, combined.learnt, combined.open
    (2, 1, 1)
    """

    forecasts: Forecasts
    predictions: Floats
    rule: str
    loss: str
    timing: str
    new: int
    learnt: int
    waiting: int = 0
    repeated: int = 0
    skipped: int = 0
    first_skipped: str | None = None
    revisions: list[tuple[str, str]] = attrs.Factory(list)
    joined: list[Any] = attrs.Factory(list)
    output: str | None = None
    intervals: Mapping[float, Floats] = attrs.Factory(dict)
    _weights: RowWeights | None = None

    @property
    def open(self) -> int:
        """How many of the rounds have no outcome yet, and may still get one."""
        annulled = 0 if self.forecasts.annulled is None else self.forecasts.annulled.sum()
        return int(np.isnan(self.forecasts.observed).sum() - annulled)

    def _columns(self) -> dict[str, Array]:
        return prediction_columns(self.forecasts, self.predictions, self.intervals)

    def _json_fields(self) -> dict[str, Any]:
        left_out = attrs.filters.exclude(
            "forecasts", "predictions", "intervals", "revisions", "_weights"
        )
        return attrs.asdict(self, recurse=False, filter=left_out) | {
            "rounds": len(self.forecasts),
            "open": self.open,
            "revisions": [{"round": place, "change": change} for place, change in self.revisions],
            "notes": self.forecasts.notes,
            "reading": self.forecasts._reading(),
        }

    def _sections(self) -> list[Section]:
        where = f" and wrote {self.output}" if self.output else ""
        account = [
            f"Combined {counted(len(self.forecasts), 'round')} with {self.rule}{where}.",
            f"{self.open:,} still open; learnt from {counted(self.learnt, 'outcome')}.",
        ]
        if not self.forecasts.experts:
            found = counted(self.repeated, "outcome")
            account = [
                f"Found the rounds of {found}, and learnt from {counted(self.learnt, 'round')}."
            ]
        if self.waiting:
            account.append(f"Kept {counted(self.waiting, 'outcome')} for later forecasts.")
        if self.repeated and self.forecasts.experts:
            account.append(f"{counted(self.repeated, 'round')} had been fed before.")
        if self.skipped:
            why = (
                "older than the state can place"
                if self.forecasts.experts
                else "that the state does not have"
            )
            first = self.first_skipped
            account.append(f"Skipped {counted(self.skipped, 'round')} {why} (first: {first}).")
            if self.forecasts.experts:
                account.append("To take them in, feed the whole history to a new state.")
        if self.intervals and len(self.forecasts):
            account.append(coverage_note(self.intervals, self.forecasts.observed))
        if type(self.forecasts.space) is Samples:
            account.append("Each round is combined on its own, so draws form no trajectories.")
        if self.joined:
            account.append(f"New in the pool: {listed(self.joined)}.")
        sections: list[Section] = [" ".join(account)]
        if self.revisions:
            title = f"{counted(len(self.revisions), 'revision')}, not learnt"
            advice = "To take revisions in, combine the whole file without a state."
            rows = [list(revision) for revision in self.revisions[:_REVISIONS_SHOWN]]
            sections.append(
                TextTable(["Where", "What changed"], rows, title, [advice], text_columns=2)
            )
        return self.forecasts._with_account(sections, self.timing)
