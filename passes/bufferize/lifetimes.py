"""Where buffers are allocated and freed: outside loops, once for each thread, and right after their last use."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from xdsl.ir import Block, Operation, SSAValue

from gemmc.dialects import ir, views
from gemmc.passes.analysis.bounds import highest
from gemmc.passes.analysis.effects import VIEWS
from gemmc.passes.analysis.index import Index, Size
from gemmc.passes.bufferize.convert import ALIGNMENT, Ownership
from gemmc.passes.build import SLICE_LISTS, Build
from gemmc.passes.rewriting import erase


def hoist_scratch(ownership: Ownership) -> None:
    """Allocate each loop's temporaries in front of it, at the largest size that they take."""
    for at, buffer in enumerate(ownership.buffers):
        op = ir.definer(buffer, "memref.alloc")
        around = takewhile(lambda up: up.name in ("scf.for", "scf.if", "scf.while"), ir.ancestors(op)) if op else ()
        loops = [up for up in around if up.name != "scf.if"]
        if op is None or not loops or not buffer.uses or _leaves(buffer, ownership):
            continue
        sizes = Index.sizes(buffer)
        for loop in reversed(loops):
            limits = [size if _is_invariant(size, loop) else highest(size) for size in sizes]
            if None not in limits:
                ownership.buffers[at] = _hoist(op, loop, [Index.leaf(limit or 0) for limit in limits])
                break


def _is_invariant(size: Index, loop: Operation) -> bool:
    return not any(ir.defined_in(leaf.array if isinstance(leaf, Size) else leaf, loop) for leaf in size.leaves())


def _hoist(op: Operation, loop: Operation, limits: list[Index]) -> SSAValue:
    outside, inside, buffer = Build.before(loop), Build.after(op), op.results[0]
    type, sizes = buffer.type, ir.merge(ir.shape(buffer), op.operands)
    room = [outside.maximum(0, limit) for limit in limits]
    hoisted = outside.value(
        op.name, views.memref_type(ir.static_part(room), buffer), ir.dynamic_part(room), (), alignment=ALIGNMENT
    )
    hoisted.name_hint = buffer.name_hint
    view = hoisted
    if op.operands:
        strides: list[ir.Mixed] = [1]
        for size, static in zip(sizes[:0:-1], views.row_major(ir.shape(buffer))[-2::-1], strict=True):
            strides.insert(0, inside.ssa(Index.leaf(size) * strides[0]) if static == ir.DYNAMIC else static)
        box = ([0], sizes, strides)
        lists = dict(zip(SLICE_LISTS, map(ir.static_part, box), strict=True))
        view = inside.value("memref.reinterpret_cast", type, hoisted, *map(ir.dynamic_part, box), **lists)
    buffer.replace_all_uses_with(view)
    erase(op)
    return hoisted


def free_buffers(ownership: Ownership) -> None:
    positions: dict[Block, dict[Operation, int]] = {}
    for buffer in ownership.buffers:
        op = ir.definer(buffer)
        block = op.parent if op else buffer.owner
        assert isinstance(block, Block)
        if op and op.name == "memref.alloc" and not buffer.uses:
            erase(op)
        elif not _leaves(buffer, ownership):
            if block not in positions:
                positions[block] = {op: at for at, op in enumerate(block.ops)}
            users = (block.find_ancestor_op_in_block(user) for alias in _aliases(buffer) for user in ir.users(alias))
            last = max(filter(None, users), key=positions[block].__getitem__, default=op)
            (Build.after(last) if last else Build(block, block.first_op)).op("memref.dealloc", buffer)


def _aliases(buffer: SSAValue) -> Iterator[SSAValue]:
    """The buffer, its views, and the results that it may be passed on to."""
    seen, pending = {buffer}, [buffer]
    while pending:
        yield (alias := pending.pop())
        for user in ir.users(alias):
            passes = user.name in VIEWS or user.name == "arith.select"
            fresh = [result for result in user.results if passes and ir.is_memref(result) and result not in seen]
            seen.update(fresh)
            pending += fresh


def _leaves(buffer: SSAValue, ownership: Ownership) -> bool:
    """Whether it is handed over, or the program passes it where it cannot be followed."""
    for alias in _aliases(buffer):
        for user in ir.users(alias):
            keeps = user.name in ("func.return", "scf.yield", "scf.condition", "memref.dealloc")
            if keeps or alias in ownership.handed or (user.regions and any(map(ir.is_memref, user.results))):
                return True
    return False
