"""Software pipelining: each iteration reads what a later one will need.

for i in range(N):              x = A[0]
    B[i] = f(A[i])       =>     for i in range(N - 1): x, y = A[i + 1], x; B[i] = f(y)
                                B[N - 1] = f(x)
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.views import Loop
from gemmc.passes.analysis.dependence import is_parallel, touched
from gemmc.passes.analysis.effects import is_pure, may_alias
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.build import Build
from gemmc.passes.rewriting import Mapping, erase, free_values, is_dead, ops_behind, replace
from gemmc.passes.transform_dialect.arguments import innermost_targets
from gemmc.passes.transform_dialect.state import STEPS, Results, State
from gemmc.passes.transforms.loops.licm import require_loop
from gemmc.passes.transforms.loops.unroll import MAX_OPS


def pipeline(loop: Operation, distance: int) -> Operation:
    """Run the reads that depend only on the loop's variable so many iterations early. Returns the steady loop."""
    reads, lower, step, trips = _check(loop, distance)
    old, b = ir.body(loop), Build.before(loop)
    values = [read.results[0] for read in reads]
    early, count = ops_behind(values, loop), len(loop.results)

    def fetch(b: Build, index: Number) -> list[SSAValue]:
        copies: Mapping = {old.args[0]: b.ssa(index)}
        for op in early:
            b.insert(op.clone(copies))
        return [copies[value] for value in values]

    def compute(b: Build, index: Number, state: Sequence[SSAValue]) -> list[SSAValue]:
        """The state is what the loop carried, and then the queue of what has been read."""
        copies: Mapping = dict(zip((*old.args, *values), (b.ssa(index), *state), strict=False))
        made = [b.insert(op.clone(copies)) for op in list(old.ops)[:-1] if op not in reads]
        yielded = [copies.get(value, value) for value in ir.terminator(loop).operands]
        for op in reversed(made):
            if is_dead(op) and not set(op.results) & set(yielded):
                erase(op)
        return [*yielded, *state[count + len(values) :]]

    queue = [value for turn in range(distance) for value in fetch(b, lower + turn * step)]
    end = lower + (trips - distance) * step
    steady, inner = b.loop(lower, end, step, [*Loop.of(loop).inits, *queue])
    ahead = fetch(inner, Index.leaf(steady.variables[0]) + distance * step)
    ir.terminator(steady.op).set_operands([*compute(inner, steady.variables[0], steady.carried), *ahead])
    state: Sequence[SSAValue] = steady.op.results
    for turn in range(distance):
        state = compute(b, end + turn * step, state)
    replace(loop, state)
    return steady.op


def _check(loop: Operation, distance: int) -> tuple[list[Operation], int, int, int]:
    """The reads to run early, and the loop's start, step and trip count."""
    require_loop(loop, "scf.for")
    lower, upper, step = map(ir.constant_int, loop.operands[:3])
    if lower is None or upper is None or not step or loop.operands[0].type != ir.INDEX:
        raise ir.error(loop, "cannot pipeline a loop whose bounds are not constant indices")
    trips = len(range(lower, upper, step))
    if not 0 < distance < trips or distance * len(ir.walk(loop)) > MAX_OPS:
        raise ir.error(loop, f"cannot read {distance} iteration(s) ahead in a loop of {trips}; lower the read latency")
    touches, carried = touched(loop), set(Loop.of(loop).carried)
    if touches is None or ir.walk(loop, "cf.assert"):
        raise ir.error(loop, "cannot pipeline a loop that has checks or unknown effects")
    is_free = is_parallel(ir.body(loop).args[0], step, loop)

    def may_run_early(read: Operation) -> bool:
        *before, _ = behind = ops_behind(read.results, loop)
        if not all(map(is_pure, before)) or any(carried & set(free_values(op)) for op in behind):
            return False
        writers = [op for op, memref, writes in touches if writes and may_alias(memref, read.operands[0])]
        block = ir.body(loop)
        later = all(read.is_before_in_block(block.find_ancestor_op_in_block(op) or op) for op in writers)
        return ir.is_tensor(read.operands[0]) or not writers or (is_free and later)

    reads = [op for op in ir.children(loop) if ir.is_a(op, "vector.transfer_read", "memref.load") and may_run_early(op)]
    reads = [read for read in reads if not set(ops_behind(read.operands, loop)) & set(reads)]
    if not reads:
        raise ir.error(loop, "this loop has no transfer_read or load that could run early")
    return reads, lower, step, trips


@STEPS.on("loop.pipeline", consumes=True)
def _pipeline_step(state: State, step: Operation) -> Results:
    interval, latency = ir.integer(step, "iteration_interval", 1), ir.integer(step, "read_latency", 10)
    return [[pipeline(loop, max(1, latency // max(1, interval))) for loop in innermost_targets(state, step)]]
