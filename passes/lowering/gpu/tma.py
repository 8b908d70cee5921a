"""A matrix as TMA sees it, and its panels in shared memory."""

from __future__ import annotations

from xdsl.dialects.builtin import IntegerAttr, MemRefType, UnrankedMemRefType, i64
from xdsl.ir import SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.nvgpu import types as nvgpu
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.chain import Point
from gemmc.passes.lowering.gpu.matrix import PATTERN_BYTES, ROW_BYTES, Matrix


class Panels:
    """Each has swizzled rows of `width` elements. One copy moves `box_rows` of them."""

    def __init__(self, b: KernelBuild, name: str, matrix: Matrix, box_rows: int, width: int) -> None:
        """On the host, make the tensor map."""
        self.b, self.name, self.matrix, self.box_rows, self.width = b, name, matrix, box_rows, width
        self.batch = [1] * len(matrix.loops[2:])
        element, box = ir.element(matrix.array), [*self.batch, box_rows, width]
        tile = MemRefType(element, box, memory_space=IntegerAttr(3, i64))
        type = nvgpu.tensor_map_type(tile, width * ir.element_bytes(element), ROW_BYTES)
        unranked = b.cast(matrix.array, UnrankedMemRefType.from_type(element))
        self.map = b.value("nvgpu.tma.create.descriptor", type, unranked, b.values(box))
        self.map.name_hint = f"{name}_map"

    def declare(self, count: int, rows: int) -> None:
        """In the kernel, set shared memory aside."""
        shape = [count, *self.batch, rows, self.width]
        self.shared = self.b.shared(f"{self.name}_panels", shape, self.matrix.array, PATTERN_BYTES)

    def box(self, panel: Index, row: Number = 0, column: int = 0) -> SSAValue:
        """What one copy moves, or with a column the part of it from there on."""
        offsets = [self.b.index(panel), *[0] * len(self.batch), self.b.index(row), column]
        rows = min(self.box_rows, ir.shape(self.shared)[-2] - (row if isinstance(row, int) else 0))
        sizes = [1, *self.batch, rows, self.width - column]
        return self.b.slice(self.shared, offsets, sizes, kept=range(1, len(sizes)))

    def place(self, panel: Index, row: Index, column: Index) -> list[SSAValue]:
        """The indices at which shared memory keeps an element."""
        column = self.matrix.swizzled(self.b, row, column, self.width)
        return self.b.values([panel, *[0] * len(self.batch), row, column])

    def coordinates(self, point: Point) -> list[SSAValue]:
        return self.b.values([point[loop] for loop in reversed(self.matrix.loops)])
