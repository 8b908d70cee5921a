"""Finds the structured ops that can share one loop nest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured, projected_dims, structured_ops
from gemmc.passes.analysis.bounds import all_equal, at_most, highest
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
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


def output_loops(view: Structured) -> tuple[int, ...]:
    return projected_dims(view.output_maps[0]) or ()


def find_groups(root: Operation) -> list[Group]:
    views = {op: view for op in structured_ops(root) if _can_schedule(view := Structured.of(op))}
    groups = []
    for anchor in sorted(views.values(), key=lambda view: not view.reductions):
        if views.pop(anchor.op, None):
            groups.append(Group(anchor, _prologue(anchor, views), _epilogue(anchor, views)))
    return groups


def _can_schedule(view: Structured) -> bool:
    nested = any(ir.is_a(parent, Trait.STRUCTURED) for parent in ir.ancestors(view.op))
    empty = any(at_most(extent(view, loop), 0) for loop in view.loops)
    if nested or empty or not view.loops or body_refusal(view) or cut_refusal(view, view.loops):
        return False
    windows = (
        expr for map in view.maps for expr in map.results if expr.used_dims() and not isinstance(expr, AffineDimExpr)
    )
    if any(windows) or ir.walk(view.op, "tensor.extract", Trait.EXPANDED):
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


def _epilogue(view: Structured, free: dict[Operation, Structured]) -> list[Structured]:
    users = _users(view.op.results[0]) if view.op.results else []
    if len(users) != 1 or not _is_elementwise(free.get(users[0]), view):
        return []
    consumer, result = free[users[0]], view.op.results[0]
    position = consumer.operands.index(result)
    if consumer.maps[position] != consumer.output_maps[0] or position >= len(consumer.inputs):
        return []
    if not _has_same_bounds(view, consumer):
        return []
    del free[consumer.op]
    return [consumer, *_epilogue(consumer, free)]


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
