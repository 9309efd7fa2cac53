"""Checks prices against a formula's values, which no kink or wrong slope can mislead.

At the right prices μ, the objective ⟨μ, v⟩ − Φ(μ) is level on both sides along any line. That is
tried on two lines that move every weight. One more point tries raising the weights that are at 0.
"""

import math

import numpy as np

from marketmix._arrays import Floats, Integers, Matrix, Vector
from marketmix._compiled import Struct, as_rows, kernel, unchecked
from marketmix._convex.vectors import total_of
from marketmix._derive.faults import roughness_error
from marketmix._derive.formula import LEAST_WEIGHT, PRICE_TOLERANCE, Formula, ignore_float_errors
from marketmix._derive.newton import SlopeProfile
from marketmix._derive.roughness import EPSILON

_LINES = 2
_OFFSETS = (1.0, 2.0, -1.0, -2.0)
# The prices themselves, then the points on each line, then the one with its zeros raised.
_POINTS = 2 + _LINES * len(_OFFSETS)
# A stencil that fails is narrowed by this, in case it only met a jump in the curvature.
_NARROWING = 30
# A weight moves at most this many times faster than in proportion to itself.
_MOST_RELATIVE_SPEED = 100
# The spacing of a formula that is nearly all noise, at which no weight can yet fall below 0.
_WIDEST_SPACING = 1e-3
# A line shows only part of an error, so it is allowed this share of the tolerance.
_SHARE_SEEN = 0.2


class Verifier(Struct):
    """One caller's stencils around the prices of a formula."""

    formula: Formula
    powers: Vector  # as in `Stepper`
    spacing: float
    headings: Matrix  # for each line, the speed of the lightest weight, of the next, and so on
    rounding: float  # of a value near 0
    relative_rounding: float
    slope_size: float  # what turns the rounding of a weight into that of the value

    def __init__(self, formula: Formula, shape: SlopeProfile) -> None:
        rounding, random = formula.rounding(0.0), np.random.default_rng(0)
        super().__init__(formula=formula, powers=shape.powers, rounding=rounding)
        self.relative_rounding = formula.rounding(1.0) - rounding
        self.slope_size = np.abs(shape.centre).mean() + shape.scale
        # This balances rounding against the error of a second-order rule.
        self.spacing = min(math.cbrt(EPSILON + rounding / shape.scale), _WIDEST_SPACING)
        # Neighbours in rank move apart, since a kink such as max(μ) lies where weights tie.
        ranks = np.arange(formula.size)
        signs = (-1.0) ** np.array([ranks, (ranks + 1) // 2])
        self.headings = signs * random.uniform(0.5, 1, signs.shape)

    @ignore_float_errors
    def levels(self, prices: Floats, duals: Floats) -> Floats:
        """Φ* at each row of `duals`, if these are its prices."""
        levels, curvatures = np.empty(len(prices)), np.full((len(prices), _LINES), math.inf)
        points, order = np.empty((len(prices), _POINTS * prices.shape[1])), prices.argsort().ravel()
        stencils = points.reshape(-1, prices.shape[1])
        for spacing in (self.spacing, self.spacing / _NARROWING):
            unchecked(_write_stencils)(self, prices, duals, order, spacing, points)
            values = self.formula.value(stencils)
            if values.max() == math.inf:  # Φ is infinite at a weight of 0, as Burg's entropy is
                values = self.formula.value(np.maximum(stencils, LEAST_WEIGHT))
            values = np.ascontiguousarray(values).reshape(-1, _POINTS)
            row = unchecked(_first_failure)(
                self, points, values, duals, spacing, curvatures, levels
            )
            if row < 0:
                return levels
        raise roughness_error(self.formula, prices[row])


@kernel
def _write_stencils(
    verifier: Verifier,
    prices: Matrix,
    duals: Matrix,
    order: Integers,
    spacing: float,
    points: Matrix,
) -> None:
    size = prices.shape[1]
    for row in range(len(prices)):
        weights, stencil = prices[row], as_rows(points[row], _POINTS, size)
        speeds, raised = stencil[0], stencil[_POINTS - 1]
        for line in range(_LINES):
            for rank in range(size):
                index = order[row * size + rank]
                weight, power = weights[index], verifier.powers[index]
                relative_speed = min(weight**-power, _MOST_RELATIVE_SPEED) if power else 1.0
                speeds[index] = verifier.headings[line, rank] * weight * relative_speed
            drift = total_of(speeds)
            for node in range(len(_OFFSETS)):
                moved, step = stencil[1 + line * len(_OFFSETS) + node], _OFFSETS[node] * spacing
                for index in range(size):
                    moved[index] = weights[index] + step * (speeds[index] - drift * weights[index])
        total = 1.0  # summing the weights instead would scale them all by its rounding
        for index in range(size):
            is_zero = weights[index] < PRICE_TOLERANCE and duals[row, index] > -math.inf
            stencil[0, index] = weights[index]
            raised[index] = weights[index] + 2 * PRICE_TOLERANCE * is_zero
            total += 2 * PRICE_TOLERANCE * is_zero
        for index in range(size):
            raised[index] /= total


@kernel
def _first_failure(
    verifier: Verifier,
    points: Matrix,
    values: Matrix,
    duals: Matrix,
    spacing: float,
    curvatures: Matrix,
    levels: Vector,
) -> int:
    """The first row whose prices are wrong, or −1. A narrowed stencil reuses `curvatures`."""
    failure = -1
    for row in range(len(duals) - 1, -1, -1):
        stencil, dual, value = (
            as_rows(points[row], _POINTS, duals.shape[1]),
            duals[row],
            values[row],
        )
        paired = 0.0
        for index in range(len(dual)):
            paired += stencil[0, index] * dual[index] if stencil[0, index] > 0 else 0.0
        levels[row] = paired - value[0]
        size = abs(value[0]) + abs(paired) + verifier.slope_size
        rounding = verifier.rounding + verifier.relative_rounding * size
        is_right = not _gain(stencil, value, dual, _POINTS - 1)[0] > rounding
        for line in range(_LINES):
            residual, curvature, distance = 0.0, math.inf, 0.0
            for near in range(1 + line * len(_OFFSETS), 1 + (line + 1) * len(_OFFSETS), 2):
                first, distance = _gain(stencil, value, dual, near)
                second = _gain(stencil, value, dual, near + 1)[0]
                residual = max(abs(2 * first - second / 2), residual)
                curvature = min(curvature, max(2 * first - second, 0.0) / spacing**2)
            if curvatures[row, line] == math.inf:
                curvatures[row, line] = curvature
            # The line's best point lies residual/bend stencil steps away, each `distance` long.
            bend = curvatures[row, line] * spacing**2
            is_right &= (residual - rounding) * distance <= _SHARE_SEEN * PRICE_TOLERANCE * bend
        failure = failure if is_right else row
    return failure


@kernel
def _gain(stencil: Matrix, values: Vector, dual: Vector, node: int) -> tuple[float, float]:
    """How much higher the objective is at a node than at the prices, and how far away that is."""
    gain, distance = values[0] - values[node], 0.0
    for index in range(len(dual)):
        change = stencil[node, index] - stencil[0, index]
        gain += change * dual[index] if change else 0.0
        distance += abs(change)
    return gain, distance
