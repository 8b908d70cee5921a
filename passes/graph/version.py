"""Makes versions of a structured op for classes of sizes, so that each can have a schedule of its own.

matmul(A, B, C)    =>    if N * K <= 8192: matmul(A, B, C)
                         else: matmul(A, B, C)
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import to_attribute
from gemmc.dialects.core.structured import Structured, projected_dims
from gemmc.passes.analysis.bounds import at_most
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.graph.groups import chain_of
from gemmc.passes.rewriting import Mapping, move, replace
from gemmc.passes.transforms.cut import Span, box, describe_loops

EXPECTED = "gemmc.expected_sizes"
"""On a structured op, the size of each loop that the automatic schedule plans for where it has no static bound."""


class _Test(NamedTuple):
    """Compares the product of the lengths of some loops with a limit."""

    loops: list[str]
    is_upper: bool
    limit: int


def version(ops: Sequence[Operation], anchor: Operation, when: str, sizes: Sequence[int]) -> None:
    """Run a copy of a chain of ops whenever the anchor's loops fit `when`, such as `n <= 4 and m * k >= 64`.

    Each op feeds only the next. The anchor's copy expects these sizes.
    """
    view = Structured.of(anchor)
    choices = [[_test(view, test, when) for test in choice.split(" and ")] for choice in when.split(" or ")]
    b, extents = Build.before(ops[-1]), {name: extent(view, loop) for loop, name in enumerate(view.loop_names)}

    def passes(test: _Test) -> SSAValue:
        cap = test.limit + 1  # So that no product overflows.
        size = b.ssa(b.minimum(extents[test.loops[0]], cap))
        for name in test.loops[1:]:
            product = b.arith("arith.muli", size, b.ssa(b.minimum(extents[name], cap)))
            size = b.arith("arith.minsi", product, b.constant(cap))
        return b.compare("sle" if test.is_upper else "sge", size, b.constant(test.limit))

    def special(b: Build) -> Sequence[SSAValue]:
        mapping: Mapping = {}
        copies = [b.insert(op.clone(mapping)) for op in ops]
        copy = copies[ops.index(anchor)]
        copy.attributes[EXPECTED] = to_attribute(sizes)
        _show_not_empty(Structured.of(copy), set.intersection(*map(_bounded_below, choices)))
        return copies[-1].results

    for result in [result for op in ops for result in op.results]:
        for dim in [user for user in ir.users(result) if user.name == "tensor.dim"]:
            replace(dim, [Build.before(dim).ssa(Index.of(dim.results[0]))])
    conditions = (reduce(partial(b.arith, "arith.andi"), map(passes, tests)) for tests in choices)
    branch = b.branch(reduce(partial(b.arith, "arith.ori"), conditions), special, lambda _: ())
    for original, result in zip(ops[-1].results, branch.results, strict=True):
        original.replace_all_uses_with(result)
    end = ir.terminator(branch, 1)
    for op in ops:
        move(op, Build.before(end))
    end.set_operands(ops[-1].results)
    failed = [tests[0] for tests in choices if len(tests) == 1 and tests[0].is_upper]
    _show_not_empty(view, {name for test in failed for name in test.loops})


def _test(view: Structured, text: str, when: str) -> _Test:
    found = re.fullmatch(r"([\w*]+)([<>])=(\d{1,9})", text.replace(" ", ""))
    if not found or not set(names := found[1].split("*")) <= set(view.loop_names):
        example = "`a * b <= 8 and c >= 2 or a <= 1`"
        raise ir.error(view.op, f"cannot read '{when}'; write {example}, where {describe_loops(view)}")
    return _Test(names, found[2] == "<", int(found[3]))


def _bounded_below(tests: Sequence[_Test]) -> set[str]:
    """The loops that are not empty if all these tests pass."""
    return {name for test in tests if not test.is_upper and test.limit > 0 for name in test.loops}


def _show_not_empty(view: Structured, names: Collection[str]) -> None:
    """The condition lets the op run only if these loops are not empty. Its slices say so, which lets a fill fuse."""
    b, loops = Build.before(view.op), [loop for loop in view.reductions if view.loop_names[loop] in names]
    window = {loop: Span(0, b.maximum(1, extent(view, loop))) for loop in loops if not at_most(1, extent(view, loop))}
    for number, (operand, map) in enumerate(zip(view.inputs, view.maps, strict=False)):
        if projected_dims(map) is not None and (part := box(b, view, window, operand, map)):
            view.op.operands[number] = b.slice(operand, *part)


@dataclass(frozen=True)
class VersionPass(Pass):
    """As a schedule step on a structured op: when its loops fit a condition, run a copy that expects these sizes."""

    name = "gemmc-version"
    when: str
    sizes: tuple[int, ...] = ()

    def run(self, root: Operation) -> None:
        version(chain_of(root), root, self.when, self.sizes)
