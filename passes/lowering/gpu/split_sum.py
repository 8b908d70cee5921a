"""Splits a reduction between blocks. Each part has totals of its own, and a second op merges them in a fixed order.

                                forall p: fill(0, P[p]); matmul(A[:, part p], B[part p], P[p])
fill(0, C); matmul(A, B, C) =>  fill(0, C); C += sum[p](P[p])

Unlike split_reduction, it reshapes no operand, so the sizes need not be static, nor divide.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import projection
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.index import Index, product_of
from gemmc.passes.base import Pass
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.chain import Chain, can_merge, require_launchable
from gemmc.passes.lowering.gpu.kernel import kernel_around, move_all
from gemmc.passes.rewriting import erase
from gemmc.passes.transforms.cut import cut, describe_loops
from gemmc.passes.transforms.domain import domain_of
from gemmc.passes.transforms.tile import parallel_nest
from gemmc.passes.transforms.tile_reduction import merging_body


def split_sum(op: Operation, tile: Sequence[int], blocks: int, shortest: int) -> tuple[Operation, Operation]:
    """Returns the op on one part, and the merge."""
    chain, loop = _plan(op, tile, blocks, shortest)
    chain.keep_buffers()
    view, b = chain.anchor, KernelBuild.before(op)
    sizes, output = chain.sizes(b), view.outputs[0]
    tiles = product_of(sizes[each].ceildiv(tile[each] or 1) for each in chain.loops)
    wanted = b.maximum(1, b.minimum(Index(blocks) // b.maximum(1, tiles), sizes[loop] // shortest))
    length = b.index(Index.leaf(b.maximum(1, sizes[loop].ceildiv(Index.leaf(wanted) * tile[loop]))) * tile[loop])
    shape = [b.index(b.named("parts", sizes[loop].ceildiv(length))), *b.sizes(output)]
    totals = b.value("memref.alloc", MemRefType(ir.element(output), ir.static_part(shape)), ir.dynamic_part(shape), ())

    _, inner, window = parallel_nest(b, domain_of(op), {loop: length}, False, (), gpu.linear_mapping("block", 1))
    assert isinstance(inner, KernelBuild)
    corner = [inner.index(Index.leaf(window[loop].offset) // length), *[0] * ir.rank(output)]
    own = inner.slice(totals, corner, [1, *shape[1:]], kept=range(1, len(shape)))
    inner.linalg("linalg.fill", [chain.neutral(inner)], [own])
    part = cut(inner, view, window, [own]).op

    move_all([each.op for each in chain.prologue], b)
    dims = range(len(shape))
    maps = projection(len(dims), dims), projection(len(dims), dims[1:])
    merge = b.generic([totals], [output], maps, merging_body(b, view, 0), [0])
    b.op("memref.dealloc", totals)
    erase(op)
    return part, merge


def _plan(op: Operation, tile: Sequence[int], blocks: int, shortest: int) -> tuple[Chain, int]:
    """The chain, and the loop to split."""
    view = require_launchable(op)
    if kernel_around(op) or not can_merge(view):
        raise ir.error(op, "only a sum, product, min or max into one output, outside all kernels, can be split")
    cut_loops = [loop for loop, size in enumerate(tile) if size and loop in view.reductions]
    if len(tile) != len(view.loops) or len(cut_loops) != 1 or not all(0 <= size < 1 << 16 for size in tile):
        raise ir.error(op, f"{describe_loops(view)}; give each a tile size, and of the reductions only one")
    if not (0 < blocks < 1 << 16 and 0 < shortest < 1 << 32):
        raise ir.error(op, "a split needs 1 to 65535 blocks, and parts of a positive length")
    domain_of(op).require_cut(cut_loops)
    return Chain.of(view), cut_loops[0]


@dataclass(frozen=True)
class SplitSumPass(Pass):
    """As a schedule step on an op on memrefs: split a reduction, so that its tiles give up to so many blocks.

    A part is a multiple of the reduction's tile size. It gives the op on one part, and then the merge.
    """

    name = "gemmc-split-sum"
    tile: tuple[int, ...]
    blocks: int
    shortest: int = 64

    def run(self, root: Operation) -> Sequence[Operation]:
        return split_sum(root, self.tile, self.blocks, self.shortest)
