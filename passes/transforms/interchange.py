"""Interchange: the loops of an op come in a new order.

generic(m, n, k): C[m, n] += A[m, k] * B[k, n]    =>    generic(k, m, n): C[m, n] += A[m, k] * B[k, n]
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation
from xdsl.ir.affine import AffineDimExpr

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured
from gemmc.passes.build import Build
from gemmc.passes.rewriting import replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State
from gemmc.passes.transforms.cut import describe_loops, is_reorderable, order_refusal
from gemmc.passes.transforms.generalize import generic_like, renumber_indices, renumbered_maps


def interchange(op: Operation, order: Sequence[int]) -> Operation:
    """Return a linalg.generic whose loops, outermost first, are those that `order` lists."""
    view = Structured.of(op)
    if sorted(order) != list(view.loops):
        raise ir.error(op, f"the interchange {list(order)} is no permutation; {describe_loops(view)}")
    if refusal := order_refusal(view):
        raise refusal
    reductions = [order.index(loop) for loop in view.reductions]
    if reductions != sorted(reductions) and not is_reorderable(view):
        problem = "this would reorder a reduction whose body is not a sum, product, min or max"
        raise ir.error(op, f"{problem}; keep loops {list(view.reductions)} in their order")
    old_loops = [AffineDimExpr(order.index(loop)) for loop in view.loops]
    maps = renumbered_maps(view.maps, old_loops, len(order))
    generic = generic_like(Build.before(op), view, view.inputs, view.outputs, maps, reductions)
    renumber_indices(generic, old_loops)
    replace(op, generic.results)
    return generic


@STEPS.on("structured.interchange", consumes=True)
def _interchange_step(state: State, step: Operation) -> Results:
    order = ir.ints(step, "iterator_interchange")
    return [[interchange(op, order) if order else op for op in state.targets(step)]]
