"""The vector ops that rearrange, multiply and reduce."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import batched, product
from math import prod

import numpy as np
from xdsl.ir import Operation

from gemmc.compiler.backends.c import dots, words
from gemmc.compiler.backends.c.arithmetic import binary, convert, multiply_add, select
from gemmc.compiler.backends.c.emitter import Emitter, renders
from gemmc.compiler.backends.c.types import element_name, literal, register
from gemmc.compiler.backends.c.values import Integer, Lane, Lanes, lanes_of, row_axis, splat
from gemmc.dialects.arith import combiner_op
from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import projected_dims
from gemmc.dialects.vector.rules import iteration_shape, strided_box
from gemmc.limits import MAX_LANES
from gemmc.passes.analysis.boxes import used_shape
from gemmc.passes.annotations import FLAT


def _array(lanes: object) -> Lanes:
    return np.asarray(lanes, object)


@renders("vector.broadcast")
def _broadcast(e: Emitter, op: Operation) -> Lanes:
    return np.broadcast_to(e.lanes(op.operands[0]), ir.shape(op.results[0]))


@renders("vector.shape_cast")
def _shape_cast(e: Emitter, op: Operation) -> Lanes:
    return e.lanes(op.operands[0]).reshape(ir.shape(op.results[0]))


@renders("vector.transpose")
def _transpose(e: Emitter, op: Operation) -> Lanes:
    return e.lanes(op.operands[0]).transpose(ir.ints(op, "permutation"))


@renders("vector.shuffle")
def _shuffle(e: Emitter, op: Operation) -> Lanes:
    """The poison position, -1, picks the zeros at the end."""
    zeros = splat(literal(0, element_name(op.results[0])), (1, *ir.shape(op.results[0])[1:]))
    rows = np.concatenate([*(np.atleast_1d(e.lanes(operand)) for operand in op.operands), zeros])
    return rows[list(ir.ints(op, "mask"))]


@renders("vector.extract_strided_slice")
def _extract_slice(e: Emitter, op: Operation) -> Lanes:
    return e.lanes(op.operands[0])[strided_box(op)]


@renders("vector.insert_strided_slice")
def _insert_slice(e: Emitter, op: Operation) -> Lanes:
    part, whole = e.lanes(op.operands[0]), e.lanes(op.operands[1]).copy()
    whole[(*strided_box(op), ...)] = part
    return whole


@renders("vector.from_elements")
def _from_elements(e: Emitter, op: Operation) -> Lanes:
    return lanes_of((e.lanes(operand).item() for operand in op.operands), ir.shape(op.results[0]))


@renders("vector.step")
def _step(e: Emitter, op: Operation) -> Lanes:
    (length,) = ir.shape(op.results[0])
    return lanes_of((Lane(str(index)) for index in range(length)), [length])


def below(e: Emitter, shape: Sequence[int], axis: int, limit: Integer) -> Lanes:
    """The mask of the lanes whose coordinate on an axis is less than the limit."""
    steps = range(shape[axis])
    if isinstance(limit, int):
        line = lanes_of((Lane("(-1)" if step < limit else "0") for step in steps), [len(steps)])
    else:
        count = splat(e.let("int32_t", f"gemmc_max(0, gemmc_min({limit}, {len(steps)}))"))
        numbers = lanes_of((Lane(str(step)) for step in steps), [len(steps)])
        operands = (numbers, "i32"), (count, "i32")
        line = e.map(
            lambda n, a, b: f"-({a} < {b})" if n == 1 else f"({a} < {b})",
            "i1",
            *operands,
            scalar=axis != row_axis(shape),
        )
    return np.broadcast_to(line.reshape([-1, *[1] * (len(shape) - axis - 1)]), shape)


@renders("vector.create_mask", "vector.constant_mask")
def _mask(e: Emitter, op: Operation) -> Lanes:
    shape = ir.shape(op.results[0])
    limits = e.integers(op.operands or ir.ints(op, "mask_dim_sizes"))
    mask, *others = (below(e, shape or [1], axis, limit) for axis, limit in enumerate(limits))
    for other in others:
        mask = binary(e, "andi", "i1", mask, other)
    return mask.reshape(shape)


@renders("vector.extract", "vector.insert")
def _position(e: Emitter, op: Operation) -> Lanes:
    """A position that is only known at run time selects among all that it could be."""
    if -1 in ir.ints(op, "static_position"):  # The poison position.
        return splat(literal(0, element_name(op.results[0])), ir.shape(op.results[0]))
    inserts = op.name == "vector.insert"
    (whole, element), position = e.typed(op.operands[inserts]), []
    for index, size in zip(
        ir.merge(ir.ints(op, "static_position"), op.operands[1 + inserts :]), whole.shape, strict=False
    ):
        position.append(number := e.integer(index))
        if not isinstance(index, int):
            e.fail_if(f"(uint64_t){number} >= {size}", op, f"{op.name} is out of bounds of {op.operands[inserts].type}")
    options = [
        range(size) if isinstance(n, str) else [n % size] for n, size in zip(position, whole.shape, strict=False)
    ]
    result = whole.copy() if inserts else None
    for point in product(*options):
        tests = [f"{index} == {at}" for index, at in zip(position, point, strict=True) if isinstance(index, str)]
        chosen, other = (e.lanes(op.operands[0]), _array(whole[point])) if inserts else (_array(whole[point]), result)
        if tests and other is not None:
            chosen = select(e, element, splat(e.let("int32_t", f"-({' && '.join(tests)})")), chosen, other)
        if inserts and result is not None:
            result[(*point, ...)] = chosen
        else:
            result = chosen
    return _array(result)


@renders("vector.contract")
def _contract(e: Emitter, op: Operation) -> Lanes:
    sizes, element = iteration_shape(op), element_name(op.results[0])
    if prod(sizes) > 16 * MAX_LANES:
        raise ir.error(op, f"a vector.contract may multiply at most {16 * MAX_LANES} pairs; tile before vectorizing")
    *inputs, kept = (projected_dims(map) or () for map in ir.affine_maps(op))
    order = [*(loop for loop in range(len(sizes)) if loop not in kept), *kept]
    total, reduced = e.lanes(op.operands[2]), [sizes[loop] for loop in order[: len(sizes) - len(kept)]]

    def by_step(lanes: Lanes, loops: Sequence[int]) -> Lanes:
        """A factor as one array for each step of the reduction, which broadcasts to the total."""
        shape = [sizes[loop] if loop in loops else 1 for loop in order]
        lanes = lanes.transpose(np.argsort([order.index(loop) for loop in loops]).tolist()).reshape(shape)
        return np.broadcast_to(lanes, reduced + shape[len(reduced) :]).reshape(-1, *shape[len(reduced) :])

    if fit := dots.fit_of(e, op):
        factors = []
        for number in fit.operands:
            lanes, narrow = e.typed(op.operands[number].owner.operands[0])  # type: ignore[union-attr]
            steps = by_step(lanes, inputs[number])
            groups = steps.reshape(-1, fit.instruction.word_terms, *steps.shape[1:])
            factors.append([words.join(e, np.moveaxis(group, 0, -1), narrow) for group in groups])
        for pair in zip(*(batched(each, fit.instruction.side) for each in factors), strict=True):
            total = dots.dot(e, fit.instruction, total, *pair)
        return total
    lefts, rights = (
        by_step(convert(e, *e.typed(value), element), loops) for value, loops in zip(op.operands, inputs, strict=False)
    )
    for left, right in zip(lefts, rights, strict=True):
        if ir.has(op, FLAT):
            left, right = (np.broadcast_to(factor, total.shape).ravel() for factor in (left, right))
            total = _accumulate(e, op, left, right, total.ravel()).reshape(total.shape)
        else:
            total = _accumulate(e, op, _array(left), _array(right), total)
    return total


@renders("vector.outerproduct")
def _outer_product(e: Emitter, op: Operation) -> Lanes:
    left, right, *total = map(e.lanes, op.operands)
    return _accumulate(e, op, left.reshape([-1, *[1] * right.ndim]), right, total[0] if total else None)


def _accumulate(e: Emitter, op: Operation, left: Lanes, right: Lanes, total: Lanes | None) -> Lanes:
    kind, element = ir.word(op, "kind"), element_name(result := op.results[0])
    if total is not None and kind == "add":
        return multiply_add(e, element, left, right, total)
    products = binary(e, combiner_op("mul", result), element, left, right)
    return products if total is None else binary(e, combiner_op(kind, result), element, total, products)


@renders("vector.multi_reduction", "vector.reduction")
def _reduction(e: Emitter, op: Operation) -> Lanes:
    (lanes, element), name = e.typed(op.operands[0]), combiner_op(ir.word(op, "kind"), op.results[0])
    dims = ir.ints(op, "reduction_dims") if op.name == "vector.multi_reduction" else range(lanes.ndim)
    in_order = op.name == "vector.reduction" and register(element).is_float
    if in_order and op.operands[1:]:
        lanes = np.concatenate([e.lanes(op.operands[1]).reshape(1), lanes.reshape(-1)])
        dims = (0,)
    # Rows share registers below, and so one that is never used would keep the work on its terms alive.
    shape, used = ir.shape(op.results[0]), used_shape(op.results[0])
    for axis, length in zip((axis for axis in range(lanes.ndim) if axis not in dims), used, strict=True):
        lanes = lanes.take(range(length), axis)
    for axis in sorted(dims):
        while (length := lanes.shape[axis]) > 1:
            half = 1 if in_order else min(length // 2, 1 << (length - 1).bit_length() - 1)
            first, second, rest = np.split(lanes, [half, 2 * half], axis)
            # Short rows share registers, so that one instruction serves several.
            flat = (-1,) if axis == lanes.ndim - 1 and length.bit_count() == 1 else first.shape
            halves = binary(e, name, element, first.reshape(flat), second.reshape(flat)).reshape(first.shape)
            lanes = np.concatenate([halves, rest], axis)
    lanes = lanes.reshape(used)
    for axis, length in enumerate(shape):
        lanes = lanes.take(range(length), axis, mode="clip")
    return binary(e, name, element, e.lanes(op.operands[1]), lanes) if op.operands[1:] and not in_order else lanes
