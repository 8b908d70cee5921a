"""Picks the plan for a chain from its types and sizes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product as combinations
from math import prod

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured
from gemmc.passes.analysis.bounds import highest
from gemmc.passes.analysis.strides import strides, unit_dim
from gemmc.passes.graph.version import EXPECTED
from gemmc.passes.lowering.gpu.build import WARP
from gemmc.passes.lowering.gpu.chain import Chain
from gemmc.passes.lowering.gpu.launch import SHORTEST_LANE, can_merge, plan_refusal
from gemmc.passes.lowering.gpu.matrix import ROW_BYTES
from gemmc.passes.lowering.gpu.plan import GpuPlan
from gemmc.passes.lowering.gpu.product import Factor, Product
from gemmc.passes.lowering.gpu.warpgroups import Warpgroups
from gemmc.passes.schedule.gpu.cost import MULTIPROCESSORS, Sizes
from gemmc.passes.schedule.script import registered_pass
from gemmc.passes.transforms.cut import extent

_BUSY_THREADS = 1 << 17
"""So many keep the memory busy."""
_ASSUMED_SIZE = 4096
_SMALL = 1 << 21
"""An output of this many elements gives only half of the multiprocessors a tile of the largest size."""
_TILES = {
    "fma": [(16, 16), (32, 32), (16, 128), (128, 16), (32, 128), (128, 32), (64, 64), (64, 128)],
    "mma": [(64, 64), (128, 64), (128, 128)],
    "f64": [(32, 32), (32, 128), (128, 32), (64, 64), (128, 64)],
    "wgmma": [*combinations((64, 128), (256, 192, 128, 64))],
}
"""By kind, and for `mma` on f64. With their stages, those for sm_80 fit the 99 KiB that any such card gives a block."""


def versions(chain: Chain) -> Iterator[str]:
    """The steps that give a product of unknown size a version for a deep sum, and one for a small output."""
    view, product = chain.anchor, Product.of(chain)
    if product is None or ir.has(view.op, EXPECTED):
        return
    sizes, size = assumed_sizes(view), "*".join(view.loop_names[loop] for loop in chain.loops)
    if all(highest(extent(view, loop)) for loop in chain.loops):
        return
    for when, m, n, k in (
        (f"{size} <= {_SMALL // 8} and {view.loop_names[product.k]} >= 2048", 64, 1024, 4 * _ASSUMED_SIZE),
        (f"{size} <= {_SMALL}", 512, 2048, 1024),
    ):
        expected = {product.m: m, product.n: n, product.k: k}
        if prod(sizes[loop] for loop in chain.loops) > m * n:
            yield registered_pass("version", when=when, sizes=[expected.get(loop, 0) for loop in view.loops])


def assumed_sizes(view: Structured) -> list[int]:
    """A bound of each loop, or else a guess: batches are short, and a sum into few elements is long."""
    expected, product = dict(enumerate(ir.ints(view.op, EXPECTED))), Product.of(Chain((), view, ()))
    guesses = {loop: 1 for loop in product.batch} if product else {}
    guesses |= {loop: _ASSUMED_SIZE**2 for loop in view.reductions[-1:] if len(view.loops) == 1}
    return [
        highest(extent(view, loop)) or max(0, expected.get(loop, 0)) or guesses.get(loop, _ASSUMED_SIZE)
        for loop in view.loops
    ]


def choose_plan(chain: Chain, arch: str, sizes: Sequence[int] = ()) -> GpuPlan:
    """The plan for the anchor's loops at these sizes, or else at the assumed ones."""
    sizes = [max(1, size) for size in sizes or assumed_sizes(chain.anchor)]
    tiled = _tiled_plans(product, arch, sizes) if (product := Product.of(chain)) else ()
    return next((plan for plan in tiled if not plan_refusal(chain, plan)), None) or _threads_plan(chain, sizes)


def with_full_ring(plan: GpuPlan) -> GpuPlan:
    return replace(plan, stages=min(8, Warpgroups(plan).most_stages))


def _threads_plan(chain: Chain, sizes: Sequence[int]) -> GpuPlan:
    view = chain.anchor
    if not can_merge(view):
        return GpuPlan()
    outputs, length = prod(sizes[loop] for loop in chain.loops), sizes[view.reductions[-1]]
    plan = _with_lanes(GpuPlan(), outputs, length, _reads_along_reduction(view, sizes) or outputs == 1)
    is_idle = outputs * plan.lanes * 4 <= _BUSY_THREADS and length >= plan.lanes * SHORTEST_LANE * 16
    return replace(plan, spread=4 * MULTIPROCESSORS * is_idle)


def _with_lanes(plan: GpuPlan, outputs: int, length: int, along: bool) -> GpuPlan:
    """A warp should read adjacent elements, so its threads are either lanes of one output, or one lane of several."""
    wanted = min(max(_BUSY_THREADS // outputs, WARP * along), length // SHORTEST_LANE, 512 if along else WARP)
    lanes = 1 << max(1, wanted).bit_length() - 1
    return replace(plan, lanes=lanes, gap=1 if along or lanes == 1 else WARP)


def _reads_along_reduction(view: Structured, sizes: Sequence[int]) -> bool:
    """Whether the largest input has adjacent elements along the last reduction."""
    arrays = [pair for pair in zip(view.inputs, view.maps, strict=False) if ir.is_array(pair[0])]
    if not arrays:
        return False
    array, map = max(arrays, key=lambda pair: prod(sizes[loop] for loop in pair[1].used_dims()))
    return (dim := unit_dim(array)) is not None and view.reductions[-1] in map.results[dim].used_dims()


def _tiled_plans(product: Product, arch: str, size: Sequence[int]) -> Iterator[GpuPlan]:
    """The best first."""
    batch, element_bytes = prod(size[loop] for loop in product.batch), ir.element_bytes(product.factors[0].array)
    sizes = Sizes(batch, size[product.m], size[product.n], size[product.k], element_bytes)
    is_row = sizes.m == 1 and not (product.fits_tensor_cores and element_bytes == 2)
    if is_row or sizes.n == 1 or sizes.m * sizes.n <= 64:
        return
    plans = (plan for plan in _candidates(arch, element_bytes) if not plan.spread or sizes.parts(plan) > 1)
    for plan in sorted(plans, key=sizes.cycles):
        if plan.spread:
            yield _with_lanes(plan, sizes.elements, sizes.parts(plan), along=False)
        else:
            yield _refined(plan, product, sizes, size) if plan.kind == "wgmma" else plan


def _candidates(arch: str, element_bytes: int) -> Iterator[GpuPlan]:
    spreads = 0, 2 * MULTIPROCESSORS, 4 * MULTIPROCESSORS
    yield from (GpuPlan("fma", tile, 2, spread=spread) for tile, spread in combinations(_TILES["fma"], spreads))
    if arch == "sm_90a" and element_bytes < 8:
        for tile, spread in combinations(_TILES["wgmma"], (0, MULTIPROCESSORS)):
            yield with_full_ring(GpuPlan("wgmma", tile, spread=spread))
    if arch == "sm_90a" or element_bytes < 8:
        tiles = _TILES["f64" if element_bytes == 8 else "mma"]
        yield from (GpuPlan("mma", tile, spread=spread) for tile, spread in combinations(tiles, spreads))


def _refined(plan: GpuPlan, product: Product, sizes: Sizes, size: Sequence[int]) -> GpuPlan:
    """What pays only when each block has several large tiles."""
    if prod(plan.tile) < 128 * 192 or sizes.elements < 4 * _SMALL:
        return plan
    if sizes.m > 128 and any(pitch % ROW_BYTES for factor in product.factors for pitch in _pitches(factor, size)):
        return replace(plan, cluster=(2, 1))  # Rows that straddle lines of L2 may cost twice, so share them.
    if plan.tile[1] == 256 and sizes.k * sizes.element_bytes <= 8 * ROW_BYTES:
        return with_full_ring(replace(plan, tile=(64, 256), teams=2, band=16))
    return plan


def _pitches(factor: Factor, size: Sequence[int]) -> Iterator[int]:
    """The bytes between its rows. Where the type does not tell, rows are taken to follow each other."""
    row = size[factor.loops[-1 if (dim := unit_dim(factor.array)) is None else dim]]
    steps = (row if step == ir.DYNAMIC else step for step in strides(factor.array) if step != 1)
    return (step * ir.element_bytes(factor.array) for step in steps)
