"""Loop-invariant code motion.

for i in range(n): x = a * b; use(x, i)    =>    x = a * b; for i in range(n): use(x, i)
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.passes.analysis.bounds import Range
from gemmc.passes.analysis.effects import is_pure, may_fail
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import free_values, move
from gemmc.passes.transform_dialect.arguments import innermost_targets
from gemmc.passes.transform_dialect.state import STEPS, State


def licm(loop: Operation) -> None:
    """Move the pure ops that do not depend on the loop in front of it, unless that could make one fail."""
    require_loop(loop, "scf.for", "scf.forall")
    unconditional = all(range.always_runs for range in Range.all(loop))
    for op in list(ir.body(loop).ops)[:-1]:
        unconditional &= op.name != "cf.assert"
        invariant = not any(ir.defined_in(value, loop) for value in free_values(op))
        if invariant and is_pure(op) and (unconditional or not may_fail(op)):
            move(op, Build.before(loop))


def require_loop(op: Operation, *names: str) -> None:
    if op.name not in names:
        raise ir.error(op, f"this step applies to {' or '.join(names)}, not to {op.name}")


@dataclass(frozen=True)
class LicmPass(Pass):
    """Move pure ops out of the loops that they do not depend on."""

    name = "gemmc-loop-invariant-code-motion"

    def run(self, root: Operation) -> None:
        for loop in reversed(ir.walk(root, Trait.COUNTED_LOOP)):
            licm(loop)


@STEPS.on("apply_licm")
def _licm_step(state: State, step: Operation) -> None:
    for loop in innermost_targets(state, step):
        licm(loop)
