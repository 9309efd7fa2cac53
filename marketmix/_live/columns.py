"""Arrays as JSON, compressed so that a state of many series is small and quick."""

import base64
import math
from typing import Any

import numpy as np
from isal import isal_zlib  # zlib's format, at ten times its speed

from marketmix._arrays import Array
from marketmix._contracts.labels import pack_labels, unpack_labels

_MOST_SPELT_OUT = 32
_TYPES = "biufM"


def packed(array: Array) -> dict[str, Any]:
    """An array as JSON. A long one is compressed, and one of labels lists each of them once.

    >>> unpacked(packed(np.arange(100.0).reshape(50, 2)))[-1]
    array([98., 99.])
    """
    if array.dtype.kind == "O":
        codes = {label: code for code, label in enumerate(dict.fromkeys(array.tolist()))}
        each = np.fromiter(map(codes.__getitem__, array.tolist()), np.int64, len(array))
        return {"labels": pack_labels(list(codes)), "codes": packed(each)}
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    form: dict[str, Any] = {"type": array.dtype.str, "shape": list(array.shape)}
    if array.size <= _MOST_SPELT_OUT:
        return form | {"values": (array.view("<i8") if array.dtype.kind == "M" else array).ravel()}
    # Like bytes of the numbers down a column are alike, so they compress best side by side.
    planes = array.ravel("F").view(np.uint8).reshape(-1, array.itemsize).T
    packer = isal_zlib.compressobj()
    pieces = [*(packer.compress(plane.tobytes()) for plane in planes), packer.flush()]
    return form | {"zlib": base64.b64encode(b"".join(pieces)).decode()}


def unpacked(saved: dict[str, Any], dtype: Any = None, *shape: int) -> Array:
    """The inverse of `packed`. Given a type, it must have that, and the shape or one axis."""
    array = _unpacked(saved)
    if dtype is not None:
        lengths = zip(array.shape, shape or [-1], strict=True)
        if array.dtype != dtype or any(needed not in (found, -1) for found, needed in lengths):
            raise ValueError("an array has the wrong type or length")
    return array


def _unpacked(saved: dict[str, Any]) -> Array:
    if "labels" in saved:
        return np.asarray(
            np.fromiter(unpack_labels(saved["labels"]), object)[unpacked(saved["codes"])]
        )
    dtype, shape = np.dtype(saved["type"]), saved["shape"]
    if dtype.kind not in _TYPES:
        raise ValueError(f"an array has the type {dtype}")
    if "values" in saved:
        return np.array(saved["values"], dtype).reshape(shape)
    size = max(math.prod(shape) * dtype.itemsize, 1)
    try:
        planes = isal_zlib.decompressobj().decompress(base64.b64decode(saved["zlib"]), size)
    except isal_zlib.error as error:  # type: ignore[misc]  # its stub says an instance
        raise ValueError(f"an array cannot be unpacked: {error}") from None
    by_number = np.frombuffer(planes, np.uint8).reshape(dtype.itemsize, -1).T
    return np.ascontiguousarray(by_number.copy().view(dtype).reshape(shape, order="F"))
