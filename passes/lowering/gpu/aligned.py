"""Operands as the asynchronous copies need them: rows of adjacent elements that start on 16-byte boundaries.

An operand that is not known to be so is tested on the host, and goes through an aligned copy if it fails.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import MemRefType, StringAttr, UnitAttr
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.structured import projection
from gemmc.dialects.core.views import SLICE_LISTS
from gemmc.passes.analysis.index import Index, product_of
from gemmc.passes.analysis.overlap import APART
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.kernel import NAME
from gemmc.passes.lowering.gpu.shared_tile import ROW_BYTES, UNIT


def has_whole_units(b: KernelBuild, array: SSAValue, dims: Sequence[int], written: bool = False) -> SSAValue:
    """Whether the array, with its dimensions in this order, has rows that can be moved in place."""
    _, offset, strides = _metadata(b, array)
    sizes, strides = [Index.size(array, dim) for dim in dims], [strides[dim] for dim in dims]
    # A TMA store writes whole units, so it would overrun a row that ends within one.
    multiples, unit = [_start(b, array, offset), *strides[:-1], *sizes[-1:] * written], UNIT // ir.element_bytes(array)
    tests = [b.equal(strides[-1], 1), *(b.equal(b.compute("andi", number, unit - 1), 0) for number in multiples)]
    return b.all([*tests, *(b.less(0, size) for size in sizes), *(b.less(-1, stride) for stride in strides[:-1])])


def matrix_order(array: SSAValue, across: int, along: int) -> list[int]:
    """Its dimensions, with these two last."""
    return [*(dim for dim in range(ir.rank(array)) if dim not in (across, along)), across, along]


def aligned(
    kernel: Operation, array: SSAValue, dims: Sequence[int], read: bool = True, written: bool = False
) -> SSAValue:
    """For the time of a kernel, the array with its dimensions in this order, aligned rows and no dimension empty."""
    b, unit = KernelBuild.before(kernel), UNIT // ir.element_bytes(array)
    base, offset, strides = _metadata(b, array)
    sizes, strides = [b.named("size", Index.size(array, dim)) for dim in dims], [strides[dim] for dim in dims]
    fits = has_whole_units(b, array, dims, written)
    room = [b.named("room", b.maximum(1, size)) for size in sizes]
    type = views.memref_type(ir.static_part(map(b.index, room)), array, [*[ir.DYNAMIC] * len(dims[1:]), 1], ir.DYNAMIC)

    def view(b: KernelBuild, buffer: SSAValue, start: Index, steps: Sequence[Index]) -> SSAValue:
        box: list[Sequence[ir.Mixed]] = [[b.ssa(start)], [*map(b.index, room)], [*b.values(steps[:-1]), 1]]
        lists = dict(zip(SLICE_LISTS, map(ir.static_part, box), strict=True))
        return b.value("memref.reinterpret_cast", type, buffer, *map(ir.dynamic_part, box), **lists)

    def copy(b: KernelBuild, staged: SSAValue, inwards: bool) -> None:
        part = b.slice(staged, [0] * len(dims), [*map(b.index, sizes)])
        sides = [(array, sorted(range(len(dims)), key=dims.__getitem__)), (part, list(range(len(dims))))]
        (source, reading), (target, writing) = sides if inwards else sides[::-1]
        body = Block(arg_types=[ir.element(array)] * 2)
        b.inside(body).op("linalg.yield", body.args[0])
        maps = [projection(len(dims), loops) for loops in (reading, writing)]
        b.generic([source], [target], maps, body).attributes.update({NAME: StringAttr("stage"), APART: UnitAttr()})

    def stage(b: KernelBuild) -> list[SSAValue]:
        line = unit * ROW_BYTES // UNIT  # Rows load fastest from whole lines of L2, but short ones would waste them.
        pitch = b.minimum(room[-1].ceildiv(line) * line, room[-1].ceildiv(unit) * unit * 2)
        padded = [*room[:-1], b.named("pitch", pitch)]
        steps = [product_of(padded[dim + 1 :]) for dim in range(len(padded))]
        staged = view(b, b.allocate(padded, array), Index(0), steps)
        if read:
            copy(b, staged, inwards=True)
        return [staged]

    def unstage(b: KernelBuild) -> list[SSAValue]:
        if written:
            copy(b, matrix, inwards=False)
        b.release(_metadata(b, matrix)[0])
        return []

    matrix = b.branch(fits, lambda b: [view(b, base, offset, strides)], stage).results[0]
    KernelBuild.after(kernel).branch(fits, lambda _: [], unstage)
    return matrix


def _metadata(b: KernelBuild, array: SSAValue) -> tuple[SSAValue, Index, list[Index]]:
    """The buffer that an array lies in, its offset and its strides."""
    rank, (strides, offset) = ir.rank(array), views.layout(array)
    types = [MemRefType(ir.element(array), []), *[ir.INDEX] * (1 + 2 * rank)]
    base, start, *rest = b.op("memref.extract_strided_metadata", array, results=types).results
    pairs = zip((offset, *strides), (start, *rest[rank:]), strict=True)
    first, *steps = (Index.leaf(value if static == ir.DYNAMIC else static) for static, value in pairs)
    return base, first, steps


def starts_aligned(array: SSAValue) -> bool:
    """Allocations and row-major arguments start on a boundary."""
    is_argument = isinstance(array, BlockArgument) and (owner := array.block.parent_op()) and owner.name == "func.func"
    is_dense = ir.is_array(array) and views.has_identity_layout(array)
    return is_dense and bool(is_argument or ir.definer(array, "memref.alloc", "gpu.alloc"))


def _start(b: KernelBuild, array: SSAValue, offset: Index) -> Index:
    """The address of the first element, in elements, less a multiple of 16 bytes."""
    if starts_aligned(
        ir.through(array, "memref.cast", "memref.expand_shape", "memref.collapse_shape", "memref.subview")
    ):
        return offset
    address = b.value("memref.extract_aligned_pointer_as_index", ir.INDEX, array)
    return b.digits(address, ir.element_bytes(array))[0] + offset
