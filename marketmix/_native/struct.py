"""`Struct`: an object that Python and compiled code share, and whose methods either can supply."""

import weakref
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, NamedTuple, Self, get_args, get_origin, get_type_hints

import numpy as np

from marketmix._native.kernel import Function, Kernel, annotations, array_kind, require

# Lets a trampoline find the Python object behind an address.
LIVING: "weakref.WeakValueDictionary[int, Struct]" = weakref.WeakValueDictionary()


def slot(function: Function) -> Function:
    """Declare a `Struct` method that kernels can call, with a body that runs in Python."""
    function.is_slot = True  # type: ignore[attr-defined]
    return function


class Field(NamedTuple):
    offset: int
    annotation: Any


class Method(NamedTuple):
    offset: int
    arguments: list[Any]
    result: Any
    declared_by: "type[Struct]"
    is_deferred: bool


def is_struct(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Struct)


def _words(annotation: Any) -> int:
    """How many 8-byte words a field takes; 0 for one that only Python sees."""
    if kind := array_kind(annotation):
        return 1 + kind.ndim
    if get_origin(annotation) is list:
        return int(is_struct(get_args(annotation)[0]))
    return int(annotation in (float, int, bool) or is_struct(annotation))


class Layout:
    """Where a class keeps its fields and method pointers. A subclass extends its base's."""

    def __init__(self, owner: "type[Struct]") -> None:
        self.owner = owner
        self.fields: dict[str, Field] = {}
        self.methods: dict[str, Method] = {}
        self.size = 0
        self.lineage = [base for base in reversed(owner.__mro__) if is_struct(base)][1:]
        for base in self.lineage:
            self._extend(base)

    def _extend(self, base: "type[Struct]") -> None:
        for name, annotation in get_type_hints(base, include_extras=True).items():
            if name not in self.fields and (words := _words(annotation)):
                self.fields[name] = Field(self.size, annotation)
                self.size += words
        for name, member in vars(base).items():
            if isinstance(member, Kernel) or getattr(member, "is_slot", False):
                arguments, result = annotations(getattr(member, "function", member), base)
                is_deferred = isinstance(member, Kernel) and member.options["deferred"]
                declared = Method(self.size, arguments[1:], result, base, is_deferred)
                first = self.methods.setdefault(name, declared)
                self.size += first is declared
                if (first.arguments, first.result) != (declared.arguments, declared.result):
                    raise TypeError(
                        f"{base.__name__}.{name} must have the annotations of "
                        f"{first.declared_by.__name__}.{name}."
                    )

    @cached_property
    def blank(self) -> np.ndarray[Any, np.dtype[np.int64]]:
        """The words of a new instance: zeros, and a pointer to each method that is ready."""
        words = np.zeros(self.size, np.int64)
        for name, method in self.methods.items():
            if not method.is_deferred:
                words[method.offset] = self.address_of(name)
        return words

    def address_of(self, name: str) -> int:
        from marketmix._native.compiler import method_address

        return method_address(getattr(self.owner, name), name, self.methods[name])


class _LazyLayout:
    """Annotations may name later classes, so a layout waits until it is first needed."""

    def __get__(self, instance: object, owner: "type[Struct]") -> Layout:
        key: type = owner
        return _layout_of(key)


# Kept outside the class: a class sent to another process must not take its pointers along.
_layout_of = cache(Layout)


class Struct:
    """A record that kernels read and write in place.

    Fields annotated `float`, `int`, `bool`, with an array type, a `Struct` or a list of them
    are visible to kernels; other attributes stay in Python. Methods marked `kernel` or `slot`
    are virtual: a kernel that calls one runs the subclass's version, compiled or plain Python.
    A kernel may point an array field elsewhere, which Python does not see.

    >>> from marketmix.kernels import kernel
    >>> class Counter(Struct):
    ...     total: float
    ...     @kernel
    ...     def add(self, amount: float) -> None:
    ...         self.total += amount
    >>> counter = Counter(total=1.0)
    >>> counter.add(2.0)
    >>> counter.total
    3.0
    """

    layout = _LazyLayout()

    def __new__(cls, *arguments: Any, **fields: Any) -> Self:
        self = super().__new__(cls)
        words = cls.layout.blank.copy()
        vars(self).update(_words=words, _kept={}, address=words.ctypes.data)
        LIVING[self.address] = self
        return self

    def __init__(self, **fields: Any) -> None:
        self.__setstate__(fields)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.layout.fields:
            return super().__setattr__(name, value)
        offset, annotation = self.layout.fields[name]
        if annotation in (float, int, bool):
            self._words.view(np.float64 if annotation is float else np.int64)[offset] = value
            return None
        place = f"{type(self).__name__}.{name}"
        require(value, annotation, place)
        if isinstance(value, np.ndarray):
            self._words[offset : offset + 1 + value.ndim] = (value.ctypes.data, *value.shape)
        elif isinstance(value, Struct):
            self._words[offset] = value.address
        else:
            for item in value:
                require(item, get_args(annotation)[0], place)
            addresses = self._kept[name] = np.array([item.address for item in value], np.int64)
            self._words[offset] = addresses.ctypes.data
        vars(self)[name] = value
        return None

    def __getattr__(self, name: str) -> Any:
        offset, annotation = self.layout.fields.get(name, (0, None))
        if annotation is float:
            return self._words.view(np.float64).item(offset)
        if annotation in (int, bool):
            return annotation(self._words.item(offset))
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __getstate__(self) -> dict[str, Any]:
        names = {*vars(self), *self.layout.fields} - {"_words", "_kept", "address"}
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            setattr(self, name, value)


def link_deferred_method(address: int, name: str) -> None:
    """What compiled code calls on finding that a method has no pointer yet."""
    struct = LIVING[address]
    offset = struct.layout.methods[name].offset
    struct._words[offset] = struct.layout.blank[offset] = struct.layout.address_of(name)


def call_python_method(address: int, name: str, arguments: tuple[Any, ...]) -> float:
    """The Python end of a trampoline."""
    method: Callable[..., float | None] = getattr(LIVING[address], name)
    result = method(*arguments)
    return 0.0 if result is None else float(result)
