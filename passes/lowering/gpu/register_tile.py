"""What the steps share that fit a product to the units which multiply: its totals stay in registers.

fill(0, T)                          forall threads: totals = 0
for k: matmul(a, b, T)      =>      for k: forall threads: totals += its part of a @ b
relu(T, C)                          forall threads: C[its elements] = relu(totals)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, projected_dims
from gemmc.passes.analysis.bounds import at_most, divides, equal, highest
from gemmc.passes.analysis.effects import may_alias
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.analysis.strides import strides
from gemmc.passes.lowering.gpu.aligned import has_whole_units
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.chain import Chain, Point, require_launchable
from gemmc.passes.lowering.gpu.kernel import NAME, require_kernel, statements, touches
from gemmc.passes.lowering.gpu.matmul import LONGEST_SIDE, Factor, Matmul, require_tile
from gemmc.passes.lowering.gpu.place import enter_device
from gemmc.passes.lowering.gpu.shared_tile import UNIT, SharedTile, round_up
from gemmc.passes.lowering.gpu.window import Window

MOST_TOTALS = 192
"""For one thread."""
_MOST_UNROLLED = 8


def require_fit(op: Operation, tile: Sequence[int], steps: Sequence[int]) -> tuple[Matmul, Sequence[int]]:
    """The product, and the tile to hold: the given one, or the least whose sides are multiples of these steps."""
    require_kernel(op)
    matmul = require_tile(require_launchable(op))
    if not matmul.view.factors:
        raise ir.error(op, f"{op.name} computes a factor or reads it through a window; apply gemmc-promote-tile first")
    if len(steps) != 2 or not all(0 < step <= LONGEST_SIDE for step in steps):
        raise ir.error(op, "this step needs a positive number of threads or warps down the tile, and one across it")
    least = [round_up(matmul.longest(loop), step) for loop, step in zip((matmul.m, matmul.n), steps, strict=True)]
    tile = tile or least
    if len(tile) != 2 or any(side < low or side % step for side, low, step in zip(tile, least, steps, strict=True)):
        raise ir.error(
            op, f"the tile's sides must be multiples of {list(steps)} and at least {least}, not {list(tile)}"
        )
    return matmul, tile


def require_totals(op: Operation, count: int) -> None:
    if count > MOST_TOTALS:
        raise ir.error(op, f"a thread can hold {MOST_TOTALS} totals, but this tile gives each {count}")


def reduction_span(view: Structured) -> Operation:
    """The op, or the outermost of the loops around it in which nothing else touches its output."""
    span, output = view.op, view.outputs[0]
    while (loop := span.parent_op()) and loop.name == "scf.for" and not loop.results:
        others = (memref for op in statements(loop) if op is not span for memref, _ in touches(op))
        if ir.defined_in(output, loop) or any(may_alias(memref, output) for memref in others):
            break
        span = loop
    return span


@dataclass(frozen=True)
class Operand:
    """A factor of the product."""

    matmul: Matmul
    factor: Factor

    @property
    def array(self) -> SSAValue:
        return self.matmul.view.inputs[self.factor.number]

    @property
    def loops(self) -> Sequence[int]:
        return projected_dims(self.matmul.view.maps[self.factor.number]) or ()

    @property
    def is_transposed(self) -> bool:
        """Whether its rows run along its own loop."""
        return self.loops[-1] == self.factor.own

    def tile(self, side: int, step: int) -> SharedTile | None:
        """Its tile in shared memory, if so much of its own loop, and k in such steps, can be read with no test."""
        tile, view, k = SharedTile.of(self.array), self.matmul.view, self.matmul.k
        if tile is None or not tile.has_whole_units or highest(extent(view, k)) is None:
            return None
        own, depth = int(self.is_transposed), round_up(self.matmul.longest(k), step)
        has_room = at_most(side, extent(view, self.factor.own)) or at_most(
            tile.window.offsets[own - 2] + side, tile.shape[own]
        )
        return tile if has_room and (equal(extent(view, k), depth) or tile.zeros_up_to(1 - own) >= depth) else None

    def place(self, b: KernelBuild, tile: SharedTile, own: Index, k: Index) -> list[SSAValue]:
        return tile.place(b, *((k, own) if self.is_transposed else (own, k)))

    def element(self, b: KernelBuild, own: Index, k: Index) -> SSAValue:
        """One element, or zero beyond the edge."""
        point, view = {self.factor.own: own, self.matmul.k: k}, self.matmul.view
        inside = [b.less(at, extent(view, loop)) for loop, at in point.items()]
        indices = [point.get(loop, 0) for loop in self.loops]
        return b.value_if(inside, lambda b: b.load(self.array, *indices), b.constant(0, ir.element(self.array)))


class RegisterTile:
    """Its builder starts in front of the loops of the sum, and moves on to the product and then past the loops."""

    def __init__(self, op: Operation, shape: Sequence[int]) -> None:
        self.kernel = require_kernel(op)
        enter_device(self.kernel)
        self.kernel.attributes[NAME] = StringAttr("product")
        view = Structured.of(op)
        self.matmul, self.chain = require_tile(view), Chain.of(view, reduction_span(view))
        self.chain.keep_buffers()
        self.operands = [Operand(self.matmul, factor) for factor in self.matmul.factors]
        self.shape = dict(zip((self.matmul.m, self.matmul.n), shape, strict=True))
        self.sizes = dict(zip(self.chain.loops, Index.sizes(view.outputs[0]), strict=True))
        self.ragged = [loop for loop, side in self.shape.items() if not at_most(side, self.sizes[loop])]
        self.b = KernelBuild.before(self.chain.span)

    def to_product(self) -> None:
        self.b.go_before(self.matmul.view.op)

    def to_end(self) -> None:
        last = self.chain.statements[-1]
        self.b.go_before(last.next_op or last)

    def erase_ops(self) -> None:
        self.chain.erase(self.chain.members)

    def point(self, row: Index, column: Index) -> dict[int, Index]:
        return dict.fromkeys(self.matmul.batch, Index(0)) | {self.matmul.m: row, self.matmul.n: column}

    def inside(self, point: Point) -> list[SSAValue]:
        """The conditions under which a point of the tile lies in the output."""
        return [self.b.less(point[loop], self.sizes[loop]) for loop in self.ragged]

    def clamped(self, point: Point) -> Point:
        """The point, or else one in the output, which is safe to compute in its place."""
        return {**point, **{loop: self.b.compute("minsi", point[loop], self.sizes[loop] - 1) for loop in self.ragged}}

    def start(self, point: Point) -> SSAValue:
        b, chain = self.b, self.chain
        if chain.starts_from_fill:
            return chain.start(b, point)
        return b.value_if(self.inside(point), lambda b: chain.start(b, point), chain.neutral(b))

    def store_either_way(self, store_all: Callable[[bool], None]) -> None:
        """Store a thread's totals, with wide stores if the result allows them."""
        b, result, n = self.b, self.chain.result, self.matmul.n
        window, unit = Window.of(result, self.kernel), max(4, UNIT // ir.element_bytes(result))
        is_row = self.chain.loops[-1] == n and strides(result)[-1] == 1 and window.dims[-1] == ir.rank(window.whole) - 1
        is_aligned = not ir.defined_in(window.whole, self.kernel) and divides(unit, window.offsets[-1])
        if not (is_row and is_aligned and ir.bits(result) >= 8):
            store_all(False)
            return
        tests = [has_whole_units(b, window.whole, range(ir.rank(window.whole)))]
        tests += [] if divides(unit, self.sizes[n]) else [b.equal(b.digits(self.sizes[n], unit)[1], 0)]
        with b.either(b.all(tests)) as otherwise:
            store_all(True)
            otherwise()
            store_all(False)

    def store(self, row: Index, column: Index, totals: Sequence[SSAValue], wide: bool) -> None:
        """Finish one, two or four neighbours along n, and write those that the output has."""
        b, chain = self.b, self.chain
        if not wide and len(totals) > 1:
            for lane, total in enumerate(totals):
                self.store(row, column + lane, [total], wide)
            return
        point = self.point(row, column)
        with b.when(*self.inside(point)):
            values = [chain.finish(b, self.point(row, column + lane), total) for lane, total in enumerate(totals)]
            place = b.values([point[loop] for loop in chain.loops])
            if len(values) == 1:
                b.store(values[0], chain.result, *place)
                return
            vector = b.value("vector.from_elements", ir.vector_type([len(values)], chain.result), values)
            alignment = min(UNIT, len(values) * ir.element_bytes(vector))
            b.op("vector.store", vector, chain.result, place, alignment=alignment)

    def each_part(self, step: int) -> AbstractContextManager[Index]:
        """A loop over k in such steps, which is unrolled if it is short. Gives the number of a step."""
        length = extent(self.matmul.view, self.matmul.k)
        if at_most(length, _MOST_UNROLLED * step):
            return self.b.unrolled("part", -(-self.matmul.longest(self.matmul.k) // step))
        return self.b.each("part", length.ceildiv(step))
