"""`Extension`: a stage around a rule's state that the rule knows nothing of."""

from collections.abc import Mapping
from typing import Any, ClassVar

from marketmix._arrays import Vector
from marketmix._compiled import kernel, window
from marketmix._contracts.round import Round, mirror
from marketmix._contracts.rule import RuleState


class Extension(RuleState):
    """Its memo and its snapshot are the inner state's, followed by its own.

    So a state that was saved without it carries on with it. Rounds that were open then have zeros
    for its part of the memo.
    """

    key: ClassVar[str]  # of its own part of a snapshot; no field can have such a name
    inner: RuleState
    inner_round: Round

    def __init__(self, inner: RuleState, numbers: int, **fields: Any) -> None:
        super().__init__(inner=inner, inner_round=Round(), **fields)
        self.memo_size = inner.memo_size + numbers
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
        return self.inner.snapshot() | {self.key: super().snapshot()}

    def restore(self, snapshot: Mapping[str, Any], has_grown: bool = False) -> None:
        self.inner.restore({x: snapshot[x] for x in snapshot if x != self.key}, has_grown)
        if self.key in snapshot:
            super().restore(snapshot[self.key], has_grown)


@kernel(inline=True)
def inner_view(state: Extension, round: Round) -> Round:
    """The round as the inner state sees it."""
    view = mirror(round, state.inner_round)
    view.memo = window(round.memo, 0, state.inner.memo_size)
    return view
