"""Lowers the affine dialect to arith, scf and memref.

affine.min(4, 25 - i)    =>    minsi(4, addi(muli(i, -1), 25))
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from xdsl.dialects.builtin import AffineSetAttr, i1
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap, AffineSymExpr
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from gemmc.dialects.affine.syntax import REDUCTIONS, basis, grouped, parallel_bounds
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Bounds, Trait
from gemmc.dialects.core.registry import RECORDS
from gemmc.dialects.core.table import RuleTable
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import move_body, replace

_RULES = RuleTable[Callable[[Build, Operation], Sequence[SSAValue]]]("cannot lower {}")
_RELATIONS = {">=": "sge", "<=": "sle", "==": "eq"}
_ARITH = {Kind.Add: "addi", Kind.Mul: "muli", Kind.FloorDiv: "floordivsi", Kind.CeilDiv: "ceildivsi"}


def lower_affine(root: Operation, kinds: Sequence[Trait] = (Trait.AFFINE_EXPRESSION, Trait.AFFINE_STATEMENT)) -> None:
    for op in reversed(ir.walk(root, *kinds)):
        replace(op, _RULES.require(op)(Build.before(op), op))


@_RULES.on(Trait.AFFINE_EXPRESSION)
def _expression(b: Build, op: Operation) -> Sequence[SSAValue]:
    values = _apply(b, ir.affine_map(op), op.operands)
    return [_extreme(b, "maxsi" if op.name == "affine.max" else "minsi", values)]


@_RULES.on(Bounds.WHEN_LOWERED)
def _access(b: Build, op: Operation) -> Sequence[SSAValue]:
    count, verb = (1, "load") if op.results else (2, "store")
    indices = _apply(b, ir.affine_map(op), op.operands[count:])
    dialect = "vector" if "vector_" in op.name else "memref"
    return b.op(f"{dialect}.{verb}", op.operands[:count], indices, results=op.result_types).results


@_RULES.on("affine.for")
def _for(b: Build, op: Operation) -> Sequence[SSAValue]:
    lowers, uppers, inits = ir.segments(op)
    lower = _extreme(b, "maxsi", _apply(b, ir.affine_map(op, "lowerBoundMap"), lowers))
    upper = _extreme(b, "minsi", _apply(b, ir.affine_map(op, "upperBoundMap"), uppers))
    loop, inner = b.loop(lower, upper, ir.integer(op, "step"), inits)
    ir.terminator(loop.op).set_operands(move_body(inner, ir.body(op), ir.body(loop.op).args))
    return loop.op.results


@_RULES.on("affine.if")
def _if(b: Build, op: Operation) -> Sequence[SSAValue]:
    condition = ir.attribute(op, "condition", AffineSetAttr).data
    holds = b.constant(1, i1)
    for test in condition.constraints:
        sides = _apply(b, AffineMap(condition.num_dims, condition.num_symbols, (test.lhs, test.rhs)), op.operands)
        holds = b.arith("arith.andi", holds, b.compare(_RELATIONS[test.kind.value], *sides))
    return b.branch(
        holds, *(partial(move_body, block=block) for region in op.regions for block in region.blocks)
    ).results


@_RULES.on("affine.parallel")
def _parallel(b: Build, op: Operation) -> Sequence[SSAValue]:
    lowers, uppers = (
        [_extreme(b, name, group) for group in grouped(_apply(b, map, operands), counts)]
        for name, (map, operands, counts) in zip(("maxsi", "minsi"), parallel_bounds(op), strict=True)
    )
    names = [REDUCTIONS[kind] for kind in ir.ints(op, "reductions")]
    combiners = [f"arith.{name}" if name.endswith(("f", "i")) else f"arith.{name}i" for name in names]
    inits, reducers = [], []
    for name, type in zip(combiners, op.result_types, strict=True):
        algebra = RECORDS[name].algebra
        assert algebra is not None
        inits.append(b.constant(algebra.identity(ir.bits(type)) or 0, type))
        reducers.append(block := Block(arg_types=[type, type]))
        b.inside(block).op("scf.reduce.return", b.inside(block).arith(name, *block.args))
    body, steps = Block(arg_types=ir.body(op).arg_types), [b.constant(step) for step in ir.ints(op, "steps")]
    if not steps:  # It runs once.
        lowers, uppers, steps, body = [b.constant(0)], [b.constant(1)], [b.constant(1)], Block(arg_types=[ir.INDEX])
    b.inside(body).op("scf.reduce", move_body(b.inside(body), ir.body(op), body.args), blocks=reducers)
    return b.op("scf.parallel", lowers, uppers, steps, inits, results=op.result_types, blocks=[body]).results


@_RULES.on("affine.linearize_index")
def _linearize(b: Build, op: Operation) -> Sequence[SSAValue]:
    total, *indices = ir.segments(op)[0]
    for index, size in zip(indices, _inner_sizes(b, op, len(indices)), strict=True):
        total = b.arith("arith.addi", b.arith("arith.muli", total, size), index)
    return [total]


@_RULES.on("affine.delinearize_index")
def _delinearize(b: Build, op: Operation) -> Sequence[SSAValue]:
    return delinearize(b, op.operands[0], _inner_sizes(b, op, len(op.results) - 1))


def delinearize(b: Build, index: SSAValue, inner_sizes: Sequence[SSAValue]) -> list[SSAValue]:
    """The digits of an index, given the size of each but the first."""
    digits = []
    for size in reversed(inner_sizes):
        rest = b.arith("arith.floordivsi", index, size)
        digits.append(b.arith("arith.subi", index, b.arith("arith.muli", rest, size)))
        index = rest
    return [index, *reversed(digits)]


def _inner_sizes(b: Build, op: Operation, count: int) -> list[SSAValue]:
    sizes = basis(op)
    return [b.ssa(size) for size in sizes[len(sizes) - count :]]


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
