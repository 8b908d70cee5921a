"""Splitting: one loop of an op is cut into consecutive parts, each an op of its own.

matmul(A, B, C)    =>    matmul(A[:16], B, C[:16])
                         matmul(A[16:], B, C[16:])
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.ir import Mixed
from gemmc.passes.analysis.bounds import at_most
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State, columns, require_visible
from gemmc.passes.transforms.cut import Span, require_loop
from gemmc.passes.transforms.domain import Domain, domain_of
from gemmc.passes.transforms.tile import contractions


def split(op: Operation, dimension: int, *chunks: Mixed) -> list[Operation]:
    """Cut off a part of each size in turn, and return the parts. What remains is the last, unless it is known to be
    empty from the static size of the loop."""
    view = domain_of(op)
    require_split(view, dimension)
    for chunk in chunks:
        if isinstance(chunk, int) and chunk < 0:
            raise ir.error(op, f"cannot split {view.loop_names[dimension]} after {chunk} iterations; give 0 or more")
    parts, static = [op], view.extent(dimension).static is not None
    for chunk in chunks:
        view = domain_of(parts[-1])
        if static and at_most(view.extent(dimension), chunk):
            break
        parts[-1:] = _halves(view, dimension, chunk)
    return parts


def require_split(view: Domain, dimension: int) -> None:
    require_loop(view, dimension)
    view.require_cut([dimension])


def _halves(view: Domain, loop: int, chunk: Mixed) -> list[Operation]:
    b, size = Build.before(view.op), view.extent(loop)
    point = b.minimum(b.maximum(0, chunk), size)
    outputs, halves = view.outputs(b), []
    for span in Span(0, point), Span(point, b.index(size - point)):
        piece = view.cut(b, {loop: span}, outputs)
        outputs = piece.put_back(b, outputs) or outputs
        halves.append(piece.op)
    replace(view.op, outputs if view.op.results else ())
    return halves


@dataclass(frozen=True)
class SplitPass(Pass):
    """Split each contraction in two, after that many iterations of one loop."""

    name = "gemmc-split"
    dimension: int
    point: int

    def run(self, root: Operation) -> None:
        for op in contractions(root):
            split(op, self.dimension, self.point)


@STEPS.on("structured.split", consumes=True)
def _split_step(state: State, step: Operation) -> Results:
    dimension, handles = ir.integer(step, "dimension"), step.operands[1:]
    if ir.flag(step, "multiway"):
        op = state.one(step.operands[0], "the target of a multiway split")
        chunks = state.numbers(handles[0]) if handles else [ir.integer(step, "static_chunk_sizes")]
        for chunk in chunks:
            require_visible(chunk, op)
        return [split(op, dimension, *chunks)]
    targets = state.targets(step)
    points = (
        state.sizes_for(targets, handles[0]) if handles else [ir.integer(step, "static_chunk_sizes")] * len(targets)
    )
    lower, upper = columns((split(op, dimension, point) for op, point in zip(targets, points, strict=True)), 2)
    return [[*lower, *upper]]
