"""Picks a plan from the shapes and the target."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from gemmc.limits import SUM_BLOCK
from gemmc.passes.analysis.bounds import at_most
from gemmc.passes.analysis.loops import extent
from gemmc.passes.graph.generics import window_loops
from gemmc.passes.schedule.cpu.blocks import choose_blocks
from gemmc.passes.schedule.cpu.memory import b_bytes, near_panel, near_rows, next_rows, packings, packs_b, streaming
from gemmc.passes.schedule.cpu.plan import CpuPlan, Packing
from gemmc.passes.schedule.cpu.problem import SHALLOW, Problem
from gemmc.passes.schedule.cpu.registers import Tile, best_tile, fitted_length
from gemmc.passes.schedule.cpu.tiny import flat_plan
from gemmc.passes.schedule.sizes import ceil_div


def choose_plan(p: Problem) -> CpuPlan:
    if plan := flat_plan(p):
        return plan
    p = _oriented(p)
    tile = best_tile(p, packs_b(p))
    return plan_around(p, tile, packings(p, tile))


def plan_around(p: Problem, tile: Tile, packed: tuple[Packing, ...]) -> CpuPlan:
    """The blocks, the order and the rest that suit this tile and packing."""
    view, (m, n, k) = p.view, (p.m, p.n, p.k)
    streamed, prefetch = streaming(p, tile)
    blocks, threaded = choose_blocks(p, tile, packed, streamed)
    sizes = {m: tile.rows, n: tile.columns, k: tile.steps} | {loop: p.size(loop) for loop in p.whole_loops}
    sizes |= {p.crossing: tile.steps, p.second_rows: min(p.size(p.second_rows), tile.second_rows)}
    if p.second_rows is not None and p.second_rows in blocks:
        blocks[p.second_rows] = ceil_div(blocks[p.second_rows], tile.second_rows) * tile.second_rows
    # The inner loop goes again and again over the operand that is in cache, and the outer once over the other.
    b_is_packed = any(packing.operand == p.b for packing in packed)
    b_is_near = b_is_packed or b_bytes(p) <= p.target.l1_bytes
    inner = [loop for loop in ((m, n) if b_is_near or p.size(m) > p.size(n) else (n, m)) if loop is not None]
    if p.is_store_bound:  # A panel of B stays in L1 for the few rows of a block.
        inner.sort(key=lambda loop: loop != n)
    rows = [*([] if not packed and (_is_b_smaller(p) or p.is_store_bound) else p.outer_rows), *inner]
    if tile.second_rows > 1 or (not packed and p.b is not None and p.depth <= SHALLOW and _has_batch_after_rows(p)):
        rows = []  # Memory bounds these, and is best walked in its order.
    by_panels = p.reuses_fixed_b and len(packed) == 1 and not tile.along_k and _rows_fit(p, blocks)
    if by_panels:  # One panel of B serves all rows, while the next is on its way.
        rows.sort(key=lambda loop: loop != n)
    whole_steps = {packing.operand for packing in packed} == {0, 1}
    return CpuPlan(
        blocks=tuple(blocks.get(loop, 0) for loop in view.loops),
        tile=tuple(sizes.get(loop, 1) for loop in view.loops),
        order=(*(loop for loop in p.group.output_loops if loop not in rows), *rows),
        threaded=threaded,
        tasks=(2 * p.target.threads, m) if threaded and b_is_packed and m is not None and not p.is_static(m) else None,
        deeper=_deeper(p, blocks) if streamed else None,
        packed=packed,
        along_k=tile.along_k,
        innermost=k,
        along=n if p.transposed else None,
        unroll=_unroll(p, tile, blocks.get(k, 0) if k is not None else 0),
        peeled=(*(loop for loop in inner if p.is_static(loop)), *([k] if k is not None and not whole_steps else [])),
        branched=_branches(p, tile),
        prefetch=prefetch or next_rows(p, tile, packed) or near_rows(p, tile) or near_panel(p, tile, packed),
        next_output=tile.columns if p.is_store_bound and p.costs.near_rows else 0,
        next_panel=_depth(p, blocks) * tile.columns * p.bytes if by_panels else 0,
        finish=_finish(p) if b_is_packed and p.finishes_apart and not p.transposed else (),
    )


def _has_batch_after_rows(p: Problem) -> bool:
    loops = p.group.output_loops
    return p.m in loops and any(loop not in p.outer_rows for loop in p.batch if loops.index(loop) > loops.index(p.m))


def _is_b_smaller(p: Problem) -> bool:
    """Whether all its matrices together take less memory than A's, so that it had better be the one read again."""
    return p.a is not None and p.b is not None and p.elements(p.b) < p.elements(p.a)


def _depth(p: Problem, blocks: dict[int, int]) -> int:
    return prod(blocks.get(loop, p.size(loop)) for loop in p.view.reductions)


def _rows_fit(p: Problem, blocks: dict[int, int]) -> bool:
    """Whether a block of A stays in L2."""
    loops = set(p.view.loops) - (window_loops(p.view) & set(p.view.reductions)) - {p.n}
    return prod(blocks.get(loop, p.size(loop)) for loop in loops) * p.bytes <= p.target.l2_bytes


def _finish(p: Problem) -> tuple[int, ...]:
    return tuple(min(p.size(loop), 4 * p.lanes) if loop == p.n else 1 for loop in p.view.loops)


def _oriented(p: Problem) -> Problem:
    """Registers run down the output's columns if that repays transposing each tile.

    A must lie that way, or serve a batch of Bs, for all of which it is transposed once.
    """
    transposed = replace(p, transposed=True)
    if p.a is None or p.decoded or window_loops(p.view) or transposed.b != p.a:
        return p
    serves_a_batch = bool(transposed.outer_rows) and transposed.transposes_b and p.depth > SHALLOW // 2
    if p.along(p.a) != transposed.n and not serves_a_batch:
        return p
    is_narrow = p.is_static(p.n) and p.size(p.n) <= 4 * p.costs.few_columns
    if not (is_narrow or (p.is_static(p.m) and (p.is_static(p.n) or p.transposes_b))):
        return p
    # With rows of unknown number, each element is stored by itself, after a test.
    transposing = ceil_div(p.depth, 1024) * (1 if p.is_static(p.m) else 2)
    return transposed if 1.15 * (_element_cycles(transposed) + transposing) < _element_cycles(p) else p


def _element_cycles(p: Problem) -> float:
    return best_tile(p, packs_b(p)).cycles / (fitted_length(p, p.m) * fitted_length(p, p.n))


def _deeper(p: Problem, blocks: dict[int, int]) -> tuple[int, int, int] | None:
    """Shallow blocks serve to walk a wide B. With a narrow one, they would only round the sums more often."""
    if p.k is None or p.n is None or p.is_static(p.n) or p.k not in blocks or not p.view.sums_floats:
        return None
    return p.k, SUM_BLOCK // 2, p.n


def _unroll(p: Problem, tile: Tile, block: int) -> int:
    """All of a short reduction, and otherwise enough multiply-adds in the loop's body to hide its counting."""
    vectors = tile.rows * (tile.columns if tile.along_k else ceil_div(tile.columns, p.lanes))
    if p.k is None or p.decoded or not p.is_static(p.k) or (tile.steps > p.dot_terms and not tile.along_k):
        return 1
    steps = ceil_div(block or p.size(p.k), tile.steps)
    if steps * vectors <= p.costs.unrolled_fmas and steps <= 16 and not window_loops(p.view):
        return steps
    # With few registers to spare, GCC shuffles the sums between the copies.
    return 2 if 2 * vectors <= p.target.registers and steps >= 64 else 1


def _branches(p: Problem, tile: Tile) -> tuple[tuple[int, tuple[int, ...]], ...]:
    """Each size is one more copy of the tile to compile, so a tile whose code is long gets fewer."""
    if p.b is None:
        return ()
    long = tile.steps > 1 or p.is_converted(p.b)
    few_rows = not packs_b(p) or p.size(p.m) <= p.costs.few_rows or p.is_bound(p.b)
    widths: tuple[int, ...]
    heights: tuple[int, ...]
    is_wide = p.n is not None and at_most(4 * tile.columns, extent(p.view, p.n))  # Its last tile counts for little.
    if long:
        widths, heights = () if is_wide else (2 * p.lanes,), (2,) if few_rows and p.is_converted(p.b) else ()
    elif p.transposed:
        widths, heights = (), ()
    elif few_rows:
        widths, heights = (2 * p.lanes,) if is_wide else (p.lanes, 2 * p.lanes), (2, 4)
    else:
        widths, heights = (2 * p.lanes,) if is_wide else (p.lanes, 2 * p.lanes, 3 * p.lanes), ()
    # The hardware fetches nothing ahead of a masked load, so an operand that streams by needs whole tiles without one.
    if tile.along_k:
        widths, heights = (tile.columns - 1,) if p.m is None else (), (tile.rows - 1,)
        if tile.rows > 4 and tile.columns > 2 and p.size(p.m) <= p.costs.few_rows:
            heights = (2, *heights)
    elif not packs_b(p) and b_bytes(p) > p.target.l1_bytes:
        widths = (2 * p.lanes, tile.columns - 1)
    elif p.depth <= SHALLOW and not p.transposed:  # Masked stores would take much of such a tile's time.
        widths = (p.lanes, *widths[1:2], tile.columns - 1)
        heights = (3,) if heights and p.depth > 4 else ()  # Each width gets a copy for each height.
    if p.size(p.m) > p.costs.few_rows and not tile.along_k and not p.is_bound(p.b):  # The last tile counts for little.
        heights = heights[:1] if p.size(p.m) <= 4 * p.costs.few_rows else ()
    branches = []
    for loop, sizes, whole in ((p.n, widths, tile.columns), (p.m, heights, tile.rows)):
        short = tuple(size for size in sizes if 0 < size < whole)
        if loop is not None and short and not p.is_static(loop):
            branches.append((loop, short))
    return tuple(branches)
