"""Runs CUDA text on the CPU, and turns what the simulator finds into diagnostics. The machine itself is in sim_*.h."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_int32, c_int64, c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from gemmc.errors import Diagnostic, Error, Place, report
from gemmc.runtime import cache as libraries
from gemmc.runtime.dtypes import Array
from gemmc.runtime.toolchain import Compiler
from gemmc.target import GPUS

HAZARD_MODES = ("error", "warn")
MAP_TYPES = {"i8": 0, "i16": 1, "i32": 3, "i64": 5, "f16": 6, "f32": 7, "f64": 8, "bf16": 9}
"""Each element's CUtensorMapDataType."""

# Fibers switch with _longjmp, which a fortified C library or a shadow stack would refuse.
_FLAGS = ("-xc++", "-std=c++17", "-w", "-DGEMMC_SIMULATOR", "-U_FORTIFY_SOURCE", "-fcf-protection=none")
_MACHINE_FLAGS = ("-ftree-vectorize", "-fno-exceptions", "-fno-semantic-interposition")
_LIBRARIES = ("-Wl,--no-as-needed", "-lstdc++", "-ldl")
_Report = ctypes.CFUNCTYPE(None, c_int, c_int, c_int, c_char_p)
_Cost = ctypes.CFUNCTYPE(None, c_int, c_uint64, c_uint64)
_LOCK = threading.RLock()
"""A process has one simulated device."""


class _TensorMapSpec(ctypes.Structure):
    _fields_ = (
        ("address", c_void_p),
        ("type", c_int32),
        ("rank", c_int32),
        ("sizes", c_uint64 * 5),
        ("strides", c_uint64 * 4),
        ("box", c_uint32 * 5),
        ("swizzle", c_int32),
        ("nan_fill", c_int32),
        ("l2_promotion", c_int32),
    )


def _build(text: str, flags: Sequence[str], stateful: bool = False) -> ctypes.CDLL:
    compiler = Compiler.find()
    flags = (*_FLAGS, *(f"-I{folder}" for folder in Path(__file__).parents[:2]), *flags, *_LIBRARIES)

    def build() -> tuple[bytes, libraries.Description]:
        try:
            return compiler.build(text, flags), {"stateful": stateful}
        except Error as error:
            raise Error(f"the simulator needs a compiler for C++17: {error.message}") from None

    return libraries.load((text, flags, compiler.identity), build)[0]


@cache
def _machine() -> ctypes.CDLL:
    """Its symbols are made global, so that each kernel's library finds the primitives in it."""
    library = _build('#include "sim_host.h"', _MACHINE_FLAGS)
    return ctypes.CDLL(library._name, os.RTLD_GLOBAL | os.RTLD_NOLOAD)


class Simulator:
    """The kernels and host functions of one CUDA text. `places` gives the source position of each site."""

    def __init__(
        self,
        text: str,
        places: Sequence[Place | None] = (),
        hazards: str = "error",
        seed: int | None = None,
        stateful: bool = False,
        shared_bytes: int = GPUS["sm_90a"].shared_bytes,
    ) -> None:
        if hazards not in HAZARD_MODES:
            raise Error(f"there is no hazard mode '{hazards}'; use one of {', '.join(HAZARD_MODES)}")
        self.places, self.hazards, self.seed = places, hazards, _default_seed() if seed is None else seed
        self.shared_bytes = shared_bytes
        self.samples = False
        """Whether each launch runs only its first cluster, which is enough to count its bank conflicts."""
        self.checks: dict[int, str] = {}
        """By site, what it means that a kernel traps there."""
        self.shared_cycles: Counter[int] = Counter()
        """By site, the cycles for which warps have occupied shared memory in all runs so far."""
        self.bank_conflicts: Counter[int] = Counter()
        """By site, how many of those cycles went to conflicts."""
        with _LOCK:
            self._machine = _machine()
        self.library = _build(text, ["-O1"], stateful)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Surrounds calls into `library`. On leaving, it reports their warnings and raises their error."""
        with _LOCK:
            sys.stdout.flush()
            self._machine.gemmc_sim_begin(c_uint64(self.seed), self.hazards == "warn", self.shared_bytes, self.samples)
            try:
                yield
            finally:
                self._finish()

    def _finish(self) -> None:
        found: list[tuple[int, int, int, bytes]] = []
        self._machine.gemmc_sim_end(_Report(lambda *one: found.append(one)), _Cost(self._add_cost))
        for fatal, site, other_site, message in found:
            other = self._place(other_site) if other_site != site else None
            notes = [Diagnostic("note", "the other op is here", other)] if other else []
            if fatal:
                raise Error(self.checks.get(site, message.decode()), self._place(site), notes)
            for diagnostic in (Diagnostic("warning", message.decode(), self._place(site)), *notes):
                report(diagnostic)

    def _add_cost(self, site: int, cycles: int, conflicts: int) -> None:
        self.shared_cycles += Counter({site: cycles})
        self.bank_conflicts += Counter({site: conflicts})
        if conflicts and os.environ.get("GEMMC_SIM_BANKS") == "1":
            message = f"bank conflicts take {conflicts} of this op's {cycles} cycles in shared memory"
            report(Diagnostic("remark", message, self._place(site)))

    def _place(self, site: int) -> Place | None:
        return self.places[site] if 0 <= site < len(self.places) else None

    @contextmanager
    def lending(self, *arrays: Array) -> Iterator[None]:
        """Lets kernels use these arrays in place, as if they were device memory."""
        spans = [_span(array) for array in arrays]
        with _LOCK:
            for span, array in zip(spans, arrays, strict=True):
                self._machine.gemmc_sim_lend(*span, array.flags.writeable)
            try:
                yield
            finally:
                for span in spans:
                    self._machine.gemmc_sim_take_back(*span)

    def call(self, symbol: str, *arguments: Any) -> int:
        """Runs an `extern "C"` host function on ctypes arguments."""
        with self.running():
            return int(self.library[symbol](*arguments))

    def allocate(self, size: int, site: int = -1) -> int:
        memory = c_void_p()
        with self.running():
            self._machine.gemmc_sim_allocate(site, ctypes.byref(memory), c_int64(size))
        return memory.value or 0

    def release(self, address: int, site: int = -1) -> None:
        with self.running():
            self._machine.gemmc_sim_release(site, c_void_p(address))

    def copy(self, to: int, source: int, size: int, site: int = -1) -> None:
        with self.running():
            self._machine.gemmc_sim_copy(site, c_void_p(to), c_void_p(source), c_int64(size))

    def tensor_map(
        self,
        address: int,
        element: str,
        sizes: Sequence[int],
        strides: Sequence[int],
        box: Sequence[int],
        swizzle: int = 0,
        nan_fill: bool = False,
        site: int = -1,
    ) -> bytes:
        """Dimensions are innermost first. `strides` are the bytes of all but the first."""
        extents = tuple(sizes[:5]), tuple(strides[:4]), tuple(box[:5])
        spec = _TensorMapSpec(address, MAP_TYPES[element], len(sizes), *extents, swizzle, nan_fill)
        map = ctypes.create_string_buffer(128)
        with self.running():
            self._machine.gemmc_sim_tensor_map(site, map, ctypes.byref(spec))
        return map.raw

    def launch(
        self,
        kernel: str,
        grid: Sequence[int],
        block: Sequence[int],
        cluster: Sequence[int],
        shared_bytes: int,
        arguments: Sequence[bytes],
        site: int = -1,
    ) -> None:
        """Runs a kernel to its end. An extent that is left out is 1."""
        extents = (extent for given in (grid, block, cluster) for extent in (*given, 1, 1, 1)[:3])
        shape, pointers = (c_int64 * 11)(*extents, shared_bytes), (c_char_p * len(arguments))(*arguments)
        with self.running():
            self._machine.gemmc_sim_launch(site, shape, self.library[f"gemmc_kernel_{kernel}"], pointers)


def _default_seed() -> int:
    text = os.environ.get("GEMMC_SIM_SEED") or "0"
    if not text.isdecimal():
        raise Error(f"GEMMC_SIM_SEED is '{text}'; give a whole number")
    return int(text)


def _span(array: Array) -> tuple[c_void_p, c_int64]:
    """The lowest address of an array, and the bytes from there to its end."""
    reaches = [stride * (size - 1) for stride, size in zip(array.strides, array.shape, strict=True)]
    size = array.size and sum(map(abs, reaches)) + array.itemsize
    return c_void_p(array.ctypes.data + sum(reach for reach in reaches if reach < 0)), c_int64(size)
