"""Operations that Numba lacks, or does with checks that would outweigh a small round's work.

Python runs the bodies here. A kernel uses the generator of the same name in `lowering`.
"""

from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from marketmix._compiled.definition import Function, Intrinsic

Item = TypeVar("Item", bound=np.generic)


class _Intrinsic(Intrinsic):
    @property
    def _numba_type_(self) -> Any:
        from marketmix._compiled import lowering, numba_internals

        return numba_internals.type_of_intrinsic(getattr(lowering, self.function.__name__))


def _intrinsic(function: Function) -> Function:
    return cast(Function, wraps(function)(_Intrinsic(function)))


@_intrinsic
def window(array: NDArray[Item], start: int, count: int) -> NDArray[Item]:
    """A view of some rows of an array, which in a kernel costs less than a slice.

    Parameters
    ----------
    array
        A vector or a matrix.
    start
        The first row.
    count
        How many rows. They must all exist.

    Examples
    --------
    >>> window(np.arange(5.0), 1, 2)
    array([1., 2.])
    """
    return array[start : start + count]


@_intrinsic
def as_rows(vector: NDArray[Item], rows: int, columns: int) -> NDArray[Item]:
    """A view of the start of a vector as a matrix.

    Parameters
    ----------
    vector
        At least `rows * columns` numbers.
    rows, columns
        The shape of the matrix.

    Examples
    --------
    >>> as_rows(np.arange(5.0), 2, 2).tolist()
    [[0.0, 1.0], [2.0, 3.0]]
    """
    return vector[: rows * columns].reshape(rows, columns)


@_intrinsic
def as_vector(matrix: NDArray[Item]) -> NDArray[Item]:
    """A matrix's rows, end to end."""
    return matrix.reshape(-1)


@_intrinsic
def larger(one: float, other: float) -> float:
    """`max` for numbers that are not NaN, which lets a running maximum vectorise."""
    return max(one, other)


@_intrinsic
def bits_of(number: float) -> int:
    """A double's bits, as a signed integer."""
    return int(np.float64(number).view(np.int64))


@_intrinsic
def from_bits(bits: int) -> float:
    """The double with these bits."""
    return float(np.int64(bits).view(np.float64))


@_intrinsic
def multiply_add(first: float, second: float, addend: float) -> float:
    """first·second + addend, in one instruction where the processor has it."""
    return first * second + addend
