"""`Formula`: an author's NumPy function on the simplex, with its derivatives and its limits."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._derive.complex_step import Analytic
from marketmix._derive.reverse_mode import reverse_slopes
from marketmix._derive.roughness import EPSILON, noise_of, step_of

Function = Callable[[Array], Any]

# The least weight given to a formula in place of 0. It leaves room for 1/μ and a complex step.
LEAST_WEIGHT = 1e-280
# A derived price that may be wrong by more than this is refused.
PRICE_TOLERANCE = 8e-7
# A difference of two results may be this many times the noise of one.
_NOISE_MARGIN = 8
# Relative to the weight. The error is its square, so below rounding.
_COMPLEX_STEP = 1e-9
# Sixth-order central differences in ln μ, at the spacing that balances truncation and rounding.
_SPACING = 0.02
_STENCIL = _SPACING * np.array([-3, -2, -1, 1, 2, 3])
_STENCIL_WEIGHTS = np.array([[-1, 9, -45, 45, -9, 1], [0, 5, -40, 40, -5, 0]]) / (60 * _SPACING)
_SIXTH_DIFFERENCE = np.array([1, -6, 15, 15, -6, 1]) / (60 * _SPACING)
# A stencil across a kink, or past a weight of 1, is narrowed if the weight is heavy enough.
_NARROWER, _HEAVY = (1e-2, 1e-4, 1e-6), 1e-6
# Differences are believed while a weight changes the value by this share of it.
_VISIBLE_CHANGE = 1e-7
# A complex step that disagrees with differences by more than this has lost a term.
_AGREEMENT = 1e-7
# Results that should agree may differ by this share of their size through rounding alone.
RELATIVE_ROUNDING = 1e-9
# From this size on, work that grows as its square outweighs Python's overhead.
LARGE_SIZE = 24
# A formula is given this many numbers at a time, which bounds memory and stays in cache.
_BLOCK = 200_000

# Formulas are tried at the edge of their domain on purpose, and their results are checked.
ignore_float_errors = np.errstate(all="ignore")


def scattered(size: int, count: int, spread: float, seed: int = 0) -> Floats:
    """Repeatable points of the simplex, whose log-weights have this standard deviation."""
    return normalised(np.exp(spread * np.random.default_rng(seed).normal(size=(count, size))))


def normalised(weights: Floats) -> Floats:
    """Each row over its sum."""
    return np.asarray(weights / weights.sum(-1, keepdims=True))


@ignore_float_errors
def value_or_limit(function: Function, weights: Floats) -> Floats:
    """A function's value, or its limit where a zero weight makes it NaN, as in 0 · ln 0."""
    values = np.asarray(function(weights), float)
    if np.isnan(values).any():
        nearby = function(
            np.where(weights == 0, LEAST_WEIGHT, np.where(weights == 1, 1 - 1e-16, weights))
        )
        values = np.where(np.isnan(values), nearby, values)
    return values[()]


class Formula:
    """A function of `size` weights. Slopes come from `gradient`, a complex step or differences.

    `term`, if given, returns the function's summands, each of which depends on one weight.
    """

    def __init__(
        self,
        title: str,
        size: int,
        function: Function,
        gradient: Function | None = None,
        term: Function | None = None,
    ) -> None:
        self.title, self.size, self.function = title, size, function
        self.closed_gradient, self.term = gradient, term

    def value(self, weights: Floats) -> Floats:
        return value_or_limit(self.function, weights)

    @ignore_float_errors
    def slopes(self, weights: Floats) -> Floats:
        """The partial derivatives at each row of positive weights."""
        if self.closed_gradient:
            return np.array(self.closed_gradient(weights), float, order="C").reshape(weights.shape)
        if self.term and self.is_exact and self.depth == LEAST_WEIGHT:
            return _imaginary(self.term, weights * complex(1, _COMPLEX_STEP), weights)
        if self._is_reversible:
            slopes = reverse_slopes(self.function, weights)
            if slopes is not None and not (np.isnan(slopes) & (weights > 0)).any():
                return slopes
        rows, columns = np.divmod(np.arange(weights.size), self.size)
        return self.partials(weights, rows, columns, weights.ravel()).reshape(weights.shape)

    def partials(self, weights: Floats, rows: Integers, columns: Integers, at: Floats) -> Floats:
        """The slope along each `columns[n]` in `rows[n]`, with that weight set to `at[n]`."""
        block = max(_BLOCK // self.size, 1)
        if len(rows) > block:
            parts = (slice(first, first + block) for first in range(0, len(rows), block))
            return np.concatenate(
                [self.partials(weights, rows[p], columns[p], at[p]) for p in parts]
            )
        if self.closed_gradient:
            slopes = self.slopes(_replaced(weights[rows], columns, at))
            return np.asarray(slopes[np.arange(len(rows)), columns])
        if self.depth == LEAST_WEIGHT:
            return self._measure(weights[rows], columns, at)
        return self._extrapolate(weights[rows], columns, at)

    @ignore_float_errors
    def gradient(self, weights: Floats) -> Floats:
        """The slopes over the last axis. At a zero weight it is their limit, perhaps −∞."""
        points = weights.reshape(-1, self.size)
        lifted = np.maximum(points, LEAST_WEIGHT)
        slopes = self.slopes(np.where(points > 0, lifted, self.zero))
        rows, columns = np.nonzero(points == 0)
        if len(rows):
            first, second, third = (
                self.partials(lifted, rows, columns, np.full(len(rows), LEAST_WEIGHT**depth))
                for depth in (1 / 3, 2 / 3, 1)
            )
            is_settled = np.abs(third - second) <= _AGREEMENT * np.abs(second)
            slopes[rows, columns] = np.where(is_settled, third, limit(first, second, third))
        return slopes.reshape(weights.shape)

    def rounding(self, size: Any) -> Any:
        """How far values of this size can differ through rounding alone."""
        return _NOISE_MARGIN * (self.noise + EPSILON * size)

    def slope_rounding(self, weights: Floats, rounding: Any, size: Any) -> Floats:
        """The same for slopes of this size, given the values' `rounding`."""
        if self.is_exact:
            return np.asarray(_NOISE_MARGIN * (self.slope_noise + EPSILON * size))
        return np.asarray(rounding / (_SPACING * np.maximum(weights, self.depth)))

    @cached_property
    @ignore_float_errors
    def noise(self) -> float:
        """The standard deviation of the values' rounding errors."""
        return max(noise_of(self.value, self.samples), step_of(self.value, self.samples))

    @cached_property
    def slope_noise(self) -> float:
        return noise_of(self.slopes, self.samples)

    @property
    def samples(self) -> Floats:
        """Points just short of the simplex, which for a single weight are spread from 0 to 1."""
        shares = np.random.default_rng(1).uniform(0.01 if self.size == 1 else 0.9, 0.99, (24, 1))
        return np.asarray(scattered(self.size, 24, 1) * shares)

    @cached_property
    @ignore_float_errors
    def is_exact(self) -> bool:
        """Whether slopes are good to rounding: they are given, or a complex step proves right."""
        if self.closed_gradient:
            return True
        # Every weight moves at once, so a term that is lost along any of them shows.
        points = self.samples
        direction = np.random.default_rng(0).uniform(-1, 1, points.shape)
        try:
            with warnings.catch_warnings(action="error", category=np.exceptions.ComplexWarning):
                claimed = self._complex_rises(points, direction)
        except Exception:  # the author never promised that complex numbers would work
            return False
        share = _NARROWER[0]
        values = np.array([self.value(points * np.exp(at * share * direction)) for at in _STENCIL])
        measured = _STENCIL_WEIGHTS[0] @ (values - values[0]) / share
        allowed = _AGREEMENT * np.abs(measured).max() + RELATIVE_ROUNDING * np.abs(values).max()
        # A few stencils may straddle a kink.
        return bool(np.mean(np.abs(claimed - measured) <= allowed) >= 0.8)

    @cached_property
    @ignore_float_errors
    def _is_reversible(self) -> bool:
        """Whether reverse differentiation is worth using, and agrees with the complex step."""
        if self.size < LARGE_SIZE or not self.is_exact or self.depth > LEAST_WEIGHT:
            return False
        points = self.samples
        direction = np.random.default_rng(0).uniform(-1, 1, points.shape)
        if (slopes := reverse_slopes(self.function, points)) is None:
            return False
        rises = slopes * points * direction
        errors = np.abs(rises.sum(-1) - self._complex_rises(points, direction))
        return bool((errors <= RELATIVE_ROUNDING * np.abs(rises).sum(-1)).all())

    def _complex_rises(self, points: Floats, direction: Floats) -> Floats:
        stepped = points * (1 + 1j * _COMPLEX_STEP * direction)
        return _imaginary(self.function, stepped, np.ones(len(points)))

    @cached_property
    @ignore_float_errors
    def zero(self) -> float:
        """What stands for a zero weight: 0 itself, if the other weights' slopes survive it."""
        edge = np.full((1, self.size), 1 / max(self.size - 1, 1))
        edge[0, 0] = 0
        last = np.array([self.size - 1])
        slope = self.partials(edge, np.array([0]), last, edge[0, last])
        return 0.0 if np.isfinite(slope).all() else LEAST_WEIGHT

    @cached_property
    @ignore_float_errors
    def depth(self) -> float:
        """The least weight at which slopes are measured; below it they are extrapolated.

        Differences drown in rounding, and a formula that clips its weights stops being convex.
        """
        if self.closed_gradient:
            return LEAST_WEIGHT
        ladder = np.append(10.0 ** -np.arange(5, 280), LEAST_WEIGHT)
        points, first = np.full((len(ladder), self.size), 1 / self.size), np.zeros(len(ladder), int)
        if self.is_exact:
            slopes = self._complex_step(points, first, ladder)
            is_sound = np.append(np.diff(slopes) <= _AGREEMENT * (1 + np.abs(slopes[1:])), True)
        else:
            low, high = (
                self.value(_replaced(points, first, at)) for at in (ladder / 9, ladder / 3)
            )
            is_sound = np.abs(high - low) > np.maximum(_VISIBLE_CHANGE * np.abs(low), LEAST_WEIGHT)
        return float(ladder[max(int(is_sound.cumprod().sum()) - 1, 0)])

    def _measure(self, points: Floats, columns: Integers, at: Floats) -> Floats:
        if self.is_exact:
            return self._complex_step(points, columns, at)
        slopes, is_smooth = self._differences(points, columns, at)
        for share in _NARROWER:
            if (is_rough := ~is_smooth & (at > _HEAVY)).any():
                inside = np.minimum(at[is_rough], 1 - 4 * _SPACING * _NARROWER[-1])
                narrow = self._differences(points[is_rough], columns[is_rough], inside, share)
                slopes[is_rough], is_smooth[is_rough] = narrow
        return slopes

    def _complex_step(self, points: Floats, columns: Integers, at: Floats) -> Floats:
        stepped = _replaced(points, columns, at * complex(1, _COMPLEX_STEP))
        return _imaginary(self.function, stepped, at)

    def _differences(
        self, points: Floats, columns: Integers, at: Floats, share: float = 1
    ) -> tuple[Floats, Array]:
        """Slopes, and whether a rule of lower order confirms each."""
        stencil = (at * np.exp(offset * share) for offset in _STENCIL)
        values = np.array([self.value(_replaced(points, columns, each)) for each in stencil])
        fine, coarse = _STENCIL_WEIGHTS @ (values - values[0]) / (at * share)
        misfit = np.abs(fine - coarse)
        if self.size == 1:  # those rules agree at a kink's very centre, where a table needs to know
            about = values - self.value(_replaced(points, columns, at))
            misfit = np.maximum(misfit, np.abs(_SIXTH_DIFFERENCE @ about) / (at * share))
        rounding = self.rounding(np.abs(values[0])) / (_SPACING * at * share)
        return fine, misfit <= share * _AGREEMENT * (1 + np.abs(fine)) + rounding

    def _extrapolate(self, points: Floats, columns: Integers, at: Floats) -> Floats:
        """Slopes, continued below `depth` as a power of the weight."""
        slopes = self._measure(points, columns, np.maximum(at, self.depth))
        if (is_deep := at < self.depth).any():
            points, columns, near = points[is_deep], columns[is_deep], slopes[is_deep]
            middle, far = (
                self._measure(points, columns, np.full(len(near), self.depth * factor))
                for factor in (4, 16)
            )
            ratio = (far - middle) / (middle - near)
            rate = np.log(np.where(ratio > 0, np.clip(ratio, 1 / 4, 16), 4)) + 1e-300
            rungs = np.log(at[is_deep] / self.depth) / np.log(4)
            slopes[is_deep] = near + (middle - near) * np.expm1(rate * rungs) / np.expm1(rate)
        return slopes


@ignore_float_errors
def limit(first: Any, second: Any, third: Any) -> Any:
    """Where a sequence with geometric differences ends (Aitken); infinite if they do not shrink."""
    change = third - second
    ratio = np.divide(change, second - first)
    return np.where(ratio < 1 - 1e-3, third + change * ratio / (1 - ratio), change * np.inf)


def _replaced(points: Floats, columns: Integers, entries: Array) -> Array:
    copy = points.astype(entries.dtype)
    copy[np.arange(len(copy)), columns] = entries
    return copy


def _imaginary(function: Function, stepped: Array, at: Floats) -> Floats:
    return np.asarray(np.asarray(function(stepped.view(Analytic))).imag / (at * _COMPLEX_STEP))
