"""The scf.forall over the blocks of a kernel: nested ones become one, and its blocks can be numbered anew."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.views import Loop
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.bounds import Range, highest
from gemmc.passes.analysis.index import Index
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.kernel import move_all, sections, statements
from gemmc.passes.lowering.gpu.place import HAS_BLOCKS
from gemmc.passes.lowering.gpu.window import is_invariant
from gemmc.passes.rewriting import erase

CLUSTER = "gemmc.cluster"
"""On a scf.forall over blocks: each iteration is a cluster of so many."""


def axis_number(axis: str) -> int:
    return gpu.AXES.index(axis) if axis in gpu.AXES else int(axis.removeprefix("linear_dim_"))


def slowest_first(forall: Operation) -> list[Range]:
    """The variables of a mapped scf.forall. The last differs between neighbouring blocks or threads."""
    pairs = zip(map(axis_number, gpu.mapped_axes(forall)), Range.all(forall), strict=True)
    return [each for _, each in sorted(pairs, key=lambda pair: -pair[0])]


def set_variables(b: KernelBuild, ranges: Sequence[Range], numbers: Sequence[Index]) -> None:
    """Put, in place of each variable, its value in the iteration of that number."""
    for each, number in zip(ranges, numbers, strict=True):
        each.variable.replace_all_uses_with(b.ssa(number * each.step + each.lower))


def renumbered(
    forall: Operation, counts: Sequence[Index], numbers: Callable[[KernelBuild, list[Index]], Sequence[Index]]
) -> Operation:
    """The scf.forall over other counts. From the new numbers, `numbers` gives those of the old variables."""
    ranges, (first, middle, last), b = slowest_first(forall), sections(forall), KernelBuild.before(forall)
    loop, b = b.forall([*map(b.index, counts)], [1] * len(counts), (), gpu.linear_mapping("block", len(counts)))
    loop.op.attributes.update({name: mark for name, mark in forall.attributes.items() if name != HAS_BLOCKS})
    move_all(first, b)
    set_variables(b, ranges, numbers(b, [*map(Index.leaf, loop.variables)]))
    move_all(middle, b)
    move_all(last, KernelBuild.before(ir.terminator(loop.op)))
    erase(forall)
    return loop.op


def require_grid(op: Operation) -> Operation:
    """The kernel of a scf.forall over blocks."""
    outer = [op, *(up for up in ir.ancestors(op) if gpu.mapped_unit(up) == "block")][-1]
    if gpu.mapped_unit(op) != "block":
        raise ir.error(op, f"this step applies to a scf.forall that is mapped to #gpu.block, not to this {op.name}")
    if outer.results:
        raise ir.error(outer, "a scf.forall on tensors cannot be mapped; apply gemmc-place-on-gpu or bufferize first")
    gpu.mapped_axes(outer)
    return outer


def flattened(op: Operation) -> Operation:
    """Its kernel, with each scf.forall over blocks that is all of its body merged into it. Others become loops."""
    outer = require_grid(op)
    while len(body := statements(outer)) == 1 and gpu.mapped_unit(body[0]) == "block":
        if not (merged := _merged(outer, body[0])):
            break
        outer = merged
    for inner in ir.walk(outer, "scf.forall")[1:]:
        if gpu.mapped_unit(inner) == "block":
            del inner.properties["mapping"]
    return outer


def _merged(outer: Operation, inner: Operation) -> Operation | None:
    """Where the inner count varies, the grid has room for the most, and blocks beyond it do nothing."""
    ranges, counts = slowest_first(inner), list[Index]()
    for each in ranges:
        if not is_invariant(each.trips, outer) and highest(each.trips) is None:
            return None
        counts.append(each.trips if is_invariant(each.trips, outer) else Index(highest(each.trips) or 0))
    own = [each.trips for each in slowest_first(outer)]
    merged = renumbered(outer, [*own, *counts], lambda _, numbers: numbers[: len(own)])
    numbers = [*map(Index.leaf, Loop.of(merged).variables[len(own) :])]
    ranges, b = slowest_first(inner), KernelBuild.before(inner)
    sides = zip(numbers, ranges, counts, strict=True)
    tests = [b.less(number, each.trips) for number, each, count in sides if each.trips != count]
    with b.when(*tests) if tests else nullcontext():
        set_variables(b, ranges, numbers)
        move_all(list(ir.body(inner).ops)[:-1], b)
    erase(inner)
    return merged
