"""Ops on tensors, linalg.pack and unpack among them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import Operation

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.views import Layout, Slice
from gemmc.runtime.dtypes import Array
from gemmc.runtime.interpreter.code import Code, Frame, Instruction, Kernel, filler, instruction, kernel
from gemmc.runtime.interpreter.control import points
from gemmc.runtime.interpreter.ownership import owned
from gemmc.runtime.interpreter.storage import (
    Fault,
    allocate,
    check_box,
    check_indices,
    check_shape,
    check_sizes,
    dtype_of,
    readable,
    shape_text,
    window,
)


def _checked(op: Operation, compute: Kernel) -> Kernel:
    """Also checks the result against the sizes that its type states."""
    if ir.is_unranked(op.results[0]):
        return compute
    sizes = ir.shape(op.results[0])

    def run(*values: Any) -> Any:
        check_shape((result := compute(*values)).shape, sizes)
        return result

    return run


@kernel("tensor.cast")
def _cast(op: Operation) -> Kernel:
    return _checked(op, lambda tensor: tensor)


@kernel("tensor.empty", "bufferization.alloc_tensor")
def _empty(op: Operation) -> Kernel:
    if op.name == "bufferization.alloc_tensor" and ir.segments(op)[1]:
        return lambda original, *hint: original
    sizes, dtype = filler(ir.shape(op.results[0])), dtype_of(op.results[0])
    return lambda *dynamic: allocate(sizes(dynamic), dtype)


@kernel("tensor.splat")
def _splat(op: Operation) -> Kernel:
    sizes = filler(ir.shape(op.results[0]))
    return lambda value, *dynamic: allocate(sizes(dynamic), value.dtype, value)


@kernel("tensor.from_elements", "vector.from_elements")
def _from_elements(op: Operation) -> Kernel:
    sizes, dtype = ir.shape(op.results[0]), dtype_of(op.results[0])
    return lambda *elements: _reshaped(np.array(elements, dtype), sizes)


@kernel("tensor.dim", "memref.dim")
def _dim(op: Operation) -> Kernel:
    def run(value: Any, dim: Any) -> Any:
        if not 0 <= dim < len(value.shape):
            raise Fault(f"asks for dimension {dim} of a value of rank {len(value.shape)}")
        return np.int64(value.shape[dim])

    return run


def load(source: Any, *indices: Any) -> Any:
    check_indices(indices, (array := readable(source)).shape)
    return array[indices]


@kernel("tensor.extract", "memref.load")
def _extract(op: Operation) -> Kernel:
    return load


@kernel("tensor.insert")
def _insert(op: Operation) -> Kernel:
    def run(value: Any, tensor: Array, *indices: Any) -> Array:
        check_indices(indices, tensor.shape)
        (result := owned(tensor))[indices] = value
        return result

    return run


def box_of(op: Operation) -> Callable[[Sequence[Any]], tuple[list[int], list[int], list[int]]]:
    """The offsets, sizes and strides of a slice or a reinterpret_cast, from the values of the dynamic ones."""
    view = Slice.of(op)
    fill, start, end = filler((*view.offsets, *view.sizes, *view.strides)), len(view.offsets), len(view.sizes)

    def box(dynamic: Sequence[Any]) -> tuple[list[int], list[int], list[int]]:
        numbers = fill(dynamic)
        return numbers[:start], numbers[start : start + end], numbers[start + end :]

    return box


def _slicer(op: Operation) -> Callable[[Array, Sequence[Any]], Array]:
    box, kept = box_of(op), Slice.of(op).kept

    def part(whole: Array, dynamic: Sequence[Any]) -> Array:
        offsets, sizes, strides = box(dynamic)
        check_box(offsets, sizes, strides, whole.shape)
        array: Array = whole[window(map(_span, offsets, sizes, strides))]
        if 0 in strides and list(array.shape) != sizes:
            check_sizes(sizes)
            array = np.broadcast_to(array, sizes)
        return array if len(kept) == len(sizes) else array.reshape([sizes[dim] for dim in kept])

    return part


def _span(offset: int, size: int, stride: int) -> slice:
    if size <= 1 or not stride:
        return slice(offset, offset + min(size, 1))
    end = offset + size * stride
    return slice(offset, end if end >= 0 else None, stride)


@kernel("tensor.extract_slice")
def _extract_slice(op: Operation) -> Kernel:
    part = _slicer(op)
    return lambda whole, *dynamic: part(whole, dynamic).copy() if whole.flags.writeable else part(whole, dynamic)


@kernel("tensor.insert_slice")
def _insert_slice(op: Operation) -> Kernel:
    part = _slicer(op)

    def run(source: Array, whole: Array, *dynamic: Any) -> Array:
        target = part(result := owned(whole), dynamic)
        check_shape(source.shape, target.shape, "a source")
        if not target.flags.writeable:
            raise Fault("has a stride of 0, so it would write an element twice")
        target[...] = source
        return result

    return run


@instruction("tensor.parallel_insert_slice")
def _parallel_insert_slice(op: Operation, code: Code) -> Instruction:
    insert, read, shared = _insert_slice(op), code.reader(op.operands), code.slot(op.operands[1])

    def run(frame: Frame) -> None:
        frame[shared] = insert(*read(frame))

    return run


def _reshaped(tensor: Array, sizes: Sequence[int]) -> Array:
    check_sizes(sizes)
    if prod(sizes) != tensor.size:
        raise Fault(f"cannot turn the shape {shape_text(tensor.shape)} into {shape_text(sizes)}")
    return tensor.reshape(sizes)


def collapsed(sizes: Sequence[int], groups: Sequence[Sequence[int]]) -> list[int]:
    return [prod(sizes[dim] for dim in group) for group in groups]


def expander(op: Operation) -> Callable[[Sequence[int], Sequence[Any]], list[int]]:
    """The sizes that an expand_shape gives, from those of its source and the values of the dynamic ones."""
    fill, groups = filler(ir.ints(op, "static_output_shape")), views.reassociation(op)

    def expand(narrow: Sequence[int], dynamic: Sequence[Any]) -> list[int]:
        check_sizes(sizes := fill(dynamic))
        if collapsed(sizes, groups) != list(narrow):
            raise Fault(f"cannot split the shape {shape_text(narrow)} into {shape_text(sizes)}")
        return sizes

    return expand


@kernel("tensor.collapse_shape")
def _collapse(op: Operation) -> Kernel:
    groups = views.reassociation(op)
    return lambda tensor: _reshaped(tensor, collapsed(tensor.shape, groups))


@kernel("tensor.expand_shape")
def _expand(op: Operation) -> Kernel:
    expand = expander(op)
    return _checked(op, lambda tensor, *dynamic: _reshaped(tensor, expand(tensor.shape, dynamic)))


@kernel("tensor.reshape")
def _reshape(op: Operation) -> Kernel:
    return _checked(op, lambda tensor, sizes: _reshaped(tensor, sizes.tolist()))


@kernel("tensor.concat")
def _concat(op: Operation) -> Kernel:
    dim = ir.integer(op, "dim")

    def run(*tensors: Array) -> Array:
        wanted = [ir.DYNAMIC if axis == dim else size for axis, size in enumerate(tensors[0].shape)]
        for tensor in tensors:
            check_shape(tensor.shape, wanted, "an operand")
        return np.concatenate(tensors, dim)

    return _checked(op, run)


def _padded(tensor: Array, low: Sequence[int], high: Sequence[int], value: Any) -> Array:
    if min((*low, *high), default=0) < 0:
        raise Fault(f"has a negative width in low {list(low)} or high {list(high)}")
    result = allocate(list(map(sum, zip(low, tensor.shape, high, strict=True))), tensor.dtype, value)
    result[tuple(slice(start, start + size) for start, size in zip(low, tensor.shape, strict=True))] = tensor
    return result


@instruction("tensor.pad")
def _pad(op: Operation, code: Code) -> Instruction:
    low, high = views.padding_widths(op)
    fill, read, body = filler((*low, *high)), code.reader(op.operands), code.block(ir.body(op))
    varies, write = any(map(ir.users, ir.body(op).args)), code.writer(op.results)

    def run(frame: Frame) -> None:
        tensor, *dynamic = read(frame)
        widths, rank = fill(dynamic), tensor.ndim
        value = None if varies or not any(widths) else body(frame, [None] * rank)[0]
        result = _padded(tensor, widths[:rank], widths[rank:], value)
        check_shape(result.shape, ir.shape(op.results[0]))
        for point in points([range(size) for size in result.shape]) if varies else ():
            if any(not 0 <= at - start < size for at, start, size in zip(point, widths, tensor.shape, strict=False)):
                result[point] = body(frame, point)[0]
        write(frame, [result])

    return run


@kernel("linalg.pack", "linalg.unpack")
def _relayout(op: Operation) -> Kernel:
    layout = Layout.of(op)
    fill, dims = filler(layout.tiles), range(ir.rank(layout.plain))
    # The plain tensor is seen with two axes for each dimension: which tile, and where in it.
    axes = [*(2 * dim for dim in layout.order), *(2 * dim + 1 for dim in layout.dims)]
    axes += [2 * dim + 1 for dim in dims if dim not in layout.dims]

    def run(source: Array, target: Array, *rest: Any) -> Array:
        plain, packed = (source, target) if op.name == "linalg.pack" else (target, source)
        inner = fill(rest if layout.padding is None else rest[1:])
        if min(inner, default=1) <= 0:
            raise Fault(f"needs positive tile sizes, not {inner}")
        tiles = [inner[layout.dims.index(dim)] if dim in layout.dims else 1 for dim in dims]
        split = [number for size, tile in zip(plain.shape, tiles, strict=True) for number in (-(-size // tile), tile)]
        check_shape(packed.shape, [split[axis] for axis in axes[: packed.ndim]], "a packed tensor")
        missing = [-size % tile for size, tile in zip(plain.shape, tiles, strict=True)]
        if op.name == "linalg.unpack":
            whole = packed.reshape([split[axis] for axis in axes]).transpose(np.argsort(axes).tolist())
            whole = whole.reshape([size + more for size, more in zip(plain.shape, missing, strict=True)])
            return np.array(whole[window(map(slice, plain.shape))])
        if any(missing):
            if layout.padding is None:
                raise Fault(f"needs a padding_value, as tiles of {inner} do not divide {shape_text(plain.shape)}")
            plain = _padded(plain, [0] * plain.ndim, missing, rest[0])
        return plain.reshape(split).transpose(axes).reshape(packed.shape).copy()

    return run
