"""Gives a loop several copies of a temporary buffer, which its iterations take in turn.

T = alloc(8)                           T = alloc(2, 8)
for i: copy(A[i], T); f(T)      =>     for i: copy(A[i], T[i % 2]); f(T[i % 2])
"""

from __future__ import annotations

from collections.abc import Collection

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.record import Bounds, Trait
from gemmc.dialects.core.views import Slice
from gemmc.passes.analysis.bounds import Range
from gemmc.passes.analysis.effects import aliases
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.reading import is_overwritten_first
from gemmc.passes.build import Build
from gemmc.passes.rewriting import erase, retype
from gemmc.passes.transform_dialect.state import STEPS, Results, State
from gemmc.passes.transforms.cut import require_positive


def multibuffer(allocation: Operation, factor: int) -> Operation:
    """Returns the new allocation."""
    loop, (buffer,) = _check(allocation, factor), allocation.results
    (counter,), b = Range.all(loop), Build.before(allocation)
    type = views.memref_type([factor, *ir.shape(buffer)], buffer)
    new = b.op(
        "memref.alloc", *ir.segments(allocation), results=[type], alignment=allocation.properties.get("alignment")
    )
    b, sizes = (
        Build(ir.body(loop), ir.body(loop).first_op, loop.location),
        ir.merge(ir.shape(buffer), allocation.operands),
    )
    turn = b.index((Index.leaf(counter.variable) - counter.lower) // counter.step % factor)
    part = b.slice(new.results[0], [turn, *[0] * len(sizes)], [1, *sizes], kept=range(1, 1 + len(sizes)))
    for free in (user for user in ir.users(buffer) if user.name == "memref.dealloc"):
        free.set_operands(new.results)
    substitute(buffer, part)
    erase(allocation)
    return new


def _check(allocation: Operation, factor: int) -> Operation:
    """The innermost loop that holds all uses."""
    if allocation.name != "memref.alloc" or not views.has_identity_layout(allocation.results[0]):
        raise ir.error(
            allocation, f"this step applies to a memref.alloc without a layout, not to this {allocation.name}"
        )
    require_positive(allocation, "factor", factor)
    (buffer,) = allocation.results
    users = [user for user in ir.users(buffer) if user.name != "memref.dealloc"]
    around = (
        up
        for user in users[:1]
        for up in ir.ancestors(user)
        if up.name == "scf.for" and up.operands[0].type == ir.INDEX
    )
    loop = next((up for up in around if all(map(up.is_ancestor, users)) and not up.is_ancestor(allocation)), None)
    if loop is None or any(map(loop.is_ancestor, set(ir.users(buffer)) - set(users))):
        raise ir.error(allocation, "one scf.for must hold all uses of the buffer, but not its alloc or its dealloc")
    if not is_overwritten_first(buffer, ir.body(loop).first_op):
        raise ir.error(
            allocation, "an iteration may read what the one before left in the buffer; overwrite it whole first"
        )
    for user in (user for alias in aliases(buffer) for user in ir.users(alias)):
        takes_any_layout = Trait.STRUCTURED, Trait.TRANSFER, Trait.SIZE, Bounds.ELEMENT, Bounds.COPY, Bounds.SLICE
        if not ir.is_a(user, *takes_any_layout, "memref.dealloc"):
            raise ir.error(user, f"{user.name} needs the buffer's own layout, so the buffer cannot have copies")
    return loop


def substitute(old: SSAValue, new: SSAValue, users: Collection[Operation] | None = None) -> None:
    """Give the users of a memref, or only these, another of its shape. Its views take on the new layout and space."""
    chosen = dict.fromkeys(user for user in ir.users(old) if users is None or user in users)
    for user in chosen:
        b = Build.before(user)
        if user.name == "memref.subview":
            view = Slice.of(user)
            again = b.slice(new, view.offsets, view.sizes, view.strides, view.kept)
        elif user.name == "memref.cast" and ir.is_array(user.results[0]) and old.type != new.type:
            strides, offset = (None, 0) if views.has_identity_layout(new) else views.layout(new)
            again = b.cast(new, views.memref_type(ir.shape(user.results[0]), new, strides, offset))
        elif user.name == "memref.expand_shape" and old.type != new.type:
            again = b.insert(user.clone({old: new})).results[0]
            again = retype(again, views.memref_type(ir.shape(again), new, views.layout(again)[0], views.layout(new)[1]))
        else:
            user.set_operands([new if value is old else value for value in user.operands])
            continue
        substitute(user.results[0], again)
        erase(user)


@STEPS.on("memref.multibuffer", consumes=True)
def _multibuffer_step(state: State, step: Operation) -> Results:
    return [[multibuffer(op, ir.integer(step, "factor")) for op in state.targets(step)]]
