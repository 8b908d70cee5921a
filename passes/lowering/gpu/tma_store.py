"""How a warpgroup finishes the totals of its wgmmas, and hands them to TMA through a ring of buffers.

for each chunk of rows of a strip:
    finish its totals into a buffer; wait until TMA has read the next buffer; barrier; start the store
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from xdsl.dialects.builtin import UnitAttr, i32
from xdsl.ir import Operation, SSAValue

from gemmc.dialects import nvvm
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.passes.analysis.bounds import at_most, divides
from gemmc.passes.analysis.effects import may_alias
from gemmc.passes.analysis.index import Index
from gemmc.passes.lowering.gpu.aligned import aligned, matrix_order
from gemmc.passes.lowering.gpu.build import WARPGROUP, KernelBuild, int32
from gemmc.passes.lowering.gpu.chain import Chain
from gemmc.passes.lowering.gpu.kernel import SYNCHRONIZED, is_kernel, once, require_kernel, touches
from gemmc.passes.lowering.gpu.matmul import Matmul
from gemmc.passes.lowering.gpu.register_tile import RegisterTile, reduction_span
from gemmc.passes.lowering.gpu.shared_tile import ROW_BYTES, UNIT, swizzled
from gemmc.passes.lowering.gpu.tma import MOST_DIMS, tensor_map, with_rank
from gemmc.passes.lowering.gpu.window import Window, end_of_tiles, is_tiled_whole, up_to

STRIP = 64
PIECE = 16
"""The rows of a strip that one stmatrix stores."""
IN_PIECE = PIECE * STRIP // WARPGROUP
"""How many totals a thread has in a piece of a strip."""


def places_in_piece(b: KernelBuild, thread: Index) -> list[tuple[Index, Index]]:
    """The row and the column of each of them."""
    warp, line, pair = b.digits(thread, 8, 4)
    return [(pair * 2 + at // 4 * 8 + at % 2, warp * 16 + line + at // 2 % 2 * 8) for at in range(IN_PIECE)]


def finish_refusal(chain: Chain) -> str | None:
    """Why TMA cannot store what the chain computes, whatever its tiles are."""
    if str(ir.element(chain.result)) not in ("f16", "bf16", "f32", "i8", "i32"):
        return "TMA stores a result of f16, bf16, f32, i8 or i32"
    if any(ir.is_a(op, Trait.DIVISION, "cf.assert", "memref.load") for view in chain.epilogue for op in view.body.ops):
        return "the totals past the output's edge are finished too, where a division of integers or a load could fail"
    reads = (operand for view in chain.epilogue for at, operand in enumerate(view.operands) if view.reads(at))
    if (
        chain.result is not chain.anchor.outputs[0]
        and chain.result in reads
        and chain.epilogue[-1].outputs[0] not in (view.outputs[0] for view in chain.epilogue[:-1])
    ):
        return "the totals past the output's edge are finished too, which would read what other threads store"
    return None


def tile_refusal(chain: Chain, sides: dict[int, int]) -> str | None:
    """Why TMA cannot store boxes of these sizes in the chain's loops, from where the chain stands in its kernel."""
    kernel = require_kernel(chain.anchor.op)
    window, loops = Window.of(chain.result, kernel), _loops_around(chain)
    others = (op for op in ir.children(loops[-1]) if op not in chain.statements) if loops else ()
    if kernel not in loops or any(may_alias(memref, chain.result) for op in others for memref, _ in touches(op)):
        return "TMA stores only a result that no other op of the kernel touches, in one turn for each tile"
    if ir.defined_in(window.whole, kernel) or ir.rank(window.whole) > MOST_DIMS:
        return f"TMA stores to an array of the device with at most {MOST_DIMS} dimensions"
    ends = _ends(chain, sides, kernel)
    is_empty = not all(at_most(1, size) for size in Index.sizes(chain.result))
    if is_empty or None in ends.values() or not all(divides(UNIT, window.offsets[dim]) for dim in ends):
        return "TMA stores whole boxes, so only the end of the result may cut a tile short"
    return None


def _ends(chain: Chain, sides: dict[int, int], kernel: Operation) -> dict[int, Index | None]:
    """Where the tiles end, by dimension of the result's whole."""
    window, ends = Window.of(chain.result, kernel), dict[int, Index | None]()
    for dim, size, loop in zip(window.dims, Index.sizes(chain.result), chain.loops, strict=True):
        if loop in sides:
            ends[dim] = end_of_tiles(window, dim, size, sides[loop], kernel)
    return ends


def _loops_around(chain: Chain) -> list[Operation]:
    """The loops over blocks that stand directly around it, the outermost first."""
    return [*takewhile(lambda op: is_kernel(op) and op.name == "scf.forall", ir.ancestors(chain.span))][::-1]


def require_tma_store(matmul: Matmul, shape: Sequence[int], buffers: Sequence[int]) -> None:
    op, chain = matmul.view.op, Chain.of(matmul.view, reduction_span(matmul.view))
    if (
        len(buffers) != 2
        or buffers[0] not in range(2, 64)
        or buffers[1] < 1
        or buffers[1] % PIECE
        or shape[0] % buffers[1]
    ):
        raise ir.error(
            op, f"TMA stores through 2 to 63 buffers, whose rows are a multiple of {PIECE} that divides {shape[0]}"
        )
    if refusal := finish_refusal(chain) or tile_refusal(chain, {matmul.m: shape[0], matmul.n: shape[1]}):
        raise ir.error(op, f"{refusal}; drop 'buffers'")


class TmaStore:
    def __init__(self, tile: RegisterTile, warpgroups: int, buffers: int, rows: int) -> None:
        """Make the tensor map on the host, and set the buffers aside."""
        kernel, chain, matmul = tile.kernel, tile.chain, tile.matmul
        self.tile, self.buffers, self.rows = tile, buffers, rows
        window, size = Window.of(chain.result, kernel), ir.element_bytes(chain.result)
        order = matrix_order(window.whole, *(window.dims[chain.loops.index(loop)] for loop in (matmul.m, matmul.n)))
        self.corner, self.width = [window.offsets[dim] for dim in order], min(STRIP, ROW_BYTES // size)
        is_overwritten = is_tiled_whole(chain.result, _loops_around(chain))
        whole = up_to(kernel, window.whole, _ends(chain, tile.shape, kernel))
        matrix = aligned(kernel, whole, order, read=not is_overwritten, written=True)
        self.map = tensor_map(kernel, matrix, rows, self.width, self.width * size)
        self.across = STRIP // self.width
        """The panels of a buffer."""
        with once(kernel, "first") as b:
            shape = [warpgroups * buffers * self.across, rows, self.width]
            self.panels = b.shared("c_panels", shape, matrix, **{SYNCHRONIZED: UnitAttr()})
            self.next = b.registers("next_buffer", [], i32)
            b.store(b.constant(0, i32), self.next)
        # Shared memory must outlive the stores that read it.
        with once(kernel, "last") as b, b.threads(warpgroups, "warpgroup"), b.threads(1):
            b.op("nvvm.cp.async.bulk.wait_group", group=int32(0), read=UnitAttr())

    def strip(self, totals: SSAValue, left: Index, group: Index, thread: Index) -> None:
        """Finish and store the one that starts at this column."""
        b, tile, pieces = self.tile.b, self.tile, self.rows // PIECE
        is_leader, places = b.equal(thread, 0), places_in_piece(b, thread)
        with b.unrolled("chunk", tile.shape[tile.matmul.m] // self.rows) as chunk:
            first_panel = (group * self.buffers + b.count_round(self.next, self.buffers)) * self.across
            with b.unrolled("piece", pieces) as piece:
                values = []
                for at, (row, column) in enumerate(places):
                    point = tile.clamped(tile.point(chunk * self.rows + piece * PIECE + row, left + column))
                    total = b.load(totals, (chunk * pieces + piece) * IN_PIECE + at)
                    values.append(tile.chain.finish(b, point, total))
                self._write(values, first_panel, piece * PIECE, thread)
            b.op("nvvm.fence.proxy", **nvvm.ASYNC_SHARED)
            with b.when(is_leader):
                b.op("nvvm.cp.async.bulk.wait_group", group=int32(self.buffers - 2), read=UnitAttr())
            b.op("gpu.barrier")
            with b.when(is_leader):
                for panel in range(self.across):
                    self._start(first_panel + panel, chunk * self.rows, left + panel * self.width)
                b.op("nvvm.cp.async.bulk.commit.group")

    def _start(self, panel: Index, row: Index, column: Index) -> None:
        b, (*batch, top, left) = self.tile.b, self.corner
        box = b.slice(self.panels, [b.index(panel), 0, 0], [1, self.rows, self.width], kept=(1, 2))
        place = b.values([left + column, top + row, *reversed(batch)])
        b.op("nvgpu.tma.async.store", with_rank(b, box, len(place)), self.map, place, ())

    def _write(self, values: list[SSAValue], first_panel: Index, top: Index, thread: Index) -> None:
        """A thread's values of a piece. One stmatrix transposes all of them, if they have 16 bits."""
        b, panels = self.tile.b, self.panels
        if ir.bits(panels) == 16:
            warp, lower, right, line = b.digits(thread, 2, 2, 8)
            fragments = b.value("vector.from_elements", ir.vector_type([4, 2], panels), values)
            place = swizzled(b, panels, first_panel, top + lower * 8 + line, warp * 16 + right * 8)
            b.op("gemmc.stmatrix", fragments, panels, place, transpose=UnitAttr())
            return
        for value, (row, column) in zip(values, places_in_piece(b, thread), strict=True):
            panel, column = b.digits(column, self.width)
            b.op("memref.store", value, panels, swizzled(b, panels, first_panel + panel, top + row, column))
