"""`gemmc.tune`: tries plans for a while, and writes the module with the fastest as its schedule."""

from __future__ import annotations

__lazy_modules__ = ["gemmc.compiler.tools.gpu_tuner"]

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from math import inf
from tempfile import TemporaryDirectory
from time import monotonic

from gemmc import target as targets
from gemmc.compiler.module import Compilable, as_source
from gemmc.compiler.tools.cpu_tuner import CpuTuner
from gemmc.compiler.tools.destination import gpu_for
from gemmc.compiler.tools.gpu_tuner import GpuTuner
from gemmc.compiler.tools.subject import Subject
from gemmc.compiler.tools.tuning import Tuning
from gemmc.errors import Error


def tune(
    source: Compilable,
    inputs: Sequence[object] = (),
    function: str | None = None,
    threads: int | None = None,
    seconds: float = 30,
    progress: Callable[[int, float], object] = lambda tried, speedup: None,
    target: str = "c",
) -> Tuning:
    """Inputs are as for `bench`. `progress` hears of the number of candidates so far and of the best speedup."""
    if not 0 < seconds < inf:
        raise Error(f"the time to tune must be a positive number of seconds, not {seconds}")
    end, cpu, source = monotonic() + seconds, targets.select(threads=threads), as_source(source)
    with source.quoted_in_errors(), ExitStack() as cleanup:
        if gpu_for(source, target, None, threads):
            return GpuTuner(Subject(source, function, inputs, None, "cuda"), cleanup, seconds).run(end, progress)
        scratch = cleanup.enter_context(TemporaryDirectory(prefix="gemmc-", ignore_cleanup_errors=True))
        return CpuTuner(Subject(source, function, inputs, cpu.threads), cpu, scratch, seconds).run(end, progress)
