"""Finds the columns that a causal mask rules out of a group of rows, so that a tile need not compute them.

Each value of the group is bounded, once for the columns `j > i + offset` and once for the others. The first may be left
out if they then add nothing to any reduction. That holds only for moderate inputs, which is checked at run time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isnan

from xdsl.dialects import builtin
from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from gemmc.dialects.arith import neutral
from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import INTEGER_PREDICATES
from gemmc.dialects.core.ir import Mixed
from gemmc.dialects.core.structured import Structured, projection
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.build import Build
from gemmc.passes.graph.rows import RowLoops, loops_across
from gemmc.passes.reshaping import collapse
from gemmc.passes.rewriting import free_values, replace
from gemmc.passes.transforms.basic_ops import filled
from gemmc.passes.transforms.cut import Span

_MODERATE = 2.0**20
_LARGEST = 2.0**120
_LONGEST = 2**32
_Range = tuple[float, float] | None
"""The least and the most that a number can be. None stands for anything, NaN too."""
_HOLDS = {"sle": (0, 0), "slt": (-1, 0), "sgt": (0, 1), "sge": (-1, 1)}
"""For `a - b` that rises with the column: the largest difference that is kept, and what the test gives beyond that."""
_MIRRORED = {"sle": "sge", "slt": "sgt", "sgt": "slt", "sge": "sle"}


@dataclass(frozen=True)
class Mask:
    columns: dict[Operation, int]
    """The loop over the columns, in each op that has one."""
    offset: int
    inputs: list[SSAValue]
    """The arrays and numbers that must be of moderate size."""

    def check(self, b: Build) -> SSAValue:
        """1 if they are, and otherwise 0."""
        holds = b.constant(1, i1)
        for value in self.inputs:
            if not ir.is_array(value):
                size = b.arith("math.absf", value)
                holds = b.arith("arith.andi", holds, b.compare("ole", size, b.like(_MODERATE, size)))
                continue
            value = collapse(b, value, [range(ir.rank(value))]) if ir.rank(value) else value
            element, rank = ir.element(value), ir.rank(value)
            inner = b.inside(body := Block(arg_types=[element, element]))
            inner.op(
                "linalg.yield", inner.arith("arith.addf", body.args[1], inner.arith("arith.mulf", *[body.args[0]] * 2))
            )
            zero, maps = filled(b, b.constant(0, element), ()), [AffineMap.identity(rank), projection(rank, ())]
            squares = b.value(
                "tensor.extract", element, b.generic([value], [zero], maps, body, range(rank)).results[0], ()
            )
            holds = b.arith("arith.andi", holds, b.compare("ole", squares, b.constant(_MODERATE**2, element)))
        return b.value("arith.index_castui", ir.INDEX, holds)

    def kept(self, b: Build, is_safe: SSAValue, rows: Span) -> Span:
        op, loop = next(iter(self.columns.items()))
        length = extent(Structured.of(op), loop)
        needed = b.ssa(Index.leaf(rows.offset) + rows.size + self.offset)
        end = b.arith("arith.select", b.compare("eq", is_safe, b.constant(1)), needed, b.ssa(length))
        return Span(0, b.minimum(length, b.maximum(1, end)))


def find_mask(members: dict[Operation, RowLoops], across: int) -> Mask | None:
    views = [Structured.of(op) for op in members]
    for view in views:
        for test in ir.walk(view.op, "arith.cmpi"):
            found = _diagonal(test, members[view.op][across])
            columns = found and _columns(views, view, found[0])
            if found and columns and (inputs := _inputs_that_matter(views, columns, test, found[2])) is not None:
                return Mask(columns, found[1], inputs)
    return None


def _diagonal(test: Operation, row: int) -> tuple[int, int, int] | None:
    """For a test of whether `column > row + offset`: the column's loop, the offset, and what it gives if so."""
    left, right = map(_linear, test.operands)
    predicate = INTEGER_PREDICATES[ir.integer(test, "predicate")]
    if left is None or right is None or predicate not in _HOLDS:
        return None
    left.subtract(right)
    if left[row] == 1:
        left, predicate = Counter({key: -factor for key, factor in left.items()}), _MIRRORED[predicate]
    others = [loop for loop, factor in left.items() if factor and loop not in (None, row)]
    limit, beyond = _HOLDS[predicate]
    if left[row] != -1 or len(others) != 1 or others[0] is None or left[others[0]] != 1 or limit < left[None]:
        return None
    return others[0], limit - left[None], beyond


def _linear(value: SSAValue) -> Counter[int | None] | None:
    """The factor of each loop's index, and under None a constant."""
    op, number = ir.definer(value), ir.constant_int(value)
    if op is None or ir.bits(value) != 64:
        return None
    if number is not None:
        return Counter({None: number}) if abs(number) < _LONGEST else None
    if op.name == "linalg.index":
        return Counter([ir.integer(op, "dim")])
    if op.name == "arith.index_cast":
        return _linear(op.operands[0])
    terms = [_linear(operand) for operand in op.operands] if op.name in ("arith.addi", "arith.subi") else [None, None]
    if terms[0] is not None and terms[1] is not None:
        (terms[0].update if op.name == "arith.addi" else terms[0].subtract)(terms[1])
        return terms[0]
    return None


def _columns(views: Sequence[Structured], first: Structured, loop: int) -> dict[Operation, int] | None:
    """None unless every tensor in the group is read along the loop that it was written along."""
    by_op, columns = {view.op: view for view in views}, {first.op: loop}
    edges = [
        (producer, view.op, loops_across(by_op[producer], view, number))
        for view in views
        for number, value in enumerate(view.inputs)
        if (producer := ir.definer(value)) in by_op and producer is not None
    ]
    for _ in views:
        for producer, consumer, loops in edges:
            for own, theirs in loops.items():
                if theirs is None or (columns.get(producer) != own and columns.get(consumer) != theirs):
                    continue
                if columns.setdefault(producer, own) != own or columns.setdefault(consumer, theirs) != theirs:
                    return None
    return None if columns.get(views[-1].op) in views[-1].parallels else columns


def _inputs_that_matter(
    views: Sequence[Structured], columns: dict[Operation, int], test: Operation, beyond: int
) -> list[SSAValue] | None:
    inputs: list[SSAValue] = []
    ranges: dict[SSAValue, tuple[_Range, _Range]] = {}  # In the columns that are kept, and in the others.
    for view in views:
        outer = [value for value in free_values(view.op)[len(view.operands) :] if ir.constant(value) is None]
        for value in (*view.inputs, *outer):
            if value not in ranges:
                is_checked = ir.is_float(value) and ir.bits(value) >= 32
                inputs += [value] if is_checked else []
                ranges[value] = ((-2 * _MODERATE, 2 * _MODERATE),) * 2 if is_checked else (None, None)
        combiner = view.combiner() if view.reductions else None
        term = combiner.value if combiner else view.yielded[0]
        kept, masked = (
            _evaluate(
                view,
                {value: ranges[value][side] for value in (*view.inputs, *outer)},
                test,
                (1 - beyond, beyond)[side],
                term,
            )
            for side in range(2)
        )
        if columns.get(view.op) in view.reductions:
            if combiner is None or masked != (neutral(combiner.kind, term),) * 2:
                return None
            masked = kept  # The first column is always kept.
        if view.reductions:
            kept, masked = _reduced(view, kept), _reduced(view, masked)
        ranges[view.op.results[0]] = kept, masked
    return inputs


def _reduced(view: Structured, term: _Range) -> _Range:
    combiner, fill = view.combiner(), ir.definer(view.outputs[0], "linalg.fill")
    if not (term and combiner and fill) or ir.constant(fill.operands[0]) != neutral(combiner.kind, combiner.value):
        return None
    if combiner.op.name == "arith.maximumf":
        return term if len(view.reductions) == 1 else None
    most = max(map(abs, term)) * _LONGEST
    return _bounded(-most, most) if combiner.op.name == "arith.addf" else None


def _evaluate(
    view: Structured, given: dict[SSAValue, _Range], test: Operation, outcome: int, value: SSAValue
) -> _Range:
    known = given | {argument: given[each] for argument, each in zip(view.body.args, view.inputs, strict=False)}
    known[test.results[0]] = outcome, outcome

    def of(value: SSAValue) -> _Range:
        if value not in known:
            op, number = ir.definer(value), ir.constant(value)
            if number is not None:
                known[value] = (
                    None if isnan(number) else (abs(number), abs(number)) if ir.bits(value) == 1 else (number, number)
                )
            elif (
                op
                and ir.defined_in(value, view.op)
                and (ir.bits(value) == 1 or (ir.is_float(value) and ir.bits(value) >= 32))
            ):
                known[value] = _apply(op.name, [of(operand) for operand in op.operands])
        return known.get(value)

    return of(value)


def _apply(name: str, operands: Sequence[_Range]) -> _Range:
    if name == "arith.select":
        condition, first, second = operands
        if condition in ((1, 1), (0, 0)):
            return first if condition == (1, 1) else second
        return first if first == second else first and second and _bounded(*first, *second)
    if name == "arith.andi" and (0, 0) in operands:
        return 0, 0
    known = [each for each in operands if each]
    if len(known) < len(operands) or not known:
        return None
    (low, high), (right_low, right_high) = known[0], known[-1]
    if name == "arith.andi":
        return low * right_low, high * right_high
    if name in ("arith.extf", "arith.truncf"):
        return known[0] if high == -inf else _bounded(low, high)
    if name == "math.exp":
        return (0, 0) if high == -inf else None
    if name == "arith.subf":
        name, right_low, right_high = "arith.addf", -right_high, -right_low
    if name == "arith.addf":
        is_least = min(high, right_high) == -inf and max(high, right_high) < inf
        return (-inf, -inf) if is_least else _bounded(low + right_low, high + right_high)
    if name == "arith.mulf":
        return _bounded(low * right_low, low * right_high, high * right_low, high * right_high)
    return None


def _bounded(*ends: float) -> _Range:
    """With room for the roundings."""
    return (min(ends), max(ends)) if all(abs(end) <= _LARGEST for end in ends) else None


def narrow_tests(op: Operation, loop: int, lanes: int, offset: Mixed) -> None:
    """In a tile of so many lanes along a loop, compare positions as 32-bit integers, twice as many to a register."""
    for test in ir.walk(op, "arith.cmpi"):
        left, right = map(_linear, test.operands)
        predicate = INTEGER_PREDICATES[ir.integer(test, "predicate")]
        if left is None or right is None or predicate.startswith("u"):
            continue
        left.subtract(right)
        if abs(sign := left.pop(loop, 0)) != 1:
            continue
        b = Build.before(test)
        rest = b.constant(left.pop(None, 0))
        terms = [(b.value("linalg.index", ir.INDEX, dim=other), factor) for other, factor in left.items() if factor]
        for term, factor in (*terms, (b.ssa(offset), sign)):
            rest = b.arith("arith.addi", rest, b.arith("arith.muli", term, b.constant(factor)))
        rest = b.arith("arith.maxsi", b.arith("arith.minsi", rest, b.constant(lanes)), b.constant(-lanes))
        lane = b.arith("arith.subi", b.value("linalg.index", ir.INDEX, dim=loop), b.ssa(offset))
        lane = b.arith("arith.muli", b.convert(lane, builtin.i32), b.constant(-sign, builtin.i32))
        replace(test, [b.compare(predicate, b.convert(rest, builtin.i32), lane)])
