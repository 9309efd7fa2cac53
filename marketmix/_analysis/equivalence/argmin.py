"""Minimises Φ(μ) − ⟨t, μ⟩ on the simplex from Φ's gradient alone, sharing nothing with the engine.

It is a primal-dual interior-point method. Steps are relative, d = δμ/μ, so that a weight of 1e-20
is as well placed as one of 1.
"""

import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._contracts.entropy import Entropy

_MOST_STEPS = 150
# The barrier falls by this factor at each step, down to where it moves no weight by over 1e-9.
_BARRIER_DECAY, _LAST_BARRIER = 0.15, 1e-18
_FINAL_STEP = 1e-10
# A step stops this far along the way to the boundary.
_MOST_OF_THE_WAY = 0.99
# The relative nudge that measures curvature. Its error slows Newton's method but leaves no bias.
_NUDGE = 1e-5
# More weights than this are nudged in a few groups, and only the Hessian's diagonal is used.
_LARGEST_HESSIAN, _GROUPS = 32, 3


def minimise(entropy: Entropy, targets: Floats) -> Floats:
    """The minimiser for each row t of `targets`, in which minus infinity forces a weight of 0."""
    is_live = targets > -np.inf
    count = is_live.sum(-1, keepdims=True)
    targets = np.where(is_live, targets - targets.max(-1, keepdims=True), 0.0)
    weights: Floats = is_live / count
    slack = is_live * count * (1 - targets.min(-1, keepdims=True))
    pending = np.arange(len(targets))
    for _ in range(_MOST_STEPS):
        if not len(pending):
            break
        moved = _step(entropy, targets[pending], weights[pending], slack[pending])
        weights[pending], slack[pending], is_done = moved
        pending = pending[~is_done]
    return weights


def objective(entropy: Entropy, targets: Floats, weights: Floats) -> Floats:
    """Φ(μ) − ⟨t, μ⟩ for each row, with the top of t taken as 0."""
    gains = np.where(weights == 0, 0.0, targets - targets.max(-1, keepdims=True))
    with np.errstate(all="ignore"):
        return np.asarray(entropy.value(weights) - (weights * gains).sum(-1))


def _step(
    entropy: Entropy, targets: Floats, weights: Floats, slack: Floats
) -> tuple[Floats, Floats, Array]:
    """Newton's step on ∇Φ(μ) − t − z = λ, Σμ = 1 and μz = barrier, where z is `slack`."""
    is_live, size = weights > 0, weights.shape[-1]
    mean_product = (weights * slack).sum(-1, keepdims=True) / is_live.sum(-1, keepdims=True)
    barrier = np.maximum(_BARRIER_DECAY * mean_product, _LAST_BARRIER)
    push = np.divide(barrier, weights, out=np.zeros_like(weights), where=is_live)
    slope = np.where(is_live, entropy.gradient(weights), 0.0)
    groups = np.arange(size) % (size if size <= _LARGEST_HESSIAN else _GROUPS)
    nudged = weights[:, None, :] * (1 + _NUDGE * (groups == np.unique(groups)[:, None]))
    bends = (np.where(is_live[:, None], entropy.gradient(nudged), 0.0) - slope[:, None]) / _NUDGE
    stiffness, residual = slack + ~is_live, targets + push - slope
    if size <= _LARGEST_HESSIAN:
        change = _solve(bends, stiffness, weights, residual)
    else:
        stiffness += np.abs(bends[:, groups, range(size)])
        level = np.average(residual, -1, weights / stiffness, keepdims=True)
        change = is_live * (residual - level) / stiffness
    slack_change = np.divide(push, slack, out=np.ones_like(push), where=is_live) - 1 - change
    moved = weights * (1 + _short_of_zero(change))
    is_done = (barrier[:, 0] == _LAST_BARRIER) & (np.abs(weights * change).max(-1) < _FINAL_STEP)
    return moved / moved.sum(-1, keepdims=True), slack * (1 + _short_of_zero(slack_change)), is_done


def _solve(bends: Floats, stiffness: Floats, weights: Floats, residual: Floats) -> Floats:
    """The d with (bendsᵀ + stiffness) d + λ = residual and ⟨μ, d⟩ = 0."""
    size = weights.shape[-1]
    system = np.pad(bends.swapaxes(1, 2), [(0, 0), (0, 1), (0, 1)])
    system[:, range(size), range(size)] += stiffness
    system[:, :size, size], system[:, size, :size] = weights > 0, weights
    solution = np.linalg.solve(system, np.pad(residual, [(0, 0), (0, 1)])[..., None])
    return np.asarray(solution[:, :size, 0], float)


def _short_of_zero(change: Floats) -> Floats:
    """A relative step, cut short if it would take a coordinate to 0."""
    return np.asarray(change / np.maximum(-change.min(-1, keepdims=True) / _MOST_OF_THE_WAY, 1))
