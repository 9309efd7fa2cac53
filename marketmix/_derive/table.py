"""The conjugate f* of a convex function of one weight, as a table that kernels read.

Its derivative μ(s) is the weight at which f′ is s. Each piece holds μ as a polynomial in s. Pieces
start out equally wide in ln μ, so that a price of 1e-200 is as accurate as a price of ½. At a kink
of f, μ stands still while s rises. Over a flat stretch, μ jumps.

Every piece's slopes are checked against f's values. Those that fail are joined into a gap, of which
convexity still says that μ lies between the weights at its ends.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from marketmix._arrays import Array, Floats, Integers, Matrix, Vector
from marketmix._compiled import Struct, kernel
from marketmix._compiled.intrinsics import multiply_add
from marketmix._derive.faults import convexity_error, flatness_error, roughness_error
from marketmix._derive.formula import LEAST_WEIGHT, PRICE_TOLERANCE, Formula, ignore_float_errors
from marketmix._derive.roughness import EPSILON
from marketmix._errors import ConvergenceError

# Polynomials of this many terms, over this width of ln μ, fit μ^±2 to rounding.
_TERMS, _WIDTH = 10, 0.125
# From 0 to 1 with both ends, so that no kink can lie between two pieces.
_NODES = (chebyshev.chebpts2(_TERMS) + 1) / 2
# For exact slopes and for differences: the relative error in μ above which a piece is halved, and
# how often. Differences stop at the width of their narrowest stencil.
_FIT, _MOST_HALVINGS = {True: 1e-12, False: 1e-9}, {True: 40, False: 21}
# A piece is so nearly straight that this many Newton steps invert it to rounding.
_INVERSE_STEPS = 3
# More rough pieces than this are a rough stretch, which halving would only hide in rounding.
_MOST_ROUGH_PIECES = 2048
# Faults at weights below this change no price visibly; authors often clip there.
_UNSEEN = 1e-8
# Differences overshoot at a kink. Above this weight the values show it, so a fall is a true dent.
_WELL_CHECKED = 1e-3
# Slopes that are wrong, or fall, by more than this share of their size are not rounding.
_SLOPE_ROUNDING = 1e-6
# Values that disagree with slopes by d show an error in the slope of up to this times d/width.
_ERROR_PER_MISMATCH = 8
# A piece is doubtful if its errors can move a price by this share of the tolerance.
_DOUBTFUL = 0.2


class Table(Struct):
    """Piece n starts at `slopes[n]` and `weights[n]`. The last piece is the weight 1 for ever."""

    slopes: Vector
    weights: Vector
    conjugates: Vector  # f* where each piece starts
    polynomials: Matrix  # in a variable that runs from −1 to 1 over the piece
    scales: Vector  # that variable's rise for a unit of slope
    errors: Vector  # how wrong the piece's slopes may be; infinite in a gap too wide to price
    doubts: Vector  # 1 where a price should be checked with `uncertainty`, and otherwise 0
    value_at_zero: float


class _Pieces(NamedTuple):
    """A row for each piece. The first three fields hold its two ends."""

    weights: Floats
    slopes: Floats
    values: Floats
    polynomials: Floats
    errors: Floats  # in the slope
    noise: Floats  # how much of that error rounding can explain

    def take(self, rows: Array) -> "_Pieces":
        return _Pieces(*(each[rows] for each in self))


@ignore_float_errors
def tabulate(term: Formula, tilt: float = 0.0) -> Table | None:
    """The table of f(μ) + tilt·μ; None if f overflows or is undefined near 0."""
    scale = float(np.ptp(term.slopes(np.array([[0.1], [0.9]]))))
    pieces = _refined(term, tilt, scale)
    allowed = _SLOPE_ROUNDING * (np.abs(pieces.slopes).max(-1) + scale) + pieces.noise
    is_seen = pieces.weights[:, 1] > _UNSEEN
    is_sound = np.where(is_seen, pieces.errors <= allowed, np.isfinite(pieces.errors))
    is_believed = is_seen if term.is_exact else is_sound & (pieces.weights[:, 0] > _WELL_CHECKED)
    slopes = np.where(is_believed[:, None], pieces.slopes, np.nan).ravel()
    falls = (slopes - np.fmin.accumulate(slopes[::-1])[::-1]) / allowed.repeat(2)
    if (falls > 2).any():
        raise convexity_error(term, pieces.weights.ravel()[[np.nanargmax(falls)]])
    pieces, at_zero = pieces.take(is_sound), float(term.value(np.zeros((1, 1)))[0])
    if not math.isfinite(at_zero):
        at_zero = float(pieces.values[0, 0]) if is_sound[0] else math.nan
    if math.isnan(at_zero) or not (pieces.weights[:, 0] < _UNSEEN).any():
        return None
    return _joined(pieces, at_zero)


def _refined(term: Formula, tilt: float, scale: float) -> _Pieces:
    """Pieces in order, each halved until it fits or halving is of no use."""
    edges = np.geomspace(LEAST_WEIGHT, 1, round(-math.log(LEAST_WEIGHT) / _WIDTH))
    edges[-1] -= EPSILON  # at 1 itself a formula may be clipped, or steep
    starts, ends, finished = edges[:-1], edges[1:], []
    for halvings_left in range(_MOST_HALVINGS[term.is_exact], -1, -1):
        pieces = _fitted(term, starts, ends, tilt, scale)
        bends = np.abs(np.diff(pieces.slopes)[:, 0]) * ends / (ends - starts)
        # Near a kink, differences are narrowed, and are then noisier than `noise` says.
        allowed = _FIT[term.is_exact] * (bends if term.is_exact else bends + scale) + pieces.noise
        is_rough = ~(pieces.errors <= allowed) & (ends > _UNSEEN)
        if not (halvings_left and 0 < is_rough.sum() <= _MOST_ROUGH_PIECES):
            break
        finished.append(pieces.take(~is_rough))
        starts, ends = starts[is_rough], ends[is_rough]
        middles = (starts + ends) / 2
        starts, ends = np.append(starts, middles), np.append(middles, ends)
    pieces = _Pieces(*map(np.concatenate, zip(*finished, pieces, strict=True)))
    return pieces.take(pieces.weights[:, 0].argsort())


def _fitted(term: Formula, starts: Floats, ends: Floats, tilt: float, scale: float) -> _Pieces:
    """Fit each piece by a polynomial, or by a line if that is no worse, and measure its error."""
    widths = ends - starts
    weights = starts + widths * _NODES[:, None]  # a column for each piece
    weights[-1] = ends
    slopes = term.slopes(weights.reshape(-1, 1)).reshape(weights.shape)
    values = term.value(weights.reshape(-1, 1)).reshape(weights.shape) + tilt * weights
    gained, rises = (weights - starts) / widths, slopes - slopes[0]
    places = 2 * rises / rises[-1] - 1
    curves = _interpolants(places, gained)
    last_terms = np.abs(curves[-1]) / 2 ** (_TERMS - 2) + np.abs(curves[-2]) / 2 ** (_TERMS - 3)
    curve_errors, line_errors = last_terms * rises[-1], np.abs(rises - gained * rises[-1]).max(0)
    is_curved = (np.diff(slopes, axis=0) > 0).all(0) & (curve_errors < line_errors)
    curves[:, ~is_curved] = np.where(np.arange(_TERMS) < 2, 0.5, 0)[:, None]

    # The values must rise by ∫ s dμ, which for the polynomial is found by parts.
    primitives = np.polynomial.polynomial.polyint(curves, lbnd=-1)
    areas = np.polynomial.polynomial.polyval(places, primitives, tensor=False) * rises[-1] / 2
    bends = np.where(is_curved, rises * gained - areas, rises[-1] * gained**2 / 2)
    mismatches = np.abs(values - values[0] - widths * (slopes[0] * gained + bends)).max(0)
    sizes = np.abs(slopes).max(0)
    rounding = term.rounding(np.abs(values).max(0) + (sizes + abs(tilt)) * ends)
    errors = np.maximum(
        np.where(is_curved, curve_errors, line_errors),
        _ERROR_PER_MISMATCH * np.maximum(mismatches - rounding, 0) / widths * (ends > _UNSEEN),
    )
    curves *= widths
    curves[0] += starts
    noise = term.slope_rounding(starts, rounding, sizes + scale)
    if term.depth > _UNSEEN:  # extrapolated slopes are smooth, but no better than their source
        inherited = term.slope_rounding(starts, term.noise, 0)
        errors = np.maximum(errors, inherited * (ends < term.depth))
    rim = [0, -1]
    return _Pieces(weights[rim].T, slopes[rim].T, values[rim].T, curves.T, errors, noise)


def _interpolants(places: Floats, heights: Floats) -> Floats:
    """The coefficients, constant first, of the polynomial through each column (Björck–Pereyra)."""
    terms = heights.copy()
    for order in range(1, _TERMS):
        terms[order:] = np.diff(terms[order - 1 :], axis=0) / (places[order:] - places[:-order])
    for order in range(_TERMS - 2, -1, -1):
        terms[order:-1] -= places[order] * terms[order + 1 :]
    return terms


def _joined(pieces: _Pieces, at_zero: float) -> Table:
    """The table of these pieces, with a line across each gap and a last piece at the weight 1."""
    following = np.append(pieces.weights[1:, 0], math.inf)
    # Each piece is followed by a gap, which is dropped if the next piece starts at the same weight.
    is_kept = np.column_stack([np.ones(len(following), bool), pieces.weights[:, 1] < following])
    polynomials = np.zeros((len(following), 2, _TERMS))
    polynomials[:, 0] = pieces.polynomials
    widths = np.minimum(following, 1) - pieces.weights[:, 1]
    polynomials[:, 1, 0], polynomials[:, 1, 1] = pieces.weights[:, 1] + widths / 2, widths / 2
    gap_errors = np.where(widths > PRICE_TOLERANCE, math.inf, 0)
    measured = np.append(pieces.slopes[is_kept], pieces.slopes[-1, 1])
    slopes = np.minimum.accumulate(measured[::-1])[::-1].copy()
    weights = np.append(pieces.weights[is_kept], 1.0)
    conjugates = weights[:-1] * slopes[:-1] - pieces.values[is_kept]
    errors = np.append(np.column_stack([pieces.errors, gap_errors])[is_kept], gap_errors[-1])
    errors += measured - slopes
    # However wrong the slopes at unseen weights are, convexity keeps them below the first seen.
    unseen = int(np.searchsorted(weights, _UNSEEN, "right")) - 1
    errors[:unseen] = np.minimum(errors[:unseen], errors[unseen])
    reach = errors + 4 * EPSILON * np.abs(slopes) + LEAST_WEIGHT
    spreads = [
        np.interp(at + reach, slopes, weights) - np.interp(at - reach, slopes, weights)
        for at in (slopes, np.append(slopes[1:], slopes[-1]))
    ]
    return Table(
        slopes=slopes,
        weights=weights,
        conjugates=np.append(conjugates, conjugates[-1]),
        polynomials=np.vstack([polynomials[is_kept], np.eye(1, _TERMS)]),
        scales=np.append(np.nan_to_num(2 / np.diff(slopes), posinf=0), 0.0),
        errors=errors,
        doubts=1.0 - (np.maximum(*spreads) <= _DOUBTFUL * PRICE_TOLERANCE),
        value_at_zero=at_zero,
    )


@kernel(inline=True)
def locate(starts: Vector, at: float, hint: int) -> int:
    """The last piece that starts at or below `at`, or the first. A near `hint` makes it fast."""
    low, high, stride = hint, hint + 1, 1
    while low > 0 and at < starts[low]:
        low, high, stride = max(low - stride, 0), low, 2 * stride
    while high < len(starts) and at >= starts[high]:
        low, high, stride = high, min(high + stride, len(starts)), 2 * stride
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if starts[middle] <= at else (low, middle)
    return low


@kernel(inline=True)
def weight_at(table: Table, piece: int, slope: float) -> tuple[float, float]:
    """μ and its derivative at a slope, in the piece that `locate` gave."""
    if slope < table.slopes[0]:
        return 0.0, 0.0
    place, weight, rise = (slope - table.slopes[piece]) * table.scales[piece] - 1, 0.0, 0.0
    for power in range(_TERMS - 1, -1, -1):
        rise = multiply_add(rise, place, weight)
        weight = multiply_add(weight, place, table.polynomials[piece, power])
    return weight, rise * table.scales[piece]


@kernel
def slopes_at(table: Table, pieces: Integers, weights: Vector, slopes: Vector) -> None:
    """Write f′ at each weight, in the piece that `locate` gave: the inverse of `weight_at`."""
    starts, last = table.weights, len(table.slopes) - 1
    for index in range(len(weights)):
        piece, slopes[index] = pieces[index], table.slopes[pieces[index]]
        if piece < last and weights[index] > starts[piece]:
            share = (weights[index] - starts[piece]) / (starts[piece + 1] - starts[piece])
            slopes[index] += (table.slopes[piece + 1] - table.slopes[piece]) * share
    # Each step is taken for every weight in turn, so that the processor can overlap them.
    for _ in range(_INVERSE_STEPS):
        for index in range(len(weights)):
            piece, slope = pieces[index], slopes[index]
            found, rise = weight_at(table, piece, slope)
            if rise > 0 and piece < last and weights[index] > starts[piece]:
                slope = max(slope + (weights[index] - found) / rise, table.slopes[piece])
                slopes[index] = min(slope, table.slopes[piece + 1])


@kernel(inline=True)
def conjugate_at(table: Table, piece: int, slope: float) -> float:
    """f* at a slope, in the piece that `locate` gave."""
    if slope < table.slopes[0]:
        return -table.value_at_zero
    run = slope - table.slopes[piece]
    # Dividing the primitive by place + 1 as it is summed gives the mean of μ with no cancellation.
    place, quotient, mean = run * table.scales[piece] - 1, 0.0, 0.0
    for power in range(_TERMS - 1, -1, -1):
        quotient = table.polynomials[piece, power] * (1 / (power + 1)) - quotient
        mean = multiply_add(mean, place, quotient)
    return float(table.conjugates[piece] + run * mean)


@kernel
def error_at(table: Table, weight: float, slope: float) -> float:
    """How wrong the slope at a weight may be; infinite in a gap too wide to price."""
    rounding = 2 * EPSILON * abs(slope) if abs(slope) < math.inf else 0.0
    return float(table.errors[locate(table.weights, weight, 0)] + rounding)


@kernel
def uncertainty(table: Table, slope: float, error: float) -> tuple[float, float]:
    """The least and the greatest weight whose slope may be this one."""
    low, high = slope - error - LEAST_WEIGHT, slope + error + LEAST_WEIGHT
    least = weight_at(table, locate(table.slopes, low, 0), low)[0]
    return least, weight_at(table, locate(table.slopes, high, 0), high)[0]


class Refusal(Struct):
    """Refuses a price from a sound table. It is compiled, so a learner needs no checkpoints."""

    @kernel
    def raise_at(self, prices: Vector, is_flat: bool) -> None:
        raise ConvergenceError("The entropy is too flat to fix the prices.")


class _ExplainedRefusal(Refusal):
    formula: Formula

    def raise_at(self, prices: Vector, is_flat: bool) -> None:
        weights = np.array(prices)
        raise (
            flatness_error(self.formula, weights)
            if is_flat
            else roughness_error(self.formula, weights)
        )


def refusal_for(formula: Formula, *tables: Table) -> Refusal:
    is_doubtful = any(table.doubts.any() for table in tables)
    return _ExplainedRefusal(formula=formula) if is_doubtful else Refusal()
