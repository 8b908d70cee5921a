"""Numbers a kernel's tiles down bands of rows, so that those in work at one time share much of A and B in L2.

0 1 2 3          0 2 4 6
4 5 6 7    =>    1 3 5 7
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.passes.analysis.index import Index, product_of
from gemmc.passes.base import Pass
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.grid import flattened, renumbered, require_grid, slowest_first
from gemmc.passes.lowering.gpu.place import enter_device


def order_tiles(op: Operation, band: int) -> Operation:
    """The rows and the columns are the last two axes of the grid. Returns the new scf.forall."""
    require_grid(op)
    if not 0 < band < 1 << 16:
        raise ir.error(op, f"a band has 1 to 65535 rows of tiles, not {band}")
    enter_device(forall := flattened(op))
    host = KernelBuild.before(forall)
    counts = [host.named("tiles", each.trips) for each in slowest_first(forall)]
    if len(counts) < 2:
        return forall
    *batch, rows, columns = counts

    def numbers(b: KernelBuild, number: Sequence[Index]) -> list[Index]:
        *entry, within = b.digits(number[0], *batch[1:], rows * columns) if batch else number
        stripe, rest = b.digits(within, columns * band)
        column, row = b.digits(rest, b.minimum(band, rows - stripe * band))
        return [*entry, stripe * band + row, column]

    return renumbered(forall, [product_of(counts)], numbers)


@dataclass(frozen=True)
class OrderTilesPass(Pass):
    """As a schedule step on a scf.forall over blocks: take its tiles down bands of so many rows."""

    name = "gemmc-order-tiles"
    band: int = 8

    def run(self, root: Operation) -> Sequence[Operation]:
        return [order_tiles(root, self.band)]
