"""Decides how the operands reach the registers: packed or in place, and with what prefetching."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

from gemmc.dialects.core import ir
from gemmc.passes.graph.generics import window_loops
from gemmc.passes.schedule.cpu.plan import Packing, Prefetch
from gemmc.passes.schedule.cpu.problem import SHALLOW, Problem
from gemmc.passes.schedule.cpu.registers import PAGE, Tile

_GATHERED_ROWS = 4
"""How far ahead a B with gaps in its rows is fetched."""


def b_bytes(p: Problem) -> int:
    return p.depth * p.size(p.n) * p.bytes // p.dot_terms


def _is_far(p: Problem) -> bool:
    """Whether a walk down B's columns would wait for memory, as the hardware would not see it coming."""
    pitch = p.pitch(p.b or 0, p.k)
    beyond = pitch is None or pitch > p.target.stride_reach or b_bytes(p) > p.costs.l3_bytes
    return beyond and b_bytes(p) > p.target.l2_bytes


def _ahead(p: Problem, operand: int, along: int | None, distance: int) -> tuple[int, ...]:
    """A distance along one loop, as an offset in each of an operand's dimensions."""
    return tuple(distance if loop == along else 0 for loop in p.loops_of(operand))


def _is_gathered_from_afar(p: Problem) -> bool:
    """Whether a B beyond L2 has gaps in its rows. So many loads leave the CPU no room to run ahead to the next."""
    if p.b is None or p.decoded or p.along(p.b) is not None or p.loops_of(p.b)[-1] != p.n:
        return False
    return 2 * p.elements(p.b) * p.bytes > p.target.l2_bytes


def packs_b(p: Problem) -> bool:
    """Whether B is packed for a tile that runs along n."""
    if p.b is None:
        return False
    if p.packs is not None:
        return p.packs
    if p.decoded and p.is_bound(p.b):
        return p.all_rows > p.costs.few_rows
    if p.is_bound(p.b):
        return True
    if p.is_store_bound:
        return False
    if p.along(p.b) != p.n:  # One tile of rows may as well gather a B that has no adjacent elements.
        return p.size(p.m) > (4 if p.along(p.b) is None else 1)
    if p.is_converted(p.b):
        return p.size(p.m) > (6 if p.dot_terms > 1 and p.is_static(p.m) else p.costs.few_rows)
    pitch = p.pitch(p.b, p.k)
    if b_bytes(p) <= p.costs.resident_share * p.target.l1_bytes:
        return False
    if pitch is None:
        # In place, a wide B is walked panel by panel, and a large output then down its columns.
        most = max(4 * p.target.l2_bytes, p.elements(p.b) * p.bytes // 4)
        writes_far = p.size(p.n) > p.size(p.m) and p.output_bytes > most
        return p.all_rows > (1 if writes_far else 2) * p.costs.few_rows
    if _is_far(p):
        patience = 1
    elif pitch % PAGE == 0:  # Such rows compete for the same few lines of each cache.
        patience = 2
    else:
        patience = min(4, p.costs.patience) if pitch > 1024 else p.costs.patience
    return p.size(p.m) > patience * p.costs.few_rows


def packings(p: Problem, tile: Tile) -> tuple[Packing, ...]:
    if p.a is None or p.b is None or (p.depth <= tile.steps and p.is_static(p.k)):
        return ()
    interleaved, once = p.dot_terms > 1 and not tile.along_k, p.is_bound(p.b)
    loops = 2 + len(p.outer_rows)
    if p.decoded:  # It stays as small as it is stored. Many rows repay decoding each block of it into a buffer.
        arrays = [number for number in p.b_inputs if p.n in p.loops_of(number)]
        stored = [Packing(number, loops, once=True, stored=True) for number in arrays if once]
        crowded = [Packing(p.a, loops)] if tile.rows > 6 and p.pitch(p.a, p.m) in range(0, 1 << 30, PAGE // 2) else []
        return () if tile.along_k else (*stored, *([Packing(p.b, loops)] if packs_b(p) else crowded))
    if tile.along_k:
        turns_in_registers = p.is_static(p.m) and p.along(p.b) == p.n  # One tile of rows does so as fast as packing.
        is_reused = once or p.all_rows > (tile.rows if turns_in_registers else 1)
        return (Packing(p.b, loops, p.k, once=once),) if p.along(p.b) != p.k and is_reused else ()
    # A block's rows are short pieces of B's, read through masks if n is dynamic, and the hardware fetches none ahead.
    all_of_b = p.elements(p.b) * p.bytes // p.dot_terms
    is_far = not (once or p.is_static(p.n)) and p.along(p.b) == p.n and all_of_b > p.target.l2_bytes
    ahead = _ahead(p, p.b, p.k, p.costs.packing_lookahead) if is_far else ()
    if not once and _is_gathered_from_afar(p):
        ahead = _ahead(p, p.b, p.k, _GATHERED_ROWS)
    piece = (p.lanes, p.lanes) if p.transposes_b and tile.steps == 1 else ()
    b_packing = Packing(p.b, loops, p.k if interleaved else p.n, interleaved, once, ahead, piece=piece)
    packed = [b_packing] if packs_b(p) else []
    if window_loops(p.view) or (once and p.outer_rows):
        return tuple(packed)
    last = p.k if interleaved else None
    may_be_tall = p.size(p.m) > (4 if p.is_static(p.m) else 1) * p.costs.few_rows
    is_brief = p.depth <= 2 * SHALLOW and p.size(p.n) <= 12 * p.lanes  # The lines of a tile's rows stay in L1.
    if (p.dot_terms < 4 or p.side > 1) and p.is_converted(p.a) and p.size(p.n) > tile.columns:
        packed.append(Packing(p.a, 1 if packed else 2, last, interleaved))
    elif packed and p.along(p.a) == p.m and p.size(p.n) > tile.columns and may_be_tall and not is_brief:
        packed.append(Packing(p.a, 2, last, interleaved))
    return tuple(packed)


def walks_columns(p: Problem, tile: Tile, packed: Sequence[Packing]) -> bool:
    """Whether each step reads another line of a large A, in place. The next tiles of rows need those lines again."""
    if p.a is None or p.decoded or tile.along_k or window_loops(p.view) or len(p.view.reductions) > 1:
        return False
    is_large = p.size(p.m) > 4 * p.costs.few_rows and 2 * p.size(p.m) * p.depth * p.bytes >= p.target.l2_bytes
    return is_large and p.closest(p.a) == p.m and all(packing.operand != p.a for packing in packed)


def next_rows(p: Problem, tile: Tile, packed: tuple[Packing, ...]) -> Prefetch | None:
    """Fetches the next tile's rows of an A that comes from memory: one that is tall or huge, or that may be.

    Or else the next rows of a B that is gathered in place.
    """
    if p.decoded or window_loops(p.view):
        return None
    if p.a is not None and walks_columns(p, tile, packed):
        return Prefetch(p.a, _ahead(p, p.a, p.m, max(16, 2 * tile.rows)), near=True)
    if p.b is not None and not (packed or tile.along_k) and _is_gathered_from_afar(p):
        return Prefetch(p.b, _ahead(p, p.b, p.k, _GATHERED_ROWS))
    if p.a is None or tile.along_k or p.along(p.a) != p.k or p.depth < 4 * p.lanes:
        return None
    size = p.size(p.m) * p.depth * ir.element_bytes(p.view.inputs[p.a])
    is_tall = p.size(p.n) <= p.costs.tall_vectors * p.lanes and size >= p.costs.tall_caches * p.target.l2_bytes
    may_be_far = size > p.costs.l3_bytes if p.is_static(p.m) else p.costs.spare_slots and size >= p.costs.l3_bytes
    is_far = bool(packed) and may_be_far
    if not (is_tall or is_far) or any(packing.operand == p.a for packing in packed):
        return None
    return Prefetch(p.a, _ahead(p, p.a, p.m, tile.rows))


def near_rows(p: Problem, tile: Tile) -> Prefetch | None:
    """Fetches into L1 the next rows of a B that is read in place, or for dot products what comes next of A.

    Of a large B with few rows, it fetches the next columns into L2 instead.
    """
    if not p.costs.near_rows or p.a is None or p.b is None or p.decoded or window_loops(p.view):
        return None
    if tile.along_k:
        has_room = 4 * tile.rows * p.depth * p.bytes <= p.target.l1_bytes
        is_read_once = p.size(p.n) <= tile.columns and p.along(p.a) == p.k
        if not is_read_once or p.size(p.m) * p.depth * p.bytes <= p.target.l1_bytes:
            return None
        ahead = _ahead(p, p.a, p.m, tile.rows) if has_room else _ahead(p, p.a, p.k, 4 * p.lanes)
        return Prefetch(p.a, ahead, near=True)
    is_walked = not packs_b(p) and p.along(p.b) == p.n and p.size(p.n) > tile.columns and p.size(p.m) > 1
    is_large = p.size(p.n) > 4 * tile.columns and p.elements(p.b) * p.bytes > p.target.l2_bytes
    is_brief = p.size(p.m) <= p.costs.few_rows and p.costs.stored_depth < p.depth <= 2 * SHALLOW
    if is_walked and is_large and is_brief:
        return Prefetch(p.b, _ahead(p, p.b, p.n, 2 * tile.columns))  # So short a walk has ended before memory answers.
    is_far = b_bytes(p) > p.target.l1_bytes and p.size(p.k) > SHALLOW
    return Prefetch(p.b, _ahead(p, p.b, p.k, p.costs.near_rows), near=True) if is_walked and is_far else None


def near_panel(p: Problem, tile: Tile, packed: Sequence[Packing]) -> Prefetch | None:
    """Fetches into L1 the next steps of a packed B that many rows read from L2."""
    if not p.costs.near_steps or p.b is None or p.decoded or tile.along_k or tile.steps > 1 or p.is_converted(p.b):
        return None
    is_in_l2 = any(packing.operand == p.b for packing in packed) and b_bytes(p) > 4 * p.target.l1_bytes
    has_room = tile.rows >= 4 and p.size(p.m) > p.costs.few_rows
    return Prefetch(p.b, (p.costs.near_steps * tile.columns,), near=True) if is_in_l2 and has_room else None


def streaming(p: Problem, tile: Tile) -> tuple[int, Prefetch | None]:
    """How many rows of a large B that stays in place are walked side by side, and what is fetched ahead in them.

    0 rows stands for all of them.
    """
    if p.b is None or tile.along_k or packs_b(p) or p.along(p.b) != p.n or len(p.view.reductions) > 1 or p.decoded:
        return 0, None
    is_wide = p.size(p.n) > 4 * tile.columns
    is_read_once = is_wide and 1 < p.size(p.m) <= 4 and b_bytes(p) > p.target.l1_bytes and not p.is_converted(p.b)
    if is_read_once and p.costs.near_rows:  # Fetching the next tile of these rows suits the hardware's own order.
        is_slow_to_store = p.transposed and b_bytes(p) <= 2 * p.target.l2_bytes
        rows = 2 * p.costs.near_rows * (tile.rows if is_slow_to_store else 1)
        return rows, Prefetch(p.b, _ahead(p, p.b, p.n, tile.columns), near=True)
    may_be_wide = (p.longest(p.n) or inf) > tile.columns
    if p.m is None and p.costs.near_rows and may_be_wide and b_bytes(p) > p.target.l1_bytes and not p.is_converted(p.b):
        return 2 * p.costs.near_rows, None
    if not is_wide or p.size(p.k) <= 128:
        stores_rows = p.along(len(p.view.inputs)) == p.n  # Scattered sums are slow to store after each block.
        room = p.target.l1_bytes if p.costs.walks_in_l1 and stores_rows else p.target.l2_bytes
        depth = max(1, room // 2 // p.bytes // (p.size(p.n) + min(p.size(p.m), 4 * p.costs.few_rows)) // 64) * 64
        is_revisited = p.size(p.m) > tile.rows or p.size(p.n) > tile.columns
        is_long = p.is_static(p.k) or p.size(p.k) > 4 * depth
        return (depth if is_revisited and is_long else 0), None  # Both stay in cache meanwhile.
    if p.size(p.m) <= 3 and b_bytes(p) > p.target.l2_bytes and not p.is_converted(p.b):
        return p.costs.followed_rows, None  # So few sums cost little to load and store.
    if not _is_far(p):
        return 0, None
    return p.costs.streamed_rows, Prefetch(p.b, _ahead(p, p.b, p.n, 2 * tile.columns))
