"""Refuses an access to memory from the wrong side: the host cannot read a device's memory, nor a kernel the host's."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Aliasing, Trait
from gemmc.dialects.gemmc import ON_DEVICE
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.effects import accesses, symbol
from gemmc.passes.analysis.sides import DEVICE, HOST, side_of, sides

_MOVE = f"move it with gpu.alloc and gpu.memcpy. Only in a function marked {ON_DEVICE} are arguments the device's"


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
            touched, side = op.operands, side_of(function if op.name == "func.return" else symbol(op, "callee"))
        elif op.name in ("gpu.dealloc", "nvgpu.tma.create.descriptor"):
            touched, side = op.operands, DEVICE
        elif op.name in ("memref.dealloc", "bufferization.clone"):
            touched, side = op.operands, HOST
        else:
            touched, side = [memref for memref, _ in accesses(op) if memref], HOST
        for memref in touched:
            _require(op, memref, side)
