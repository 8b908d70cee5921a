"""The steps on structured ops. Each reads its arguments and calls the transform of the same name."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

from gemmc.dialects import ir
from gemmc.errors import Error
from gemmc.passes.fuse import fuse_into, tile_and_fuse
from gemmc.passes.tile import tile_using_for, tile_using_forall
from gemmc.passes.tile_reduction import tile_reduction_using_for
from gemmc.passes.transform.state import Misuse, Results, State, Steps, columns
from gemmc.passes.vectorize import vectorize

STEPS = Steps()


def _static(sizes: Sequence[ir.Mixed], what: str) -> list[int]:
    if ir.dynamic_part(sizes):
        raise Error(f"{what} must be known at compile time; give numbers or parameters")
    return ir.static_part(sizes)


def _require_loops(step: Operation, static: str) -> None:
    if (count := sum(map(bool, ir.ints(step, static)))) != len(step.results) - 1:
        raise Misuse(f"this step makes {count} loop(s), so it needs {count + 1} results, not {len(step.results)}")


@STEPS.on("structured.tile_using_for", consumes=True)
def _tile_using_for(state: State, step: Operation) -> Results:
    _require_loops(step, "static_sizes")
    targets = state.sized_targets(step, ("sizes", "static_sizes"))
    tiled = (tile_using_for(op, sizes, ir.ints(step, "interchange")) for op, (sizes,) in targets)
    return columns(((each.op, *each.loops) for each in tiled), len(step.results))


@STEPS.on("structured.tile_using_forall", consumes=True)
def _tile_using_forall(state: State, step: Operation) -> Results:
    targets = state.sized_targets(step, ("sizes", "static_tile_sizes"), ("threads", "static_num_threads"))
    tiled = (tile_using_forall(op, sizes, threads, step.properties.get("mapping")) for op, (sizes, threads) in targets)
    return columns(((each.op, each.loops) for each in tiled), 2)


@STEPS.on("structured.tile_reduction_using_for", consumes=True)
def _tile_reduction(state: State, step: Operation) -> Results:
    rows = []
    for op in state.targets(step):
        if len(step.results) != (count := max(1, len(op.results)) + 3):
            raise Misuse(f"this step gives a fill for each output, the tile, the merge and the loop: {count} results")
        tiled = tile_reduction_using_for(op, ir.ints(step, "tile_sizes"), ir.ints(step, "reduction_dims"))
        rows.append((*tiled.fills, tiled.op, tiled.merges, tiled.loops[0]))
    return columns(rows, len(step.results))


@STEPS.on("structured.fuse", consumes=True)
def _fuse(state: State, step: Operation) -> Results:
    parallel, rows = ir.flag(step, "use_forall"), []
    if not parallel:
        _require_loops(step, "static_tile_sizes")
    lists = ("sizes", "static_tile_sizes"), ("order", "static_tile_interchange")
    for op, (sizes, order) in state.sized_targets(step, *lists):
        tiled = tile_and_fuse(op, sizes, _static(order, "an interchange"), parallel)
        rows.append([tiled.op, *tiled.loops])
    return columns(rows, len(step.results))


@STEPS.on("structured.fuse_into_containing_op", consumes=True)
def _fuse_into(state: State, step: Operation) -> Results:
    container, fused = state.one(step.operands[1], "the container"), []
    producers = state.targets(step)
    while producers:  # A producer becomes fusable once its consumers are in the container.
        ready = (op for op in producers if any(container.is_ancestor(u) for r in op.results for u in ir.users(r)))
        producers.remove(producer := next(ready, producers[0]))
        fused += fuse_into(producer, container)
    return [fused, [container]]


@STEPS.on("structured.vectorize", consumes=True)
def _vectorize(state: State, step: Operation) -> None:
    for op, (sizes,) in state.sized_targets(step, ("sizes", "static_vector_sizes")):
        vectorize(op, _static(sizes, "vector sizes"))
