"""How one kernel calls another: the callee is linked in as it is, and optimised with the caller.

Numba would optimise each callee and generate its machine code first, and then do both again.
"""

from typing import Any

from numba import types
from numba.core import compiler
from numba.core.imputils import lower_constant
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model

from marketmix._compiled.definition import Definition
from marketmix._compiled.lowering import FixedCall, signature_of
from marketmix._compiled.pipeline import Unoptimised, pipeline_of
from marketmix._compiled.stamps import stamp_of


def options_of(kernel: Definition) -> dict[str, Any]:
    """A kernel's options, as `numba.njit` spells them."""
    return {
        "forceinline": kernel.options["inline"],
        "fastmath": {"reassoc", "contract"} if kernel.options["reorder"] else False,
        "boundscheck": kernel.options["check_bounds"] and not kernel.is_built_in,
        "_nrt": kernel.options["allocates"],
    }


def callee_type(kernel: Definition) -> Any:
    """The Numba type of a kernel that another names."""
    typing, target = cpu_target.typing_context, cpu_target.target_context
    signature, flags = signature_of(kernel), compiler.Flags()
    options = {"nopython": True, "error_model": "numpy", **options_of(kernel)}
    cpu_target.options.parse_as_flags(flags, options)
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    library = Unoptimised(target.codegen(), kernel.function.__qualname__)
    types_of = signature.args, signature.return_type
    pipeline = pipeline_of(kernel)(typing, target, library, *types_of, flags, {})
    compiled = pipeline.compile_extra(kernel.function)
    kernel.linked_stamp = stamp_of(kernel)
    return _CalleeType(compiled)


class _CalleeType(FixedCall):
    def __init__(self, compiled: Any) -> None:
        self.compiled, signature = compiled, compiled.signature
        super().__init__(compiled.fndesc.unique_name, signature.args, signature.return_type)


register_model(_CalleeType)(models.OpaqueModel)


@lower_constant(_CalleeType)
def _placeholder(context: Any, builder: Any, callee: _CalleeType, kernel: Definition) -> Any:
    return context.get_dummy_value()


@lower_builtin(_CalleeType, _CalleeType, types.VarArg(types.Any))
def _call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    compiled = signature.args[0].compiled
    context.add_linking_libs([compiled.library])
    return context.call_internal(builder, compiled.fndesc, compiled.signature, arguments[1:])
