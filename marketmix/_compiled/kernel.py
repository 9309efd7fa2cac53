"""The `kernel` decorator: a function compiled, on first use, for its annotated types."""

from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from typing import Any, cast, overload

import numpy as np

from marketmix._compiled.definition import Definition, Function
from marketmix._compiled.layout import require_type


class Kernel(Definition):
    """A compiled function. Python and other kernels call it alike."""

    def __init__(self, function: Callable[..., Any], options: dict[str, bool]) -> None:
        super().__init__(function, options)
        update_wrapper(self, function)

    def __set_name__(self, owner: type, name: str) -> None:
        self.owner = self.owner or owner

    def __get__(self, instance: object, owner: type) -> Callable[..., Any]:
        return self if instance is None else partial(self, instance)

    def __call__(self, *arguments: Any) -> Any:
        name, annotated = self.function.__qualname__, self.signature[0]
        if len(arguments) != len(annotated):
            raise TypeError(f"{name} takes {len(annotated)} arguments, not {len(arguments)}.")
        for argument, annotation in zip(arguments, annotated, strict=True):
            require_type(argument, annotation, name)
        return self.unchecked(*map(writable, arguments))

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self.function, self.options), {"owner": self.owner}

    @cached_property
    def unchecked(self) -> Callable[..., Any]:
        """The entry point without the checks of `__call__`, which cost more than a small kernel."""
        from marketmix._compiled.compiler import entry_point

        return entry_point(self)

    @cached_property
    def _numba_type_(self) -> Any:
        from marketmix._compiled.compiler import callee_type

        return callee_type(self)


def writable(value: Any) -> Any:
    """The value, or a copy if it is a read-only array, since compiled code ignores that flag."""
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.writeable else value


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(
    *,
    inline: bool = False,
    reorder: bool = False,
    allocates: bool = False,
    deferred: bool = False,
    check_bounds: bool = True,
) -> Callable[[Function], Function]: ...
def kernel(
    function: Any = None,
    /,
    *,
    inline: bool = False,
    reorder: bool = False,
    allocates: bool = False,
    deferred: bool = False,
    check_bounds: bool = True,
) -> Any:
    """Compile a function or a `Struct` method with Numba on first use, and cache it on disk.

    Annotate every argument and the result with `float`, `int`, `bool`, an array type such as
    `Vector`, or a `Struct` class. A result may also be None or a tuple.

    Parameters
    ----------
    function
        The function, when the decorator is used without options.
    inline
        Copy the body into the kernels that call it.
    reorder
        Let sums be taken in any order, so that they vectorise.
    allocates
        Let the body create arrays.
    deferred
        Compile a method when it is first called, and not when its object is made. That spares
        most runs a path that they never take.
    check_bounds
        Raise `IndexError` for an index past the end of an array. Without the check a loop may run
        faster, but a wrong index corrupts memory. marketmix's own kernels do without it.

    Examples
    --------
    >>> @kernel
    ... def halve(number: float) -> float:
    ...     return number / 2
    >>> halve(3.0)
    1.5
    """
    options = {
        "inline": inline,
        "reorder": reorder,
        "allocates": allocates,
        "deferred": deferred,
        "check_bounds": check_bounds,
    }
    if function is None:
        return partial(Kernel, options=options)
    return Kernel(function, options)


def unchecked(function: Function) -> Function:
    """A kernel's bare entry point. Arguments of the wrong type will crash the process."""
    return cast(Function, cast(Kernel, function).unchecked)


def without_gil(function: Function) -> Function:
    """A bare entry point that releases the GIL. No other thread may use what it changes."""
    from marketmix._compiled.compiler import entry_point

    return cast(Function, entry_point(cast(Kernel, function), holds_gil=False))
