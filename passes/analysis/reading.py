"""Whether anything depends on what a tensor holds."""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue, Use

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Aliasing, Bounds, Trait
from gemmc.dialects.core.structured import Structured, projected_dims
from gemmc.dialects.core.views import Loop, Slice, Transfer
from gemmc.passes.analysis.boxes import is_whole, overwrites
from gemmc.passes.analysis.cover import Cover


def is_read(tensor: SSAValue) -> bool:
    return any(map(reads, tensor.uses))


def reads(use: Use[SSAValue]) -> bool:
    pending = [use]
    while pending:
        use = pending.pop()
        parts = _passed_on(use)
        if parts is None and not _ignores(use):
            return True
        pending += (later for part in parts or () for later in part.uses)
    return False


def _passed_on(use: Use[SSAValue]) -> list[SSAValue] | None:
    """For a use that does no more than make views of the tensor, or replace all its tiles: the views or the tiles."""
    op = use.operation
    if ir.is_a(op, Aliasing.VIEW):
        return [op.results[0]]
    if ir.is_a(op, Trait.COUNTED_LOOP):
        cover = Cover.of(op, use.index - Loop.of(op).init_position(0))
        if cover and all(repeat.always_runs for repeat in cover.repeats):
            return [extract.results[0] for extract in cover.extracts]
    return None


def _ignores(use: Use[SSAValue]) -> bool:
    """Whether the op needs only the tensor's shape."""
    op = use.operation
    if ir.is_a(op, Trait.STRUCTURED):
        return not Structured.of(op).reads(use.index)
    if use.index == 1 and op.name == "vector.transfer_write":
        return overwrites(Transfer.of(op))
    if use.index == 1 and op.name == "tensor.insert_slice":
        return is_whole(Slice.of(op))
    return op.name == "tensor.dim" or (use.index == 1 and ir.is_a(op, Bounds.COPY, Bounds.PACKING))


def is_overwritten_first(memref: SSAValue, op: Operation | None) -> bool:
    """Whether, from this op of a block on, all of the memref is written before any of it is read."""
    users = set(ir.users(memref))
    while op and (op.name == "memref.dim" or not any(map(op.is_ancestor, users))):
        op = op.next_op
    if op is None or list(op.operands).count(memref) != 1:
        return op is None
    if not ir.is_a(op, Trait.STRUCTURED):
        return op.name == "memref.copy" and op.operands[1] is memref
    view, at = Structured.of(op), op.operands.index(memref)
    return memref in view.outputs and not view.reads(at) and len(projected_dims(view.maps[at]) or ()) == len(view.loops)
