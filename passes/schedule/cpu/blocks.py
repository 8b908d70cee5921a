"""Picks the cache blocks, and how threads share them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod

from gemmc.passes.schedule.cpu.memory import b_bytes, packs_b, walks_columns
from gemmc.passes.schedule.cpu.plan import Packing
from gemmc.passes.schedule.cpu.problem import Problem
from gemmc.passes.schedule.cpu.registers import Tile, parts
from gemmc.passes.schedule.sizes import ceil_div

_WALKED = 128
"""So many lines of A stay in L1 from one tile to the next, even if they share a few of its sets."""


def threads_for(p: Problem) -> int:
    vectors = prod(p.sizes) / (min(p.size(p.n), p.lanes) if p.n else p.lanes)
    idling = max(1, 4 / p.size(p.m))  # With few rows, the loads bound the speed.
    multiplying, storing = vectors / (2 * p.dot_terms) * idling, 2 * vectors / p.depth
    cycles = multiplying + storing
    return max(1, min(p.target.threads, int(cycles // p.costs.thread_cycles)))


def choose_blocks(p: Problem, tile: Tile, packed: Sequence[Packing], streamed: int) -> tuple[dict[int, int], bool]:
    """The size of a block along each loop that has several, and whether threads share them.

    `streamed` is the block of the reduction for a B that is read in place, if it has one.
    """
    threads, blocks = threads_for(p), dict[int, int]()
    b_packed = any(packing.operand == p.b for packing in packed)
    a_packed = any(packing.operand == p.a and packing.loops > 1 for packing in packed)
    # A block of A is packed anew for each block of B, so those are then shallow and wide.
    depth, widest = (
        _packed_block(p, tile, p.costs.packed_depth_bytes // (4 if a_packed and b_packed else 1)) if packed else (0, 0)
    )
    is_reused = not p.decoded or packs_b(p)
    a_packed &= is_reused
    depth = streamed or (depth if is_reused else 0)
    if walks_columns(p, tile, packed):
        depth = min(depth or _WALKED, _WALKED)
    if p.deep is not None and depth and (depth < p.size(p.deep) or not p.is_static(p.deep)):
        blocks[p.deep] = depth
    if packed:
        blocks |= {loop: 1 for loop in p.batch if loop not in p.outer_rows}
        if p.outer_rows and all(map(p.is_static, (p.m, p.n, *p.outer_rows))):
            return _with_outer_rows(p, tile, blocks, widest, threads)
        for loop in p.outer_rows if threads > 1 else ():
            if not p.is_static(loop):
                blocks[loop] = max(1, min(p.costs.block_rows // p.size(p.m), p.size(loop) // (2 * threads)))
    elif threads > 1 and p.batch:
        loop = max(p.batch, key=p.size)
        if p.is_static(loop) and p.size(loop) >= 2 * threads:
            return blocks | {loop: ceil_div(p.size(loop), 4 * threads)}, True
        blocks |= dict.fromkeys(p.batch, 1) | {loop: 1 if p.is_static(loop) else 2}

    if p.is_store_bound:  # The output is written in its order.
        blocks = dict.fromkeys(p.batch, 1) | blocks

    tallest = p.size(p.m) * (1 if p.is_static(p.m) else 3)  # A length may well exceed what is expected.
    if a_packed:
        tallest = min(tallest, p.target.l2_bytes // p.bytes // min(p.depth, depth))
    elif p.deep in blocks and p.group.epilogue:  # The sums of a block may need a buffer.
        tallest = min(tallest, 4 * p.costs.block_rows)
    rows, columns = _share(p, tile, tallest, widest if b_packed else p.size(p.n), threads, b_packed)
    if not p.is_static(p.m):
        most = min(tallest, p.costs.block_rows) if b_packed and not p.is_bound(p.b or 0) else 192
        if p.reuses_fixed_b:  # These rows stay in L2 while the panels of B pass by.
            most = min(
                most, max(4 * tile.rows, p.target.l2_bytes // p.bytes // min(p.depth, depth or p.depth) - tile.rows)
            )
        rows = ceil_div(most, tile.rows) * tile.rows
    if not p.is_static(p.n):
        wanted = widest if b_packed else 512 if p.view.reductions else 4096
        columns = max(1, wanted // tile.columns) * tile.columns
    if b_packed and p.transposes_b and p.all_rows <= p.costs.few_rows:
        columns = tile.columns  # Each panel is used while it is still in L1.
    if p.is_store_bound:  # The hardware follows only so many rows of the output at a time.
        is_near = p.size(p.m) <= 2 * p.costs.few_rows and p.output_bytes <= p.target.l2_bytes
        rows = min(rows, (5 if is_near else 2) * tile.rows)
        columns = columns if p.is_static(p.n) else 32 * tile.columns
    for side, size in ((p.m, rows), (p.n, columns)):
        needed = threads > 1 or packed or ((streamed or p.is_store_bound) and side == p.m)
        if side is not None and (size < p.size(side) if p.is_static(side) else needed):
            blocks[side] = size
    return blocks, threads > 1 and any(loop in blocks for loop in p.view.parallels)


def _with_outer_rows(
    p: Problem, tile: Tile, blocks: dict[int, int], widest: int, threads: int
) -> tuple[dict[int, int], bool]:
    """Threads share the blocks of a wide B, and otherwise the rows."""
    assert p.n is not None
    count, rows = ceil_div(p.size(p.n), widest // tile.columns * tile.columns), max(p.outer_rows, key=p.size)
    tiles = ceil_div(p.size(p.n), tile.columns)
    if count > 1 or p.size(rows) < threads:
        blocks[p.n] = ceil_div(tiles, ceil_div(count, threads) * threads) * tile.columns
    if threads > 1 and count < 4 * threads:
        shares = 1 if count > 1 else 4 if p.size(rows) >= 16 * threads else 2  # More let a thread help a slower one.
        blocks[rows] = ceil_div(p.size(rows), shares * threads)
    return blocks, threads > 1


def _packed_block(p: Problem, tile: Tile, deepest: int) -> tuple[int, int]:
    """The depth of a block of B, and the most columns with which it fills half of L2."""
    size = p.bytes // (1 if tile.along_k else p.dot_terms)
    room, others = p.target.l2_bytes // 2 // size, p.depth // p.size(p.deep)
    narrow = room if p.is_static(p.deep) else 4 * deepest // size
    most = min(room // tile.columns, deepest // size if p.size(p.n) > tile.columns else narrow) // others
    steps = tile.steps if p.deep == p.k else 1
    depth = _even(p.size(p.deep), most, 4 * steps) if p.is_static(p.deep) else max(1, most // steps) * steps
    return depth, max(tile.columns, room // (min(depth, p.longest(p.deep) or depth) * others))


def _even(size: int, most: int, unit: int = 1) -> int:
    """The size of the fewest equal parts, in whole units, that are at most `most`."""
    units = ceil_div(size, unit)
    return ceil_div(units, ceil_div(units, max(1, most // unit))) * unit


def _share(p: Problem, tile: Tile, tallest: int, widest: int, threads: int, packs: bool) -> tuple[int, int]:
    """The rows and columns of a block with which the last thread finishes soonest."""
    height, width = p.size(p.m), p.size(p.n)
    entries = min(prod(map(p.size, p.batch)), 4 * threads)
    fetching = 16 if packs and not p.is_bound(p.b or 0) else 6 if b_bytes(p) > p.target.l1_bytes else 1

    def cycles(block: tuple[int, int]) -> float:
        """In multiply-adds for each step of k: those of the block, and fetching or packing its A and B."""
        kinds = [
            (r * c + fetching * c + 8 * r, count * times)
            for r, count in parts(height, block[0])
            for c, times in parts(width, block[1])
        ]
        if sum(count for _, count in kinds) > 64 * threads:
            return sum(cost * count for cost, count in kinds) * entries / threads
        loads = [0.0] * threads
        for cost in [cost for cost, count in kinds for _ in range(count)] * entries:
            loads[loads.index(min(loads))] += cost
        return max(loads)

    def sizes(length: int, most: int, unit: int) -> list[int]:
        fewest = ceil_div(length, max(unit, most // unit * unit)) if length > most else 1
        divisors = (count for count in range(1, threads + 1) if threads % count == 0)
        counts = {*range(fewest, fewest + 4), *(ceil_div(fewest, count) * count for count in divisors)}
        return sorted({ceil_div(ceil_div(length, unit), count) * unit for count in counts}, reverse=True)

    return min(product(sizes(height, tallest, tile.rows), sizes(width, widest, tile.columns)), key=cycles)
