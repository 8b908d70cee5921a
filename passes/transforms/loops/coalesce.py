"""Joins a perfect nest of loops into one, which takes the iterations in the same order.

for i in range(M):               for ij in range(M * N):
    for j in range(N):    =>         f(ij // N, ij % N)
        f(i, j)
"""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.views import Loop
from gemmc.passes.analysis.bounds import Range, at_most
from gemmc.passes.analysis.index import Index, product_of
from gemmc.passes.build import Build
from gemmc.passes.rewriting import move_body, replace
from gemmc.passes.transform_dialect.arguments import innermost_targets
from gemmc.passes.transform_dialect.state import STEPS, Results, State
from gemmc.passes.transforms.loops.licm import require_loop


def coalesce(loop: Operation) -> Operation:
    """As many loops as are nested perfectly in this one, with bounds that do not vary in it."""
    require_loop(loop, "scf.for")
    nest = [loop]
    while _continues(nest[-1], inner := ir.children(nest[-1])[0]) and _is_fixed(inner, loop):
        nest.append(inner)
    if len(nest) == 1 or not _is_fixed(loop, loop):
        return loop
    b, ranges = Build.before(loop), [Range.all(each)[0] for each in nest]
    trips = [b.maximum(0, (Index.leaf(each.upper) - each.lower).ceildiv(each.step)) for each in ranges]
    new, b = b.loop(0, product_of(trips), 1, Loop.of(loop).inits)
    rest, variables = Index.leaf(new.variables[0]), list[SSAValue]()
    for each, count in zip(ranges[::-1], trips[::-1], strict=True):
        count = b.maximum(1, count)
        turn = rest if each is ranges[0] else rest % count
        variables.insert(0, b.ssa(turn * each.step + each.lower))
        rest //= count
    for each, variable in zip(ranges, variables, strict=True):
        each.variable.replace_all_uses_with(variable)
    ir.terminator(new.op).set_operands(move_body(b, ir.body(nest[-1]), [variables[-1], *new.carried]))
    replace(loop, new.op.results)
    return new.op


def _continues(outer: Operation, inner: Operation) -> bool:
    """Whether `inner` is all that the outer loop does, and hands on just what that carries."""
    if inner.name != "scf.for" or len(ir.children(outer)) != 2:
        return False
    carried = Loop.of(outer).carried
    passes_on = [*Loop.of(inner).inits] == [*carried] and [*ir.terminator(outer).operands] == [*inner.results]
    return passes_on and all(value.has_one_use() for value in carried)


def _is_fixed(loop: Operation, outermost: Operation) -> bool:
    bounds = loop.operands[:3]
    return bounds[0].type == ir.INDEX and at_most(1, bounds[2]) and not any(ir.defined_in(v, outermost) for v in bounds)


@STEPS.on("loop.coalesce", consumes=True)
def _coalesce_step(state: State, step: Operation) -> Results:
    return [[coalesce(loop) for loop in innermost_targets(state, step)]]
