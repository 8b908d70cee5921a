"""Lowers structured ops on memrefs to loops of loads and stores.

matmul(A, B, C)    =>    for m: for n: for k:
                             C[m, n] += A[m, k] * B[k, n]
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, structured_ops
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import copy_body, erase, replace
from gemmc.passes.transforms.cut import extent


def convert_linalg_to_loops(root: Operation) -> None:
    found = [Structured.of(op) for op in structured_ops(root)]
    for view in found:
        if any(map(ir.is_tensor, view.operands)):
            raise ir.error(view.op, f"cannot lower {view.op.name} on tensors to loops; run --bufferize first")
    for view in reversed(found):
        _lower(view)


def _lower(view: Structured) -> None:
    b, variables = Build.before(view.op), []
    limits = [(b.constant(0), b.ssa(extent(view, loop)), b.constant(1)) for loop in view.loops]
    for limit, name in zip(limits, view.loop_names, strict=True):
        loop, b = b.loop(*limit)
        loop.variables[0].name_hint = name
        variables.append(loop.variables[0])

    def indices(map: AffineMap) -> list[SSAValue]:
        return [b.ssa(Index.affine(expr, [Index.leaf(variable) for variable in variables])) for expr in map.results]

    for op in ir.walk(view.op, "linalg.index"):
        replace(op, [variables[ir.integer(op, "dim")]])
    arguments = list(view.operands[: len(view.body.args)])
    for argument, operand, map in zip(view.body.args, view.operands, view.maps, strict=False):
        if argument.uses and ir.is_array(operand):
            arguments[argument.index] = b.value("memref.load", argument.type, operand, indices(map))
    for value, output, map in zip(copy_body(b, view.body, arguments), view.outputs, view.output_maps, strict=True):
        b.op("memref.store", value, output, indices(map))
    erase(view.op)


@dataclass(frozen=True)
class ConvertLinalgToLoopsPass(Pass):
    """Lower structured ops on memrefs to loops of loads and stores."""

    name = "gemmc-convert-linalg-to-loops"

    def run(self, root: Operation) -> None:
        convert_linalg_to_loops(root)
