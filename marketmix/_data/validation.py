"""Checks experts' forecasts, and says what is wrong with one that fails."""

import math
from collections.abc import Callable, Hashable

import numpy as np

from marketmix._arrays import Array, Floats, Integers, Matrix, Vector
from marketmix._compiled import as_vector, kernel, unchecked, window
from marketmix._contracts.space import LARGEST_VALUE, Probabilities, Samples, Space
from marketmix._data.rows import by_width
from marketmix._data.samples import as_draws
from marketmix._errors import MarketmixError

Locator = Callable[[int], str]

# Each probability may have been rounded to two decimals; beyond this, a sum is a mistake.
_ROUNDING_PER_OUTCOME = 0.005 + 1e-9
_MOST_ROUNDING = 0.05 + 1e-9
# A sum this near 1 is as near as dividing would bring it, so cleaning twice changes nothing.
_FLOAT_ROUNDING = 1e-15
# Rows are checked without branching, so that the loop vectorises, and in blocks, to fail early.
_BLOCK = 512


@kernel(inline=True)
def _normalise_rows(source: Vector, target: Vector, rows: int, width: int) -> bool:
    sound, slack = True, min(_ROUNDING_PER_OUTCOME * width, _MOST_ROUNDING)
    for row in range(rows):
        given, kept, total = (
            window(source, row * width, width),
            window(target, row * width, width),
            0.0,
        )
        for column in range(width):
            total += given[column]
            sound &= given[column] >= 0
        sound &= abs(total - 1) <= slack
        divisor = 1.0 if abs(total - 1) <= _FLOAT_ROUNDING else total
        for column in range(width):
            kept[column] = given[column] / divisor
    return sound


@kernel
def _copy_block(source: Matrix, target: Matrix, are_probabilities: bool) -> bool:
    given, kept, (rows, width) = as_vector(source), as_vector(target), source.shape
    if are_probabilities:
        # Rows this short vectorise only if the compiler knows their length.
        if width == 2:
            return _normalise_rows(given, kept, rows, 2)
        if width == 3:
            return _normalise_rows(given, kept, rows, 3)
        return _normalise_rows(given, kept, rows, width)
    sound = True
    for cell in range(len(given)):
        kept[cell] = given[cell]
        sound &= abs(given[cell]) <= LARGEST_VALUE
    for row in range(rows if width > 1 else 0):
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


def clean(
    rows: Floats, confidence: Floats | None, space: Space, locate: Locator
) -> tuple[Floats, Array | None]:
    """A checked copy of the forecasts that are present, and their row numbers unless all are.

    A row of NaN, or one at confidence 0, is absent. `locate` names a row's round and expert.
    """
    if isinstance(space, Samples):
        rows = as_draws(rows, space.width)
    return _clean(rows, confidence, lambda row: space, locate)


def _clean(
    rows: Floats, confidence: Floats | None, space_of: Callable[[int], Space], locate: Locator
) -> tuple[Floats, Array | None]:
    rows = np.ascontiguousarray(rows, float)
    are_probabilities, values = isinstance(space_of(0), Probabilities), np.empty_like(rows)
    if confidence is None and unchecked(copy_checked)(rows, values, are_probabilities) < 0:
        return values, None
    kept, trust = (
        np.empty(len(rows), np.int64),
        np.array([] if confidence is None else confidence, float),
    )
    count = unchecked(copy_present)(rows, trust, values, kept, are_probabilities)
    if count < 0:
        row = -count - 1
        if len(trust) and not 0 <= trust[row] <= 1:
            fault = f"the confidence must be between 0 and 1, not {trust[row]:g}."
        else:
            fault = fault_in(rows[row], space_of(row))
        raise MarketmixError(f"{locate(row)}: {fault}")
    # A view would hold on to the room that was set aside for the absent.
    return values[:count].copy() if 2 * count < len(rows) else values[:count], kept[:count]


@kernel
def copy_present(
    source: Matrix, confidence: Vector, target: Matrix, kept: Integers, are_probabilities: bool
) -> int:
    """Copy each run of rows that are present, and return their count, or −1 − the row at fault."""
    count = run = 0
    for row in range(len(source) + 1):
        is_present = False
        for column in range(source.shape[1] if row < len(source) else 0):
            is_present |= not math.isnan(source[row, column])
        if is_present and len(confidence):
            if not 0 <= confidence[row] <= 1:
                return -1 - row
            is_present = confidence[row] > 0
        if is_present:
            kept[count + run] = row
            run += 1
        elif run:
            given, room = window(source, row - run, run), window(target, count, run)
            fault = copy_checked(given, room, are_probabilities)
            if fault >= 0:
                return -1 - (row - run + fault)
            count, run = count + run, 0
    return count


def unsound_rows(rows: Floats, space: Space) -> list[int]:
    """The positions of all the forecasts that `clean` would refuse. None may be absent."""
    rows, found, start = np.ascontiguousarray(rows, float), [], 0
    room, check = np.empty_like(rows), unchecked(copy_checked)
    while (at := check(rows[start:], room[start:], isinstance(space, Probabilities))) >= 0:
        found.append(start + at)
        start += at + 1
    return found


def fault_in(forecast: Floats, space: Space) -> str:
    """What is wrong with an unsound forecast."""
    if np.isnan(forecast).any():
        return f"the forecast has no number for {space.parts[np.isnan(forecast).argmax()]!r}."
    if (size := np.abs(forecast)).max() > LARGEST_VALUE:
        culprit = forecast[size.argmax()]
        return f"a forecast must be finite and within ±{LARGEST_VALUE:g}, not {culprit:g}."
    return space._fault(forecast) or "the forecast is not valid."


def clean_ragged(
    numbers: Floats,
    widths: Integers,
    confidence: Floats | None,
    outcomes_of: Callable[[int], tuple[Hashable, ...]],
    locate: Locator,
) -> tuple[Floats, Array]:
    """`clean` for probabilities laid end to end, in rows that each have their own outcomes."""
    checked, is_kept = np.empty_like(numbers), np.zeros(len(widths), bool)
    for rows, cells in by_width(widths):
        trust = None if confidence is None else confidence[rows]
        values, kept = _clean(
            numbers[cells],
            trust,
            lambda at: Space(outcomes_of(rows[at])),  # noqa: B023
            lambda at: locate(rows[at]),  # noqa: B023
        )
        present = slice(None) if kept is None else kept
        checked[cells[present]], is_kept[rows[present]] = values, True
    return checked[np.repeat(is_kept, widths)], np.flatnonzero(is_kept)
