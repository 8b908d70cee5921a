"""The verifier rules of gpu."""

from __future__ import annotations

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.classes import group
from gemmc.dialects.core.rules import ends_with, require, same_types
from gemmc.dialects.gpu.types import SHARED_BYTES, Launch, is_shared, launch_around


def on_host(op: Operation) -> None:
    require(op, not launch_around(op), "runs on the host; move it out of the gpu.launch")


def require_shared(op: Operation, tile: SSAValue) -> None:
    require(op, is_shared(tile), f"needs a memref in shared memory (memory space 3), not {tile.type}")


def verify_launch(op: Operation) -> None:
    view = Launch.of(op)
    require(op, len(view.cluster) in (0, 3), "needs three cluster sizes or none")
    same_types(op, "ids", [id.type for id in view.ids], [ir.INDEX] * (18 if view.cluster else 12))
    ends_with(op, "gpu.terminator", [])
    for buffer in (*view.workgroup, *view.private):
        plain = isinstance(buffer.type, MemRefType) and views.has_identity_layout(buffer)
        require(op, plain and ir.DYNAMIC not in ir.shape(buffer), f"needs a static memref, not {buffer.type}")
    for buffer in view.workgroup:
        require_shared(op, buffer)


def verify_terminator(op: Operation) -> None:
    require(op, (parent := op.parent_op()) is None or parent.name == "gpu.launch", "can only end a gpu.launch")


def verify_printf(op: Operation) -> None:
    for value in op.operands:
        scalar = value.type == ir.element(value) and (ir.is_float(value) or ir.is_integer(value))
        require(op, scalar, f"prints integers and floats, not {value.type}")


def verify_shuffle(op: Operation) -> None:
    same_types(op, "result", op.result_types[:1], op.operand_types[:1])


def verify_dynamic_shared_memory(op: Operation) -> None:
    same_types(op, "result", op.result_types, [SHARED_BYTES])


def verify_alloc(op: Operation) -> None:
    wanted = ir.shape(op.results[0]).count(ir.DYNAMIC)
    require(op, len(group(op, "sizes")) == wanted, f"needs {wanted} size(s) for {op.results[0].type}")
    require(op, not group(op, "symbols"), "takes no symbols; allocate it without a layout")


def verify_memcpy(op: Operation) -> None:
    dst, src = op.operands[-2:]
    fits = ir.element(dst) == ir.element(src) and ir.compatible(ir.shape(dst), ir.shape(src))
    require(op, fits, f"cannot copy {src.type} to {dst.type}")
