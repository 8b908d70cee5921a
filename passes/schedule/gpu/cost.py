"""Estimates how many cycles a tiled plan takes. The constants are an H100's."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from gemmc.passes.lowering.gpu.launch import SHORTEST_PART
from gemmc.passes.lowering.gpu.matrix import ROW_BYTES
from gemmc.passes.lowering.gpu.plan import GpuPlan

MULTIPROCESSORS = 132
_L2_RATE, _MEMORY_RATE = 48, 1700
"""Bytes in a cycle: into one multiprocessor, and out of the card's memory."""
_MERGE, _MERGE_RATE = 6000, 200
"""The cycles that a merge costs at least, and how many partial totals it takes in one more."""


class _Units(NamedTuple):
    """What a tile costs on the units of one kind."""

    area: float
    """Cycles of a step for each of its elements."""
    edge: float
    """Cycles of a step for each row and each column, which come from shared memory."""
    wait: float
    """The least cycles of a step, however small the tile is."""
    start: float
    element: float
    """Cycles to finish each element."""


_UNITS = {
    "wgmma": _Units(1 / 32, 0, 0, 500, 1 / 16),
    "mma": _Units(1 / 8, 1.2, 400, 700, 1 / 16),
    "fma": _Units(1 / 4, 3.8, 700, 100, 1 / 16),
}


@dataclass(frozen=True)
class Sizes:
    batch: int
    m: int
    n: int
    k: int
    element_bytes: int

    @property
    def elements(self) -> int:
        return self.batch * self.m * self.n

    def tiles(self, plan: GpuPlan) -> int:
        return self.batch * -(-self.m // plan.tile[0]) * -(-self.n // plan.tile[1])

    def parts(self, plan: GpuPlan) -> int:
        return max(1, min(plan.spread // self.tiles(plan), self.k // SHORTEST_PART))

    def cycles(self, plan: GpuPlan) -> float:
        """A step takes as long as its products or its loads from L2, and all take as long as reading the operands."""
        units, (rows, columns), parts = _UNITS[plan.kind], plan.tile, self.parts(plan)
        depth = ROW_BYTES // max(self.element_bytes, 4 if plan.kind == "fma" else 1)
        tiles, steps = self.tiles(plan) * parts, -(-self.k // (depth * parts))
        loads = (min(self.m, rows) + min(self.n, columns)) * depth * self.element_bytes / _L2_RATE
        step = max(prod(plan.tile) * units.area + sum(plan.tile) * units.edge, loads)
        turns = -(-tiles // MULTIPROCESSORS)
        work = steps * max(turns * step, units.wait) + turns * (units.start + prod(plan.tile) * units.element)
        reading = self.batch * (self.m + self.n) * self.k * self.element_bytes / _MEMORY_RATE
        reading *= max(1, MULTIPROCESSORS * 0.9 / tiles)
        merging = _MERGE + parts * self.elements / _MERGE_RATE if parts > 1 else 0
        return max(work, reading) + min(work, reading) / 10 + merging
