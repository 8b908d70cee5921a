"""Fits a product to wgmma, by which the warpgroups of an sm_90a multiply straight from swizzled shared memory.

A wgmma computes 64 x N elements. Its 64 are a strip of the tile's columns and its N are the tile's rows, so a tile may
have any multiple of 16 rows.

matmul(a, b, T)    =>    forall warpgroups:
                             for each 32 bytes of k, and each of its strips: wgmma
                             wait
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import Property
from gemmc.passes.analysis.bounds import divides
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.lowering.gpu.build import WARPGROUP, KernelBuild
from gemmc.passes.lowering.gpu.fit_mma import require_tensor_cores
from gemmc.passes.lowering.gpu.kernel import require_threads
from gemmc.passes.lowering.gpu.register_tile import Operand, RegisterTile, require_fit, require_totals
from gemmc.passes.lowering.gpu.shared_tile import MMA_BYTES, PATTERN_BYTES, ROW_BYTES, UNIT, SharedTile
from gemmc.passes.lowering.gpu.tma_store import IN_PIECE, PIECE, STRIP, TmaStore, places_in_piece, require_tma_store

WAIT = "nvvm.wgmma.wait.group.sync.aligned"


def fit_wgmma(op: Operation, warpgroups: int, shape: Sequence[int], buffers: Sequence[int]) -> None:
    shape = _plan(op, warpgroups, shape, buffers)
    tile, count = RegisterTile(op, shape), shape[1] // STRIP // warpgroups
    b, store = tile.b, TmaStore(tile, warpgroups, *buffers) if buffers else None
    strips = [b.registers("totals", [shape[0] // 2], tile.matmul.view.outputs[0]) for _ in range(count)]

    @contextmanager
    def each_thread() -> Iterator[tuple[Index, Index, list[Index]]]:
        """Its warpgroup, its number there, and the first column of each of their strips."""
        with b.threads(warpgroups, "warpgroup") as group, b.threads(WARPGROUP) as thread:
            yield group, thread, [(group * count + strip) * STRIP for strip in range(count)]

    def each_total(thread: Index, left: Index) -> Iterator[tuple[Index, Index, Index]]:
        """Its number in a strip, its row and its column."""
        with b.unrolled("piece", shape[0] // PIECE) as piece:
            for at, (row, column) in enumerate(places_in_piece(b, thread)):
                yield piece * IN_PIECE + at, piece * PIECE + row, left + column

    with each_thread() as (_, thread, lefts):
        for totals, left in zip(strips, lefts, strict=True):
            for number, row, column in each_total(thread, left):
                b.store(tile.start(tile.point(row, column)), totals, number)
    tile.to_product()
    with each_thread() as (_, _, lefts):
        _multiply(b, tile.operands, shape, strips, lefts)
    tile.to_end()
    with each_thread() as (group, thread, lefts):
        for totals, left in zip(strips, lefts, strict=True):
            if store:
                store.strip(totals, left, group, thread)
            for number, row, column in () if store else each_total(thread, left):
                tile.store(row, column, [b.load(totals, number)], wide=False)
    tile.erase_ops()


def _plan(op: Operation, warpgroups: int, shape: Sequence[int], buffers: Sequence[int]) -> Sequence[int]:
    """The tile."""
    require_threads(op, warpgroups * WARPGROUP)
    matmul, _ = require_fit(op, (), (1, 1))
    require_tensor_cores(matmul)
    if matmul.element == "f64":
        raise ir.error(op, "wgmma cannot multiply f64; use gemmc-fit-mma")
    operands = [Operand(matmul, factor) for factor in matmul.factors]
    _, shape = require_fit(op, shape, (STRIP if operands[0].is_transposed else PIECE, STRIP * warpgroups))
    if shape[0] > 256:
        raise ir.error(op, f"wgmma takes a tile of up to 256 rows, not {shape[0]}")
    require_totals(op, shape[0] * shape[1] // (warpgroups * WARPGROUP))
    for operand, side in zip(operands, shape, strict=True):
        _swizzled(operand, side)
    if buffers:
        require_tma_store(matmul, shape, buffers)
    return shape


def _swizzled(operand: Operand, side: int) -> SharedTile:
    tile = operand.tile(side, MMA_BYTES // ir.element_bytes(operand.array))
    if tile and tile.is_swizzled and all(map(divides, (8, tile.width), tile.window.offsets)):
        return tile
    problem = f"wgmma reads each factor from a swizzled tile, which here must have room for {side} rows or columns"
    raise ir.error(operand.matmul.view.op, f"{problem}; apply gemmc-promote-tile with that tile and swizzle")


def _multiply(
    b: KernelBuild,
    operands: Sequence[Operand],
    shape: Sequence[int],
    strips: Sequence[SSAValue],
    lefts: Sequence[Index],
) -> None:
    """The instruction's A is the factor that has the tile's columns."""
    down, across = ((operand, _swizzled(operand, side)) for operand, side in zip(operands, shape, strict=True))
    matmul, layout = operands[0].matmul, dict[str, Property](swizzle=ROW_BYTES)
    for name, (operand, tile) in (("a", across), ("b", down)):
        layout[f"{name}_leading"] = tile.shape[0] * ROW_BYTES if operand.is_transposed else UNIT
        layout[f"{name}_stride"] = PATTERN_BYTES
        layout[f"transpose_{name}"] = UnitAttr() if operand.is_transposed else None

    def start(operand: Operand, tile: SharedTile, own: Index, k: int) -> SSAValue:
        return tile.box(b, k, own, 8) if operand.is_transposed else tile.box(b, own, k, 8)

    b.op("nvvm.wgmma.fence.aligned")
    for k in range(0, matmul.longest(matmul.k), MMA_BYTES // matmul.element_bytes[0]):
        for totals, left in zip(strips, lefts, strict=True):
            starts = start(*across, left, k), start(*down, Index(0), k)
            b.op("gemmc.wgmma", totals, *starts, (), results=(), blocks=(), **layout)
    b.op("nvvm.wgmma.commit.group.sync.aligned")
    b.op(WAIT, group=0)


@dataclass(frozen=True)
class FitWgmmaPass(Pass):
    """As a schedule step on a product of swizzled tiles: give it to so many warpgroups, on wgmma.

    With `buffers`, a count and a number of rows, TMA stores the result through those.
    """

    name = "gemmc-fit-wgmma"
    warpgroups: int = 1
    tile: tuple[int, ...] = ()
    buffers: tuple[int, ...] = ()

    def run(self, root: Operation) -> None:
        fit_wgmma(root, self.warpgroups, self.tile, self.buffers)
