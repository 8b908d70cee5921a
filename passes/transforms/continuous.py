"""Continuous tiling: tiles of a target size, then of each power of two below it, so that no tile is ragged.

matmul(A[0:25], B, C[0:25])    =>    for m in range(0, 18, 9): matmul(A[m : m + 9], B, C[m : m + 9])
                                     matmul(A[18:22], B, C[18:22])
                                     matmul(A[22:24], B, C[22:24])
                                     matmul(A[24:25], B, C[24:25])
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

from xdsl.ir import Operation

from gemmc.dialects.core import ir
from gemmc.dialects.core.ir import Mixed
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.build import Build
from gemmc.passes.transform_dialect.arguments import size_items
from gemmc.passes.transform_dialect.state import STEPS, Results, State
from gemmc.passes.transforms.cut import require_loop, require_positive
from gemmc.passes.transforms.domain import domain_of
from gemmc.passes.transforms.split import require_split, split
from gemmc.passes.transforms.tile import Tiled, contractions, tile_using_for


def continuous_tile_sizes(op: Operation, dimension: int, target: int) -> tuple[list[int], list[Mixed]]:
    """The tile sizes, and how many iterations each covers. A static loop lists only the sizes that it needs."""
    view = domain_of(op)
    require_loop(view, dimension)
    require_positive(op, "target size", target)
    b, size = Build.before(op), view.extent(dimension)
    powers = [1 << bit for bit in reversed(range((target - 1).bit_length()))]
    rest = size % target
    covered = [Index(0), *(rest // power * power for power in powers)]
    chunks = dict(
        zip((target, *powers), (size - rest, *(end - start for start, end in pairwise(covered))), strict=True)
    )
    if size.static is not None:
        chunks = {tile: chunk for tile, chunk in chunks.items() if chunk.static} or {target: size}
    return list(chunks), [b.index(chunk) for chunk in chunks.values()]


def continuous_tile(op: Operation, dimension: int, target: int) -> list[Tiled]:
    """Split one loop into its chunks and tile each, largest tiles first."""
    require_split(domain_of(op), dimension)
    sizes, chunks = continuous_tile_sizes(op, dimension, target)
    parts = split(op, dimension, *chunks[:-1])
    return [tile_using_for(part, [*[0] * dimension, size]) for part, size in zip(parts, sizes, strict=False)]


@dataclass(frozen=True)
class ContinuousTilePass(Pass):
    """Tile one loop of each contraction by the target size, and what is left of it by smaller powers of two."""

    name = "gemmc-continuous-tile"
    dimension: int
    target_size: int

    def run(self, root: Operation) -> None:
        for op in contractions(root):
            continuous_tile(op, self.dimension, self.target_size)


@STEPS.on("structured.continuous_tile_sizes")
def _continuous_tile_sizes_step(state: State, step: Operation) -> Results:
    op = state.one(step.operands[0], "the target")
    lists = continuous_tile_sizes(op, ir.integer(step, "dimension"), ir.integer(step, "target_size"))
    return [size_items(step, op, sizes) for sizes in lists]
