"""Loop-invariant code motion.

for i in range(n): x = a * b; use(x, i)    =>    x = a * b; for i in range(n): use(x, i)
"""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects import ir, views
from gemmc.passes.analysis.bounds import Range
from gemmc.passes.analysis.effects import is_pure, may_fail
from gemmc.passes.build import Build
from gemmc.passes.rewriting import free_values, move


def licm(loop: Operation) -> None:
    """Move the pure ops that do not depend on the loop in front of it, unless that could make one fail."""
    require_loop(loop, *views.LOOPS)
    unconditional = all(range.always_runs for range in Range.all(loop))
    for op in list(ir.body(loop).ops)[:-1]:
        unconditional &= op.name != "cf.assert"
        invariant = not any(ir.defined_in(value, loop) for value in free_values(op))
        if invariant and is_pure(op) and (unconditional or not may_fail(op)):
            move(op, Build.before(loop))


def require_loop(op: Operation, *names: str) -> None:
    if op.name not in names:
        raise ir.error(op, f"this step applies to {' or '.join(names)}, not to {op.name}")
