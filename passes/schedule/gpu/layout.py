"""What a tiled plan asks of a block: its threads, its steps and its shared memory."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from gemmc.passes.lowering.gpu.build import WARP, WARPGROUP
from gemmc.passes.lowering.gpu.chain import Chain, can_merge
from gemmc.passes.lowering.gpu.matmul import Matmul
from gemmc.passes.lowering.gpu.promote_tile import tile_loops
from gemmc.passes.lowering.gpu.register_tile import MOST_TOTALS
from gemmc.passes.lowering.gpu.shared_tile import MMA_BYTES, ROW_BYTES, UNIT, round_up
from gemmc.passes.lowering.gpu.tma import MOST_DIMS
from gemmc.passes.lowering.gpu.tma_store import PIECE, STRIP
from gemmc.passes.schedule.gpu.plan import KINDS, GpuPlan
from gemmc.passes.schedule.gpu.warpgroups import Warpgroups
from gemmc.target import BLOCK_THREADS, Gpu

SHORTEST_PART, SHORTEST_LANE = 64, 16
"""The least share of a reduction that a tile gets, and that a thread gets."""
_OWN_TILES = {256: (2, 4), 512: (4, 4), 1024: (4, 4), 2048: (4, 4), 4096: (8, 4), 8192: (8, 8), 16384: (8, 8)}
"""For `fma`, a thread's rows and columns, by the area of its block's tile."""
_FMA_SIDES = (16, 32, 64, 128)


@dataclass(frozen=True)
class Layout:
    matmul: Matmul
    plan: GpuPlan

    @property
    def is_f64(self) -> bool:
        return self.matmul.element == "f64"

    @property
    def units(self) -> tuple[int, ...]:
        """Threads for `fma` and warps for `mma`, down and across."""
        plan = self.plan
        if plan.units or plan.kind != "fma":
            return plan.units or (2, 4 if plan.tile[1] > 64 else 2)
        return tuple(side // own for side, own in zip(plan.tile, _OWN_TILES[prod(plan.tile)], strict=True))

    @property
    def threads(self) -> int:
        """Those that multiply one tile."""
        if self.plan.kind == "wgmma":
            return Warpgroups(self.plan).in_team * WARPGROUP
        return prod(self.units) * (WARP if self.plan.kind == "mma" else 1)

    @property
    def padding(self) -> int:
        """The bytes after each row of a stage, which spread its columns over the banks. With none, it is swizzled."""
        return UNIT if self.plan.kind == "fma" else MMA_BYTES if self.is_f64 else 0

    @property
    def depth(self) -> int:
        """How much of k a stage holds."""
        plan, sizes = self.plan, self.matmul.element_bytes
        own = ROW_BYTES // sizes[0]
        if plan.kind == "fma":
            own = max(
                ROW_BYTES // (2 if prod(plan.tile) == max(_OWN_TILES) else 1) // max(4, *sizes), MMA_BYTES // min(sizes)
            )
        return min(own, round_up(plan.depth, MMA_BYTES // min(sizes)) or own)

    @property
    def stage_bytes(self) -> int:
        total, k = 0, self.matmul.k
        for factor, side, size in zip(self.matmul.factors, self.plan.tile, self.matmul.element_bytes, strict=True):
            rows, columns = (side, self.depth)[:: 1 if tile_loops(factor, k, not self.padding)[1] == k else -1]
            total += rows * (columns * size + self.padding if self.padding else round_up(columns * size, ROW_BYTES))
        return total

    @property
    def row_step(self) -> int:
        """Of the tile of `wgmma`."""
        first, k = self.matmul.factors[0], self.matmul.k
        return PIECE if tile_loops(first, k, swizzle=True)[1] == k else STRIP


def plan_refusal(chain: Chain, plan: GpuPlan, gpu: Gpu) -> str | None:
    view = chain.anchor
    if plan.kind not in KINDS:
        return f"the kinds are {', '.join(KINDS)}"
    if min(plan.lanes, plan.gap) < 1 or BLOCK_THREADS % (plan.lanes * plan.gap):
        return f"its lanes and their gap must be powers of two, whose product is at most {BLOCK_THREADS}"
    if not 0 <= plan.spread < 1 << 16:
        return "its spread must be 0 to 65535"
    if (plan.lanes > 1 or plan.spread) and not can_merge(view):
        return "lanes and spread need one output, whose reduction is a sum, product, min or max"
    if plan.box and (len(plan.box) != len(chain.loops) or min(plan.box) < 1):
        return "its box needs a positive size for each dimension of the output"
    if plan.kind == "threads":
        return None
    if (matmul := Matmul.of(view)) is None:
        return "it is not a product with rows, columns and a reduction; use threads"
    if len(plan.tile) != 2 or not 0 < plan.band < 1 << 16:
        return "it needs a tile of rows and columns, and a band of 1 to 65535"
    if plan.depth < 0 or len(plan.units) not in (0, 2) or min(plan.units, default=1) < 1:
        return "its depth cannot be negative, and its units are two positive numbers"
    if plan.kind != "fma" and not (matmul.fits_tensor_cores and matmul.element in gpu.mma_shapes):
        return "the tensor cores sum products of f16 or bf16 in f32, of signed i8 in i32, and of f64; use fma"
    layout = Layout(matmul, plan)
    if plan.kind == "wgmma":
        return _wgmma_refusal(layout)
    sides = _FMA_SIDES if plan.kind == "fma" else (32, 64, 128) if layout.is_f64 else (64, 128)
    if not (plan.units or set(plan.tile) <= set(sides)):
        return f"each side of its tile must be one of {list(sides)}"
    most = gpu.shared_bytes // layout.stage_bytes
    return None if 1 <= plan.stages <= most else f"shared memory holds up to {most} stages of this tile"


def _wgmma_refusal(layout: Layout) -> str | None:
    plan, matmul, step = layout.plan, layout.matmul, layout.row_step
    if layout.is_f64:
        return "it cannot multiply f64; use mma"
    if len(matmul.view.loops) + bool(plan.spread) > MOST_DIMS + 1 or not all(
        factor.is_plain for factor in matmul.factors
    ):
        return f"TMA moves plain matrices of arrays with at most {MOST_DIMS} dimensions; use mma"
    if plan.tile[0] not in range(step, 257, step) or plan.tile[1] not in range(STRIP, 257, STRIP):
        return f"its tile must have up to 256 rows in steps of {step}, and up to 256 columns in steps of {STRIP}"
    if plan.teams not in (1, 2):
        return "it can have one team or two"
    if (warpgroups := Warpgroups(plan)).totals > MOST_TOTALS:
        return f"a thread can hold {MOST_TOTALS} totals, but this tile gives each {warpgroups.totals}"
    if not 2 <= plan.stages <= warpgroups.most_stages:
        return f"shared memory holds 2 to {warpgroups.most_stages} stages of this tile"
    return None if plan.cluster in ((1, 1), (2, 1), (1, 2)) else "its cluster must be 1,1 or 2,1 or 1,2"
