"""The schedule for a GPU: places the buffers, picks a plan for each chain of ops, and writes that as transform IR."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.ir import Operation

from gemmc.passes.base import Pass
from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.canonicalize.cse import cse
from gemmc.passes.graph.groups import find_groups
from gemmc.passes.lowering.gpu.chain import Chain, find_chains
from gemmc.passes.lowering.gpu.place import allocate_on_device
from gemmc.passes.lowering.gpu.plan import GpuPlan
from gemmc.passes.lowering.to_loops import convert_linalg_to_loops
from gemmc.passes.schedule.gpu.model import choose_plan, versions
from gemmc.passes.schedule.script import Script, append_schedule, registered_pass, rewrite_anchors, run_script
from gemmc.passes.transform_dialect import apply_own_schedule
from gemmc.target import architecture

Planner = Callable[[Chain, str], GpuPlan]
"""Picks a plan for a chain that has a reduction, and an architecture. With one, no op gets versions."""


def lower_to_gpu(root: Operation, arch: str, planner: Planner | None = None) -> None:
    """Apply the module's own schedule, and launch each structured op that remains, or else make it loops."""
    apply_own_schedule(root)
    run_script(_write(root, architecture(arch), planner), root)
    convert_linalg_to_loops(root)
    canonicalize(root)
    cse(root)
    allocate_on_device(root)


def print_gpu_schedule(root: Operation, arch: str, planner: Planner | None = None) -> None:
    """Append the steps that `lower_to_gpu` would run, unapplied."""
    append_schedule(root, lambda copy: _write(copy, architecture(arch), planner))


def _write(root: Operation, arch: str, planner: Planner | None) -> Script:
    """Write all steps, and run those on whose outcome the plans depend."""
    script = Script()
    if planner is None:
        rewrite_anchors(script, root, find_groups(root, plain=True), lambda group: versions(group.anchor))
    script.run_on_root("place-on-gpu", "placed")
    run_script(script, root)
    chains = find_chains(root)
    handles = script.match(root) if chains else {}
    for chain in chains:
        plan = (planner or choose_plan)(chain, arch) if chain.anchor.reductions else GpuPlan()
        registered_pass("launch", **plan.options)(script, handles[chain.anchor.op])
    return script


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
