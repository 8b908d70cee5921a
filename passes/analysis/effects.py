"""What an op does to memory, and which memrefs may share it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, SSAValue

from gemmc.dialects import ir, structured
from gemmc.dialects.structured import Structured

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
    if first is None or (first := root(first)) is (second := root(second)):
        return True
    if not (_is_base(first) and _is_base(second)):
        return True
    if ir.definer(first, *ALLOCATIONS) or ir.definer(second, *ALLOCATIONS):
        return False
    globals = [ir.word(op, "name") for value in (first, second) if (op := ir.definer(value))]
    if len(globals) == 2:
        return globals[0] == globals[1]
    arguments = [value for value in (first, second) if isinstance(value, BlockArgument)]
    for call in _calls(arguments[0]):
        passed = [root(call.operands[argument.index]) for argument in arguments]
        if len(set(passed)) < len(passed) or not any(ir.definer(value, *ALLOCATIONS) for value in passed):
            return True
        if not all(map(_is_base, passed)):
            return True
    return False


def _is_base(memref: SSAValue) -> bool:
    if isinstance(memref, BlockArgument):
        return (parent := memref.block.parent_op()) is not None and parent.name == "func.func"
    return ir.definer(memref, "memref.get_global", *ALLOCATIONS) is not None


def _calls(argument: BlockArgument) -> list[Operation]:
    function = argument.block.parent_op()
    assert function is not None
    calls = ir.walk(module, "func.call") if (module := function.parent_op()) else []
    return [call for call in calls if ir.word(call, "callee") == ir.word(function, "sym_name")]
