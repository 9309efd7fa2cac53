"""Weighted order statistics, found without sorting."""

import math

import numpy as np

from marketmix._arrays import Vector
from marketmix._compiled import kernel, window
from marketmix._convex.vectors import total_of

# Masses that differ by this share of the total are equal but for rounding.
MASS_ROUNDING = 1e-12
# Up to this many values, comparing every pair is quicker than partitioning them.
_FEW = 16


@kernel
def value_at(values: Vector, weights: Vector, mass: float) -> float:
    """The least value that has this much weight at or below it. Both arrays are reordered."""
    start, count = 0, len(values)
    while count > _FEW:
        part, shares = window(values, start, count), window(weights, start, count)
        first, middle, last = part[count // 4], part[count // 2], part[count - count // 4]
        pivot = max(min(first, middle), min(max(first, middle), last))
        below, below_mass = _partition(part, shares, pivot)
        if below and below_mass >= mass:
            count = below
        elif below:
            start, count, mass = start + below, count - below, mass - below_mass
        else:  # the pivot is the least value, so set its ties aside
            ties, tied_mass = _partition(part, shares, np.nextafter(pivot, math.inf))
            if tied_mass >= mass or ties == count:
                return float(pivot)
            start, count, mass = start + ties, count - ties, mass - tied_mass
    part, shares = window(values, start, count), window(weights, start, count)
    found, top = math.inf, -math.inf
    for value in part:
        is_enough = _mass_up_to(part, shares, value) >= mass
        found, top = min(found, value if is_enough else math.inf), max(top, value)
    return min(found, top)


@kernel
def median_of(values: Vector, weights: Vector) -> float:
    """The weighted median, or the midpoint if two values qualify. Both arrays are reordered."""
    total = total_of(weights)
    low = value_at(values, weights, total * (0.5 - MASS_ROUNDING))
    if _mass_up_to(values, weights, low) >= total * (0.5 + MASS_ROUNDING):
        return low
    high = math.inf
    for index in range(len(values)):
        high = min(high, values[index] if values[index] > low and weights[index] else math.inf)
    return (low + high) / 2 if high < math.inf else low


@kernel
def trimmed_mean_of(values: Vector, weights: Vector, share: float) -> float:
    """The weighted mean, less this share of the weight at each end. Both arrays are reordered."""
    total = total_of(weights)
    low = value_at(values, weights, total * (share + MASS_ROUNDING))
    high = value_at(values, weights, total * (1 - share - MASS_ROUNDING))
    excess = -share * total * (high - low)
    for index in range(len(values)):
        excess += weights[index] * (min(max(values[index], low), high) - low)
    return min(low + max(excess, 0.0) / (total * (1 - 2 * share)), high)


@kernel(reorder=True)
def _mass_up_to(values: Vector, weights: Vector, limit: float) -> float:
    mass = 0.0
    for index in range(len(values)):
        mass += weights[index] * (values[index] <= limit)
    return mass


@kernel(inline=True)
def _partition(values: Vector, weights: Vector, pivot: float) -> tuple[int, float]:
    """Move the values below the pivot to the front, without a branch; their count and weight."""
    below = 0
    for index in range(len(values)):
        value, weight = values[index], weights[index]
        values[index], weights[index] = values[below], weights[below]
        values[below], weights[below] = value, weight
        below += value < pivot
    return below, total_of(window(weights, 0, below))
