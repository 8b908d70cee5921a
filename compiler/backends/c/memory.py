"""Memory: allocation, globals, loads, stores and copies."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import accumulate
from math import prod

from xdsl.ir import Operation, SSAValue

from gemmc.compiler.backends.c.arithmetic import Arithmetic
from gemmc.compiler.backends.c.emitter import Emitter, renders
from gemmc.compiler.backends.c.indices import byte_count, row_major
from gemmc.compiler.backends.c.types import element_name, storage
from gemmc.compiler.backends.c.values import Buffer, Integer, Lanes, multiply, splat
from gemmc.compiler.backends.c.views import cast
from gemmc.dialects.core import ir, views
from gemmc.dialects.core.record import Aliasing
from gemmc.passes.analysis.effects import aliases, escapes, symbol
from gemmc.passes.lowering.arena import ARENA

_STACK_BYTES = 32 * 1024
_FRAME_BYTES = 256 * 1024
"""The most that one buffer, and all the buffers of a function, may take of the stack."""


def stack_allocations(function: Operation) -> set[Operation]:
    """The smallest allocations that are static and over by the end of their block, unless the function may recurse."""
    if ir.walk(function, "func.call"):
        return set()
    static = (op for op in ir.walk(function, Aliasing.ALLOCATION) if not op.operands and _bytes(op) <= _STACK_BYTES)
    local = [op for op in static if (op.name == "memref.alloca" or dealloc_of(op)) and not escapes(op.results[0])]
    local.sort(key=_bytes)
    return {op for op, total in zip(local, accumulate(map(_bytes, local)), strict=True) if total <= _FRAME_BYTES}


def _bytes(allocation: Operation) -> int:
    return max(64, prod(ir.shape(allocation.results[0])) * ir.element_bytes(allocation.results[0]))


def dealloc_of(op: Operation) -> Operation | None:
    """The one op that ends an allocation, if nothing can tell whether it has run."""
    if any(user.name == "gemmc.assert_live" for alias in aliases(op.results[0]) for user in ir.users(alias)):
        return None
    frees = [user for user in ir.users(op.results[0]) if user.name == "memref.dealloc"]
    return frees[0] if len(frees) == 1 and frees[0].parent is op.parent else None


@renders("memref.alloc", "memref.alloca")
def _alloc(e: Emitter, op: Operation) -> Buffer:
    return _allocate(e, op, e.integers(ir.merge(ir.shape(op.results[0]), op.operands)))


def _allocate(e: Emitter, op: Operation, sizes: Sequence[Integer]) -> Buffer:
    result = op.results[0]
    if not views.has_identity_layout(result):
        raise ir.error(op, f"the C back end cannot allocate {result.type}; allocate it without a layout")
    element = element_name(result)
    if op in e.on_stack:
        e.types[name := e.name()] = f"{storage(element)} *"
        e.line(f"_Alignas(64) {storage(element)} {name}[{max(1, prod(ir.shape(result)))}];", name)
        e.done.update(filter(None, [dealloc_of(op)]))
    elif ir.has(op, ARENA) and not op.operands and not e.in_team:
        name = e.variable(f"{storage(element)} *", f"gemmc_reuse(call, &{_spare(e, op)}, {byte_count(element, sizes)})")
        e.fail_if(f"!{name}", op, f"out of memory for {result.type}")
    else:
        name = e.variable(
            f"{storage(element)} *", offered(op, sizes, f"gemmc_alloc(call, {byte_count(element, sizes)})")
        )
        e.fail_if(f"!{name}", op, f"out of memory for {result.type}")
    is_numbered = e.shared.has_serials and op not in e.on_stack
    serial = e.variable("int64_t", f"gemmc_serial(call, {name})", "serial") if is_numbered else "0"
    return Buffer(element, name, name, sizes, row_major(e, sizes), serial)


def _spare(e: Emitter, arena: Operation) -> str:
    """The variable that holds an arena's memory between calls."""
    name = e.shared.spares.setdefault(arena, f"spare{len(e.shared.spares)}")
    free = f"__attribute__((destructor)) static void free_{name}(void) {{ __builtin_free(gemmc_swap(&{name}, NULL)); }}"
    e.shared.definitions[name] = f"static gemmc_block *{name};\n{free}"
    return name


def offered(op: Operation, sizes: Sequence[Integer], memory: str) -> str:
    """The memory that the caller offers for an allocation, if it fits, and otherwise `memory`."""
    if (offer := _offer(op)) is None:
        return memory
    fits = [f"{offer}.aligned", *(f"{offer}.sizes[{dim}] == {size}" for dim, size in enumerate(sizes))]
    return f"{' && '.join(fits)} ? {offer}.aligned : {memory}"


def _offer(op: Operation) -> str | None:
    """The descriptor in which the caller may offer memory for an allocation that the function returns."""
    value: SSAValue = op.results[0]
    while (block := op.parent) and (last := block.last_op) and (owner := block.parent_op()):
        number = next(
            (at for at, passed in enumerate(last.operands) if ir.through(passed, "memref.cast") is value), None
        )
        if number is None or owner.name not in ("func.func", "scf.if"):
            break
        if owner.name == "func.func":
            return None if ir.is_unranked(last.operands[number]) else f"frame->result{number}"
        op, value = owner, owner.results[number]
    return None


@renders("memref.dealloc")
def _dealloc(e: Emitter, op: Operation) -> None:
    if (arena := ir.definer(op.operands[0])) in e.shared.spares and arena and dealloc_of(arena) is op:
        e.line(f"gemmc_keep(call, &{_spare(e, arena)}, {e.buffer(op.operands[0]).base});")
        return
    e.fail_if(f"!gemmc_free(call, {e.buffer(op.operands[0]).base})", op, "memref.dealloc needs a live memref.alloc")


@renders("gemmc.assert_live")
def _assert_live(e: Emitter, op: Operation) -> None:
    buffer = e.buffer(op.operands[0])
    if buffer.serial != "0":
        freed = f"{buffer.serial} && gemmc_serial(call, {buffer.base}) != {buffer.serial}"
        e.fail_if(freed, op, ir.word(op, "msg"))


@renders("memref.get_global")
def _global(e: Emitter, op: Operation) -> Buffer:
    name, sizes = e.shared.names[symbol(op, "name")], ir.shape(op.results[0])
    element = element_name(op.results[0])
    if not name.isidentifier():  # It is an entry in the table of data.
        name = e.variable(f"{storage(element)} *", name)
    return Buffer(element, name, name, sizes, row_major(e, sizes))


@renders("memref.load")
def _load(e: Emitter, op: Operation) -> Lanes:
    buffer = e.buffer(op.operands[0])
    math = Arithmetic(e, buffer.element, 1)
    return splat(e.variable(math.type, math.load(buffer.at(e.integers(op.operands[1:])))))


@renders("memref.store")
def _store(e: Emitter, op: Operation) -> None:
    buffer = e.buffer(op.operands[1])
    value = Arithmetic(e, buffer.element, 1).store(str(e.lanes(op.operands[0]).item()))
    e.line(f"{buffer.at(e.integers(op.operands[2:]))} = {value};")


@renders("memref.prefetch")
def _prefetch(e: Emitter, op: Operation) -> None:
    buffer = e.buffer(op.operands[0])
    address = buffer.address(e.integers(op.operands[1:]))
    e.line(f"__builtin_prefetch({address}, {int(ir.flag(op, 'isWrite'))}, {ir.integer(op, 'localityHint') & 3});")


@renders("bufferization.clone")
def _clone(e: Emitter, op: Operation) -> Buffer:
    source = e.buffer(op.operands[0])
    target = _allocate(e, op, source.sizes)
    _copy_elements(e, source, target)
    return cast(e, op, target)


@renders("memref.copy")
def _copy(e: Emitter, op: Operation) -> None:
    source, target = map(e.buffer, op.operands)
    if any(map(ir.is_unranked, op.operands)):
        raise ir.error(op, "the C back end cannot copy an unranked memref; cast it to a ranked one")
    _copy_elements(e, source, target)


def _copy_elements(e: Emitter, source: Buffer, target: Buffer) -> None:
    """The innermost dimensions that are contiguous on both sides go in one piece."""
    sizes = list(source.sizes)
    run: Integer = 1
    while sizes and source.strides[len(sizes) - 1] == target.strides[len(sizes) - 1] == run:
        run = e.index(multiply(sizes.pop(), run), "stride")
    with ExitStack() as loops:
        indices = [e.name("i") for _ in sizes]
        for index, size in zip(indices, sizes, strict=True):
            loops.enter_context(e.block(f"for (int64_t {index} = 0; {index} < {size}; {index}++)"))
        length = multiply(run, storage(source.element).bits // 8)
        e.line(f"__builtin_memmove({target.address(indices)}, {source.address(indices)}, {length});")
