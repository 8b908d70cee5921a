"""Puts a barrier between two statements of a team whenever one may write what the other touches.

copy(A, a); use(a)    =>    copy(A, a); barrier; use(a)
"""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Aliasing, Trait
from gemmc.passes.analysis.effects import may_alias, root
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.kernel import INDEPENDENT, SYNCHRONIZED, TEAM, is_on_threads, kernel_around, touches

_Touches = frozenset[tuple[SSAValue, bool]]
"""Buffers, and whether each is written."""


def is_shared_out(op: Operation) -> bool:
    """Whether the threads of a team each have a part in it."""
    return is_on_threads(op) or (op.name == "scf.execute_region" and ir.has(op, TEAM))


def steers_team(op: Operation) -> bool:
    """Whether it is a loop or a branch that all threads of a team must go through."""
    if not op.regions or is_shared_out(op) or ir.is_a(op, Trait.STRUCTURED):
        return False
    return bool(op.results) or any(is_shared_out(inner) or inner.name == "gpu.barrier" for inner in ir.walk(op))


def insert_barriers(ops: Iterable[Operation], pending: _Touches = frozenset()) -> _Touches:
    """`pending` is what has been touched since the last barrier. Returns that after these ops."""
    for op in list(ops):
        if op.name == "gpu.barrier":
            pending = frozenset()
        elif steers_team(op):
            pending = _through(op, pending)
        else:
            own = _touches(op)
            if any((writes or wrote) and may_alias(one, other) for one, writes in own for other, wrote in pending):
                KernelBuild.before(op).op("gpu.barrier")
                pending = frozenset()
            pending |= own
    return pending


def _through(op: Operation, entry: _Touches) -> _Touches:
    def once(pending: _Touches) -> _Touches:
        return pending.union(*(insert_barriers(block.ops, pending) for region in op.regions for block in region.blocks))

    after = once(entry)
    if ir.is_a(op, Trait.REPEATS):
        is_independent, kernel = ir.has(op, INDEPENDENT) or op.name == "scf.forall", kernel_around(op) or op
        once(entry | {each for each in after if not is_independent or ir.defined_in(each[0], kernel)})
    return after


def _touches(op: Operation) -> _Touches:
    found = ((root(memref), writes) for memref, writes in touches(op))
    return frozenset(each for each in found if not _is_synchronized(each[0]))


def _is_synchronized(buffer: SSAValue) -> bool:
    return (op := ir.definer(buffer, Aliasing.ALLOCATION)) is not None and ir.has(op, SYNCHRONIZED)
