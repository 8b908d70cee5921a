"""Reduction splitting: a reduction loop becomes a parallel loop and a shorter reduction, and a second op merges.

C[m] += sum[k](A[m, k])    =>    P[p, m] = sum[r](A[m, p * (K / 4) + r])    for p < 4
                                 C[m] += sum[p](P[p, m])
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import array_of
from gemmc.dialects.core.structured import Structured, plain_dims, projection
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.build import Build
from gemmc.passes.rewriting import replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State, columns
from gemmc.passes.transforms.cut import require_cut, require_plain
from gemmc.passes.transforms.generalize import generic_like, renumber_indices, renumbered_maps
from gemmc.passes.transforms.tile_reduction import PartialReduction, merging_body, neutral_fill, require_partial


def split_reduction(
    op: Operation, factor: int, position: int = 0, inner_parallel: bool = False, scaling: bool = False
) -> PartialReduction:
    """Split the first reduction into `factor` parts: consecutive ones, or interleaved with `inner_parallel`.

    The partial result lists them in its dimension `position`. With `scaling`, the parts have `factor` iterations each,
    and the inputs are indexed by a sum instead of being reshaped.
    """
    view = Structured.of(op)
    loop, length = _check(view, factor, position, scaling)
    inner_parallel &= not scaling
    sizes = [length // factor, factor] if inner_parallel or scaling else [factor, length // factor]
    parallel = loop + 1 if inner_parallel else loop if scaling else min(position, len(view.loops))
    moved = [old + 1 if old >= parallel else old for old in view.loops]
    outer, inner = (moved[loop], parallel) if inner_parallel else (parallel, moved[loop])
    count, old_loops = len(moved) + 1, list[AffineExpr](map(AffineDimExpr, moved))
    old_loops[loop] = AffineDimExpr(outer) * sizes[1] + AffineDimExpr(inner)

    b, (output,) = Build.before(op), view.outputs
    *maps, kept = renumbered_maps(view.maps, old_loops, count)
    if scaling:  # No index is a plain loop any more, so an operand that is never read gives their sizes.
        inputs, maps = [*view.inputs, b.empty(sizes, i1)], [*maps, projection(count, (outer, inner))]
    else:
        pair = (AffineDimExpr(outer), AffineDimExpr(inner))
        marks = [[dim == loop for dim in plain_dims(map)] for map in view.maps[:-1]]
        inputs = [_expand(b, operand, mark, sizes) for operand, mark in zip(view.inputs, marks, strict=True)]

        def with_pair(map: AffineMap) -> AffineMap:
            groups = (pair if old == old_loops[loop] else (old,) for old in map.results)
            return AffineMap(count, 0, tuple(new for group in groups for new in group))

        maps = [with_pair(map) for map in maps]
    shape = Index.sizes(output)
    shape.insert(position, Index(sizes[inner_parallel]))
    fill = neutral_fill(b, view, 0, b.empty(shape, output))
    maps.append(AffineMap(count, 0, (*kept.results[:position], AffineDimExpr(parallel), *kept.results[position:])))
    partial = generic_like(b, view, inputs, fill.results, maps, [moved[old] for old in view.reductions])
    renumber_indices(partial, old_loops)
    dims = range(len(shape))
    maps = [projection(len(dims), dims), projection(len(dims), [dim for dim in dims if dim != position])]
    merge = b.generic(partial.results, [output], maps, merging_body(b, view, 0), [position])
    replace(op, merge.results)
    return PartialReduction([fill], partial, [merge], [])


def _check(view: Structured, factor: int, position: int, scaling: bool) -> tuple[int, int]:
    """The loop to split and its length."""
    op = view.op
    if not view.reductions or len(view.outputs) != 1:
        raise ir.error(op, f"{op.name} needs a reduction and one output to be split; use tile_using_for")
    loop = view.reductions[0]
    require_partial(view, [loop])
    require_cut(view, [loop])
    if not scaling:
        require_plain(view, [loop], "reshape")
    if not 1 < factor < 1 << 48:
        raise ir.error(op, f"cannot split a reduction into {factor} part(s); give a split factor of 2 or more")
    if (length := extent(view, loop).static) is None or length % factor:
        problem = f"{factor} does not divide the {'dynamic number of' if length is None else length} iterations"
        raise ir.error(op, f"{problem} of {view.loop_names[loop]}; pad it first, or use tile_reduction_using_for")
    if position not in range((rank := ir.rank(view.outputs[0])) + 1):
        raise ir.error(op, f"cannot insert dimension {position} into an output of rank {rank}; give 0 to {rank}")
    return loop, length


def _expand(b: Build, operand: SSAValue, marks: Sequence[bool], sizes: Sequence[int]) -> SSAValue:
    """The operand with each marked dimension split into two of these sizes."""
    if not any(marks):
        return operand
    parts = [sizes if mark else [b.size(operand, dim)] for dim, mark in enumerate(marks)]
    shape = [size for part in parts for size in part]
    source = [sizes[0] * sizes[1] if mark else ir.static_part(part)[0] for mark, part in zip(marks, parts, strict=True)]
    dims = iter(range(len(shape)))
    return b.value(
        "tensor.expand_shape",
        ir.tensor_type(ir.static_part(shape), operand),
        b.cast(operand, ir.tensor_type(source, operand)),
        ir.dynamic_part(shape),
        reassociation=array_of(array_of([next(dims) for _ in part]) for part in parts),
        static_output_shape=ir.static_part(shape),
    )


@STEPS.on("structured.split_reduction", consumes=True)
def _split_reduction_step(state: State, step: Operation) -> Results:
    numbers = ir.integer(step, "split_factor", 0), ir.integer(step, "insert_split_dimension", 0)
    rows = []
    for op in state.targets(step):
        parts = split_reduction(op, *numbers, ir.flag(step, "inner_parallel"), ir.flag(step, "use_scaling_algorithm"))
        init = ir.definer(parts.fills[0].operands[1])
        if init and ir.flag(step, "use_alloc"):
            empty = init
            init = Build.before(empty).op(
                "bufferization.alloc_tensor", empty.operands, (), (), results=empty.result_types
            )
            replace(empty, init.results)
        rows.append((init, parts.fills, parts.op, parts.merges))
    return columns(rows, 4)
