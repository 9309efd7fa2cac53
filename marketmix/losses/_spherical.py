"""Spherical loss."""

import math

import attrs

from marketmix import entropies
from marketmix._arrays import Matrix, Vector
from marketmix._compiled import kernel
from marketmix._contracts.bound_loss import BoundLoss
from marketmix._contracts.loss import ProbabilityLoss
from marketmix._contracts.space import Space
from marketmix.losses._proper import ProperKernels
from marketmix.losses._scorer import Scorer


@attrs.frozen
class Spherical(ProbabilityLoss):
    """One less the cosine between the forecast and what happened, from 0 to 1.

    If the forecast is p and outcome x happens, ℓ_x(p) = 1 − p_x/√(Σ p_j²). That is one more than
    the proper loss of the spherical entropy.

    References
    ----------
    Gneiting and Raftery (2007), Strictly proper scoring rules, prediction, and estimation.

    Examples
    --------
    >>> Spherical().value([3 / 7, 4 / 7])  # whose length is 5/7
    array([0.4, 0.2])
    """

    name = "spherical"

    def bind(self, space: Space) -> BoundLoss:
        return _SphericalKernels(self, entropies.Spherical(), space)

    def mixability(self, outcomes: int) -> float:
        return math.sqrt(2)


class _SphericalScorer(Scorer):
    @kernel
    def score(self, forecasts: Matrix, losses: Matrix) -> None:
        for row in range(len(forecasts)):
            length = _length(forecasts[row])
            for x in range(len(losses)):
                losses[x, row] = 1 - forecasts[row, x] / length


class _SphericalKernels(ProperKernels):
    scorer = _SphericalScorer

    @kernel
    def score(self, forecasts: Matrix, outcome: float, losses: Vector) -> None:
        for row in range(len(losses)):
            losses[row] = 1 - forecasts[row, int(outcome)] / _length(forecasts[row])

    @kernel
    def slope(self, forecast: Vector, outcome: float, gradient: Vector) -> None:
        length = _length(forecast)
        shrinkage = forecast[int(outcome)] / (length * length)
        for column in range(len(forecast)):
            gradient[column] = (shrinkage * forecast[column] - (column == outcome)) / length


@kernel(inline=True)
def _length(forecast: Vector) -> float:
    squares = 0.0
    for column in range(len(forecast)):
        squares += forecast[column] * forecast[column]
    return math.sqrt(squares)
