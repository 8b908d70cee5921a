"""Whether a tool is to look at the C or at the CUDA that a module becomes."""

from __future__ import annotations

from argparse import ArgumentParser
from contextlib import suppress

from xdsl.ir import Operation

from gemmc.dialects import parse
from gemmc.dialects.core import ir
from gemmc.dialects.core.registry import GPU
from gemmc.dialects.gemmc import ON_DEVICE
from gemmc.dialects.gpu.types import mapped_unit
from gemmc.errors import Error, Source, collecting
from gemmc.passes.transform_dialect import apply_own_schedule
from gemmc.runtime.interpreter.code import RULES
from gemmc.target import ARCHITECTURES, architecture

TARGETS = ("c", "cuda")


def add_target(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", choices=TARGETS, help="default: cuda with --arch or a schedule for a GPU, and else c")
    add("--arch", choices=ARCHITECTURES, help="the GPU, for cuda (default: GEMMC_ARCH, or else sm_90a)")


def gpu_for(source: Source, target: str | None, arch: str | None, threads: int | None = None) -> str | None:
    """The architecture; None for the CPU."""
    if target not in (None, *TARGETS):
        raise Error(f"unknown target {target!r}; choose c or cuda")
    if target is None:
        target = "cuda" if arch or (threads is None and _is_for_gpu(source)) else "c"
    if (threads if target == "cuda" else arch) is not None:
        raise Error(f"{'threads' if target == 'cuda' else 'arch'} does not apply to the target {target}")
    return architecture(arch) if target == "cuda" else None


def _is_for_gpu(source: Source) -> bool:
    module = parse(source)
    with collecting(), suppress(Error):  # The tool will apply the schedule again, and report on it then.
        apply_own_schedule(module)
    return needs_gpu(module) or any(mapped_unit(op) or ir.has(op, ON_DEVICE) for op in ir.walk(module))


def needs_gpu(module: Operation) -> bool:
    """Whether it has ops that only a GPU runs."""
    return any(RULES.find(op) is None for op in ir.walk(module, *GPU))
