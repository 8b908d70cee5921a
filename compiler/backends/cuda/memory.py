"""Loads, stores and local arrays in a kernel. Shared and global memory is reached through primitives alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from math import prod

import numpy as np
from xdsl.ir import BlockArgument, Operation, SSAValue

from gemmc.compiler.backends.c.arithmetic import Arithmetic
from gemmc.compiler.backends.c.indices import row_major
from gemmc.compiler.backends.c.transfers import Access
from gemmc.compiler.backends.c.types import element_name, storage
from gemmc.compiler.backends.c.values import Buffer, Integer, Lane, Lanes, lanes_of
from gemmc.compiler.backends.cuda import packing
from gemmc.compiler.backends.cuda.emitter import Emitter, renders
from gemmc.dialects.core import ir, views
from gemmc.dialects.core.record import Aliasing
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.effects import escapes, root

_LOCAL_BYTES = 32 * 1024
_WIDEST = 16


def dense_buffer(e: Emitter, pointer: str, type: ir.Typed) -> Buffer:
    return Buffer(element_name(type), pointer, pointer, ir.shape(type), row_major(e, ir.shape(type)))


def local_array(e: Emitter, op: Operation, memref: SSAValue) -> Buffer:
    count = prod(ir.shape(memref))
    if gpu.is_shared(memref):
        raise ir.error(op, f"{op.name} cannot give shared memory; use a memref.global in memory space 3")
    if ir.DYNAMIC in ir.shape(memref) or not views.has_identity_layout(memref) or escapes(memref):
        raise ir.error(op, f"a kernel cannot allocate {memref.type}; make it static and plain, and do not yield it")
    if count * ir.element_bytes(memref) > _LOCAL_BYTES:
        raise ir.error(op, f"a thread's array may have at most {_LOCAL_BYTES} bytes; pass {memref.type} from gpu.alloc")
    return dense_buffer(e, e.array(storage(element_name(memref)), max(1, count), memref.name_hint or "local"), memref)


@renders("memref.alloc")
def _allocate(e: Emitter, op: Operation) -> Buffer:
    return local_array(e, op, op.results[0])


@renders("memref.dealloc")
def _free(e: Emitter, op: Operation) -> None:
    if not ir.definer(root(op.operands[0]), "memref.alloc"):
        raise ir.error(op, "a kernel can free only what it has allocated; use gpu.dealloc on the host")


@renders("func.call", "bufferization.clone")
def _refuse(e: Emitter, op: Operation) -> None:
    raise ir.error(op, f"{op.name} is not supported in a kernel; write its work in the body of the gpu.launch")


def _is_local(e: Emitter, memref: SSAValue) -> bool:
    base = root(memref)
    assert e.launch
    return (
        base in e.launch.private
        if isinstance(base, BlockArgument)
        else ir.definer(base, Aliasing.ALLOCATION) is not None
    )


def _read(e: Emitter, op: Operation, memref: SSAValue, buffer: Buffer, indices: Sequence[Integer]) -> str:
    return buffer.at(indices) if _is_local(e, memref) else e.primitive(op, "load", buffer.address(indices))


def _write(e: Emitter, op: Operation, memref: SSAValue, buffer: Buffer, indices: Sequence[Integer], bits: str) -> str:
    if _is_local(e, memref):
        return f"{buffer.at(indices)} = {bits};"
    return f"{e.primitive(op, f'store<{storage(buffer.element)}>', buffer.address(indices), bits)};"


def store(e: Emitter, op: Operation, memref: SSAValue, indices: Sequence[Integer], lane: Lane) -> None:
    buffer = e.buffer(memref)
    e.line(_write(e, op, memref, buffer, indices, packing.stored(e, lane, buffer.element)))


def _pieces(e: Emitter, op: Operation, memref: SSAValue, count: int, default: int) -> Iterator[tuple[int, int]]:
    """The start and the length of each access to a row, which is as wide as the op's alignment allows."""
    size, buffer, at = ir.element_bytes(memref), e.buffer(memref), 0
    wide = count > 1 and buffer.strides[-1] == 1 and buffer.element != "i1" and not _is_local(e, memref)
    length = max(1, min(ir.integer(op, "alignment", default), _WIDEST) // size) if wide else 1
    length = 1 << length.bit_length() - 1
    while at < count:
        while length > count - at or 1 < length * size < 4:
            length //= 2
        yield at, max(1, length)
        at += max(1, length)


def _moved(e: Emitter, memref: SSAValue, indices: Sequence[Integer], step: int) -> tuple[Buffer, list[Integer]]:
    buffer = e.buffer(memref)
    if not step:
        return buffer, list(indices)
    start = e.let(f"{storage(buffer.element)} *", buffer.address(indices), "at")
    return Buffer(buffer.element, buffer.base, start, buffer.sizes[-1:], buffer.strides[-1:]), [step]


def _pack_type(element: str, length: int) -> str:
    type = storage(element)
    return f"gpu::Pack<{type}, {length}>" if type.bits >= 32 else f"gpu::Pack<uint32_t, {length * type.bits // 32}>"


def _load_row(e: Emitter, op: Operation, memref: SSAValue, indices: Sequence[SSAValue], alignment: int = 1) -> Lanes:
    shape, element, lanes = ir.shape(op.results[0]), element_name(memref), list[Lane]()
    for at, length in _pieces(e, op, memref, prod(shape), alignment):
        buffer, point = _moved(e, memref, e.integers(indices), at)
        if length == 1:
            lanes.append(packing.loaded(e, e.variable(storage(element), _read(e, op, memref, buffer, point)), element))
            continue
        type, bits = _pack_type(element, length), storage(element).bits
        name = e.variable(type, e.primitive(op, "load", f"({type} *)({buffer.address(point)})"))
        members = [f"{name}.at[{number}]" for number in range(length * min(bits, 32) // 32)]
        lanes += (
            packing.unpack(e, members, element) if bits < 32 else (Lane(e.let(storage(element), m)) for m in members)
        )
    return lanes_of(lanes, shape)


def _store_row(e: Emitter, op: Operation, indices: Sequence[SSAValue], alignment: int = 1) -> None:
    memref = op.operands[1]
    lanes, element = e.lanes(op.operands[0]).ravel(), element_name(memref)
    for at, length in _pieces(e, op, memref, len(lanes), alignment):
        buffer, point = _moved(e, memref, e.integers(indices), at)
        if length == 1:
            e.line(_write(e, op, memref, buffer, point, packing.stored(e, lanes[at], element)))
            continue
        type, part = _pack_type(element, length), lanes[at : at + length]
        members = packing.pack(e, part, element) if storage(element).bits < 32 else map(str, part)
        e.do(op, "store", f"({type} *)({buffer.address(point)})", f"{{{{{', '.join(members)}}}}}")


def _natural_alignment(op: Operation, value: SSAValue) -> int:
    """A vector.load or store comes from lower_to_gpu, which aligns it to its size. A user's has become a transfer."""
    if ir.rank(value) > 1:
        raise ir.error(op, f"{op.name} moves one row in a kernel, not {value.type}")
    size = prod(ir.shape(value)) * ir.element_bytes(value)
    return size & -size


@renders("memref.load", "vector.load")
def _load(e: Emitter, op: Operation) -> Lanes:
    return _load_row(e, op, op.operands[0], op.operands[1:], _natural_alignment(op, op.results[0]))


@renders("memref.store", "vector.store")
def _store(e: Emitter, op: Operation) -> None:
    _store_row(e, op, op.operands[2:], _natural_alignment(op, op.operands[0]))


def _is_row(view: views.Transfer) -> bool:
    return view.dims == (ir.rank(view.array) - 1,) and all(view.in_bounds) and view.mask is None


@renders("vector.transfer_read")
def _transfer_read(e: Emitter, op: Operation) -> Lanes:
    if _is_row(view := views.Transfer.of(op)):
        return _load_row(e, op, view.array, view.indices)
    assert view.padding is not None
    access, padding, lanes = Access(e, op), e.lanes(view.padding).item(), list[Lane]()
    math = Arithmetic(e, access.element, 1)
    for part in access.parts(scalar=True):
        value = math.load(_read(e, op, view.array, access.window, part.indices))
        value = f"{' && '.join(part.conditions)} ? {value} : {padding}" if part.conditions else value
        lanes.append(Lane(e.variable(math.type, value)) if part.count else padding)
    in_order = lanes_of(lanes, access.shape).transpose(np.argsort(access.axes).tolist())
    return np.broadcast_to(in_order, ir.shape(view.vector))


@renders("vector.transfer_write")
def _transfer_write(e: Emitter, op: Operation) -> None:
    if _is_row(view := views.Transfer.of(op)):
        _store_row(e, op, view.indices)
        return
    access = Access(e, op)
    lanes = e.lanes(view.vector).transpose(access.axes).ravel()
    for part in (part for part in access.parts(scalar=True) if part.count):
        bits = packing.stored(e, lanes[part.chunk.start], access.element)
        test = f"if ({' && '.join(part.conditions)}) " if part.conditions else ""
        e.line(test + _write(e, op, view.array, access.window, part.indices, bits))


@renders("memref.copy")
def _copy(e: Emitter, op: Operation) -> None:
    source, target = op.operands
    with ExitStack() as loops:
        indices = [e.name("i") for _ in e.buffer(source).sizes]
        for index, size in zip(indices, e.buffer(source).sizes, strict=True):
            loops.enter_context(e.block(f"for (int64_t {index} = 0; {index} < {size}; {index}++)"))
        e.line(_write(e, op, target, e.buffer(target), indices, _read(e, op, source, e.buffer(source), indices)))
