"""Compiles kernels, and the trampolines that let them call Python, through a disk cache."""

import contextlib
import gc
import logging
from collections.abc import Callable, Iterator
from functools import cache
from types import FunctionType
from typing import Any

import numba

from marketmix._compiled.definition import Definition
from marketmix._compiled.disk_cache import DiskCache
from marketmix._compiled.generators import address_of
from marketmix._compiled.layout import Method, call_python_method
from marketmix._compiled.linking import options_of
from marketmix._compiled.lowering import numba_type, signature_of
from marketmix._compiled.pipeline import pipeline_of
from marketmix._compiled.stamps import UNKNOWN, stamp_of

_log = logging.getLogger("marketmix.compiling")


def _compile(function: Any, suffix: str, signature: Any, stamp: str, **options: Any) -> Any:
    # Numba names cache files and symbols after the function, so each variant needs its own name.
    twin = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    twin.__qualname__ = f"{function.__qualname__}_{suffix}"
    if "<locals>" in twin.__qualname__:  # one definition may make many kernels
        twin.__qualname__ += f"_{stamp[:12]}"
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(twin)
    if stamp != UNKNOWN:
        with contextlib.suppress(RuntimeError):  # no source file, or nowhere to write
            dispatcher._cache = DiskCache(twin, stamp)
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
def _standalone(kernel: Definition, *, for_python: bool, holds_gil: bool = True) -> Any:
    """A dispatcher with the kernel's machine code. A method does without the Python wrapper."""
    return _compile(
        kernel.function,
        "method" if not for_python else "entry" if holds_gil else "free_entry",
        signature_of(kernel),
        stamp_of(kernel),
        no_cpython_wrapper=not for_python,
        nogil=not holds_gil,
        pipeline_class=pipeline_of(kernel),
        **options_of(kernel),
    )


def entry_point(kernel: Definition, holds_gil: bool = True) -> Callable[..., Any]:
    """The compiled function as Python calls it, without Numba's dispatch on argument types."""
    (compiled,) = _standalone(kernel, for_python=True, holds_gil=holds_gil).overloads.values()
    function: Callable[..., Any] = compiled.entry_point
    return function


@cache
def _trampoline(owner: Any, name: str) -> Any:
    """Compiled code with a method's signature that calls the method's Python body."""
    method = owner._layout.methods[name]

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
        f"{owner.__module__}.{owner.__qualname__}",
        no_cpython_wrapper=True,
    )


def method_address(body: Any, name: str, method: Method) -> int:
    """Where compiled code finds a method, whether its body is a kernel or plain Python."""
    is_kernel = isinstance(body, Definition)
    owner: type = method.declared_by
    dispatcher = _standalone(body, for_python=False) if is_kernel else _trampoline(owner, name)
    (compiled,) = dispatcher.overloads.values()
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
