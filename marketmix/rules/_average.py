"""The plain average."""

import attrs

from marketmix._arrays import Vector
from marketmix._compiled import kernel
from marketmix._contracts.round import Round, gather
from marketmix._contracts.rule import Game, Rule, RuleState


@attrs.frozen
class Average(Rule):
    """The mean of the experts present, which learns nothing.

    It is weighted by the prior if there is one. It is the yardstick that other rules must beat.

    Examples
    --------
    >>> import marketmix as mm
    >>> mm.replay(mm.Forecasts([[1, 3], [2, 6]], [3, 6]), Average()).predictions
    array([2., 4.])
    """

    name = "average"
    learns = False

    def bind(self, game: Game) -> RuleState:
        return _Fixed(prior=game.prior)


class _Fixed(RuleState):
    prior: Vector

    @kernel
    def predict(self, round: Round) -> None:
        gather(self.prior, round, round.weights)
        round.blend()

    @kernel
    def update(self, round: Round) -> None:
        pass
