"""Names for the array shapes that pass between Python and compiled code."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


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


def aligned_zeros(size: int) -> Vector:
    """Zeros that start on a cache line. A load must wait for a store that straddles two."""
    room = np.zeros(size + _CACHE_LINE // 8)
    return room[-room.ctypes.data % _CACHE_LINE // 8 :][:size]
