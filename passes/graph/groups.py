"""Finds the structured ops that can share one loop nest."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, plain_dims, projected_dims, structured_ops
from gemmc.passes.analysis.bounds import all_equal, at_most, highest
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.graph.generics import window_loops
from gemmc.passes.transforms.cut import cut_refusal
from gemmc.passes.transforms.vectorize.structured import body_refusal


@dataclass(frozen=True, eq=False)
class Group:
    """An op with the elementwise ops that make its first output (a fill, a bias) and that finish it (a relu)."""

    anchor: Structured
    prologue: Sequence[Structured]
    """Nearest to the anchor first."""
    epilogue: Sequence[Structured]

    @property
    def output_loops(self) -> tuple[int, ...]:
        return output_loops(self.anchor)

    @property
    def members(self) -> list[Structured]:
        """In the order in which they run."""
        return [*reversed(self.prologue), self.anchor, *self.epilogue]

    def loops_of(self, view: Structured) -> list[int]:
        """The anchor's loop for each loop of a member."""
        if view is self.anchor:
            return list(view.loops)
        if view in self.prologue:
            return [self.output_loops[output_loops(view).index(loop)] for loop in view.loops]
        earlier = self.members[self.members.index(view) - 1]
        read, known = plain_dims(view.maps[view.inputs.index(earlier.op.results[0])]), self.loops_of(earlier)
        return [known[output_loops(earlier)[read.index(loop)]] for loop in view.loops]


def output_loops(view: Structured) -> tuple[int, ...]:
    return projected_dims(view.output_maps[0]) or ()


def find_groups(root: Operation, plain: bool = False) -> list[Group]:
    """With `plain`, no op has a window, and none is finished in another layout."""
    return groups_among(structured_ops(root), plain)


def groups_among(ops: Iterable[Operation], plain: bool = False) -> list[Group]:
    views = {op: view for op in ops if _can_schedule(view := Structured.of(op), plain)}
    groups = []
    for anchor in sorted(views.values(), key=lambda view: not view.reductions):
        if views.pop(anchor.op, None):
            groups.append(Group(anchor, _prologue(anchor, views), _epilogue(anchor, views, plain)))
    return groups


def _can_schedule(view: Structured, plain: bool = False) -> bool:
    nested = any(ir.is_a(parent, Trait.STRUCTURED) for parent in ir.ancestors(view.op))
    empty = any(at_most(extent(view, loop), 0) for loop in view.loops)
    if nested or empty or not view.loops or body_refusal(view) or cut_refusal(view, view.loops):
        return False
    if (plain and window_loops(view)) or ir.walk(view.op, "tensor.extract", Trait.EXPANDED):
        return False
    return all(set(projected_dims(map) or ()) == set(view.parallels) for map in view.output_maps)


def _is_elementwise(view: Structured | None, next_to: Structured) -> bool:
    single = view is not None and len(view.op.results) == len(next_to.op.results) == 1
    return single and view is not None and not view.reductions and view.op.parent is next_to.op.parent


def _prologue(view: Structured, free: dict[Operation, Structured]) -> list[Structured]:
    op = ir.definer(start := view.outputs[0])
    if op is None or not _is_elementwise(free.get(op), view) or _users(start) != [view.op]:
        return []
    if not view.reads(len(view.inputs)) or not all_equal(_extents(view), Index.sizes(start)):
        return []
    if not _has_same_bounds(view, free[op]):
        return []
    producer = free.pop(op)
    return [producer, *_prologue(producer, free)]


def _epilogue(view: Structured, free: dict[Operation, Structured], plain: bool = False) -> list[Structured]:
    users = _users(view.op.results[0]) if view.op.results else []
    if len(users) != 1 or not _is_elementwise(free.get(users[0]), view):
        return []
    consumer, result = free[users[0]], view.op.results[0]
    position = consumer.operands.index(result)
    read, written = projected_dims(consumer.maps[position]) or (), output_loops(consumer)
    keeps_rows = sorted(read) == sorted(written) and read[-1:] == written[-1:]
    if not (read == written if plain else keeps_rows) or position >= len(consumer.inputs):
        return []
    if [*map(highest, _extents(view))] != [highest(extent(consumer, loop)) for loop in read]:
        return []
    del free[consumer.op]
    return [consumer, *_epilogue(consumer, free, plain)]


def _extents(view: Structured) -> list[Index]:
    return [extent(view, loop) for loop in output_loops(view)]


def _has_same_bounds(first: Structured, second: Structured) -> bool:
    """One set of tile sizes suits two ops only if as much is known of the sizes of both."""
    return [*map(highest, _extents(first))] == [*map(highest, _extents(second))]


def _users(value: SSAValue) -> list[Operation]:
    return [op for op in ir.users(value) if op.name != "tensor.dim"]


def chain_of(op: Operation) -> list[Operation]:
    """The ops of the group whose anchor this is, in order."""
    anchor, block = Structured.of(op), op.parent.ops if op.parent else ()
    free = {
        other: view
        for other in block
        if ir.is_a(other, Trait.STRUCTURED) and _can_schedule(view := Structured.of(other))
    }
    return [view.op for view in (*reversed(_prologue(anchor, free)), anchor, *_epilogue(anchor, free))]


def runs_once(group: Group, fixed: Collection[SSAValue]) -> bool:
    results = group.members[-1].op.results
    return not group.anchor.reductions and bool(results) and all(result in fixed for result in results)
