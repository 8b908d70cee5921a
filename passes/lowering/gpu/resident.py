"""Makes a kernel's blocks resident: each multiprocessor gets one, which takes tile after tile.

forall t in tiles: set up; work(t)    =>    forall b in blocks:
                                                set up
                                                for t in range(b, tiles, blocks): work(t)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.passes.analysis.index import Index, product_of
from gemmc.passes.base import Pass
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.grid import CLUSTER, flattened, renumbered, require_grid, slowest_first
from gemmc.passes.lowering.gpu.kernel import INDEPENDENT
from gemmc.passes.lowering.gpu.place import enter_device

TURNS = "gemmc.turns"
"""On the scf.for in which a resident block counts its tiles, from 0."""


def make_resident(op: Operation, per_multiprocessor: int) -> Operation:
    """Returns the new scf.forall."""
    if any(ir.has(loop, TURNS) for loop in ir.walk(require_grid(op), "scf.for")):
        raise ir.error(op, "the blocks of this kernel are resident already")
    if not 0 < per_multiprocessor <= 32:
        raise ir.error(op, f"a multiprocessor holds 1 to 32 blocks, not {per_multiprocessor}")
    enter_device(forall := flattened(op))
    host = KernelBuild.before(forall)
    counts = [host.named("tiles", each.trips) for each in slowest_first(forall)]
    total = host.named("count", product_of(counts))
    room = Index.leaf(host.value("gemmc.multiprocessors", ir.INDEX)) * per_multiprocessor
    blocks = host.named("blocks", host.minimum(total, host.maximum(1, room // ir.integer(forall, CLUSTER, 1))))

    def numbers(b: KernelBuild, block: Sequence[Index]) -> list[Index]:
        loop, _ = b.loop(0, b.digits(total - block[0] + blocks - 1, blocks)[0], 1)
        loop.op.attributes.update({TURNS: UnitAttr(), INDEPENDENT: UnitAttr()})
        loop.variables[0].name_hint = "turn"
        b.go_before(ir.terminator(loop.op))
        return b.digits(block[0] + blocks * loop.variables[0], *counts[1:])

    return renumbered(forall, [blocks], numbers)


@dataclass(frozen=True)
class ResidentPass(Pass):
    """As a schedule step on a scf.forall over blocks: launch so many for each multiprocessor, to take tiles in turn."""

    name = "gemmc-resident"
    blocks: int = 1

    def run(self, root: Operation) -> Sequence[Operation]:
        return [make_resident(root, self.blocks)]
