"""Hands a copy to shared memory to TMA, which moves whole boxes and swizzles them on the way.

copy(A[tile], a)    =>    one thread:
                              expect the bytes on an mbarrier; start a load for each panel; wait on the mbarrier
"""

from __future__ import annotations

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.passes.analysis.index import Index
from gemmc.passes.lowering.gpu.aligned import aligned
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.kernel import is_on_threads, once
from gemmc.passes.lowering.gpu.place import enter_device
from gemmc.passes.lowering.gpu.shared_tile import ROW_BYTES
from gemmc.passes.lowering.gpu.tile_copy import TileCopy
from gemmc.passes.lowering.gpu.tma import LONGEST_BOX, MOST_DIMS, mbarriers, tensor_map, wait, with_rank
from gemmc.passes.lowering.gpu.window import end_of_tiles, up_to
from gemmc.passes.transform_dialect.state import STEPS, State


def copy_by_tma(op: Operation) -> None:
    enter_device(_check(op).kernel)
    copy, b = TileCopy.of(op), KernelBuild.before(op)
    tile, (rows, columns) = copy.tile, copy.box
    matrix = aligned(copy.kernel, up_to(copy.kernel, copy.source.whole, _ends(copy)), copy.order)
    map_ = tensor_map(copy.kernel, matrix, rows, tile.width, ROW_BYTES if tile.is_swizzled else 0)
    full = mbarriers(copy.kernel, "full", 1, 1)
    with once(copy.kernel, "first") as first:
        parity = first.registers("parity", [], i1)
        first.store(first.constant(0, i1), parity)
    lefts = range(0, columns, tile.width)
    with b.threads(1):
        size = len(lefts) * rows * tile.width * ir.element_bytes(matrix)
        b.op("nvgpu.mbarrier.arrive.expect_tx", full, b.ssa(size), b.ssa(0), ())
        for left in lefts:
            target = with_rank(b, tile.box(b, 0, left, rows), ir.rank(matrix))
            b.op("nvgpu.tma.async.load", target, full, map_, b.values(copy.point(0, left)[::-1]), b.ssa(0), (), ())
        wait(b, full, 0, phase := b.load(parity))
        b.store(b.arith("arith.xori", phase, b.constant(1, i1)), parity)
    copy.erase()


def _check(op: Operation) -> TileCopy:
    copy = TileCopy.of(op)
    if any(map(is_on_threads, ir.ancestors(op))):
        raise ir.error(op, "TMA copies for a whole block; apply this step before the copy is tiled for threads")
    if len(copy.order) > MOST_DIMS or max(copy.box[0], copy.tile.width) > LONGEST_BOX:
        problem = f"TMA reads arrays of up to {MOST_DIMS} dimensions, in boxes with sides of up to {LONGEST_BOX}"
        raise ir.error(op, f"{problem}; use gemmc-copy-async")
    if None in _ends(copy).values():
        problem = "TMA puts zeros only beyond the end of an array, and these tiles do not all end there"
        raise ir.error(op, f"{problem}; use gemmc-copy-async")
    return copy


def _ends(copy: TileCopy) -> dict[int, Index | None]:
    """Where the source must end, in each dimension in which the tile needs zeros."""
    sides = zip(copy.order[-2:], copy.sizes, copy.zeros, strict=True)
    return {dim: end_of_tiles(copy.source, dim, size, zeros, copy.kernel) for dim, size, zeros in sides if zeros}


@STEPS.on("nvgpu.rewrite_copy_as_tma", consumes=True)
def _rewrite_copy_as_tma_step(state: State, step: Operation) -> None:
    for op in state.targets(step):
        copy_by_tma(op)
