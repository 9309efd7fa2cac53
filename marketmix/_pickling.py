"""Pickles arrays by value, so that a copy shares no memory with the original."""

import weakref
from types import MappingProxyType
from typing import Any

import numpy as np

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
