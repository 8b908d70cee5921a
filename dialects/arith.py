"""The arith ops that xDSL lacks, or defines on scalars only."""

from __future__ import annotations

from typing import Any, ClassVar

from xdsl.dialects import arith as stock
from xdsl.dialects.builtin import UnitAttr, i1
from xdsl.ir import Attribute, Operation
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from gemmc.dialects.core import ir, syntax
from gemmc.dialects.core.amend import CheckedByVerifier, amend
from gemmc.dialects.core.builder import FLOAT_PREDICATES, INTEGER_PREDICATES, Property, create
from gemmc.dialects.core.rules import boolean_like
from gemmc.dialects.core.structured import CASTS
from gemmc.dialects.core.syntax import write


class _Comparison(CheckedByVerifier):
    predicates: ClassVar[tuple[str, ...]]

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        if (predicate := parser.parse_identifier_or_str_literal()) not in cls.predicates:
            parser.raise_error(f"{cls.name} has no predicate '{predicate}'; choose {', '.join(cls.predicates)}")
        parser.parse_punctuation(",")
        start, operands = parser.pos, syntax.parse_operands(parser)
        attributes: dict[str, Property] = {"predicate": cls.predicates.index(predicate)}
        if parser.parse_optional_keyword("fastmath"):
            attributes["fastmath"] = stock.FastMathFlagsAttr(stock.FastMathFlagsAttr.parse_parameter(parser))
        attributes |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        return create(cls, parser.resolve_operands(operands, [type, type], start), [boolean_like(type)], attributes)

    def print(self, printer: Printer) -> None:
        write(printer, f" {self.predicates[ir.integer(self, 'predicate')]}, ", self.operands)
        if isinstance(flags := self.properties.get("fastmath"), stock.FastMathFlagsAttr) and flags.data:
            write(printer, " fastmath")
            flags.print_parameter(printer)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.operands[0].type)


class CmpiOp(_Comparison, stock.CmpiOp):
    predicates = INTEGER_PREDICATES


class CmpfOp(_Comparison, stock.CmpfOp):
    predicates = FLOAT_PREDICATES


class SelectOp(CheckedByVerifier, stock.SelectOp):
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
        write(printer, " : ", [*([] if self.cond.type == i1 else [self.cond.type]), self.result.type])


@irdl_op_definition
class IndexCastUIOp(IRDLOperation):
    name = "arith.index_castui"
    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$input attr-dict `:` type($input) `to` type($result)"


@irdl_op_definition
class RemfOp(stock.FloatingPointLikeBinaryOperation):
    name = "arith.remf"
    traits = traits_def(Pure())


def _cast(op: type[IRDLOperation]) -> type[Operation]:
    flags: dict[str, Any] = {}
    clause = ""
    if op.name in ("arith.extf", "arith.truncf"):
        flags, clause = {"fastmath": stock.FastMathFlagsAttr}, "(`fastmath` `` $fastmath^)?"
    elif op.name == "arith.trunci":
        flags, clause = {"overflowFlags": stock.IntegerOverflowAttr("none")}, "(`overflow` `` $overflowFlags^)?"
    types = {"input": Attribute, "result": Attribute}
    return amend(op, f"$input {clause} attr-dict `:` type($input) `to` type($result)", types, **flags)


OPS: list[type[Operation]] = [
    *(CmpiOp, CmpfOp, SelectOp, IndexCastUIOp, RemfOp),
    *(_cast(op) for op in stock.Arith.operations if op.name in CASTS and issubclass(op, IRDLOperation)),
    *(
        amend(op, "$lhs `,` $rhs (`exact` $isExact^)? attr-dict `:` type($result)", isExact=UnitAttr)
        for op in (stock.DivSIOp, stock.DivUIOp, stock.ShRSIOp, stock.ShRUIOp)
    ),
]
