"""Joins two independent loops that have the same bounds.

for i: f(i)    =>    for i: f(i); g(i)
for i: g(i)
"""

from __future__ import annotations

from itertools import islice

from xdsl.ir import Block, Operation, OpResult

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import set_operands
from gemmc.dialects.core.views import Loop
from gemmc.passes.analysis.bounds import all_equal
from gemmc.passes.analysis.dependence import conflict
from gemmc.passes.build import Build
from gemmc.passes.rewriting import free_values, is_available, move, move_body, replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State
from gemmc.passes.transforms.loops.licm import require_loop


def fuse_sibling(target: Operation, source: Operation) -> Operation:
    """The body and the results of `target` come first."""
    anchor, both = _check(target, source), (Loop.of(target), Loop.of(source))
    b, inits, first = Build.before(anchor), [*both[0].inits, *both[1].inits], Loop.of(anchor)
    fused = anchor.clone_without_regions()
    bounds = anchor.operands[: len(anchor.operands) - len(first.inits)]
    if anchor.name == "scf.for":
        set_operands(fused, bounds, inits)
    else:
        set_operands(fused, *ir.segments(anchor)[:3], inits)
    fused.set_results([OpResult(init.type, fused, at) for at, init in enumerate(inits)])
    body = Block(arg_types=[value.type for value in (*first.variables, *inits)])
    fused.regions[0].add_block(body)
    inner, variables, carried = b.inside(body), body.args[: len(first.steps)], iter(body.args[len(first.steps) :])
    yielded = [move_body(inner, ir.body(loop.op), [*variables, *islice(carried, len(loop.inits))]) for loop in both]
    if anchor.name == "scf.for":
        inner.op("scf.yield", *yielded)
    else:
        inserts = b.inside(ir.body(inner.op("scf.forall.in_parallel", blocks=[Block()])))
        for insert in (*ir.children(ir.terminator(target)), *ir.children(ir.terminator(source))):
            move(insert, inserts)
    b.insert(fused)
    replace(target, fused.results[: len(both[0].inits)])
    replace(source, fused.results[len(both[0].inits) :])
    return fused


def _check(target: Operation, source: Operation) -> Operation:
    """The one of the two in whose place the fused loop can stand."""
    require_loop(target, "scf.for", "scf.forall")
    require_loop(source, target.name)
    if target is source or target.parent is not source.parent:
        raise ir.error(target, "the loops to fuse must be two of one block")
    bounds = [[*view.lowers, *view.uppers, *view.steps] for view in map(Loop.of, (target, source))]
    alike = len(bounds[0]) == len(bounds[1]) and all_equal(*bounds)
    if not alike or target.properties.get("mapping") != source.properties.get("mapping"):
        raise ir.error(target, "the loops to fuse must have the same bounds, steps and mapping")
    early, late = (target, source) if target.is_before_in_block(source) else (source, target)
    siblings = list(early.parent.ops) if early.parent else []
    between = siblings[siblings.index(early) + 1 : siblings.index(late)]
    if not conflict(early, late):
        users = {user for result in early.results for user in ir.users(result)}
        used_early = any(op.is_ancestor(user) for op in (*between, late) for user in users)
        if not used_early and not any(conflict(early, op) for op in between):
            return late
        is_ready = all(is_available(value, early) for value in free_values(late))
        if is_ready and not any(conflict(late, op) or op.name == "cf.assert" for op in between):
            return early
    raise ir.error(target, "the loops to fuse depend on each other, or on what lies between them")


@STEPS.on("loop.fuse_sibling", consumes_all=True)
def _fuse_sibling_step(state: State, step: Operation) -> Results:
    return [[fuse_sibling(state.one(step.operands[0], "the target"), state.one(step.operands[1], "the source"))]]
