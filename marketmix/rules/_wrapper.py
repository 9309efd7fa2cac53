"""A rule around one other rule."""

from typing import Any

from marketmix._compiled import kernel, window
from marketmix._contracts.round import Round, mirror
from marketmix._contracts.rule import Game, RuleState


class Wrapper(RuleState):
    """Its memo holds some numbers and some forecasts of its own, and then the inner rule's memo."""

    inner: RuleState
    inner_round: Round
    memo_numbers: int
    memo_forecasts: int

    def __init__(
        self, game: Game, inner: RuleState, numbers: int, forecasts: int = 0, **fields: Any
    ) -> None:
        super().__init__(inner=inner, inner_round=Round(), **fields)
        self.memo_numbers, self.memo_forecasts = numbers, forecasts
        self.memo_size = numbers + forecasts * game.space.width + inner.memo_size


@kernel(inline=True)
def pass_inward(wrapper: Wrapper, round: Round) -> Round:
    """The same round with the inner rule's memo, for the wrapper to alter as it needs."""
    own = wrapper.memo_numbers + wrapper.memo_forecasts * len(round.prediction)
    view = mirror(round, wrapper.inner_round)
    view.memo = window(round.memo, own, len(round.memo) - own)
    return view
