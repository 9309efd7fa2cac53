"""Numba's compiler without the steps that kernels have no use for, which shortens a first run."""

import copy
from types import FunctionType
from typing import Any

import numpy as np
from numba.core import codegen, compiler

from marketmix._compiled.arrays import plain_indexing
from marketmix._compiled.definition import Definition
from marketmix._compiled.generators import maximum, minimum

# No built-in kernel has what these serve: closures, array expressions, `with`, or types that vary.
_NEEDLESS_PASSES = {
    "DeadBranchPrune",
    "DumpParforDiagnostics",
    "FindLiterallyCalls",
    "InlineClosureLikes",
    "InlineInlinables",
    "LiteralPropagationSubPipelinePass",
    "LiteralUnroll",
    "MakeFunctionToJitFunction",
    "NoPythonSupportedFeatureValidation",
    "NopythonRewrites",
    "RewriteSemanticConstants",
    "WithLifting",
}
# Numba would compile a function for each of these. The first two take exactly two numbers.
_INLINE_BUILTINS = {"max": maximum, "min": minimum, "int": np.int64}


class Unoptimised(codegen.JITCodeLibrary):
    """Code that is only ever linked into other code."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Short(compiler.Compiler):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        # Plain indexing checks no bounds, and a row that it makes does not keep its matrix alive.
        if not (self.state.flags.nrt or self.state.targetctx.enable_boundscheck):
            context = self.state.targetctx = copy.copy(self.state.targetctx)
            usual = context.get_function
            context.get_function = lambda function, signature, **options: (
                plain_indexing(context, function, signature)
                or usual(function, signature, **options)
            )

    def compile_extra(self, function: Any) -> Any:
        names = function.__globals__ | _INLINE_BUILTINS
        twin = FunctionType(function.__code__, names, closure=function.__closure__)
        twin.__qualname__ = function.__qualname__
        return super().compile_extra(twin)

    def define_pipelines(self) -> list[Any]:
        steps = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        steps.passes = [each for each in steps.passes if each[0].__name__ not in _NEEDLESS_PASSES]
        steps.finalize()
        return [steps]


def pipeline_of(kernel: Definition) -> type:
    """A plugin's kernel may use anything that Numba offers, and so takes every step."""
    return _Short if kernel.is_built_in else compiler.Compiler
