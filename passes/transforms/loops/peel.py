"""Loop peeling, after which every tile of the main loop is whole.

for i in range(0, N, 4):               for i in range(0, N - N % 4, 4): f(i, 4)
    f(i, min(4, N - i))         =>     for i in range(N - N % 4, N, 4): f(i, N - i)
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.passes.analysis.bounds import Range, divides, possible
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import replace, split_loop
from gemmc.passes.transform_dialect.arguments import innermost_targets
from gemmc.passes.transform_dialect.state import STEPS, Results, State, columns
from gemmc.passes.transforms.loops.licm import require_loop


def peel(loop: Operation, front: bool = False) -> tuple[Operation, Operation | None]:
    """Split off the last, short iteration, or else the first. Returns both loops in order; one if none is short."""
    require_loop(loop, "scf.for")
    (range,) = Range.all(loop)
    step = Index.of(range.step).static
    if not front and step and divides(step, range.span):
        return loop, None
    b, lower = Build.before(loop), Index.leaf(range.lower)
    if range.variable.type != ir.INDEX:
        raise ir.error(loop, f"cannot peel a loop that counts in {range.variable.type}; count in index")
    if front:
        middle = b.minimum(lower + range.step, b.maximum(lower, range.upper))
    else:
        span = Index.leaf(b.maximum(0, Index.leaf(range.upper) - lower))
        middle = b.index(lower + span // range.step * range.step)
    rest = split_loop(loop, b.ssa(middle))
    # The short tiles of many blocks often have one size, which no bound shows.
    for size in ir.walk(rest, "affine.min"):
        if (values := possible(size.results[0])) and len(values) == 1:
            replace(size, [Build.before(size).constant(values.pop())])
    return loop, rest


def peel_all(root: Operation, front: bool = False, skip_partial: bool = True) -> None:
    """Peel each scf.for in `root`; with `skip_partial`, none inside an iteration that was peeled off."""
    for op in ir.children(root):
        parts = peel(op, front) if op.name == "scf.for" and op.operands[0].type == ir.INDEX else (op, None)
        main, partial = parts[::-1] if front and parts[1] else parts
        for part in filter(None, (main, None if skip_partial else partial)):
            peel_all(part, front, skip_partial)


@dataclass(frozen=True)
class PeelPass(Pass):
    """Split the short last iteration off each scf.for, or else the first one."""

    name = "gemmc-scf-for-loop-peeling"
    peel_front: bool = False
    skip_partial: bool = True

    def run(self, root: Operation) -> None:
        peel_all(root, self.peel_front, self.skip_partial)


@STEPS.on("loop.peel", consumes=True)
def _peel_step(state: State, step: Operation) -> Results:
    peeled = {}
    for loop in innermost_targets(state, step):
        parts = peel(loop, front := ir.flag(step, "peel_front"))
        peeled[loop] = parts[::-1] if front else parts  # The main loop comes first.
        if None in parts and ir.flag(step, "fail_if_already_divisible"):
            raise ir.error(loop, "the loop has no short iteration to peel; drop fail_if_already_divisible")
    return columns((peeled[loop] for loop in state.targets(step)), 2)
