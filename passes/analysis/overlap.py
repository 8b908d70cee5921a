"""Whether the iterations of a structured op on memrefs depend on each other through memory that its operands share."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.structured import Structured
from gemmc.dialects.core.views import Slice
from gemmc.passes.analysis.bounds import all_equal, at_most
from gemmc.passes.analysis.effects import accesses, may_alias
from gemmc.passes.analysis.index import Index

APART = "gemmc.apart"
"""On a structured op, a promise: whenever it runs, its outputs share no memory with anything else that it touches."""


def overlap(view: Structured) -> str | None:
    """What may share memory with an output, in words. The order of the op's iterations then decides its result."""
    if ir.has(view.op, APART):
        return None
    name, inputs = view.op.name, len(view.inputs)
    for number, output in enumerate(view.outputs, inputs):
        if not ir.is_memref(output):
            continue
        if repeats_elements(output):
            return f"the strides of operand {number} of {name} make its elements overlap"
        for other, operand in enumerate(view.operands[:number]):
            shares = ir.is_memref(operand) and may_overlap(operand, output)
            if shares and not (other < inputs and _is_in_place(view, other, number)):
                return f"operands {other} and {number} of {name} may overlap in memory"
        touched = (access.memref for op in view.body.ops for access in accesses(op))
        if any(memref and may_overlap(memref, output) for memref in touched):
            return f"the body of {name} accesses memory that may overlap operand {number}"
    return None


class _Part(NamedTuple):
    """The elements of a memref as a strided box of `whole`."""

    whole: SSAValue
    offsets: list[Index]
    strides: list[Index]
    sizes: list[Index]
    kept: list[int]
    """The dimensions of `whole` that the memref has."""

    @staticmethod
    def of(memref: SSAValue) -> _Part:
        if (op := ir.definer(memref, "memref.cast")) and ir.is_array(memref) and ir.is_array(op.operands[0]):
            return _Part.of(op.operands[0])
        if (op := ir.definer(memref, "memref.subview")) is None:
            rank = ir.rank(memref)
            return _Part(memref, [Index(0)] * rank, [Index(1)] * rank, Index.sizes(memref), list(range(rank)))
        box = Slice.of(op)
        part = _Part.of(box.whole)
        for dim, offset, stride, size in zip(part.kept, box.offsets, box.strides, box.sizes, strict=True):
            part.offsets[dim] += part.strides[dim] * Index.of(offset)
            part.strides[dim] *= Index.of(stride)
            part.sizes[dim] = Index.of(size)
        return part._replace(kept=[part.kept[dim] for dim in box.kept])

    def ends_before(self, other: _Part, dim: int) -> bool:
        forwards = at_most(0, self.strides[dim]) and at_most(0, other.strides[dim])
        last = self.offsets[dim] + (self.sizes[dim] - 1) * self.strides[dim]
        return forwards and at_most(last + 1, other.offsets[dim])


def may_overlap(first: SSAValue, second: SSAValue) -> bool:
    if not may_alias(first, second):
        return False
    left, right = _Part.of(first), _Part.of(second)
    if left.whole is not right.whole or repeats_elements(left.whole):
        return True
    return not any(left.ends_before(right, dim) or right.ends_before(left, dim) for dim in range(len(left.sizes)))


def _is_in_place(view: Structured, input: int, output: int) -> bool:
    """Whether each iteration reads from the input the element that it alone writes to the output."""
    if view.reductions or view.maps[input] != view.maps[output]:
        return False
    read, written = _Part.of(view.operands[input]), _Part.of(view.operands[output])
    same_box = all_equal([*read.offsets, *read.strides], [*written.offsets, *written.strides])
    return read.whole is written.whole and read.kept == written.kept and same_box


def repeats_elements(memref: SSAValue) -> bool:
    """Whether the strides in its type may give two indices one address."""
    dims = zip(views.layout(memref)[0], ir.shape(memref), strict=True)
    reach = 0
    for stride, size in sorted((abs(stride), size) for stride, size in dims if stride != ir.DYNAMIC and size != 1):
        if stride <= reach:
            return True
        reach += stride * (max(1, size) - 1)
    return False
