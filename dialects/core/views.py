"""Read-only views that give ops of one family, on tensors or on memrefs, the same shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, IntegerAttr, MemRefType, NoneAttr, StridedLayoutAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
)

from gemmc.dialects.core import ir
from gemmc.dialects.core.ir import DYNAMIC, Mixed
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import plain_dims
from gemmc.errors import Error

SLICE_LISTS = ("static_offsets", "static_sizes", "static_strides")


@dataclass(frozen=True)
class Slice:
    """`part` is the box of `whole` at these offsets, sizes and strides, perhaps less some unit dimensions."""

    whole: SSAValue
    part: SSAValue
    offsets: Sequence[Mixed]
    sizes: Sequence[Mixed]
    strides: Sequence[Mixed]

    @staticmethod
    def of(op: Operation) -> Slice:
        if ir.is_a(op, Trait.INSERTS_SLICE):
            part, whole = op.operands[:2]
        else:
            part, whole = op.results[0], op.operands[0]
        groups = zip(SLICE_LISTS, ir.segments(op)[-3:], strict=True)
        return Slice(whole, part, *(ir.merge(ir.ints(op, name), group) for name, group in groups))

    def kept_dims(self) -> list[int] | None:
        """The dimensions of the box that `part` has, or None if its type does not fit the box."""
        sizes, wanted = ir.static_part(self.sizes), ir.shape(self.part)
        strides: Sequence[tuple[int, int]] = ()
        if ir.is_memref(self.part):  # Of several unit dimensions, the strides tell which are left.
            strides = list(enumerate(map(times, layout(self.whole)[0], ir.static_part(self.strides))))
        for by_stride in (True, False) if strides else (False,):
            kept: list[int] = []
            for dim, size in enumerate(sizes):
                fits = len(kept) < len(wanted) and size == wanted[len(kept)]
                if fits and (not by_stride or strides[dim][1] == layout(self.part)[0][len(kept)]):
                    kept.append(dim)
                elif size != 1:
                    break
            else:
                if len(kept) == len(wanted):
                    return kept
        return None

    @property
    def kept(self) -> list[int]:
        kept = self.kept_dims() if len(self.sizes) != ir.rank(self.part) else list(range(len(self.sizes)))
        assert kept is not None
        return kept


def times(first: int, second: int) -> int:
    return 0 if 0 in (first, second) else DYNAMIC if DYNAMIC in (first, second) else first * second


def row_major(sizes: Sequence[int]) -> list[int]:
    return [DYNAMIC if DYNAMIC in sizes[dim + 1 :] else prod(sizes[dim + 1 :]) for dim in range(len(sizes))]


def has_identity_layout(typed: ir.Typed) -> bool:
    type = ir.type_of(typed)
    return not isinstance(type, MemRefType) or isinstance(type.layout, NoneAttr)


def layout(typed: ir.Typed) -> tuple[list[int], int]:
    """A memref's strides and offset in elements, DYNAMIC where unknown."""
    type = ir.type_of(typed)
    if not isinstance(type, MemRefType) or has_identity_layout(type):
        return row_major([size or DYNAMIC for size in ir.shape(type)]), 0  # Upstream knows no stride of 0 here.
    if not isinstance(type.layout, StridedLayoutAttr):
        raise Error(f"the layout of {type} is not supported; write it as strided<[...]>")
    *strides, offset = (DYNAMIC if n is None else n for n in (*type.layout.get_strides(), type.layout.get_offset()))
    return strides, offset


def with_strides(type: Attribute) -> Attribute:
    """A memref whose layout is a linear affine map, with that spelled as strides. Any other type stays as it is."""
    if not (isinstance(type, MemRefType) and isinstance(type.layout, AffineMapAttr)):
        return type
    map = type.layout.data
    if map.num_dims == ir.rank(type) and map.results == AffineMap.identity(map.num_dims).results:
        return memref_type(ir.shape(type), type)
    terms = _linear_terms(map.results[0]) if len(map.results) == 1 and map.num_dims == ir.rank(type) else None
    if terms is None:
        return type
    return memref_type(ir.shape(type), type, [terms.get(dim, 0) for dim in range(map.num_dims)], terms.get(None, 0))


def _linear_terms(expr: AffineExpr) -> dict[int | None, int] | None:
    """The factor of each dimension, and under None the offset. What depends on a symbol is DYNAMIC."""
    if isinstance(expr, AffineDimExpr):
        return {expr.position: 1}
    if not isinstance(expr, AffineBinaryOpExpr):
        return {None: expr.value if isinstance(expr, AffineConstantExpr) else DYNAMIC}
    left, right = _linear_terms(expr.lhs), _linear_terms(expr.rhs)
    if left is None or right is None:
        return None
    if expr.kind == AffineBinaryOpKind.Add:
        pairs = {dim: (left.get(dim, 0), right.get(dim, 0)) for dim in left | right}
        return {dim: DYNAMIC if DYNAMIC in pair else sum(pair) for dim, pair in pairs.items()}
    if expr.kind == AffineBinaryOpKind.Mul and right.keys() == {None}:
        return {dim: times(factor, right[None]) for dim, factor in left.items()}
    return None


def memref_type(
    sizes: Sequence[int], like: ir.Typed, strides: Sequence[int] | None = None, offset: int = 0
) -> Attribute:
    """A memref type with the element and the memory space of `like`."""
    type = ir.type_of(like)
    space = type.memory_space if isinstance(type, MemRefType) else NoneAttr()
    if strides is None:
        return MemRefType(ir.element(like), sizes, memory_space=space)
    *known, start = (None if number == DYNAMIC else number for number in (*strides, offset))
    return MemRefType(ir.element(like), sizes, StridedLayoutAttr(known, start), space)


def slice_type(
    whole: ir.Typed, offsets: Sequence[Mixed], sizes: Sequence[Mixed], strides: Sequence[Mixed], kept: Sequence[int]
) -> Attribute:
    shape = ir.static_part(sizes[dim] for dim in kept)
    if ir.is_tensor(whole):
        return ir.tensor_type(shape, whole)
    pitches, start = layout(whole)
    static = ir.static_part(offsets)
    terms = [start, *map(times, static, pitches)]
    steps = list(map(times, pitches, ir.static_part(strides)))
    return memref_type(shape, whole, [steps[dim] for dim in kept], DYNAMIC if DYNAMIC in terms else sum(terms))


@dataclass(frozen=True)
class Loop:
    """A scf.for, or a scf.forall with any number of induction variables."""

    op: Operation
    lowers: Sequence[Mixed]
    uppers: Sequence[Mixed]
    steps: Sequence[Mixed]
    inits: Sequence[SSAValue]

    @staticmethod
    def of(op: Operation) -> Loop:
        if op.name == "scf.for":
            return Loop(op, op.operands[:1], op.operands[1:2], op.operands[2:3], op.operands[3:])
        *groups, inits = ir.segments(op)
        names = ("staticLowerBound", "staticUpperBound", "staticStep")
        lowers, uppers, steps = (ir.merge(ir.ints(op, name), group) for name, group in zip(names, groups, strict=True))
        return Loop(op, lowers, uppers, steps, inits)

    @property
    def variables(self) -> Sequence[SSAValue]:
        return ir.body(self.op).args[: len(self.steps)]

    @property
    def carried(self) -> Sequence[SSAValue]:
        return ir.body(self.op).args[len(self.steps) :]

    def init_position(self, number: int) -> int:
        """Where init `number` stands among the op's operands."""
        return len(self.op.operands) - len(self.inits) + number


@dataclass(frozen=True)
class Transfer:
    """A vector.transfer_read or transfer_write."""

    op: Operation
    vector: SSAValue
    array: SSAValue
    indices: Sequence[SSAValue]
    padding: SSAValue | None
    mask: SSAValue | None
    map: AffineMap
    in_bounds: tuple[bool, ...]

    @staticmethod
    def of(op: Operation) -> Transfer:
        padding: SSAValue | None = None
        if op.name == "vector.transfer_read":
            (array,), indices, (padding,), masks = ir.segments(op)
            vector: SSAValue = op.results[0]
        else:
            (vector,), (array,), indices, masks = ir.segments(op)
        map, in_bounds = ir.affine_map(op, "permutation_map"), tuple(bool(n) for n in ir.ints(op, "in_bounds"))
        return Transfer(op, vector, array, indices, padding, masks[0] if masks else None, map, in_bounds)

    @property
    def dims(self) -> tuple[int | None, ...]:
        """For each dimension of the vector, the array's dimension that it runs along; None if it is broadcast."""
        return plain_dims(self.map)

    @property
    def mask_axes(self) -> list[int]:
        """The vector's dimensions in the order in which a mask lists them, which is the array's."""
        return [axis for _, axis in sorted((dim, axis) for axis, dim in enumerate(self.dims) if dim is not None)]


@dataclass(frozen=True)
class Layout:
    """How a linalg.pack or unpack relates a plain tensor to its blocked form."""

    plain: SSAValue
    packed: SSAValue
    dims: tuple[int, ...]
    tiles: Sequence[Mixed]
    order: tuple[int, ...]
    padding: SSAValue | None

    @staticmethod
    def of(op: Operation) -> Layout:
        if op.name == "linalg.pack":
            (plain,), (packed,), paddings, tiles = ir.segments(op)
        else:
            (packed, plain, *tiles), paddings = op.operands, ()
        order = ir.ints(op, "outer_dims_perm") or tuple(range(ir.rank(plain)))
        sizes = ir.merge(ir.ints(op, "static_inner_tiles"), tiles)
        return Layout(plain, packed, ir.ints(op, "inner_dims_pos"), sizes, order, paddings[0] if paddings else None)

    @property
    def strips(self) -> list[list[int]]:
        """For each plain dimension, the packed dimensions that it is split into."""
        rank = len(self.order)
        inner = {dim: [rank + at] for at, dim in enumerate(self.dims)}
        return [[self.order.index(dim), *inner.get(dim, ())] for dim in range(rank)]

    @property
    def split_order(self) -> list[int]:
        """The packed dimensions in the order in which they lie in the plain tensor."""
        return [dim for strip in self.strips for dim in strip]


def padding_widths(pad: Operation) -> tuple[list[Mixed], list[Mixed]]:
    """What a tensor.pad adds below and above in each dimension."""
    _, low, high = ir.segments(pad)
    return ir.merge(ir.ints(pad, "static_low"), low), ir.merge(ir.ints(pad, "static_high"), high)


def reassociation(op: Operation) -> list[list[int]]:
    """The dimensions that an expand_shape splits each dimension into, or that a collapse_shape merges."""
    groups = [group for group in ir.array(op, "reassociation") if isinstance(group, ArrayAttr)]
    return [[dim.value.data for dim in group if isinstance(dim, IntegerAttr)] for group in groups]


def element_address(op: Operation) -> Sequence[SSAValue]:
    """The array and the indices of an op that reads or writes one element. One that writes takes the value first."""
    return op.operands if ir.is_array(op.operands[0]) else op.operands[1:]
