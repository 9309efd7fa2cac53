"""What the author of a loss on probabilities may leave out.

A proper loss is minus the gradient of an entropy F(p) = −⟨p, ℓ(p)⟩. Its minimax prediction is
then ∇F*(−m), and its mixability follows from F's curvature.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._convex.potential import Potential
from marketmix._derive.caching import remembered
from marketmix._derive.conjugate import solver
from marketmix._derive.curvature import SAFETY, Worst, worst_bend
from marketmix._derive.formula import Formula, normalised, quietly, scattered
from marketmix._derive.plugins import ProbabilityFormula
from marketmix._errors import ConvergenceError, MarketmixError

# Another forecast may beat the truth by this share of the losses through rounding alone.
_PROPRIETY_ROUNDING = 1e-11
# Jumps are sought along this many lines, cut into this many cells.
_LINES, _CELLS = 8, 1024
# Keeps the general optimiser off the boundary, where a loss may be infinite.
_MARGIN = 1e-12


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
def sharpest(loss: ProbabilityFormula, outcomes: int) -> Worst:
    """Where a proper loss's entropy curves most, compared with Shannon's."""
    return worst_bend(_entropy(loss, outcomes), is_loss=True)


@remembered
@quietly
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


@quietly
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


@quietly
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
