"""The entropy contract: write `value`, and the rest is derived."""

import attrs
import numpy as np
from numpy.typing import ArrayLike

from marketmix._arrays import Floats, Matrix, Vector
from marketmix._compiled import kernel
from marketmix._contracts.plugin import Estimate, Plugin, shaped
from marketmix._convex.potential import Potential, fitting
from marketmix._derive import (
    entropy_gradient,
    entropy_mixability,
    entropy_potential,
    value_or_limit,
)
from marketmix._derive.caching import remembered
from marketmix._errors import MarketmixError

# Corners of the simplex are valued this many numbers at a time, to keep memory linear.
_BLOCK = 1_000_000


class Entropy(Plugin):
    """A convex function Φ on the probability simplex. Methods work over the last axis.

    Supply `value`, or `term` if Φ is a sum over coordinates. Any other method may be replaced
    by a closed form, and `bind` by a compiled one.

    >>> import marketmix as mm
    >>> mm.entropies.Quadratic().conjugate_gradient([0.5, 0.0, -2.0])
    array([0.75, 0.25, 0.  ])
    """

    family = "entropy"

    def term(self, weights: Floats) -> Floats:
        """f(μ) for each coordinate, where Φ(μ) = Σ f(μ_i)."""
        raise MarketmixError(f"The entropy {self.name} must define value(weights).")

    def value(self, weights: Floats) -> Floats:
        """Φ(μ)."""
        total: Floats = self.term(np.asanyarray(weights)).sum(-1)
        return total

    def gradient(self, weights: Floats) -> Floats:
        """∇Φ(μ), which on the simplex is defined only up to a constant."""
        return entropy_gradient(self, np.asarray(weights, float))

    def conjugate(self, dual: ArrayLike) -> Floats:
        """Φ*(v) = sup ⟨μ, v⟩ − Φ(μ)."""
        return self._solve(dual)[0]

    def conjugate_gradient(self, dual: ArrayLike) -> Floats:
        """∇Φ*(v): the weights, or prices, that attain that supremum."""
        return self._solve(dual)[1]

    def divergence(self, weights: ArrayLike, reference: ArrayLike) -> Floats:
        """The Bregman divergence D(μ, π) = Φ(μ) − Φ(π) − ⟨∇Φ(π), μ − π⟩."""
        weights, reference = np.asarray(weights, float), np.asarray(reference, float)
        rise = _pair(weights - reference, self.gradient(reference))
        return value_or_limit(self.value, weights) - value_or_limit(self.value, reference) - rise

    def proper_loss(self, weights: ArrayLike) -> Floats:
        """Lemma 3's loss on each coordinate: Φ*(∇Φ(μ)) − ∇Φ(μ)."""
        weights = np.asarray(weights, float)
        slope = self.gradient(weights)
        level = _pair(weights, slope) - value_or_limit(self.value, weights)
        return np.expand_dims(level, -1) - slope

    def mixability(self, experts: int) -> float:
        """The largest η for which log loss is (Φ/η)-mixable; an `Estimate` unless replaced."""
        _require_shapes(self, experts)
        return Estimate(entropy_mixability(self, experts))

    def bind(self, size: int) -> Potential:
        """Φ* on `size` coordinates, as kernels call it."""
        return entropy_potential(self, size)

    def supplies(self, method: str) -> bool:
        """Whether this entropy has its own version of a method."""
        return getattr(type(self), method) is not getattr(Entropy, method)

    def value_only(self) -> "Entropy":
        """This entropy without its closed forms, so that everything is derived from `value`."""
        return _ValueOnly(self)

    def corners(self, size: int) -> Floats:
        """Φ(δ_θ) for each coordinate θ."""
        if self.supplies("term"):
            empty, full = (value_or_limit(self.term, np.full(size, end)) for end in (0.0, 1.0))
            if np.isfinite(empty).all():
                return np.asarray(empty.sum() - empty + full)
        rows = max(_BLOCK // size, 1)
        blocks = (np.eye(min(rows, size - first), size, first) for first in range(0, size, rows))
        return np.concatenate([value_or_limit(self.value, block) for block in blocks])

    def corner_divergences(self, reference: Floats) -> Floats:
        """D(δ_θ, π) for each θ: the regret bound, and a maker's worst case, at unit rate."""
        return np.maximum(self.corners(len(reference)) + self.proper_loss(reference), 0.0)

    def _solve(self, dual: ArrayLike) -> tuple[Floats, Floats]:
        dual = np.array(dual, float, order="C", ndmin=1)
        if not (dual.size and np.isfinite(dual.max(-1)).all()):
            raise MarketmixError("A dual vector needs a finite entry, and none NaN or +inf.")
        rows = dual.reshape(-1, dual.shape[-1])
        levels, weights = np.empty(len(rows)), np.empty_like(rows)
        _evaluate_rows(potential_of(self, dual.shape[-1]), rows, weights, levels)
        return levels.reshape(dual.shape[:-1])[()], weights.reshape(dual.shape)


@attrs.frozen
class _ValueOnly(Entropy):
    name = "value_only"
    entropy: Entropy

    def value(self, weights: Floats) -> Floats:
        return self.entropy.value(weights)


def potential_of(entropy: Entropy, size: int) -> Potential:
    """`entropy.bind`, once the entropy has been seen to answer in the right shapes."""
    _require_shapes(entropy, size)
    return fitting(entropy.bind(size), size, entropy)


@remembered
def _require_shapes(entropy: Entropy, size: int) -> None:
    rows = np.full((2 + (size == 2), size), 1 / size)  # not square, so that a wrong axis shows
    shaped(entropy, "value", entropy.value(rows.copy()), rows.shape[:1])
    for method in ("term", "gradient"):
        if entropy.supplies(method):
            shaped(entropy, method, getattr(entropy, method)(rows.copy()), rows.shape)
    if entropy.supplies("corners"):
        shaped(entropy, "corners", entropy.corners(size), (size,))


def _pair(weights: Floats, slope: Floats) -> Floats:
    """⟨weights, slope⟩, in which a zero weight silences an infinite slope."""
    return np.asarray((weights * np.where(weights == 0, 0.0, slope)).sum(-1))


@kernel
def _evaluate_rows(potential: Potential, points: Matrix, prices: Matrix, levels: Vector) -> None:
    potential.evaluate_rows(points, prices, levels)
