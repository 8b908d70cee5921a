"""Common subexpression elimination: of two pure ops that compute the same, the later one goes.

a = A[i : i + 4]; b = A[i : i + 4]; use(a, b)    =>    a = A[i : i + 4]; use(a, a)
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable

from xdsl.ir import Block, Operation

from gemmc.passes.analysis.effects import is_pure
from gemmc.passes.rewriting import erase, is_dead, is_open, replace, scopes, signature


def cse(root: Operation) -> None:
    for block in scopes(root):
        _merge(block, ChainMap())


def _merge(block: Block, known: ChainMap[Hashable, Operation]) -> None:
    for op in list(block.ops):
        if op.regions:
            for inner in (inner for region in op.regions for inner in region.blocks if is_open(op)):
                _merge(inner, known.new_child())
        elif op.results and is_pure(op) and (first := known.setdefault(signature(op), op)) is not op:
            replace(op, first.results)
    for op in list(reversed(block.ops)):
        if is_dead(op):
            erase(op)
