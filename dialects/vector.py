"""The vector ops that xDSL lacks or reads wrongly."""

from __future__ import annotations

from typing import Any

from xdsl.dialects import vector as stock
from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IntegerAttr, StringAttr, VectorType, i1
from xdsl.dialects.vector import CombiningKindAttr, CombiningKindFlag
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure

from gemmc.dialects.core import ir, syntax
from gemmc.dialects.core.amend import CheckedByVerifier, amend
from gemmc.dialects.core.builder import Builder, Property, array_of, create
from gemmc.dialects.core.structured import plain_dims, projection, reduction_flags
from gemmc.dialects.core.syntax import Keyword, write
from gemmc.dialects.core.views import Transfer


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


class _TransferSyntax(CheckedByVerifier):
    @classmethod
    def parse(cls, parser: Parser) -> Any:
        reads = cls is TransferReadOp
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


class TransferReadOp(_TransferSyntax, stock.TransferReadOp):
    pass


class TransferWriteOp(_TransferSyntax, stock.TransferWriteOp):
    pass


class _Product(IRDLOperation):
    kind = prop_def(CombiningKindAttr, default_value=CombiningKindAttr(CombiningKindFlag.ADD))
    result = result_def()
    traits = traits_def(Pure())


@irdl_op_definition
class ContractOp(_Product):
    name = "vector.contract"
    lhs = operand_def(VectorType)
    rhs = operand_def(VectorType)
    acc = operand_def()
    indexing_maps = prop_def(ArrayAttr)
    iterator_types = prop_def(ArrayAttr[IteratorTypeAttr])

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
        printer.print_op_attributes({"indexing_maps": self.indexing_maps, "iterator_types": kinds, "kind": self.kind})
        write(printer, " ", self.operands)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.operand_types[:2], " into ", self.result.type)


@irdl_op_definition
class OuterProductOp(_Product):
    name = "vector.outerproduct"
    lhs = operand_def(VectorType)
    rhs = operand_def()
    acc = opt_operand_def(VectorType)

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
        syntax.write_attributes(printer, self, () if self.acc else ("kind",))
        write(printer, " : ", self.operand_types[:2])


@irdl_op_definition
class MultiReductionOp(IRDLOperation):
    name = "vector.multi_reduction"
    source = operand_def(VectorType)
    acc = operand_def()
    result = result_def()
    kind = prop_def(CombiningKindAttr)
    reduction_dims = prop_def(DenseArrayBase)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        attributes: dict[str, Property] = {"kind": CombiningKindAttr(CombiningKindAttr.parse_parameter(parser))}
        parser.parse_punctuation(",")
        start, operands = parser.pos, syntax.parse_operands(parser)
        attributes |= {**parser.parse_optional_attr_dict(), "reduction_dims": syntax.parse_ints(parser)}
        types = _parse_conversion(parser)
        return create(cls, parser.resolve_operands(operands, types, start), types[1:], attributes)

    def print(self, printer: Printer) -> None:
        write(printer, f" <{self.kind.data}>, ", self.operands)
        printer.print_op_attributes(self.attributes)
        write(printer, " [", ir.ints(self, "reduction_dims"), "] : ", self.source.type, " to ", self.result.type)


@irdl_op_definition
class TransposeOp(IRDLOperation):
    name = "vector.transpose"
    vector = operand_def(VectorType)
    result = result_def(VectorType)
    permutation = prop_def(DenseArrayBase)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        operand = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        attributes: dict[str, Property] = {"permutation": syntax.parse_ints(parser)}
        attributes |= parser.parse_optional_attr_dict()
        source, result = _parse_conversion(parser)
        return create(cls, [parser.resolve_operand(operand, source)], [result], attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.vector, ", [", ir.ints(self, "permutation"), "]")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.vector.type, " to ", self.result.type)


def _parse_conversion(parser: Parser) -> list[Attribute]:
    parser.parse_punctuation(":")
    source = parser.parse_type()
    parser.parse_keyword("to")
    return [source, parser.parse_type()]


@irdl_op_definition
class ShapeCastOp(IRDLOperation):
    name = "vector.shape_cast"
    source = operand_def(VectorType)
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"


@irdl_op_definition
class StepOp(IRDLOperation):
    name = "vector.step"
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"


@irdl_op_definition
class ConstantMaskOp(IRDLOperation):
    name = "vector.constant_mask"
    result = result_def(VectorType)
    mask_dim_sizes = prop_def(DenseArrayBase)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        attributes: dict[str, Property] = {"mask_dim_sizes": syntax.parse_ints(parser)}
        attributes |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return create(cls, [], [parser.parse_type()], attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " [", ir.ints(self, "mask_dim_sizes"), "]")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.result.type)


@irdl_op_definition
class YieldOp(IRDLOperation):
    name = "vector.yield"
    arguments = var_operand_def()
    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict ($arguments^ `:` type($arguments))?"


@irdl_op_definition
class MaskOp(IRDLOperation):
    name = "vector.mask"
    mask = operand_def(VectorType)
    passthru = opt_operand_def()
    res = var_result_def()
    body = region_def("single_block")

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start, operands, body = parser.pos, syntax.parse_operands(parser), parser.parse_region([])
        if not isinstance(last := body.block.last_op, YieldOp):
            Builder(body.block).op(YieldOp.name, last.results if last else [])
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        mask, results = parser.parse_type(), syntax.parse_result_types(parser)
        values = parser.resolve_operands(operands, [mask, *results][: max(1, len(operands))], start)
        return create(cls, values, results, attributes, [body])

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.operands, " ")
        printer.print_region(self.body)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.mask.type)
        syntax.write_result_types(printer, self.result_types)


@irdl_op_definition
class PrintOp(IRDLOperation):
    name = "vector.print"
    source = opt_operand_def()
    punctuation = prop_def(PunctuationAttr, default_value=PunctuationAttr("newline"))
    stringLiteral = opt_prop_def(StringAttr)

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
        if self.source:
            write(printer, " ", self.source, " : ", self.source.type)
        if self.stringLiteral is not None:
            write(printer, " str ", self.stringLiteral)
        elif self.punctuation.data != "newline" or not self.source:
            write(printer, f" punctuation <{self.punctuation.data}>")
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class FromElementsOp(IRDLOperation):
    name = "vector.from_elements"
    elements = var_operand_def()
    dest = result_def(VectorType)

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        operands, attributes = syntax.parse_operands(parser), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        return create(cls, [[parser.resolve_operand(each, ir.element(type)) for each in operands]], [type], attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.elements)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.dest.type)


OPS = [
    *(TransferReadOp, TransferWriteOp, ContractOp, OuterProductOp, MultiReductionOp, TransposeOp, ShapeCastOp),
    *(FromElementsOp, StepOp, ConstantMaskOp, YieldOp, MaskOp, PrintOp),
    *(
        amend(op, types=dict.fromkeys(("mask", "result", "value_to_store"), VectorType), alignment=IntegerAttr)
        for op in (stock.LoadOp, stock.StoreOp, stock.MaskedLoadOp, stock.MaskedStoreOp)
    ),
]
ATTRIBUTES = [IteratorTypeAttr, PunctuationAttr]
