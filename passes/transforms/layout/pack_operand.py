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
from gemmc.dialects.core.views import Slice, Transfer
from gemmc.passes.analysis.bounds import Range, highest
from gemmc.passes.analysis.effects import accesses, may_change
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.strides import unit_dim
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import Mapping, erase_if_dead, free_values

PREFETCH_NEXT = "gemmc.prefetch_next"
"""On a vector.transfer_read that loops repeat: also fetch what lies so many bytes on, a share in each repetition."""


def pack_operand(op: Operation, levels: int, order: Sequence[int] = (), words: bool = False, ahead: int = 0) -> None:
    """Compute the op's vector in front of the `levels` loops around it.

    `order` lists its axes as they are to be stored. With `words`, the last of them is stored as 32-bit words.
    While the loops read one part of the buffer again and again, they fetch the part `ahead` bytes on.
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
    inputs = _inputs(vector, outermost, ranges)
    ranges = [counter for counter in ranges if counter.variable in inputs]
    _require_unchanged(inputs, outermost)

    users, b = list(vector.uses), Build.after(op)
    stored = b.transpose(vector, order)
    if words:
        terms = 32 // ir.bits(vector)
        split = [*shape[:-2], prod(shape[-2:]) // terms, terms] if shape[-1] > terms else shape
        stored = b.value(
            "vector.bitcast", ir.vector_type([*split[:-1], 1], i32), b.reshape("shape_cast", stored, split)
        )
    outer = Build.before(outermost)
    packed = outer.empty([*(_most_trips(outer, loop, outermost, ranges) for loop in ranges), *ir.shape(stored)], stored)
    packed.name_hint = "packed"
    packed = _fill(outer, _in_memory_order(ranges, inputs, outermost), ranges, stored, packed, outermost, {})
    read = b.read(packed, _slot(ranges, stored), ir.shape(stored))
    if ahead and (transfer := ir.definer(read)):
        transfer.attributes[PREFETCH_NEXT] = to_attribute([ahead])
    if words:
        read = b.reshape("shape_cast", b.value("vector.bitcast", ir.vector_type(split, vector), read), shape)
    read = b.transpose(read, sorted(range(len(order)), key=order.__getitem__))
    for use in users:
        use.operation.operands[use.index] = read
    erase_if_dead(ir.definer(stored) or op)


def _inputs(value: ir.Mixed, loop: Operation, ranges: Sequence[Range]) -> set[SSAValue]:
    """The values within the loop that `value` is computed from, with what bounds the variables among them."""
    found: set[SSAValue] = set()
    counters, pending = {counter.variable: counter for counter in ranges}, [value]
    while pending:
        if isinstance(value := pending.pop(), int) or value in found or not ir.defined_in(value, loop):
            continue
        found.add(value)
        if counter := counters.get(value):
            pending += (counter.lower, counter.upper, counter.step)
        elif (op := ir.definer(value)) is None:
            raise ir.error(loop, "cannot pack a value that depends on what the loop carries; hoist it from fewer loops")
        else:
            pending += free_values(op)
    return found


def _require_unchanged(inputs: set[SSAValue], loop: Operation) -> None:
    for op in filter(None, map(ir.definer, inputs)):
        for memref, writes in accesses(op):
            if writes or memref is None or may_change(loop, memref):
                raise ir.error(op, f"cannot pack what {op.name} gives, as the loop may change it")


def _most_trips(b: Build, counter: Range, loop: Operation, ranges: Sequence[Range]) -> ir.Mixed:
    if (most := highest(counter.trips)) is not None:
        return max(0, most)
    limits = (counter.lower, counter.upper, counter.step)
    if any(other.variable in _inputs(limit, loop, ranges) for limit in limits for other in ranges):
        raise ir.error(counter.loop, "cannot pack for a loop whose length varies and has no static bound")
    lower, upper, step = (_compute(b, limit, loop, {}) for limit in limits)
    return b.maximum(0, (upper - lower).ceildiv(step))


def _in_memory_order(ranges: list[Range], inputs: set[SSAValue], loop: Operation) -> list[Range]:
    """The packing loops. The one that walks along the source's rows goes innermost if it can."""
    along_rows: set[object] = set()
    for op in filter(None, map(ir.definer, inputs)):
        if ir.is_a(op, Trait.EXTRACTS_SLICE) or op.name == "vector.transfer_read":
            offsets = Slice.of(op).offsets if ir.is_a(op, Trait.EXTRACTS_SLICE) else Transfer.of(op).indices
            if (dim := unit_dim(op.operands[0])) is not None:
                along_rows.update(Index.of(offsets[dim]).leaves())
    last = next((counter for counter in reversed(ranges) if counter.variable in along_rows), None)
    limits = (limit for counter in ranges for limit in (counter.lower, counter.upper, counter.step))
    if last is None or any(last.variable in _inputs(limit, loop, ranges) for limit in limits):
        return ranges
    return [*(counter for counter in ranges if counter is not last), last]


def _slot(ranges: Sequence[Range], vector: SSAValue) -> list[Index]:
    steps = ((Index.leaf(counter.variable) - counter.lower) // counter.step for counter in ranges)
    return [*steps, *[Index(0)] * ir.rank(vector)]


def _fill(
    b: Build,
    order: Sequence[Range],
    ranges: Sequence[Range],
    vector: SSAValue,
    packed: SSAValue,
    loop: Operation,
    mapping: Mapping,
) -> SSAValue:
    def limits(counter: Range) -> list[Index]:
        return [_compute(b, limit, loop, mapping) for limit in (counter.lower, counter.upper, counter.step)]

    if not order:
        _compute(b, vector, loop, mapping)
        copies = [Range(loop, mapping[counter.variable], *map(b.index, limits(counter))) for counter in ranges]
        return b.write(mapping.get(vector, vector), packed, _slot(copies, vector))[0]
    lower, upper, step = limits(order[0])
    nest, inner = b.loop(lower, upper, step, [packed])
    mapping[order[0].variable] = nest.variables[0]
    nest.variables[0].name_hint = order[0].variable.name_hint
    ir.terminator(nest.op).set_operands([_fill(inner, order[1:], ranges, vector, nest.carried[0], loop, mapping)])
    return nest.op.results[0]


def _compute(b: Build, value: ir.Mixed, loop: Operation, mapping: Mapping) -> Index:
    """Clone what the loop does to get `value`."""
    if isinstance(value, int):
        return Index(value)
    if value not in mapping and ir.defined_in(value, loop):
        op = ir.definer(value)
        assert op is not None
        for operand in free_values(op):
            _compute(b, operand, loop, mapping)
        b.insert(op.clone(mapping))
    return Index.leaf(mapping.get(value, value))


@dataclass(frozen=True)
class PackOperandPass(Pass):
    """As a schedule step on a vector op: compute its values into a buffer in front of that many loops."""

    name = "gemmc-pack-operand"
    loops: int
    order: tuple[int, ...] = ()
    words: bool = False
    ahead: int = 0

    def run(self, root: Operation) -> None:
        pack_operand(root, self.loops, self.order, self.words, self.ahead)
