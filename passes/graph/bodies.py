"""Rewrites within the bodies of a graph's ops.

x ** 3    =>    x * x * x
"""

from __future__ import annotations

from dataclasses import dataclass
from math import inf

from xdsl.dialects import builtin
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.arith import combiner_op
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import replace

_MOST_POWER = 8
_BITWISE = ("arith.andi", "arith.ori", "arith.xori")


def expand_powers(root: Operation) -> None:
    """The products round more often than the power does, so this is a step of its own."""
    for op in small_powers(root):
        b, base = Build.before(op), op.operands[0]
        result, multiply = base, combiner_op("mul", base)
        for bit in f"{int(exact_number(op.operands[1]) or 0):b}"[1:]:
            result = b.arith(multiply, result, result)
            result = b.arith(multiply, result, base) if bit == "1" else result
        replace(op, [result])


def small_powers(root: Operation) -> list[Operation]:
    """Those in the bodies of structured ops. A narrow float would lose too much."""
    powers = (op for op in ir.walk(root, "math.powf", "math.fpowi", "math.ipowi") if ir.bits(op.results[0]) >= 32)
    inner = (op for op in powers if (parent := op.parent_op()) and ir.is_a(parent, Trait.STRUCTURED))
    return [op for op in inner if exact_number(op.operands[1]) in range(2, _MOST_POWER + 1)]


def exact_number(value: SSAValue) -> int | float | None:
    """A constant, seen through conversions that cannot change it."""
    number = ir.constant(ir.through(value, "arith.extf", "arith.truncf", "arith.sitofp"))
    is_kept = number is not None and (abs(number) == inf or (abs(number) <= 256 and number % 1 == 0))
    return number if is_kept and (ir.bits(value) >= 16 or not ir.is_float(value)) else ir.constant(value)


def widen_first(view: Structured) -> None:
    """Do the bit operations that unpack a narrow unsigned integer on 32 bits, at which a vector has its full width."""
    for op in ir.walk(view.op, "arith.uitofp"):
        if ir.bits(narrow := op.operands[0]) in (8, 16) and ir.definer(
            narrow, *_BITWISE, "arith.shrui", "arith.select"
        ):
            b = Build.before(op)
            replace(op, [b.convert(_widened(b, narrow), op.results[0].type)])


def _widened(b: Build, value: SSAValue) -> SSAValue:
    if (number := ir.constant_int(value)) is not None:
        return b.constant(number % 2 ** ir.bits(value), builtin.i32)
    if op := ir.definer(value, *_BITWISE, "arith.shrui"):
        return b.arith(op.name, *(_widened(b, operand) for operand in op.operands))
    if op := ir.definer(value, "arith.select"):
        return b.arith(op.name, op.operands[0], *(_widened(b, operand) for operand in op.operands[1:]))
    return b.convert(value, builtin.i32, signed=False)


@dataclass(frozen=True)
class ExpandPowersPass(Pass):
    """Write each power of 2 to 8 in a structured op as products."""

    name = "gemmc-expand-powers"

    def run(self, root: Operation) -> None:
        expand_powers(root)
