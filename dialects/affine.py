"""The affine ops with any map, products of symbols included, and maps printed as upstream prints them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xdsl.dialects import affine as stock
from xdsl.dialects.builtin import AffineMapAttr
from xdsl.ir import Attribute
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap, AffineSymExpr
from xdsl.ir.affine import AffineBinaryOpKind as Kind
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from gemmc.dialects.core import ir, syntax
from gemmc.dialects.core.builder import Property, create
from gemmc.dialects.core.syntax import write


class _MapSyntax(IRDLOperation):
    """`map(dimensions)[symbols]`"""

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        start, map = parser.pos, parser.parse_attribute()
        dims = syntax.parse_indices(parser, syntax.PAREN)
        symbols = parser.parse_optional_comma_separated_list(syntax.SQUARE, lambda: parser.parse_operand(ir.INDEX))
        if not isinstance(map, AffineMapAttr) or map.data.num_dims != len(dims):
            parser.raise_error(f"{cls.name} needs an affine map with {len(dims)} dimension(s), not {map}", start)
        return create(cls, [dims, symbols or []], [ir.INDEX], {"map": map, **parser.parse_optional_attr_dict()})

    def print(self, printer: Printer) -> None:
        count = ir.affine_map(self).num_dims
        write(printer, " ", self.properties["map"], "(", self.operands[:count], ")")
        if symbols := self.operands[count:]:
            write(printer, "[", symbols, "]")
        printer.print_op_attributes(self.attributes)


class ApplyOp(_MapSyntax, stock.ApplyOp):
    pass


class MinOp(_MapSyntax, stock.MinOp):
    pass


@irdl_op_definition
class MaxOp(_MapSyntax):
    name = "affine.max"
    arguments = var_operand_def(ir.INDEX)
    result = result_def(ir.INDEX)
    map = prop_def(AffineMapAttr)
    traits = traits_def(Pure())


class _AccessSyntax(IRDLOperation):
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

        def name(leaf: AffineDimExpr | AffineSymExpr) -> str:
            if isinstance(leaf, AffineDimExpr):
                return syntax.value_name(printer, indices[leaf.position])
            return f"symbol({syntax.value_name(printer, indices[map.num_dims + leaf.position])})"

        write(printer, " ", leading, "[", ", ".join(_text(result, name) for result in map.results), "]")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", leading[-1].type)
        if "vector" in self.name:
            write(printer, ", ", (self.results or leading)[0].type)


_ACCESSES = (stock.LoadOp, stock.StoreOp, stock.VectorLoadOp, stock.VectorStoreOp)
OPS = [ApplyOp, MinOp, MaxOp, *(type(op.__name__, (_AccessSyntax, op), {}) for op in _ACCESSES)]


def map_text(map: AffineMap) -> str:
    dims = ", ".join(f"d{position}" for position in range(map.num_dims))
    symbols = ", ".join(f"s{position}" for position in range(map.num_symbols))
    results = ", ".join(_text(result) for result in map.results)
    return f"({dims}){f'[{symbols}]' if symbols else ''} -> ({results})"


def _text(expr: AffineExpr, name: Callable[[Any], str] = str, as_factor: bool = False) -> str:
    if not isinstance(expr, AffineBinaryOpExpr):
        return str(expr) if isinstance(expr, AffineConstantExpr) else name(expr)
    left = _text(expr.lhs, name, expr.kind != Kind.Add)
    match expr.kind, expr.rhs:
        case Kind.Add, AffineConstantExpr(value) if value < 0:
            text = f"{left} - {-value}"
        case Kind.Add, AffineBinaryOpExpr(Kind.Mul, term, AffineConstantExpr(value)) if value < 0:
            text = f"{left} - {_text(term, name, True)}" + ("" if value == -1 else f" * {-value}")
        case Kind.Mul, AffineConstantExpr(-1):
            text = f"-{left}"
        case _:
            text = f"{left} {expr.kind.get_token()} {_text(expr.rhs, name, expr.kind != Kind.Add)}"
    return f"({text})" if as_factor else text
