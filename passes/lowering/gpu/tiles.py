"""The tiles of a product: the order in which blocks take them, and how their elements start and are stored."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from gemmc.dialects.core import ir
from gemmc.passes.analysis.bounds import divides
from gemmc.passes.analysis.index import Index, product_of
from gemmc.passes.analysis.strides import strides
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.chain import Point
from gemmc.passes.lowering.gpu.matmul import Matmul
from gemmc.passes.lowering.gpu.matrix import UNIT, has_whole_units


class Tiles:
    """Numbers the tiles of a product down bands of rows, so that those in work at one time share much of A and B."""

    def __init__(self, b: KernelBuild, matmul: Matmul, shape: Sequence[int], depth: int, band: int) -> None:
        """A step takes `depth` of k."""
        self.b, self.matmul, self.band, self.sizes = b, matmul, band, matmul.chain.sizes(b)
        self.shape = dict(zip((matmul.m, matmul.n), shape, strict=True))
        self.rows, self.columns = (b.named("tiles", self.sizes[loop].ceildiv(n)) for loop, n in self.shape.items())
        self.count = b.named("count", product_of(self.sizes[n] for n in matmul.batch) * self.rows * self.columns)
        self.steps = b.named("steps", self.sizes[matmul.k].ceildiv(matmul.chain.parts * depth))
        self.part_length, self.has_short_step = self.steps * depth, not divides(depth, self.sizes[matmul.k])
        self._wide: SSAValue | None = None

    def origin(self, number: Index) -> dict[int, Index]:
        b, p = self.b, self.matmul
        batch = [self.sizes[loop] for loop in p.batch]
        *indices, within = b.digits(number, *batch[1:], self.rows * self.columns) if batch else [number]
        band, rest = b.digits(within, self.columns * self.band)
        column, row = b.digits(rest, b.minimum(self.band, self.rows - band * self.band))
        point = dict(zip(p.batch, indices, strict=True))
        corner = {p.m: (band * self.band + row) * self.shape[p.m], p.n: column * self.shape[p.n]}
        corner[p.k] = point.get(p.chain.part_loop, Index(0)) * self.part_length
        return point | {loop: b.named("first", at) for loop, at in corner.items()}

    def shifted(self, origin: Point, row: Index, column: Index) -> dict[int, Index]:
        m, n = self.shape
        return {**origin, m: origin[m] + row, n: origin[n] + column}

    def _ragged(self) -> list[int]:
        return [loop for loop, size in self.shape.items() if not divides(size, self.sizes[loop])]

    def inside(self, point: Point) -> list[SSAValue]:
        """The conditions under which a point of a tile lies in the output."""
        return [self.b.less(point[loop], self.sizes[loop]) for loop in self._ragged() if loop in point]

    def clamped(self, point: Point) -> Point:
        """The point, or else one in the output, which is safe to compute in its place."""
        return {**point, **{n: self.b.compute("minsi", point[n], self.sizes[n] - 1) for n in self._ragged()}}

    def start(self, point: Point) -> SSAValue:
        return self.matmul.chain.start(self.b, self.clamped(point))

    def test_result(self) -> None:
        """On the host, find out whether a thread may store neighbours along n at once."""
        chain = self.matmul.chain
        if chain.loops[-1] == self.matmul.n and strides(chain.result)[-1] == 1 and ir.bits(chain.result) >= 8:
            unit = max(4, UNIT // ir.element_bytes(chain.result))
            whole = self.b.equal(self.b.digits(self.sizes[self.matmul.n], unit)[1], 0)
            self._wide = self.b.all([has_whole_units(self.b, chain.result, range(len(chain.loops))), whole])

    def either_way(self, store_all: Callable[[bool], None]) -> None:
        """Store the tile, with wide stores if the result allows them."""
        with self.b.either(self._wide or self.b.equal(0, 1)) as otherwise:
            store_all(self._wide is not None)
            otherwise()
            store_all(False)

    def store(self, point: Point, totals: Sequence[SSAValue], wide: bool) -> None:
        """Finish one, two or four neighbours along n, and write those that the output has."""
        b, chain = self.b, self.matmul.chain
        points = [self.shifted(point, Index(0), Index(lane)) for lane in range(len(totals))]
        if not wide and len(totals) > 1:
            for each, total in zip(points, totals, strict=True):
                self.store(each, [total], wide)
            return
        with b.when(*self.inside(point)):
            values = [chain.finish(b, *pair) for pair in zip(points, totals, strict=True)]
            place = b.values([point[loop] for loop in chain.loops])
            if len(values) == 1:
                b.store(values[0], chain.result, *place)
                return
            vector = b.value("vector.from_elements", ir.vector_type([len(values)], chain.result), values)
            b.op(
                "vector.store", vector, chain.result, place, alignment=min(UNIT, len(values) * ir.element_bytes(vector))
            )
