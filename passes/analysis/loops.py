"""How long the loops of a structured op are, and how its indices grow with them."""

from __future__ import annotations

from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineDimExpr, AffineExpr
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from gemmc.dialects.core.structured import Structured
from gemmc.passes.analysis.index import Index


def extent(view: Structured, loop: int) -> Index:
    """How many iterations a loop has: a static size if an operand has one, or else the last operand's.

    That is the output's where possible, so that tiles are known to cover the output.
    """
    sizes = [Index.size(view.operands[number], dim) for number, dim in view.sources(loop)]
    return next((size for size in sizes if size.static is not None), sizes[-1])


def coefficient(expr: AffineExpr, loop: int) -> int | None:
    """How much the expression grows with each iteration of the loop; None if that varies."""
    if loop not in expr.used_dims():
        return 0
    match expr:
        case AffineDimExpr():
            return 1
        case AffineBinaryOpExpr(Kind.Add, left, right):
            first, second = coefficient(left, loop), coefficient(right, loop)
            return None if first is None or second is None else first + second
        case AffineBinaryOpExpr(Kind.Mul, left, AffineConstantExpr(factor)):
            return None if (inner := coefficient(left, loop)) is None else inner * factor
    return None
