"""The arrays that pass between users, Python and compiled code."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from marketmix._errors import MarketmixError


class ArrayKind(NamedTuple):
    """What compiled code needs to know of a C-contiguous array."""

    dtype: str
    ndim: int


Array = NDArray[Any]
Floats = NDArray[np.float64]
Vector = Annotated[Floats, ArrayKind("float64", 1)]
Matrix = Annotated[Floats, ArrayKind("float64", 2)]
Integers = Annotated[NDArray[np.int64], ArrayKind("int64", 1)]
# Unsigned, so that indexing by an id compiles without a test for negative indices.
Ids = Annotated[NDArray[np.uint32], ArrayKind("uint32", 1)]

_CACHE_LINE = 64


def aligned_vectors(count: int, size: int) -> list[Vector]:
    """Several `aligned_zeros`."""
    return [aligned_zeros(size) for _ in range(count)]


def aligned_zeros(size: int) -> Vector:
    """Zeros that start on a cache line. A load must wait for a store that straddles two."""
    room = np.zeros(size + _CACHE_LINE // 8)
    return room[-room.ctypes.data % _CACHE_LINE // 8 :][:size]


def has_masks(given: Sequence[Any]) -> bool:
    """Whether nested lists hold a masked array, whose mask `np.asarray` would drop."""
    kinds = set(map(type, given))
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        return True
    is_nested = not kinds.isdisjoint((list, tuple))
    return is_nested and has_masks([x for row in given if type(row) in (list, tuple) for x in row])


def as_floats(given: Any, what: str) -> Floats:
    """A C-contiguous float array, in which None, NA and masked entries are NaN."""
    try:
        if np.ma.isMaskedArray(given):
            given = np.ma.filled(given.astype(float), np.nan)
        elif isinstance(given, list | tuple) and has_masks(given):
            given = [as_floats(each, what) for each in given]
        elif _holds_times(given):
            raise ValueError("some are dates or times")
        if hasattr(given, "isna"):  # pandas, whose NA NumPy cannot convert
            given = given.to_numpy(float, na_value=np.nan)
        if np.iscomplexobj(given):
            raise ValueError("some are complex")
        return np.asarray(given, float, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise MarketmixError(f"The {what} must be an array of numbers: {error}.") from None


def _holds_times(given: Any) -> bool:
    """Whether this is an array or series of times, which would pass for counts from an epoch."""
    dtype: Any = getattr(given, "dtype", None)
    return bool(
        dtype.is_temporal()
        if hasattr(dtype, "is_temporal")
        else getattr(dtype, "kind", None) in ("m", "M")
    )
