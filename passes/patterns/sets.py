"""A pattern looks at one op, and says whether it changed anything. It may read the options of its set."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import Operation

Pattern = Callable[[Operation, Operation], bool]
"""Takes the op, and the transform op that names the set."""


class PatternSets(dict[str, list[tuple[str, Pattern]]]):
    """By the name of each set, its patterns, each with a kind of op that it looks at."""

    def on(self, sets: str, *kinds: str) -> Callable[[Pattern], Pattern]:
        """`sets` are separated by spaces."""

        def add(pattern: Pattern) -> Pattern:
            for name in sets.split():
                self.setdefault(name, []).extend((kind, pattern) for kind in kinds)
            return pattern

        return add


PATTERNS = PatternSets()
