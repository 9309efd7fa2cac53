"""Numba's compiler without the steps that kernels have no use for, which shortens a first run."""

from typing import Any

from numba.core import codegen, compiler

from marketmix._compiled.definition import Definition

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


class Unoptimised(codegen.JITCodeLibrary):
    """Code that is only ever linked into other code."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Short(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        steps = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        steps.passes = [each for each in steps.passes if each[0].__name__ not in _NEEDLESS_PASSES]
        steps.finalize()
        return [steps]


def pipeline_of(kernel: Definition) -> type:
    """A plugin's kernel may use anything that Numba offers, and so takes every step."""
    return _Short if kernel.is_built_in else compiler.Compiler
