"""The affine ops. They take any map, products of symbols included."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.builtin import AffineMapAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap, AffineSymExpr
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer

from gemmc.dialects.core import ir, syntax
from gemmc.dialects.core.builder import Property, create
from gemmc.dialects.core.declare import Declarations
from gemmc.dialects.core.record import PURE, READS, WRITES, YIELDS, Aliasing, Bounds, Trait
from gemmc.dialects.core.rules import ends_own_dialect, ends_with, require
from gemmc.dialects.core.syntax import expression_text, write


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

        write(printer, " ", leading, "[", ", ".join(expression_text(result, name) for result in map.results), "]")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", leading[-1].type)
        if "vector" in self.name:
            write(printer, ", ", (self.results or leading)[0].type)


def _rests_on(values: Sequence[SSAValue], through: Sequence[str], accept: Callable[[SSAValue], bool]) -> bool:
    """Whether the values are accepted ones, or come from such through ops of these kinds."""
    pending, seen = list(values), set(values)
    while pending:
        if accept(value := pending.pop()):
            continue
        if (op := ir.definer(value)) is None or not ir.is_a(op, *through):
            return False
        pending += set(op.operands) - seen
        seen.update(op.operands)
    return True


def _are_symbols(values: Sequence[SSAValue]) -> bool:
    def is_fixed(value: SSAValue) -> bool:
        parent = value.owner.parent_op()
        return parent is None or parent.name == "func.func" or bool(ir.definer(value, Trait.SIZE))

    return _rests_on(values, (Trait.AFFINE_EXPRESSION, "arith"), is_fixed)


def _is_dimension(value: SSAValue) -> bool:
    if isinstance(owner := value.owner, Block) and (loop := owner.parent_op()) and loop.name == "affine.for":
        return value is owner.args[0]
    return _are_symbols([value])


def _counted(op: Operation, map: AffineMap, operands: Sequence[SSAValue]) -> None:
    count = map.num_dims + map.num_symbols
    require(op, len(operands) == count, f"needs {count} operand(s) for its map, not {len(operands)}")


def _analyzable(op: Operation, map: AffineMap, operands: Sequence[SSAValue]) -> None:
    _counted(op, map, operands)
    remedy = "use scf and memref ops instead"
    fits = _rests_on(operands[: map.num_dims], ("affine.apply",), _is_dimension)
    require(op, fits, f"has a dimension that is no affine function of affine.for variables; {remedy}")
    require(op, _are_symbols(operands[map.num_dims :]), f"has a symbol that may vary within a loop; {remedy}")


def _application(op: Operation) -> None:
    _counted(op, ir.affine_map(op), op.operands)
    require(op, ir.affine_map(op).results, "needs a map with a result")


def _access(op: Operation) -> None:
    memref, *indices = op.operands if op.results else op.operands[1:]
    map = ir.affine_map(op)
    require(op, len(map.results) == ir.rank(memref), f"needs {ir.rank(memref)} indices for {memref.type}")
    _analyzable(op, map, indices)


def _for(op: Operation) -> None:
    for name, operands in zip(("lowerBoundMap", "upperBoundMap"), ir.segments(op), strict=False):
        require(op, ir.affine_map(op, name).results, "needs a result in the map of each bound")
        _analyzable(op, ir.affine_map(op, name), operands)
    require(op, ir.integer(op, "step") > 0, f"needs a positive step, not {ir.integer(op, 'step')}")
    ends_with(op, "affine.yield", op.result_types)


_EXPRESSION = PURE.but(Trait.AFFINE_EXPRESSION)
_LOOP = PURE.but(Trait.AFFINE_STATEMENT, Trait.LOOP_LIKE, Trait.REPEATS, Trait.OPEN, aliasing=Aliasing.UNKNOWN)

DIALECT = Declarations("affine", left_out=("if", "parallel"))
DIALECT.declare("apply min", _EXPRESSION, _application, syntax=_MapSyntax)
DIALECT.declare(
    "max",
    _EXPRESSION,
    _application,
    signature="arguments:index* -> result:index",
    syntax=_MapSyntax,
    properties={"map": AffineMapAttr},
)
DIALECT.declare(
    "load vector_load", READS.but(Trait.AFFINE_STATEMENT, bounds=Bounds.WHEN_LOWERED), _access, syntax=_AccessSyntax
)
DIALECT.declare(
    "store vector_store", WRITES.but(Trait.AFFINE_STATEMENT, bounds=Bounds.WHEN_LOWERED), _access, syntax=_AccessSyntax
)
DIALECT.declare("for", _LOOP, _for)
DIALECT.declare("yield", YIELDS, ends_own_dialect)
