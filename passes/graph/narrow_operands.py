"""Stores an operand of a product as narrow as it was computed, so that the tensor cores can take it. No bit changes.

H = f32(relu(X)); P += H * f32(W)    =>    H = relu(X); P += f32(H) * f32(W)
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import Rewriter

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured
from gemmc.passes.analysis.factors import is_product
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.graph.generics import graphs, is_node, nodes
from gemmc.passes.graph.reshapes import RESHAPES
from gemmc.passes.rewriting import erase_if_dead


def widened_operands(root: Operation) -> list[Structured]:
    """The elementwise nodes that end by widening what a product reads, and that only nodes read."""
    found = []
    for view in (view for function in graphs(root) for view in nodes(function)):
        if view.reductions or len(view.outputs) > 1 or view.reads(len(view.inputs)):
            continue
        cast = ir.definer(view.yielded[0], "arith.extf", "arith.extsi")
        uses = [use for value in _reshaped(view.op.results[0]) for use in value.uses]
        readers = [(use.operation, use.index) for use in uses if not ir.is_a(use.operation, *RESHAPES, "tensor.dim")]
        if cast and ir.bits(cast.operands[0]) in (8, 16) and all(_is_input(*each) for each in readers):
            found += [view] * any(is_product(Structured.of(op)) for op, _ in readers)
    return found


def _is_input(op: Operation, number: int) -> bool:
    return is_node(op) and number < len(Structured.of(op).inputs)


def _reshaped(value: SSAValue) -> Iterator[SSAValue]:
    yield value
    for user in ir.users(value):
        if ir.is_a(user, *RESHAPES):
            yield from _reshaped(user.results[0])


def narrow_operands(root: Operation) -> None:
    for op in [view.op for view in widened_operands(root)]:
        view = Structured.of(op)
        cast = ir.definer(view.yielded[0])
        assert cast is not None
        narrow = cast.operands[0]
        ir.terminator(op).operands[0] = narrow
        b = Build.before(op)
        empty = b.empty(Index.sizes(view.outputs[0]), narrow)
        op.operands[len(view.inputs)] = b.cast(empty, _tensor(view.outputs[0], narrow.type))
        Rewriter.replace_value_with_new_type(view.body.args[-1], narrow.type)
        for value in list(_reshaped(op.results[0])):
            for use in Rewriter.replace_value_with_new_type(value, _tensor(value, narrow.type)).uses:
                if is_node(use.operation):
                    _widen_inside(use.operation, use.index, cast.name, narrow.type)
        erase_if_dead(cast)


def _tensor(like: SSAValue, element: Attribute) -> Attribute:
    return TensorType(element, ir.shape(like))


def _widen_inside(op: Operation, number: int, cast: str, narrow: Attribute) -> None:
    body = ir.body(op)
    old, new = body.args[number], body.insert_arg(narrow, number)
    old.replace_all_uses_with(Build(body, body.first_op, op.location).value(cast, old.type, new))
    body.erase_arg(old)


@dataclass(frozen=True)
class NarrowOperandsPass(Pass):
    """Move the widening of each product's operand from the op that computes it into the ops that read it."""

    name = "gemmc-narrow-operands"

    def run(self, root: Operation) -> None:
        narrow_operands(root)
