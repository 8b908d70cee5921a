"""A chain around a contraction, seen as a batch of matmuls, and the order in which blocks take its tiles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import SSAValue

from gemmc.dialects import ir
from gemmc.dialects.structured import projected_dims
from gemmc.passes.analysis.bounds import divides
from gemmc.passes.analysis.index import Index, product_of
from gemmc.passes.analysis.strides import unit_dim
from gemmc.passes.cut import extent
from gemmc.passes.gpu.build import KernelBuild
from gemmc.passes.gpu.chain import Chain, Point

_TENSOR_CORE_TYPES = {("f16", "arith.extf", "f32"), ("bf16", "arith.extf", "f32"), ("i8", "arith.extsi", "i32")}


class Factor(NamedTuple):
    number: int
    array: SSAValue
    loops: tuple[int, ...]
    own: int
    """The loop of the tile that only this factor has: m or n."""

    @property
    def runs_along_own(self) -> bool:
        """Whether its elements are adjacent along its own loop, as B's are in a row-major matmul."""
        dim = unit_dim(self.array)
        return self.loops[-1 if dim is None else dim] == self.own


@dataclass(frozen=True)
class Product:
    """`n` is the output's last loop that only one factor has, `m` its last that only the other has."""

    chain: Chain
    factors: tuple[Factor, Factor]
    """The one with `m`, then the one with `n`."""
    k: int

    @staticmethod
    def of(chain: Chain) -> Product | None:
        view = chain.anchor
        if not view.factors or len(view.reductions) != 1 or any(ir.bits(value) < 8 for value in view.operands):
            return None
        loops, (k,) = [projected_dims(map) or () for map in view.maps[:2]], view.reductions
        owners = {at: n for n in chain.loops for at in (0, 1) if n in loops[at] and n not in loops[1 - at]}
        if len(owners) < 2 or not all(k in each for each in loops):
            return None
        first, second = sorted(owners, key=lambda at: chain.loops.index(owners[at]))
        left, right = (Factor(at, view.inputs[at], loops[at], owners[at]) for at in (first, second))
        return Product(chain, (left, right), k)

    @property
    def m(self) -> int:
        return self.factors[0].own

    @property
    def n(self) -> int:
        return self.factors[1].own

    @property
    def batch(self) -> list[int]:
        return [loop for loop in self.chain.loops if loop not in (self.m, self.n)]

    @property
    def fits_tensor_cores(self) -> bool:
        view, kinds = self.chain.anchor, set[tuple[str, str, str]]()
        for argument, factor in zip(view.body.args, view.factors or (), strict=False):
            if (cast := ir.definer(factor)) is None or cast.operands[0] is not argument:
                return False
            kinds.add((str(argument.type), cast.name, str(factor.type)))
        return len(kinds) == 1 and kinds <= _TENSOR_CORE_TYPES


class Tiles:
    """Numbers the tiles of a product down bands of rows, so that those in work at one time share much of A and B."""

    def __init__(self, b: KernelBuild, product: Product, shape: Sequence[int], band: int) -> None:
        view = product.chain.anchor
        self.b, self.product, self.band = b, product, band
        self.shape = dict(zip((product.m, product.n), shape, strict=True))
        self.sizes = [b.named(name, extent(view, loop)) for loop, name in enumerate(view.loop_names)]
        self.rows, self.columns = (b.named("tiles", self.sizes[loop].ceildiv(n)) for loop, n in self.shape.items())
        self.count = b.named("count", product_of(self.sizes[n] for n in product.batch) * self.rows * self.columns)

    def origin(self, number: Index) -> dict[int, Index]:
        b, p = self.b, self.product
        batch = [self.sizes[loop] for loop in p.batch]
        *indices, within = b.digits(number, *batch[1:], self.rows * self.columns) if batch else [number]
        band, rest = b.digits(within, self.columns * self.band)
        column, row = b.digits(rest, b.minimum(self.band, self.rows - band * self.band))
        corner = {p.m: (band * self.band + row) * self.shape[p.m], p.n: column * self.shape[p.n]}
        return dict(zip(p.batch, indices, strict=True)) | {loop: b.named("first", at) for loop, at in corner.items()}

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
        return self.product.chain.start(self.b, self.clamped(point))

    def store(self, point: Point, total: SSAValue) -> None:
        """Finish an element and write it, if the output has it."""
        b, chain = self.b, self.product.chain
        with b.when(*self.inside(point)):
            b.store(chain.finish(b, point, total), chain.result, *(point[loop] for loop in chain.loops))
