"""Picks a plan from the shapes and the target: what to pack, the cache blocks, and how threads share them."""

from __future__ import annotations

from math import prod

from gemmc.passes.scheduler.plan import Packing, Plan
from gemmc.passes.scheduler.problem import Problem
from gemmc.passes.scheduler.registers import Tile, best_tile, ceil_div, parts

THREAD_CYCLES = 12_000
"""Less work than this is not worth a thread."""
FEW_ROWS = 24
"""Up to so many rows of the output do not repay packing B."""
_BLOCK_DEPTH = 1024
_BLOCK_ROWS = 1024


def choose_plan(p: Problem) -> Plan:
    view, (m, n, k) = p.view, (p.m, p.n, p.k)
    tile = best_tile(p, packs_b(p))
    packed = _packings(p, tile)
    blocks, threaded = _blocks(p, tile, packed)
    sizes = {m: tile.rows, n: tile.columns, k: tile.steps}
    # Whichever of A and B is read in place is read once, and the other, which is in cache, again and again.
    rows_first = any(packing.operand == p.b for packing in packed) or _fits_l1(p) or p.size(m) > 2 * FEW_ROWS
    inner = [loop for loop in ((m, n) if rows_first else (n, m)) if loop is not None]
    whole_steps = {packing.operand for packing in packed} == {0, 1}
    return Plan(
        blocks=tuple(blocks.get(loop, 0) for loop in view.loops),
        tile=tuple(sizes.get(loop, 1) for loop in view.loops),
        order=(*(loop for loop in p.group.output_loops if loop not in inner), *inner),
        threaded=threaded,
        packed=packed,
        wide_sum=tile.wide_sum,
        unroll=_unroll(p, tile),
        peeled=(*(loop for loop in inner if p.is_static(loop)), *([k] if k is not None and not whole_steps else [])),
        branched=_branches(p, tile),
    )


def _fits_l1(p: Problem) -> bool:
    return p.depth * p.size(p.n) * p.bytes <= p.target.l1_bytes


def packs_b(p: Problem) -> bool:
    """Whether B is packed for a tile that runs along n."""
    if p.b is None:
        return False
    if p.is_bound(p.b) or (p.along(p.b) != p.n and p.size(p.m) > 1):
        return True
    if p.is_converted(p.b):
        return (p.size(p.m) > (6 if p.dot_terms > 1 else FEW_ROWS) and p.is_static(p.m)) or p.size(p.m) > FEW_ROWS
    return p.size(p.m) > FEW_ROWS and not _fits_l1(p)


def _packings(p: Problem, tile: Tile) -> tuple[Packing, ...]:
    if p.a is None or p.b is None or (p.size(p.k) <= tile.steps and p.is_static(p.k)):
        return ()
    words, once = p.dot_terms > 1 and not tile.wide_sum, p.is_bound(p.b)
    if tile.wide_sum:
        return (Packing(p.b, 2, p.k, once=once),) if p.along(p.b) != p.k else ()
    packed = [Packing(p.b, 2, p.k if words else p.n, words, once)] if packs_b(p) else []
    many_columns = p.size(p.n) > tile.columns
    if p.dot_terms == 2 and p.is_converted(p.a) and many_columns:
        packed.append(Packing(p.a, 1 if packed else 2, p.k, words))
    elif p.dot_terms == 1 and p.is_converted(p.a) and many_columns:
        packed.append(Packing(p.a, 1 if packed else 2))
    elif packed and p.along(p.a) == p.m and p.size(p.n) > 2 * tile.columns and p.size(p.m) > FEW_ROWS:
        packed.append(Packing(p.a, 2, p.k if words else None, words))
    return tuple(packed)


def _unroll(p: Problem, tile: Tile) -> int:
    """Enough multiply-adds in a loop's body to hide its counting."""
    vectors = tile.rows * (tile.columns if tile.wide_sum else ceil_div(tile.columns, p.lanes))
    if p.k is None or not p.is_static(p.k) or (tile.steps > p.dot_terms and not tile.wide_sum):
        return 1
    steps = ceil_div(p.size(p.k), tile.steps)
    return steps if steps * vectors <= 64 else 2 if vectors <= 16 and steps >= 64 else 1


def _branches(p: Problem, tile: Tile) -> tuple[tuple[int, tuple[int, ...]], ...]:
    """Each size is one more copy of the tile to compile, so a tile whose code is long gets fewer."""
    if p.b is None:
        return ()
    long = tile.steps > 1 or p.is_converted(p.b)
    few_rows = p.size(p.m) <= FEW_ROWS or p.is_bound(p.b)
    widths = (1,) if tile.wide_sum else (2 * p.lanes,) if long else (p.lanes, 2 * p.lanes, 3 * p.lanes)[: 3 - few_rows]
    heights = () if not few_rows else (2,) if long else (2, 4)
    choices = ((p.n, [n for n in widths if n < tile.columns]), (p.m, [m for m in heights if m < tile.rows]))
    return tuple(
        (loop, tuple(sizes)) for loop, sizes in choices if loop is not None and sizes and not p.is_static(loop)
    )


def _even(size: int, most: int, unit: int = 1) -> int:
    """The size of the fewest equal parts, in whole units, that are at most `most`."""
    units = ceil_div(size, unit)
    return ceil_div(units, ceil_div(units, max(1, most // unit))) * unit


def threads_for(p: Problem) -> int:
    work = prod(p.sizes) / (2 * p.lanes * p.dot_terms) + prod(p.sizes) / p.depth / p.lanes * 4
    return max(1, min(p.target.threads, int(work // THREAD_CYCLES)))


def _blocks(p: Problem, tile: Tile, packed: tuple[Packing, ...]) -> tuple[dict[int, int], bool]:
    """The size of a block along each loop that has several, and whether threads share them."""
    threads, blocks = threads_for(p), dict[int, int]()
    b_packed = any(packing.operand == p.b for packing in packed)
    widest = p.size(p.n)
    if p.k is not None and packed:
        lane_bytes = p.bytes // (1 if tile.wide_sum else p.dot_terms)
        room = (
            p.target.l1_bytes * 2 // 3 if tile.wide_sum and p.size(p.k) > 4096 else p.target.l2_bytes // 2
        ) // lane_bytes
        others = p.depth // p.size(p.k)
        most = (
            min(room // tile.columns, _BLOCK_DEPTH * 4 // lane_bytes if p.size(p.n) > tile.columns else room) // others
        )
        depth = (
            _even(p.size(p.k), most, 4 * tile.steps) if p.is_static(p.k) else max(1, most // tile.steps) * tile.steps
        )
        if depth < p.size(p.k) or not p.is_static(p.k):
            blocks[p.k] = depth
        widest = max(tile.columns, room // (min(depth, p.size(p.k)) * others)) if b_packed else widest
    blocks |= dict.fromkeys(p.batch if packed else (), 1)
    entries = prod(p.sizes[loop] for loop in p.batch)
    if threads > 1 and p.batch and not packed:
        loop = max(p.batch, key=p.size)
        if p.is_static(loop) and p.sizes[loop] >= 2 * threads:
            return {loop: ceil_div(p.sizes[loop], 4 * threads)}, True
        blocks |= dict.fromkeys(p.batch, 1) | {loop: 1 if p.is_static(loop) else 4}
    tallest = p.size(p.m)
    if any(packing.operand == p.a and packing.loops > 1 for packing in packed):
        tallest = min(tallest, p.target.l2_bytes // p.bytes // min(p.depth, _BLOCK_DEPTH) * 2)
    elif p.k in blocks and p.group.epilogue:  # The sums of a block may need a buffer.
        tallest = min(tallest, 4 * _BLOCK_ROWS)
    rows, columns = _share(p, tile, tallest, widest, threads, entries, b_packed and not p.is_bound(p.b or 0))
    if not p.is_static(p.m):
        rows = _even(min(_BLOCK_ROWS if b_packed else 2 * FEW_ROWS, max(tallest, 2 * FEW_ROWS)), _BLOCK_ROWS, tile.rows)
    if not p.is_static(p.n):
        columns = max(1, (widest if b_packed else 256 if p.view.reductions else 4096) // tile.columns) * tile.columns
    for loop, size in ((p.m, rows), (p.n, columns)):
        needed = threads > 1 or packed or (loop == p.m and p.view.reductions and not _is_brief(p))
        if loop is not None and (size < p.size(loop) if p.is_static(loop) else needed):
            blocks[loop] = size
    return blocks, threads > 1 and any(loop in blocks for loop in p.view.parallels)


def _is_brief(p: Problem) -> bool:
    return prod(p.sizes) < 2 * THREAD_CYCLES * p.lanes


def _share(
    p: Problem, tile: Tile, tallest: int, widest: int, threads: int, entries: int, packs: bool
) -> tuple[int, int]:
    """The rows and columns of a block with which the last thread finishes soonest."""
    height, width = p.size(p.m), p.size(p.n)

    def cycles(block: tuple[int, int]) -> float:
        """In multiply-adds for each step of k: those of the block, packing its B, and fetching its A and B."""
        costs = [
            r * c + (48 if packs else 8) * c + 8 * r
            for r, count in parts(height, block[0])
            for c, times in parts(width, block[1])
            for _ in range(count * times)
        ]
        if len(costs) > 64 * threads:
            return sum(costs) * min(entries, 4 * threads) / threads
        loads = [0.0] * threads
        for cost in costs * min(entries, 4 * threads):
            loads[loads.index(min(loads))] += cost
        return max(loads)

    if height * width > 1 << 32:
        return _even(height, min(tallest, 4 * _BLOCK_ROWS), tile.rows), _even(width, min(widest, 1 << 16), tile.columns)
    counts = sorted({1, 2, 3, 4, threads, *(part for part in range(1, threads) if threads % part == 0)})
    heights = (_even(height, min(tallest, ceil_div(height, count)) + tile.rows - 1, tile.rows) for count in counts)
    widths = [_even(width, min(widest, width + tile.columns - 1) // count, tile.columns) for count in counts]
    widths += (_even(width, min(widest, ceil_div(width, count) + tile.columns - 1), tile.columns) for count in counts)
    return min(((r, c) for r in dict.fromkeys(heights) for c in dict.fromkeys(widths)), key=cycles)
