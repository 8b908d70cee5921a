"""Rewrites the rarer tensor ops into the few that bufferization knows: empty, slices, reshapes and structured ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from math import prod

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Block, Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.builder import array_of
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import projection
from gemmc.dialects.core.table import RuleTable
from gemmc.dialects.core.views import Layout
from gemmc.passes.analysis.flow import MATERIALIZE, pass_on_zeroing
from gemmc.passes.analysis.index import Index, Number, product_of
from gemmc.passes.build import Build
from gemmc.passes.rewriting import copy_body, erase, replace, retype
from gemmc.passes.transforms.softmax import decompose_softmax

DECOMPOSITIONS = RuleTable[Callable[[Build, Operation], SSAValue | Sequence[SSAValue] | None]](
    "cannot bufferize {} on tensors", "write it with linalg, scf and slices"
)
DECOMPOSITIONS.refuse("affine", remedy="run --lower-affine first")
DECOMPOSITIONS.refuse("scf.parallel", remedy="write it as an scf.forall")
_LISTED_SPLAT = 1024
"""A larger constant of one value is filled in at run time."""


def decompose(root: Operation) -> None:
    for op in ir.walk(root):
        decompose_op(op)


def decompose_op(op: Operation) -> None:
    rule = DECOMPOSITIONS.find(op)
    if rule and op.results and ir.is_tensor(result := op.results[0]) and ir.is_array(result):
        b = Build.before(op)
        if made := rule(b, op):
            values = [made] if isinstance(made, SSAValue) else made
            pass_on_zeroing(op, values[0])
            replace(op, [b.cast(value, type) for value, type in zip(values, op.result_types, strict=True)])


def private_copy(b: Build, tensor: SSAValue) -> SSAValue:
    return b.value(MATERIALIZE, tensor.type, tensor, b.empty_like(tensor))


def _filled(b: Build, scalar: SSAValue, sizes: Sequence[Number]) -> SSAValue:
    return b.linalg("linalg.fill", [scalar], [b.empty(sizes, scalar)]).results[0]


@DECOMPOSITIONS.on("arith.constant")
def _constant(b: Build, op: Operation) -> SSAValue | None:
    held, shape = op.properties["value"], ir.shape(op.results[0])
    if prod(shape) <= _LISTED_SPLAT or not isinstance(held, DenseIntOrFPElementsAttr):
        return None
    first = held.data.data[: ir.element_bytes(op.results[0])]
    if held.data.data != first * prod(shape):
        return None
    scalar = next(iter(held.iter_attrs()))
    return _filled(b, b.value("arith.constant", ir.element(op.results[0]), value=scalar), shape)


@DECOMPOSITIONS.on(Trait.ELEMENTWISE)
def _elementwise(b: Build, op: Operation) -> Sequence[SSAValue]:
    if op.name == "arith.select" and not ir.is_tensor(op.operands[0]):
        return b.branch(op.operands[0], lambda _: op.operands[1:2], lambda _: op.operands[2:]).results
    values = (*op.operands, *op.results)
    block = Block(arg_types=map(ir.element, values))
    scalar = b.inside(block).insert(op.clone())
    scalar.set_operands(block.args[: len(op.operands)])
    b.inside(block).op("linalg.yield", [retype(result, ir.element(result)) for result in scalar.results])
    maps = [projection(ir.rank(op.results[0]), range(ir.rank(value))) for value in values]
    return b.generic(op.operands, [b.empty_like(op.operands[-1], result) for result in op.results], maps, block).results


@DECOMPOSITIONS.on("tensor.generate")
def _generate(b: Build, op: Operation) -> SSAValue:
    return _generated(b, op, ir.merge(ir.shape(op.results[0]), op.operands))


def _generated(b: Build, op: Operation, sizes: Sequence[Number]) -> SSAValue:
    """A tensor whose elements the op's body computes from their indices."""
    block, rank = Block(arg_types=[ir.element(op.results[0])]), len(sizes)
    inner = b.inside(block)
    indices = [inner.value("linalg.index", ir.INDEX, dim=dim) for dim in range(rank)]
    inner.op("linalg.yield", copy_body(inner, ir.body(op), indices))
    return b.generic([], [b.empty(sizes, op.results[0])], [projection(rank, range(rank))], block).results[0]


@DECOMPOSITIONS.on("linalg.softmax")
def _softmax(b: Build, op: Operation) -> None:
    decompose_softmax(op)


@DECOMPOSITIONS.on("tensor.bitcast")
def _bitcast(b: Build, op: Operation) -> SSAValue | Sequence[SSAValue] | None:
    cast = b.op("arith.bitcast", op.operands[0], results=op.result_types)
    results = _elementwise(b, cast)
    erase(cast)
    return results


@DECOMPOSITIONS.on("tensor.pad")
def _pad(b: Build, op: Operation) -> SSAValue:
    source, sizes = op.operands[0], Index.sizes(op.results[0])
    (value,) = ir.terminator(op).operands
    background = _generated(b, op, sizes) if ir.defined_in(value, op) else _filled(b, value, sizes)
    return _place(b, source, background, views.padding_widths(op)[0])


def _place(b: Build, part: SSAValue, whole: SSAValue, offsets: Sequence[Number]) -> SSAValue:
    sizes = b.sizes(part)
    part = b.cast(part, ir.tensor_type(ir.static_part(sizes), part))
    return b.insert_slice(part, whole, [b.index(offset) for offset in offsets], sizes)


@DECOMPOSITIONS.on("tensor.concat")
def _concat(b: Build, op: Operation) -> SSAValue:
    dim, sizes = ir.integer(op, "dim"), Index.sizes(op.operands[0])
    sizes[dim] = sum((Index.size(part, dim) for part in op.operands), Index(0))
    whole, offsets = b.empty(sizes, op.results[0]), [Index(0)] * len(sizes)
    for part in op.operands:
        whole = _place(b, part, whole, offsets)
        offsets[dim] += Index.size(part, dim)
    return whole


@DECOMPOSITIONS.on("tensor.from_elements")
def _from_elements(b: Build, op: Operation) -> SSAValue:
    tensor = b.empty_like(op.results[0])
    for scalar, indices in zip(op.operands, product(*map(range, ir.shape(tensor))), strict=True):
        tensor = b.value("tensor.insert", tensor.type, scalar, tensor, [b.constant(index) for index in indices])
    return tensor


@DECOMPOSITIONS.on("tensor.splat")
def _splat(b: Build, op: Operation) -> SSAValue:
    return _filled(b, op.operands[0], ir.merge(ir.shape(op.results[0]), op.operands[1:]))


@DECOMPOSITIONS.on("bufferization.alloc_tensor")
def _alloc_tensor(b: Build, op: Operation) -> SSAValue:
    sizes, copied, _ = ir.segments(op)
    return private_copy(b, copied[0]) if copied else b.value("tensor.empty", op.results[0].type, sizes)


def _strips(layout: Layout) -> list[list[int]]:
    """For each plain dimension, the packed dimensions that it is split into."""
    rank = len(layout.order)
    inner = {dim: [rank + at] for at, dim in enumerate(layout.dims)}
    return [[layout.order.index(dim), *inner.get(dim, ())] for dim in range(rank)]


def _regroup(b: Build, kind: str, tensor: SSAValue, strips: list[list[int]], sizes: Sequence[ir.Mixed]) -> SSAValue:
    """Expand a tensor to these sizes, or collapse it from them, by groups as long as the strips."""
    dims = iter(range(len(sizes)))
    groups = [[next(dims) for _ in strip] for strip in strips]
    if len(groups) == len(sizes):
        return tensor
    wide = ir.static_part(sizes)
    narrow = [ir.DYNAMIC if ir.DYNAMIC in (parts := [wide[dim] for dim in group]) else prod(parts) for group in groups]
    reassociation = array_of(map(array_of, groups))
    tensor = b.cast(tensor, ir.tensor_type(narrow if kind == "expand" else wide, tensor))
    if kind == "collapse":
        return b.value("tensor.collapse_shape", ir.tensor_type(narrow, tensor), tensor, reassociation=reassociation)
    operands, type = (tensor, ir.dynamic_part(sizes)), ir.tensor_type(wide, tensor)
    return b.value("tensor.expand_shape", type, *operands, reassociation=reassociation, static_output_shape=wide)


@DECOMPOSITIONS.on("tensor.reshape")
def _reshape(b: Build, op: Operation) -> SSAValue | None:
    tensor, result = op.operands[0], op.results[0]
    if ir.is_unranked(tensor):
        return None
    sizes: list[ir.Mixed] = [
        listed_size(b, op, dim) if n == ir.DYNAMIC else n for dim, n in enumerate(ir.shape(result))
    ]
    if not ir.rank(tensor) or not sizes:  # One element, which has no dimension to regroup.
        only = b.value("tensor.extract", ir.element(tensor), tensor, [b.constant(0)] * ir.rank(tensor))
        return _filled(b, only, sizes)
    flat = _regroup(b, "collapse", tensor, [list(range(ir.rank(tensor)))], b.sizes(tensor))
    return _regroup(b, "expand", flat, [list(range(len(sizes)))], sizes)


def listed_size(b: Build, reshape: Operation, dim: int) -> SSAValue:
    """A size that the second operand of a tensor.reshape asks for."""
    listed = reshape.operands[1]
    return b.convert(b.value("tensor.extract", ir.element(listed), listed, [b.constant(dim)]), ir.INDEX)


@DECOMPOSITIONS.on("linalg.pack")
def _pack(b: Build, op: Operation) -> SSAValue:
    layout = Layout.of(op)
    strips, sizes, plain = _strips(layout), b.sizes(layout.packed), layout.plain
    padded = [product_of(sizes[dim] for dim in strip) for strip in strips]
    if layout.padding and padded != Index.sizes(plain):
        plain = _place(b, plain, _filled(b, layout.padding, padded), [0] * len(padded))
    order = [dim for strip in strips for dim in strip]
    expanded = _regroup(b, "expand", plain, strips, [sizes[dim] for dim in order])
    permutation = [order.index(dim) for dim in range(len(order))]
    return b.linalg("linalg.transpose", [expanded], [layout.packed], permutation=permutation).results[0]


@DECOMPOSITIONS.on("linalg.unpack")
def _unpack(b: Build, op: Operation) -> SSAValue:
    layout = Layout.of(op)
    strips, sizes = _strips(layout), b.sizes(layout.packed)
    order = [dim for strip in strips for dim in strip]
    sizes = [sizes[dim] for dim in order]
    transposed = b.linalg("linalg.transpose", [layout.packed], [b.empty(sizes, layout.packed)], permutation=order)
    padded = _regroup(b, "collapse", transposed.results[0], strips, sizes)
    part = b.slice(padded, [0] * len(strips), b.sizes(layout.plain))
    return b.linalg("linalg.copy", [part], [layout.plain]).results[0]


@DECOMPOSITIONS.on("ub.poison")
def _poison(b: Build, op: Operation) -> SSAValue:
    return b.empty([max(0, size) for size in ir.shape(op.results[0])], op.results[0])
