"""Checks experts' forecasts, and says what is wrong with one that fails."""

from collections.abc import Callable
from typing import Any

import numpy as np

from marketmix._arrays import Array, Floats, Matrix, Vector
from marketmix._contracts.space import LARGEST_VALUE, Space
from marketmix._errors import MarketmixError
from marketmix._native import as_vector, kernel, window

Locator = Callable[[int], str]

# Each probability may have been rounded to two decimals; beyond this, a sum is a mistake.
_ROUNDING_PER_OUTCOME = 0.005 + 1e-9
_MOST_ROUNDING = 0.05 + 1e-9
# A sum this near 1 is as near as dividing would bring it, so cleaning twice changes nothing.
_FLOAT_ROUNDING = 1e-15
# Rows are checked without branching, so that the loop vectorises, and in blocks, to fail early.
_BLOCK = 512


@kernel(inline=True)
def _copy_within(source: Vector, target: Vector, low: float, high: float) -> bool:
    sound = True
    for cell in range(len(source)):
        target[cell] = source[cell]
        sound &= (low <= source[cell]) & (source[cell] <= high)
    return sound


@kernel
def _copy_block(source: Matrix, target: Matrix, are_probabilities: bool) -> bool:
    low, width = 0.0 if are_probabilities else -LARGEST_VALUE, source.shape[1]
    sound = _copy_within(as_vector(source), as_vector(target), low, LARGEST_VALUE)
    if are_probabilities:
        slack = min(_ROUNDING_PER_OUTCOME * width, _MOST_ROUNDING)
        cells, total, row_end = as_vector(target), 0.0, width
        for cell in range(len(cells)):  # one flat loop, as a row is too short to repay its own
            total += cells[cell]
            if cell + 1 == row_end:
                if not abs(total - 1) <= _FLOAT_ROUNDING:
                    sound &= abs(total - 1) <= slack
                    for part in range(row_end - width, row_end):
                        cells[part] /= total
                total, row_end = 0.0, row_end + width
    else:
        for row in range(len(source) if width > 1 else 0):
            for column in range(1, width):
                sound &= source[row, column] >= source[row, column - 1]
    return sound


@kernel
def copy_checked(source: Matrix, target: Matrix, are_probabilities: bool) -> int:
    """Copy forecasts, normalising probabilities. Return the first unsound row, or -1."""
    first, step = 0, _BLOCK
    while first < len(source):
        size = min(step, len(source) - first)
        if _copy_block(window(source, first, size), window(target, first, size), are_probabilities):
            first += size
        elif step == 1:
            return first
        else:
            step = 1
    return -1


def as_floats(given: Any, what: str) -> Floats:
    """A C-contiguous float array, in which None and masked entries are NaN."""
    try:
        if np.ma.isMaskedArray(given):
            given = np.ma.filled(given.astype(float), np.nan)
        if np.iscomplexobj(given):
            raise ValueError("some are complex")
        return np.asarray(given, float, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise MarketmixError(f"The {what} must be an array of numbers: {error}.") from None


def clean(
    rows: Floats, confidence: Floats | None, space: Space, locate: Locator
) -> tuple[Floats, Array | None]:
    """A checked copy of the forecasts that are present, and their row numbers unless all are.

    A row of NaN, or one at confidence 0, is absent. `locate` names a row's round and expert.
    """
    are_probabilities = space.kind == "probabilities"
    if confidence is None:
        values = np.empty_like(rows)
        if copy_checked(rows, values, are_probabilities) < 0:
            return values, None
    present = ~np.isnan(rows[:, 0])
    for column in range(1, rows.shape[1]):
        present |= ~np.isnan(rows[:, column])
    if confidence is not None:
        if (wrong := present & ~((confidence >= 0) & (confidence <= 1))).any():
            row = int(wrong.argmax())
            raise MarketmixError(
                f"{locate(row)}: the confidence must be between 0 and 1, not {confidence[row]:g}."
            )
        present &= confidence > 0
    kept = np.flatnonzero(present)
    rows = rows.take(kept, axis=0)
    values = np.empty_like(rows)
    if (row := copy_checked(rows, values, are_probabilities)) >= 0:
        raise MarketmixError(f"{locate(int(kept[row]))}: {_fault(rows[row], space)}")
    return values, kept


def _fault(forecast: Floats, space: Space) -> str:
    parts = space.outcomes or space.levels
    if np.isnan(forecast).any():
        return f"the forecast has no number for {parts[np.isnan(forecast).argmax()]!r}."
    if (size := np.abs(forecast)).max() > LARGEST_VALUE:
        culprit = forecast[size.argmax()]
        return f"a forecast must be finite and within ±{LARGEST_VALUE:g}, not {culprit:g}."
    if space.levels:
        at = int((np.diff(forecast) < 0).argmax())
        return (
            f"the quantiles cross: {forecast[at]:g} at level {parts[at]} is above "
            f"{forecast[at + 1]:g} at level {parts[at + 1]}."
        )
    if forecast.min() < 0:
        return f"the probability of {parts[forecast.argmin()]!r} is negative, {forecast.min():g}."
    hint = " If they are percentages, divide by 100." if 90 < forecast.sum() < 110 else ""
    return f"the probabilities sum to {forecast.sum():.6g}, not 1.{hint}"
