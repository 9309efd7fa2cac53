"""The quadratic entropy, which gives the Brier market maker."""

from decimal import Decimal

import attrs
import numpy as np

from marketmix._arrays import Floats, Vector
from marketmix._contracts.entropy import Entropy
from marketmix._convex.potential import Potential
from marketmix._convex.simplex import project
from marketmix._native import kernel
from marketmix.entropies._edge import Edged, power_prices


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


class _Projection(Edged):
    @kernel
    def evaluate(self, point: Vector, prices: Vector) -> float:
        level = project(point, prices)
        for index in range(len(prices)):
            level += prices[index] ** 2 / 2
        return level

    def evaluate_exactly(self, point: list[Decimal]) -> tuple[Decimal, list[Decimal]]:
        return power_prices(point, Decimal(1))
