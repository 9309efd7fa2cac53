"""All of a formula's slopes for the price of about three values, by reverse differentiation.

The formula is run on a stand-in for its array, which records each NumPy operation. Only the common
ones are known. Any other raises, and the caller then takes a complex step for each weight.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from marketmix._arrays import Floats

# Takes the formula's slope along an operation's result to its slope along one argument.
_Pullback = Callable[[Any], Any]

# The partial derivatives of each function, given its result z. Names spare an import of SciPy.
_PARTIALS: dict[str, tuple[Callable[..., Any], ...]] = {
    "add": (lambda z, x, y: 1.0, lambda z, x, y: 1.0),
    "subtract": (lambda z, x, y: 1.0, lambda z, x, y: -1.0),
    "multiply": (lambda z, x, y: y, lambda z, x, y: x),
    "divide": (lambda z, x, y: 1 / y, lambda z, x, y: -z / y),
    "power": (lambda z, x, y: y * x ** (y - 1), lambda z, x, y: z * np.log(x)),
    "maximum": (lambda z, x, y: x >= y, lambda z, x, y: x < y),
    "minimum": (lambda z, x, y: x <= y, lambda z, x, y: x > y),
    "xlogy": (lambda z, x, y: np.log(y), lambda z, x, y: x / y),
    "rel_entr": (lambda z, x, y: np.log(x / y) + 1, lambda z, x, y: -x / y),
    "entr": (lambda z, x: -np.log(x) - 1,),
    "negative": (lambda z, x: -1.0,),
    "absolute": (lambda z, x: np.sign(x),),
    "square": (lambda z, x: 2 * x,),
    "sqrt": (lambda z, x: 0.5 / z,),
    "exp": (lambda z, x: z,),
    "expm1": (lambda z, x: np.exp(x),),
    "log": (lambda z, x: 1 / x,),
    "log2": (lambda z, x: 1 / (x * np.log(2)),),
    "log1p": (lambda z, x: 1 / (1 + x),),
}
_COMPARISONS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}


def reverse_slopes(function: Callable[[Any], Any], weights: Floats) -> Floats | None:
    """The slopes of a function at each row of weights; None if it does something unknown."""
    tape: list[_Traced] = []
    try:
        result = function(_Traced(weights, tape, []))
        result.slope = np.ones(len(weights))
        for node in reversed(tape):
            for argument, pullback in node.arguments if node.slope is not None else ():
                argument.add_slope(pullback(node.slope))
        return np.array(tape[0].slope, float, order="C").reshape(weights.shape)
    except Exception:  # the author never promised that anything but an array would work
        return None
    finally:
        tape.clear()  # it and its nodes refer to each other


class _Traced(NDArrayOperatorsMixin):
    """An array, and how it was made. It is no `ndarray`, so nothing can unwrap it unnoticed."""

    def __init__(
        self, array: Any, tape: "list[_Traced]", arguments: list[tuple[Any, _Pullback]]
    ) -> None:
        self.array, self.shape, self.ndim, self.tape = array, array.shape, array.ndim, tape
        self.arguments = [each for each in arguments if isinstance(each[0], _Traced)]
        self.slope: Any = None
        tape.append(self)

    def add_slope(self, slope: Any) -> None:
        if slope.shape != self.shape:  # this array was broadcast
            slope = slope.sum(tuple(range(slope.ndim - self.ndim)))
            slope = slope.sum(tuple(np.flatnonzero(np.equal(self.shape, 1))), keepdims=True)
        self.slope = slope if self.slope is None else self.slope + slope

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("A traced array cannot be converted.")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        arrays = [_array(each) for each in inputs]
        result, name = ufunc(*arrays), ufunc.__name__
        if name in _COMPARISONS:
            return result
        if name == "matmul":
            return self._product(result, *inputs)
        pullbacks = (_pullback(partial, result, arrays) for partial in _PARTIALS[name])
        return _Traced(result, self.tape, list(zip(inputs, pullbacks, strict=True)))

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        if function is np.where:
            mask, first, second = inputs
            chosen = np.where(mask, _array(first), _array(second))
            arguments = [(first, lambda slope: slope * mask), (second, lambda slope: slope * ~mask)]
            return _Traced(chosen, self.tape, arguments)
        if function is np.shape:
            return self.shape
        return getattr(_Traced, function.__name__)(*inputs, **options)

    def __getitem__(self, key: Any) -> "_Traced":
        def scatter(slope: Any) -> Any:
            whole = np.zeros(self.shape)
            np.add.at(whole, key, slope)
            return whole

        return _Traced(self.array[key], self.tape, [(self, scatter)])

    def sum(self, axis: int, keepdims: bool = False) -> "_Traced":
        total = self.array.sum(axis, keepdims=True)

        def spread(slope: Any) -> Any:
            return slope.reshape(total.shape).repeat(self.shape[axis], axis)

        return _Traced(total if keepdims else total.squeeze(axis), self.tape, [(self, spread)])

    def mean(self, axis: int, keepdims: bool = False) -> Any:
        return self.sum(axis, keepdims) / self.shape[axis]

    def prod(self, axis: int, keepdims: bool = False) -> Any:
        # A factor below 0 makes the slopes NaN, and the caller then takes complex steps.
        return np.exp(cast(Any, np.log(self)).sum(axis, keepdims))

    def norm(self, ord: float | None = None, axis: Any = None, keepdims: bool = False) -> Any:
        if ord in (None, 2):
            return np.sqrt((self * self).sum(axis, keepdims))
        return (abs(self) ** ord).sum(axis, keepdims) ** (1 / ord)

    def dot(self, other: Any) -> Any:
        return self @ other

    def _product(self, result: Any, rows: Any, constant: Any) -> "_Traced":
        factor = np.asarray(constant).reshape(self.shape[-1], -1).T
        return _Traced(result, self.tape, [(rows, lambda s: s.reshape(-1, len(factor)) @ factor)])


def _array(operand: Any) -> Any:
    return operand.array if isinstance(operand, _Traced) else operand


def _pullback(partial: Callable[..., Any], result: Any, arrays: list[Any]) -> _Pullback:
    return lambda slope: slope * partial(result, *arrays)
