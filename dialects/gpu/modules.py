"""Kernels that stand apart from their launches: gpu.module, gpu.func and gpu.launch_func."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from xdsl.dialects.builtin import FunctionType, StringAttr, SymbolRefAttr, UnitAttr, i32
from xdsl.ir import Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, NoTerminator

from gemmc.dialects.core import ir, syntax
from gemmc.dialects.core.builder import Property, array_of, create
from gemmc.dialects.core.classes import group
from gemmc.dialects.core.rules import ends_with, require, same_types
from gemmc.dialects.core.syntax import PAREN, write
from gemmc.dialects.gpu.syntax import parse_attributions, parse_tokens, write_attributions, write_tokens
from gemmc.dialects.gpu.types import ATTRIBUTIONS, AXES

IS_KERNEL = "gpu.kernel"
_CLAUSES = {"clusters": "cluster", "blocks": "grid", "threads": "block"}
"""The operands that each clause of a gpu.launch_func gives."""


class ModuleSyntax(IRDLOperation):
    EXTRA_PROPERTIES: ClassVar = ("targets",)
    traits = traits_def(NoTerminator(), IsolatedFromAbove())

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        attributes: dict[str, Property] = {"sym_name": parser.parse_symbol_name()}
        attributes["targets"] = (
            array_of(targets)
            if (targets := parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_attribute))
            else None
        )
        attributes |= syntax.parse_keyword_attributes(parser)
        body = parser.parse_region()
        if not body.blocks:
            body.add_block(Block())
        return create(cls, [], [], attributes, [body])

    def print(self, printer: Printer) -> None:
        write(printer, " ", SymbolRefAttr(ir.word(self, "sym_name")))
        if ir.has(self, "targets"):
            write(printer, " ", self.properties["targets"])
        syntax.write_attributes(printer, self, ("sym_name", "targets"), keyword=True)
        write(printer, " ")
        printer.print_region(self.regions[0])


class FunctionSyntax(IRDLOperation):
    EXTRA_PROPERTIES: ClassVar = ("known_block_size", "known_grid_size")
    traits = traits_def(IsolatedFromAbove())

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        name, arguments = parser.parse_symbol_name(), parser.parse_comma_separated_list(PAREN, parser.parse_argument)
        workgroup, private = parse_attributions(parser)
        attributes: dict[str, Property] = {
            "sym_name": name,
            "function_type": FunctionType.from_lists([argument.type for argument in arguments], []),
            ATTRIBUTIONS: len(workgroup),
            IS_KERNEL: UnitAttr() if parser.parse_optional_keyword("kernel") else None,
            **syntax.parse_keyword_attributes(parser),
        }
        return create(cls, [], [], attributes, [parser.parse_region([*arguments, *workgroup, *private])])

    def print(self, printer: Printer) -> None:
        arguments, workgroup, private = parameters(self)
        write(printer, " ", SymbolRefAttr(ir.word(self, "sym_name")))
        with printer.in_parens():
            printer.print_list(arguments, lambda value: write(printer, value, ": ", value.type))
        write_attributions(printer, workgroup, private)
        write(printer, " kernel" * ir.has(self, IS_KERNEL))
        syntax.write_attributes(printer, self, ("sym_name", "function_type", ATTRIBUTIONS, IS_KERNEL), keyword=True)
        write(printer, " ")
        printer.print_region(self.regions[0], print_entry_block_args=False)


class LaunchFunctionSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        (tokens, results), kernel = parse_tokens(parser), parser.parse_attribute()
        sizes: dict[str, Sequence[SSAValue]] = {}
        for clause, name in _CLAUSES.items():
            if (parser.parse_optional_keyword if clause == "clusters" else parser.parse_keyword)(clause):
                parser.parse_keyword("in")
                sizes[name] = syntax.parse_indices(parser, PAREN)
                if len(sizes[name]) != 3:
                    parser.raise_error(f"'{clause}' needs three sizes, for x, y and z")
        shared = [parser.parse_operand(i32)] if parser.parse_optional_keyword("dynamic_shared_memory_size") else []

        def argument() -> SSAValue:
            value = parser.parse_unresolved_operand()
            parser.parse_punctuation(":")
            return parser.resolve_operand(value, parser.parse_type())

        values = parser.parse_comma_separated_list(PAREN, argument) if parser.parse_optional_keyword("args") else []
        operands: list[Any] = [tokens, *sizes["grid"], *sizes["block"], *sizes.get("cluster", [(), (), ()])]
        operands += [shared, values, ()]
        return create(cls, operands, results, {"kernel": kernel, **parser.parse_optional_attr_dict()})

    def print(self, printer: Printer) -> None:
        write_tokens(printer, self)
        write(printer, " ", self.properties["kernel"])
        for clause, name in _CLAUSES.items():
            if sizes := sizes_of(self, name):
                write(printer, f" {clause} in (", sizes, ")")
        if shared := group(self, "shared"):
            write(printer, " dynamic_shared_memory_size ", shared)
        if values := group(self, "arguments"):
            write(printer, " args")
            with printer.in_parens():
                printer.print_list(values, lambda value: write(printer, value, " : ", value.type))
        syntax.write_attributes(printer, self, ("kernel",))


def sizes_of(launch: Operation, name: str) -> list[SSAValue]:
    """The grid, the block or the cluster of a gpu.launch_func."""
    return [value for axis in AXES for value in group(launch, f"{name}_{axis}")]


def parameters(function: Operation) -> tuple[Sequence[SSAValue], Sequence[SSAValue], Sequence[SSAValue]]:
    """The arguments of a gpu.func, its buffers in shared memory, and its private ones."""
    values, count = ir.body(function).args, len(ir.signature(function)[0])
    end = count + ir.integer(function, ATTRIBUTIONS, 0)
    return values[:count], values[count:end], values[end:]


def launched(launch: Operation) -> Operation | None:
    """The gpu.func that a gpu.launch_func names."""
    outer, _, name = ir.word(launch, "kernel").partition("::")
    top = next(up for up in ir.ancestors(launch) if up.name == "builtin.module")
    module = ir.symbols(top, "gpu.module").get(outer)
    return ir.symbols(module, "gpu.func").get(name) if module else None


def verify_function(op: Operation) -> None:
    ir.attribute(op, "sym_name", StringAttr)
    require(op, (parent := op.parent_op()) is None or parent.name == "gpu.module", "must stand in a gpu.module")
    same_types(op, "arguments", [value.type for value in parameters(op)[0]], ir.signature(op)[0])
    ends_with(op, "gpu.return", [])


def verify_launch_function(op: Operation) -> None:
    function = launched(op)
    require(op, function and ir.has(function, IS_KERNEL), f"names {op.properties['kernel']}, which is no kernel")
    require(op, len(sizes_of(op, "cluster")) in (0, 3), "needs three cluster sizes or none")
    require(op, not group(op, "stream"), "takes no stream; a call has one")
    assert function is not None
    same_types(op, "arguments", [value.type for value in group(op, "arguments")], ir.signature(function)[0])
