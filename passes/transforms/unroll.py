"""Loop unrolling.

for k in range(5): f(k)    =>    for k in range(0, 4, 2): f(k); f(k + 1)
                                 for k in range(4, 5): f(k)
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.passes.analysis.bounds import Range, divides
from gemmc.passes.analysis.index import Index
from gemmc.passes.build import Build
from gemmc.passes.rewriting import copy_body, split_loop
from gemmc.passes.transform_dialect.arguments import innermost_targets
from gemmc.passes.transform_dialect.state import STEPS, State
from gemmc.passes.transforms.licm import require_loop

MAX_OPS = 100_000


def unroll(loop: Operation, factor: int) -> list[Operation]:
    """Returns the unrolled loop, and the loop over the remaining iterations if there is one."""
    require_loop(loop, "scf.for")
    if factor < 1:
        raise ir.error(loop, f"the unroll factor must be positive, not {factor}")
    (counter,) = Range.all(loop)
    if counter.variable.type != ir.INDEX:
        raise ir.error(loop, f"cannot unroll a loop that counts in {counter.variable.type}; count in index")
    if (trips := counter.trips.static) is not None:
        factor = min(factor, max(1, trips))
    if (size := factor * len(ir.walk(loop))) > MAX_OPS:
        raise ir.error(loop, f"unrolling by {factor} would make {size} ops, over the limit of {MAX_OPS}; use less")
    loops = [loop]
    if factor == 1:
        return loops
    b, lower, step = Build.before(loop), Index.leaf(counter.lower), Index.leaf(counter.step)
    if not divides(factor, counter.trips):
        rounds = Index.leaf(b.maximum(0, (Index.leaf(counter.upper) - lower).ceildiv(step))) // factor
        loops.append(split_loop(loop, b.ssa(lower + rounds * factor * step)))
    loop.operands[2] = b.ssa(step * factor)
    template, last = loop.clone(), ir.terminator(loop)
    b = Build.before(last)
    carried: Sequence[SSAValue] = list(last.operands)
    for copy in range(1, factor):
        carried = copy_body(b, ir.body(template), [b.ssa(step * copy + counter.variable), *carried])
    last.set_operands(carried)
    template.erase()
    return loops


@STEPS.on("loop.unroll", consumes=True)
def _unroll_step(state: State, step: Operation) -> None:
    for loop in innermost_targets(state, step):
        unroll(loop, ir.integer(step, "factor"))
