"""The median and the trimmed mean, which a few wild forecasts cannot move."""

import math

import attrs
import numpy as np

from marketmix._arrays import Vector
from marketmix._compiled import kernel, window
from marketmix._contracts.plugin import number
from marketmix._contracts.round import Round, gather
from marketmix._contracts.rule import Game, Rule, RuleState
from marketmix._contracts.space import Probabilities
from marketmix._convex.selection import MASS_ROUNDING, Selector, find_medians, find_trimmed_means
from marketmix._convex.vectors import count_positive, total_of


class _OrderStatistic(Rule):
    weights_by = None
    learns = False

    @property
    def is_ruined_by_zeros(self) -> bool:
        return True


@attrs.frozen
class Median(_OrderStatistic):
    """The median of the experts present, for each outcome or level. It learns nothing.

    A prior or confidences make it a weighted median. Probabilities are then scaled to sum to 1.

    Examples
    --------
    >>> import marketmix as mm
    >>> mm.replay(mm.Forecasts([[1, 2, 900]], [3]), Median()).predictions
    array([2.])
    """

    name = "median"

    def bind(self, game: Game) -> RuleState:
        return Trimming(game, 0.5)


@attrs.frozen
class Trimmed(_OrderStatistic):
    """The mean of all but the highest and lowest forecasts, for each outcome or level.

    It learns nothing. Under a prior or confidences, the same share of the weight is dropped.
    Probabilities are then scaled to sum to 1.

    Parameters
    ----------
    fraction
        Of n forecasts, ⌊fraction·n⌋ are dropped from each end. It must be below ½.

    Examples
    --------
    >>> import marketmix as mm
    >>> mm.replay(mm.Forecasts([[0, 1, 2, 6, 900]], [3]), Trimmed()).predictions
    array([3.])
    """

    name = "trimmed"
    fraction: float = attrs.field(default=0.2, validator=number(at_least=0, below=0.5))

    def bind(self, game: Game) -> RuleState:
        return Trimming(game, self.fraction)


class Trimming(RuleState):
    """A fraction of ½ is the median. The weights that it leaves are those of the plain mean."""

    fraction: float
    are_probabilities: bool
    prior: Vector
    selector: Selector
    middles: Vector

    def __init__(self, game: Game, fraction: float) -> None:
        self.fraction, self.prior = fraction, game.prior
        self.are_probabilities = isinstance(game.space, Probabilities)
        self.selector = Selector(game.experts, game.space.width)
        self.middles = np.zeros(game.space.width)

    @kernel
    def predict(self, round: Round) -> None:
        gather(self.prior, round, round.weights)
        round.blend()
        size, prediction = count_positive(round.confidence), round.prediction
        shares, forecasts = round.weights, round.forecasts
        middles = window(self.middles, 0, len(prediction))
        dropped = min(int(self.fraction * size * (1 + MASS_ROUNDING)), (size - 1) // 2)
        if self.fraction == 0.5:
            find_medians(self.selector, forecasts, shares, middles)
        else:
            find_trimmed_means(self.selector, forecasts, shares, dropped / size, middles)
        total = total_of(middles) if self.are_probabilities else 1.0
        lowest = -math.inf
        for column in range(len(middles) if total > 0 else 0):  # otherwise the mean stands
            prediction[column] = max(middles[column] / total, lowest)
            if not self.are_probabilities:
                lowest = prediction[column]  # rounding must not make quantiles cross

    @kernel
    def update(self, round: Round) -> None:
        pass
