"""Plans the buffers between kernels into one arena, in which a buffer takes the place of those that are done with.

a = kernel(x); b = kernel(a); free(a)            arena = alloc(2 * size)
c = kernel(b); free(b)                    =>     kernel(x, arena[:size]); kernel(arena[:size], arena[size:])
                                                 kernel(arena[size:], c)
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from xdsl.dialects import builtin
from xdsl.ir import Operation

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.views import SLICE_LISTS
from gemmc.limits import MAX_SIZE
from gemmc.passes.analysis.effects import aliases, escapes, symbol
from gemmc.passes.build import Build
from gemmc.passes.graph.bind import KERNEL, update_type
from gemmc.passes.lowering.bufferize.convert import ALIGNMENT
from gemmc.passes.rewriting import drop_operand, drop_result, erase, move, replace

ARENA = "gemmc.arena"
"""On a memref.alloc: its memory is kept from one call for the next."""
_SMALL_BYTES = 32 * 1024
"""A kernel keeps such scratch on its stack."""


def plan_buffers(module: Operation) -> None:
    calls: dict[Operation, list[Operation]] = {}
    for call in ir.walk(module, "func.call"):
        if ir.has(callee := symbol(call, "callee"), KERNEL) and callee.regions[0].blocks:
            calls.setdefault(callee, []).append(call)
    for kernel, own in calls.items():
        if not ir.walk(kernel, "func.call"):
            _allocate_in_callers(kernel, own)
    callers = {parent for own in calls.values() for call in own if (parent := call.parent_op())}
    for function in (function for function in ir.functions(module) if function in callers):
        _write_results_in_place(function)
        if not ir.has(function, KERNEL):
            _share_arena(function)


def _static_allocations(function: Operation) -> list[Operation]:
    found = (op for op in ir.body(function).ops if op.name == "memref.alloc" and not op.operands)
    return [op for op in found if op.results[0].type == views.memref_type(ir.shape(op.results[0]), op.results[0])]


def _end_of(allocation: Operation) -> Operation | None:
    """Its one dealloc, if that is in its block and nothing else can tell when its life ends."""
    users = [user for alias in aliases(allocation.results[0]) for user in ir.users(alias)]
    ends = [user for user in users if user.name in ("memref.dealloc", "gemmc.assert_live")]
    is_plain = len(ends) == 1 and ends[0].name == "memref.dealloc" and ends[0].parent is allocation.parent
    return ends[0] if is_plain and not escapes(allocation.results[0]) else None


def _bytes(allocation: Operation) -> int:
    size = prod(ir.shape(allocation.results[0])) * ir.element_bytes(allocation.results[0])
    return -(-size // ALIGNMENT) * ALIGNMENT


def _allocate_in_callers(kernel: Operation, calls: Sequence[Operation]) -> None:
    """Its results and its large scratch become arguments."""
    block, last = ir.body(kernel), ir.terminator(kernel)
    for op in _static_allocations(kernel):
        buffer, end = op.results[0], _end_of(op)
        numbers = [at for at, value in enumerate(last.operands) if value is buffer]
        if len(numbers) != 1 and not (end and _bytes(op) > _SMALL_BYTES):
            continue
        for call in calls:
            given = Build.before(call).insert(op.clone()).results[0]
            call.set_operands([*call.operands, given])
            if end:
                Build.after(call).op("memref.dealloc", given)
            else:
                call.results[numbers[0]].replace_all_uses_with(given)
                drop_result(call, numbers[0])
        erase(end) if end else drop_operand(last, numbers[0])
        replace(op, [block.insert_arg(buffer.type, len(block.args))])
        kernel.properties.pop("arg_attrs", None)
    update_type(kernel)


def _write_results_in_place(function: Operation) -> None:
    """A result that is a copy of a reshaped buffer takes that buffer's place."""
    allocations = _static_allocations(function)
    for result in (op for op in allocations if op.results[0] in ir.terminator(function).operands):
        copy = result.next_op
        if copy is None or copy.name != "memref.copy" or copy.operands[1] is not result.results[0]:
            continue
        buffer = ir.definer(ir.through(copy.operands[0], "memref.expand_shape", "memref.collapse_shape"))
        if buffer in allocations and buffer is not None and (end := _end_of(buffer)) and end is copy.next_op:
            b, shape = Build.before(buffer), ir.shape(buffer.results[0])
            move(result, b)
            erase(copy)
            erase(end)
            box = dict(zip(SLICE_LISTS, ([0], shape, views.row_major(shape)), strict=True))
            replace(
                buffer, [b.value("memref.reinterpret_cast", buffer.results[0].type, *result.results, (), (), (), **box)]
            )


def _share_arena(function: Operation) -> None:
    """The largest buffer goes first, each at the lowest offset that is free throughout its life."""
    position = {op: at for at, op in enumerate(ir.body(function).ops)}
    ends = {op: end for op in _static_allocations(function) if (end := _end_of(op))}
    offsets: dict[Operation, int] = {}
    for op in sorted(ends, key=_bytes, reverse=True):
        offset = 0
        for other, start in sorted(offsets.items(), key=lambda item: item[1]):
            overlaps = position[other] < position[ends[op]] and position[op] < position[ends[other]]
            if overlaps and start < offset + _bytes(op):
                offset = max(offset, start + _bytes(other))
        offsets[op] = offset
    size = max((offset + _bytes(op) for op, offset in offsets.items()), default=0)
    if not 0 < size <= MAX_SIZE:
        return
    b = Build.before(min(ends, key=position.__getitem__))
    arena = b.value("memref.alloc", views.memref_type([size], builtin.i8), (), (), alignment=ALIGNMENT)
    arena.name_hint, arena.owner.attributes[ARENA] = "arena", builtin.UnitAttr()  # type: ignore[union-attr]
    Build.after(max(ends.values(), key=position.__getitem__)).op("memref.dealloc", arena)
    for op, offset in offsets.items():
        erase(ends[op])
        b = Build.before(op)
        replace(op, [b.value("memref.view", op.results[0].type, arena, b.constant(offset), ())])
