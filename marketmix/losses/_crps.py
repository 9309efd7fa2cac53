"""The continuous ranked probability score of samples."""

import attrs
import numpy as np
from numpy.typing import ArrayLike

from marketmix._arrays import Floats, as_floats
from marketmix._contracts.bound_loss import BoundLoss
from marketmix._contracts.loss import Loss
from marketmix._contracts.space import Space
from marketmix.losses._pinball import WeightedIntervalScore


@attrs.frozen
class CRPS(Loss):
    """The continuous ranked probability score of equally likely draws.

    For draws X and X′ and an outcome y, it is E|X − y| − ½ E|X − X′|. That is twice the mean
    `Pinball` loss of the n sorted draws, at the levels (i − ½)/n.

    References
    ----------
    Gneiting and Raftery (2007), Strictly proper scoring rules, prediction, and estimation.

    Examples
    --------
    >>> CRPS().value([[7, 1, 4, 2], [3, 3, 3, 3]], [3, 5])
    array([0.75, 2.  ])
    """

    name = "crps"
    is_convex = True
    kind = "samples"

    def bind(self, space: Space) -> BoundLoss:
        return WeightedIntervalScore().bind(space)

    def value(self, draws: ArrayLike, observed: ArrayLike) -> Floats:
        """The score of each forecast.

        Parameters
        ----------
        draws
            The forecasts, with the draws along the last axis in any order.
        observed
            An outcome for each forecast.
        """
        draws = np.sort(as_floats(draws, "draws"))
        observed = np.broadcast_to(as_floats(observed, "outcomes"), draws.shape[:-1])
        return self._score_pairs(Space.of(samples=draws.shape[-1]), draws, observed)
