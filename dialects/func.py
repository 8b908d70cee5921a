"""func.func and func.call with all of upstream's properties, which xDSL drops from declarations or refuses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from xdsl.dialects import func as stock
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, UnitAttr
from xdsl.ir import Attribute, BlockArgument, Region
from xdsl.parser import Parser
from xdsl.printer import Printer

from gemmc.dialects.core import ir, syntax
from gemmc.dialects.core.amend import CheckedByVerifier, amend
from gemmc.dialects.core.builder import Property, create
from gemmc.dialects.core.syntax import PAREN, write


class FuncOp(CheckedByVerifier, stock.FuncOp):
    extra_properties = ("no_inline",)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        named: list[Parser.Argument] = []

        def entry(may_be_named: bool) -> tuple[Attribute, Mapping[str, Attribute]]:
            argument = parser.parse_optional_argument() if may_be_named else None
            found = argument.type if argument else parser.parse_type(), parser.parse_optional_attr_dict()
            location = parser.parse_optional_location()
            if argument:
                argument.location = location
                named.append(argument)
            return found

        attributes: dict[str, Property] = {"sym_visibility": parser.parse_optional_visibility_keyword()}
        attributes["sym_name"] = parser.parse_symbol_name()
        inputs = parser.parse_comma_separated_list(PAREN, lambda: entry(True))
        results = []
        if parser.parse_optional_punctuation("->"):
            enclosed = parser.parse_optional_comma_separated_list(PAREN, lambda: entry(False))
            results = [(parser.parse_type(), {})] if enclosed is None else enclosed
        attributes["function_type"] = FunctionType.from_lists([t for t, _ in inputs], [t for t, _ in results])
        for key, entries in (("arg_attrs", inputs), ("res_attrs", results)):
            if any(notes for _, notes in entries):
                attributes[key] = ArrayAttr(DictionaryAttr(notes) for _, notes in entries)
        attributes |= syntax.parse_keyword_attributes(parser)
        body = parser.parse_optional_region(named or None)
        return create(cls, [], [], attributes, [body or Region()])

    def print(self, printer: Printer) -> None:
        write(printer, f" {self.sym_visibility.data} " if self.sym_visibility else " ")
        printer.print_symbol_name(self.sym_name)
        inputs, results = ir.signature(self)
        block = self.body.first_block
        self._write_entries(printer, block.args if block else inputs, "arg_attrs")
        if ir.has(self, "res_attrs"):
            write(printer, " -> ")
            self._write_entries(printer, results, "res_attrs")
        else:
            syntax.write_result_types(printer, results)
        syntax.write_attributes(printer, self, self.get_irdl_definition().properties, keyword=True)
        if block:
            write(printer, " ")
            printer.print_region(self.body, print_entry_block_args=False)

    def _write_entries(self, printer: Printer, items: Sequence[BlockArgument | Attribute], key: str) -> None:
        def entry(pair: tuple[Any, Any]) -> None:
            item, notes = pair
            named = isinstance(item, BlockArgument)
            write(printer, *((item, ": ", item.type) if named else (item,)))
            printer.print_op_attributes(notes.data if notes else {})
            if named and printer.print_debuginfo:
                write(printer, " ", item.location)

        with printer.in_parens():
            printer.print_list(zip_longest(items, ir.array(self, key)), entry)


OPS = [FuncOp, amend(stock.CallOp, no_inline=UnitAttr, arg_attrs=ArrayAttr, res_attrs=ArrayAttr)]
