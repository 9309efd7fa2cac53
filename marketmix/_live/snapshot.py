"""`Snapshot`: all that one learner has learnt, and the rounds that it has open."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from marketmix._arrays import Floats, Ids
from marketmix._contracts.labels import pack_label, unpack_label
from marketmix._contracts.rule import Game, RuleState, copy_into_corner
from marketmix._contracts.space import Space
from marketmix._engine.player import Tally
from marketmix._live.setup import Setup

_SPARSE = "sparse array"
# A shorter array is saved whole, and a longer one is taken for damage.
_LEAST_SPARSE, _MOST_SPARSE = 16, 10**9


class OpenRound(NamedTuple):
    """What a late outcome will need."""

    experts: Ids
    forecasts: Floats
    confidence: Floats
    prediction: Floats
    memo: Floats
    unit: int = 0
    horizon: int = 0
    together: int = 1
    learnt_before: int = 0  # how many outcomes had been learnt when it was predicted
    outcomes: tuple[Hashable, ...] = ()  # if they are its own

    def with_memo_of(self, size: int) -> "OpenRound":
        """The round with a memo of this size. A wider game may have made it longer."""
        if len(self.memo) == size:
            return self
        return self._replace(memo=np.pad(self.memo, (0, size - len(self.memo))))

    def to_record(self) -> dict[str, Any]:
        return self._asdict() | {"outcomes": pack_label(self.outcomes)}

    @classmethod
    def from_record(cls, saved: dict[str, Any], game: Game) -> "OpenRound":
        """Kernels trust an open round's shapes and positions, so they are checked."""
        own = tuple(map(unpack_label, saved["outcomes"]))
        size, width = len(saved["experts"]), len(own or game.space.parts) or 1
        shapes = [size, (size, width), size, width, -1]
        ids, *arrays = (
            np.array(saved[name], float).reshape(shape)
            for name, shape in zip(cls._fields, shapes, strict=False)
        )
        if not (np.diff([-1, *ids, game.experts]) >= 1).all() or not np.isfinite(arrays[0]).all():
            raise ValueError("an open round has unknown experts or missing forecasts")
        unit, horizon, together, before = (_count(saved[name]) for name in cls._fields[5:9])
        is_known = unit < len(game.units) and horizon < len(game.horizons)
        if not is_known or (own and Space.of(own).width not in game.space.own_widths):
            raise ValueError("an open round has an unknown unit, horizon or number of outcomes")
        return cls(ids.astype(np.uint32), *arrays, unit, horizon, together, before, own)  # type: ignore[call-arg]


def _count(saved: Any) -> int:
    """A count from a file."""
    if type(saved) is not int or not 0 <= saved < 2**62:
        raise ValueError(f"{saved!r} is not a count")
    return saved


class Snapshot(NamedTuple):
    """It never changes. `state` is the rule's, or None before any round.

    `sizes` are those of the setup at the time. `is_inherited` marks a state that was set from
    outside, and `lost_bound` says why that, or an upgrade, voided the bound. `regret` is to
    each expert, now and at its highest, where a plugin's bound is to be held against it.
    """

    state: Any = None
    sizes: tuple[int, ...] = ()
    tally: Tally = Tally()
    open: Mapping[Hashable, OpenRound] = {}
    has_grown: bool = False
    is_inherited: bool = False
    lost_bound: str | None = None
    regret: Any = None

    @property
    def has_history(self) -> bool:
        return self.tally.learnt > 0 or self.is_inherited

    def has_grown_to(self, setup: Setup) -> bool:
        """Whether experts have joined since something was learnt, or predicted and left open."""
        has_begun = self.has_history or self.tally.open > 0
        return self.has_grown or (has_begun and self.sizes[0] < len(setup.experts))

    def restore(self, fresh: RuleState, setup: Setup) -> None:
        """Give a fresh state of the rule what had been learnt."""
        is_resized = self.sizes != setup.sizes
        # With nothing learnt, a fresh state has the better start: the larger pool's prior.
        matters = self.has_history or fresh.tracks_open_rounds or not is_resized
        if self.state is not None and matters:
            fresh.restore(expanded(self.state), has_grown=is_resized)

    def to_record(self) -> dict[str, Any]:
        rounds = [{"key": pack_label(key), **each.to_record()} for key, each in self.open.items()]
        return self._asdict() | {"tally": self.tally._asdict(), "open": rounds}

    @classmethod
    def from_record(cls, record: dict[str, Any], setup: Setup, fresh: RuleState) -> "Snapshot":
        """A saved snapshot, once it has been restored into `fresh` to see that it fits."""
        *counts, last_outcome = (record["tally"][name] for name in Tally._fields)
        snapshot = cls(
            record["state"],
            tuple(map(_count, record["sizes"])),
            Tally(*map(_count, counts))._replace(last_outcome=float(last_outcome)),
            {
                unpack_label(each["key"]): OpenRound.from_record(each, setup.game).with_memo_of(
                    fresh.memo_size
                )
                for each in record["open"]
            },
            bool(record["has_grown"]),
            bool(record["is_inherited"]),
            record["lost_bound"],
            record.get("regret"),
        )
        attended = sum(len(each.experts) > 0 for each in snapshot.open.values())
        if len(snapshot.sizes) != len(setup.sizes) or attended != snapshot.tally.open:
            raise ValueError("its counts do not agree")
        if snapshot.regret is not None:
            copy_into_corner(np.zeros((2, len(setup.experts))), expanded(snapshot.regret), True)
        snapshot.restore(fresh, setup)
        return snapshot


def compacted(state: Any) -> Any:
    """A rule's snapshot, in which an array that is mostly one value lists only the exceptions."""
    if isinstance(state, dict):
        return {name: compacted(each) for name, each in state.items()}
    if isinstance(state, list):
        return list(map(compacted, state))
    if not isinstance(state, np.ndarray) or state.size < _LEAST_SPARSE:
        return state
    flat = state.ravel()
    usual = np.partition(flat, len(flat) // 2)[len(flat) // 2]  # the majority, if there is one
    at = np.flatnonzero((flat != usual) & ((flat == flat) | (usual == usual)))
    if 2 * len(at) >= len(flat):
        return state
    return {_SPARSE: {"shape": state.shape, "usual": usual, "at": at, "values": flat[at]}}


def expanded(state: Any) -> Any:
    """The inverse of `compacted`."""
    if isinstance(state, list) and state and isinstance(state[0], dict):
        return list(map(expanded, state))
    if not isinstance(state, dict):
        return state
    if (sparse := state.get(_SPARSE)) is None:
        return {name: expanded(each) for name, each in state.items()}
    if math.prod(map(_count, sparse["shape"])) > _MOST_SPARSE:
        raise ValueError("an array is too large")
    array = np.full(sparse["shape"], np.array(sparse["usual"], float))
    array.flat[np.array(sparse["at"], np.int64)] = np.array(sparse["values"], float)
    return array
