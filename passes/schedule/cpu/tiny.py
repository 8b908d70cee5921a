"""Plans a batch of matrices whose rows would fill only a part of a register.

A tile is then a few whole entries of the batch, loaded and stored as they lie in memory. Each step of the reduction
shuffles the elements of A and of B into the lanes of the outputs that they belong to.
"""

from __future__ import annotations

from math import prod

import numpy as np

from gemmc.dialects.core import ir
from gemmc.passes.analysis.strides import strides
from gemmc.passes.schedule.cpu.blocks import threads_for
from gemmc.passes.schedule.cpu.plan import CpuPlan
from gemmc.passes.schedule.cpu.problem import Problem
from gemmc.passes.schedule.sizes import ceil_div
from gemmc.passes.transforms.vectorize.structured import is_contraction

_MOST_TERMS, _MOST_REGISTERS, _LEAST_ENTRIES = 256, 4, 16
_MOST_LOADED = 10
"""Registers of one factor. More would crowd out the patterns of the shuffles."""


def flat_plan(p: Problem) -> CpuPlan | None:
    """If it beats a tile whose registers each hold one row."""
    if not _is_tiny_batch(p):
        return None
    batch, *sides = p.group.output_loops
    outputs = prod(map(p.size, sides))
    inputs = max(prod(p.size(loop) for loop in p.loops_of(number) if loop != batch) for number in range(2))
    most = min(_MOST_REGISTERS * p.lanes // outputs, max(p.lanes // outputs, _MOST_LOADED * p.lanes // inputs))
    counts = range(1, max(1, most) + 1)
    cycles, entries = min((_cycles(p, count) / count, count) for count in counts)
    rows = outputs // p.size(sides[-1]) if sides else 1
    if cycles >= rows * (p.costs.short_row_step * p.depth + p.costs.short_row_store):
        return None
    threads = threads_for(p)
    block = ceil_div(p.size(batch) if p.is_static(batch) else 8192, 4 * threads * entries) * entries
    return CpuPlan(
        blocks=tuple(block if loop == batch and threads > 1 else 0 for loop in p.view.loops),
        tile=tuple(entries if loop == batch else p.size(loop) for loop in p.view.loops),
        order=(batch, *sides),
        threaded=threads > 1,
        flat=True,
        peeled=(batch,),
    )


def _is_tiny_batch(p: Problem) -> bool:
    view = p.view
    if not (is_contraction(view) and p.group.output_loops) or p.group.epilogue:
        return False
    batch = p.group.output_loops[0]
    others = [loop for loop in view.loops if loop != batch]
    is_tiny = all(map(p.is_static, others)) and prod(map(p.size, others)) <= _MOST_TERMS
    is_plain = all(ir.element(value) == ir.element(view.outputs[0]) and ir.bits(value) >= 32 for value in view.operands)
    return is_tiny and is_plain and p.size(batch) >= _LEAST_ENTRIES and all(_is_dense(p, at, batch) for at in range(3))


def _is_dense(p: Problem, number: int, batch: int) -> bool:
    """Whether it has no gaps, and entries that follow each other."""
    operand, loops, expected = p.view.operands[number], p.loops_of(number), 1
    dims = sorted(zip(strides(operand), ir.shape(operand), loops, strict=True), key=lambda dim: dim[:1])
    for stride, size, loop in dims:
        is_ragged = size == ir.DYNAMIC and loop != batch
        if loop is None or is_ragged or (size != 1 and stride != expected):
            return False
        expected *= size if loop != batch else 0
    return True


def _cycles(p: Problem, entries: int) -> float:
    """Of a tile: one shuffle for each register of a factor, and one more for each source beyond two."""
    order = [*p.view.reductions, *p.group.output_loops]
    sizes = [entries if loop == p.group.output_loops[0] else p.size(loop) for loop in order]
    points = dict(zip(order, np.indices(sizes).reshape(len(order), p.depth, -1), strict=True))
    cycles, single, double = 0.0, *p.costs.shuffle_cycles[p.target.vector_bytes == 64]
    for number in range(2):
        steps = zip(p.loops_of(number), strides(p.view.operands[number]), strict=True)
        sources = (
            sum((points[loop] * stride for loop, stride in steps if loop is not None), 0 * points[order[0]]) // p.lanes
        )
        for start in range(0, sources.shape[1], p.lanes):
            counts = (len(set(step)) for step in sources[:, start : start + p.lanes].tolist())
            cycles += sum(single if count == 1 else double * (count - 1) for count in counts)
    return cycles + 2 * ceil_div(prod(sizes) // p.depth, p.lanes) + 2
