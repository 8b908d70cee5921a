"""Picks the plan for a chain from its types and sizes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product as combinations
from math import prod

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, plain_dims
from gemmc.dialects.gpu.types import is_shared
from gemmc.passes.analysis.strides import strides, unit_dim
from gemmc.passes.graph.groups import output_loops
from gemmc.passes.lowering.gpu.build import WARP
from gemmc.passes.lowering.gpu.chain import can_merge
from gemmc.passes.lowering.gpu.matmul import Factor, Matmul
from gemmc.passes.lowering.gpu.shared_tile import ROW_BYTES, round_up
from gemmc.passes.lowering.gpu.tma_store import STRIP
from gemmc.passes.schedule.gpu.boxes import block_threads, box_for
from gemmc.passes.schedule.gpu.cost import Sizes
from gemmc.passes.schedule.gpu.layout import SHORTEST_LANE, Layout, plan_refusal
from gemmc.passes.schedule.gpu.plan import GpuPlan
from gemmc.passes.schedule.gpu.site import Site
from gemmc.passes.schedule.gpu.warpgroups import Warpgroups
from gemmc.passes.schedule.script import Rewrite
from gemmc.passes.schedule.sizes import ceil_div, is_version, planned_sizes, static_bounds, times, version
from gemmc.target import BLOCK_THREADS, GPUS, Gpu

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
    loops, bounds, matmul = output_loops(view), static_bounds(view), Matmul.of(view)
    is_tile = any(ir.is_a(parent, Trait.REPEATS) for parent in ir.ancestors(view.op))
    if matmul is None or not view.on_tensors or is_version(view) or is_tile or all(bounds[loop] for loop in loops):
        return
    sizes, output, depth = assumed_sizes(view), times(view, *loops), times(view, matmul.k)
    for when, m, n, k in (
        (f"{output} <= {_SMALL // 8} and {depth} >= 2048", 64, 1024, 4 * _ASSUMED_SIZE),
        (f"{output} <= {_SMALL}", 512, 2048, 1024),
    ):
        if prod(sizes[loop] for loop in loops) > m * n:
            yield version(view, when, {matmul.m: m, matmul.n: n, matmul.k: k})


def assumed_sizes(view: Structured) -> list[int]:
    """Where nothing is known, batches are short, and a sum into one element is long."""
    guesses = {}
    if matmul := Matmul.of(view):
        guesses = dict.fromkeys(matmul.batch, 1)
    elif len(view.loops) == 1:
        guesses = dict.fromkeys(view.reductions, _ASSUMED_SIZE**2)
    return planned_sizes(view, _ASSUMED_SIZE, guesses)


def choose_plan(site: Site, arch: str, sizes: Sequence[int] = ()) -> GpuPlan:
    """The plan for the anchor's loops at these sizes, or else at the assumed ones."""
    chain, gpu, known = site.chain, GPUS[arch], [max(1, size) for size in sizes]
    sizes = known or [max(1, size) for size in assumed_sizes(chain.anchor)]
    plan = next(ranked_plans(site, gpu, sizes))
    return replace(plan, box=box_for(chain, plan, known)) if known and (plan.spread or plan.kind == "threads") else plan


def ranked_plans(site: Site, gpu: Gpu, sizes: Sequence[int]) -> Iterator[GpuPlan]:
    """The best first. There is always one."""
    if (matmul := Matmul.of(site.chain.anchor)) and _is_tiled(matmul, sizes):
        plans = _plans_in_tile(site, matmul, gpu, sizes) if site.kernel else _tiled_plans(matmul, gpu, sizes)
        yield from (plan for plan in plans if not plan_refusal(site.chain, plan, gpu))
    yield _threads_plan(site, sizes, gpu)


def with_full_ring(plan: GpuPlan) -> GpuPlan:
    return replace(plan, stages=min(8, Warpgroups(plan).most_stages))


def _threads_plan(site: Site, sizes: Sequence[int], gpu: Gpu) -> GpuPlan:
    chain, view = site.chain, site.chain.anchor
    if not can_merge(view):
        return GpuPlan()
    outputs, length = prod(sizes[loop] for loop in chain.loops), sizes[view.reductions[-1]]
    along = _reads_along_reduction(view, sizes) or outputs == 1
    if not site.takes_blocks:
        threads = site.threads or block_threads(GpuPlan())
        plan = _with_lanes(GpuPlan(), gpu._replace(busy_threads=threads), outputs, length, along)
        return plan if threads % (plan.lanes * plan.gap) == 0 else GpuPlan()
    plan = _with_lanes(GpuPlan(), gpu, outputs * site.blocks(gpu.multiprocessors), length, along)
    is_idle = outputs * plan.lanes * 4 <= gpu.busy_threads and length >= plan.lanes * SHORTEST_LANE * 16
    return replace(plan, spread=4 * gpu.multiprocessors) if is_idle and not site.kernel else plan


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


def _is_tiled(matmul: Matmul, size: Sequence[int]) -> bool:
    """Whether tiles beat a few threads for each element."""
    rows, columns = size[matmul.m], size[matmul.n]
    is_row = rows == 1 and not (matmul.fits_tensor_cores and matmul.element_bytes[0] == 2)
    return not (is_row or columns == 1 or rows * columns <= 64)


def _tiled_plans(matmul: Matmul, gpu: Gpu, size: Sequence[int]) -> Iterator[GpuPlan]:
    """The best first."""
    batch, element_bytes = prod(size[loop] for loop in matmul.batch), matmul.element_bytes[0]
    terms = prod(size[loop] for loop in matmul.view.reductions)
    sizes = Sizes(batch, size[matmul.m], size[matmul.n], terms, element_bytes, gpu)
    can_split = terms == size[matmul.k]
    plans = (
        plan for plan in _candidates(gpu, element_bytes) if not plan.spread or (can_split and sizes.parts(plan) > 1)
    )
    for plan in sorted(plans, key=sizes.cycles):
        if plan.spread:
            yield _with_lanes(plan, gpu, sizes.elements, sizes.parts(plan), along=False)
        elif plan.kind == "wgmma":
            yield _refined(plan, matmul, sizes, size)
        else:
            yield replace(plan, depth=next((depth for depth in (8, 16) if size[matmul.k] <= depth), 0))


def _candidates(gpu: Gpu, element_bytes: int) -> Iterator[GpuPlan]:
    wave = gpu.multiprocessors
    spreads, stages = (0, 2 * wave, 4 * wave), (2, 3) if gpu.has_async_copies else (1, 1)
    yield from (GpuPlan("fma", tile, stages[0], spread=spread) for tile, spread in combinations(_TILES["fma"], spreads))
    if gpu.is_hopper and element_bytes < 8:
        for tile, spread in combinations(_TILES["wgmma"], (0, wave)):
            yield with_full_ring(GpuPlan("wgmma", tile, spread=spread))
    tiles = _TILES["f64" if element_bytes == 8 else "mma"]
    yield from (GpuPlan("mma", tile, stages[1], spread=spread) for tile, spread in combinations(tiles, spreads))


def _plans_in_tile(site: Site, matmul: Matmul, gpu: Gpu, size: Sequence[int]) -> Iterator[GpuPlan]:
    """For a product that a schedule has cut: its tile, rounded up to what the units take. The best first."""
    sides, team = (size[matmul.m], size[matmul.n]), site.team or BLOCK_THREADS
    stages = 1 if not gpu.has_async_copies else 3 if site.owns_kernel else 2

    def tile(steps: Sequence[int], most: Sequence[int]) -> tuple[int, ...]:
        return tuple(round_up(min(side, limit), step) for side, step, limit in zip(sides, steps, most, strict=True))

    if gpu.is_hopper and site.owns_kernel and not any(map(is_shared, matmul.view.inputs)):
        plan = GpuPlan("wgmma", tile((Layout(matmul, GpuPlan()).row_step, STRIP), (128, 256)))
        yield replace(plan, stages=min(4, Warpgroups(plan).most_stages))
    largest = (128, 128) if site.owns_kernel and matmul.element_bytes[0] < 8 else (64, 64)
    for warps in ((2, 4), (2, 2), (1, 4), (1, 2), (1, 1)):
        steps = (16 * warps[0], 16 * warps[1])
        if prod(warps) * WARP <= team and (warps == (1, 1) or all(map(int.__le__, steps, sides))):
            most = [min(limit, 64 * count) for limit, count in zip(largest, warps, strict=True)]
            yield GpuPlan("mma", tile(steps, most), stages, units=warps)
    down, across = (min(16, 1 << (ceil_div(side, 4) - 1).bit_length()) for side in sides)
    while down * across > team:
        down, across = (down // 2, across) if down > across else (down, across // 2)
    most = [min(limit, 8 * count) for limit, count in zip(largest, (down, across), strict=True)]
    if team >= WARP:
        yield GpuPlan("fma", tile((2 * down, 4 * across), most), min(2, stages), units=(down, across))


def _refined(plan: GpuPlan, matmul: Matmul, sizes: Sizes, size: Sequence[int]) -> GpuPlan:
    """What pays only when each block has several large tiles."""
    if prod(plan.tile) < 128 * 192 or sizes.elements < 4 * _SMALL:
        return plan
    if sizes.m > 128 and any(
        pitch % ROW_BYTES for factor in matmul.factors for pitch in _pitches(matmul, factor, size)
    ):
        return replace(plan, cluster=(2, 1))  # Rows that straddle lines of L2 may cost twice, so share them.
    if plan.tile[1] == 256 and sizes.k * sizes.element_bytes <= 8 * ROW_BYTES:
        return with_full_ring(replace(plan, tile=(64, 256), teams=2, band=16))
    return plan


def _pitches(matmul: Matmul, factor: Factor, size: Sequence[int]) -> Iterator[int]:
    """The bytes between its rows. Where the type does not tell, rows are taken to follow each other."""
    array, loops = matmul.view.inputs[factor.number], plain_dims(matmul.view.maps[factor.number])
    row = size[loops[-1 if (dim := unit_dim(array)) is None else dim] or 0]
    steps = (row if step == ir.DYNAMIC else step for step in strides(array) if step != 1)
    return (step * ir.element_bytes(array) for step in steps)
