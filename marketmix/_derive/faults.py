"""What can be wrong with an author's formula, and the errors that say so."""

from functools import lru_cache

import numpy as np

from marketmix._arrays import Floats
from marketmix._derive.formula import (
    PRICE_TOLERANCE,
    RELATIVE_ROUNDING,
    Formula,
    ignore_float_errors,
    scattered,
)
from marketmix._derive.roughness import kink_between
from marketmix._errors import ConvergenceError, MarketmixError

# For exact slopes and for differences: noise above this share of a formula's size would let a
# fault of that tolerance pass unseen.
_MOST_NOISE = {True: 1e-10, False: 3e-12}
# Kinks are sought along this many paths at each of three distances from the centre.
_KINK_PATHS = 8


def require_convex(formula: Formula) -> None:
    """Refuse a formula that rises above one of a sample of chords, long and short."""
    starts = np.concatenate([scattered(formula.size, 32, spread) for spread in (0.5, 2, 6)])
    values = formula.value(starts)
    if values.shape != (len(starts),) or not np.isfinite(values).all():
        raise MarketmixError(
            f"{formula.title} must give one finite value for each row of positive weights. "
            "Work over the last axis, as in (weights**2).sum(-1)."
        )
    require_precise(formula)  # or else rounding would be reported as a dent
    for reach in (1, 0.05):
        ends = starts + reach * (np.roll(starts, 1, axis=0) - starts)
        excess = formula.value((starts + ends) / 2) - (values + formula.value(ends)) / 2
        if excess.max() > RELATIVE_ROUNDING * np.abs(values).max():
            raise convexity_error(formula, (starts + ends)[excess.argmax()] / 2)


def convexity_error(formula: Formula, weights: Floats) -> MarketmixError:
    """The error for a formula that is not convex at these weights."""
    return MarketmixError(
        f"{formula.title} is not convex near {_abridged(weights)}. An entropy here curves upwards, "
        "like Σ μ ln μ: check its sign and its parameters."
    )


def require_precise(formula: Formula) -> None:
    """Refuse a formula whose values or supplied slopes are coarser than doubles."""
    if imprecision := _imprecision(formula):
        raise MarketmixError(
            f"{formula.title} has rounded arithmetic: {imprecision}, which is too coarse to "
            "derive prices from. Compute in float64 throughout, and round nothing."
        )


def flatness_error(formula: Formula, weights: Floats) -> ConvergenceError:
    """The error for prices that are undetermined because the formula is flat."""
    return ConvergenceError(
        f"{formula.title} has a flat stretch near the weights {_abridged(weights)}, so it does not "
        "fix the prices there. It must be strictly convex, by more than its rounding; "
        "otherwise supply conjugate_gradient."
    )


def roughness_error(formula: Formula, weights: Floats) -> ConvergenceError:
    """The error for prices that fail the check against the formula's values."""
    if (kink := find_kink(formula, weights)) is not None:
        cause = f"it has a kink at {_abridged(kink)}"
    elif formula.closed_gradient:
        cause = "its gradient is not the slope of its value"
    else:
        cause = "it has a kink or rounded arithmetic there"
    return ConvergenceError(
        f"{formula.title} cannot be solved near the weights {_abridged(weights)}: {cause}. It must "
        "be smooth; otherwise supply conjugate_gradient."
    )


@ignore_float_errors
def find_kink(formula: Formula, near: Floats | None = None) -> Floats | None:
    """Weights at which the slope jumps, close to `near` if possible; None if none are found."""
    ends = [scattered(formula.size, 2 * _KINK_PATHS, spread) for spread in (0.5, 2, 6)]
    paths = list(np.reshape(ends, (-1, 2, formula.size)))
    if near is not None:
        near = np.maximum(near, PRICE_TOLERANCE)
        paths[:0] = [np.array([near * turn, near / turn]) for turn in ends[0] ** 0.2]
    kinks = (kink_between(formula.value, start, end, formula.noise) for start, end in paths)
    return next((kink for kink in kinks if kink is not None), None)


@lru_cache  # a supplied conjugate asks at every price
@ignore_float_errors
def _imprecision(formula: Formula) -> str:
    most = _MOST_NOISE[formula.is_exact]
    place = f"near the weights {_abridged(formula.samples[0])}"
    if formula.noise > most * np.abs(formula.value(formula.samples)).max():
        return f"{place} its value has errors of about {formula.noise:.0e}"
    slopes = formula.slopes(formula.samples) if formula.closed_gradient else None
    if slopes is not None and formula.slope_noise > most * np.abs(slopes).max():
        return f"{place} its gradient has errors of about {formula.slope_noise:.0e}"
    return ""


def _abridged(numbers: Floats) -> str:
    """A vector for a message."""
    return np.array2string(numbers, precision=4, threshold=8, separator=", ")
