"""Objects that no caller can change by accident."""

from collections.abc import Callable
from functools import cached_property, wraps
from types import MappingProxyType
from typing import Any, Self, TypeVar

import numpy as np

from marketmix._pickling import pickled_by_value

Value = TypeVar("Value")


def read_only(value: Value) -> Value:
    """A value whose arrays and dicts refuse to be written to. It must not be the caller's own."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, dict):
        locked: Any = MappingProxyType({key: read_only(item) for key, item in value.items()})
        return locked  # type: ignore[no-any-return]
    elif isinstance(value, tuple) and value and isinstance(value[0], np.ndarray):
        for item in value:
            read_only(item)
    return value


def read_only_property(compute: Callable[[Any], Value]) -> "cached_property[Value]":
    """A property that is worked out once, and then cannot be written to."""
    return cached_property(wraps(compute)(lambda self: read_only(compute(self))))


class ReadOnly:
    """An object whose arrays stay read-only, in every copy of it. Subclasses have no slots."""

    def __attrs_post_init__(self) -> None:
        self.__setstate__(vars(self))

    def __getstate__(self) -> dict[str, Any]:
        return {name: pickled_by_value(value) for name, value in vars(self).items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: read_only(value) for name, value in state.items()})

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin
