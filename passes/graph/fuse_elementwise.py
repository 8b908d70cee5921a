"""Computes an elementwise op's result inside the op that reads it, and drops the inputs that an op does not need.

T[i] = abs(A[i]); C[i] = -T[i]    =>    C[i] = -abs(A[i])
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.ir import Operation
from xdsl.ir.affine import AffineExpr, AffineMap

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, plain_dims, projected_dims
from gemmc.passes.analysis.effects import is_pure
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.graph.generics import Input, inputs_of, set_inputs
from gemmc.passes.rewriting import copy_body, erase, erase_if_dead, is_erased
from gemmc.passes.transforms.generalize import renumber_indices, renumbered_maps


def _gives_all_sizes(view: Structured, inputs: Iterable[Input]) -> bool:
    maps = *(each.map for each in inputs), *view.output_maps
    return {loop for map in maps for loop in plain_dims(map)} >= set(view.loops)


def fusable_producer(view: Structured, number: int) -> Structured | None:
    """The elementwise op that gives an input, if its body can take the input's place."""
    op = ir.definer(view.inputs[number], Trait.STRUCTURED)
    if op is None or len(op.results) != 1 or not is_pure(op) or len(ir.walk(op, Trait.STRUCTURED)) > 1:
        return None
    producer = Structured.of(op)
    if producer.reductions or projected_dims(producer.maps[-1]) is None:
        return None
    if None in map(projected_dims, producer.maps) and projected_dims(view.maps[number]) is None:
        return None  # A window could turn into a plain loop, which would have to be as long as its dimension.
    inputs = inputs_of(view)
    inputs[number : number + 1] = _moved_inputs(producer, view.maps[number])
    return producer if _gives_all_sizes(view, inputs) else None


def _producer_loops(producer: Structured, map: AffineMap) -> list[AffineExpr]:
    """Each of its loops in terms of those of a consumer that reads its result by this map."""
    dims = plain_dims(producer.maps[-1])
    return [map.results[dims.index(loop)] for loop in producer.loops]


def _moved_inputs(producer: Structured, map: AffineMap) -> list[Input]:
    """Its output is one of them, if it reads that."""
    count = len(producer.operands) if producer.reads(len(producer.inputs)) else len(producer.inputs)
    maps = renumbered_maps(producer.maps[:count], _producer_loops(producer, map), map.num_dims)
    return [Input(value, moved) for value, moved in zip(producer.operands, maps, strict=False)]


def fuse_input(op: Operation, number: int) -> None:
    """Of a linalg.generic, for which `fusable_producer` has found one."""
    view = Structured.of(op)
    producer, body, inputs = fusable_producer(view, number), view.body, inputs_of(view)
    assert producer is not None
    moved, element = _moved_inputs(producer, view.maps[number]), body.args[number]
    arguments = [body.insert_arg(ir.element(each.value), at) for at, each in enumerate(moved, number)]
    b, template = Build(body, body.first_op, op.location), Build.before(op).insert(producer.op.clone())
    renumber_indices(template, _producer_loops(producer, view.maps[number]))
    element.replace_all_uses_with(copy_body(b, ir.body(template), arguments)[0])
    erase(template)
    body.erase_arg(element)
    set_inputs(op, [*inputs[:number], *moved, *inputs[number + 1 :]])
    erase_if_dead(producer.op)


def erase_unnecessary_inputs(op: Operation) -> bool:
    """Those of a linalg.generic that it does not read, or reads twice alike."""
    view = Structured.of(op)
    inputs, arguments = inputs_of(view), view.body.args
    for number in reversed(range(len(inputs))):
        if (first := inputs.index(inputs[number])) != number:
            arguments[number].replace_all_uses_with(arguments[first])
        others = [*inputs[:number], *inputs[number + 1 :]]
        if not arguments[number].uses and _gives_all_sizes(view, others):
            view.body.erase_arg(arguments[number])
            inputs = others
    set_inputs(op, inputs)
    return len(inputs) < len(view.inputs)


def fuse_elementwise_ops(root: Operation) -> None:
    """Into each linalg.generic, the generics and fills that nothing else uses."""
    for op in ir.walk(root, "linalg.generic"):
        while not is_erased(op) and (number := _next_to_fuse(Structured.of(op))) is not None:
            fuse_input(op, number)
            erase_unnecessary_inputs(op)


def _next_to_fuse(view: Structured) -> int | None:
    for number, value in enumerate(view.inputs):
        is_private = value.has_one_use() and ir.definer(value, "linalg.generic")
        if (is_private or ir.definer(value, "linalg.fill")) and fusable_producer(view, number):
            return number
    return None


@dataclass(frozen=True)
class FuseElementwisePass(Pass):
    """Fuse each elementwise linalg.generic into the one generic that uses it."""

    name = "gemmc-linalg-fuse-elementwise-ops"

    def run(self, root: Operation) -> None:
        fuse_elementwise_ops(root)
