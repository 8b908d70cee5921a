"""What loads and stores by TMA share: tensor maps, and mbarriers."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import IntegerAttr, MemRefType, UnrankedMemRefType, i64
from xdsl.ir import Operation, SSAValue

from gemmc.dialects import nvvm
from gemmc.dialects.core import ir, views
from gemmc.dialects.core.builder import array_of
from gemmc.dialects.nvgpu import types as nvgpu
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.kernel import once
from gemmc.passes.lowering.gpu.shared_tile import ROW_BYTES

MOST_DIMS, LONGEST_BOX = 5, 256
_LONGEST = (1 << 31) - 1024
"""TMA's coordinates are signed 32-bit numbers, and a tile may start past the end."""
_TICKS = 10_000_000


def tensor_map(kernel: Operation, matrix: SSAValue, rows: int, width: int, swizzle: int) -> SSAValue:
    """On the host, make the map of an aligned array, for boxes of its last two dimensions."""
    b = KernelBuild.before(kernel)
    fits = b.all([b.less(size, _LONGEST) for size in Index.sizes(matrix)])
    b.op("cf.assert", fits, msg=f"on sm_90a each size of a product must be less than {_LONGEST}")
    unranked = b.cast(matrix, UnrankedMemRefType.from_type(ir.element(matrix)))
    return map_of_boxes(kernel, unranked, [*[1] * (ir.rank(matrix) - 2), rows, width], swizzle)


def map_of_boxes(kernel: Operation, unranked: SSAValue, box: Sequence[int], swizzle: int) -> SSAValue:
    b = KernelBuild.before(kernel)
    tile = MemRefType(ir.element(unranked), box, memory_space=IntegerAttr(3, i64))
    type = nvgpu.tensor_map_type(tile, swizzle, ROW_BYTES)
    map_ = b.value("nvgpu.tma.create.descriptor", type, unranked, b.values(box))
    map_.name_hint = "map"
    with once(kernel, "first") as first, first.threads(1):
        first.op("nvgpu.tma.prefetch.descriptor", map_, ())
    return map_


def with_rank(b: KernelBuild, box: SSAValue, rank: int) -> SSAValue:
    """A box of shared memory, with the leading dimensions of 1 that a map of this rank asks for."""
    (rows, width), more = ir.shape(box), rank - 2
    if not more:
        return box
    shape, groups = [*[1] * more, rows, width], array_of([array_of(range(more + 1)), array_of([more + 1])])
    type = views.memref_type(shape, box, views.row_major(shape), views.layout(box)[1])
    return b.value("memref.expand_shape", type, box, (), reassociation=groups, static_output_shape=shape)


def mbarriers(kernel: Operation, name: str, count: int, arrivals: int) -> SSAValue:
    """So many, set up by the first thread when a block starts. A barrier must follow before others use them."""
    with once(kernel, "first") as b:
        barriers = b.value("nvgpu.mbarrier.create", nvgpu.barriers_type(count))
        barriers.name_hint = name
        with b.threads(1):
            with b.each("number", count) as number:
                b.op("nvgpu.mbarrier.init", barriers, b.ssa(arrivals), b.ssa(number), ())
            b.op("nvvm.fence.proxy", **nvvm.ASYNC_SHARED)
    return barriers


def wait(b: KernelBuild, barriers: SSAValue, number: Number, parity: SSAValue) -> None:
    b.op("nvgpu.mbarrier.try_wait.parity", barriers, parity, b.ssa(_TICKS), b.ssa(number))


def arrive(b: KernelBuild, barriers: SSAValue, number: Number) -> None:
    b.value("nvgpu.mbarrier.arrive", nvgpu.BARRIER_TOKEN, barriers, b.ssa(number))
