"""Fits a product to mma.sync, a warp's way to the tensor cores. Each warp has a part of the tile.

matmul(a, b, T)    =>    forall threads:
                             for each instruction's worth of k: load fragments; totals = mma.sync(a, b, totals)
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import product
from math import prod

from xdsl.ir import Operation, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import array_of
from gemmc.dialects.nvgpu.rules import MMA_SHAPES
from gemmc.passes.analysis.index import Index
from gemmc.passes.base import Pass
from gemmc.passes.lowering.gpu.build import WARP, KernelBuild, int32
from gemmc.passes.lowering.gpu.chain import require_launchable
from gemmc.passes.lowering.gpu.kernel import for_team, is_on_threads, kernel_around, require_threads, team_of
from gemmc.passes.lowering.gpu.matmul import Matmul, require_tile
from gemmc.passes.lowering.gpu.place import into_kernel
from gemmc.passes.lowering.gpu.register_tile import Operand, RegisterTile, require_fit, require_totals
from gemmc.passes.transform_dialect.state import STEPS, State


def require_tensor_cores(matmul: Matmul) -> None:
    if not matmul.fits_tensor_cores:
        problem = "the tensor cores sum products of f16 or bf16 in f32, of signed i8 in i32, and of f64"
        raise ir.error(matmul.view.op, f"{problem}; use gemmc-fit-fma")


@dataclass(frozen=True)
class _Fragments:
    """How a warp reads one factor: in matrices of eight rows, of which each thread holds a register."""

    operand: Operand
    side: int
    """Of the whole tile."""
    eighths: int
    """How many matrices an instruction takes along the factor's own loop."""
    depth: int

    def read(self, b: KernelBuild, thread: Index, first: Index, k: Index) -> SSAValue:
        operand, bits = self.operand, ir.bits(self.operand.array)
        held, tile = max(1, 32 // bits), operand.tile(self.side, self.depth)
        halves = self.depth // (4 * held)
        type = ir.vector_type([halves * self.eighths, held], operand.array)
        if tile and (bits == 16 or (bits == 8 and not operand.is_transposed)):
            _, half, eighth, line = b.digits(thread, halves, self.eighths, 8)
            own, k = first + eighth * 8, k + half * tile.unit
            place = operand.place(b, tile, *((own, k + line) if operand.is_transposed else (own + line, k)))
            count = int32(halves * self.eighths)
            return b.value("nvgpu.ldmatrix", type, tile.storage, place, transpose=operand.is_transposed, numTiles=count)
        _, line, quarter = b.digits(thread, 8, 4)
        elements = []
        for deeper, lower, lane in product(range(halves), range(self.eighths), range(held)):
            at = first + line + 8 * lower, k + (quarter + 4 * deeper) * held + lane
            elements.append(b.load(tile.storage, *operand.place(b, tile, *at)) if tile else operand.element(b, *at))
        return b.value("vector.from_elements", type, elements)


def _plan(
    op: Operation, warps: Sequence[int], shape: Sequence[int], instruction: Sequence[int]
) -> tuple[Sequence[int], Sequence[int]]:
    """The tile, and the instruction's shape."""
    matmul = require_tile(require_launchable(op))
    require_tensor_cores(matmul)
    choices = MMA_SHAPES[matmul.element]
    if tuple(instruction := instruction or choices[0]) not in choices:
        raise ir.error(op, f"mma.sync on {matmul.element} has the shapes {[*map(list, choices)]}")
    _, shape = require_fit(op, shape, [count * side for count, side in zip(warps, instruction[:2], strict=False)])
    require_totals(op, prod(shape) // (prod(warps) * WARP))
    return shape, instruction


def fit_mma(op: Operation, warps: Sequence[int], shape: Sequence[int] = (), instruction: Sequence[int] = ()) -> None:
    shape, instruction = _plan(op, warps, shape, instruction)
    tile, threads, (tall, _, depth) = RegisterTile(op, shape), prod(warps) * WARP, instruction
    b, (height, width) = tile.b, (side // count for side, count in zip(shape, warps, strict=True))
    totals = b.registers("totals", [height // tall, width // 8, tall // 8, 2], tile.matmul.view.outputs[0])

    @contextmanager
    def each_pair(thread: Index) -> Iterator[tuple[list[Index], Index, Index]]:
        """The indices of two neighbours among a thread's totals, and their row and first column in the tile."""
        down, across, line, pair = b.digits(thread, warps[1], 8, 4)
        with ExitStack() as loops:
            sizes = zip(("row", "column", "half"), ir.shape(totals), strict=False)
            row, column, half = at = [loops.enter_context(b.unrolled(*loop)) for loop in sizes]
            yield at, down * height + row * tall + half * 8 + line, across * width + column * 8 + pair * 2

    with b.threads(threads) as thread, each_pair(thread) as (at, row, column), b.unrolled("lane", 2) as lane:
        b.store(tile.start(tile.point(row, column + lane)), totals, *at, lane)

    tile.to_product()
    left, right = (_Fragments(*each, depth) for each in zip(tile.operands, shape, (tall // 8, 1), strict=True))
    with b.threads(threads) as thread, tile.each_part(depth) as part:
        down, across, _ = b.digits(thread, warps[1], WARP)
        rights = [right.read(b, thread, across * width + first, part * depth) for first in range(0, width, 8)]
        with b.unrolled("row", height // tall) as row:
            fragment = left.read(b, thread, down * height + row * tall, part * depth)
            for number, other in enumerate(rights):
                total = b.read(totals, [row, number, 0, 0], [tall // 8, 2])
                total = b.value("nvgpu.mma.sync", total.type, fragment, other, total, mmaShape=array_of(instruction))
                b.write(total, totals, [row, number, 0, 0])

    tile.to_end()
    with b.threads(threads) as thread:

        def store_all(wide: bool) -> None:
            with each_pair(thread) as (at, row, column):
                tile.store(row, column, [b.load(totals, *at, lane) for lane in range(2)], wide)

        tile.store_either_way(store_all)
    tile.erase_ops()


@dataclass(frozen=True)
class FitMmaPass(Pass):
    """As a schedule step on a tile of a product in a kernel: give it to so many warps down and across, on mma.sync."""

    name = "gemmc-fit-mma"
    warps: tuple[int, ...]
    tile: tuple[int, ...] = ()
    shape: tuple[int, ...] = ()

    def run(self, root: Operation) -> None:
        if len(self.warps) != 2:
            raise ir.error(root, "this step needs a number of warps down the tile, and one across it")
        require_threads(root, prod(self.warps) * WARP)
        fit_mma(root, self.warps, self.tile, self.shape)


@STEPS.on("nvgpu.rewrite_matmul_as_mma_sync", consumes=True)
def _rewrite_matmul_step(state: State, step: Operation) -> None:
    """One warp takes the op. In a launch that is written for threads, each warp does."""
    for op in state.targets(step):
        require_tensor_cores(require_tile(require_launchable(op)))
        if kernel_around(op) is None:
            into_kernel([op])
        if team_of(op) == 1 and not any(map(is_on_threads, ir.ancestors(op))):
            for_team([op], WARP)
        require_threads(op, WARP)
        fit_mma(op, (1, 1))
