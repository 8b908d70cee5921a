"""The loads of resident blocks: one thread fills a ring of stages by TMA, and the consumers hand each stage back.

    producer                                   consumer
    for each step of each tile:                for each step of each of its tiles:
        wait until its stage is empty              wait until its stage is full
        load A and B into it                       use it, and release it

Steps are counted across tiles, so the producer runs ahead while a tile is finished. In a cluster, each block loads its
share of the factor that they have in common and multicasts it, and a stage is empty once all have released it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod

from xdsl.dialects.builtin import i16, i32
from xdsl.ir import SSAValue

from gemmc.dialects import nvvm
from gemmc.dialects.core import ir
from gemmc.dialects.nvgpu import types as nvgpu
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.chain import Point
from gemmc.passes.lowering.gpu.matrix import ROW_BYTES, Matrix
from gemmc.passes.lowering.gpu.plan import GpuPlan
from gemmc.passes.lowering.gpu.tiles import Tiles
from gemmc.passes.lowering.gpu.tma import Panels

_TICKS = 10_000_000


def wait(b: KernelBuild, barriers: SSAValue, number: Number, parity: SSAValue) -> None:
    b.op("nvgpu.mbarrier.try_wait.parity", barriers, parity, b.ssa(_TICKS), b.ssa(number))


class Stages:
    """Those of one factor. With k along its rows a stage is one tall panel, and otherwise several square ones."""

    def __init__(self, b: KernelBuild, name: str, matrix: Matrix, k: int, side: int, sharers: int) -> None:
        self.sharers, self.transposed = sharers, matrix.loops[-1] != k
        self.count, self.rows = (side // matrix.width, matrix.width) if self.transposed else (1, side)
        """The panels of a stage, and the rows of each."""
        box_rows, height = self.rows // sharers, ir.shape(matrix.array)[-2]
        if sharers == 1 and not self.transposed and 0 < height < box_rows:
            box_rows = height  # TMA is slow to fill in zeros. Rows left alone reach only totals that are never stored.
        self.panels = Panels(b, name, matrix, box_rows, matrix.width)

    @property
    def loaded_bytes(self) -> int:
        return self.count * self.sharers * self.panels.box_rows * ROW_BYTES

    def start(self, stage: Index, own: Index, k: int) -> SSAValue:
        """A stage from this element on, which is the first of a panel along the factor's own loop."""
        if self.transposed:
            return self.panels.box(stage * self.count + own // self.panels.width, row=k)
        return self.panels.box(stage, row=own, column=k)


class Cursor:
    """A thread's place in the ring: a stage, the parity of the round, and the stage before."""

    def __init__(self, b: KernelBuild, stages: int, step: Index) -> None:
        self.b, self.stages, self.held = b, stages, b.registers("cursor", [3], i32)
        _, parity, stage = b.digits(step, 2, stages)
        for at, number in enumerate((stage, parity, stage)):
            b.store(b.convert(b.ssa(number), i32), self.held, at)

    def _read(self, at: int) -> SSAValue:
        return self.b.value("arith.index_castui", ir.INDEX, self.b.load(self.held, at))

    @property
    def previous(self) -> SSAValue:
        return self._read(2)

    def wait(self, barriers: SSAValue, lead: int) -> Index:
        """Wait for the stage, and return its number. With a lead of 1, the first round passes at once."""
        wait(self.b, barriers, stage := self._read(0), self.b.equal(self._read(1), 1 - lead))
        return Index.leaf(stage)

    def advance(self) -> None:
        b = self.b
        stage, parity = b.load(self.held, 0), b.load(self.held, 1)
        wraps = b.compare("eq", stage, b.constant(self.stages - 1, i32))
        following = b.arith("arith.select", wraps, b.constant(0, i32), b.arith("arith.addi", stage, b.constant(1, i32)))
        for at, value in enumerate((following, b.arith("arith.xori", parity, b.convert(wraps, i32, False)), stage)):
            b.store(value, self.held, at)


class TmaRing:
    def __init__(self, b: KernelBuild, tiles: Tiles, plan: GpuPlan, matrices: Sequence[Matrix]) -> None:
        """On the host, make the tensor maps and size the grid."""
        self.b, self.tiles, self.plan, self.peers = b, tiles, plan, prod(plan.cluster)
        self.depth = matrices[0].width
        self.factors = [
            Stages(b, name, matrix, tiles.matmul.k, side, sharers)
            for name, matrix, side, sharers in zip("ab", matrices, plan.tile, plan.cluster[::-1], strict=True)
        ]
        room = b.maximum(1, Index.leaf(b.value("gemmc.multiprocessors", ir.INDEX)) // self.peers)
        self.clusters = b.named("clusters", b.minimum(tiles.count, room))

    def open(self, block: Index, is_first: SSAValue, releases: int, more: Mapping[str, tuple[int, int]]) -> None:
        """In the kernel, set the stages and the barriers up. Each block releases a stage so many times.

        `more` names other barriers, each with how many there are and the arrivals that end a phase.
        """
        b, stages = self.b, self.plan.stages
        self.cluster, self.rank = b.digits(block, self.peers)
        for factor in self.factors:
            factor.panels.declare(stages * factor.count, factor.rows)
        wanted = {"full": (stages, 1), "empty": (stages, releases * self.peers), **more}
        self.barriers = {
            name: b.value("nvgpu.mbarrier.create", nvgpu.barriers_type(count)) for name, (count, _) in wanted.items()
        }
        with b.when(is_first):
            for name, (count, arrivals) in wanted.items():
                self.barriers[name].name_hint = name
                with b.each("number", count) as number:
                    b.op("nvgpu.mbarrier.init", self.barriers[name], b.ssa(arrivals), b.ssa(number), ())
            b.op("nvvm.fence.proxy", **nvvm.ASYNC_SHARED)
            if self.peers > 1:
                b.op("nvvm.fence.mbarrier.init")
        self._meet()

    def close(self) -> None:
        """A block must outlive the arrivals of its peers."""
        if self.peers > 1:
            self._meet()

    def _meet(self) -> None:
        for name in ("nvvm.cluster.arrive", "nvvm.cluster.wait") if self.peers > 1 else ("gpu.barrier",):
            self.b.op(name)

    def _origin(self, turn: Index) -> Point:
        origin = self.tiles.origin(self.cluster + turn * self.clusters)
        row, column = (self.rank * side * (n - 1) for side, n in zip(self.plan.tile, self.plan.cluster, strict=True))
        return self.tiles.shifted(origin, row, column)

    @contextmanager
    def each_tile(self, first: Number = 0, every: int = 1) -> Iterator[tuple[Index, Point, Cursor]]:
        """The turn and the origin of some of the block's tiles, and where their steps start in the ring."""
        b = self.b
        turns, _ = b.digits(self.tiles.count - self.cluster + self.clusters - 1, self.clusters)
        with b.each("turn", turns, first, every) as turn:
            yield turn, self._origin(turn), Cursor(b, self.plan.stages, turn * self.tiles.steps)

    @contextmanager
    def _each_box(self, factor: Stages, origin: Point, step: Index) -> Iterator[tuple[Index, Index, list[SSAValue]]]:
        """The panel, the row and the coordinates of each box that this block loads of a factor in a step."""
        panels, k = factor.panels, self.tiles.matmul.k
        across, along = panels.matrix.loops[-2:]
        corner = {**origin, k: origin[k] + step * self.depth}
        row = self.rank * panels.box_rows if factor.sharers > 1 else Index(0)
        with self.b.unrolled("panel", factor.count) as panel:
            corner |= {across: corner[across] + row, along: corner[along] + panel * panels.width}
            yield panel, row, panels.coordinates(corner)

    def prefetch(self) -> None:
        """Ask L2 for the first steps of the first tile. That is safe while the kernel before still writes them."""
        b, origin = self.b, self._origin(Index(0))
        with b.each("step", b.minimum(self.tiles.steps, self.plan.prefetch)) as step:
            for factor in self.factors:
                with self._each_box(factor, origin, step) as (_, _, coordinates):
                    b.op("gemmc.tma_prefetch", factor.panels.map, coordinates)

    def produce(self) -> None:
        b, full = self.b, self.barriers["full"]
        size = sum(factor.loaded_bytes for factor in self.factors)
        with self.each_tile() as (_, origin, cursor), b.each("step", self.tiles.steps) as step:
            stage = cursor.wait(self.barriers["empty"], lead=1)
            b.op("nvgpu.mbarrier.arrive.expect_tx", full, b.ssa(size), b.ssa(stage), ())
            for factor in self.factors:
                mask = [b.constant((1 << factor.sharers) - 1, i16)] if factor.sharers > 1 else []
                with self._each_box(factor, origin, step) as (panel, row, coordinates):
                    target = factor.panels.box(stage * factor.count + panel, row)
                    b.op("nvgpu.tma.async.load", target, full, factor.panels.map, coordinates, b.ssa(stage), mask, ())
            cursor.advance()

    def acquire(self, cursor: Cursor) -> Index:
        """Wait until the cursor's stage is full, and return its number."""
        return cursor.wait(self.barriers["full"], lead=0)

    def release(self, cursor: Cursor, thread: Index) -> None:
        """Give the stage before the cursor's back. A consumer's first threads tell one block's producer each."""
        b, empty = self.b, self.barriers["empty"]
        with b.when(b.less(thread, self.peers)):
            if self.peers > 1:
                b.op("gemmc.mbarrier_arrive_remote", empty, cursor.previous, b.ssa(thread))
            else:
                b.value("nvgpu.mbarrier.arrive", nvgpu.BARRIER_TOKEN, empty, cursor.previous)
