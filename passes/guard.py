"""Adds a cf.assert wherever an op's sizes or indices cannot be proved right, so that native code fails cleanly.

    matmul(A, B, C)    =>    assert A.shape[1] == B.shape[0], ...
                             matmul(A, B, C)

It runs before any schedule: one check of the whole op then covers all of its tiles.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineExpr
from xdsl.ir.affine import AffineBinaryOpKind as Kind

from gemmc.dialects import ir, structured, views
from gemmc.dialects.structured import Structured, plain_dims
from gemmc.dialects.views import Layout, Slice, Transfer
from gemmc.passes.analysis.bounds import Range, at_most, equal
from gemmc.passes.analysis.boxes import is_masked, mask_limits, promised_ends
from gemmc.passes.analysis.effects import ALLOCATIONS
from gemmc.passes.analysis.flow import MATERIALIZE
from gemmc.passes.analysis.index import OPERATORS, Index, Number
from gemmc.passes.build import Build
from gemmc.passes.cut import extent


def guard(root: Operation) -> None:
    for op in ir.walk(root):
        if rule := _RULES.get(op.name):
            rule(_Checks(op), op)
        elif op.name.startswith(("arith.", "math.")) and any(map(ir.is_tensor, op.operands)):
            _elementwise(_Checks(op), op)


class _Checks:
    def __init__(self, op: Operation) -> None:
        parent = op.parent_op()
        self.op = op
        self.b = Build.before(parent if parent and parent.name in ("vector.mask", "scf.forall.in_parallel") else op)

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
        for dim, expr in (pair for pair in enumerate(map.results) if plain_dims(map)[pair[0]] is None):
            for index in _extremes(expr, counts):
                check.inside(index, operand, dim, counts)


def _extremes(expr: AffineExpr, counts: Sequence[Index]) -> list[Index]:
    """The least and the greatest value of an index over the loops, or bounds on them."""
    if not isinstance(expr, AffineBinaryOpExpr):
        return [Index.affine(expr, corner) for corner in ([Index(0)] * len(counts), [n - 1 for n in counts])]
    (low, high), (right_low, right_high) = _extremes(expr.lhs, counts), _extremes(expr.rhs, counts)
    if expr.kind == Kind.Add:
        return [low + right_low, high + right_high]
    if expr.kind == Kind.Mod:
        unwrapped = at_most(0, low) and at_most(high + 1, right_low)
        return [low, high] if unwrapped else [Index(0), right_low - 1]
    ends = [OPERATORS[expr.kind](end, right_low) for end in (low, high)]
    return ends if at_most(0, right_low) else ends[::-1]


def _slice(check: _Checks, op: Operation) -> None:
    view = Slice.of(op)
    for dim, (offset, size, stride) in enumerate(zip(view.offsets, view.sizes, view.strides, strict=True)):
        check.at_most(0, size, f"has a negative size in dimension {dim}")
        if not (equal(stride, 1) and at_most(0, offset) and at_most(size, Index.size(view.whole, dim) - offset)):
            check.inside(offset, view.whole, dim, [size])
            check.inside((Index.leaf(size) - 1) * stride + offset, view.whole, dim, [size])
    if op.name in views.INSERTS:
        check.same_shape(view.part, [view.sizes[dim] for dim in view.kept])


def _element(check: _Checks, op: Operation) -> None:
    array, *indices = op.operands[op.name in ("tensor.insert", "memref.store") :]
    for dim, index in enumerate(indices):
        check.inside(index, array, dim)


def _transfer(check: _Checks, op: Operation) -> None:
    view = Transfer.of(op)
    limits = mask_limits(view)
    if limits is None or is_masked(op):
        return  # The emitter checks each lane that such a mask lets through.
    active = list(limits.values())
    lengths = {view.dims[axis]: check.b.minimum(limit, ir.shape(view.vector)[axis]) for axis, limit in limits.items()}
    for dim, index in enumerate(view.indices):
        check.at_most(0, index, f"has a negative index in dimension {dim}", active)
    for dim, end in promised_ends(view):
        end = Index.leaf(view.indices[dim]) + lengths[dim] if dim in lengths else end
        check.inside(end - 1, view.array, dim, active)


def _same_shape(check: _Checks, op: Operation) -> None:
    first, second = (*op.operands, *op.results)[:2]
    if op.name.endswith(".cast"):
        if ir.is_array(first) and ir.is_array(second):
            sizes = zip(ir.shape(second), Index.sizes(first), strict=True)
            check.same_shape(first, [actual if size == ir.DYNAMIC else size for size, actual in sizes])
    elif ir.is_array(first) and ir.is_array(second):
        check.same_shape(first, Index.sizes(second))


def _elementwise(check: _Checks, op: Operation) -> None:
    first, *others = filter(ir.is_tensor, op.operands)
    for other in others:
        check.same_shape(other, Index.sizes(first))


def _sizes(check: _Checks, op: Operation) -> None:
    for size in op.operands[op.name in ("tensor.splat", "tensor.pad") :]:
        if size.type == ir.INDEX:
            check.at_most(0, size, "is given a negative size")
    if op.name == "tensor.pad":
        low, high = views.padding_widths(op)
        for dim, size in enumerate(Index.sizes(op.results[0])):
            check.same(Index.size(op.operands[0], dim) + low[dim] + high[dim], size, "does not give its result's size")


def _concat(check: _Checks, op: Operation) -> None:
    dim, sizes = ir.integer(op, "dim"), Index.sizes(op.operands[0])
    for part in op.operands:
        check.same_shape(part, [*sizes[:dim], Index.size(part, dim), *sizes[dim + 1 :]])
    sizes[dim] = sum((Index.size(part, dim) for part in op.operands), Index(0))
    for size, static in zip(sizes, ir.shape(op.results[0]), strict=True):
        check.same(size, size if static == ir.DYNAMIC else static, "does not give its result's size")


def _expand(check: _Checks, op: Operation) -> None:
    sizes = Index.sizes(op.results[0])
    for size in sizes:
        check.at_most(0, size, "is given a negative size")
    groups = views.reassociation(op)
    check.same_shape(op.operands[0], [prod((sizes[dim] for dim in group), start=Index(1)) for group in groups])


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


_RULES: dict[str, Callable[[_Checks, Operation], None]] = {
    **dict.fromkeys(structured.NAMES, _structured),
    **dict.fromkeys((*views.EXTRACTS, *views.INSERTS), _slice),
    **dict.fromkeys(("tensor.extract", "tensor.insert", "memref.load", "memref.store"), _element),
    **dict.fromkeys(views.TRANSFERS, _transfer),
    **dict.fromkeys(("tensor.cast", "memref.cast", "memref.copy", MATERIALIZE), _same_shape),
    **dict.fromkeys(("tensor.empty", "tensor.splat", "tensor.pad", "bufferization.alloc_tensor", *ALLOCATIONS), _sizes),
    **dict.fromkeys(("tensor.expand_shape", "memref.expand_shape"), _expand),
    **dict.fromkeys(("linalg.pack", "linalg.unpack"), _relayout),
    **dict.fromkeys(views.LOOPS, _loop),
    "tensor.concat": _concat,
}
