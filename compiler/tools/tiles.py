"""The tiles of a product's three operands, in the order in which the loops visit them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import prod
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from gemmc.compiler.tools.point import Box, Point, Unknown
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, structured_ops
from gemmc.runtime.dtypes import Array

Visit = Sequence[Box]
"""The tiles of the two factors and of the output."""

_MOST_VISITS = 1500
_MOST_STEPS = 8
"""An innermost loop over the reduction with more steps is drawn as one."""


class Tiling(NamedTuple):
    arrays: Sequence[SSAValue]
    shapes: Sequence[tuple[int, ...]]
    visits: Sequence[Visit]
    is_coarse: bool
    """Whether inner loops with too many tiles to draw were left out."""


def last_tiling(functions: Sequence[Operation], inputs: Sequence[Array]) -> Tiling | None:
    """The last that covers its output, among versions of a function in which more and more ops are vectorized."""
    partial = None
    for tiling in filter(None, (_tiling(each, Point.entering(each, inputs)) for each in reversed(functions))):
        partial = partial or tiling
        if sum(prod(box.sizes) for box in {visit[2] for visit in tiling.visits}) >= prod(tiling.shapes[2]):
            return tiling
    return partial


def _products(function: Operation) -> list[Operation]:
    every = map(Structured.of, structured_ops(function))
    return [view.op for view in every if view.reductions and [*map(ir.is_array, view.operands)] == [True] * 3]


def _tiling(function: Operation, point: Point) -> Tiling | None:
    """That of the product with the most work, with all the ops that it has been split into."""
    whole: set[Operation] = set()
    coarse = False
    with suppress(Unknown):
        for op in _products(function):
            loops, count = [loop for loop in ir.ancestors(op) if ir.is_a(loop, Trait.COUNTED_LOOP)], 1
            long = loops and point.trips(loops[0]) > _MOST_STEPS
            if long and point.last(loops[0]).boxes(op)[2] == point.boxes(op)[2]:
                whole.add(loops.pop(0))
            for loop in reversed(loops):
                if (count := count * point.trips(loop)) > _MOST_VISITS:
                    whole.add(loop)
                    coarse = True
        groups = defaultdict[tuple[SSAValue, ...], list[Visit]](list)
        for visit in _visits(function, point, set(_products(function)), whole):
            if all(box.bytes for box in visit):
                groups[tuple(box.array for box in visit)].append(visit)
        for arrays in sorted(groups, key=lambda key: -sum(prod(box.bytes for box in v) ** 0.5 for v in groups[key])):
            return Tiling(arrays, [point.sizes(array) for array in arrays], groups[arrays], coarse)
    return None


def _visits(parent: Operation, point: Point, wanted: set[Operation], whole: set[Operation]) -> Iterator[Visit]:
    for op in point.running(parent):
        if op in wanted:
            yield point.boxes(op)
        elif ir.is_a(op, Trait.COUNTED_LOOP) and any(map(op.is_ancestor, wanted)):
            if op not in whole:
                for iteration in point.iterations(op):
                    yield from _visits(op, iteration, wanted, whole)
            elif point.trips(op):
                everything = {*whole, *ir.walk(op, Trait.COUNTED_LOOP)}
                ends = [visit for end in (point, point.last(op)) for visit in _visits(op, end, wanted, everything)]
                if ends:
                    yield [first.hull(last) for first, last in zip(ends[0], ends[-1], strict=True)]
