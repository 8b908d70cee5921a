"""Reorders the blocks of a packed operand, or the elements within them, and mends the op that uses it.

C[m, n, i, j] += A[m, k, i, l] * B[k, n, l, j]    =>    C[m, n, i, j] += A[m, k, i, l] * B[n, k, j, l]
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured
from gemmc.dialects.core.views import Layout
from gemmc.passes.analysis.index import Index
from gemmc.passes.build import Build
from gemmc.passes.rewriting import erase_if_dead, replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State, columns
from gemmc.passes.transforms.generalize import generic_like


def pack_transpose(
    op: Operation, compute: Operation, outer: Sequence[int] = (), inner: Sequence[int] = ()
) -> list[Operation | None]:
    """`op` packs an operand of `compute`, or unpacks a result. Returns the new compute op, pack and unpack."""
    view, pack, number = _check(op, compute)
    layout = Layout.of(pack)
    outer, inner = outer or range(len(layout.order)), inner or range(len(layout.dims))
    for name, order, count in (("outer_perm", outer, len(layout.order)), ("inner_perm", inner, len(layout.dims))):
        if sorted(order) != list(range(count)):
            raise ir.error(op, f"{name} {list(order)} is no permutation of the {count} dimensions that it has")
    result = compute.results[number - len(view.inputs)] if number >= len(view.inputs) else None
    unpacks = ir.users(result) if result else []
    if result and not (len(unpacks) == 1 and _undoes(unpacks[0], result, layout)):
        raise ir.error(op, f"the result of {compute.name} must have one user, an unpack that undoes this pack")

    order, b = [*outer, *(len(outer) + at for at in inner)], Build.before(pack)
    room = b.empty([Index.size(layout.packed, dim) for dim in order], layout.packed)
    new_pack = _relaid(b, pack, layout.plain, room, outer, inner)
    operands, maps = list(view.operands), list(view.maps)
    operands[number] = new_pack.results[0]
    maps[number] = AffineMap(len(view.loops), 0, tuple(maps[number].results[dim] for dim in order))
    count = len(view.inputs)
    new = generic_like(Build.before(compute), view, operands[:count], operands[count:], maps, view.reductions)
    new_unpack = None
    for unpack in unpacks:
        new_unpack = _relaid(
            Build.before(unpack), unpack, new.results[number - count], unpack.operands[1], outer, inner
        )
        replace(unpack, new_unpack.results)
    replace(compute, new.results)
    erase_if_dead(pack)
    return [new, new_pack, new_unpack]


def _check(op: Operation, compute: Operation) -> tuple[Structured, Operation, int]:
    """The view of the compute op, the pack, and the number of the operand that it gives."""
    view, pack = Structured.of(compute), None
    if op.name == "linalg.pack":
        pack = op
    elif op.name == "linalg.unpack" and op.operands[0] in compute.results:
        pack = ir.definer(view.outputs[compute.results.index(op.operands[0])], "linalg.pack")
    if pack is None or [use.operation for use in pack.results[0].uses] != [compute]:
        raise ir.error(op, f"this step needs a pack that only {compute.name} uses, or the unpack that undoes one")
    return view, pack, view.operands.index(pack.results[0])


def _undoes(unpack: Operation, result: SSAValue, layout: Layout) -> bool:
    if unpack.name != "linalg.unpack" or unpack.operands[1] is result:
        return False
    other = Layout.of(unpack)
    return (other.order, other.dims) == (layout.order, layout.dims)


def _relaid(
    b: Build, op: Operation, source: SSAValue, output: SSAValue, outer: Sequence[int], inner: Sequence[int]
) -> Operation:
    layout = Layout.of(op)
    tiles = [layout.tiles[at] for at in inner]
    padding = ir.segments(op)[2:3] if op.name == "linalg.pack" else []
    return b.op(
        op.name,
        source,
        output,
        *padding,
        ir.dynamic_part(tiles),
        results=[output.type],
        outer_dims_perm=[layout.order[at] for at in outer],
        inner_dims_pos=[layout.dims[at] for at in inner],
        static_inner_tiles=ir.static_part(tiles),
    )


@STEPS.on("structured.pack_transpose", consumes_all=True)
def _pack_transpose_step(state: State, step: Operation) -> Results:
    if not state.targets(step):
        return [[], [], []]
    op, compute = state.one(step.operands[0], "the pack"), state.one(step.operands[1], "the compute op")
    return columns([pack_transpose(op, compute, ir.ints(step, "outer_perm"), ir.ints(step, "inner_perm"))], 3)
