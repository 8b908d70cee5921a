"""The automatic schedule: groups the structured ops, picks a plan for each group, and writes that as transform IR."""

from __future__ import annotations

__lazy_modules__ = ["gemmc.passes.schedule.cpu.graph"]

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache

from xdsl.ir import Operation

from gemmc import target
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.passes.base import Pass
from gemmc.passes.graph.bind import KERNEL, fixed_values
from gemmc.passes.graph.groups import Group, find_groups, runs_once
from gemmc.passes.schedule.cpu.graph import prepare_graph
from gemmc.passes.schedule.cpu.model import choose_plan
from gemmc.passes.schedule.cpu.nest import write_nests
from gemmc.passes.schedule.cpu.plan import CpuPlan
from gemmc.passes.schedule.cpu.prepare import fit_to_target, share_reduction, versions
from gemmc.passes.schedule.cpu.problem import Problem
from gemmc.passes.schedule.graph import has_graph
from gemmc.passes.schedule.script import Rewrite, Script, append_schedule, rewrite_anchors, run_script
from gemmc.passes.schedule.sizes import is_version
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

    def problem(group: Group) -> Problem:
        is_shared = any(ir.is_a(parent, Trait.CONCURRENT) for parent in ir.ancestors(group.anchor.op))
        return Problem(group, replace(target, threads=1) if is_shared else target)

    def prepare(stage: Callable[[Problem], Iterable[Rewrite]]) -> None:
        rewrite_anchors(script, root, _groups(root), lambda group: stage(problem(group)))
        run_script(script, root)

    if has_graph(root):
        prepare_graph(script, root, target)
    prepare(share_reduction)
    prepare(fit_to_target)
    prepare(versions)
    if target.threads > 1:
        prepare(lambda p: share_reduction(p) if is_version(p.view) else ())
    if plans := {group: planner(problem(group)) for group in _groups(root)}:
        write_nests(script, plans, script.match(root))
    return script


def _groups(root: Operation) -> list[Group]:
    return _worthwhile(find_groups(root))


def _worthwhile(groups: Iterable[Group]) -> list[Group]:
    """Plain loops will do for what runs only once, and for a kernel's fill of a border."""
    fixed = cache(fixed_values)

    def is_worthwhile(group: Group) -> bool:
        function, op = group.anchor.op.parent_op(), group.anchor.op
        if function is None or function.name != "func.func":
            return True
        is_border = op.name == "linalg.fill" and ir.has(function, KERNEL) and not group.epilogue
        return not is_border and not runs_once(group, fixed(function))

    return list(filter(is_worthwhile, groups))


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
