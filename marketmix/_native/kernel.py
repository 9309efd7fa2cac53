"""The `kernel` decorator: a function compiled, on first use, for its annotated types."""

from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from typing import Any, TypedDict, TypeVar, Unpack, cast, get_type_hints, overload

import numpy as np

from marketmix._arrays import ArrayKind

Function = TypeVar("Function", bound=Callable[..., Any])


def array_kind(annotation: Any) -> ArrayKind | None:
    """The kind of array that an annotation stands for, if it stands for one."""
    kind = getattr(annotation, "__metadata__", (None,))[0]
    return kind if isinstance(kind, ArrayKind) else None


def require(value: Any, annotation: Any, place: str) -> None:
    """Refuse a value whose memory compiled code would misread."""
    if kind := array_kind(annotation):
        if not (
            isinstance(value, np.ndarray)
            and (value.dtype, value.ndim) == kind
            and value.flags.c_contiguous
        ):
            raise TypeError(f"{place} needs a C-contiguous {kind.ndim}-D {kind.dtype} array.")
    elif hasattr(annotation, "layout") and not isinstance(value, annotation):
        raise TypeError(f"{place} needs a {annotation.__name__}, not {type(value).__name__}.")


def annotations(function: Callable[..., Any], owner: type | None) -> tuple[list[Any], Any]:
    """The annotated argument types and return type; `owner` stands for a method's `self`."""
    hints = get_type_hints(function, include_extras=True)
    code = function.__code__
    names = code.co_varnames[: code.co_argcount]
    if owner is not None:
        hints[names[0]] = owner
    if missing := [name for name in (*names, "return") if name not in hints]:
        raise TypeError(f"{function.__qualname__} needs a type annotation for {missing[0]!r}.")
    return [hints[name] for name in names], hints["return"]


class Kernel:
    """A compiled function. Python and other kernels call it alike."""

    def __init__(self, function: Callable[..., Any], options: dict[str, bool]) -> None:
        self.function = function
        self.options = options
        self.owner: type | None = None
        update_wrapper(self, function)

    def __set_name__(self, owner: type, name: str) -> None:
        self.owner = self.owner or owner

    def __get__(self, instance: object, owner: type) -> Callable[..., Any]:
        return self if instance is None else partial(self, instance)

    def __call__(self, *arguments: Any) -> Any:
        for argument, annotation in zip(arguments, self.signature[0], strict=True):
            require(argument, annotation, self.function.__qualname__)
        return self.unchecked(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self.function, self.options), {"owner": self.owner}

    @cached_property
    def signature(self) -> tuple[list[Any], Any]:
        return annotations(self.function, self.owner)

    @cached_property
    def unchecked(self) -> Callable[..., Any]:
        """The entry from Python without its type checks, for callers that count nanoseconds."""
        from marketmix._native.compiler import entry_point

        return entry_point(self)

    @cached_property
    def _numba_type_(self) -> Any:
        from marketmix._native.linking import callee_type

        return callee_type(self)


class _Options(TypedDict, total=False):
    inline: bool
    reorder: bool
    allocates: bool
    deferred: bool


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Unpack[_Options]) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile a function or a `Struct` method with Numba, and cache it on disk.

    Annotate every argument and the result with `float`, `int`, `bool`, an array type such as
    `Vector`, or a `Struct` class; a result may also be None or a tuple. `inline` copies the
    body into its callers. `reorder` lets sums be reassociated, so that they vectorise.
    `allocates` lets the body create arrays. A `deferred` method is compiled when first called,
    not when its object is made, which spares most runs a path that they never take.

    >>> @kernel
    ... def halve(number: float) -> float:
    ...     return number / 2
    >>> halve(3.0)
    1.5
    """
    if strangers := options.keys() - _Options.__optional_keys__:
        raise TypeError(f"kernel has no option {min(strangers)!r}.")
    options = {name: options.get(name, False) for name in sorted(_Options.__optional_keys__)}
    return Kernel(function, options) if function else lambda late: Kernel(late, options)


def unchecked(function: Function) -> Function:
    """A kernel's bare entry point. Arguments of the wrong type will crash the process."""
    return cast(Function, cast(Kernel, function).unchecked)
