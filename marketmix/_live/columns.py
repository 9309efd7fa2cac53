"""Many records of one form as columns, so that a state of many series is small and quick."""

import base64
import itertools
import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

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
    # Like bytes of neighbouring numbers are alike, so they compress best side by side.
    planes = array.reshape(-1).view(np.uint8).reshape(-1, array.itemsize).T
    return form | {"zlib": base64.b64encode(zlib.compress(planes.tobytes(), 1)).decode()}


def unpacked(saved: dict[str, Any]) -> Array:
    """The inverse of `packed`."""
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
        planes = zlib.decompressobj().decompress(base64.b64decode(saved["zlib"]), size)
    except zlib.error as error:
        raise ValueError(f"an array cannot be unpacked: {error}") from None
    by_number = np.frombuffer(planes, np.uint8).reshape(dtype.itemsize, -1).T
    return np.asarray(by_number.copy().view(dtype).reshape(shape))


def to_columns(records: Sequence[Any]) -> dict[str, Any]:
    """Nested dicts, lists and arrays, with each field of all the records in one array.

    >>> from_columns(to_columns([{"a": [1, 2]}, None, {"a": []}]), 3)
    [{'a': [1, 2]}, None, {'a': []}]
    """
    forms: dict[Any, list[int]] = {}
    for at, record in enumerate(records):
        forms.setdefault(_form(record), []).append(at)
    if len(forms) > 1:
        which = np.empty(len(records), np.int64)
        for code, places in enumerate(forms.values()):
            which[places] = code
        parts = [to_columns([records[at] for at in places]) for places in forms.values()]
        return {"forms": parts, "which": packed(which)}
    match next(iter(forms), None):
        case ("fields", *names):
            return {"fields": {name: to_columns([x[name] for x in records]) for name in names}}
        case ("arrays", _, _):
            shapes = np.array([each.shape for each in records], np.int64)
            return {"shapes": packed(shapes), "cells": packed(np.concatenate(records, axis=None))}
        case "lists":
            lengths, items = np.fromiter(map(len, records), np.int64), itertools.chain(*records)
            return {"lengths": packed(lengths), "items": to_columns(list(items))}
        case ("numbers", dtype):
            return {"numbers": packed(np.array(records, dtype))}
        case "text":
            return {"numbers": packed(np.fromiter(records, object))}
    return {"plain": list(records)}


def from_columns(saved: dict[str, Any], count: int) -> list[Any]:
    """The inverse of `to_columns`, which was given so many records."""
    records: list[Any]
    if "forms" in saved:
        which = unpacked(saved["which"])
        parts = [
            iter(from_columns(x, int((which == at).sum()))) for at, x in enumerate(saved["forms"])
        ]
        records = [next(parts[code], None) for code in which.tolist()]
    elif "fields" in saved:
        fields = {name: from_columns(each, count) for name, each in saved["fields"].items()}
        rows = zip(*fields.values(), strict=True) if fields else [()] * count
        records = [dict(zip(fields, row, strict=True)) for row in rows]
    elif "shapes" in saved:
        shapes, cells = unpacked(saved["shapes"]), unpacked(saved["cells"])
        pieces = zip(_cut(cells, shapes.prod(axis=1)), shapes.tolist(), strict=True)
        records = [piece.reshape(shape) for piece, shape in pieces]
    elif "lengths" in saved:
        lengths = unpacked(saved["lengths"])
        records = _cut(from_columns(saved["items"], int(lengths.sum())), lengths)
    else:
        records = (
            unpacked(saved["numbers"]).tolist() if "numbers" in saved else list(saved["plain"])
        )
    if len(records) != count:
        raise ValueError("its columns differ in length")
    return records


def _form(record: Any) -> Any:
    if isinstance(record, dict):
        return "fields", *record
    if isinstance(record, np.ndarray):
        return ("arrays", record.dtype, record.ndim) if record.dtype.kind in _TYPES else None
    if isinstance(record, list | tuple):
        return "lists"
    if record is None or isinstance(record, str):
        return "text"
    if isinstance(record, float | bool | np.number | np.bool_):
        return "numbers", type(record)
    return ("numbers", np.int64) if isinstance(record, int) and abs(record) < 2**63 else None


def _cut(whole: Any, lengths: Array) -> list[Any]:
    return [whole[start:end] for start, end in itertools.pairwise([0, *lengths.cumsum().tolist()])]
