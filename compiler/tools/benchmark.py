"""`gemmc.bench`: checks a function, then times it beside this machine's limits and beside NumPy."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from gemmc import target
from gemmc.compiler.module import Compilable, as_source
from gemmc.compiler.pipeline import entry_points
from gemmc.compiler.tools import machine
from gemmc.compiler.tools.in_numpy import in_numpy
from gemmc.compiler.tools.profile import KernelTime, profile, with_bounds
from gemmc.compiler.tools.subject import Subject, WrongResult
from gemmc.runtime.arguments import describe

_RUN = 0.02


@dataclass(frozen=True)
class Benchmark:
    """A figure that does not apply is None."""

    function: str
    inputs: list[str]
    threads: int
    seconds: float
    gflops: float | None
    gbytes_per_second: float
    """Counts each argument and result once."""
    limit: str | None
    """Whichever of "peak" and "bandwidth" allows less."""
    share: float | None
    """Of that limit."""
    peak_gflops: float
    bandwidth_gbytes_per_second: float | None
    numpy_seconds: float | None
    numpy_ratio: float | None
    """Above 1, gemmc is the faster."""
    notes: list[str]
    kernels: list[KernelTime]
    """The slowest first, for a function that is cut into kernels."""


def bench(
    source: Compilable, inputs: Sequence[object] = (), function: str | None = None, threads: int | None = None
) -> Benchmark:
    """An input is an array, a number or a text such as "100x200xf32". Those left out are random."""
    threads, source = target.select(threads=threads).threads, as_source(source)
    with source.quoted_in_errors():
        subject = Subject(source, function, inputs, threads)
        seconds, work = machine.seconds(subject.checked_call(subject.function), _RUN), subject.work
        kernels = profile(source, subject.name, subject.inputs, threads)
    peak, bandwidth = machine.peak(work.element, threads), machine.bandwidth(work.bytes, threads)
    least = {"peak": work.operations / peak, "bandwidth": work.bytes / bandwidth if bandwidth else 0}
    limit = max(least, key=least.__getitem__) if any(least.values()) else None
    if kernels:
        kernels = with_bounds(kernels, peak, bandwidth or machine.bandwidth(machine.LEAST_BYTES, threads) or inf)
    numpy, notes = _numpy_seconds(subject, threads), []
    if numpy and (core := os.environ.get("OPENBLAS_CORETYPE")):
        notes.append(f"OPENBLAS_CORETYPE={core} may slow NumPy down; unset it for a fair ratio")
    return Benchmark(
        function=subject.name,
        inputs=list(map(describe, subject.inputs)),
        threads=threads,
        seconds=seconds,
        gflops=work.operations / seconds / 1e9 or None,
        gbytes_per_second=work.bytes / seconds / 1e9,
        limit=limit,
        share=least[limit] / seconds if limit else None,
        peak_gflops=peak / 1e9,
        bandwidth_gbytes_per_second=bandwidth and bandwidth / 1e9,
        numpy_seconds=numpy,
        numpy_ratio=numpy and numpy / seconds,
        notes=notes,
        kernels=kernels,
    )


def _numpy_seconds(subject: Subject, threads: int) -> float | None:
    """On as many threads, and only if it gives the same values."""
    with np.errstate(all="ignore"), threadpool_limits(threads):
        if not (found := in_numpy(entry_points(subject.module)[subject.name][0], subject.inputs)):
            return None
        call, values = found
        call()
        try:
            subject.check(values)
        except WrongResult:
            return None
        return machine.seconds(call, _RUN)
