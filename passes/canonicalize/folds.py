"""What the folds share. A fold looks at one op, and says whether it changed anything."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import Operation, SSAValue

from gemmc.passes.rewriting import replace

Fold = Callable[[Operation], bool]


class Folds(list[tuple[tuple[str, ...], Fold]]):
    """Each with the kinds of op that it looks at."""

    def on(self, *kinds: str) -> Callable[[Fold], Fold]:
        def add(fold: Fold) -> Fold:
            self.append((kinds, fold))
            return fold

        return add


def become(op: Operation, value: SSAValue | None) -> bool:
    """Replace the op's one result by a value, if there is one of its type."""
    if value is None or value.type != op.results[0].type:
        return False
    replace(op, [value])
    return True
