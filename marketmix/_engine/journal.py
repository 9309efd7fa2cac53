"""`Journal`: what a stream remembers of one series' rounds, so that each is learnt once."""

import math
import re
from collections.abc import Hashable
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.space import Space
from marketmix._engine.saving import pack_label, unpack_label

# Times are kept as ISO 8601 text or as numbers, both of which compare in time order.
Moment = Any


@attrs.define
class Entry:
    """A round that has been predicted. `digest` stands for its forecasts."""

    time: Moment
    resolved: Moment
    outcome: float
    digest: str | None
    prediction: Floats

    @property
    def is_resolved(self) -> bool:
        return not math.isnan(self.outcome)


@attrs.define
class Journal:
    """Open rounds, the latest learnt ones, and how far the forgotten ones reached."""

    open: dict[Hashable, Entry] = attrs.Factory(dict)
    recent: dict[Hashable, Entry] = attrs.Factory(dict)
    learnt_until: Moment = None  # the latest time at which a learnt outcome became known
    forgotten_until: Moment = None  # the latest time of a round that has left the window
    # The first and last names to leave the window, while names have only ever risen.
    forgotten_names: tuple[Hashable, ...] = ()
    names_rise: bool = True

    def learn(self, key: Hashable, known_at: Moment, window: int) -> None:
        """Move a round from the open ones to the window, from which the oldest may drop."""
        self.recent[key] = self.open.pop(key)
        self.learnt_until = _later(self.learnt_until, known_at)
        while len(self.recent) > window:
            oldest = next(iter(self.recent))
            self.forgotten_until = _later(self.forgotten_until, self.recent.pop(oldest).time)
            if known_at is None:
                span = sorted([*self.forgotten_names, oldest], key=_naturally)
                self.forgotten_names = (span[0], span[-1])

    def is_too_old(self, key: Hashable, time: Moment, sequential: bool) -> bool:
        """Whether an unknown round may have been learnt and forgotten, or would see its future."""
        if time is None:
            if not (self.names_rise and self.forgotten_names):
                return False
            first, last = map(_naturally, self.forgotten_names)
            return first <= _naturally(key) <= last
        if self.forgotten_until is not None and time <= self.forgotten_until:
            return True
        if self.learnt_until is None:
            return False
        return bool(time < self.learnt_until or (time == self.learnt_until and not sequential))

    def note_names(self, keys: list[Hashable]) -> None:
        """Check whether these new rounds' names rise from all earlier ones."""
        if self.names_rise:
            earlier = sorted(map(_naturally, [*self.recent, *self.open]))[-1:]
            ranks = [*earlier, *map(_naturally, keys)]
            self.names_rise = ranks == sorted(ranks)

    def to_record(self) -> dict[str, Any]:
        record = attrs.asdict(self, recurse=False)
        for part in ("open", "recent"):
            record[part] = [
                {"key": pack_label(key), **attrs.asdict(entry, recurse=False)}
                for key, entry in record[part].items()
            ]
        return record | {"forgotten_names": pack_label(self.forgotten_names)}

    @classmethod
    def from_record(cls, record: dict[str, Any], space: Space, clock: str | None) -> "Journal":
        def moment(saved: Any) -> Moment:
            return (
                None
                if saved is None or clock is None
                else moments(np.array(saved, clock).reshape(1))[0]
            )

        def entry(saved: dict[str, Any]) -> Entry:
            outcome = (
                math.nan
                if saved["outcome"] is None
                else space.encode(space.decode(saved["outcome"]))
            )
            if clock is not None and saved["time"] is None:
                raise ValueError("a round has no time")
            prediction = np.array(saved["prediction"], float).reshape(space.width)
            return Entry(
                moment(saved["time"]),
                moment(saved["resolved"]),
                outcome,
                saved["digest"],
                prediction,
            )

        forgotten = tuple(map(unpack_label, record["forgotten_names"]))
        return cls(
            {unpack_label(each["key"]): entry(each) for each in record["open"]},
            {unpack_label(each["key"]): entry(each) for each in record["recent"]},
            moment(record["learnt_until"]),
            moment(record["forgotten_until"]),
            (forgotten[0], forgotten[-1]) if forgotten else (),
            bool(record["names_rise"]),
        )


def moments(times: Any) -> list[Moment]:
    """An array of times as a list of moments, with None for a missing one."""
    texts = np.datetime_as_string(times, "us") if times.dtype.kind == "M" else times
    return list(np.where(np.isnan(times), None, texts))


def _later(one: Moment, other: Moment) -> Moment:
    return other if one is None or (other is not None and other > one) else one


def _naturally(name: Hashable) -> list[tuple[int, str]]:
    """A sort key by which "week 9" comes before "week 10"."""
    parts = re.split(r"(\d+)", str(name))
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if part.isdigit() else (0, part) for part in parts
    ]
