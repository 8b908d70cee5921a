"""The memref ops that xDSL lacks, checks wrongly or reads in generic form only."""

from __future__ import annotations

from typing import Any

from xdsl.dialects import memref as stock
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    MemRefType,
    TensorType,
    UnitAttr,
    UnrankedMemRefType,
    i32,
)
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from gemmc.dialects.core import ir, syntax
from gemmc.dialects.core.amend import CheckedByVerifier, amend
from gemmc.dialects.core.builder import Property, create
from gemmc.dialects.core.syntax import write

ANY_MEMREF = MemRefType | UnrankedMemRefType
_CAST = "$source attr-dict `:` type($source) `to` type($dest)"


class GlobalOp(CheckedByVerifier, stock.GlobalOp):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        attributes: dict[str, Property] = {"sym_visibility": parser.parse_optional_str_literal()}
        attributes["constant"] = UnitAttr() if parser.parse_optional_keyword("constant") else None
        attributes["sym_name"] = parser.parse_symbol_name()
        parser.parse_punctuation(":")
        attributes["type"] = type = parser.parse_type()
        if parser.parse_optional_punctuation("="):
            if parser.parse_optional_keyword("uninitialized"):
                attributes["initial_value"] = UnitAttr()
            else:
                contents: Any = TensorType(ir.element(type), ir.shape(type))
                parser.parse_keyword("dense")
                attributes["initial_value"] = parser.parse_dense_int_or_fp_elements_attr(contents)
        return create(cls, [], attributes=attributes | parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        if ir.has(self, "sym_visibility"):
            write(printer, " ", self.properties["sym_visibility"])
        write(printer, " constant " if ir.has(self, "constant") else " ")
        printer.print_symbol_name(self.sym_name)
        write(printer, " : ", self.type)
        if isinstance(contents := self.properties.get("initial_value"), DenseIntOrFPElementsAttr):
            write(printer, " = ")
            syntax.write_elements(printer, contents)
        elif contents is not None:
            write(printer, " = uninitialized")
        syntax.write_attributes(printer, self, ("sym_visibility", "constant", "sym_name", "type", "initial_value"))


@irdl_op_definition
class PrefetchOp(IRDLOperation):
    name = "memref.prefetch"
    memref = operand_def(MemRefType)
    indices = var_operand_def(ir.INDEX)
    isWrite = prop_def(IntegerAttr)
    localityHint = prop_def(IntegerAttr)
    isDataCache = prop_def(IntegerAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        memref, indices = parser.parse_unresolved_operand(), syntax.parse_indices(parser)
        parser.parse_punctuation(",")
        attributes: dict[str, Property] = {"isWrite": parser.parse_keyword_in(("read", "write")) == "write"}
        parser.parse_punctuation(",")
        parser.parse_keyword("locality")
        with parser.in_angle_brackets():
            attributes["localityHint"] = IntegerAttr(parser.parse_integer(), i32)
        parser.parse_punctuation(",")
        attributes["isDataCache"] = parser.parse_keyword_in(("data", "instr")) == "data"
        attributes |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return create(cls, [parser.resolve_operand(memref, parser.parse_type()), indices], attributes=attributes)

    def print(self, printer: Printer) -> None:
        access = "write" if ir.flag(self, "isWrite") else "read"
        cache = "data" if ir.flag(self, "isDataCache") else "instr"
        write(printer, " ", self.memref, "[", self.indices, "], ")
        write(printer, f"{access}, locality<{ir.integer(self, 'localityHint')}>, {cache}")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.memref.type)


_ANY_SOURCE = {"source": ANY_MEMREF, "destination": ANY_MEMREF}
OPS = [
    GlobalOp,
    PrefetchOp,
    amend(stock.CastOp, _CAST),
    amend(stock.MemorySpaceCastOp, _CAST),
    amend(stock.CopyOp, "$source `,` $destination attr-dict `:` type($source) `to` type($destination)", _ANY_SOURCE),
    amend(stock.DimOp, "attr-dict $source `,` $index `:` type($source)"),
    amend(stock.RankOp, "$source attr-dict `:` type($source)", _ANY_SOURCE),
    amend(stock.ReinterpretCastOp, types=_ANY_SOURCE),
    amend(stock.ExtractAlignedPointerAsIndexOp, "$source `:` type($source) `->` type(results) attr-dict", _ANY_SOURCE),
    amend(stock.LoadOp, alignment=IntegerAttr),
    amend(stock.StoreOp, alignment=IntegerAttr),
]
