"""Pieces that several ops' custom syntax shares."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from io import StringIO
from typing import Any, ClassVar

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, DictionaryAttr, FunctionType
from xdsl.ir import Attribute, Block, Data, Operation, Region, SpacedOpaqueSyntaxAttribute, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineConstantExpr, AffineExpr, AffineMap
from xdsl.ir.affine import AffineBinaryOpKind as Kind
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import Builder

PAREN, SQUARE, BARE = Parser.Delimiter.PAREN, Parser.Delimiter.SQUARE, Parser.Delimiter.NONE
_LISTED_ELEMENTS = 100


class Keyword(Data[str]):
    """An attribute that holds one of a few words: `#dialect.name<word>`."""

    choices: ClassVar[Sequence[str]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.parse_keyword_in(cls.choices)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")

    @classmethod
    def define(cls, name: str, choices: Sequence[str]) -> type[Keyword]:
        return irdl_attr_definition(type(name.title().replace(".", ""), (cls,), {"name": name, "choices": choices}))


class BareKeyword(Keyword, SpacedOpaqueSyntaxAttribute):
    """`#dialect<name word>`, or the word alone in an op's own syntax."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parser.parse_keyword_in(cls.choices)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data)


def write(printer: Printer, *items: str | ir.Mixed | Attribute | Iterable[ir.Mixed | Attribute]) -> None:
    """Print text, values and attributes in turn; lists are separated by commas."""
    for item in items:
        if isinstance(item, str | int):
            printer.print_string(str(item))
        elif isinstance(item, SSAValue):
            printer.print_ssa_value(item)
        elif isinstance(item, Attribute):
            printer.print_attribute(item)
        else:
            printer.print_list(item, lambda member: write(printer, member))


def value_name(printer: Printer, value: SSAValue) -> str:
    """What the printer calls a value, without printing it."""
    silent = copy(printer)
    silent.stream = StringIO()
    return f"%{silent.print_ssa_value(value)}"


def write_attributes(printer: Printer, op: Operation, shown: Collection[str] = (), keyword: bool = False) -> None:
    """Print as a dictionary whatever the syntax has not `shown`."""
    printer.print_op_attributes(
        op.properties | op.attributes, reserved_attr_names=(*shown, ir.SEGMENTS), print_keyword=keyword
    )


def write_result_types(printer: Printer, types: Sequence[Attribute]) -> None:
    if types:
        bare = len(types) == 1 and not isinstance(types[0], FunctionType)
        write(printer, " -> ", *((types,) if bare else ("(", types, ")")))


def write_bindings(printer: Printer, arguments: Sequence[SSAValue], values: Sequence[SSAValue]) -> None:
    with printer.in_parens():
        printer.print_list(zip(arguments, values, strict=True), lambda pair: write(printer, pair[0], " = ", pair[1]))


def write_body(printer: Printer, region: Region) -> None:
    """Print a region whose arguments the op has shown, less a terminator that says nothing."""
    last = region.block.last_op
    implied = last is None or not (last.operands or last.attributes or any(inner.ops for inner in last.regions))
    write(printer, " ")
    printer.print_region(region, print_entry_block_args=False, print_block_terminators=not implied)


def parse_body(parser: Parser, terminator: str, arguments: Sequence[Parser.Argument] | None = None) -> Region:
    """A region whose terminator may be left out."""
    region = parser.parse_region(arguments)
    if (block := region.last_block) is None:
        region.add_block(block := Block())
    if block.last_op is None or not block.last_op.has_trait(IsTerminator, value_if_unregistered=False):
        Builder(block).op(terminator, blocks=[Block()] if terminator == "scf.forall.in_parallel" else [])
    return region


def parse_keyword_attributes(parser: Parser) -> dict[str, Attribute]:
    """An optional `attributes {...}`."""
    return parser.parse_optional_attr_dict() if parser.parse_optional_keyword("attributes") else {}


def parse_operands(parser: Parser) -> list[UnresolvedOperand]:
    found = parser.parse_optional_undelimited_comma_separated_list(
        parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
    )
    return found or []


def parse_types(parser: Parser) -> list[Attribute]:
    return parser.parse_comma_separated_list(BARE, parser.parse_type)


def parse_result_types(parser: Parser) -> Sequence[Attribute]:
    """An optional `-> type`, `-> (types)` or `-> types`."""
    if not parser.parse_optional_punctuation("->"):
        return []
    enclosed = parser.parse_optional_comma_separated_list(PAREN, parser.parse_type)
    return parse_types(parser) if enclosed is None else enclosed


def parse_typed_operands(parser: Parser) -> Sequence[SSAValue]:
    """`%a, %b : type, type`, or nothing."""
    start = parser.pos
    if not (operands := parse_operands(parser)):
        return []
    parser.parse_punctuation(":")
    return parser.resolve_operands(operands, parse_types(parser), start)


def parse_ints(parser: Parser) -> list[int]:
    return parser.parse_comma_separated_list(SQUARE, parser.parse_integer)


def parse_indices(parser: Parser, delimiter: Parser.Delimiter = SQUARE) -> list[SSAValue]:
    return parser.parse_comma_separated_list(delimiter, lambda: parser.parse_operand(ir.INDEX))


def parse_mixed(parser: Parser, delimiter: Parser.Delimiter = SQUARE) -> list[ir.Mixed]:
    return parser.parse_comma_separated_list(
        delimiter, lambda: parser.parse_optional_operand(ir.INDEX) or parse_static(parser)
    )


def parse_static(parser: Parser) -> int:
    """A number in a list that may also hold values."""
    start = parser.pos
    if (number := parser.parse_integer()) == ir.DYNAMIC:
        parser.raise_error(f"{number} is out of range here, as it stands for a dynamic entry", start)
    return number


def parse_assignment(parser: Parser, keyword: str) -> bool:
    """An optional `keyword =`."""
    return bool(parser.parse_optional_keyword(keyword) and parser.parse_punctuation("="))


def parse_dictionary(parser: Parser) -> Mapping[str, Attribute]:
    """A dictionary, or an alias of one."""
    if not isinstance(found := parser.parse_attribute(), DictionaryAttr):
        parser.raise_error("expected a dictionary of attributes")
    return found.data


def write_elements(printer: Printer, dense: DenseIntOrFPElementsAttr[Any]) -> None:
    """Print `dense<...>`. xDSL's own takes 0.0 and -0.0 for a splat, and gives long i1 lists a wrong encoding."""
    data, type = dense.data.data, dense.get_element_type()

    def number(value: Any, type: Any) -> None:
        if isinstance(value, tuple):  # A complex one.
            with printer.in_parens():
                printer.print_list(value, lambda part: number(part, type.element_type), ",")
        else:
            (printer.print_float if isinstance(value, float) else printer.print_int)(value, type)

    def nested(values: Sequence[Any], shape: Sequence[int]) -> None:
        if not shape:
            number(values[0], type)
            return
        step = len(values) // shape[0]
        with printer.in_square_brackets():
            printer.print_list(range(0, len(values), step), lambda at: nested(values[at : at + step], shape[1:]))

    write(printer, "dense<")
    if data and data == (first := data[: type.compile_time_size]) * len(dense):
        nested(type.unpack(first, 1), ())
    elif len(dense) > _LISTED_ELEMENTS and ir.bits(type) > 1:
        write(printer, f'"0x{data.hex().upper()}"')
    elif data:
        nested(dense.get_values(), dense.get_shape())
    write(printer, ">")


def map_text(map: AffineMap) -> str:
    dims = ", ".join(f"d{position}" for position in range(map.num_dims))
    symbols = ", ".join(f"s{position}" for position in range(map.num_symbols))
    results = ", ".join(expression_text(result) for result in map.results)
    return f"({dims}){f'[{symbols}]' if symbols else ''} -> ({results})"


def expression_text(expr: AffineExpr, name: Callable[[Any], str] = str, as_factor: bool = False) -> str:
    if not isinstance(expr, AffineBinaryOpExpr):
        return str(expr) if isinstance(expr, AffineConstantExpr) else name(expr)
    left = expression_text(expr.lhs, name, expr.kind != Kind.Add)
    match expr.kind, expr.rhs:
        case Kind.Add, AffineConstantExpr(value) if value < 0:
            text = f"{left} - {-value}"
        case Kind.Add, AffineBinaryOpExpr(Kind.Mul, term, AffineConstantExpr(value)) if value < 0:
            text = f"{left} - {expression_text(term, name, True)}" + ("" if value == -1 else f" * {-value}")
        case Kind.Mul, AffineConstantExpr(-1):
            text = f"-{left}"
        case _:
            text = f"{left} {expr.kind.get_token()} {expression_text(expr.rhs, name, expr.kind != Kind.Add)}"
    return f"({text})" if as_factor else text
