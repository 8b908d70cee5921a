"""Upstream's one-shot bufferization, as far as gemmc's bufferization is the same thing."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.errors import Diagnostic, report
from gemmc.passes.analysis.overlap import may_overlap
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.lowering.bufferize import bufferize
from gemmc.passes.rewriting import replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State

LAYOUTS = ("infer-layout-map", "identity-layout-map", "fully-dynamic-layout-map")


def one_shot_bufferize(
    root: Operation, boundaries: bool = True, layout: str = LAYOUTS[0], analysis_only: bool = False
) -> None:
    """Bufferize a module or a function. Signatures always change, to memrefs of identity layout."""
    if root.name not in ("builtin.module", "func.func"):
        raise ir.error(root, f"only a module or a function can be bufferized, not {root.name}")
    if analysis_only:
        raise ir.error(root, "bufferization cannot stop after its analysis; drop test-analysis-only")
    if layout not in LAYOUTS[:2]:
        raise ir.error(root, f"tensor arguments become row-major memrefs, not {layout}; choose {LAYOUTS[1]}")
    for function in () if boundaries else ir.walk(root, "func.func"):
        if any(ir.is_tensor(type) for types in ir.signature(function) for type in types):
            problem = "tensors in signatures become memrefs too; set bufferize-function-boundaries to agree"
            report(Diagnostic("warning", problem, ir.place(function)))
            break
    bufferize(root)


@dataclass(frozen=True)
class OneShotBufferizePass(Pass):
    """--bufferize under upstream's name. The options from allow-return-allocs-from-loops on change nothing."""

    name = "gemmc-one-shot-bufferize"
    bufferize_function_boundaries: bool = False
    function_boundary_type_conversion: str = "infer-layout-map"
    test_analysis_only: bool = False
    allow_return_allocs_from_loops: bool = False
    allow_unknown_ops: bool = False
    analysis_heuristic: str = "bottom-up"
    check_parallel_regions: bool = True
    copy_before_write: bool = False
    unknown_type_conversion: str = "fully-dynamic-layout-map"

    def run(self, root: Operation) -> None:
        layout = self.function_boundary_type_conversion
        one_shot_bufferize(root, self.bufferize_function_boundaries, layout, self.test_analysis_only)


@STEPS.on("bufferization.one_shot_bufferize", consumes=True)
def _bufferize_step(state: State, step: Operation) -> Results:
    layout = LAYOUTS[ir.integer(step, "function_boundary_type_conversion", 0)]
    for op in state.targets(step):
        one_shot_bufferize(
            op, ir.flag(step, "bufferize_function_boundaries"), layout, ir.flag(step, "test_analysis_only")
        )
        for copy in ir.walk(op, "memref.copy") if ir.word(step, "memcpy_op", "") == "linalg.copy" else ():
            if all(map(ir.is_array, copy.operands)) and not may_overlap(*copy.operands):
                replace(copy, Build.before(copy).linalg("linalg.copy", copy.operands[:1], copy.operands[1:]).results)
    return [state.targets(step)]
