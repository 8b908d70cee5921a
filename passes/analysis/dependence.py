"""Whether the iterations of a loop on memrefs are independent.

They are if each has a band of its own in every memref that the loop writes, as row i is in `C[i, j] += ...`.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Aliasing, Bounds, Trait
from gemmc.dialects.core.views import Slice, Transfer
from gemmc.passes.analysis.bounds import at_most, equal
from gemmc.passes.analysis.boxes import spans
from gemmc.passes.analysis.effects import is_pure, may_alias, root
from gemmc.passes.analysis.index import Index, Number, Size, map_results
from gemmc.passes.analysis.overlap import repeats_elements

_Box = Sequence[tuple[Index, Index]]
"""An offset and a size for each dimension."""


def is_parallel(variable: SSAValue, step: Number, scope: Operation) -> bool:
    """Whether two iterations of the loops in `scope` meet in no written element if they differ in this variable."""
    touches = touched(scope)
    if touches is None:
        return False
    kinds = {
        (root(memref), writes, frozenset(_bands(op, memref, variable, step, scope))) for op, memref, writes in touches
    }
    pairs = product(kinds, kinds)
    return all(not writes or own & other or not may_alias(a, b) for (a, writes, own), (b, _, other) in pairs)


def touched(scope: Operation) -> list[tuple[Operation, SSAValue, bool]] | None:
    """Each op, memref and whether it is written, without the scope's own buffers. None if that is not known."""
    found = []
    for op in ir.walk(scope):
        for memref, writes in ir.record(op).effects(op):
            if op.name == "memref.dealloc":
                memref = op.operands[0]
            elif memref is None and ir.is_a(op, Aliasing.ALLOCATION, "cf.assert", "memref.prefetch"):
                continue
            if memref is None:
                return None
            if not (ir.definer(root(memref), Aliasing.ALLOCATION) and ir.defined_in(root(memref), scope)):
                found.append((op, memref, writes))
    return found


def conflict(first: Operation, second: Operation) -> bool:
    """Whether the order of two ops may matter to memory."""
    mine, theirs = touched(first), touched(second)
    if mine is None or theirs is None:
        return not (is_pure(first) or is_pure(second))
    return any((w or v) and may_alias(one, other) for _, one, w in mine for _, other, v in theirs)


def _bands(op: Operation, memref: SSAValue, variable: SSAValue, step: Number, scope: Operation) -> set[object]:
    """Each memref, dimension and offset of a band that moves with the variable alone, and holds the access."""
    base, boxes = _boxes(op, memref, scope)
    found: set[object] = set()
    for box in boxes if not ir.defined_in(base, scope) and not repeats_elements(base) else ():
        for dim, (offset, size) in enumerate(box):
            factor = offset.terms.get(variable, 0)
            rest = (
                leaf.array if isinstance(leaf, Size) else leaf
                for leaf in (offset - Index.leaf(variable) * factor).leaves()
            )
            if (
                factor
                and not any(ir.defined_in(value, scope) for value in rest)
                and at_most(size, Index.of(step) * abs(factor))
            ):
                found.add((base, dim, offset))
    return found


def _boxes(op: Operation, memref: SSAValue, scope: Operation) -> tuple[SSAValue, list[_Box]]:
    """The memref from outside the scope that the access is to, and boxes of it that each hold the access."""
    boxes = [box] if (box := _own_box(op, memref)) else []
    while ir.defined_in(memref, scope) and (view := ir.definer(memref, "memref.subview", "memref.cast")):
        memref = view.operands[0]
        if view.name == "memref.subview":
            part = Slice.of(view)
            if not all(equal(stride, 1) for stride in part.strides):
                return part.part, []
            whole = [(Index.of(offset), Index.of(size)) for offset, size in zip(part.offsets, part.sizes, strict=True)]
            boxes = [whole, *(_within(whole, dict(zip(part.kept, inner, strict=True))) for inner in boxes)]
    return memref, boxes


def _within(outer: _Box, inner: dict[int, tuple[Index, Index]]) -> _Box:
    return [(at + inner[dim][0], inner[dim][1]) if dim in inner else (at, size) for dim, (at, size) in enumerate(outer)]


def _own_box(op: Operation, memref: SSAValue) -> _Box | None:
    if ir.is_a(op, Trait.TRANSFER):
        view = Transfer.of(op)
        return [(Index.of(index), Index(span)) for index, span in zip(view.indices, spans(view), strict=True)]
    indices = [Index.of(value) for value in op.operands[op.operands.index(memref) + 1 :] if value.type == ir.INDEX]
    if ir.is_a(op, "affine.load", "affine.store"):
        return [(index, Index(1)) for index in map_results(op, indices)]
    return [(index, Index(1)) for index in indices] if ir.is_a(op, Bounds.ELEMENT) else None
