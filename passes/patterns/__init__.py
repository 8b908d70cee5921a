"""The sets of patterns that `transform.apply_patterns` names."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import create
from gemmc.dialects.core.registry import op_class
from gemmc.passes.base import Pass
from gemmc.passes.canonicalize import canonicalize
from gemmc.passes.canonicalize.cse import cse
from gemmc.passes.patterns import aliases, arrays, products, shapes, transfers
from gemmc.passes.patterns.sets import PATTERNS
from gemmc.passes.transform_dialect.state import STEPS, State

__all__ = ["aliases", "apply_patterns", "arrays", "products", "shapes", "transfers"]
_PREFIX = "transform.apply_patterns."


def apply_patterns(root: Operation, *sets: str | Operation) -> None:
    """Apply sets such as "vector.lower_contraction", and the canonicalizer, to what is in `root` until none applies.

    A set with options is given as its transform op.
    """
    ops = [create(op_class(f"{_PREFIX}{each}"), []) if isinstance(each, str) else each for each in sets]
    patterns = [(kind, pattern, op) for op in ops for kind, pattern in PATTERNS.get(op.name.removeprefix(_PREFIX), ())]

    def sweep() -> bool:
        changed = False
        for op in ir.walk(root, *(kind for kind, _, _ in patterns)) if patterns else ():
            if op is not root and root.is_ancestor(op):
                changed |= any(pattern(op, options) for kind, pattern, options in patterns if ir.is_a(op, kind))
        return changed

    while True:
        canonicalize(root)
        if not sweep():
            break


@dataclass(frozen=True)
class FoldMemrefAliasOpsPass(Pass):
    """Have loads, stores and transfers reach through subviews and reshapes."""

    name = "gemmc-fold-memref-alias-ops"

    def run(self, root: Operation) -> None:
        apply_patterns(root, "memref.fold_memref_alias_ops")


@STEPS.on("apply_patterns")
def _apply_patterns_step(state: State, step: Operation) -> None:
    for op in state.targets(step):
        apply_patterns(op, *ir.children(step))
        if ir.flag(step, "apply_cse"):
            cse(op)
