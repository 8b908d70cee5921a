"""The automatic schedule: groups the structured ops, picks a plan for each group, and writes that as transform IR."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import Operation

from gemmc.dialects import ir, parse
from gemmc.errors import Source
from gemmc.passes.build import Build
from gemmc.passes.scheduler.groups import find_groups
from gemmc.passes.scheduler.model import choose_plan
from gemmc.passes.scheduler.nest import write_nests
from gemmc.passes.scheduler.plan import Plan
from gemmc.passes.scheduler.prepare import fit_to_target, share_reduction, versions
from gemmc.passes.scheduler.problem import Problem
from gemmc.passes.scheduler.script import Script
from gemmc.passes.transform import apply_own_schedule, run_sequence
from gemmc.target import Target


def schedule(root: Operation, target: Target, planner: Callable[[Problem], Plan] = choose_plan) -> None:
    """Apply the module's own schedule, if it has one, and then schedule the structured ops that remain."""
    apply_own_schedule(root)
    script = _prepare(root, target)
    _plan(script, root, target, planner)
    run_script(script, root)


def print_schedule(root: Operation, target: Target, planner: Callable[[Problem], Plan] = choose_plan) -> None:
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


def _plan(script: Script, root: Operation, target: Target, planner: Callable[[Problem], Plan]) -> None:
    if plans := {group: planner(Problem(group, target)) for group in find_groups(root)}:
        write_nests(script, plans, script.match(root))


def run_script(script: Script, root: Operation) -> None:
    if text := script.take():
        run_sequence(ir.walk(parse_script(text), "transform.named_sequence")[0], root)


def parse_script(text: str) -> Operation:
    return parse(Source(text, "<automatic schedule>"))
