"""The little that upstream cannot say, printed in generic form. docs/gpu.md and docs/passes.md describe these ops."""

from __future__ import annotations

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import Operation

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.classes import FLAG, I1, I64, Optional
from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import ACTS, PURE, Aliasing, Trait, acts_on
from gemmc.dialects.core.rules import require, same_types, within
from gemmc.dialects.gpu.rules import on_host, require_shared
from gemmc.dialects.gpu.types import is_shared
from gemmc.dialects.nvgpu import rules
from gemmc.dialects.nvgpu.types import NVGPU_KINDS, SWIZZLES

ON_DEVICE = "gemmc.on_device"
"""Marks a function whose memref arguments and results are device memory."""
UNROLL = "gemmc.unroll"
"""Marks a loop in a kernel that is to be unrolled whole, so that the local arrays that it indexes stay in registers."""
OFFSETS = ("a_leading", "a_stride", "b_leading", "b_stride")


def _wgmma(op: Operation) -> None:
    sums, a, b = op.operands[:3]
    local = ir.definer(sums, "memref.alloca") and not is_shared(sums)
    require(op, local and ir.rank(sums) == 1 and ir.shape(sums)[0] > 0, "adds into a static 1-D memref.alloca")
    require_shared(op, a)
    require_shared(op, b)
    same_types(op, "elements", [ir.element(b)], [ir.element(a)])
    rules.wgmma_shape(op, ir.element(a), sums, 2 * ir.shape(sums)[0])
    transposes = ir.flag(op, "transpose_a") or ir.flag(op, "transpose_b")
    require(op, ir.bits(a) == 16 or not transposes, "can transpose only 16-bit elements")
    require(op, ir.integer(op, "swizzle") in SWIZZLES.values(), "needs a swizzle of 0, 32, 64 or 128 bytes")
    for key in OFFSETS:
        within(key, range(0, 1 << 18, 16))(op)


def _swizzled(op: Operation) -> None:
    (panels,), (matrix,) = op.operands, op.results
    require_shared(op, panels)
    require(op, ir.rank(panels) == 3 and ir.DYNAMIC not in ir.shape(panels), f"needs static panels, not {panels.type}")
    count, rows, width = ir.shape(panels)
    require(op, width * ir.element_bytes(panels) == 128 and rows % 8 == 0, "needs rows of 128 bytes, in eights")
    same_types(op, "matrix", [matrix.type], [views.memref_type([rows, count * width], panels)])


_ON_HOPPER = ACTS.but(Trait.NEEDS_HOPPER)
_LAYOUT = {
    **dict.fromkeys((*OFFSETS, "swizzle"), I64),
    **dict.fromkeys(("transpose_a", "transpose_b"), Optional(UnitAttr | I1)),
}

DIALECT = Declarations("gemmc", kinds=NVGPU_KINDS)
DIALECT.declare("assert_live", ACTS, signature="memref:any_memref", properties={"msg": StringAttr})
DIALECT.declare("multiprocessors", ACTS.but(Trait.COUNT), on_host, signature="-> count:index")
DIALECT.declare("follow", _ON_HOPPER)
DIALECT.declare(
    "wgmma",
    _ON_HOPPER.but(effects=acts_on(0)),
    _wgmma,
    signature="sums:memref a:memref b:memref accumulate:i1?",
    properties=_LAYOUT,
)
DIALECT.declare("mbarrier_arrive_remote", _ON_HOPPER, signature="barriers:barriers id:index rank:index")
DIALECT.declare("swizzled", PURE.but(aliasing=Aliasing.VIEW), _swizzled, signature="panels:memref -> matrix:memref")
DIALECT.declare(
    "stmatrix",
    _ON_HOPPER,
    rules.verify_matrices,
    signature="fragments:vector tile:memref indices:index*",
    properties={"transpose": FLAG},
)
