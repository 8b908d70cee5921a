"""Producer fusion: a loop computes each tile of a tensor where it uses it.

    P = matmul(A, B)                       for i in range(0, M, 4):
    for i in range(0, M, 4):        =>         p = matmul(A[i : i + 4], B)
        C[i : i + 4] = relu(P[i : i + 4])      C[i : i + 4] = relu(p)

A producer of what the loop updates, such as a fill, runs on the first visit to each tile and on no other.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from xdsl.ir import Operation, OpResult, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.ir import Mixed
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, projected_dims
from gemmc.dialects.core.views import Loop, Slice
from gemmc.passes.analysis.bounds import Range, equal
from gemmc.passes.analysis.boxes import is_dense, same_box
from gemmc.passes.analysis.cover import Cover
from gemmc.passes.analysis.effects import is_pure
from gemmc.passes.analysis.flow import is_undefined
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.reading import is_read
from gemmc.passes.build import Build
from gemmc.passes.rewriting import erase_if_dead, free_values, replace, wrap
from gemmc.passes.transform_dialect.arguments import require_loops, static_sizes
from gemmc.passes.transform_dialect.state import STEPS, Results, State, columns
from gemmc.passes.transforms.cut import Span, cut, cut_refusal
from gemmc.passes.transforms.domain import domain_of
from gemmc.passes.transforms.tile import Tiled, tile_using_for, tile_using_forall


def tile_and_fuse(
    op: Operation, sizes: Sequence[Mixed], interchange: Sequence[int] = (), parallel: bool = False
) -> Tiled:
    """Tile an op, and fuse into its loops every op that it depends on, as far as that is possible."""
    tiled = tile_using_forall(op, sizes) if parallel else tile_using_for(op, sizes, interchange)
    for loop in tiled.loops[:1]:
        while any(_fuse_tiles(producer, loop) for producer in _producers(loop)):
            pass
    return tiled


def fuse_into(producer: Operation, container: Operation) -> list[Operation]:
    """The copies of the producer in the container. It is its own if it has to stay in front to run exactly once."""
    used = any(ir.definer(value) is producer for value in free_values(container))
    if not used or not container.regions:
        raise ir.error(producer, f"{container.name} uses no result of {producer.name}, so there is nothing to fuse")
    if not is_pure(producer):
        raise ir.error(producer, f"cannot fuse {producer.name}, which touches memory; fuse before bufferizing")
    fused = _fuse_tiles(producer, container)
    for result in () if fused else producer.results:
        for use in [use for use in result.uses if use.operation is not container]:
            if container.is_ancestor(use.operation):
                user = use.operation
                anchor = user.parent_op() if user.name == "tensor.parallel_insert_slice" else user
                assert anchor is not None
                fused.append(Build.before(anchor).insert(producer.clone()))
                user.operands[use.index] = fused[-1].results[result.index]
    erase_if_dead(producer)
    return fused or [producer]


def _producers(loop: Operation) -> list[Operation]:
    found = (ir.definer(value, Trait.TILEABLE) for value in free_values(loop))
    return list(dict.fromkeys(op for op in found if op and is_pure(op)))


def _fuse_tiles(producer: Operation, container: Operation) -> list[Operation]:
    if not ir.is_a(producer, Trait.STRUCTURED):
        return _fuse_other(producer, container) if ir.is_a(producer, Trait.TILEABLE) else []
    view, fused = Structured.of(producer), []
    for result in producer.results:
        dims = projected_dims(view.output_maps[result.index])
        if dims is None or set(dims) & set(view.reductions) or cut_refusal(view, dims):
            continue
        for use in list(result.uses):
            user = use.operation
            if not container.is_ancestor(user):
                continue
            if user.name == "tensor.extract_slice" and is_dense(Slice.of(user)):
                fused.append(_recompute(view, result, user))
            elif ir.is_a(user, Trait.COUNTED_LOOP):
                fused += _initialise(view, result, user, use.index)
    erase_if_dead(producer)
    return fused


def _fuse_other(producer: Operation, container: Operation) -> list[Operation]:
    """Of an op whose loops are the leading dimensions of its one result."""
    domain, (result,), fused = domain_of(producer), producer.results, []
    for extract in [user for user in ir.users(result) if user.name == "tensor.extract_slice"]:
        tile = Slice.of(extract)
        window = _window(range(ir.rank(result)), tile)
        fits = window.keys() <= set(domain.loops) and not domain.refusal(window)
        if fits and is_dense(tile) and container.is_ancestor(extract):
            b = Build.before(extract)
            piece = domain.cut(b, window, domain.outputs(Build.before(producer)))
            replace(extract, [b.cast(piece.results[0], tile.part.type)])
            fused.append(piece.op)
    erase_if_dead(producer)
    return fused


def _window(loops: Sequence[int], tile: Slice) -> dict[int, Span]:
    """The loops of which the tile has only a part, given the loop of each dimension."""
    spans = zip(loops, tile.offsets, tile.sizes, Index.sizes(tile.whole), strict=True)
    return {loop: Span(offset, size) for loop, offset, size, whole in spans if offset != 0 or not equal(size, whole)}


def _tile_of(b: Build, view: Structured, result: OpResult, tile: Slice, output: SSAValue) -> Operation:
    """The producer cut to a tile of one result, which it writes into `output`."""
    op = cut(b, view, _window(projected_dims(view.output_maps[result.index]) or (), tile)).op
    position = len(view.inputs) + result.index
    unused = ir.definer(op.operands[position], "tensor.extract_slice")
    op.operands[position] = b.before(op).cast(output, op.operands[position].type)
    if unused:
        erase_if_dead(unused)
    return op


def _recompute(view: Structured, result: OpResult, extract: Operation) -> Operation:
    b, tile, start = Build.before(extract), Slice.of(extract), view.outputs[result.index]
    if is_undefined(start) or not view.reads(len(view.inputs) + result.index):
        spare = _spare(extract)
        output = b.slice(spare, tile.offsets, tile.sizes) if spare else b.empty(tile.sizes, start)
    else:
        output = b.slice(start, tile.offsets, tile.sizes)
    op = _tile_of(b, view, result, tile, output)
    replace(extract, [b.cast(op.results[result.index], tile.part.type)])
    return op


def _spare(extract: Operation) -> SSAValue | None:
    """A tensor that the loop is about to overwrite in the same box, so that the tile needs no buffer of its own."""
    loop, tile = extract.parent_op(), Slice.of(extract)
    for carried in Loop.of(loop).carried if loop and ir.is_a(loop, Trait.COUNTED_LOOP) else ():
        slices = [Slice.of(op) for op in ir.users(carried) if op.name == "tensor.extract_slice"]
        fits = slices and all(same_box(tile, other) and not is_read(other.part) for other in slices)
        if fits and ir.element(carried) == ir.element(tile.part):
            return carried
    return None


def _initialise(view: Structured, result: OpResult, loop: Operation, position: int) -> list[Operation]:
    cover = Cover.of(loop, position - Loop.of(loop).init_position(0))
    if cover is None or len(cover.extracts) != 1 or not all(map(_repeats_in_order, cover.repeats)):
        return []
    (extract,), fused = cover.extracts, []
    tile = Slice.of(extract)

    def first_visit(b: Build) -> list[SSAValue]:
        fused.append(_tile_of(b, view, result, tile, tile.part))
        return [b.cast(fused[0].results[result.index], tile.part.type)]

    def initialised(part: SSAValue) -> SSAValue:
        b = Build.after(extract)
        if not cover.repeats:
            return first_visit(b)[0]
        firsts = [b.compare("eq", repeat.variable, b.ssa(repeat.lower)) for repeat in cover.repeats]
        first = reduce(lambda left, right: b.arith("arith.andi", left, right), firsts)
        return b.branch(first, first_visit, lambda _: [part]).results[0]

    wrap(tile.part, initialised)
    loop.operands[position] = view.outputs[result.index]
    return fused


def _repeats_in_order(repeat: Range) -> bool:
    """Whether a loop that revisits the tiles has a first iteration."""
    return repeat.loop.name == "scf.for" and repeat.always_runs


@STEPS.on("structured.fuse", consumes=True)
def _fuse_step(state: State, step: Operation) -> Results:
    parallel, rows = ir.flag(step, "use_forall"), []
    if not parallel:
        require_loops(step, "static_tile_sizes")
    lists = ("sizes", "static_tile_sizes"), ("order", "static_tile_interchange")
    for op, (sizes, order) in state.sized_targets(step, *lists):
        tiled = tile_and_fuse(op, sizes, static_sizes(order, "an interchange"), parallel)
        rows.append([tiled.op, *tiled.loops])
    return columns(rows, len(step.results))


@STEPS.on("structured.fuse_into_containing_op", consumes=True)
def _fuse_into_step(state: State, step: Operation) -> Results:
    container, fused = state.one(step.operands[1], "the container"), []
    producers = state.targets(step)

    def is_used_inside(op: Operation) -> bool:
        return any(container.is_ancestor(user) for result in op.results for user in ir.users(result))

    while producers:  # A producer becomes fusable once its consumers are in the container.
        producer = next(filter(is_used_inside, producers), producers[0])
        producers.remove(producer)
        fused += fuse_into(producer, container)
    return [fused, [container]]
