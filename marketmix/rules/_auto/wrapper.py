"""A rule around one other rule."""

from typing import Any

from marketmix._contracts.rule import Round, RuleState
from marketmix._native import kernel, window


class Wrapper(RuleState):
    """Its memo holds `own_memo_size` numbers of its own, and then the inner rule's memo."""

    inner: RuleState
    inner_round: Round
    own_memo_size: int

    def __init__(self, inner: RuleState, own_memo_size: int, **fields: Any) -> None:
        super().__init__(inner=inner, inner_round=Round(), own_memo_size=own_memo_size, **fields)
        self.memo_size = own_memo_size + inner.memo_size


@kernel(inline=True)
def pass_inward(wrapper: Wrapper, round: Round) -> Round:
    """The same round with the inner rule's memo, for the wrapper to alter as it needs."""
    view, own = wrapper.inner_round, wrapper.own_memo_size
    view.experts, view.forecasts, view.confidence = round.experts, round.forecasts, round.confidence
    view.weights, view.prediction, view.outcome = round.weights, round.prediction, round.outcome
    view.memo = window(round.memo, own, len(round.memo) - own)
    return view
