"""The sizes that a plan is made for, and versions of an op for classes of sizes that are known only at run time."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import zip_longest

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured
from gemmc.passes.analysis.bounds import highest
from gemmc.passes.analysis.loops import extent
from gemmc.passes.graph.version import EXPECTED
from gemmc.passes.schedule.script import Rewrite, registered_pass


def static_bounds(view: Structured) -> list[int | None]:
    """For each loop the most that it runs, unless its version expects less. A plan is then fitted to that length."""
    bounds = (highest(extent(view, loop)) for loop in view.loops)
    expected = zip_longest(bounds, ir.ints(view.op, EXPECTED)[: len(view.loops)], fillvalue=0)
    return [None if bound is None or 0 < size < bound else bound for bound, size in expected]


def planned_sizes(view: Structured, guess: int, guesses: Mapping[int, int] = {}) -> list[int]:
    """For each loop its static bound, or else what the op's version expects, or else a guess."""
    expected = {loop: size for loop, size in enumerate(ir.ints(view.op, EXPECTED)) if size > 0}
    return [bound or expected.get(loop) or guesses.get(loop, guess) for loop, bound in enumerate(static_bounds(view))]


def is_version(view: Structured) -> bool:
    return ir.has(view.op, EXPECTED)


def times(view: Structured, *loops: int | None) -> str:
    """The product of the lengths of these loops, as a version's condition spells it."""
    return "*".join(view.loop_names[loop] for loop in loops if loop is not None)


def version(view: Structured, when: str, expected: Mapping[int | None, int]) -> Rewrite:
    """Gives the op a copy that runs when the condition holds, and is planned for the expected lengths."""
    sizes = [bound or expected.get(loop, 0) for loop, bound in enumerate(static_bounds(view))]
    return registered_pass("version", when=when, sizes=sizes)


def ceil_div(size: int, step: int) -> int:
    return -(-size // step)
