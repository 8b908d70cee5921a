"""Tiling, into sequential or parallel loops.

matmul(A, B, C)    =>    for i in range(0, M, 4):
                             rows = min(4, M - i)
                             matmul(A[i : i + rows], B, C[i : i + rows])
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Attribute, Operation, SSAValue

from gemmc import target
from gemmc.dialects.core import ir
from gemmc.dialects.core.ir import Mixed
from gemmc.dialects.core.structured import Structured, structured_ops
from gemmc.dialects.core.views import Loop
from gemmc.dialects.transform.syntax import WHOLE_LIST, operand_groups
from gemmc.passes.analysis.index import Index, product_of
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import replace
from gemmc.passes.transform_dialect.arguments import marked, require_fixed, require_loops
from gemmc.passes.transform_dialect.state import STEPS, Misuse, Results, State, columns
from gemmc.passes.transforms.cut import Box, Span, describe_loops
from gemmc.passes.transforms.domain import Domain, domain_of

TASKS = "gemmc.tasks"
"""On a structured op: a count, a loop and a unit. A forall then shortens that loop's tiles at run time, in whole units
and to no less than a sixteenth, until it has that many."""
LONGER = "gemmc.longer_tiles"
"""On a structured op: a loop, a size, a second loop and a limit. A scf.for then gives the first loop's tiles that size
whenever the second loop has at most `limit` iterations."""


@dataclass(frozen=True)
class Tiled:
    op: Operation
    loops: list[Operation]
    """Outermost first."""


def contractions(root: Operation) -> list[Operation]:
    """Convolutions too."""
    return [op for op in structured_ops(root) if (view := Structured.of(op)).reductions and view.multiplied]


def cache_tiles(op: Operation, cache_bytes: int) -> list[int]:
    """Tile sizes for a contraction, so that one tile of each operand fits in half of a cache."""
    view, side = Structured.of(op), 16
    while 3 * (2 * side) ** 2 * ir.element_bytes(view.outputs[0]) <= cache_bytes // 2:
        side *= 2
    batch = view.maps[0].used_dims() & view.maps[1].used_dims() & view.maps[2].used_dims()
    return [1 if loop in batch else side for loop in view.loops]


def tile_using_for(op: Operation, sizes: Sequence[Mixed], interchange: Sequence[int] = ()) -> Tiled:
    """Wrap an op in a scf.for for each size but 0. `interchange` lists the op's loops, outermost first."""
    view = domain_of(op)
    steps = tile_steps(view, sizes)
    order = [*interchange, *view.loops[len(interchange) :]]
    if sorted(order) != list(view.loops):
        raise ir.error(op, f"the interchange {list(interchange)} is no permutation; {describe_loops(view)}")
    if not steps:
        return Tiled(op, [])
    b = Build.before(op)
    if ir.has(op, LONGER):
        steps = _lengthened(b, view, steps)
    outputs = view.outputs(b)
    loops, b, window = loop_nest(b, view, {loop: steps[loop] for loop in order if loop in steps}, outputs)
    outputs = loops[-1].carried or outputs
    piece = view.cut(b, window, outputs)
    ir.terminator(loops[-1].op).set_operands(piece.put_back(b, outputs))
    replace(op, loops[0].op.results)
    return Tiled(piece.op, [loop.op for loop in loops])


def tile_using_forall(
    op: Operation, sizes: Sequence[Mixed] = (), threads: Sequence[Mixed] = (), mapping: Attribute | None = None
) -> Tiled:
    """Wrap an op in one scf.forall, given the size of a tile or the number of tiles in each loop."""
    view = domain_of(op)
    if sizes and threads:
        raise ir.error(op, "both tile sizes and numbers of threads given; keep one")
    given = tile_steps(view, sizes or threads)
    for loop in given.keys() & view.reductions:
        problem = f"{view.loop_names[loop]} is a reduction, so its tiles would write the same elements at once"
        raise ir.error(op, f"{problem}; give it size 0, or use split_reduction first")
    if not given:
        return Tiled(op, [])
    b = Build.before(op)
    outputs = view.outputs(b)
    forall, b, window = parallel_nest(b, view, given, bool(threads), outputs if op.results else (), mapping)
    piece = view.cut(b, window, forall.carried or outputs)
    for result, shared, box in zip(piece.results, forall.carried, piece.boxes, strict=False):
        assert isinstance(box, Box)
        b.inside(ir.body(ir.terminator(forall.op))).parallel_insert(result, shared, *box)
    replace(op, forall.op.results)
    return Tiled(piece.op, [forall.op])


def parallel_nest(
    b: Build,
    view: Domain,
    given: dict[int, Mixed],
    are_counts: bool,
    inits: Sequence[SSAValue],
    mapping: Attribute | None,
) -> tuple[Loop, Build, dict[int, Span]]:
    """A scf.forall over tiles of the given sizes, or over so many tiles; a builder in it; and its tile."""
    extents = [b.index(view.extent(loop)) for loop in given]
    counts = steps = [b.maximum(1, number) for number in given.values()]
    if ir.has(view.op, TASKS):
        steps = _shortened(b, view, dict(zip(given, steps, strict=True)))
    if are_counts:
        steps = [b.index(Index.leaf(size).ceildiv(count)) for size, count in zip(extents, counts, strict=True)]
    uppers, strides = (counts, [1] * len(counts)) if are_counts else (extents, steps)
    forall, b = b.forall(uppers, strides, inits, mapping)
    window = {}
    for loop, variable, size, step in zip(given, forall.variables, extents, steps, strict=True):
        offset = b.minimum(Index.leaf(variable) * step, size) if are_counts else variable
        window[loop] = Span(offset, b.minimum(step, Index.leaf(size) - offset))
    return forall, b, window


def scalarize(op: Operation) -> Tiled:
    """Tile each loop of unknown length by 1."""
    view = domain_of(op)
    return tile_using_for(op, [1 if view.extent(loop).static is None else 0 for loop in view.loops])


def _shortened(b: Build, view: Domain, steps: dict[int, Mixed]) -> list[Mixed]:
    wish = ir.ints(view.op, TASKS)
    if len(wish) != 3 or wish[1] not in steps or not all(0 < number < 1 << 20 for number in wish[::2]):
        raise ir.error(view.op, f"{TASKS} must list a number of tasks, a loop that is tiled, and a positive unit")
    tasks, loop, unit = wish
    del view.op.attributes[TASKS]
    others = product_of(view.extent(other).ceildiv(step) for other, step in steps.items() if other != loop)
    parts = b.maximum(1, Index(tasks).ceildiv(b.maximum(1, others)))
    share = b.maximum(1, Index.leaf(steps[loop]) // 16, view.extent(loop).ceildiv(parts))
    return [*(steps | {loop: b.minimum(steps[loop], Index.leaf(share).ceildiv(unit) * unit)}).values()]


def _lengthened(b: Build, view: Domain, steps: dict[int, Mixed]) -> dict[int, Mixed]:
    wish = ir.ints(view.op, LONGER)
    in_range = all(0 < number < 1 << 20 for number in wish[1::2])
    if len(wish) != 4 or wish[0] not in steps or wish[2] not in view.loops or not in_range:
        raise ir.error(view.op, f"{LONGER} must list a loop that is tiled, a size, a second loop and a limit")
    loop, size, other, limit = wish
    del view.op.attributes[LONGER]
    fits = b.maximum(0, b.minimum(1, Index(limit + 1) - view.extent(other)))
    return steps | {loop: b.maximum(steps[loop], Index.leaf(fits) * size)}


def tile_steps(view: Domain, sizes: Sequence[Mixed]) -> dict[int, Mixed]:
    """The loops to tile and their sizes, once they are known to be legal."""
    if (surplus := len(sizes) - len(view.loops)) > 0:
        raise ir.error(view.op, f"{len(sizes)} tile sizes given, but {describe_loops(view)}; remove {surplus}")
    for name, size in zip(view.loop_names, sizes, strict=False):
        if isinstance(size, int) and not 0 <= size < 1 << 48:
            problem = "is negative" if size < 0 else "is too large"
            raise ir.error(view.op, f"tile size {size} for loop {name} {problem}; 0 leaves a loop alone")
    steps = {loop: size for loop, size in enumerate(sizes) if size != 0}
    view.require_cut(steps)
    return steps


def loop_nest(
    b: Build, view: Domain, steps: dict[int, Mixed], inits: Sequence[SSAValue]
) -> tuple[list[Loop], Build, dict[int, Span]]:
    """Loops over the op's tiles that carry the tensors among `inits`; a builder in the innermost; and its tile."""
    # A size that is only known at run time may turn out to be 0 or less.
    bounds = {loop: (b.index(view.extent(loop)), b.maximum(1, step)) for loop, step in steps.items()}
    limits = [(b.constant(0), b.ssa(size), b.ssa(step)) for size, step in bounds.values()]
    loops: list[Loop] = []
    for limit in limits:
        loop, b = b.loop(*limit, loops[-1].carried if loops else [init for init in inits if ir.is_tensor(init)])
        if loops:
            ir.terminator(loops[-1].op).set_operands(loop.op.results)
        loops.append(loop)
    window = {}
    for (number, (size, step)), loop in zip(bounds.items(), loops, strict=True):
        (variable,) = loop.variables
        variable.name_hint = view.loop_names[number]
        window[number] = Span(variable, b.minimum(step, Index.leaf(size) - variable))
    return loops, b, window


@dataclass(frozen=True)
class TilePass(Pass):
    """Tile each contraction by these sizes, or else for this CPU's caches. A zero leaves a loop alone."""

    name = "gemmc-tile"
    sizes: tuple[int, ...] = ()

    def run(self, root: Operation) -> None:
        for op in contractions(root):
            tile_using_for(op, self.sizes or cache_tiles(op, target.select().l2_bytes))


@STEPS.on("structured.tile_using_for", consumes=True)
def _tile_using_for_step(state: State, step: Operation) -> Results:
    require_loops(step, "static_sizes")
    require_fixed(step)
    targets = state.sized_targets(step, ("sizes", "static_sizes"))
    order, given, rows = ir.ints(step, "interchange"), marked(step, "static_sizes"), []
    for op, (sizes,) in targets:
        tiled = tile_using_for(op, sizes, order)
        loops = iter(tiled.loops)  # A parameter that holds 0 makes no loop, and its result stays empty.
        nest = (loop for loop in (*order, *range(len(order), len(sizes))) if loop in given)
        rows.append([tiled.op, *(next(loops) if sizes[loop] != 0 else None for loop in nest)])
    return columns(rows, len(step.results))


@STEPS.on("structured.tile_using_forall", consumes=True)
def _tile_using_forall_step(state: State, step: Operation) -> Results:
    if any(operand_groups(step)[group] for group in ("packed_threads", "packed_sizes")):
        raise Misuse(WHOLE_LIST)
    targets = state.sized_targets(step, ("sizes", "static_tile_sizes"), ("threads", "static_num_threads"))
    tiled = (tile_using_forall(op, sizes, threads, step.properties.get("mapping")) for op, (sizes, threads) in targets)
    return columns(((each.op, each.loops) for each in tiled), 2)


@STEPS.on("structured.scalarize", consumes=True)
def _scalarize_step(state: State, step: Operation) -> Results:
    return [[scalarize(op).op for op in state.targets(step)]]
