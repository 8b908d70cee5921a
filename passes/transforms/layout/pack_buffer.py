"""Builds the buffer of `pack_operand`, and the loops that fill it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd, prod

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import to_attribute
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import projection
from gemmc.dialects.core.views import Loop, Slice, Transfer
from gemmc.limits import LINE_BYTES
from gemmc.passes.analysis.bounds import Range, highest
from gemmc.passes.analysis.boxes import is_poison
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.analysis.strides import unit_dim
from gemmc.passes.annotations import PREFETCH_NEAR
from gemmc.passes.build import Build
from gemmc.passes.rewriting import Mapping, free_values
from gemmc.passes.transforms.loops.peel import peel

_CROWDING_PITCH = 1024
"""Places that lie a multiple of so many bytes apart share at most four sets of L1."""


def filled_buffer(
    loop: Operation, ranges: list[Range], vector: SSAValue, column: Column | None, is_dense: bool
) -> SSAValue:
    """A tensor, in front of `loop`, with the vector for each trip of `ranges`. It may have gaps unless `is_dense`."""
    b = Build.before(loop)
    trips: list[Number] = [_most_trips(b, counter, loop, ranges) for counter in ranges]
    order = ranges[:-1] if column else _in_memory_order(ranges, inputs_of(vector, loop, ranges), loop)
    is_side_by_side = not column and order != ranges
    if column:
        trips[-1] = Index.leaf(trips[-1]).ceildiv(column.trips) * column.trips
    elif is_side_by_side and not is_dense:
        trips[-1] = _staggered(trips[-1], prod(ir.shape(vector)) * ir.element_bytes(vector))
    empty = b.empty([*trips, *ir.shape(vector)], vector)
    empty.name_hint = "packed"
    packed = _Filler(loop, ranges, vector, column, {}).fill(b, order, empty)
    if is_side_by_side and (nest := ir.definer(packed)):
        _tune_side_by_side(nest, vector)
    return packed


def inputs_of(value: ir.Mixed, loop: Operation, ranges: Sequence[Range]) -> set[SSAValue]:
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


def _most_trips(b: Build, counter: Range, loop: Operation, ranges: Sequence[Range]) -> ir.Mixed:
    if (most := highest(counter.trips)) is not None:
        return max(0, most)
    limits = (counter.lower, counter.upper, counter.step)
    if any(other.variable in inputs_of(limit, loop, ranges) for limit in limits for other in ranges):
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
    if last is None or any(last.variable in inputs_of(limit, loop, ranges) for limit in limits):
        return ranges
    return [*(counter for counter in ranges if counter is not last), last]


def _staggered(trips: Number, step_bytes: int) -> Number:
    """How many steps a panel has room for. Panels that are filled side by side must not share the sets of a cache."""
    count = Index.of(trips).static
    if not count or count * step_bytes % _CROWDING_PITCH:
        return trips
    return count + LINE_BYTES // gcd(step_bytes, LINE_BYTES)


def _tune_side_by_side(nest: Operation, vector: SSAValue) -> None:
    """The innermost loop goes from panel to panel. Only the last needs masks, and no hardware foresees the stores."""
    write = ir.walk(nest, "vector.transfer_write")[-1]
    ahead = max(prod(ir.shape(vector)), 2 * LINE_BYTES // ir.element_bytes(vector))
    write.attributes[PREFETCH_NEAR] = to_attribute([ahead])
    peel(next(ir.ancestors(write)))


def slot_of(ranges: Sequence[Range], vector: SSAValue) -> list[Index]:
    steps = ((Index.leaf(counter.variable) - counter.lower) // counter.step for counter in ranges)
    return [*steps, *[Index(0)] * ir.rank(vector)]


@dataclass(frozen=True)
class Column:
    """A read along one dimension of a slice, which the innermost loop moves along another."""

    box: Slice
    down: int
    across: int
    lanes: int
    trips: int

    @staticmethod
    def of(op: Operation, ranges: Sequence[Range], axis: int, piece: Sequence[int], words: bool) -> Column:
        if len(piece) != 2 or min(piece) < 1 or words:
            raise ir.error(op, "a piece is two positive numbers, its lanes and its trips, and takes no 'words'")
        refusal = ir.error(
            op,
            "only a read of one column, which the innermost loop moves on by one element, has pieces; "
            "tile that loop by 1, or drop 'piece'",
        )
        box = _slice_read_by(op)
        if box is None or not ranges or (across := _moved_dimension(box, ranges[-1])) is None:
            raise refusal
        read = Transfer.of(op)
        length, down = ir.shape(read.vector)[axis], read.dims[axis]
        if down is None or length != prod(ir.shape(read.vector)) or box.kept[down] == across:
            raise refusal
        return Column(box, box.kept[down], across, min(piece[0], length), piece[1])


def _slice_read_by(op: Operation) -> Slice | None:
    """The slice of adjacent elements that the op reads from its start, with no mask and no padding."""
    source = ir.definer(op.operands[0]) if op.name == "vector.transfer_read" else None
    if source is None or not ir.is_a(source, Trait.EXTRACTS_SLICE):
        return None
    read, box = Transfer.of(op), Slice.of(source)
    from_start = all(Index.of(index).static == 0 for index in read.indices)
    return box if from_start and read.mask is None and is_poison(read.padding) and set(box.strides) == {1} else None


def _moved_dimension(box: Slice, counter: Range) -> int | None:
    """The one dimension, of size 1, along which each trip of a loop moves a slice on by one element."""

    def varies(value: ir.Mixed) -> bool:
        return counter.variable in inputs_of(value, counter.loop, [counter])

    moved = [dim for dim, offset in enumerate(box.offsets) if varies(offset)]
    if len(moved) != 1 or any(map(varies, (box.whole, *box.sizes))) or Index.of(counter.step).static != 1:
        return None
    start = Index.of(box.offsets[moved[0]]) - counter.variable
    return moved[0] if box.sizes[moved[0]] == 1 and counter.variable not in start.leaves() else None


@dataclass(frozen=True)
class _Filler:
    """Builds the loops that write the buffer, in front of `loop`."""

    loop: Operation
    ranges: Sequence[Range]
    vector: SSAValue
    column: Column | None
    mapping: Mapping

    def fill(self, b: Build, order: Sequence[Range], packed: SSAValue) -> SSAValue:
        if not order and self.column:
            return self._copy_pieces(b, self.column, packed)
        if not order:
            self._compute(b, [self.vector])
            slot = slot_of(self._copies(b, self.ranges), self.vector)
            return b.write(self.mapping.get(self.vector, self.vector), packed, slot)[0]
        nest, inner = self._loop_like(b, order[0], order[0].step, packed)
        return _yielding(nest, self.fill(inner, order[1:], nest.carried[0]))

    def _copy_pieces(self, b: Build, column: Column, packed: SSAValue) -> SSAValue:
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
        *slot, _ = slot_of(self._copies(b, self.ranges), self.vector)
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
