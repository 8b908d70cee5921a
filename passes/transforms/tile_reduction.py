"""Reduction tiling: each position in a tile gets a partial result of its own, so the tile is parallel.

C[m] += sum[k](A[m, k] * x[k])    =>    P[m, 0:4] = 0
                                        for k in range(0, K, 4):
                                            P[m, j] += A[m, k + j] * x[k + j]    for j < min(4, K - k)
                                        C[m] += sum[j](P[m, j])
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from gemmc.dialects.arith import neutral
from gemmc.dialects.core import ir
from gemmc.dialects.core.ir import Mixed
from gemmc.dialects.core.structured import Structured, projected_dims
from gemmc.dialects.linalg.syntax import named_op
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.build import Build
from gemmc.passes.rewriting import replace
from gemmc.passes.transform_dialect.state import STEPS, Misuse, Results, State, columns
from gemmc.passes.transforms.cut import box, is_reorderable, require_tensors, shift_indices
from gemmc.passes.transforms.domain import domain_of
from gemmc.passes.transforms.generalize import allow_reordering, generic_like
from gemmc.passes.transforms.tile import loop_nest, parallel_nest, tile_steps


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
    steps, spread = _check(view, sizes, dims)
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


def tile_reduction_using_forall(
    op: Operation,
    threads: Sequence[int] = (),
    sizes: Sequence[int] = (),
    dims: Sequence[int] = (),
    mapping: Attribute | None = None,
) -> PartialReduction:
    """Give each of so many threads, or else each tile of these sizes, a partial result of its own."""
    view, domain = Structured.of(op), domain_of(op)
    steps, spread = _check(view, threads or sizes, dims)
    if steps.keys() - set(spread):
        raise ir.error(op, "threads would write the same elements at once; list each tiled loop in reduction_dims")
    b = outside = Build.before(op)
    counts = [step if threads else extent(view, loop).ceildiv(step) for loop, step in steps.items()]
    shapes = [[*Index.sizes(output), *counts] for output in view.outputs]
    fills = [neutral_fill(b, view, output, b.empty(shape, op.results[output])) for output, shape in enumerate(shapes)]
    forall, b, window = parallel_nest(b, domain, steps, bool(threads), [fill.results[0] for fill in fills], mapping)
    own = [b.index(Index.leaf(at) // step) for at, step in zip(forall.variables, forall.steps, strict=True)]
    boxes = [([*[0] * ir.rank(output), *own], [*b.sizes(output), *[1] * len(own)]) for output in view.outputs]
    parts = [
        b.slice(whole, *box, kept=range(ir.rank(whole) - len(own)))
        for whole, box in zip(forall.carried, boxes, strict=True)
    ]
    piece = domain.cut(b, window, parts)
    allow_reordering(Structured.of(piece.op), view)
    for result, whole, part in zip(piece.results, forall.carried, boxes, strict=True):
        b.inside(ir.body(ir.terminator(forall.op))).parallel_insert(result, whole, *part)
    merges = [_merge(outside, view, result.index, result) for result in forall.op.results]
    replace(op, [merge.results[0] for merge in merges])
    return PartialReduction(fills, piece.op, merges, [forall.op])


def _check(view: Structured, sizes: Sequence[int], dims: Sequence[int]) -> tuple[dict[int, Mixed], list[int]]:
    """The loops to tile with their sizes, and those of them that the partial result gets a dimension for."""
    op, steps = view.op, tile_steps(domain_of(view.op), sizes)
    for loop in steps.keys() - view.reductions:
        raise ir.error(op, f"{view.loop_names[loop]} is no reduction; give it size 0, and tile it in a step of its own")
    if not set(dims) <= set(view.reductions):
        problem = f"the reductions of {op.name} are {list(view.reductions)}, not {list(dims)}"
        raise ir.error(op, f"{problem}; choose of those")
    if not (spread := [loop for loop in dict.fromkeys(dims or steps) if loop in steps]):
        raise ir.error(op, f"no reduction of {op.name} is tiled; give one a size other than 0")
    require_partial(view, spread)
    return steps, spread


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
    partial = b.cast(partial, ir.tensor_type([*ir.shape(start), *ir.shape(partial)[dims.start :]], partial))
    op = named_op("linalg.reduce", [partial], [start], {"dimensions": dims}, body=Region(merging_body(b, view, output)))
    op.location = b.location
    return b.insert(op)


@STEPS.on("structured.tile_reduction_using_for", "structured.tile_reduction_using_forall", consumes=True)
def _tile_reduction_step(state: State, step: Operation) -> Results:
    rows = []
    for op in state.targets(step):
        if len(step.results) != (count := max(1, len(op.results)) + 3):
            raise Misuse(f"this step gives a fill for each output, the tile, the merge and the loop: {count} results")
        sizes, dims = ir.ints(step, "tile_sizes"), ir.ints(step, "reduction_dims")
        if step.name.endswith("forall"):
            threads, mapping = ir.ints(step, "num_threads"), step.properties.get("mapping")
            tiled = tile_reduction_using_forall(op, threads, sizes, dims, mapping)
        else:
            tiled = tile_reduction_using_for(op, sizes, dims)
        rows.append([*([fill] for fill in tiled.fills), [tiled.op], tiled.merges, tiled.loops[:1]])
    return columns(rows, len(step.results))
