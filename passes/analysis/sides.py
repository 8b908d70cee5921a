"""Whether a memref lies in the host's memory or in the device's."""

from __future__ import annotations

from xdsl.ir import BlockArgument, Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Aliasing
from gemmc.dialects.gemmc import ON_DEVICE
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.effects import root, symbol

HOST, DEVICE = "host", "device"


def function_of(op: Operation) -> Operation:
    return next(outer for outer in ir.ancestors(op) if outer.name == "func.func")


def side_of(function: Operation) -> str:
    return DEVICE if ir.has(function, ON_DEVICE) else HOST


def sides(memref: SSAValue, seen: frozenset[SSAValue] = frozenset()) -> set[str]:
    """Where the memory may lie."""
    base = root(memref)
    owner = base.block.parent_op() if isinstance(base, BlockArgument) else ir.definer(base)
    assert owner is not None
    if base in seen:
        return set()
    if owner.name in ("func.func", "func.call"):
        return {side_of(owner if owner.regions else symbol(owner, "callee"))}
    if ir.is_a(owner, "gpu", "nvgpu") or gpu.is_shared(base):
        return {DEVICE}
    if ir.is_a(owner, Aliasing.GLOBAL, Aliasing.ALLOCATION, "bufferization.clone"):
        return {DEVICE if ir.is_a(owner, Aliasing.ALLOCATION) and gpu.launch_around(owner) else HOST}
    yields = (region.block.last_op for region in owner.regions if region.first_block)
    passed = (*owner.operands, *(value for last in yields if last for value in last.operands))
    return {side for value in passed if value.type == base.type for side in sides(value, seen | {base})}
