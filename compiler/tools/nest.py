"""The loop nest of a scheduled function, as it runs on given arguments: trip counts, working sets and the hot op."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from math import prod

from xdsl.ir import Operation, SSAValue

from gemmc.compiler.tools.point import Box, Point, Unknown
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import plain_dims
from gemmc.dialects.core.views import Loop

_WRITES = ("vector.transfer_write", "vector.store", "memref.store", "tensor.insert")


@dataclass(frozen=True)
class Statement:
    """The ops between two loops, shown by the one that does the most."""

    op: Operation
    shape: Sequence[int]
    """Of its iteration space."""
    copies: int
    """How many ops like it there are."""

    @property
    def points(self) -> int:
        return 0 if self.op.name in _WRITES else prod(self.shape) * self.copies

    def __str__(self) -> str:
        name = "store" if self.op.name in _WRITES else self.op.name
        return f"{name} {dimensions(self.shape)}".strip() + (f", {self.copies} times" if self.copies > 1 else "")


@dataclass(frozen=True)
class Level:
    """A loop, or the function itself. Its figures are those of its first iteration."""

    op: Operation
    header: str
    trips: int | None
    """None if that depends on the data."""
    boxes: Sequence[Box]
    """What one iteration touches of each array."""
    revisited: Sequence[Box]
    """Those that the last iteration touches too."""
    body: Sequence[Level | Statement]

    @property
    def bytes(self) -> int:
        return sum(box.bytes for box in self.boxes)

    @property
    def points(self) -> int:
        """Of arithmetic, in all its iterations."""
        return (self.trips or 1) * sum(item.points for item in self.body)

    def paths(self) -> Iterator[tuple[list[Level], Statement]]:
        for item in self.body:
            for levels, statement in item.paths() if isinstance(item, Level) else [([], item)]:
                yield [self, *levels], statement

    def hottest(self) -> tuple[list[Level], Statement] | None:
        """The statement that does the most arithmetic, and the levels around it, outermost first."""
        paths = [path for path in self.paths() if path[1].points]
        return max(paths, key=lambda path: path[1].points * prod(each.trips or 1 for each in path[0]), default=None)

    def rows(self, depth: int = 0) -> Iterator[tuple[int, Level | Statement]]:
        yield depth, self
        for item in self.body:
            yield from item.rows(depth + 1) if isinstance(item, Level) else [(depth + 1, item)]


def dimensions(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape))


def nest_of(op: Operation, point: Point) -> Level:
    header, trips, boxes, last = f"@{ir.word(op, 'sym_name', '')}", None, touched(op, point), {}
    if not ir.is_a(op, Trait.COUNTED_LOOP):
        trips = 1
    else:
        keyword = "parallel" if op.name == "scf.forall" else "for"
        names = (variable.name_hint or f"i{at}" for at, variable in enumerate(Loop.of(op).variables))
        header = f"{keyword} {', '.join(names)}"
        with suppress(Unknown):
            header += " in " + ", ".join(map(_range_text, point.ranges(op)))
            trips, last = point.trips(op), touched(op, point.last(op))
    body: list[Level | Statement] = []
    for is_loop, run in groupby(
        point.running(op) if trips != 0 else (), lambda each: ir.is_a(each, Trait.COUNTED_LOOP)
    ):
        ops = list(run)
        body += [nest_of(each, point) for each in ops] if is_loop else _statement(ops, point)
    body = [item for item in body if isinstance(item, Statement) or item.body]
    return Level(op, header, trips, [*boxes.values()], [box for box in boxes.values() if box in last.values()], body)


def _range_text(indices: range) -> str:
    return f"{indices.start}..{indices.stop}" + (f" step {indices.step}" if indices.step > 1 else "")


def touched(parent: Operation, point: Point) -> dict[SSAValue, Box]:
    """The box of each array that one run of a body touches. A loop in it reaches from its first to its last tile."""
    hulls: dict[SSAValue, Box] = {}
    for op in point.running(parent):
        with suppress(Unknown):
            boxes = point.boxes(op)
            if ir.is_a(op, Trait.COUNTED_LOOP) and point.trips(op):
                boxes = [*touched(op, point).values(), *touched(op, point.last(op)).values()]
            for box in boxes:
                hulls[box.array] = box.hull(hulls.get(box.array, box))
    return hulls


def _statement(ops: Sequence[Operation], point: Point) -> list[Statement]:
    shapes: dict[Operation, Sequence[int]] = {}
    for op in ops:
        with suppress(Unknown):
            if ir.is_a(op, Trait.STRUCTURED):
                shapes[op] = point.extents(op)
            elif op.name == "vector.contract":
                pairs = zip(ir.affine_maps(op), op.operands, strict=True)
                sizes = {dim or 0: n for map, v in pairs for dim, n in zip(plain_dims(map), ir.shape(v), strict=True)}
                shapes[op] = [sizes[dim] for dim in sorted(sizes)]
            elif op.name in _WRITES or _computes(op):
                shapes[op] = ir.shape(op.operands[0])
    keys = {op: (op.name, tuple(shape)) for op, shape in shapes.items()}
    statements = [Statement(op, shape, [*keys.values()].count(keys[op])) for op, shape in shapes.items()]
    return sorted(statements, key=lambda statement: -statement.points)[:1]


def _computes(op: Operation) -> bool:
    """Whether it works on data, and not on indices or conditions."""
    data = any(ir.element(value) != ir.INDEX and ir.bits(value) > 1 for value in op.operands)
    is_arithmetic = ir.is_a(op, Trait.ELEMENTWISE, Trait.VECTOR_PRODUCT, "vector.multi_reduction")
    return data and is_arithmetic and not ir.is_a(op, Trait.CONVERSION)
