"""Everything that marketmix takes from Numba beyond its documented interface.

Any release may change these, so `pyproject.toml` allows no Numba newer than CI has tried. No other
module imports from `numba.core` or names a private attribute of Numba's.

Lowering also uses the objects that Numba hands to it, whose methods are not private but are mostly
undocumented: the target context with its `call_conv`, the Python API, and a compile result's
`entry_point`, `fndesc` and `library`. The option `_nrt` is in `runtime_option`, and `_numba_type_`
is the attribute from which Numba reads the type of a `Kernel` or an `Intrinsic`.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core import cgutils, config
from numba.core.caching import FunctionCache, NullCache, _CacheLocator
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompileResult, Flags, compile_extra
from numba.core.imputils import lower_constant, lower_getattr_generic, lower_setattr_generic
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AttributeTemplate, Signature

__all__ = [
    "AttributeTemplate",
    "Conversion",
    "NullCache",
    "Signature",
    "cgutils",
    "config",
    "lower_constant",
    "lower_getattr_generic",
    "lower_setattr_generic",
]


def runtime_option(allocates: bool) -> dict[str, bool]:
    """The option of `numba.njit` that decides whether code allocates and counts references."""
    return {"_nrt": allocates}


def type_of_intrinsic(intrinsic: Any) -> Any:
    """The Numba type of a function made with `numba.extending.intrinsic`."""
    return cpu_target.typing_context.resolve_value_type(intrinsic)


def converts_safely(typing_context: Any, given: Any, expected: Any) -> bool:
    """Whether arguments of the given types can be passed without an unsafe cast."""
    return typing_context._rate_arguments(given, expected, unsafe_casting=False) is not None


class _UnoptimisedLibrary(JITCodeLibrary):
    """LLVM code that is neither optimised nor turned into machine code."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def compile_for_linking(function: Any, signature: Any, options: dict[str, Any]) -> Any:
    """A compile result that cannot be run, only linked into a caller and optimised with it.

    `numba.njit` would optimise the function alone and then again in each caller. Vectorised loops
    come out of that slower: a median of ten forecasts by about 15%.
    """
    typing, target = cpu_target.typing_context, cpu_target.target_context
    flags = Flags()
    cpu_target.options.parse_as_flags(flags, {"nopython": True, **options})
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    library = _UnoptimisedLibrary(target.codegen(), function.__qualname__)
    arguments, result = signature.args, signature.return_type
    return compile_extra(typing, target, function, arguments, result, flags, {}, library)


def set_cache(dispatcher: Any, cache: NullCache) -> None:
    """Make a dispatcher ask this cache before it compiles, and hand it the result afterwards."""
    dispatcher._cache = cache


def processor() -> tuple[str, str, str]:
    """The platform, the processor's name and the features that code is generated for."""
    platform, name, features = cpu_target.target_context.codegen().magic_tuple()
    return platform, name, features


def preferred_cache_folder(source: Path) -> Path:
    """Numba's first choice of folder for a source file's code, even if it cannot be written."""
    if config.CACHE_DIR:
        return Path(config.CACHE_DIR, _CacheLocator.get_suitable_cache_subpath(str(source)))
    return source.parent / "__pycache__"


def writable_cache_folder(function: Callable[..., Any]) -> Path | None:
    """The first of Numba's folders for a function's code that can be written, if any can."""
    try:
        cache = FunctionCache(function)
        cache._impl.locator.ensure_cache_path()
    except (RuntimeError, OSError):
        return None
    return Path(cache.cache_path)


def serialise(compiled: Any) -> bytes | None:
    """A pickle of a compile result, or None if it holds addresses that only this process has."""
    if compiled.library.has_dynamic_globals or not all(each.can_cache for each in compiled.lifted):
        return None
    return bytes(dumps(compiled._reduce()))


def rebuild(target_context: Any, unpickled: Any) -> Any:
    """The compile result that `serialise` was given."""
    # Numba's cache refreshes the whole context here, which takes longer than a short run.
    rtsys.initialize(target_context)
    return CompileResult._rebuild(target_context, *unpickled)
