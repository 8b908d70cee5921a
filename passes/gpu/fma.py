"""The kernel for a product of any types, in full precision: tiles in shared memory, and smaller ones in registers.

for each step of k:
    put the slices of A and B that were fetched in shared memory; barrier; fetch the next ones
    for k in step: totals += a column of A times a row of B

Steps alternate between two buffers, so one barrier is enough. Each sum runs in order.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from gemmc.dialects import ir
from gemmc.passes.analysis.index import Index
from gemmc.passes.gpu.build import KernelBuild
from gemmc.passes.gpu.chain import Point, iteration
from gemmc.passes.gpu.plan import Plan
from gemmc.passes.gpu.product import Factor, Product, Tiles

_SIDE = 16
_THREADS = _SIDE * _SIDE
_STEP = 8


def fma_refusal(product: Product, plan: Plan) -> str | None:
    return None if set(plan.tile) <= {32, 64, 128} else "each side of its tile must be 32, 64 or 128"


class _Slices:
    """One factor on its way from global memory to a thread's registers."""

    def __init__(self, b: KernelBuild, tiles: Tiles, factor: Factor, thread: Index, place: Index) -> None:
        self.b, self.tiles, self.factor, self.thread, self.place = b, tiles, factor, thread, place
        self.length = tiles.shape[factor.own]
        self.count = self.length // _SIDE
        self.run = min(self.count, 4, 16 // ir.element_bytes(factor.array))
        name = "ab"[factor.number]
        self.shared = b.shared(f"{name}_slices", [2, _STEP, self.length + self.run], factor.array, 16)
        self.fetched = b.registers(f"{name}_fetched", [self.length * _STEP // _THREADS], factor.array)
        self.held = b.registers(f"{name}_held", [self.count], factor.array)

    def position(self, number: Index) -> Index:
        """Where in the tile a thread's element lies. Threads take turns, a run of elements each."""
        return (number // self.run * _SIDE + self.place) * self.run + number % self.run

    @contextmanager
    def _each_fetched(self) -> Iterator[tuple[Index, Index, Index]]:
        with self.b.unrolled("part", ir.shape(self.fetched)[0]) as part:
            if self.factor.runs_along_own:
                k, own = self.b.digits(self.thread, self.length)
                yield part, own, k + part * (_THREADS // self.length)
            else:
                own, k = self.b.digits(self.thread, _STEP)
                yield part, own + part * (_THREADS // _STEP), k

    def fetch(self, origin: Point, step: Index) -> None:
        """Past the end, the first factor is -0 and the second +0: their product changes no sum."""
        b, factor, depth = self.b, self.factor, self.tiles.product.k
        with self._each_fetched() as (part, own, k):
            point = {**origin, factor.own: origin[factor.own] + own, depth: step * _STEP + k}
            b.store(b.constant(0.0 if factor.number else -0.0, ir.element(factor.array)), self.fetched, part)
            with b.when(*(b.less(point[loop], self.tiles.sizes[loop]) for loop in (factor.own, depth))):
                b.store(b.load(factor.array, *(point[loop] for loop in factor.loops)), self.fetched, part)

    def publish(self, buffer: Index) -> None:
        with self._each_fetched() as (part, own, k):
            self.b.store(self.b.load(self.fetched, part), self.shared, buffer, k, own)

    def hold(self, buffer: Index, k: Index) -> None:
        b, type = self.b, ir.vector_type([self.run], self.shared)
        with b.unrolled("run", self.count // self.run) as run:
            indices = b.values([buffer, k, self.position(run * self.run)])
            vector = b.value("vector.load", type, self.shared, indices, alignment=self.run * ir.element_bytes(type))
            for lane in range(self.run):
                value = b.value("vector.extract", ir.element(type), vector, static_position=[lane])
                b.store(value, self.held, run * self.run + lane)


def launch_fma(b: KernelBuild, product: Product, plan: Plan) -> None:
    view, tiles = product.chain.anchor, Tiles(b, product, plan.tile, plan.band)
    steps = b.named("steps", tiles.sizes[product.k].ceildiv(_STEP))
    with b.launch("product", tiles.count, _THREADS) as (block, thread):
        origin, places = tiles.origin(block), b.digits(thread, _SIDE)
        both = left, right = [_Slices(b, tiles, f, thread, at) for f, at in zip(product.factors, places, strict=True)]
        totals = b.registers("totals", [left.count, right.count], view.outputs[0])

        @contextmanager
        def each_total() -> Iterator[tuple[Index, Index, Point]]:
            with b.unrolled("row", left.count) as row, b.unrolled("column", right.count) as column:
                yield row, column, tiles.shifted(origin, left.position(row), right.position(column))

        with each_total() as (row, column, point):
            b.store(tiles.start(point), totals, row, column)
        for slices in both:
            slices.fetch(origin, Index(0))
        with b.each("step", steps) as step:
            _, buffer = b.digits(step, 2)
            for slices in both:
                slices.publish(buffer)
            b.op("gpu.barrier")
            for slices in both:
                slices.fetch(origin, step + 1)
            with b.unrolled("k", _STEP) as k:
                for slices in both:
                    slices.hold(buffer, k)
                with each_total() as (row, column, _):
                    held = {left.factor.number: b.load(left.held, row), right.factor.number: b.load(right.held, column)}
                    (total,) = iteration(b, view, {}, [held[0], held[1], b.load(totals, row, column)])
                    b.store(total, totals, row, column)
        with each_total() as (row, column, point):
            tiles.store(point, b.load(totals, row, column))
