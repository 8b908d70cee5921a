"""Lets ops update tensors in place without changing what any live value holds.

The invariant: a tensor whose array is writable is the only live value that can see its memory. So before an op that may
keep or overwrite an operand which is used again, the array is made read-only for good, and an op that finds its
destination read-only works on a copy.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import takewhile

from xdsl.ir import Block, Operation, Region, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Aliasing, Trait
from gemmc.runtime.dtypes import Array


def freeze(arrays: Iterable[Array]) -> None:
    for array in arrays:
        array.setflags(write=False)


def owned(array: Array) -> Array:
    """A tensor operand's contents, in memory that the op may overwrite."""
    return array if array.flags.writeable else array.copy()


def shared_operands(op: Operation, positions: Mapping[Operation, int]) -> list[SSAValue]:
    """The tensors to freeze before `op` runs. `positions` numbers the function's ops in textual order."""
    gives_no_array = ir.is_a(op, Aliasing.NONE) and not any(map(ir.is_array, op.results))
    if gives_no_array or op.name == "tensor.extract_slice":  # A slice of a writable tensor is a copy.
        return []
    return [value for value in op.operands if ir.is_tensor(value) and not _dies_at(value, op, positions)]


def _dies_at(value: SSAValue, op: Operation, positions: Mapping[Operation, int]) -> bool:
    if isinstance(value.owner, Block) and (parent := value.owner.parent_op()) and parent.name == "scf.forall":
        return False  # A shared output becomes the loop's result.
    branches = _regions_around(op, value)
    if list(op.operands).count(value) > 1 or any(not ir.is_a(parent, Trait.BRANCH) for parent in branches):
        return False
    return all(
        positions[user] <= positions[op]
        or ir.is_a(user, Trait.SIZE)
        or any(branches.get(parent, region) is not region for parent, region in _regions_around(user, value).items())
        for user in (use.operation for use in value.uses)
    )


def _regions_around(user: Operation, value: SSAValue) -> dict[Operation, Region | None]:
    """The ops that lie between a value's definition and its user, each with the region that holds the user."""
    home = value.owner if isinstance(value.owner, Block) else value.owner.parent
    nested = takewhile(lambda op: op.parent is not home, (user, *ir.ancestors(user)))
    return {parent: op.parent_region() for op, parent in zip(nested, ir.ancestors(user), strict=False)}
