"""Teaches Numba to read a `Struct`'s fields and to call its methods through their pointers."""

import hashlib
from functools import cache, partial
from typing import Any, get_args, get_origin

from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AttributeTemplate, Signature
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    unbox,
)

from marketmix._compiled.arrays import WORD, parts_of, view
from marketmix._compiled.definition import Definition, array_kind
from marketmix._compiled.layout import Method, is_struct, link_deferred_method


class StructType(types.Type):
    """A pointer to a `Struct`. It describes the layout in full, as it keys the disk cache."""

    def __init__(self, name: str, members: dict[str, tuple[int, Any]], bases: list[str]) -> None:
        self.members = members
        self.bases = bases
        digest = hashlib.sha256(repr((name, members, bases)).encode()).hexdigest()[:8]
        super().__init__(f"{name.rpartition('.')[2]}_{digest}")

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other.name in self.bases else None


class FixedCall(types.Callable):
    """Something to call with one signature. Its own class is the key to how the call is made."""

    def __init__(self, name: str, arguments: tuple[Any, ...], result: Any) -> None:
        self.arguments, self.result = arguments, result
        super().__init__(f"{name}{arguments} -> {result}")

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or context._rate_arguments(arguments, self.arguments, False) is None:
            return None
        return Signature(self.result, self.arguments, recvr=self)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [self.result(*self.arguments)], False

    def get_impl_key(self, signature: Any) -> Any:
        return type(self)


class MethodType(FixedCall):
    """A method with its receiver. At run time it is just the receiver's address."""

    def __init__(self, name: str, method: Method) -> None:
        self.method_name, self.offset, self.is_deferred = name, method.offset, method.is_deferred
        arguments, result = tuple(map(numba_type, method.arguments)), numba_type(method.result)
        super().__init__(f"{name} at {self.offset}{'?' * self.is_deferred}", arguments, result)


register_model(StructType)(models.OpaqueModel)
register_model(MethodType)(models.OpaqueModel)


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


def signature_of(kernel: Definition) -> Any:
    arguments, result = kernel.signature
    return numba_type(result)(*map(numba_type, arguments))


@cache
def _struct_type(owner: Any) -> StructType:
    layout = owner._layout
    members = {name: (at, numba_type(kind)) for name, (at, kind) in layout.fields.items()}
    for name, method in layout.methods.items():
        members[name] = method.offset, MethodType(name, method)
    bases = [_struct_type(base).name for base in layout.lineage[:-1]]
    return StructType(f"{owner.__module__}.{owner.__qualname__}", members, bases)


@infer_getattr
class _Members(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.members[name][1] if name in struct.members else None


def _word(builder: Any, struct: Any, offset: int, holding: Any = WORD) -> Any:
    words = builder.bitcast(struct, WORD.as_pointer())
    return builder.bitcast(builder.gep(words, [WORD(offset)]), holding.as_pointer())


@lower_getattr_generic(StructType)
def _read(context: Any, builder: Any, struct_type: StructType, struct: Any, name: str) -> Any:
    offset, kind = struct_type.members[name]
    if isinstance(kind, MethodType):
        return struct
    if not isinstance(kind, types.Array):
        place = _word(builder, struct, offset, context.get_data_type(kind))
        return context.unpack_value(builder, kind, place)
    shape = [builder.load(_word(builder, struct, offset + 1 + axis)) for axis in range(kind.ndim)]
    pointer = context.get_data_type(kind.dtype).as_pointer()
    return view(
        context, builder, kind, builder.load(_word(builder, struct, offset, pointer)), shape
    )


@lower_setattr_generic(StructType)
def _write(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    struct, value = arguments
    offset, kind = signature.args[0].members[name]
    value = context.cast(builder, value, signature.args[1], kind)
    if not isinstance(kind, types.Array):
        place = _word(builder, struct, offset, context.get_data_type(kind))
        context.pack_value(builder, kind, value, place)
        return
    data, shape = parts_of(context, builder, kind, value)
    builder.store(data, _word(builder, struct, offset, data.type))
    for axis, length in enumerate(shape):
        builder.store(length, _word(builder, struct, offset + 1 + axis))


@lower_builtin(MethodType, MethodType, types.VarArg(types.Any))
def _call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    # Numba's own calling convention, so that exceptions pass through.
    method, convention = signature.args[0], context.call_conv
    pointer = convention.get_function_type(method.result, signature.args).as_pointer()
    place = _word(builder, arguments[0], method.offset, pointer)
    if method.is_deferred:
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(place))):
            _link_now(context, builder, arguments[0], method.method_name)
    function = builder.load(place)
    status, result = convention.call_function(
        builder, function, method.result, signature.args, arguments
    )
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result


def _link_now(context: Any, builder: Any, struct: Any, name: str) -> None:
    """Call `link_deferred_method`."""
    python = context.get_python_api(builder)
    gil = python.gil_ensure()
    link = python.unserialize(python.serialize_object(partial(link_deferred_method, name=name)))
    address = python.long_from_longlong(builder.ptrtoint(struct, WORD))
    outcome = python.call_function_objargs(link, [address])
    for reference in (link, address, outcome):
        python.decref(reference)
    python.gil_release(gil)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, outcome)):
        context.call_conv.return_exc(builder)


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
