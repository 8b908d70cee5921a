"""Recognises a loop nest that walks over all of a tensor in tiles."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.views import Loop, Slice
from gemmc.passes.analysis.bounds import Range, at_most, equal
from gemmc.passes.analysis.boxes import is_dense, same_box
from gemmc.passes.analysis.index import Index, map_results


@dataclass(frozen=True)
class Cover:
    """Each element of the tensor is in exactly one tile, which is visited once for each iteration of `repeats`."""

    extracts: list[Operation]
    insert: Operation
    repeats: list[Range]

    @staticmethod
    def of(op: Operation, number: int) -> Cover | None:
        """The cover of the loop's carried tensor of that number, which inner loops may carry on."""
        ranges: list[Range] = []
        while True:
            ranges += Range.all(op)
            carried = Loop.of(op).carried[number]
            uses = [use for use in carried.uses if use.operation.name != "tensor.dim"]
            if len(uses) != 1 or not ir.is_a(inner := uses[0].operation, Trait.COUNTED_LOOP):
                break
            position = uses[0].index - Loop.of(inner).init_position(0)
            if not _is_yielded(inner.results[position], op, number):
                return None
            op, number = inner, position
        extracts = [use.operation for use in uses if use.operation.name == "tensor.extract_slice"]
        inserts = [use.operation for use in uses if ir.is_a(use.operation, Trait.INSERTS_SLICE) and use.index == 1]
        if len(inserts) != 1 or len(extracts) + 1 != len(uses):
            return None
        (insert,), tile = inserts, Slice.of(inserts[0])
        if insert.results and not _is_yielded(insert.results[0], op, number):
            return None
        if not is_dense(tile) or not all(same_box(tile, Slice.of(extract)) for extract in extracts):
            return None
        for offset, size, extent in zip(tile.offsets, tile.sizes, Index.sizes(carried), strict=True):
            walker = next((loop for loop in ranges if _walks(loop, Index.of(offset), size, extent)), None)
            if walker:
                ranges.remove(walker)
            elif not (equal(offset, 0) and equal(size, extent)):
                return None
        return Cover(extracts, insert, ranges)


def _is_yielded(value: SSAValue, loop: Operation, number: int) -> bool:
    return loop.name == "scf.for" and value.has_one_use() and ir.terminator(loop).operands[number] is value


def _walks(loop: Range, offset: Index, size: ir.Mixed, extent: Index) -> bool:
    """Whether the loop's tiles lie end to end from 0 to the extent."""
    scale = offset.terms.get(loop.variable, 0)
    if scale <= 0 or offset != Index.leaf(loop.variable) * scale or not equal(loop.lower, 0):
        return False
    step, left = Index.of(loop.step) * scale, extent - offset
    return at_most(extent, Index.of(loop.upper) * scale) and at_most(size, step) and _at_least_either(size, step, left)


def _at_least_either(size: ir.Mixed, first: Index, second: Index) -> bool:
    choices = [Index.of(size)]
    if isinstance(size, SSAValue) and (op := ir.definer(size, "affine.min")):
        choices = map_results(op, [Index.of(operand) for operand in op.operands])
    return all(at_most(first, choice) or at_most(second, choice) for choice in choices)
