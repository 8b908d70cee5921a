"""The kernel for sm_80's tensor cores: a block of eight warps for each tile.

start the asynchronous copies of all stages but one
for each step of k:
    wait for its copies; barrier; start copies into the stage that the step before has used
    for each 32 bytes of k: ldmatrix; mma.sync
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from xdsl.dialects.builtin import IntegerAttr, UnitAttr
from xdsl.ir import SSAValue

from gemmc.dialects import ir, nvgpu
from gemmc.dialects.builder import array_of
from gemmc.passes.analysis.index import Index
from gemmc.passes.gpu.build import WARP, KernelBuild, int32
from gemmc.passes.gpu.chain import Point
from gemmc.passes.gpu.matrix import MMA_BYTES, PATTERN_BYTES, ROW_BYTES, ROWS, UNIT, Matrix, aligned, factor_order
from gemmc.passes.gpu.plan import Plan
from gemmc.passes.gpu.product import Product, Tiles

_WARPS = (2, 4)
_THREADS = _WARPS[0] * _WARPS[1] * WARP
_SHARED_BYTES = 99 * 1024
"""The least that a block may have on a card of sm_80 or later."""


def mma_refusal(product: Product, plan: Plan) -> str | None:
    if not set(plan.tile) <= {64, 128}:
        return "each side of its tile must be 64 or 128"
    most = _SHARED_BYTES // (sum(plan.tile) * ROW_BYTES)
    return None if 2 <= plan.stages <= most else f"shared memory holds 2 to {most} stages of this tile"


class _Ring:
    """The stages of one factor in shared memory."""

    def __init__(self, b: KernelBuild, tiles: Tiles, matrix: Matrix, at: int, stages: int, thread: Index) -> None:
        self.b, self.tiles, self.matrix, self.thread = b, tiles, matrix, thread
        self.own = tiles.product.factors[at].own
        self.count, self.transposed = tiles.shape[self.own] // ROWS, matrix.loops[-1] == self.own
        shape = [stages * self.count * ROWS, matrix.width]
        self.shared = b.shared(f"{'ab'[at]}_panels", shape, matrix.array, PATTERN_BYTES)

    def _place(self, panel: Index, row: Index, column: Index) -> list[SSAValue]:
        return self.b.values([panel * ROWS + row, self.matrix.swizzled(self.b, row, column)])

    def copy(self, origin: Point, step: Index, stage: Index) -> None:
        """Start a step's copies. What lies outside the matrix becomes zeros."""
        b, matrix, sizes, units = self.b, self.matrix, self.tiles.sizes, ROW_BYTES // UNIT
        (across, along), (first, unit) = matrix.loops[-2:], b.digits(self.thread, units)
        with b.unrolled("panel", self.count) as panel, b.unrolled("part", ROWS * units // _THREADS) as part:
            row, column = first + part * (_THREADS // units), unit * matrix.unit
            point = {**origin, self.own: origin[self.own] + panel * ROWS, self.tiles.product.k: step * matrix.width}
            point[across], point[along] = point[across] + row, point[along] + column
            inside = b.all([b.less(point[loop], sizes[loop]) for loop in (across, along)])
            numbers = b.minimum(matrix.unit, sizes[along] - point[along]), *(point[loop] for loop in matrix.loops)
            present, *source = (b.arith("arith.select", inside, value, b.ssa(0)) for value in b.values(numbers))
            target = self._place(stage * self.count + panel, row, column)
            operands = self.shared, target, matrix.array, source, [present]
            length = IntegerAttr(matrix.unit, ir.INDEX)
            b.value("nvgpu.device_async_copy", nvgpu.COPY_TOKEN, *operands, dstElements=length, bypassL1=UnitAttr())

    def fragment(self, stage: Index, first: Index, k: Index, eighths: int) -> SSAValue:
        """The operand of an mma.sync that has eight, or twice eight, rows or columns of the tile from `first` on."""
        b, unit = self.b, self.matrix.unit
        _, half, eighth, line = b.digits(self.thread, 2, eighths, 8)
        panel, own = b.digits(first + eighth * 8, ROWS)
        row, column = (k + half * unit + line, own) if self.transposed else (own + line, k + half * unit)
        type = ir.vector_type([2 * eighths, unit // 4], self.shared)
        place = self._place(stage * self.count + panel, row, column)
        return b.value(
            "nvgpu.ldmatrix", type, self.shared, place, transpose=self.transposed, numTiles=int32(2 * eighths)
        )


def launch_mma(b: KernelBuild, product: Product, plan: Plan) -> None:
    tiles = Tiles(b, product, plan.tile, plan.band)
    with ExitStack() as stack:
        wanted = (aligned(b, f.array, f.loops, factor_order(f, product.k)) for f in product.factors)
        matrices = [stack.enter_context(matrix) for matrix in wanted]
        steps = b.named("steps", tiles.sizes[product.k].ceildiv(matrices[0].width))
        block, thread = stack.enter_context(b.launch("product", tiles.count, _THREADS))
        rings = [_Ring(b, tiles, matrix, at, plan.stages, thread) for at, matrix in enumerate(matrices)]
        origin, (*warp, line, pair) = tiles.origin(block), b.digits(thread, _WARPS[1], 8, 4)
        height, width = (side // warps for side, warps in zip(plan.tile, _WARPS, strict=True))
        top, left = warp[0] * height, warp[1] * width
        totals = b.registers("totals", [height // 16, width // 8, 2, 2], product.chain.anchor.outputs[0])

        @contextmanager
        def each_total() -> Iterator[tuple[list[Index], Point]]:
            with ExitStack() as loops:
                sizes = zip(("row", "column", "half", "lane"), ir.shape(totals), strict=True)
                row, column, half, lane = at = [loops.enter_context(b.unrolled(*loop)) for loop in sizes]
                yield at, tiles.shifted(origin, top + row * 16 + half * 8 + line, left + column * 8 + pair * 2 + lane)

        def fetch(step: Index) -> SSAValue:
            with b.when(b.less(step, steps)):
                for ring in rings:
                    ring.copy(origin, step, b.digits(step, plan.stages)[1])
            return b.value("nvgpu.device_async_create_group", nvgpu.COPY_TOKEN, ())

        group = [fetch(Index(step)) for step in range(plan.stages - 1)][-1]
        with each_total() as (at, point):
            b.store(tiles.start(point), totals, *at)
        with b.each("step", steps) as step:
            b.op("nvgpu.device_async_wait", group, numGroups=int32(plan.stages - 2))
            b.op("gpu.barrier")
            fetch(step + plan.stages - 1)
            _multiply(b, rings, b.digits(step, plan.stages)[1], top, left, totals)
        with each_total() as (at, point):
            tiles.store(point, b.load(totals, *at))


def _multiply(b: KernelBuild, rings: list[_Ring], stage: Index, top: Index, left: Index, totals: SSAValue) -> None:
    (rows, columns, *_), depth = ir.shape(totals), MMA_BYTES // ir.element_bytes(rings[0].shared)
    with b.unrolled("part", ROW_BYTES // MMA_BYTES) as part:
        rights = [rings[1].fragment(stage, left + column * 8, part * depth, 1) for column in range(columns)]
        with b.unrolled("row", rows) as row:
            fragment = rings[0].fragment(stage, top + row * 16, part * depth, 2)
            for column, right in enumerate(rights):
                total = b.read(totals, [row, column, 0, 0], [2, 2])
                total = b.value("nvgpu.mma.sync", total.type, fragment, right, total, mmaShape=array_of([16, 8, depth]))
                b.write(total, totals, [row, column, 0, 0])
