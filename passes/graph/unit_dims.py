"""Drops the loops of a linalg.generic that run once, and the dimensions of size 1 that they index.

C[m, n] += A[m, k] * B[k, n], for m < 1    =>    C[n] += A[k] * B[k, n]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineMap

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.builder import array_of
from gemmc.dialects.core.ir import Mixed
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured
from gemmc.dialects.linalg.syntax import iterator_types
from gemmc.passes.analysis.bounds import equal
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.reshaping import collapse, expand, unit_groups
from gemmc.passes.rewriting import retype, wrap
from gemmc.passes.transforms.generalize import renumber_indices, renumbered_maps


def fold_unit_extent_dims(op: Operation, by_slices: bool = False) -> bool:
    """The operands lose their dimensions by a reshape, or else by a slice. The op keeps its identity."""
    view = Structured.of(op)
    units = _unit_loops(view)
    loops = [loop for loop in view.loops if loop not in units]
    old_loops = [AffineDimExpr(loops.index(loop)) if loop in loops else AffineConstantExpr(0) for loop in view.loops]
    maps = renumbered_maps(view.maps, old_loops, len(loops))
    kept = [
        [dim for dim, size in enumerate(ir.shape(operand)) if size != 1 or map.results[dim] != AffineConstantExpr(0)]
        for operand, map in zip(view.operands, maps, strict=True)
    ]
    is_minimal = all(len(dims) == ir.rank(operand) for dims, operand in zip(kept, view.operands, strict=True))
    if is_minimal or any(ir.is_a(inner, Trait.STRUCTURED) for inner in ir.walk(op)[1:]):
        return False
    b = Build.before(op)
    op.set_operands([_narrowed(b, operand, dims, by_slices) for operand, dims in zip(view.operands, kept, strict=True)])
    op.properties["indexing_maps"] = array_of(
        AffineMap(len(loops), 0, tuple(map.results[dim] for dim in dims)) for map, dims in zip(maps, kept, strict=True)
    )
    op.properties["iterator_types"] = iterator_types([view.declared_reductions[loop] for loop in loops])
    renumber_indices(op, old_loops)
    for at, result in enumerate(op.results, len(view.inputs)):
        widen = partial(_widened, Build.after(op), view.operands[at], kept[at], by_slices)
        wrap(retype(result, op.operands[at].type), widen)
    return True


def _unit_loops(view: Structured) -> set[int]:
    """Less those that would leave a window's other loop alone in a dimension that is longer than it."""
    units = {loop for loop in view.loops if {ir.shape(view.operands[at])[dim] for at, dim in view.sources(loop)} == {1}}
    needed: set[int] = set()
    for operand, map in zip(view.operands, view.maps, strict=True):
        for expr, size in zip(map.results, Index.sizes(operand), strict=True):
            others = expr.used_dims() - units
            if len(others) == 1 and not equal(size, extent(view, min(others))):
                needed |= expr.used_dims()
    return units - needed


def _narrowed(b: Build, array: SSAValue, dims: Sequence[int], by_slices: bool) -> SSAValue:
    if len(dims) == ir.rank(array):
        return array
    if by_slices or not views.has_identity_layout(array):
        return b.slice(array, [0] * ir.rank(array), _sizes(b, array), kept=dims)
    return collapse(b, array, unit_groups(dims, ir.rank(array)))


def _sizes(b: Build, array: SSAValue) -> list[Mixed]:
    """As static as its type is."""
    return [b.ssa(Index.size(array, dim)) if size == ir.DYNAMIC else size for dim, size in enumerate(ir.shape(array))]


def _widened(b: Build, output: SSAValue, dims: Sequence[int], by_slices: bool, result: SSAValue) -> SSAValue:
    if by_slices and len(dims) < ir.rank(output):
        return b.insert_slice(result, output, [0] * ir.rank(output), _sizes(b, output))
    return expand(b, result, unit_groups(dims, ir.rank(output)), _sizes(b, output))


@dataclass(frozen=True)
class FoldUnitExtentDimsPass(Pass):
    """Drop the loops of each linalg.generic that run once, and the dimensions that they index."""

    name = "gemmc-linalg-fold-unit-extent-dims"
    use_rank_reducing_slices: bool = False

    def run(self, root: Operation) -> None:
        for op in ir.walk(root, "linalg.generic"):
            fold_unit_extent_dims(op, self.use_rank_reducing_slices)
