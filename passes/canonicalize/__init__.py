"""Simplifies the IR until nothing changes: constants, sizes, slices, trivial loops, transfers and dead code.

    for i in range(0, 4, 4):
        t = A[i : i + min(4, 4 - i)]    =>    use(A)
        use(t)

Constants end up once each at the top of their function.
"""

from __future__ import annotations

from collections.abc import Hashable

from xdsl.ir import Block, Operation, SSAValue

from gemmc.dialects import ir
from gemmc.passes.analysis.bounds import remembering
from gemmc.passes.build import Build
from gemmc.passes.canonicalize import control, scalars, slices, transfers
from gemmc.passes.rewriting import erase, is_dead, is_erased, is_open, move, replace, scopes, signature

_FOLDS = [scalars.FOLDS, slices.FOLDS, control.FOLDS, transfers.FOLDS]


def canonicalize(root: Operation) -> None:
    for block in scopes(root):
        while _sweep(block):
            pass


@remembering()
def _sweep(block: Block) -> bool:
    changed = False
    constants: dict[Hashable, SSAValue] = {}
    for op in _ops(block):
        if is_erased(op):
            continue
        if op.name in ("arith.constant", "ub.poison"):
            changed |= _pool(op, block, constants)
        elif is_dead(op):
            erase(op)
            changed = True
        else:
            changed |= any(fold(op) for table in _FOLDS for fold in table.get(op.name, ()))
    for op in reversed(_ops(block)):
        if not is_erased(op) and is_dead(op):
            erase(op)
            changed = True
    return changed


def _ops(block: Block) -> list[Operation]:
    found = []
    for op in block.ops:
        found.append(op)
        if op.regions and is_open(op):
            found += (nested for region in op.regions for inner in region.blocks for nested in _ops(inner))
    return found


def _pool(op: Operation, block: Block, constants: dict[Hashable, SSAValue]) -> bool:
    key = signature(op)
    if key in constants:
        replace(op, [constants[key]])
        return True
    anchor = last.next_op if (last := constants and ir.definer(next(reversed(constants.values())))) else block.first_op
    move(op, Build(block, anchor))
    constants[key] = op.results[0]
    return False
