"""Arithmetic over a vector of experts, written so that it compiles to vector instructions.

Only loops that store nothing may reorder their sums. For a loop that stores, the compiler also
makes a scalar version, which it runs if the arrays may overlap. A reordered sum would differ in the
two, and so its last bits would depend on where the arrays lie in memory.
"""

import math

from marketmix._arrays import Vector
from marketmix._compiled import kernel
from marketmix._compiled.intrinsics import bits_of, from_bits, larger, multiply_add

# ln 2 in two parts, of which the first can be multiplied by an exponent without rounding.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_LOG2_E = 1 / math.log(2)
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the low bits
_MANTISSA_BITS = 52
_SMALLEST_EXPONENT = -708.0
# Series coefficients: of exp x from x² on, and of 2 atanh x from x³ on.
_TAYLOR = tuple(1 / math.factorial(order) for order in range(2, 14))
_ATANH = tuple(2 / order for order in range(3, 23, 2))
_ROOT_HALF_BITS, _ROUNDER_BITS = 0x3FE6A09E667F3BCD, 0x4338000000000000
_SMALLEST_NORMAL = 2.0**-1022
# A prediction this close to the outcome, relative to its size, missed only by rounding.
_ROUNDING = 1e-13


@kernel(inline=True, reorder=True)
def total_of(values: Vector) -> float:
    total = 0.0
    for index in range(len(values)):
        total += values[index]
    return total


@kernel(inline=True)
def count_positive(values: Vector) -> int:
    count = 0
    for index in range(len(values)):
        count += values[index] > 0
    return count


@kernel(inline=True, reorder=True)
def dot(one: Vector, other: Vector) -> float:
    total = 0.0
    for index in range(len(one)):
        total += one[index] * other[index]
    return total


@kernel(inline=True, reorder=True)
def mean_gap(values: Vector, top: float) -> float:
    """How far the values are below `top` on average, with no loss of digits if it is large."""
    total = 0.0
    for index in range(len(values)):
        total += _gap(top, values[index])
    return total / len(values)


@kernel(inline=True)
def _gap(top: float, value: float) -> float:
    """A kernel of its own, so that the caller's `reorder` cannot move `top` out of the sum."""
    return top - value


@kernel(inline=True)
def largest(values: Vector) -> float:
    """The maximum, or minus infinity if there are no values.

    Parameters
    ----------
    values
        Numbers, of which none may be NaN.

    Examples
    --------
    >>> import numpy as np
    >>> largest(np.array([1.0, 3.0, 2.0]))
    3.0
    """
    top = -math.inf
    for index in range(len(values)):
        top = larger(top, values[index])
    return top


@kernel(inline=True)
def smallest(values: Vector) -> float:
    """The minimum, or infinity if there are no values."""
    least = math.inf
    for index in range(len(values)):
        least = values[index] if values[index] < least else least
    return least


@kernel(inline=True)
def exponential(exponent: float) -> float:
    """exp of a number below 700, to one unit in the last place; 0 if subnormal.

    Unlike the C library's, it has no call or branch, and so runs eight at a time.
    """
    shifted = multiply_add(exponent, _LOG2_E, _ROUNDER)
    power = shifted - _ROUNDER
    x = multiply_add(power, -_LN2_LOW, multiply_add(power, -_LN2_HIGH, exponent))
    # Estrin's scheme, whose steps do not wait for one another as Horner's do.
    c, square = _TAYLOR, x * x
    low = multiply_add(multiply_add(c[3], x, c[2]), square, multiply_add(c[1], x, c[0]))
    middle = multiply_add(multiply_add(c[7], x, c[6]), square, multiply_add(c[5], x, c[4]))
    high = multiply_add(multiply_add(c[11], x, c[10]), square, multiply_add(c[9], x, c[8]))
    series = multiply_add(multiply_add(high, square * square, middle), square * square, low)
    near_one = 1 + multiply_add(square, series, x)
    scaled = from_bits(bits_of(near_one) + (bits_of(shifted) << _MANTISSA_BITS))
    return scaled if exponent > _SMALLEST_EXPONENT else 0.0


@kernel(inline=True)
def logarithm(number: float) -> float:
    """ln of a positive number or infinity, to two units in the last place. It vectorises too."""
    is_subnormal = number < _SMALLEST_NORMAL
    bits = bits_of(number * 2.0**_MANTISSA_BITS if is_subnormal else number)
    # The number is 2^power times a mantissa between √½ and √2.
    power = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = from_bits(bits - (power << _MANTISSA_BITS))
    twos = from_bits(_ROUNDER_BITS + power) - _ROUNDER - (_MANTISSA_BITS if is_subnormal else 0.0)
    ratio = (mantissa - 1) / (mantissa + 1)  # ln mantissa = 2 atanh ratio
    c, x = _ATANH, ratio * ratio
    square = x * x
    low = multiply_add(multiply_add(c[3], x, c[2]), square, multiply_add(c[1], x, c[0]))
    middle = multiply_add(multiply_add(c[7], x, c[6]), square, multiply_add(c[5], x, c[4]))
    high = multiply_add(multiply_add(c[9], x, c[8]), square * square, middle)
    tail = multiply_add(ratio * x, multiply_add(high, square * square, low), twos * _LN2_LOW)
    result = multiply_add(twos, _LN2_HIGH, multiply_add(2.0, ratio, tail))
    return result if number < math.inf else number


@kernel(inline=True)
def log_one_plus(number: float) -> float:
    """ln(1 + number), which keeps the digits of a small number. It vectorises too."""
    rounded = 1 + number
    # What the sum lost counts only near 1, where 2 − rounded is as good as 1/rounded.
    lost = (number - (rounded - 1)) * (2 - rounded) if rounded < 2 else 0.0
    return logarithm(rounded) + lost


@kernel(inline=True)
def snapped(prediction: float, outcome: float) -> float:
    """The outcome, if the prediction is that but for rounding."""
    return outcome if abs(prediction - outcome) <= _ROUNDING * abs(outcome) else prediction
