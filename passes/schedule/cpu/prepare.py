"""The steps that change which structured ops there are, and so come before any is planned.

Each function yields steps to apply to a group's anchor.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from gemmc.dialects.core import ir, views
from gemmc.passes.analysis.strides import strides
from gemmc.passes.graph.version import EXPECTED
from gemmc.passes.schedule.cpu.blocks import threads_for
from gemmc.passes.schedule.cpu.memory import FEW_ROWS, TALL_CACHES, TALL_VECTORS, packs_b
from gemmc.passes.schedule.cpu.problem import Problem
from gemmc.passes.schedule.cpu.registers import FEW_COLUMNS, PAGE
from gemmc.passes.schedule.script import TARGET, registered_pass
from gemmc.passes.transforms.fit_dot import can_fit
from gemmc.passes.transforms.vectorize import is_contraction


def fit_to_target(p: Problem) -> Iterator[str]:
    """Bring a product of bytes into the form of the target's best instruction."""
    worthwhile = p.b is not None and p.dot_terms == 1 and p.size(p.k) >= 8 and p.size(p.n) >= 4
    streams = p.b is not None and p.size(p.m) == 1 and p.along(p.b) == p.k
    kinds = [kind for kind in p.target.dots if worthwhile and not streams and can_fit(p.view, kind)]
    for kind in kinds[:1]:
        yield registered_pass("fit-dot", kind=kind, unsigned=p.b)


def share_reduction(p: Problem) -> Iterator[str]:
    """Threads split a long reduction when the output is too small to share.

    They also do for one row times a B whose rows are whole pages, where a share of the columns would fall into only a
    share of each cache's sets.
    """
    view, threads = p.view, threads_for(p)
    if threads == 1 or None in p.bounds or len(view.reductions) != 1 or not (view.on_tensors and is_contraction(view)):
        return
    plain = all(
        strides(value) == views.row_major(ir.shape(value)) and ir.DYNAMIC not in ir.shape(value)
        for value in view.inputs
    )
    outputs = prod(p.sizes) // p.depth
    small = outputs <= 64 * p.lanes * threads and p.depth >= 2048 * threads
    one_row = p.b is not None and p.along(p.b) == p.n and outputs == p.size(p.n) and p.depth >= 128 * threads
    aliased = one_row and not p.is_converted(p.b or 0) and p.dot_terms == 1 and outputs * p.bytes % PAGE == 0
    factors = [n for n in range(threads, 8 * threads) if p.depth % n == 0 and (n % threads == 0 or n > 3 * threads)]
    if plain and (small or aliased) and factors and not any(map(p.is_bound, (0, 1))):
        yield f"structured.split_reduction {TARGET} {{split_factor = {factors[0]}, insert_split_dimension = 0}}"


def versions(p: Problem) -> Iterator[str]:
    """A contraction of unknown size that would pack B gets versions for few columns or rows, a tall A and a small B."""
    if p.b is None or ir.has(p.view.op, EXPECTED) or p.is_bound(p.b) or not packs_b(p):
        return

    def product(*loops: int | None) -> str:
        return "*".join(p.view.loop_names[loop] for loop in loops if loop is not None)

    def version(when: str, expected: dict[int | None, int]) -> str:
        sizes = [bound or expected.get(loop, 0) for loop, bound in enumerate(p.bounds)]
        return registered_pass("version", when=when, sizes=sizes)

    if not p.is_static(p.n) and p.along(p.a or 0) == p.k and p.dot_terms == 1 and p.size(p.k) >= 4 * p.lanes:
        m, n, k = map(product, (p.m, p.n, p.k))
        yield version(f"{n} <= 1 and {k} >= {4 * p.lanes}", {p.n: 1})
        when = f"{n} <= {FEW_COLUMNS} and {k} >= {4 * p.lanes}"
        if m and (columns := 2 * p.lanes // 3) > FEW_COLUMNS:  # Enough rows repay transposing such a narrow B.
            when += f" or {n} <= {columns} and {k} >= {6 * p.lanes} and {m} >= 24"
        yield version(when, {p.n: FEW_COLUMNS})
    if not p.is_static(p.m) and p.along(p.a or 0) == p.k and not p.is_converted(p.b):
        columns, elements = TALL_VECTORS * p.lanes, TALL_CACHES * p.target.l2_bytes // p.bytes
        when = f"{product(p.n)} <= {columns} and {product(p.m, p.k)} >= {elements} and {product(p.k)} >= {4 * p.lanes}"
        if p.size(p.n) <= columns or not p.is_static(p.n):
            yield version(f"{when} and {product(p.m)} >= {4 * FEW_ROWS}", {p.m: elements, p.n: columns})
    sides, room = [p.n, *p.view.reductions], p.target.l1_bytes // p.bytes
    known = prod(p.size(loop) for loop in sides if p.is_static(loop))
    if not all(map(p.is_static, sides)) and known <= room and p.along(p.b) == p.n and not p.is_converted(p.b):
        columns = 1 if p.is_static(p.n) else min(64, room // known)
        yield version(
            f"{product(*sides)} <= {room}", dict.fromkeys(sides, 1) | {p.k: room // known // columns, p.n: columns}
        )
    if not p.is_static(p.m):
        if not p.is_converted(p.b):
            yield version(f"{product(p.m)} <= 1", {p.m: 1})
        yield version(f"{product(p.m)} <= {FEW_ROWS}", {p.m: FEW_ROWS // 3})
