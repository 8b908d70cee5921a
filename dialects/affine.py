"""affine.apply, min and max with any map, products of symbols included, and maps printed as upstream prints them."""

from __future__ import annotations

from typing import Any

from xdsl.dialects import affine as stock
from xdsl.dialects.builtin import AffineMapAttr
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineExpr, AffineMap
from xdsl.ir.affine import AffineBinaryOpKind as Kind
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from gemmc.dialects import ir, syntax
from gemmc.dialects.builder import create
from gemmc.dialects.syntax import write


class _MapSyntax(IRDLOperation):
    """`map(dimensions)[symbols]`"""

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        map = parser.parse_attribute()
        dims = syntax.parse_indices(parser, syntax.PAREN)
        symbols = parser.parse_optional_comma_separated_list(syntax.SQUARE, lambda: parser.parse_operand(ir.INDEX))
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


OPS = [ApplyOp, MinOp, MaxOp]


def map_text(map: AffineMap) -> str:
    dims = ", ".join(f"d{position}" for position in range(map.num_dims))
    symbols = ", ".join(f"s{position}" for position in range(map.num_symbols))
    results = ", ".join(_text(result) for result in map.results)
    return f"({dims}){f'[{symbols}]' if symbols else ''} -> ({results})"


def _text(expr: AffineExpr, as_factor: bool = False) -> str:
    if not isinstance(expr, AffineBinaryOpExpr):
        return str(expr)
    if expr.kind == Kind.Add:
        negated = _negated(expr.rhs)
        text = f"{_text(expr.lhs)} - {negated}" if negated else f"{_text(expr.lhs)} + {_text(expr.rhs)}"
    elif expr.kind == Kind.Mul and expr.rhs == AffineConstantExpr(-1):
        text = f"-{_text(expr.lhs, True)}"
    else:
        text = f"{_text(expr.lhs, True)} {expr.kind.get_token()} {_text(expr.rhs, True)}"
    return f"({text})" if as_factor else text


def _negated(expr: AffineExpr) -> str | None:
    """The text of `-expr`, if `expr` has a negative coefficient."""
    match expr:
        case AffineConstantExpr(value) if value < 0:
            return str(-value)
        case AffineBinaryOpExpr(Kind.Mul, term, AffineConstantExpr(value)) if value < 0:
            return _text(term, True) + ("" if value == -1 else f" * {-value}")
    return None
