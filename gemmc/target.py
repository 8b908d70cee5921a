"""What the scheduler and the C emitter know about a CPU."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

from gemmc import host
from gemmc.errors import Error

KIB = 1024
MAX_THREADS = 256
SHARED_BYTES = {"sm_90a": 232_448, "sm_80": 166_912}
"""The GPU architectures, and how much shared memory a block may have."""
ARCHITECTURES = tuple(SHARED_BYTES)
BLOCK_THREADS = 1024
"""The most that a block may have on any of them."""


@dataclass(frozen=True)
class Target:
    name: str
    vector_bytes: int
    registers: int
    l1_bytes: int
    l2_bytes: int
    features: tuple[str, ...] = ()
    """The extensions that its code uses, named as `host.features` does."""
    dots: tuple[str, ...] = ()
    """Its instructions that add products of narrow integers to 32 bits, by sign and width, the fastest first."""
    stride_reach: int = 2 * KIB
    """The longest stride in bytes that its prefetchers follow."""
    pairs_rows: bool = False
    """Whether the short ends of two rows share a register. That pays where a blend does not hold up a multiply-add."""
    threads: int = 1

    @property
    def flags(self) -> list[str]:
        return [_FLAGS.get(feature, f"-m{feature}") for feature in self.features]

    def lanes(self, element_bytes: int) -> int:
        return max(1, self.vector_bytes // element_bytes)


_AVX2 = ("avx2", "fma", "f16c", "bmi2")
_AVX512 = (*_AVX2, "avx512f", "avx512vl", "avx512bw", "avx512dq")
_FLAGS = {"asimddp": "-march=armv8.2-a+dotprod"}
CPUS = {
    target.name: target
    for target in (
        Target("avx512vnni", 64, 32, 32 * KIB, 1024 * KIB, (*_AVX512, "avx512vnni"), ("u8s8", "s16s16")),
        Target("avx512", 64, 32, 32 * KIB, 1024 * KIB, _AVX512, ("s16s16",)),
        Target("avx2vnni", 32, 16, 32 * KIB, 1024 * KIB, (*_AVX2, "avxvnni"), ("u8s8", "s16s16")),
        Target("avx2", 32, 16, 32 * KIB, 512 * KIB, _AVX2, ("s16s16",)),
        Target("neondot", 16, 32, 64 * KIB, 1024 * KIB, ("asimddp",), ("s8s8",)),
        Target("neon", 16, 32, 64 * KIB, 1024 * KIB),
        Target("generic", 16, 16, 32 * KIB, 256 * KIB),
    )
}
"""The best first."""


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
        pairs_rows=amd and target.vector_bytes == 64,
    )


def check_threads(threads: object) -> None:
    if not isinstance(threads, int) or threads < 1:
        raise Error(f"the number of threads must be a positive integer, not {threads!r}")


def architecture(name: str | None = None) -> str:
    """The named GPU architecture, or else the one that GEMMC_ARCH names, or else Hopper."""
    name = name or os.environ.get("GEMMC_ARCH") or ARCHITECTURES[0]
    if name not in ARCHITECTURES:
        raise Error(f"unknown GPU architecture '{name}'; choose {' or '.join(ARCHITECTURES)}")
    return name


def runs_here(target: Target) -> bool:
    return set(target.features) <= host.features()
