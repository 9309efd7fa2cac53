"""Weighted order statistics of each column of a table.

A short, wide table is sorted, all its columns at once. Any other is taken a column at a time: a
short one by weighing each value against all the others, and a long one by searching. All three ways
run in vector instructions, with next to no branch that depends on the values.
"""

import math

import numpy as np

from marketmix._arrays import Matrix, Vector, aligned_zeros
from marketmix._compiled import Struct, as_rows, as_vector, kernel, window
from marketmix._compiled.intrinsics import larger
from marketmix._convex.vectors import largest, smallest, total_of

# Masses that differ by this share of the total are equal but for rounding.
MASS_ROUNDING = 1e-12
# Sorting is quicker than searching up to this many rows for each column, and this many in all.
_ROWS_PER_COLUMN, _MOST_ROWS = 7, 64
# Weighing every value is quicker than searching up to this many rows.
_FEW_ROWS = 32
# Sorted rows are padded to a multiple of what one vector instruction takes.
_LANES = 4
# With this many values, a search starts with cheaper passes that only add up mass. It stops them
# once the mass is out by about that of this few values.
_MANY_VALUES, _FEW_VALUES = 256, 3


class Selector(Struct):
    """Workspace for the weighted quantiles of a table of up to this shape."""

    # For each column, the lower and upper quantile that were last found.
    lows: Vector
    highs: Vector
    column: Vector
    sorted_values: Vector
    sorted_weights: Vector

    def __init__(self, rows: int, columns: int) -> None:
        self.column = np.zeros(rows)
        self.lows, self.highs = np.zeros((2, columns))
        cells = min(rows, _MOST_ROWS) * (columns + _LANES)
        self.sorted_values, self.sorted_weights = aligned_zeros(cells), aligned_zeros(cells)

    @kernel(deferred=True)
    def quantiles_by_column(
        self, table: Matrix, weights: Vector, first: float, second: float
    ) -> None:
        """Find in each column the least values with these two masses at or below them."""
        total = total_of(weights)
        for column in range(table.shape[1]):
            values = _column_of(self, table, column)
            if len(values) <= _FEW_ROWS:
                self.lows[column], self.highs[column] = _weigh(values, weights, first, second)
                continue
            least, top = _least_and_greatest(values)
            low, up_to, following = _search(values, weights, first, least, 0.0, top, total)
            self.lows[column] = self.highs[column] = low
            if up_to < second:
                high, _, _ = _search(values, weights, second, following, up_to, top, total)
                self.highs[column] = high

    @kernel(deferred=True)
    def quantiles_by_sorting(
        self, table: Matrix, weights: Vector, first: float, second: float
    ) -> None:
        """The same, for a short table."""
        rows, columns = table.shape
        padded = columns + -columns % _LANES  # rounded up to a multiple
        # Equal weights need not be sorted, and give every column the same two ranks.
        are_equal = smallest(weights) == largest(weights)
        values = as_rows(self.sorted_values, rows, padded)
        masses = as_rows(self.sorted_weights, rows, padded)
        for row in range(rows):
            weight = weights[row]
            for column in range(columns):
                values[row, column], masses[row, column] = table[row, column], weight
        _sort_columns(values, masses, not are_equal)
        low = high = 0
        for column in range(columns):
            if column == 0 or not are_equal:
                mass, low, high = 0.0, 0, 0
                for row in range(rows - 1):
                    mass += masses[row, column]
                    low, high = low + (mass < first), high + (mass < second)
            self.lows[column], self.highs[column] = values[low, column], values[high, column]


@kernel(inline=True)
def find_medians(selector: Selector, table: Matrix, weights: Vector, medians: Vector) -> None:
    """Write each column's weighted median, or the midpoint if two values qualify."""
    _find_quantiles(selector, table, weights, 0.5 - MASS_ROUNDING)
    for column in range(len(medians)):
        medians[column] = (selector.lows[column] + selector.highs[column]) / 2


@kernel(inline=True)
def find_trimmed_means(
    selector: Selector, table: Matrix, weights: Vector, share: float, means: Vector
) -> None:
    """Write each column's weighted mean, less this share of the weight at each end."""
    _find_quantiles(selector, table, weights, share + MASS_ROUNDING)
    total = total_of(weights)
    for column in range(len(means)):
        low, high = selector.lows[column], selector.highs[column]
        excess = _clipped_excess(_column_of(selector, table, column), weights, low, high)
        # Clipping put the trimmed mass at the two ends. That at `low` adds no excess.
        excess -= share * total * (high - low)
        means[column] = min(low + max(excess, 0.0) / (total * (1 - 2 * share)), high)


@kernel(inline=True)
def _find_quantiles(selector: Selector, table: Matrix, weights: Vector, share: float) -> None:
    """Find the least values with this share of the weight at or below them, and with all but it."""
    total = total_of(weights)
    if table.shape[1] >= _LANES and len(table) <= min(
        _ROWS_PER_COLUMN * table.shape[1], _MOST_ROWS
    ):
        selector.quantiles_by_sorting(table, weights, total * share, total * (1 - share))
    else:
        selector.quantiles_by_column(table, weights, total * share, total * (1 - share))


@kernel(inline=True, allocates=True)  # Numba lets only such a kernel return a view
def _column_of(selector: Selector, table: Matrix, column: int) -> Vector:
    if table.shape[1] == 1:
        return as_vector(table)
    values = window(selector.column, 0, len(table))
    for row in range(len(values)):
        values[row] = table[row, np.uint64(column)]
    return values


@kernel(inline=True)
def _sort_columns(values: Matrix, weights: Matrix, moves_weights: bool) -> None:
    """Batcher's merge exchange, which compares the same runs of rows whatever they hold."""
    rows, longest = len(values), 1
    while 2 * longest < rows:
        longest *= 2
    run = longest
    while run:
        start, gap, reach = 0, run, longest
        while gap:
            for row in range(start, rows - gap, 2 * run):
                count = min(run, rows - gap - row)
                _exchange(values, weights, row, row + gap, count, moves_weights)
            start, gap, reach = run, reach - run, reach // 2
        run //= 2


@kernel(inline=True)
def _exchange(
    values: Matrix, weights: Matrix, first: int, second: int, rows: int, moves_weights: bool
) -> None:
    """Put the lesser of each pair of values in the first run of rows."""
    lesser = as_vector(window(values, first, rows))
    greater = as_vector(window(values, second, rows))
    lesser_weights = as_vector(window(weights, first, rows))
    greater_weights = as_vector(window(weights, second, rows))
    for cell in range(len(lesser)):
        one, other = lesser[cell], greater[cell]
        weight, other_weight = lesser_weights[cell], greater_weights[cell]
        # Written so that no store is conditional, which some processors do very slowly.
        lesser[cell], greater[cell] = -larger(-one, -other), larger(one, other)
        if moves_weights:
            lesser_weights[cell], greater_weights[cell] = (
                (other_weight, weight) if other < one else (weight, other_weight)
            )


@kernel(inline=True)
def _weigh(values: Vector, weights: Vector, first: float, second: float) -> tuple[float, float]:
    """The least values with these two masses at or below them, from the mass at every value."""
    low = high = -math.inf
    for index in range(len(values)):
        value = values[index]
        mass = _mass_up_to(values, weights, value)
        low = larger(low, -value if mass >= first else -math.inf)
        high = larger(high, -value if mass >= second else -math.inf)
    return -low, -high


@kernel
def _search(
    values: Vector,
    weights: Vector,
    mass: float,
    low: float,
    below: float,
    high: float,
    up_to: float,
) -> tuple[float, float, float]:
    """The least value with this mass at or below it, the mass that it has, and a bound on the next.

    The value lies from `low` to `high`. `below` is the mass below `low`, and `up_to` is the mass at
    or below `high`. Each pass narrows that range at a pivot, which is interpolated by mass. A pass
    reads all the values, because vector instructions make that cheaper than partitioning them.
    """
    following, miss, is_slow = high, math.inf, False
    near = up_to * _FEW_VALUES / len(values) if len(values) >= _MANY_VALUES else math.inf
    while low < high:
        if is_slow:  # the values may span many orders of magnitude, so take the geometric mean
            sign = int(low > 0) - int(high < 0)  # 0 if the range holds 0
            pivot = math.sqrt(abs(low)) * math.sqrt(abs(high)) * sign
        else:
            pivot = low + (high - low) * (mass - below) / (up_to - below)
        pivot = pivot if low < pivot < high else low
        if miss > near and low < pivot:
            found, left, right = _mass_up_to(values, weights, pivot), pivot, pivot
            near = near if below < found < up_to else math.inf  # values may be tied
        else:
            found, left, right = _split(values, weights, pivot, low, high)
        if found < mass:
            low, below = right, found
        else:
            high, up_to, following = left, found, right
        last_miss, miss = miss, abs(found - mass)
        # Interpolation is slow if it fails to halve the miss. It is tried again after one pass.
        is_almost_near = miss < 2 * near < math.inf
        is_slow = not is_slow and miss > last_miss / 2 and not is_almost_near
    return high, up_to, following


@kernel(reorder=True)
def _mass_up_to(values: Vector, weights: Vector, pivot: float) -> float:
    mass = 0.0
    for index in range(len(values)):
        weight = weights[index]
        mass += weight if values[index] <= pivot else 0.0
    return mass


@kernel(reorder=True)
def _split(
    values: Vector, weights: Vector, pivot: float, low: float, high: float
) -> tuple[float, float, float]:
    """The mass up to a pivot, the last value up to it, and the first value past it.

    Values on the wrong side count as `low` or `high`. With infinities the loop would not vectorise.
    """
    mass, left, right = 0.0, -math.inf, -math.inf
    for index in range(len(values)):
        value, weight = values[index], weights[index]
        mass += weight if value <= pivot else 0.0
        left = larger(left, value if value <= pivot else low)
        right = larger(right, -(high if value <= pivot else value))
    return mass, left, -right


@kernel(inline=True)
def _least_and_greatest(values: Vector) -> tuple[float, float]:
    least = top = -math.inf
    for index in range(len(values)):
        least, top = larger(least, -values[index]), larger(top, values[index])
    return -least, top


@kernel(reorder=True)
def _clipped_excess(values: Vector, weights: Vector, low: float, high: float) -> float:
    """The weighted sum of how far each value, clipped to the range, lies above `low`."""
    excess = 0.0
    for index in range(len(values)):
        excess += weights[index] * (min(max(values[index], low), high) - low)
    return excess
