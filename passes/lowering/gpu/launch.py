"""Replaces a structured op on memrefs, and the elementwise ops that can join it, by the kernel of a plan.

fill(0, C); matmul(A, B, C); relu(C)    =>    launch, for each tile t of C:
                                                  sums = 0
                                                  for k: sums += A[t, k] @ B[k, t]
                                                  C[t] = relu(sums)
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured
from gemmc.passes.analysis.index import Index, product_of
from gemmc.passes.base import Pass
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.chain import Chain, launch_refusal
from gemmc.passes.lowering.gpu.fma import fma_layout, fma_refusal, launch_fma
from gemmc.passes.lowering.gpu.matmul import Matmul
from gemmc.passes.lowering.gpu.mma import launch_mma, mma_layout, mma_refusal
from gemmc.passes.lowering.gpu.parts import in_parts
from gemmc.passes.lowering.gpu.place import replacing
from gemmc.passes.lowering.gpu.plan import KINDS, GpuPlan
from gemmc.passes.lowering.gpu.threads import launch_threads, outputs_per_block
from gemmc.passes.lowering.gpu.warpgroups import wgmma_refusal
from gemmc.passes.lowering.gpu.wgmma import launch_wgmma
from gemmc.passes.transforms.cut import is_reorderable
from gemmc.target import BLOCK_THREADS, GPUS

_PRODUCTS = {"fma": (fma_refusal, launch_fma), "mma": (mma_refusal, launch_mma), "wgmma": (wgmma_refusal, launch_wgmma)}
_LAYOUTS = {"fma": fma_layout, "mma": mma_layout}
SHORTEST_PART, SHORTEST_LANE = 64, 16
"""The least share of a reduction that a tile gets, and that a thread gets."""


def launch(op: Operation, plan: GpuPlan) -> None:
    if refusal := launch_refusal(Structured.of(op)) or plan_refusal(Chain.of(op), plan):
        raise ir.error(op, f"cannot launch {op.name} as {plan.kind}: {refusal}")
    with replacing(Chain.of(op)) as (b, whole), in_parts(b, whole, _parts(b, whole, plan), plan) as chain:
        if plan.kind in _PRODUCTS and (matmul := Matmul.of(chain)):
            _PRODUCTS[plan.kind][1](b, matmul, plan)
        else:
            launch_threads(b, chain, plan)


def _parts(b: KernelBuild, chain: Chain, plan: GpuPlan) -> Index:
    """As many as give the plan's blocks, if none gets too short."""
    if not plan.spread:
        return Index(1)
    sizes, view = chain.sizes(b), chain.anchor
    if plan.kind in _PRODUCTS and (matmul := Matmul.of(chain)):
        sides, shortest = dict(zip((matmul.m, matmul.n), plan.tile, strict=True)), SHORTEST_PART
        blocks = product_of(sizes[loop].ceildiv(sides.get(loop, 1)) for loop in chain.loops)
    else:
        blocks = product_of(sizes[loop] for loop in chain.loops).ceildiv(outputs_per_block(plan))
        shortest = plan.lanes * SHORTEST_LANE
    room = Index(plan.spread) // b.maximum(1, blocks)
    return b.named("parts", b.maximum(1, b.minimum(room, sizes[view.reductions[-1]] // shortest)))


def plan_refusal(chain: Chain, plan: GpuPlan) -> str | None:
    view = chain.anchor
    if plan.kind not in KINDS:
        return f"the kinds are {', '.join(KINDS)}"
    if min(plan.lanes, plan.gap) < 1 or BLOCK_THREADS % (plan.lanes * plan.gap):
        return f"its lanes and their gap must be powers of two, whose product is at most {BLOCK_THREADS}"
    if not 0 <= plan.spread < 1 << 16:
        return "its spread must be 0 to 65535"
    if (plan.lanes > 1 or plan.spread) and not can_merge(view):
        return "lanes and spread need one output, whose reduction is a sum, product, min or max"
    if plan.kind not in _PRODUCTS:
        return None
    if (matmul := Matmul.of(chain)) is None:
        return "it is not a product with rows, columns and one reduction; use threads"
    if len(plan.tile) != 2 or not 0 < plan.band < 1 << 16:
        return "it needs a tile of rows and columns, and a band of 1 to 65535"
    if plan.kind != "fma" and not matmul.fits_tensor_cores:
        return "the tensor cores sum products of f16 or bf16 in f32, of signed i8 in i32, and of f64; use fma"
    if (refusal := _PRODUCTS[plan.kind][0](matmul, plan)) or plan.kind not in _LAYOUTS:
        return refusal
    most = GPUS["sm_90a"].shared_bytes // _LAYOUTS[plan.kind](matmul, plan).stage_bytes(matmul, plan)
    return None if 2 <= plan.stages <= most else f"shared memory holds 2 to {most} stages of this tile"


def can_merge(view: Structured) -> bool:
    return bool(view.reductions) and len(view.outputs) == 1 and is_reorderable(view)


@dataclass(frozen=True)
class LaunchPass(Pass, GpuPlan):
    """As a schedule step on a structured op on memrefs: make it a kernel of kind threads, fma, mma or wgmma."""

    name = "gemmc-launch"

    def run(self, root: Operation) -> None:
        launch(root, self)
