"""Simplifies the IR until nothing changes: constants, sizes, slices, trivial loops, transfers and dead code.

    for i in range(0, 4, 4):
        t = A[i : i + min(4, 4 - i)]    =>    use(A)
        use(t)

Constants end up once each at the top of their function.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cache

from xdsl.ir import Block, Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.registry import RECORDS
from gemmc.passes.analysis.bounds import remembering
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.canonicalize import control, scalars, slices, transfers
from gemmc.passes.canonicalize.folds import Fold
from gemmc.passes.rewriting import erase, erase_if_dead, is_dead, is_erased, move, replace, scopes, signature
from gemmc.passes.transform_dialect.state import STEPS, State


@cache
def _folds(name: str) -> list[Fold]:
    every = (*scalars.FOLDS, *slices.FOLDS, *control.FOLDS, *transfers.FOLDS)
    return [fold for kinds, fold in every if not RECORDS[name].kind_set.isdisjoint(kinds)]


def canonicalize(root: Operation) -> None:
    for block in scopes(root):
        while _sweep(block):
            pass


@remembering()
def _sweep(block: Block) -> bool:
    changed = False
    constants: dict[Hashable, SSAValue] = {}
    for op in _with_nested(block.ops):
        if is_erased(op):
            continue
        if ir.is_a(op, Trait.CONSTANT):
            changed |= _pool(op, block, constants)
        elif is_dead(op):
            erase(op)
            changed = True
        else:
            changed |= any(fold(op) for fold in _folds(op.name))
    for op in reversed(_with_nested(block.ops)):
        if not is_erased(op) and is_dead(op):
            erase(op)
            changed = True
    return changed


def _with_nested(ops: Iterable[Operation]) -> list[Operation]:
    found = []
    for op in ops:
        found.append(op)
        if op.regions and ir.is_a(op, Trait.OPEN):
            found += _with_nested(ir.children(op))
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


@dataclass(frozen=True)
class CanonicalizePass(Pass):
    """Fold constants, sizes, slices and trivial loops, and erase dead code.

    The options steer upstream's pattern driver. The folds here always run to the end.
    """

    name = "gemmc-canonicalize"
    top_down: bool = True
    region_simplify: str = "normal"
    max_iterations: int = 10
    max_num_rewrites: int = -1
    test_convergence: bool = False

    def run(self, root: Operation) -> None:
        canonicalize(root)


@dataclass(frozen=True)
class LoopCanonicalizationPass(Pass):
    """Upstream's name for some of what --canonicalize does."""

    name = "gemmc-scf-for-loop-canonicalization"

    def run(self, root: Operation) -> None:
        CanonicalizePass().run(root)


@dataclass(frozen=True)
class ResolveDimsPass(Pass):
    """Upstream's name for some of what --canonicalize does."""

    name = "gemmc-resolve-shaped-type-result-dims"

    def run(self, root: Operation) -> None:
        CanonicalizePass().run(root)


@STEPS.on("apply_dce")
def _apply_dce_step(state: State, step: Operation) -> None:
    for op in (op for target in state.targets(step) for op in reversed(ir.walk(target)[1:])):
        if not ir.is_a(op, "transform"):
            erase_if_dead(op)
