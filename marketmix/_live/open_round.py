"""`OpenRound`: a round that has been predicted and awaits its outcome."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from marketmix._arrays import Floats, Ids
from marketmix._contracts.labels import pack_label, unpack_label
from marketmix._contracts.rule import Game
from marketmix._contracts.space import Space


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
        unit, horizon, together, before = (whole(saved[name]) for name in cls._fields[5:9])
        is_known = unit < len(game.units) and horizon < len(game.horizons)
        if not is_known or (own and Space.of(own).width not in game.space.own_widths):
            raise ValueError("an open round has an unknown unit, horizon or number of outcomes")
        return cls(ids.astype(np.uint32), *arrays, unit, horizon, together, before, own)  # type: ignore[call-arg]


def whole(saved: Any) -> int:
    """A count from a file."""
    if type(saved) is not int or not 0 <= saved < 2**62:
        raise ValueError(f"{saved!r} is not a count")
    return saved
