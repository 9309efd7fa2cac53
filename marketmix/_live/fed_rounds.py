"""What a stream remembers of the rounds that it has been fed, so that each is learnt once."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from marketmix._arrays import Array
from marketmix._contracts.labels import natural_key, pack_label, rise_naturally, unpack_label
from marketmix._contracts.space import Space
from marketmix._data.timing import Delay, as_delay, spell_delay
from marketmix._live.entries import Entries, Entry, Moment, later, moments
from marketmix._live.snapshot import Snapshot

CLOCKS = {None: "no times", "datetime64[us]": "dates", "float64": "numbers for times"}


@attrs.define
class FedRounds:
    """One series' open rounds, its latest ended ones, and how far the forgotten ones reached."""

    open: dict[Hashable, Entry] = attrs.Factory(dict)
    recent: Entries = Entries.of([])  # noqa: RUF009
    learnt_until: Moment = None  # the latest time at which a learnt outcome became known
    forgotten_until: Moment = None  # the latest time of a round that has left the window
    # The first and last names to leave the window, while names have only ever risen.
    forgotten_names: tuple[Hashable, ...] = ()
    names_rise: bool = True

    def copy(self) -> "FedRounds":
        return attrs.evolve(self, open=dict(self.open))

    def forget(self, names: Sequence[Hashable], latest: Moment) -> None:
        """Take note of rounds that have left the window: their latest time, or else their names."""
        self.forgotten_until = later(self.forgotten_until, latest)
        if names and latest is None:
            span = [*self.forgotten_names, *names]
            if not self.names_rise or rise_naturally(span):  # if not, the ends are never used
                span = [span[0], span[-1]]
            self.forgotten_names = min(span, key=natural_key), max(span, key=natural_key)

    def are_too_old(self, times: Array, sequential: bool) -> Array:
        """Whether unknown rounds may have been learnt and forgotten, or would see their future."""
        forgotten, learnt = np.array([self.forgotten_until, self.learnt_until], times.dtype)
        return np.asarray(
            (times <= forgotten) | (times < learnt) | ((times == learnt) & (not sequential))
        )

    def were_forgotten(self, names: Sequence[Hashable]) -> Array:
        """Without times, whether each name lies among those that have left the window."""
        first, last = map(natural_key, self.forgotten_names)
        are_later = not names or (natural_key(names[0]) > last and rise_naturally(names))
        if are_later or not self.names_rise:
            return np.zeros(len(names), bool)
        return np.array([first <= natural_key(name) <= last for name in names])

    def note_names(self, names: Sequence[Hashable]) -> None:
        """Check whether these new rounds' names rise from all earlier ones."""
        if self.names_rise:
            earlier = [*self.recent.name, *self.open]
            earlier = earlier and [max(earlier, key=natural_key)]
            self.names_rise = rise_naturally([*earlier, *names])

    def to_record(self, clock: str | None) -> dict[str, Any]:
        return attrs.asdict(self, recurse=False) | {
            "open": Entries.of(self.open.values(), clock).to_record(),
            "recent": self.recent.to_record(),
            "forgotten_names": pack_label(self.forgotten_names),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any], space: Space, clock: str | None) -> "FedRounds":
        open, recent = (Entries.from_record(record[x], space, clock) for x in ("open", "recent"))
        forgotten = tuple(map(unpack_label, record["forgotten_names"]))
        return cls(
            {entry.name: entry for entry in open.rows(space)},
            recent,
            _moment(record["learnt_until"], clock),
            _moment(record["forgotten_until"], clock),
            (forgotten[0], forgotten[-1]) if forgotten else (),
            bool(record["names_rise"]),
        )


class StreamRecord(NamedTuple):
    """What a stream keeps beside its learners: its timing, and the rounds fed to each series."""

    sequential: bool
    delay: Delay | None
    window: int
    clock: str | None = None
    series: Mapping[Hashable, FedRounds] = {}

    def outcomes_held(self) -> list[tuple[Hashable, float]]:
        """The outcomes that are being kept until their time comes."""
        rounds = [pair for each in self.series.values() for pair in each.open.items()]
        return [(key, entry.outcome) for key, entry in rounds if not math.isnan(entry.outcome)]

    def to_record(self) -> dict[str, Any]:
        series = [
            {"name": pack_label(name), **each.to_record(self.clock)}
            for name, each in self.series.items()
        ]
        return self._asdict() | {"delay": spell_delay(self.delay), "series": series}

    @classmethod
    def from_record(
        cls, body: dict[str, Any], space: Space, snapshots: Sequence[Snapshot]
    ) -> "StreamRecord":
        clock, window = body["clock"], body["window"]
        if clock not in CLOCKS or type(window) is not int or window < 1:
            raise ValueError("its clock or window is not valid")
        series = {
            unpack_label(each["name"]): FedRounds.from_record(each, space, clock)
            for each in body["series"]
        }
        for fed, snapshot in zip(series.values(), snapshots, strict=True):
            if {key: each.outcomes for key, each in fed.open.items()} != {
                key: each.outcomes for key, each in snapshot.open.items()
            }:
                raise ValueError("its open rounds do not agree")
        return cls(bool(body["sequential"]), as_delay(body["delay"]), window, clock, series)


def _moment(saved: Any, clock: str | None) -> Moment:
    return None if saved is None or clock is None else moments(np.array(saved, clock).reshape(1))[0]
