"""Reads and prints the affine ops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from xdsl.dialects.builtin import AffineMapAttr, AffineSetAttr, DenseIntOrFPElementsAttr, TensorType, UnitAttr, i32
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap, AffineSymExpr
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer

from gemmc.dialects.core import ir, syntax
from gemmc.dialects.core.builder import Property, array_of, create
from gemmc.dialects.core.syntax import expression_text, write

REDUCTIONS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
    *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
)
"""Of affine.parallel, as upstream numbers them."""


def _spelled(printer: Printer, map: AffineMap, operands: Sequence[SSAValue]) -> list[str]:
    """Each result of the map, in terms of its operands."""

    def name(leaf: AffineDimExpr | AffineSymExpr) -> str:
        text = syntax.value_name(printer, operands[ir.operand_position(leaf, map.num_dims)])
        return text if isinstance(leaf, AffineDimExpr) else f"symbol({text})"

    return [expression_text(result, name) for result in map.results]


def _parse_arguments(parser: Parser) -> tuple[list[SSAValue], list[SSAValue]]:
    dims = syntax.parse_indices(parser, syntax.PAREN)
    return dims, parser.parse_optional_comma_separated_list(syntax.SQUARE, lambda: parser.parse_operand(ir.INDEX)) or []


def _write_arguments(printer: Printer, operands: Sequence[SSAValue], dims: int) -> None:
    write(printer, "(", operands[:dims], ")")
    if symbols := operands[dims:]:
        write(printer, "[", symbols, "]")


def grouped[T](items: Sequence[T], counts: Sequence[int]) -> list[list[T]]:
    rest = iter(items)
    return [list(islice(rest, count)) for count in counts]


def parallel_bounds(op: Operation) -> Iterator[tuple[AffineMap, Sequence[SSAValue], Sequence[int]]]:
    """For the lower and then the upper bounds: the map, its operands, and how many of its results each loop has."""
    operands = op.operands[:]
    for side in ("lower", "upper"):
        map = ir.affine_map(op, f"{side}BoundsMap")
        count = map.num_dims + map.num_symbols
        yield map, operands[:count], ir.ints(op, f"{side}BoundsGroups")
        operands = operands[count:]


def basis(op: Operation) -> list[ir.Mixed]:
    """Of a linearize_index or a delinearize_index."""
    static = ir.ints(op, "static_basis")
    return ir.merge(static, op.operands[len(op.operands) - static.count(ir.DYNAMIC) :])


class MapSyntax(IRDLOperation):
    """`map(dimensions)[symbols]`"""

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start, map = parser.pos, parser.parse_attribute()
        dims, symbols = _parse_arguments(parser)
        if not isinstance(map, AffineMapAttr) or map.data.num_dims != len(dims):
            parser.raise_error(f"{cls.name} needs an affine map with {len(dims)} dimension(s), not {map}", start)
        return create(cls, [dims, symbols], [ir.INDEX], {"map": map, **parser.parse_optional_attr_dict()})

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.properties["map"])
        _write_arguments(printer, self.operands, ir.affine_map(self).num_dims)
        printer.print_op_attributes(self.attributes)


class AccessSyntax(IRDLOperation):
    """`%stored, %memref[%i + 1, symbol(%n)] : memref type, vector type`"""

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start, operands = parser.pos, syntax.parse_operands(parser)
        map, indices = parser.parse_affine_map_of_ssa_ids()
        attributes: dict[str, Property] = {"map": map, **parser.parse_optional_attr_dict()}
        parser.parse_punctuation(":")
        memref: Attribute = parser.parse_type()
        value: Attribute = ir.element(memref)
        if "vector" in cls.name:
            parser.parse_punctuation(",")
            value = parser.parse_type()
        types, results = ([value, memref], []) if "store" in cls.name else ([memref], [value])
        return create(cls, [*parser.resolve_operands(operands, types, start), indices], results, attributes)

    def print(self, printer: Printer) -> None:
        map, leading = ir.affine_map(self), self.operands[: 2 - len(self.results)]
        indices = self.operands[len(leading) :]

        write(printer, " ", leading, "[", ", ".join(_spelled(printer, map, indices)), "]")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", leading[-1].type)
        if "vector" in self.name:
            write(printer, ", ", (self.results or leading)[0].type)


class IfSyntax(IRDLOperation):
    """`set(dimensions)[symbols] -> types { ... } else { ... }`"""

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start, condition = parser.pos, parser.parse_attribute()
        dims, symbols = _parse_arguments(parser)
        if not isinstance(condition, AffineSetAttr) or condition.data.num_dims != len(dims):
            parser.raise_error(f"affine.if needs an affine set with {len(dims)} dimension(s), not {condition}", start)
        types, regions = syntax.parse_result_types(parser), [syntax.parse_body(parser, "affine.yield")]
        regions.append(syntax.parse_body(parser, "affine.yield") if parser.parse_optional_keyword("else") else Region())
        return create(
            cls, [dims, symbols], types, {"condition": condition, **parser.parse_optional_attr_dict()}, regions
        )

    def print(self, printer: Printer) -> None:
        condition = ir.attribute(self, "condition", AffineSetAttr)
        write(printer, " ", condition)
        _write_arguments(printer, self.operands, condition.data.num_dims)
        syntax.write_result_types(printer, self.result_types)
        syntax.write_body(printer, self.regions[0])
        if self.regions[1].first_block:
            write(printer, " else")
            syntax.write_body(printer, self.regions[1])
        printer.print_op_attributes(self.attributes)


class ParallelSyntax(IRDLOperation):
    """`(%i, %j) = (0, max(%a, 1)) to (8, min(%b, 9)) step (1, 2) reduce ("addf") -> types { ... }`"""

    @classmethod
    def parse(cls, parser: Any) -> Any:
        names = parser.parse_comma_separated_list(syntax.PAREN, lambda: parser.parse_argument(expect_type=False))
        attributes: dict[str, Property] = {}
        operands: list[SSAValue] = []
        for word, side, extreme in (("=", "lower", "max"), ("to", "upper", "min")):
            parser.parse_characters(word)
            attributes[f"{side}BoundsMap"], values, groups = parser.parse_affine_bounds(extreme)
            attributes[f"{side}BoundsGroups"] = DenseIntOrFPElementsAttr.from_list(
                TensorType(i32, [len(groups)]), groups
            )
            operands += values
        steps, kinds = [1] * len(names), []
        if parser.parse_optional_keyword("step"):
            steps = parser.parse_comma_separated_list(syntax.PAREN, parser.parse_integer)
        if parser.parse_optional_keyword("reduce"):
            kinds = parser.parse_comma_separated_list(syntax.PAREN, parser.parse_str_literal)
        if unknown := set(kinds) - set(REDUCTIONS):
            parser.raise_error(f"there is no reduction '{min(unknown)}'; choose {', '.join(REDUCTIONS)}")
        attributes |= {"steps": array_of(steps), "reductions": array_of(map(REDUCTIONS.index, kinds))}
        types = syntax.parse_result_types(parser)
        body = syntax.parse_body(parser, "affine.yield", [name.resolve(ir.INDEX) for name in names])
        return create(cls, [operands], types, attributes | parser.parse_optional_attr_dict(), [body])

    def print(self, printer: Printer) -> None:
        write(printer, " (", ir.body(self).args, ")")
        for word, extreme, (map, operands, counts) in zip(
            ("=", "to"), ("max", "min"), parallel_bounds(self), strict=True
        ):
            groups = grouped(_spelled(printer, map, operands), counts)
            bounds = (group[0] if len(group) == 1 else f"{extreme}({', '.join(group)})" for group in groups)
            write(printer, f" {word} ({', '.join(bounds)})")
        if set(steps := ir.ints(self, "steps")) - {1}:
            write(printer, " step (", steps, ")")
        if self.results:
            kinds = ", ".join(f'"{REDUCTIONS[kind]}"' for kind in ir.ints(self, "reductions"))
            write(printer, f" reduce ({kinds}) -> (", self.result_types, ")")
        syntax.write_body(printer, self.regions[0])
        printer.print_op_attributes(self.attributes)


class BasisSyntax(IRDLOperation):
    """`disjoint [%i, %j] by (4, %n) : index` to linearize, and `%k into (4, %n) : index, index` to delinearize."""

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        attributes: dict[str, Property] = {}
        if cls.name == "affine.linearize_index":
            attributes["disjoint"] = UnitAttr() if parser.parse_optional_keyword("disjoint") else None
            indices, keyword = syntax.parse_indices(parser), "by"
        else:
            indices, keyword = [parser.parse_operand(ir.INDEX)], "into"
        parser.parse_keyword(keyword)
        sizes = syntax.parse_mixed(parser, syntax.PAREN)
        attributes |= {"static_basis": ir.static_part(sizes), **parser.parse_optional_attr_dict()}
        parser.parse_punctuation(":")
        return create(cls, [indices, ir.dynamic_part(sizes)], syntax.parse_types(parser), attributes)

    def print(self, printer: Printer) -> None:
        if self.name == "affine.linearize_index":
            write(printer, " disjoint [" if ir.has(self, "disjoint") else " [", ir.segments(self)[0], "] by (")
        else:
            write(printer, " ", self.operands[0], " into (")
        write(printer, basis(self), ")")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.result_types)
