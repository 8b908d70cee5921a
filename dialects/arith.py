"""Arithmetic on scalars, vectors and tensors, and the algebra of the ops that a reduction may use."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import Any

from xdsl.dialects import arith as stock
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation, irdl_op_definition, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from gemmc.dialects.core import ir, syntax
from gemmc.dialects.core.builder import FLOAT_PREDICATES, INTEGER_PREDICATES, Property, create
from gemmc.dialects.core.classes import FLAG, Default, Optional
from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import ELEMENTWISE, PURE, Algebra, Aliasing, Trait
from gemmc.dialects.core.rules import boolean_like, lacks, require, same_types, signless
from gemmc.dialects.core.syntax import write


class _ComparisonSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        if (predicate := parser.parse_identifier_or_str_literal()) not in _PREDICATES[cls.name]:
            parser.raise_error(f"{cls.name} has no predicate '{predicate}'; choose {', '.join(_PREDICATES[cls.name])}")
        parser.parse_punctuation(",")
        start, operands = parser.pos, syntax.parse_operands(parser)
        attributes: dict[str, Property] = {"predicate": _PREDICATES[cls.name].index(predicate)}
        if parser.parse_optional_keyword("fastmath"):
            attributes["fastmath"] = stock.FastMathFlagsAttr(stock.FastMathFlagsAttr.parse_parameter(parser))
        attributes |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        return create(cls, parser.resolve_operands(operands, [type, type], start), [boolean_like(type)], attributes)

    def print(self, printer: Printer) -> None:
        write(printer, f" {_PREDICATES[self.name][ir.integer(self, 'predicate')]}, ", self.operands)
        if isinstance(flags := self.properties.get("fastmath"), stock.FastMathFlagsAttr) and flags.data:
            write(printer, " fastmath")
            flags.print_parameter(printer)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.operands[0].type)


class _SelectSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start, operands, attributes = parser.pos, syntax.parse_operands(parser), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        *condition, type = syntax.parse_types(parser)
        values = parser.resolve_operands(operands, [*(condition or [i1]), type, type], start)
        return create(cls, values, [type], attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", [*([] if self.operands[0].type == i1 else [self.operands[0].type]), self.results[0].type])


@irdl_op_definition
class _RemfOp(stock.FloatingPointLikeBinaryOperation):
    name = "arith.remf"
    traits = traits_def(Pure())


def _cast(op: Operation) -> None:
    (source,), (result,) = op.operands, op.results
    numbers = all((ir.is_float(v) or ir.is_integer(v)) and not ir.is_memref(v) for v in (source, result))
    kinds = "".join("x" if ir.element(v) == ir.INDEX else "f" if ir.is_float(v) else "i" for v in (source, result))
    growth = ir.bits(result) - ir.bits(source)
    name = op.name.removeprefix("arith.")
    allowed = {
        "extf": kinds == "ff" and growth > 0,
        "truncf": kinds == "ff" and growth < 0,
        "trunci": kinds == "ii" and growth < 0,
        "bitcast": "x" not in kinds and growth == 0,
        **dict.fromkeys(("extsi", "extui"), kinds == "ii" and growth > 0),
        **dict.fromkeys(("sitofp", "uitofp"), kinds == "if"),
        **dict.fromkeys(("fptosi", "fptoui"), kinds == "fi"),
        **dict.fromkeys(("index_cast", "index_castui"), kinds in ("xi", "ix")),
    }[name]
    alike = boolean_like(source) == boolean_like(result)
    require(op, numbers and allowed and alike, f"cannot convert {source.type} to {result.type}")


def _comparison(op: Operation) -> None:
    left, right = op.operands
    floats = op.name == "arith.cmpf"
    fits = ir.is_float(left) if floats else ir.is_integer(left)
    require(op, fits and not ir.is_memref(left), f"cannot compare {left.type}")
    require(op, 0 <= ir.integer(op, "predicate") < (16 if floats else 10), "has an unknown predicate")
    same_types(op, "types", [right.type, *op.result_types], [left.type, boolean_like(left)])


def _select(op: Operation) -> None:
    condition, first, second = op.operands
    fits = condition.type == i1 or condition.type == boolean_like(first)
    require(op, fits, f"cannot choose {first.type} by {condition.type}")
    same_types(op, "operands", [first.type, second.type], list(op.result_types) * 2)


def _reorderable(name: str, kind: str, identity: Callable[[int], int | float]) -> None:
    DIALECT.declare(name, ELEMENTWISE.but(algebra=Algebra(kind, name.endswith("f"), identity)), signless)


def _conversion(names: str, clause: str = "", **properties: Any) -> None:
    syntax = f"$input {clause} attr-dict `:` type($input) `to` type($result)"
    record, signature = ELEMENTWISE.but(Trait.CONVERSION), "input:any -> result:any"
    rules = _cast, signless, lacks("roundingmode")
    DIALECT.declare(names, record, *rules, signature=signature, syntax=syntax, properties=properties)


_PREDICATES = {"arith.cmpi": INTEGER_PREDICATES, "arith.cmpf": FLOAT_PREDICATES}
_DIVISION = ELEMENTWISE.but(Trait.DIVISION, speculatable=False)
_EXACT = "$lhs `,` $rhs (`exact` $isExact^)? attr-dict `:` type($result)"

DIALECT = Declarations("arith")
DIALECT.declare("constant", PURE.but(Trait.CONSTANT), signless)
DIALECT.declare("subi subf divf negf shli addui_extended mulsi_extended mului_extended", ELEMENTWISE, signless)
DIALECT.declare("remf", ELEMENTWISE, signless, op_class=_RemfOp)
DIALECT.declare("shrsi shrui", ELEMENTWISE, signless, syntax=_EXACT, properties={"isExact": FLAG})
DIALECT.declare("divsi divui", _DIVISION, signless, syntax=_EXACT, properties={"isExact": FLAG})
DIALECT.declare("remsi remui floordivsi ceildivsi ceildivui", _DIVISION, signless)
DIALECT.declare("cmpi cmpf", ELEMENTWISE, _comparison, signless, syntax=_ComparisonSyntax, xdsl_checks="counts")
DIALECT.declare(
    "select", ELEMENTWISE.but(aliasing=Aliasing.CHOICE), _select, syntax=_SelectSyntax, xdsl_checks="counts"
)

_reorderable("addf", "add", lambda bits: -0.0)  # +0 would turn a sum of negative zeros positive.
_reorderable("mulf", "mul", lambda bits: 1)
_reorderable("minimumf", "minimumf", lambda bits: inf)
_reorderable("maximumf", "maximumf", lambda bits: -inf)
_reorderable("minnumf", "minnumf", lambda bits: inf - inf)
_reorderable("maxnumf", "maxnumf", lambda bits: inf - inf)
_reorderable("addi", "add", lambda bits: 0)
_reorderable("muli", "mul", lambda bits: 1)
_reorderable("minsi", "minsi", lambda bits: 2 ** (bits - 1) - 1)
_reorderable("maxsi", "maxsi", lambda bits: -(2 ** (bits - 1)))
_reorderable("minui", "minui", lambda bits: -1)
_reorderable("maxui", "maxui", lambda bits: 0)
_reorderable("andi", "and", lambda bits: -1)
_reorderable("ori", "or", lambda bits: 0)
_reorderable("xori", "xor", lambda bits: 0)

_conversion("extsi extui sitofp uitofp fptosi fptoui index_cast index_castui bitcast")
_conversion("extf truncf", "(`fastmath` `` $fastmath^)?", fastmath=Optional(stock.FastMathFlagsAttr))
_conversion("trunci", "(`overflow` `` $overflowFlags^)?", overflowFlags=Default(stock.IntegerOverflowAttr("none")))

REDUCTIONS = {
    (record.algebra.kind, record.algebra.on_floats): record for record in DIALECT.records.values() if record.algebra
}
"""By their kind, and whether they are on floats."""


def combiner_op(kind: str, typed: ir.Typed) -> str:
    return REDUCTIONS[kind, ir.is_float(typed)].name


def identity(kind: str, on_floats: bool, bits: int) -> int | float:
    algebra = REDUCTIONS[kind, on_floats].algebra
    assert algebra is not None
    return algebra.identity(bits)


def neutral(kind: str, typed: ir.Typed) -> int | float:
    """The value that a reduction of this kind ignores."""
    return identity(kind, ir.is_float(typed), ir.bits(typed))
