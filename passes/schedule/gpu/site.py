"""Where a chain stands, and what that lets its steps do."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import plain_dims
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.bounds import Range, at_most, divides, highest
from gemmc.passes.analysis.loops import extent
from gemmc.passes.lowering.gpu.barriers import is_shared_out
from gemmc.passes.lowering.gpu.build import WARP
from gemmc.passes.lowering.gpu.chain import Chain
from gemmc.passes.lowering.gpu.kernel import kernel_around, statements, team_of
from gemmc.passes.lowering.gpu.loops_to_grid import OPEN
from gemmc.passes.lowering.gpu.map_threads import needed_threads
from gemmc.passes.lowering.gpu.matmul import Factor, Matmul
from gemmc.passes.lowering.gpu.promote_tile import tile_loops
from gemmc.passes.lowering.gpu.shared_tile import UNIT
from gemmc.passes.lowering.gpu.tile_copy import is_read_only
from gemmc.passes.lowering.gpu.tma import MOST_DIMS
from gemmc.passes.lowering.gpu.window import Window, end_of_tiles


@dataclass(frozen=True)
class Site:
    chain: Chain

    @cached_property
    def kernel(self) -> Operation | None:
        """None on the host."""
        return kernel_around(self.chain.anchor.op)

    @property
    def team(self) -> int | None:
        return team_of(self.chain.anchor.op)

    @property
    def threads(self) -> int | None:
        """Its team, or else as many as the other loops of its kernel give the block anyway."""
        most = needed_threads(self.kernel) if self.kernel else 0
        return self.team or (most if most >= 2 * WARP else None)

    @cached_property
    def owns_kernel(self) -> bool:
        """Whether its kernel does nothing else, and is still a scf.forall."""
        if self.kernel is None:
            return True
        own = {view.op for view in self.chain.members}
        others = (
            op for op in ir.walk(self.kernel, "linalg") if op not in own and not own.intersection(ir.ancestors(op))
        )
        return (
            self.kernel.name == "scf.forall" and not any(others) and not any(map(is_shared_out, ir.walk(self.kernel)))
        )

    @property
    def takes_blocks(self) -> bool:
        """Whether its tiles can go to blocks of their own."""
        parent = self.chain.anchor.op.parent_op()
        is_alone = parent is not None and set(statements(parent)) <= set(self.chain.statements) if self.kernel else True
        return self.kernel is None or (parent is not None and ir.has(parent, OPEN) and is_alone and self.owns_kernel)

    def blocks(self, guess: int) -> int:
        """About how many the loops around it make."""
        loops = [op for op in ir.ancestors(self.chain.anchor.op) if gpu.mapped_unit(op) == "block"]
        return prod(highest(each.trips) or guess for loop in loops for each in Range.all(loop))

    def _window(self, factor: Factor, matmul: Matmul) -> tuple[Window, dict[int | None, int]]:
        """That of a plain factor, and the dimension of its whole for each loop."""
        window = Window.of(matmul.view.inputs[factor.number], self.kernel or matmul.view.op)
        return window, dict(zip(plain_dims(matmul.view.maps[factor.number]), window.dims, strict=True))

    def allows_async(self, matmul: Matmul, swizzle: bool) -> bool:
        """Whether there are plain factors, and the asynchronous units can copy all of them."""
        plain = [factor for factor in matmul.factors if factor.is_plain]
        for factor in plain if self.kernel else ():
            window, dims = self._window(factor, matmul)
            offset = window.offsets[dims[tile_loops(factor, matmul.k, swizzle)[1]]]
            is_aligned = divides(UNIT // ir.element_bytes(window.whole), offset)
            if not (self.kernel and is_aligned and is_read_only(window.whole, self.kernel)):
                return False
        return bool(plain)

    def allows_tma(self, matmul: Matmul, depth: int) -> bool:
        """For swizzled tiles that hold so much of k."""
        if self.team is not None or not self.allows_async(matmul, swizzle=True):
            return False
        length = extent(matmul.view, matmul.k)
        for factor in (factor for factor in matmul.factors if factor.is_plain):
            window, dims = self._window(factor, matmul)
            wanted = depth if at_most(length, depth) else 1 << 60
            is_even = self.kernel is None or divides(depth, length)
            is_cut_by_end = (
                is_even
                or end_of_tiles(window, dims[matmul.k], length, wanted, self.kernel or matmul.view.op) is not None
            )
            if ir.rank(window.whole) > MOST_DIMS or not is_cut_by_end:
                return False
        return True
