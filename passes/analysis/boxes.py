"""Compares the parts of arrays that slices and transfers touch."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.views import Slice, Transfer
from gemmc.passes.analysis.bounds import all_equal, at_most, highest
from gemmc.passes.analysis.index import Index


def same_box(first: Slice, second: Slice) -> bool:
    lists = ((*view.offsets, *view.sizes, *view.strides) for view in (first, second))
    return all_equal(*lists) and first.kept == second.kept


def is_whole(view: Slice) -> bool:
    rank = ir.rank(view.whole)
    return all_equal([*view.offsets, *view.strides, *view.sizes], [*[0] * rank, *[1] * rank, *Index.sizes(view.whole)])


def is_dense(view: Slice) -> bool:
    """Whether it skips no element and drops no dimension."""
    return all(ir.constant(stride) == 1 for stride in view.strides) and ir.rank(view.part) == len(view.sizes)


def same_lanes(first: Transfer, second: Transfer) -> bool:
    """Whether two transfers pair each lane with the same element of their arrays."""
    alike = (first.vector.type, first.map, first.mask) == (second.vector.type, second.map, second.mask)
    return alike and not (is_masked(first.op) or is_masked(second.op)) and all_equal(first.indices, second.indices)


def is_masked(op: Operation) -> bool:
    return (parent := op.parent_op()) is not None and parent.name == "vector.mask"


def mask_limits(view: Transfer) -> dict[int, ir.Mixed] | None:
    """How many lanes the mask lets through along each axis of the vector; None if it is not such a box."""
    if view.mask is None:
        return {}
    op = ir.definer(view.mask, "vector.create_mask", "vector.constant_mask")
    if op is None or not view.mask_axes:
        return None
    return dict(zip(view.mask_axes, op.operands or ir.ints(op, "mask_dim_sizes"), strict=True))


def spans(view: Transfer) -> list[int]:
    """How far a transfer reaches along each dimension of its array."""
    lengths = dict(zip(view.dims, ir.shape(view.vector), strict=True))
    return [lengths.get(dim, 1) for dim in range(len(view.indices))]


def promised_ends(view: Transfer) -> Iterator[tuple[int, Index]]:
    """Each dimension that the transfer promises to stay inside, with the end of what it touches there."""
    loose = [dim for dim, inside in zip(view.dims, view.in_bounds, strict=True) if not inside]
    for dim, (index, span) in enumerate(zip(view.indices, spans(view), strict=True)):
        if dim not in loose:
            yield dim, Index.leaf(index) + span


def used_shape(vector: SSAValue) -> list[int]:
    """How many lanes can matter along each axis. Fewer do if all that becomes of it is a write to a smaller array."""
    shape, user = list(ir.shape(vector)), vector.get_user_of_unique_use()
    if user and shape and ir.is_a(user, Trait.ELEMENTWISE) and len(user.results) == 1:
        return used_shape(user.results[0])
    if user is None or user.name != "vector.transfer_write" or (view := Transfer.of(user)).vector is not vector:
        return shape
    for axis, dim in enumerate(view.dims):
        if dim is not None and (left := highest(Index.size(view.array, dim) - view.indices[dim])) is not None:
            shape[axis] = max(1, min(shape[axis], left))
    return shape


def is_safe(view: Transfer) -> bool:
    """Whether a transfer keeps its promises wherever its operands are defined."""
    inside = all(at_most(end, Index.size(view.array, dim)) for dim, end in promised_ends(view))
    return inside and all(at_most(0, index) for index in view.indices)


def overwrites(view: Transfer) -> bool:
    """Whether a write leaves nothing of its destination."""
    from_start = all(ir.constant(index) == 0 for index in view.indices)
    unmasked = view.mask is None and not is_masked(view.op)
    return from_start and unmasked and all(map(at_most, Index.sizes(view.array), spans(view)))


def is_poison(value: SSAValue | None) -> bool:
    return value is not None and ir.definer(value, "ub.poison") is not None


def reads_back(read: Transfer, write: Transfer) -> bool:
    """Whether the written vector can stand for what a read of the written array gives."""
    return same_lanes(read, write) and (is_poison(read.padding) or (all(read.in_bounds) and read.mask is None))
