"""Accessors that read any op by upstream's operand order and property names.

Passes and back ends look an op up by its name and read it through these, so an op means the same whether its class is
xDSL's, gemmc's or a host's.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, cast

from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    FileLineColLoc,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefElementTypeInterface,
    MemRefType,
    TensorType,
    VectorType,
)
from xdsl.ir import Attribute, Block, Data, Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap, AffineSymExpr

from gemmc.dialects.core.record import Record
from gemmc.dialects.core.registry import RECORDS
from gemmc.errors import Error, Place

DYNAMIC = builtin.DYNAMIC_INDEX
INDEX = IndexType()
SEGMENTS = "operandSegmentSizes"
Typed = SSAValue | Attribute
Mixed = int | SSAValue
"""An index that is either written in the op or computed."""

_SHAPED = (TensorType, MemRefType, VectorType)
_UNRANKED = (builtin.UnrankedTensorType, builtin.UnrankedMemRefType)
_FLOATS = (
    *(builtin.Float32Type, builtin.Float64Type, builtin.Float16Type, builtin.BFloat16Type),
    builtin.ReducedPrecisionFloatType,
)


def record(op: Operation) -> Record:
    return RECORDS[op.name]


def is_a(op: Operation, *kinds: str) -> bool:
    """Whether the op has one of these names, traits, aliasings or bounds, or is of one of these dialects."""
    return not RECORDS[op.name].kind_set.isdisjoint(kinds)


def type_of(typed: Typed) -> Attribute:
    return typed.type if isinstance(typed, SSAValue) else typed


def shape(typed: Typed) -> tuple[int, ...]:
    """The static sizes, DYNAMIC where unknown. A scalar has none."""
    type = type_of(typed)
    return type.get_shape() if isinstance(type, _SHAPED) else ()


def rank(typed: Typed) -> int:
    return len(shape(typed))


def element(typed: Typed) -> MemRefElementTypeInterface:
    type = type_of(typed)
    return cast(MemRefElementTypeInterface, type.element_type if isinstance(type, _SHAPED + _UNRANKED) else type)


def is_tensor(typed: Typed) -> bool:
    return isinstance(type_of(typed), TensorType | builtin.UnrankedTensorType)


def is_memref(typed: Typed) -> bool:
    return isinstance(type_of(typed), MemRefType | builtin.UnrankedMemRefType)


def is_vector(typed: Typed) -> bool:
    return isinstance(type_of(typed), VectorType)


def is_array(typed: Typed) -> bool:
    """Whether it is a ranked tensor or memref."""
    return isinstance(type_of(typed), TensorType | MemRefType)


def is_unranked(typed: Typed) -> bool:
    return isinstance(type_of(typed), _UNRANKED)


def is_float(typed: Typed) -> bool:
    return isinstance(element(typed), _FLOATS)


def is_integer(typed: Typed) -> bool:
    return isinstance(element(typed), IntegerType | IndexType)


def bits(typed: Typed) -> int:
    type = element(typed)
    return type.bitwidth if isinstance(type, builtin.FixedBitwidthType) else 64


def element_bytes(typed: Typed) -> int:
    return (bits(typed) + 7) // 8


def tensor_type(sizes: Iterable[int], like: Typed) -> Attribute:
    return TensorType(element(like), sizes)


def vector_type(sizes: Iterable[int], like: Typed) -> Attribute:
    return VectorType(element(like), sizes)


def with_element(typed: Typed, new: Typed) -> Attribute:
    """A scalar, a vector or a tensor of the same shape."""
    if is_vector(typed):
        return vector_type(shape(typed), new)
    return tensor_type(shape(typed), new) if is_tensor(typed) else element(new)


def compatible(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether two lists of sizes can be equal at run time."""
    return len(first) == len(second) and all(a == b or DYNAMIC in (a, b) for a, b in zip(first, second, strict=True))


def place(op: Operation) -> Place | None:
    """Where the op, or the op that it was made from, stands in the source."""
    return place_in(op.location) or (place(parent) if (parent := op.parent_op()) else None)


def place_in(location: Attribute) -> Place | None:
    if isinstance(location, FileLineColLoc):
        return Place(location.filename.data, location.line.data, location.column.data)
    nested = location.data if isinstance(location, ArrayAttr) else getattr(location, "parameters", ())
    return next(filter(None, map(place_in, nested)), None)


def written_name(op: Operation) -> str:
    """The name in the source. xDSL gives all unregistered ops one `name`."""
    return op.op_name.data if isinstance(op, builtin.UnregisteredOp) else op.name


def error(op: Operation, message: str) -> Error:
    return Error(message, place(op))


def has(op: Operation, name: str) -> bool:
    return op.get_attr_or_prop(name) is not None


def attribute[A: Attribute](op: Operation, name: str, kind: type[A]) -> A:
    found = op.get_attr_or_prop(name)
    if not isinstance(found, kind):
        raise error(op, f"{op.name} needs '{name}'" if found is None else f"'{name}' of {op.name} cannot be {found}")
    return found


def array(op: Operation, name: str) -> tuple[Attribute, ...]:
    """The members of an array attribute; none if it is absent."""
    return attribute(op, name, ArrayAttr).data if has(op, name) else ()


def ints(op: Operation, name: str) -> tuple[int, ...]:
    """A list of integers in any spelling, `array<i64: 1, 2>`, `dense<[1, 2]>` or `[1, 2]`; empty if it is absent."""
    found: Any = op.get_attr_or_prop(name)
    if isinstance(found, DenseArrayBase | builtin.DenseIntOrFPElementsAttr):
        return tuple(map(int, cast(Iterable[int], found.get_values())))
    members = array(op, name)
    if not all(isinstance(member, IntegerAttr) for member in members):
        raise error(op, f"'{name}' of {op.name} must list integers, not {found}")
    return tuple(member.value.data for member in members if isinstance(member, IntegerAttr))


def integer(op: Operation, name: str, default: int | None = None) -> int:
    if default is not None and not has(op, name):
        return default
    return attribute(op, name, IntegerAttr).value.data


def flag(op: Operation, name: str, default: bool = False) -> bool:
    """A unit or boolean attribute."""
    found = op.get_attr_or_prop(name)
    return default if found is None else not isinstance(found, IntegerAttr) or bool(found.value.data)


def word(op: Operation, name: str, default: str | None = None) -> str:
    """A string, enum or symbol attribute."""
    found = op.get_attr_or_prop(name)
    if isinstance(found, builtin.SymbolRefAttr):
        return "::".join(name.data for name in (found.root_reference, *found.nested_references))
    if default is not None and found is None:
        return default
    return str(attribute(op, name, Data).data)  # type: ignore[type-abstract]


def affine_map(op: Operation, name: str = "map") -> AffineMap:
    return attribute(op, name, AffineMapAttr).data


def affine_maps(op: Operation) -> tuple[AffineMap, ...]:
    members = array(op, "indexing_maps")
    if not all(isinstance(member, AffineMapAttr) for member in members):
        raise error(op, f"'indexing_maps' of {op.name} must list affine maps")
    return tuple(member.data for member in members if isinstance(member, AffineMapAttr))


def segments(op: Operation) -> list[Sequence[SSAValue]]:
    """The operands in the groups that the op declares."""
    return [op.operands[start:end] for start, end in pairwise((0, *accumulate(ints(op, SEGMENTS))))]


def merge(static: Iterable[int], dynamic: Iterable[SSAValue]) -> list[Mixed]:
    """A mixed list from its two stored halves."""
    rest = list(dynamic)
    return [rest.pop(0) if number == DYNAMIC else number for number in static]


def static_part(mixed: Iterable[Mixed]) -> list[int]:
    return [item if isinstance(item, int) else DYNAMIC for item in mixed]


def dynamic_part(mixed: Iterable[Mixed]) -> list[SSAValue]:
    return [item for item in mixed if not isinstance(item, int)]


def definer(value: SSAValue, *kinds: str) -> Operation | None:
    """The op that makes `value`, provided that it is of one of the kinds, if any are given."""
    return value.op if isinstance(value, OpResult) and (not kinds or is_a(value.op, *kinds)) else None


def through(value: SSAValue, *kinds: str) -> SSAValue:
    """What a chain of ops of these kinds, such as casts, was first applied to."""
    while op := definer(value, *kinds):
        value = op.operands[0]
    return value


def constant(value: Mixed) -> int | float | None:
    """The value of a scalar constant."""
    if isinstance(value, int):
        return value
    if (op := definer(value, "arith.constant")) and isinstance(held := op.properties["value"], IntegerAttr | FloatAttr):
        return held.value.data
    return None


def constant_int(value: Mixed) -> int | None:
    return number if isinstance(number := constant(value), int) else None


def body(op: Operation, region: int = 0) -> Block:
    return op.regions[region].block


def terminator(op: Operation, region: int = 0) -> Operation:
    last = body(op, region).last_op
    assert last is not None
    return last


def users(value: SSAValue) -> list[Operation]:
    return [use.operation for use in value.uses]


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around `op`, innermost first."""
    while (parent := op.parent_op()) is not None:
        yield parent
        op = parent


def defined_in(value: SSAValue, op: Operation) -> bool:
    """Whether `value` comes from within one of the op's regions."""
    return value.owner is not op and op.is_ancestor(value.owner)


def children(op: Operation) -> list[Operation]:
    """The ops directly in its regions."""
    blocks = [block for region in op.regions for block in region.blocks]
    return [child for block in blocks for child in block.ops]


def operand_position(expr: AffineDimExpr | AffineSymExpr, dims: int) -> int:
    """Of a dimension or a symbol, among the operands of a map that has so many dimensions."""
    return dims + expr.position if isinstance(expr, AffineSymExpr) else expr.position


def walk(root: Operation, *kinds: str) -> list[Operation]:
    """The ops of these kinds in `root` and itself, in textual order, as a list that survives rewriting."""
    found: list[Operation] = []
    pending = [root]
    while pending:
        op = pending.pop()
        if not kinds or not RECORDS[op.name].kind_set.isdisjoint(kinds):
            found.append(op)
        for region in reversed(op.regions):
            for block in reversed(region.blocks):
                pending.extend(reversed(block.ops))
    return found


def functions(root: Operation) -> list[Operation]:
    """The functions that have a body."""
    return [op for op in walk(root, "func.func") if op.regions[0].first_block]


def symbols(module: Operation, *names: str) -> dict[str, Operation]:
    return {word(op, "sym_name"): op for op in body(module).ops if op.name in names}


def signature(function: Operation) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
    type = attribute(function, "function_type", builtin.FunctionType)
    return type.inputs.data, type.outputs.data
