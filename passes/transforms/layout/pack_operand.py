"""Packing: the vectors that a loop nest reads again and again are copied once into a buffer, in the order of use.

    for m: for n: for k:                   for k: for n: P[n, k] = B[k, n : n + 64]
        use(B[k, n : n + 64])       =>     for m: for n: for k:
                                               use(P[n, k])

The vector may be any pure function of reads, so a conversion is also paid for once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import i32
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import to_attribute
from gemmc.dialects.core.record import Trait
from gemmc.passes.analysis.bounds import Range
from gemmc.passes.analysis.effects import accesses, may_change
from gemmc.passes.annotations import PREFETCH_NEXT
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import erase_if_dead
from gemmc.passes.transforms.layout.pack_buffer import Column, filled_buffer, inputs_of, slot_of


def pack_operand(
    op: Operation,
    levels: int,
    order: Sequence[int] = (),
    words: bool = False,
    ahead: int = 0,
    piece: Sequence[int] = (),
) -> None:
    """Compute the op's vector in front of the `levels` loops around it.

    `order` lists its axes as they are to be stored. With `words`, the last of them is stored as 32-bit words.
    While the loops read one part of the buffer again and again, they fetch the part `ahead` bytes on.
    A column is copied by pieces that are transposed in registers, if `piece` gives their lanes and their trips.
    """
    loops = [parent for parent in ir.ancestors(op) if parent.regions][:levels]
    if len(op.results) != 1 or not ir.is_vector(vector := op.results[0]):
        raise ir.error(op, f"only a vector can be packed, and {op.name} gives none; vectorize first")
    if levels < 1 or sum(ir.is_a(loop, Trait.COUNTED_LOOP) for loop in loops) < levels:
        raise ir.error(
            op, f"{op.name} is not directly inside {levels} loops; give the number of loops to hoist it from"
        )
    order = order or range(ir.rank(vector))
    if sorted(order) != list(range(ir.rank(vector))):
        raise ir.error(op, f"the order {list(order)} is no permutation of the axes of {vector.type}")
    shape = [ir.shape(vector)[axis] for axis in order]
    if words and not (shape and ir.bits(vector) in (8, 16, 32) and shape[-1] * ir.bits(vector) % 32 == 0):
        raise ir.error(op, f"the rows of {ir.vector_type(shape, vector)} are not whole words of 32 bits; drop 'words'")
    outermost = loops[-1]
    ranges = [counter for loop in reversed(loops) for counter in Range.all(loop)]
    inputs = inputs_of(vector, outermost, ranges)
    ranges = [counter for counter in ranges if counter.variable in inputs]
    _require_unchanged(inputs, outermost)
    column = Column.of(op, ranges, order[-1], piece, words) if piece else None

    users, b = list(vector.uses), Build.after(op)
    stored = b.transpose(vector, order)
    if words:
        terms = 32 // ir.bits(vector)
        split = [*shape[:-2], prod(shape[-2:]) // terms, terms] if shape[-1] > terms else shape
        stored = b.value(
            "vector.bitcast", ir.vector_type([*split[:-1], 1], i32), b.reshape("shape_cast", stored, split)
        )
    packed = filled_buffer(outermost, ranges, stored, column, is_dense=ahead != 0)
    read = b.read(packed, slot_of(ranges, stored), ir.shape(stored))
    if ahead and (transfer := ir.definer(read)):
        transfer.attributes[PREFETCH_NEXT] = to_attribute([ahead])
    if words:
        read = b.reshape("shape_cast", b.value("vector.bitcast", ir.vector_type(split, vector), read), shape)
    read = b.transpose(read, sorted(range(len(order)), key=order.__getitem__))
    for use in users:
        use.operation.operands[use.index] = read
    erase_if_dead(ir.definer(stored) or op)


def _require_unchanged(inputs: set[SSAValue], loop: Operation) -> None:
    for op in filter(None, map(ir.definer, inputs)):
        for memref, writes in accesses(op):
            if writes or memref is None or may_change(loop, memref):
                raise ir.error(op, f"cannot pack what {op.name} gives, as the loop may change it")


@dataclass(frozen=True)
class PackOperandPass(Pass):
    """As a schedule step on a vector op: compute its values into a buffer in front of that many loops."""

    name = "gemmc-pack-operand"
    loops: int
    order: tuple[int, ...] = ()
    words: bool = False
    ahead: int = 0
    piece: tuple[int, ...] = ()

    def run(self, root: Operation) -> None:
        pack_operand(root, self.loops, self.order, self.words, self.ahead, self.piece)
