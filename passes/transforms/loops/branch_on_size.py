"""Gives a loop's short last tile code that fits it, when its size is only known at run time.

for n in range(0, N, 64):              for n in range(0, N, 64):
    f(n, min(64, N - n))        =>         if N - n > 32: f(n, min(64, N - n))
                                           else: f(n, min(32, N - n))
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.passes.analysis.bounds import Range, equal
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.rewriting import Mapping, erase, replace
from gemmc.passes.transforms.loops.licm import require_loop


def branch_on_size(loop: Operation, sizes: Sequence[int]) -> None:
    """Copy the loop's body for tiles of at most each of these sizes."""
    require_loop(loop, "scf.for")
    (counter,) = Range.all(loop)
    step = Index.of(counter.step).static
    if step is None or counter.variable.type != ir.INDEX or not all(0 < size < step for size in sizes):
        raise ir.error(loop, f"the sizes {list(sizes)} must be positive and less than the loop's constant step")
    *ops, last = ir.body(loop).ops
    b, left = Build.before(last), Index.leaf(counter.upper) - counter.variable
    whole = b.minimum(step, left)
    minimums = (op.results[0] for top in ops for op in ir.walk(top, "affine.min"))
    tile_sizes = [size for size in minimums if equal(size, whole)]
    if not tile_sizes:
        return

    def copy(least: int, most: int, b: Build) -> list[SSAValue]:
        mapping: Mapping = {}
        size = b.ssa(most if least == most else b.maximum(least, b.minimum(most, left)))
        for op in ops:
            b.insert(op.clone(mapping))
        for old in filter(None, (ir.definer(mapping[value]) for value in tile_sizes)):
            replace(old, [size])
        return [mapping.get(value, value) for value in last.operands]

    def choose(limits: Sequence[int], b: Build) -> Sequence[SSAValue]:
        most, *smaller = limits
        if not smaller:
            return copy(1, most, b)
        larger = b.compare("sgt", b.ssa(left), b.constant(smaller[0]))
        return b.branch(larger, partial(copy, smaller[0] + 1, most), partial(choose, smaller)).results

    last.set_operands(choose([step, *sorted(set(sizes), reverse=True)], b))
    for op in reversed(ops):
        erase(op)


@dataclass(frozen=True)
class BranchOnSizePass(Pass):
    """As a schedule step on a loop over tiles: copy its body for tiles of at most each of these sizes."""

    name = "gemmc-branch-on-size"
    sizes: tuple[int, ...]

    def run(self, root: Operation) -> None:
        branch_on_size(root, self.sizes)
