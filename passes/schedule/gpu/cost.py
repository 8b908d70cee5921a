"""Estimates how many cycles a tiled plan takes."""

from __future__ import annotations

from dataclasses import dataclass

from gemmc.passes.lowering.gpu.shared_tile import ROW_BYTES
from gemmc.passes.schedule.gpu.layout import SHORTEST_PART
from gemmc.passes.schedule.gpu.plan import GpuPlan
from gemmc.passes.schedule.sizes import ceil_div
from gemmc.target import Gpu, TileCosts


@dataclass(frozen=True)
class Sizes:
    batch: int
    m: int
    n: int
    k: int
    element_bytes: int
    gpu: Gpu

    @property
    def elements(self) -> int:
        return self.batch * self.m * self.n

    def tiles(self, plan: GpuPlan) -> int:
        return self.batch * ceil_div(self.m, plan.tile[0]) * ceil_div(self.n, plan.tile[1])

    def parts(self, plan: GpuPlan) -> int:
        return max(1, min(plan.spread // self.tiles(plan), self.k // SHORTEST_PART))

    def cycles(self, plan: GpuPlan) -> float:
        """A step takes as long as its products or its loads from L2, and all take as long as reading the operands."""
        gpu, (rows, columns), parts = self.gpu, plan.tile, self.parts(plan)
        units: TileCosts = getattr(gpu, plan.kind)
        depth = ROW_BYTES // max(self.element_bytes, 4 if plan.kind == "fma" else 1)
        tiles, steps = self.tiles(plan) * parts, ceil_div(self.k, depth * parts)
        waves = ceil_div(tiles, gpu.multiprocessors)

        loads = (min(self.m, rows) + min(self.n, columns)) * depth * self.element_bytes / gpu.l2_rate
        step = max(rows * columns * units.area + (rows + columns) * units.edge, loads)
        work = steps * max(waves * step, units.wait) + waves * (units.start + rows * columns * units.finish)

        reading = self.batch * (self.m + self.n) * self.k * self.element_bytes / gpu.memory_rate
        reading *= max(1, gpu.multiprocessors * 0.9 / tiles)  # Too few blocks cannot keep the memory busy.
        merging = gpu.merge_cycles + parts * self.elements / gpu.merge_rate if parts > 1 else 0
        return max(work, reading) + min(work, reading) / 10 + merging
