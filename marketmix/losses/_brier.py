"""Brier loss."""

import attrs

from marketmix._arrays import Matrix, Vector
from marketmix._compiled import kernel
from marketmix._contracts.bound_loss import BoundLoss
from marketmix._contracts.loss import ProbabilityLoss
from marketmix._contracts.space import Space
from marketmix._convex.simplex import project
from marketmix.losses._scorer import Scorer


@attrs.frozen
class Brier(ProbabilityLoss):
    """The squared distance from the probabilities to what happened, from 0 to 2.

    If the forecast is p and outcome x happens,

        ℓ_x(p) = (1 − p_x)² + Σ p_j², over the other outcomes j.

    With two outcomes that is twice the score that is often quoted for a single probability.

    References
    ----------
    Gneiting and Raftery (2007), Strictly proper scoring rules, prediction, and estimation.

    Examples
    --------
    >>> Brier().value([0.75, 0.25])  # if the first outcome happens, and if the second does
    array([0.125, 1.125])
    """

    name = "brier"
    is_convex = True

    def bind(self, space: Space) -> BoundLoss:
        return _BrierKernels(plugin=self)

    def mixability(self, outcomes: int) -> float:
        return 1.0

    def exp_concavity(self, outcomes: int) -> float:
        return 0.25  # 1/(2D²), where no forecast is further than D = √2 from an outcome


class _BrierScorer(Scorer):
    @kernel
    def score(self, forecasts: Matrix, losses: Matrix) -> None:
        """From the first outcome to x, the loss rises by 2(p_1 − p_x)."""
        self.loss.score(forecasts, 0.0, losses[0])
        for x in range(1, len(losses)):
            for row in range(len(forecasts)):
                losses[x, row] = losses[0, row] + 2 * (forecasts[row, 0] - forecasts[row, x])


class _BrierKernels(BoundLoss):
    scorer = _BrierScorer

    @kernel
    def score(self, forecasts: Matrix, outcome: float, losses: Vector) -> None:
        observed = int(outcome)
        for row in range(len(losses)):
            total = 0.0
            for column in range(forecasts.shape[1]):
                error = forecasts[row, column] - (column == observed)
                total += error * error
            losses[row] = total

    @kernel
    def slope(self, forecast: Vector, outcome: float, gradient: Vector) -> None:
        for column in range(len(forecast)):
            gradient[column] = 2 * (forecast[column] - (column == outcome))

    @kernel
    def substitute(self, mix_loss: Vector, prediction: Vector) -> None:
        for column in range(len(mix_loss)):
            prediction[column] = -mix_loss[column] / 2
        project(prediction, prediction)
