"""Ops on memrefs, and those that go between memrefs and tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from operator import mul
from typing import Any

import numpy as np
from xdsl.ir import Operation

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.views import Slice
from gemmc.dialects.memref import transposed_dims
from gemmc.runtime.dtypes import Array
from gemmc.runtime.interpreter.affine import evaluator
from gemmc.runtime.interpreter.code import Code, Kernel, filler, instruction, kernel
from gemmc.runtime.interpreter.storage import (
    Fault,
    MemRef,
    MemRefType,
    allocate,
    check_box,
    check_indices,
    check_shape,
    readable,
    shape_text,
    writable,
)
from gemmc.runtime.interpreter.tensors import box_of, collapsed, expander, load


@kernel("memref.alloc", "memref.alloca")
def _alloc(op: Operation) -> Kernel:
    type, sizes = MemRefType(op.results[0]), filler(ir.shape(op.results[0]))
    return lambda *dynamic: type.allocate(sizes(dynamic), on_heap=op.name == "memref.alloc")


@kernel("memref.dealloc")
def _dealloc(op: Operation) -> Kernel:
    def run(memref: MemRef) -> None:
        if memref.buffer.freed or not memref.buffer.on_heap:
            reason = "is already freed" if memref.buffer.freed else "does not come from memref.alloc"
            raise Fault(f"frees a buffer of shape {shape_text(memref.shape)} that {reason}")
        memref.buffer.freed = True

    return run


@kernel("gemmc.assert_live")
def _assert_live(op: Operation) -> Kernel:
    return readable


def _store(value: Any, memref: MemRef, *indices: Any) -> None:
    check_indices(indices, (array := writable(memref)).shape)
    array[indices] = value


@kernel("memref.store")
def _plain_store(op: Operation) -> Kernel:
    return _store


@kernel("affine.load", "affine.store")
def _affine_access(op: Operation) -> Kernel:
    indices = evaluator(ir.affine_map(op)) if ir.has(op, "map") else tuple
    if op.name == "affine.load":
        return lambda memref, *values: load(memref, *indices(values))
    return lambda value, memref, *values: _store(value, memref, *indices(values))


@instruction("memref.prefetch")
def _prefetch(op: Operation, code: Code) -> None:
    """A hint, which may name any address."""


@kernel("memref.copy", "bufferization.materialize_in_destination")
def _copy(op: Operation) -> Kernel:
    def run(source: Any, target: Any) -> Any:
        check_shape(source.shape, target.shape, "a source")
        if isinstance(target, MemRef):
            writable(target)[...] = readable(source)
        return source

    return run


@kernel("bufferization.to_buffer", "bufferization.clone")
def _to_buffer(op: Operation) -> Kernel:
    on_heap = op.name == "bufferization.clone"

    def run(source: Any) -> MemRef:
        type = MemRefType.ranked(op.results[0], len(source.shape))
        return type.allocate(source.shape, on_heap, readable(source))

    return run


@kernel("bufferization.to_tensor")
def _to_tensor(op: Operation) -> Kernel:
    return lambda memref: readable(memref).copy()


@kernel("memref.rank")
def _rank(op: Operation) -> Kernel:
    return lambda memref: np.int64(len(memref.shape))


@kernel("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
def _cast(op: Operation) -> Kernel:
    if ir.is_unranked(op.results[0]):
        return lambda memref: memref
    type = MemRefType(op.results[0])
    return lambda memref: type.view(memref.buffer, memref.base, memref.offset, memref.shape, memref.strides)


@kernel("memref.subview")
def _subview(op: Operation) -> Kernel:
    type, box, kept = MemRefType(op.results[0]), box_of(op), Slice.of(op).kept

    def run(memref: MemRef, *dynamic: Any) -> MemRef:
        offsets, sizes, strides = box(dynamic)
        check_box(offsets, sizes, strides, memref.shape)
        offset = memref.offset + sum(map(mul, offsets, memref.strides))
        steps = [strides[dim] * memref.strides[dim] for dim in kept]
        return type.view(memref.buffer, memref.base, offset, [sizes[dim] for dim in kept], steps)

    return run


@kernel("memref.reinterpret_cast")
def _reinterpret(op: Operation) -> Kernel:
    type, box = MemRefType(op.results[0]), box_of(op)

    def run(memref: MemRef, *dynamic: Any) -> MemRef:
        (offset,), sizes, strides = box(dynamic)
        return type.view(memref.buffer, memref.base, offset, sizes, strides)

    return run


@kernel("memref.transpose")
def _transpose(op: Operation) -> Kernel:
    order = transposed_dims(op)

    def run(memref: MemRef) -> MemRef:
        return replace(memref, strides=[memref.strides[dim] for dim in order], array=memref.array.transpose(order))

    return run


@kernel("memref.extract_aligned_pointer_as_index")
def _address(op: Operation) -> Kernel:
    return lambda memref: np.int64(memref.buffer.bytes.ctypes.data + memref.base)


@kernel("memref.view")
def _view(op: Operation) -> Kernel:
    type, fill = MemRefType(op.results[0]), filler(ir.shape(op.results[0]))

    def run(memref: MemRef, shift: Any, *dynamic: Any) -> MemRef:
        sizes = fill(dynamic)
        result = type.view(memref.buffer, memref.base + int(shift), 0, sizes, views.row_major(sizes))
        check_box([int(shift)], [result.array.nbytes], [1], memref.shape)
        return result

    return run


@kernel("memref.extract_strided_metadata")
def _metadata(op: Operation) -> Kernel:
    type = MemRefType(op.results[0])

    def run(memref: MemRef) -> Sequence[Any]:
        if 0 <= memref.base <= memref.buffer.bytes.size - type.dtype.itemsize:
            base = type.view(memref.buffer, memref.base, 0, (), ())
        else:  # No element lies at the base of an empty buffer, or of an argument with an offset.
            base = replace(memref, offset=0, strides=(), array=allocate((), type.dtype))
        return base, *map(np.int64, (memref.offset, *memref.shape, *memref.strides))

    return run


@kernel("memref.collapse_shape")
def _collapse(op: Operation) -> Kernel:
    type, groups = MemRefType(op.results[0]), views.reassociation(op)

    def run(memref: MemRef) -> MemRef:
        array: Array = memref.array
        sizes, strides = array.shape, memref.strides
        moving = [[dim for dim in group if sizes[dim] > 1] or group[-1:] for group in groups]
        if array.size and any(strides[a] != strides[b] * sizes[b] for dims in moving for a, b in pairwise(dims)):
            raise Fault(f"cannot merge dimensions of {shape_text(sizes)} with strides {list(strides)}; copy them first")
        steps = [strides[dims[-1]] for dims in moving]
        return type.view(memref.buffer, memref.base, memref.offset, collapsed(sizes, groups), steps)

    return run


@kernel("memref.expand_shape")
def _expand(op: Operation) -> Kernel:
    type, expand, groups = MemRefType(op.results[0]), expander(op), views.reassociation(op)

    def run(memref: MemRef, *dynamic: Any) -> MemRef:
        sizes = expand(memref.shape, dynamic)
        pairs = zip(groups, memref.strides, strict=True)
        steps = [stride * step for group, stride in pairs for step in views.row_major([sizes[dim] for dim in group])]
        return type.view(memref.buffer, memref.base, memref.offset, sizes, steps or [1] * len(sizes))

    return run
