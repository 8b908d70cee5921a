"""The patterns by which an access reaches through the slice or the reshape that it is to.

S = A[4:8]; S[i]    =>    A[4 + i]
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.builder import set_operands, to_attribute
from gemmc.dialects.core.ir import Mixed
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.views import Slice, Transfer
from gemmc.passes.analysis.bounds import equal
from gemmc.passes.analysis.boxes import is_masked, is_whole, overwrites
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.build import Build
from gemmc.passes.canonicalize.folds import become
from gemmc.passes.lowering.lower_affine import delinearize
from gemmc.passes.patterns.sets import PATTERNS
from gemmc.passes.rewriting import retype
from gemmc.passes.transforms.generalize import renumbered_maps

_MEMREFS = "memref.fold_memref_alias_ops"
_TENSORS = "tensor.fold_tensor_subset_ops"
_TRANSFERS = f"{_TENSORS} tensor.fold_tensor_subset_ops_into_vector_transfers"
_SLICES = f"{_TENSORS} tensor.merge_consecutive_insert_extract_slice tensor.drop_redundant_insert_slice_rank_expansion"


def _through(b: Build, view: Slice, indices: Sequence[Number]) -> list[Mixed]:
    """The indices in the whole array of an element of the slice."""
    inner = dict(zip(view.kept, indices, strict=True))
    pairs = enumerate(zip(view.offsets, view.strides, strict=True))
    return [b.index(Index.leaf(inner.get(dim, 0)) * stride + offset) for dim, (offset, stride) in pairs]


def _is_of(array: SSAValue, options: Operation) -> bool:
    """Whether the set is for this kind of array."""
    return ir.is_memref(array) == options.name.endswith(_MEMREFS)


@PATTERNS.on(_MEMREFS, "memref.load", "memref.store")
def _element(op: Operation, options: Operation) -> bool:
    b, (memref, *indices) = Build.before(op), views.element_address(op)
    source = ir.definer(memref, "memref.subview", "memref.expand_shape", "memref.collapse_shape")
    if source is None:
        return False
    outer: list[Number] = []
    if source.name == "memref.subview":
        outer += _through(b, Slice.of(source), indices)
    elif source.name == "memref.expand_shape":
        for group in views.reassociation(source):
            outer.append(reduce(lambda at, dim: at * Index.size(memref, dim) + indices[dim], group, Index(0)))
    else:
        for index, group in zip(indices, views.reassociation(source), strict=True):
            outer += delinearize(b, index, [b.ssa(Index.size(source.operands[0], dim)) for dim in group[1:]])
    outer += [0] * (ir.rank(source.operands[0]) - len(outer))
    op.set_operands([*op.operands[: op.operands.index(memref)], source.operands[0], *map(b.ssa, outer)])
    return True


def _retarget(transfer: Transfer, view: Slice, b: Build) -> bool:
    """Have a transfer that stays inside a slice go to the whole array."""
    if not all(transfer.in_bounds) or not all(equal(stride, 1) for stride in view.strides) or is_masked(transfer.op):
        return False
    groups = [list(group) for group in ir.segments(transfer.op)]
    at = 0 if transfer.padding else 1
    groups[at : at + 2] = [view.whole], [b.ssa(index) for index in _through(b, view, transfer.indices)]
    set_operands(transfer.op, *groups)
    (map,) = renumbered_maps([transfer.map], [AffineDimExpr(dim) for dim in view.kept], ir.rank(view.whole))
    transfer.op.properties["permutation_map"] = to_attribute(map)
    return True


@PATTERNS.on(f"{_MEMREFS} {_TRANSFERS}", Trait.TRANSFER)
def _transfer(op: Operation, options: Operation) -> bool:
    transfer = Transfer.of(op)
    source = ir.definer(transfer.array, Trait.EXTRACTS_SLICE)
    if source is None or not _is_of(transfer.array, options) or (op.results and transfer.padding is None):
        return False
    return _retarget(transfer, Slice.of(source), Build.before(op))


@PATTERNS.on(_TRANSFERS, "tensor.insert_slice")
def _write_into_slice(op: Operation, options: Operation) -> bool:
    view, write = Slice.of(op), ir.definer(op.operands[0], "vector.transfer_write")
    if write is None or not overwrites(Transfer.of(write)) or is_masked(write):
        return False
    b, transfer = Build.before(op), Transfer.of(write)
    if not all(transfer.in_bounds) or not all(equal(stride, 1) for stride in view.strides):
        return False
    copy = b.insert(write.clone())
    _retarget(Transfer.of(copy), view, b.before(copy))
    return become(op, retype(copy.results[0], view.whole.type))


def _composed(b: Build, outer: Slice, inner: Slice) -> tuple[list[Mixed], list[Mixed], list[Mixed]]:
    """The box in the outer slice's array of a slice of that slice."""
    sizes, steps = dict(zip(outer.kept, inner.sizes, strict=True)), dict(zip(outer.kept, inner.strides, strict=True))
    strides = [b.index(Index.leaf(stride) * steps.get(dim, 1)) for dim, stride in enumerate(outer.strides)]
    return _through(b, outer, inner.offsets), [sizes.get(dim, 1) for dim in range(len(strides))], strides


@PATTERNS.on(f"{_MEMREFS} {_SLICES}", Trait.EXTRACTS_SLICE)
def _slice_of_slice(op: Operation, options: Operation) -> bool:
    b, inner, source = Build.before(op), Slice.of(op), ir.definer(op.operands[0], Trait.EXTRACTS_SLICE)
    if source is None or not _is_of(inner.whole, options):
        return False
    outer = Slice.of(source)
    part = b.slice(outer.whole, *_composed(b, outer, inner), kept=[outer.kept[dim] for dim in inner.kept])
    return become(op, b.cast(part, inner.part.type))


@PATTERNS.on(_SLICES, "tensor.insert_slice")
def _insert_of_insert(op: Operation, options: Operation) -> bool:
    b, outer, source = Build.before(op), Slice.of(op), ir.definer(op.operands[0], "tensor.insert_slice")
    if source is None or not is_whole(inner := Slice.of(source)):
        return False
    return become(op, b.insert_slice(inner.part, outer.whole, *_composed(b, outer, inner)))
