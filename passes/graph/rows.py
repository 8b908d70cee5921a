"""Finds the ops that a tile of rows can be carried through: a norm, a softmax, or a softmax between two products."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Bounds, Trait
from gemmc.dialects.core.structured import Structured, plain_dims, projected_dims
from gemmc.passes.analysis.bounds import highest
from gemmc.passes.analysis.factors import is_product
from gemmc.passes.analysis.loops import extent
from gemmc.passes.graph.bind import fixed_values
from gemmc.passes.graph.generics import has_free_output, node_of, nodes
from gemmc.passes.graph.groups import Group, groups_among, output_loops

RowLoops = tuple[int, ...]
"""An op's loop for each loop that its group shares."""
_WIDEST_HEAD = 256
"""A product joins a group only if a tile of rows reads no more of each row or column than this."""


def loops_across(producer: Structured, consumer: Structured, number: int) -> dict[int, int | None]:
    """The loop by which a consumer reads the elements along each of its producer's loops, as input `number`."""
    return dict(zip(output_loops(producer), plain_dims(consumer.maps[number]), strict=True))


def can_share(view: Structured, loops: Iterable[int | None]) -> bool:
    """Whether tiles of these loops may be computed apart, and with spare lanes."""
    is_simple = has_free_output(view) and None not in map(projected_dims, view.maps)
    return is_simple and set(loops) <= set(view.parallels) and not ir.walk(view.op, Trait.DIVISION, Bounds.ELEMENT)


def group_behind(
    last: Structured, loops: RowLoops, admits: Callable[[Structured], bool] = lambda _: True
) -> dict[Operation, RowLoops]:
    """In order, `last` and the nodes that only it needs, each of whose tiles it reads once."""
    members = {last.op: loops}
    pending = set(map(ir.definer, last.inputs))
    op = last.op.prev_op
    while op is not None and pending - {None}:
        if op in pending:
            pending.remove(op)
            view = node_of(op.results[0])
            if view and admits(view) and (own := _loops_as_read(view, members)) is not None and can_share(view, own):
                members[op] = own
                pending.update(producer for value in view.inputs if (producer := ir.definer(value)))
        op = op.prev_op
    return dict(reversed(members.items()))


def _loops_as_read(view: Structured, members: dict[Operation, RowLoops]) -> RowLoops | None:
    found = set()
    for use in view.op.results[0].uses:
        if use.operation not in members or projected_dims(view.maps[-1]) is None:
            return None
        own = {theirs: loop for loop, theirs in loops_across(view, Structured.of(use.operation), use.index).items()}
        if not own.keys() >= set(members[use.operation]):
            return None
        found.add(tuple(own[loop] for loop in members[use.operation]))
    return found.pop() if len(found) == 1 else None


def _ahead(first: Structured, admits: Callable[[Structured], bool]) -> dict[Operation, RowLoops]:
    """The nodes that its rows flow to, in order."""
    found, pending = {first.op: first.parallels}, [first]
    while pending:
        view = pending.pop()
        for use in view.op.results[0].uses:
            user = node_of(use.operation.results[0]) if use.operation.results else None
            if user and user.op not in found and use.index < len(user.inputs) and admits(user):
                theirs = loops_across(view, user, use.index)
                loops = [theirs[loop] for loop in found[view.op]]
                if can_share(user, loops):
                    found[user.op] = tuple(loop for loop in loops if loop is not None)
                    pending.append(user)
    return {op: found[op] for op in ir.body(first.op.parent_op() or first.op).ops if op in found}


def row_groups(function: Operation) -> list[dict[Operation, RowLoops]]:
    """Each grows from a reduction whose result is applied to its rows again. Only its last op is used outside it."""
    fixed, views = fixed_values(function), list(nodes(function))
    products = [group for group in groups_among(view.op for view in views) if is_product(group.anchor)]
    weighted = [group for group in products if not fixed.isdisjoint(group.anchor.inputs)]
    found: list[dict[Operation, RowLoops]] = []
    taken: set[Operation] = set()

    def grown(first: Structured, apart: Sequence[Group]) -> dict[Operation, RowLoops]:
        left_out = taken | {view.op for group in apart for view in group.members}

        def admits(view: Structured) -> bool:
            return view.op not in left_out and view.op.results[0] not in fixed

        for op, loops in reversed(_ahead(first, admits).items()) if admits(first) else ():
            if first.op in (members := group_behind(Structured.of(op), loops, admits)):
                return members
        return {}

    for view in views:
        if view.reductions and view.parallels and not is_product(view) and can_share(view, view.parallels):
            members = grown(view, weighted)
            members = members if _suits_its_products(members, view.op) else grown(view, products)
            if len(groups_among(members)) > 1:
                found.append(members)
                taken.update(members)
    return found


def _suits_its_products(members: dict[Operation, RowLoops], first: Operation) -> bool:
    """Whether it has none, or narrow ones before and after its reduction, whose results are then not worth storing."""
    products = [view for view in map(Structured.of, members) if is_product(view)]
    sides = {view.op.is_before_in_block(first) for view in products}
    for view in products:
        sizes = [highest(extent(view, loop)) or 0 for loop in view.loops if loop not in members[view.op]]
        if len(sizes) > 1 and min(sizes) > _WIDEST_HEAD:
            return False
    return len(sides) != 1
