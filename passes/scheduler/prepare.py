"""The steps that change which structured ops there are, and so come before any is planned.

Each function yields steps to apply to a group's anchor.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from gemmc.dialects import ir, views
from gemmc.passes.analysis.strides import strides
from gemmc.passes.fit_dot import can_fit
from gemmc.passes.scheduler.model import FEW_ROWS, THREAD_CYCLES, packs_b, threads_for
from gemmc.passes.scheduler.problem import Problem
from gemmc.passes.scheduler.script import TARGET, registered_pass
from gemmc.passes.vectorize import is_contraction
from gemmc.passes.version import EXPECTED


def fit_to_target(p: Problem) -> Iterator[str]:
    """Bring a product of bytes into the form of the target's best instruction."""
    worthwhile = p.b is not None and p.dot_terms == 1 and p.size(p.k) >= 8 and p.size(p.n) >= 4
    streams = p.b is not None and p.size(p.m) == 1 and p.along(p.b) == p.k
    kinds = [kind for kind in p.target.dots if worthwhile and not streams and can_fit(p.view, kind)]
    for kind in kinds[:1]:
        yield registered_pass("fit-dot", kind=kind, unsigned=p.b)


def share_reduction(p: Problem) -> Iterator[str]:
    """Threads split a long reduction when the output is too small to share."""
    view, threads = p.view, threads_for(p)
    if threads == 1 or None in p.bounds or len(view.reductions) != 1 or not (view.on_tensors and is_contraction(view)):
        return
    plain = all(
        strides(value) == views.row_major(ir.shape(value)) and ir.DYNAMIC not in ir.shape(value)
        for value in view.inputs
    )
    small = prod(p.sizes) // p.depth <= 64 * p.lanes * threads and p.depth >= 2048 * threads
    factors = [n for n in range(threads, 8 * threads) if p.depth % n == 0 and (n % threads == 0 or n > 3 * threads)]
    if plain and small and factors and not any(map(p.is_bound, (0, 1))):
        yield f"structured.split_reduction {TARGET} {{split_factor = {factors[0]}, insert_split_dimension = 0}}"


def versions(p: Problem) -> Iterator[str]:
    """A contraction of unknown size gets a version that starts no threads, and one that packs nothing."""
    if p.b is None or None not in p.bounds or ir.has(p.view.op, EXPECTED):
        return
    names = p.view.loop_names

    def call(tests: list[tuple[list[int | None], int]], expected: dict[int | None, int]) -> str:
        products = (("*".join(names[loop] for loop in loops if loop is not None), limit) for loops, limit in tests)
        sizes = [bound or expected.get(loop, 0) for loop, bound in enumerate(p.bounds)]
        when = " or ".join(f"{product} <= {limit}" for product, limit in products)
        return registered_pass("version", when=when, sizes=sizes)

    brief = 2 * THREAD_CYCLES * 2 * p.lanes
    if threads_for(p) > 1 and prod(filter(None, p.bounds)) < brief and not (p.is_bound(p.b) or p.is_converted(p.b)):
        yield call([(list(p.view.loops), brief)], dict.fromkeys(p.view.loops, 1) | {p.m: 8, p.n: 8, p.k: 64})
    tests: list[tuple[list[int | None], int]] = [] if p.is_static(p.m) else [([p.m], FEW_ROWS)]
    sides = [p.n, *p.view.reductions]
    if not (all(map(p.is_static, sides)) or p.is_converted(p.b) or p.along(p.b) != p.n):
        tests.append((sides, p.target.l1_bytes // p.bytes))
    if tests and packs_b(p) and not p.is_bound(p.b):
        yield call(tests, {p.m: FEW_ROWS // 3})
