"""What the compiler is told about a kernel: its function, its options and its annotated types.

The compiler imports these, and `kernel` imports the compiler, so they cannot live in `kernel`.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, get_type_hints

from marketmix._arrays import ArrayKind

Function = TypeVar("Function", bound=Callable[..., Any])


def array_kind(annotation: Any) -> ArrayKind | None:
    """The kind of array that an annotation stands for, if it stands for one."""
    kind = getattr(annotation, "__metadata__", (None,))[0]
    return kind if isinstance(kind, ArrayKind) else None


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


class Definition:
    """A function to compile. `owner` is the class of which it is a method, if it is one."""

    def __init__(self, function: Callable[..., Any], options: dict[str, bool]) -> None:
        self.function, self.options = function, options
        self.owner: type | None = None

    @cached_property
    def signature(self) -> tuple[list[Any], Any]:
        return annotations(self.function, self.owner)

    @property
    def is_built_in(self) -> bool:
        return (self.function.__module__ or "").startswith("marketmix.")


class Intrinsic:
    """A function for which kernels use the code generator of the same name."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)
