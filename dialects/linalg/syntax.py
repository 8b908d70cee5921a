"""Reads, prints and creates linalg ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, irdl_attr_definition
from xdsl.parser import Parser
from xdsl.printer import Printer

from gemmc.dialects.core import ir, structured, syntax
from gemmc.dialects.core.builder import Builder, Property, array_of, create
from gemmc.dialects.core.registry import op_class
from gemmc.dialects.core.syntax import Keyword, write
from gemmc.dialects.core.views import Layout
from gemmc.dialects.linalg.bodies import FUNCTIONS, implied_body, require_implied_body
from gemmc.errors import Error

TAKES_MAPS = ("linalg.matmul", "linalg.batch_matmul", "linalg.batch_reduce_matmul")
_MEMO = "linalg.memoized_indexing_maps"


@irdl_attr_definition
class TypeFnAttr(Keyword):
    name = "linalg.type_fn"
    choices = ("cast_signed", "cast_unsigned")


@irdl_attr_definition
class ElementwiseKindAttr(Keyword):
    name = "linalg.elementwise_kind"
    choices = FUNCTIONS


def iterator_types(reductions: Sequence[bool]) -> Attribute:
    return ArrayAttr(IteratorTypeAttr.reduction() if flag else IteratorTypeAttr.parallel() for flag in reductions)


def named_op(
    name: str,
    inputs: Sequence[SSAValue],
    outputs: Sequence[SSAValue],
    attributes: dict[str, Property] | None = None,
    results: Sequence[Attribute] | None = None,
    body: Region | None = None,
) -> Operation:
    """A detached structured op. Its results and its body follow from its operands unless they are given."""
    if results is None:
        results = [output.type for output in outputs if ir.is_tensor(output)]
    op = create(op_class(name), [inputs, outputs], results, attributes, [body or Region()])
    try:
        if not outputs:
            raise ir.error(op, f"{name} needs an output; add outs(...)")
        if not ir.has(op, "indexing_maps") and name in (*TAKES_MAPS, "linalg.elementwise"):
            op.properties["indexing_maps"] = array_of(structured.default_maps(op, len(inputs)))
        if body is None:
            op.regions[0].add_block(implied_body(op))
    except Error:
        op.erase()  # Or it would still count as a user of its operands.
        raise
    return op


def _parse_ins_outs(parser: Parser) -> list[Sequence[SSAValue]]:
    groups: list[Sequence[SSAValue]] = []
    for keyword in ("ins", "outs"):
        groups.append([])
        if parser.parse_optional_keyword(keyword):
            with parser.in_parens():
                groups[-1] = syntax.parse_typed_operands(parser)
    return groups


def _parse_argument(parser: Parser) -> Parser.Argument:
    argument = parser.parse_argument()
    parser.parse_optional_location()
    return argument


def _write_ins_outs(printer: Printer, view: structured.Structured) -> None:
    for keyword, values in (("ins", view.inputs), ("outs", view.outputs)):
        if values:
            write(printer, f" {keyword}(", values, " : ", [value.type for value in values], ")")


class NamedSyntax(IRDLOperation):
    """`kind=... indexing_maps = [...] {...} ins(...) outs(...) -> types`"""

    EXTRA_PROPERTIES: ClassVar = ("cast", "dilations", "indexing_maps", "kind", "strides")
    check_generic_form = require_implied_body

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        attributes: dict[str, Property] = {}
        for keyword in ("kind", "indexing_maps"):
            if syntax.parse_assignment(parser, keyword):
                attributes[keyword] = parser.parse_attribute()
        attributes |= parser.parse_optional_attr_dict()
        inputs, outputs = _parse_ins_outs(parser)
        attributes |= parser.parse_optional_attr_dict()
        attributes.pop(_MEMO, None)
        return named_op(cls.name, inputs, outputs, attributes, syntax.parse_result_types(parser))

    def print(self, printer: Printer) -> None:
        view = structured.Structured.of(self)
        if "kind" in self.properties:
            write(printer, " kind=", self.properties["kind"])
        if self.name == "linalg.contract" or view.maps != structured.default_maps(self, len(view.inputs)):
            write(printer, " indexing_maps = ", array_of(view.maps))
        syntax.write_attributes(printer, self, ("kind", "indexing_maps", _MEMO))
        _write_ins_outs(printer, view)
        syntax.write_result_types(printer, self.result_types)


class ListSyntax(IRDLOperation):
    """`{ op } ins(...) outs(...) dimensions = [...] (arguments) { body }`: transpose, broadcast, reduce and map."""

    EXTRA_PROPERTIES: ClassVar = ("permutation", "dimensions")
    check_generic_form = require_implied_body

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        has_body = cls.name in ("linalg.reduce", "linalg.map")
        payload = None
        if has_body and parser.parse_optional_punctuation("{"):
            payload = parser.parse_identifier(), parser.parse_optional_attr_dict()
            parser.parse_punctuation("}")
        attributes: dict[str, Property] = dict(parser.parse_optional_attr_dict())
        inputs, outputs = _parse_ins_outs(parser)
        for keyword in cls.EXTRA_PROPERTIES:
            if syntax.parse_assignment(parser, keyword):
                attributes[keyword] = syntax.parse_ints(parser)
        attributes |= parser.parse_optional_attr_dict()
        body = None
        if payload:
            block = Block(arg_types=[ir.element(value) for value in (*inputs, *outputs)])
            operands = block.args[:-1] if cls.name == "linalg.map" else block.args[::-1]
            scalar = create(parser.ctx.get_op(payload[0]), operands, [block.args[-1].type], payload[1])
            block.add_op(scalar)
            Builder(block).op("linalg.yield", scalar.results)
            body = Region(block)
        elif has_body:
            body = parser.parse_region(parser.parse_comma_separated_list(syntax.PAREN, lambda: _parse_argument(parser)))
        return named_op(cls.name, inputs, outputs, attributes, body=body)

    def print(self, printer: Printer) -> None:
        _write_ins_outs(printer, structured.Structured.of(self))
        for keyword in self.EXTRA_PROPERTIES:
            if ir.has(self, keyword):
                write(printer, f" {keyword} = [", ir.ints(self, keyword), "]")
        syntax.write_attributes(printer, self, self.EXTRA_PROPERTIES)
        if self.name in ("linalg.reduce", "linalg.map"):
            write(printer, " (")
            printer.print_list(ir.body(self).args, printer.print_block_argument)
            write(printer, ") ")
            printer.print_region(self.regions[0], print_entry_block_args=False)


class GenericSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        attributes: dict[str, Property] = dict(syntax.parse_dictionary(parser))
        kinds = attributes.get("iterator_types")
        if not isinstance(kinds, ArrayAttr) or "indexing_maps" not in attributes:
            parser.raise_error("linalg.generic needs the lists 'indexing_maps' and 'iterator_types'")
        attributes["iterator_types"] = ArrayAttr(
            IteratorTypeAttr(IteratorType(kind.data)) if isinstance(kind, StringAttr) else kind for kind in kinds
        )
        inputs, outputs = _parse_ins_outs(parser)
        if syntax.parse_assignment(parser, "attrs"):
            attributes |= parser.parse_optional_attr_dict()
        body = parser.parse_region()
        return named_op(cls.name, inputs, outputs, attributes, syntax.parse_result_types(parser), body)


class RelayoutSyntax(IRDLOperation):
    """Of pack and unpack."""

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start = parser.pos
        source = parser.parse_unresolved_operand()
        padding: Sequence[SSAValue] = []
        if cls.name == "linalg.pack" and parser.parse_optional_keyword("padding_value"):
            with parser.in_parens():
                padding = syntax.parse_typed_operands(parser)
        attributes: dict[str, Property] = {}
        for keyword in ("outer_dims_perm", "inner_dims_pos"):
            if syntax.parse_assignment(parser, keyword):
                attributes[keyword] = syntax.parse_ints(parser)
        if not syntax.parse_assignment(parser, "inner_tiles"):
            parser.raise_error("expected 'inner_tiles = [...]'")
        tiles = syntax.parse_mixed(parser)
        parser.parse_keyword("into")
        dest = parser.parse_unresolved_operand()
        attributes |= {"static_inner_tiles": ir.static_part(tiles), **parser.parse_optional_attr_dict()}
        parser.parse_punctuation(":")
        types = [parser.parse_type(), *syntax.parse_result_types(parser)]
        operands = parser.resolve_operands([source, dest], types, start)
        return create(cls, [*operands, padding, ir.dynamic_part(tiles)], types[1:], attributes)

    def print(self, printer: Printer) -> None:
        layout = Layout.of(self)
        write(printer, " ", self.operands[0])
        if layout.padding:
            write(printer, " padding_value(", layout.padding, " : ", layout.padding.type, ")")
        if order := ir.ints(self, "outer_dims_perm"):
            write(printer, " outer_dims_perm = [", order, "]")
        write(
            printer, " inner_dims_pos = [", layout.dims, "] inner_tiles = [", layout.tiles, "] into ", self.operands[1]
        )
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.operands[0].type, " -> ", self.operands[1].type)
