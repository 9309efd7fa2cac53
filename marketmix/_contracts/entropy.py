"""The entropy contract: write `value`, and the rest is derived."""

import itertools
from typing import ClassVar

import attrs
import numpy as np
from numpy.typing import ArrayLike

from marketmix._arrays import Floats, Matrix, Vector
from marketmix._compiled import kernel
from marketmix._contracts.plugin import Estimate, Plugin, parameters, shaped
from marketmix._convex.potential import Potential, checked_potential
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
_LARGEST_SIZE_TRIED = 200


class Entropy(Plugin):
    """The base of an entropy: a convex function Φ of weights μ that sum to 1.

    One formula gives a learner, a market maker and a regret bound. The weights are over experts in
    a learner, and are the prices of the outcomes in a market.

    Supply `value`, or `term` if Φ is a sum over coordinates. The other methods are then derived,
    and any may be replaced by a closed form. Methods work over the last axis of an array.

    Attributes
    ----------
    is_pool
        Whether a market takes negative opening shares as minus its reserves, which then set the
        liquidity. The default is False.

    References
    ----------
    Reid, Frongillo and Williamson (2014), Generalised mixability, constant regret, and Bayesian
    updating.

    Examples
    --------
    >>> class Squares(Entropy):
    ...     def term(self, weights):
    ...         return weights**2 / 2
    >>> Squares().conjugate_gradient([0.5, 0.0]).round(3)
    array([0.75, 0.25])
    """

    family = "entropy"
    is_pool: ClassVar[bool] = False

    @property
    def fixed_size(self) -> int | None:
        """The one number of experts or outcomes that it is for, or None if it takes several.

        It is found by trying `value`, unless a subclass states it.
        """
        return _only_size(self)

    def term(self, weights: Floats) -> Floats:
        """Each coordinate's part f(μ_i), for an entropy of the form Φ(μ) = Σ f(μ_i).

        Parameters
        ----------
        weights
            The weights μ.
        """
        raise MarketmixError(f"The entropy {self.name} must define value(weights).")

    def value(self, weights: Floats) -> Floats:
        """The entropy Φ(μ).

        Parameters
        ----------
        weights
            The weights μ. Where one is 0, a result of NaN is replaced by its limit.
        """
        total: Floats = self.term(np.asanyarray(weights)).sum(-1)
        return total

    def gradient(self, weights: Floats) -> Floats:
        """The gradient ∇Φ(μ), which on the simplex is defined only up to a constant.

        Parameters
        ----------
        weights
            The weights μ.
        """
        weights = np.asarray(weights, float)
        require_size(self, weights.shape[-1])
        return entropy_gradient(self, weights)

    def conjugate(self, dual: ArrayLike) -> Floats:
        """The conjugate Φ*(v): the largest Σ μ_i v_i − Φ(μ) over all weights μ.

        Parameters
        ----------
        dual
            The vector v. In a market it is the shares sold over the liquidity.
        """
        return self._solve(dual)[0]

    def conjugate_gradient(self, dual: ArrayLike) -> Floats:
        """The weights, or prices, ∇Φ*(v) at which `conjugate` finds its maximum.

        Parameters
        ----------
        dual
            The vector v. A coordinate of minus infinity gets weight 0.
        """
        return self._solve(dual)[1]

    def divergence(self, weights: ArrayLike, reference: ArrayLike) -> Floats:
        """The Bregman divergence D(μ, π): how far Φ(μ) lies above Φ's tangent at π.

        Parameters
        ----------
        weights
            The weights μ.
        reference
            The weights π, such as a prior.
        """
        weights, reference = np.asarray(weights, float), np.asarray(reference, float)
        rise = _pair(weights - reference, self.gradient(reference))
        return value_or_limit(self.value, weights) - value_or_limit(self.value, reference) - rise

    def proper_loss(self, weights: ArrayLike) -> Floats:
        """The loss of the paper's Lemma 3 on each outcome, Φ*(∇Φ(μ)) − ∇Φ(μ).

        Parameters
        ----------
        weights
            The forecast μ.
        """
        weights = np.asarray(weights, float)
        slope = self.gradient(weights)
        level = _pair(weights, slope) - value_or_limit(self.value, weights)
        return np.expand_dims(level, -1) - slope

    def mixability(self, experts: int) -> float:
        """The largest rate η at which log loss is (Φ/η)-mixable, or 0 if there is none.

        The answer is an `Estimate` unless a subclass replaces this method.

        Parameters
        ----------
        experts
            The number of experts.
        """
        _require_shapes(self, experts)
        return Estimate(entropy_mixability(self, experts))

    def bind(self, size: int) -> Potential:
        """The conjugate Φ* as kernels call it. Replace this to supply a compiled one.

        Parameters
        ----------
        size
            The number of experts or outcomes.
        """
        return entropy_potential(self, size)

    def supplies(self, method: str) -> bool:
        """Whether this entropy has its own version of a method, and not the derived one.

        Parameters
        ----------
        method
            The method's name.
        """
        return getattr(type(self), method) is not getattr(Entropy, method)

    def value_only(self) -> "Entropy":
        """This entropy without its closed forms, so that everything is derived from `value`."""
        return _ValueOnly(self)

    def corners(self, size: int) -> Floats:
        """For each coordinate θ, Φ(δ_θ), where δ_θ puts all the weight on θ.

        Parameters
        ----------
        size
            The number of experts or outcomes.
        """
        require_size(self, size)
        if self.supplies("term"):
            empty, full = (value_or_limit(self.term, np.full(size, end)) for end in (0.0, 1.0))
            if np.isfinite(empty).all():
                return np.asarray(empty.sum() - empty + full)
        rows = max(_BLOCK // size, 1)
        blocks = (np.eye(min(rows, size - first), size, first) for first in range(0, size, rows))
        return np.concatenate([value_or_limit(self.value, block) for block in blocks])

    def corner_divergences(self, reference: Floats) -> Floats:
        """For each θ, D(δ_θ, π): the regret bound, and a maker's worst case, at unit rate.

        Parameters
        ----------
        reference
            The prior, or the opening prices, π.
        """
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

    @property
    def fixed_size(self) -> int | None:
        return self.entropy.fixed_size

    def value(self, weights: Floats) -> Floats:
        return self.entropy.value(weights)


def potential_of(entropy: Entropy, size: int) -> Potential:
    """`entropy.bind`, once the entropy has been seen to answer in the right shapes."""
    _require_shapes(entropy, size)
    return checked_potential(entropy.bind(size), size, entropy)


def require_size(entropy: Entropy, size: int) -> None:
    """Refuse any size but an entropy's own, which NumPy might otherwise broadcast."""
    if (fixed := entropy.fixed_size) in (None, size):
        return
    if isinstance(error := _error_at(entropy, size), MarketmixError):  # it has words of its own
        raise error
    raise MarketmixError(
        f"The entropy {entropy} is for exactly {fixed} experts or outcomes, not {size}."
    )


@remembered
def _only_size(entropy: Entropy) -> int | None:
    if not (_error_at(entropy, 2) or _error_at(entropy, 3)):
        return None
    given = [getattr(entropy, field.name, None) for field in parameters(type(entropy))]
    lengths = {len(each) for each in given if isinstance(each, list | tuple | np.ndarray)}
    sizes = {*range(2, _LARGEST_SIZE_TRIED + 1), *lengths} - {0, 1}
    taken = list(itertools.islice((size for size in sizes if not _error_at(entropy, size)), 2))
    return taken[0] if len(taken) == 1 else None


def _error_at(entropy: Entropy, size: int) -> Exception | None:
    try:
        with np.errstate(all="ignore"):
            entropy.value(np.full(size, 1 / size))
    except (ValueError, IndexError, AssertionError) as error:
        return error
    return None


@remembered
def _require_shapes(entropy: Entropy, size: int) -> None:
    require_size(entropy, size)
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
