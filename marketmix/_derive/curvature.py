"""Mixability constants, as the worst ratio of a formula's curvature to Shannon's.

An entropy must curve at least η times as much as Shannon's everywhere on the simplex, and a
proper loss's entropy at most 1/η times as much.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._derive.formula import (
    Formula,
    Function,
    ignore_float_errors,
    limit,
    normalised,
    scattered,
)
from marketmix._derive.separable import term_of

# Estimates are lowered by this share, which exceeds the error of the search and the differences.
SAFETY = 1e-4
# The step in ln μ that measures curvature, for exact slopes and for differences.
_PROBE = {True: 1e-4, False: 1e-2}
# Up to this size every weight is searched on its own; beyond it they move in groups.
_MOST_FREE = 12
# Of a formula that tells its coordinates apart, this many are tried as the worst pair.
_MOST_SCREENED = 64
# A rate below this share of the rate at the centre is rounding.
_NEGLIGIBLE = 1e-7
# A rate that loses this share over the last third of the way to the boundary is going to 0.
_STILL_FALLING = 0.1
# A mass below this is taken to be on its way to the boundary.
_TINY = 1e-4


class LocalRate(NamedTuple):
    """The rate that is safe at a point, and the relative change of weights that limits it."""

    rate: float
    weights: Floats
    direction: Floats


class Curvature:
    """A formula on the points where each of `groups` shares its mass equally."""

    def __init__(self, formula: Formula, groups: Integers, is_loss: bool) -> None:
        self.whole, self.groups, self.is_loss = formula, groups, is_loss
        self.counts = np.bincount(groups)
        gradient = formula.closed_gradient and partial(self._gradient, formula.closed_gradient)
        is_long_sum = formula.size > _MOST_FREE and term_of(formula)
        value = self._sum_of_terms if is_long_sum else self._value
        self.formula = Formula(formula.title, len(self.counts), value, gradient)
        # Each member stays where slopes can be measured, unless the group could then not be tiny.
        depth = self.formula.depth
        self.least = 2 * np.minimum(depth * self.counts, max(depth, _TINY / 100))

    def _spread(self, masses: Array) -> Array:
        return (masses / self.counts)[..., self.groups]

    def _value(self, masses: Array) -> Array:
        return self.whole.function(self._spread(masses))  # type: ignore[no-any-return]

    def _sum_of_terms(self, masses: Array) -> Array:
        terms = self.whole.function((masses / self.counts).reshape(-1, 1)).reshape(masses.shape)
        return (terms * self.counts).sum(-1)  # type: ignore[no-any-return]

    def _gradient(self, gradient: Function, masses: Floats) -> Floats:
        slopes = np.asarray(gradient(self._spread(masses)))
        means = [slopes[:, self.groups == group].mean(-1) for group in range(len(self.counts))]
        return np.stack(means, -1)

    def masses(self, logits: Floats) -> Floats:
        """The point with these log-masses, kept to where slopes can be measured."""
        return normalised(np.maximum(np.exp(logits - logits.max()), self.least))

    @ignore_float_errors
    def at(self, logits: Floats) -> LocalRate:
        """The safe rate at a point, which is NaN where the formula cannot be measured."""
        masses = self.masses(logits)
        order = np.argsort(-masses)
        own, shannon = self._hessians(masses, order)
        direction = np.zeros(len(masses))
        if not np.isfinite(own).all():
            return LocalRate(np.nan, self._spread(masses), direction[self.groups])
        # Entries span hundreds of powers of ten, so only a largest eigenvalue keeps its digits.
        over, under = (own, shannon) if self.is_loss else (shannon, own)
        unit = np.abs(under.diagonal()) ** -0.5
        try:
            root = np.linalg.inv(np.linalg.cholesky(under * unit * unit[:, None])) * unit
            values, vectors = np.linalg.eigh(root @ over @ root.T)
            ratio, vector = values[-1], vectors[:, -1] @ root
        except np.linalg.LinAlgError:  # flat in some direction
            ratio, vector = np.inf, np.eye(len(own))[own.diagonal().argmin()]
        direction[order[1:]] = vector / np.sqrt(masses[order[1:]])
        direction[order[0]] = -direction @ masses / masses[order[0]]
        direction = np.nan_to_num(direction / np.abs(direction).max())
        ratio = np.inf if np.isnan(ratio) else max(ratio, 0.0)
        rate = np.divide(1, ratio)
        return LocalRate(float(rate), self._spread(masses), direction[self.groups])

    def _hessians(self, masses: Floats, order: Integers) -> tuple[Floats, Floats]:
        """The formula's and Shannon's, along √μ_i (δ_i − δ_heaviest) for each lighter i."""
        heaviest, others = order[0], order[1:]
        probe, corners = _PROBE[self.formula.is_exact], np.eye(len(masses))
        moves = probe * masses[others, None] * (corners[others] - corners[heaviest])
        ahead, behind = np.split(
            self.formula.slopes(np.vstack([masses + moves, masses - moves])), 2
        )
        change = (ahead - behind) / (2 * probe)
        roots = np.sqrt(masses[others])
        # Of two mirrored entries, the one measured by moving the heavier weight is the sharper.
        upper = np.triu((change[:, others] - change[:, [heaviest]]) * roots / roots[:, None])
        shannon = np.eye(len(others)) + np.outer(roots, roots) / masses[heaviest]
        return upper + np.triu(upper, 1).T, shannon

    def rate(self, logits: Floats) -> float:
        rate = self.at(logits).rate
        return np.inf if np.isnan(rate) else rate

    def starts(self) -> list[Floats]:
        """The centre, the corners and the edges at several depths, and some points between."""
        size = len(self.counts)
        corners = np.eye(size)
        faces = [corners[i] + corners[j] * (i != j) for i in range(size) for j in range(i + 1)]
        starts = [(face - 1) * depth for face in faces for depth in (1.5, 5, 700)]
        return [np.log(self.counts), *starts, *np.log(scattered(size, 4 * size, 1.5))]

    def descend(self, logits: Floats) -> Floats:
        """A local minimum of the rate."""
        from scipy.optimize import minimize

        logits = np.log(self.masses(logits))
        if not 0 < (first := self.rate(logits)) < np.inf:
            return logits
        free = np.eye(len(logits))[np.arange(len(logits)) != logits.argmax()]
        options = {"initial_simplex": np.eye(len(logits), len(free), -1), "xatol": np.inf}
        found = minimize(
            lambda move: min(self.rate(logits + move @ free) / first, 1e9),
            np.zeros(len(free)),
            method="Nelder-Mead",
            options={**options, "fatol": 1e-8, "adaptive": True, "maxfev": 120 * len(free)},
        )
        return np.asarray(logits + found.x @ free)

    def rate_at_boundary(self, logits: Floats) -> float:
        """The rate's limit as the tiny masses go to 0, if it is still falling; else the rate."""
        logits = np.log(self.masses(logits))
        is_tiny, deepest = logits < np.log(_TINY), np.log(self.least)
        rate = self.rate(logits)
        far = [self.rate(np.where(is_tiny, deepest * share, logits)) for share in (1 / 3, 2 / 3, 1)]
        if not far[0] > far[1] > far[2] * (1 + SAFETY / 10):
            return min(rate, far[2])
        end = float(limit(*far))
        is_vanishing = end < far[2] / 2 or far[2] < (1 - _STILL_FALLING) * far[1]
        return 0.0 if is_vanishing else min(rate, end)


class RateMinimum(NamedTuple):
    """The least rate, and where it was found."""

    rate: float
    curvature: Curvature
    logits: Floats

    def approach(self) -> list[LocalRate]:
        """The safe rates on the way from the centre to this point."""
        logits = self.logits - self.logits.max()
        return [self.curvature.at(np.maximum(logits, -depth)) for depth in (1, 3, 6, 10, 15, 22)]


def minimise_rate(formula: Formula, *, is_loss: bool) -> RateMinimum:
    """Search the simplex for the least rate."""
    views = [Curvature(formula, groups, is_loss) for groups in _groupings(formula, is_loss)]
    found = []
    for view in views:
        starts = sorted(view.starts(), key=view.rate)
        logits = view.descend(starts[0])
        found.append(RateMinimum(view.rate_at_boundary(logits), view, logits))
        if formula.size <= _MOST_FREE:
            inside = next(start for start in starts[1:] if np.ptp(start) < 10)
            logits = view.descend(inside)
            found.append(RateMinimum(view.rate_at_boundary(logits), view, logits))
    worst = min(found, key=lambda each: each.rate)
    is_real = _NEGLIGIBLE * views[0].rate(np.log(views[0].counts)) < worst.rate < np.inf
    return worst._replace(rate=worst.rate * (1 - SAFETY) if is_real else 0.0)


def _groupings(formula: Formula, is_loss: bool) -> list[Integers]:
    """Two coordinates alone, and the others in one group, in two, or each alone."""
    size = formula.size
    if size <= 3:
        return [np.arange(size)]
    pair = _worst_pair(formula, is_loss)
    halves = _singled(size, pair)
    halves[np.flatnonzero(halves == 2)[: size // 2 - 1]] = 3
    return [_singled(size, pair), np.arange(size) if size <= _MOST_FREE else halves]


def _singled(size: int, pair: tuple[int, int]) -> Integers:
    groups = np.full(size, 2)
    groups[list(pair)] = 0, 1
    return groups


def _worst_pair(formula: Formula, is_loss: bool) -> tuple[int, int]:
    """The two coordinates between which the rate is least, found one at a time."""
    size = formula.size
    points = scattered(size, 4, 1)
    values = formula.value(points)
    if np.allclose(values, formula.value(np.roll(points, 1, -1)), rtol=1e-12, atol=0):
        return 0, 1
    ranked = np.argsort(formula.slopes(np.full((1, size), 1 / size))[0], kind="stable")
    picks = np.linspace(0, size - 1, min(size, _MOST_SCREENED // 2)).astype(int)
    candidates = {*picks.tolist(), *ranked[picks].tolist()}

    def rate(pair: tuple[int, int]) -> float:
        return Curvature(formula, _singled(size, pair), is_loss).rate(np.array([0, 0, -5.0]))

    pair = 1, 0
    for _ in range(3):
        pair = min(((pair[1], other) for other in candidates - {pair[1]}), key=rate)
    return pair
