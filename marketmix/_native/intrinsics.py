"""Operations that Numba lacks, or does with checks that would outweigh a small round's work."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from marketmix._native.kernel import Function

Item = TypeVar("Item", bound=np.generic)


class _Intrinsic:
    """A function for which kernels use the code generator of the same name in `generators`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    @property
    def _numba_type_(self) -> Any:
        from numba.core.registry import cpu_target

        from marketmix._native import generators

        generator = getattr(generators, self.function.__name__)
        return cpu_target.typing_context.resolve_value_type(generator)


def _intrinsic(function: Function) -> Function:
    return cast(Function, _Intrinsic(function))


@_intrinsic
def window(array: NDArray[Item], start: int, count: int) -> NDArray[Item]:
    """`count` rows of an array from `start` on. In a kernel, nothing checks that they exist."""
    return array[start : start + count]


@_intrinsic
def as_rows(vector: NDArray[Item], rows: int, columns: int) -> NDArray[Item]:
    """The start of a vector as a matrix. In a kernel, nothing checks that it is long enough."""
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
