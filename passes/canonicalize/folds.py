"""What the folds share. A fold looks at one op, and says whether it changed anything."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import Operation, SSAValue

from gemmc.passes.rewriting import replace

Fold = Callable[[Operation], bool]


class Folds(dict[str, list[Fold]]):
    def on(self, *names: str) -> Callable[[Fold], Fold]:
        def add(fold: Fold) -> Fold:
            for name in names:
                self.setdefault(name, []).append(fold)
            return fold

        return add


def become(op: Operation, value: SSAValue | None) -> bool:
    """Replace the op's one result by a value, if there is one of its type."""
    if value is None or value.type != op.results[0].type:
        return False
    replace(op, [value])
    return True
