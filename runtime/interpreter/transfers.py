"""Vectors to and from memrefs and tensors: transfers, loads and stores, with masks and edges."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.views import Transfer
from gemmc.runtime.dtypes import Array
from gemmc.runtime.interpreter.code import Kernel, kernel
from gemmc.runtime.interpreter.ownership import owned
from gemmc.runtime.interpreter.reductions import aligned
from gemmc.runtime.interpreter.storage import Fault, out_of_bounds, readable, window, writable


class _Access:
    """A vector's footprint: a box with the array's rank, and size 1 where the vector does not run."""

    def __init__(self, vector: SSAValue, rank: int, dims: Sequence[int | None], in_bounds: Sequence[bool]) -> None:
        self.shape = ir.shape(vector)
        self.axes = [-1 - axis if dim is None else dim for axis, dim in enumerate(dims)]
        self.box = tuple(self.shape[dims.index(dim)] if dim in dims else 1 for dim in range(rank))
        self.clipped = [dim in dims and not in_bounds[dims.index(dim)] for dim in range(rank)]
        self.dims = sorted(dim for dim in dims if dim is not None)
        self.sizes = [self.box[dim] for dim in self.dims]

    def _locate(self, extents: Sequence[int], indices: Sequence[Any], mask: Any) -> tuple[Any, Any, Any]:
        """Where the box and the array meet, as a part of each, and which lanes of that part are on; None for all."""
        starts = list(map(int, indices))
        spans = list(zip(starts, self.box, extents, strict=True))
        if (mask is None or mask.all()) and all(0 <= start <= extent - size for start, size, extent in spans):
            return window([slice(start, start + size) for start, size, _ in spans]), ..., None
        active = np.ones(self.box, bool) if mask is None else np.reshape(mask, self.box)
        ends = [max(0, extent - start) for start, _, extent in spans]
        active = active[window(slice(end if clip else None) for end, clip in zip(ends, self.clipped, strict=True))]
        in_box = window(slice(max(0, -start), end) for start, end in zip(starts, ends, strict=True))
        if np.count_nonzero(active[in_box]) != np.count_nonzero(active):
            for lane in np.argwhere(active)[::-1].tolist():
                for dim, (start, _, extent) in enumerate(spans):
                    if not 0 <= start + lane[dim] < extent:
                        raise out_of_bounds(start + lane[dim], dim, extent)
        return window(slice(max(0, start), max(0, start + size)) for start, size, _ in spans), in_box, active[in_box]

    def read(self, array: Array, indices: Sequence[Any], padding: Any = None, mask: Any = None) -> Array:
        in_array, in_box, active = self._locate(array.shape, indices, mask)
        if active is None:
            box = array[in_array].copy()
        else:
            box = np.empty(self.box, array.dtype)
            box[...] = padding
            np.copyto(box[in_box], array[in_array], where=active)
        vector = box.reshape(self.sizes)
        return vector if self.axes == self.dims else np.broadcast_to(aligned(vector, self.dims, self.axes), self.shape)

    def write(self, array: Array, indices: Sequence[Any], vector: Any, mask: Any = None) -> Array:
        in_array, in_box, active = self._locate(array.shape, indices, mask)
        box = np.reshape(vector if self.axes == self.dims else aligned(vector, self.axes, self.dims), self.box)
        np.copyto(array[in_array], box[in_box], where=True if active is None else active)
        return array


@kernel("vector.transfer_read", "vector.transfer_write")
def _transfer(op: Operation) -> Kernel:
    view = Transfer.of(op)
    rank, target = ir.rank(view.array), owned if ir.is_tensor(view.array) else writable
    access = _Access(view.vector, rank, view.dims, view.in_bounds)
    if op.name == "vector.transfer_read":
        return lambda source, *rest: access.read(readable(source), rest[:rank], rest[rank], _both(rest[rank + 1 :]))
    return lambda vector, array, *rest: access.write(target(array), rest[:rank], vector, _both(rest[rank:]))


def _both(masks: Sequence[Any]) -> Any:
    """A transfer may have a mask of its own and one from a vector.mask."""
    return masks[0] & masks[-1] if masks else None


def _innermost(vector: SSAValue, memref: SSAValue) -> _Access:
    rank, axes = ir.rank(memref), ir.rank(vector)
    if axes > rank:
        raise Fault(f"cannot fit {vector.type} in {memref.type}")
    return _Access(vector, rank, range(rank - axes, rank), [True] * axes)


@kernel("vector.load", "vector.maskedload")
def _load(op: Operation) -> Kernel:
    access = _innermost(op.results[0], op.operands[0])
    if op.name == "vector.load":
        return lambda memref, *indices: access.read(readable(memref), indices)
    return lambda memref, *rest: access.read(readable(memref), rest[:-2], rest[-1], rest[-2])


@kernel("vector.store")
def _store(op: Operation) -> Kernel:
    access = _innermost(op.operands[0], op.operands[1])
    return lambda vector, memref, *indices: access.write(writable(memref), indices, vector)


@kernel("vector.maskedstore")
def _masked_store(op: Operation) -> Kernel:
    access = _innermost(op.operands[-1], op.operands[0])
    return lambda memref, *rest: access.write(writable(memref), rest[:-2], rest[-1], rest[-2])
