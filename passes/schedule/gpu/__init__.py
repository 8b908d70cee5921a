"""The schedule for a GPU: places the buffers, picks a plan for each chain of ops, and writes that as transform IR."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.passes.base import Pass
from gemmc.passes.graph.groups import find_groups
from gemmc.passes.lowering.gpu.buffers import needs_workspace
from gemmc.passes.lowering.gpu.chain import find_chains
from gemmc.passes.lowering.gpu.constants import upload_constants
from gemmc.passes.lowering.gpu.finish import finish_kernels
from gemmc.passes.lowering.gpu.fuse_chain import has_chain_outside
from gemmc.passes.lowering.gpu.inline_kernels import inline_kernels
from gemmc.passes.lowering.gpu.kernel import kernels
from gemmc.passes.lowering.gpu.loops_to_grid import OPEN, tile_loops
from gemmc.passes.schedule.gpu.graph import prepare_graph
from gemmc.passes.schedule.gpu.model import choose_plan, versions
from gemmc.passes.schedule.gpu.plan import GpuPlan
from gemmc.passes.schedule.gpu.site import Site
from gemmc.passes.schedule.gpu.steps import write_kernel
from gemmc.passes.schedule.graph import has_graph
from gemmc.passes.schedule.script import Script, append_schedule, rewrite_anchors, run_script
from gemmc.passes.transform_dialect import apply_own_schedule
from gemmc.passes.watch import unwatched
from gemmc.target import GPUS, Gpu, architecture

_RESIDENT = 4
Planner = Callable[[Site, str], GpuPlan]
"""Picks a plan for a chain that has a reduction, and an architecture. With one, no op gets versions."""


def lower_to_gpu(root: Operation, arch: str, planner: Planner | None = None) -> None:
    """Apply the module's own schedule, and launch each structured op that remains, or else make it loops."""
    make_kernels(root, arch, planner)
    upload_constants(root)


def make_kernels(root: Operation, arch: str, planner: Planner | None = None) -> None:
    """The same, but that constants still need a place in the device's memory."""
    inline_kernels(root)
    apply_own_schedule(root)
    run_script(_write(root, architecture(arch), planner), root)
    staging = Script()  # The steps may leave copies of operands that are not aligned.
    _write_kernels(staging, root, architecture(arch), None)
    with unwatched():
        run_script(staging, root)
    finish_kernels(root, GPUS[architecture(arch)])


def print_gpu_schedule(root: Operation, arch: str, planner: Planner | None = None) -> None:
    """Append the steps that `lower_to_gpu` would run, unapplied."""
    append_schedule(root, lambda copy: _write(copy, architecture(arch), planner))


def _write(root: Operation, arch: str, planner: Planner | None) -> Script:
    """Write all steps, and run those on whose outcome the plans depend."""
    script = Script()
    if has_graph(root):
        prepare_graph(script, root)
    if planner is None:
        rewrite_anchors(script, root, find_groups(root, plain=True), lambda group: versions(group.anchor))
    script.run_on_root("place-on-gpu", "placed", fewer_kernels=True)
    run_script(script, root)
    if tile_loops(root):
        script.run_on_root("loops-to-grid", "placed")
        run_script(script, root)
    if anchors := [chain.anchor.op for chain in find_chains(root) if has_chain_outside(chain.anchor.op)]:
        handles = script.match(root)
        for op in anchors:
            script.run_pass(handles[op], "fuse-chain", kernel=True)
        run_script(script, root)
    _bound_workspaces(script, root, GPUS[arch])
    _write_kernels(script, root, arch, planner)
    return script


def _bound_workspaces(script: Script, root: Operation, gpu: Gpu) -> None:
    """A buffer that shared memory cannot hold takes memory for each block, so its kernel should have few."""
    large = [op for op in kernels(root) if ir.has(op, OPEN) and needs_workspace(op, gpu.shared_bytes)]
    owned = ([op for op in ir.children(kernel) if ir.is_a(op, Trait.STRUCTURED)] for kernel in large)
    inner = [ops[0] for ops in owned if len(ops) > 1]
    handles = script.match(root) if inner else {}
    for op in inner:
        script.run_pass(script.step(f"get_parent_op {handles[op]}", "blocks")[0], "resident", blocks=_RESIDENT)
    run_script(script, root)


def _write_kernels(script: Script, root: Operation, arch: str, planner: Planner | None) -> None:
    sites = [Site(chain) for chain in find_chains(root)]
    handles = script.match(root) if sites else {}
    for site in sites:
        plan = (planner or choose_plan)(site, arch) if site.chain.anchor.reductions else GpuPlan()
        write_kernel(script, handles[site.chain.anchor.op], site, plan, GPUS[arch])


@dataclass(frozen=True)
class LowerToGpuPass(Pass):
    """Apply the module's schedule, if any, and turn the structured ops that remain into kernels."""

    name = "gemmc-lower-to-gpu"
    arch: str = "sm_90a"

    def run(self, root: Operation) -> None:
        lower_to_gpu(root, self.arch)


@dataclass(frozen=True)
class PrintGpuSchedulePass(Pass):
    """Append the automatic schedule for a GPU to the module as transform IR, unapplied."""

    name = "gemmc-print-gpu-schedule"
    arch: str = "sm_90a"

    def run(self, root: Operation) -> None:
        print_gpu_schedule(root, self.arch)
