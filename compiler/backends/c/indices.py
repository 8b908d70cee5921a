"""Index arithmetic: affine maps, strides and sizes in bytes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import prod

from xdsl.ir import Operation
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineDimExpr, AffineExpr, AffineSymExpr
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from gemmc.compiler.backends.c.emitter import Emitter, renders
from gemmc.compiler.backends.c.types import storage
from gemmc.compiler.backends.c.values import Integer, Lanes, add, bare, multiply
from gemmc.dialects.core import ir
from gemmc.passes.analysis.bounds import at_most
from gemmc.passes.analysis.index import Index


@renders("affine.apply", "affine.min", "affine.max")
def _affine(e: Emitter, op: Operation) -> Lanes:
    map, operands = ir.affine_map(op), e.integers(op.operands)
    forms = [Index.leaf(operand) for operand in op.operands]

    def render(expr: AffineExpr) -> Integer:
        if isinstance(expr, AffineConstantExpr):
            return expr.value
        if isinstance(expr, AffineDimExpr | AffineSymExpr):
            return operands[ir.operand_position(expr, map.num_dims)]
        assert isinstance(expr, AffineBinaryOpExpr)
        left, right = render(expr.lhs), render(expr.rhs)
        if expr.kind in (Kind.Add, Kind.Mul):
            return add(left, right) if expr.kind == Kind.Add else multiply(left, right)
        if expr.kind == Kind.FloorDiv and (left, right) in e.trips:
            return e.trips[left, right]
        if isinstance(right, str) or right <= 0:
            e.fail_if(f"{right} <= 0", op, f"{op.name} needs a positive divisor")
        elif expr.kind != Kind.CeilDiv and at_most(0, Index.affine(expr.lhs, forms, forms[map.num_dims :])):
            return f"(int64_t)((uint64_t){e.index(left)} {'%' if expr.kind == Kind.Mod else '/'} {right})"
        return f"gemmc_{expr.kind.get_token()}({bare(left)}, {bare(right)})"

    extreme = f"gemmc_{op.name.removeprefix('affine.')}"
    return e.scalar(reduce(lambda a, b: f"{extreme}({bare(a)}, {bare(b)})", [render(expr) for expr in map.results]))


def row_major(e: Emitter, sizes: Sequence[Integer]) -> list[Integer]:
    strides: list[Integer] = [1]
    for size in sizes[:0:-1]:
        strides.insert(0, e.index(multiply(size, strides[0]), "stride"))
    return strides[: len(sizes)]


def byte_count(element: str, sizes: Sequence[Integer]) -> str:
    """Negative if it overflows. Sizes that would overflow but for a zero among them count as too large as well."""
    static = prod(size for size in sizes if isinstance(size, int) and size) * storage(element).bits // 8
    dynamic = [size for size in sizes if isinstance(size, str)]
    total = str(static if 0 <= static < 1 << 62 else -1)
    for size in dynamic:
        total = f"gemmc_times({total}, {size} + !{size})"
    if dynamic or 0 in sizes:
        return f"gemmc_times({total}, {0 if 0 in sizes else ' && '.join(f'{size} != 0' for size in dynamic)})"
    return total
