"""How a block of the wgmma kernel divides its tile among its warpgroups, and its shared memory among the buffers.

A wgmma computes 64 x N elements. Its 64 are a strip of the tile's columns and its N are the tile's rows, so a tile may
have any multiple of 16 rows: few for a thin product, or as many as fill the last wave of tiles.
"""

from __future__ import annotations

from dataclasses import dataclass

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.passes.lowering.gpu.build import WARP
from gemmc.passes.lowering.gpu.matmul import Matmul
from gemmc.passes.lowering.gpu.matrix import PATTERN_BYTES, ROW_BYTES, factor_order
from gemmc.passes.lowering.gpu.plan import GpuPlan
from gemmc.target import GPUS

WARPGROUP = 4 * WARP
STRIP = 64
PIECE = 16
"""The rows of a strip that one stmatrix stores."""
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


def wgmma_refusal(matmul: Matmul, plan: GpuPlan) -> str | None:
    result, (rows, columns), first = matmul.chain.result, plan.tile, matmul.factors[0]
    if ir.bits(first.array) == 64:
        return "it cannot multiply f64; use mma"
    most_batches = 2 if plan.spread else 3  # The parts of a split reduction are one more.
    if len(matmul.batch) > most_batches or str(ir.element(result)) not in ("f16", "bf16", "f32", "i8", "i32"):
        return "TMA stores a result of f16, bf16, f32, i8 or i32 with at most 5 dimensions"
    if any(ir.is_a(op, Trait.DIVISION) for view in matmul.chain.epilogue for op in view.body.ops):
        return "it finishes the totals past the output's edge too, where a division of integers could fail"
    step = PIECE if factor_order(first, matmul.k)[-1] == matmul.k else STRIP
    if rows not in range(step, 257, step) or columns not in range(STRIP, 257, STRIP):
        return f"its tile must have up to 256 rows in steps of {step}, and up to 256 columns in steps of {STRIP}"
    if plan.teams not in (1, 2):
        return "it can have one team or two"
    if (warpgroups := Warpgroups(plan)).totals > 192:
        return f"a thread can hold 192 totals, but this tile gives each {warpgroups.totals}"
    if not 2 <= plan.stages <= warpgroups.most_stages:
        return f"shared memory holds 2 to {warpgroups.most_stages} stages of this tile"
    if not 0 <= plan.prefetch < 1 << 16:
        return "it can prefetch 0 to 65535 steps"
    return None if plan.cluster in ((1, 1), (2, 1), (1, 2)) else "its cluster must be 1,1 or 2,1 or 1,2"
