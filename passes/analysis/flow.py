"""How tensors flow through destination-passing ops: which older value each result is a new version of."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Aliasing, Trait
from gemmc.dialects.core.views import Loop

MATERIALIZE = "bufferization.materialize_in_destination"
ZEROED = "gemmc.zeroed"
"""Marks an allocation that is to hold zeros."""


def destinations(op: Operation) -> range:
    """The operand that each result starts from, for an op that updates tensors."""
    if ir.is_a(op, Trait.STRUCTURED):
        return range(len(op.operands) - len(op.results), len(op.operands))
    return range(1, 1 + len(op.results)) if ir.is_a(op, Aliasing.UPDATE) else range(0)


def previous(value: SSAValue) -> SSAValue | None:
    """The tensor that the result of an op is an updated version of."""
    if not isinstance(value, OpResult):
        return None
    op = value.op
    if positions := destinations(op):
        return op.operands[positions[value.index]]
    if op.name == "tensor.cast" and ir.is_array(op.operands[0]) and ir.is_array(value):
        return op.operands[0]
    if ir.is_a(op, Trait.COUNTED_LOOP):
        loop = Loop.of(op)
        return loop.inits[value.index] if updates_in_turn(loop, value.index) else None
    if op.name in ("scf.if", "vector.mask"):
        yielded = (ir.terminator(op, region).operands[value.index] for region in range(len(op.regions)))
        first, *others = (_entering(version, op) for version in yielded)
        return first if all(other is first for other in others) else None
    return None


def updates_in_turn(loop: Loop, number: int) -> bool:
    """Whether each iteration yields a new version of what it was given."""
    if loop.op.name == "scf.forall":
        return True
    version: SSAValue | None = ir.terminator(loop.op).operands[number]
    while version is not None and version is not loop.carried[number]:
        version = previous(version)
    return version is not None


def versions(value: SSAValue) -> Iterator[SSAValue]:
    """A tensor and each older version of it. All have one shape."""
    while True:
        yield value
        older = previous(value)
        if isinstance(value, BlockArgument) and (op := value.block.parent_op()) and ir.is_a(op, Trait.COUNTED_LOOP):
            loop = Loop.of(op)
            number = value.index - len(loop.steps)
            older = loop.inits[number] if number >= 0 and updates_in_turn(loop, number) else None
        if older is None:
            return
        value = older


def _entering(value: SSAValue, op: Operation) -> SSAValue | None:
    """The version of a tensor that came from outside the op."""
    version: SSAValue | None = value
    while version is not None and ir.defined_in(version, op):
        version = previous(version)
    return version


def is_undefined(tensor: SSAValue) -> bool:
    empty = ir.definer(ir.through(tensor, "tensor.extract_slice", "tensor.cast"), "tensor.empty")
    return empty is not None and ZEROED not in empty.attributes


def pass_on_zeroing(old: Operation, new: SSAValue) -> None:
    """The allocation that takes the place of a marked one is marked too."""
    if ZEROED in old.attributes and (allocation := ir.definer(new)):
        allocation.attributes[ZEROED] = old.attributes[ZEROED]


def home(value: SSAValue) -> Block:
    block = value.owner if isinstance(value.owner, Block) else value.owner.parent
    assert block is not None
    return block


def may_follow(late: Operation, early: Operation, block: Block | None) -> bool:
    """Whether one op may run after another, in one run of a block that holds both."""
    for step in (early, *ir.ancestors(early)):
        around = step.parent and step.parent.find_ancestor_op_in_block(late)
        if around and (step.is_before_in_block(around) or (around is step and ir.is_a(step, Trait.REPEATS))):
            return True
        if step.parent is block:
            break
    return False
