"""Affine maps, on indices or on arrays of them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.ir import Operation
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap, AffineSymExpr
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from gemmc.dialects.core import ir
from gemmc.runtime.interpreter.code import Kernel, kernel
from gemmc.runtime.interpreter.storage import Fault

_OPERATORS: dict[Kind, Kernel] = {
    Kind.Add: operator.add,
    Kind.Mul: operator.mul,
    Kind.Mod: operator.mod,
    Kind.FloorDiv: operator.floordiv,
    Kind.CeilDiv: lambda a, b: -(-a // b),
}


def evaluator(map: AffineMap) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    """From the values of the dimensions, then of the symbols, to those of the results."""
    results = [_expression(result, map.num_dims) for result in map.results]
    return lambda values: tuple([result(values) for result in results])


def _expression(expr: AffineExpr, dims: int) -> Callable[[Sequence[Any]], Any]:
    if isinstance(expr, AffineDimExpr | AffineSymExpr):
        return operator.itemgetter(ir.operand_position(expr, dims))
    if isinstance(expr, AffineConstantExpr):
        number = np.uint64(expr.value % 2**64).astype(np.int64)
        return lambda values: number
    assert isinstance(expr, AffineBinaryOpExpr)
    apply, left, right = _OPERATORS[expr.kind], _expression(expr.lhs, dims), _expression(expr.rhs, dims)
    if expr.kind in (Kind.Add, Kind.Mul) or (isinstance(expr.rhs, AffineConstantExpr) and expr.rhs.value > 0):
        return lambda values: apply(left(values), right(values))

    def divide(values: Sequence[Any]) -> Any:
        if (least := np.min(divisor := right(values))) <= 0:
            raise Fault(f"needs a positive divisor for '{expr.kind.get_token()}', not {least}")
        return apply(left(values), divisor)

    return divide


@kernel("affine.apply", "affine.min", "affine.max")
def _apply(op: Operation) -> Kernel:
    evaluate, pick = evaluator(ir.affine_map(op)), np.maximum if op.name == "affine.max" else np.minimum
    return lambda *values: reduce(pick, evaluate(values))
