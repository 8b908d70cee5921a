"""Marks the index arithmetic that may overflow 64 bits, so that nothing is proved from its operands.

    i = affine.min(3 * n, 7)    =>    t = muli(n, 3) {gemmc.may_wrap}
                                      i = minsi(t, 7)

The prover reasons about whole numbers, and would take `i` to be in bounds for any `n >= 0`. It does not look into a
marked op, so an access at `i` gets a check. What stays unmarked is exact, which intervals show.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineDimExpr, AffineExpr, AffineSymExpr
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.views import Loop
from gemmc.limits import MAX_SIZE
from gemmc.passes.analysis.index import MAY_WRAP
from gemmc.passes.build import Build
from gemmc.passes.lowering.lower_affine import lower_affine

_LEAST, _GREATEST = -(1 << 63), (1 << 63) - 1


class _Interval(NamedTuple):
    low: int = _LEAST
    high: int = _GREATEST
    sizes: frozenset[Operation] = frozenset()
    """The dim ops whose results it takes to be at most MAX_SIZE."""

    def plus(self, other: _Interval) -> _Interval:
        return _checked([self.low + other.low, self.high + other.high], self, other)

    def minus(self, other: _Interval) -> _Interval:
        return _checked([self.low - other.high, self.high - other.low], self, other)

    def times(self, other: _Interval) -> _Interval:
        return _checked([a * b for a in (self.low, self.high) for b in (other.low, other.high)], self, other)

    def divided(self) -> _Interval:
        """By any positive number."""
        return self._replace(low=min(0, self.low), high=max(0, self.high))


def _checked(ends: Sequence[int], left: _Interval, right: _Interval) -> _Interval:
    if min(ends) < _LEAST or max(ends) > _GREATEST:
        raise OverflowError
    return _Interval(min(ends), max(ends), left.sizes | right.sizes)


_ARITHMETIC = {"arith.addi": _Interval.plus, "arith.subi": _Interval.minus, "arith.muli": _Interval.times}
_EXTREMES = {"arith.minsi": min, "arith.maxsi": max, "affine.min": min, "affine.max": max, "affine.apply": min}


def mark_wrapping(scope: Operation) -> None:
    analysis = _Intervals()
    for op in ir.walk(scope):
        analysis.visit(op)
    for dim in (op for op in ir.walk(scope) if op in analysis.relied_on):
        b = Build.after(dim)
        small = b.compare("ule", dim.results[0], b.constant(MAX_SIZE))
        b.op("cf.assert", small, msg=f"{dim.operands[0].type} has a size above {MAX_SIZE}, too large to compute with")


class _Intervals:
    def __init__(self) -> None:
        self.known: dict[SSAValue, _Interval] = {}
        self.relied_on: set[Operation] = set()

    def of(self, value: ir.Mixed) -> _Interval:
        if (number := ir.constant_int(value)) is not None:
            return _Interval(number, number)
        return self.known.get(value, _Interval()) if isinstance(value, SSAValue) else _Interval()

    def visit(self, op: Operation) -> None:
        if ir.is_a(op, Trait.COUNTED_LOOP):
            loop = Loop.of(op)
            for variable, lower, upper in zip(loop.variables, loop.lowers, loop.uppers, strict=True):
                first, end = self.of(lower), self.of(upper)
                self.known[variable] = _Interval(first.low, max(first.low, end.high - 1), first.sizes | end.sizes)
        elif len(op.results) == 1 and op.results[0].type == ir.INDEX and not ir.has(op, MAY_WRAP):
            try:
                self.known[op.results[0]] = found = self._result(op)
            except OverflowError:
                self._mark(op)
            else:
                if op.name in _ARITHMETIC or (ir.is_a(op, Trait.AFFINE_EXPRESSION) and _computes(op)):
                    self.relied_on |= found.sizes

    def _mark(self, op: Operation) -> None:
        """An affine op is taken apart, so that only the steps that may overflow are marked."""
        if op.name in _ARITHMETIC:
            op.attributes[MAY_WRAP] = UnitAttr()
            return
        block, before, after = op.parent, op.prev_op, op.next_op
        assert block is not None
        lower_affine(op)
        made = before.next_op if before else block.first_op
        while made and made is not after:
            self.visit(made)
            if made.name in ("arith.floordivsi", "arith.ceildivsi") and self.of(made.operands[1]).low < 1:
                b = Build.before(made)
                positive = b.compare("sgt", made.operands[1], b.constant(0))
                b.op("cf.assert", positive, msg=f"{op.name} needs a positive divisor")
            made = made.next_op

    def _result(self, op: Operation) -> _Interval:
        operands = [self.of(operand) for operand in op.operands]
        if op.name in _ARITHMETIC:
            return _ARITHMETIC[op.name](*operands)
        if ir.is_a(op, Trait.AFFINE_EXPRESSION):
            map = ir.affine_map(op)
            operands = [_evaluate(expr, operands[: map.num_dims], operands[map.num_dims :]) for expr in map.results]
        if pick := _EXTREMES.get(op.name):
            lows, highs, sizes = zip(*operands, strict=True)
            return _Interval(pick(lows), pick(highs), frozenset().union(*sizes))
        if ir.is_a(op, Trait.SIZE):
            return _Interval(0, MAX_SIZE, frozenset([op]))
        if ir.is_a(op, Trait.COUNT):
            return _Interval(0, MAX_SIZE if op.name == "linalg.index" else 1 << 32)
        if op.name in ("arith.index_cast", "arith.index_castui") and (bits := ir.bits(op.operands[0])) < 64:
            return _Interval(-(1 << bits), 1 << bits)
        if op.name in ("arith.divsi", "arith.remsi", "arith.floordivsi", "arith.ceildivsi") and operands[1].low > 0:
            return operands[0].divided()
        return _Interval()


def _computes(op: Operation) -> bool:
    return any(isinstance(expr, AffineBinaryOpExpr) for expr in ir.affine_map(op).results)


def _evaluate(expr: AffineExpr, dims: Sequence[_Interval], symbols: Sequence[_Interval]) -> _Interval:
    if isinstance(expr, AffineConstantExpr):
        return _Interval(expr.value, expr.value)
    if isinstance(expr, AffineDimExpr | AffineSymExpr):
        return (dims if isinstance(expr, AffineDimExpr) else symbols)[expr.position]
    assert isinstance(expr, AffineBinaryOpExpr)
    left, right = _evaluate(expr.lhs, dims, symbols), _evaluate(expr.rhs, dims, symbols)
    match expr.kind:
        case Kind.Add:
            return left.plus(right)
        case Kind.Mul:
            return left.times(right)
        case Kind.Mod:
            return _Interval(0, max(0, right.high - 1), left.sizes | right.sizes)
        case Kind.CeilDiv:  # It may be rewritten as a sum and a floor division.
            left = left.plus(right.divided())
    if right.low == right.high > 0:
        return left._replace(low=left.low // right.low, high=left.high // right.low)
    return left.divided()
