"""Adds a cf.assert wherever an op's sizes or indices cannot be proved right, so that native code fails cleanly.

    matmul(A, B, C)    =>    assert A.shape[1] == B.shape[0], ...
                             matmul(A, B, C)

It runs before any schedule: one check of the whole op then covers all of its tiles.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineExpr
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.record import Aliasing, Bounds, Trait
from gemmc.dialects.core.structured import Structured, plain_dims
from gemmc.dialects.core.views import Layout, Slice, Transfer
from gemmc.dialects.vector.syntax import kind_attribute
from gemmc.limits import MAX_SIZE
from gemmc.passes.analysis.bounds import Range, at_most, equal
from gemmc.passes.analysis.boxes import is_masked, mask_limits, promised_ends
from gemmc.passes.analysis.effects import root, symbol
from gemmc.passes.analysis.index import OPERATORS, Index, Number, product_of
from gemmc.passes.analysis.loops import extent
from gemmc.passes.analysis.overlap import may_overlap
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.lowering.expand import expand
from gemmc.passes.lowering.liveness import guard_liveness
from gemmc.passes.lowering.lower_affine import lower_affine
from gemmc.passes.lowering.lower_vector import lower_vector
from gemmc.passes.lowering.wrapping import mark_wrapping
from gemmc.passes.transforms.basic_ops import listed_size


def guard(scope: Operation, but: Collection[Operation] = ()) -> None:
    mark_wrapping(scope)
    guard_liveness(scope)
    for op in ir.walk(scope):
        if op in but:
            continue
        _writable(op)
        bounds = ir.record(op).bounds
        if bounds in _RULES:
            _RULES[bounds](_Checks(op), op)
        elif bounds in (None, Bounds.WHEN_LOWERED) and any(map(ir.is_array, op.operands)):
            problem = f"cannot run {ir.written_name(op)}, as it may leave its arrays"
            raise ir.error(op, f"{problem}; rewrite it with the ops in docs/ir.md")


def gathers(scope: Operation) -> set[Operation]:
    """The reads of single elements in the bodies of structured ops. A check there would keep those from being tiled."""
    inner = (access for op in ir.walk(scope, Trait.STRUCTURED) for access in ir.walk(op, Bounds.ELEMENT))
    return {access for access in inner if ir.is_array(access.operands[0])}


def guard_elements(scope: Operation) -> None:
    """Check each access to a single element, wherever a schedule has moved it."""
    mark_wrapping(scope)
    for op in ir.walk(scope, Bounds.ELEMENT):
        _element(_Checks(op), op)


class _Checks:
    def __init__(self, op: Operation) -> None:
        self.op, self.b = op, Build.ahead_of(op)

    def require(
        self, predicate: str, left: Number, right: Number, problem: str, unless_empty: Sequence[Number]
    ) -> None:
        """The condition need not hold if one of `unless_empty` is 0."""
        b = self.b
        holds = b.compare(predicate, b.ssa(left), b.ssa(right))
        for size in (size for size in unless_empty if not at_most(1, size)):
            holds = b.arith("arith.ori", holds, b.compare("sle", b.ssa(size), b.constant(0)))
        b.op("cf.assert", holds, msg=f"{self.op.name} {problem}")

    def same(self, left: Number, right: Number, problem: str) -> None:
        if not equal(left, right):
            self.require("eq", left, right, problem, ())

    def at_most(self, small: Number, large: Number, problem: str, unless_empty: Sequence[Number] = ()) -> None:
        if not at_most(small, large):
            self.require("sle", small, large, problem, unless_empty)

    def inside(self, index: Number, array: SSAValue, dim: int, unless_empty: Sequence[Number] = ()) -> None:
        size = Index.size(array, dim)
        if not (at_most(0, index) and at_most(index, size - 1)):
            self.require("ult", index, size, f"is out of bounds in dimension {dim} of {array.type}", unless_empty)

    def same_shape(self, first: SSAValue, sizes: Sequence[Number]) -> None:
        for dim, size in enumerate(sizes):
            self.same(Index.size(first, dim), size, f"has mismatched shapes: dimension {dim} differs")

    def stated_shape(self, result: SSAValue, sizes: Sequence[Number]) -> None:
        for size, static in zip(sizes, ir.shape(result), strict=True):
            if static != ir.DYNAMIC:
                self.same(size, static, f"does not give the shape of {result.type}")

    def factors(self, sizes: Sequence[Number], total: Number, problem: str) -> None:
        """No size may exceed the total, so that a product which overflows does not pass for it."""
        for size in sizes:
            self.at_most(0, size, "is given a negative size")
            if Index.of(size).static is None:
                self.at_most(size, total, problem, sizes)
        self.same(product_of(sizes), total, problem)

    def steps(self, size: Number, stride: Number, length: Index, problem: str, unless_empty: Sequence[Number]) -> None:
        """Bound both the number of steps and their length, so that their product cannot overflow."""
        step = Index.leaf(stride)
        self.at_most(size, length, problem, [*unless_empty, self.b.maximum(step, -step)])
        for signed in (step, -step):
            self.at_most(signed, length, problem, [*unless_empty, Index.leaf(size) - 1])


def _writable(op: Operation) -> None:
    for memref, writes in ir.record(op).effects(op):
        source = ir.definer(root(memref), "memref.get_global") if memref and writes else None
        if memref and source and ir.has(symbol(source, "name"), "constant"):
            problem = f"writes to the constant @{ir.word(source, 'name')}; write to a copy"
            _Checks(op).at_most(1, 0, problem, Index.sizes(memref))


def _structured(check: _Checks, op: Operation) -> None:
    view = Structured.of(op)
    for loop, name in enumerate(view.loop_names):
        (first, first_dim), *others = view.sources(loop)
        for number, dim in others:
            sizes = Index.size(view.operands[first], first_dim), Index.size(view.operands[number], dim)
            where = f"operand {first} (dimension {first_dim}) and operand {number} (dimension {dim})"
            check.same(*sizes, f"has mismatched shapes: {name} differs between {where}; make them equal")
    counts = [extent(view, loop) for loop in view.loops]
    for operand, map in zip(view.operands, view.maps, strict=True):
        for dim in (dim for dim, loop in enumerate(plain_dims(map)) if loop is None):
            for index in _extremes(check, map.results[dim], counts):
                check.inside(index, operand, dim, counts)


def _extremes(check: _Checks, expr: AffineExpr, counts: Sequence[Index]) -> list[Index]:
    """The least and the greatest value of an index over the loops, or bounds on them."""
    if not isinstance(expr, AffineBinaryOpExpr):
        return [Index.affine(expr, corner) for corner in ([Index(0)] * len(counts), [n - 1 for n in counts])]
    (low, high), (right_low, right_high) = _extremes(check, expr.lhs, counts), _extremes(check, expr.rhs, counts)
    if expr.kind == Kind.Add:
        return [low + right_low, high + right_high]
    if expr.kind == Kind.Mod:
        return [Index(0), Index.leaf(check.b.minimum(high, right_low - 1)) if at_most(0, low) else right_low - 1]
    if expr.kind == Kind.Mul and (factor := abs(right_low.static or 0)) > 1:
        for end in (high, -low):
            check.at_most(end, MAX_SIZE // factor, "is out of bounds: an index overflows", counts)
    ends = [OPERATORS[expr.kind](end, right_low) for end in (low, high)]
    return ends if at_most(0, right_low) else ends[::-1]


def _slice(check: _Checks, op: Operation) -> None:
    view = Slice.of(op)
    for dim, (offset, size, stride) in enumerate(zip(view.offsets, view.sizes, view.strides, strict=True)):
        check.at_most(0, size, f"has a negative size in dimension {dim}")
        length, unit = Index.size(view.whole, dim), equal(stride, 1)
        if unit and at_most(0, offset) and at_most(size, length - offset):
            continue
        if not unit:
            check.steps(size, stride, length, f"is out of bounds in dimension {dim} of {view.whole.type}", ())
        check.inside(offset, view.whole, dim, [size])
        check.inside((Index.leaf(size) - 1) * stride + offset, view.whole, dim, [size])
        if ir.is_a(op, Trait.INSERTS_SLICE) and not at_most(1, stride):
            problem = "has a stride of 0, so it would write an element twice"
            check.require("ne", stride, 0, problem, [Index.leaf(size) - 1])
    if ir.is_a(op, Trait.INSERTS_SLICE):
        check.same_shape(view.part, [view.sizes[dim] for dim in view.kept])


def _reinterpret(check: _Checks, op: Operation) -> None:
    """The new view must lie between the first and the last element of the memref that its source is a view of."""
    view, b = Slice.of(op), check.b
    base = view.whole
    while (older := ir.definer(base, Aliasing.VIEW)) and older.name != "memref.view":
        base = older.operands[0]
    if ir.is_unranked(base):
        raise ir.error(op, f"cannot tell where the memory of {base.type} ends; give it a rank")
    problem = f"is out of bounds of {base.type}"
    start, end = _storage(b, base)
    for size, stride in zip(view.sizes, view.strides, strict=True):
        check.at_most(0, size, "is given a negative size")
        check.steps(size, stride, end - start, problem, view.sizes)
    first, last = _reach(b, view.offsets[0], view.sizes, view.strides)
    for position in dict.fromkeys((Index.leaf(view.offsets[0]), first, last)):
        check.at_most(start, position, problem, view.sizes)
        check.at_most(position, end - 1, problem, view.sizes)


def _storage(b: Build, memref: SSAValue) -> tuple[Index, Index]:
    """The position of a memref's lowest element, and the one after its highest."""
    if views.has_identity_layout(memref):
        return Index(0), product_of(Index.sizes(memref))
    rank = ir.rank(memref)
    types = [views.memref_type((), memref), *[ir.INDEX] * (1 + 2 * rank)]
    _, offset, *numbers = b.op("memref.extract_strided_metadata", memref, results=types).results
    first, last = _reach(b, offset, numbers[:rank], numbers[rank:])
    return first, first + (last + 1 - first) * b.minimum(1, *numbers[:rank])


def _reach(b: Build, offset: Number, sizes: Sequence[Number], strides: Sequence[Number]) -> tuple[Index, Index]:
    """The lowest and the highest position in a strided box that is not empty."""
    first = last = Index.leaf(offset)
    for size, stride in zip(sizes, strides, strict=True):
        distance = (Index.leaf(size) - 1) * stride
        first, last = first + b.minimum(0, distance), last + b.maximum(0, distance)
    return first, last


def _element(check: _Checks, op: Operation) -> None:
    array, *indices = views.element_address(op)
    for dim, index in enumerate(indices):
        check.inside(index, array, dim)


def _transfer(check: _Checks, op: Operation) -> None:
    view = Transfer.of(op)
    limits = mask_limits(view)
    if limits is None or is_masked(op):
        _masked_lanes(check, view)
        return
    active = list(limits.values())
    lengths = {view.dims[axis]: check.b.minimum(limit, ir.shape(view.vector)[axis]) for axis, limit in limits.items()}
    for dim, index in enumerate(view.indices):
        check.at_most(0, index, f"has a negative index in dimension {dim}", active)
    for dim, end in promised_ends(view):
        end = Index.leaf(view.indices[dim]) + lengths[dim] if dim in lengths else end
        check.inside(end - 1, view.array, dim, active)


def _masked_lanes(check: _Checks, view: Transfer) -> None:
    """Under a mask that need not be a box, only the lanes that it lets through have to be inside."""
    b, parent = check.b, view.op.parent_op()
    masks = [*([view.mask] if view.mask else []), *(parent.operands[:1] if parent and is_masked(view.op) else [])]
    axes = {view.dims[axis]: axis for axis in view.mask_axes}
    shape = ir.shape(masks[0])

    def before(dim: int, position: Number) -> SSAValue:
        """The lanes that come before a position of the array."""
        ends = [Index.leaf(position) - view.indices[dim] if at == dim else n for at, n in zip(axes, shape, strict=True)]
        return b.value("vector.create_mask", masks[0].type, [b.ssa(end) for end in ends])

    def both(first: SSAValue, second: SSAValue) -> SSAValue:
        return b.arith("arith.andi", first, second)

    def some(lanes: SSAValue) -> SSAValue:
        """1 if any is set, and otherwise 0."""
        flat = b.reshape("shape_cast", lanes, [prod(shape)])
        return b.value("arith.index_castui", ir.INDEX, b.value("vector.reduction", i1, flat, kind=kind_attribute("or")))

    inside = {dim: before(dim, Index.size(view.array, dim)) for dim in axes if dim is not None}
    active = reduce(both, [*masks, *(lanes for dim, lanes in inside.items() if not view.in_bounds[axes[dim]])])
    for dim, index in enumerate(view.indices):
        if dim in inside:
            beyond = b.arith("arith.xori", active, both(active, inside[dim]))
            outside = b.arith("arith.ori", beyond, both(active, before(dim, 0)))
            check.same(some(outside), 0, f"is out of bounds in dimension {dim} of {view.array.type}")
        else:
            check.inside(index, view.array, dim, [some(active)])


def _cast(check: _Checks, op: Operation) -> None:
    if ir.is_array(op.operands[0]) and ir.is_array(op.results[0]):
        check.stated_shape(op.results[0], Index.sizes(op.operands[0]))


def _copy(check: _Checks, op: Operation) -> None:
    source, target = op.operands
    if ir.is_array(source) and ir.is_array(target):
        check.same_shape(source, Index.sizes(target))
        if op.name == "memref.copy" and source is not target and may_overlap(source, target):
            _copy_through_buffer(check.b, op)


def _copy_through_buffer(b: Build, op: Operation) -> None:
    """The target gets what the source held before the copy began."""
    source = op.operands[0]
    sizes = [b.ssa(Index.size(source, dim)) for dim, size in enumerate(ir.shape(source)) if size == ir.DYNAMIC]
    op.operands[0] = buffer = b.value("memref.alloc", views.memref_type(ir.shape(source), source), sizes, ())
    b.op("memref.copy", source, buffer)
    Build.after(op).op("memref.dealloc", buffer)


def _elementwise(check: _Checks, op: Operation) -> None:
    tensors = list(filter(ir.is_tensor, op.operands))
    for other in tensors[1:]:
        check.same_shape(other, Index.sizes(tensors[0]))


def _sizes(check: _Checks, op: Operation) -> None:
    for size in op.operands[1:] if op.name == "tensor.splat" else op.operands:
        if size.type == ir.INDEX:
            check.at_most(0, size, "is given a negative size")


def _pad(check: _Checks, op: Operation) -> None:
    low, high = views.padding_widths(op)
    for width in (*low, *high):
        if not (at_most(0, width) and at_most(width, MAX_SIZE)):
            check.require("ule", width, MAX_SIZE, "is given a negative or huge width", ())
    sizes = zip(Index.sizes(op.operands[0]), low, high, strict=True)
    check.stated_shape(op.results[0], [size + below + above for size, below, above in sizes])


def _concat(check: _Checks, op: Operation) -> None:
    dim, sizes = ir.integer(op, "dim"), Index.sizes(op.operands[0])
    for part in op.operands:
        check.same_shape(part, [*sizes[:dim], Index.size(part, dim), *sizes[dim + 1 :]])
    sizes[dim] = sum((Index.size(part, dim) for part in op.operands), Index(0))
    check.stated_shape(op.results[0], sizes)


def _expand(check: _Checks, op: Operation) -> None:
    sizes = ir.merge(ir.ints(op, "static_output_shape"), op.operands[1:])
    for dim, group in enumerate(views.reassociation(op)):
        problem = f"has sizes whose product is not that of dimension {dim} of {op.operands[0].type}"
        check.factors([sizes[part] for part in group], Index.size(op.operands[0], dim), problem)
    check.stated_shape(op.results[0], sizes)


def _reshape(check: _Checks, op: Operation) -> None:
    source, result = op.operands[0], op.results[0]
    if ir.is_array(source) and ir.is_array(result):
        sizes = [listed_size(check.b, op, dim) for dim in range(ir.rank(result))]
        check.factors(sizes, product_of(Index.sizes(source)), "has sizes whose product is not the number of elements")
        check.stated_shape(result, sizes)


def _relayout(check: _Checks, op: Operation) -> None:
    layout = Layout.of(op)
    sizes = Index.sizes(layout.plain)
    for dim, tile in zip(layout.dims, layout.tiles, strict=True):
        check.at_most(1, tile, "needs positive tile sizes")
        if op.name == "linalg.pack" and not layout.padding:
            check.same(sizes[dim] % tile, 0, f"needs a padding_value, as its tile does not divide dimension {dim}")
        sizes[dim] = sizes[dim].ceildiv(tile)
    check.same_shape(layout.packed, [*(sizes[dim] for dim in layout.order), *layout.tiles])


def _loop(check: _Checks, op: Operation) -> None:
    for counter in Range.all(op):
        if counter.variable.type == ir.INDEX:
            check.at_most(1, counter.step, "needs a positive step")


_RULES: dict[Bounds | None, Callable[[_Checks, Operation], None]] = {
    Bounds.SIZES: _sizes,
    Bounds.STEPS: _loop,
    Bounds.ELEMENT: _element,
    Bounds.SLICE: _slice,
    Bounds.TRANSFER: _transfer,
    Bounds.ITERATION_SPACE: _structured,
    Bounds.SAME_SHAPES: _elementwise,
    Bounds.COPY: _copy,
    Bounds.STATED_SHAPE: _cast,
    Bounds.EXPANSION: _expand,
    Bounds.RESHAPE: _reshape,
    Bounds.REINTERPRETATION: _reinterpret,
    Bounds.PADDING: _pad,
    Bounds.CONCATENATION: _concat,
    Bounds.PACKING: _relayout,
}


@dataclass(frozen=True)
class GuardPass(Pass):
    """Assert at run time each size and index that cannot be proved right."""

    name = "gemmc-guard"

    def run(self, root: Operation) -> None:
        if ir.walk(root, Bounds.WHEN_LOWERED):
            lower_affine(root, [Trait.AFFINE_STATEMENT])
            lower_vector(root)
            expand(root)
        guard(root)
