"""The quadratic entropy, which gives the Brier market maker."""

import attrs
import numpy as np

from marketmix._arrays import Floats, Vector
from marketmix._compiled import kernel
from marketmix._contracts.entropy import Entropy
from marketmix._convex.potential import Potential
from marketmix._convex.simplex import project


@attrs.frozen
class Quadratic(Entropy):
    """Φ(μ) = ½ Σ μ². Prices are a projection onto the simplex, and can reach 0.

    >>> Quadratic().conjugate_gradient([2.0, 0.0])
    array([1., 0.])
    """

    name = "quadratic"

    def term(self, weights: Floats) -> Floats:
        return weights**2 / 2

    def gradient(self, weights: Floats) -> Floats:
        return np.array(weights, float)

    def mixability(self, experts: int) -> float:
        return 0.0

    def bind(self, size: int) -> Potential:
        return _Projection(size)


class _Projection(Potential):
    @kernel
    def evaluate(self, point: Vector, prices: Vector) -> float:
        level = project(point, prices)
        for index in range(len(prices)):
            level += prices[index] ** 2 / 2
        return level
