"""Constants, and the arith and math ops on scalars, vectors and tensors."""

from __future__ import annotations

from typing import Any

import numpy as np
from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import FLOAT_PREDICATES, INTEGER_PREDICATES
from gemmc.runtime.interpreter import arithmetic
from gemmc.runtime.interpreter.code import Code, Kernel, instruction, kernel, operands
from gemmc.runtime.interpreter.storage import Fault, allocate, check_shape, constant, dtype_of

NAMES = (*arithmetic.NAMES, *arithmetic.CASTS, "arith.cmpi", "arith.cmpf")


@instruction("arith.constant")
def _constant(op: Operation, code: Code) -> None:
    code.initial[code.slot(op.results[0])] = constant(op.properties["value"], op.results[0].type)


@kernel("ub.poison")
def _poison(op: Operation) -> Kernel:
    if ir.is_memref(result := op.results[0]):
        raise Fault("of a memref is not supported; allocate one")
    sizes, dtype = [max(size, 0) for size in ir.shape(result)], dtype_of(result)
    return lambda: allocate(sizes, dtype)[... if ir.is_tensor(result) else ()]


def scalar_function(op: Operation) -> Kernel:
    dtype = dtype_of(op.results[0])
    if op.name in arithmetic.CASTS:
        cast = arithmetic.CASTS[op.name]
        return lambda value: cast(value, dtype)
    if op.name == "arith.cmpi":
        return arithmetic.integer_comparison(INTEGER_PREDICATES[ir.integer(op, "predicate")])
    if op.name == "arith.cmpf":
        return arithmetic.float_comparison(FLOAT_PREDICATES[ir.integer(op, "predicate")])
    return arithmetic.function(op.name, dtype)


@kernel(*NAMES)
def _elementwise(op: Operation) -> Kernel:
    function = scalar_function(op)
    if len(operands(op)) > len(op.operands):  # A masked division.
        return lambda a, b, mask: function(a, np.where(mask, b, np.ones_like(b)))
    if not ir.is_tensor(op.results[0]):
        return function
    if op.name == "arith.select" and not ir.is_tensor(op.operands[0]):
        return lambda condition, first, second: first if condition else second

    def on_tensors(*tensors: Any) -> Any:
        for tensor in tensors[1:]:
            check_shape(tensor.shape, tensors[0].shape, "an operand")
        result = function(*tensors)
        return tuple(map(np.asarray, result)) if isinstance(result, tuple) else np.asarray(result)

    return on_tensors
