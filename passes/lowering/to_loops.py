"""Lowers structured ops on memrefs to loops of loads and stores.

matmul(A, B, C)    =>    for m: for n: for k:
                             C[m, n] += A[m, k] * B[k, n]
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, structured_ops
from gemmc.passes.analysis.index import Index, Size
from gemmc.passes.analysis.loops import extent
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import copy_body, erase, replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State
from gemmc.passes.transforms.cut import order_refusal

Kind = Literal["scf.for", "scf.parallel", "affine.for"]


def convert_linalg_to_loops(root: Operation, kind: Kind = "scf.for") -> None:
    for view in reversed([_on_memrefs(op) for op in structured_ops(root)]):
        convert_to_loops(view.op, kind)


def _on_memrefs(op: Operation) -> Structured:
    if any(map(ir.is_tensor, op.operands)):
        raise ir.error(op, f"cannot lower {op.name} on tensors to loops; run --bufferize first")
    return Structured.of(op)


def convert_to_loops(op: Operation, kind: Kind = "scf.for") -> list[Operation]:
    """Returns the loops, outermost first. One that cannot be of this kind is a scf.for."""
    view, b = _on_memrefs(op), Build.before(op)
    is_affine = kind == "affine.for" and all(_is_symbol(extent(view, loop)) for loop in view.loops)
    parallels = view.parallels if kind == "scf.parallel" and not order_refusal(view) else ()
    loops, b = _affine_nest(b, view) if is_affine else _nest(b, view, parallels)
    variables = [variable for loop in loops for variable in ir.body(loop).args]
    for variable, name in zip(variables, view.loop_names, strict=True):
        variable.name_hint = name

    def access(verb: str, map: AffineMap, *operands: SSAValue, results: Sequence[Attribute] = ()) -> Operation:
        if is_affine:
            return b.op(f"affine.{verb}", operands, variables, results=results, map=map)
        indices = [b.ssa(Index.affine(expr, [Index.leaf(variable) for variable in variables])) for expr in map.results]
        return b.op(f"memref.{verb}", operands, indices, results=results)

    for index in ir.walk(op, "linalg.index"):
        if next(parent for parent in ir.ancestors(index) if ir.is_a(parent, Trait.STRUCTURED)) is op:
            replace(index, [variables[ir.integer(index, "dim")]])
    arguments = list(view.operands[: len(view.body.args)])
    for argument, operand, map in zip(view.body.args, view.operands, view.maps, strict=False):
        if argument.uses and ir.is_array(operand):
            arguments[argument.index] = access("load", map, operand, results=[argument.type]).results[0]
    for value, output, map in zip(copy_body(b, view.body, arguments), view.outputs, view.output_maps, strict=True):
        access("store", map, value, output)
    erase(op)
    return loops


def _nest(b: Build, view: Structured, parallels: Collection[int]) -> tuple[list[Operation], Build]:
    """Adjacent parallel loops share one scf.parallel."""
    limits, loops = [(b.constant(0), b.ssa(extent(view, loop)), b.constant(1)) for loop in view.loops], []
    for is_parallel, run in groupby(view.loops, lambda loop: loop in parallels):
        rows = [limits[loop] for loop in run]
        if is_parallel:
            parallel, b = b.parallel(*zip(*rows, strict=True))
            loops.append(parallel)
        for row in () if is_parallel else rows:
            loop, b = b.loop(*row)
            loops.append(loop.op)
    return loops, b


def _is_symbol(size: Index) -> bool:
    """Whether it is fixed for the whole function, as the bound of an affine loop must be."""
    values = (leaf.array if isinstance(leaf, Size) else leaf for leaf in size.leaves())
    return all((parent := value.owner.parent_op()) and parent.name == "func.func" for value in values)


def _affine_nest(b: Build, view: Structured) -> tuple[list[Operation], Build]:
    loops = []
    for upper in [b.affine_map([extent(view, loop)]) for loop in view.loops]:
        loop, b = b.affine_loop((AffineMap.constant_map(0), ()), upper, 1)
        loops.append(loop)
    return loops, b


@dataclass(frozen=True)
class ConvertLinalgToLoopsPass(Pass):
    """Lower structured ops on memrefs to loops of loads and stores."""

    name = "gemmc-convert-linalg-to-loops"

    def run(self, root: Operation) -> None:
        convert_linalg_to_loops(root)


@dataclass(frozen=True)
class ConvertLinalgToAffineLoopsPass(Pass):
    """Lower structured ops on memrefs to affine loops, or to scf.for where a size varies in the function."""

    name = "gemmc-convert-linalg-to-affine-loops"

    def run(self, root: Operation) -> None:
        convert_linalg_to_loops(root, "affine.for")


@dataclass(frozen=True)
class ConvertLinalgToParallelLoopsPass(Pass):
    """Lower structured ops on memrefs to scf.parallel, and their reductions to scf.for."""

    name = "gemmc-convert-linalg-to-parallel-loops"

    def run(self, root: Operation) -> None:
        convert_linalg_to_loops(root, "scf.parallel")


@STEPS.on("structured.convert_to_loops", consumes=True)
def _convert_to_loops_step(state: State, step: Operation) -> Results:
    return [[loop for op in state.targets(step) for loop in convert_to_loops(op)]]
