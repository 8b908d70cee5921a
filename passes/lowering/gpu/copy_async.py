"""Hands a copy to shared memory to cp.async. Each thread moves units of 16 bytes, and none passes through a register.

copy(A[tile], a)    =>    forall threads:
                              for each of its units: start to copy it, with zeros beyond the tile's edge
                              wait
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr, UnitAttr
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.nvgpu import types as nvgpu
from gemmc.passes.analysis.bounds import at_most
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.lowering.gpu.aligned import aligned
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.kernel import require_threads
from gemmc.passes.lowering.gpu.place import enter_device
from gemmc.passes.lowering.gpu.tile_copy import TileCopy


def copy_async(op: Operation, threads: int) -> None:
    require_threads(op, threads)
    enter_device(TileCopy.of(op).kernel)
    copy, b = TileCopy.of(op), KernelBuild.before(op)
    matrix, (rows, columns) = aligned(copy.kernel, copy.source.whole, copy.order), copy.box
    across = min(threads, columns // copy.tile.unit)
    down = min(rows, threads // across)
    whole = [b.less(side - 1, size) for side, size in zip(copy.box, copy.sizes, strict=True) if not at_most(side, size)]
    with b.threads(down * across) as thread:
        with b.either(b.all(whole)) as otherwise:
            with _each_unit(b, copy, thread, down, across) as (row, column):
                _start(b, copy, matrix, row, column, is_ragged=False)
            otherwise()
            with _each_unit(b, copy, thread, down, across) as (row, column):
                _start(b, copy, matrix, row, column, is_ragged=True)
        wait_for_copies(b)
    copy.erase()


def wait_for_copies(b: KernelBuild) -> None:
    b.op("nvgpu.device_async_wait", b.value("nvgpu.device_async_create_group", nvgpu.COPY_TOKEN, ()))


@contextmanager
def _each_unit(b: KernelBuild, copy: TileCopy, thread: Index, down: int, across: int) -> Iterator[tuple[Index, Index]]:
    """The row and the first column of each that a thread moves, among so many threads down and across."""
    (rows, columns), unit = copy.box, copy.tile.unit
    top, left = b.digits(thread, across)
    with b.unrolled("part", -(-rows // down)) as part, b.unrolled("piece", -(-columns // (across * unit))) as piece:
        row, column = top + part * down, (left + piece * across) * unit
        sides = (row, rows, down), (column, columns, across * unit)
        with b.when(*(b.less(at, end) for at, end, step in sides if end % step)):
            yield row, column


def _start(b: KernelBuild, copy: TileCopy, matrix: SSAValue, row: Index, column: Index, is_ragged: bool) -> None:
    source, present, unit = b.values(copy.point(row, column)), list[SSAValue](), copy.tile.unit
    if is_ragged:
        inside = b.all([b.less(row, copy.sizes[0]), b.less(column, copy.sizes[1])])
        present = [b.arith("arith.select", inside, b.ssa(b.minimum(unit, copy.sizes[1] - column)), b.ssa(0))]
        source = [b.arith("arith.select", inside, index, b.ssa(0)) for index in source]
    operands = copy.tile.storage, copy.tile.place(b, row, column), matrix, source, present
    length = IntegerAttr(unit, ir.INDEX)
    b.value("nvgpu.device_async_copy", nvgpu.COPY_TOKEN, *operands, dstElements=length, bypassL1=UnitAttr())


@dataclass(frozen=True)
class CopyAsyncPass(Pass):
    """As a schedule step on a copy to a tile in shared memory: have so many threads do it with cp.async."""

    name = "gemmc-copy-async"
    threads: int

    def run(self, root: Operation) -> None:
        copy_async(root, self.threads)
