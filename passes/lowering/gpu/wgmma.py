"""The kernel for sm_90a's tensor cores. Blocks stay resident and take one tile after another.

    one thread of the first warpgroup          each other warpgroup, a consumer
    fills the ring of stages                   for each tile:
                                                   for each step: wgmma on its strips; release the stage before
                                                   finish and store its strips

Two teams of consumers take tiles in turn, so that one multiplies while the other finishes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from xdsl.dialects.builtin import UnitAttr, i1
from xdsl.ir import SSAValue

from gemmc.dialects import nvvm
from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import Property
from gemmc.dialects.nvgpu import types as nvgpu
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.lowering.gpu.build import WARP, KernelBuild, int32
from gemmc.passes.lowering.gpu.chain import Point
from gemmc.passes.lowering.gpu.matmul import Matmul
from gemmc.passes.lowering.gpu.matrix import (
    MMA_BYTES,
    PANEL_BYTES,
    PATTERN_BYTES,
    ROW_BYTES,
    UNIT,
    aligned,
    factor_order,
)
from gemmc.passes.lowering.gpu.plan import GpuPlan
from gemmc.passes.lowering.gpu.tiles import Tiles
from gemmc.passes.lowering.gpu.tma_ring import Cursor, TmaRing, wait
from gemmc.passes.lowering.gpu.tma_store import IN_PIECE, Output, places_in_piece
from gemmc.passes.lowering.gpu.warpgroups import PIECE, STRIP, WARPGROUP, Warpgroups

_LONGEST = (1 << 31) - 1024
"""TMA's coordinates are signed 32-bit numbers, and a tile may start past the end."""


def launch_wgmma(b: KernelBuild, matmul: Matmul, plan: GpuPlan) -> None:
    chain = matmul.chain
    shape = [side * count for side, count in zip(plan.tile, plan.cluster, strict=True)]
    tiles = Tiles(b, matmul, shape, ROW_BYTES // ir.element_bytes(matmul.factors[0].array), plan.band)
    fits = b.all([b.less(size, _LONGEST) for size in tiles.sizes])
    b.op("cf.assert", fits, msg=f"on sm_90a each size of a product must be less than {_LONGEST}")
    with ExitStack() as stack:
        wanted = (aligned(b, f.array, f.loops, factor_order(f, matmul.k)) for f in matmul.factors)
        factors = [stack.enter_context(matrix) for matrix in wanted]
        result = stack.enter_context(aligned(b, chain.result, chain.loops, (matmul.m, matmul.n), written=True))
        _Kernel(b, TmaRing(b, tiles, plan, factors), Output(b, tiles, Warpgroups(plan), result)).launch()


class _Kernel:
    def __init__(self, b: KernelBuild, ring: TmaRing, output: Output) -> None:
        self.b, self.ring, self.output = b, ring, output
        self.tiles, self.plan, self.warpgroups = ring.tiles, ring.plan, output.warpgroups

    def launch(self) -> None:
        b, ring, teams = self.b, self.ring, self.plan.teams
        threads = (1 + self.warpgroups.consumers) * WARPGROUP
        with b.launch("product", ring.clusters * ring.peers, threads, ring.peers) as (block, thread):
            self.thread, warp = b.digits(thread, WARPGROUP)[1], b.uniform(b.digits(thread, WARP)[0])
            with b.when(b.equal(warp, 1)), b.when(b.value("nvvm.elect.sync", i1, ())):
                for panels in (*(factor.panels for factor in ring.factors), self.output.panels):
                    b.op("nvgpu.tma.prefetch.descriptor", panels.map, ())
            self.output.open()
            turns = {"turn": (teams, WARPGROUP)} if teams > 1 else {}
            ring.open(block, b.equal(thread, 0), self.warpgroups.in_team, turns)
            if self.plan.prefetch:
                with b.when(b.equal(warp, 0)), b.when(b.value("nvvm.elect.sync", i1, ())):
                    ring.prefetch()
            b.op("gemmc.follow")
            with b.either(b.less(warp, WARPGROUP // WARP)) as otherwise:
                self._trade_registers("decrease")
                with b.when(b.equal(warp, 0)), b.when(b.value("nvvm.elect.sync", i1, ())):
                    ring.produce()
                otherwise()
                self._trade_registers("increase")
                self._consume(b.named("consumer", b.digits(warp, WARPGROUP // WARP)[0] - 1))
            ring.close()

    def _trade_registers(self, action: str) -> None:
        if registers := self.warpgroups.registers:
            count = min(registers) if action == "decrease" else max(registers)
            self.b.op("nvvm.setmaxregister", regCount=int32(count), action=nvvm.Action(action))

    def _consume(self, consumer: Index) -> None:
        b, plan, ring, tiles, count = self.b, self.plan, self.ring, self.tiles, self.warpgroups.strips
        team, member = (consumer, Index(0)) if plan.teams > 1 else (Index(0), consumer)
        lefts = [(member * count + strip) * STRIP for strip in range(count)]
        strips = [b.registers("totals", [plan.tile[0] // 2], tiles.matmul.chain.anchor.outputs[0]) for _ in lefts]
        with ring.each_tile(team, plan.teams) as (turn, origin, cursor):
            corners = [tiles.shifted(origin, Index(0), left) for left in lefts]
            for totals, corner in zip(strips, corners, strict=True):
                self._start(totals, corner)
            with self._in_turn(team, turn), b.each("step", tiles.steps) as step:
                self._multiply(strips, lefts, ring.acquire(cursor))
                self._release(cursor, step, pending=1)
                cursor.advance()
            self._release(cursor, tiles.steps, pending=0)
            tiles_before = b.digits(turn, plan.teams)[0]
            for strip, (totals, corner) in enumerate(zip(strips, corners, strict=True)):
                self.output.store(totals, corner, consumer, self.thread, tiles_before * count + strip)
        self.output.close(self.thread)

    def _start(self, totals: SSAValue, corner: Point) -> None:
        b, tiles = self.b, self.tiles
        with b.unrolled("piece", self.plan.tile[0] // PIECE) as piece:
            for at, (row, column) in enumerate(places_in_piece(b, self.thread)):
                b.store(tiles.start(tiles.shifted(corner, piece * PIECE + row, column)), totals, piece * IN_PIECE + at)

    @contextmanager
    def _in_turn(self, team: Index, turn: Index) -> Iterator[None]:
        """A parity tells only two rounds apart, so a team must not wait for a stage until the other has had its own."""
        b, turns = self.b, self.ring.barriers.get("turn")
        if turns:
            wait(b, turns, team, b.equal(b.digits(turn + 1, 2, 2)[1], 0))
        yield
        if turns:
            b.value("nvgpu.mbarrier.arrive", nvgpu.BARRIER_TOKEN, turns, b.ssa(-team + 1))

    def _multiply(self, strips: Sequence[SSAValue], lefts: Sequence[Index], stage: Index) -> None:
        """The instruction's A is the factor that has the tile's columns."""
        b, depth, (down, across) = self.b, self.ring.depth, self.ring.factors
        layout = dict[str, Property](swizzle=ROW_BYTES)
        for name, factor in (("a", across), ("b", down)):
            layout[f"{name}_leading"] = PANEL_BYTES if factor.transposed else UNIT
            layout[f"{name}_stride"] = PATTERN_BYTES
            layout[f"transpose_{name}"] = UnitAttr() if factor.transposed else None
        b.op("nvvm.wgmma.fence.aligned")
        for k in range(0, depth, depth * MMA_BYTES // ROW_BYTES):
            for totals, left in zip(strips, lefts, strict=True):
                starts = across.start(stage, left, k), down.start(stage, Index(0), k)
                b.op("gemmc.wgmma", totals, *starts, (), results=(), blocks=(), **layout)
        b.op("nvvm.wgmma.commit.group.sync.aligned")

    def _release(self, cursor: Cursor, done: Number, pending: int) -> None:
        """Wait for the first `done` steps of a tile, and give the last one's stage back."""
        self.b.op("nvvm.wgmma.wait.group.sync.aligned", group=pending)
        with self.b.when(self.b.less(0, done)):
            self.ring.release(cursor, self.thread)
