"""Upstream's one-shot bufferization, as far as gemmc's bufferization is the same thing."""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects import ir
from gemmc.errors import Diagnostic, report
from gemmc.passes.bufferize import bufferize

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
