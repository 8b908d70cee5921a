"""Lowers vector.mask and the plain vector loads and stores, which leaves transfers as the one way to memory.

mask m { reduce(v) }    =>    reduce(select(m, v, neutral))
mask m { read A[i] }    =>    read A[i], m
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.arith import combiner_op, neutral
from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import set_operands
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import projected_dims, reduction_flags
from gemmc.dialects.vector.rules import iteration_shape
from gemmc.passes.build import Build
from gemmc.passes.rewriting import inline, replace


def lower_vector(root: Operation) -> None:
    for op in ir.walk(root, Trait.VECTOR_ACCESS):
        _to_transfer(Build.before(op), op)
    for op in ir.walk(root, "vector.mask"):
        lower_mask(op)


def lower_mask(op: Operation) -> None:
    inner, mask, passthrough = ir.body(op).first_op, op.operands[0], op.operands[1:]
    last = inline(op, ir.body(op))
    if inner and inner is not last:
        _apply_mask(Build.before(inner), inner, mask)
    values = list(last.operands)
    if passthrough:
        values[0] = Build.before(op).arith("arith.select", mask, values[0], passthrough[0])
    replace(op, values)


def _to_transfer(b: Build, op: Operation) -> None:
    vector: SSAValue | None = None
    mask: SSAValue | None = None
    if op.name == "vector.load":
        array, *indices = op.operands
    elif op.name == "vector.store":
        vector, array, *indices = op.operands
    else:
        array, *indices, mask, vector = op.operands
    if vector and not op.results:
        b.write(vector, array, indices)
    else:
        b.read(array, indices, ir.shape(op.results[0]))
    transfer = op.prev_op
    assert transfer is not None
    if ir.has(op, "alignment"):  # A GPU needs it to move several elements at once.
        transfer.attributes["alignment"] = op.properties["alignment"]
    values: Sequence[SSAValue] = transfer.results
    if mask and vector:
        _apply_mask(b, transfer, mask)
        values = [b.arith("arith.select", mask, value, vector) for value in values]
    replace(op, values)


def _apply_mask(b: Build, op: Operation, mask: SSAValue) -> None:
    def where(vector: SSAValue, otherwise: float) -> SSAValue:
        splat = b.reshape("broadcast", b.constant(otherwise, ir.element(vector)), ir.shape(vector))
        return b.arith("arith.select", mask, vector, splat)

    if ir.is_a(op, Trait.TRANSFER):
        *groups, own = ir.segments(op)
        set_operands(op, *groups, b.arith("arith.andi", mask, own[0]) if own else mask)
    elif op.name == "vector.gather":
        op.operands[-2] = b.arith("arith.andi", mask, op.operands[-2])
    elif ir.is_a(op, Trait.ELEMENTWISE):
        op.operands[1] = where(op.operands[1], 1)
    elif op.name.endswith("reduction"):
        op.operands[0] = where(op.operands[0], neutral(ir.word(op, "kind"), op.results[0]))
    elif op.name == "vector.contract":
        _expand_contract(b, op, where)
    elif len(op.operands) == 3:
        product = b.insert(op.clone()).results[0]
        replace(op, [b.arith("arith.select", mask, product, op.operands[2])])


def _expand_contract(b: Build, op: Operation, where: Callable[[SSAValue, float], SSAValue]) -> None:
    sizes, (result,) = iteration_shape(op), op.results
    *inputs, kept = (projected_dims(map) or () for map in ir.affine_maps(op))

    def spread(vector: SSAValue, loops: Sequence[int]) -> SSAValue:
        if ir.element(vector) != ir.element(result):
            name = "arith.extf" if ir.is_float(vector) else "arith.sitofp" if ir.is_float(result) else "arith.extsi"
            vector = b.value(name, ir.vector_type(ir.shape(vector), result), vector)
        return b.spread(vector, loops, range(len(sizes)), sizes)

    products = b.arith(combiner_op("mul", result), *map(spread, op.operands, inputs))
    reduced = [loop for loop, reduces in enumerate(reduction_flags(op)) if reduces]
    terms = b.transpose(where(products, neutral(ir.word(op, "kind"), result)), [*kept, *reduced])
    dims, kind = range(len(kept), len(sizes)), op.properties["kind"]
    replace(op, [b.value("vector.multi_reduction", result.type, terms, op.operands[2], kind=kind, reduction_dims=dims)])
