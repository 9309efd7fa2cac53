"""Keeps machine code on disk, in one file for each kernel and kind of processor.

A file is used only if it is undamaged and was made from code with the same fingerprint. Numba's own
cache checks neither: it looks at one source file, though a kernel's code also holds the value of
every global that it names. So the fingerprint follows every name, through modules, closures and
other kernels. A kernel that names anything else has no fingerprint, and is never cached.
"""

import contextlib
import dis
import hashlib
import logging
import pickle
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from marketmix._atomic import replacing
from marketmix._compiled import numba_internals
from marketmix._compiled.definition import Definition, Intrinsic
from marketmix._errors import MarketmixError

# A log record's `obstacle` says why the code cannot be kept for later runs, or is None if it can.
_log = logging.getLogger("marketmix.compiling")
_NO_FOLDER = "no cache folder can be written. Set NUMBA_CACHE_DIR to one that can"

# An upgrade of marketmix may change how code is generated and leave a plugin's own file as it was.
_COMPILER_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# These change only with the versions of Python and NumPy, which a cached file records.
_LIBRARIES = ("builtins", "cmath", "math", "numpy", "operator")
_LITERALS = (bool, int, float, complex, str, bytes, type(None), type(...))

# A callee is compiled once in a process. Later callers get that code even if its globals have
# changed since, so they must get the fingerprint that it had then.
CALLEE_FINGERPRINTS: dict[Definition, str | None] = {}


class DiskCache(numba_internals.NullCache):
    """One function's file. A dispatcher calls `load_overload`, then compiles if that gave None."""

    def __init__(self, function: FunctionType, fingerprint: str | None) -> None:
        self._name, self._fingerprint = function.__qualname__, fingerprint
        self._file_name = _file_name(function)
        source = Path(function.__code__.co_filename)
        self._preferred_folder = numba_internals.preferred_cache_folder(source)
        self._writable_folder = numba_internals.writable_cache_folder(function)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # The preferred folder may be read-only and already filled, as in a container image.
        for folder in dict.fromkeys([self._preferred_folder, self._writable_folder]):
            if folder is not None and (found := self._read(folder, signature)) is not None:
                return numba_internals.rebuild(target_context, found)
        _log.info("Compiling %s", self._name, extra={"obstacle": self._obstacle()})
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._fingerprint is None or self._writable_folder is None:
            return
        body = numba_internals.serialise(compiled)
        if body is None:
            self._log_unsaved("a kernel names a large array, which cannot be cached")
            return
        try:
            with replacing(self._writable_folder / self._file_name) as temporary:
                temporary.write_bytes(self._checksum(signature, body) + body)
        except (OSError, MarketmixError):  # such as a full disk, which only costs the next run time
            self._log_unsaved(f"the cache in {self._writable_folder} cannot be written")

    def _read(self, folder: Path, signature: Any) -> Any:
        """The unpickled file, or None if it is missing, damaged or out of date."""
        # A worker that was sent a plugin by value cannot import the module that the pickle names.
        with contextlib.suppress(OSError, ImportError):
            content = (folder / self._file_name).read_bytes()
            checksum, body = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == self._checksum(signature, body):
                return pickle.loads(body)
        return None

    def _checksum(self, signature: Any, body: bytes) -> bytes:
        """A digest of a file's body, and of everything that decided what went into it."""
        versions = _COMPILER_DIGEST, numba.__version__, np.__version__
        target = numba_internals.processor(), numba_internals.config.BOUNDSCHECK
        key = repr((self._fingerprint, signature, versions, target))
        return hashlib.sha256(key.encode() + body).digest()

    def _obstacle(self) -> str | None:
        if self._fingerprint is None:
            return "a plugin's kernel names an object that the cache cannot check for changes"
        return _NO_FOLDER if self._writable_folder is None else None

    def _log_unsaved(self, obstacle: str) -> None:
        _log.info("Could not cache %s", self._name, extra={"obstacle": obstacle})


def _file_name(function: FunctionType) -> str:
    """Each Python and kind of processor has its own name, so that they can share a folder."""
    code = function.__code__
    place = f"{Path(code.co_filename).stem}.{function.__qualname__}-{code.co_firstlineno}"
    python = sys.implementation.cache_tag + getattr(sys, "abiflags", "")
    processor = hashlib.sha256(repr(numba_internals.processor()).encode()).hexdigest()[:12]
    return re.sub("[<>]", "", f"{place}.{python}.{processor}.nbc")  # Windows forbids these two


class _OpaqueError(Exception):
    """Raised for a value whose changes the fingerprint could not detect."""


def fingerprint_of(kernel: Definition) -> str | None:
    """A digest of a kernel's code and of all that it names, or None if there can be none."""
    return _built_in_fingerprint(kernel) if kernel.is_built_in else _fingerprint(kernel)


@cache
def _built_in_fingerprint(kernel: Definition) -> str | None:
    """marketmix never changes its own globals, so this is worked out once."""
    return _fingerprint(kernel)


def _fingerprint(kernel: Definition) -> str | None:
    function: Any = kernel.function
    codes = list(_with_nested_code(function.__code__))
    steps = [step for code in codes for step in dis.get_instructions(code)]
    global_names = [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
    constants = [each for code in codes for each in code.co_consts if type(each) is not CodeType]
    attributes = {name for code in codes for name in code.co_names}
    attributes |= {each for each in constants if isinstance(each, str)}  # `getattr` may take these
    try:
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        values = (*constants, *cells, *map(function.__globals__.get, global_names))
        described = _describe(values, sorted(attributes), ())
    except (_OpaqueError, ValueError, RecursionError):  # an empty cell raises ValueError
        return None
    bytecode = [(code.co_code, code.co_names) for code in codes]
    key = repr((bytecode, kernel.options, kernel.signature, described))
    return hashlib.sha256(key.encode()).hexdigest()


def _with_nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested_code(constant)


def _describe(value: Any, attributes: list[str], within: tuple[ModuleType, ...]) -> Any:
    """Plain data that changes whenever the value does.

    A module is described by whichever of `attributes` it has. `within` holds the modules that are
    already being described, since two may import each other.
    """
    if type(value) in _LITERALS:
        return value
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return repr(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, tuple):
        items = [_describe(each, attributes, within) for each in value]
        return getattr(value, "_fields", ()), items
    if isinstance(value, Definition):
        return _describe_callee(value)
    if isinstance(value, Intrinsic):
        return value.function.__name__
    if isinstance(value, type) and issubclass(value, BaseException):
        return value.__module__, value.__qualname__  # compiled code holds only its name
    if isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] in _LIBRARIES or value in within:
            return value.__name__
        members = {name: getattr(value, name) for name in attributes if hasattr(value, name)}
        within = (*within, value)
        return [(name, _describe(each, attributes, within)) for name, each in members.items()]
    return _describe_library_member(value)


def _describe_callee(kernel: Definition) -> str:
    is_compiled = kernel in CALLEE_FINGERPRINTS
    fingerprint = CALLEE_FINGERPRINTS[kernel] if is_compiled else fingerprint_of(kernel)
    if fingerprint is None:
        raise _OpaqueError
    return fingerprint


def _describe_library_member(value: Any) -> tuple[str, str]:
    name = getattr(value, "__name__", "")
    for library in _LIBRARIES:
        if library in sys.modules and vars(sys.modules[library]).get(name) is value:
            return library, name
    raise _OpaqueError
