"""What a stream remembers of the rounds that it has been fed, so that each is learnt once."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.durations import Delay, as_delay, spell_delay
from marketmix._contracts.labels import natural_key, pack_label, unpack_labels
from marketmix._contracts.schema import Schema
from marketmix._contracts.space import LARGEST_VALUE, Space
from marketmix._data.identity import NAME, SERIES, TARGET, TIME, objects
from marketmix._live.columns import packed, unpacked
from marketmix._live.digests import name_digests
from marketmix._live.learners import Learners

CLOCKS = {None: "no times", "datetime64[us]": "dates", "float64": "numbers for times"}


@attrs.frozen(eq=False)
class FedRounds:
    """A row for each round that has been predicted, in all series.

    The `labels` identify it, with its series as a position. Ended rounds lie in the order that they
    ended, and open ones in that of their series' snapshot. `digest` stands for the forecasts, and
    `outcomes` are the round's own, if any. A round `is_migrated` if an earlier release knew it by
    other labels. The ends of any intervals follow its `prediction`.
    """

    labels: dict[str, Array]
    resolved: Array
    outcome: Floats
    is_annulled: Array
    is_open: Array
    is_migrated: Array
    digest: Array
    prediction: Floats
    outcomes: Array

    @classmethod
    def blank(cls, count: int = 0, **given: Any) -> Self:
        """Open rounds of which nothing more than this is known."""
        flags: dict[str, Any] = {
            name: np.zeros(count, bool) for name in ("is_annulled", "is_migrated")
        }
        usual: dict[str, Any] = {
            "labels": {SERIES: np.zeros(count, np.int64)},
            "resolved": np.full(count, np.nan),
            "outcome": np.full(count, np.nan),
            "is_open": np.ones(count, bool),
            "digest": np.zeros(count, np.uint32),
            "prediction": np.zeros((count, 1)),
            "outcomes": np.broadcast_to(np.fromiter([()], object), count),
        }
        return cls(**usual | flags | given)

    def __len__(self) -> int:
        return len(self.outcome)

    def __getitem__(self, rows: Array) -> Self:
        labels = {name: cells[rows] for name, cells in self.labels.items()}
        return type(self)(labels, **{name: cells[rows] for name, cells in self._columns.items()})

    def __add__(self, later: Self) -> Self:
        if not (len(self) and len(later)):
            return self if len(self) else later
        width = max(self.prediction.shape[1], later.prediction.shape[1])
        one, other = self.widened(later.labels, width), later.widened(self.labels, width)
        labels = {name: np.append(one.labels[name], other.labels[name]) for name in one.labels}
        pairs = zip(one._columns.values(), other._columns.values(), strict=True)
        return type(self)(labels, *map(np.concatenate, pairs))

    @property
    def series(self) -> Integers:
        return self.labels[SERIES]

    @property
    def has_ended(self) -> Array:
        """Whether each has its outcome or was annulled, even if that is yet to be learnt."""
        return np.asarray(self.is_annulled | ~np.isnan(self.outcome))

    def open_places(self) -> Integers:
        """Where the open rounds are, in the order that the learners hold them."""
        places = np.flatnonzero(self.is_open)
        return places[np.argsort(self.series[places], kind="stable")]

    def widened(self, labels: Mapping[str, Array], width: int) -> Self:
        """With blanks for any of these labels that it lacks, and predictions padded with zeros."""
        blanks = {
            name: np.full(len(self), None, labels[name].dtype)
            for name in labels.keys() - self.labels
        }
        prediction = np.pad(self.prediction, ((0, 0), (0, width - self.prediction.shape[1])))
        return attrs.evolve(self, labels=self.labels | blanks, prediction=prediction)

    def to_record(self) -> dict[str, Any]:
        labels = {name: packed(self.labels[name]) for name in sorted(self.labels)}
        return {"labels": labels} | {name: packed(cells) for name, cells in self._columns.items()}

    @classmethod
    def from_record(cls, saved: dict[str, Any], space: Space, clock: str | None) -> Self:
        labels = {name: unpacked(cells) for name, cells in saved["labels"].items()}
        fed = cls(labels, **{name: unpacked(saved[name]) for name in saved.keys() - {"labels"}})
        if not len(fed):
            return cls.blank()
        usual = cls.blank(resolved=np.empty(0, clock))
        types = {SERIES: np.int64, TIME: clock, TARGET: clock}
        has_types = all(
            cells.dtype == np.dtype(types.get(x, object)) for x, cells in labels.items()
        )
        has_types &= all(x.dtype == getattr(usual, name).dtype for name, x in fed._columns.items())
        flat = [
            *labels.values(),
            *attrs.evolve(fed, prediction=fed.prediction[:, 0])._columns.values(),
        ]
        if not has_types or {cells.shape for cells in flat} != {(len(fed),)}:
            raise ValueError("its rounds' columns differ in length or type")
        if clock is not None and np.isnan(labels[TIME]).any():
            raise ValueError("a round has no time")
        fed._require_possible_outcomes(space)
        return fed

    @property
    def _columns(self) -> dict[str, Array]:
        names = attrs.fields_dict(FedRounds)
        return {name: getattr(self, name) for name in names if name != "labels"}

    def _require_possible_outcomes(self, shared: Space) -> None:
        """Kernels trust that an outcome is a position in its round's forecasts."""
        width_of = {own: len((Space.of(own) if own else shared).parts) for own in {*self.outcomes}}
        widths = np.fromiter(map(width_of.get, self.outcomes), np.int64)
        if (
            not widths.max()
            <= self.prediction.shape[1]
            <= (shared.width if shared.parts else math.inf)
        ):
            raise ValueError("a prediction has the wrong length")
        is_known = ~np.isnan(self.outcome)
        codes, widths = self.outcome[is_known], widths[is_known]
        is_position = (codes >= 0) & (codes < widths) & (codes == np.floor(codes))
        if not np.all(is_position if shared.outcomes else np.abs(codes) <= LARGEST_VALUE):
            raise ValueError("a round has an impossible outcome")


class StreamRecord(NamedTuple):
    """What a stream keeps beside its learners: its timing, its schema, and the rounds fed.

    `key` lists the labels that identify a round. For each series, `learnt_until` is the latest time
    at which a learnt outcome became known, and `forgotten_until` that of a round that has left the
    window. Such a round's name is kept only as a digest, in `forgotten_names`. Earlier releases
    kept each series' first and last such name, or none if they did not rise: `forgotten_spans`.
    """

    sequential: bool
    delay: Delay | None
    window: int
    clock: str | None = None
    schema: Schema | None = None
    key: Sequence[str] | None = None
    rounds: FedRounds = FedRounds.blank()
    learnt_until: Array = np.empty(0)
    forgotten_until: Array = np.empty(0)
    forgotten_names: Array = np.empty(0, np.uint64)
    forgotten_spans: Mapping[int, tuple[Hashable, ...]] = {}

    def with_series(self, count: int, clock: str | None) -> Self:
        """With room for so many series, whose times are of this type."""
        grown = np.full((2, count), None, clock or float)
        if clock == self.clock:
            grown[:, : len(self.learnt_until)] = self.learnt_until, self.forgotten_until
        return self._replace(clock=clock, learnt_until=grown[0], forgotten_until=grown[1])

    def open_keys(self) -> list[Hashable]:
        """What a learner calls each open round: its name, or else its time and a number."""
        labels = self.rounds[self.rounds.open_places()].labels
        is_named = NAME in (self.key or labels) or TIME not in labels
        names = labels.get(NAME if is_named else TIME, objects([]))
        names = np.datetime_as_string(names) if names.dtype.kind == "M" else names
        keys, seen = list[Hashable](), Counter[Hashable]()
        for series, name in zip(labels[SERIES].tolist(), names.tolist(), strict=True):
            turn = seen[series, name]
            keys.append(name if is_named and not turn else (name, turn - is_named))
            seen[series, name] += 1
        return keys

    def are_too_old(self, times: Array, series: Integers) -> Array:
        """Whether unknown rounds may have been learnt and forgotten, or would see their future."""
        learnt = self.learnt_until[series]
        would_see = times < learnt if self.sequential else times <= learnt
        return np.asarray(would_see | (times <= self.forgotten_until[series]))

    def were_forgotten(self, labels: Mapping[str, Array]) -> Array:
        """Whether each of these named rounds has left the window."""
        found = np.zeros(len(labels[NAME]), bool)
        if len(self.forgotten_names):
            found = np.isin(name_digests(labels, self.key or ()), self.forgotten_names)
        for series, span in self.forgotten_spans.items():
            for at in np.flatnonzero(labels[SERIES] == series) if span else ():
                found[at] |= (
                    natural_key(span[0]) <= natural_key(labels[NAME][at]) <= natural_key(span[1])
                )
        return found

    def with_rounds(
        self, rounds: FedRounds, ended: Integers, still_open: Integers
    ) -> tuple[Self, Integers]:
        """With some of these rounds in place of its own, and which: each series' last `window`."""
        series = rounds.series[ended]
        order = np.argsort(series, kind="stable")
        later = np.searchsorted(series[order], series, "right") - 1 - np.argsort(order)
        gone = {name: cells[ended[later >= self.window]] for name, cells in rounds.labels.items()}
        until, names = self.forgotten_until.copy(), self.forgotten_names
        if TIME in gone:
            np.fmax.at(until, gone[SERIES], gone[TIME])
        if NAME in gone and len(gone[NAME]):
            names = np.append(names, name_digests(gone, self.key or (NAME, SERIES)))
        kept = np.append(ended[later < self.window], still_open)
        rounds = attrs.evolve(
            rounds[kept], is_open=np.arange(len(kept)) >= len(kept) - len(still_open)
        )
        return self._replace(rounds=rounds, forgotten_until=until, forgotten_names=names), kept

    def to_record(self) -> dict[str, Any]:
        arrays = {name: packed(getattr(self, name)) for name in _ARRAYS}
        return (self._asdict() | arrays) | {
            "delay": spell_delay(self.delay),
            "schema": self.schema and self.schema.to_dict(),
            "rounds": self.rounds.to_record(),
            "forgotten_spans": pack_label(tuple(self.forgotten_spans.items())),
        }

    @classmethod
    def from_record(cls, saved: dict[str, Any], space: Space, learners: Learners) -> Self:
        clock, window, key = saved["clock"], saved["window"], saved["key"]
        if clock not in CLOCKS or type(window) is not int or window < 1:
            raise ValueError("its clock or window is not valid")
        rounds = FedRounds.from_record(saved["rounds"], space, clock)
        learnt, forgotten, names = (unpacked(saved[name]) for name in _ARRAYS)
        spans = {int(at): tuple(unpack_labels(span)) for at, span in saved["forgotten_spans"]}
        if any(len(span) not in (0, 2) for span in spans.values()):
            raise ValueError("its forgotten names are not valid")
        places, held, count = rounds.open_places(), learners.open, len(learners.series)
        is_alike = np.array_equal(rounds.series[places], held.series)
        is_alike = is_alike and rounds.outcomes[places].tolist() == held.outcomes.tolist()
        if not (is_alike and ((rounds.series >= 0) & (rounds.series < count)).all()):
            raise ValueError("its open rounds do not agree")
        return cls(
            bool(saved["sequential"]),
            as_delay(saved["delay"]),
            window,
            clock,
            None if saved["schema"] is None else Schema._of(saved["schema"], "its schema"),
            None if key is None else [*map(str, key)],
            rounds,
            learnt.astype(clock or float).reshape(count),
            forgotten.astype(clock or float).reshape(count),
            names.astype(np.uint64).ravel(),
            spans,
        )


_ARRAYS = ("learnt_until", "forgotten_until", "forgotten_names")
