"""Picks the plan for a product from its types and sizes."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from gemmc.dialects import ir, views
from gemmc.passes.analysis.bounds import highest
from gemmc.passes.analysis.strides import strides
from gemmc.passes.cut import extent
from gemmc.passes.gpu.launch import plan_refusal
from gemmc.passes.gpu.matrix import ROW_BYTES
from gemmc.passes.gpu.plan import Plan
from gemmc.passes.gpu.product import Product
from gemmc.passes.gpu.wgmma import most_stages

_MULTIPROCESSORS = 132
_ASSUMED_SIZE = 4096


def choose_plan(product: Product, arch: str) -> Plan:
    return next(plan for plan in _candidates(product, arch) if not plan_refusal(product.chain, plan))


def _candidates(product: Product, arch: str) -> Iterator[Plan]:
    """The best first. The last fits any product."""
    view = product.chain.anchor
    sizes = [highest(extent(view, loop)) or (1 if loop in product.batch else _ASSUMED_SIZE) for loop in view.loops]
    m, n, k, batch = sizes[product.m], sizes[product.n], sizes[product.k], prod(sizes[loop] for loop in product.batch)

    def waves(plan: Plan) -> int:
        (rows, columns), (down, across) = plan.tile, plan.cluster
        tiles = batch * plan.splits * -(-m // (rows * down)) * -(-n // (columns * across)) * down * across
        return -(-tiles // _MULTIPROCESSORS)

    def cycles(plan: Plan) -> float:
        """A step takes as long as its wgmmas or its loads, whichever is slower."""
        (rows, columns), (down, across) = plan.tile, plan.cluster
        steps = -(-k * ir.element_bytes(product.factors[0].array) // (ROW_BYTES * plan.splits))
        loaded = (min(m, rows) / across + min(n, columns) / down) * ROW_BYTES
        step = max(rows * columns / 32, (rows + columns) * ROW_BYTES / 64, loaded / 32)
        merge = 5000 + batch * plan.splits * m * n / 200 if plan.splits > 1 else 0
        return waves(plan) * (steps * step + 500 + rows * columns / 16) + 500 * (down * across > 1) + merge

    if arch == "sm_90a":
        plain = view.on_tensors and all(strides(array) == views.row_major(ir.shape(array)) for array in view.inputs)
        static = plain and extent(view, product.k).static
        splits = [1, *(parts for parts in (2, 4, 8, 16, 32) if static and static % (parts * 4 * ROW_BYTES) == 0)]
        tiles = [(rows, columns) for rows in (128, 64) for columns in (256, 128, 64)]
        plans = [
            Plan("wgmma", tile, min(8, most_stages(tile)), cluster, splits=parts)
            for tile in tiles
            for cluster in ((1, 1), (2, 1), (1, 2))
            for parts in splits
        ]
        yield from sorted(plans, key=cycles)
    side = 128 if batch * m * n >= 128 * 128 * _MULTIPROCESSORS // 2 else 64
    yield Plan("mma", (side, side))
    wide = ir.element_bytes(view.outputs[0]) > 4
    yield Plan("fma", (side, 64 if wide else side))
