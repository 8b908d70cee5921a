"""Creates ops by name at an insertion point."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Sized
from functools import cache
from typing import Self

from xdsl.dialects import builtin
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, DenseArrayBase, IntegerAttr, LocationAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import AttrSizedOperandSegments, IRDLOperation

from gemmc.dialects.core import ir
from gemmc.dialects.core.registry import op_class

Operands = SSAValue | Sequence[SSAValue]
Property = Attribute | AffineMap | bool | int | str | Sequence[int] | None


def to_attribute(value: Property) -> Attribute:
    assert value is not None
    if isinstance(value, Attribute):
        return value
    if isinstance(value, AffineMap):
        return AffineMapAttr(value)
    if isinstance(value, int):
        return IntegerAttr(value, builtin.i1 if isinstance(value, bool) else builtin.i64)
    if isinstance(value, str):
        return builtin.StringAttr(value)
    return _dense_array(tuple(value), 64)


@cache
def _dense_array(numbers: tuple[int, ...], width: int) -> Attribute:
    return DenseArrayBase.from_list(builtin.IntegerType(width), numbers)


def array_of(values: Iterable[Property]) -> ArrayAttr[Attribute]:
    return ArrayAttr(map(to_attribute, values))


def segment_sizes(groups: Iterable[Sized]) -> Attribute:
    return _dense_array(tuple(map(len, groups)), 32)


@cache
def _is_segmented(kind: type[Operation]) -> bool:
    options = kind.get_irdl_definition().options if issubclass(kind, IRDLOperation) else ()
    return any(isinstance(option, AttrSizedOperandSegments) for option in options)


def set_operands(op: Operation, *operands: Operands) -> None:
    """Give the op these operands, one argument for each group that it declares."""
    groups = [[group] if isinstance(group, SSAValue) else group for group in operands]
    op.set_operands([value for group in groups for value in group])
    if _is_segmented(type(op)):
        op.properties[ir.SEGMENTS] = segment_sizes(groups)


def create(
    kind: type[Operation],
    operands: Sequence[Operands],
    results: Sequence[Attribute] = (),
    attributes: Mapping[str, Property] | None = None,
    regions: Sequence[Region] = (),
) -> Operation:
    """A detached op. Attributes that its class declares become properties, and those that are None are left out."""
    declared = kind.get_irdl_definition().properties if issubclass(kind, IRDLOperation) else {}
    inherent = {*declared, *getattr(kind, "EXTRA_PROPERTIES", ())}
    op = kind.create(result_types=results, regions=regions)
    set_operands(op, *operands)
    for name, value in (attributes or {}).items():
        if value is not None:
            (op.properties if name in inherent else op.attributes)[name] = to_attribute(value)
    return op


class Builder:
    """Inserts into `block`, before `anchor` or else at the end. New ops get `location`."""

    def __init__(
        self, block: Block, anchor: Operation | None = None, location: LocationAttr = builtin.UNKNOWN_LOC
    ) -> None:
        self.block = block
        self.anchor = anchor
        self.location = location

    @classmethod
    def before(cls, op: Operation) -> Self:
        assert op.parent is not None
        return cls(op.parent, op, op.location)

    @classmethod
    def after(cls, op: Operation) -> Self:
        assert op.parent is not None
        return cls(op.parent, op.next_op, op.location)

    def inside(self, block: Block) -> Self:
        """A builder at the end of a block that is, or will be, nested at this one's position."""
        return type(self)(block, None, self.location)

    def insert(self, op: Operation) -> Operation:
        if self.anchor is None:
            self.block.add_op(op)
        else:
            self.block.insert_op_before(op, self.anchor)
        return op

    def op(
        self,
        name: str,
        /,
        *operands: Operands,
        results: Sequence[Attribute] = (),
        blocks: Sequence[Block | None] = (),
        **attributes: Property,
    ) -> Operation:
        op = create(op_class(name), operands, results, attributes, [Region(block or ()) for block in blocks])
        op.location = self.location
        return self.insert(op)

    def value(self, name: str, type: Attribute, /, *operands: Operands, **attributes: Property) -> SSAValue:
        """The result of a new op that has one."""
        op = create(op_class(name), operands, [type], attributes)
        op.location = self.location
        return self.insert(op).results[0]

    def arith(self, name: str, /, *operands: SSAValue) -> SSAValue:
        """An elementwise op whose result has the type of its last operand."""
        return self.value(name, operands[-1].type, *operands)

    def constant(self, number: int | float, type: Attribute = ir.INDEX) -> SSAValue:
        value = self.value("arith.constant", type, value=number_attribute(number, type))
        if type == ir.INDEX:
            value.name_hint = f"c{number}"
        return value

    def like(self, number: int | float, typed: ir.Typed) -> SSAValue:
        """A constant of this scalar or vector type."""
        scalar = self.constant(number, ir.element(typed))
        return self.value("vector.broadcast", ir.type_of(typed), scalar) if ir.is_vector(typed) else scalar

    def compare(self, predicate: str, left: SSAValue, right: SSAValue) -> SSAValue:
        name, predicates = ("arith.cmpf", FLOAT_PREDICATES) if ir.is_float(left) else ("arith.cmpi", INTEGER_PREDICATES)
        return self.value(name, ir.with_element(left, builtin.i1), left, right, predicate=predicates.index(predicate))

    def convert(self, value: SSAValue, to: Attribute, signed: bool = True) -> SSAValue:
        """A scalar or a vector converted to this element, as linalg's named ops convert their operands."""
        if ir.element(value) == to:
            return value
        sign, wider = "si" if signed else "ui", ir.bits(to) > ir.bits(value)
        if ir.INDEX in (ir.element(value), to):
            if ir.is_float(value) or ir.is_float(to):
                return self.convert(self.convert(value, builtin.i64, signed), to, signed)
            name = "index_cast"
        elif ir.is_float(value) and ir.is_float(to):
            if ir.bits(to) == ir.bits(value):
                return self.convert(self.convert(value, builtin.f32), to)
            name = "extf" if wider else "truncf"
        elif ir.is_float(value) or ir.is_float(to):
            name = f"fpto{sign}" if ir.is_float(value) else f"{sign}tofp"
        else:
            name = f"ext{sign}" if wider else "trunci"
        return self.value(f"arith.{name}", ir.with_element(value, to), value)


INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
FLOAT_PREDICATES = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
)


def number_attribute(number: int | float, type: Attribute) -> Attribute:
    if isinstance(type, builtin.IntegerType | builtin.IndexType):
        return IntegerAttr(int(number), type, truncate_bits=True)
    assert isinstance(type, builtin.AnyFloat)
    return builtin.FloatAttr(float(number), type)
