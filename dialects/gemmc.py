"""The little that upstream cannot say, printed in generic form. docs/gpu.md and docs/passes.md describe these ops."""

from __future__ import annotations

from typing import Any

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import Operation

from gemmc.dialects.core.tabled import FLAG, I1, I64, Optional, define
from gemmc.dialects.nvgpu import NVGPU_KINDS

ON_DEVICE = "gemmc.on_device"
"""Marks a function whose memref arguments and results are device memory."""
UNROLL = "gemmc.unroll"
"""Marks a loop in a kernel that is to be unrolled whole, so that the local arrays that it indexes stay in registers."""
OFFSETS = ("a_leading", "a_stride", "b_leading", "b_stride")


def _op(name: str, signature: str, **properties: Any) -> type[Operation]:
    return define(f"gemmc.{name}", signature, None, NVGPU_KINDS, **properties)


OPS = [
    _op(
        "wgmma",
        "sums:memref a:memref b:memref accumulate:i1?",
        **dict.fromkeys((*OFFSETS, "swizzle"), I64),
        **dict.fromkeys(("transpose_a", "transpose_b"), Optional(UnitAttr | I1)),
    ),
    _op("mbarrier_arrive_remote", "barriers:barriers id:index rank:index"),
    _op("stmatrix", "fragments:vector tile:memref indices:index*", transpose=FLAG),
    _op("tma_prefetch", "map:map coordinates:index*"),
    _op("follow", ""),
    _op("assert_live", "memref:any", msg=StringAttr),
    _op("multiprocessors", "-> count:index"),
]
