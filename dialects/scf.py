"""scf.forall and its terminator."""

from __future__ import annotations

from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, TensorType
from xdsl.ir import Block
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator

from gemmc.dialects import ir, syntax
from gemmc.dialects.builder import Builder, Property, create
from gemmc.dialects.syntax import PAREN, write
from gemmc.dialects.views import Loop

BOUNDS = ("staticLowerBound", "staticUpperBound", "staticStep")


@irdl_op_definition
class ForallOp(IRDLOperation):
    name = "scf.forall"
    lowers = var_operand_def(ir.INDEX)
    uppers = var_operand_def(ir.INDEX)
    steps = var_operand_def(ir.INDEX)
    outputs = var_operand_def(TensorType)
    res = var_result_def(TensorType)
    body = region_def("single_block")
    staticLowerBound = prop_def(DenseArrayBase)
    staticUpperBound = prop_def(DenseArrayBase)
    staticStep = prop_def(DenseArrayBase)
    mapping = opt_prop_def(ArrayAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start = parser.pos
        variables = parser.parse_comma_separated_list(PAREN, lambda: parser.parse_argument(expect_type=False))
        bounds: list[list[ir.Mixed]] = []
        if parser.parse_optional_keyword("in"):
            bounds += [[0] * len(variables), syntax.parse_mixed(parser, PAREN), [1] * len(variables)]
        else:
            for keyword in ("=", "to", "step"):
                parser.parse_characters(keyword)
                bounds.append(syntax.parse_mixed(parser, PAREN))

        def shared_output() -> tuple[Any, Any]:
            argument = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            return argument, parser.parse_unresolved_operand()

        shared = []
        if parser.parse_optional_keyword("shared_outs"):
            shared = parser.parse_comma_separated_list(PAREN, shared_output)
        types = syntax.parse_result_types(parser)
        inits = parser.resolve_operands([init for _, init in shared], types, start)
        arguments = [variable.resolve(ir.INDEX) for variable in variables]
        arguments += [argument.resolve(type) for (argument, _), type in zip(shared, types, strict=True)]
        body = parser.parse_region(arguments)
        if not isinstance(body.block.last_op, InParallelOp):
            Builder(body.block).op(InParallelOp.name, blocks=[Block()])
        attributes: dict[str, Property] = dict(zip(BOUNDS, map(ir.static_part, bounds), strict=True))
        attributes |= parser.parse_optional_attr_dict()
        return create(cls, [*map(ir.dynamic_part, bounds), inits], types, attributes, [body])

    def print(self, printer: Printer) -> None:
        loop = Loop.of(self)
        write(printer, " (", loop.variables, ")")
        if set(loop.lowers) <= {0} and set(loop.steps) <= {1}:
            write(printer, " in (", loop.uppers, ")")
        else:
            write(printer, " = (", loop.lowers, ") to (", loop.uppers, ") step (", loop.steps, ")")
        if loop.inits:
            write(printer, " shared_outs(")
            pairs = zip(loop.carried, loop.inits, strict=True)
            printer.print_list(pairs, lambda pair: write(printer, pair[0], " = ", pair[1]))
            write(printer, ") -> (", self.result_types, ")")
        write(printer, " ")
        printer.print_region(self.body, print_entry_block_args=False, print_block_terminators=bool(loop.inits))
        syntax.write_attributes(printer, self, BOUNDS)


@irdl_op_definition
class InParallelOp(IRDLOperation):
    name = "scf.forall.in_parallel"
    body = region_def("single_block")
    traits = traits_def(IsTerminator(), NoTerminator())

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        return create(cls, [], regions=[parser.parse_region([])], attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        write(printer, " ")
        printer.print_region(self.body, print_empty_block=False)
        syntax.write_attributes(printer, self)


OPS = [ForallOp, InParallelOp]
