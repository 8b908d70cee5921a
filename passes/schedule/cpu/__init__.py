"""The automatic schedule: groups the structured ops, picks a plan for each group, and writes that as transform IR."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.ir import Operation

from gemmc import target
from gemmc.dialects.core import ir
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.graph.groups import find_groups
from gemmc.passes.schedule.cpu.model import choose_plan
from gemmc.passes.schedule.cpu.nest import write_nests
from gemmc.passes.schedule.cpu.plan import CpuPlan
from gemmc.passes.schedule.cpu.prepare import fit_to_target, share_reduction, versions
from gemmc.passes.schedule.cpu.problem import Problem
from gemmc.passes.schedule.script import Script, parse_script, run_script
from gemmc.passes.transform_dialect import apply_own_schedule
from gemmc.target import Target


def schedule(root: Operation, target: Target, planner: Callable[[Problem], CpuPlan] = choose_plan) -> None:
    """Apply the module's own schedule, if it has one, and then schedule the structured ops that remain."""
    apply_own_schedule(root)
    script = _prepare(root, target)
    _plan(script, root, target, planner)
    run_script(script, root)


def print_schedule(root: Operation, target: Target, planner: Callable[[Problem], CpuPlan] = choose_plan) -> None:
    """Append what `schedule` would run, unapplied."""
    if root.name != "builtin.module":
        raise ir.error(root, f"a schedule can only be appended to a module, not to {root.name}")
    apply_own_schedule(root)
    script = _prepare(trial := root.clone(), target)
    _plan(script, trial, target, planner)
    if script.lines:
        Build(ir.body(root)).insert(parse_script(script.text()))


def _prepare(root: Operation, target: Target) -> Script:
    """Write and run the steps on whose outcome the plans depend."""
    script = Script()
    for stage in (share_reduction, fit_to_target, versions):
        calls = [(group.anchor.op, call) for group in find_groups(root) for call in stage(Problem(group, target))]
        handles = script.match(root) if calls else {}
        for op, step in calls:
            handles[op] = script.apply(step, handles[op])
        run_script(script, root)
    return script


def _plan(script: Script, root: Operation, target: Target, planner: Callable[[Problem], CpuPlan]) -> None:
    if plans := {group: planner(Problem(group, target)) for group in find_groups(root)}:
        write_nests(script, plans, script.match(root))


@dataclass(frozen=True)
class SchedulePass(Pass):
    """Apply the module's schedule, if any, and then the automatic one."""

    name = "gemmc-schedule"
    cpu: str | None = None
    threads: int | None = None

    def run(self, root: Operation) -> None:
        schedule(root, target.select(self.cpu, self.threads))


@dataclass(frozen=True)
class PrintSchedulePass(Pass):
    """Append the automatic schedule to the module as transform IR, unapplied."""

    name = "gemmc-print-schedule"
    cpu: str | None = None
    threads: int | None = None

    def run(self, root: Operation) -> None:
        print_schedule(root, target.select(self.cpu, self.threads))
