"""Picks a plan from the shapes and the target, by estimating cycles."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod

from xdsl.ir import Operation

from gemmc.dialects import ir
from gemmc.dialects.structured import Structured
from gemmc.passes.analysis.bounds import highest
from gemmc.passes.cut import extent
from gemmc.passes.scheduler.groups import Group
from gemmc.passes.scheduler.plan import Plan
from gemmc.passes.vectorize import is_contraction
from gemmc.target import Target

ASSUMED_SIZE = 2048
"""What a loop without a static bound is taken to be."""
_THREAD_CYCLES = 20_000
"""Less work than this is not worth a thread."""


def choose_plan(group: Group, target: Target) -> Plan:
    return _Problem(group, target).plan()


def cache_tiles(op: Operation, target: Target) -> list[int]:
    """Tile sizes for a contraction, so that one tile of each operand fits in half of L2."""
    view, side = Structured.of(op), 16
    while 3 * (2 * side) ** 2 * ir.element_bytes(view.outputs[0]) <= target.l2_bytes // 2:
        side *= 2
    batch = view.maps[0].used_dims() & view.maps[1].used_dims() & view.maps[2].used_dims()
    return [1 if loop in batch else side for loop in view.loops]


def _ceil(size: int, step: int) -> int:
    return -(-size // step)


def _even(size: int, most: int, unit: int = 1) -> int:
    """The size of the fewest equal parts, in whole units, that are at most `most`."""
    units = _ceil(size, unit)
    return _ceil(units, _ceil(units, max(1, most // unit))) * unit


def _parts(size: int, step: int) -> list[tuple[int, int]]:
    """The sizes of the tiles, each with its count."""
    return [(part, count) for part, count in ((step, size // step), (size % step, 1)) if part and count]


@dataclass(frozen=True)
class _Problem:
    """Any structured op seen as a matmul: `n` is the loop along the output's rows, `m` one across them."""

    group: Group
    target: Target

    @property
    def view(self) -> Structured:
        return self.group.anchor

    @cached_property
    def sizes(self) -> list[int]:
        return [highest(extent(self.view, loop)) or ASSUMED_SIZE for loop in self.view.loops]

    @cached_property
    def bytes(self) -> int:
        members = (*self.group.prologue, self.view, *self.group.epilogue)
        return max(4, *(ir.element_bytes(value) for view in members for value in view.operands))

    @cached_property
    def n(self) -> int | None:
        return self.group.output_loops[-1] if self.group.output_loops else None

    @cached_property
    def streamed(self) -> int | None:
        """The input that is loaded in vectors and used for each row: a matmul's B."""
        holders = [number for number, map in enumerate(self.view.maps[:2]) if self.n in map.used_dims()]
        return holders[0] if is_contraction(self.view) and len(holders) == 1 else None

    @cached_property
    def m(self) -> int | None:
        shared = self.view.maps[self.streamed].used_dims() if self.streamed is not None else ()
        rows = [loop for loop in self.group.output_loops[:-1] if loop not in shared]
        return rows[-1] if rows and self.view.reductions else None

    @cached_property
    def k(self) -> int | None:
        return max(self.view.reductions, key=self.sizes.__getitem__, default=None)

    def size(self, loop: int | None) -> int:
        return 1 if loop is None else self.sizes[loop]

    def is_static(self, loop: int | None) -> bool:
        return loop is None or highest(extent(self.view, loop)) is not None

    def plan(self) -> Plan:
        view, (m, n, k) = self.view, (self.m, self.n, self.k)
        rows, columns = self._register_tile()
        depth = prod(self.sizes[loop] for loop in view.reductions)
        reused = self.streamed is not None and self.size(m) > 4 * rows
        packs = reused and depth * self.size(n) * self.bytes > self.target.l1_bytes
        room = self.target.l2_bytes // 2 // self.bytes
        block_depth = _even(self.size(k), max(1, 512 * self.size(k) // depth), 4) if packs else self.size(k)
        widest = room // (block_depth * depth // self.size(k)) if packs else self.size(n)
        blocks, threaded = self._blocks(rows, columns, widest, packs)
        if k is not None and (block_depth < self.size(k) or (packs and not self.is_static(k))):
            blocks[k] = block_depth
        tile = {m: rows, n: columns}
        return Plan(
            blocks=tuple(blocks.get(loop, 0) for loop in view.loops),
            tile=tuple(tile.get(loop, 1) for loop in view.loops),
            order=tuple(sorted(self.group.output_loops, key=lambda loop: (loop == n, loop == m))),
            threaded=threaded,
            packed=(self.streamed,) if packs and self.streamed is not None else (),
            unroll=2 if packs else 1,
            peeled=tuple(loop for loop in (m, n) if loop is not None and self.is_static(loop)),
        )

    def _register_tile(self) -> tuple[int, int]:
        lanes, rows, columns = self.target.lanes(self.bytes), self.size(self.m), self.size(self.n)
        if not self.view.reductions:
            return 1, min(columns, 2 * lanes)

        def cycles(tile: tuple[int, int]) -> float:
            return sum(
                count * times * (max(r * v / 2, (r + v) / 2, 4) + (r + 2 * v) / 20)
                for r, count in _parts(rows, tile[0])
                for v, times in _parts(_ceil(columns, lanes), tile[1])
            )

        tiles = [
            (r, v)
            for v in range(1, 9)
            for r in range(1, min(rows, 8) + 1)
            if r * v + (v + 1 if r > 1 else 2) <= self.target.registers
        ]
        best, vectors = min(tiles, key=cycles)
        return best, min(columns, vectors * lanes)

    def _blocks(self, rows: int, columns: int, widest: int, packs: bool) -> tuple[dict[int, int], bool]:
        """The blocks of the parallel loops, and whether threads share them."""
        m, n, work = self.m, self.n, prod(self.sizes) / (2 * self.target.lanes(self.bytes))
        threads = max(1, min(self.target.threads, int(work // _THREAD_CYCLES)))
        batch = [loop for loop in self.view.parallels if loop not in (m, n)]
        blocks = dict.fromkeys(batch, 1) if packs else {}
        if threads > 1 and batch and not packs and self.sizes[batch[0]] >= 4 * threads:
            return {batch[0]: _ceil(self.sizes[batch[0]], 4 * threads)}, True
        entries = prod(self.sizes[loop] for loop in blocks)
        height, width = self.size(m), self.size(n)

        def cycles(block: tuple[int, int]) -> float:
            """For each step of k: multiplying, packing B and fetching A, on the thread that finishes last."""
            costs = [
                r * c + (48 * c + 8 * r if packs else 0) + 1
                for r, count in _parts(height, block[0])
                for c, times in _parts(width, block[1])
                for _ in range(min(count * times, 4096))
            ]
            loads = [0.0] * threads
            for cost in costs * min(entries, 4 * threads):
                loads[loads.index(min(loads))] += cost
            return max(loads)

        tallest = 4096 if self.group.epilogue or not self.is_static(m) else height
        heights = {
            _even(height, min(tallest, _ceil(height, parts) + rows - 1), rows) for parts in range(1, threads + 1)
        }
        widths = {_even(width, min(widest, width + columns) // parts, columns) for parts in range(1, 5)}
        best = min(((r, c) for r in sorted(heights)[::-1] for c in sorted(widths)[::-1]), key=cycles)
        for loop, size in zip((m, n), best, strict=True):
            if loop is not None and (size < self.size(loop) or not self.is_static(loop)):
                blocks[loop] = size
        return blocks, threads > 1 and bool(blocks)
