"""Makes versions of a structured op for classes of sizes, so that each can have a schedule of its own.

matmul(A, B, C)    =>    if N * K <= 8192: matmul(A, B, C)
                         else: matmul(A, B, C)
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import starmap

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import to_attribute
from gemmc.dialects.core.structured import Structured, projected_dims
from gemmc.passes.analysis.bounds import at_most
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.graph.groups import chain_of
from gemmc.passes.rewriting import Mapping, move, replace
from gemmc.passes.transforms.cut import Span, box, describe_loops, extent

EXPECTED = "gemmc.expected_sizes"
"""On a structured op, the size of each loop that the automatic schedule plans for where it has no static bound."""


def version(ops: Sequence[Operation], anchor: Operation, when: str, sizes: Sequence[int]) -> None:
    """Run a copy of a chain of ops whenever the anchor's loops fit `when`, such as `n <= 4 and m * k >= 64`.

    Each op feeds only the next. The anchor's copy expects these sizes.
    """
    view = Structured.of(anchor)
    choices = [[_test(view, test, when) for test in choice.split(" and ")] for choice in when.split(" or ")]
    b, extents = Build.before(ops[-1]), {name: extent(view, loop) for loop, name in enumerate(view.loop_names)}

    def fits(names: Sequence[str], relation: str, limit: int) -> SSAValue:
        capped = (b.ssa(b.minimum(extents[name], limit + 1)) for name in names)  # So that no product overflows.
        size = reduce(lambda x, y: b.arith("arith.minsi", b.arith("arith.muli", x, y), b.constant(limit + 1)), capped)
        return b.compare("sle" if relation == "<" else "sge", size, b.constant(limit))

    def special(b: Build) -> Sequence[SSAValue]:
        mapping: Mapping = {}
        copies = [b.insert(op.clone(mapping)) for op in ops]
        (copy := copies[ops.index(anchor)]).attributes[EXPECTED] = to_attribute(sizes)
        large = [{name for test in tests if test[1] == ">" and test[2] for name in test[0]} for tests in choices]
        _show_not_empty(Structured.of(copy), set.intersection(*large))
        return copies[-1].results

    for dim in (user for op in ops for result in op.results for user in ir.users(result) if user.name == "tensor.dim"):
        replace(dim, [Build.before(dim).ssa(Index.of(dim.results[0]))])
    conditions = (reduce(partial(b.arith, "arith.andi"), starmap(fits, tests)) for tests in choices)
    branch = b.branch(reduce(partial(b.arith, "arith.ori"), conditions), special, lambda _: ())
    for original, result in zip(ops[-1].results, branch.results, strict=True):
        original.replace_all_uses_with(result)
    end = ir.terminator(branch, 1)
    for op in ops:
        move(op, Build.before(end))
    end.set_operands(ops[-1].results)
    _show_not_empty(view, {name for test, *more in choices if test[1] == "<" and not more for name in test[0]})


def _test(view: Structured, text: str, when: str) -> tuple[list[str], str, int]:
    found = re.fullmatch(r"([\w*]+)([<>])=(\d{1,9})", text.replace(" ", ""))
    if not found or not set(names := found[1].split("*")) <= set(view.loop_names):
        example = "`a * b <= 8 and c >= 2 or a <= 1`"
        raise ir.error(view.op, f"cannot read '{when}'; write {example}, where {describe_loops(view)}")
    return names, found[2], int(found[3])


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
