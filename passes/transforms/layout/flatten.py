"""Joins all the loops of an elementwise op.

for i: for j: C[i, j] = f(A[i, j])    =>    for ij: C[ij] = f(A[ij])
"""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, projected_dims, projection
from gemmc.passes.build import Build
from gemmc.passes.reshaping import collapse, expand
from gemmc.passes.rewriting import replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State
from gemmc.passes.transforms.cut import with_operands
from gemmc.passes.transforms.generalize import generic_like


def flatten_elementwise(op: Operation) -> Operation:
    view = Structured.of(op)
    if view.reductions or any(map.results and projected_dims(map) != tuple(view.loops) for map in view.maps):
        raise ir.error(op, f"cannot flatten {op.name}, which does not walk all of its operands in the same order")
    if len(view.loops) < 2:
        return op
    if ir.walk(op, "linalg.index") or not all(map(views.has_identity_layout, view.operands)):
        raise ir.error(op, f"cannot flatten {op.name}, which uses its indices or a strided memref")
    b, groups, count = Build.before(op), [view.loops], len(view.inputs)
    flat = [collapse(b, operand, groups) if ir.rank(operand) else operand for operand in view.operands]
    if ir.has(op, "indexing_maps") or ir.is_a(op, Trait.EQUALLY_STATIC):
        maps = [projection(1, range(ir.rank(operand))) for operand in flat]
        new = generic_like(b, view, flat[:count], flat[count:], maps, ())
    else:
        new = with_operands(b, view, flat)
    pairs = zip(new.results, view.outputs, strict=False)
    replace(op, [b.cast(expand(b, result, groups, b.sizes(output)), output.type) for result, output in pairs])
    return new


@STEPS.on("structured.flatten_elementwise", consumes=True)
def _flatten_step(state: State, step: Operation) -> Results:
    return [[flatten_elementwise(op) for op in state.targets(step)]]
