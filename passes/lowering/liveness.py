"""Adds a check in front of each use of a buffer that the program may have freed by then.

    free(m)            free(m)
    x = m[0]     =>    gemmc.assert_live(m)
                       x = m[0]

A function is only ever handed live buffers, and only returns live ones, since calls and returns count as uses.
"""

from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.passes.analysis.effects import is_pure, may_alias, root, symbol
from gemmc.passes.analysis.flow import home, may_follow
from gemmc.passes.build import Build


def guard_liveness(scope: Operation) -> None:
    if not ir.walk(scope, "memref.dealloc"):
        return
    freeing = _freeing_functions(scope)
    for function in ir.functions(scope):
        ops = ir.walk(function)[1:]
        frees = [(op, value) for op in ops if _frees(op, freeing) for value in op.operands if ir.is_memref(value)]
        for user in filter(_touches_memory, ops):
            for memref in dict.fromkeys(filter(ir.is_memref, user.operands)):
                if any(_may_be_freed(memref, user, *free, function) for free in frees):
                    message = f"{user.name} uses a buffer after its dealloc; free it later"
                    Build.ahead_of(user).op("gemmc.assert_live", memref, msg=message)


def _frees(op: Operation, freeing: set[Operation]) -> bool:
    return op.name == "memref.dealloc" or (op.name == "func.call" and symbol(op, "callee") in freeing)


def _freeing_functions(scope: Operation) -> set[Operation]:
    """Those that free anything, by themselves or through a call."""
    freeing: set[Operation] = set()
    while more := {
        f for f in ir.functions(scope) if f not in freeing and any(_frees(op, freeing) for op in ir.walk(f))
    }:
        freeing |= more
    return freeing


def _touches_memory(op: Operation) -> bool:
    is_control_flow = op.regions and not ir.is_a(op, Trait.STRUCTURED)
    passes_on = is_control_flow or ir.is_a(op, Trait.ONLY_DESCRIBES) or is_pure(op)
    return not passes_on and not any(outer.name == "gpu.launch" for outer in ir.ancestors(op))


def _may_be_freed(memref: SSAValue, user: Operation, free: Operation, freed: SSAValue, function: Operation) -> bool:
    """If both are views of one value, an earlier run of its block has freed another buffer."""
    block = home(root(memref)) if root(memref) is root(freed) else ir.body(function)
    return may_follow(user, free, block) and may_alias(memref, freed)
