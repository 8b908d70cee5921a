"""What an op does to memory, and which memrefs may share it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from gemmc.dialects.core import ir, structured
from gemmc.dialects.core.structured import Structured
from gemmc.dialects.core.views import Loop

VIEWS = frozenset(
    f"memref.{name}"
    for name in (
        *("subview", "cast", "collapse_shape", "expand_shape", "reinterpret_cast"),
        *("view", "assume_alignment", "extract_strided_metadata", "memory_space_cast"),
    )
)
ALLOCATIONS = ("memref.alloc", "memref.alloca")
DIVISIONS = frozenset(
    f"arith.{name}" for name in ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui")
)
_READS = ("memref.load", "affine.load", "vector.load", "vector.maskedload", "vector.transfer_read")
_WRITES = ("memref.store", "affine.store", "vector.store", "vector.maskedstore", "vector.transfer_write")
_DESCRIBE = VIEWS | {"memref.dim", "memref.rank", "memref.get_global"}
_VALUE_DIALECTS = ("arith.", "math.", "affine.", "scf.", "tensor.", "vector.", "linalg.", "ub.")
_PASSING = ("func.return", "scf.yield", "scf.while", "scf.condition", "affine.yield", "memref.alloca_scope.return")
_MAY_FAIL = DIVISIONS | {"tensor.extract", "tensor.insert", "tensor.insert_slice", *_READS, *_WRITES}


class Access(NamedTuple):
    memref: SSAValue | None
    """None stands for anything: an op of unknown effect, output, an allocation."""
    writes: bool


def accesses(root: Operation) -> Iterator[Access]:
    for op in ir.walk(root) if root.regions else (root,):
        name = op.name
        if name in _DESCRIBE:
            continue
        if name in structured.NAMES:
            inputs = len(Structured.of(op).inputs)
            yield from (Access(value, at >= inputs) for at, value in enumerate(op.operands) if ir.is_memref(value))
        elif name in _READS or name in _WRITES:
            yield from (Access(value, name in _WRITES) for value in op.operands if ir.is_memref(value))
        elif name == "memref.copy":
            yield from (Access(op.operands[0], False), Access(op.operands[1], True))
        elif name.startswith("affine.vector") or name == "vector.print" or not name.startswith(_VALUE_DIALECTS):
            yield Access(None, True)


def is_pure(op: Operation) -> bool:
    """Whether its results depend on its operands alone, and it has no effect."""
    return next(accesses(op), None) is None


def only_reads(op: Operation) -> bool:
    return not any(access.writes for access in accesses(op))


def may_fail(op: Operation) -> bool:
    """Whether it is unsafe to run where the program would not have run it."""
    return bool(op.regions) or op.name in _MAY_FAIL


def may_change(op: Operation, memref: SSAValue) -> bool:
    return any(access.writes and may_alias(access.memref, memref) for access in accesses(op))


def root(memref: SSAValue) -> SSAValue:
    """The buffer that a memref is a view of."""
    return ir.through(memref, *VIEWS)


def aliases(memref: SSAValue) -> Iterator[SSAValue]:
    """The memref, its views, and the results of the selects that may choose one of them."""
    seen, pending = {memref}, [memref]
    while pending:
        yield (alias := pending.pop())
        passing = (user for user in ir.users(alias) if user.name in VIEWS or user.name == "arith.select")
        fresh = {result for user in passing for result in user.results if ir.is_memref(result)} - seen
        seen |= fresh
        pending += fresh


def escapes(memref: SSAValue) -> bool:
    """Whether the program passes it where `aliases` cannot follow."""
    for user in (user for alias in aliases(memref) for user in ir.users(alias)):
        if user.name in _PASSING or (user.regions and any(map(ir.is_memref, user.results))):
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
            if any(ir.definer(value, *ALLOCATIONS) for value in pair):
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
    match op.name:
        case "arith.select":
            return op.operands[1:]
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
    return ir.definer(memref, "memref.get_global", *ALLOCATIONS) is not None


def _calls(argument: BlockArgument) -> list[Operation]:
    function = argument.block.parent_op()
    assert function is not None
    calls = ir.walk(module, "func.call") if (module := function.parent_op()) else []
    return [call for call in calls if ir.word(call, "callee") == ir.word(function, "sym_name")]
