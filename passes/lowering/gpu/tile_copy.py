"""A copy of a matrix from the device's memory to a tile in shared memory, as the asynchronous units see it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, plain_dims, projected_dims
from gemmc.passes.analysis.bounds import divides, highest
from gemmc.passes.analysis.effects import aliases, may_alias
from gemmc.passes.analysis.index import Index
from gemmc.passes.lowering.gpu.aligned import matrix_order
from gemmc.passes.lowering.gpu.kernel import require_kernel, touches
from gemmc.passes.lowering.gpu.shared_tile import UNIT, SharedTile, round_up
from gemmc.passes.lowering.gpu.window import Window
from gemmc.passes.rewriting import erase


def is_read_only(array: SSAValue, kernel: Operation) -> bool:
    """Whether it comes from the host's code, and the kernel leaves it alone."""
    is_written = any(writes and may_alias(memref, array) for memref, writes in touches(kernel))
    return not (ir.defined_in(array, kernel) or is_written)


@dataclass(frozen=True)
class TileCopy:
    op: Operation
    kernel: Operation
    tile: SharedTile
    source: Window
    order: Sequence[int]
    """The dimensions of the source's whole: last those across and along the tile's rows."""
    sizes: Sequence[Index]
    zeros: Sequence[int]
    """For each side, up to where the tile must have zeros beyond what is copied."""
    fills: Sequence[Operation]
    """The ops that write those zeros."""

    @staticmethod
    def of(op: Operation) -> TileCopy:
        view, kernel = Structured.of(op), require_kernel(op)
        if len(view.operands) != 2 or list(view.yielded) != [view.body.args[0]] or not ir.is_array(view.inputs[0]):
            raise ir.error(op, f"this step applies to a copy that converts nothing, and not to this {op.name}")
        tile, loops = SharedTile.of(view.outputs[0]), projected_dims(view.maps[1])
        if tile is None or loops is None or not (tile.starts_at_corner and tile.has_whole_units):
            problem = "the copy must fill a tile of two dimensions in shared memory, with rows of whole 16-byte units"
            raise ir.error(op, f"{problem}; make it with gemmc-promote-tile")
        source, read = Window.of(view.inputs[0], kernel), plain_dims(view.maps[0])
        fixed = [index for index, loop in zip(view.maps[0].results, read, strict=True) if loop is None]
        if any(read.count(loop) != 1 for loop in loops) or any(index != AffineConstantExpr(0) for index in fixed):
            raise ir.error(op, "the copy must read a matrix, and not a window or a broadcast; use gemmc-distribute")
        if not is_read_only(source.whole, kernel):
            raise ir.error(op, "the copy must read an array that its kernel does not write; use gemmc-distribute")
        across, along = (source.dims[read.index(loop)] for loop in loops)
        if not divides(tile.unit, source.offsets[along]):
            raise ir.error(op, f"the copy's rows must start at multiples of {UNIT} bytes; change the tile sizes")
        fills = _fills(op, tile)
        zeros = [tile.zeros_up_to(dim) for dim in range(2)]
        if fills and not any(zeros):
            zeros = list(tile.shape)
        order = matrix_order(source.whole, across, along)
        return TileCopy(op, kernel, tile, source, order, Index.sizes(view.outputs[0]), zeros, fills)

    @property
    def box(self) -> tuple[int, int]:
        """The rows and the columns of the tile that it may have to write."""
        longest = (
            side if (most := highest(size)) is None else most
            for size, side in zip(self.sizes, self.tile.shape, strict=True)
        )
        rows, columns = (max(1, *pair) for pair in zip(longest, self.zeros, strict=True))
        return rows, round_up(columns, self.tile.unit)

    def point(self, row: Index | int, column: Index | int) -> list[Index]:
        """The indices of an element in `matrix`."""
        *batch, top, left = (self.source.offsets[dim] for dim in self.order)
        return [*batch, top + row, left + column]

    def erase(self) -> None:
        for op in (self.op, *self.fills):
            erase(op)


def _fills(copy: Operation, tile: SharedTile) -> list[Operation]:
    """The other ops that write the buffer. They may only put zeros in it, ahead of the copy."""
    views = set(aliases(tile.allocation.results[0]))
    users = {user for view in views for user in ir.users(view)} - {copy}
    writers = [user for user in users if any(writes and memref in views for memref, writes in touches(user))]
    for op in writers:
        is_early = op.parent is copy.parent and op.is_before_in_block(copy)
        if not (is_early and op.name == "linalg.fill" and ir.constant(op.operands[0]) == 0):
            raise ir.error(copy, f"the copy must have its buffer to itself, but a {op.name} writes that too")
    return writers
