"""Picks the plan for a product from its types and sizes. The constants are an H100's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product as combinations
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
from gemmc.passes.version import EXPECTED

_MULTIPROCESSORS = 132
_ASSUMED_SIZE = 4096
_SMALL = 1 << 21
"""An output of this many elements gives only half of the multiprocessors a tile of the largest size."""


@dataclass(frozen=True)
class _Sizes:
    batch: int
    m: int
    n: int
    depth: int
    """In bytes."""

    def cycles(self, plan: Plan) -> float:
        """A step takes as long as its wgmmas or its loads from L2, and all take as long as reading the operands."""
        rows, columns = plan.tile
        tiles = self.batch * plan.splits * -(-self.m // rows) * -(-self.n // columns)
        steps = -(-self.depth // (ROW_BYTES * plan.splits))
        step = max(rows * columns / 32, (min(self.m, rows) + min(self.n, columns)) * ROW_BYTES / 48)
        work = -(-tiles // _MULTIPROCESSORS) * (steps * step + 500 + rows * columns / 16)
        reading = self.batch * (self.m + self.n) * self.depth / 1700 * max(1, _MULTIPROCESSORS * 0.9 / tiles)
        merging = 6000 + self.batch * plan.splits * self.m * self.n / 200 if plan.splits > 1 else 0
        return max(work, reading) + min(work, reading) / 10 + merging


def choose_plan(product: Product, arch: str) -> Plan:
    return next(plan for plan in _candidates(product, arch) if not plan_refusal(product.chain, plan))


def with_full_ring(plan: Plan) -> Plan:
    return replace(plan, stages=min(8, most_stages(plan)))


def _candidates(product: Product, arch: str) -> Iterator[Plan]:
    """The best first. The last fits any product."""
    view = product.chain.anchor
    bounds, expected = [highest(extent(view, loop)) for loop in view.loops], dict(enumerate(ir.ints(view.op, EXPECTED)))
    assumed = [max(0, expected.get(loop, 0)) or (1 if loop in product.batch else _ASSUMED_SIZE) for loop in view.loops]
    size = [bound or guess for bound, guess in zip(bounds, assumed, strict=True)]
    batch, depth = prod(size[loop] for loop in product.batch), size[product.k] * ir.element_bytes(view.inputs[0])
    sizes = _Sizes(batch, size[product.m], size[product.n], depth)
    elements = batch * sizes.m * sizes.n
    if arch == "sm_90a":
        is_open = None in (bounds[product.m], bounds[product.n]) and not expected and elements > _SMALL
        plans = [
            with_full_ring(Plan("wgmma", (rows, columns), small=_SMALL * is_open, splits=parts))
            for rows, columns, parts in combinations((64, 128), (256, 192, 128, 64), _splits(product))
        ]
        yield from (_refined(plan, product, sizes) for plan in sorted(plans, key=sizes.cycles))
    side = 128 if elements >= _SMALL // 2 else 64
    yield Plan("mma", (side, side))
    yield Plan("fma", (side, 64 if ir.element_bytes(view.outputs[0]) > 4 else side))


def _refined(plan: Plan, product: Product, sizes: _Sizes) -> Plan:
    """What pays only when each block has several large tiles."""
    if prod(plan.tile) < 128 * 192 or sizes.batch * sizes.m * sizes.n < 4 * _SMALL:
        return plan
    pitches = (step * ir.element_bytes(f.array) for f in product.factors for step in strides(f.array) if step != 1)
    if sizes.m > 128 and any(pitch < 0 or pitch % ROW_BYTES for pitch in pitches):
        return replace(plan, cluster=(2, 1))  # Rows that straddle lines of L2 may cost twice, so share them.
    if plan.tile[1] == 256 and sizes.depth <= 8 * ROW_BYTES:
        return with_full_ring(replace(plan, tile=(64, 256), teams=2, band=16))
    return plan


def _splits(product: Product) -> list[int]:
    """Splitting reshapes the factors, which takes a static reduction, and a copy unless they are row-major."""
    view = product.chain.anchor
    plain = view.on_tensors and all(strides(array) == views.row_major(ir.shape(array)) for array in view.inputs)
    static = plain and all(ir.DYNAMIC not in ir.shape(array) for array in view.inputs)
    depth = extent(view, product.k).static if static else None
    return [1, *(parts for parts in (2, 4, 8, 16, 32) if depth and depth % (parts * 4 * ROW_BYTES) == 0)]
