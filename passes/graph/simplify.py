"""Simplifies a graph of ops on tensors, so that what is left seldom goes through memory. No bit changes.

T = transpose(W); P = matmul(X, T)             P[m, n] += X[m, k] * W[n, k]
B = broadcast(b); S = P + B; Y = relu(S)   =>  Y[m, n] = relu(P[m, n] + b[n])
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from math import inf, prod
from typing import Any, cast

from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from gemmc.dialects.arith import combiner_op, neutral
from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import FLOAT_PREDICATES, array_of, set_operands
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, plain_dims, projected_dims
from gemmc.dialects.core.views import Slice
from gemmc.passes.analysis.bounds import highest
from gemmc.passes.analysis.factors import is_product
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.canonicalize.cse import cse
from gemmc.passes.graph.bind import fixed_values
from gemmc.passes.graph.bodies import exact_number, widen_first
from gemmc.passes.graph.fuse_elementwise import erase_unnecessary_inputs, fusable_producer, fuse_input
from gemmc.passes.graph.generics import (
    DECOMPOSED,
    Input,
    copy_of,
    counted_loops,
    elementwise,
    graphs,
    grows,
    has_free_output,
    inputs_of,
    is_cheap,
    is_copy,
    is_decoding,
    is_node,
    is_uniform,
    node_of,
    nodes,
    supersede,
    with_output,
)
from gemmc.passes.graph.reshapes import (
    RESHAPES,
    along_dims,
    compose_reshapes,
    drop_unit_dims,
    merge_copy,
    merge_loops,
    split_loops,
    stack,
)
from gemmc.passes.graph.unit_dims import fold_unit_extent_dims
from gemmc.passes.rewriting import (
    drop_operand,
    drop_result,
    erase,
    erase_if_dead,
    is_dead,
    is_erased,
    ops_behind,
    replace,
    signature,
    wrap,
)
from gemmc.passes.transforms.basic_ops import decompose_op, filled, splat_as_fill
from gemmc.passes.transforms.generalize import generalize

_MOST_INPUTS, _MOST_SWEEPS = 16, 64


def simplify(function: Operation) -> None:
    _to_generics(function)
    for rules in ([_tidy, _follow_inputs], [_tidy, _follow_inputs, split_loops]):
        _settle(function, *rules)
    fuse(function)
    _settle(function, _tidy, _all_equal_to_least, split_loops, then=fuse)
    _settle(function, merge_loops)
    clean(function)


def clean(function: Operation) -> None:
    canonicalize(function)
    cse(function)


def fold_copies(function: Operation) -> None:
    _settle(function, _tidy)


def _to_generics(function: Operation) -> None:
    canonicalize(function)
    for op in list(ir.body(function).ops):
        if not (op.results and ir.is_tensor(op.results[0]) and ir.is_array(op.results[0])):
            continue
        if op.name == "arith.constant" and (fill := splat_as_fill(Build.before(op), op)):
            replace(op, [fill])
        elif ir.is_a(op, *DECOMPOSED):
            decompose_op(op)
    for op in list(ir.body(function).ops):
        if ir.is_a(op, Trait.STRUCTURED) and op.results and op.name != "linalg.fill":
            generalize(op)
    for op in list(ir.body(function).ops):
        if op.name == "tensor.concat" and stack(op):
            continue
        if ir.is_a(op, "tensor.extract_slice", "tensor.pad", "tensor.concat"):
            drop_unit_dims(op)
    for view in nodes(function):
        fold_unit_extent_dims(view.op)


def _settle(
    function: Operation, *rules: Callable[[Structured], bool], then: Callable[[Operation], None] | None = None
) -> None:
    """Sweep until nothing changes. Each rule keeps the result, so rules that undo each other can be stopped."""
    for _ in range(_MOST_SWEEPS):
        if not _sweep(function, *rules):
            break
        if then:
            then(function)


def _sweep(function: Operation, *rules: Callable[[Structured], bool]) -> bool:
    """Apply the first rule that fits to each node, and say whether anything changed."""
    changed, known = False, dict[Hashable, Operation]()
    for op in list(ir.body(function).ops):
        if is_erased(op):
            continue
        if is_dead(op):
            erase_if_dead(op)
        elif ir.is_a(op, *RESHAPES):
            changed |= compose_reshapes(op) or merge_copy(op) or _merge_equal(op, signature(op), known)
        elif ir.is_a(op, "tensor.extract_slice", "tensor.pad"):
            changed |= sink_copy(op)
        elif is_node(op):
            view = Structured.of(op)
            changed |= any(rule(view) for rule in rules) or _merge_equal(op, _formula(view), known)
    return changed


def _merge_equal(op: Operation, key: Hashable, known: dict[Hashable, Operation]) -> bool:
    first = known.get(key)
    if first is None or is_erased(first):
        known[key] = op
        return False
    supersede(op, first.results)
    return True


def _formula(view: Structured) -> Hashable:
    """Equal for nodes that compute the same from the same."""
    numbers: dict[SSAValue, Hashable] = {value: at for at, value in enumerate(view.body.args)}

    def name(value: SSAValue) -> Hashable:
        constant = ir.definer(value, "arith.constant")
        return signature(constant) if constant and not ir.rank(value) else numbers.get(value, value)

    def start(output: SSAValue) -> Hashable:
        fill = ir.definer(output, "linalg.fill")
        return (output.type, *Index.sizes(output), fill and name(fill.operands[0])) if is_uniform(output) else output

    steps = []
    for op in view.body.ops:
        operands, (kind, _, *rest) = [name(value) for value in op.operands], cast(tuple[Any, ...], signature(op))
        steps.append((kind, frozenset(operands) if ir.record(op).algebra else tuple(operands), *rest))
        numbers |= {result: (len(steps), result.index) for result in op.results}
    return tuple(view.inputs), tuple(map(start, view.outputs)), view.maps, view.reductions, tuple(steps)


def _tidy(view: Structured) -> bool:
    rules = _drop_unused_results, _free_outputs, absorb_inputs, _forward_copy, _drop_idle_loops, _start_from_zero
    return any(rule(view) for rule in rules)


def _drop_unused_results(view: Structured) -> bool:
    """Such as the position that comes with a maximum."""
    unused = [result.index for result in view.op.results if not result.uses]
    for number in unused if len(view.outputs) > 1 else ():
        others = [value for at, value in enumerate(view.yielded) if at != number]
        needed, position = ops_behind(others, view.op), len(view.inputs) + number
        carried, maps = view.body.args[position], [*view.maps[:position], *view.maps[position + 1 :]]
        if carried in others or any(carried in op.operands for op in needed):
            continue
        if {loop for map in maps for loop in plain_dims(map)} >= set(view.loops):
            drop_operand(ir.terminator(view.op), number)
            for op in list(reversed(view.body.ops))[1:]:
                if op not in needed:
                    erase(op)
            view.body.erase_arg(carried)
            set_operands(view.op, view.inputs, [*view.outputs[:number], *view.outputs[number + 1 :]])
            view.op.properties["indexing_maps"] = array_of(maps)
            drop_result(view.op, number)
            return True
    return False


def _free_outputs(view: Structured) -> bool:
    """An output that is overwritten need not be any particular tensor."""
    for number, output in enumerate(view.outputs, len(view.inputs)):
        if not ir.definer(output, "tensor.empty") and not view.reads(number):
            view.op.operands[number] = Build.before(view.op).empty_like(output)
            return True
    return False


def absorb_inputs(view: Structured) -> bool:
    """Read through copies and fills."""
    for number, value in enumerate(view.inputs):
        producer, argument = node_of(value), view.body.args[number]
        if not ir.is_array(value) and argument.uses:
            argument.replace_all_uses_with(value)
        elif (ir.definer(value, "linalg.fill") or (producer and _only_moves(producer))) and fusable_producer(
            view, number
        ):
            fuse_input(view.op, number)
        else:
            continue
        erase_unnecessary_inputs(view.op)
        return True
    return False


def _only_moves(view: Structured) -> bool:
    return is_copy(view) or (not view.inputs and len(view.body.ops) == 1 and not view.reads(0))


def _forward_copy(view: Structured) -> bool:
    if is_copy(view) and view.maps[0] == view.maps[1]:
        supersede(view.op, view.inputs)
        return True
    return False


def _drop_idle_loops(view: Structured) -> bool:
    """What is the same all along a loop is computed once, and broadcast."""
    used = counted_loops(view).union(*(map.used_dims() for map in view.maps[: len(view.inputs)]))
    if used.issuperset(view.parallels) or _only_moves(view) or not has_free_output(view):
        return False
    with_output(view, [loop for loop in plain_dims(view.maps[-1]) if loop in used])
    return True


def _follow_inputs(view: Structured) -> bool:
    """An elementwise op leaves a transpose to its readers, which may not need it done."""
    orders = {projected_dims(each.map) for each in inputs_of(view) if len(each.map.results) == len(view.loops)}
    if view.reductions or len(orders) != 1 or is_copy(view) or not has_free_output(view):
        return False
    if (order := orders.pop()) is None or order == projected_dims(view.maps[-1]):
        return False
    with_output(view, order)
    return True


def _start_from_zero(view: Structured) -> bool:
    """A sum that starts from a broadcast bias adds it last, and so may have any layout."""
    start = node_of(ir.through(view.outputs[0], *RESHAPES))
    if start is None or not is_copy(start) or not is_product(view) or not is_uniform(start.outputs[0]):
        return False
    b, output, result = Build.before(view.op), view.outputs[0], view.op.results[0]
    sizes, add = Index.sizes(output), combiner_op("add", result)
    zeros = filled(b, b.constant(neutral("add", result), ir.element(result)), sizes)
    view.op.operands[len(view.inputs)] = b.cast(zeros, output.type)
    b, same = Build.after(view.op), AffineMap.identity(len(sizes))

    def with_bias(total: SSAValue) -> SSAValue:
        inputs = [Input(total, same), Input(output, same)]
        return b.cast(elementwise(b, inputs, sizes, lambda b, *terms: b.arith(add, *terms)), total.type)

    wrap(result, with_bias)
    return True


def sink_copy(op: Operation) -> bool:
    """A slice or a pad of a transposed tensor is a transposed slice or pad, which the next op can absorb."""
    copy, result = node_of(op.operands[0]), op.results[0]
    if copy is None or not is_copy(copy) or ir.rank(copy.inputs[0]) != ir.rank(copy.outputs[0]):
        return False
    b, (before, after) = Build.before(op), map(plain_dims, copy.maps)
    dims = [after.index(loop) for loop in before]
    if op.name == "tensor.extract_slice":
        view = Slice.of(op)
        if 1 in ir.shape(result):
            return False
        places = [view.kept.index(dim) for dim in dims if dim in view.kept]
    else:
        places = dims
    if (made := along_dims(b, op, copy.inputs, dims)) is None:
        return False
    supersede(op, [copy_of(b, made, places, Index.sizes(result))])
    return True


def _all_equal_to_least(view: Structured) -> bool:
    """All of a row is -inf just if its maximum is, which a softmax has anyway."""
    combiner = view.combiner() if view.reductions and len(view.inputs) == 1 and has_free_output(view) else None
    test = combiner and combiner.op.name == "arith.andi" and ir.definer(combiner.value, "arith.cmpf")
    fill = ir.definer(view.outputs[0], "linalg.fill")
    if (
        not (test and fill and ir.constant(fill.operands[0]))
        or FLOAT_PREDICATES[ir.integer(test, "predicate")] != "oeq"
    ):
        return False
    if ir.through(test.operands[0], "arith.extf") is not view.body.args[0] or exact_number(test.operands[1]) != -inf:
        return False
    b, element, sizes = Build.before(view.op), ir.element(view.inputs[0]), Index.sizes(view.outputs[0])
    least, body = b.constant(-inf, element), Block(arg_types=[element, element])
    b.inside(body).op("linalg.yield", b.inside(body).arith("arith.maximumf", *body.args))
    (most,) = b.generic(view.inputs, [filled(b, least, sizes)], view.maps, body, view.reductions).results
    same = Input(most, AffineMap.identity(len(sizes)))
    supersede(view.op, [elementwise(b, [same], sizes, lambda b, value: b.compare("oeq", value, least))])
    return True


def fuse(function: Operation) -> None:
    """Compute each elementwise op where it is read, if that costs less than storing it."""
    fixed = fixed_values(function)
    for view in nodes(function):
        while (number := next((at for at in range(len(view.inputs)) if _gains(view, at, fixed)), None)) is not None:
            fuse_input(view.op, number)
            erase_unnecessary_inputs(view.op)
            view = Structured.of(view.op)
        if is_product(view):
            widen_first(view)


def _gains(view: Structured, number: int, fixed: set[SSAValue]) -> bool:
    value, loops = view.inputs[number], projected_dims(view.maps[number])
    producer = node_of(value)
    if producer is None or loops is None or not fusable_producer(view, number):
        return False
    if len(view.inputs) + len(producer.inputs) > _MOST_INPUTS:
        return False
    if is_copy(view) and grows(view):  # It is the broadcast that `_drop_idle_loops` leaves.
        return False
    if is_product(view):
        return is_decoding(producer)
    if grows(producer) and is_cheap(producer):
        return True
    repeats = prod(highest(extent(view, loop)) or inf for loop in view.loops if loop not in loops)
    is_once = set(ir.users(value)) == {view.op} and (repeats == 1 or (repeats <= 2 and is_cheap(producer)))
    return is_once and (value not in fixed or view.op.results[0] in fixed or grows(producer))


@dataclass(frozen=True)
class SimplifyGraphPass(Pass):
    """Fold transposes, broadcasts and reshapes into the ops that read them, and fuse the elementwise ones."""

    name = "gemmc-simplify-graph"

    def run(self, root: Operation) -> None:
        for function in graphs(root):
            simplify(function)
