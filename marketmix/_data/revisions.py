"""`Revisions`: what outcomes were said to be, before they took their latest values."""

from collections.abc import Iterator

import attrs
import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._data.rows import positions_by, spans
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

    @classmethod
    def of(
        cls, rounds: Integers, outcomes: Floats, turns: Integers, time: Array
    ) -> "Revisions | None":
        """The releases that some forecast saw, other than each round's last.

        There is an entry for each round and release, in order of both. `turns` gives the first of
        the forecasts' distinct times that could see each, and `time` is every round's.
        """
        is_replaced = (rounds[:-1] == rounds[1:]) & (turns[:-1] < turns[1:])
        earlier = np.flatnonzero(is_replaced)
        until = np.unique(time)[turns[earlier + 1] - 1]
        was_seen = until > time[rounds[earlier]]
        earlier = earlier[was_seen]
        return cls(rounds[earlier], until[was_seen], outcomes[earlier]) if len(earlier) else None

    def undo(self, observed: Floats) -> Iterator[None]:
        """Step `observed` back in place, and pause after each distinct `until`."""
        for ending in reversed(positions_by(self.until)):
            observed[self.rounds[ending]] = self.outcomes[ending]
            yield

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

    def by(self, series: Integers) -> Iterator[tuple[int, "Revisions"]]:
        """Those of each series that has any, given every round's series."""
        for own in map(self._where, positions_by(series[self.rounds])):
            yield int(series[own.rounds[0]]), own

    def _where(self, chosen: Array) -> "Revisions":
        return Revisions(self.rounds[chosen], self.until[chosen], self.outcomes[chosen])
