"""The patterns that make transfers plainer.

read A[i, j] as 4x8, transposed    =>    transpose(read A[i, j] as 8x4)
read A[i, j] as 8x4                =>    [load A[i + r, j] for r < 8]
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.builder import array_of
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.views import Transfer
from gemmc.dialects.transform.syntax import enum_word
from gemmc.dialects.vector.syntax import minor_identity
from gemmc.passes.analysis.boxes import is_masked
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.build import Build
from gemmc.passes.canonicalize.folds import become
from gemmc.passes.lowering.lower_vector import lower_mask
from gemmc.passes.patterns.sets import PATTERNS
from gemmc.passes.rewriting import replace


def _plain(op: Operation) -> Transfer | None:
    """Its view, if it has no mask."""
    view = Transfer.of(op)
    return None if view.mask or is_masked(op) else view


def _is_minor_identity(view: Transfer) -> bool:
    rank = ir.rank(view.vector)
    return rank <= ir.rank(view.array) and view.map == minor_identity(ir.rank(view.array), rank)


def _finish(op: Operation, values: Sequence[SSAValue]) -> bool:
    replace(op, values)
    return True


@PATTERNS.on("vector.transfer_permutation_patterns", Trait.TRANSFER)
def _without_permutation(op: Operation, options: Operation) -> bool:
    if (view := _plain(op)) is None or _is_minor_identity(view):
        return False
    b, shape, axes = Build.before(op), ir.shape(view.vector), view.mask_axes
    along = {dim: axis for axis, dim in enumerate(view.dims) if dim is not None}
    dims = range(min(along, default=ir.rank(view.array)), ir.rank(view.array))
    box = [shape[along[dim]] if dim in along else 1 for dim in dims]
    inside = [dim not in along or view.in_bounds[along[dim]] for dim in dims]
    if view.padding is None:
        vector = b.reshape("shape_cast", b.transpose(view.vector, axes), box)
        return _finish(op, b.write(vector, view.array, view.indices, None, inside))
    vector = b.read(view.array, view.indices, box, None, inside, view.padding)
    vector = b.reshape("shape_cast", vector, [shape[axis] for axis in axes])
    return become(op, b.spread(vector, axes, range(len(shape)), shape))


@PATTERNS.on("vector.lower_transfer", Trait.TRANSFER)
def _to_load_or_store(op: Operation, options: Operation) -> bool:
    view = _plain(op)
    if not (view and ir.is_memref(view.array) and _is_minor_identity(view) and all(view.in_bounds)):
        return False
    if ir.rank(view.vector) > ir.integer(options, "max_transfer_rank", 1) or views.layout(view.array)[0][-1:] != [1]:
        return False
    stored = [] if view.padding else [view.vector]
    name = "vector.load" if view.padding else "vector.store"
    return _finish(op, Build.before(op).op(name, stored, view.array, view.indices, results=op.result_types).results)


def _row(b: Build, view: Transfer, row: int, arrays: Sequence[SSAValue]) -> Sequence[SSAValue]:
    """Transfer one entry of the vector's first axis. A write to a tensor takes its present version in `arrays`."""
    indices: list[Number] = list(view.indices)
    if (dim := view.dims[0]) is not None:
        indices[dim] = b.ssa(Index.leaf(indices[dim]) + row)
    map, shape = AffineMap(len(indices), 0, view.map.results[1:]), ir.shape(view.vector)[1:]

    def inside(b: Build) -> Sequence[SSAValue]:
        if view.padding:
            return [b.read(view.array, indices, shape, map, view.in_bounds[1:], view.padding)]
        return b.write(
            b.extract(view.vector, row), arrays[0] if arrays else view.array, indices, map, view.in_bounds[1:]
        )

    def outside(b: Build) -> Sequence[SSAValue]:
        return [b.reshape("broadcast", view.padding, shape)] if view.padding else arrays

    if dim is None or view.in_bounds[0]:
        return inside(b)
    return b.branch(b.compare("slt", b.ssa(indices[dim]), b.ssa(Index.size(view.array, dim))), inside, outside).results


def _by_rows(view: Transfer) -> bool:
    b, rows = Build.before(view.op), range(ir.shape(view.vector)[0])
    if view.padding is None:
        tensors: Sequence[SSAValue] = [view.array] if view.op.results else []
        for row in rows:
            tensors = _row(b, view, row, tensors)
        return _finish(view.op, tensors)
    vector = b.like(0, view.vector)
    for row in rows:
        vector = b.insert_at(_row(b, view, row, ())[0], vector, row)
    return become(view.op, vector)


@PATTERNS.on("vector.transfer_to_scf", Trait.TRANSFER)
def _to_lower_rank(op: Operation, options: Operation) -> bool:
    """The rows are always unrolled."""
    view = _plain(op)
    return bool(view and ir.rank(view.vector) > max(1, ir.integer(options, "max_transfer_rank", 1)) and _by_rows(view))


@PATTERNS.on("vector.cast_away_vector_leading_one_dim vector.rank_reducing_subview_patterns", Trait.TRANSFER)
def _without_leading_one(op: Operation, options: Operation) -> bool:
    view = _plain(op)
    return bool(
        view and ir.rank(view.vector) > 1 and ir.shape(view.vector)[0] == 1 and view.in_bounds[0] and _by_rows(view)
    )


@PATTERNS.on("vector.split_transfer_full_partial", Trait.TRANSFER)
def _split_full_from_partial(op: Operation, options: Operation) -> bool:
    """A transfer that may leave its array gets a twin without masks, which runs when it does not."""
    view, parent = _plain(op), op.parent_op()
    strategy = enum_word(options, "split_transfer_strategy", "split_transfer_strategy", "linalg-copy")
    if view is None or all(view.in_bounds) or strategy == "none" or (parent and parent.name == "scf.if"):
        return False
    b, whole = Build.before(op), op.clone()
    whole.properties["in_bounds"] = array_of([True] * len(view.in_bounds))
    fits = b.constant(1, i1)
    for dim, length, inside in zip(view.dims, ir.shape(view.vector), view.in_bounds, strict=True):
        if dim is not None and not inside:
            end, size = b.ssa(Index.leaf(view.indices[dim]) + length), b.ssa(Index.size(view.array, dim))
            fits = b.arith("arith.andi", fits, b.compare("sle", end, size))
    return _finish(
        op, b.branch(fits, lambda b: b.insert(whole).results, lambda b: b.insert(op.clone()).results).results
    )


@PATTERNS.on("vector.lower_masked_transfers", "vector.mask")
def _mask_into_transfer(op: Operation, options: Operation) -> bool:
    if applies := ir.is_a(ir.children(op)[0], Trait.TRANSFER, "vector.gather"):
        lower_mask(op)
    return applies
