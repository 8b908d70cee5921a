"""Functions of numbers."""

from __future__ import annotations

from typing import Any

from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.ir import Attribute, Operation
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer

from gemmc.dialects.core import ir, syntax
from gemmc.dialects.core.builder import Property, create
from gemmc.dialects.core.classes import Optional
from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import ELEMENTWISE, Record, Trait
from gemmc.dialects.core.rules import boolean_like, require, same_types, signless
from gemmc.dialects.core.syntax import write


def _integer_power(op: Operation) -> None:
    base, power = op.operands
    require(op, boolean_like(base) == boolean_like(power), f"needs the same shape in {base.type} and {power.type}")


class _FunctionSyntax(IRDLOperation):
    """`%x fastmath<...> : type`, or for clampf `%x to [%low, %high] : type`. The types of the results follow."""

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start, operands = parser.pos, [parser.parse_unresolved_operand()]
        if cls.name == "math.clampf":
            parser.parse_keyword("to")
            operands += parser.parse_comma_separated_list(syntax.SQUARE, parser.parse_unresolved_operand)
        attributes: dict[str, Property] = {}
        if parser.parse_optional_keyword("fastmath"):
            attributes["fastmath"] = FastMathFlagsAttr(FastMathFlagsAttr.parse_parameter(parser))
        attributes |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        values = parser.resolve_operands(operands, [type] * len(operands), start)
        return create(cls, values, _result_types(cls.name, type), attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands[0])
        if bounds := self.operands[1:]:
            write(printer, " to [", bounds, "]")
        if isinstance(flags := self.properties.get("fastmath"), FastMathFlagsAttr) and flags.data:
            write(printer, " fastmath")
            flags.print_parameter(printer)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.operands[0].type)


def _result_types(name: str, type: Attribute) -> list[Attribute]:
    if name.startswith("math.is"):
        return [boolean_like(type)]
    return [type, type] if name == "math.sincos" else [type]


def _on_floats(op: Operation) -> None:
    first = op.operands[0]
    require(op, ir.is_float(first) and not ir.is_memref(first), f"takes floats, not {first.type}")
    same_types(op, "operands", op.operand_types, [first.type] * (3 if op.name == "math.clampf" else 1))
    same_types(op, "results", op.result_types, _result_types(op.name, first.type))


def _function(names: str, record: Record) -> None:
    signature, properties = "arguments:any* -> res:any*", {"fastmath": Optional(FastMathFlagsAttr)}
    DIALECT.declare(names, record, _on_floats, signature=signature, syntax=_FunctionSyntax, properties=properties)


DIALECT = Declarations("math")
DIALECT.declare("absf ceil copysign floor fma round roundeven trunc", ELEMENTWISE, signless)
DIALECT.declare("cbrt erf exp exp2 expm1 log log10 log1p log2 powf rsqrt sqrt", ELEMENTWISE, signless)
DIALECT.declare("acos acosh asin asinh atan atan2 atanh cos cosh sin sinh tan tanh", ELEMENTWISE, signless)
DIALECT.declare("absi ctlz ctpop cttz ipowi", ELEMENTWISE, signless)
DIALECT.declare("fpowi", ELEMENTWISE, _integer_power, signless)
_function("erfc", ELEMENTWISE)
_function("clampf sincos isfinite isinf isnan isnormal", ELEMENTWISE.but(Trait.EXPANDED))
