"""Rewrites the rarer tensor ops into the few that bufferization knows: empty, slices, reshapes and structured ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from math import prod

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Block, Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import projection
from gemmc.dialects.core.table import RuleTable
from gemmc.passes.analysis.flow import MATERIALIZE, pass_on_zeroing
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.build import Build
from gemmc.passes.reshaping import collapse, consecutive, expand
from gemmc.passes.rewriting import copy_body, erase, replace, retype
from gemmc.passes.transforms.layout.lower_pack import lower_pack, lower_unpack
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


def decompose_op(op: Operation) -> Sequence[SSAValue]:
    """Returns what takes the place of its results, if the rule says."""
    rule, b = DECOMPOSITIONS.find(op), Build.before(op) if op.parent else None
    is_ranked_tensor = bool(op.results) and ir.is_tensor(op.results[0]) and ir.is_array(op.results[0])
    if not (rule and b and is_ranked_tensor and (made := rule(b, op))):
        return ()
    values = [made] if isinstance(made, SSAValue) else made
    pass_on_zeroing(op, values[0])
    replace(op, [b.cast(value, type) for value, type in zip(values, op.result_types, strict=True)])
    return values


def private_copy(b: Build, tensor: SSAValue) -> SSAValue:
    return b.value(MATERIALIZE, tensor.type, tensor, b.empty_like(tensor))


def filled(b: Build, scalar: SSAValue, sizes: Sequence[Number]) -> SSAValue:
    return b.linalg("linalg.fill", [scalar], [b.empty(sizes, scalar)]).results[0]


@DECOMPOSITIONS.on("arith.constant")
def _constant(b: Build, op: Operation) -> SSAValue | None:
    return splat_as_fill(b, op) if prod(ir.shape(op.results[0])) > _LISTED_SPLAT else None


def splat_as_fill(b: Build, constant: Operation) -> SSAValue | None:
    """A fill in place of a constant tensor, if all of its elements are the same."""
    held, tensor = constant.properties["value"], constant.results[0]
    if not isinstance(held, DenseIntOrFPElementsAttr) or not (ir.is_float(tensor) or ir.is_integer(tensor)):
        return None
    data = held.data.data
    first = data[: ir.element_bytes(tensor)]
    if not data or not data.endswith(first) or not data.startswith(first * min(64, len(data) // len(first))):
        return None
    if data != first * prod(ir.shape(tensor)):
        return None
    scalar = b.value("arith.constant", ir.element(tensor), value=next(iter(held.iter_attrs())))
    return filled(b, scalar, ir.shape(tensor))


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
    background = _generated(b, op, sizes) if ir.defined_in(value, op) else filled(b, value, sizes)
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
    return filled(b, op.operands[0], ir.merge(ir.shape(op.results[0]), op.operands[1:]))


@DECOMPOSITIONS.on("bufferization.alloc_tensor")
def _alloc_tensor(b: Build, op: Operation) -> SSAValue:
    sizes, copied, _ = ir.segments(op)
    return private_copy(b, copied[0]) if copied else b.value("tensor.empty", op.results[0].type, sizes)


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
        return filled(b, only, sizes)
    flat = collapse(b, tensor, consecutive([ir.rank(tensor)]))
    return expand(b, flat, consecutive([len(sizes)]), sizes)


def listed_size(b: Build, reshape: Operation, dim: int) -> SSAValue:
    """A size that the second operand of a tensor.reshape asks for."""
    listed = reshape.operands[1]
    return b.convert(b.value("tensor.extract", ir.element(listed), listed, [b.constant(dim)]), ir.INDEX)


@DECOMPOSITIONS.on("ub.poison")
def _poison(b: Build, op: Operation) -> SSAValue:
    return b.empty([max(0, size) for size in ir.shape(op.results[0])], op.results[0])


@DECOMPOSITIONS.on("linalg.pack")
def _pack(b: Build, op: Operation) -> None:
    pad = lower_pack(op)[0]
    assert pad is not None
    if any(width != 0 for width in views.padding_widths(pad)[1]):
        decompose_op(pad)
    else:
        replace(pad, [Build.before(pad).cast(pad.operands[0], pad.results[0].type)])


@DECOMPOSITIONS.on("linalg.unpack")
def _unpack(b: Build, op: Operation) -> None:
    lower_unpack(op)
