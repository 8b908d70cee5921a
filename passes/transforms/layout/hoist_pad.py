"""Pads all the tiles that some loops will need, once, in front of those loops.

for j: for k:                              for k: P[k] = pad(A[k : k + r])
    matmul(pad(A[k : k + r]), ...)   =>    for j: for k:
                                               matmul(P[k], ...)
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from xdsl.ir import BlockArgument, Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.ir import Mixed
from gemmc.passes.analysis.bounds import Range, highest
from gemmc.passes.analysis.effects import is_pure
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.build import Build
from gemmc.passes.rewriting import Mapping, erase_if_dead, free_values, ops_behind, replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State


def hoist_pad(op: Operation, levels: int, transpose: Sequence[int] = ()) -> Operation:
    """Hoist out of up to so many loops, and store each tile with its axes in this order. Returns the new pad."""
    loops = [Range.all(loop)[0] for loop in _check(op, levels, transpose)]
    if not loops:
        return op
    outermost, tile = loops[0].loop, op.results[0]
    needed = ops_behind([tile], outermost)
    behind = ops_behind([tile, *(bound for loop in loops[1:] for bound in loop.loop.operands[:3])], outermost)
    inputs = {value for inner in behind for value in free_values(inner)}
    inputs |= {bound for loop in loops[1:] for bound in loop.loop.operands[:3]}
    used = [loop for loop in loops if loop.variable in inputs]
    varying = (value for value in inputs if isinstance(value, BlockArgument) and ir.defined_in(value, outermost))
    if not all(map(is_pure, behind)) or set(varying) - {loop.variable for loop in loops}:
        raise ir.error(op, "cannot hoist this pad, as the loops change what it pads; hoist it out of fewer")
    counts = [_most_trips(op, loop, outermost) for loop in used]

    order, b = transpose or range(ir.rank(tile)), Build.before(outermost)
    shape, copies = [ir.shape(tile)[dim] for dim in order], Mapping()

    def box(b: Build, values: Mapping) -> tuple[list[Mixed], list[Mixed]]:
        bounds = ([values.get(v, v) for v in (loop.variable, *loop.loop.operands[:3])] for loop in used)
        turns = [b.index((Index.leaf(variable) - lower) // step) for variable, lower, _, step in bounds]
        return [*turns, *[0] * len(shape)], [*[1] * len(used), *shape]

    def fill(b: Build, depth: int, table: SSAValue) -> SSAValue:
        for inner in behind:
            if inner.parent is ir.body(loops[depth - 1].loop) and depth:
                b.insert(inner.clone(copies))
        if depth == len(loops):
            return b.insert_slice(_transposed(b, copies[tile], order), table, *box(b, copies))
        lower, upper, step = (copies.get(bound, bound) for bound in loops[depth].loop.operands[:3])
        if loops[depth] in used:
            loop, inner_b = b.loop(lower, upper, step, [table])
        elif loops[depth].always_runs:
            return fill(b, depth + 1, table)
        else:  # Nothing may be read for a loop that does not run.
            loop, inner_b = b.loop(lower, b.minimum(upper, Index.leaf(lower) + 1), step, [table])
        copies[loops[depth].variable] = loop.variables[0]
        ir.terminator(loop.op).set_operands([fill(inner_b, depth + 1, loop.carried[0])])
        return loop.op.results[0]

    table, b = fill(b, 0, b.empty([*(b.maximum(0, count) for count in counts), *shape], tile)), Build.before(op)
    part = b.slice(table, *box(b, {}), kept=range(len(used), ir.rank(table)))
    hoisted = ir.definer(copies[tile])
    assert hoisted is not None
    replace(op, [_transposed(b, part, [order.index(dim) for dim in range(len(order))])])
    for inner in reversed(needed):
        erase_if_dead(inner)
    return hoisted


def _check(op: Operation, levels: int, transpose: Sequence[int]) -> list[Operation]:
    """The loops, outermost first."""
    if op.name != "tensor.pad" or ir.DYNAMIC in ir.shape(op.results[0]):
        raise ir.error(op, f"this step applies to a tensor.pad of static size, not to this {op.name}")
    if transpose and sorted(transpose) != list(range(ir.rank(op.results[0]))):
        raise ir.error(op, f"{list(transpose)} is no permutation of the dimensions of {op.results[0].type}")
    counting = takewhile(lambda up: up.name == "scf.for" and up.operands[0].type == ir.INDEX, ir.ancestors(op))
    loops = list(counting)[: max(0, levels)][::-1]
    if loops and ir.walk(loops[0], "cf.assert"):
        raise ir.error(op, "cannot hoist this pad over the checks in its loops")
    return loops


def _most_trips(op: Operation, loop: Range, outermost: Operation) -> Number:
    bounds = loop.loop.operands[:3]
    if not any(ir.defined_in(bound, outermost) for bound in bounds):
        return (Index.leaf(bounds[1]) - bounds[0]).ceildiv(bounds[2])
    if (most := highest(loop.trips)) is None:
        raise ir.error(op, "cannot hoist this pad, as an inner loop has no static bound; hoist it out of fewer")
    return most


def _transposed(b: Build, tensor: SSAValue, order: Sequence[int]) -> SSAValue:
    if list(order) == sorted(order):
        return tensor
    room = b.empty([ir.shape(tensor)[dim] for dim in order], tensor)
    return b.linalg("linalg.transpose", [tensor], [room], permutation=order).results[0]


@STEPS.on("structured.hoist_pad", consumes=True)
def _hoist_pad_step(state: State, step: Operation) -> Results:
    return [[hoist_pad(op, ir.integer(step, "num_loops"), ir.ints(step, "transpose")) for op in state.targets(step)]]
