"""Reads and makes arrays in a few instructions. Numba's own way takes several times as many.

The optimiser would end with the same machine code, but getting there is much of a first run.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

WORD = ir.IntType(64)


def parts_of(context: Any, builder: Any, kind: Any, array: Any) -> tuple[Any, list[Any]]:
    """An array's data and shape."""
    model = context.data_model_manager[kind]
    shape = cgutils.unpack_tuple(builder, model.get(builder, array, "shape"))
    return model.get(builder, array, "data"), shape


def view(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """A C-contiguous array that owns nothing, and so needs no reference counting."""
    model, item = context.data_model_manager[kind], WORD(kind.dtype.bitwidth // 8)
    strides = [builder.mul(shape[1], item), item] if kind.ndim == 2 else [item]
    members = {
        "nitems": reduce(builder.mul, shape),
        "itemsize": item,
        "data": data,
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
    }
    array = context.get_constant_null(kind)
    for name, value in members.items():
        array = model.set(builder, array, value, name)
    return array


def plain_indexing(context: Any, function: Any, signature: Any) -> Callable[..., Any] | None:
    """Code for `len`, or for indexing a vector or matrix by integers. None for anything else."""
    kind, *rest = signature.args or [None]
    if not (isinstance(kind, types.Array) and kind.layout == "C" and kind.ndim in (1, 2)):
        return None
    function = getattr(function, "typing_key", function)
    if function is len:
        return lambda builder, values, *_: parts_of(context, builder, kind, values[0])[1][0]
    if function is not operator.getitem and function is not operator.setitem:
        return None
    is_pair = isinstance(rest[0], types.BaseTuple)
    axes = list(rest[0]) if is_pair else rest[:1]
    is_row = len(axes) < kind.ndim
    if not all(isinstance(each, types.Integer) for each in axes) or (is_row and rest[1:]):
        return None

    def lower(builder: Any, values: Any, location: Any = None) -> Any:
        data, shape = parts_of(context, builder, kind, values[0])
        given = cgutils.unpack_tuple(builder, values[1]) if is_pair else [values[1]]
        for axis, (index, index_kind) in enumerate(zip(given, axes, strict=True)):
            index = context.cast(builder, index, index_kind, types.intp)
            if index_kind.signed:
                is_negative = builder.icmp_signed("<", index, WORD(0))
                index = builder.add(index, builder.select(is_negative, shape[axis], WORD(0)))
            data = builder.gep(data, [reduce(builder.mul, shape[axis + 1 :], index)])
        if is_row:
            return view(context, builder, signature.return_type, data, shape[1:])
        if function is operator.getitem:
            return context.unpack_value(builder, kind.dtype, data)
        value = context.cast(builder, values[2], rest[1], kind.dtype)
        context.pack_value(builder, kind.dtype, value, data)
        return context.get_dummy_value()

    return lower
