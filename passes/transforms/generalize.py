"""Generalization: a named op becomes the linalg.generic that it stands for.

matmul(A, B, C)    =>    generic(m, n, k): C[m, n] += A[m, k] * B[k, n]
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from xdsl.dialects.arith import FastMathFlagsAttr, IntegerOverflowAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, structured_ops
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import copy_body, replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State


def generalize(op: Operation) -> Operation:
    """Write a structured op as a linalg.generic, and return that."""
    view = Structured.of(op)
    if op.name == "linalg.generic":
        return op
    generic = generic_like(Build.before(op), view, view.inputs, view.outputs, view.maps, view.reductions)
    replace(op, generic.results)
    return generic


def generic_like(
    b: Build,
    view: Structured,
    inputs: Sequence[SSAValue],
    outputs: Sequence[SSAValue],
    maps: Sequence[AffineMap],
    reductions: Collection[int],
) -> Operation:
    """A linalg.generic with the op's body and annotations. The body ignores any inputs beyond the op's own."""
    block = Block(arg_types=[ir.element(value) for value in (*inputs, *outputs)])
    arguments = (*block.args[: len(view.inputs)], *block.args[len(inputs) :])
    b.inside(block).op("linalg.yield", copy_body(b.inside(block), view.body, arguments))
    generic = b.generic(inputs, outputs, maps, block, reductions)
    generic.attributes.update(view.op.attributes)
    allow_reordering(Structured.of(generic), view)
    return generic


def allow_reordering(copy: Structured, original: Structured) -> None:
    """A promise that a sum does not overflow holds for its written order alone, so a copy makes none."""
    for output in range(len(copy.outputs)) if original.reductions else ():
        if combiner := copy.combiner(output):
            for name, none in (("overflowFlags", IntegerOverflowAttr("none")), ("fastmath", FastMathFlagsAttr("none"))):
                if name in combiner.op.properties:
                    combiner.op.properties[name] = none


def renumbered_maps(maps: Sequence[AffineMap], old_loops: Sequence[AffineExpr], count: int) -> list[AffineMap]:
    """The maps over `count` new loops, given each old loop in terms of those."""
    return [map.replace_dims_and_symbols(old_loops, (), count, 0) for map in maps]


def renumber_indices(op: Operation, old_loops: Sequence[AffineExpr], symbols: Sequence[ir.Mixed] = ()) -> None:
    """Mend each linalg.index in a body that has moved to new loops."""
    for index in ir.walk(op, "linalg.index"):
        b, expr = Build.before(index), old_loops[ir.integer(index, "dim")]
        used = {loop: Index.leaf(b.value("linalg.index", ir.INDEX, dim=loop)) for loop in sorted(expr.used_dims())}
        loops = [used.get(loop, Index(0)) for loop in range(max(used, default=0) + 1)]
        replace(index, [b.ssa(Index.affine(expr, loops, [Index.leaf(symbol) for symbol in symbols]))])


@dataclass(frozen=True)
class GeneralizePass(Pass):
    """Write each named structured op as a linalg.generic."""

    name = "gemmc-linalg-generalize-named-ops"

    def run(self, root: Operation) -> None:
        for op in structured_ops(root):
            generalize(op)


@STEPS.on("structured.generalize", consumes=True)
def _generalize_step(state: State, step: Operation) -> Results:
    return [[generalize(op) for op in state.targets(step)]]
