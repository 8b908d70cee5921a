"""Where buffers are allocated and freed: outside loops, once for each thread, and right after their last use."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from math import prod

from xdsl.ir import Block, Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.views import SLICE_LISTS
from gemmc.passes.analysis.bounds import highest
from gemmc.passes.analysis.effects import aliases, escapes
from gemmc.passes.analysis.flow import ZEROED
from gemmc.passes.analysis.index import Index, Size, product_of
from gemmc.passes.build import Build
from gemmc.passes.lowering.bufferize.convert import ALIGNMENT
from gemmc.passes.rewriting import erase

_LARGEST_BOUND = 64 << 20
"""In bytes. A bound beyond this says little about what an iteration needs, and may be more than there is."""
_SEQUENTIAL = ("scf.for", "scf.while", "scf.if")


def hoist_scratch(buffers: list[SSAValue]) -> None:
    """Allocate each loop's temporaries in front of it, at the largest size that they take.

    Those of a scf.forall stay in its body. Given a static size there, they are allocated once for each thread.
    """
    for at, buffer in enumerate(buffers):
        op = ir.definer(buffer, "memref.alloc")
        if op is None or not buffer.uses or _leaves(buffer) or ir.has(op, ZEROED):
            continue
        for anchor in _anchors(op):
            if (limits := _limits(op, anchor)) is not None:
                buffers[at] = _hoist(op, anchor, limits)
                break


def _anchors(allocation: Operation) -> list[Operation]:
    """The ops that an allocation would gain from standing in front of, outermost first."""
    *inner, top = allocation, *takewhile(lambda up: up.name in _SEQUENTIAL, ir.ancestors(allocation))
    loops = [op for op in (top, *reversed(inner)) if op.name in ("scf.for", "scf.while")]
    in_forall = (parent := top.parent_op()) is not None and parent.name == "scf.forall"
    return [allocation] if top is allocation and in_forall and allocation.operands else loops


def _limits(allocation: Operation, anchor: Operation) -> list[Index] | None:
    """Sizes that are known in front of the anchor, and that no run of the allocation exceeds."""
    buffer = allocation.results[0]
    sizes, limits = Index.sizes(buffer), []
    for size in sizes:
        if size.static is not None or _is_invariant(size, allocation, anchor):
            limits.append(size)
        elif (most := highest(size)) is None:
            return None
        else:
            limits.append(Index(most))
    static_bytes = prod(limit.static or 1 for limit in limits) * ir.element_bytes(buffer)
    return limits if limits == sizes or static_bytes <= _LARGEST_BOUND else None


def _is_invariant(size: Index, allocation: Operation, loop: Operation) -> bool:
    """Whether the size can be computed in front of the loop. A branch may be there to keep a bad one away."""
    leaves = list(size.leaves())
    if loop is allocation or any(
        ir.defined_in(leaf.array if isinstance(leaf, Size) else leaf, loop) for leaf in leaves
    ):
        return False
    between = takewhile(lambda up: up is not loop, ir.ancestors(allocation))
    return isinstance(size.atom, Size) or not any(up.name == "scf.if" for up in between)


def _hoist(op: Operation, anchor: Operation, limits: list[Index]) -> SSAValue:
    b, buffer = Build.before(anchor), op.results[0]
    room = [b.maximum(0, limit) for limit in limits]
    type = views.memref_type(ir.static_part(room), buffer)
    hoisted = b.value(op.name, type, ir.dynamic_part(room), (), alignment=ALIGNMENT)
    hoisted.name_hint = buffer.name_hint
    buffer.replace_all_uses_with(_start_of(hoisted, op) if op.operands else hoisted)
    erase(op)
    return hoisted


def _start_of(hoisted: SSAValue, allocation: Operation) -> SSAValue:
    """The first elements of a buffer, with the type and the sizes of an allocation."""
    b, type = Build.after(allocation), allocation.results[0].type
    sizes = ir.merge(ir.shape(type), allocation.operands)
    strides: list[ir.Mixed] = [
        b.ssa(product_of(sizes[dim + 1 :])) if static == ir.DYNAMIC else static
        for dim, static in enumerate(views.row_major(ir.shape(type)))
    ]
    box: list[Sequence[ir.Mixed]] = [[0], sizes, strides]
    lists = dict(zip(SLICE_LISTS, map(ir.static_part, box), strict=True))
    return b.value("memref.reinterpret_cast", type, hoisted, *map(ir.dynamic_part, box), **lists)


def free_buffers(buffers: Sequence[SSAValue]) -> None:
    positions: dict[Block, dict[Operation, int]] = {}
    for buffer in buffers:
        op = ir.definer(buffer)
        block = op.parent if op else buffer.owner
        assert isinstance(block, Block)
        if op and op.name == "memref.alloc" and not buffer.uses:
            erase(op)
        elif not _leaves(buffer):
            if block not in positions:
                positions[block] = {op: at for at, op in enumerate(block.ops)}
            users = (block.find_ancestor_op_in_block(user) for alias in aliases(buffer) for user in ir.users(alias))
            last = max(filter(None, users), key=positions[block].__getitem__, default=op)
            (Build.after(last) if last else Build(block, block.first_op)).op("memref.dealloc", buffer)


def _leaves(buffer: SSAValue) -> bool:
    """Whether it is handed over, or the program frees it or passes it where it cannot be followed."""
    freed = any(user.name == "memref.dealloc" for alias in aliases(buffer) for user in ir.users(alias))
    return freed or escapes(buffer)
