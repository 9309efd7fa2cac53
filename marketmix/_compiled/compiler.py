"""Compiles a kernel for each way of calling it, and the trampolines that let kernels call Python.

There are three ways. Python calls an entry point. A kernel that calls another by name has the
callee's code linked into its own. A kernel calls a struct's method through its address.
"""

import contextlib
import gc
from collections.abc import Callable, Iterator
from functools import cache
from types import FunctionType
from typing import Any

import numba

from marketmix._compiled import numba_internals
from marketmix._compiled.definition import Definition
from marketmix._compiled.disk_cache import CALLEE_FINGERPRINTS, DiskCache, fingerprint_of
from marketmix._compiled.layout import Method, call_python_method
from marketmix._compiled.lowering import CalleeType, address_of, numba_type
from marketmix._errors import MarketmixError


def entry_point(kernel: Definition, holds_gil: bool = True) -> Callable[..., Any]:
    """The compiled function as Python calls it, without Numba's dispatch on argument types."""
    compiled = _compile_kernel(kernel, "entry" if holds_gil else "entry_without_gil")
    function: Callable[..., Any] = compiled.entry_point
    return function


def callee_type(kernel: Definition) -> CalleeType:
    """The Numba type that a kernel has in the code of another."""
    signature, options = _signature_of(kernel), _options_of(kernel)
    compiled = numba_internals.compile_for_linking(kernel.function, signature, options)
    CALLEE_FINGERPRINTS[kernel] = fingerprint_of(kernel)
    return CalleeType(compiled)


def method_address(body: Any, name: str, method: Method) -> int:
    """Where compiled code finds a method, whether its body is a kernel or plain Python."""
    if isinstance(body, Definition):
        compiled = _compile_kernel(body, "method")
    else:
        owner: type = method.declared_by
        compiled = _compile_trampoline(owner, name)
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def _signature_of(kernel: Definition) -> Any:
    arguments, result = kernel.signature
    return numba_type(result)(*map(numba_type, arguments))


def _options_of(kernel: Definition) -> dict[str, Any]:
    """A kernel's options, as `numba.njit` spells them."""
    return {
        "error_model": "numpy",
        "forceinline": kernel.options["inline"],
        "fastmath": {"reassoc", "contract"} if kernel.options["reorder"] else False,
        "boundscheck": kernel.options["check_bounds"] and not kernel.is_built_in,
        **numba_internals.runtime_option(kernel.options["allocates"]),
    }


@cache
def _compile_kernel(kernel: Definition, variant: str) -> Any:
    return _compile(
        kernel.function,
        variant,
        _signature_of(kernel),
        fingerprint_of(kernel),
        no_cpython_wrapper=variant == "method",
        nogil=variant == "entry_without_gil",
        **_options_of(kernel),
    )


@cache
def _compile_trampoline(owner: Any, name: str) -> Any:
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
        error_model="numpy",
        no_cpython_wrapper=True,
    )


def _compile(
    function: Any, variant: str, signature: Any, fingerprint: str | None, **options: Any
) -> Any:
    """Numba's compile result for one signature, which is read from disk if it is there."""
    if numba_internals.config.DISABLE_JIT:
        raise MarketmixError(
            "marketmix cannot run without Numba's compiler. Unset NUMBA_DISABLE_JIT."
        )
    # Cache files and symbols are named after the function, so each variant needs its own name.
    renamed = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    renamed.__qualname__ = f"{function.__qualname__}_{variant}"
    if fingerprint and "<locals>" in renamed.__qualname__:  # one definition may make many kernels
        renamed.__qualname__ += f"_{fingerprint[:12]}"
    dispatcher = numba.njit(no_cfunc_wrapper=True, **options)(renamed)
    numba_internals.set_cache(dispatcher, DiskCache(renamed, fingerprint))
    with _without_garbage_collection():
        dispatcher.compile(signature)
    (compiled,) = dispatcher.overloads.values()
    return compiled


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """The compiler makes millions of objects, which the collector would go over again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
