"""The logarithmic pool of probabilities."""

import math

import attrs

from marketmix._compiled import kernel
from marketmix._contracts.plugin import number
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game, Rule, RuleState
from marketmix._contracts.space import Probabilities
from marketmix._convex.simplex import softmax
from marketmix._errors import MarketmixError
from marketmix.rules._average import Average
from marketmix.rules._wrapper import Repooled, pass_inward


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
    extremise: float = attrs.field(default=1.0, validator=number(above=0, below=1e6))

    @property
    def is_ruined_by_zeros(self) -> bool:
        return True

    def bind(self, game: Game) -> RuleState:
        if not isinstance(game.space, Probabilities):
            raise MarketmixError(f"log_pool needs probabilities, not {game.space.kind}.")
        return LogPooled(game, Average().bind(game), power=self.extremise)


class LogPooled(Repooled):
    """The geometric mean, with the inner rule's weights."""

    power: float

    @kernel
    def predict(self, round: Round) -> None:
        self.inner.predict(pass_inward(self, round))
        forecasts, weights, scores = round.forecasts, round.weights, self.workspace
        top = -math.inf
        for column in range(len(round.prediction)):
            score = 0.0
            for row in range(len(weights)):
                score += weights[row] * math.log(forecasts[row, column]) if weights[row] else 0.0
            scores[column], top = self.power * score, max(top, score)
        if top > -math.inf:
            softmax(scores[: len(round.prediction)], round.prediction)
