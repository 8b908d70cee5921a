"""Picks the register tile, by estimating cycles on a core with two multiply-add units and two load ports."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gemmc.dialects.core import ir
from gemmc.passes.schedule.cpu.problem import ASSUMED_SIZE, Problem

FEW_COLUMNS = 4
_LATENCY = 4.75
"""Of a multiply-add: 4 cycles, and some slack, without which every stall counts."""
_L2_BYTES = 24
"""What a core reads from its L2 in a cycle."""
PAGE, _LINE = 4096, 64


class Tile(NamedTuple):
    rows: int
    columns: int
    steps: int
    wide_sum: bool
    cycles: float
    """For one entry of the batch."""


def ceil_div(size: int, step: int) -> int:
    return -(-size // step)


def parts(size: int, step: int) -> list[tuple[int, int]]:
    """The sizes of the tiles, each with its count."""
    return [(part, count) for part, count in ((step, size // step), (size % step, 1)) if part and count]


def best_tile(problem: Problem, packs: bool) -> Tile:
    return ranked_tiles(problem, packs)[0]


def ranked_tiles(p: Problem, packs: bool) -> list[Tile]:
    """The best first. `packs` says whether B would be packed for a tile that runs along n."""
    if not p.view.reductions:
        rows, columns = (1, 2 * p.lanes) if p.m is None else (p.lanes, p.lanes)
        return [Tile(min(p.size(p.m), rows), min(p.size(p.n), columns), 1, False, 0)]
    return sorted((*_along_n(p, packs), *_along_k(p)), key=lambda tile: tile.cycles)


def _length(p: Problem, loop: int | None) -> int:
    """A tile has to suit any length of a dynamic loop, so it is fitted to a long one that every tile divides."""
    return p.size(loop) if p.is_static(loop) or (loop == p.n and p.size(loop) <= FEW_COLUMNS) else 15 * 7 * ASSUMED_SIZE


def _most_rows(p: Problem, number: int | None, loop: int | None) -> int:
    """Rows at an unknown pitch take an address register each, and rows a page apart evict each other."""
    pitch = None if number is None else p.pitch(number, loop)
    if pitch is None or not p.is_static(loop):
        return min(6, p.size(loop))
    ways, most = max(6, p.target.l1_bytes // PAGE - 4), min(16, p.size(loop))
    sets = [row * pitch % PAGE // _LINE for row in range(most)] if pitch > _LINE else []
    return next((row for row, line in enumerate(sets) if sets[:row].count(line) == ways), most)


def _along_n(p: Problem, packs: bool) -> Iterator[Tile]:
    height, width, steps = _length(p, p.m), ceil_div(_length(p, p.n), p.lanes), p.depth / p.dot_terms
    vectors = [number for number in range(len(p.view.inputs)) if p.n in p.loops_of(number)]
    gathers = not packs and any(p.along(number) != p.n for number in vectors)
    aligned = packs or p.size(p.n) * p.bytes < 64
    loads = p.lanes if gathers else p.dot_terms if not packs and p.dot_terms > 1 else 1 if aligned else 1.5
    cached = p.depth * p.size(p.n) * p.bytes <= p.target.l1_bytes * p.dot_terms
    converting = 0 if packs or p.b is None or not p.is_converted(p.b) else 2 * p.dot_terms - 1
    spare = 1 + (p.dot_terms == 2)
    copies = packs and p.b is not None and not p.is_bound(p.b)
    packing = steps * width * height / p.size(p.m) * (4 if p.along(p.b or 0) == p.n else 10) * copies

    pairs = p.target.pairs_rows and 0 < _length(p, p.n) % p.lanes <= p.lanes // 2

    def sums(r: int, v: int, is_last: bool) -> tuple[int, int]:
        """The registers that hold a tile, and those that its blends take."""
        return (r * v - r // 2, 4) if pairs and is_last and min(r, v) > 1 else (r * v, 0)

    def cycles(r: int, v: int, is_last: bool) -> float:
        streaming = 0 if cached else (v + (not aligned)) * p.target.vector_bytes / _L2_BYTES
        products = (sums(r, v, is_last)[0] + r * v / 4) / 1.25  # A blend delays a multiply-add now and then.
        step = max((products + converting * v) / 2, (r + v * loads) / 2, _LATENCY, streaming) + (r + 2 * v) / 40
        return steps * step + r * (v + 1) + 8

    hoisted = bool(p.group.epilogue)  # GCC would rather spill a sum than give up a constant of the epilogue.
    for v in range(1, min(8, width) + 1):
        across = [(v, False, (width - 1) // v), ((width - 1) % v + 1, True, 1)]
        for r in range(1, _most_rows(p, p.a if p.b is not None else 0, p.m) + 1):
            needed = max(sum(sums(r, n, is_last)) + (n if r > 1 else 1) for n, is_last, count in across if count)
            if (p.is_static(p.n) or v <= 4 or r == 1) and needed + spare + hoisted <= p.target.registers:
                total = sum(i * j * cycles(rows, n, last) for rows, i in parts(height, r) for n, last, j in across)
                yield Tile(r, min(_length(p, p.n), v * p.lanes), _steps(p, packs), False, total + packing)


def _steps(p: Problem, packs: bool) -> int:
    """How much of the reduction one vector op takes: enough to convert or transpose the inputs in vectors."""
    if p.a is None or p.b is None or p.dot_terms > 2:
        return p.dot_terms
    wanted = (
        4
        if p.is_converted(p.a) or (packs and (p.along(p.b) == p.k or (p.along(p.a) == p.m and p.is_static(p.m))))
        else 1
    )
    return p.dot_terms if p.dot_terms > 1 or p.size(p.k) < wanted else wanted


def _along_k(p: Problem) -> Iterator[Tile]:
    """Dot products: for an output with short rows, or inputs that both lie along the reduction."""
    inputs = [number for number in range(len(p.view.inputs)) if p.k in p.loops_of(number)]
    turned = [number for number in inputs if p.along(number) != p.k]
    if (
        not p.reorderable
        or p.size(p.k) < p.lanes
        or turned not in ([], [p.b])
        or (turned and _length(p, p.n) > p.size(p.n))
    ):
        return
    height, width, steps = _length(p, p.m), _length(p, p.n), p.depth / p.size(p.k) * ceil_div(p.size(p.k), p.lanes)
    shared = p.b is not None
    slowdown = 1 if ir.is_float(p.view.outputs[0]) else 2
    packing = (p.depth * width / 2) * bool(turned) * height / p.size(p.m)
    cached = p.depth * p.size(p.n) * p.bytes <= p.target.l1_bytes

    def cycles(r: int, c: int) -> float:
        loads = 2 * r + c * (1 if turned else 2) if shared else 2 * r * c * len(inputs)
        streaming = 0 if cached else c * p.target.vector_bytes / _L2_BYTES
        return steps * (max(slowdown * r * c / 2, loads / 2, _LATENCY, streaming) + loads / 40) + 5 * r * c + 20

    for c in range(1, min(8, width) + 1):
        for r in range(1, min(6, height) + 1):
            if r * c + (c if r > 1 else 1) + 1 <= p.target.registers and (p.is_static(p.n) or c in (2, 4, width)):
                total = sum(i * j * cycles(rows, n) for rows, i in parts(height, r) for n, j in parts(width, c))
                depth = p.lanes * (4 if r * c <= 2 and p.size(p.k) >= 16 * p.lanes else 1)
                yield Tile(r, c, depth, True, total + packing)
