"""Lowers the affine dialect to arith, scf and memref.

affine.min(4, 25 - i)    =>    minsi(4, addi(muli(i, -1), 25))
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap, AffineSymExpr
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import copy_body, replace

_ARITH = {Kind.Add: "addi", Kind.Mul: "muli", Kind.FloorDiv: "floordivsi", Kind.CeilDiv: "ceildivsi"}


def lower_affine(root: Operation, kinds: Sequence[Trait] = (Trait.AFFINE_EXPRESSION, Trait.AFFINE_STATEMENT)) -> None:
    for op in reversed(ir.walk(root, *kinds)):
        b = Build.before(op)
        if ir.is_a(op, Trait.AFFINE_EXPRESSION):
            values = _apply(b, ir.affine_map(op), op.operands)
            replace(op, [_extreme(b, "maxsi" if op.name == "affine.max" else "minsi", values)])
        elif op.name == "affine.for":
            lowers, uppers, inits = ir.segments(op)
            lower = _extreme(b, "maxsi", _apply(b, ir.affine_map(op, "lowerBoundMap"), lowers))
            upper = _extreme(b, "minsi", _apply(b, ir.affine_map(op, "upperBoundMap"), uppers))
            loop, inner = b.loop(lower, upper, ir.integer(op, "step"), inits)
            ir.terminator(loop.op).set_operands(copy_body(inner, ir.body(op), ir.body(loop.op).args))
            replace(op, loop.op.results)
        else:
            count = 1 if op.results else 2
            indices = _apply(b, ir.affine_map(op), op.operands[count:])
            dialect = "vector" if "vector_" in op.name else "memref"
            name = f"{dialect}.load" if op.results else f"{dialect}.store"
            replace(op, b.op(name, op.operands[:count], indices, results=op.result_types).results)


def _extreme(b: Build, name: str, values: Sequence[SSAValue]) -> SSAValue:
    return reduce(lambda left, right: b.arith(f"arith.{name}", left, right), values)


def _apply(b: Build, map: AffineMap, operands: Sequence[SSAValue]) -> list[SSAValue]:
    def expand(expr: AffineExpr) -> SSAValue:
        if isinstance(expr, AffineConstantExpr):
            return b.constant(expr.value)
        if isinstance(expr, AffineDimExpr | AffineSymExpr):
            return operands[ir.operand_position(expr, map.num_dims)]
        assert isinstance(expr, AffineBinaryOpExpr)
        left, right = expand(expr.lhs), expand(expr.rhs)
        if expr.kind == Kind.Mod:
            return b.arith("arith.subi", left, b.arith("arith.muli", b.arith("arith.floordivsi", left, right), right))
        return b.arith(f"arith.{_ARITH[expr.kind]}", left, right)

    return [expand(expr) for expr in map.results]


@dataclass(frozen=True)
class LowerAffinePass(Pass):
    """Lower affine ops to arith, scf and memref ops."""

    name = "gemmc-lower-affine"

    def run(self, root: Operation) -> None:
        lower_affine(root)
