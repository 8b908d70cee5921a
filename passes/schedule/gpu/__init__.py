"""The schedule for a GPU: places the buffers, picks a plan for each chain of ops, and writes that as transform IR."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.canonicalize.cse import cse
from gemmc.passes.graph.groups import find_groups
from gemmc.passes.lowering.gpu.chain import Chain, find_chains
from gemmc.passes.lowering.gpu.place import allocate_on_device
from gemmc.passes.lowering.gpu.plan import GpuPlan
from gemmc.passes.lowering.to_loops import convert_linalg_to_loops
from gemmc.passes.schedule.gpu.model import choose_plan, versions
from gemmc.passes.schedule.script import TARGET, Script, parse_script, registered_pass, run_script
from gemmc.passes.transform_dialect import apply_own_schedule
from gemmc.target import architecture

Planner = Callable[[Chain, str], GpuPlan]
"""Picks a plan for a chain that has a reduction, and an architecture. With one, no op gets versions."""


def lower_to_gpu(root: Operation, arch: str, planner: Planner | None = None) -> None:
    """Apply the module's own schedule, and launch each structured op that remains, or else make it loops."""
    apply_own_schedule(root)
    _schedule(root, arch, planner, finish=True)
    convert_linalg_to_loops(root)
    canonicalize(root)
    cse(root)
    allocate_on_device(root)


def print_gpu_schedule(root: Operation, arch: str, planner: Planner | None = None) -> None:
    """Append the steps that `lower_to_gpu` would run, unapplied."""
    if root.name != "builtin.module":
        raise ir.error(root, f"a schedule can only be appended to a module, not to {root.name}")
    apply_own_schedule(root)
    Build(ir.body(root)).insert(parse_script(_schedule(root.clone(), arch, planner, finish=False)))


def _schedule(root: Operation, arch: str, planner: Planner | None, finish: bool) -> str:
    """Write the steps, and run those on whose outcome the later ones depend, or else all."""
    script, arch = Script(), architecture(arch)
    anchors = (group.anchor for group in find_groups(root) if group.anchor.on_tensors)
    steps = {view.op: [*versions(Chain((), view, ()))] for view in anchors if planner is None}
    handles = script.match(root) if any(steps.values()) else {}
    for op, listed in steps.items():
        for step in listed:
            handles[op] = script.apply(step, handles[op])
    (placed,) = script.step(registered_pass("place-on-gpu").replace(TARGET, "%root"), "placed")
    run_script(script, root)
    start, chains = len(script.lines), find_chains(root)
    handles = script.match(root) if chains else {}
    for chain in chains:
        plan = (planner or choose_plan)(chain, arch) if chain.anchor.reductions else GpuPlan()
        script.apply(registered_pass("launch", **plan.options), handles[chain.anchor.op])
    if finish:
        run_script(script, root)
    script.lines[start:] = [line.replace("in %root", f"in {placed}") for line in script.lines[start:]]
    return script.text().replace("transform.readonly", "transform.consumed")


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
