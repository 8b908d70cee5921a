"""Reads and prints the gpu ops that have no assembly format."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from xdsl.dialects.builtin import UnitAttr, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer

from gemmc.dialects.core import ir, syntax
from gemmc.dialects.core.builder import Operands, Property, create
from gemmc.dialects.core.classes import KINDS, group
from gemmc.dialects.core.syntax import PAREN, SQUARE, write
from gemmc.dialects.gpu.types import ATTRIBUTIONS, NO_CLUSTER, TOKEN, Launch, ShuffleMode


def parse_tokens(parser: Parser) -> tuple[list[SSAValue], list[Attribute]]:
    """`async [%tokens]`, as the operands and the result types."""
    results: list[Attribute] = [TOKEN] if parser.parse_optional_keyword("async") else []
    return parser.parse_optional_comma_separated_list(SQUARE, lambda: parser.parse_operand(TOKEN)) or [], results


def write_tokens(printer: Printer, op: Operation) -> None:
    write(printer, " async" * len(group(op, "done")))
    if after := group(op, "after"):
        write(printer, " [", after, "]")


def parse_attributions(parser: Parser) -> list[list[Parser.Argument]]:
    """`workgroup(%a : type) private(%b : type)`"""
    return [
        parser.parse_comma_separated_list(PAREN, parser.parse_argument) if parser.parse_optional_keyword(key) else []
        for key in ("workgroup", "private")
    ]


def write_attributions(printer: Printer, workgroup: Sequence[SSAValue], private: Sequence[SSAValue]) -> None:
    for key, buffers in (("workgroup", workgroup), ("private", private)):
        if buffers:
            write(printer, f" {key}")
            with printer.in_parens():
                printer.print_list(buffers, lambda buffer: write(printer, buffer, " : ", buffer.type))


class AsyncSyntax(IRDLOperation):
    """`async [%tokens] %operands : types`"""

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        (tokens, results), start = parse_tokens(parser), parser.pos
        operands = [] if cls.name == "gpu.wait" else syntax.parse_operands(parser)
        attributes = parser.parse_optional_attr_dict()
        types = syntax.parse_types(parser) if operands and parser.parse_punctuation(":") else []
        return create(cls, [tokens, *parser.resolve_operands(operands, types, start)], results, attributes)

    def print(self, printer: Printer) -> None:
        write_tokens(printer, self)
        operands = self.operands[len(group(self, "after")) :]
        write(printer, " " if operands else "", operands)
        syntax.write_attributes(printer, self)
        write(printer, " : " if operands else "", [operand.type for operand in operands])


class AllocSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        tokens, results = parse_tokens(parser)
        shared: dict[str, Property] = {"hostShared": UnitAttr()} if parser.parse_optional_keyword("host_shared") else {}
        sizes, attributes = syntax.parse_indices(parser, PAREN), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return create(cls, [tokens, sizes, []], [parser.parse_type(), *results], shared | attributes)

    def print(self, printer: Printer) -> None:
        write_tokens(printer, self)
        write(printer, " host_shared" if ir.has(self, "hostShared") else "", " (", group(self, "sizes"), ")")
        syntax.write_attributes(printer, self, ("hostShared",))
        write(printer, " : ", self.results[0].type)


class LaunchSyntax(IRDLOperation):
    _CLAUSES: ClassVar = {"clusters": (4, 5), "blocks": (0, 2), "threads": (1, 3)}
    """Which threes of the body's arguments each one names."""

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        tokens, results = parse_tokens(parser)
        threes: dict[int, list[Parser.Argument]] = {}
        sizes: dict[str, list[SSAValue]] = {clause: [] for clause in cls._CLAUSES}

        def argument() -> Parser.Argument:
            return parser.parse_argument(expect_type=False).resolve(ir.INDEX)

        def size(clause: str) -> Parser.Argument:
            named = argument()
            parser.parse_punctuation("=")
            sizes[clause].append(parser.parse_operand(ir.INDEX))
            return named

        for clause, (ids, counts) in cls._CLAUSES.items():
            if (parser.parse_optional_keyword if clause == "clusters" else parser.parse_keyword)(clause):
                threes[ids] = parser.parse_comma_separated_list(PAREN, argument)
                parser.parse_keyword("in")
                threes[counts] = parser.parse_comma_separated_list(PAREN, lambda clause=clause: size(clause))  # type: ignore[misc]
                if (len(threes[ids]), len(threes[counts])) != (3, 3):
                    parser.raise_error(f"'{clause}' needs three ids and three sizes, for x, y and z")
        shared = [parser.parse_operand(i32)] if parser.parse_optional_keyword("dynamic_shared_memory_size") else []
        workgroup, private = parse_attributions(parser)
        body = parser.parse_region([*(named for at in sorted(threes) for named in threes[at]), *workgroup, *private])
        attributes: dict[str, Property] = {ATTRIBUTIONS: len(workgroup) or None, **parser.parse_optional_attr_dict()}
        operands: list[Operands] = [tokens, *sizes["blocks"], *sizes["threads"], *(sizes["clusters"] or NO_CLUSTER)]
        return create(cls, [*operands, shared], results, attributes, [body])

    def print(self, printer: Printer) -> None:
        view = Launch.of(self)
        write_tokens(printer, self)
        for (clause, (ids, counts)), sizes in zip(
            self._CLAUSES.items(), (view.cluster, view.grid, view.block), strict=True
        ):
            if sizes:
                write(printer, f" {clause}(", view.ids[3 * ids :][:3], ") in ")
                syntax.write_bindings(printer, view.ids[3 * counts :][:3], sizes)
        if view.shared_bytes:
            write(printer, " dynamic_shared_memory_size ", view.shared_bytes)
        write_attributions(printer, view.workgroup, view.private)
        write(printer, " ")
        printer.print_region(self.regions[0], print_entry_block_args=False)
        syntax.write_attributes(printer, self, (ATTRIBUTIONS,))


class PrintfSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        attributes: dict[str, Property] = {"format": parser.parse_str_literal(), **parser.parse_optional_attr_dict()}
        values = syntax.parse_typed_operands(parser) if parser.parse_optional_punctuation(",") else []
        return create(cls, [values], [], attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.properties["format"])
        syntax.write_attributes(printer, self, ("format",))
        if self.operands:
            write(printer, ", ", self.operands, " : ", self.operand_types)


class ShuffleSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        mode, start = ShuffleMode(ShuffleMode.parse_parameter(parser)), parser.pos
        operands, attributes = syntax.parse_operands(parser), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        values = parser.resolve_operands(operands, [type := parser.parse_type(), i32, i32], start)
        return create(cls, values, [type, KINDS["i1"]], {"mode": mode, **attributes})

    def print(self, printer: Printer) -> None:
        write(printer, f" {ir.word(self, 'mode')} ", self.operands)
        syntax.write_attributes(printer, self, ("mode",))
        write(printer, " : ", self.results[0].type)
