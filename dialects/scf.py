"""Structured loops and branches, in all of upstream's syntax."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, UnitAttr, i1
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, traits_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator

from gemmc.dialects.core import ir, syntax
from gemmc.dialects.core.builder import Property, create
from gemmc.dialects.core.classes import Optional
from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import PURE, YIELDS, Aliasing, Bounds, Trait
from gemmc.dialects.core.rules import ends_with, lacks, require, same_types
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


class _ForSyntax(IRDLOperation):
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


class _IfSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        condition, types = parser.parse_operand(i1), syntax.parse_result_types(parser)
        regions = [syntax.parse_body(parser, "scf.yield")]
        regions.append(syntax.parse_body(parser, "scf.yield") if parser.parse_optional_keyword("else") else Region())
        return create(cls, [condition], types, parser.parse_optional_attr_dict(), regions)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands[0], *((" -> (", self.result_types, ")") if self.results else ()))
        syntax.write_body(printer, self.regions[0])
        if self.regions[1].first_block:
            write(printer, " else")
            syntax.write_body(printer, self.regions[1])
        syntax.write_attributes(printer, self)


class _WhileSyntax(IRDLOperation):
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
        syntax.write_body(printer, self.regions[0])
        write(printer, " do ")
        printer.print_region(self.regions[1])
        syntax.write_attributes(printer, self, keyword=True)


class _ExecuteRegionSyntax(IRDLOperation):
    EXTRA_PROPERTIES: ClassVar = ("no_inline",)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        types = syntax.parse_result_types(parser)
        attributes = {"no_inline": UnitAttr() if parser.parse_optional_keyword("no_inline") else None}
        body = parser.parse_region()
        return create(cls, [], types, attributes | parser.parse_optional_attr_dict(), [body])

    def print(self, printer: Printer) -> None:
        syntax.write_result_types(printer, self.result_types)
        write(printer, " no_inline " if ir.has(self, "no_inline") else " ")
        printer.print_region(self.regions[0])
        syntax.write_attributes(printer, self, self.EXTRA_PROPERTIES)


class _IndexSwitchSyntax(IRDLOperation):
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


class _ParallelSyntax(IRDLOperation):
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
        lowers, uppers, steps, inits = ir.segments(self)
        write(printer, " (", ir.body(self).args, ") = (", lowers, ") to (", uppers, ")")
        write(printer, " step (", steps, ")", *((" init (", inits, ")") if inits else ()))
        syntax.write_result_types(printer, self.result_types)
        syntax.write_body(printer, self.regions[0])
        syntax.write_attributes(printer, self)


class _ForallSyntax(IRDLOperation):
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
        body = syntax.parse_body(parser, "scf.forall.in_parallel", [*variables, *shared])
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
        syntax.write_body(printer, self.regions[0])
        syntax.write_attributes(printer, self, BOUNDS)


class _InParallelSyntax(IRDLOperation):
    traits = traits_def(IsTerminator(), NoTerminator())

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        return create(cls, [], regions=[parser.parse_region([])], attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        write(printer, " ")
        printer.print_region(self.regions[0], print_empty_block=False)
        syntax.write_attributes(printer, self)


def _for(op: Operation) -> None:
    loop = Loop.of(op)
    same_types(op, "results", op.result_types, [init.type for init in loop.inits])
    ends_with(op, "scf.yield", op.result_types)
    step = ir.constant(loop.steps[0])
    require(op, step is None or step > 0, f"needs a positive step, not {step}")


def _forall(op: Operation) -> None:
    loop = Loop.of(op)
    require(op, len(loop.lowers) == len(loop.uppers) == len(loop.steps), "needs bounds and a step for each variable")
    same_types(op, "results", op.result_types, [init.type for init in loop.inits])
    same_types(op, "arguments", ir.body(op).arg_types, [ir.INDEX] * len(loop.steps) + list(op.result_types))
    require(op, all(not isinstance(step, int) or step > 0 for step in loop.steps), "needs positive steps")
    ends_with(op, "scf.forall.in_parallel", [])
    for insert in ir.body(ir.terminator(op)).ops:
        into_shared = insert.name == "tensor.parallel_insert_slice" and insert.operands[1] in loop.carried
        require(insert, into_shared, "must be a parallel_insert_slice into one of the loop's shared_outs")


def _parallel(op: Operation) -> None:
    steps = list(map(ir.constant, ir.segments(op)[2]))
    require(op, steps and all(step is None or step > 0 for step in steps), "needs a variable, and positive steps")


def _if(op: Operation) -> None:
    for number, region in enumerate(op.regions):
        if region.first_block:
            same_types(op, "arguments", region.block.arg_types, [])
            ends_with(op, "scf.yield", op.result_types, number)
        else:
            require(op, number and not op.results, "needs a body in each branch to give its results")


def _while(op: Operation) -> None:
    same_types(op, "arguments", ir.body(op).arg_types, op.operand_types)
    same_types(op, "arguments after 'do'", ir.body(op, 1).arg_types, op.result_types)
    ends_with(op, "scf.condition", [i1, *op.result_types])
    ends_with(op, "scf.yield", op.operand_types, 1)


_CONTROL = PURE.but(Trait.OPEN, speculatable=False, aliasing=Aliasing.UNKNOWN)
_BRANCH = _CONTROL.but(Trait.BRANCH)
_LOOP = _CONTROL.but(Trait.LOOP_LIKE, Trait.REPEATS)
_COUNTED_LOOP = _LOOP.but(Trait.COUNTED_LOOP, Trait.HAS_STEPS, bounds=Bounds.STEPS)

DIALECT = Declarations("scf")
DIALECT.declare("if", _BRANCH, _if, syntax=_IfSyntax)
DIALECT.declare("index_switch", _BRANCH, _if, syntax=_IndexSwitchSyntax)
DIALECT.declare("execute_region", _BRANCH, _if, syntax=_ExecuteRegionSyntax, xdsl_checks="counts")
DIALECT.declare("for", _COUNTED_LOOP, _for, lacks("unsignedCmp"), syntax=_ForSyntax)
DIALECT.declare("while", _LOOP.but(aliasing=Aliasing.FORWARDS), _while, syntax=_WhileSyntax, xdsl_checks="counts")
DIALECT.declare(
    "parallel", _LOOP.but(Trait.HAS_STEPS, Trait.CONCURRENT, bounds=Bounds.WHEN_RUN), _parallel, syntax=_ParallelSyntax
)
DIALECT.declare(
    "forall",
    _COUNTED_LOOP.but(Trait.CONCURRENT),
    _forall,
    signature="lowers:index* uppers:index* steps:index* outputs:tensor* body:region -> res:tensor*",
    syntax=_ForallSyntax,
    properties={**dict.fromkeys(BOUNDS, DenseArrayBase), "mapping": Optional(ArrayAttr)},
)
DIALECT.declare(
    "forall.in_parallel", YIELDS.but(Trait.OPEN, Trait.HOLDS_NO_CODE), signature="body:region", syntax=_InParallelSyntax
)
DIALECT.declare("reduce", YIELDS.but(Trait.OPEN))
DIALECT.declare("yield condition reduce.return", YIELDS)
