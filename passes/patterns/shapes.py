"""The patterns that spell a change of a vector's shape as extracts and inserts.

transpose(v)    =>    for i, j: w[j, i] = v[i, j]
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import dropwhile, product
from math import gcd, prod

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.builder import array_of
from gemmc.dialects.core.record import Trait
from gemmc.dialects.transform.syntax import enum_word
from gemmc.passes.analysis.boxes import is_masked
from gemmc.passes.build import Build
from gemmc.passes.canonicalize.folds import become
from gemmc.passes.lowering.expand import EXPANSIONS
from gemmc.passes.patterns.sets import PATTERNS
from gemmc.passes.rewriting import replace, retype, wrap


@PATTERNS.on("vector.lower_transpose", "vector.transpose")
def _lower_transpose(op: Operation, options: Operation) -> bool:
    b, (source,), (result,), order = Build.before(op), op.operands, op.results, ir.ints(op, "permutation")
    moved = max((axis + 1 for axis, other in enumerate(order) if axis != other), default=0)
    if not moved:
        return become(op, source)
    if enum_word(options, "lowering_strategy", "transpose", "eltwise") == "eltwise":
        vector = b.like(0, result)
        for position in product(*map(range, ir.shape(result)[:moved])):
            part = b.extract(source, *(position[order.index(axis)] for axis in range(moved)))
            vector = b.insert_at(part, vector, *position)
        return become(op, vector)
    flat, strides = b.reshape("shape_cast", source, [prod(ir.shape(source))]), views.row_major(ir.shape(source))
    offsets = ([at * strides[axis] for at in range(ir.shape(source)[axis])] for axis in order)
    shuffled = b.value("vector.shuffle", flat.type, flat, flat, mask=[sum(terms) for terms in product(*offsets)])
    return become(op, b.reshape("shape_cast", shuffled, ir.shape(result)))


@PATTERNS.on("vector.lower_shape_cast", "vector.shape_cast")
def _lower_shape_cast(op: Operation, options: Operation) -> bool:
    """The longest runs that lie within a row of both move at once."""
    b, (source,), (result,) = Build.before(op), op.operands, op.results
    if not (ir.rank(source) and ir.rank(result)):
        return False
    length, vector = gcd(ir.shape(source)[-1], ir.shape(result)[-1]), b.like(0, result)

    def runs(value: SSAValue) -> Iterator[Sequence[int]]:
        *outer, last = ir.shape(value)
        return product(*map(range, outer), range(0, last, length))

    for (*row, start), target in zip(runs(source), runs(result), strict=True):
        part = b.extract(source, *row) if row else source
        if ir.shape(part) != (length,):
            box = {"offsets": array_of([start]), "sizes": array_of([length]), "strides": array_of([1])}
            part = b.value("vector.extract_strided_slice", ir.vector_type([length], part), part, **box)
        vector = b.insert_lanes(part, vector, target)
    return become(op, vector)


@PATTERNS.on("vector.lower_broadcast", "vector.broadcast")
def _lower_broadcast(op: Operation, options: Operation) -> bool:
    """Only that of a scalar stays."""
    b, (source,), (result,) = Build.before(op), op.operands, op.results
    if not ir.is_vector(source) or not ir.rank(result):
        return False
    if ir.shape(source) in ((), (1,)):
        return become(op, b.reshape("broadcast", b.extract(source, *[0] * ir.rank(source)), ir.shape(result)))
    vector = b.like(0, result)
    for row in range(ir.shape(result)[0]):
        part = source if ir.rank(source) < ir.rank(result) else b.extract(source, row % ir.shape(source)[0])
        vector = b.insert_at(b.reshape("broadcast", part, ir.shape(result)[1:]), vector, row)
    return become(op, vector)


@PATTERNS.on(
    "vector.cast_away_vector_leading_one_dim vector.drop_unit_dims_with_shape_cast", Trait.ELEMENTWISE, "vector.fma"
)
def _without_unit_dims(op: Operation, options: Operation) -> bool:
    shape = ir.shape(op.results[0])
    if options.name.endswith("shape_cast"):
        narrow = tuple(size for size in shape if size != 1) or (1,)
    else:
        narrow = tuple(dropwhile(lambda size: size == 1, shape)) or (1,)
    if not ir.is_vector(op.results[0]) or len(narrow) >= len(shape) or is_masked(op):
        return False
    b = Build.before(op)
    op.set_operands([b.reshape("shape_cast", value, narrow) if ir.is_vector(value) else value for value in op.operands])
    for result in op.results:
        wrap(
            retype(result, ir.vector_type(narrow, result)),
            lambda value: Build.after(op).reshape("shape_cast", value, shape),
        )
    return True


@PATTERNS.on("vector.lower_masks vector.lower_create_mask", "vector.create_mask")
def _mask_by_rows(op: Operation, options: Operation) -> bool:
    b, (mask,), (count, *others) = Build.before(op), op.results, op.operands
    if not others:
        return False
    row = b.value("vector.create_mask", ir.vector_type(ir.shape(mask)[1:], mask), others)
    vector, none = b.like(0, mask), b.like(0, row)
    for at in range(ir.shape(mask)[0]):
        vector = b.insert_at(b.arith("arith.select", b.compare("sgt", count, b.constant(at)), row, none), vector, at)
    return become(op, vector)


@PATTERNS.on("vector.materialize_masks", "vector.create_mask")
def _mask_by_comparison(op: Operation, options: Operation) -> bool:
    b, shape = Build.before(op), ir.shape(op.results[0])
    if len(shape) != 1:
        return False
    lanes = b.value("vector.step", ir.vector_type(shape, ir.INDEX))
    return become(op, b.compare("slt", lanes, b.reshape("broadcast", op.operands[0], shape)))


@PATTERNS.on("vector.lower_gather", "vector.gather")
@PATTERNS.on("vector.lower_interleave vector.interleave_to_shuffle", "vector.interleave", "vector.deinterleave")
@PATTERNS.on("vector.unroll_to_elements", "vector.to_elements")
def _expanded(op: Operation, options: Operation) -> bool:
    if applies := not is_masked(op):
        replace(op, EXPANSIONS.require(op)(Build.before(op), op))
    return applies
