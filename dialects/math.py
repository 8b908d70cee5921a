"""Functions of numbers."""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import ELEMENTWISE
from gemmc.dialects.core.rules import boolean_like, require, signless


def _integer_power(op: Operation) -> None:
    base, power = op.operands
    require(op, boolean_like(base) == boolean_like(power), f"needs the same shape in {base.type} and {power.type}")


DIALECT = Declarations("math")
DIALECT.declare("absf ceil copysign floor fma round roundeven trunc", ELEMENTWISE, signless)
DIALECT.declare("cbrt erf exp exp2 expm1 log log10 log1p log2 powf rsqrt sqrt", ELEMENTWISE, signless)
DIALECT.declare("acos acosh asin asinh atan atan2 atanh cos cosh sin sinh tan tanh", ELEMENTWISE, signless)
DIALECT.declare("absi ctlz ctpop cttz ipowi", ELEMENTWISE, signless)
DIALECT.declare("fpowi", ELEMENTWISE, _integer_power, signless)
