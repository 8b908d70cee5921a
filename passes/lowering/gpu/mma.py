"""The kernel for mma.sync, a warp's way to the tensor cores. The warps of a block each have a part of its tile.

for each step of the ring:
    for each 32 bytes of k: load fragments; mma.sync
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import prod

from xdsl.ir import SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import array_of
from gemmc.passes.analysis.index import Index
from gemmc.passes.lowering.gpu.build import WARP, KernelBuild, int32
from gemmc.passes.lowering.gpu.chain import Point
from gemmc.passes.lowering.gpu.matmul import Matmul
from gemmc.passes.lowering.gpu.matrix import MMA_BYTES, ROW_BYTES
from gemmc.passes.lowering.gpu.plan import GpuPlan
from gemmc.passes.lowering.gpu.ring import Layout, Stages, launch_ring


def _warps(plan: GpuPlan) -> tuple[int, int]:
    """Down and across."""
    return 2, 4 if plan.tile[1] > 64 else 2


def mma_layout(matmul: Matmul, plan: GpuPlan) -> Layout:
    size = ir.element_bytes(matmul.factors[0].array)
    return Layout(prod(_warps(plan)) * WARP, ROW_BYTES // size, MMA_BYTES if size == 8 else 0, late=size == 8)


def mma_refusal(matmul: Matmul, plan: GpuPlan) -> str | None:
    sides = (32, 64, 128) if ir.bits(matmul.factors[0].array) == 64 else (64, 128)
    return None if set(plan.tile) <= set(sides) else f"each side of its tile must be one of {list(sides)}"


def _fragment(b: KernelBuild, stages: Stages, stage: Index, first: Index, k: Index, eighths: int) -> SSAValue:
    """The operand of an mma.sync that has eight, or twice eight, rows or columns of the tile from `first` on."""
    thread, unit = stages.ring.thread, stages.matrix.unit
    if ir.bits(stages.shared) == 64:
        _, line, column = b.digits(thread, 8, 4)
        places = (stages.place(stage, first + line + 8 * eighth, k + column) for eighth in range(eighths))
        elements = [b.load(stages.shared, *place) for place in places]
        return b.value("vector.from_elements", ir.vector_type([eighths, 1], stages.shared), elements)
    _, half, eighth, line = b.digits(thread, 2, eighths, 8)
    own, k = first + eighth * 8, k + half * unit
    place = stages.place(stage, *((own, k + line) if stages.transposed else (own + line, k)))
    type, count = ir.vector_type([2 * eighths, unit // 4], stages.shared), int32(2 * eighths)
    return b.value("nvgpu.ldmatrix", type, stages.shared, place, transpose=stages.transposed, numTiles=count)


def launch_mma(b: KernelBuild, matmul: Matmul, plan: GpuPlan) -> None:
    layout, warps = mma_layout(matmul, plan), _warps(plan)
    with launch_ring(b, matmul, plan, layout) as ring:
        tiles, (*warp, line, pair) = ring.tiles, b.digits(ring.thread, warps[1], 8, 4)
        height, width = (side // count for side, count in zip(plan.tile, warps, strict=True))
        top, left = warp[0] * height, warp[1] * width
        totals = b.registers("totals", [height // 16, width // 8, 2, 2], matmul.chain.anchor.outputs[0])

        @contextmanager
        def each_pair() -> Iterator[tuple[list[Index], Point]]:
            with ExitStack() as loops:
                sizes = zip(("row", "column", "half"), ir.shape(totals), strict=False)
                row, column, half = at = [loops.enter_context(b.unrolled(*loop)) for loop in sizes]
                yield at, tiles.shifted(ring.origin, top + row * 16 + half * 8 + line, left + column * 8 + pair * 2)

        def store_all(wide: bool) -> None:
            with each_pair() as (at, point):
                tiles.store(point, [b.load(totals, *at, lane) for lane in range(2)], wide)

        with each_pair() as (at, point), b.unrolled("lane", 2) as lane:
            b.store(tiles.start(tiles.shifted(point, Index(0), lane)), totals, *at, lane)
        with ring.each_step(ring.length.ceildiv(layout.depth)) as stage:
            _multiply(b, ring.factors, stage, top, left, totals)
        tiles.either_way(store_all)


def _multiply(b: KernelBuild, factors: list[Stages], stage: Index, top: Index, left: Index, totals: SSAValue) -> None:
    (rows, columns, *_), depth = ir.shape(totals), MMA_BYTES // ir.element_bytes(factors[0].shared)
    with b.unrolled("part", ROW_BYTES // MMA_BYTES) as part:
        rights = [_fragment(b, factors[1], stage, left + column * 8, part * depth, 1) for column in range(columns)]
        with b.unrolled("row", rows) as row:
            fragment = _fragment(b, factors[0], stage, top + row * 16, part * depth, 2)
            for column, right in enumerate(rights):
                total = b.read(totals, [row, column, 0, 0], [2, 2])
                total = b.value("nvgpu.mma.sync", total.type, fragment, right, total, mmaShape=array_of([16, 8, depth]))
                b.write(total, totals, [row, column, 0, 0])
