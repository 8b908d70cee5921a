"""Moves a factor out of a sum along which it is constant. That changes the roundings, so it is a step of its own.

O[i, d] += E[i, j] / s[i] * V[j, d]    =>    T[i, d] += E[i, j] * V[j, d]; O[i, d] = T[i, d] / s[i]
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, plain_dims, projected_dims, projection
from gemmc.passes.analysis.bounds import at_most
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.graph.fuse_elementwise import erase_unnecessary_inputs
from gemmc.passes.graph.generics import Input, elementwise, graphs, inputs_of, node_of, nodes
from gemmc.passes.graph.groups import output_loops
from gemmc.passes.graph.rows import loops_across
from gemmc.passes.graph.simplify import fold_copies, fuse
from gemmc.passes.rewriting import move, replace, wrap


class _Quotient(NamedTuple):
    """An op that gives `numerator / divisor`, or else 0 in the rows that `is_blank` marks. These are its inputs."""

    view: Structured
    numerator: int
    divisor: int
    is_blank: int | None


def move_factors(function: Operation) -> None:
    for view in nodes(function):
        if found := movable_divisor(view):
            _divide_last(view, *found)
    fold_copies(function)
    fuse(function)


def movable_divisor(view: Structured) -> tuple[int, _Quotient] | None:
    """Only the sum of a softmax's exponentials moves. It is never so far from 1 that the product could overflow."""
    fill = ir.definer(view.outputs[0], "linalg.fill")
    if not (view.factors and fill and ir.constant(fill.operands[0]) == 0) or len(view.body.ops) != 3:
        return None
    for number, value in enumerate(view.inputs):
        producer = node_of(value) if value.has_one_use() and ir.bits(value) >= 32 else None
        quotient = _quotient(producer) if producer and not producer.reductions else None
        if quotient and producer and _is_softmax(quotient):
            loops = loops_across(producer, view, number)
            rows = [producer.maps[at].used_dims() for at in quotient[2:] if at is not None]
            if all(loops[loop] in view.parallels for used in rows for loop in used):
                return number, quotient
    return None


def _quotient(view: Structured) -> _Quotient | None:
    value, is_blank, arguments = view.yielded[0], None, view.body.args[: len(view.inputs)]
    choice = ir.definer(value, "arith.select")
    if choice and choice.operands[0] in arguments and ir.constant(choice.operands[1]) == 0:
        value, is_blank = choice.operands[2], arguments.index(choice.operands[0])
    division = ir.definer(value, "arith.divf")
    if division is None or not set(division.operands) <= set(arguments) or None in map(projected_dims, view.maps):
        return None
    numerator, divisor = map(arguments.index, division.operands)
    return _Quotient(view, numerator, divisor, is_blank)


def _is_softmax(quotient: _Quotient) -> bool:
    """Whether it divides `exp(x - c)` by its own sum along the loops that the divisor lacks."""
    view, numerator = quotient.view, quotient.view.inputs[quotient.numerator]
    powers, total = node_of(numerator), node_of(view.inputs[quotient.divisor])
    if (
        not (powers and total and total.is_float_sum(0))
        or tuple(total.inputs) != (numerator,)
        or len(total.body.ops) != 2
    ):
        return False
    same = dict(zip(plain_dims(total.maps[0]), plain_dims(view.maps[quotient.numerator]), strict=True))
    is_own = tuple(map(same.get, output_loops(total))) == plain_dims(view.maps[quotient.divisor])
    exp = ir.definer(powers.yielded[0], "math.exp")
    return (
        is_own
        and len(same) == len(view.loops)
        and exp is not None
        and ir.definer(exp.operands[0], "arith.subf") is not None
    )


def _divide_last(view: Structured, number: int, quotient: _Quotient) -> None:
    producer, inputs = quotient.view, inputs_of(quotient.view)
    b, (result,), loops = Build.after(view.op), view.op.results, loops_across(quotient.view, view, number)
    sizes, written = Index.sizes(result), output_loops(view)
    rows = [
        Input(
            each.value,
            projection(len(sizes), [written.index(loops[loop] or 0) for loop in projected_dims(each.map) or ()]),
        )
        for each in (inputs[at] for at in quotient[2:] if at is not None)
    ]
    empty = [
        b.compare("eq", b.ssa(n), b.constant(0))
        for n in (extent(view, k) for k in view.reductions)
        if not at_most(1, n)
    ]

    def divided(b: Build, total: SSAValue, divisor: SSAValue, *is_blank: SSAValue) -> SSAValue:
        for condition in (*is_blank, *empty):
            divisor = b.arith("arith.select", condition, b.like(1, divisor), divisor)
        return b.arith("arith.divf", total, divisor)

    same = AffineMap.identity(len(sizes))
    wrap(result, lambda total: b.cast(elementwise(b, [Input(total, same), *rows], sizes, divided), total.type))
    for division in ir.walk(producer.op, "arith.divf"):
        replace(division, division.operands[:1])
    numerator, total = inputs[quotient.numerator].value, ir.definer(inputs[quotient.divisor].value)
    erase_unnecessary_inputs(producer.op)
    # The sum counts only in the rows that are not blank, so it may add the numerators after they have been blanked.
    is_same = inputs[quotient.numerator].map == producer.maps[-1]
    if total and is_same and total.results[0].has_one_use() and numerator.type == producer.op.results[0].type:
        move(total, Build.after(producer.op))
        total.operands[0] = producer.op.results[0]


@dataclass(frozen=True)
class MoveFactorsPass(Pass):
    """Divide by the sum of a softmax after the product that follows it, and not before."""

    name = "gemmc-move-factors"

    def run(self, root: Operation) -> None:
        for function in graphs(root):
            move_factors(function)
