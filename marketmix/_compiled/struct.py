"""`Struct`: an object that Python and compiled code share, and whose methods either can supply."""

import copy
import difflib
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, Self, get_args, get_origin

import numpy as np

from marketmix._compiled.definition import Function
from marketmix._compiled.kernel import Kernel, writable
from marketmix._compiled.layout import STRUCTS_BY_ADDRESS, Layout, StructBase, require_type
from marketmix._errors import MarketmixError, unknown
from marketmix._interrupts import uninterrupted
from marketmix._pickling import pickled_by_value

_SCALARS = (float, int, bool)
# A struct's own attributes. `_words` is the memory that kernels see, and `_location` its address.
# `_held` has a key for each field that is set, and keeps alive what the field points to. `_address`
# repeats `_location` once the struct has been checked, and is what a kernel reads.
_INTERNALS = {"_words", "_held", "_location", "_address"}


def slot(function: Function) -> Function:
    """Declare a `Struct` method that kernels can call, with a body that runs in Python.

    A subclass may replace it with a `kernel` that has the same annotations.

    Parameters
    ----------
    function
        The method, annotated as a kernel is. It returns a number or None.

    Examples
    --------
    >>> from marketmix.kernels import kernel
    >>> class Clock(Struct):
    ...     @slot
    ...     def hour(self) -> float:
    ...         return float("12")
    >>> @kernel
    ... def minutes(clock: Clock) -> float:
    ...     return 60 * clock.hour()
    >>> minutes(Clock())
    720.0
    """
    function.is_slot = True  # type: ignore[attr-defined]
    return function


class _LinkedLayout(Layout):
    """A layout that also finds the machine code of the class's methods."""

    @cached_property
    def initial_words(self) -> np.ndarray[Any, np.dtype[np.int64]]:
        """The words of a new instance: zeros, and a pointer to each method that is ready."""
        words = np.zeros(self.size, np.int64)
        for name, method in self.methods.items():
            if not method.is_deferred:
                words[method.offset] = self.address_of(name)
        return words

    @cached_property
    def is_compiled(self) -> bool:
        """Whether every method is a kernel."""
        return all(isinstance(getattr(self.owner, name), Kernel) for name in self.methods)

    def address_of(self, name: str) -> int:
        from marketmix._compiled.compiler import method_address

        return method_address(getattr(self.owner, name), name, self.methods[name])


class _LazyLayout:
    """Works out a layout on first use, since annotations may name classes defined later."""

    def __get__(self, instance: object, owner: "type[Struct]") -> _LinkedLayout:
        key: type = owner
        return _layout_of(key)


# Kept outside the class: a class sent to another process must not take its pointers along.
_layout_of = cache(_LinkedLayout)


class Struct(StructBase):
    """A record that kernels read and write in place.

    Fields annotated `float`, `int`, `bool`, with an array type, a `Struct` or a list of them
    are visible to kernels; other attributes stay in Python. A number starts at 0, and any other
    field must be set before a kernel gets the struct. Methods marked `kernel` or `slot` are
    virtual: a kernel that calls one runs the subclass's version, compiled or plain Python.
    A kernel may point an array field elsewhere, which Python does not see.

    Parameters
    ----------
    **fields
        A value for any annotated attribute. A read-only array is copied.

    Examples
    --------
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

    _layout = _LazyLayout()

    def __new__(cls, *arguments: Any, **fields: Any) -> Self:
        self = super().__new__(cls)
        words = cls._layout.initial_words.copy()
        vars(self).update(_words=words, _held={}, _location=words.ctypes.data)
        STRUCTS_BY_ADDRESS[self._location] = self
        return self

    def __init__(self, **fields: Any) -> None:
        for name, value in fields.items():
            if name not in self._layout.declared and not hasattr(type(self), name):
                raise unknown(f"{type(self).__name__} field", name, sorted(self._layout.declared))
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        field = self._layout.fields.get(name)
        if field is None:
            super().__setattr__(name, value)
        elif field.annotation in _SCALARS:
            words = self._words.view(np.float64) if field.annotation is float else self._words
            words[field.offset] = field.annotation(value)
            self._held[name] = None
        else:
            self._set_pointer(name, writable(value))

    def __delattr__(self, name: str) -> None:
        if name in self._layout.fields:
            raise AttributeError(f"Kernels read {type(self).__name__}.{name}, so it must stay.")
        super().__delattr__(name)

    def __getattr__(self, name: str) -> Any:
        offset, annotation = self._layout.fields.get(name, (0, None))
        if annotation is float:
            return self._words.view(np.float64).item(offset)
        if annotation in (int, bool):
            return annotation(self._words.item(offset))
        if name == "_address":
            return _checked_address(self)
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def __getstate__(self) -> dict[str, Any]:
        names = {*vars(self), *self._layout.fields} - _INTERNALS
        return {
            name: pickled_by_value(getattr(self, name)) for name in names if hasattr(self, name)
        }

    def __setstate__(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            setattr(self, name, value)

    def _set_pointer(self, name: str, value: Any) -> None:
        """Set a field that holds a pointer: an array, a struct or a list of structs."""
        offset, annotation = self._layout.fields[name]
        place = f"{type(self).__name__}.{name}"
        require_type(value, annotation, place)
        held, children = value, []  # `held` keeps alive the memory that the words point to
        if isinstance(value, Struct):
            words, children = [value._location], [value]
        elif get_origin(annotation) is list:
            children = list(value)
            for child in children:
                require_type(child, get_args(annotation)[0], place)
            locations = np.array([each._location for each in children], np.int64)
            words, held = [locations.ctypes.data], (locations, *children)
        else:
            words = [value.ctypes.data, *value.shape]
        if "_address" in vars(self):  # already checked, so nothing else would check the children
            for child in children:
                _checked_address(child)
        # Ctrl-C between these writes could leave a pointer to memory that has been freed.
        uninterrupted(
            (self._words.__setitem__, slice(offset, offset + len(words)), words),
            (self._held.__setitem__, name, held),
            (vars(self).__setitem__, name, value),
        )

    def _link(self, name: str) -> None:
        """Compile a deferred method, for this struct and for those of its class made later."""
        offset = self._layout.methods[name].offset
        address = self._layout.address_of(name)
        self._words[offset] = self._layout.initial_words[offset] = address


def set_without_copying(struct: Struct, **arrays: np.ndarray[Any, Any]) -> None:
    """Set array fields that kernels only read. Assignment would copy a read-only array."""
    for name, array in arrays.items():
        struct._set_pointer(name, array)


def reachable(struct: Struct, seen: set[int] | None = None) -> Iterator[Struct]:
    """A struct, and every other that its kernels can reach."""
    seen = set() if seen is None else seen
    if id(struct) not in seen:
        seen.add(id(struct))
        yield struct
        for held in struct._held.values():
            for child in held if isinstance(held, tuple) else [held]:
                if isinstance(child, Struct):
                    yield from reachable(child, seen)


def calls_python(struct: Struct) -> bool:
    """Whether its kernels can reach a struct that is not wholly compiled."""
    return not all(part._layout.is_compiled for part in reachable(struct))


def link_all(struct: Struct) -> None:
    """Compile now every deferred method within reach, so that no kernel stops to do so."""
    for part in reachable(struct):
        for name, method in part._layout.methods.items():
            if not part._words[method.offset]:
                part._link(name)


def _checked_address(struct: Struct) -> int:
    """A struct's address, after checking it and every struct within its reach."""
    unchecked = [part for part in reachable(struct) if "_address" not in vars(part)]
    for part in unchecked:
        _require_complete(part)
    for part in unchecked:
        vars(part)["_address"] = part._location
    return int(struct._location)


def _require_complete(struct: Struct) -> None:
    """Refuse a struct with a misspelt field, or with a pointer that is not set."""
    layout, kind = struct._layout, type(struct).__name__
    unset = [name for name in layout.fields if name not in struct._held]
    undeclared = [name for name in vars(struct).keys() - layout.declared if name[0] != "_"]
    for name in undeclared:
        if meant := difflib.get_close_matches(name, unset, n=1, cutoff=0.75):
            raise MarketmixError(
                f"{kind} has {name!r} set, but not its field {meant[0]!r}. Correct the "
                f"spelling, or annotate {name} if it is meant for Python alone."
            )
    for name in unset:
        if layout.fields[name].annotation not in _SCALARS:
            raise MarketmixError(f"{kind}.{name} is not set. Give it a value in {kind}(...).")
