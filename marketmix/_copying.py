"""Objects that no caller can change by accident, and whose copies share nothing with them."""

import copy
import threading
import weakref
from collections.abc import Callable
from functools import cached_property, wraps
from types import MappingProxyType
from typing import Any, Self, TypeVar, cast

import numpy as np

Value = TypeVar("Value")
Method = TypeVar("Method", bound=Callable[..., Any])

# One stand-in for each array while a pickler holds it, so that what was shared stays shared.
_STAND_INS: "weakref.WeakValueDictionary[int, _ArrayByValue]" = weakref.WeakValueDictionary()


class _ArrayByValue:
    """Pickles as an array's bytes, which joblib cannot map, nor protocol 5 pass by reference."""

    def __init__(self, array: np.ndarray[Any, Any]) -> None:
        self.array = array

    def __reduce__(self) -> tuple[Any, ...]:
        array = self.array
        return _rebuild, (array.tobytes(), array.dtype, array.shape, array.flags.writeable)


def _rebuild(data: bytes, dtype: Any, shape: tuple[int, ...], is_writable: bool) -> Any:
    array = np.frombuffer(data, dtype).reshape(shape).copy()
    array.flags.writeable = is_writable
    return array


def pickled_by_value(value: Any) -> Any:
    """What to pickle in place of an attribute, so that its arrays come back as their own."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return _STAND_INS.setdefault(id(value), _ArrayByValue(value))
    if isinstance(value, tuple) and value and isinstance(value[0], np.ndarray):
        return getattr(value, "_make", tuple)(map(pickled_by_value, value))
    if type(value) in (dict, MappingProxyType):
        return {key: pickled_by_value(item) for key, item in value.items()}
    return value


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


class Synchronised:
    """An object that changes. One thread uses it at a time, and no copy shares anything with it."""

    _lock: "threading.RLock"

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        self = super().__new__(cls)
        vars(self)["_lock"] = threading.RLock()
        return self

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = Synchronised.__new__(type(self))
        twin.__setstate__(self._copied_state(memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {name: pickled_by_value(value) for name, value in self._copied_state({}).items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def _copied_state(self, memo: dict[int, Any]) -> dict[str, Any]:
        with self._lock:
            state = {name: value for name, value in vars(self).items() if name != "_lock"}
            return copy.deepcopy(state, memo)


def synchronised(method: Method) -> Method:
    """Hold the object's lock for the length of a call."""

    @wraps(method)
    def locked(self: Synchronised, *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            return method(self, *arguments, **keywords)

    return cast(Method, locked)
