"""Where a struct keeps its fields and methods, and how compiled code finds its way back to it."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np

from marketmix._compiled.definition import Definition, annotations, array_kind


class Record:
    """What the compiler knows of a `Struct`."""

    def _link(self, name: str) -> None:
        raise NotImplementedError


# Lets a trampoline find the Python object behind an address.
LIVING: "weakref.WeakValueDictionary[int, Record]" = weakref.WeakValueDictionary()


class Field(NamedTuple):
    offset: int
    annotation: Any


class Method(NamedTuple):
    offset: int
    arguments: list[Any]
    result: Any
    declared_by: "type[Record]"
    is_deferred: bool


def is_struct(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Record)


def _words(annotation: Any) -> int:
    """How many 8-byte words a field takes; 0 for one that only Python sees."""
    if kind := array_kind(annotation):
        return 1 + kind.ndim
    if get_origin(annotation) is list:
        return int(is_struct(get_args(annotation)[0]))
    return int(annotation in (float, int, bool) or is_struct(annotation))


class Layout:
    """Where a class keeps its fields and method pointers. A subclass extends its base's."""

    def __init__(self, owner: "type[Record]") -> None:
        self.owner = owner
        self.fields: dict[str, Field] = {}
        self.methods: dict[str, Method] = {}
        self.size = 0
        self.declared: set[str] = set()  # every annotated name, those for Python alone included
        self.lineage = [base for base in reversed(owner.__mro__) if is_struct(base)][2:]
        for base in self.lineage:
            self._extend(base)

    def _extend(self, base: "type[Record]") -> None:
        for name, annotation in get_type_hints(base, include_extras=True).items():
            self.declared.add(name)
            if name not in self.fields and (words := _words(annotation)):
                self.fields[name] = Field(self.size, annotation)
                self.size += words
        for name, member in vars(base).items():
            if isinstance(member, Definition) or getattr(member, "is_slot", False):
                arguments, result = annotations(getattr(member, "function", member), base)
                is_deferred = isinstance(member, Definition) and member.options["deferred"]
                declared = Method(self.size, arguments[1:], result, base, is_deferred)
                first = self.methods.setdefault(name, declared)
                self.size += first is declared
                if (first.arguments, first.result) != (declared.arguments, declared.result):
                    raise TypeError(
                        f"{base.__name__}.{name} must have the annotations of "
                        f"{first.declared_by.__name__}.{name}."
                    )


def require(value: Any, annotation: Any, place: str) -> None:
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
    """What compiled code calls on finding that a method has no pointer yet."""
    LIVING[address]._link(name)


def call_python_method(address: int, name: str, arguments: tuple[Any, ...]) -> float:
    """The Python end of a trampoline."""
    method: Callable[..., float | None] = getattr(LIVING[address], name)
    result = method(*arguments)
    return 0.0 if result is None else float(result)
