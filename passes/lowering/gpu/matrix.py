"""Operands as the asynchronous copies need them: rows of adjacent elements that start on 16-byte boundaries.

An operand that is not known to be so is tested at run time, and goes through an aligned copy if it fails. In shared
memory it is cut into panels with rows of 128 bytes, whose 16-byte units are swizzled.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import BlockArgument, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.views import SLICE_LISTS
from gemmc.passes.analysis.index import Index, product_of
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.matmul import Factor
from gemmc.passes.lowering.gpu.threads import each_element

UNIT = 16
ROW_BYTES = 128
PANEL_BYTES = 64 * ROW_BYTES
"""Of a square panel of 16-bit elements."""
PATTERN_BYTES = 8 * ROW_BYTES
"""The swizzle repeats after eight rows."""
MMA_BYTES = 32
"""How much of the reduction one instruction takes."""
_COPIED_ROWS = 16
_Side = tuple[SSAValue, Sequence[int]]
"""An array, and which dimension of a copy each of its own is."""


@dataclass(frozen=True)
class Matrix:
    array: SSAValue
    loops: Sequence[int]
    """The loop of each dimension: those of the batch, the one across the rows and the one along them."""

    @property
    def unit(self) -> int:
        return UNIT // ir.element_bytes(self.array)

    @property
    def width(self) -> int:
        return ROW_BYTES // ir.element_bytes(self.array)

    def swizzled(self, b: KernelBuild, row: Index, column: Index, width: int) -> Index:
        """The column in which a panel of this width keeps an element. The pattern changes every 128 bytes."""
        _, line, _ = b.digits(row, width // self.unit, self.width // width)
        return b.compute("xori", column, line * self.unit)


def factor_order(factor: Factor, k: int, any_type: bool = False) -> tuple[int, int]:
    """A factor's last two loops. The tensor cores transpose 16-bit elements only."""
    transposed = factor.runs_along_own and (any_type or ir.bits(factor.array) == 16)
    return (k, factor.own) if transposed else (factor.own, k)


def has_whole_units(b: KernelBuild, array: SSAValue, dims: Sequence[int], written: bool = False) -> SSAValue:
    """Whether the array, with its dimensions in this order, has rows that can be moved in place."""
    _, offset, strides = _metadata(b, array)
    sizes, strides = [Index.size(array, dim) for dim in dims], [strides[dim] for dim in dims]
    # A TMA store writes whole units, so it would overrun a row that ends within one.
    multiples, unit = [_start(b, array, offset), *strides[:-1], *sizes[-1:] * written], UNIT // ir.element_bytes(array)
    tests = [b.equal(strides[-1], 1), *(b.equal(b.compute("andi", number, unit - 1), 0) for number in multiples)]
    return b.all([*tests, *(b.less(0, size) for size in sizes), *(b.less(-1, stride) for stride in strides[:-1])])


@contextmanager
def aligned(
    b: KernelBuild, array: SSAValue, loops: Sequence[int], last: Sequence[int], written: bool = False
) -> Iterator[Matrix]:
    """The array, whose dimensions follow `loops`, with these two loops last and no dimension empty."""
    order = [*(loop for loop in loops if loop not in last), *last]
    dims, unit = [loops.index(loop) for loop in order], UNIT // ir.element_bytes(array)
    base, offset, strides = _metadata(b, array)
    sizes, strides = [b.named("size", Index.size(array, dim)) for dim in dims], [strides[dim] for dim in dims]
    fits = has_whole_units(b, array, dims, written)
    room = [b.named("room", b.maximum(1, size)) for size in sizes]
    type = views.memref_type(ir.static_part(map(b.index, room)), array, [*[ir.DYNAMIC] * len(dims[1:]), 1], ir.DYNAMIC)

    def view(b: KernelBuild, buffer: SSAValue, start: Index, steps: Sequence[Index]) -> SSAValue:
        box: list[Sequence[ir.Mixed]] = [[b.ssa(start)], [*map(b.index, room)], [*b.values(steps[:-1]), 1]]
        lists = dict(zip(SLICE_LISTS, map(ir.static_part, box), strict=True))
        return b.value("memref.reinterpret_cast", type, buffer, *map(ir.dynamic_part, box), **lists)

    def copy(b: KernelBuild, staged: SSAValue) -> None:
        sides = (array, [order.index(loop) for loop in loops]), (staged, range(len(loops)))
        with b.when(*(b.less(0, size) for size in sizes)):
            _copy(b, sizes, *(sides[::-1] if written else sides))

    def stage(b: KernelBuild) -> list[SSAValue]:
        line = unit * ROW_BYTES // UNIT  # Rows load fastest from whole lines of L2, but short ones would waste them.
        pitch = b.minimum(room[-1].ceildiv(line) * line, room[-1].ceildiv(unit) * unit * 2)
        padded = [*room[:-1], b.named("pitch", pitch)]
        steps = [product_of(padded[dim + 1 :]) for dim in range(len(padded))]
        staged = view(b, b.allocate(padded, array), Index(0), steps)
        if not written:
            copy(b, staged)
        return [staged]

    def unstage(b: KernelBuild) -> list[SSAValue]:
        if written:
            copy(b, matrix)
        b.release(_metadata(b, matrix)[0])
        return []

    matrix = b.branch(fits, lambda b: [view(b, base, offset, strides)], stage).results[0]
    yield Matrix(matrix, order)
    b.branch(fits, lambda _: [], unstage)


def _copy(b: KernelBuild, sizes: Sequence[Index], source: _Side, target: _Side) -> None:
    """A thread takes one column of several rows, and has all its loads in flight at once."""
    *batch, rows, columns = sizes
    with each_element(b, "stage", [*batch, rows.ceildiv(_COPIED_ROWS), columns]) as (*outer, band, column):
        held = b.registers("held", [_COPIED_ROWS], source[0])
        for array, dims in (source, target):
            with b.unrolled("row", _COPIED_ROWS) as row, b.when(b.less(band * _COPIED_ROWS + row, rows)):
                place = [(*outer, band * _COPIED_ROWS + row, column)[dim] for dim in dims]
                if array is source[0]:
                    b.store(b.load(array, *place), held, row)
                else:
                    b.store(b.load(held, row), array, *place)


def _metadata(b: KernelBuild, array: SSAValue) -> tuple[SSAValue, Index, list[Index]]:
    """The buffer that an array lies in, its offset and its strides."""
    rank, (strides, offset) = ir.rank(array), views.layout(array)
    types = [MemRefType(ir.element(array), []), *[ir.INDEX] * (1 + 2 * rank)]
    base, start, *rest = b.op("memref.extract_strided_metadata", array, results=types).results
    pairs = zip((offset, *strides), (start, *rest[rank:]), strict=True)
    first, *steps = (Index.leaf(value if static == ir.DYNAMIC else static) for static, value in pairs)
    return base, first, steps


def _start(b: KernelBuild, array: SSAValue, offset: Index) -> Index:
    """The address of the first element, in elements. Allocations and row-major arguments start on a boundary."""
    whole = array
    while op := ir.definer(whole, "memref.cast", "memref.expand_shape", "memref.collapse_shape", "memref.subview"):
        whole = op.operands[0]
    is_argument = isinstance(whole, BlockArgument) and (owner := whole.block.parent_op()) and owner.name == "func.func"
    is_dense = ir.is_array(whole) and views.has_identity_layout(whole)
    if is_dense and (is_argument or ir.definer(whole, "memref.alloc", "gpu.alloc")):
        return offset
    address = b.value("memref.extract_aligned_pointer_as_index", ir.INDEX, array)
    return b.digits(address, ir.element_bytes(array))[0] + offset
