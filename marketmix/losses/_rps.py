"""The ranked probability score."""

import attrs
import numpy as np

from marketmix._arrays import Matrix, Vector
from marketmix._compiled import kernel
from marketmix._contracts.bound_loss import BoundLoss
from marketmix._contracts.loss import ProbabilityLoss
from marketmix._contracts.space import Space
from marketmix._convex.vectors import smallest
from marketmix._errors import MarketmixError
from marketmix.losses._scorer import Scorer


@attrs.frozen
class RPS(ProbabilityLoss):
    """The ranked probability score, which forgives a near miss among ordered outcomes.

    If the forecast is p and outcome x happens,

        ℓ_x(p) = Σ_k (p_1 + … + p_k − 1[x ≤ k])²,

    where k runs over all outcomes but the last, and 1[x ≤ k] is 1 if that holds and else 0. The
    order of the outcomes must have been stated.

    References
    ----------
    Gneiting and Raftery (2007), Strictly proper scoring rules, prediction, and estimation.

    Examples
    --------
    >>> RPS().value([0.5, 0.5, 0.0])
    array([0.25, 0.25, 1.25])
    """

    name = "rps"
    is_convex = True

    def bind(self, space: Space) -> BoundLoss:
        if not space.ordered:
            raise MarketmixError(
                "rps depends on the order of the outcomes, and none was stated. List them from "
                "lowest to highest with --outcomes, or with outcomes= in Python."
            )
        heights, counts = np.zeros((2, space.width))
        return _RPSKernels(plugin=self, heights=heights, counts=counts)

    def mixability(self, outcomes: int) -> float:
        return 2 / (outcomes - 1)

    def exp_concavity(self, outcomes: int) -> float:
        return 1 / (2 * (outcomes - 1))  # 1/(2D²), where the loss is at most D²


class _RPSScorer(Scorer):
    @kernel
    def score(self, forecasts: Matrix, losses: Matrix) -> None:
        """From one outcome to the next only one term changes, from (1 − below)² to below²."""
        self.loss.score(forecasts, 0.0, losses[0])
        for row in range(len(forecasts)):
            below = 0.0
            for x in range(1, len(losses)):
                below += forecasts[row, x - 1]
                losses[x, row] = losses[x - 1, row] + (2 * below - 1)


class _RPSKernels(BoundLoss):
    scorer = _RPSScorer
    # Workspace for `substitute`: each run of thresholds' cumulative probability, and its length.
    heights: Vector
    counts: Vector

    @kernel
    def score(self, forecasts: Matrix, outcome: float, losses: Vector) -> None:
        for row in range(len(losses)):
            error = total = 0.0
            for column in range(forecasts.shape[1] - 1):
                error += forecasts[row, column] - (column == outcome)
                total += error * error
            losses[row] = total

    @kernel
    def slope(self, forecast: Vector, outcome: float, gradient: Vector) -> None:
        error, last = 0.0, len(forecast) - 1
        for column in range(last):
            error += forecast[column] - (column == outcome)
            gradient[column] = 2 * error
        gradient[last] = 0.0
        for column in range(last - 1, -1, -1):
            gradient[column] += gradient[column + 1]

    @kernel
    def substitute(self, mix_loss: Vector, prediction: Vector) -> None:
        """The cumulative forecast is the rising sequence nearest (1 + m(k + 1) − m(k))/2."""
        heights, counts, last = self.heights, self.counts, len(mix_loss) - 1
        # No loss exceeds `last`, so a mix loss more than `cap` above the least cannot decide the
        # prediction. Capping it keeps infinity out of the differences.
        least, cap = smallest(mix_loss), 2.0 * last
        runs = 0
        for column in range(last):  # pool adjacent violators
            rise = min(mix_loss[column + 1] - least, cap) - min(mix_loss[column] - least, cap)
            height, count = (1 + rise) / 2, 1.0
            while runs > 0 and heights[runs - 1] >= height:
                runs -= 1
                count += counts[runs]
                height += (heights[runs] - height) * counts[runs] / count
            heights[runs], counts[runs] = height, count
            runs += 1
        column, below = 0, 0.0
        for run in range(runs):
            height = min(max(heights[run], 0.0), 1.0)
            for _ in range(int(counts[run])):
                prediction[column], below = height - below, height
                column += 1
        prediction[last] = 1 - below
