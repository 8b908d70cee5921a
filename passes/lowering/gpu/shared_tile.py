"""A matrix in shared memory, and where its elements lie.

A swizzled one is cut into panels with rows of 128 bytes, and each row's 16-byte units change places by its number, so
that a column is spread over the banks. `gemmc.swizzled` is the view of such panels as a plain matrix.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.bounds import divides, equal
from gemmc.passes.analysis.effects import root
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.window import Window

UNIT = 16
ROW_BYTES = 128
PATTERN_BYTES = 8 * ROW_BYTES
"""The swizzle repeats after eight rows."""
MMA_BYTES = 32
"""How much of the reduction one instruction takes at most."""
ZEROS = "gemmc.zeros"
"""On the allocation of a tile, a dimension and a length: whatever fills the tile puts zeros up to there."""


def round_up(size: int, step: int) -> int:
    return -(-size // step) * step


@dataclass(frozen=True)
class SharedTile:
    window: Window
    allocation: Operation

    @staticmethod
    def of(view: SSAValue) -> SharedTile | None:
        """For a view of two dimensions into a static buffer that the kernel allocates."""
        allocation, window = ir.definer(root(view), "memref.alloc"), Window.of(view)
        is_buffer = window.whole is root(view) or ir.definer(window.whole, "gemmc.swizzled")
        is_plain = views.has_identity_layout(window.whole) and ir.DYNAMIC not in ir.shape(window.whole)
        is_matrix = list(window.dims) == list(range(ir.rank(window.whole)))[-2:] and ir.rank(view) == 2
        if allocation and gpu.is_shared(view) and is_buffer and is_plain and is_matrix:
            return SharedTile(window, allocation)
        return None

    @property
    def is_swizzled(self) -> bool:
        return ir.definer(self.window.whole, "gemmc.swizzled") is not None

    @property
    def storage(self) -> SSAValue:
        return ir.through(self.window.whole, "gemmc.swizzled")

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the buffer, with any padding."""
        return ir.shape(self.window.whole)[-2:]

    @property
    def unit(self) -> int:
        return UNIT // ir.element_bytes(self.storage)

    @property
    def width(self) -> int:
        """Of a panel."""
        return ir.shape(self.storage)[-1]

    @property
    def starts_at_corner(self) -> bool:
        return all(equal(offset, 0) for offset in self.window.offsets[-2:])

    @property
    def has_whole_units(self) -> bool:
        """Whether each row of the view starts on a 16-byte boundary."""
        return self.width % self.unit == 0 and divides(self.unit, self.window.offsets[-1])

    def zeros_up_to(self, dim: int) -> int:
        wish = ir.ints(self.allocation, ZEROS)
        return wish[1] if len(wish) == 2 and wish[0] == dim and equal(self.window.offsets[dim - 2], 0) else 0

    def place(self, b: KernelBuild, row: Index, column: Index) -> list[SSAValue]:
        """The indices at which `storage` keeps an element of the view."""
        indices = self.window.at([row, column])
        return in_panels(b, self.storage, *indices) if self.is_swizzled else b.values(indices)

    def box(self, b: KernelBuild, row: Number, column: Number, rows: int) -> SSAValue:
        """The rows of a panel from an element on, as TMA and wgmma name them, which apply the swizzle themselves."""
        *outer, top, left = self.window.at([Index.leaf(row), Index.leaf(column)])
        if self.is_swizzled:
            outer, left = [left // self.width], Index(0) if divides(self.width, left) else left % self.width
        sizes = [*[1] * len(outer), rows, self.width - (left.static or 0)]
        return b.slice(self.storage, [*map(b.index, (*outer, top, left))], sizes, kept=range(len(outer), len(sizes)))


def in_panels(b: KernelBuild, panels: SSAValue, row: Index, column: Index) -> list[SSAValue]:
    """The indices at which such panels keep an element of their matrix."""
    count, _, width = ir.shape(panels)
    panel, column = b.digits(column, width) if count > 1 else (Index(0), column)
    return swizzled(b, panels, panel, row, column)


def swizzled(b: KernelBuild, panels: SSAValue, panel: Index, row: Index, column: Index) -> list[SSAValue]:
    """The same for an element of one panel. The pattern changes every 128 bytes."""
    size = ir.element_bytes(panels)
    row_bytes = ir.shape(panels)[-1] * size
    _, line, _ = b.digits(row, row_bytes // UNIT, ROW_BYTES // row_bytes)
    return b.values([panel, row, b.compute("xori", column, line * (UNIT // size))])
