"""Shannon entropy, which gives Bayes, Vovk's algorithm and the LMSR."""

import attrs
import numpy as np

from marketmix._arrays import Floats, Vector
from marketmix._contracts.entropy import Entropy
from marketmix._convex.potential import Potential
from marketmix._convex.simplex import softmax
from marketmix._native import kernel


@attrs.frozen
class Shannon(Entropy):
    """Φ(μ) = Σ μ ln μ. Its conjugate is log-sum-exp, the LMSR's cost function.

    >>> Shannon().conjugate_gradient(np.log([1.0, 3.0]))
    array([0.25, 0.75])
    """

    name = "shannon"

    def term(self, weights: Floats) -> Floats:
        return weights * np.log(np.where(weights == 0, 1.0, weights))

    def gradient(self, weights: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(weights) + 1

    def mixability(self, experts: int) -> float:
        return 1.0

    def bind(self, size: int) -> Potential:
        return LogSumExp(size)


class LogSumExp(Potential):
    @kernel
    def evaluate(self, point: Vector, prices: Vector) -> float:
        return softmax(point, prices)
