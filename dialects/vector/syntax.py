"""Reads and prints the vector ops that have no assembly format."""

from __future__ import annotations

from math import prod
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, i1
from xdsl.dialects.vector import CombiningKindAttr, CombiningKindFlag
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import IRDLOperation, irdl_attr_definition
from xdsl.parser import Parser
from xdsl.printer import Printer

from gemmc.dialects.core import ir, syntax
from gemmc.dialects.core.builder import Builder, Property, array_of, create
from gemmc.dialects.core.structured import plain_dims, projection, reduction_flags
from gemmc.dialects.core.syntax import Keyword, write
from gemmc.dialects.core.views import Transfer
from gemmc.limits import MAX_LANES


@irdl_attr_definition
class IteratorTypeAttr(Keyword):
    name = "vector.iterator_type"
    choices = ("parallel", "reduction")


@irdl_attr_definition
class PunctuationAttr(Keyword):
    name = "vector.punctuation"
    choices = ("no_punctuation", "newline", "comma", "open", "close")


PUNCTUATION = dict(zip(PunctuationAttr.choices, ("", "\n", ", ", "( ", " )"), strict=True))


def kind_attribute(kind: str) -> Attribute:
    return CombiningKindAttr(CombiningKindFlag(kind))


def minor_identity(array_rank: int, vector_rank: int) -> AffineMap:
    return projection(array_rank, range(max(0, array_rank - vector_rank), array_rank))


def mask_type(vector: ir.Typed, map: AffineMap) -> Attribute:
    """A transfer's mask lists the vector's sizes in the array's order."""
    sizes = {dim: size for dim, size in zip(plain_dims(map), ir.shape(vector), strict=False) if dim is not None}
    return ir.vector_type([sizes[dim] for dim in sorted(sizes)] or [1], i1)


class TransferSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        reads = cls.name == "vector.transfer_read"
        leading, indices = syntax.parse_operands(parser), syntax.parse_indices(parser)
        trailing = syntax.parse_operands(parser) if parser.parse_optional_punctuation(",") else []
        given = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        start, types = parser.pos, syntax.parse_types(parser)
        if len(types) != 2 or len(leading) != 2 - reads or len(trailing) - reads not in (0, 1):
            parser.raise_error(f"{cls.name} has the wrong number of operands or types", start)
        array, vector = types if reads else types[::-1]
        attributes: dict[str, Property] = {
            "in_bounds": array_of([False] * ir.rank(vector)),
            "permutation_map": minor_identity(ir.rank(array), ir.rank(vector)),
            **given,
        }
        groups: list[Any] = [*parser.resolve_operands(leading, types[: len(leading)], start), indices]
        if reads:
            groups.append(parser.resolve_operand(trailing.pop(0), ir.element(array)))
        results = [vector] if reads else [array] if ir.is_tensor(array) else []
        map = ir.affine_map(create(cls, [], attributes=attributes), "permutation_map")
        masks = [parser.resolve_operand(mask, mask_type(vector, map)) for mask in trailing]
        return create(cls, [*groups, masks], results, attributes)

    def print(self, printer: Printer) -> None:
        view = Transfer.of(self)
        leading = [view.array] if view.padding else [view.vector, view.array]
        write(printer, " ", leading, "[", view.indices, "]")
        for operand in filter(None, (view.padding, view.mask)):
            write(printer, ", ", operand)
        defaults = [] if any(view.in_bounds) else ["in_bounds"]
        if view.map == minor_identity(ir.rank(view.array), ir.rank(view.vector)):
            defaults.append("permutation_map")
        syntax.write_attributes(printer, self, defaults)
        write(printer, " : ", [value.type for value in (leading if len(leading) == 2 else (view.array, view.vector))])


def _parse_conversion(parser: Parser) -> list[Attribute]:
    parser.parse_punctuation(":")
    source = parser.parse_type()
    parser.parse_keyword("to")
    return [source, parser.parse_type()]


class ContractSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        attributes = dict(syntax.parse_dictionary(parser))
        if isinstance(kinds := attributes.get("iterator_types"), ArrayAttr):
            attributes["iterator_types"] = ArrayAttr(IteratorTypeAttr(kind.data) for kind in kinds)
        start, operands = parser.pos, syntax.parse_operands(parser)
        attributes |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = syntax.parse_types(parser)
        parser.parse_keyword("into")
        types.append(parser.parse_type())
        return create(cls, parser.resolve_operands(operands, types, start), types[-1:], attributes)

    def print(self, printer: Printer) -> None:
        kinds = array_of(IteratorTypeAttr.choices[flag] for flag in reduction_flags(self))
        printer.print_op_attributes(
            {
                "indexing_maps": self.properties["indexing_maps"],
                "iterator_types": kinds,
                "kind": self.properties["kind"],
            }
        )
        write(printer, " ", self.operands)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.operand_types[:2], " into ", self.results[0].type)


class OuterProductSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start, operands, attributes = parser.pos, syntax.parse_operands(parser), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = syntax.parse_types(parser)
        result = ir.vector_type([size for type in types for size in ir.shape(type)], types[0])
        values = parser.resolve_operands(operands, [*types, result][: max(2, len(operands))], start)
        return create(cls, values, [result], attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands)
        syntax.write_attributes(printer, self, () if self.operands[2:] else ("kind",))
        write(printer, " : ", self.operand_types[:2])


class MultiReductionSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        attributes: dict[str, Property] = {"kind": CombiningKindAttr(CombiningKindAttr.parse_parameter(parser))}
        parser.parse_punctuation(",")
        start, operands = parser.pos, syntax.parse_operands(parser)
        attributes |= {**parser.parse_optional_attr_dict(), "reduction_dims": syntax.parse_ints(parser)}
        types = _parse_conversion(parser)
        return create(cls, parser.resolve_operands(operands, types, start), types[1:], attributes)

    def print(self, printer: Printer) -> None:
        write(printer, f" <{ir.word(self, 'kind')}>, ", self.operands)
        printer.print_op_attributes(self.attributes)
        write(
            printer, " [", ir.ints(self, "reduction_dims"), "] : ", self.operands[0].type, " to ", self.results[0].type
        )


class TransposeSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        operand = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        attributes: dict[str, Property] = {"permutation": syntax.parse_ints(parser)}
        attributes |= parser.parse_optional_attr_dict()
        source, result = _parse_conversion(parser)
        return create(cls, [parser.resolve_operand(operand, source)], [result], attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands[0], ", [", ir.ints(self, "permutation"), "]")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.operands[0].type, " to ", self.results[0].type)


class ConstantMaskSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        attributes: dict[str, Property] = {"mask_dim_sizes": syntax.parse_ints(parser)}
        attributes |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return create(cls, [], [parser.parse_type()], attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " [", ir.ints(self, "mask_dim_sizes"), "]")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.results[0].type)


class MaskSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start, operands, body = parser.pos, syntax.parse_operands(parser), parser.parse_region([])
        if (last := body.block.last_op) is None or last.name != "vector.yield":
            Builder(body.block).op("vector.yield", last.results if last else [])
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        mask, results = parser.parse_type(), syntax.parse_result_types(parser)
        values = parser.resolve_operands(operands, [mask, *results][: max(1, len(operands))], start)
        return create(cls, values, results, attributes, [body])

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands, " ")
        printer.print_region(self.regions[0])
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.operands[0].type)
        syntax.write_result_types(printer, self.result_types)


class PrintSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        operands: list[SSAValue] = list(syntax.parse_typed_operands(parser))
        attributes: dict[str, Property] = {}
        while keyword := parser.parse_optional_keyword_in(("str", "punctuation")):
            if keyword == "str":
                attributes["stringLiteral"] = parser.parse_str_literal()
            else:
                attributes["punctuation"] = PunctuationAttr(PunctuationAttr.parse_parameter(parser))
        return create(cls, operands, attributes=attributes | parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        punctuation = ir.word(self, "punctuation")
        if self.operands:
            write(printer, " ", self.operands, " : ", self.operand_types)
        if ir.has(self, "stringLiteral"):
            write(printer, " str ", self.properties["stringLiteral"])
        elif punctuation != "newline" or not self.operands:
            write(printer, f" punctuation <{punctuation}>")
        printer.print_op_attributes(self.attributes)


class FromElementsSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        operands, attributes = syntax.parse_operands(parser), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        return create(cls, [[parser.resolve_operand(each, ir.element(type)) for each in operands]], [type], attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.results[0].type)


class InsertSliceSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start, operands, attributes = parser.pos, syntax.parse_operands(parser), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        part = parser.parse_type()
        parser.parse_keyword("into")
        whole = parser.parse_type()
        return create(cls, parser.resolve_operands(operands, [part, whole], start), [whole], attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands)
        syntax.write_attributes(printer, self)
        write(printer, " : ", self.operands[0].type, " into ", self.operands[1].type)


class InterleaveSyntax(IRDLOperation):
    """`operands : type -> type`, for interleave and for deinterleave, which has two results."""

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start, operands, attributes = parser.pos, syntax.parse_operands(parser), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        values = parser.resolve_operands(operands, [parser.parse_type()] * len(operands), start)
        results = [*syntax.parse_result_types(parser)] * (1 if cls.name == "vector.interleave" else 2)
        return create(cls, values, results, attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands)
        syntax.write_attributes(printer, self)
        write(printer, " : ", self.operands[0].type, " -> ", self.results[0].type)


class ToElementsSyntax(IRDLOperation):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        source, attributes = parser.parse_unresolved_operand(), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        vector = parser.resolve_operand(source, parser.parse_type())
        return create(cls, [vector], [ir.element(vector)] * min(prod(ir.shape(vector)), MAX_LANES), attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands[0])
        syntax.write_attributes(printer, self)
        write(printer, " : ", self.operands[0].type)
