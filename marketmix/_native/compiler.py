"""Compiles kernels, and the trampolines that let them call Python, through a disk cache."""

import contextlib
import dis
import gc
import hashlib
import logging
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from marketmix._native.generators import address_of
from marketmix._native.kernel import Kernel
from marketmix._native.linking import options_of
from marketmix._native.lowering import numba_type, signature_of
from marketmix._native.struct import Method, call_python_method

# An upgrade may change how code is generated and leave a plugin's own file as it was.
_GENERATOR = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()
_log = logging.getLogger("marketmix.compiling")


class _DiskCache(FunctionCache):
    """Numba's cache, also invalidated by a change to anything that the function calls."""

    def __init__(self, function: Callable[..., Any], stamp: str) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = (self._cache_file._source_stamp, stamp, _GENERATOR)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler, which costs more than a short run.
        rtsys.initialize(context)
        with contextlib.suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk only costs the next run some time
            self._save_overload(signature, result)


@cache
def _stamp(kernel: Kernel) -> str:
    """A digest of a kernel's code and of the kernels and constants that it names."""
    code, namespace = kernel.function.__code__, kernel.function.__globals__
    parts: list[object] = [code.co_code, code.co_names, kernel.options, kernel.signature]
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    for value in (*code.co_consts, *map(namespace.get, names)):
        if isinstance(value, Kernel):
            parts.append(_stamp(value))
        elif isinstance(value, int | float | str | tuple):
            parts.append(value)
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _compile(function: Any, suffix: str, signature: Any, stamp: str, **options: Any) -> Any:
    # Numba names cache files and symbols after the function, so each variant needs its own name.
    twin = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    twin.__qualname__ = f"{function.__qualname__}_{suffix}"
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(twin)
    with contextlib.suppress(RuntimeError):  # no source file, or nowhere to write
        dispatcher._cache = _DiskCache(twin, stamp)
    with numba.core.event.install_listener("numba:compile", _Announcer()), _without_collection():
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """The compiler makes millions of objects, which the collector would go over again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Announcer(numba.core.event.Listener):
    def on_start(self, event: Any) -> None:
        _log.info("Compiling %s", event.data["dispatcher"].py_func.__qualname__)

    def on_end(self, event: Any) -> None:
        pass


@cache
def _standalone(kernel: Kernel, *, for_python: bool) -> Any:
    """A dispatcher with the kernel's machine code. A method does without the Python wrapper."""
    return _compile(
        kernel.function,
        "entry" if for_python else "method",
        signature_of(kernel),
        _stamp(kernel),
        no_cpython_wrapper=not for_python,
        **options_of(kernel),
    )


def entry_point(kernel: Kernel) -> Callable[..., Any]:
    """The compiled function as Python calls it, without Numba's dispatch on argument types."""
    (compiled,) = _standalone(kernel, for_python=True).overloads.values()
    function: Callable[..., Any] = compiled.entry_point
    return function


@cache
def _trampoline(owner: Any, name: str) -> Any:
    """Compiled code with a method's signature that calls the method's Python body."""
    method = owner.layout.methods[name]

    def with_result(struct: Any, *arguments: Any) -> Any:
        address = address_of(struct)
        with numba.objmode(result="float64"):
            result = call_python_method(address, name, arguments)
        return result

    def without_result(struct: Any, *arguments: Any) -> None:
        address = address_of(struct)
        with numba.objmode():
            call_python_method(address, name, arguments)

    packed = numba.types.StarArgTuple.from_types([numba_type(each) for each in method.arguments])
    return _compile(
        without_result if method.result is type(None) else with_result,
        f"{owner.__name__}_{name}",
        numba_type(method.result)(numba_type(owner), packed),
        "",
        no_cpython_wrapper=True,
    )


def method_address(body: Any, name: str, method: Method) -> int:
    """Where compiled code finds a method, whether its body is a kernel or plain Python."""
    is_kernel = isinstance(body, Kernel)
    owner: type = method.declared_by
    dispatcher = _standalone(body, for_python=False) if is_kernel else _trampoline(owner, name)
    (compiled,) = dispatcher.overloads.values()
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
