"""Readies an op to run more iterations than it has, on padded operands. Pad, pack and promote build on this.

What an extra iteration of a parallel loop writes is thrown away. One of a reduction must add nothing, so unless the
padding is known to be neutral the body skips it:

    C[m] = min(C[m], A[m, k] + x[k])    =>    C[m] = min(C[m], A[m, k] + x[k] if k < K else inf)
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import reduce

from xdsl.ir import SSAValue

from gemmc.dialects.arith import neutral
from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured
from gemmc.passes.analysis.effects import is_pure, may_fail
from gemmc.passes.analysis.loops import extent
from gemmc.passes.build import Build
from gemmc.passes.transforms.cut import require_plain
from gemmc.passes.transforms.generalize import generalize


def require_widen(view: Structured, loops: Collection[int]) -> None:
    require_plain(view, loops, "pad")
    for inner in list(view.body.ops)[:-1] if loops else ():
        if may_fail(inner) or not is_pure(inner):
            problem = f"cannot pad {view.op.name}, as {inner.name} in its body is not safe to run on padding"
            raise ir.error(view.op, f"{problem}; peel the ragged tiles off instead")


def widen(view: Structured, loops: Collection[int], values: Sequence[int | float]) -> Structured:
    """The op, or its masked successor, given the loops that will grow and the padding of each operand."""
    reductions = [loop for loop in view.reductions if loop in loops]
    if not reductions or _is_neutral(view, set(reductions), values):
        return view
    ends = {loop: Build.before(view.op).ssa(extent(view, loop)) for loop in reductions}
    view = Structured.of(generalize(view.op))
    b = Build(view.body, view.body.first_op, view.op.location)
    tests = [b.compare("slt", b.value("linalg.index", ir.INDEX, dim=loop), end) for loop, end in ends.items()]
    inside = reduce(lambda left, right: b.arith("arith.andi", left, right), tests)
    for output, old in enumerate(view.body.args[len(view.inputs) :]):
        if combiner := view.combiner(output):
            user, position = combiner.op, combiner.op.operands.index(combiner.value)
            otherwise = b.constant(neutral(combiner.kind, old), old.type)
        else:
            user, position, otherwise = ir.terminator(view.op), output, old
        user.operands[position] = b.before(user).arith("arith.select", inside, user.operands[position], otherwise)
    return Structured.of(view.op)


def _is_neutral(view: Structured, loops: set[int], values: Sequence[int | float]) -> bool:
    padded: dict[SSAValue, int | float] = {
        argument: value
        for argument, value, map in zip(view.body.args[: len(view.inputs)], values, view.maps, strict=False)
        if map.used_dims() >= loops
    }
    if view.factors:  # One zero would not do: zero times infinity is NaN.
        return list(padded.values()) == [0, 0] and not ir.walk(view.op, "arith.bitcast")
    combiners = [view.combiner(output) for output in range(len(view.outputs))]
    return all(each and padded.get(each.value) == neutral(each.kind, each.value) for each in combiners)
