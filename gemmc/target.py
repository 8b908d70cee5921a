"""What the schedulers and the emitters know about each CPU and each GPU."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from gemmc import host
from gemmc.errors import Error
from gemmc.instructions import (
    AVX2_VNNI,
    AVX2_WORDS,
    AVX512_BF16,
    AVX512_VNNI,
    AVX512_WORDS,
    NEON_DOT,
    NEON_I8MM,
    Instruction,
)

KIB = 1024
MAX_THREADS = 256
BLOCK_THREADS = 1024
"""The most that a block may have on any GPU."""


class CpuCosts(NamedTuple):
    """The fitted constants of the CPU's scheduler. The defaults are those of one AMD Zen 5.

    They were set by timing kernels there, and not read from a manual. To fit one anew, vary it and run the family of
    `benchmarks/cpu.py` that its description ends with.
    """

    fma_latency: float = 4.75
    """A multiply-add's 4 cycles, and some slack, without which every stall counts. (small)"""
    unaligned_load: float = 1.5
    """What a load that may straddle two cache lines costs, in aligned ones. (skinny)"""
    indexed_fma: float = 0.5
    """The cycles of a multiply-add that loads its own element, from one of several rows of unknown pitch. (skinny)"""
    issue_width: float = 40
    """How many loads add a cycle to a step of the reduction that the multiply-adds bound. It breaks ties. (large)"""
    l2_rate: float = 24
    """The bytes that a core reads from its L2 in a cycle. (skinny)"""
    l3_bytes: int = 16 << 20
    """About what the last cache holds for one product. (skinny)"""
    copy_cycles: float = 4
    """To pack one vector of B whose elements are adjacent. (layer)"""
    transpose_cycles: float = 10
    """To pack one whose elements are not. (layer)"""
    thread_cycles: int = 6_000
    """Less work than this is not worth a thread. (small, on several threads)"""
    packed_depth_bytes: int = 4096
    """The length of a packed block along k. (large)"""
    block_rows: int = 1024
    """The rows of a cache block, if their number is not known. (large)"""
    few_rows: int = 24
    """Up to so many rows of the output never repay packing B. (skinny)"""
    patience: int = 6
    """Unless its rows lie far apart, B is read in place for up to so many times `few_rows`. (large, batched)"""
    resident_share: float = 1
    """How much of L1 a B may take and still be read in place by any number of rows. (batched)"""
    walks_in_l1: bool = False
    """Whether a long sum of narrow operands is cut into blocks that fit L1. Otherwise they fit L2. (skinny)"""
    spare_slots: bool = True
    """Whether a full tile's loop has room for prefetching an A that may not need it. (large, with dynamic sizes)"""
    stored_depth: int = 24
    """Wide rows of sums with up to so many terms take longer to store than to compute. (skinny)"""
    few_columns: int = 4
    """Up to so many columns are best computed as dot products. (skinny)"""
    tall_caches: int = 8
    """A product is tall if A would fill L2 so many times, and if its rows are short. (skinny)"""
    tall_vectors: int = 8
    """A short row of the output has at most so many vectors. (skinny)"""
    streamed_rows: int = 96
    """How many rows of a large B that is not packed are walked side by side, with prefetching. (skinny)"""
    followed_rows: int = 8
    """How many the hardware follows without. (skinny)"""
    near_rows: int = 0
    """How far down a B that is read in place is fetched into L1, for CPUs whose unaligned loads stall.

    Those also fetch the next tile of an output whose sums are short. (skinny)
    """
    near_steps: int = 0
    """How many steps ahead a packed B is fetched into L1, for CPUs that are slow to do so. (large)"""
    packing_lookahead: int = 32
    """How many rows ahead packing prefetches. (large, with dynamic sizes)"""
    long_sum: int = 512
    """Storing and loading a sum of so many terms once more costs too little to measure. (the programs)"""
    short_row_step: float = 0.75
    short_row_store: float = 2
    """The cycles of a step of a tiny matrix's row that has a register to itself, and of storing it. (batched)"""
    shuffle_cycles: tuple[tuple[float, float], ...] = ((1, 3), (1, 1))
    """To pick any lanes out of one register and out of two: on other CPUs, and with AVX-512. (batched)"""
    unrolled_fmas: int = 200
    """A reduction of up to so many multiply-adds is unrolled whole. (small, batched)"""


ZEN_5 = CpuCosts()
SKYLAKE = CpuCosts(
    indexed_fma=1.2,
    patience=2,
    resident_share=0.5,
    walks_in_l1=True,
    stored_depth=12,
    streamed_rows=32,
    near_rows=8,
    near_steps=4,
    spare_slots=False,
)
"""Fitted on one Xeon of that name, whose L2 is slower and whose unaligned loads cost more. Intel's CPUs get these."""


@dataclass(frozen=True)
class Target:
    name: str
    vector_bytes: int
    registers: int
    l1_bytes: int
    l2_bytes: int
    features: tuple[str, ...] = ()
    """The extensions that its code uses, named as `host.features` does."""
    dots: tuple[Instruction, ...] = ()
    """Its instructions for products of narrow numbers, the fastest first."""
    stride_reach: int = 2 * KIB
    """The longest stride in bytes that its prefetchers follow."""
    pairs_rows: bool = False
    """Whether the short ends of two rows share a register. That pays where a blend does not hold up a multiply-add."""
    threads: int = 1
    costs: CpuCosts = ZEN_5

    @property
    def flags(self) -> list[str]:
        if extensions := [_ARM_EXTENSIONS[feature] for feature in self.features if feature in _ARM_EXTENSIONS]:
            return ["+".join(["-march=armv8.2-a", *extensions])]
        return [f"-m{feature}" for feature in self.features]

    def lanes(self, element_bytes: int) -> int:
        return max(1, self.vector_bytes // element_bytes)


_AVX2 = ("avx2", "fma", "f16c", "bmi2")
_AVX512 = (*_AVX2, "avx512f", "avx512vl", "avx512bw", "avx512dq")
_VNNI = (*_AVX512, "avx512vnni")
_ARM_EXTENSIONS = {"asimddp": "dotprod", "i8mm": "i8mm"}
CPUS = {
    target.name: target
    for target in (
        Target(
            "avx512bf16", 64, 32, 32 * KIB, 1024 * KIB, (*_VNNI, "avx512bf16"), (AVX512_VNNI, AVX512_WORDS, AVX512_BF16)
        ),
        Target("avx512vnni", 64, 32, 32 * KIB, 1024 * KIB, _VNNI, (AVX512_VNNI, AVX512_WORDS)),
        Target("avx512", 64, 32, 32 * KIB, 1024 * KIB, _AVX512, (AVX512_WORDS,)),
        Target("avx2vnni", 32, 16, 32 * KIB, 1024 * KIB, (*_AVX2, "avxvnni"), (AVX2_VNNI, AVX2_WORDS)),
        Target("avx2", 32, 16, 32 * KIB, 512 * KIB, _AVX2, (AVX2_WORDS,)),
        Target("neoni8mm", 16, 32, 64 * KIB, 1024 * KIB, ("asimddp", "i8mm"), (NEON_I8MM, NEON_DOT)),
        Target("neondot", 16, 32, 64 * KIB, 1024 * KIB, ("asimddp",), (NEON_DOT,)),
        Target("neon", 16, 32, 64 * KIB, 1024 * KIB),
        Target("generic", 16, 16, 32 * KIB, 256 * KIB),
    )
}
"""The best first."""


class TileCosts(NamedTuple):
    """The cycles that a block's tile takes on the units of one kind."""

    area: float
    """In a step of the reduction, for each element."""
    edge: float
    """In a step, for each row and each column, which come from shared memory."""
    wait: float
    """The least in a step, however small the tile is."""
    start: float
    finish: float
    """For each element."""


class Gpu(NamedTuple):
    """The limits are each architecture's own. The costs are one H100 SXM's, fitted to `benchmarks/gpu.py --plans`."""

    shared_bytes: int
    """The most that a block may have."""
    multiprocessors: int
    """Of a typical card, which plans are made for. Resident blocks ask the card at hand."""
    mma_shapes: Mapping[str, tuple[int, int, int]]
    """For each element type, the largest m, n and k of its mma.sync."""
    has_async_copies: bool = True
    is_hopper: bool = False
    """Whether gemmc uses its TMA, wgmma and clusters."""
    l2_rate: float = 48
    """The bytes that one multiprocessor reads from L2 in a cycle."""
    memory_rate: float = 1700
    """The bytes that the card's memory gives in a cycle."""
    busy_threads: int = 1 << 17
    """So many keep the memory busy."""
    merge_cycles: float = 6000
    """The least that the kernel takes which merges the parts of a split reduction."""
    merge_rate: float = 200
    """How many partial totals it adds in each further cycle."""
    wgmma: TileCosts = TileCosts(1 / 32, 0, 0, 500, 1 / 16)
    mma: TileCosts = TileCosts(1 / 8, 1.2, 400, 700, 1 / 16)
    fma: TileCosts = TileCosts(1 / 4, 3.8, 700, 100, 1 / 16)


_TURING = {"f16": (16, 8, 8), "i8": (8, 8, 16)}
_AMPERE = {"f16": (16, 8, 16), "bf16": (16, 8, 16), "i8": (16, 8, 32), "f64": (8, 8, 4)}
_HOPPER = _AMPERE | {"f64": (16, 8, 4)}
GPUS = {
    "sm_90a": Gpu(232_448, 132, _HOPPER, is_hopper=True),
    "sm_75": Gpu(65_536, 40, _TURING, has_async_copies=False),
    "sm_80": Gpu(166_912, 108, _AMPERE),
    "sm_86": Gpu(101_376, 82, _AMPERE),
    "sm_89": Gpu(101_376, 128, _AMPERE),
    "sm_100": Gpu(232_448, 148, _HOPPER),
    "sm_120": Gpu(101_376, 170, _HOPPER),
}
"""The default first."""
ARCHITECTURES = tuple(GPUS)


def select(cpu: str | None = None, threads: int | None = None) -> Target:
    """The named CPU, or else this machine with the instructions that GEMMC_CPU names, or else with its best."""
    name = cpu or os.environ.get("GEMMC_CPU") or "native"
    if name != "native" and name not in CPUS:
        raise Error(f"unknown CPU '{name}'; choose native, {', '.join(CPUS)}")
    if threads is None:
        threads = host.default_threads()
    check_threads(threads)
    native = (each for each in CPUS.values() if runs_here(each) and host.is_arm() == each.name.startswith("neon"))
    target = replace(CPUS.get(name) or next(native), threads=min(threads, MAX_THREADS))
    if cpu in CPUS:
        return target
    caches, amd = host.data_caches(), host.is_amd()
    return replace(
        target,
        l1_bytes=caches.get(1, target.l1_bytes),
        l2_bytes=caches.get(2, target.l2_bytes),
        stride_reach=16 * KIB - 1 if amd else target.stride_reach,
        costs=SKYLAKE if host.is_intel() else ZEN_5,
        pairs_rows=amd and target.vector_bytes == 64,
    )


def check_threads(threads: object) -> None:
    if not isinstance(threads, int) or threads < 1:
        raise Error(f"the number of threads must be a positive integer, not {threads!r}")


def architecture(name: str | None = None) -> str:
    """The named GPU architecture, or else the one that GEMMC_ARCH names, or else Hopper."""
    name = name or os.environ.get("GEMMC_ARCH") or ARCHITECTURES[0]
    if name not in ARCHITECTURES:
        raise Error(f"unknown GPU architecture '{name}'; choose {', '.join(ARCHITECTURES)}")
    return name


def capability(arch: str) -> int:
    """86 for sm_86."""
    return int(arch.removeprefix("sm_").removesuffix("a"))


def nearest_architecture(machine: str) -> str:
    """The row for a real card: its own, or else the latest before it whose code it runs."""
    earlier = (arch for arch, gpu in GPUS.items() if not gpu.is_hopper and capability(arch) <= capability(machine))
    return machine if machine in GPUS else max(earlier, key=capability)


def runs_here(target: Target) -> bool:
    return set(target.features) <= host.features()
