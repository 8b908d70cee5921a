"""Splitting: one loop of an op is cut into consecutive parts, each an op of its own.

matmul(A, B, C)    =>    matmul(A[:16], B, C[:16])
                         matmul(A[16:], B, C[16:])
"""

from __future__ import annotations

from xdsl.ir import Operation

from gemmc.dialects import ir
from gemmc.dialects.ir import Mixed
from gemmc.dialects.structured import Structured
from gemmc.passes.analysis.bounds import at_most
from gemmc.passes.build import Build
from gemmc.passes.cut import Span, cut, extent, require_cut, require_loop
from gemmc.passes.rewriting import replace


def split(op: Operation, dimension: int, *chunks: Mixed) -> list[Operation]:
    """Cut off a part of each size in turn, and return the parts. What remains is the last, unless it is known to be
    empty from the static size of the loop."""
    view = Structured.of(op)
    require_split(view, dimension)
    for chunk in chunks:
        if isinstance(chunk, int) and chunk < 0:
            raise ir.error(op, f"cannot split {view.loop_names[dimension]} after {chunk} iterations; give 0 or more")
    parts, static = [op], extent(view, dimension).static is not None
    for chunk in chunks:
        view = Structured.of(parts[-1])
        if static and at_most(extent(view, dimension), chunk):
            break
        parts[-1:] = _halves(view, dimension, chunk)
    return parts


def require_split(view: Structured, dimension: int) -> None:
    require_loop(view, dimension)
    require_cut(view, [dimension])


def _halves(view: Structured, loop: int, chunk: Mixed) -> list[Operation]:
    b, size = Build.before(view.op), extent(view, loop)
    point = b.minimum(b.maximum(0, chunk), size)
    outputs, halves = view.outputs, []
    for span in Span(0, point), Span(point, b.index(size - point)):
        piece = cut(b, view, {loop: span}, outputs)
        outputs = piece.put_back(b, outputs) or outputs
        halves.append(piece.op)
    replace(view.op, outputs if view.on_tensors else ())
    return halves
