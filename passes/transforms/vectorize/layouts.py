"""Vectorizes the ops that only lay elements out anew.

pack(A)    =>    write(transpose(shape_cast(read(A))))
pad(A)     =>    write(read(A, padding))
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.record import Bounds
from gemmc.dialects.core.views import Layout
from gemmc.limits import MAX_LANES
from gemmc.passes.analysis.bounds import at_most, highest
from gemmc.passes.analysis.index import Index
from gemmc.passes.build import Build
from gemmc.passes.rewriting import replace
from gemmc.passes.transforms.domain import domain_of
from gemmc.passes.transforms.tile import tile_using_for

LAYOUT_OPS = (Bounds.PACKING, Bounds.PADDING)


def vectorize_layout(op: Operation, sizes: Sequence[int] = ()) -> None:
    """`sizes` are those of a pad's result, of a pack's outer dimensions, or of an unpack's source."""
    is_pad = op.name == "tensor.pad"
    if (
        is_pad
        and ir.defined_in(ir.terminator(op).operands[0], op)
        and ir.constant(ir.terminator(op).operands[0]) is None
    ):
        raise ir.error(
            op, "cannot vectorize a tensor.pad whose padding varies; rewrite it in destination-passing style"
        )
    if is_pad and any(ir.constant_int(width) != 0 for width in views.padding_widths(op)[0]):
        raise ir.error(op, "cannot vectorize a tensor.pad with low padding; rewrite it in destination-passing style")
    shape = _vector_shape(op, Index.sizes(op.results[0] if is_pad else Layout.of(op).packed), sizes)
    domain, steps = domain_of(op), shape
    if op.name == "linalg.unpack":
        steps = [prod(shape[dim] for dim in strip) for strip in Layout.of(op).strips]
    steps = [0 if at_most(domain.extent(loop), steps[loop]) else steps[loop] for loop in domain.loops]
    op = tile_using_for(op, steps).op
    b = Build.before(op)
    output = domain_of(op).outputs(b)[0]
    vector = _padded(b, op, shape) if is_pad else _laid_out(b, op, shape)
    replace(op, b.write(vector, output, [0] * ir.rank(output), None, _inside(vector, output)))


def _vector_shape(op: Operation, extents: Sequence[Index], sizes: Sequence[int]) -> list[int]:
    if len(sizes) > len(extents):
        raise ir.error(op, f"{len(sizes)} vector sizes given, but {op.name} takes up to {len(extents)}")
    shape = [*sizes, *(highest(size) or 0 for size in extents[len(sizes) :])]
    tiles = [] if op.name == "tensor.pad" else ir.static_part(Layout.of(op).tiles)
    if min(shape, default=1) < 1 or shape[len(shape) - len(tiles) :] != tiles:
        raise ir.error(op, f"cannot vectorize {op.name} without static tiles and bounds; give vector sizes")
    if any(size < (extent.static or 0) for size, extent in zip(shape, extents, strict=True)):
        raise ir.error(op, f"the vector sizes {shape} cannot hold {op.name}; tile it first, or give larger sizes")
    if prod(shape) > MAX_LANES:
        raise ir.error(op, f"vectors of {prod(shape)} lanes are over the limit of {MAX_LANES}; tile {op.name} first")
    return shape


def _inside(like: ir.Typed, array: SSAValue) -> list[bool]:
    return [at_most(lanes, size) for lanes, size in zip(ir.shape(like), Index.sizes(array), strict=True)]


def _read(b: Build, array: SSAValue, shape: Sequence[int], padding: SSAValue | None) -> SSAValue:
    return b.read(array, [0] * len(shape), shape, None, _inside(ir.vector_type(shape, array), array), padding)


def _padded(b: Build, op: Operation, shape: Sequence[int]) -> SSAValue:
    (padding,) = ir.terminator(op).operands
    if (constant := ir.definer(padding)) and ir.defined_in(padding, op):
        padding = b.insert(constant.clone()).results[0]
    return _read(b, op.operands[0], shape, padding)


def _laid_out(b: Build, op: Operation, packed: Sequence[int]) -> SSAValue:
    layout = Layout.of(op)
    order, plain = layout.split_order, [prod(packed[dim] for dim in strip) for strip in layout.strips]
    if op.name == "linalg.unpack":
        return b.reshape("shape_cast", b.transpose(_read(b, layout.packed, packed, None), order), plain)
    split = b.reshape("shape_cast", _read(b, layout.plain, plain, layout.padding), [packed[dim] for dim in order])
    return b.transpose(split, [order.index(dim) for dim in range(len(order))])
