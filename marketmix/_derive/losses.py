"""The gradient, minimax prediction and mixability of a loss, where its author leaves them out.

A proper loss on probabilities is minus the gradient of an entropy F(p) = −⟨p, ℓ(p)⟩. Its minimax
prediction is then ∇F*(−m), and its mixability follows from F's curvature. A loss on numbers is
handled by finite differences and a grid search.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._convex.potential import Potential
from marketmix._derive.caching import remembered
from marketmix._derive.conjugate import solver
from marketmix._derive.curvature import SAFETY, RateMinimum, minimise_rate
from marketmix._derive.formula import Formula, ignore_float_errors, normalised, scattered
from marketmix._derive.protocols import PointFormula, ProbabilityFormula
from marketmix._derive.roughness import EPSILON
from marketmix._errors import ConvergenceError, MarketmixError

# Another forecast may beat the truth by this share of the losses through rounding alone.
_PROPRIETY_ROUNDING = 1e-11
# Jumps are sought along this many lines, cut into this many cells.
_LINES, _CELLS = 8, 1024
# Keeps the general optimiser off the boundary, where a loss may be infinite.
_MARGIN = 1e-12
# Steps to try, as shares of the error. They reach a pole at 0 for a prediction of 1e-12 in 1e12.
_LADDER = 4.0 ** -np.arange(1, 50)
# A slope on which successive steps agree to this share is real, not rounding.
_RESOLVED = 1e-3
# Each zoom keeps two cells of this grid, so this many reach the spacing of doubles.
_GRID, _ZOOMS = 129, 9


def probability_gradient(loss: ProbabilityFormula, probabilities: Floats, outcome: int) -> Floats:
    """∇ℓ_x(p), up to a constant."""
    return _on_outcome(loss, probabilities.shape[-1], outcome).gradient(probabilities)


def probability_minimax(loss: ProbabilityFormula, mix_loss: Floats) -> Floats:
    """The p that minimises the largest ℓ_x(p) − m(x). An infinite m(x) constrains nothing."""
    if not np.isfinite(mix_loss.min()):
        raise MarketmixError("A mix loss needs a finite entry, and none NaN or -inf.")
    if not is_proper(loss, len(mix_loss)):
        return _search_minimax(loss, mix_loss - mix_loss.min())
    prediction = np.empty(len(mix_loss))
    _solver(loss, len(mix_loss))().evaluate(-mix_loss, prediction)
    # Underflow must not turn a finite loss infinite.
    return np.where(mix_loss < np.inf, np.maximum(prediction, np.finfo(float).tiny), prediction)


def loss_mixability(loss: ProbabilityFormula, outcomes: int) -> float:
    """The largest η at which a proper loss is mixable; 0 for a loss that is not proper."""
    if not is_proper(loss, outcomes):
        return 0.0
    return min(sharpest(loss, outcomes).rate, _rate_along_lines(loss, outcomes))


@remembered
def sharpest(loss: ProbabilityFormula, outcomes: int) -> RateMinimum:
    """Where a proper loss's entropy curves most, compared with Shannon's."""
    return minimise_rate(_entropy(loss, outcomes), is_loss=True)


@remembered
@ignore_float_errors
def is_proper(loss: ProbabilityFormula, outcomes: int) -> bool:
    """Whether the truth has the least expected loss, against forecasts near it and far."""
    truths = np.concatenate([scattered(outcomes, 64, spread) for spread in (0.5, 1.5, 3)])
    honest = (truths * loss.value(truths)).sum(-1)
    rounding = _PROPRIETY_ROUNDING * np.abs(honest).max()
    others = np.roll(truths, 1, axis=0)
    rivals = (normalised(truths * others**power) for power in (1, 0.03, -0.03, 1e-3, -1e-3))
    return all(
        ((truths * loss.value(rival)).sum(-1) >= honest - rounding).all() for rival in rivals
    )


@ignore_float_errors
def _rate_along_lines(loss: ProbabilityFormula, outcomes: int) -> float:
    """The least rate over short chords, which see the jumps that derivatives at points miss."""
    rates = []
    for start, end in scattered(outcomes, 2 * _LINES, 2).reshape(_LINES, 2, -1):
        cells = _CELLS if outcomes <= 64 else 32
        for _ in range(2):
            points = np.linspace(start, end, cells + 1)
            change = np.diff(np.log(points), axis=0) @ (end - start)
            ratios = -np.diff(loss.value(points), axis=0) @ (end - start) / change
            start, end = points[ratios.argmax() :][:2]
            rates.append(1 / max(ratios.max(), np.float64(0)))
            cells = 32
        if rates[-1] < rates[-2] / 2:  # it steepens as the chord shrinks
            return 0.0
    return float(min(rates)) * (1 - SAFETY)


def _negative_risk(loss: ProbabilityFormula, probabilities: Floats) -> Any:
    return -(probabilities * np.where(probabilities == 0, 0, loss.value(probabilities))).sum(-1)


def _negative_losses(loss: ProbabilityFormula, probabilities: Floats) -> Floats:
    return -loss.value(probabilities)


def _entropy(loss: ProbabilityFormula, outcomes: int) -> Formula:
    value, gradient = partial(_negative_risk, loss), partial(_negative_losses, loss)
    return Formula(f"The entropy of the loss {loss}", outcomes, value, gradient)


@remembered
def _solver(loss: ProbabilityFormula, outcomes: int) -> Callable[[], Potential]:
    return solver(_entropy(loss, outcomes))


@remembered
def _on_outcome(loss: ProbabilityFormula, outcomes: int, outcome: int) -> Formula:
    return Formula(f"The loss {loss}", outcomes, lambda rows: loss.value(rows)[..., outcome])


@ignore_float_errors
def _search_minimax(loss: ProbabilityFormula, mix_loss: Floats) -> Floats:
    """For a loss that is not proper: minimise t subject to ℓ_x(p) − m(x) ≤ t."""
    from scipy.optimize import minimize

    size, counts = len(mix_loss), mix_loss < np.inf

    def excess(forecasts: Array) -> Floats:
        return (loss.value(forecasts) - mix_loss)[..., counts]

    starts = np.vstack([np.full(size, 1 / size), scattered(size, 256, 2)])
    for start in starts[np.argsort(excess(starts).max(-1))[:4]]:
        found = minimize(
            lambda point: point[-1],
            np.append(start, excess(start).max()),
            jac=lambda point: np.eye(size + 1)[-1],
            method="SLSQP",
            bounds=[(_MARGIN, 1)] * size + [(None, None)],
            constraints=[
                {"type": "ineq", "fun": lambda point: point[-1] - excess(point[:-1])},
                {"type": "eq", "fun": lambda point: point[:-1].sum() - 1},
            ],
            options={"ftol": 1e-12, "maxiter": 300},
        )
        if found.success:
            return normalised(found.x[:-1])
    raise ConvergenceError(
        f"No minimax prediction was found for the loss {loss}: supply minimax()."
    )


@ignore_float_errors
def point_gradient(loss: PointFormula, predictions: Floats, observed: Floats) -> Floats:
    """∂ℓ/∂p, from the central difference on which successive steps agree best.

    No step reaches the outcome, where most losses have their kink. Exactly on a kink the result
    is the mean of the two slopes.
    """
    predictions, observed = (each[..., None] for each in np.broadcast_arrays(predictions, observed))
    reach = np.abs(np.where(predictions == observed, observed, predictions - observed))
    steps = np.maximum(np.where(reach > 0, reach, 1) * _LADDER, np.abs(np.spacing(predictions)))
    above, below = predictions + steps, predictions - steps
    high, low = loss.value(above, observed), loss.value(below, observed)
    slopes = (high - low) / (above - below)
    rounding = EPSILON * (np.abs(high) + np.abs(low)) / steps
    errors = np.abs(np.diff(slopes)) + rounding[..., 1:]
    errors[..., 1:][np.diff(steps)[..., 1:] == 0] = np.inf  # a repeated step confirms nothing
    slopes = slopes[..., 1:]
    errors, shares = (np.where(np.isnan(e), np.inf, e) for e in (errors, errors / np.abs(slopes)))
    best = np.where(shares.min(-1) < _RESOLVED, shares.argmin(-1), errors.argmin(-1))
    gradient = np.take_along_axis(slopes, best[..., None], -1)[..., 0]
    if (np.isnan(gradient) & ~np.isnan(predictions + observed)[..., 0]).any():
        raise ConvergenceError(f"The loss {loss} has no slope at a prediction: supply gradient().")
    return gradient[()]


@ignore_float_errors
def point_minimax(loss: PointFormula, mix_loss: Floats) -> float:
    """The p in the loss's interval that minimises the larger ℓ(p, y) − m(y) at its two ends."""
    interval = loss.interval()
    if interval is None:
        raise MarketmixError(f"The loss {loss} needs interval() to make a minimax prediction.")
    (low, high), counts = interval, mix_loss < np.inf
    ends = np.array(interval, float)[counts, None]
    for _ in range(_ZOOMS):
        grid = np.linspace(low, high, _GRID)
        excess = (loss.value(grid, ends) - mix_loss[counts, None]).max(0, initial=-np.inf)
        best = int(np.where(np.isnan(excess), np.inf, excess).argmin())
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, _GRID - 1)]
    if not np.isfinite(excess[best]):
        raise ConvergenceError(f"No minimax prediction was found for the loss {loss}.")
    return float(grid[best])
