"""How a block of the wgmma kernel divides its tile among its warpgroups, and its shared memory among the buffers."""

from __future__ import annotations

from dataclasses import dataclass

from gemmc.passes.lowering.gpu.build import WARPGROUP
from gemmc.passes.lowering.gpu.shared_tile import PATTERN_BYTES, ROW_BYTES
from gemmc.passes.lowering.gpu.tma_store import PIECE, STRIP
from gemmc.passes.schedule.gpu.plan import GpuPlan
from gemmc.target import GPUS

_TALLEST_CHUNK = 80
_ROOM = GPUS["sm_90a"].shared_bytes - PATTERN_BYTES
"""What the barriers leave."""
_LEAST_OUTPUT = 2 * PIECE * STRIP * 4
"""The bytes of a consumer's two smallest buffers, for the widest result."""


@dataclass(frozen=True)
class Warpgroups:
    plan: GpuPlan

    @property
    def in_team(self) -> int:
        """How many share a tile."""
        strips = self.plan.tile[1] // STRIP
        if self.plan.teams > 1:
            return 1
        return 2 if strips == 4 else strips

    @property
    def consumers(self) -> int:
        return self.in_team * self.plan.teams

    @property
    def strips(self) -> int:
        """How many each has."""
        return self.plan.tile[1] // STRIP // self.in_team

    @property
    def totals(self) -> int:
        """How many each thread has."""
        return self.strips * self.plan.tile[0] * STRIP // WARPGROUP

    @property
    def registers(self) -> tuple[int, int] | None:
        """For a thread of the producer and for one of a consumer, if equal shares would be too few for the totals."""
        if self.consumers == 3 and self.totals > 64:
            return 56, 152
        if self.consumers == 2 and self.totals > 64:
            return (56, 224) if self.totals <= 160 else (40, 232)
        return None

    @property
    def stage_bytes(self) -> int:
        return sum(self.plan.tile) * ROW_BYTES

    @property
    def most_stages(self) -> int:
        return (_ROOM - self.consumers * _LEAST_OUTPUT) // self.stage_bytes

    def output_buffers(self, element_bytes: int) -> tuple[int, int]:
        """How many each consumer has, and the rows of a strip that each holds. They take what the stages leave."""
        height = self.plan.tile[0]
        room = (_ROOM - self.plan.stages * self.stage_bytes) // self.consumers // (STRIP * element_bytes)
        rows = max(rows for rows in range(PIECE, _TALLEST_CHUNK + 1, PIECE) if height % rows == 0 and 2 * rows <= room)
        return min(room // rows, self.strips * height // rows + 1), rows
