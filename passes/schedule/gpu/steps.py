"""The steps that turn a chain into the kernel of its plan, in the order of the ladder."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod

from gemmc.dialects.core import ir
from gemmc.dialects.gpu import types as gpu_types
from gemmc.passes.analysis.bounds import at_most, equal
from gemmc.passes.analysis.loops import extent
from gemmc.passes.lowering.gpu.build import WARP
from gemmc.passes.lowering.gpu.chain import Chain
from gemmc.passes.lowering.gpu.loops_to_grid import OPEN
from gemmc.passes.lowering.gpu.matmul import Matmul
from gemmc.passes.lowering.gpu.pipeline_copies import COPIES_LAST
from gemmc.passes.lowering.gpu.promote_tile import COPY, FILLS_TILE
from gemmc.passes.lowering.gpu.register_tile import reduction_span
from gemmc.passes.lowering.gpu.shared_tile import MMA_BYTES, round_up
from gemmc.passes.lowering.gpu.tma_store import finish_refusal, tile_refusal
from gemmc.passes.schedule.gpu.boxes import block_threads, box_for
from gemmc.passes.schedule.gpu.layout import SHORTEST_LANE, SHORTEST_PART, Layout
from gemmc.passes.schedule.gpu.plan import GpuPlan
from gemmc.passes.schedule.gpu.site import Site
from gemmc.passes.schedule.gpu.warpgroups import Warpgroups
from gemmc.passes.schedule.script import Script
from gemmc.target import Gpu


def write_kernel(script: Script, handle: str, site: Site, plan: GpuPlan, gpu: Gpu) -> None:
    """`handle` is that of the chain's anchor."""
    chain, view = site.chain, site.chain.anchor
    matmul = Matmul.of(view) if plan.kind != "threads" else None
    box = plan.box or box_for(chain, plan)
    tile = dict(zip(chain.loops, box, strict=True))
    if matmul:
        tile = dict.fromkeys(matmul.batch, 1) | dict(zip((matmul.m, matmul.n), plan.tile, strict=True))
    merge = None
    if plan.spread:
        split, shortest = {view.reductions[-1]: plan.lanes * SHORTEST_LANE}, plan.lanes * SHORTEST_LANE
        if matmul:
            split, shortest = {matmul.k: Layout(matmul, plan).depth}, SHORTEST_PART
        sizes = [(tile | split).get(loop, 0) for loop in view.loops]
        both = script.run_pass(handle, "split-sum", "split", tile=sizes, blocks=plan.spread, shortest=shortest)
        handle, merge = script.step(f"split_handle {both}", "part", "merge")
    fuses = bool(merge) or len(chain.members) > 1
    if matmul:
        _Product(script, site, Layout(matmul, plan), gpu).write(handle, tile, fuses)
    else:
        fits = site.kernel and (not site.takes_blocks or _fits(site, tile))
        _on_threads(script, handle, len(view.loops), {} if fits else tile, site, plan, fuses)
    if merge:
        _on_threads(script, merge, 1 + len(box), dict(enumerate(box, 1)), site, plan, len(chain.members) > 1)


def _fits(site: Site, tile: Mapping[int, int]) -> bool:
    return all(at_most(extent(site.chain.anchor, loop), size) for loop, size in tile.items())


def _tile(
    script: Script, handle: str, count: int, tile: Mapping[int, int], on_blocks: bool, fuses: bool
) -> tuple[str, str]:
    """Cut an op of so many loops. The last loop of `tile` goes to neighbouring blocks. Gives the op and the loop."""
    axes = ", ".join(f"#gpu.block<linear_dim_{[*tile][::-1].index(loop)}>" for loop in sorted(tile))
    text = f"structured.tile_using_forall {handle} tile_sizes {[tile.get(loop, 0) for loop in range(count)]}"
    handle, loop = script.step(
        f"{text} (mapping = [{axes}])" if on_blocks else text, "tile", "blocks" if on_blocks else "tiles"
    )
    return script.run_pass(handle, "fuse-chain") if fuses else handle, loop


def _map_blocks(script: Script, blocks: str) -> str:
    return script.step(f"gpu.map_forall_to_blocks {blocks} generate_gpu_launch", "launch")[0]


def _map_threads(script: Script, launch: str, threads: int) -> None:
    script.step(
        f"gpu.map_nested_forall_to_threads {launch} block_dims = [{threads}, 1, 1] sync_after_distribute = false",
        "kernel",
    )


def _on_threads(
    script: Script, handle: str, count: int, tile: Mapping[int, int], site: Site, plan: GpuPlan, fuses: bool
) -> None:
    threads, blocks = site.threads or block_threads(plan), None
    if tile:
        handle, blocks = _tile(script, handle, count, tile, True, fuses)
    lanes = {"lanes": plan.lanes, "gap": plan.gap} if plan.lanes > 1 else {}
    script.run_pass(handle, "distribute", "done", threads=threads, **lanes)
    if blocks:
        _map_threads(script, _map_blocks(script, blocks), threads)


class _Product:
    def __init__(self, script: Script, site: Site, layout: Layout, gpu: Gpu) -> None:
        self.script, self.site, self.layout, self.gpu = script, site, layout, gpu
        self.matmul, self.plan, self.view = layout.matmul, layout.plan, layout.matmul.view
        self.is_cut = False
        """Whether these steps tile the output."""
        step = MMA_BYTES // min(self.matmul.element_bytes)
        is_short = at_most(extent(self.view, self.matmul.k), layout.depth)
        depth = round_up(self.matmul.longest(self.matmul.k), step) if is_short else layout.depth
        self.by_tma = self.plan.kind == "wgmma" and site.allows_tma(self.matmul, depth)
        self.is_async = self.by_tma or (gpu.has_async_copies and site.allows_async(self.matmul, not layout.padding))

    def write(self, handle: str, tile: Mapping[int, int], fuses: bool) -> None:
        script, site = self.script, self.site
        is_single = all(equal(extent(self.view, loop), 1) for loop in self.matmul.batch)
        self.is_cut = site.kernel is None or not (is_single and _fits(site, tile))
        blocks = None
        if site.kernel and site.owns_kernel and not (self.is_cut and site.takes_blocks):
            depth = [op for op in ir.ancestors(self.view.op) if op.name == "scf.forall"].index(site.kernel) + 1
            (blocks,) = script.step(
                f'get_parent_op {handle} {{op_name = "scf.forall", nth_parent = {depth}}}', "blocks"
            )
        if self.is_cut:
            handle, loop = _tile(script, handle, len(self.view.loops), tile, site.takes_blocks, fuses)
            blocks = loop if site.takes_blocks else blocks
        handle, steps = self._tile_sum(handle)
        is_promoted = self._needs_tiles()
        if is_promoted:
            handle = self._promote(handle)
        self._fit(handle)
        is_ring = bool(steps and is_promoted and self.is_async and self.plan.stages > 1)
        if steps and is_ring:
            self._pipeline(steps)
        if blocks:
            self._launch(blocks, is_ring and self.by_tma)

    def _tile_sum(self, handle: str) -> tuple[str, str | None]:
        """Gives the op, and the loop over the steps of k if there is one."""
        view, k = self.view, self.matmul.k
        sizes = {loop: 1 for loop in view.reductions if loop != k and not equal(extent(view, loop), 1)}
        is_in_loop = not self.is_cut and reduction_span(view) is not view.op
        # Even a single step gets a loop, as copies outside one would part the product from the rest of its chain.
        if not at_most(extent(view, k), self.layout.depth) or (self._needs_tiles() and not is_in_loop):
            sizes[k] = self.layout.depth
        if not sizes:
            return handle, self.script.step(f"get_parent_op {handle}", "k")[0] if is_in_loop else None
        text = f"structured.tile_using_for {handle} tile_sizes {[sizes.get(loop, 0) for loop in view.loops]}"
        if list(sizes) != sorted(sizes):
            text += f" interchange = {[*sizes, *(loop for loop in view.loops if loop not in sizes)]}"
        handle, *loops = self.script.step(text, "step", *(view.loop_names[loop] for loop in sizes))
        return handle, loops[-1]

    def _needs_tiles(self) -> bool:
        """One warp, and factors that a schedule has promoted, do without."""
        is_near = all(gpu_types.is_shared(value) for value in self.view.inputs) or (self.site.team or WARP + 1) <= WARP
        return self.plan.kind == "wgmma" or not (is_near and self.view.factors)

    def _promote(self, handle: str) -> str:
        script, layout = self.script, self.layout
        form = {"padding": layout.padding} if layout.padding else {"swizzle": True}
        handle = script.run_pass(handle, "promote-tile", "product", tile=self.plan.tile, **form)
        (body,) = script.step(f"get_parent_op {handle}", "body")

        def marked(mark: str, name: str) -> str:
            return script.step(f"structured.match attributes {{{mark}}} in {body}", name)[0]

        if self.by_tma:
            script.effect(f"nvgpu.rewrite_copy_as_tma {marked(COPY, 'copies')}")
        elif self.is_async:
            script.run_pass(marked(COPY, "copies"), "copy-async", "done", threads=layout.threads)
        if not (self.is_async and all(factor.is_plain for factor in self.matmul.factors)):
            script.run_pass(marked(FILLS_TILE, "fills"), "distribute", "done", threads=layout.threads)
        return handle

    def _fit(self, handle: str) -> None:
        plan, options = self.plan, dict[str, object](tile=self.plan.tile)
        if plan.kind == "fma":
            options["threads"] = self.layout.units
        elif plan.kind == "mma":
            options |= {"warps": self.layout.units, "shape": self.gpu.mma_shapes[self.matmul.element]}
        else:
            options["warpgroups"] = Warpgroups(plan).in_team
            if self._stores_by_tma():
                result = self.view.outputs[0] if plan.spread else self.site.chain.result
                options["buffers"] = Warpgroups(plan).output_buffers(ir.element_bytes(result))
        self.script.run_pass(handle, f"fit-{plan.kind}", "done", **options)

    def _stores_by_tma(self) -> bool:
        site, plan = self.site, self.plan
        if site.kernel is None:
            return not finish_refusal(Chain((), self.view, (), self.view.op) if plan.spread else site.chain)
        chain = Chain.of(self.view, reduction_span(self.view))
        sides = dict(zip((self.matmul.m, self.matmul.n), plan.tile, strict=True))
        return site.owns_kernel and not (self.is_cut or finish_refusal(chain) or tile_refusal(chain, sides))

    def _pipeline(self, steps: str) -> None:
        if self.plan.kind == "mma" and self.layout.is_f64:
            self.script.step(f'annotate {steps} "{COPIES_LAST}"')
        text = f"nvgpu.pipeline_shared_memory_copies failures(propagate) {steps} {{depth = {self.plan.stages}}}"
        self.script.step(text, "ring")

    def _launch(self, blocks: str, has_producer: bool) -> None:
        script, plan, kernel = self.script, self.plan, self.site.kernel
        is_open = kernel is None or ir.has(kernel, OPEN)  # A grid that a schedule has mapped stays as it is.
        if has_producer and prod(plan.cluster) > 1:
            blocks = script.run_pass(blocks, "cluster", axis=plan.cluster[::-1].index(2))
        if is_open:
            blocks = script.run_pass(blocks, "order-tiles", band=plan.band)
        if has_producer and is_open:
            blocks = script.run_pass(blocks, "resident")
        launch = _map_blocks(script, blocks)
        if not has_producer:
            if (count := self._blocks_side_by_side()) > 1:
                script.annotate(launch, "gemmc.min_blocks", count)
            _map_threads(script, launch, self.layout.threads)
            return
        registers = Warpgroups(plan).registers
        options = dict[str, object](teams=1 if plan.spread else plan.teams) | (
            {"registers": registers} if registers else {}
        )
        script.run_pass(launch, "specialize-warps", "kernel", **options)

    def _blocks_side_by_side(self) -> int:
        """For tiles that need about as many registers as let so many share a multiprocessor, and else 1."""
        layout, chain = self.layout, self.site.chain
        is_plain = (
            not self.site.kernel and self.is_async and not any(ir.walk(view.op, "math") for view in chain.members)
        )
        if not is_plain or prod(self.plan.tile) != 64 * layout.threads or max(self.matmul.element_bytes) > 4:
            return 1
        return (
            3
            if self.plan.kind == "fma" and layout.threads == 128
            else 2
            if self.plan.kind == "mma" and layout.threads == 256
            else 1
        )
