"""The threads of a launch, and their teams: the block, its consumers, warpgroups, warps and single threads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

from xdsl.dialects.builtin import i32
from xdsl.ir import Operation

from gemmc.dialects import nvvm
from gemmc.dialects.core import ir
from gemmc.dialects.gpu import types as gpu
from gemmc.passes.analysis.effects import root
from gemmc.passes.analysis.index import Index
from gemmc.passes.lowering.gpu.build import WARP, WARPGROUP, KernelBuild
from gemmc.target import BLOCK_THREADS

FIRST_THREAD = "gemmc.first_thread"
"""On a launch: the teams that are smaller than its block count from this thread on."""


class Threads:
    """Of one launch. Their numbers are computed at its start."""

    def __init__(self, launch: Operation) -> None:
        view, body = gpu.Launch.of(launch), ir.body(launch)
        self.launch, self.b = launch, KernelBuild(body, body.first_op, launch.location)
        self.dims = [size for size in map(ir.constant_int, view.block) if size is not None]
        if len(self.dims) < 3:
            raise ir.error(launch, "the threads of a launch can be mapped only if their number is a constant")
        self.count, self.first = prod(self.dims), ir.integer(launch, FIRST_THREAD, 0)
        self.ids = [Index.leaf(id) if size > 1 else Index(0) for id, size in zip(view.ids[3:6], self.dims, strict=True)]
        self.thread = self.b.named("thread", self.ids[0] + (self.ids[1] + self.ids[2] * self.dims[1]) * self.dims[0])
        self.b.go_before(self.b.op("gpu.barrier"))  # It holds the place for more such numbers.

    def close(self) -> None:
        assert self.b.anchor is not None
        self.b.block.erase_op(self.b.anchor)

    @cached_property
    def warp(self) -> Index:
        return self.b.named("warp", self.b.uniform(self.b.digits(self.thread, WARP)[0]))

    @cached_property
    def needs_fence(self) -> bool:
        """Whether wgmma reads what threads have written, which it sees only after a fence."""
        loaded = {root(op.operands[0]) for op in ir.walk(self.launch, "nvgpu.tma.async.load")}
        return any(root(tile) not in loaded for op in ir.walk(self.launch, "gemmc.wgmma") for tile in op.operands[1:3])


def set_block(launch: Operation, dims: Sequence[int]) -> None:
    if len(dims) != 3 or min(dims) < 1 or prod(dims) > BLOCK_THREADS or dims[2] > 64:
        raise ir.error(
            launch, f"a block has three sizes, up to {BLOCK_THREADS} threads and 64 along z, not {list(dims)}"
        )
    for at, size in enumerate(KernelBuild.before(launch).values(dims), len(ir.segments(launch)[0]) + 3):
        launch.operands[at] = size


@dataclass(frozen=True)
class Team:
    threads: Threads
    size: int
    outer: Team | None = None
    """For a single thread, the team whose barrier it takes part in."""

    @property
    def is_block(self) -> bool:
        return self.size == self.threads.count

    def member(self, b: KernelBuild) -> Index:
        """The number of a thread in its team."""
        threads = self.threads
        if self.is_block or self.size == 1:
            return threads.thread if self.is_block else Index(0)
        if self.size == threads.count - threads.first and threads.first % self.size:
            return threads.thread - threads.first
        return b.digits(threads.thread - threads.first % self.size, self.size)[1]

    def number(self, b: KernelBuild) -> Index:
        """Among the teams of its size."""
        threads = self.threads
        if self.size >= threads.count - threads.first:
            return Index(0)
        if self.size % WARPGROUP:
            return b.digits(threads.thread - threads.first, self.size)[0]
        return b.digits(threads.warp - threads.first // WARP, self.size // WARP)[0]

    def part(self, b: KernelBuild, size: int) -> Index:
        """The number, in this team, of a thread's smaller team."""
        if size == 1 or self.size == size:
            return self.member(b) if size == 1 else Index(0)
        number = Team(self.threads, size).number(b)
        return (
            number if self.size >= self.threads.count - self.threads.first else b.digits(number, self.size // size)[1]
        )

    def barrier(self, b: KernelBuild) -> None:
        if self.outer:
            self.outer.barrier(b)
            return
        if self.threads.needs_fence:
            b.op("nvvm.fence.proxy", **nvvm.ASYNC_SHARED)
        if self.is_block:
            b.op("gpu.barrier")
        elif self.size == WARP:
            b.op("nvvm.bar.warp.sync", b.constant(-1, i32))
        else:  # Barrier 0 is the block's, and the next eight are the warpgroups'.
            name = self.number(b) + (1 if self.size == WARPGROUP else 9)
            b.op("nvvm.barrier", b.convert(b.ssa(name), i32), b.constant(self.size, i32), ())
