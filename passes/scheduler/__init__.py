"""The automatic schedule: groups the structured ops, picks a plan for each group, and writes that as transform IR."""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects import ir, parse
from gemmc.errors import Source
from gemmc.passes.build import Build
from gemmc.passes.scheduler.groups import find_groups
from gemmc.passes.scheduler.model import choose_plan
from gemmc.passes.scheduler.script import write_script
from gemmc.passes.transform import apply_own_schedule, run_sequence
from gemmc.target import Target


def schedule(root: Operation, target: Target) -> None:
    """Apply the module's own schedule, if it has one, and then schedule the structured ops that remain."""
    if module := _automatic(root, target):
        run_sequence(ir.walk(module, "transform.named_sequence")[0], root)


def print_schedule(root: Operation, target: Target) -> None:
    """Append what `schedule` would run, unapplied."""
    if root.name != "builtin.module":
        raise ir.error(root, f"a schedule can only be appended to a module, not to {root.name}")
    if module := _automatic(root, target):
        Build(ir.body(root)).insert(module)


def _automatic(root: Operation, target: Target) -> Operation | None:
    apply_own_schedule(root)
    plans = {group: choose_plan(group, target) for group in find_groups(root)}
    return parse(Source(write_script(root, plans), "<automatic schedule>")) if plans else None
