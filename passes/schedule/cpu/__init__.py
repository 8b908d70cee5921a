"""The automatic schedule: groups the structured ops, picks a plan for each group, and writes that as transform IR."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from xdsl.ir import Operation

from gemmc import target
from gemmc.passes.base import Pass
from gemmc.passes.graph.groups import find_groups
from gemmc.passes.schedule.cpu.model import choose_plan
from gemmc.passes.schedule.cpu.nest import write_nests
from gemmc.passes.schedule.cpu.plan import CpuPlan
from gemmc.passes.schedule.cpu.prepare import fit_to_target, share_reduction, versions
from gemmc.passes.schedule.cpu.problem import Problem
from gemmc.passes.schedule.script import Rewrite, Script, append_schedule, rewrite_anchors, run_script
from gemmc.passes.transform_dialect import apply_own_schedule
from gemmc.target import Target


def schedule(root: Operation, target: Target, planner: Callable[[Problem], CpuPlan] = choose_plan) -> None:
    """Apply the module's own schedule, if it has one, and then schedule the structured ops that remain."""
    apply_own_schedule(root)
    run_script(_write(root, target, planner), root)


def print_schedule(root: Operation, target: Target, planner: Callable[[Problem], CpuPlan] = choose_plan) -> None:
    """Append what `schedule` would run, unapplied."""
    append_schedule(root, lambda copy: _write(copy, target, planner))


def _write(root: Operation, target: Target, planner: Callable[[Problem], CpuPlan]) -> Script:
    """Write all steps, and run those on whose outcome the plans depend."""
    script = Script()

    def prepare(stage: Callable[[Problem], Iterable[Rewrite]]) -> None:
        rewrite_anchors(script, root, lambda group: stage(Problem(group, target)))
        run_script(script, root)

    prepare(share_reduction)
    prepare(fit_to_target)
    prepare(versions)
    if plans := {group: planner(Problem(group, target)) for group in find_groups(root)}:
        write_nests(script, plans, script.match(root))
    return script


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
