"""Keeps rounding from deciding the sign of a loss's slope. Counts often make such ties."""

from marketmix._arrays import Vector
from marketmix._compiled import kernel, window
from marketmix._contracts.round import Round
from marketmix._convex.vectors import snapped
from marketmix.rules._stacking import Stacking, update_all


@kernel
def snap(predictions: Vector, outcome: float) -> None:
    for index in range(len(predictions)):
        predictions[index] = snapped(predictions[index], outcome)


class SnappedStacking(Stacking):
    """The members and the meta-learner learn from predictions that have been snapped."""

    @kernel
    def update(self, round: Round) -> None:
        snap(window(round.memo, 0, len(self.member_weights) * len(round.prediction)), round.outcome)
        update_all(self, round)
