"""The machine code behind `intrinsics`, a generator for each, and behind `max` and `min`."""

import operator
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from marketmix._compiled.arrays import WORD, parts_of, view
from marketmix._compiled.lowering import StructType


@intrinsic
def address_of(context: Any, struct_type: StructType) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], WORD)

    return types.int64(struct_type), lower


def _require_room(context: Any, builder: Any, room: Any, *counts: Any) -> None:
    """In a kernel that checks bounds, raise unless each count is from 0 to `room`."""
    for count in counts if context.enable_boundscheck else ():
        with cgutils.if_unlikely(builder, builder.icmp_unsigned(">", count, room)):
            context.call_conv.return_user_exc(builder, IndexError, ("a view is out of bounds",))


@intrinsic
def window(context: Any, kind: Any, start: Any, count: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole, first, length = arguments
        data, (rows, *row) = parts_of(context, builder, kind, whole)
        _require_room(context, builder, rows, builder.add(first, length), first)
        data = builder.gep(data, [builder.mul(first, row[0]) if row else first])
        return view(context, builder, kind, data, [length, *row])

    return kind(kind, types.int64, types.int64), lower


@intrinsic
def as_rows(context: Any, kind: Any, rows: Any, columns: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, shape = parts_of(context, builder, kind, arguments[0])
        _require_room(context, builder, reduce(builder.mul, shape), builder.mul(*arguments[1:]))
        return view(context, builder, signature.return_type, data, list(arguments[1:]))

    return kind.copy(ndim=2)(kind, types.int64, types.int64), lower


@intrinsic
def as_vector(context: Any, kind: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, shape = parts_of(context, builder, kind, arguments[0])
        return view(context, builder, signature.return_type, data, [reduce(builder.mul, shape)])

    return kind.copy(ndim=1)(kind), lower


def _reinterpretation(source: Any, target: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return target(source), lower


@intrinsic
def bits_of(context: Any, number: Any) -> Any:
    return _reinterpretation(types.float64, types.int64)


@intrinsic
def from_bits(context: Any, bits: Any) -> Any:
    return _reinterpretation(types.int64, types.float64)


def _llvm_function(name: str, arity: int, assuming: tuple[str, ...] = ()) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        double = ir.DoubleType()
        kind = ir.FunctionType(double, [double] * arity)
        function = builder.module.declare_intrinsic(name, [double], kind)
        return builder.call(function, arguments, fastmath=assuming)

    return types.float64(*[types.float64] * arity), lower


@intrinsic
def multiply_add(context: Any, first: Any, second: Any, addend: Any) -> Any:
    return _llvm_function("llvm.fmuladd", 3)


@intrinsic
def larger(context: Any, one: Any, other: Any) -> Any:
    return _llvm_function("llvm.maxnum", 2, assuming=("nnan", "nsz"))


def _choice(wins: Any) -> Any:
    """`max` or `min` of two numbers: as in Python, the first stands unless the second wins."""

    @intrinsic
    def choose(context: Any, first: Any, second: Any) -> Any:
        kind = context.unify_types(types.unliteral(first), types.unliteral(second))

        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            compare = context.get_function(wins, types.boolean(kind, kind))
            return builder.select(compare(builder, arguments[::-1]), *arguments[::-1])

        return kind(kind, kind), lower

    return choose


maximum, minimum = _choice(operator.gt), _choice(operator.lt)
