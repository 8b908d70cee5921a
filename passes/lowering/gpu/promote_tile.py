"""Gives both factors of a product a tile in shared memory, in the layout that the units which multiply want.

                             a = alloc; a[:, k:] = 0; a[:m, :k] = A
matmul(A, B, C)      =>      b = alloc; b[k:, :] = 0; b[:k, :n] = B
                             matmul(a[:m, :k], b[:k, :n], C)

A factor that is read through a window, or decoded from several inputs, is computed into its tile.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineMap

from gemmc.dialects.core import ir, views
from gemmc.dialects.core.structured import projection
from gemmc.passes.analysis.bounds import at_most, equal
from gemmc.passes.analysis.index import Index
from gemmc.passes.analysis.loops import extent
from gemmc.passes.base import Pass
from gemmc.passes.graph.groups import output_loops
from gemmc.passes.lowering.gpu.build import KernelBuild
from gemmc.passes.lowering.gpu.chain import require_launchable
from gemmc.passes.lowering.gpu.kernel import require_kernel
from gemmc.passes.lowering.gpu.matmul import LONGEST_SIDE, Factor, Matmul, require_tile
from gemmc.passes.lowering.gpu.shared_tile import MMA_BYTES, ROW_BYTES, UNIT, ZEROS, round_up
from gemmc.passes.rewriting import Mapping, erase, ops_behind, recompute

FILLS_TILE, COPY = "gemmc.fills_tile", "gemmc.copy"
"""For a schedule to match, marks on each op that writes a tile, and on those among them that only copy a matrix."""


def tile_loops(factor: Factor, k: int, swizzle: bool) -> tuple[int, int]:
    """The loop across a tile's rows, and the one along them. The tensor cores transpose 16-bit elements only."""
    is_transposed = factor.runs_along_own and (not swizzle or ir.bits(factor.stored) == 16)
    return (k, factor.own) if is_transposed else (factor.own, k)


def promote_tile(op: Operation, tile: Sequence[int], swizzle: bool, padding: int) -> Operation:
    """Returns the product of the tiles."""
    matmul, room = _plan(op, tile, swizzle, padding)
    view, b, after = matmul.view, KernelBuild.before(op), KernelBuild.after(op)
    kept = sorted((*output_loops(view), matmul.k))
    parts, maps = [], []
    for name, factor in zip("ab", matmul.factors, strict=True):
        loops = tile_loops(factor, matmul.k, swizzle)
        sizes, shape, k = [b.index(extent(view, n)) for n in loops], [room[n] for n in loops], loops.index(matmul.k)
        buffer, matrix = _allocate(b, f"{name}_tile", factor.stored, shape, k, swizzle, padding)
        if not equal(sizes[k], shape[k]):
            corner, rest = list[ir.Mixed]([0, 0]), list[ir.Mixed](shape)
            corner[k], rest[k] = sizes[k], b.index(Index(shape[k]) - sizes[k])
            zero, tail = b.constant(0, factor.stored.type), b.slice(matrix, corner, rest)
            b.linalg("linalg.fill", [zero], [tail]).attributes[FILLS_TILE] = UnitAttr()
        parts.append(b.slice(matrix, [0, 0], sizes))
        maps.append(projection(len(kept), [*map(kept.index, loops)]))
        _compute(b, matmul, factor, loops, parts[-1])
        after.op("memref.dealloc", buffer)

    body = Block(arg_types=[ir.element(value) for value in (*parts, *view.outputs)])
    known: Mapping = dict(zip((*(each.stored for each in matmul.factors), view.body.args[-1]), body.args, strict=True))
    b.inside(body).op("linalg.yield", recompute(b.inside(body), view.yielded[0], known, op))
    maps.append(projection(len(kept), [*map(kept.index, output_loops(view))]))
    product = b.generic(parts, view.outputs, maps, body, [kept.index(matmul.k)])
    erase(op)
    return product


def _plan(op: Operation, tile: Sequence[int], swizzle: bool, padding: int) -> tuple[Matmul, dict[int, int]]:
    """The product, and the room for each of its loops."""
    require_kernel(op)
    matmul = require_tile(require_launchable(op))
    if not at_most(extent(matmul.view, matmul.k), LONGEST_SIDE):
        raise ir.error(op, f"the sum of {op.name} may have more than {LONGEST_SIDE} terms; tile it first")
    least = [matmul.longest(matmul.m), matmul.longest(matmul.n)]
    tile = tile or least
    if len(tile) != 2 or not all(low <= side <= LONGEST_SIDE for low, side in zip(least, tile, strict=True)):
        raise ir.error(op, f"the tile needs two sides, from {least} up to {LONGEST_SIDE}, not {list(tile)}")
    if padding not in range(0, 1 if swizzle else 257, UNIT):
        raise ir.error(op, f"rows are either swizzled, or padded by a multiple of {UNIT} bytes up to 256")
    depth = round_up(matmul.longest(matmul.k), MMA_BYTES // min(matmul.element_bytes))
    return matmul, {matmul.m: tile[0], matmul.n: tile[1], matmul.k: depth}


def _allocate(
    b: KernelBuild, name: str, like: SSAValue, shape: Sequence[int], k: int, swizzle: bool, padding: int
) -> tuple[SSAValue, SSAValue]:
    """The buffer, and its view as a matrix."""
    (rows, columns), size, zeros = shape, ir.element_bytes(like), {ZEROS: [k, shape[k]]}
    if not swizzle:
        buffer = b.shared(name, [rows, round_up(columns, UNIT // size) + padding // size], like, **zeros)
        return buffer, buffer
    rows, width = round_up(rows, 8), ROW_BYTES // size
    buffer = b.shared(name, [-(-columns // width), rows, width], like, **zeros)
    return buffer, b.value("gemmc.swizzled", views.memref_type([rows, round_up(columns, width)], buffer), buffer)


def _compute(b: KernelBuild, matmul: Matmul, factor: Factor, loops: Sequence[int], target: SSAValue) -> None:
    """An op that writes the factor. The loops that it lacks run once."""
    view = matmul.view
    behind = ops_behind([factor.stored], view.op)
    used = {factor.stored, *(value for op in behind for value in op.operands)}
    numbers = [number for number in range(len(view.inputs)) if view.body.args[number] in used]
    dims = [AffineDimExpr(loops.index(loop)) if loop in loops else AffineConstantExpr(0) for loop in view.loops]
    indices = ([expr.replace_dims_and_symbols(dims, ()) for expr in view.maps[number].results] for number in numbers)
    maps = [*(AffineMap(2, 0, tuple(each)) for each in indices), projection(2, (0, 1))]
    body = Block(arg_types=[*(view.body.args[number].type for number in numbers), factor.stored.type])
    inner = b.inside(body)
    known: Mapping = dict(zip((view.body.args[number] for number in numbers), body.args, strict=False))
    for index in (op for op in behind if op.name == "linalg.index"):
        loop = ir.integer(index, "dim")
        own = inner.value("linalg.index", ir.INDEX, dim=loops.index(loop)) if loop in loops else inner.constant(0)
        known[index.results[0]] = own
    inner.op("linalg.yield", recompute(inner, factor.stored, known, view.op))
    copy = b.generic([view.inputs[number] for number in numbers], [target], maps, body)
    copy.attributes[FILLS_TILE] = UnitAttr()
    if factor.is_plain:
        copy.attributes[COPY] = UnitAttr()


@dataclass(frozen=True)
class PromoteTilePass(Pass):
    """As a schedule step on a tile of a product in a kernel: put its factors in shared memory, swizzled or padded."""

    name = "gemmc-promote-tile"
    tile: tuple[int, ...] = ()
    swizzle: bool = False
    padding: int = 0

    def run(self, root: Operation) -> Sequence[Operation]:
        return [promote_tile(root, self.tile, self.swizzle, self.padding)]
