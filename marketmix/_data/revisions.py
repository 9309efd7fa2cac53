"""`Revisions`: what outcomes were said to be, before they took their latest values."""

from collections.abc import Iterator

import attrs
import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._data.rows import spans
from marketmix._read_only import ReadOnly


@attrs.frozen(eq=False, slots=False)
class Revisions(ReadOnly):
    """Forecasts made up to `until[i]` saw `outcomes[i]` as the outcome of round `rounds[i]`.

    Of a round's entries, a forecast saw the first that lasted until its time, or else the latest
    outcome. When an outcome could first be seen at all is for `resolved` to say.
    """

    rounds: Integers
    until: Array
    outcomes: Floats

    def undo(self, observed: Floats) -> Iterator[np.datetime64]:
        """Step `observed` back in place, and yield the last time at which it stood so."""
        for time in np.unique(self.until)[::-1]:
            ending = self.until == time
            observed[self.rounds[ending]] = self.outcomes[ending]
            yield time

    def as_at(self, time: np.datetime64, latest: Floats) -> Floats:
        """The outcomes as they stood for a forecast made at this time."""
        observed = latest.copy()
        for _ in self._where(self.until >= time).undo(observed):
            pass
        return observed

    def take(self, rounds: Integers) -> "Revisions | None":
        """Those of some rounds, which are numbered afresh."""
        order = np.argsort(self.rounds, kind="stable")
        first, last = np.searchsorted(self.rounds[order], [rounds, rounds + 1])
        part = self._where(order[spans(first, last - first)])
        taken = attrs.evolve(part, rounds=np.repeat(np.arange(len(rounds)), last - first))
        return taken if len(taken.rounds) else None

    def _where(self, chosen: Array) -> "Revisions":
        return Revisions(self.rounds[chosen], self.until[chosen], self.outcomes[chosen])
