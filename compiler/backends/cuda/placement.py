"""Refuses an access to memory from the wrong side: the host cannot read a device's memory, nor a kernel the host's."""

from __future__ import annotations

from xdsl.ir import BlockArgument, Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Aliasing, Trait
from gemmc.dialects.gemmc import ON_DEVICE
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.effects import accesses, root, symbol

HOST, DEVICE = "host", "device"
_MOVE = f"move it with gpu.alloc and gpu.memcpy. Only in a function marked {ON_DEVICE} are arguments the device's"


def function_of(op: Operation) -> Operation:
    return next(outer for outer in ir.ancestors(op) if outer.name == "func.func")


def _side(function: Operation) -> str:
    return DEVICE if ir.has(function, ON_DEVICE) else HOST


def sides(memref: SSAValue, seen: frozenset[SSAValue] = frozenset()) -> set[str]:
    """Where the memory may lie."""
    base = root(memref)
    owner = base.block.parent_op() if isinstance(base, BlockArgument) else ir.definer(base)
    assert owner is not None
    if base in seen:
        return set()
    if owner.name in ("func.func", "func.call"):
        return {_side(owner if owner.regions else symbol(owner, "callee"))}
    if ir.is_a(owner, "gpu", "nvgpu") or gpu.is_shared(base):
        return {DEVICE}
    if ir.is_a(owner, Aliasing.GLOBAL, Aliasing.ALLOCATION, "bufferization.clone"):
        return {DEVICE if ir.is_a(owner, Aliasing.ALLOCATION) and gpu.launch_around(owner) else HOST}
    yields = (region.block.last_op for region in owner.regions if region.first_block)
    passed = (*owner.operands, *(value for last in yields if last for value in last.operands))
    return {side for value in passed if value.type == base.type for side in sides(value, seen | {base})}


def _require(op: Operation, memref: SSAValue, side: str) -> None:
    if ir.is_memref(memref) and sides(memref) == {HOST, DEVICE} - {side}:
        other = HOST if side == DEVICE else DEVICE
        raise ir.error(op, f"{op.name} needs {side} memory, but {memref.type} is the {other}'s; {_MOVE}")


def check(function: Operation) -> None:
    for op in ir.walk(function)[1:]:
        if not gpu.launch_around(op) and any(map(gpu.is_shared, op.operands)):
            raise ir.error(op, f"{op.name} uses shared memory on the host; move it into the gpu.launch")
        if op.regions:
            continue
        if gpu.launch_around(op):
            touched = [] if ir.is_a(op, Aliasing.VIEW, Trait.SIZE) else op.operands
            side = DEVICE
        elif op.name in ("func.return", "func.call"):
            touched, side = op.operands, _side(function if op.name == "func.return" else symbol(op, "callee"))
        elif op.name in ("gpu.dealloc", "nvgpu.tma.create.descriptor"):
            touched, side = op.operands, DEVICE
        elif op.name in ("memref.dealloc", "bufferization.clone"):
            touched, side = op.operands, HOST
        else:
            touched, side = [memref for memref, _ in accesses(op) if memref], HOST
        for memref in touched:
            _require(op, memref, side)
