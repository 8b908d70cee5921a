"""Picks the plan for a chain from its types and sizes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product as combinations
from math import prod

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured
from gemmc.passes.analysis.strides import strides, unit_dim
from gemmc.passes.lowering.gpu.build import WARP
from gemmc.passes.lowering.gpu.chain import Chain
from gemmc.passes.lowering.gpu.launch import SHORTEST_LANE, can_merge, plan_refusal
from gemmc.passes.lowering.gpu.matmul import Factor, Matmul
from gemmc.passes.lowering.gpu.matrix import ROW_BYTES
from gemmc.passes.lowering.gpu.plan import GpuPlan
from gemmc.passes.lowering.gpu.warpgroups import Warpgroups
from gemmc.passes.schedule.gpu.cost import Sizes
from gemmc.passes.schedule.script import Rewrite
from gemmc.passes.schedule.sizes import is_version, planned_sizes, static_bounds, times, version
from gemmc.target import GPUS, Gpu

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


def versions(view: Structured) -> Iterator[Rewrite]:
    """A product of unknown size gets a version for a deep sum, and one for a small output."""
    chain, bounds = Chain((), view, ()), static_bounds(view)
    matmul = Matmul.of(chain)
    if matmul is None or not view.on_tensors or is_version(view) or all(bounds[loop] for loop in chain.loops):
        return
    sizes, output, depth = assumed_sizes(view), times(view, *chain.loops), times(view, matmul.k)
    for when, m, n, k in (
        (f"{output} <= {_SMALL // 8} and {depth} >= 2048", 64, 1024, 4 * _ASSUMED_SIZE),
        (f"{output} <= {_SMALL}", 512, 2048, 1024),
    ):
        if prod(sizes[loop] for loop in chain.loops) > m * n:
            yield version(view, when, {matmul.m: m, matmul.n: n, matmul.k: k})


def assumed_sizes(view: Structured) -> list[int]:
    """Where nothing is known, batches are short, and a sum into one element is long."""
    guesses = {}
    if matmul := Matmul.of(Chain((), view, ())):
        guesses = dict.fromkeys(matmul.batch, 1)
    elif len(view.loops) == 1:
        guesses = dict.fromkeys(view.reductions, _ASSUMED_SIZE**2)
    return planned_sizes(view, _ASSUMED_SIZE, guesses)


def choose_plan(chain: Chain, arch: str, sizes: Sequence[int] = ()) -> GpuPlan:
    """The plan for the anchor's loops at these sizes, or else at the assumed ones."""
    sizes = [max(1, size) for size in sizes or assumed_sizes(chain.anchor)]
    if matmul := Matmul.of(chain):
        for plan in _tiled_plans(matmul, arch, sizes):
            if not plan_refusal(chain, plan):
                return plan
    return _threads_plan(chain, sizes, GPUS[arch])


def with_full_ring(plan: GpuPlan) -> GpuPlan:
    return replace(plan, stages=min(8, Warpgroups(plan).most_stages))


def _threads_plan(chain: Chain, sizes: Sequence[int], gpu: Gpu) -> GpuPlan:
    view = chain.anchor
    if not can_merge(view):
        return GpuPlan()
    outputs, length = prod(sizes[loop] for loop in chain.loops), sizes[view.reductions[-1]]
    plan = _with_lanes(GpuPlan(), gpu, outputs, length, _reads_along_reduction(view, sizes) or outputs == 1)
    is_idle = outputs * plan.lanes * 4 <= gpu.busy_threads and length >= plan.lanes * SHORTEST_LANE * 16
    return replace(plan, spread=4 * gpu.multiprocessors) if is_idle else plan


def _with_lanes(plan: GpuPlan, gpu: Gpu, outputs: int, length: int, along: bool) -> GpuPlan:
    """A warp should read adjacent elements, so its threads are either lanes of one output, or one lane of several."""
    least, most = (WARP, 512) if along else (0, WARP)
    wanted = min(max(gpu.busy_threads // outputs, least), length // SHORTEST_LANE, most)
    lanes = 2 ** (max(1, wanted).bit_length() - 1)
    return replace(plan, lanes=lanes, gap=1 if along or lanes == 1 else WARP)


def _reads_along_reduction(view: Structured, sizes: Sequence[int]) -> bool:
    """Whether the largest input has adjacent elements along the last reduction."""
    arrays = [pair for pair in zip(view.inputs, view.maps, strict=False) if ir.is_array(pair[0])]
    if not arrays:
        return False
    array, map = max(arrays, key=lambda pair: prod(sizes[loop] for loop in pair[1].used_dims()))
    return (dim := unit_dim(array)) is not None and view.reductions[-1] in map.results[dim].used_dims()


def _tiled_plans(matmul: Matmul, arch: str, size: Sequence[int]) -> Iterator[GpuPlan]:
    """The best first."""
    batch, element_bytes = prod(size[loop] for loop in matmul.batch), ir.element_bytes(matmul.factors[0].array)
    sizes = Sizes(batch, size[matmul.m], size[matmul.n], size[matmul.k], element_bytes, GPUS[arch])
    is_row = sizes.m == 1 and not (matmul.fits_tensor_cores and element_bytes == 2)
    if is_row or sizes.n == 1 or sizes.m * sizes.n <= 64:
        return
    plans = (plan for plan in _candidates(arch, element_bytes) if not plan.spread or sizes.parts(plan) > 1)
    for plan in sorted(plans, key=sizes.cycles):
        if plan.spread:
            yield _with_lanes(plan, sizes.gpu, sizes.elements, sizes.parts(plan), along=False)
        else:
            yield _refined(plan, matmul, sizes, size) if plan.kind == "wgmma" else plan


def _candidates(arch: str, element_bytes: int) -> Iterator[GpuPlan]:
    wave = GPUS[arch].multiprocessors
    spreads = 0, 2 * wave, 4 * wave
    yield from (GpuPlan("fma", tile, 2, spread=spread) for tile, spread in combinations(_TILES["fma"], spreads))
    if arch == "sm_90a" and element_bytes < 8:
        for tile, spread in combinations(_TILES["wgmma"], (0, wave)):
            yield with_full_ring(GpuPlan("wgmma", tile, spread=spread))
    if arch == "sm_90a" or element_bytes < 8:
        tiles = _TILES["f64" if element_bytes == 8 else "mma"]
        yield from (GpuPlan("mma", tile, spread=spread) for tile, spread in combinations(tiles, spreads))


def _refined(plan: GpuPlan, matmul: Matmul, sizes: Sizes, size: Sequence[int]) -> GpuPlan:
    """What pays only when each block has several large tiles."""
    if prod(plan.tile) < 128 * 192 or sizes.elements < 4 * _SMALL:
        return plan
    if sizes.m > 128 and any(pitch % ROW_BYTES for factor in matmul.factors for pitch in _pitches(factor, size)):
        return replace(plan, cluster=(2, 1))  # Rows that straddle lines of L2 may cost twice, so share them.
    if plan.tile[1] == 256 and sizes.k * sizes.element_bytes <= 8 * ROW_BYTES:
        return with_full_ring(replace(plan, tile=(64, 256), teams=2, band=16))
    return plan


def _pitches(factor: Factor, size: Sequence[int]) -> Iterator[int]:
    """The bytes between its rows. Where the type does not tell, rows are taken to follow each other."""
    row = size[factor.loops[-1 if (dim := unit_dim(factor.array)) is None else dim]]
    steps = (row if step == ir.DYNAMIC else step for step in strides(factor.array) if step != 1)
    return (step * ir.element_bytes(factor.array) for step in steps)
