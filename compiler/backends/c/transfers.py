"""vector.transfer_read and transfer_write: whole registers where a row is contiguous, and single elements otherwise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from math import prod
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from gemmc.compiler.backends.c import loads
from gemmc.compiler.backends.c.arithmetic import Arithmetic, is_spread
from gemmc.compiler.backends.c.emitter import Emitter, renders
from gemmc.compiler.backends.c.types import Type, literal, storage
from gemmc.compiler.backends.c.values import (
    Buffer,
    Chunk,
    Integer,
    Lane,
    Lanes,
    add,
    bare,
    chunks,
    lanes_of,
    multiply,
    row_axis,
)
from gemmc.dialects.core import ir
from gemmc.dialects.core.views import Transfer
from gemmc.limits import LINE_BYTES, SMALL_STEP
from gemmc.passes.analysis.bounds import Range, highest, lowest
from gemmc.passes.analysis.boxes import is_poison, mask_limits, spans
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.annotations import FLAT, PREFETCH, PREFETCH_NEAR, PREFETCH_NEXT

_LONG_ROW = 8


@dataclass(frozen=True)
class _Part:
    """The memory of one chunk."""

    chunk: Chunk
    indices: list[Integer]
    count: Integer
    """How many of its lanes are there, if `conditions` hold; none are otherwise."""
    conditions: list[str]

    @property
    def guarded_count(self) -> Integer:
        return f"({' && '.join(self.conditions)} ? {bare(self.count)} : 0)" if self.conditions else self.count


class _End(NamedTuple):
    """How many lanes are there along an axis that may end early: `limit`, which is between `least` and `most`."""

    limit: Integer
    least: int
    most: int
    repeats: bool
    """Whether a missing lane may as well read the last one that is there."""


class Access:
    def __init__(self, e: Emitter, op: Operation) -> None:
        self.e, self.view = e, (view := Transfer.of(op))
        whole, self.indices = e.buffer(view.array), e.integers(view.indices)
        self.whole, self.element = whole, whole.element
        sizes = [1 if dim is None else size for dim, size in zip(view.dims, ir.shape(view.vector), strict=True)]
        strides = [0 if dim is None else whole.strides[dim] for dim in view.dims]
        self.axes = sorted(range(len(sizes)), key=lambda axis: strides[axis] == 1 and sizes[axis] >= 4)
        """The vector's axes in the order in which they are moved: last the one that is contiguous in memory."""
        is_static = all(isinstance(stride, int) for stride in strides)
        takes_turns = e.is_for_cpu and _interleaves(sizes, strides, e.shared.target.lanes(ir.element_bytes(view.array)))
        if is_flat := is_static and (ir.has(op, FLAT) or takes_turns):
            self.axes.sort(key=lambda axis: -int(strides[axis]))
        self.shape, self.strides = [sizes[axis] for axis in self.axes], [strides[axis] for axis in self.axes]
        start = whole.address(self.indices)
        if e.is_for_cpu and self._is_whole_tile(op):
            start = f"GEMMC_OPAQUE({start})"
        pointer = start if start.isidentifier() else e.let(f"{storage(whole.element)} *", start, "at")
        self.window = Buffer(whole.element, whole.base, pointer, self.shape, self.strides)
        masked = mask_limits(view)
        self.mask = None if masked is not None or view.mask is None else e.lanes(view.mask)
        ends = (self._end(axis, (masked or {}).get(axis)) for axis in self.axes)
        self.ends = {at: end for at, end in enumerate(ends) if end}
        self.moved_shape = self.shape
        if is_flat and self.mask is None:
            self._join_rows()

    def _is_whole_tile(self, op: Operation) -> bool:
        """Whether it moves several rows at an unknown pitch, and not in each step of a sum.

        For each of its registers, GCC would keep an address on the stack and advance it from tile to tile.
        """
        loop = next((parent for parent in ir.ancestors(op) if parent.name == "scf.for"), None)
        pitches = (stride for stride, size in zip(self.strides, self.shape, strict=True) if size > 1)
        return loop is not None and not loop.results and any(isinstance(pitch, str) for pitch in pitches)

    def _join_rows(self) -> None:
        """See it as one row, if it has no gaps and can end only between entries of its first axis."""
        long = [at for at, size in enumerate(self.shape) if size > 1]
        if (
            not long
            or set(self.ends) - set(long[:1])
            or any(self.strides[at] != prod(self.shape[at + 1 :]) for at in long)
        ):
            return
        entry = prod(self.shape[long[0] + 1 :])
        if end := self.ends.get(long[0]):
            self.ends = {0: _End(multiply(end.limit, entry), end.least * entry, end.most * entry, repeats=False)}
        self.shape, self.strides = [prod(self.shape)], [1]
        self.window = replace(self.window, sizes=self.shape, strides=self.strides)

    def _end(self, axis: int, masked: ir.Mixed | None) -> _End | None:
        e, view, dim = self.e, self.view, self.view.dims[axis]
        limits: list[tuple[Integer, Number]] = [] if masked is None else [(e.integer(masked), masked)]
        if dim is not None and not view.in_bounds[axis]:
            left = add(self.whole.sizes[dim], multiply(self.indices[dim], -1))
            limits.append((e.index(left, "left"), Index.size(view.array, dim) - view.indices[dim]))
        if not limits:
            return None
        length = ir.shape(view.vector)[axis]
        least = min(limit if isinstance(limit, int) else lowest(form) or 0 for limit, form in limits)
        highs = (limit if isinstance(limit, int) else highest(form) for limit, form in limits)
        most = min([length, *(high for high in highs if high is not None)])
        limit = limits[0][0] if len(limits) == 1 else e.index(f"gemmc_min({limits[0][0]}, {limits[1][0]})", "left")
        return _End(limit, least, most, repeats=masked is None and least > 0 and is_poison(view.padding))

    @property
    def row_stride(self) -> Integer:
        return self.strides[row_axis(self.shape) or 0] if self.shape else 1

    @property
    def gathers_rows(self) -> bool:
        """Whether its rows are long, strided and may end anywhere, so that a test for each lane would be slow."""
        row = row_axis(self.shape)
        is_ragged = row in self.ends and self.ends[row].least < self.ends[row].most
        return row is not None and is_ragged and self.shape[row] >= _LONG_ROW and self.row_stride not in (0, 1)

    @property
    def picks_rows(self) -> bool:
        """Whether the elements of a row lie so close that whole loads and shuffles fetch them faster."""
        if not self.e.is_for_cpu or not isinstance(self.row_stride, int) or not 1 < self.row_stride <= SMALL_STEP:
            return False
        type = storage(self.element, self.e.chunks(self.shape, self.element)[0].width)
        return type.bits >= 32 and 2 * self.row_stride <= type.width

    def parts(self, scalar: bool, strided: bool = False) -> Iterator[_Part]:
        """A chunk's elements are adjacent, unless `strided` allows otherwise."""
        row = row_axis(self.shape)
        scalar = scalar or row is None or (self.strides[row] != 1 and not strided) or self.mask is not None
        scalar = scalar or (self.shape[row or 0] < 4 and storage(self.element).bits < 32)
        for chunk in chunks(self.shape, 1, 1) if scalar else self.e.chunks(self.shape, self.element):
            point = [int(at) for at in np.unravel_index(chunk.start, self.shape)] if self.shape else []
            indices: list[Integer] = list(point)
            count: Integer = chunk.length
            conditions = []
            for axis, end in self.ends.items():
                at, length = point[axis], chunk.length if axis == row else 1
                if at >= end.most:
                    count = 0
                elif at + length <= end.least or not count:
                    continue
                elif axis == row and chunk.width > 1:
                    left = end.most - at if end.least >= end.most else add(end.limit, -at)
                    count = (
                        left if isinstance(left, int) or length == chunk.width else f"gemmc_min({bare(left)}, {length})"
                    )
                else:
                    # Even a load of no lanes is slow if its address is on a page that is not mapped.
                    if end.repeats or (end.least > 0 and chunk.width > 1 and self.view.padding):
                        indices[axis] = self.e.index(f"gemmc_min({at}, {end.limit} - 1)", "row")
                    conditions += [] if end.repeats else [f"{at} < {end.limit}"]
            if self.mask is not None and count:
                point = [point[self.axes.index(axis)] for axis in range(len(point))]
                conditions.append(str(self.mask[tuple(point[axis] for axis in self.view.mask_axes) or (0,)]))
            yield _Part(chunk, indices, count, conditions)

    def stored(self, width: int) -> Type:
        return self.e.shared.type(storage(self.element, width))


def _interleaves(sizes: Sequence[int], strides: Sequence[Integer], lanes: int) -> bool:
    """Whether a few long rows of the vector take turns in memory, with no gaps. More are transposed faster."""
    long = [(size, stride) for size, stride in zip(sizes, strides, strict=True) if size > 1]
    if len(long) != 2:
        return False
    (rows, row_stride), (length, lane_stride) = long
    return rows <= max(4, min(8, lanes // 2)) and length >= _LONG_ROW and (row_stride, lane_stride) == (1, rows)


@renders("vector.transfer_read")
def _read(e: Emitter, op: Operation) -> Lanes:
    access = Access(e, op)
    view, element, made = access.view, access.element, list[Lane]()
    assert view.padding is not None
    _prefetch(e, op, access)
    _prefetch_next(e, op, access)
    padding = e.lanes(view.padding).item()
    zeros = str(padding) == literal(0, element)
    for part in access.parts(
        scalar=(is_spread(view.vector) and not ir.has(op, FLAT)) or (bool(access.ends) and not zeros),
        strided=access.gathers_rows or access.picks_rows,
    ):
        chunk, math = part.chunk, Arithmetic(e, element, part.chunk.width)
        if part.count == 0:
            made += [padding] * chunk.length
            continue
        address, type = access.window.address(part.indices), access.stored(chunk.width)
        if chunk.width == 1:
            value = math.load(access.window.at(part.indices))
            value = f"{' && '.join(part.conditions)} ? {value} : {padding}" if part.conditions else value
        elif access.picks_rows:
            value = loads.pick(e, type, address, int(access.row_stride), part.guarded_count)
        elif access.gathers_rows:
            value = math.load(loads.gather(e, type, address, access.row_stride, part.guarded_count))
        else:
            value = math.load(loads.load(e, type, address, part.guarded_count))
        made += chunk.lanes(variable := e.load(math.type, value))
        if type == math.type and chunk.width > 1 and access.row_stride == 1:
            e.as_stored.add(variable)
    in_order = lanes_of(made, access.moved_shape).transpose(np.argsort(access.axes).tolist())
    return np.broadcast_to(in_order, ir.shape(view.vector))


def _prefetch(e: Emitter, op: Operation, access: Access) -> None:
    if not ((ahead := ir.ints(op, PREFETCH) or ir.ints(op, PREFETCH_NEAR)) and access.view.indices and e.is_for_cpu):
        return
    locality = 2 if ir.has(op, PREFETCH) else 3
    size, offset = storage(access.element).bits // 8, add(*map(multiply, ahead[::-1], access.whole.strides[::-1]))
    row, parts = spans(access.view)[-1], (part for part in access.parts(scalar=False) if part.count != 0)
    places = [access.window.address(part.indices) for part in parts if part.chunk.start % row * size % LINE_BYTES == 0]
    fetches = " ".join(f"__builtin_prefetch({place} + {offset}, 0, {locality});" for place in places)
    if places and row * size * 4 <= LINE_BYTES:  # Many such reads share a line.
        fetches = f"if ((uintptr_t)({places[0]}) % {LINE_BYTES} < {row * size}) {{ {fetches} }}"
    e.line(fetches)


def _prefetch_next(e: Emitter, op: Operation, access: Access) -> None:
    """Of each run of lines, each repetition of the read fetches another. Memory then works all the while."""
    if len(ahead := ir.ints(op, PREFETCH_NEXT)) != 1:
        return
    moving = {leaf for index in access.view.indices for leaf in Index.of(index).leaves()}
    repetition: Integer = 0
    count: Integer = 1
    for loop in takewhile(lambda parent: parent.name == "scf.for", ir.ancestors(op)):
        (counter,) = Range.all(loop)
        if counter.variable in moving and count != 1:
            break
        if counter.variable not in moving:
            variable, lower, upper, step = map(
                e.integer, (counter.variable, counter.lower, counter.upper, counter.step)
            )
            repetition = add(repetition, multiply(f"(({variable} - {lower}) / {step})", count))
            count = multiply(count, counter.trips.static or f"(({upper} - {lower} - 1) / {step} + 1)")
    if count != 1:
        lines = f"({count} >= 16 ? 16 : {count} >= 8 ? 8 : {count} >= 4 ? 4 : {count} >= 2 ? 2 : 1)"
        run = e.index(f"({LINE_BYTES} * {lines})", "run")
        share = e.index(f"({ahead[0]} + {run} + ({repetition} * {LINE_BYTES} & ({run} - 1)))", "ahead")
        e.line(f"__builtin_prefetch((char *)((uintptr_t){access.window.pointer} & -{run}) + {share}, 0, 2);")


@renders("vector.transfer_write")
def _write(e: Emitter, op: Operation) -> None:
    access = Access(e, op)
    _prefetch(e, op, access)
    lanes = e.lanes(access.view.vector).transpose(access.axes).ravel()
    for part in (part for part in access.parts(scalar=False) if part.count != 0):
        chunk, math = part.chunk, Arithmetic(e, access.element, part.chunk.width)
        value, type = math.store(e.pack(chunk.of(lanes), math.type)), access.stored(chunk.width)
        address = access.window.address(part.indices)
        if chunk.width == 1:
            store = f"{access.window.at(part.indices)} = {value}"
        elif part.count == chunk.width:
            body = "__builtin_memcpy(to, &v, sizeof v);"
            store = (
                f"{e.shared.helper(f'store_{type}', 'void', f'{type.lane} *to, {type} v', body)}({address}, {value})"
            )
        else:
            body = "gemmc_store_part(&v, sizeof v, to, count, sizeof *to);"
            name = e.shared.helper(f"store_part_{type}", "void", f"{type.lane} *to, {type} v, int64_t count", body)
            store = f"{name}({address}, {value}, {bare(part.count)})"
        e.line(f"if ({' && '.join(part.conditions)}) {store};" if part.conditions else f"{store};")
