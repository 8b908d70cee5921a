"""Ops on vector values. No op writes to a vector's array, so results may be views of operands."""

from __future__ import annotations

from typing import Any

import numpy as np
from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import projected_dims, reduction_flags
from gemmc.dialects.vector.rules import iteration_shape, strided_box
from gemmc.runtime.dtypes import Array
from gemmc.runtime.interpreter import arithmetic
from gemmc.runtime.interpreter.code import Code, Frame, Instruction, Kernel, filler, instruction, kernel
from gemmc.runtime.interpreter.reductions import BlasCall, aligned, combiner, fold, identity
from gemmc.runtime.interpreter.storage import allocate, check_indices, dtype_of

_POISON_POSITION = -1


@kernel("vector.broadcast")
def _broadcast(op: Operation) -> Kernel:
    sizes = ir.shape(op.results[0])
    return lambda value: allocate(sizes, value.dtype, value)


@kernel("vector.shape_cast")
def _shape_cast(op: Operation) -> Kernel:
    sizes = ir.shape(op.results[0])
    return lambda vector: np.reshape(vector, sizes)


@kernel("vector.bitcast")
def _bitcast(op: Operation) -> Kernel:
    sizes, dtype = ir.shape(op.results[0]), dtype_of(op.results[0])

    def run(vector: Any) -> Array:
        flat = np.ravel(vector)
        bits = flat if flat.dtype == bool else np.unpackbits(flat.view(np.uint8), bitorder="little")
        flat = bits.astype(bool) if dtype.kind == "b" else np.packbits(bits, bitorder="little").view(dtype)
        return flat.reshape(sizes)

    return run


@kernel("vector.transpose")
def _transpose(op: Operation) -> Kernel:
    order = ir.ints(op, "permutation")
    return lambda vector: vector.transpose(order)


def _zeros(op: Operation) -> Kernel:
    return lambda *operands: allocate(ir.shape(op.results[0]), dtype_of(op.results[0]), 0)[()]


@kernel("vector.extract")
def _extract(op: Operation) -> Kernel:
    position = filler(ir.ints(op, "static_position"))
    if _POISON_POSITION in ir.ints(op, "static_position"):
        return _zeros(op)

    def run(vector: Any, *dynamic: Any) -> Any:
        check_indices(indices := tuple(position(dynamic)), vector.shape)
        return np.asarray(vector)[indices]

    return run


@kernel("vector.insert")
def _insert(op: Operation) -> Kernel:
    position = filler(ir.ints(op, "static_position"))
    if _POISON_POSITION in ir.ints(op, "static_position"):
        return _zeros(op)

    def run(value: Any, vector: Any, *dynamic: Any) -> Array:
        check_indices(indices := tuple(position(dynamic)), vector.shape)
        (result := np.array(vector))[indices] = value
        return result

    return run


@kernel("vector.shuffle")
def _shuffle(op: Operation) -> Kernel:
    picks, zero = list(ir.ints(op, "mask")), allocate((1, *ir.shape(op.results[0])[1:]), dtype_of(op.results[0]), 0)
    return lambda first, second: np.concatenate([np.atleast_1d(first), np.atleast_1d(second), zero])[picks]


@kernel("vector.extract_strided_slice")
def _extract_slice(op: Operation) -> Kernel:
    box = strided_box(op)
    return lambda vector: vector[box]


@kernel("vector.insert_strided_slice")
def _insert_slice(op: Operation) -> Kernel:
    box = strided_box(op)

    def run(part: Array, whole: Array) -> Array:
        result = np.array(whole)
        result[box] = part
        return result

    return run


@kernel("vector.step")
def _step(op: Operation) -> Kernel:
    (size,) = ir.shape(op.results[0])
    return lambda: np.arange(size, dtype=np.int64)


@kernel("vector.create_mask", "vector.constant_mask")
def _mask_value(op: Operation) -> Kernel:
    sizes, static = ir.shape(op.results[0]), ir.ints(op, "mask_dim_sizes")

    def run(*dynamic: Any) -> Array:
        mask = allocate(sizes or (1,), np.dtype(bool), False)
        mask[tuple(slice(max(0, bound)) for bound in dynamic or static)] = True
        return mask.reshape(sizes)

    return run


@instruction("vector.mask")
def _mask(op: Operation, code: Code) -> Instruction:
    """The op inside takes the mask as its last operand."""
    body, read, write = code.block(ir.body(op)), code.reader(op.operands), code.writer(op.results)

    def run(frame: Frame) -> None:
        (mask, *passthru), results = read(frame), body(frame, ())
        write(frame, [np.where(mask, results[0], passthru[0])] if passthru else results)

    return run


@kernel("vector.multi_reduction")
def _multi_reduction(op: Operation) -> Kernel:
    kind, axes = ir.word(op, "kind"), ir.ints(op, "reduction_dims")
    return lambda vector, total, mask=None: fold(kind, total, np.asarray(vector), axes, mask)


@kernel("vector.reduction")
def _reduction(op: Operation) -> Kernel:
    kind, dtype = ir.word(op, "kind"), dtype_of(op.results[0])

    def run(vector: Any, total: Any, mask: Array | None = None) -> Any:
        return fold(kind, total, np.atleast_1d(vector), [0], mask)

    start = dtype.type(0) if kind == "add" else identity(kind, dtype)
    return run if len(op.operands) == 2 else lambda vector, *mask: run(vector, start, *mask)


@kernel("vector.outerproduct")
def _outer_product(op: Operation) -> Kernel:
    dtype = dtype_of(op.results[0])
    multiply, combine = combiner("mul", dtype), combiner(ir.word(op, "kind"), dtype)

    def product(left: Array, right: Any, *mask: Array) -> Any:
        return multiply(left[:, np.newaxis] if right.ndim else left, right)

    def accumulate(left: Array, right: Any, total: Array, mask: Array | None = None) -> Any:
        result = combine(product(left, right), total)
        return result if mask is None else np.where(mask, result, total)

    return accumulate if len(op.operands) == 3 else product


@kernel("vector.contract")
def _contract(op: Operation) -> Kernel:
    kind, dtype, flags = ir.word(op, "kind"), dtype_of(op.results[0]), reduction_flags(op)
    left_dims, right_dims, out_dims = (projected_dims(map) or () for map in ir.affine_maps(op))
    product = BlasCall.of(left_dims, right_dims, out_dims, dtype) if kind == "add" else None
    order = [*(loop for loop, reduces in enumerate(flags) if reduces), *out_dims]
    multiply, space = combiner("mul", dtype), [iteration_shape(op)[loop] for loop in order]

    def widened(vector: Any) -> Array:
        if ir.is_float(op.results[0]):
            cast = "arith.sitofp" if vector.dtype.kind in "bi" else "arith.extf"
        else:
            cast = "arith.extsi" if vector.dtype.kind in "bi" else "arith.fptosi"
        return np.asarray(vector if vector.dtype == dtype else arithmetic.CASTS[cast](vector, dtype))

    def run(left: Any, right: Any, total: Any, mask: Array | None = None) -> Any:
        left, right = widened(left), widened(right)
        if product and (mask is None or mask.all()) and product.can_add_to(result := np.array(total)):
            product.add(left, right, result)
            return result[()]
        terms = multiply(aligned(left, left_dims, order), aligned(right, right_dims, order))
        mask = None if mask is None else mask.transpose(order)
        return fold(kind, total, np.broadcast_to(terms, space), range(sum(flags)), mask)

    return run
