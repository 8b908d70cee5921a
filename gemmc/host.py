"""What this machine's CPU can do, and how much of it this process may use."""

from __future__ import annotations

__lazy_modules__ = ["archspec.cpu.detect", "platform"]

import ctypes
import os
import platform
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

from archspec.cpu.detect import detected_info, host

from gemmc.errors import Error

LIBC = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


def is_arm() -> bool:
    return platform.machine().lower() in ("aarch64", "arm64")


def is_intel() -> bool:
    return _vendor_and_features()[0] == "GenuineIntel"


def is_amd() -> bool:
    return _vendor_and_features()[0] == "AuthenticAMD"


def features() -> frozenset[str]:
    """The CPU's extensions, named as Linux does, less the underscores."""
    return _vendor_and_features()[1]


@cache
def _vendor_and_features() -> tuple[str, frozenset[str]]:
    cpu = detected_info()
    names = cpu.features or host().features  # Apple's CPUs tell only their model.
    return cpu.vendor, frozenset(name.replace("_", "") for name in names)


@cache
def data_caches() -> dict[int, int]:
    """Bytes by cache level, as far as Linux reports them."""
    try:
        return {
            int((folder / "level").read_text()): int((folder / "size").read_text().strip().removesuffix("K")) * 1024
            for folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")
            if (folder / "type").read_text().strip() != "Instruction"
        }
    except (OSError, ValueError):
        return {}


def default_threads() -> int:
    """GEMMC_NUM_THREADS, or else the CPUs that this process may use, up to OMP_NUM_THREADS."""
    if setting := os.environ.get("GEMMC_NUM_THREADS", "").strip():
        if not setting.isdecimal() or int(setting) < 1:
            raise Error(f"GEMMC_NUM_THREADS must be a positive integer, not '{setting}'")
        return int(setting)
    count_cpus: Callable[[], int | None] = getattr(os, "process_cpu_count", os.cpu_count)
    threads = count_cpus() or 1
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # It may list nested levels.
    if outermost.isdecimal() and int(outermost):
        threads = min(threads, int(outermost))
    return threads if threads == 1 else min(threads, _container_cpus() or threads)


def _container_cpus() -> int | None:
    """The quota of this process's control group."""
    try:
        from loky import cpu_count
    except RuntimeError:  # It cannot be imported once the main thread has ended.
        return None
    return int(cpu_count())
