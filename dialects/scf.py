"""scf.forall and its terminator, and all of upstream's syntax for the other scf ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import scf as stock
from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, TensorType, UnitAttr, i1
from xdsl.ir import Attribute, Region, SSAValue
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
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator

from gemmc.dialects.core import ir, syntax
from gemmc.dialects.core.amend import CheckedByVerifier
from gemmc.dialects.core.builder import Property, create
from gemmc.dialects.core.syntax import PAREN, write
from gemmc.dialects.core.views import Loop

BOUNDS = ("staticLowerBound", "staticUpperBound", "staticStep")
_Binding = tuple[Parser.UnresolvedArgument, UnresolvedOperand]


def _parse_bindings(parser: Parser) -> list[_Binding]:
    """An optional `(%argument = %value, ...)`."""

    def binding() -> _Binding:
        argument = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        return argument, parser.parse_unresolved_operand()

    return parser.parse_optional_comma_separated_list(PAREN, binding) or []


def _resolve(
    parser: Parser, bindings: Sequence[_Binding], types: Sequence[Attribute]
) -> tuple[list[Parser.Argument], Sequence[SSAValue]]:
    values = parser.resolve_operands([value for _, value in bindings], types, parser.pos)
    return [argument.resolve(type) for (argument, _), type in zip(bindings, types, strict=True)], values


def _parse_variables(parser: Parser) -> list[Parser.Argument]:
    return parser.parse_comma_separated_list(PAREN, lambda: parser.parse_argument(expect_type=False).resolve(ir.INDEX))


class ForOp(stock.ForOp):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        variable, bounds = parser.parse_argument(expect_type=False), []
        for keyword in ("=", "to", "step"):
            parser.parse_characters(keyword)
            bounds.append(parser.parse_unresolved_operand())
        bindings = _parse_bindings(parser) if parser.parse_optional_keyword("iter_args") else []
        types = syntax.parse_result_types(parser)
        carried, inits = _resolve(parser, bindings, types)
        counter = parser.parse_type() if parser.parse_optional_punctuation(":") else ir.INDEX
        operands = [parser.resolve_operand(bound, counter) for bound in bounds]
        body = syntax.parse_body(parser, "scf.yield", [variable.resolve(counter), *carried])
        return create(cls, [*operands, inits], types, parser.parse_optional_attr_dict(), [body])


class IfOp(stock.IfOp):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        condition, types = parser.parse_operand(i1), syntax.parse_result_types(parser)
        regions = [syntax.parse_body(parser, "scf.yield")]
        regions.append(syntax.parse_body(parser, "scf.yield") if parser.parse_optional_keyword("else") else Region())
        return create(cls, [condition], types, parser.parse_optional_attr_dict(), regions)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.cond, *((" -> (", self.result_types, ")") if self.results else ()))
        syntax.write_body(printer, self.true_region)
        if self.false_region.first_block:
            write(printer, " else")
            syntax.write_body(printer, self.false_region)
        syntax.write_attributes(printer, self)


class WhileOp(CheckedByVerifier, stock.WhileOp):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        bindings = _parse_bindings(parser)
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        arguments, inits = _resolve(parser, bindings, type.inputs.data)
        before = parser.parse_region(arguments)
        parser.parse_keyword("do")
        after = parser.parse_region()
        return create(cls, [inits], type.outputs.data, syntax.parse_keyword_attributes(parser), [before, after])

    def print(self, printer: Printer) -> None:
        write(printer, " ")
        syntax.write_bindings(printer, ir.body(self).args, self.operands)
        write(printer, " : ")
        printer.print_function_type(self.operand_types, self.result_types)
        syntax.write_body(printer, self.before_region)
        write(printer, " do ")
        printer.print_region(self.after_region)
        syntax.write_attributes(printer, self, keyword=True)


class ExecuteRegionOp(CheckedByVerifier, stock.ExecuteRegionOp):
    extra_properties = ("no_inline",)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        types = syntax.parse_result_types(parser)
        attributes = {"no_inline": UnitAttr() if parser.parse_optional_keyword("no_inline") else None}
        body = parser.parse_region()
        return create(cls, [], types, attributes | parser.parse_optional_attr_dict(), [body])

    def print(self, printer: Printer) -> None:
        syntax.write_result_types(printer, self.result_types)
        write(printer, " no_inline " if ir.has(self, "no_inline") else " ")
        printer.print_region(self.region)
        syntax.write_attributes(printer, self, self.extra_properties)


class IndexSwitchOp(stock.IndexSwitchOp):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        index, attributes = parser.parse_operand(ir.INDEX), parser.parse_optional_attr_dict()
        types, cases, regions = syntax.parse_result_types(parser), [], []
        while parser.parse_optional_keyword("case"):
            cases.append(parser.parse_integer())
            regions.append(syntax.parse_body(parser, "scf.yield"))
        parser.parse_keyword("default")
        default = syntax.parse_body(parser, "scf.yield")
        return create(cls, [index], types, {"cases": cases, **attributes}, [default, *regions])


class ParallelOp(stock.ParallelOp):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start, variables, bounds = parser.pos, _parse_variables(parser), []
        for keyword in ("=", "to", "step"):
            parser.parse_characters(keyword)
            bounds.append(syntax.parse_indices(parser, PAREN))
        inits = parser.parse_op_args_list() if parser.parse_optional_keyword("init") else []
        types = syntax.parse_result_types(parser)
        values = parser.resolve_operands(inits, types, start)
        body = syntax.parse_body(parser, "scf.reduce", variables)
        return create(cls, [*bounds, values], types, parser.parse_optional_attr_dict(), [body])

    def print(self, printer: Printer) -> None:
        write(printer, " (", ir.body(self).args, ") = (", self.lowerBound, ") to (", self.upperBound, ")")
        write(printer, " step (", self.step, ")", *((" init (", self.initVals, ")") if self.initVals else ()))
        syntax.write_result_types(printer, self.result_types)
        syntax.write_body(printer, self.body)
        syntax.write_attributes(printer, self)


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
    irdl_options = (AttrSizedOperandSegments(),)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        variables = _parse_variables(parser)
        bounds: list[list[ir.Mixed]] = []
        if parser.parse_optional_keyword("in"):
            bounds += [[0] * len(variables), syntax.parse_mixed(parser, PAREN), [1] * len(variables)]
        else:
            for keyword in ("=", "to", "step"):
                parser.parse_characters(keyword)
                bounds.append(syntax.parse_mixed(parser, PAREN))
        bindings = _parse_bindings(parser) if parser.parse_optional_keyword("shared_outs") else []
        types = syntax.parse_result_types(parser)
        shared, inits = _resolve(parser, bindings, types)
        body = syntax.parse_body(parser, InParallelOp.name, [*variables, *shared])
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
            write(printer, " shared_outs")
            syntax.write_bindings(printer, loop.carried, loop.inits)
            write(printer, " -> (", self.result_types, ")")
        syntax.write_body(printer, self.body)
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


OPS = [ForOp, IfOp, WhileOp, ExecuteRegionOp, IndexSwitchOp, ParallelOp, ForallOp, InParallelOp]
