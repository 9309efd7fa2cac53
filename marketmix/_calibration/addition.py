"""A stage after a rule, which learns from that rule's errors."""

from collections.abc import Mapping
from typing import Any

from marketmix._arrays import Vector
from marketmix._calibration.quantiles import ErrorQuantiles
from marketmix._compiled import kernel, window
from marketmix._contracts.round import Round, mirror
from marketmix._contracts.rule import RuleState

_KEY = "from its errors"  # which no field of a rule can be called


class Addition(RuleState):
    """Its memo and its snapshot are the inner rule's, followed by its own.

    So a state that was saved without it carries on with it. Rounds that were open then have zeros
    for its memo. That is the errors' memo, and then `numbers` more.
    """

    inner: RuleState
    inner_round: Round
    errors: ErrorQuantiles
    numbers_start: int

    def __init__(self, inner: RuleState, errors: ErrorQuantiles, numbers: int) -> None:
        super().__init__(inner=inner, inner_round=Round(), errors=errors)
        self.numbers_start = inner.memo_size + errors.memo_size
        self.memo_size = self.numbers_start + numbers
        self.tracks_open_rounds = inner.tracks_open_rounds

    @kernel
    def open(self, round: Round) -> None:
        self.inner.open(inner_view(self, round))

    @kernel
    def discard(self, memo: Vector) -> None:
        self.inner.discard(window(memo, 0, self.inner.memo_size))

    def make_room(self, packs: int) -> None:
        self.inner.make_room(packs)

    def snapshot(self) -> dict[str, Any]:
        return self.inner.snapshot() | {_KEY: super().snapshot()}

    def restore(self, snapshot: Mapping[str, Any], has_grown: bool = False) -> None:
        self.inner.restore({name: snapshot[name] for name in snapshot if name != _KEY}, has_grown)
        if _KEY in snapshot:
            super().restore(snapshot[_KEY], has_grown)


@kernel(inline=True)
def inner_view(state: Addition, round: Round) -> Round:
    """The round as the inner rule sees it."""
    view = mirror(round, state.inner_round)
    view.memo = window(round.memo, 0, state.inner.memo_size)
    return view
