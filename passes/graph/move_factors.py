"""Moves a factor out of a sum along which it is constant. That changes the roundings, so it is a step of its own.

O[i, d] += E[i, j] / s[i] * V[j, d]    =>    T[i, d] += E[i, j] * V[j, d]; O[i, d] = T[i, d] / s[i]
S[i, j] += (Q[i, d] * c) * (K[j, d] * c)    =>    S[i, j] += (Q[i, d] * c * c) * K[j, d]
Y[i, f] += X[i, c] * W[f, c]; Y[i, f] * g[f]    =>    Y[i, f] += X[i, c] * (W[f, c] * g[f])
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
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
from gemmc.passes.graph.bind import fixed_values
from gemmc.passes.graph.fuse_elementwise import erase_unnecessary_inputs
from gemmc.passes.graph.generics import (
    Input,
    elementwise,
    graphs,
    has_free_output,
    inputs_of,
    node_of,
    nodes,
    set_inputs,
)
from gemmc.passes.graph.groups import output_loops
from gemmc.passes.graph.rows import loops_across
from gemmc.passes.graph.simplify import fold_copies, fuse
from gemmc.passes.rewriting import erase, move, replace, wrap

_MOST_SCALE = 1024
_LINEAR = ("arith.addf", "arith.subf", "arith.mulf")


class _Quotient(NamedTuple):
    """An op that gives `numerator / divisor`, or else 0 in the rows that `is_blank` marks. These are its inputs."""

    view: Structured
    numerator: int
    divisor: int
    is_blank: int | None


def move_factors(function: Operation) -> None:
    fixed = fixed_values(function)
    for view in nodes(function):
        if chain := normalization(view, fixed):
            _scale_weights(view, *chain)
        if found := movable_divisor(view):
            _divide_last(view, *found)
        if scales := movable_scale(view):
            _join_scales(*scales)
    fold_copies(function)
    fuse(function)


def has_factors_to_move(function: Operation) -> bool:
    fixed = fixed_values(function)
    return any(movable_divisor(view) or movable_scale(view) or normalization(view, fixed) for view in nodes(function))


def normalization(view: Structured, fixed: set[SSAValue]) -> tuple[int, Structured, list[Operation]] | None:
    """For a product whose sums are scaled and shifted by fixed numbers, one for each feature, as by a batch norm.

    Gives the input of the weights, the op that does it, and the steps in its body.
    """
    result, fill = view.op.results[0], ir.definer(view.outputs[0], "linalg.fill")
    if not (view.multiplied and fill and ir.constant(fill.operands[0]) == 0 and result.has_one_use()):
        return None
    weights = [number for number in range(2) if view.inputs[number] in fixed and projected_dims(view.maps[number])]
    user = node_of(users[0].results[0]) if (users := ir.users(result))[0].results else None
    is_plain = len(view.body.ops) == 3 and ir.is_float(result) and ir.bits(result) >= 32 and has_free_output(view)
    if len(weights) != 1 or user is None or result not in user.inputs or user.reductions or not is_plain:
        return None
    across = loops_across(view, user, user.inputs.index(result))
    features = {across[loop] for loop in view.maps[weights[0]].used_dims() & set(view.parallels)}
    per_feature = [
        argument
        for argument, each in zip(user.body.args, inputs_of(user), strict=False)
        if each.value in fixed and (loops := projected_dims(each.map)) is not None and features >= set(loops)
    ]
    value: SSAValue = user.body.args[user.inputs.index(result)]
    steps = []
    while (op := value.get_user_of_unique_use()) and op.name in _LINEAR:
        if op.operands[1] not in per_feature and ir.constant(op.operands[1]) is None:
            break
        steps.append(op)
        value = op.results[0]
    return (
        (weights[0], user, steps)
        if any(op.name == "arith.mulf" and op.operands[1] in per_feature for op in steps)
        else None
    )


def _scale_weights(view: Structured, weights: int, user: Structured, steps: Sequence[Operation]) -> None:
    """The scales go to the weights, and one shift stays behind."""
    result, sizes, b = view.op.results[0], Index.sizes(view.inputs[weights]), Build.before(user.op)
    mine = {theirs: loop for loop, theirs in loops_across(view, user, user.inputs.index(result)).items()}
    arguments = [op.operands[1] for op in steps if op.operands[1] in user.body.args]
    numbers = [inputs_of(user)[user.body.args.index(argument)] for argument in arguments]
    used = sorted(set[int]().union(*(each.map.used_dims() for each in numbers)))

    def over(loops: Sequence[int | None], rename: Callable[[int], int]) -> list[Input]:
        dims = ([loops.index(rename(loop)) for loop in projected_dims(each.map) or ()] for each in numbers)
        return [Input(each.value, projection(len(loops), own)) for each, own in zip(numbers, dims, strict=True)]

    def applied(b: Build, value: SSAValue, elements: Sequence[SSAValue], *kinds: str) -> SSAValue:
        known = dict(zip(arguments, elements, strict=True))
        for op in (op for op in steps if op.name in kinds):
            value = b.arith(
                op.name, value, known.get(op.operands[1]) or b.like(ir.constant(op.operands[1]) or 0, value)
            )
        return value

    inputs = [
        Input(view.inputs[weights], AffineMap.identity(len(sizes))),
        *over(plain_dims(view.maps[weights]), mine.__getitem__),
    ]
    scaled = elementwise(b, inputs, sizes, lambda b, weight, *rest: applied(b, weight, rest, "arith.mulf"))
    lengths = [extent(view, mine[loop]) for loop in used]
    shift = elementwise(b, over(used, int), lengths, lambda b, *rest: applied(b, b.like(0, rest[0]), rest, *_LINEAR))
    view.op.operands[weights] = b.cast(scaled, view.inputs[weights].type)
    move(view.op, b)
    element = user.body.insert_arg(ir.element(shift), len(user.inputs))
    set_inputs(user.op, [*inputs_of(user), Input(shift, projection(len(user.loops), used))])
    replace(steps[-1], [Build.before(steps[-1]).arith("arith.addf", steps[0].operands[0], element)])
    for op in reversed(steps[:-1]):
        erase(op)
    erase_unnecessary_inputs(user.op)


def movable_scale(view: Structured) -> tuple[Structured, Structured] | None:
    """The ops that scale the two factors of a product, if the second does nothing else, and so could go."""
    if not view.factors or len(view.body.ops) != 3 or ir.bits(view.outputs[0]) < 32:
        return None
    left, right = (node_of(value) if value.has_one_use() else None for value in view.inputs)
    if left and right and _scale(left) and _scale(right):
        is_alone = len(right.inputs) == 1 and _scale(right)[0] is right.body.args[0]  # type: ignore[index]
        return (left, right) if is_alone and node_of(right.inputs[0]) is None else None
    return None


def _scale(view: Structured) -> Sequence[SSAValue] | None:
    """What an elementwise op multiplies last, if that is by a constant of moderate size."""
    product = None if view.reductions else ir.definer(view.yielded[0], "arith.mulf")
    number = product and ir.constant(ir.through(product.operands[1], "arith.truncf"))
    return product.operands if product and number and 1 / _MOST_SCALE <= abs(number) <= _MOST_SCALE else None


def _join_scales(left: Structured, right: Structured) -> None:
    value, scale = _scale(right) or ()
    b = Build.before(ir.terminator(left.op))
    constant = b.constant(ir.constant(ir.through(scale, "arith.truncf")) or 0, scale.type)
    ir.terminator(left.op).operands[0] = b.arith("arith.mulf", left.yielded[0], constant)
    ir.terminator(right.op).operands[0] = value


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
    """Move a softmax's divisor behind the next product, a batch norm to the weights, and two scales to one factor."""

    name = "gemmc-move-factors"

    def run(self, root: Operation) -> None:
        for function in graphs(root):
            move_factors(function)
