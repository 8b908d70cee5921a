"""Common subexpression elimination: of two pure ops that compute the same, the later one goes.

a = A[i : i + 4]; b = A[i : i + 4]; use(a, b)    =>    a = A[i : i + 4]; use(a, a)
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.ir import Block, Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.passes.analysis.effects import is_pure
from gemmc.passes.base import Pass
from gemmc.passes.rewriting import erase, is_dead, replace, scopes, signature
from gemmc.passes.transform_dialect.state import STEPS, State


def cse(root: Operation) -> None:
    for block in scopes(root):
        _merge(block, ChainMap())


def _merge(block: Block, known: ChainMap[Hashable, Operation]) -> None:
    for op in list(block.ops):
        if op.regions:
            for inner in (inner for region in op.regions for inner in region.blocks if ir.is_a(op, Trait.OPEN)):
                _merge(inner, known.new_child())
        elif op.results and is_pure(op) and (first := known.setdefault(signature(op), op)) is not op:
            replace(op, first.results)
    for op in list(reversed(block.ops)):
        if is_dead(op):
            erase(op)


@dataclass(frozen=True)
class CsePass(Pass):
    """Merge pure ops that compute the same value."""

    name = "gemmc-cse"

    def run(self, root: Operation) -> None:
        cse(root)


@STEPS.on("apply_cse")
def _apply_cse_step(state: State, step: Operation) -> None:
    for op in state.targets(step):
        cse(op)
