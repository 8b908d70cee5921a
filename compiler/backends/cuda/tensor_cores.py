"""The tensor cores: a warp's mma.sync with its matrix loads and stores, and a warpgroup's wgmma."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Attribute, Operation, SSAValue

from gemmc.compiler.backends.c.types import element_name, storage
from gemmc.compiler.backends.c.values import Buffer, Lane, Lanes, add, lanes_of, splat
from gemmc.compiler.backends.cuda import packing
from gemmc.compiler.backends.cuda.emitter import Emitter, renders
from gemmc.compiler.backends.cuda.memory import local_array, store
from gemmc.dialects.core import ir, views
from gemmc.dialects.core.classes import group, operand
from gemmc.dialects.nvgpu import types as nvgpu
from gemmc.passes.analysis.effects import accesses, aliases
from gemmc.runtime.cuda import headers
from gemmc.target import GPUS

_WAIT = "nvvm.wgmma.wait.group.sync.aligned"
_ROW_BYTES, _STEP_BYTES, _ROWS = 128, 32, 64
"""Of a swizzled row, of the part of it that one wgmma takes, and the rows of one wgmma."""


def _members(array: str, count: int) -> list[str]:
    return [f"{array}[{at}]" for at in range(count)]


def _words(e: Emitter, value: SSAValue, hint: str) -> str:
    return e.array("const uint32_t", packing.pack(e, e.lanes(value).flat, element_name(value)), hint)


@renders("nvgpu.ldmatrix")
def _load_matrices(e: Emitter, op: Operation) -> Lanes:
    result = op.results[0]
    words = e.array("uint32_t", count := ir.shape(result)[0], "matrices")
    e.do(op, "ldmatrix_trans" if ir.flag(op, "transpose") else "ldmatrix", words, e.address(op, "tile", "indices"))
    return lanes_of(packing.unpack(e, _members(words, count), element_name(result)), ir.shape(result))


@renders("gemmc.stmatrix")
def _store_matrices(e: Emitter, op: Operation) -> None:
    words = _words(e, op.operands[0], "matrices")
    e.do(op, "stmatrix_trans" if ir.flag(op, "transpose") else "stmatrix", e.address(op, "tile", "indices"), words)


@renders("nvgpu.mma.sync")
def _mma(e: Emitter, op: Operation) -> Lanes:
    a, b, c = op.operands
    shape, most = ir.ints(op, "mmaShape"), GPUS[e.file.arch].mma_shapes.get(element_name(a), (0, 0, 0))
    if any(side > limit for side, limit in zip(shape, most, strict=True)):
        raise ir.error(op, f"{e.file.arch} has no {op.name} of the shape {list(shape)} on {element_name(a)}")
    if element_name(a) == "f64":
        factors = [e.array("const double", list(map(str, e.lanes(value).flat)), "factor") for value in (a, b)]
    else:
        factors = [_words(e, a, "a"), _words(e, b, "b")]
    sums = e.array(storage(element_name(c)), list(map(str, e.lanes(c).flat)), "sums")
    e.do(op, f"mma<gpu::{element_name(a).upper().replace('I', 'S')}>", sums, *factors)
    return lanes_of(
        (Lane(e.let(storage(element_name(c)), member)) for member in _members(sums, e.lanes(c).size)), ir.shape(c)
    )


def _wgmma(e: Emitter, op: Operation, element: str, n: int, transposes: tuple[bool, bool], *arguments: object) -> None:
    name, text = headers.wgmma(element, n, *transposes)
    e.shared.definitions[name] = text
    e.line(f"{name}({', '.join(map(str, (e.site(op), *arguments)))});")


def _descriptor(e: Emitter, tile: SSAValue, leading: int, stride: int, swizzle: int) -> str:
    """A static offset is added to the descriptor, not to the address, so that the steps of a tile share the rest."""
    start, offset = e.buffer(tile).pointer, 0
    if view := ir.definer(tile, "memref.subview"):
        terms = map(views.times, ir.ints(view, "static_offsets"), views.layout(view.operands[0])[0])
        offset = sum(term for term in terms if term != ir.DYNAMIC) * ir.element_bytes(tile) // 16
        start += f" - {offset * 16 // ir.element_bytes(tile)}" if offset else ""
    return e.let(
        "uint64_t", str(add(f"gpu::wgmma_descriptor({start}, {leading}, {stride}, {swizzle})", offset)), "tile"
    )


@renders("gemmc.wgmma")
def _multiply_in_place(e: Emitter, op: Operation) -> None:
    sums, swizzle = e.buffer(op.operands[0]), ir.integer(op, "swizzle")
    a, b = (
        _descriptor(e, operand(op, x), ir.integer(op, f"{x}_leading"), ir.integer(op, f"{x}_stride"), swizzle)
        for x in "ab"
    )
    (accumulate,) = e.integers(group(op, "accumulate") or [1])
    transposes = ir.flag(op, "transpose_a"), ir.flag(op, "transpose_b")
    _wgmma(e, op, element_name(op.operands[1]), 2 * int(sums.sizes[0]), transposes, sums.pointer, a, b, accumulate)


def _is_accumulator(op: Operation) -> bool:
    return op.name == "memref.alloca" and any(user.name == "gemmc.wgmma" for user in ir.users(op.results[0]))


@renders("memref.alloca")
def _allocate(e: Emitter, op: Operation) -> Buffer:
    """Ordinary code must announce that it reads an accumulator, so that the simulator can ask for a wait."""
    buffer = local_array(e, op, op.results[0])
    for reader in _readers(op.results[0]) if _is_accumulator(op) else ():
        e.preludes.setdefault(reader, []).append(f"{e.primitive(reader, 'wgmma_result', buffer.pointer)};")
    return buffer


def _readers(sums: SSAValue) -> Iterator[Operation]:
    """The largest ops that read the accumulator and hold no wgmma or wait; of a run of such ops, the first."""
    views = set(aliases(sums))

    def visit(ops: list[Operation]) -> Iterator[Operation]:
        announced = False
        for op in ops:
            if ir.walk(op, "gemmc.wgmma", _WAIT):
                announced = False
                for region in op.regions:
                    yield from visit([inner for block in region.blocks for inner in block.ops])
            elif not announced and any(memref in views and not writes for memref, writes in accesses(op)):
                announced = True
                yield op

    assert isinstance(sums.owner, Operation) and sums.owner.parent
    return visit(list(sums.owner.parent.ops))


def _pin(e: Emitter, op: Operation) -> None:
    """Keep the compiler from moving a use of any accumulator in scope across this point."""
    for outer in (op, *ir.ancestors(op)):
        earlier = outer.prev_op
        while earlier is not None:
            if _is_accumulator(earlier):
                e.line(f"gpu::wgmma_pin({e.buffer(earlier.results[0]).pointer});")
            earlier = earlier.prev_op
        if e.launch and outer.parent_op() is e.launch.op:
            return


@renders("nvvm.wgmma.fence.aligned")
def _fence(e: Emitter, op: Operation) -> None:
    _pin(e, op)
    e.do(op, "wgmma_fence")


@renders("nvvm.wgmma.commit.group.sync.aligned")
def _commit(e: Emitter, op: Operation) -> None:
    e.do(op, "wgmma_commit")


@renders(_WAIT)
def _wait(e: Emitter, op: Operation) -> None:
    e.do(op, f"wgmma_wait<{ir.integer(op, 'group')}>")
    _pin(e, op)


def _matrix(typed: SSAValue) -> Attribute:
    assert isinstance(typed.type, nvgpu.MatrixDescriptor | nvgpu.TensorMap | nvgpu.Accumulator)
    return typed.type.parameters[0]


@renders("nvgpu.warpgroup.generate.descriptor")
def _generate_descriptor(e: Emitter, op: Operation) -> Lanes:
    tile, map = op.operands
    return splat(_descriptor(e, tile, ir.shape(_matrix(map))[0] * _ROW_BYTES, 8 * _ROW_BYTES, _ROW_BYTES))


@renders("nvgpu.warpgroup.mma.init.accumulator")
def _zeros(e: Emitter, op: Operation) -> Lanes:
    return splat("0.0f", ir.shape(e.held(op.results[0])))


def _bands(e: Emitter, sums: SSAValue) -> list[str]:
    """A copy of an accumulator, as one array for each 64 rows."""
    rows = e.lanes(sums).reshape(ir.shape(_matrix(sums))[0] // _ROWS, -1)
    return [e.array("float", list(map(str, row)), "sums") for row in rows]


@renders("nvgpu.warpgroup.mma")
def _warpgroup_mma(e: Emitter, op: Operation) -> Lanes:
    """As upstream has it: a fence, the wgmmas, a commit and a wait. `transposeB` means that B is stored as [K, N]."""
    element, (k, n) = element_name(_matrix(op.operands[0])), ir.shape(_matrix(op.operands[1]))
    if k != _ROW_BYTES // 2:
        raise ir.error(op, f"{op.name} is supported with a K of {_ROW_BYTES // 2}, which is one swizzled row, not {k}")
    transposes, bands = (ir.has(op, "transposeA"), ir.has(op, "transposeB")), _bands(e, op.operands[2])
    pins = [f"gpu::wgmma_pin({band});" for band in bands]
    e.line(" ".join(pins))
    e.do(op, "wgmma_fence")
    for number, band in enumerate(bands):
        for step in range(_ROW_BYTES // _STEP_BYTES):
            to_a, to_b = (step * (16 * _ROW_BYTES if flag else _STEP_BYTES) for flag in transposes)
            a, b = add(e.given(op, "a"), to_a + number * _ROWS * _ROW_BYTES >> 4), add(e.given(op, "b"), to_b >> 4)
            _wgmma(e, op, element, n, transposes, band, a, b, 1)
    e.do(op, "wgmma_commit")
    e.do(op, f"wgmma_wait<{ir.integer(op, 'waitGroup', 1)}>")
    e.line(" ".join(pins))
    return lanes_of((Lane(member) for band in bands for member in _members(band, n // 2)), [len(bands) * n // 2])


@renders("nvgpu.warpgroup.mma.store")
def _warpgroup_store(e: Emitter, op: Operation) -> None:
    sums, target = op.operands
    thread = e.let("int64_t", "gpu::thread_id(0) & 127", "thread")
    row, column = e.index(f"({thread} / 32 * 16 + {thread} % 32 / 4)", "row"), e.index(f"{thread} % 4 * 2", "column")
    for number, band in enumerate(_bands(e, sums)):
        e.do(op, "wgmma_result", band)
        for at, member in enumerate(_members(band, ir.shape(target)[1] // 2)):
            point = add(row, number * _ROWS + at // 2 % 2 * 8), add(column, at // 4 * 8 + at % 2)
            store(e, op, target, point, Lane(member))
