"""The memref ops that describe a buffer or make a view of it. They touch no element."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import Operation

from gemmc.compiler.backends.c.emitter import Emitter, Value, renders
from gemmc.compiler.backends.c.indices import byte_count, row_major
from gemmc.compiler.backends.c.types import element_name, storage
from gemmc.compiler.backends.c.values import Buffer, Integer, Lanes, add, multiply, product
from gemmc.dialects.core import ir, views
from gemmc.dialects.core.views import Slice
from gemmc.dialects.memref import transposed_dims


@renders("memref.dim")
def _dim(e: Emitter, op: Operation) -> Lanes:
    sizes, dim = e.buffer(op.operands[0]).sizes, e.integer(op.operands[1])
    if isinstance(dim, int) and 0 <= dim < len(sizes):
        return e.scalar(sizes[dim])
    e.fail_if(f"(uint64_t){dim} >= {len(sizes)}", op, f"{op.operands[0].type} has no such dimension")
    return e.scalar(f"({''.join(f'{dim} == {at} ? {size} : ' for at, size in enumerate(sizes))}0)")


@renders("memref.rank")
def _rank(e: Emitter, op: Operation) -> Lanes:
    return e.scalar(len(e.buffer(op.operands[0]).sizes))


def _moved(e: Emitter, buffer: Buffer, address: str, sizes: Sequence[Integer], strides: Sequence[Integer]) -> Buffer:
    pointer = address if address.isidentifier() else e.let(f"{storage(buffer.element)} *", address)
    return replace(buffer, pointer=pointer, sizes=sizes, strides=[e.index(stride, "stride") for stride in strides])


@renders("memref.subview")
def _subview(e: Emitter, op: Operation) -> Buffer:
    view = Slice.of(op)
    whole, sizes, steps, kept = e.buffer(view.whole), e.integers(view.sizes), e.integers(view.strides), view.kept
    strides = [multiply(whole.strides[dim], steps[dim]) for dim in kept]
    return _moved(e, whole, whole.address(e.integers(view.offsets)), [sizes[dim] for dim in kept], strides)


@renders("memref.reinterpret_cast")
def _reinterpret(e: Emitter, op: Operation) -> Buffer:
    view, whole = Slice.of(op), e.buffer(op.operands[0])
    offset = e.integer(view.offsets[0])
    address = f"{whole.base} + {offset}" if offset else whole.base
    return _moved(e, whole, address, e.integers(view.sizes), e.integers(view.strides))


@renders("memref.transpose")
def _transpose(e: Emitter, op: Operation) -> Buffer:
    whole, order = e.buffer(op.operands[0]), transposed_dims(op)
    return replace(whole, sizes=[whole.sizes[dim] for dim in order], strides=[whole.strides[dim] for dim in order])


@renders("memref.extract_aligned_pointer_as_index")
def _address(e: Emitter, op: Operation) -> Value:
    return e.scalar(f"(int64_t)(intptr_t){e.buffer(op.operands[0]).base}")


@renders("memref.extract_strided_metadata")
def _metadata(e: Emitter, op: Operation) -> list[Value]:
    whole = e.buffer(op.operands[0])
    numbers = (f"({whole.pointer} - {whole.base})", *whole.sizes, *whole.strides)
    return [replace(whole, pointer=whole.base, sizes=(), strides=()), *map(e.scalar, numbers)]


@renders("memref.view")
def _view(e: Emitter, op: Operation) -> Buffer:
    raw, shift, result = e.buffer(op.operands[0]), e.integer(op.operands[1]), op.results[0]
    element, sizes = element_name(result), e.integers(ir.merge(ir.shape(result), op.operands[2:]))
    room, length = raw.sizes[0], byte_count(element, sizes)
    outside = f"(uint64_t){shift} > (uint64_t){room} || (uint64_t){length} > (uint64_t){add(room, multiply(shift, -1))}"
    if not (
        isinstance(shift, int) and isinstance(room, int) and length.isdecimal() and 0 <= shift <= room - int(length)
    ):
        e.fail_if(outside, op, f"memref.view is out of bounds of {op.operands[0].type}")
    if (width := storage(element).bits // 8) > 1:
        misaligned = f"(uintptr_t)({raw.address([shift])}) % {width}"
        e.fail_if(misaligned, op, f"memref.view needs an address that is a multiple of {width}; change its shift")
    pointer = e.let(f"{storage(element)} *", f"(void *)({raw.address([shift])})")
    return Buffer(element, pointer, pointer, sizes, row_major(e, sizes), raw.serial)


@renders("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
def _cast(e: Emitter, op: Operation) -> Buffer:
    return cast(e, op, e.buffer(op.operands[0]))


def cast(e: Emitter, op: Operation, buffer: Buffer) -> Buffer:
    """The buffer with all that the type of the op's result states, which is checked."""
    result = op.results[0]
    if ir.is_unranked(result):
        return buffer
    if ir.rank(result) != len(buffer.sizes):
        raise ir.error(op, f"{op.name} gives {result.type}, but its operand has rank {len(buffer.sizes)}")
    stated_strides, offset = views.layout(result)
    sizes = _stated(ir.shape(result), buffer.sizes)
    strides = row_major(e, sizes) if views.has_identity_layout(result) else _stated(stated_strides, buffer.strides)
    wrong = [f"{old} != {new}" for old, new in zip(buffer.sizes, sizes, strict=True) if old != new]
    steps = zip(buffer.strides, strides, sizes, strict=True)
    misplaced = [f"({old} != {new} && {size} > 1)" for old, new, size in steps if old != new and size != 1]
    if offset != ir.DYNAMIC and (ir.is_unranked(op.operands[0]) or views.layout(op.operands[0])[1] != offset):
        misplaced.append(f"{buffer.pointer} - {buffer.base} != {offset}")
    if misplaced:  # An empty memref has any layout.
        filled = "".join(f"{size} > 0 && " for size in sizes)
        wrong.append(f"({filled}({' || '.join(misplaced)}))")
    if wrong:
        e.fail_if(" || ".join(wrong), op, f"{op.name} is given a memref that is no {result.type}")
    return replace(buffer, sizes=sizes, strides=strides)


def _stated(static: Sequence[int], actual: Sequence[Integer]) -> list[Integer]:
    return [found if number == ir.DYNAMIC else number for number, found in zip(static, actual, strict=True)]


@renders("memref.expand_shape")
def _expand(e: Emitter, op: Operation) -> Buffer:
    whole, sizes = e.buffer(op.operands[0]), e.integers(ir.merge(ir.ints(op, "static_output_shape"), op.operands[1:]))
    strides = [
        multiply(stride, step)
        for group, stride in zip(views.reassociation(op), whole.strides, strict=True)
        for step in row_major(e, [sizes[dim] for dim in group])
    ]
    return _moved(e, whole, whole.pointer, sizes, strides or [1] * len(sizes))


@renders("memref.collapse_shape")
def _collapse(e: Emitter, op: Operation) -> Buffer:
    whole, sizes, strides = e.buffer(op.operands[0]), list[Integer](), list[Integer]()
    filled = "".join(f"{size} > 0 && " for size in whole.sizes)
    for group in views.reassociation(op):
        dims = [dim for dim in group if whole.sizes[dim] != 1] or group
        sizes.append(e.index(product(*(whole.sizes[dim] for dim in dims))))
        stride = whole.strides[dims[0]]
        for dim in dims[1:]:  # The stride of a dimension of size 1 means nothing.
            size, inner = whole.sizes[dim], whole.strides[dim]
            dense = isinstance(size, int) or views.has_identity_layout(op.operands[0])
            stride = inner if dense else e.let("int64_t", f"{size} > 1 ? {inner} : {stride}", "stride")
        strides.append(stride)
        for dim, step in zip(dims, row_major(e, [whole.sizes[dim] for dim in dims]), strict=True):
            if (wanted := multiply(step, strides[-1])) != whole.strides[dim]:
                gaps = f"{filled}{whole.sizes[dim]} > 1 && {whole.strides[dim]} != {wanted}"
                e.fail_if(gaps, op, "memref.collapse_shape cannot merge dimensions that are not contiguous")
    return replace(whole, sizes=sizes, strides=strides)
