"""How a warpgroup finishes the totals of its wgmmas, and hands them to TMA through a ring of buffers.

for each chunk of rows of a strip:
    finish its totals into a buffer; wait until TMA has read the next buffer; barrier; start the store
"""

from __future__ import annotations

from xdsl.dialects.builtin import UnitAttr, i32
from xdsl.ir import SSAValue

from gemmc.dialects import nvvm
from gemmc.dialects.core import ir
from gemmc.passes.analysis.index import Index
from gemmc.passes.lowering.gpu.build import KernelBuild, int32
from gemmc.passes.lowering.gpu.chain import Point
from gemmc.passes.lowering.gpu.matrix import Matrix
from gemmc.passes.lowering.gpu.tiles import Tiles
from gemmc.passes.lowering.gpu.tma import Panels
from gemmc.passes.lowering.gpu.warpgroups import PIECE, STRIP, WARPGROUP, Warpgroups

IN_PIECE = PIECE * STRIP // WARPGROUP
"""How many totals a thread has in a piece of a strip."""


def places_in_piece(b: KernelBuild, thread: Index) -> list[tuple[Index, Index]]:
    """The row and the column of each of them."""
    warp, line, pair = b.digits(thread, 8, 4)
    return [(pair * 2 + at // 4 * 8 + at % 2, warp * 16 + line + at // 2 % 2 * 8) for at in range(IN_PIECE)]


class Output:
    def __init__(self, b: KernelBuild, tiles: Tiles, warpgroups: Warpgroups, matrix: Matrix) -> None:
        """On the host, make the tensor map."""
        self.b, self.tiles, self.warpgroups = b, tiles, warpgroups
        self.buffers, self.rows = warpgroups.output_buffers(ir.element_bytes(matrix.array))
        self.chunks = warpgroups.plan.tile[0] // self.rows
        self.panels = Panels(b, "c", matrix, self.rows, min(STRIP, matrix.width))
        self.across = STRIP // self.panels.width
        """The panels of a buffer."""

    def open(self) -> None:
        self.panels.declare(self.warpgroups.consumers * self.buffers * self.across, self.rows)

    def store(self, totals: SSAValue, origin: Point, consumer: Index, thread: Index, strips_before: Index) -> None:
        """Finish and store one strip."""
        b, tiles, panels, pieces = self.b, self.tiles, self.panels, self.rows // PIECE
        is_leader, places = b.equal(thread, 0), places_in_piece(b, thread)
        with b.unrolled("chunk", self.chunks) as chunk:
            buffer = consumer * self.buffers + b.digits(strips_before * self.chunks + chunk, self.buffers)[1]
            first_panel, corner = buffer * self.across, tiles.shifted(origin, chunk * self.rows, Index(0))
            with b.unrolled("piece", pieces) as piece:
                values = []
                for at, (row, column) in enumerate(places):
                    point = tiles.clamped(tiles.shifted(corner, piece * PIECE + row, column))
                    total = b.load(totals, (chunk * pieces + piece) * IN_PIECE + at)
                    values.append(tiles.matmul.chain.finish(b, point, total))
                self._write(values, first_panel, piece * PIECE, thread)
            b.op("nvvm.fence.proxy", **nvvm.ASYNC_SHARED)
            with b.when(is_leader):
                b.op("nvvm.cp.async.bulk.wait_group", group=int32(self.buffers - 2), read=UnitAttr())
            b.op("nvvm.barrier", b.convert(b.ssa(consumer + 1), i32), b.constant(WARPGROUP, i32), ())
            with b.when(is_leader):
                for panel in range(self.across):
                    place = panels.coordinates(tiles.shifted(corner, Index(0), Index(panel * panels.width)))
                    b.op("nvgpu.tma.async.store", panels.box(first_panel + panel), panels.map, place, ())
                b.op("nvvm.cp.async.bulk.commit.group")

    def _write(self, values: list[SSAValue], first_panel: Index, top: Index, thread: Index) -> None:
        """A thread's values of a piece. One stmatrix transposes all of them, if they have 16 bits."""
        b, panels = self.b, self.panels
        if ir.bits(panels.shared) == 16:
            warp, lower, right, line = b.digits(thread, 2, 2, 8)
            fragments = b.value("vector.from_elements", ir.vector_type([4, 2], panels.shared), values)
            place = panels.place(first_panel, top + lower * 8 + line, warp * 16 + right * 8)
            b.op("gemmc.stmatrix", fragments, panels.shared, place, transpose=UnitAttr())
            return
        for value, (row, column) in zip(values, places_in_piece(b, thread), strict=True):
            panel, column = b.digits(column, panels.width)
            b.op("memref.store", value, panels.shared, panels.place(first_panel + panel, top + row, column))

    def close(self, thread: Index) -> None:
        """Shared memory must outlive the stores that read it."""
        with self.b.when(self.b.equal(thread, 0)):
            self.b.op("nvvm.cp.async.bulk.wait_group", group=int32(0), read=UnitAttr())
