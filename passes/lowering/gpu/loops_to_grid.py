"""Makes the independent tile loops that are left on the host the grid of a kernel.

for i: for j: matmul(A[i], B[j], C[i, j])    =>    forall i, j in blocks: matmul(A[i], B[j], C[i, j])
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.bounds import Range
from gemmc.passes.analysis.dependence import is_parallel
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.chain import launch_refusal
from gemmc.passes.lowering.gpu.kernel import is_kernel, is_on_threads, kernel_around, move_all, statements, touches
from gemmc.passes.lowering.gpu.place import as_structured, into_kernel
from gemmc.passes.rewriting import erase

OPEN = "gemmc.open"
"""On a scf.forall over blocks that no schedule asked for: its tiles may be cut further, between more blocks."""


def tile_loops(root: Operation) -> list[Operation]:
    """The outermost loops on the host that can be a grid."""
    found = []
    for op in ir.children(root):
        if _can_be_grid(op) or is_on_threads(op):
            found.append(op)
        elif not (is_kernel(op) or ir.is_a(op, Trait.STRUCTURED, "transform")):
            found += tile_loops(op)
    return found


def _can_be_grid(loop: Operation) -> bool:
    if not ir.is_a(loop, Trait.COUNTED_LOOP) or loop.results or gpu.mapped_unit(loop) or kernel_around(loop):
        return False
    ops = ir.walk(loop)[1:]
    structured = [op for op in ops if ir.is_a(op, Trait.STRUCTURED)]
    is_foreign = any(is_kernel(op) or ir.is_a(op, "func", "gpu", "vector.print", "bufferization") for op in ops)
    if (
        is_foreign
        or not (structured or any(map(is_on_threads, ops)))
        or any(launch_refusal(Structured.of(op)) for op in structured)
    ):
        return False
    return _is_independent(loop)


def _is_independent(loop: Operation) -> bool:
    if loop.name == "scf.forall":
        return bool(Range.all(loop)) and not gpu.mapped_unit(loop)
    if loop.name != "scf.for" or loop.results or loop.operands[0].type != ir.INDEX or not touches(loop):
        return False
    (counter,) = Range.all(loop)
    return is_parallel(counter.variable, counter.step, loop)


def loops_to_grid(root: Operation) -> None:
    for loop in tile_loops(root):
        for copy in ir.walk(loop, "memref.copy"):
            as_structured(copy)
        if is_on_threads(loop):
            into_kernel([loop])
            continue
        while len(body := statements(loop := _on_blocks(loop))) == 1 and _is_independent(body[0]):
            loop = body[0]


def _on_blocks(loop: Operation) -> Operation:
    ranges, b = Range.all(loop), KernelBuild.before(loop)
    spans = [b.index(Index.leaf(each.upper) - each.lower) for each in ranges]
    steps = [b.index(each.step) for each in ranges]
    forall, b = b.forall(spans, steps, (), gpu.linear_mapping("block", len(ranges)))
    forall.op.attributes[OPEN] = UnitAttr()
    for each, variable in zip(ranges, forall.variables, strict=True):
        each.variable.replace_all_uses_with(b.ssa(Index.leaf(variable) + each.lower))
    move_all(list(ir.body(loop).ops)[:-1], b)
    erase(loop)
    return forall.op


@dataclass(frozen=True)
class LoopsToGridPass(Pass):
    """Map each nest of independent loops around structured ops on memrefs to the blocks of a kernel."""

    name = "gemmc-loops-to-grid"

    def run(self, root: Operation) -> None:
        loops_to_grid(root)
