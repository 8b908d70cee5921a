"""The bounds of affine.for, and the tiling of its perfect nests.

for i in range(M):               for i0 in range(0, M, 4): for j0 in range(0, N, 4):
    for j in range(N):    =>         for i in range(i0, min(i0 + 4, M)): for j in range(j0, min(j0 + 4, N)):
        f(i, j)                          f(i, j)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap, AffineSymExpr

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import set_operands, to_attribute
from gemmc.passes.analysis.dependence import is_parallel, touched
from gemmc.passes.analysis.effects import may_alias
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.build import Bound, Build
from gemmc.passes.rewriting import move
from gemmc.passes.transforms.loops.licm import require_loop


def bounds(loop: Operation) -> tuple[Bound, Bound]:
    lowers, uppers, _ = ir.segments(loop)
    return (ir.affine_map(loop, "lowerBoundMap"), lowers), (ir.affine_map(loop, "upperBoundMap"), uppers)


def set_bounds(loop: Operation, lower: Bound, upper: Bound) -> None:
    set_operands(loop, lower[1], upper[1], ir.segments(loop)[2])
    loop.properties["lowerBoundMap"], loop.properties["upperBoundMap"] = to_attribute(lower[0]), to_attribute(upper[0])


def joined(first: Bound, second: Bound) -> Bound:
    """The results of both."""
    (left, ours), (right, theirs) = first, second
    dims, symbols = left.num_dims + right.num_dims, left.num_symbols + right.num_symbols
    moved = right.replace_dims_and_symbols(
        [AffineDimExpr(at) for at in range(left.num_dims, dims)],
        [AffineSymExpr(at) for at in range(left.num_symbols, symbols)],
        dims,
        symbols,
    )
    operands = (*ours[: left.num_dims], *theirs[: right.num_dims], *ours[left.num_dims :], *theirs[right.num_dims :])
    return AffineMap(dims, symbols, (*left.results, *moved.results)), operands


def shifted(variable: SSAValue, distance: int) -> Bound:
    return AffineMap(1, 0, (AffineDimExpr(0) + distance,)), [variable]


def static_trips(loop: Operation) -> int | None:
    map, operands = joined(*bounds(loop))
    if len(map.results) != 2:
        return None
    forms = [Index.of(operand) for operand in operands]
    lower, upper = (Index.affine(expr, forms[: map.num_dims], forms[map.num_dims :]) for expr in map.results)
    trips = (upper - lower).ceildiv(ir.integer(loop, "step")).static
    return None if trips is None else max(0, trips)


def perfect_nest(loop: Operation) -> list[Operation]:
    """The loops from this one on that carry nothing, and whose bounds do not vary in it."""
    nest: list[Operation] = []
    inner = [loop]
    while len(inner) == 1 and inner[0].name == "affine.for" and not inner[0].results:
        if any(ir.defined_in(operand, loop) for operand in inner[0].operands):
            break
        nest.append(inner[0])
        inner = ir.children(inner[0])[:-1]
    return nest


def tile_affine_loops(loop: Operation, sizes: Sequence[int]) -> list[Operation]:
    """Tile as many loops of a perfect nest as there are sizes. Returns the loops over the tiles."""
    require_loop(loop, "affine.for")
    nest = perfect_nest(loop)[: len(sizes)]
    if not 0 < len(nest) == len(sizes) or not all(0 < size < 1 << 31 for size in sizes):
        raise ir.error(loop, f"cannot tile by {list(sizes)}; give a positive size for up to {len(nest)} loop(s)")
    if not _may_reorder(nest):
        raise ir.error(loop, "tiling these loops could change the result, as their iterations depend on each other")
    b, tiles = Build.before(loop), []
    for each, size in zip(nest, sizes, strict=True):
        (lower, upper), trips, span = bounds(each), static_trips(each), size * ir.integer(each, "step")
        tile, b = b.affine_loop(lower, upper, span)
        start, end = shifted(ir.body(tile).args[0], 0), shifted(ir.body(tile).args[0], span)
        set_bounds(each, start, end if trips is not None and trips % size == 0 else joined(end, upper))
        tiles.append(tile)
    move(loop, b)
    return tiles


def _may_reorder(nest: Sequence[Operation]) -> bool:
    """Iterations that meet in an element keep their order if they differ in one loop alone."""
    ordered = [each for each in nest if not is_parallel(ir.body(each).args[0], ir.integer(each, "step"), nest[0])]
    return len(ordered) <= 1 or _only_accumulates(nest[0])


def _only_accumulates(scope: Operation) -> bool:
    """Whether all that it writes is `C[x] = C[x] + y`, with a sum, product, min or max, and nothing else reads C."""
    touches = touched(scope) or []
    stores = [(op, memref) for op, memref, writes in touches if writes]
    if len(stores) != 1 or stores[0][0].name != "affine.store":
        return False
    (store, memref), combiner = stores[0], ir.definer(stores[0][0].operands[0])
    loads = [op for op, other, writes in touches if not writes and may_alias(other, memref)]
    if len(loads) != 1 or loads[0].name != "affine.load" or not combiner or not ir.record(combiner).algebra:
        return False
    (load,) = loads
    same_element = load.operands[:] == store.operands[1:] and ir.affine_map(load) == ir.affine_map(store)
    is_chain = ir.users(load.results[0]) == [combiner] and combiner.results[0].has_one_use()
    promises = any(getattr(held, "data", None) for held in combiner.properties.values())
    return same_element and is_chain and load.parent is store.parent and not promises


@dataclass(frozen=True)
class AffineLoopTilePass(Pass):
    """Tile each perfect nest of affine loops, where that keeps the result. The cache is in KiB."""

    name = "gemmc-affine-loop-tile"
    tile_size: int = 0
    tile_sizes: tuple[int, ...] = ()
    cache_size: int = 512

    def run(self, root: Operation) -> None:
        usual = self.tile_size or 2 ** (max(1, isqrt(max(0, self.cache_size) * 1024 // 24)).bit_length() - 1)
        for loop in ir.walk(root, "affine.for"):
            nest = perfect_nest(loop)
            if nest and not any(outer.name == "affine.for" for outer in ir.ancestors(loop)) and _may_reorder(nest):
                given = () if self.tile_size else self.tile_sizes
                tile_affine_loops(loop, [*given, *[4 if given else usual] * len(nest)][: len(nest)])
