"""A digest of everything that goes into a kernel's machine code, which keys the disk cache.

Numba freezes each global that a kernel names. So the digest follows every name, through modules,
closures and other kernels. What it cannot see into has no digest, and is never cached.
"""

import dis
import hashlib
import sys
from collections.abc import Iterator
from functools import cache
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from marketmix._compiled.definition import Definition, Intrinsic

UNKNOWN = ""
# These change only with their versions, which the cache's key holds.
_LIBRARIES = ("builtins", "cmath", "math", "numpy", "operator")
_LITERALS = (bool, int, float, complex, str, bytes, type(None), type(...))


class _OpaqueError(Exception):
    pass


def stamp_of(kernel: Definition) -> str:
    """The digest, or UNKNOWN."""
    return _built_in_stamp(kernel) if kernel.is_built_in else _stamp(kernel)


@cache
def _built_in_stamp(kernel: Definition) -> str:
    return _stamp(kernel)


def _stamp(kernel: Definition) -> str:
    function: Any = kernel.function
    codes = list(_nested(function.__code__))
    steps = [step for code in codes for step in dis.get_instructions(code)]
    names = [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
    constants = [each for code in codes for each in code.co_consts if type(each) is not CodeType]
    attributes = {name for code in codes for name in code.co_names}
    attributes |= {each for each in constants if isinstance(each, str)}  # as getattr takes them
    try:
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        values = (*constants, *cells, *map(function.__globals__.get, names))
        described = _describe(values, sorted(attributes), ())
    except (_OpaqueError, ValueError, RecursionError):
        return UNKNOWN
    parts = [(code.co_code, code.co_names) for code in codes], kernel.options, kernel.signature
    return hashlib.sha256(repr((parts, described)).encode()).hexdigest()


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _describe(value: Any, attributes: list[str], within: tuple[ModuleType, ...]) -> Any:
    """Plain data that changes whenever the value, or any of these attributes of a module, does."""
    if type(value) in _LITERALS:
        return value
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return repr(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, tuple):
        return getattr(value, "_fields", ()), [
            _describe(each, attributes, within) for each in value
        ]
    if isinstance(value, Definition):
        stamp = stamp_of(value) if value.linked_stamp is None else value.linked_stamp
        if stamp != UNKNOWN:
            return stamp
    elif isinstance(value, Intrinsic):
        return value.function.__name__
    elif isinstance(value, type) and issubclass(value, BaseException):
        return value.__module__, value.__qualname__  # compiled code holds only its name
    elif isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] in _LIBRARIES or value in within:
            return value.__name__
        named = [name for name in attributes if hasattr(value, name)]
        return [
            (name, _describe(getattr(value, name), attributes, (*within, value))) for name in named
        ]
    else:
        name = getattr(value, "__name__", "")
        for library in _LIBRARIES:
            if vars(sys.modules.get(library, sys)).get(name) is value:
                return library, name
    raise _OpaqueError
