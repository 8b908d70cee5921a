"""What most likely limits a loop nest on this CPU."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from gemmc.compiler.backends.c.values import chunks, registers
from gemmc.compiler.tools.nest import Level, Statement, dimensions
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.views import Loop
from gemmc.target import Target

_CHAINS = 8
"""How many independent sums hide the latency of a multiply-add: four cycles, on each of two ports."""
_TINY = 10_000
"""So few operations take about as long as a call."""
_WORTH_THREADS = 100_000_000


class Roofline(NamedTuple):
    operations: int
    bytes: int
    peak: float
    """Operations a second, on the threads that the nest uses."""
    bandwidth: float
    """Bytes a second, in reading as much as the function does."""
    seconds: float | None
    """Of one call; None if that would take long to measure."""

    @property
    def intensity(self) -> float:
        return self.operations / max(1, self.bytes)

    @property
    def ridge(self) -> float:
        return self.peak / self.bandwidth


class RegisterTile(NamedTuple):
    shape: Sequence[int]
    element: str
    registers: int
    is_kept: bool
    """Whether the innermost loop carries it."""

    def __str__(self) -> str:
        return f"{dimensions(self.shape)} of {self.element}"


class Bottleneck(NamedTuple):
    name: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


def byte_text(count: float) -> str:
    unit, size = next((unit, size) for unit, size in (("MiB", 1 << 20), ("KiB", 1 << 10), ("B", 0)) if count >= size)
    return f"{count / max(1, size):.1f}".removesuffix(".0") + f" {unit}"


def cache_for(count: int, target: Target) -> str:
    return "L1" if count <= target.l1_bytes else "L2" if count <= target.l2_bytes else "beyond L2"


def threads_in(levels: Sequence[Level], target: Target) -> int:
    return min(target.threads, next((level.trips or 1 for level in levels if level.op.name == "scf.forall"), 1))


def register_tile(levels: Sequence[Level], hot: Statement, target: Target) -> RegisterTile | None:
    """The vector that the innermost loop carries, or else the one that the hot op gives."""
    carried = Loop.of(levels[-1].op).carried if ir.is_a(levels[-1].op, Trait.COUNTED_LOOP) else ()
    kept = [value for value in carried if ir.is_vector(value)]
    if not (vectors := kept or [value for value in hot.op.results if ir.is_vector(value)]):
        return None
    tile = max(vectors, key=lambda value: prod(ir.shape(value)))
    held = registers(chunks(ir.shape(tile), target.lanes(max(4, ir.element_bytes(tile))), 1), target.pairs_rows)
    return RegisterTile(ir.shape(tile), str(ir.element(tile)), len(held), bool(kept))


def diagnose(nest: Level, roof: Roofline, target: Target) -> Bottleneck:
    """The first limit that applies, from the coarsest to the finest."""
    if roof.operations and roof.operations < _TINY:
        return Bottleneck("the call", f"{roof.operations} operations take about as long as calling the function")
    if not (found := nest.hottest()):
        return Bottleneck("memory", "the function only moves data")
    levels, hot = found
    if not (tile := register_tile(levels, hot, target)) or prod(tile.shape) == 1 == prod(hot.shape):
        return Bottleneck("scalar code", f"{hot.op.name} is not vectorized, so it takes one element at a time")
    if not tile.is_kept and (levels[-1].trips or 0) > 1 and any(box.written for box in levels[-1].revisited):
        remedy = "hoist it with transform.loop.hoist_loop_invariant_subsets"
        return Bottleneck("loads and stores", f"each step of `{levels[-1].header}` stores the tile again; {remedy}")
    if tile.is_kept and tile.registers > target.registers:
        return Bottleneck("spills", f"the tile needs {tile.registers} registers, and there are {target.registers}")
    if roof.operations and roof.intensity < roof.ridge:
        rates = f"{roof.intensity:.2g} operations for each byte, and this machine can do {roof.ridge:.2g}"
        return Bottleneck("bandwidth", f"the function does {rates}")
    for level in (level for level in levels if (level.trips or 0) > 1 and level.bytes > target.l2_bytes):
        again = sum(box.bytes for box in level.revisited)
        if again and 2 * level.points / (level.trips or 1) / again < roof.ridge:
            problem = f"each step of `{level.header}` reads {byte_text(again)} again, and L2 does not keep it"
            return Bottleneck("cache misses", f"{problem}; tile into blocks that fit")
    if tile.is_kept and tile.registers < _CHAINS:
        sums = f"{tile.registers} register(s) of sums keep the multipliers waiting; {_CHAINS} or more would not"
        return Bottleneck("latency", sums)
    if threads_in(levels, target) < target.threads and roof.operations > _WORTH_THREADS * target.threads:
        used = f"the nest uses {threads_in(levels, target)} of {target.threads}"
        return Bottleneck("threads", f"{used}; share an outer loop with tile_using_forall")
    reached = f"it reaches {roof.operations / roof.seconds / roof.peak:.0%} of" if roof.seconds else "expect near"
    return Bottleneck("arithmetic", f"the sums stay in registers and their operands in cache; {reached} the peak")
