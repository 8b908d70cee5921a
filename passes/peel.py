"""Loop peeling, after which every tile of the main loop is whole.

for i in range(0, N, 4):               for i in range(0, N - N % 4, 4): f(i, 4)
    f(i, min(4, N - i))         =>     for i in range(N - N % 4, N, 4): f(i, N - i)
"""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects import ir
from gemmc.passes.analysis.bounds import Range, divides, possible
from gemmc.passes.analysis.index import Index
from gemmc.passes.build import Build
from gemmc.passes.licm import require_loop
from gemmc.passes.rewriting import replace, split_loop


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
    for op in [op for region in root.regions for block in region.blocks for op in block.ops]:
        parts = peel(op, front) if op.name == "scf.for" and op.operands[0].type == ir.INDEX else (op, None)
        main, partial = parts[::-1] if front and parts[1] else parts
        for part in filter(None, (main, None if skip_partial else partial)):
            peel_all(part, front, skip_partial)
