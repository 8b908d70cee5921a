"""The kernel for a product of any types, in full precision. Each thread has a small tile in registers.

for each step of the ring:
    for k in step: totals += a column of A times a row of B

A short last step stops at the end of k, so each sum has exactly its own terms, in order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod

from xdsl.ir import SSAValue

from gemmc.dialects.core import ir
from gemmc.passes.analysis.index import Index
from gemmc.passes.lowering.gpu.build import WARP, KernelBuild
from gemmc.passes.lowering.gpu.chain import iteration
from gemmc.passes.lowering.gpu.matmul import Matmul
from gemmc.passes.lowering.gpu.matrix import ROW_BYTES, UNIT
from gemmc.passes.lowering.gpu.plan import GpuPlan
from gemmc.passes.lowering.gpu.ring import Layout, Stages, launch_ring

_SIDES = (16, 32, 64, 128)
_OWN_TILES = {256: (2, 4), 512: (4, 4), 1024: (4, 4), 2048: (4, 4), 4096: (8, 4), 8192: (8, 8), 16384: (8, 8)}
"""A thread's rows and columns, by the area of its block's tile."""
_RUN = 4
"""How many adjacent elements a thread reads at once."""


def fma_layout(matmul: Matmul, plan: GpuPlan) -> Layout:
    sizes, area = [ir.element_bytes(factor.array) for factor in matmul.factors], prod(plan.tile)
    depth = ROW_BYTES // (2 if area == max(_OWN_TILES) else 1) // max(4, *sizes)
    return Layout(area // prod(_OWN_TILES[area]), max(depth, UNIT // min(sizes)), UNIT)


def fma_refusal(matmul: Matmul, plan: GpuPlan) -> str | None:
    return None if set(plan.tile) <= set(_SIDES) else f"each side of its tile must be one of {list(_SIDES)}"


class _Reader:
    """A thread's rows, or its columns, of one factor."""

    def __init__(self, b: KernelBuild, stages: Stages, count: int, place: Index) -> None:
        self.b, self.stages, self.count, self.place = b, stages, count, place
        self.width = min(_RUN, stages.matrix.unit, count if stages.transposed else _RUN)
        """Of a load, which runs along the stage's rows."""
        self.run = self.width if stages.transposed else 1
        self.held = b.registers(f"{'ab'[stages.factor.number]}_held", [count, _RUN], stages.shared)

    def position(self, number: Index) -> Index:
        """Where in the tile a thread's element lies. Threads take turns, a run of elements each."""
        return (number // self.run * (self.stages.length // self.count) + self.place) * self.run + number % self.run

    def element(self, stage: Index, number: Index, k: Index) -> SSAValue:
        return self.b.load(self.stages.shared, *self.stages.place(stage, self.position(number), k))

    def hold(self, stage: Index, first: Index) -> None:
        """Read a few values of k."""
        b, shared, along = self.b, self.stages.shared, self.width // self.run
        type = ir.vector_type([self.width], shared)
        with b.unrolled("k", _RUN // along) as k, b.unrolled("run", self.count // self.run) as run:
            place = self.stages.place(stage, self.position(run * self.run), first + k * along)
            vector = b.value("vector.load", type, shared, place, alignment=self.width * ir.element_bytes(type))
            for lane in range(self.width):
                value = b.value("vector.extract", ir.element(type), vector, static_position=[lane])
                b.store(value, self.held, run * self.run + lane % self.run, k * along + lane % along)


def _places(b: KernelBuild, thread: Index, rows: int, columns: int) -> tuple[Index, Index]:
    """A thread's row and column among so many. A warp is about square, so that it reads little."""
    across = max(min(8, columns), WARP // rows)
    warp_row, warp_column, row, column = b.digits(thread, columns // across, WARP // across, across)
    return warp_row * (WARP // across) + row, warp_column * across + column


def launch_fma(b: KernelBuild, matmul: Matmul, plan: GpuPlan) -> None:
    view, layout, counts = matmul.chain.anchor, fma_layout(matmul, plan), _OWN_TILES[prod(plan.tile)]
    with launch_ring(b, matmul, plan, layout) as ring:
        tiles, totals = ring.tiles, b.registers("totals", counts, view.outputs[0])
        places = _places(b, ring.thread, *(side // count for side, count in zip(plan.tile, counts, strict=True)))
        both = left, right = [_Reader(b, *each) for each in zip(ring.factors, counts, places, strict=True)]

        @contextmanager
        def each_total(run: int = 1) -> Iterator[tuple[Index, Index]]:
            with b.unrolled("row", left.count) as row, b.unrolled("column", right.count // run) as column:
                yield row, column * run

        def accumulate(element: Callable[[_Reader, Index], SSAValue]) -> None:
            with each_total() as (row, column):
                # Rows go back and forth, so that each product shares a register with the last.
                at = row, b.compute("xori", column, row % 2 * (right.count - 1))
                held = {each.stages.factor.number: element(each, n) for each, n in zip(both, at, strict=True)}
                b.store(iteration(b, view, {}, [held[0], held[1], b.load(totals, *at)])[0], totals, *at)

        def store_all(wide: bool) -> None:
            with each_total(right.run) as (row, column):
                point = tiles.shifted(ring.origin, left.position(row), right.position(column))
                tiles.store(point, [b.load(totals, row, column + lane) for lane in range(right.run)], wide)

        with each_total() as (row, column):
            point = tiles.shifted(ring.origin, left.position(row), right.position(column))
            b.store(tiles.start(point), totals, row, column)
        steps, rest = b.digits(ring.length, layout.depth)
        with ring.each_step(steps) as stage, b.unrolled("group", layout.depth // _RUN) as group:
            for reader in both:
                reader.hold(stage, group * _RUN)
            with b.unrolled("k", _RUN) as k:
                accumulate(lambda reader, number: b.load(reader.held, number, k))
        if tiles.has_short_step:
            stage = ring.await_step(steps)
            with b.each("k", rest) as k:
                accumulate(lambda reader, number: reader.element(stage, number, k))
        tiles.either_way(store_all)
