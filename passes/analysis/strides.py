"""Which way an array lies in memory, or will once a tensor has its buffer."""

from __future__ import annotations

from xdsl.ir import SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.views import Slice


def strides(array: SSAValue) -> list[int]:
    """In elements; DYNAMIC where unknown."""
    if op := ir.definer(array, "tensor.extract_slice"):
        view, whole = Slice.of(op), strides(op.operands[0])
        return [views.times(whole[dim], ir.static_part(view.strides)[dim]) for dim in view.kept]
    if (op := ir.definer(array, "tensor.cast", "bufferization.to_tensor")) and ir.is_array(op.operands[0]):
        return strides(op.operands[0])
    return views.layout(array)[0]


def unit_dim(array: SSAValue) -> int | None:
    """The dimension whose elements are adjacent."""
    steps = zip(strides(array), ir.shape(array), strict=True)
    return max((dim for dim, (stride, size) in enumerate(steps) if stride == 1 and size != 1), default=None)
