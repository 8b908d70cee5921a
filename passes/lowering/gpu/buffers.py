"""Gives the buffers that a kernel allocates their memory, once its threads are mapped and its structured ops are loops.

A buffer in the workgroup's space goes to shared memory. So does any other that several threads use, if there is room;
otherwise each block gets a part of an array in the device's memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from math import prod

from xdsl.dialects.builtin import MemRefType, SymbolRefAttr, UnitAttr
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.record import Aliasing, Trait
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.bounds import at_most, highest
from gemmc.passes.analysis.effects import aliases
from gemmc.passes.analysis.index import Index, product_of
from gemmc.passes.analysis.sides import function_of
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.kernel import TEAM
from gemmc.passes.lowering.gpu.shared_tile import PATTERN_BYTES, ROW_BYTES, in_panels
from gemmc.passes.lowering.gpu.team import Team, Threads
from gemmc.passes.lowering.gpu.window import Window, is_invariant
from gemmc.passes.rewriting import erase
from gemmc.passes.transforms.loops.multibuffer import substitute


def lower_swizzles(launch: Operation) -> None:
    """Have each access to a swizzled matrix name the place of its element in the panels."""
    for swizzle in ir.walk(launch, "gemmc.swizzled"):
        matrix, panels = swizzle.results[0], swizzle.operands[0]
        for view, op in [(alias, user) for alias in aliases(matrix) for user in ir.users(alias)]:
            if ir.is_a(op, Aliasing.VIEW, Trait.SIZE):
                continue
            if op.name not in ("memref.load", "memref.store") or (window := Window.of(view)).whole is not matrix:
                raise ir.error(op, f"{op.name} cannot follow a swizzle; pad the tile's rows in its place")
            b, at = KernelBuild.before(op), op.operands.index(view)
            place = in_panels(b, panels, *window.at([*map(Index.leaf, op.operands[at + 1 :])]))
            op.set_operands([*op.operands[:at], panels, *place])


def needs_workspace(kernel: Operation, shared_bytes: int) -> bool:
    """Whether one of its buffers may be too large for shared memory."""
    buffers = (op.results[0] for op in ir.walk(kernel, Aliasing.ALLOCATION))
    return not all(at_most(product_of([*Index.sizes(each), ir.element_bytes(each)]), shared_bytes) for each in buffers)


def place_buffers(launch: Operation, shared_bytes: int) -> None:
    """Within so much shared memory, as far as they may go elsewhere."""
    buffers = [op for op in ir.walk(launch, Aliasing.ALLOCATION) if ir.has(op, TEAM) or gpu.is_shared(op.results[0])]
    buffers = [op for op in buffers if not _erase_if_unused(op)]
    if not buffers:
        return
    threads, room = Threads(launch), shared_bytes - PATTERN_BYTES
    for op in sorted(buffers, key=lambda op: not gpu.is_shared(op.results[0])):
        old, b, team = op.results[0], KernelBuild.before(op), Team(threads, ir.integer(op, TEAM, threads.count))
        teams, sizes = max(1, -(-(threads.count - threads.first) // team.size)), Index.sizes(old)
        rooms = [Index(teams), *(size if (most := highest(size)) is None else Index(max(0, most)) for size in sizes)]
        size = product_of([*rooms, ir.element_bytes(old)]).static
        if size is not None and (size <= room or gpu.is_shared(old)):
            whole, room = _in_shared(b, old, [each.constant for each in rooms]), room - size - ROW_BYTES
            corner = [b.index(b.maximum(0, team.number(b)))]
        elif all(is_invariant(each, launch) for each in rooms) and not gpu.is_shared(old):
            whole, block = _in_workspace(launch, old, rooms)
            corner = [b.index(block), b.index(team.number(b))]
        else:
            raise ir.error(
                op, f"the size of {old.type} has no bound that is known when its kernel starts; tile it first"
            )
        box = [*[1] * len(corner), *map(b.index, sizes)]
        part = b.slice(whole, [*corner, *[0] * len(sizes)], box, kept=range(len(corner), len(box)))
        substitute(old, _as_static(b, part, old))
        erase(op)
    threads.close()


def _erase_if_unused(op: Operation) -> bool:
    """Its frees go in any case."""
    for view in reversed(list(aliases(op.results[0]))):
        for user in ir.users(view):
            if user.name == "memref.dealloc":
                erase(user)
    if op.results[0].uses:
        return False
    erase(op)
    return True


def _as_static(b: KernelBuild, part: SSAValue, like: SSAValue) -> SSAValue:
    """With the shape that the type of `like` states."""
    return b.cast(part, views.memref_type(ir.shape(like), part, *views.layout(part)))


def _in_shared(b: KernelBuild, like: SSAValue, shape: Sequence[int]) -> SSAValue:
    assert b.anchor is not None
    function = function_of(b.anchor)
    assert function.parent is not None
    taken, name = {ir.word(op, "sym_name", "") for op in function.parent.ops}, like.name_hint or "buffer"
    symbol = next(symbol for number in count() if (symbol := f"{name}_{number}") not in taken)
    type = views.memref_type(
        shape, like if gpu.is_shared(like) else MemRefType(ir.element(like), [], memory_space=gpu.WORKGROUP)
    )
    alignment = ROW_BYTES if prod(shape) * ir.element_bytes(like) % PATTERN_BYTES else PATTERN_BYTES
    KernelBuild.before(function).op(
        "memref.global",
        sym_name=symbol,
        sym_visibility="private",
        type=type,
        initial_value=UnitAttr(),
        alignment=alignment,
    )
    array = b.value("memref.get_global", type, name=SymbolRefAttr(symbol))
    array.name_hint = name
    return array


def _in_workspace(launch: Operation, like: SSAValue, sizes: Sequence[Index]) -> tuple[SSAValue, Index]:
    """An array with a part for each block, and the number of a block."""
    view = gpu.Launch.of(launch)
    array = KernelBuild.before(launch).allocate([product_of(view.grid), *sizes], like)
    KernelBuild.after(launch).release(array)
    x, y, z = map(Index.leaf, view.ids[:3])
    return array, x + (y + z * view.grid[1]) * view.grid[0]
