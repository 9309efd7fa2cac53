"""Weighted order statistics, found without sorting."""

import math

import numpy as np

from marketmix._arrays import Vector
from marketmix._compiled import Struct, kernel, window
from marketmix._compiled.intrinsics import larger
from marketmix._convex.vectors import total_of

# Masses that differ by this share of the total are equal but for rounding.
MASS_ROUNDING = 1e-12
# Up to this many values, comparing every pair is quicker than narrowing them down.
_FEW = 48
_SAMPLE = 11


class Selector(Struct):
    """Room to work on up to `size` values."""

    values: Vector
    weights: Vector
    sample: Vector
    ones: Vector
    masses: Vector

    def __init__(self, size: int) -> None:
        self.values, self.weights = np.zeros((2, size))
        self.sample, self.ones = np.ones((2, _SAMPLE))
        self.masses = np.zeros(_FEW)


@kernel
def median_of(room: Selector, values: Vector, weights: Vector) -> float:
    """The weighted median, or the midpoint if two values qualify."""
    total = total_of(weights)
    low = _value_at(room, values, weights, total * (0.5 - MASS_ROUNDING))
    if _masses(values, weights, low)[1] >= total * (0.5 + MASS_ROUNDING):
        return low
    nearest = -math.inf
    for index in range(len(values)):
        is_above = (values[index] > low) & (weights[index] > 0)
        nearest = larger(nearest, -values[index] if is_above else -math.inf)
    return (low - nearest) / 2 if nearest > -math.inf else low


@kernel
def trimmed_mean_of(room: Selector, values: Vector, weights: Vector, share: float) -> float:
    """The weighted mean, less this share of the weight at each end."""
    total = total_of(weights)
    low = _value_at(room, values, weights, total * (share + MASS_ROUNDING))
    high = _value_at(room, values, weights, total * (1 - share - MASS_ROUNDING))
    excess = _clipped_excess(values, weights, low, high) - share * total * (high - low)
    return min(low + max(excess, 0.0) / (total * (1 - 2 * share)), high)


@kernel
def _value_at(room: Selector, values: Vector, weights: Vector, mass: float) -> float:
    """The least value that has this much weight at or below it: Hoare's selection."""
    kept_values, kept_weights = room.values, room.weights
    while len(values) > _FEW:
        for turn in range(_SAMPLE):
            room.sample[turn] = values[(2 * turn + 1) * len(values) // (2 * _SAMPLE)]
        # A pivot a little nearer the middle than the answer leaves it in the smaller part.
        share = mass / total_of(weights)
        pivot = _among_few(room, room.sample, room.ones, _SAMPLE * (0.1 + 0.8 * share))
        below, up_to = _masses(values, weights, pivot)
        if below < mass <= up_to:
            return pivot
        side, count = -1.0 if mass <= below else 1.0, 0
        for index in range(len(values)):
            value = kept_values[count] = values[index]
            kept_weights[count] = weights[index]
            count += side * value > side * pivot
        if not count:  # by rounding, the mass is more than the total
            return pivot
        values, weights = window(kept_values, 0, count), window(kept_weights, 0, count)
        mass -= up_to if side > 0 else 0.0
    return _among_few(room, values, weights, mass)


@kernel
def _among_few(room: Selector, values: Vector, weights: Vector, mass: float) -> float:
    masses = window(room.masses, 0, len(values))
    for index in range(len(masses)):
        masses[index] = 0.0
    for other in range(len(values)):
        value, weight = values[other], weights[other]
        for index in range(len(masses)):
            masses[index] += weight if value <= values[index] else 0.0
    least = top = -math.inf
    for index in range(len(masses)):
        least = larger(least, -values[index] if masses[index] >= mass else -math.inf)
        top = larger(top, values[index])
    return min(-least, top)


@kernel(reorder=True)
def _masses(values: Vector, weights: Vector, limit: float) -> tuple[float, float]:
    """The weight below a limit, and the weight up to and including it."""
    below = up_to = 0.0
    for index in range(len(values)):
        below += weights[index] * (values[index] < limit)
        up_to += weights[index] * (values[index] <= limit)
    return below, up_to


@kernel(reorder=True)
def _clipped_excess(values: Vector, weights: Vector, low: float, high: float) -> float:
    excess = 0.0
    for index in range(len(values)):
        excess += weights[index] * (min(max(values[index], low), high) - low)
    return excess
