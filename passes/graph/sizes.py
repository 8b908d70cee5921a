"""Spells each dynamic size of a graph in terms of its arguments' sizes, so that equal sizes can be seen to be equal.

Exporters compute sizes in i64, with selects for a size of -1, and write a broadcast that may stretch as a gather:

    n = select(s < 0, 8 * s * s / 8, s); R = reshape(T, [1, 8, n, n])    =>    R = expand_shape(T, [1, 8, s, s])
    U[i] = R[select(s == 1, 0, i)]                                             U[i] = R[i]
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import add, mul, sub

from xdsl.dialects import builtin
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import INTEGER_PREDICATES
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured
from gemmc.limits import MAX_SIZE
from gemmc.passes.analysis.effects import is_pure
from gemmc.passes.analysis.index import Atom, Index, Size, map_results
from gemmc.passes.analysis.loops import extent
from gemmc.passes.analysis.polynomial import ONE, Polynomial, in_order
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.graph.generics import Input, graphs, inputs_of, set_inputs, supersede
from gemmc.passes.graph.simplify import clean
from gemmc.passes.reshaping import reshape
from gemmc.passes.rewriting import replace

_MOST_FACTOR, _MOST_DEGREE = 1 << 24, 4
_ARITHMETIC = {"arith.addi": add, "arith.subi": sub, "arith.muli": mul}
_ZERO = Polynomial.of(0)


def has_computed_sizes(function: Operation) -> bool:
    """Whether it has dynamic tensors, and no effect but to fail, so that its checks may come earlier."""
    results = (value for op in ir.body(function).ops for value in op.results)
    is_dynamic = any(ir.is_tensor(value) and ir.DYNAMIC in ir.shape(value) for value in results)
    acting = (op for op in ir.walk(function)[1:] if not op.regions and not is_pure(op))
    return is_dynamic and all(ir.is_a(op, "cf.assert", Trait.TERMINATOR) for op in acting)


def resolve_sizes(function: Operation) -> None:
    block, sizes = ir.body(function), _Sizes(function)
    start = Build(block, block.first_op)
    for check, first, second in sizes.learn_equalities():
        same = start.compare("eq", start.ssa(Index.leaf(first)), start.ssa(Index.leaf(second)))
        start.op("cf.assert", same, msg=ir.word(check, "msg")).location = check.location
    anchor = start.op("cf.assert", start.constant(1, i1), msg="the sizes are too large")
    known = {op: sizes.of(op.results[0]) for op in list(block.ops) if len(op.results) == 1 and _is_size(op.results[0])}
    for op in list(block.ops):
        if op.name == "tensor.reshape":
            _to_expansion(op, sizes)
        elif op.name == "linalg.generic" and op.results:
            _to_inputs(op, sizes)
    for op, size in known.items():
        if size is not None and anchor.is_before_in_block(op) and op.name != "arith.constant":
            _replace_size(op, size)
    anchor.operands[0] = sizes.none_overflows(Build.before(anchor))
    clean(function)


def _is_size(value: SSAValue) -> bool:
    return value.type in (ir.INDEX, builtin.i64, i1)


def _replace_size(op: Operation, size: Polynomial) -> None:
    b, type = Build.before(op), op.results[0].type
    if op.name == "arith.divsi":
        b.op("cf.assert", b.compare("ne", op.operands[1], b.like(0, type)), msg="arith.divsi divides by zero")
    replace(op, [b.constant(size.static, type) if size.static is not None else b.convert(b.ssa(size.index()), type)])


class _Sizes:
    """Evaluates integers as polynomials in the sizes of the arguments, none of which is negative."""

    def __init__(self, function: Operation) -> None:
        self.block = ir.body(function)
        self.same: dict[Size, Size] = {}
        self.known: dict[SSAValue, Polynomial | None] = {}

    def learn_equalities(self) -> Iterator[tuple[Operation, Size, Size]]:
        """Those between two sizes that the function asserts, each with its assertion."""
        for op in list(self.block.ops):
            for value in filter(_is_size, op.results):  # In order, so that no evaluation goes deep.
                self.of(value)
            test = ir.definer(op.operands[0], "arith.cmpi") if op.name == "cf.assert" else None
            if test is None or INTEGER_PREDICATES[ir.integer(test, "predicate")] != "eq":
                continue
            left, right = map(self.of, test.operands)
            if left and right and (pair := _differing(left, right)):
                first, second = sorted(pair, key=lambda size: (self.block.args.index(size.array), size.dim))
                self.same = {size: first if to == second else to for size, to in self.same.items()} | {second: first}
                self.known = {value: size and self._renamed(size) for value, size in self.known.items()}
                yield op, first, second
        self.known.clear()

    def _renamed(self, size: Polynomial) -> Polynomial | None:
        return self.form(size.index())

    def of(self, value: SSAValue) -> Polynomial | None:
        if value not in self.known:
            size = self._evaluate(value) if _is_size(value) else None
            is_moderate = size and all(abs(n) <= _MOST_FACTOR and _degree(p) <= _MOST_DEGREE for p, n in size.terms)
            self.known[value] = size if is_moderate else None
        return self.known[value]

    def form(self, index: Index) -> Polynomial | None:
        total = _ZERO
        for powers, factor in Polynomial.of(index).terms:
            term = Polynomial.of(factor)
            for atom in Counter(dict(powers)).elements():
                if (size := self._atom(atom)) is None:
                    return None
                term *= size
            total += term
        return total

    def _atom(self, atom: Atom) -> Polynomial | None:
        if not isinstance(atom, Size):
            return self.of(atom) if isinstance(atom, SSAValue) else None
        if atom.array in self.block.args:
            return Polynomial.of(self.same.get(atom, atom))
        reshaped = ir.definer(atom.array, "tensor.reshape")
        listed = ir.definer(reshaped.operands[1], "tensor.from_elements") if reshaped else None
        return self.of(listed.operands[atom.dim]) if listed else None

    def _evaluate(self, value: SSAValue) -> Polynomial | None:
        op, number = ir.definer(value), ir.constant_int(value)
        if number is not None or op is None:
            return None if number is None else Polynomial.of(abs(number) if value.type == i1 else number)
        if op.name == "tensor.dim":
            dim = ir.constant_int(op.operands[1])
            is_known = dim is not None and 0 <= dim < ir.rank(op.operands[0])
            return self.form(Index.size(op.operands[0], dim or 0)) if is_known else None
        if op.name == "affine.apply":
            return self.form(map_results(op, [Index.leaf(operand) for operand in op.operands])[0])
        if op.name == "tensor.extract":
            listed, indices = (
                ir.definer(op.operands[0], "tensor.from_elements"),
                [*map(ir.constant_int, op.operands[1:])],
            )
            is_listed = listed is not None and len(indices) == 1 and indices[0] in range(len(listed.operands))
            return self.of(listed.operands[indices[0] or 0]) if listed and is_listed else None
        return self._compute(op, [self.of(operand) for operand in op.operands]) if ir.is_a(op, "arith") else None

    def _compute(self, op: Operation, operands: Sequence[Polynomial | None]) -> Polynomial | None:
        if op.name == "arith.select":
            return None if operands[0] is None else operands[1 if operands[0] == ONE else 2]
        is_logical = op.results[0].type == i1
        if op.name == "arith.ori" and is_logical and ONE in operands:
            return ONE
        left, right = operands[0], operands[-1]
        if left is None or right is None or (op.operands[0].type == i1) != (op.name == "arith.extui"):
            return None
        if op.name == "arith.cmpi":
            return _compared(INTEGER_PREDICATES[ir.integer(op, "predicate")], left, right)
        if op.name == "arith.divsi":
            return left.divided(right)
        if op.name in ("arith.index_cast", "arith.extui") and not is_logical:
            return left
        return _ARITHMETIC[op.name](left, right) if op.name in _ARITHMETIC else None

    def none_overflows(self, b: Build) -> SSAValue:
        """Whether each term of each polynomial is small enough for all of this to be exact. Floats cannot wrap."""
        largest: dict[frozenset[tuple[Atom, int]], int] = {}
        for powers, factor in (term for size in self.known.values() if size for term in size.terms if term[0]):
            largest[powers] = max(largest.get(powers, 0), abs(factor))
        holds = b.constant(1, i1)
        for powers, factor in sorted(largest.items(), key=lambda term: in_order(term[0])):
            product = b.constant(factor, builtin.f64)
            for atom in sorted(Counter(dict(powers)).elements(), key=lambda atom: in_order([(atom, 1)])):
                size = b.convert(b.convert(b.ssa(Index.leaf(atom)), builtin.i64), builtin.f64)
                product = b.arith("arith.mulf", product, size)
            holds = b.arith("arith.andi", holds, b.compare("ole", product, b.constant(MAX_SIZE, builtin.f64)))
        return holds


def _degree(powers: Iterable[tuple[Atom, int]]) -> int:
    return sum(power for _, power in powers)


def _differing(left: Polynomial, right: Polynomial) -> tuple[Size, Size] | None:
    """The two sizes in which two products differ, if that is all."""
    if len(left.terms) != 1 or len(right.terms) != 1:
        return None
    ((first, factor),), ((second, other),) = left.terms, right.terms
    ours, theirs = Counter(dict(first)), Counter(dict(second))
    atoms = [*(ours - theirs).elements(), *(theirs - ours).elements()]
    if factor != other or (ours - theirs).total() != 1 or len(atoms) != 2:
        return None
    return (atoms[0], atoms[1]) if isinstance(atoms[0], Size) and isinstance(atoms[1], Size) else None


def _compared(predicate: str, left: Polynomial, right: Polynomial) -> Polynomial | None:
    def is_at_most(small: Polynomial, large: Polynomial) -> bool:
        return all(factor > 0 for _, factor in (large - small).terms)

    if predicate in ("eq", "ne"):
        true, false = left == right, is_at_most(left + ONE, right) or is_at_most(right + ONE, left)
        true, false = (true, false) if predicate == "eq" else (false, true)
    elif predicate[0] == "s" or (is_at_most(_ZERO, left) and is_at_most(_ZERO, right)):
        left, right = (left, right) if predicate[1] == "l" else (right, left)
        left += ONE if predicate[2] == "t" else _ZERO
        true, false = is_at_most(left, right), is_at_most(right + ONE, left)
    else:
        return None
    return ONE if true else _ZERO if false else None


def _to_expansion(op: Operation, sizes: _Sizes) -> None:
    """A tensor.reshape as expand_shape and collapse_shape, which ops can be fused across."""
    source, result = op.operands[0], op.results[0]
    if not (ir.is_array(source) and ir.is_array(result)):
        return
    old, new = ([sizes.form(size) for size in Index.sizes(value)] for value in (source, result))
    before, after = ([size.index() for size in each if size] for each in (old, new))
    if None not in (*old, *new) and (reshaped := reshape(Build.before(op), source, after, before)) is not None:
        supersede(op, [reshaped])


def _to_inputs(op: Operation, sizes: _Sizes) -> None:
    """A gather at the op's own indices becomes an input, and needs no checks."""
    view = Structured.of(op)
    extents = [sizes.form(extent(view, loop)) for loop in view.loops]

    def loop_of(value: SSAValue, size: Polynomial | None) -> int | None:
        """The loop whose index this is, if it runs up to that size."""
        index = ir.definer(value, "linalg.index")
        return loop if index and size and extents[loop := ir.integer(index, "dim")] == size else None

    for inner in list(view.body.ops):
        if inner.name == "arith.select" and ir.constant_int(inner.operands[1]) == 0:
            test = ir.definer(inner.operands[0], "arith.cmpi")
            is_unit = (
                test and INTEGER_PREDICATES[ir.integer(test, "predicate")] == "eq" and sizes.of(test.operands[1]) == ONE
            )
            if test and is_unit and loop_of(inner.operands[2], sizes.of(test.operands[0])) is not None:
                replace(inner, inner.operands[2:])
        elif inner.name == "arith.cmpi" and INTEGER_PREDICATES[ir.integer(inner, "predicate")] in ("ult", "slt"):
            if loop_of(inner.operands[0], sizes.of(inner.operands[1])) is not None:
                replace(inner, [Build.before(inner).constant(1, i1)])
        elif inner.name == "tensor.extract" and not ir.defined_in(tensor := inner.operands[0], op):
            indices: list[AffineExpr] = []
            for index, size in zip(inner.operands[1:], map(sizes.form, Index.sizes(tensor)), strict=True):
                if size == ONE and ir.constant_int(index) == 0:
                    indices.append(AffineConstantExpr(0))
                elif (loop := loop_of(index, size)) is not None:
                    indices.append(AffineDimExpr(loop))
            if len(indices) == ir.rank(tensor):
                view = Structured.of(op)
                replace(inner, [view.body.insert_arg(ir.element(tensor), len(view.inputs))])
                set_inputs(op, [*inputs_of(view), Input(tensor, AffineMap(len(view.loops), 0, tuple(indices)))])


@dataclass(frozen=True)
class ResolveSizesPass(Pass):
    """Spell dynamic sizes in terms of the arguments', and write reshapes and broadcasts so that they can be fused."""

    name = "gemmc-resolve-sizes"

    def run(self, root: Operation) -> None:
        for function in filter(has_computed_sizes, graphs(root)):
            resolve_sizes(function)
