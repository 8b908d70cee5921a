"""Fits a product of any types to the plain units, in full precision. Each thread has a small tile of totals.

matmul(a, b, T)    =>    forall threads:
                             for k: totals += its part of a column of a, times its part of a row of b
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import gcd, prod

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.lowering.gpu.build import WARP, KernelBuild
from gemmc.passes.lowering.gpu.chain import iteration
from gemmc.passes.lowering.gpu.kernel import require_threads
from gemmc.passes.lowering.gpu.register_tile import Operand, RegisterTile, require_fit, require_totals

_RUN = 4
"""How many adjacent elements a thread reads at once."""


class _Reader:
    """A thread's rows, or its columns, of one factor."""

    def __init__(self, operand: Operand, side: int, threads: int) -> None:
        self.operand, self.threads, self.count = operand, threads, side // threads
        self.tile = operand.tile(side, _RUN)
        self.width = gcd(_RUN, self.tile.unit, self.count if operand.is_transposed else 0) if self.tile else 1
        """Of a load, which runs along the rows in shared memory."""
        self.run = self.width if operand.is_transposed else 1

    def position(self, place: Index, number: Index) -> Index:
        """Where in the tile an element of the thread at this place lies. Threads take turns, a run of elements each."""
        return (number // self.run * self.threads + place) * self.run + number % self.run

    def read(self, b: KernelBuild, place: Index, first: Index) -> SSAValue:
        """Its elements for a few values of k, in registers."""
        operand, along = self.operand, self.width // self.run
        held = b.registers(f"{'ab'[operand.factor.number]}_held", [self.count, _RUN], operand.array)
        with b.unrolled("k", _RUN // along) as k, b.unrolled("run", self.count // self.run) as run:
            own = self.position(place, run * self.run)
            if self.tile is None:
                b.store(operand.element(b, own, first + k), held, run, k)
                return held
            type, indices = ir.vector_type([self.width], held), operand.place(b, self.tile, own, first + k * along)
            vector = b.value(
                "vector.load", type, self.tile.storage, indices, alignment=self.width * ir.element_bytes(type)
            )
            for lane in range(self.width):
                b.store(b.extract(vector, lane), held, run * self.run + lane % self.run, k * along + lane % along)
        return held


def _places(b: KernelBuild, thread: Index, rows: int, columns: int) -> list[Index]:
    """A thread's row and column among so many. A warp is about square if it can be, so that it reads little."""
    across = max(min(8, columns), WARP // rows)
    if WARP % across or columns % across or rows % (WARP // across):
        return b.digits(thread, columns)
    warp_row, warp_column, row, column = b.digits(thread, columns // across, WARP // across, across)
    return [warp_row * (WARP // across) + row, warp_column * across + column]


def fit_fma(op: Operation, threads: Sequence[int], shape: Sequence[int]) -> None:
    _, shape = require_fit(op, shape, threads)
    require_threads(op, prod(threads))
    require_totals(op, prod(shape) // prod(threads))
    tile = RegisterTile(op, shape)
    b, view = tile.b, tile.matmul.view
    both = left, right = [_Reader(*each) for each in zip(tile.operands, shape, threads, strict=True)]
    totals = b.registers("totals", [left.count, right.count], view.outputs[0])

    @contextmanager
    def each_total(run: int = 1) -> Iterator[tuple[Index, Index]]:
        with b.unrolled("row", left.count) as row, b.unrolled("column", right.count // run) as column:
            yield row, column * run

    with b.threads(prod(threads)) as thread:
        down, across = _places(b, thread, *threads)
        with each_total() as (row, column):
            point = tile.point(left.position(down, row), right.position(across, column))
            b.store(tile.start(point), totals, row, column)

    tile.to_product()
    with b.threads(prod(threads)) as thread:
        places = _places(b, thread, *threads)
        with tile.each_part(_RUN) as part:
            held = [reader.read(b, place, part * _RUN) for reader, place in zip(both, places, strict=True)]
            with b.unrolled("k", _RUN) as k, each_total() as (row, column):
                # Rows go back and forth, so that each product shares a register with the last.
                at = row, b.compute("xori", column, row % 2 * (gcd(right.count, 8) - 1))
                factors = {
                    each.operand.factor.number: b.load(own, n, k) for each, own, n in zip(both, held, at, strict=True)
                }
                b.store(iteration(b, view, {}, [factors[0], factors[1], b.load(totals, *at)])[0], totals, *at)

    tile.to_end()
    with b.threads(prod(threads)) as thread:
        down, across = _places(b, thread, *threads)

        def store_all(wide: bool) -> None:
            with each_total(right.run) as (row, column):
                values = [b.load(totals, row, column + lane) for lane in range(right.run)]
                tile.store(left.position(down, row), right.position(across, column), values, wide)

        tile.store_either_way(store_all)
    tile.erase_ops()


@dataclass(frozen=True)
class FitFmaPass(Pass):
    """As a schedule step on a tile of a product in a kernel: give it to so many threads down and across."""

    name = "gemmc-fit-fma"
    threads: tuple[int, ...]
    tile: tuple[int, ...] = ()

    def run(self, root: Operation) -> None:
        fit_fma(root, self.threads, self.tile)
