"""Teaches Numba the types and operations that kernels add to it, and generates their code.

In order: the types; arrays that own nothing; a struct's fields; calls to methods and to other
kernels; and one generator for each function in `intrinsics`, under the same name.
"""

import hashlib
from functools import cache, partial, reduce
from typing import Any, get_args, get_origin

from llvmlite import ir
from numba import types
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    unbox,
)

from marketmix._compiled.definition import array_kind
from marketmix._compiled.layout import Method, is_struct, link_deferred_method
from marketmix._compiled.numba_internals import (
    AttributeTemplate,
    Conversion,
    Signature,
    cgutils,
    converts_safely,
    lower_constant,
    lower_getattr_generic,
    lower_setattr_generic,
)

_WORD = ir.IntType(64)


class StructType(types.Type):
    """A pointer to a `Struct`. Its name has a digest of the layout, for the disk cache's key."""

    def __init__(self, name: str, members: dict[str, tuple[int, Any]], bases: list[str]) -> None:
        self.members = members
        self.bases = bases
        digest = hashlib.sha256(repr((name, members, bases)).encode()).hexdigest()[:8]
        super().__init__(f"{name.rpartition('.')[2]}_{digest}")

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other.name in self.bases else None


class _FixedSignature(types.Callable):
    """A callable with one signature. Each subclass registers its own code for the call."""

    def __init__(self, name: str, arguments: tuple[Any, ...], result: Any) -> None:
        self.arguments, self.result = arguments, result
        super().__init__(f"{name}{arguments} -> {result}")

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or not converts_safely(context, arguments, self.arguments):
            return None
        return Signature(self.result, self.arguments, recvr=self)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [self.result(*self.arguments)], False

    def get_impl_key(self, signature: Any) -> Any:
        return type(self)


class MethodType(_FixedSignature):
    """A method with its receiver. At run time it is just the receiver's address."""

    def __init__(self, name: str, method: Method) -> None:
        self.method_name, self.offset, self.is_deferred = name, method.offset, method.is_deferred
        arguments, result = tuple(map(numba_type, method.arguments)), numba_type(method.result)
        label = f"deferred {name}" if self.is_deferred else name
        super().__init__(f"{label} at {self.offset}", arguments, result)


class CalleeType(_FixedSignature):
    """A kernel that another calls by name. Its code is linked into the caller's."""

    def __init__(self, compiled: Any) -> None:
        self.compiled, signature = compiled, compiled.signature
        super().__init__(compiled.fndesc.unique_name, signature.args, signature.return_type)


register_model(StructType)(models.OpaqueModel)
register_model(MethodType)(models.OpaqueModel)
register_model(CalleeType)(models.OpaqueModel)


def numba_type(annotation: Any) -> Any:
    """The Numba type that an annotation stands for."""
    if kind := array_kind(annotation):
        return types.Array(getattr(types, kind.dtype), kind.ndim, "C")
    if is_struct(annotation):
        return _struct_type(annotation)
    if get_origin(annotation) is list:
        return types.CPointer(numba_type(get_args(annotation)[0]))
    if get_origin(annotation) is tuple:
        return types.Tuple([numba_type(item) for item in get_args(annotation)])
    scalars = {float: types.float64, int: types.int64, bool: types.boolean, type(None): types.none}
    if annotation not in scalars:
        raise TypeError(f"A kernel cannot take or return {annotation!r}.")
    return scalars[annotation]


@cache
def _struct_type(owner: Any) -> StructType:
    layout = owner._layout
    members = {name: (at, numba_type(kind)) for name, (at, kind) in layout.fields.items()}
    for name, method in layout.methods.items():
        members[name] = method.offset, MethodType(name, method)
    bases = [_struct_type(base).name for base in layout.struct_classes[:-1]]
    return StructType(f"{owner.__module__}.{owner.__qualname__}", members, bases)


def _data_and_shape(context: Any, builder: Any, kind: Any, array: Any) -> tuple[Any, list[Any]]:
    model = context.data_model_manager[kind]
    shape = cgutils.unpack_tuple(builder, model.get(builder, array, "shape"))
    return model.get(builder, array, "data"), shape


def _array_view(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """A C-contiguous array that owns nothing, and so needs no reference counting."""
    model, item = context.data_model_manager[kind], _WORD(kind.dtype.bitwidth // 8)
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


@infer_getattr
class _Members(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.members[name][1] if name in struct.members else None


def _pointer_to_word(builder: Any, struct: Any, offset: int, holding: Any = _WORD) -> Any:
    words = builder.bitcast(struct, _WORD.as_pointer())
    return builder.bitcast(builder.gep(words, [_WORD(offset)]), holding.as_pointer())


@lower_getattr_generic(StructType)
def _read_member(
    context: Any, builder: Any, struct_type: StructType, struct: Any, name: str
) -> Any:
    offset, kind = struct_type.members[name]
    if isinstance(kind, MethodType):
        return struct
    if not isinstance(kind, types.Array):
        place = _pointer_to_word(builder, struct, offset, context.get_data_type(kind))
        return context.unpack_value(builder, kind, place)
    shape = [
        builder.load(_pointer_to_word(builder, struct, offset + 1 + axis))
        for axis in range(kind.ndim)
    ]
    pointer = context.get_data_type(kind.dtype).as_pointer()
    data = builder.load(_pointer_to_word(builder, struct, offset, pointer))
    return _array_view(context, builder, kind, data, shape)


@lower_setattr_generic(StructType)
def _write_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    struct, value = arguments
    offset, kind = signature.args[0].members[name]
    value = context.cast(builder, value, signature.args[1], kind)
    if not isinstance(kind, types.Array):
        place = _pointer_to_word(builder, struct, offset, context.get_data_type(kind))
        context.pack_value(builder, kind, value, place)
        return
    data, shape = _data_and_shape(context, builder, kind, value)
    builder.store(data, _pointer_to_word(builder, struct, offset, data.type))
    for axis, length in enumerate(shape):
        builder.store(length, _pointer_to_word(builder, struct, offset + 1 + axis))


@lower_cast(StructType, StructType)
def _upcast(context: Any, builder: Any, source: Any, target: Any, struct: Any) -> Any:
    return struct


@unbox(StructType)
def _unbox(struct_type: StructType, instance: Any, unboxer: Any) -> Any:
    address = unboxer.pyapi.object_getattr_string(instance, "_address")
    builder = unboxer.builder
    pointer = cgutils.alloca_once_value(builder, cgutils.voidptr_t(None))
    with cgutils.if_likely(builder, cgutils.is_not_null(builder, address)):
        builder.store(unboxer.pyapi.long_as_voidptr(address), pointer)
        unboxer.pyapi.decref(address)
    return NativeValue(builder.load(pointer), is_error=unboxer.pyapi.c_api_error())


@lower_builtin(MethodType, MethodType, types.VarArg(types.Any))
def _call_method(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    # Numba's own calling convention, so that exceptions pass through.
    method, convention = signature.args[0], context.call_conv
    pointer = convention.get_function_type(method.result, signature.args).as_pointer()
    place = _pointer_to_word(builder, arguments[0], method.offset, pointer)
    if method.is_deferred:
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(place))):
            _call_link_deferred_method(context, builder, arguments[0], method.method_name)
    function = builder.load(place)
    status, result = convention.call_function(
        builder, function, method.result, signature.args, arguments
    )
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result


def _call_link_deferred_method(context: Any, builder: Any, struct: Any, name: str) -> None:
    python = context.get_python_api(builder)
    gil = python.gil_ensure()
    link = python.unserialize(python.serialize_object(partial(link_deferred_method, name=name)))
    address = python.long_from_longlong(builder.ptrtoint(struct, _WORD))
    outcome = python.call_function_objargs(link, [address])
    for reference in (link, address, outcome):
        python.decref(reference)
    python.gil_release(gil)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, outcome)):
        context.call_conv.return_exc(builder)


@lower_constant(CalleeType)
def _callee_constant(context: Any, builder: Any, callee: CalleeType, kernel: Any) -> Any:
    """The type says which kernel is called, so the value is never read."""
    return context.get_dummy_value()


@lower_builtin(CalleeType, CalleeType, types.VarArg(types.Any))
def _call_callee(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    compiled = signature.args[0].compiled
    context.add_linking_libs([compiled.library])
    return context.call_internal(builder, compiled.fndesc, compiled.signature, arguments[1:])


@intrinsic
def address_of(context: Any, struct_type: StructType) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], _WORD)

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
        data, (rows, *row_shape) = _data_and_shape(context, builder, kind, whole)
        _require_room(context, builder, rows, builder.add(first, length), first)
        data = builder.gep(data, [reduce(builder.mul, row_shape, first)])
        return _array_view(context, builder, kind, data, [length, *row_shape])

    return kind(kind, types.int64, types.int64), lower


@intrinsic
def as_rows(context: Any, kind: Any, rows: Any, columns: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, shape = _data_and_shape(context, builder, kind, arguments[0])
        _require_room(context, builder, reduce(builder.mul, shape), builder.mul(*arguments[1:]))
        return _array_view(context, builder, signature.return_type, data, list(arguments[1:]))

    return kind.copy(ndim=2)(kind, types.int64, types.int64), lower


@intrinsic
def as_vector(context: Any, kind: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, shape = _data_and_shape(context, builder, kind, arguments[0])
        return _array_view(
            context, builder, signature.return_type, data, [reduce(builder.mul, shape)]
        )

    return kind.copy(ndim=1)(kind), lower


def _bit_cast(source: Any, target: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return target(source), lower


@intrinsic
def bits_of(context: Any, number: Any) -> Any:
    return _bit_cast(types.float64, types.int64)


@intrinsic
def from_bits(context: Any, bits: Any) -> Any:
    return _bit_cast(types.int64, types.float64)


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
