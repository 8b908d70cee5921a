"""Every structured linalg op, as whole-array operations wherever those give what its loops would.

In order of preference, an op runs as matrix products, as its body on boxes of the iteration space, or point by point.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Bounds, Trait
from gemmc.dialects.core.structured import Structured, plain_dims, projected_dims
from gemmc.limits import SUM_BLOCK
from gemmc.runtime.dtypes import Array
from gemmc.runtime.interpreter.affine import evaluator
from gemmc.runtime.interpreter.code import Code, Frame, Instruction, instruction
from gemmc.runtime.interpreter.control import points
from gemmc.runtime.interpreter.ownership import owned
from gemmc.runtime.interpreter.reductions import BlasCall, aligned, fold
from gemmc.runtime.interpreter.storage import Fault, check_indices, dtype_of, overlap, readable, writable

BOX_POINTS = 1 << 17


def _broadcasts(op: Operation) -> bool:
    """Whether its kernel takes arrays in place of scalars."""
    computes = ir.is_a(op, Trait.ELEMENTWISE, Trait.CONSTANT, Trait.AFFINE_EXPRESSION, "linalg.index", "linalg.yield")
    reads_element = ir.is_a(op, Bounds.ELEMENT) and ir.is_array(op.operands[0])
    return (computes or reads_element) and all(map(_is_scalar, op.results))


@instruction("linalg.index")
def _index(op: Operation, code: Code) -> None:
    """The structured op around it fills its slot."""


@instruction(Trait.STRUCTURED)
def _structured(op: Operation, code: Code) -> Instruction:
    return _Nest(Structured.of(op), code).run


class _Nest:
    def __init__(self, view: Structured, code: Code) -> None:
        self.view, self.count, self.watch = view, len(view.inputs), code.program.watch
        self.read, self.write = code.reader(view.operands), code.writer(view.op.results)
        self.sources = [view.sources(loop) for loop in view.loops]
        self.dims = [projected_dims(map) for map in view.maps]
        self.maps = [evaluator(map) for map in view.maps]
        self.body = code.block(view.body)
        self.indices = [
            (code.slot(op.results[0]), ir.integer(op, "dim"))
            for op in ir.walk(view.op, "linalg.index")
            if next(parent for parent in ir.ancestors(op) if ir.is_a(parent, Trait.STRUCTURED)) is view.op
        ]
        ops = list(view.body.ops)
        self.broadcasts = all(map(_broadcasts, ops))
        self.loaded = code.reader(op.operands[0] for op in ops if op.name == "memref.load")

        # Points that differ in a loop that every output names write different elements, so their order is free.
        self.ordered = [loop for loop in view.loops if any(loop not in plain_dims(map) for map in view.output_maps)]
        self.order = [*self.ordered, *(loop for loop in view.loops if loop not in self.ordered)]
        combiners = list(filter(None, map(view.combiner, range(len(view.outputs)))))
        self.kinds: list[str] = []
        if self.broadcasts and self.ordered and len(combiners) == len(view.outputs) and None not in self.dims:
            self.kinds = [combiner.kind for combiner in combiners]
            self.terms = code.block(view.body, [c.op for c in combiners], [c.value for c in combiners])
        self.product = None
        if view.factors:
            left, right, out = (dims or () for dims in self.dims)
            self.product = BlasCall.of(left, right, out, dtype_of(view.outputs[0]))
            self.factors = code.block(view.body, ops[-3:], view.factors)

    def run(self, frame: Frame) -> None:
        values = self.read(frame)
        outputs = list(map(owned if self.view.on_tensors else writable, values[self.count :]))
        arrays = [*(np.asarray(readable(value)) for value in values[: self.count]), *outputs]
        sizes = self._sizes(arrays)
        if self.watch:
            self.watch(self.view, sizes)
        if 0 in sizes:
            pass
        elif not self.broadcasts or (not self.view.on_tensors and self._aliased(frame, arrays)):
            self._by_points(frame, arrays, sizes)
        elif self.product and self.product.can_add_to(outputs[0]):
            left, right = map(np.asarray, self.factors(frame, arrays))
            self.product.add(left, right, outputs[0])
        elif self.kinds or any(sizes[loop] > 1 for loop in self.order[len(self.ordered) :]):
            self._by_boxes(frame, arrays, sizes)
        else:
            self._by_points(frame, arrays, sizes)
        self.write(frame, outputs)

    def _sizes(self, arrays: Sequence[Array]) -> list[int]:
        sizes = []
        for loop, ((first, first_dim), *others) in enumerate(self.sources):
            sizes.append(size := arrays[first].shape[first_dim])
            for number, dim in others:
                if arrays[number].shape[dim] != size:
                    raise Fault(
                        f"has mismatched shapes: {self.view.loop_names[loop]} is {size} in operand {first} (dimension "
                        f"{first_dim}) but {arrays[number].shape[dim]} in operand {number} (dimension {dim}); "
                        "make them equal"
                    )
        return sizes

    def _aliased(self, frame: Frame, arrays: Sequence[Array]) -> bool:
        """Whether one point may see what another writes, other than through the same element of the same output."""
        outputs = arrays[self.count :]
        for (first, a), (second, b) in combinations(enumerate(arrays), 2):
            if second >= self.count and overlap(a, b):
                same = a.__array_interface__ == b.__array_interface__ and self.dims[first] == self.dims[second]
                if self.ordered or not same or self.dims[first] is None or self.product:
                    return True
        loaded = [readable(memref) for memref in self.loaded(frame)]
        return any(_repeats(output) or any(overlap(output, other) for other in loaded) for output in outputs)

    def _element(self, number: int, array: Array, point: Sequence[Any]) -> tuple[Any, ...]:
        check_indices(indices := self.maps[number](point), array.shape)
        return indices

    def _by_points(self, frame: Frame, arrays: Sequence[Array], sizes: Sequence[int]) -> None:
        for point in points([range(size) for size in sizes]):
            for slot, loop in self.indices:
                frame[slot] = point[loop]
            places = [(array, self._element(number, array, point)) for number, array in enumerate(arrays)]
            results = self.body(frame, [array[index] for array, index in places])
            for (array, index), result in zip(places[self.count :], results, strict=True):
                array[index] = result

    def _boxes(self, sizes: Sequence[int], is_long: bool) -> Iterator[list[slice]]:
        """The iteration space in pieces of bounded size, each as a slice for every loop of `order`."""
        extents, room = [], BOX_POINTS
        for loop in reversed(self.order):
            most = max(1, room // SUM_BLOCK) if is_long and loop not in self.ordered else room
            extents.append(min(sizes[loop], most) if self.kinds or loop not in self.ordered else 1)
            room //= extents[-1]
        loops = [(sizes[loop], extent) for loop, extent in zip(self.order, reversed(extents), strict=True)]
        for corner in points([range(0, size, extent) for size, extent in loops]):
            yield [slice(at, min(at + extent, size)) for at, (size, extent) in zip(corner, loops, strict=True)]

    def _by_boxes(self, frame: Frame, arrays: Sequence[Array], sizes: Sequence[int]) -> None:
        order, pairs = self.order, list(zip(arrays, self.dims, strict=True))
        views = [array if dims is None else aligned(array, dims, order) for array, dims in pairs]
        is_long = bool(self.kinds) and self.view.sums_floats and prod(sizes[loop] for loop in self.ordered) > SUM_BLOCK
        for box in self._boxes(sizes, is_long):
            grid: list[Array] = []
            if self.indices or None in self.dims:
                ranges = [np.arange(part.start, part.stop) for part in box]
                grid = [aligned(ranges[order.index(loop)], [loop], order) for loop in self.view.loops]
            for slot, loop in self.indices:
                frame[slot] = grid[loop]
            places = [
                (view, self._element(number, view, grid) if dims is None else self._part(dims, box))
                for number, (view, dims) in enumerate(zip(views, self.dims, strict=True))
            ]
            arguments = [view[index] for view, index in places]
            results = self._folded(frame, arguments, box, is_long) if self.kinds else self.body(frame, arguments)
            if len(results) > 1:  # A result may be a view of another output.
                results = [np.array(result) for result in results]
            for (view, index), result in zip(places[self.count :], results, strict=True):
                view[index] = result

    def _part(self, dims: Sequence[int], box: Sequence[slice]) -> tuple[slice, ...]:
        return tuple(part if loop in dims else slice(None) for loop, part in zip(self.order, box, strict=True))

    def _folded(self, frame: Frame, arguments: Sequence[Array], box: Sequence[slice], in_pairs: bool) -> list[Array]:
        shape, results = [part.stop - part.start for part in box], []
        for number, terms in enumerate(self.terms(frame, arguments), self.count):
            axes = tuple(axis for axis, loop in enumerate(self.order) if loop not in (self.dims[number] or ()))
            kind, total = self.kinds[number - self.count], arguments[number]
            folded = fold(kind, total.squeeze(axes), np.broadcast_to(terms, shape), axes, in_pairs=in_pairs)
            results.append(np.reshape(folded, total.shape))
        return results


def _is_scalar(value: SSAValue) -> bool:
    return ir.element(value) == value.type


def _repeats(array: Array) -> bool:
    """Whether two indices may name the same element."""
    reach = 0
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride <= reach:
            return True
        reach += stride * (size - 1)
    return False
