"""Where a struct keeps its fields and methods, and how compiled code finds its way back to it."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np

from marketmix._compiled.definition import Definition, annotations, array_kind


class StructBase:
    """The base of `Struct`, which the compiler cannot import because `Struct` imports it."""

    def _link(self, name: str) -> None:
        raise NotImplementedError


# Lets a trampoline find the Python object behind an address.
STRUCTS_BY_ADDRESS: "weakref.WeakValueDictionary[int, StructBase]" = weakref.WeakValueDictionary()


class Field(NamedTuple):
    offset: int
    annotation: Any


class Method(NamedTuple):
    offset: int
    arguments: list[Any]
    result: Any
    declared_by: "type[StructBase]"
    is_deferred: bool


def is_struct(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, StructBase)


def _words_taken(annotation: Any) -> int:
    """How many 8-byte words a field takes; 0 for one that only Python sees."""
    if kind := array_kind(annotation):
        return 1 + kind.ndim  # the address, and the length of each axis
    if get_origin(annotation) is list:
        return int(is_struct(get_args(annotation)[0]))
    return int(annotation in (float, int, bool) or is_struct(annotation))


class Layout:
    """Where a class keeps its fields and method pointers. A subclass extends its base's."""

    def __init__(self, owner: "type[StructBase]") -> None:
        self.owner = owner
        self.fields: dict[str, Field] = {}
        self.methods: dict[str, Method] = {}
        self.size = 0
        self.declared: set[str] = set()  # every annotated name, those for Python alone included
        # Bases come first, so that a subclass keeps each inherited member at the same offset.
        ancestry = [base for base in reversed(owner.__mro__) if is_struct(base)]
        self.struct_classes = ancestry[2:]  # `StructBase` and `Struct` declare nothing
        for base in self.struct_classes:
            self._extend(base)

    def _extend(self, base: "type[StructBase]") -> None:
        for name, annotation in get_type_hints(base, include_extras=True).items():
            self.declared.add(name)
            if name not in self.fields and (words := _words_taken(annotation)):
                self.fields[name] = Field(self.size, annotation)
                self.size += words
        for name, member in vars(base).items():
            if isinstance(member, Definition) or getattr(member, "is_slot", False):
                self._add_method(base, name, member)

    def _add_method(self, base: "type[StructBase]", name: str, member: Any) -> None:
        """Give a new method a word. An override shares the word of the method that it replaces."""
        (_, *arguments), result = annotations(getattr(member, "function", member), base)
        inherited = self.methods.get(name)
        if inherited is None:
            is_deferred = isinstance(member, Definition) and member.options["deferred"]
            self.methods[name] = Method(self.size, arguments, result, base, is_deferred)
            self.size += 1
        elif (inherited.arguments, inherited.result) != (arguments, result):
            raise TypeError(
                f"{base.__name__}.{name} must have the annotations of "
                f"{inherited.declared_by.__name__}.{name}."
            )


def require_type(value: Any, annotation: Any, place: str) -> None:
    """Refuse a value whose memory compiled code would misread."""
    if kind := array_kind(annotation):
        if not (
            isinstance(value, np.ndarray)
            and (value.dtype, value.ndim) == kind
            and value.flags.c_contiguous
        ):
            raise TypeError(f"{place} needs a C-contiguous {kind.ndim}-D {kind.dtype} array.")
    elif is_struct(annotation) and not isinstance(value, annotation):
        raise TypeError(f"{place} needs a {annotation.__name__}, not {type(value).__name__}.")


def link_deferred_method(address: int, name: str) -> None:
    """Compile a deferred method. A kernel calls this when it finds the method's pointer null."""
    STRUCTS_BY_ADDRESS[address]._link(name)


def call_python_method(address: int, name: str, arguments: tuple[Any, ...]) -> float:
    """Run the Python body of a method, on behalf of a kernel."""
    method: Callable[..., float | None] = getattr(STRUCTS_BY_ADDRESS[address], name)
    result = method(*arguments)
    return 0.0 if result is None else float(result)
