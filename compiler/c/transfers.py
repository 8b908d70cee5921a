"""vector.transfer_read and transfer_write: whole registers where a row is contiguous, and single elements otherwise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation

from gemmc.compiler.c.elementwise import Arithmetic, is_spread
from gemmc.compiler.c.emitter import Emitter, renders
from gemmc.compiler.c.types import Type, literal, storage
from gemmc.compiler.c.values import Buffer, Chunk, Integer, Lane, Lanes, add, bare, chunks, lanes_of, multiply, row_axis
from gemmc.dialects import ir
from gemmc.dialects.views import Transfer
from gemmc.passes.analysis.bounds import at_most
from gemmc.passes.analysis.boxes import is_poison, mask_limits
from gemmc.passes.analysis.index import Index


@dataclass(frozen=True)
class _Part:
    """The memory of one chunk."""

    chunk: Chunk
    indices: list[Integer]
    count: Integer
    """How many of its lanes are there, if `conditions` hold; none are otherwise."""
    conditions: list[str]

    @property
    def guarded_count(self) -> str:
        return f"{' && '.join(self.conditions)} ? {bare(self.count)} : 0" if self.conditions else bare(self.count)


class _Access:
    def __init__(self, e: Emitter, op: Operation) -> None:
        self.e, self.view = e, (view := Transfer.of(op))
        whole, self.indices = e.buffer(view.array), e.integers(view.indices)
        self.whole, self.element = whole, whole.element
        self.shape = [1 if dim is None else size for dim, size in zip(view.dims, ir.shape(view.vector), strict=True)]
        start = whole.address(self.indices)
        pointer = start if start.isidentifier() else e.let(f"{storage(whole.element)} *", start, "at")
        self.strides = [0 if dim is None else whole.strides[dim] for dim in view.dims]
        self.window = Buffer(whole.element, whole.base, pointer, self.shape, self.strides)
        self.limits: dict[int, Integer] = {}
        """For an axis that may end early, how many of its lanes are there."""
        self.repeats: set[int] = set()
        """The axes on which a missing lane may as well read the last one that is there."""
        masked = mask_limits(view)
        self.mask = None if masked is not None or view.mask is None else e.lanes(view.mask)
        for axis, dim in enumerate(view.dims):
            if dim is not None and not view.in_bounds[axis]:
                self.limits[axis] = e.index(add(whole.sizes[dim], multiply(self.indices[dim], -1)), "left")
                if is_poison(view.padding) and at_most(1, Index.size(view.array, dim) - view.indices[dim]):
                    self.repeats.add(axis)
        for axis, limit in (masked or {}).items():
            own, other = e.integer(limit), self.limits.get(axis)
            self.limits[axis] = own if other is None else e.index(f"gemmc_min({own}, {other})", "left")
            self.repeats.discard(axis)

    def parts(self, scalar: bool) -> Iterator[_Part]:
        row = row_axis(self.shape)
        scalar = scalar or row is None or self.strides[row] != 1 or self.mask is not None
        for chunk in chunks(self.shape, 1, 1) if scalar else self.e.chunks(self.shape, self.element):
            point = [int(at) for at in np.unravel_index(chunk.start, self.shape)] if self.shape else []
            indices: list[Integer] = list(point)
            count: Integer = chunk.length
            conditions = []
            for axis, limit in self.limits.items():
                left = add(limit, -point[axis])
                if axis == row and chunk.width > 1:
                    short = left if chunk.length == chunk.width else f"gemmc_min({bare(left)}, {chunk.length})"
                    count = count and (max(0, min(left, chunk.length)) if isinstance(left, int) else short)
                elif isinstance(left, int):
                    count = count if left > 0 else 0
                elif axis not in self.repeats:
                    conditions.append(f"{point[axis]} < {limit}")
                elif point[axis]:
                    indices[axis] = self.e.index(f"gemmc_min({point[axis]}, {limit} - 1)", "row")
            if self.mask is not None and count:
                conditions.append(str(self.mask[tuple(point[axis] for axis in self.view.mask_axes) or (0,)]))
                self._check(point, conditions)
            yield _Part(chunk, indices, count, conditions)

    def _check(self, point: Sequence[int], conditions: Sequence[str]) -> None:
        steps = dict(zip(self.view.dims, point, strict=True))
        ends = zip(self.indices, self.whole.sizes, strict=True)
        outside = [f"(uint64_t){add(at, steps.get(dim, 0))} >= (uint64_t){size}" for dim, (at, size) in enumerate(ends)]
        if outside:
            condition = f"{' && '.join(conditions)} && ({' || '.join(outside)})"
            self.e.fail_if(condition, self.view.op, f"{self.view.op.name} is out of bounds of {self.view.array.type}")

    def stored(self, width: int) -> Type:
        return self.e.shared.type(storage(self.element, width))


@renders("vector.transfer_read")
def _read(e: Emitter, op: Operation) -> Lanes:
    access = _Access(e, op)
    view, element, made = access.view, access.element, list[Lane]()
    assert view.padding is not None
    padding = e.lanes(view.padding).item()
    zeros = str(padding) == literal(0, element)
    ragged = any(axis in access.limits for axis in [row_axis(access.shape)]) or len(access.limits) > len(access.repeats)
    for part in access.parts(scalar=is_spread(view.vector) or (ragged and not zeros)):
        chunk, math = part.chunk, Arithmetic(e, element, part.chunk.width)
        if part.count == 0:
            made += [padding] * chunk.length
            continue
        address, type = access.window.address(part.indices), access.stored(chunk.width)
        if chunk.width == 1:
            value = math.load(access.window.at(part.indices))
            value = f"{' && '.join(part.conditions)} ? {value} : {padding}" if part.conditions else value
        elif part.count == chunk.width and not part.conditions:
            body = f"{type} v; __builtin_memcpy(&v, from, sizeof v); return v;"
            value = math.load(f"{e.shared.helper(f'load_{type}', type, f'const {type.lane} *from', body)}({address})")
        else:
            body = f"{type} v; gemmc_load_part(&v, sizeof v, from, count, sizeof *from); return v;"
            name = e.shared.helper(f"load_part_{type}", type, f"const {type.lane} *from, int64_t count", body)
            value = math.load(f"{name}({address}, {part.guarded_count})")
        made += chunk.lanes(e.variable(math.type, value))
    return np.broadcast_to(lanes_of(made, access.shape), ir.shape(view.vector))


@renders("vector.transfer_write")
def _write(e: Emitter, op: Operation) -> None:
    access = _Access(e, op)
    lanes = e.lanes(access.view.vector).ravel()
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
