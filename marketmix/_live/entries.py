"""What a stream remembers of a round: one at a time as an `Entry`, and in bulk as `Entries`."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.labels import pack_labels, unpack_labels
from marketmix._contracts.space import LARGEST_VALUE, Space
from marketmix._report.strict_json import AlreadyStrict

# A single time is ISO 8601 text or a number, both of which compare in time order.
Moment = Any


class Entry(NamedTuple):
    """A round that has been predicted. `digest` stands for its forecasts.

    `keys` tell it from others at its time, if it has no name; version 1 saved none.
    """

    name: Hashable
    time: Moment
    resolved: Moment
    outcome: float
    digest: str | None
    prediction: Floats
    keys: Mapping[str, str] | None
    outcomes: tuple[Hashable, ...]  # if they are its own
    is_annulled: bool

    @property
    def has_ended(self) -> bool:
        return self.is_annulled or not math.isnan(self.outcome)

    def space(self, shared: Space) -> Space:
        return Space(self.outcomes) if self.outcomes else shared


@attrs.frozen(eq=False)
class Entries:
    """An array for each field of `Entry`. Predictions are padded with zeros to one width."""

    name: Array
    time: Array
    resolved: Array
    outcome: Floats
    digest: Array
    prediction: Floats
    keys: Array
    outcomes: Array
    is_annulled: Array

    @classmethod
    def of(cls, entries: Iterable[Entry], clock: Any = None) -> Self:
        """These entries, whose times have the dtype `clock`."""
        columns = [*zip(*entries, strict=True)] or [()] * len(Entry._fields)
        return cls._of_lists(clock, **dict(zip(Entry._fields, columns, strict=True)))

    def __len__(self) -> int:
        return len(self.name)

    def __getitem__(self, places: Integers) -> Self:
        return type(self)(*(column[places] for column in self._columns))

    def __add__(self, later: Self) -> Self:
        if not (len(self) and len(later)):
            return self if len(self) else later
        width = max(self.prediction.shape[1], later.prediction.shape[1])
        pairs = zip(*(each._widened(width)._columns for each in (self, later)), strict=True)
        return type(self)(*map(np.concatenate, pairs))

    def rows(self, shared: Space) -> list[Entry]:
        """Each on its own."""
        width = len(shared.parts) or 1
        own = zip(self.prediction, self.outcomes, strict=True)
        columns = self._lists() | {"prediction": [row[: len(x) or width] for row, x in own]}
        return list(map(Entry, *(columns[name] for name in Entry._fields)))

    def to_record(self) -> dict[str, Any]:
        lists = self._lists() | {
            "name": pack_labels(self.name.tolist()),
            "outcome": np.where(np.isnan(self.outcome), None, self.outcome).tolist(),  # type: ignore[call-overload]
            "outcomes": [pack_labels(each) if each else [] for each in self.outcomes],
        }
        record = {name: AlreadyStrict(each) for name, each in lists.items()}
        return record | {"prediction": self.prediction}

    @classmethod
    def from_record(cls, saved: dict[str, Any], shared: Space, clock: str | None) -> Self:
        lists = {name: saved[name] for name in Entry._fields} | {
            "name": unpack_labels(saved["name"]),
            "outcomes": [tuple(unpack_labels(each)) if each else () for each in saved["outcomes"]],
            "keys": [x and {name: str(cell) for name, cell in x.items()} for x in saved["keys"]],
        }
        entries = cls._of_lists(clock, **lists)
        entries._check(shared, clock)
        return entries

    @classmethod
    def _of_lists(cls, clock: Any, prediction: Any, **lists: Any) -> Self:
        types = {"time": clock, "resolved": clock, "outcome": float, "is_annulled": bool}
        columns = {
            name: np.array(each, types[name]).reshape(len(each)) if name in types else objects(each)
            for name, each in lists.items()
        }
        if clock is None:
            columns["time"] = columns["resolved"] = np.full(len(lists["time"]), np.nan)
        widths = np.fromiter(map(len, prediction), np.int64)
        padded = np.zeros((len(widths), widths.max(initial=1)))
        numbers = [number for row in prediction for number in row]
        padded[np.arange(padded.shape[1]) < widths[:, None]] = np.array(numbers, float)
        return cls(prediction=padded, **columns)

    @property
    def _columns(self) -> tuple[Array, ...]:
        return attrs.astuple(self, recurse=False)

    def _lists(self) -> dict[str, list[Any]]:
        """Every column but the predictions."""
        lists = {name: moments(getattr(self, name)) for name in ("time", "resolved")}
        others = [name for name in Entry._fields if name not in (*lists, "prediction")]
        return lists | {name: getattr(self, name).tolist() for name in others}

    def _widened(self, width: int) -> Self:
        if not (lacking := width - self.prediction.shape[1]):
            return self
        return attrs.evolve(self, prediction=np.pad(self.prediction, ((0, 0), (0, lacking))))

    def _check(self, shared: Space, clock: str | None) -> None:
        if len({*map(len, self._columns)}) > 1:
            raise ValueError("its rounds' columns differ in length")
        if clock is not None and np.isnan(self.time).any():
            raise ValueError("a round has no time")
        width_of = {own: len((Space.of(own) if own else shared).parts) for own in {*self.outcomes}}
        widths = np.fromiter(map(width_of.get, self.outcomes), np.int64)
        if not widths.max(initial=0) <= self.prediction.shape[1] <= shared.width:
            raise ValueError("a prediction has the wrong length")
        is_known = ~np.isnan(self.outcome)
        codes, widths = self.outcome[is_known], widths[is_known]
        is_index = (codes >= 0) & (codes < widths) & (codes == np.floor(codes))
        if not np.all(is_index if shared.outcomes else np.abs(codes) <= LARGEST_VALUE):
            raise ValueError("a round has an impossible outcome")


def objects(items: Iterable[Any]) -> Array:
    """A vector of these, even if they are tuples."""
    return np.fromiter(items, object)


def moments(times: Array) -> list[Moment]:
    """An array of times as a list of moments, with None for a missing one."""
    if (are_missing := np.isnan(times)).all():
        return [None] * len(times)
    texts = np.datetime_as_string(times, "us") if times.dtype.kind == "M" else times
    return list(np.where(are_missing, None, texts).tolist())  # type: ignore[call-overload]


def later(one: Moment, other: Moment) -> Moment:
    return other if one is None or (other is not None and other > one) else one
