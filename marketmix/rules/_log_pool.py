"""The logarithmic pool of probabilities."""

import math

import attrs
import numpy as np

from marketmix._arrays import Vector
from marketmix._compiled import kernel, window
from marketmix._contracts.plugin import number
from marketmix._contracts.round import Round, gather
from marketmix._contracts.rule import Game, Rule, RuleState
from marketmix._contracts.space import Probabilities
from marketmix._convex.simplex import softmax
from marketmix._convex.vectors import largest
from marketmix._errors import MarketmixError


@attrs.frozen
class LogPool(Rule):
    """The geometric mean of the probabilities, scaled to sum to 1. It learns nothing.

    With two outcomes this is the mean of the log-odds. It is weighted by the prior if there is one.
    A probability of 0 vetoes an outcome, and if every outcome is vetoed the plain mean is taken.

    Parameters
    ----------
    extremise
        The power to which the mean is raised. Above 1 it is bolder, which suits a crowd whose
        members each know a part of the truth.

    Examples
    --------
    >>> import marketmix as mm
    >>> forecasts = mm.Forecasts([[[0.5, 0.5], [0.9, 0.1]]], [0])
    >>> mm.replay(forecasts, LogPool(extremise=2)).predictions
    array([[0.9, 0.1]])
    """

    name = "log_pool"
    learns = False
    extremise: float = attrs.field(default=1.0, validator=number(above=0, below=1e6))

    @property
    def is_ruined_by_zeros(self) -> bool:
        return True

    def bind(self, game: Game) -> RuleState:
        if not isinstance(game.space, Probabilities):
            raise MarketmixError(f"log_pool needs probabilities, not {game.space.kind}.")
        return _Geometric(power=self.extremise, prior=game.prior, scores=np.zeros(game.space.width))


class _Geometric(RuleState):
    power: float
    prior: Vector
    scores: Vector

    @kernel
    def predict(self, round: Round) -> None:
        gather(self.prior, round, round.weights)
        round.blend()
        forecasts, weights = round.forecasts, round.weights
        scores = window(self.scores, 0, len(round.prediction))
        for column in range(len(scores)):
            score = 0.0
            for row in range(len(weights)):
                score += weights[row] * math.log(forecasts[row, column]) if weights[row] else 0.0
            scores[column] = self.power * score
        if largest(scores) > -math.inf:  # otherwise the mean stands
            softmax(scores, round.prediction)

    @kernel
    def update(self, round: Round) -> None:
        pass
