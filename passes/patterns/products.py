"""The patterns between contractions, outer products, multiply-adds and reductions of vectors.

contract(A, B, C)        =>    for k: C = outerproduct(A[:, k], B[k], C)
outerproduct(a, b, C)    =>    for m: C[m] = fma(a[m], b, C[m])
"""

from __future__ import annotations

from functools import partial, reduce
from itertools import product
from math import prod
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.arith import combiner_op
from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import Property, array_of
from gemmc.dialects.core.structured import projected_dims, projection, reduction_flags
from gemmc.dialects.transform.syntax import enum_word
from gemmc.dialects.vector.rules import iteration_shape
from gemmc.dialects.vector.syntax import IteratorTypeAttr, kind_attribute
from gemmc.passes.analysis.boxes import is_masked
from gemmc.passes.build import Build
from gemmc.passes.canonicalize.folds import become
from gemmc.passes.patterns.sets import PATTERNS
from gemmc.passes.transforms.vectorize import fold_extensions


class _Operand(NamedTuple):
    """A vector with the loop along each of its axes, or a scalar with none."""

    value: SSAValue
    loops: tuple[int, ...]

    def leading(self, b: Build, loop: int) -> _Operand:
        if loop not in self.loops:
            return self
        loops = (loop, *(other for other in self.loops if other != loop))
        return _Operand(b.transpose(self.value, [self.loops.index(each) for each in loops]), loops)

    def at(self, b: Build, loop: int, index: int) -> _Operand:
        return _Operand(b.extract(self.value, index), self.loops[1:]) if loop in self.loops else self


def _multiply_add(b: Build, left: SSAValue, right: SSAValue, total: SSAValue | None, kind: str) -> SSAValue:
    if total and kind == "add" and ir.is_float(total) and ir.is_vector(total):
        return b.arith("vector.fma", left, right, total)
    term = b.arith(combiner_op("mul", left), left, right)
    return b.arith(combiner_op(kind, total), total, term) if total else term


class _Contraction:
    """Takes one loop at a time out of a contraction, until what is left is one op of the strategy."""

    def __init__(self, op: Operation, strategy: str) -> None:
        self.b, self.kind, self.strategy, self.sizes = (
            Build.before(op),
            ir.word(op, "kind"),
            strategy,
            iteration_shape(op),
        )

    def lower(self, left: _Operand, right: _Operand, total: _Operand) -> SSAValue:
        b, reduced = self.b, [loop for loop in (*left.loops, *right.loops) if loop not in total.loops]
        if not self._fits(left, right, total):
            loop, result = total.loops[0], total.value
            left, right = left.leading(b, loop), right.leading(b, loop)
            for index in range(self.sizes[loop]):
                result = b.insert_at(
                    self.lower(*(each.at(b, loop, index) for each in (left, right, total))), result, index
                )
            return result
        if self.strategy == "dot" and len(left.loops) == 1 and left.loops == right.loops:
            terms = _multiply_add(b, left.value, right.value, None, self.kind)
            return b.value("vector.reduction", total.value.type, terms, total.value, kind=kind_attribute(self.kind))
        if not reduced:
            return self._product(left, right, total)
        left, right = left.leading(b, reduced[0]), right.leading(b, reduced[0])
        for index in range(self.sizes[reduced[0]]):
            value = self.lower(left.at(b, reduced[0], index), right.at(b, reduced[0], index), total)
            total = total._replace(value=value)
        return total.value

    def _fits(self, left: _Operand, right: _Operand, total: _Operand) -> bool:
        """Whether the parallel loops are those of one op."""
        if self.strategy != "outerproduct":
            return self.strategy == "parallelarith" or not total.loops
        own = [[loop for loop in total.loops if loop in each.loops] for each in (left, right)]
        return len(total.loops) < 2 or (len(total.loops) == 2 and sorted(own) == sorted([loop] for loop in total.loops))

    def _product(self, left: _Operand, right: _Operand, total: _Operand) -> SSAValue:
        b = self.b
        if not total.loops:
            return _multiply_add(b, left.value, right.value, total.value, self.kind)
        for first, second in ((left, right), (right, left)):
            if self.strategy == "outerproduct" and first.loops and first.loops + second.loops == total.loops:
                operands = first.value, second.value, total.value
                return b.value("vector.outerproduct", total.value.type, *operands, kind=kind_attribute(self.kind))
        factors = [b.spread(_vector(b, each.value), each.loops, total.loops, self.sizes) for each in (left, right)]
        return _multiply_add(b, factors[0], factors[1], total.value, self.kind)


def _vector(b: Build, value: SSAValue) -> SSAValue:
    return b.reshape("broadcast", value, ir.shape(value))


@PATTERNS.on("vector.lower_contraction", "vector.contract")
def _lower_contraction(op: Operation, options: Operation) -> bool:
    strategy = enum_word(options, "lowering_strategy", "contraction", "outerproduct")
    if (
        strategy == "llvmintr"
        or is_masked(op)
        or any(ir.is_vector(value) and not ir.rank(value) for value in op.operands)
    ):
        return False
    lowering, maps = _Contraction(op, strategy), ir.affine_maps(op)
    values = (lowering.b.convert(value, ir.element(op.results[0])) for value in op.operands)
    return become(
        op, lowering.lower(*(_Operand(v, projected_dims(m) or ()) for v, m in zip(values, maps, strict=True)))
    )


@PATTERNS.on("vector.lower_outerproduct", "vector.outerproduct")
def _lower_outer_product(op: Operation, options: Operation) -> bool:
    if is_masked(op):
        return False
    b, kind, (left, right, *total) = Build.before(op), ir.word(op, "kind"), op.operands
    if not ir.is_vector(right):
        return become(
            op, _multiply_add(b, left, b.reshape("broadcast", right, ir.shape(left)), next(iter(total), None), kind)
        )
    result = b.like(0, op.results[0])
    for row in range(ir.shape(left)[0]):
        factor = b.reshape("broadcast", b.extract(left, row), ir.shape(right))
        result = b.insert_at(
            _multiply_add(b, factor, right, b.extract(total[0], row) if total else None, kind), result, row
        )
    return become(op, result)


@PATTERNS.on("vector.lower_multi_reduction", "vector.multi_reduction")
def _lower_multi_reduction(op: Operation, options: Operation) -> bool:
    if is_masked(op):
        return False
    b, kind, (terms, total) = Build.before(op), ir.word(op, "kind"), op.operands
    reduced, shape = sorted(ir.ints(op, "reduction_dims")), ir.shape(total)
    kept, length = [dim for dim in range(ir.rank(terms)) if dim not in reduced], prod(ir.shape(terms)) // prod(shape)
    if kept and enum_word(options, "lowering_strategy", "reduction", "innerparallel") == "innerparallel":
        rows = b.reshape("shape_cast", b.transpose(terms, [*reduced, *kept]), [length, *shape])
        return become(
            op, reduce(partial(b.arith, combiner_op(kind, total)), (b.extract(rows, at) for at in range(length)), total)
        )
    rows = b.reshape("shape_cast", b.transpose(terms, [*kept, *reduced]), [*shape, length])
    for position in product(*map(range, shape)):
        row, start = (b.extract(value, *position) if kept else value for value in (rows, total))
        value = b.value("vector.reduction", start.type, row, start, kind=kind_attribute(kind))
        total = b.insert_at(value, total, *position) if kept else value
    return become(op, total)


@PATTERNS.on("vector.reduction_to_contract", "vector.multi_reduction")
def _to_contraction(op: Operation, options: Operation) -> bool:
    terms, reduced = ir.definer(op.operands[0], "arith.mulf", "arith.muli"), ir.ints(op, "reduction_dims")
    if terms is None or ir.word(op, "kind") != "add" or is_masked(op) or not reduced:
        return False
    loops = range(ir.rank(op.operands[0]))
    whole, kept = projection(len(loops), loops), projection(len(loops), [loop for loop in loops if loop not in reduced])
    attributes: dict[str, Property] = {
        "indexing_maps": array_of([whole, whole, kept]),
        "iterator_types": array_of(IteratorTypeAttr("reduction" if loop in reduced else "parallel") for loop in loops),
        "kind": kind_attribute("add"),
    }
    operands = *terms.operands, op.operands[1]
    return become(op, Build.before(op).value("vector.contract", op.results[0].type, *operands, **attributes))


@PATTERNS.on("vector.reduction_to_contract", "vector.contract")
def _absorb_layout(op: Operation, options: Operation) -> bool:
    """A contraction's map takes the place of a transpose, or of a broadcast along loops that the other factor keeps."""
    maps, reduces = list(ir.affine_maps(op)), reduction_flags(op)
    for at in range(2):
        loops, maker = (
            projected_dims(maps[at]) or (),
            ir.definer(op.operands[at], "vector.transpose", "vector.broadcast"),
        )
        if maker is None or not (rank := ir.rank(maker.operands[0])):
            continue
        if maker.name == "vector.transpose":
            loops = tuple(loops[ir.ints(maker, "permutation").index(axis)] for axis in range(rank))
        elif ir.shape(maker.operands[0]) == ir.shape(op.operands[at])[-rank:] and all(
            not reduces[loop] and loop in maps[1 - at].used_dims() for loop in loops[:-rank]
        ):
            loops = loops[-rank:]
        else:
            continue
        op.operands[at], maps[at] = maker.operands[0], projection(len(reduces), loops)
        op.properties["indexing_maps"] = array_of(maps)
        return True
    return False


PATTERNS.on("vector.fold_arith_extension", "vector.contract")(lambda op, _: fold_extensions(op))
