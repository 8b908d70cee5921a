"""Replaces a structured op on memrefs, and the elementwise ops that can join it, by the kernel of a plan."""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects import ir
from gemmc.dialects.structured import Structured
from gemmc.passes.gpu.chain import Chain, launch_refusal
from gemmc.passes.gpu.fma import fma_refusal, launch_fma
from gemmc.passes.gpu.mma import launch_mma, mma_refusal
from gemmc.passes.gpu.place import replacing
from gemmc.passes.gpu.plan import KINDS, Plan
from gemmc.passes.gpu.product import Product
from gemmc.passes.gpu.threads import launch_threads
from gemmc.passes.gpu.wgmma import launch_wgmma, wgmma_refusal

_PRODUCTS = {"fma": (fma_refusal, launch_fma), "mma": (mma_refusal, launch_mma), "wgmma": (wgmma_refusal, launch_wgmma)}


def launch(op: Operation, plan: Plan) -> None:
    if refusal := launch_refusal(Structured.of(op)) or plan_refusal(Chain.of(op), plan):
        raise ir.error(op, f"cannot launch {op.name} as {plan.kind}: {refusal}")
    with replacing(Chain.of(op)) as (b, chain):
        if plan.kind in _PRODUCTS and (product := Product.of(chain)):
            _PRODUCTS[plan.kind][1](b, product, plan)
        else:
            launch_threads(b, chain)


def plan_refusal(chain: Chain, plan: Plan) -> str | None:
    if plan.kind not in _PRODUCTS:
        return None if plan.kind in KINDS else f"the kinds are {', '.join(KINDS)}"
    if (product := Product.of(chain)) is None:
        return "it is not a product with rows, columns and one reduction; use threads"
    if len(plan.tile) != 2 or not 0 < plan.band < 1 << 16:
        return "it needs a tile of rows and columns, and a band of 1 to 65535"
    if plan.kind != "fma" and not product.fits_tensor_cores:
        return "the tensor cores sum products of f16 or bf16 in f32, and of signed i8 in i32; use fma"
    return _PRODUCTS[plan.kind][0](product, plan)
