"""Functions, calls and returns, with all of upstream's properties, which xDSL drops from declarations or refuses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any, ClassVar

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, StringAttr
from xdsl.ir import Attribute, BlockArgument, Operation, Region
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer

from gemmc.dialects.core import ir, syntax
from gemmc.dialects.core.builder import Property, create
from gemmc.dialects.core.classes import FLAG, Optional
from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import ACTS, UNKNOWN, Aliasing, Trait
from gemmc.dialects.core.rules import ends_own_dialect, ends_with, prefixed, require, same_types
from gemmc.dialects.core.syntax import PAREN, write


class _FuncSyntax(IRDLOperation):
    EXTRA_PROPERTIES: ClassVar = ("no_inline",)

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
        visibility = ir.word(self, "sym_visibility", "")
        write(printer, f" {visibility} " if visibility else " ")
        printer.print_symbol_name(ir.attribute(self, "sym_name", StringAttr))
        inputs, results = ir.signature(self)
        block = self.regions[0].first_block
        self._write_entries(printer, block.args if block else inputs, "arg_attrs")
        if ir.has(self, "res_attrs"):
            write(printer, " -> ")
            self._write_entries(printer, results, "res_attrs")
        else:
            syntax.write_result_types(printer, results)
        syntax.write_attributes(printer, self, self.get_irdl_definition().properties, keyword=True)
        if block:
            write(printer, " ")
            printer.print_region(self.regions[0], print_entry_block_args=False)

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


def _function(op: Operation) -> None:
    inputs, results = ir.signature(op)
    ir.attribute(op, "sym_name", StringAttr)
    for key, types in (("arg_attrs", inputs), ("res_attrs", results)):
        if ir.has(op, key):
            dictionaries = [notes for notes in ir.array(op, key) if isinstance(notes, DictionaryAttr)]
            require(op, len(dictionaries) == len(types), f"needs {len(types)} dictionaries in '{key}'")
            prefixed(op, (name for notes in dictionaries for name in notes.data))
    if op.regions[0].first_block:
        same_types(op, "arguments", ir.body(op).arg_types, inputs)
        ends_with(op, "func.return", results)
    else:
        require(op, ir.word(op, "sym_visibility", "public") != "public", "without a body must be private")


_CALL_PROPERTIES = {"no_inline": FLAG, "arg_attrs": Optional(ArrayAttr), "res_attrs": Optional(ArrayAttr)}

DIALECT = Declarations("func")
DIALECT.declare(
    "func", UNKNOWN.but(Trait.ISOLATED, Trait.TOP_LEVEL), _function, syntax=_FuncSyntax, xdsl_checks="counts"
)
DIALECT.declare("call", ACTS.but(aliasing=Aliasing.CALL, symbol=("callee", "func.func")), properties=_CALL_PROPERTIES)
DIALECT.declare("return", ACTS.but(Trait.TERMINATOR, aliasing=Aliasing.FORWARDS), ends_own_dialect)
