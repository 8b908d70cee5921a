"""Keeps a reduction's lanes apart until its loop has ended, so that the loop adds whole registers.

for k in range(0, K, 16):              wide = 0
    s += sum(a[k : k + 16])     =>     for k in range(0, K, 16):
                                           wide += a[k : k + 16]
                                       s += sum(wide)
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.arith import combiner_op, neutral
from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import projected_dims
from gemmc.dialects.core.views import Loop
from gemmc.dialects.vector.rules import iteration_shape
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import carry, drop_carried, erase_if_dead
from gemmc.passes.transforms.loops.licm import require_loop


def widen_sum(loop: Operation) -> None:
    require_loop(loop, "scf.for")
    found = {number: op for number in range(len(loop.results)) if (op := _reduction(loop, number))}
    if not found:
        raise ir.error(loop, "the loop carries no vector.contract or multi_reduction; vectorize and hoist first")
    for number, op in reversed(found.items()):
        _widen(loop, number, op)


def _reduction(loop: Operation, number: int) -> Operation | None:
    """The op that alone updates a carried value. A scalar travels as a vector of rank 0."""
    value, yielded = Loop.of(loop).carried[number], ir.terminator(loop).operands[number]
    chain = []
    while value is not yielded and (op := value.get_user_of_unique_use()) and op.operands[-1] is value and op.results:
        chain.append(op)
        value = op.results[0]
    if not ir.rank(value) and [op.name for op in chain[::2]] == ["vector.extract", "vector.broadcast"]:
        chain = chain[1:-1]
    alone = value is yielded and value.has_one_use() and len(chain) == 1 and chain[0].parent is ir.body(loop)
    if alone and chain[0].name == "vector.contract":
        return chain[0] if {ir.element(operand) for operand in chain[0].operands} == {ir.element(value)} else None
    return chain[0] if alone and chain[0].name == "vector.multi_reduction" else None


def _widen(loop: Operation, number: int, op: Operation) -> None:
    sizes, kind, result = iteration_shape(op), ir.word(op, "kind"), op.results[0]
    if op.name == "vector.contract":
        *inputs, kept = (projected_dims(map) or () for map in ir.affine_maps(op))
    else:
        inputs = [tuple(range(len(sizes)))]
        kept = tuple(axis for axis in inputs[0] if axis not in ir.ints(op, "reduction_dims"))
    order = [*kept, *(axis for axis in range(len(sizes)) if axis not in kept)]
    b, init = Build.before(loop), Loop.of(loop).inits[number]
    start = b.constant(neutral(kind, result), ir.element(result))
    inside, after = carry(loop, b.reshape("broadcast", start, [sizes[axis] for axis in order]))

    b, last = Build.before(op), ir.terminator(loop)
    terms = [b.spread(operand, loops, order, sizes) for operand, loops in zip(op.operands, inputs, strict=False)]
    last.operands[len(last.operands) - 1] = _accumulate(b, kind, terms, inside)

    b = Build.after(loop)
    total = init if init.type == result.type else b.value("vector.extract", result.type, init, static_position=())
    dims = range(len(kept), len(sizes))
    total = b.value(
        "vector.multi_reduction", result.type, after, total, kind=op.properties["kind"], reduction_dims=dims
    )
    updated = ir.definer(last.operands[number])
    drop_carried(loop, number, init, total if total.type == init.type else b.reshape("broadcast", total, ()))
    erase_if_dead(updated or op)


def _accumulate(b: Build, kind: str, terms: list[SSAValue], total: SSAValue) -> SSAValue:
    if len(terms) == 2 and kind == "add" and ir.is_float(total) and ir.bits(total) >= 32:
        return b.arith("vector.fma", *terms, total)
    term = b.arith(combiner_op("mul", total), *terms) if len(terms) == 2 else terms[0]
    return b.arith(combiner_op(kind, total), total, term)


@dataclass(frozen=True)
class WidenSumPass(Pass):
    """As a schedule step on a loop: keep the lanes of the reduction that it carries apart until it ends."""

    name = "gemmc-widen-sum"

    def run(self, root: Operation) -> None:
        widen_sum(root)
