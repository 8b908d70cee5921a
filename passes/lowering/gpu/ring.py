"""The loads of a block that computes one tile: asynchronous copies into a ring of stages in shared memory.

start the copies of all stages but one
for each step of k:
    wait for its copies; barrier; start copies into the stage that the step before has used
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr, UnitAttr
from xdsl.ir import SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.nvgpu import types as nvgpu
from gemmc.passes.analysis.index import Index
from gemmc.passes.lowering.gpu.build import KernelBuild, int32
from gemmc.passes.lowering.gpu.chain import Point
from gemmc.passes.lowering.gpu.matmul import Factor, Matmul
from gemmc.passes.lowering.gpu.matrix import PATTERN_BYTES, Matrix, aligned, factor_order
from gemmc.passes.lowering.gpu.plan import GpuPlan
from gemmc.passes.lowering.gpu.tiles import Tiles


@dataclass(frozen=True)
class Layout:
    """What a kind of kernel asks of the ring."""

    threads: int
    depth: int
    """How much of k a stage holds."""
    padding: int
    """The bytes after each row of a stage, which spread its columns over the banks. With none, it is swizzled."""
    late: bool = False
    """Whether a step starts its copies last, so that their addresses are computed while its products finish."""

    def order(self, factor: Factor, k: int) -> tuple[int, int]:
        """A stage's two loops. Swizzled ones are read by ldmatrix, which cannot transpose every type."""
        return factor_order(factor, k, any_type=self.padding > 0)

    def stage_bytes(self, matmul: Matmul, plan: GpuPlan) -> int:
        total = 0
        for factor, side in zip(matmul.factors, plan.tile, strict=True):
            rows = side if self.order(factor, matmul.k)[0] == factor.own else self.depth
            total += side * self.depth * ir.element_bytes(factor.array) + rows * self.padding
        return total


class Stages:
    """Those of one factor."""

    def __init__(self, b: KernelBuild, ring: Ring, factor: Factor, matrix: Matrix, count: int) -> None:
        self.b, self.ring, self.factor, self.matrix = b, ring, factor, matrix
        self.length, self.transposed = ring.tiles.shape[factor.own], matrix.loops[-1] == factor.own
        self.rows, self.columns = (self.length, ring.layout.depth)[:: -1 if self.transposed else 1]
        shape = [count * self.rows, self.columns + ring.layout.padding // ir.element_bytes(matrix.array)]
        self.shared = b.shared(f"{'ab'[factor.number]}_stages", shape, matrix.array, PATTERN_BYTES)

    def place(self, stage: Index, own: Index, k: Index) -> list[SSAValue]:
        return self._place(stage, *((k, own) if self.transposed else (own, k)))

    def _place(self, stage: Index, row: Index, column: Index) -> list[SSAValue]:
        column = column if self.ring.layout.padding else self.matrix.swizzled(self.b, row, column, self.matrix.width)
        return self.b.values([stage * self.rows + row, column])

    def copy(self, corner: Point, stage: Index, ragged: bool) -> None:
        """Start a step's copies. What lies outside the matrix becomes zeros."""
        b, matrix, sizes, units = self.b, self.matrix, self.ring.tiles.sizes, self.columns // self.matrix.unit
        (across, along), (first, unit) = matrix.loops[-2:], b.digits(self.ring.thread, units)
        together = self.ring.layout.threads // units
        spare = [b.less(first, self.rows)] if together > self.rows else []
        with b.when(*spare), b.unrolled("part", -(-self.rows // together)) as part:
            row, column = first + part * together, unit * matrix.unit
            point = {**corner, across: corner[across] + row, along: corner[along] + column}
            source, present = b.values([point[loop] for loop in matrix.loops]), list[SSAValue]()
            if ragged:
                inside = b.all([b.less(point[loop], sizes[loop]) for loop in (across, along)])
                present = [b.ssa(b.minimum(matrix.unit, sizes[along] - point[along]))]
                source, present = (
                    [b.arith("arith.select", inside, x, b.ssa(0)) for x in xs] for xs in (source, present)
                )
            operands = self.shared, self._place(stage, row, column), matrix.array, source, present
            length = IntegerAttr(matrix.unit, ir.INDEX)
            b.value("nvgpu.device_async_copy", nvgpu.COPY_TOKEN, *operands, dstElements=length, bypassL1=UnitAttr())


class Ring:
    def __init__(self, b: KernelBuild, tiles: Tiles, layout: Layout, ids: tuple[Index, Index]) -> None:
        self.b, self.tiles, self.layout, self.thread, self.origin = b, tiles, layout, ids[1], tiles.origin(ids[0])
        k = tiles.matmul.k
        self.length = b.named("length", b.maximum(0, b.minimum(tiles.sizes[k] - self.origin[k], tiles.part_length)))
        """How much of k the block sums."""

    def start(self, matrices: list[Matrix], count: int) -> None:
        pairs = zip(self.tiles.matmul.factors, matrices, strict=True)
        self.count, self.factors = count, [Stages(self.b, self, *pair, count) for pair in pairs]
        with self.b.each("step", count - 2) as step:
            self._fetch(step, step)
        self.group = self._fetch(Index(count - 2), Index(count - 2))

    def _fetch(self, step: Index, stage: Index) -> SSAValue:
        b, tiles, depth, k = self.b, self.tiles, self.layout.depth, self.tiles.matmul.k
        corner = {**self.origin, k: self.origin[k] + step * depth}
        last = tiles.shifted(corner, *(Index(side - 1) for side in tiles.shape.values()))
        whole = [*tiles.inside(last)]
        if tiles.has_short_step:
            whole.append(b.less(step * depth + depth - 1, self.length))
        with b.when(b.less(step * depth, self.length)), b.either(b.all(whole)) as otherwise:
            for stages in self.factors:
                stages.copy(corner, stage, ragged=False)
            otherwise()
            for stages in self.factors:
                stages.copy(corner, stage, ragged=True)
        return b.value("nvgpu.device_async_create_group", nvgpu.COPY_TOKEN, ())

    def _stage(self, step: Index) -> Index:
        return self.b.digits(step, self.count)[1]

    def await_step(self, step: Index) -> Index:
        """Wait for a step's stage, and return its number."""
        self.b.op("nvgpu.device_async_wait", self.group, numGroups=int32(self.count - 2))
        self.b.op("gpu.barrier")
        return self._stage(step)

    @contextmanager
    def each_step(self, steps: Index) -> Iterator[Index]:
        with self.b.each("step", steps) as step:
            stage, ahead = self.await_step(step), step + self.count - 1
            is_late = self.layout.late and self.count > 2
            if not is_late:
                self._fetch(ahead, self._stage(ahead))
            yield stage
            if is_late:
                self._fetch(ahead, self._stage(ahead))


@contextmanager
def launch_ring(b: KernelBuild, matmul: Matmul, plan: GpuPlan, layout: Layout) -> Iterator[Ring]:
    """A kernel with a block for each tile, whose first copies have started."""
    tiles = Tiles(b, matmul, plan.tile, layout.depth, plan.band)
    with ExitStack() as stack:
        wanted = (aligned(b, f.array, f.loops, layout.order(f, matmul.k)) for f in matmul.factors)
        matrices = [stack.enter_context(matrix) for matrix in wanted]
        tiles.test_result()
        ring = Ring(b, tiles, layout, stack.enter_context(b.launch("product", tiles.count, layout.threads)))
        ring.start(matrices, plan.stages)
        yield ring
