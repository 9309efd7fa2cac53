"""The plain average and the linear pool, which differ only on quantiles."""

import attrs

from marketmix._arrays import Vector
from marketmix._compiled import kernel
from marketmix._contracts.round import Round, gather
from marketmix._contracts.rule import Game, Rule, RuleState
from marketmix._contracts.space import Quantiles, Samples
from marketmix.rules._mixture import Mixture


@attrs.frozen
class Average(Rule):
    """The mean of the experts present, which learns nothing.

    It is weighted by the prior if there is one. It is the yardstick that other rules must beat.
    The average of samples is their mixture, in which an expert's number of draws does not count.

    Examples
    --------
    >>> import marketmix as mm
    >>> mm.replay(mm.Forecasts([[1, 3], [2, 6]], [3, 6]), Average()).predictions
    array([2., 4.])
    """

    name = "average"
    learns = False

    def bind(self, game: Game) -> RuleState:
        mean = _Fixed(prior=game.prior)
        return Mixture(game, mean) if isinstance(game.space, Samples) else mean


@attrs.frozen
class LinearPool(Rule):
    """The quantiles of the mixture of the experts' distributions. It learns nothing.

    `average` takes the mean of each quantile, and so has the experts' mean width. The mixture is
    wider where they disagree. It is weighted by the prior if there is one. For every other kind
    of forecast the two rules are the same.

    Examples
    --------
    >>> import marketmix as mm
    >>> forecasts = mm.Forecasts([[[0, 1, 2], [1, 2, 3]]], [2], quantiles=[0.25, 0.5, 0.75])
    >>> mm.replay(forecasts, LinearPool()).predictions.round(2)
    array([[0.26, 1.5 , 2.74]])
    """

    name = "linear_pool"
    learns = False

    def bind(self, game: Game) -> RuleState:
        mean = _Fixed(prior=game.prior)
        return Mixture(game, mean) if isinstance(game.space, Quantiles) else mean


class _Fixed(RuleState):
    prior: Vector

    @kernel
    def predict(self, round: Round) -> None:
        gather(self.prior, round, round.weights)
        round.blend()

    @kernel
    def update(self, round: Round) -> None:
        pass
