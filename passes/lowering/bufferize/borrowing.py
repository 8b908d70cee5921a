"""Decides whether a tensor may stay in the memref that `bufferization.to_tensor` made it from.

The tensor holds what the memref held at that moment. `restrict` and `writable` promise that sharing memory cannot be
noticed. A promise that the program may break is dropped, which costs a copy.
"""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Aliasing, Trait
from gemmc.passes.analysis.effects import accesses, may_alias
from gemmc.passes.analysis.flow import MATERIALIZE, may_follow


def drop_broken_promises(function: Operation) -> None:
    for op in ir.walk(function, "bufferization.to_tensor"):
        if not ir.flag(op, "restrict"):
            continue
        memref, block = op.operands[0], op.parent
        touching = [(other, writes) for other in ir.walk(function)[1:] for writes in _touches(other, memref)]
        later = [(other, writes) for other, writes in touching if other is not op and may_follow(other, op, block)]
        users = _users(op.results[0]) if later else set()
        if any(writes and may_follow(user, other, block) for other, writes in later for user in users):
            del op.properties["restrict"]
        first = later[0][0] if later else None
        is_overwritten = first and first.name == MATERIALIZE and first.operands[1] is memref and first.parent is block
        if not is_overwritten:
            op.properties.pop("writable", None)


def _touches(op: Operation, memref: SSAValue) -> list[bool]:
    """For each operand of the op itself that may share the memory, whether it may be written."""
    if op.regions and not ir.is_a(op, Trait.STRUCTURED):
        return []
    if op.name == "bufferization.to_tensor":
        return [False] if may_alias(op.operands[0], memref) else []
    if op.name == "func.call" and not ir.definer(memref, Aliasing.ALLOCATION):  # It may reach a global.
        return [True]
    touched = [(value, writes) for one, writes in accesses(op) for value in ([one] if one else op.operands)]
    return [writes for value, writes in touched if ir.is_memref(value) and may_alias(value, memref)]


def _users(tensor: SSAValue) -> set[Operation]:
    """The ops that use the tensor, or one that may share its buffer."""
    users: set[Operation] = set()
    pending = [tensor]
    while pending:
        for user in set(ir.users(pending.pop())) - users:
            users.add(user)
            parent = user.parent_op()
            owner = parent if parent and user.next_op is None else user  # A terminator's values leave by its parent.
            arguments = [value for region in owner.regions for block in region.blocks for value in block.args]
            pending += filter(ir.is_tensor, (*owner.results, *arguments) if owner.name != "func.func" else ())
    return users
