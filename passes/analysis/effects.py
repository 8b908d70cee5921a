"""What an op does to memory, and which memrefs may share it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Access, Aliasing
from gemmc.dialects.core.views import Loop

_FRESH = Aliasing.ALLOCATION, "gpu.alloc"


def accesses(root: Operation) -> Iterator[Access]:
    """Those of the op, and of all the ops in it."""
    for op in ir.walk(root) if root.regions else (root,):
        yield from ir.record(op).effects(op)


def is_pure(op: Operation) -> bool:
    """Whether its results depend on its operands alone, and it has no effect."""
    return next(accesses(op), None) is None


def only_reads(op: Operation) -> bool:
    return not any(access.writes for access in accesses(op))


def may_fail(op: Operation) -> bool:
    """Whether it is unsafe to run where the program would not have run it."""
    return bool(op.regions) or not ir.record(op).speculatable


def may_change(op: Operation, memref: SSAValue) -> bool:
    return any(access.writes and may_alias(access.memref, memref) for access in accesses(op))


def root(memref: SSAValue) -> SSAValue:
    """The buffer that a memref is a view of."""
    return ir.through(memref, Aliasing.VIEW)


def aliases(memref: SSAValue) -> Iterator[SSAValue]:
    """The memref, its views, and the results of the selects that may choose one of them."""
    seen, pending = {memref}, [memref]
    while pending:
        yield (alias := pending.pop())
        passing = (user for user in ir.users(alias) if ir.is_a(user, Aliasing.VIEW, Aliasing.CHOICE))
        fresh = {result for user in passing for result in user.results if ir.is_memref(result)} - seen
        seen |= fresh
        pending += fresh


def escapes(memref: SSAValue) -> bool:
    """Whether the program passes it where `aliases` cannot follow."""
    for user in (user for alias in aliases(memref) for user in ir.users(alias)):
        may_give_it = ir.is_a(user, Aliasing.UNKNOWN) and any(map(ir.is_memref, user.results))
        if may_give_it or ir.is_a(user, Aliasing.FORWARDS):
            return True
    return False


def symbol(user: Operation, key: str) -> Operation:
    """The function or global that an op names."""
    module, name = next(up for up in ir.ancestors(user) if up.name == "builtin.module"), ir.word(user, key)
    found: Operation = next(op for op in ir.body(module).ops if ir.word(op, "sym_name", "") == name)
    return found


def may_alias(first: SSAValue | None, second: SSAValue) -> bool:
    """Callers from outside the module keep a function's arguments apart."""
    if first is None:
        return True
    seen, pending = set[tuple[SSAValue, SSAValue]](), [(first, second)]
    while pending:
        left, right = pending.pop()
        for pair in set(product(_origins(left), _origins(right))) - seen:
            seen.add(pair)
            if pair[0] is pair[1] or not all(map(_is_base, pair)):
                return True
            if any(ir.definer(value, *_FRESH) for value in pair):
                continue
            arguments = [value for value in pair if isinstance(value, BlockArgument)]
            if arguments:
                pending += ((_passed(pair[0], call), _passed(pair[1], call)) for call in _calls(arguments[0]))
            elif len({ir.word(op, "name") for op in map(ir.definer, pair) if op}) == 1:
                return True
    return False


def _origins(memref: SSAValue) -> set[SSAValue]:
    """The buffers that it may be a view of, found through selects, branches and loops."""
    found, seen, pending = set[SSAValue](), set[SSAValue](), [memref]
    while pending:
        if (value := root(pending.pop())) not in seen:
            seen.add(value)
            if choices := _choices(value):
                pending += choices
            else:
                found.add(value)
    return found


def _choices(value: SSAValue) -> Sequence[SSAValue]:
    """The values that a select, a branch or a loop passes on as this one."""
    if isinstance(value, BlockArgument) and (loop := value.block.parent_op()) and loop.name == "scf.for":
        value = loop.results[value.index - 1]
    if not isinstance(value, OpResult):
        return ()
    op, number = value.op, value.index
    if ir.is_a(op, Aliasing.CHOICE):
        return op.operands[1:]
    match op.name:
        case "scf.if":
            return [ir.terminator(op, region).operands[number] for region in range(2)]
        case "scf.for":
            return Loop.of(op).inits[number], ir.terminator(op).operands[number]
    return ()


def _passed(base: SSAValue, call: Operation) -> SSAValue:
    """What an argument of the callee, or a global, is to the caller."""
    return call.operands[base.index] if isinstance(base, BlockArgument) else base


def _is_base(memref: SSAValue) -> bool:
    if isinstance(memref, BlockArgument):
        parent = memref.block.parent_op()
        return parent is not None and parent.name == "func.func" and memref.block is parent.regions[0].first_block
    return ir.definer(memref, Aliasing.GLOBAL, *_FRESH) is not None


def _calls(argument: BlockArgument) -> list[Operation]:
    function = argument.block.parent_op()
    assert function is not None
    calls = ir.walk(module, "func.call") if (module := function.parent_op()) else []
    return [call for call in calls if ir.word(call, "callee") == ir.word(function, "sym_name")]
