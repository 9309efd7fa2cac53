"""The conjugate of a sum Σ f(μ_i), from one table and a compiled search.

Prices solve f′(μ_i) = v_i − λ, and λ makes them sum to 1.
"""

import math

import numpy as np

from marketmix._arrays import Floats, Integers, Vector
from marketmix._compiled import kernel
from marketmix._convex.potential import Potential
from marketmix._convex.roots import MOST_STEPS, next_guess
from marketmix._convex.vectors import largest, mean_gap
from marketmix._derive.formula import (
    LEAST_WEIGHT,
    PRICE_TOLERANCE,
    Formula,
    ignore_float_errors,
    scattered,
)
from marketmix._derive.roughness import EPSILON
from marketmix._derive.table import (
    Refusal,
    Table,
    conjugate_at,
    error_at,
    locate,
    refusal_for,
    uncertainty,
    weight_at,
)

# The formula and its supposed term must agree this well, relative to their size.
_SEPARABLE = 1e-12
# They are compared at about this many numbers in each kind of sample, and at this many corners.
_SAMPLE_NUMBERS, _MOST_CORNERS = 1024, 256
# The last correction to the prices is linear, so its error is the square of this.
_SUM_TOLERANCE = 1e-13


@ignore_float_errors
def term_of(formula: Formula) -> Formula | None:
    """The f for which the formula is Σ f(μ_i) plus a constant: itself, given a single weight."""
    single = Formula(formula.title, 1, formula.function, formula.closed_gradient)
    points = _test_points(formula.size)
    try:
        terms = single.value(points.reshape(-1, 1)).reshape(points.shape)
        mismatches = [(formula.value(points) - terms.sum(-1), np.abs(terms).sum(-1).max())]
        if formula.closed_gradient:
            slopes = formula.slopes(points[:8])
            rest = slopes - single.slopes(points[:8].reshape(-1, 1)).reshape(slopes.shape)
            mismatches.append((rest, np.abs(slopes).max()))
    except Exception:  # a formula may insist on its own number of weights
        return None
    fits = all(np.ptp(rest, axis=-1).max() <= _SEPARABLE * scale for rest, scale in mismatches)
    return single if fits else None


def _test_points(size: int) -> Floats:
    """Scattered points, the centre and the corners: a hinge that acts at all acts at a corner."""
    count = max(_SAMPLE_NUMBERS // size, 8)
    corners = np.linspace(0, size - 1, min(size, _MOST_CORNERS)).astype(int)[:, None]
    near_corners = (np.arange(size) == corners) * (1 - PRICE_TOLERANCE) + PRICE_TOLERANCE / size
    samples = (scattered(size, count, spread) for spread in (0.5, 3, 12))
    return np.vstack([*samples, np.full(size, 1 / size), near_corners])


@ignore_float_errors
def tilt_of(term: Formula) -> float:
    """The constant by which a supplied gradient exceeds the slope of the term's values."""
    if not term.closed_gradient:
        return 0.0
    nodes, shares = np.polynomial.legendre.leggauss(10)
    edges = np.linspace(0.1, 0.9, 18)
    weights = edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2
    means = term.slopes(weights.reshape(-1, 1)).reshape(weights.shape) @ shares / 2
    return float(np.median(means - np.diff(term.value(edges[:, None])) / np.diff(edges)))


class Separable(Potential):
    """Φ* for Φ = Σ f(μ_i) + `constant`."""

    table: Table
    refusal: Refusal
    constant: float
    even_slope: float  # f′ where all weights are equal
    # Workspace.
    pieces: Integers  # where each coordinate last lay, which saves time and changes no result
    responses: Vector  # how fast each price rises with its dual coordinate
    upper_prices: Vector

    def __init__(self, formula: Formula, table: Table, tilt: float) -> None:
        size = formula.size
        uniform = np.full((1, size), 1 / size)
        constant = formula.value(uniform)[0] - size * formula.value(uniform[:, :1])[0] - tilt
        super().__init__(size, table=table, refusal=refusal_for(formula, table), constant=constant)
        self.even_slope = np.interp(1 / size, table.weights, table.slopes)
        self.pieces = np.zeros(size, np.int64)
        self.responses, self.upper_prices = np.zeros((2, size))

    @kernel
    def evaluate(self, point: Vector, prices: Vector) -> float:
        table, top, responses = self.table, largest(point), self.responses
        # The unknown is the slope at the top coordinate, whose price is at most 1.
        low, high = -math.inf, table.slopes[len(table.slopes) - 1]
        guess = min(self.even_slope + mean_gap(point, top), high)
        for step in range(MOST_STEPS):
            total, response = _write_prices(self, point, top, guess, prices)
            if abs(total - 1) <= _SUM_TOLERANCE:
                break
            excess = math.log(total) if total > 0 else -1.0
            better, low, high = next_guess(guess, excess, response / total, low, high, step)
            if better == guess:
                better -= math.copysign(EPSILON * abs(guess) + LEAST_WEIGHT, excess)
            if not low < better < high:
                break
            guess = better
        # Φ* is stationary in λ, so this is right even where the sum jumps past 1.
        level = doubts = 0.0
        for index in range(len(point)):
            level += conjugate_at(table, self.pieces[index], guess + (point[index] - top))
            doubts += table.doubts[self.pieces[index]]
        if abs(total - 1) > _SUM_TOLERANCE:
            doubts += _interpolate_prices(self, point, top, low, high, prices) > PRICE_TOLERANCE
        else:
            for index in range(len(point)):
                share = responses[index] / response if response > 0 else prices[index] / total
                prices[index] = max(prices[index] + (1 - total) * share, 0.0)
        if doubts:
            _verify(self, point, top, guess, prices)
        return float(top + (level - guess - self.constant))


@kernel
def _write_prices(
    potential: Separable, point: Vector, top: float, top_slope: float, prices: Vector
) -> tuple[float, float]:
    """Write the prices for a slope at the top coordinate. Returns their sum and its derivative."""
    table, pieces, responses = potential.table, potential.pieces, potential.responses
    total = response = 0.0
    for index in range(len(point)):
        slope = top_slope + (point[index] - top)
        pieces[index] = locate(table.slopes, slope, pieces[index])
        price, rise = weight_at(table, pieces[index], slope)
        prices[index], responses[index] = price, rise
        total, response = total + price, response + rise
    return total, response


@kernel
def _interpolate_prices(
    potential: Separable, point: Vector, top: float, low: float, high: float, prices: Vector
) -> float:
    """Where the sum jumps past 1 between adjacent slopes, blend their prices. Returns the jump."""
    above = _write_prices(potential, point, top, high, prices)[0]
    upper = potential.upper_prices
    for index in range(len(point)):
        upper[index] = prices[index]
    below = _write_prices(potential, point, top, low, prices)[0]
    for index in range(len(point)):
        prices[index] += (1 - below) / (above - below) * (upper[index] - prices[index])
    return above - below


@kernel
def _verify(
    potential: Separable, point: Vector, top: float, top_slope: float, prices: Vector
) -> None:
    """Refuse prices that the table's errors could move by more than the tolerance.

    The least certain price, with any that tie with it, is whatever the others leave.
    """
    table, loosest, loosest_error, widest = potential.table, top, 0.0, -1.0
    for index in range(len(point)):
        slope = top_slope + (point[index] - top)
        error = error_at(table, prices[index], abs(slope) + abs(top_slope))
        if error == math.inf:
            potential.refusal.raise_at(prices, False)
        least, greatest = uncertainty(table, slope, error)
        if greatest - least > widest:
            loosest, loosest_error, widest = point[index], error, greatest - least
    for index in range(len(point)):
        slope = top_slope + (point[index] - top)
        error = error_at(table, prices[index], abs(slope) + abs(top_slope)) + loosest_error
        least, greatest = uncertainty(table, slope, error)
        if point[index] != loosest and greatest - least > PRICE_TOLERANCE:
            potential.refusal.raise_at(prices, True)
