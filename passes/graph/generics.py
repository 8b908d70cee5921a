"""What the graph passes share. They work on the pure linalg.generic ops in the outermost block of a function."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineMap

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import array_of, set_operands
from gemmc.dialects.core.record import Bounds, Trait
from gemmc.dialects.core.structured import Structured, projected_dims, projection
from gemmc.passes.analysis.effects import is_pure
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.build import Build
from gemmc.passes.graph.bind import KERNEL
from gemmc.passes.rewriting import erase_if_dead, is_erased, replace
from gemmc.passes.transforms.generalize import generic_like, renumber_indices, renumbered_maps

DECOMPOSED = (Trait.ELEMENTWISE, "linalg.softmax", "tensor.splat", "tensor.generate")
"""The ops that become generics first, if they give tensors."""
_CHEAP_BODY = 20
_UNKNOWN_SIZE = 1024
"""What a dynamic size counts as, where only the larger of two arrays is asked for."""


class Input(NamedTuple):
    value: SSAValue
    map: AffineMap


def set_inputs(op: Operation, inputs: Sequence[Input]) -> None:
    """Of a linalg.generic, whose body must have an argument for each."""
    view = Structured.of(op)
    set_operands(op, [each.value for each in inputs], view.outputs)
    op.properties["indexing_maps"] = array_of([*(each.map for each in inputs), *view.output_maps])


def inputs_of(view: Structured) -> list[Input]:
    return [Input(value, map) for value, map in zip(view.inputs, view.maps, strict=False)]


def is_node(op: Operation | None) -> bool:
    """Whether it is a generic on tensors that does nothing but compute its results, each element by itself."""
    if op is None or op.name != "linalg.generic" or not op.results or not is_pure(op):
        return False
    parent = op.parent_op()
    is_flat = not any(inner.regions for inner in ir.body(op).ops)
    return is_flat and parent is not None and parent.name == "func.func"


def nodes(function: Operation) -> Iterator[Structured]:
    """In order. One that has been erased meanwhile is left out, and one that has been added is not met."""
    for op in list(ir.body(function).ops):
        if not is_erased(op) and is_node(op):
            yield Structured.of(op)


def node_of(value: SSAValue) -> Structured | None:
    """The node whose only result this is."""
    op = ir.definer(value)
    return Structured.of(op) if op and len(op.results) == 1 and is_node(op) else None


def is_copy(view: Structured) -> bool:
    """Whether it only transposes or broadcasts an array."""
    if (len(view.inputs), len(view.outputs)) != (1, 1) or view.reductions or not ir.is_array(view.inputs[0]):
        return False
    return view.yielded[0] is view.body.args[0] and None not in map(projected_dims, view.maps)


def window_loops(view: Structured) -> set[int]:
    """Those in an index that does more than name one loop."""
    indices = (expr for map in view.maps for expr in map.results if not isinstance(expr, AffineDimExpr))
    return {loop for expr in indices for loop in expr.used_dims()}


def counted_loops(view: Structured) -> set[int]:
    """Those whose index the body uses."""
    return {ir.integer(op, "dim") for op in ir.walk(view.op, "linalg.index")}


def bytes_of(value: SSAValue) -> int:
    return prod(_UNKNOWN_SIZE if size == ir.DYNAMIC else size for size in ir.shape(value)) * ir.element_bytes(value)


def is_uniform(tensor: SSAValue) -> bool:
    """Whether it is empty or one number, so that it can be had in any shape."""
    return ir.definer(tensor, "tensor.empty", "linalg.fill") is not None


def uniform_like(b: Build, tensor: SSAValue, sizes: Sequence[Number]) -> SSAValue:
    """A uniform tensor again, in these sizes."""
    empty, fill = b.empty(sizes, tensor), ir.definer(tensor, "linalg.fill")
    return b.linalg("linalg.fill", fill.operands[:1], [empty]).results[0] if fill else empty


def elementwise(
    b: Build, inputs: Sequence[Input], sizes: Sequence[Number], compute: Callable[..., SSAValue]
) -> SSAValue:
    """A tensor with a loop for each size. `compute` takes a builder and an element of each input."""
    block = Block(arg_types=[ir.element(each.value) for each in inputs])
    element = compute(b.inside(block), *block.args)
    block.insert_arg(element.type, len(block.args))
    b.inside(block).op("linalg.yield", element)
    maps = [*(each.map for each in inputs), AffineMap.identity(len(sizes))]
    return b.generic([each.value for each in inputs], [b.empty(sizes, element)], maps, block).results[0]


def copy_of(b: Build, source: SSAValue, dims: Sequence[int], sizes: Sequence[Number]) -> SSAValue:
    """A transposed or broadcast copy. `dims` gives the dimension that each of the source's becomes."""
    return elementwise(b, [Input(source, projection(len(sizes), dims))], sizes, lambda _, element: element)


def supersede(op: Operation, values: Sequence[SSAValue]) -> None:
    """Replace an op by values whose types may be more or less static, and erase what only it used."""
    b, used = Build.before(op), [ir.definer(value) for value in op.operands]
    replace(op, [b.cast(value, type) for value, type in zip(values, op.result_types, strict=True)])
    for producer in filter(None, used):
        erase_if_dead(producer)


def with_output(view: Structured, loops: Sequence[int]) -> None:
    """Have a node with a uniform output give it along these loops. Its users get a copy as it was.

    A parallel loop that is left out must be one that no result depends on.
    """
    b, old = Build.before(view.op), projected_dims(view.maps[-1]) or ()
    kept = [loop for loop in view.loops if loop in loops or loop in view.reductions]
    renamed = [AffineDimExpr(kept.index(loop)) if loop in kept else AffineConstantExpr(0) for loop in view.loops]
    maps = renumbered_maps([*view.maps[:-1], projection(len(view.loops), loops)], renamed, len(kept))
    sizes = Index.sizes(view.outputs[0])
    output = uniform_like(b, view.outputs[0], [sizes[old.index(loop)] for loop in loops])
    op = generic_like(b, view, view.inputs, [output], maps, [kept.index(loop) for loop in view.reductions])
    renumber_indices(op, renamed)
    supersede(view.op, [copy_of(b, op.results[0], [old.index(loop) for loop in loops], sizes)])


def has_free_output(view: Structured) -> bool:
    """Whether `with_output` may choose how its result lies."""
    return len(view.outputs) == 1 and is_uniform(view.outputs[0]) and projected_dims(view.maps[-1]) is not None


def grows(view: Structured) -> bool:
    """Whether its result takes at least twice the memory of its inputs."""
    return 2 * sum(map(bytes_of, view.inputs)) <= bytes_of(view.outputs[0])


def is_cheap(view: Structured) -> bool:
    """Whether computing an element again costs about what loading it would."""
    is_short = len(view.body.ops) <= _CHEAP_BODY and not view.reductions
    return is_short and not ir.walk(view.op, "math", "arith.divf", Trait.DIVISION, Bounds.ELEMENT)


def is_decoding(view: Structured) -> bool:
    """Whether it widens numbers that are stored in fewer bits, which a product can do in its registers."""
    narrow = [value for value in view.inputs if ir.element_bytes(value) < ir.element_bytes(view.outputs[0])]
    if not (narrow and is_cheap(view) and grows(view)):
        return False
    return any(ir.is_integer(value) and ir.bits(value) > 1 for value in narrow) or len(view.body.ops) == 2


def graphs(root: Operation) -> list[Operation]:
    """The functions that are not yet kernels."""
    return [
        function
        for function in ir.functions(root)
        if not ir.has(function, KERNEL) and len(function.regions[0].blocks) == 1
    ]
