"""Turns a scf.forall into another kind of loop.

forall i, j: f(i, j)    =>    for i: for j: f(i, j)
"""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.views import Loop, Slice
from gemmc.passes.build import Build
from gemmc.passes.rewriting import erase, move_body, replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State
from gemmc.passes.transforms.loops.licm import require_loop


def forall_to_for(loop: Operation) -> list[Operation]:
    """Returns the loops, outermost first. They carry the shared outputs."""
    require_loop(loop, "scf.forall")
    view, b, nest = Loop.of(loop), Build.before(loop), list[Loop]()
    if not view.steps:
        raise ir.error(loop, "this scf.forall has no variable, and so makes no loop")
    for bounds in [[*map(b.ssa, row)] for row in zip(view.lowers, view.uppers, view.steps, strict=True)]:
        new, b = b.loop(bounds[0], bounds[1], bounds[2], nest[-1].carried if nest else view.inits)
        if nest:
            ir.terminator(nest[-1].op).set_operands(new.op.results)
        nest.append(new)
    tensors = {carried: carried for carried in nest[-1].carried}
    move_body(b, ir.body(loop), [*(each.variables[0] for each in nest), *tensors])
    for tile in map(Slice.of, ir.body(ir.terminator(loop)).ops):
        tensors[tile.whole] = b.insert_slice(tile.part, tensors[tile.whole], tile.offsets, tile.sizes, tile.strides)
    ir.terminator(nest[-1].op).set_operands(list(tensors.values()))
    replace(loop, nest[0].op.results)
    return [each.op for each in nest]


def forall_to_parallel(loop: Operation) -> Operation:
    require_loop(loop, "scf.forall")
    view = Loop.of(loop)
    if view.inits or not view.steps:
        raise ir.error(loop, "a scf.parallel needs a variable, and has no shared outputs; bufferize first")
    parallel, b = Build.before(loop).parallel(view.lowers, view.uppers, view.steps)
    move_body(b, ir.body(loop), ir.body(parallel).args)
    if ir.has(loop, "mapping"):
        parallel.attributes["mapping"] = loop.properties["mapping"]
    erase(loop)
    return parallel


@STEPS.on("loop.forall_to_for", consumes=True)
def _forall_to_for_step(state: State, step: Operation) -> Results:
    loop = state.one(step.operands[0], "the target")
    require_loop(loop, "scf.forall")
    if (count := len(Loop.of(loop).steps)) != len(step.results):
        raise ir.error(loop, f"this step makes {count} loop(s), so it needs as many results, not {len(step.results)}")
    return [[each] for each in forall_to_for(loop)]


@STEPS.on("loop.forall_to_parallel", consumes=True)
def _forall_to_parallel_step(state: State, step: Operation) -> Results:
    return [[forall_to_parallel(state.one(step.operands[0], "the target"))]]
