"""Packing: the vectors that a loop nest reads again and again are copied once into a buffer, in the order of use.

    for m: for n: for k:                   for k: for n: P[n, k] = B[k, n : n + 64]
        use(B[k, n : n + 64])       =>     for m: for n: for k:
                                               use(P[n, k])

The vector may be any pure function of reads, so a conversion is also paid for once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd, prod

from xdsl.dialects.builtin import i32
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import to_attribute
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import projection
from gemmc.dialects.core.views import Loop, Slice, Transfer
from gemmc.passes.analysis.bounds import Range, highest
from gemmc.passes.analysis.boxes import is_poison
from gemmc.passes.analysis.effects import accesses, may_change
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.analysis.strides import unit_dim
from gemmc.passes.annotations import PREFETCH_NEAR, PREFETCH_NEXT
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import Mapping, erase_if_dead, free_values
from gemmc.passes.transforms.loops.peel import peel

_LINE_BYTES = 64
_CROWDING_PITCH = 1024
"""Places that lie a multiple of so many bytes apart share at most four sets of L1."""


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
    inputs = _inputs(vector, outermost, ranges)
    ranges = [counter for counter in ranges if counter.variable in inputs]
    _require_unchanged(inputs, outermost)
    column = _Column.of(op, ranges, order[-1], piece, words) if piece else None

    users, b = list(vector.uses), Build.after(op)
    stored = b.transpose(vector, order)
    if words:
        terms = 32 // ir.bits(vector)
        split = [*shape[:-2], prod(shape[-2:]) // terms, terms] if shape[-1] > terms else shape
        stored = b.value(
            "vector.bitcast", ir.vector_type([*split[:-1], 1], i32), b.reshape("shape_cast", stored, split)
        )
    outer = Build.before(outermost)
    trips: list[Number] = [_most_trips(outer, loop, outermost, ranges) for loop in ranges]
    if column:
        trips[-1] = Index.leaf(trips[-1]).ceildiv(column.trips) * column.trips
    filling = ranges[:-1] if column else _in_memory_order(ranges, inputs, outermost)
    is_side_by_side = not column and filling != ranges
    if is_side_by_side and not ahead:
        trips[-1] = _staggered(trips[-1], prod(ir.shape(stored)) * ir.element_bytes(stored))
    packed = outer.empty([*trips, *ir.shape(stored)], stored)
    packed.name_hint = "packed"
    filler = _Filler(outermost, ranges, stored, column, {})
    packed = filler.fill(outer, filling, packed)
    if is_side_by_side and (nest := ir.definer(packed)):
        _tune_side_by_side(nest, stored)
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


def _staggered(trips: Number, step_bytes: int) -> Number:
    """How many steps a panel has room for. Panels that are filled side by side must not share the sets of a cache."""
    count = Index.of(trips).static
    if not count or count * step_bytes % _CROWDING_PITCH:
        return trips
    return count + _LINE_BYTES // gcd(step_bytes, _LINE_BYTES)


def _tune_side_by_side(nest: Operation, vector: SSAValue) -> None:
    """The innermost loop goes from panel to panel. Only the last needs masks, and no hardware foresees the stores."""
    write = ir.walk(nest, "vector.transfer_write")[-1]
    ahead = max(prod(ir.shape(vector)), 2 * _LINE_BYTES // ir.element_bytes(vector))
    write.attributes[PREFETCH_NEAR] = to_attribute([ahead])
    peel(next(ir.ancestors(write)))


def _slot(ranges: Sequence[Range], vector: SSAValue) -> list[Index]:
    steps = ((Index.leaf(counter.variable) - counter.lower) // counter.step for counter in ranges)
    return [*steps, *[Index(0)] * ir.rank(vector)]


@dataclass(frozen=True)
class _Column:
    """A read along one dimension of a slice, which the innermost loop moves along another."""

    box: Slice
    down: int
    across: int
    lanes: int
    trips: int

    @staticmethod
    def of(op: Operation, ranges: Sequence[Range], axis: int, piece: Sequence[int], words: bool) -> _Column:
        if len(piece) != 2 or min(piece) < 1 or words:
            raise ir.error(op, "a piece is two positive numbers, its lanes and its trips, and takes no 'words'")
        source = ir.definer(op.operands[0]) if op.name == "vector.transfer_read" else None
        if source and ir.is_a(source, Trait.EXTRACTS_SLICE) and ranges and Index.of(ranges[-1].step).static == 1:
            read, box, loop = Transfer.of(op), Slice.of(source), ranges[-1]
            moved = [at for at, value in enumerate(box.offsets) if loop.variable in _inputs(value, loop.loop, [loop])]
            others = (box.whole, *box.sizes, *box.strides)
            is_plain = read.mask is None and read.padding is not None and is_poison(read.padding)
            is_plain &= all(Index.of(index).static == 0 for index in read.indices) and set(box.strides) == {1}
            is_plain &= all(loop.variable not in _inputs(value, loop.loop, [loop]) for value in others)
            length, down = ir.shape(read.vector)[axis], read.dims[axis]
            if is_plain and down is not None and len(moved) == 1 and length == prod(ir.shape(read.vector)):
                start = Index.of(box.offsets[moved[0]]) - loop.variable
                if box.sizes[moved[0]] == 1 and moved[0] != box.kept[down] and loop.variable not in start.leaves():
                    return _Column(box, box.kept[down], moved[0], min(piece[0], length), piece[1])
        raise ir.error(
            op,
            "only a read of one column, which the innermost loop moves on by one element, has pieces; "
            "tile that loop by 1, or drop 'piece'",
        )


@dataclass(frozen=True)
class _Filler:
    """Builds the loops that write the buffer, in front of `loop`."""

    loop: Operation
    ranges: Sequence[Range]
    vector: SSAValue
    column: _Column | None
    mapping: Mapping

    def fill(self, b: Build, order: Sequence[Range], packed: SSAValue) -> SSAValue:
        if not order and self.column:
            return self._copy_pieces(b, self.column, packed)
        if not order:
            self._compute(b, [self.vector])
            slot = _slot(self._copies(b, self.ranges), self.vector)
            return b.write(self.mapping.get(self.vector, self.vector), packed, slot)[0]
        nest, inner = self._loop_like(b, order[0], order[0].step, packed)
        return _yielding(nest, self.fill(inner, order[1:], nest.carried[0]))

    def _copy_pieces(self, b: Build, column: _Column, packed: SSAValue) -> SSAValue:
        """A piece past the end of a short column is read from its last element, so that no lane is left unwritten."""
        box, length, counter = column.box, ir.shape(self.vector)[-1], self.ranges[-1]
        groups, in_group = b.loop(0, length, column.lanes, [packed])
        steps, b = self._loop_like(in_group, counter, column.trips, groups.carried[0])
        lane, offsets, sizes = groups.variables[0], self._compute(b, box.offsets), self._compute(b, box.sizes)
        (upper,) = self._compute(b, [counter.upper])
        first = Index.leaf(b.maximum(0, b.minimum(lane, sizes[column.down] - 1)))
        offsets[column.down] += first
        sizes[column.down] = Index.leaf(b.minimum(column.lanes, sizes[column.down] - first))
        sizes[column.across] = Index.leaf(b.minimum(column.trips, upper - steps.variables[0]))
        _compute(b, box.whole, self.loop, self.mapping)
        part = b.slice(self.mapping.get(box.whole, box.whole), [*map(b.index, offsets)], [*map(b.index, sizes)])
        transposing = projection(ir.rank(part), [column.across, column.down])
        read = b.read(part, [0] * len(sizes), [column.trips, column.lanes], transposing, [False, False])
        *slot, _ = _slot(self._copies(b, self.ranges), self.vector)
        placing = projection(ir.rank(packed), [len(self.ranges) - 1, len(slot)])
        (written,) = b.write(read, steps.carried[0], [*slot, lane], placing, [True, length % column.lanes == 0])
        return _yielding(groups, _yielding(steps, written))

    def _loop_like(self, b: Build, counter: Range, step: ir.Mixed, packed: SSAValue) -> tuple[Loop, Build]:
        lower, upper, stride = self._compute(b, (counter.lower, counter.upper, step))
        nest, inner = b.loop(lower, upper, stride, [packed])
        self.mapping[counter.variable] = nest.variables[0]
        nest.variables[0].name_hint = counter.variable.name_hint
        return nest, inner

    def _copies(self, b: Build, ranges: Sequence[Range]) -> list[Range]:
        limits = (map(b.index, self._compute(b, (each.lower, each.upper, each.step))) for each in ranges)
        return [Range(self.loop, self.mapping[each.variable], *own) for each, own in zip(ranges, limits, strict=True)]

    def _compute(self, b: Build, values: Sequence[ir.Mixed]) -> list[Index]:
        return [_compute(b, value, self.loop, self.mapping) for value in values]


def _yielding(nest: Loop, value: SSAValue) -> SSAValue:
    ir.terminator(nest.op).set_operands([value])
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
    piece: tuple[int, ...] = ()

    def run(self, root: Operation) -> None:
        pack_operand(root, self.loops, self.order, self.words, self.ahead, self.piece)
