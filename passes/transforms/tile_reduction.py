"""Reduction tiling: each position in a tile gets a partial result of its own, so the tile is parallel.

C[m] += sum[k](A[m, k] * x[k])    =>    P[m, 0:4] = 0
                                        for k in range(0, K, 4):
                                            P[m, j] += A[m, k + j] * x[k + j]    for j < min(4, K - k)
                                        C[m] += sum[j](P[m, j])
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from gemmc.dialects.arith import neutral
from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, projected_dims
from gemmc.dialects.linalg.syntax import named_op
from gemmc.passes.analysis.index import Index
from gemmc.passes.build import Build
from gemmc.passes.rewriting import replace
from gemmc.passes.transform_dialect.state import STEPS, Misuse, Results, State, columns
from gemmc.passes.transforms.cut import box, is_reorderable, require_tensors, shift_indices
from gemmc.passes.transforms.domain import domain_of
from gemmc.passes.transforms.generalize import generic_like
from gemmc.passes.transforms.tile import loop_nest, tile_steps


@dataclass(frozen=True)
class PartialReduction:
    fills: list[Operation]
    """One for each output, like `merges`."""
    op: Operation
    merges: list[Operation]
    loops: list[Operation]


def tile_reduction_using_for(op: Operation, sizes: Sequence[int], dims: Sequence[int] = ()) -> PartialReduction:
    """Tile reduction loops. The partial result has a trailing dimension for each of `dims`, by default all of them."""
    view = Structured.of(op)
    steps = tile_steps(domain_of(op), sizes)
    for loop in steps.keys() - view.reductions:
        raise ir.error(op, f"{view.loop_names[loop]} is no reduction; give it size 0, and tile it in a step of its own")
    if not set(dims) <= set(view.reductions):
        raise ir.error(
            op, f"the reductions of {op.name} are {list(view.reductions)}, not {list(dims)}; choose of those"
        )
    if not (spread := [loop for loop in dict.fromkeys(dims or steps) if loop in steps]):
        raise ir.error(op, f"no reduction of {op.name} is tiled; give one a size other than 0")
    require_partial(view, spread)

    b = outside = Build.before(op)
    shapes = [[*Index.sizes(output), *(steps[loop] for loop in spread)] for output in view.outputs]
    fills = [neutral_fill(b, view, output, b.empty(shape, op.results[output])) for output, shape in enumerate(shapes)]
    loops, b, window = loop_nest(b, domain_of(op), steps, [fill.results[0] for fill in fills])
    boxes = [box(b, view, window, *pair) for pair in zip(view.inputs, view.maps, strict=False)]
    inputs = [b.slice(whole, *part) if part else whole for whole, part in zip(view.inputs, boxes, strict=True)]
    tails = [window[loop].size for loop in spread]
    used = [([0] * len(shape), [*map(b.index, shape[: -len(tails)]), *tails]) for shape in shapes]
    outputs = [b.slice(whole, *part) for whole, part in zip(loops[-1].carried, used, strict=True)]
    extra = tuple(map(AffineDimExpr, spread))
    maps = [*view.maps[: len(inputs)], *(AffineMap(map.num_dims, 0, map.results + extra) for map in view.output_maps)]
    partial = generic_like(b, view, inputs, outputs, maps, set(view.reductions) - set(spread))
    shift_indices(partial, window)
    updates = zip(partial.results, loops[-1].carried, used, strict=True)
    ir.terminator(loops[-1].op).set_operands([b.insert_slice(result, whole, *part) for result, whole, part in updates])
    merges = [_merge(outside, view, result.index, result) for result in loops[0].op.results]
    replace(op, [merge.results[0] for merge in merges])
    return PartialReduction(fills, partial, merges, [loop.op for loop in loops])


def require_partial(view: Structured, loops: Collection[int]) -> None:
    """Refuse unless these loops can be reduced in parts that are merged afterwards."""
    require_tensors(view, "split the reduction of")
    if not is_reorderable(view):
        problem = f"the reduction of {view.op.name} is not a sum, product, min or max, so its parts cannot be merged"
        raise ir.error(view.op, f"{problem}; use tile_using_for")
    for map in view.output_maps:
        if projected_dims(map) is None or map.used_dims() & set(loops):
            raise ir.error(view.op, f"the output map {map} must only pick parallel loops; use tile_using_for")


def neutral_fill(b: Build, view: Structured, output: int, tensor: SSAValue) -> Operation:
    combiner = view.combiner(output)
    assert combiner is not None
    return b.linalg("linalg.fill", [b.constant(neutral(combiner.kind, tensor), ir.element(tensor))], [tensor])


def merging_body(b: Build, view: Structured, output: int) -> Block:
    combiner = view.combiner(output)
    assert combiner is not None
    block = Block(arg_types=[combiner.value.type] * 2)
    b.inside(block).op("linalg.yield", b.inside(block).arith(combiner.op.name, *block.args))
    return block


def _merge(b: Build, view: Structured, output: int, partial: SSAValue) -> Operation:
    dims = range(ir.rank(start := view.outputs[output]), ir.rank(partial))
    op = named_op("linalg.reduce", [partial], [start], {"dimensions": dims}, body=Region(merging_body(b, view, output)))
    op.location = b.location
    return b.insert(op)


@STEPS.on("structured.tile_reduction_using_for", consumes=True)
def _tile_reduction_step(state: State, step: Operation) -> Results:
    rows = []
    for op in state.targets(step):
        if len(step.results) != (count := max(1, len(op.results)) + 3):
            raise Misuse(f"this step gives a fill for each output, the tile, the merge and the loop: {count} results")
        tiled = tile_reduction_using_for(op, ir.ints(step, "tile_sizes"), ir.ints(step, "reduction_dims"))
        rows.append([*([fill] for fill in tiled.fills), [tiled.op], tiled.merges, tiled.loops[:1]])
    return columns(rows, len(step.results))
