"""The conjugate of a sum Σ f(μ_i), from one table of f and f′ and a compiled search.

Prices solve f′(μ_i) = v_i − λ, and λ makes them sum to 1. The table holds polynomials in ln μ,
so that a price of 1e-200 is as accurate as a price of ½.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from marketmix._arrays import Floats, Matrix, Vector
from marketmix._compiled import kernel
from marketmix._convex.potential import Potential
from marketmix._convex.roots import MOST_STEPS, next_guess
from marketmix._convex.vectors import largest
from marketmix._derive.formula import LEAST_WEIGHT, Formula, quietly, scattered
from marketmix._errors import ConvergenceError

# Polynomials of this many terms, over this width of ln μ, fit μ^±2 to rounding.
_TERMS, _WIDTH = 8, 0.125
_NODES = chebyshev.chebpts1(_TERMS)
# For exact slopes and for differences: a piece is halved while its last term is above the first
# number's share of its slope, as at a kink, unless its weights are below the second.
_FIT = {True: (1e-10, 1e-8), False: (1e-8, 1e-3)}
_MOST_HALVINGS, _MOST_ROUGH_PIECES = {True: 30, False: 12}, 64
# Dents at weights below this change no price visibly; authors often clip there.
_UNSEEN = 1e-8
# A slope that falls by more than this share is not convex.
_FALL_ROUNDING = 1e-6
# The formula and its supposed term must agree this well, relative to their size.
_SEPARABLE = 1e-12
# Newton's method squares its error, so a step this small is the last that matters.
_LAST_STEP = 1e-7
# The last correction to the prices is linear, so its error is the square of this.
_SUM_TOLERANCE = 1e-13


class TermFit(NamedTuple):
    """Piece n covers ln μ from `edges[n]` to `edges[n + 1]`, which its polynomials call −1 to 1."""

    edges: Vector
    edge_slopes: Vector
    slopes: Matrix
    terms: Matrix
    term_at_zero: float


@quietly
def term_of(formula: Formula) -> Formula | None:
    """The f for which the formula is Σ f(μ_i) plus a constant: itself, given a single weight."""
    single = Formula(formula.title, 1, formula.function, formula.closed_gradient)
    points = np.concatenate([scattered(formula.size, 8, spread) for spread in (0.5, 3, 12)])
    alone = points.reshape(-1, 1)
    try:
        terms = single.value(alone).reshape(points.shape)
        mismatches = [(formula.value(points) - terms.sum(-1), np.abs(terms).sum(-1).max())]
        if formula.closed_gradient:
            slopes = formula.slopes(points[:8])
            rest = slopes - single.slopes(alone).reshape(points.shape)[:8]
            mismatches.append((rest, np.abs(slopes).max()))
    except Exception:  # a formula may insist on its own number of weights
        return None
    fits = all(np.ptp(rest, axis=-1).max() <= _SEPARABLE * scale for rest, scale in mismatches)
    return single if fits else None


@quietly
def tabulate(term: Formula) -> TermFit | None:
    """Fit a term and its slope; None if they overflow or are undefined somewhere."""
    edges = np.linspace(math.log(LEAST_WEIGHT), 0, round(-math.log(LEAST_WEIGHT) / _WIDTH))
    tolerance, lightest = _FIT[term.is_exact]
    for _ in range(_MOST_HALVINGS[term.is_exact]):
        weights = np.exp(edges[:-1, None] + np.diff(edges)[:, None] * (_NODES + 1) / 2)
        samples = term.slopes(weights.reshape(-1, 1)).reshape(weights.shape)
        if not np.isfinite(samples).all():
            return None
        slopes, starts = _fit(samples), edges
        misfit = (
            np.abs(slopes[:, -1])
            / 2 ** (_TERMS - 2)
            / (np.abs(samples).max(-1) + np.ptp(samples[-8:]))
        )
        is_rough = (misfit > tolerance) & (weights[:, 0] > lightest)
        if not 0 < is_rough.sum() <= _MOST_ROUGH_PIECES:
            break
        edges = np.union1d(edges, (edges[:-1] + edges[1:])[is_rough] / 2)
    falls = -np.diff(samples.ravel()) / (np.abs(samples.ravel()[1:]) + np.ptp(samples[-8:]))
    falls[weights.ravel()[1:] < _UNSEEN] = 0
    if term.is_exact and falls.max() > _FALL_ROUNDING:
        raise term.not_convex(weights.ravel()[[falls.argmax()]])
    terms = _fit(term.value(weights.reshape(-1, 1)).reshape(weights.shape))
    ends = np.append(slopes @ (-1.0) ** np.arange(_TERMS), slopes[-1].sum())
    at_zero = float(term.value(np.zeros((1, 1)))[0])
    at_zero = at_zero if math.isfinite(at_zero) else float(terms[0, 0])
    return TermFit(starts, np.minimum.accumulate(ends[::-1])[::-1].copy(), slopes, terms, at_zero)


def _fit(samples: Floats) -> Floats:
    """The coefficients, constant first, of the polynomial through each row of samples."""
    base = samples[:, :1]
    coefficients = np.linalg.solve(np.vander(_NODES, increasing=True), (samples - base).T).T.copy()
    coefficients[:, :1] += base
    return np.asarray(coefficients, float)


class Tabulated(Potential):
    """Φ* for Φ = Σ f(μ_i) + `constant`."""

    edges: Vector
    edge_slopes: Vector
    slopes: Matrix
    terms: Matrix
    term_at_zero: float
    constant: float
    responses: Vector  # how fast each price rises with its dual coordinate

    def __init__(self, formula: Formula, fit: TermFit) -> None:
        size = formula.size
        uniform = np.full((1, size), 1 / size)
        constant = formula.value(uniform)[0] - size * formula.value(uniform[:, :1])[0]
        super().__init__(size, **fit._asdict(), constant=constant, responses=np.zeros(size))

    @kernel
    def evaluate(self, point: Vector, prices: Vector) -> float:
        top, responses = largest(point), self.responses
        # The unknown is the slope at the top coordinate, whose price is at most 1.
        guess = high = self.edge_slopes[len(self.edge_slopes) - 1]
        low = -math.inf
        for step in range(MOST_STEPS):
            total = response = terms = 0.0
            for index in range(len(point)):
                price, rise, term = _price_at(self, guess + (point[index] - top))
                prices[index], responses[index] = price, rise
                total, response, terms = total + price, response + rise, terms + term
            if abs(total - 1) <= _SUM_TOLERANCE:
                break
            previous = guess
            excess = math.log(total) if total > 0 else -1.0
            guess, low, high = next_guess(guess, excess, response / total, low, high, step)
            if guess == previous:
                break
        if not total > 0:
            raise ConvergenceError("The entropy's prices could not be made to sum to 1.")
        # Φ* is stationary in λ, so this is right even where rounding stops the sum short of 1.
        level = top - guess - terms - self.constant
        for index in range(len(point)):
            if prices[index] > 0:
                level += prices[index] * (guess + (point[index] - top))
                share = responses[index] / response if response > 0 else prices[index] / total
                prices[index] = max(prices[index] + (1 - total) * share, 0.0)
        return float(level)


@kernel(inline=True)
def _polynomial(coefficients: Matrix, piece: int, at: float) -> tuple[float, float]:
    value = derivative = 0.0
    for power in range(_TERMS - 1, -1, -1):
        value, derivative = value * at + coefficients[piece, power], derivative * at + value
    return value, derivative


@kernel
def _price_at(potential: Tabulated, slope: float) -> tuple[float, float, float]:
    """The μ at which f′ is `slope`, its derivative in the slope, and f(μ)."""
    ends = potential.edge_slopes
    if not slope > ends[0]:
        return 0.0, 0.0, potential.term_at_zero
    piece, above = 0, len(ends) - 1
    while above - piece > 1:
        middle = (piece + above) // 2
        piece, above = (middle, above) if ends[middle] < slope else (piece, middle)
    at, rise = min(2 * (slope - ends[piece]) / (ends[above] - ends[piece]) - 1, 1.0), 0.0
    for _ in range(_TERMS):
        value, rise = _polynomial(potential.slopes, piece, at)
        if not rise > 0:  # flat to within rounding
            rise = (ends[above] - ends[piece]) / 2
            break
        step = (slope - value) / rise
        at = min(max(at + step, -1.0), 1.0)
        if abs(step) < _LAST_STEP:
            break
    half = (potential.edges[above] - potential.edges[piece]) / 2
    price = math.exp(potential.edges[above] + half * (at - 1))
    return price, price * half / rise, _polynomial(potential.terms, piece, at)[0]
