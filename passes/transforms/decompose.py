"""Drops a window that has one position and one tap, which leaves a convolution or a pooling of lower rank.

Y[n, 0, w, f] += X[n, 0, w + s, c] * W[0, s, c, f]    =>    Y[n, w, f] += X[n, w + s, c] * W[s, c, f]
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import builtin
from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import Property
from gemmc.dialects.core.named_ops import NAMED_OPS
from gemmc.dialects.core.structured import Structured
from gemmc.passes.analysis.loops import extent
from gemmc.passes.build import Build
from gemmc.passes.rewriting import replace
from gemmc.passes.transform_dialect.state import STEPS, Results, State


def decompose(op: Operation) -> Operation:
    """Of a named op with windows in H and W."""
    if (row := NAMED_OPS.get(op.name)) is None or row.windows != ["H", "W"]:
        raise ir.error(op, f"cannot decompose {op.name}; this step takes a named 2-D convolution or pooling")
    view = Structured.of(op)
    for at, (dropped, renamed) in enumerate((("Hhr", {}), ("Wws", str.maketrans("Hhr", "Wws")))):
        if any(extent(view, row.loops.index(loop)).static != 1 for loop in dropped[1:]):
            continue
        kept = [[dim for dim, index in enumerate(operand) if index not in dropped] for operand in row.operands]
        operands = ["".join(index for index in operand if index not in dropped) for operand in row.operands]
        wanted = tuple(operand.translate(renamed) for operand in operands), row.body
        for name in (name for name, other in NAMED_OPS.items() if (other.operands, other.body) == wanted):
            return _narrowed(view, name, kept, 1 - at)
    raise ir.error(op, f"cannot decompose {op.name}: it needs a twin in 1-D, and h and r, or w and s, tiled to 1")


def _narrowed(view: Structured, name: str, kept: Sequence[Sequence[int]], window: int) -> Operation:
    op, b = view.op, Build.before(view.op)
    boxes = []
    for operand, dims in zip(view.operands, kept, strict=True):
        sizes = [b.size(operand, dim) if dim in dims else 1 for dim in range(ir.rank(operand))]
        boxes.append(([0] * len(sizes), sizes))
    parts = [b.slice(whole, *box, kept=dims) for whole, box, dims in zip(view.operands, boxes, kept, strict=True)]
    attributes: dict[str, Property] = dict(op.attributes)
    for key in (key for key in ("strides", "dilations") if ir.has(op, key)):
        one = builtin.TensorType(builtin.i64, [1])
        attributes[key] = builtin.DenseIntOrFPElementsAttr.from_list(one, [ir.ints(op, key)[window]])
    narrow = b.linalg(name, parts[:-1], parts[-1:], **attributes)
    replace(op, [b.insert_slice(result, view.outputs[0], *boxes[-1]) for result in narrow.results])
    return narrow


@STEPS.on("structured.decompose", consumes=True)
def _decompose_step(state: State, step: Operation) -> Results:
    return [[decompose(op) for op in state.targets(step)]]
