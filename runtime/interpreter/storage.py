"""Memory: allocation, constants, memrefs, and the checks on shapes and indices."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr
from xdsl.ir import Attribute

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.ir import DYNAMIC
from gemmc.runtime import dtypes
from gemmc.runtime.dtypes import Array
from gemmc.runtime.values import rounded

DType = np.dtype[Any]
_OVERLAP_WORK = 10_000


class Fault(Exception):
    """What went wrong in an op, worded to follow its name. The running block adds the name and the place."""


def dtype_of(typed: ir.Typed) -> DType:
    return dtypes.dtype(str(ir.element(typed)))


def shape_text(sizes: Sequence[int]) -> str:
    return "x".join("?" if size == DYNAMIC else str(size) for size in sizes) or "[]"


def check_shape(found: Sequence[int], wanted: Sequence[int], what: str = "a value") -> None:
    if found != wanted and not ir.compatible(found, wanted):
        raise Fault(f"has {what} of shape {shape_text(found)}, but needs {shape_text(wanted)}; make them equal")


def check_sizes(sizes: Sequence[int]) -> None:
    if min(sizes, default=0) < 0:
        raise Fault(f"has a negative size in {list(sizes)}")
    if prod(filter(None, sizes)) >> 59:
        raise Fault(f"has the shape {shape_text(sizes)}, which is too large; use smaller sizes")


def check_indices(indices: Sequence[Any], sizes: Sequence[int]) -> None:
    """An index is a scalar, or an array of them in the body of a structured op."""
    for dim, index in enumerate(indices):
        for extreme in (index.min(), index.max()) if type(index) is np.ndarray else (index,):
            if not 0 <= extreme < sizes[dim]:
                raise out_of_bounds(extreme, dim, sizes[dim])


def check_box(offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int], extents: Sequence[int]) -> None:
    for dim, (offset, size, stride, extent) in enumerate(zip(offsets, sizes, strides, extents, strict=True)):
        if size < 0:
            raise Fault(f"has the negative size {size} in dimension {dim}")
        for index in (offset, offset + (size - 1) * stride) if size else ():
            if not 0 <= index < extent:
                raise out_of_bounds(index, dim, extent)


def out_of_bounds(index: int, dim: int, size: int) -> Fault:
    return Fault(f"is out of bounds: it reaches index {index} of dimension {dim}, whose size is {size}")


@cache
def _poison(dtype: DType) -> Any:
    return np.array(0x5B5B5B5B5B5B5B5B if dtype.kind in "biu" else np.nan).astype(dtype)[()]


def allocate(sizes: Sequence[int], dtype: DType, value: Any = None) -> Array:
    """An array full of `value`, or else of one that stands out if a program reads it by mistake."""
    check_sizes(sizes)
    try:
        return np.full(sizes, _poison(dtype) if value is None else value, dtype)
    except MemoryError:
        count = prod(sizes) * dtype.itemsize
        raise Fault(
            f"needs {count} bytes for {shape_text(sizes)} elements, which is more memory than there is"
        ) from None


def constant(attribute: Attribute, type: Attribute) -> Any:
    """The scalar or the read-only array that an attribute holds."""
    dtype = dtype_of(type)
    if isinstance(attribute, FloatAttr):
        return rounded(np.float64(attribute.value.data), dtype)
    if isinstance(attribute, IntegerAttr):
        return np.uint64(attribute.value.data % 2**64).astype(dtype)
    if not isinstance(attribute, DenseIntOrFPElementsAttr):
        raise Fault(f"has no contents in {attribute}; write them as dense<...>")
    raw = np.frombuffer(attribute.data.data, np.uint8)
    flat = raw != 0 if dtype.kind == "b" else raw.view(dtype)
    return np.broadcast_to(flat.reshape(() if flat.size == 1 else ir.shape(type)), ir.shape(type))


def overlap(first: Array, second: Array) -> bool:
    """Whether two arrays may have an element in common."""
    return bool(np.may_share_memory(first, second, _OVERLAP_WORK))


def window(slices: Iterable[slice]) -> Any:
    """An index that gives a view, even of an array of rank 0."""
    return (*slices, ...)


def span(sizes: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """The lowest and one past the highest position of a strided box that starts at 0."""
    if 0 in sizes:
        return 0, 0
    reaches = [(size - 1) * stride for size, stride in zip(sizes, strides, strict=True)]
    return sum(reach for reach in reaches if reach < 0), sum(reach for reach in reaches if reach > 0) + 1


@dataclass(slots=True)
class Buffer:
    bytes: Array
    on_heap: bool = False
    freed: bool = False


@dataclass(slots=True)
class MemRef:
    """MLIR's descriptor. `base` is the byte of the buffer that `offset` counts elements from."""

    buffer: Buffer
    base: int
    offset: int
    strides: Sequence[int]
    array: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)


def readable(value: MemRef | Array) -> Array:
    """The elements of a memref, or any other value as it is."""
    if not isinstance(value, MemRef):
        return value
    if value.buffer.freed:
        raise Fault(f"uses a buffer of shape {shape_text(value.shape)} after its dealloc; free it later")
    return value.array


def writable(memref: MemRef) -> Array:
    if not (array := readable(memref)).flags.writeable:
        raise Fault(f"writes to a read-only buffer of shape {shape_text(array.shape)}; write to a copy")
    return array


class MemRefType:
    """Makes the descriptors of one type, and checks that they are what it states."""

    def __init__(self, typed: ir.Typed) -> None:
        self.type, self.dtype, self.sizes = ir.type_of(typed), dtype_of(typed), ir.shape(typed)
        self.strides, self.offset = views.layout(typed)
        self.identity = views.has_identity_layout(typed)

    @staticmethod
    def ranked(typed: ir.Typed, rank: int) -> MemRefType:
        """The type itself, or if it is unranked, the most general one of this rank."""
        unknown = [DYNAMIC] * rank
        return MemRefType(views.memref_type(unknown, typed, unknown, DYNAMIC) if ir.is_unranked(typed) else typed)

    def strides_for(self, sizes: Sequence[int], otherwise: Sequence[int]) -> list[int]:
        if self.identity:
            return views.row_major(sizes)
        return [other if own == DYNAMIC else own for own, other in zip(self.strides, otherwise, strict=True)]

    def view(self, buffer: Buffer, base: int, offset: int, sizes: Sequence[int], strides: Sequence[int]) -> MemRef:
        check_sizes(sizes)
        check_shape(sizes, self.sizes)
        stated, width = self.strides_for(sizes, strides), self.dtype.itemsize
        if 0 in sizes:
            return MemRef(buffer, base, offset, stated, np.empty(sizes, self.dtype))
        differs = any(size > 1 and a != b for size, a, b in zip(sizes, strides, stated, strict=True))
        if differs or self.offset not in (offset, DYNAMIC):
            raise Fault(f"gives strides {list(strides)} and offset {offset}, which do not fit {self.type}")
        low, high = (base + (offset + position) * width for position in span(sizes, strides))
        if low < 0 or high > buffer.bytes.size:
            raise Fault(f"is out of bounds: it views bytes {low} to {high} of a buffer of {buffer.bytes.size}")
        steps = [stride * width if size > 1 else 0 for size, stride in zip(sizes, strides, strict=True)]
        array: Array = np.ndarray(sizes, self.dtype, buffer.bytes, base + offset * width, steps)
        return MemRef(buffer, base, offset, stated, array)

    def allocate(self, sizes: Sequence[int], on_heap: bool = False, contents: Array | None = None) -> MemRef:
        check_sizes(sizes)
        strides = self.strides_for(sizes, views.row_major(sizes))
        low, high = span(sizes, strides)
        memref = self._over(allocate([high - low], self.dtype), on_heap, sizes, strides)
        if contents is not None:
            memref.array[...] = contents
        return memref

    def borrow(self, array: Array) -> MemRef:
        """A descriptor of the caller's own memory."""
        width = array.itemsize
        if any(size > 1 and stride % width for size, stride in zip(array.shape, array.strides, strict=True)):
            raise Fault(f"has an argument whose strides, {array.strides} bytes, are not whole elements; pass a copy")
        strides = [stride // width for stride in array.strides]
        low, high = span(array.shape, strides)
        lowest = np.flip(array[np.newaxis], tuple(dim + 1 for dim, stride in enumerate(strides) if stride < 0))
        flat = np.lib.stride_tricks.as_strided(lowest.view(f"u{width}"), [high - low], [width])
        return self._over(flat, False, array.shape, strides)

    def _over(self, flat: Array, on_heap: bool, sizes: Sequence[int], strides: Sequence[int]) -> MemRef:
        first = -span(sizes, strides)[0]
        offset = first if self.offset == DYNAMIC else self.offset
        buffer = Buffer(flat.view(np.uint8), on_heap)
        return self.view(buffer, (first - offset) * self.dtype.itemsize, offset, sizes, strides)
