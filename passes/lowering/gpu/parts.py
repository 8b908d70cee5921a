"""Splits a reduction between blocks. Each writes partial totals, and a second kernel merges and finishes them.

C[m] = finish(start() + sum[k](...))    =>    P[part, m] = sum[the part's k](...)
                                              C[m] = finish(start() + sum[part](P[part, m]))

Unlike split_reduction, it reshapes no operand, so the sizes need not be static, nor divide.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, projection
from gemmc.passes.analysis.index import Index
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.chain import Chain, Point
from gemmc.passes.lowering.gpu.matrix import UNIT
from gemmc.passes.lowering.gpu.plan import GpuPlan
from gemmc.passes.lowering.gpu.threads import launch_threads
from gemmc.passes.rewriting import erase
from gemmc.passes.transforms.tile_reduction import merging_body


@dataclass(frozen=True, eq=False)
class _Partial(Chain):
    """The anchor alone, with one more loop, which picks a part of its last reduction."""

    totals: SSAValue
    count: Index

    @property
    def parts(self) -> Index:
        return self.count

    @property
    def loops(self) -> tuple[int, ...]:
        return self.part_loop, *super().loops

    @property
    def result(self) -> SSAValue:
        return self.totals

    def start(self, b: KernelBuild, point: Point) -> SSAValue:
        return self.neutral(b)

    def finish(self, b: KernelBuild, point: Point, value: SSAValue) -> SSAValue:
        return value


@contextmanager
def in_parts(b: KernelBuild, chain: Chain, count: Index, plan: GpuPlan) -> Iterator[Chain]:
    """Gives the chain to launch in this one's place, and then launches the merge."""
    if count.static == 1:
        yield chain
        return
    view, extents = chain.anchor, chain.sizes(b)
    sizes, unit = [count, *(extents[loop] for loop in chain.loops)], UNIT // ir.element_bytes(view.outputs[0])
    totals = b.allocate([*sizes[:-1], sizes[-1].ceildiv(unit) * unit], view.outputs[0])  # Rows start aligned.
    yield _Partial((), view, (), totals, count)
    dims = range(len(sizes))
    used = b.slice(totals, [0] * len(sizes), [*map(b.index, sizes)])
    maps = projection(len(dims), dims), projection(len(dims), dims[1:])
    merge = b.generic([used], view.outputs, maps, merging_body(b, view, 0), [0])
    launch_threads(b, replace(chain, anchor=Structured.of(merge)), plan)
    erase(merge)
    b.release(totals)
