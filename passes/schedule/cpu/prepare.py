"""The steps that change which structured ops there are, and so come before any is planned.

Each function yields steps to apply to a group's anchor.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import product
from math import prod

from gemmc.dialects.core import ir, views
from gemmc.limits import FEW_SUMS, LONG_SUM
from gemmc.passes.analysis.strides import strides
from gemmc.passes.graph.bind import KERNEL
from gemmc.passes.graph.generics import window_loops
from gemmc.passes.schedule.cpu.blocks import threads_for
from gemmc.passes.schedule.cpu.memory import packs_b
from gemmc.passes.schedule.cpu.problem import ASSUMED_SIZE, Problem
from gemmc.passes.schedule.cpu.registers import PAGE
from gemmc.passes.schedule.script import Rewrite, Script, registered_pass, stem
from gemmc.passes.schedule.sizes import is_version, times, version
from gemmc.passes.transforms.fit_dot import offsets
from gemmc.passes.transforms.vectorize.structured import is_contraction


def fit_to_target(p: Problem) -> Iterator[Rewrite]:
    """Bring a product of bytes into the form of the target's best instruction."""
    is_plain = p.b is not None and not p.decoded and not window_loops(p.view)
    worthwhile = is_plain and p.dot_terms == 1 and p.size(p.k) >= 8 and p.size(p.n) >= 4
    streams = p.b is not None and p.size(p.m) == 1 and p.along(p.b) == p.k
    for instruction, left in product(p.target.dots, (p.b, p.a)) if worthwhile and not streams else ():
        added = offsets(p.view, instruction, left or 0)
        if added and not added[p.a or 0]:  # The sums of A's rows cost less than those of B's columns.
            yield registered_pass("fit-dot", kind=instruction.kind, unsigned=left)
            return


def share_reduction(p: Problem) -> Iterator[Rewrite]:
    """Threads split a long reduction when the output is too small to share.

    They also do for one row times a B whose rows are whole pages, where a share of the columns would fall into only a
    share of each cache's sets.
    """
    view, threads = p.view, threads_for(p)
    if threads == 1 or len(view.reductions) != 1 or not (view.on_tensors and is_contraction(view)):
        return
    if None in p.bounds:
        if p.depth > ASSUMED_SIZE and prod(p.sizes) // p.depth <= p.depth and not any(map(p.is_bound, (0, 1))):
            yield partial(_tile_reduction, [threads if loop == p.k else 0 for loop in view.loops])
        return
    plain = not window_loops(view) and all(
        strides(value) == views.row_major(ir.shape(value)) and ir.DYNAMIC not in ir.shape(value)
        for value in view.inputs
    )
    outputs = prod(p.sizes) // p.depth
    small = outputs <= 64 * p.lanes * threads and p.depth >= 2048 * threads
    one_row = p.b is not None and p.along(p.b) == p.n and outputs == p.size(p.n) and p.depth >= 128 * threads
    aliased = one_row and not p.is_converted(p.b or 0) and p.dot_terms == 1 and outputs * p.bytes % PAGE == 0
    factors = [n for n in range(threads, 8 * threads) if p.depth % n == 0 and (n % threads == 0 or n > 3 * threads)]
    if plain and (small or aliased) and factors and not any(map(p.is_bound, (0, 1))):
        yield partial(_split_reduction, factors[0])


def _split_reduction(factor: int, script: Script, handle: str) -> str:
    step = f"structured.split_reduction {handle} {{split_factor = {factor}, insert_split_dimension = 0}}"
    return script.step(step, stem(handle), "fill", "parts", "merge")[0]


def _tile_reduction(counts: list[int], script: Script, handle: str) -> str:
    step = f"structured.tile_reduction_using_forall {handle} by num_threads = {counts}"
    return script.step(step, "fill", "parts", "merge", "threads")[1]


def versions(p: Problem) -> Iterator[Rewrite]:
    """A contraction of unknown size that would pack B gets versions for few columns or rows, a tall A and a small B."""
    is_tile = any(ir.has(parent, KERNEL) for parent in [*ir.ancestors(p.view.op)][1:])
    if p.decoded or window_loops(p.view):
        return
    if p.b is None or is_tile or is_version(p.view) or p.is_bound(p.b) or not packs_b(p):
        return
    if p.target.threads > 1 and not p.is_static(p.k) and p.view.on_tensors and len(p.view.reductions) == 1:
        when = f"{times(p.view, *p.view.parallels)} <= {FEW_SUMS} and {times(p.view, p.k)} >= {LONG_SUM}"
        yield version(p.view, when, dict.fromkeys(p.view.parallels, 1) | {p.m: 32, p.n: 32, p.k: 2 * LONG_SUM})
    if p.along(p.a or 0) == p.k:
        yield from _for_few_columns(p)
    if not p.is_converted(p.b):
        yield from _for_tall_a(p)
        yield from _for_small_b(p, p.b)
    if not p.is_static(p.m):
        m = times(p.view, p.m)
        if not p.is_converted(p.b):
            yield version(p.view, f"{m} <= 1", {p.m: 1})
        yield version(p.view, f"{m} <= {p.costs.few_rows}", {p.m: p.costs.few_rows // 3})


def _for_few_columns(p: Problem) -> Iterator[Rewrite]:
    """Those are computed as dot products."""
    if p.is_static(p.n) or p.dot_terms > 1 or p.size(p.k) < 4 * p.lanes:
        return
    m, n, k = (times(p.view, loop) for loop in (p.m, p.n, p.k))
    few, more = p.costs.few_columns, 2 * p.lanes // 3
    yield version(p.view, f"{n} <= 1 and {k} >= {4 * p.lanes}", {p.n: 1})
    when = f"{n} <= {few} and {k} >= {4 * p.lanes}"
    if m and more > few:  # Enough rows repay transposing such a narrow B.
        when += f" or {n} <= {more} and {k} >= {6 * p.lanes} and {m} >= {p.costs.few_rows}"
    yield version(p.view, when, {p.n: few})


def _for_tall_a(p: Problem) -> Iterator[Rewrite]:
    """Its rows come from memory, and are prefetched."""
    columns, elements = p.costs.tall_vectors * p.lanes, p.costs.tall_caches * p.target.l2_bytes // p.bytes
    if p.is_static(p.m) or p.along(p.a or 0) != p.k or (p.is_static(p.n) and p.size(p.n) > columns):
        return
    m, n, k = (times(p.view, loop) for loop in (p.m, p.n, p.k))
    when = f"{n} <= {columns} and {m}*{k} >= {elements} and {k} >= {4 * p.lanes} and {m} >= {4 * p.costs.few_rows}"
    yield version(p.view, when, {p.m: elements, p.n: columns})


def _for_small_b(p: Problem, b: int) -> Iterator[Rewrite]:
    """It stays in L1, and needs no packing."""
    sides, room = [p.n, *p.view.reductions], p.target.l1_bytes // p.bytes
    known = prod(p.size(loop) for loop in sides if p.is_static(loop))
    if all(map(p.is_static, sides)) or known > room or p.along(b) != p.n:
        return
    columns = 1 if p.is_static(p.n) else min(64, room // known)
    expected = dict.fromkeys(sides, 1) | {p.k: room // known // columns, p.n: columns}
    yield version(p.view, f"{times(p.view, *sides)} <= {room}", expected)
