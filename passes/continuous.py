"""Continuous tiling: tiles of a target size, then of each power of two below it, so that no tile is ragged.

matmul(A[0:25], B, C[0:25])    =>    for m in range(0, 18, 9): matmul(A[m : m + 9], B, C[m : m + 9])
                                     matmul(A[18:22], B, C[18:22])
                                     matmul(A[22:24], B, C[22:24])
                                     matmul(A[24:25], B, C[24:25])
"""

from __future__ import annotations

from itertools import pairwise

from xdsl.ir import Operation

from gemmc.dialects.ir import Mixed
from gemmc.dialects.structured import Structured
from gemmc.passes.analysis.index import Index
from gemmc.passes.build import Build
from gemmc.passes.cut import extent, require_loop, require_positive
from gemmc.passes.split import require_split, split
from gemmc.passes.tile import Tiled, tile_using_for


def continuous_tile_sizes(op: Operation, dimension: int, target: int) -> tuple[list[int], list[Mixed]]:
    """The tile sizes, and how many iterations each covers. A static loop lists only the sizes that it needs."""
    view = Structured.of(op)
    require_loop(view, dimension)
    require_positive(op, "target size", target)
    b, size = Build.before(op), extent(view, dimension)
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
    require_split(Structured.of(op), dimension)
    sizes, chunks = continuous_tile_sizes(op, dimension, target)
    parts = split(op, dimension, *chunks[:-1])
    return [tile_using_for(part, [*[0] * dimension, size]) for part, size in zip(parts, sizes, strict=False)]
