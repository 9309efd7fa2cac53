"""Complex arrays on which NumPy's non-analytic functions keep a derivative.

The imaginary part of f(x + ih) is h f′(x) to full precision, provided f is analytic. `abs` and
`norm` are not, and would silently give 0; `entr` and others refuse complex numbers.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from marketmix._arrays import Array


def _absolute(numbers: Array) -> Array:
    return np.where(numbers.real < 0, -numbers, numbers)


def _times_log(factor: Array, argument: Array) -> Any:
    return factor * np.log(np.where(factor == 0, 1, argument))


def _norm(vectors: Array, ord: float | None = None, axis: Any = None, keepdims: Any = False) -> Any:
    order = ord or 2
    return (_absolute(vectors) ** order).sum(axis, keepdims=keepdims) ** (1 / order)


def _variance(numbers: Array, axis: Any = None) -> Any:
    return ((numbers - numbers.mean(axis, keepdims=True)) ** 2).mean(axis)


# By name, so that SciPy is not imported for an author who does not use it.
_CONTINUATIONS: dict[str, Callable[..., Any]] = {
    "absolute": _absolute,
    "fabs": _absolute,
    "conjugate": np.positive,
    "sign": lambda x: np.sign(x.real),
    "cbrt": lambda x: x ** (1 / 3),
    "hypot": lambda x, y: np.sqrt(x * x + y * y),
    "vecdot": lambda x, y, axis=-1: (x * y).sum(axis),
    "entr": lambda x: -_times_log(x, x),
    "xlogy": _times_log,
    "rel_entr": lambda x, y: _times_log(x, x / y),
    "kl_div": lambda x, y: _times_log(x, x / y) - x + y,
    "norm": _norm,
    "vector_norm": _norm,
    "var": _variance,
}


class Analytic(np.ndarray[Any, np.dtype[np.complex128]]):
    """View a complex array as this before passing it to a formula."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if "out" in options:
            options["out"] = _plain(options["out"])
        continuation = _CONTINUATIONS.get(ufunc.__name__) if method == "__call__" else None
        return _analytic((continuation or getattr(ufunc, method))(*_plain(inputs), **options))

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        if continuation := _CONTINUATIONS.get(function.__name__):
            return _analytic(continuation(*_plain(inputs), **options))
        return _analytic(super().__array_function__(function, types, inputs, options))


def _plain(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(each.view(np.ndarray) if isinstance(each, Analytic) else each for each in inputs)


def _analytic(result: Any) -> Any:
    is_complex = isinstance(result, np.ndarray) and result.dtype.kind == "c"
    return result.view(Analytic) if is_complex else result
