"""The kernel for sm_90a's tensor cores. Blocks stay resident and take one tile after another.

    producer, one thread                       consumers, a warpgroup for each 64 rows
    for each step of each tile:                for each tile:
        wait until its stage is empty              for each step:
        load A and B into it by TMA                    wait until its stage is full; wgmma; release the one before
                                                   finish the tile into shared memory, and store it by TMA

Steps are counted across tiles, so the producer runs ahead while a tile is finished. In a cluster, each block loads its
share of the factor that they have in common and multicasts it, and a stage is empty once all have released it. Two
teams of consumers take tiles in turn, so that one multiplies while the other finishes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import gcd, prod

from xdsl.dialects.builtin import IntegerAttr, MemRefType, UnitAttr, UnrankedMemRefType, i1, i16, i32, i64
from xdsl.ir import SSAValue

from gemmc.dialects import ir, nvgpu, nvvm
from gemmc.dialects.builder import Property
from gemmc.passes.analysis.effects import DIVISIONS
from gemmc.passes.analysis.index import Index, Number
from gemmc.passes.gpu.build import WARP, KernelBuild, int32
from gemmc.passes.gpu.chain import Point
from gemmc.passes.gpu.matrix import (
    MMA_BYTES,
    PANEL_BYTES,
    PATTERN_BYTES,
    ROW_BYTES,
    ROWS,
    UNIT,
    Matrix,
    aligned,
    factor_order,
)
from gemmc.passes.gpu.product import Product
from gemmc.passes.gpu.tiles import Tiles
from gemmc.passes.gpu_plan import Plan
from gemmc.target import SHARED_BYTES

_GROUP = 4 * WARP
_LONGEST = (1 << 31) - 1024
"""TMA's coordinates are signed 32-bit numbers, and a tile may start past the end."""
_TICKS = 10_000_000


def _output_panels(plan: Plan) -> int:
    """How many each consumer has. One that has a turn to wait for is in no hurry."""
    return 2 if plan.teams == 1 else 1


def most_stages(plan: Plan) -> int:
    """How many stages fit beside the output's panels and the barriers."""
    outputs = plan.tile[0] // ROWS * plan.teams * _output_panels(plan)
    return (SHARED_BYTES["sm_90a"] - outputs * PANEL_BYTES - PATTERN_BYTES) // (sum(plan.tile) * ROW_BYTES)


def wgmma_refusal(product: Product, plan: Plan) -> str | None:
    result, (rows, columns) = product.chain.result, plan.tile
    if ir.bits(product.factors[0].array) == 64:
        return "it cannot multiply f64; use mma"
    if len(product.batch) + bool(plan.spread) > 3 or str(ir.element(result)) not in ("f16", "bf16", "f32", "i8", "i32"):
        return "TMA stores a result of f16, bf16, f32, i8 or i32 with at most 5 dimensions"
    if any(op.name in DIVISIONS for view in product.chain.epilogue for op in view.body.ops):
        return "it finishes the totals past the output's edge too, where a division of integers could fail"
    if rows not in (64, 128) or columns not in (64, 128, 192, 256) or columns * ir.element_bytes(result) % ROW_BYTES:
        return "its tile must have 64 or 128 rows, and up to 256 columns that are a multiple of 64 and of 128 bytes"
    if plan.teams not in range(1, 1 + 2 * ROWS // rows):
        return "it can have one team, or two if its tile has 64 rows"
    if not 2 <= plan.stages <= most_stages(plan):
        return f"shared memory holds 2 to {most_stages(plan)} stages of this tile"
    return None if plan.cluster in ((1, 1), (2, 1), (1, 2)) else "its cluster must be 1,1 or 2,1 or 1,2"


class _Panels:
    """A matrix as TMA sees it, and its panels in shared memory."""

    def __init__(self, b: KernelBuild, matrix: Matrix, k: int) -> None:
        self.b, self.matrix = b, matrix
        # TMA is slow to fill in zeros. Rows that it leaves alone reach only totals that are never stored.
        rows = ir.shape(matrix.array)[-2] if matrix.loops[-1] == k else ROWS
        self.box = [*[1] * len(matrix.loops[2:]), rows if 0 < rows < ROWS else ROWS, matrix.width]
        tile = MemRefType(ir.element(matrix.array), self.box, memory_space=IntegerAttr(3, i64))
        unranked = b.cast(matrix.array, UnrankedMemRefType.from_type(ir.element(matrix.array)))
        type = nvgpu.tensor_map_type(tile, ROW_BYTES, ROW_BYTES)
        self.map = b.value("nvgpu.tma.create.descriptor", type, unranked, b.values(self.box))

    def declare(self, name: str, count: int) -> None:
        self.map.name_hint = f"{name}_map"
        shape = [count, *self.box[:-2], ROWS, self.matrix.width]
        self.shared = self.b.shared(f"{name}_panels", shape, self.matrix.array, PATTERN_BYTES)

    def panel(self, number: Index, row: int = 0, column: int = 0) -> SSAValue:
        """A panel from this element on."""
        offsets = [self.b.index(number), *[0] * len(self.box[2:]), row, column]
        sizes = [1, *self.box[:-2], self.box[-2] - row, self.matrix.width - column]
        return self.b.slice(self.shared, offsets, sizes, kept=range(1, len(sizes)))

    def coordinates(self, point: Point) -> list[SSAValue]:
        return self.b.values([point[loop] for loop in reversed(self.matrix.loops)])


def launch_wgmma(b: KernelBuild, product: Product, plan: Plan) -> None:
    chain = product.chain
    shape = [side * count for side, count in zip(plan.tile, plan.cluster, strict=True)]
    tiles = Tiles(b, product, shape, ROW_BYTES // ir.element_bytes(product.factors[0].array), plan.band)
    fits = b.all([b.less(size, _LONGEST) for size in tiles.sizes])
    b.op("cf.assert", fits, msg=f"on sm_90a each size of a product must be less than {_LONGEST}")
    with ExitStack() as stack:
        wanted = [aligned(b, f.array, f.loops, factor_order(f, product.k)) for f in product.factors]
        wanted.append(aligned(b, chain.result, chain.loops, (product.m, product.n), written=True))
        _Kernel(b, tiles, plan, [_Panels(b, stack.enter_context(matrix), product.k) for matrix in wanted]).launch()


class _Cursor:
    """A thread's place in the ring: a stage, the parity of the round, and the stage before."""

    def __init__(self, b: KernelBuild, stages: int, step: Index) -> None:
        self.b, self.stages, self.held = b, stages, b.registers("cursor", [3], i32)
        _, parity, stage = b.digits(step, 2, stages)
        for at, number in enumerate((stage, parity, stage)):
            b.store(b.convert(b.ssa(number), i32), self.held, at)

    def _read(self, at: int) -> SSAValue:
        return self.b.value("arith.index_castui", ir.INDEX, self.b.load(self.held, at))

    @property
    def previous(self) -> SSAValue:
        return self._read(2)

    def wait(self, barriers: SSAValue, lead: int) -> Index:
        """Wait for the stage, and return its number. With a lead of 1, the first round passes at once."""
        _wait(self.b, barriers, stage := self._read(0), self.b.equal(self._read(1), 1 - lead))
        return Index.leaf(stage)

    def advance(self) -> None:
        b = self.b
        stage, parity = b.load(self.held, 0), b.load(self.held, 1)
        wraps = b.compare("eq", stage, b.constant(self.stages - 1, i32))
        following = b.arith("arith.select", wraps, b.constant(0, i32), b.arith("arith.addi", stage, b.constant(1, i32)))
        for at, value in enumerate((following, b.arith("arith.xori", parity, b.convert(wraps, i32, False)), stage)):
            b.store(value, self.held, at)


def _wait(b: KernelBuild, barriers: SSAValue, number: Number, parity: SSAValue) -> None:
    b.op("nvgpu.mbarrier.try_wait.parity", barriers, parity, b.ssa(_TICKS), b.ssa(number))


class _Kernel:
    def __init__(self, b: KernelBuild, tiles: Tiles, plan: Plan, operands: Sequence[_Panels]) -> None:
        self.b, self.tiles, self.plan, self.product = b, tiles, plan, tiles.product
        *self.factors, self.output = operands
        self.counts = [side // ROWS for side in plan.tile]
        """The panels of each factor in a stage. Each of the first has a consumer in each team."""
        self.consumers, self.peers = self.counts[0] * plan.teams, prod(plan.cluster)
        self.depth, self.steps = self.factors[0].matrix.width, tiles.steps
        room = b.maximum(1, Index.leaf(b.value("gemmc.multiprocessors", ir.INDEX)) // self.peers)
        self.clusters = b.named("clusters", b.minimum(tiles.count, room))

    def launch(self) -> None:
        b, plan = self.b, self.plan
        with b.launch("product", self.clusters * self.peers, (1 + self.consumers) * _GROUP, self.peers) as ids:
            (self.cluster, self.rank), (_, self.thread) = b.digits(ids[0], self.peers), b.digits(ids[1], _GROUP)
            warp = b.uniform(b.digits(ids[1], WARP)[0])
            for name, factor, count in zip("ab", self.factors, self.counts, strict=True):
                factor.declare(name, plan.stages * count)
            self.output.declare("c", self.consumers * _output_panels(plan))
            with b.when(b.equal(ids[1], WARP)):
                for operand in (*self.factors, self.output):
                    b.op("nvgpu.tma.prefetch.descriptor", operand.map, ())
            self._make_barriers(b.equal(ids[1], 0))
            with b.either(b.less(warp, _GROUP // WARP)) as otherwise:
                self._trade_registers("decrease", 56)
                with b.when(b.equal(warp, 0)), b.when(b.value("nvvm.elect.sync", i1, ())):
                    self._produce()
                otherwise()
                self._trade_registers("increase", 224)
                self._consume(b.named("consumer", b.digits(warp, _GROUP // WARP)[0] - 1))
            if self.peers > 1:  # A block must outlive the arrivals of its peers.
                self._meet()

    def _make_barriers(self, is_first: SSAValue) -> None:
        b, plan = self.b, self.plan
        wanted = {"full": (plan.stages, 1), "empty": (plan.stages, self.counts[0] * self.peers)}
        wanted |= {"turn": (plan.teams, _GROUP)} if plan.teams > 1 else {}
        self.barriers = {
            name: b.value("nvgpu.mbarrier.create", nvgpu.barriers_type(count)) for name, (count, _) in wanted.items()
        }
        with b.when(is_first):
            for name, (count, arrivals) in wanted.items():
                self.barriers[name].name_hint = name
                with b.each("number", count) as number:
                    b.op("nvgpu.mbarrier.init", self.barriers[name], b.ssa(arrivals), b.ssa(number), ())
            b.op("nvvm.fence.proxy", **nvvm.ASYNC_SHARED)
            if self.peers > 1:
                b.op("nvvm.fence.mbarrier.init")
        self._meet()

    def _meet(self) -> None:
        for name in ("nvvm.cluster.arrive", "nvvm.cluster.wait") if self.peers > 1 else ("gpu.barrier",):
            self.b.op(name)

    def _trade_registers(self, action: str, count: int) -> None:
        """Three warpgroups start with 168 registers for each thread, which is little for a wide tile."""
        if self.consumers > 1 and self.plan.tile[1] > 128:
            self.b.op("nvvm.setmaxregister", regCount=int32(count), action=nvvm.Action(action))

    @contextmanager
    def _each_tile(self, first: Number = 0, every: int = 1) -> Iterator[tuple[Index, Point, _Cursor]]:
        """The turn and the origin of some of the block's tiles, and where their steps start in the ring."""
        b, plan = self.b, self.plan
        turns, _ = b.digits(self.tiles.count - self.cluster + self.clusters - 1, self.clusters)
        with b.each("turn", turns, first, every) as turn:
            origin = self.tiles.origin(self.cluster + turn * self.clusters)
            row, column = (self.rank * side * (n - 1) for side, n in zip(plan.tile, plan.cluster, strict=True))
            yield turn, self.tiles.shifted(origin, row, column), _Cursor(b, plan.stages, turn * self.steps)

    def _produce(self) -> None:
        b, product, k, full = self.b, self.product, self.product.k, self.barriers["full"]
        pairs = list(zip(self.factors, self.counts, strict=True))
        size = sum(count * panels.box[-2] * ROW_BYTES for panels, count in pairs)
        with self._each_tile() as (_, origin, cursor), b.each("step", self.steps) as step:
            stage = cursor.wait(self.barriers["empty"], lead=1)
            b.op("nvgpu.mbarrier.arrive.expect_tx", full, b.ssa(size), b.ssa(stage), ())
            for at, (panels, count) in enumerate(pairs):
                own, sharers = product.factors[at].own, self.plan.cluster[1 - at]
                mask = [b.constant((1 << sharers) - 1, i16)] if sharers > 1 else []
                with b.unrolled("share", -(-count // sharers)) as share:
                    panel = share * sharers + self.rank * (sharers - 1)
                    corner = {**origin, own: origin[own] + panel * ROWS, k: origin[k] + step * self.depth}
                    with b.when(*[b.less(panel, count)] * (count % sharers)):
                        target, place = panels.panel(stage * count + panel), panels.coordinates(corner)
                        b.op("nvgpu.tma.async.load", target, full, panels.map, place, b.ssa(stage), mask, ())
            cursor.advance()

    def _consume(self, consumer: Index) -> None:
        b, plan = self.b, self.plan
        team, part = (consumer, Index(0)) if plan.teams > 1 else (Index(0), consumer)
        totals = b.registers("totals", [plan.tile[1] // 2], self.product.chain.anchor.outputs[0])
        with self._each_tile(team, plan.teams) as (turn, origin, cursor):
            origin = self.tiles.shifted(origin, part * ROWS, Index(0))
            with self._each_pair(plan.tile[1]) as (number, row, column):
                for lane in range(2):
                    b.store(self.tiles.start(self.tiles.shifted(origin, row, column + lane)), totals, number + lane)
            with self._in_turn(team, turn), b.each("step", self.steps) as step:
                self._multiply(totals, cursor.wait(self.barriers["full"], lead=0), part)
                self._release(cursor, step, pending=1)
                cursor.advance()
            self._release(cursor, self.steps, pending=0)
            self._store(totals, origin, consumer)
        with b.when(b.equal(self.thread, 0)):
            b.op("nvvm.cp.async.bulk.wait_group", group=int32(0))

    @contextmanager
    def _in_turn(self, team: Index, turn: Index) -> Iterator[None]:
        """A parity tells only two rounds apart, so a team must not wait for a stage until the other has had its own."""
        b, turns = self.b, self.barriers.get("turn")
        if turns:
            _wait(b, turns, team, b.equal(b.digits(turn + 1, 2, 2)[1], 0))
        yield
        if turns:
            b.value("nvgpu.mbarrier.arrive", nvgpu.BARRIER_TOKEN, turns, b.ssa(-team + 1))

    @contextmanager
    def _each_pair(self, columns: int) -> Iterator[tuple[Index, Index, Index]]:
        """The number, row and column of the first of each two adjacent totals that a thread has in these columns."""
        warp, row, pair = self.b.digits(self.thread, 8, 4)
        with self.b.unrolled("eighth", columns // 8) as eighth, self.b.unrolled("half", 2) as half:
            yield eighth * 4 + half * 2, warp * 16 + half * 8 + row, eighth * 8 + pair * 2

    def _multiply(self, totals: SSAValue, stage: Index, part: Index) -> None:
        b, firsts = self.b, (stage * self.counts[0] + part, stage * self.counts[1])
        b.op("nvvm.wgmma.fence.aligned")
        for k in range(0, self.depth, self.depth * MMA_BYTES // ROW_BYTES):
            starts, layout = [], dict[str, Property](swizzle=ROW_BYTES)
            for name, panels, first in zip("ab", self.factors, firsts, strict=True):
                transposed = panels.matrix.loops[-1] != self.product.k
                starts.append(panels.panel(first, row=k) if transposed else panels.panel(first, column=k))
                layout[f"{name}_leading"] = PANEL_BYTES if transposed else UNIT
                layout[f"{name}_stride"] = PATTERN_BYTES
                layout[f"transpose_{name}"] = UnitAttr() if transposed else None
            b.op("gemmc.wgmma", totals, *starts, (), results=(), blocks=(), **layout)
        b.op("nvvm.wgmma.commit.group.sync.aligned")

    def _release(self, cursor: _Cursor, done: Number, pending: int) -> None:
        """Wait for the first `done` steps of a tile, and give the last one's stage back to each block's producer."""
        b = self.b
        b.op("nvvm.wgmma.wait.group.sync.aligned", group=pending)
        with b.when(b.less(0, done), b.less(self.thread, self.peers)):
            stage, empty = cursor.previous, self.barriers["empty"]
            if self.peers > 1:
                b.op("gemmc.mbarrier_arrive_remote", empty, stage, b.ssa(self.thread))
            else:
                b.value("nvgpu.mbarrier.arrive", nvgpu.BARRIER_TOKEN, empty, stage)

    def _store(self, totals: SSAValue, origin: Point, consumer: Index) -> None:
        """A panel at a time. Where the panels pair up, one is filled while TMA still reads the other."""
        b, tiles, output, width = self.b, self.tiles, self.output, self.output.matrix.width
        count = self.plan.tile[1] // width
        room = _output_panels(self.plan)
        buffers = gcd(count, room)
        is_leader, barrier = b.equal(self.thread, 0), b.convert(b.ssa(consumer + 1), i32)
        with b.unrolled("panel", count) as panel:
            corner, buffer = tiles.shifted(origin, Index(0), panel * width), consumer * room + panel % buffers
            with b.when(is_leader):
                b.op("nvvm.cp.async.bulk.wait_group", group=int32(buffers - 1), read=UnitAttr())
            b.op("nvvm.barrier", barrier, b.constant(_GROUP, i32), ())
            with self._each_pair(width) as (number, row, column):
                pair = [
                    self.product.chain.finish(
                        b,
                        tiles.clamped(tiles.shifted(corner, row, column + lane)),
                        b.load(totals, panel * (width // 2) + number + lane),
                    )
                    for lane in range(2)
                ]
                vector = b.value("vector.from_elements", ir.vector_type([2], output.shared), pair)
                place = b.values([buffer, *[0] * len(output.box[2:]), row, output.matrix.swizzled(b, row, column)])
                b.op("vector.store", vector, output.shared, place, alignment=2 * ir.element_bytes(vector))
            b.op("nvvm.fence.proxy", **nvvm.ASYNC_SHARED)
            b.op("nvvm.barrier", barrier, b.constant(_GROUP, i32), ())
            with b.when(is_leader):
                b.op("nvgpu.tma.async.store", output.panel(buffer), output.map, output.coordinates(corner), ())
                b.op("nvvm.cp.async.bulk.commit.group")
