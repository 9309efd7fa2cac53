"""`Snapshot`: all that one learner has learnt, and the rounds that it has open."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from marketmix._arrays import Floats, Ids
from marketmix._contracts.rule import RuleState
from marketmix._engine.player import Tally
from marketmix._live.setup import Setup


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


class Snapshot(NamedTuple):
    """It never changes. `state` is the rule's, or None before any round.

    `sizes` are those of the setup at the time. `is_inherited` marks a state that was set from
    outside, and `lost_bound` says why that, or an upgrade, voided the bound.
    """

    state: Any = None
    sizes: tuple[int, ...] = ()
    tally: Tally = Tally()
    open: Mapping[Hashable, OpenRound] = {}
    has_grown: bool = False
    is_inherited: bool = False
    lost_bound: str | None = None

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
            fresh.restore(self.state, has_grown=is_resized)
