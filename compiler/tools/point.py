"""Works out indices, trip counts and the boxes that ops touch, for given arguments, without touching any array."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.record import Bounds, Trait
from gemmc.dialects.core.structured import Structured
from gemmc.dialects.core.views import Loop, Slice, Transfer
from gemmc.passes.analysis.flow import versions
from gemmc.passes.analysis.index import OPERATORS, Atom, Index, Size, Term
from gemmc.passes.analysis.loops import extent
from gemmc.runtime.dtypes import Array
from gemmc.runtime.interpreter.code import KERNELS
from gemmc.runtime.interpreter.storage import Fault, dtype_of


class Unknown(Exception):
    """A number depends on the data."""


class Box(NamedTuple):
    """Part of an array that is no slice of another."""

    array: SSAValue
    starts: tuple[int, ...]
    ends: tuple[int, ...]
    written: bool = False

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(max(0, end - start) for start, end in zip(self.starts, self.ends, strict=True))

    @property
    def bytes(self) -> int:
        return prod(self.sizes) * ir.element_bytes(self.array)

    def hull(self, other: Box) -> Box:
        if not (self.bytes and other.bytes):
            return self if self.bytes else other
        starts, ends = tuple(map(min, self.starts, other.starts)), tuple(map(max, self.ends, other.ends))
        return Box(self.array, starts, ends, self.written or other.written)


@dataclass(frozen=True)
class Point:
    """One iteration of the loops of a function. A loop that `known` does not name is in its first."""

    arguments: Mapping[SSAValue, Array]
    known: Mapping[SSAValue, int] = field(default_factory=dict)

    @staticmethod
    def entering(function: Operation, inputs: Sequence[Array]) -> Point:
        return Point(dict(zip(ir.body(function).args, inputs, strict=True)))

    def number(self, value: ir.Mixed | Index) -> int:
        form = value if isinstance(value, Index) else Index.of(value)
        return form.constant + sum(factor * self._atom(atom) for atom, factor in form.terms.items())

    def _atom(self, atom: Atom) -> int:
        if isinstance(atom, Term):
            result = OPERATORS[atom.kind](Index(self.number(atom.left)), Index(self.number(atom.right))).static
            if result is not None:
                return result
        elif isinstance(atom, Size):
            if atom.array in self.arguments:
                return int(self.arguments[atom.array].shape[atom.dim])
        elif atom in self.known:
            return self.known[atom]
        elif atom in self.arguments:
            return int(self.arguments[atom])
        elif op := ir.definer(atom):
            if op.name in KERNELS and ir.is_a(op, "arith", "affine") and len(op.results) == 1:
                with suppress(Fault):
                    return int(KERNELS[op.name](op)(*map(self._scalar, op.operands)))
        elif (owner := atom.owner.parent_op()) and ir.is_a(owner, Trait.COUNTED_LOOP):
            loop = Loop.of(owner)
            if atom in loop.variables:
                return self.number(loop.lowers[list(loop.variables).index(atom)])
        raise Unknown

    def _scalar(self, value: SSAValue) -> Any:
        if not ir.is_integer(value) or ir.element(value) != value.type:
            raise Unknown
        return dtype_of(value).type(self.number(value))

    def sizes(self, array: SSAValue) -> tuple[int, ...]:
        return tuple(map(self.number, Index.sizes(array)))

    def extents(self, op: Operation) -> list[int]:
        """The trip counts of a structured op's own loops."""
        view = Structured.of(op)
        return [self.number(extent(view, loop)) for loop in view.loops]

    def ranges(self, op: Operation) -> list[range]:
        loop = Loop.of(op)
        rows = [[*map(self.number, row)] for row in zip(loop.lowers, loop.uppers, loop.steps, strict=True)]
        return [range(lower, upper, max(1, step)) for lower, upper, step in rows]

    def trips(self, op: Operation) -> int:
        return prod(map(len, self.ranges(op)))

    def iterations(self, op: Operation) -> Iterator[Point]:
        return (self._at(op, indices) for indices in product(*self.ranges(op)))

    def last(self, op: Operation) -> Point:
        return self._at(op, [indices[-1] if indices else indices.start for indices in self.ranges(op)])

    def _at(self, op: Operation, indices: Sequence[int]) -> Point:
        return replace(self, known={**self.known, **dict(zip(Loop.of(op).variables, indices, strict=True))})

    def running(self, op: Operation) -> Iterator[Operation]:
        """The ops of a function's or a loop's body, with each scf.if replaced by the branch that is taken."""
        inner = ir.children(op)
        if op.name == "scf.if":
            with suppress(Unknown):
                taken = op.regions[0 if self.number(op.operands[0]) else 1]
                inner = [nested for nested in inner if nested.parent_region() is taken]
        for nested in inner:
            if nested.regions and not ir.is_a(nested, Trait.COUNTED_LOOP) and not ir.is_a(nested, Trait.STRUCTURED):
                yield from self.running(nested)
            else:
                yield nested

    def boxes(self, op: Operation) -> list[Box]:
        """What a structured op, a transfer, a load or a store touches."""
        if ir.is_a(op, Trait.STRUCTURED):
            return [self._box(array, [0] * ir.rank(array), self.sizes(array)) for array in _arrays(op)]
        if ir.is_a(op, Trait.TRANSFER):
            transfer = Transfer.of(op)
            lengths = dict(zip(transfer.dims, ir.shape(transfer.vector), strict=True))
            sizes = [lengths.get(dim, 1) for dim in range(ir.rank(transfer.array))]
            box = self._box(transfer.array, [*map(self.number, transfer.indices)], sizes)
            return [box._replace(written=transfer.padding is None)]
        if ir.is_a(op, Bounds.ELEMENT):
            array, *indices = views.element_address(op)
            return [self._box(array, [*map(self.number, indices)], [1] * len(indices))]
        return []

    def _box(self, array: SSAValue, starts: Sequence[int], sizes: Sequence[int]) -> Box:
        *_, array = versions(ir.through(array, "memref.cast"))
        ends = [start + size for start, size in zip(starts, sizes, strict=True)]
        with suppress(Unknown):
            ends = [*map(min, ends, self.sizes(array))]
        if op := ir.definer(array, Trait.EXTRACTS_SLICE):
            view = Slice.of(op)
            starts, sizes, inner = [*map(self.number, view.offsets)], [1] * len(view.offsets), starts
            for dim, start, end in zip(view.kept, inner, ends, strict=True):
                stride = self.number(view.strides[dim])
                starts[dim], sizes[dim] = starts[dim] + start * stride, (end - start) * stride
            return self._box(view.whole, starts, sizes)
        if (op := ir.definer(array, "tensor.pad")) and not any(map(self.number, views.padding_widths(op)[0])):
            return self._box(op.operands[0], starts, sizes)
        return Box(array, tuple(starts), tuple(ends))


def _arrays(op: Operation) -> list[SSAValue]:
    return [operand for operand in op.operands if ir.is_array(operand)]
