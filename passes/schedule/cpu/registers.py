"""Picks the register tile, by estimating cycles on a core with two multiply-add units and two load ports."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gemmc.dialects.core import ir
from gemmc.limits import LINE_BYTES
from gemmc.passes.schedule.cpu.problem import ASSUMED_SIZE, SHALLOW, Problem
from gemmc.passes.schedule.sizes import ceil_div

PAGE = 4096
_MOST_GATHERS = 4
"""In one step of dot products. The addresses of more would not fit in registers."""
_PICKING = 12
"""What it costs, in loads, to pick a vector out of a row with small gaps."""
_DECODING = 3
"""About how many multiply-adds it costs to decode a vector of quantized weights."""


class Tile(NamedTuple):
    rows: int
    columns: int
    steps: int
    along_k: bool
    cycles: float
    """For one entry of the batch."""
    second_rows: int = 1
    """Along the loop of that name."""


def parts(size: int, step: int) -> list[tuple[int, int]]:
    """The sizes of the tiles, each with its count."""
    return [(part, count) for part, count in ((step, size // step), (size % step, 1)) if part and count]


def best_tile(problem: Problem, packs: bool) -> Tile:
    return ranked_tiles(problem, packs)[0]


def ranked_tiles(p: Problem, packs: bool) -> list[Tile]:
    """The best first. `packs` says whether B would be packed for a tile that runs along n."""
    if not p.view.reductions:
        return [_elementwise(p)]
    if p.is_stencil:
        return [_stencil(p)]
    if p.crossing is not None:  # Small squares are the cheapest to transpose, and to gather.
        return [Tile(1, 1, 4, True, 0)]
    if p.second_rows is not None and all(p.along(number) == p.n for number in range(2)):
        second_rows = 4 if p.target.registers > 16 else 2
        return [Tile(min(p.size(p.m), 4), min(p.size(p.n), p.lanes), 1, False, 0, second_rows)]
    return sorted((*_along_n(p, packs), *_along_k(p)), key=lambda tile: tile.cycles)


def _elementwise(p: Problem) -> Tile:
    """A square to transpose, or else a few vectors: four if their work is a long chain."""
    vectors = 4 if p.m is not None or ir.walk(p.view.op, "math") else 2
    columns = min(p.size(p.n), p.lanes if p.transposes else vectors * p.lanes)
    rows = p.lanes if p.transposes else vectors // ceil_div(columns, p.lanes)
    return Tile(min(p.size(p.m), rows), columns, 1, False, 0)


def _stencil(p: Problem) -> Tile:
    """Neighbouring windows, which share their loads, in a number that divides the row if one does."""
    rows = next((rows for rows in (7, 6, 5, 4) if p.size(p.m) % rows == 0), 4) if p.depth <= 9 else 4
    return Tile(min(p.size(p.m), rows), min(p.size(p.n), p.lanes), p.size(p.k), False, 0)


def fitted_length(p: Problem, loop: int | None) -> int:
    """A tile has to suit any length of a dynamic loop, so it is fitted to a long one that every tile divides."""
    return (
        p.size(loop)
        if p.is_static(loop) or (loop == p.n and p.size(loop) <= p.costs.few_columns)
        else 15 * 7 * ASSUMED_SIZE
    )


def _most_rows(p: Problem, number: int | None, loop: int | None) -> int:
    """Rows at an unknown pitch take an address register each, and rows a page apart evict each other."""
    pitch = None if number is None else p.pitch(number, loop)
    if pitch is None or not p.is_static(loop):
        is_one_tile = p.is_static(loop) and p.size(loop) <= 8
        return p.size(loop) if is_one_tile else min(6, p.size(loop))
    if p.decoded:  # Decoding for each tile of rows again costs more.
        return min(8, p.size(loop))
    ways, most = max(6, p.target.l1_bytes // PAGE - 4), min(16, p.size(loop))
    sets = [row * pitch % PAGE // LINE_BYTES for row in range(most)] if pitch > LINE_BYTES else []
    return next((row for row, line in enumerate(sets) if sets[:row].count(line) == ways), most)


def _along_n(p: Problem, packs: bool) -> Iterator[Tile]:
    """Outer products: each step multiplies a few elements of A by a few vectors of B."""
    height, width = fitted_length(p, p.m), ceil_div(fitted_length(p, p.n), p.lanes)
    steps, costs = p.depth / p.dot_terms, p.costs
    aligned = packs or p.size(p.n) * p.bytes < LINE_BYTES
    loads = _loads_for_a_vector(p, packs, aligned)
    cached = p.depth * p.size(p.n) * p.bytes <= p.target.l1_bytes * p.dot_terms
    converting = 2 * p.dot_terms - 1 if not packs and p.b is not None and p.is_converted(p.b) else 0
    converting = _DECODING if p.decoded and not packs else converting
    packing = 0.0
    if packs and p.b is not None and not p.is_bound(p.b):
        per_vector = costs.copy_cycles if p.along(p.b) == p.n else costs.transpose_cycles
        packed_steps = ceil_div(p.depth, p.lanes) * p.lanes if p.transposes_b else steps  # In whole squares.
        packing = packed_steps * width * height / p.all_rows * per_vector
    pairs = p.target.pairs_rows and 0 < fitted_length(p, p.n) % p.lanes <= p.lanes // 2

    def is_paired(rows: int, vectors: int, is_last: bool) -> bool:
        return pairs and is_last and rows > 1 and vectors > 1

    def sums(rows: int, vectors: int, is_last: bool) -> int:
        """The registers that hold a tile."""
        return rows * vectors - rows // 2 if is_paired(rows, vectors, is_last) else rows * vectors

    def registers(rows: int, vectors: int, is_last: bool) -> int:
        for_blends = 4 if is_paired(rows, vectors, is_last) else 0
        for_b = vectors * p.side if rows > 1 else 1
        for_a = 2 if p.instruction and "%1" in p.instruction.text else 1
        for_b += 3 if p.decoded and not packs else 0  # Its constants.
        # GCC would rather spill a sum than give up one of its constants.
        for_epilogue = 1 if p.group.epilogue and not (packs and p.finishes_apart) else 0
        return sums(rows, vectors, is_last) + for_blends + for_b + for_a + for_epilogue

    def cycles(rows: int, vectors: int, is_last: bool) -> float:
        lines = vectors if aligned else vectors + 1
        streaming = 0 if cached else lines * p.target.vector_bytes / costs.l2_rate
        products = (sums(rows, vectors, is_last) + rows * vectors / 4) / 1.25  # A blend delays one now and then.
        computing, loading = (products + converting * vectors) / 2, (rows + vectors * loads) / 2
        if vectors == 1 and not p.is_static(p.m):
            computing = max(computing, rows * costs.indexed_fma)
        step = max(computing, loading, costs.fma_latency, streaming) + (rows + 2 * vectors) / costs.issue_width
        return steps * step + rows * (vectors + 1) + 8

    # Of a tile that may be cut short, which has a test for each store.
    most_vectors = 2 if p.transposed and p.size(p.m) > 2 else 4
    widest = 2 if loads >= p.lanes else 8  # Where gathers bound a step, more would only lengthen the code.
    for vectors in range(1, min(widest, width, ceil_div(p.size(p.n), p.lanes) if p.transposed else 8) + 1):
        inner, last = divmod(width - 1, vectors)
        across = [(vectors, False, inner), (last + 1, True, 1)]  # The width of a tile, whether it is last, its count.
        for rows in range(p.side, max(p.side, _most_rows(p, p.a if p.b is not None else 0, p.m)) + 1, p.side):
            needed = max(registers(rows, n, is_last) for n, is_last, count in across if count)
            if needed > p.target.registers or not (p.is_static(p.n) or vectors <= most_vectors or rows == 1):
                continue
            total = sum(i * j * cycles(m, n, is_last) for m, i in parts(height, rows) for n, is_last, j in across)
            columns = min(fitted_length(p, p.n), vectors * p.lanes)
            filled = min(1, p.size(p.n) / columns) if p.transposed else 1
            yield Tile(rows, columns, _steps(p, packs), False, total / filled + packing)


def _loads_for_a_vector(p: Problem, packs: bool, aligned: bool) -> float:
    """Of B, in a step."""
    if packs or (p.b is not None and p.is_bound(p.b)):
        return 1
    inputs = range(len(p.view.inputs))
    if gathered := [number for number in inputs if p.n in p.loops_of(number) and p.along(number) != p.n]:
        by_lanes = p.lanes * (6 if p.b is not None and p.along(p.b) == p.k else 3)  # Each is loaded and inserted.
        return len(gathered) * by_lanes
    if p.dot_terms > 1:
        return p.dot_terms
    return 1 if aligned else p.costs.unaligned_load


def _steps(p: Problem, packs: bool) -> int:
    """How much of the reduction one vector op takes: enough to convert or transpose the inputs in vectors."""
    if len(p.view.inputs) == 1 and p.m is None and p.size(p.n) <= 4 * p.lanes and p.size(p.k) >= 16 and p.reorderable:
        return 4  # So few totals would wait for each other. Four terms are combined first.
    if p.a is None or p.b is None or p.dot_terms > 1:
        return p.dot_terms * p.side
    if (p.is_bound(p.b) and not p.is_converted(p.a)) or p.transposes_b:
        return 1
    is_negligible = p.size(p.n) <= 2 * p.costs.few_columns and p.size(p.m) > p.costs.few_rows
    is_negligible |= p.depth <= SHALLOW and not p.is_static(p.k)  # Spare steps would cost more than a gather does.
    transposes = packs and ((p.along(p.b) == p.k and not is_negligible) or (p.along(p.a) == p.m and p.is_static(p.m)))
    return 4 if (p.is_converted(p.a) or transposes) and p.size(p.k) >= 4 else 1


def _along_k(p: Problem) -> Iterator[Tile]:
    """Dot products: for an output with short rows, or inputs that both lie along the reduction."""
    inputs = [number for number in range(len(p.view.inputs)) if p.k in p.loops_of(number)]
    transposed = [number for number in inputs if p.along(number) != p.k]
    # B is brought to lie along k in registers if it lies along n, and by packing if that is repaid.
    b_along = None if p.b is None else p.along(p.b)
    turns_b = b_along is not None and (b_along == p.n or p.all_rows > 1 or p.is_bound(p.b or 0))
    gathered = [number for number in transposed if number != p.b or not turns_b]
    transposed = [number for number in transposed if number not in gathered]
    if any(p.along(number) is None and p.loops_of(number)[-1] != p.k for number in gathered):
        return  # Its last dimension is the one whose elements lie closest.
    if p.decoded and (transposed or gathered or p.whole_loops or p.is_bound(p.b or 0)):
        return
    picked = [number for number in gathered if p.is_picked(number) and p.size(p.k) >= p.lanes]
    gathered = [number for number in gathered if number not in picked]
    if not p.reorderable or p.size(p.k) < (p.lanes if p.is_static(p.k) else p.lanes // 2):
        return
    if transposed and fitted_length(p, p.n) > p.size(p.n):  # Only a narrow B is packed for this.
        return
    height, width, costs = fitted_length(p, p.m), fitted_length(p, p.n), p.costs
    steps = p.depth / p.size(p.k) * ceil_div(p.size(p.k), p.lanes)
    slowdown = 1 if ir.is_float(p.view.outputs[0]) else 2
    packing = p.depth * width / 2 * height / p.size(p.m) if transposed else 0
    cached = p.depth * p.size(p.n) * p.bytes <= p.target.l1_bytes
    rows_stay = 6 * p.depth * p.bytes <= p.target.l1_bytes  # Those of one tile, while the other factor passes by.
    is_a_large = costs.few_rows < p.size(p.m) and p.size(p.m) * p.depth * p.bytes > p.target.l1_bytes
    rows_pass_by = is_a_large and not cached and p.size(p.m) <= p.size(p.n)  # The loop over them is then the inner.

    def vectors(numbers: list[int], rows: int, columns: int) -> int:
        return sum(rows if number == p.a else columns if number == p.b else rows * columns for number in numbers)

    def cycles(rows: int, columns: int) -> float:
        shared = 2 * rows + (columns if transposed else 2 * columns)  # A load that may be unaligned counts twice.
        loads = 2 * rows * columns * len(inputs) if p.b is None else shared
        loads += 2 * p.lanes * vectors(gathered, rows, columns) + _PICKING * vectors(picked, rows, columns)
        streams: float = 0 if cached else columns if rows_stay or p.size(p.m) <= rows else rows + columns
        if rows_pass_by:
            streams = rows + columns * rows / p.size(p.m)
        streaming = streams * p.target.vector_bytes / costs.l2_rate
        step = max(slowdown * rows * columns / 2, loads / 2, costs.fma_latency, streaming) + loads / costs.issue_width
        ending = 4 if p.is_static(p.k) else 7  # A sum of unknown length also ends with a masked step.
        return steps * step + ending * rows * columns + 20

    for columns in range(1, min(8, width) + 1):
        for rows in range(1, min(6, height) + 1):
            needed = rows * columns + (columns if rows > 1 else 1) + 1 + 4 * bool(picked)
            suits_any_width = columns in (2, 4, width) or (columns, height) == (8, 1)
            fits = needed <= p.target.registers and vectors(gathered, rows, columns) <= _MOST_GATHERS
            if not (fits and (p.is_static(p.n) or suits_any_width)):
                continue
            total = sum(i * j * cycles(m, n) for m, i in parts(height, rows) for n, j in parts(width, columns))
            needs_more_sums = rows * columns <= 2 and p.size(p.k) >= 16 * p.lanes  # To hide the latency.
            terms = 4 * p.lanes if needs_more_sums else p.lanes
            is_short = not p.is_static(p.k) and p.size(p.k) < 16 * p.lanes  # Its last vector goes through memory.
            if gathered and (is_short or min(rows, columns) == 1):  # Only several uses repay joining the lanes.
                terms = 4
            panels = ceil_div(width, columns)  # B's rows are read and transposed anew for each.
            yield Tile(rows, columns, terms, True, total + packing * panels)
