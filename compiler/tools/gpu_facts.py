"""What `explain` says of each kernel. None of it needs a card, and so none of it is a time."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from io import StringIO
from math import prod

from xdsl.ir import Operation

from gemmc.compiler.backends.cuda.build import on_simulator
from gemmc.compiler.backends.cuda.emitter import KernelCode
from gemmc.compiler.backends.cuda.unit import Unit
from gemmc.compiler.module import Function, Recipe
from gemmc.compiler.tools.bottleneck import byte_text
from gemmc.compiler.tools.findings import Findings
from gemmc.compiler.tools.nest import dimensions
from gemmc.compiler.tools.point import Point, Unknown
from gemmc.compiler.tools.stages import Stage
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.gpu.types import Launch
from gemmc.errors import Error, Source, collecting
from gemmc.passes.lowering.gpu.shared_tile import ROW_BYTES
from gemmc.runtime.cache import Description
from gemmc.runtime.cuda.card import nvrtc
from gemmc.runtime.cuda.simulator import Simulator
from gemmc.target import GPUS


def describe_kernels(findings: Findings, source: Source, arch: str, unit: Unit, description: Description) -> None:
    """Those that a call on the inputs launches."""
    facts, gpu = findings.facts, GPUS[arch]
    function = next(
        each for each, symbol in unit.entries.items() if symbol == description["entries"][findings.function][0]
    )
    counts = {op.results[0]: gpu.multiprocessors for op in ir.walk(function, "gemmc.multiprocessors")}
    point = Point(dict(zip(ir.body(function).args, findings.inputs, strict=False)), dict(counts.items()))
    launches = list(_launches(function, point))
    facts["GPU"] = f"{arch}, taken to have {gpu.multiprocessors} multiprocessors"
    built, simulator = _built(unit, arch), _sampled(findings, source, arch, unit, description)
    for name, code in ((name, code) for name, code in unit.kernels.items() if code.launch in launches):
        facts[f"Kernel {launches.index(code.launch) + 1}"] = "\n".join(
            [
                f"{name}: {', '.join(_grid(Launch.of(code.launch), point))}",
                f"{_shared(code, point)} of shared memory, where a block may have {byte_text(gpu.shared_bytes)}",
                f"registers: {', '.join(_registers(name, code, built))}",
                f"bank conflicts: {_conflicts(code, simulator)}",
            ]
        )
    facts["Steps"] = "\n".join(dict.fromkeys(_summary(stage) for stage in findings.stages if stage.step))
    text = "".join(stage.text for stage in findings.stages[-2:])
    rows = [*map(int, re.findall(r"swizzle_(\d+)b", text))]
    rows += [ROW_BYTES for stage in findings.stages if ir.walk(stage.module, "gemmc.swizzled")]
    if swizzle := max(rows, default=0):
        findings.swizzle, facts["Shared memory"] = swizzle, f"swizzled in rows of {swizzle} bytes"


def _launches(parent: Operation, point: Point) -> Iterator[Operation]:
    taken = {up for op in point.running(parent) for up in (op, *ir.ancestors(op))}
    for op in ir.walk(parent, "gpu.launch"):
        loop = next((up for up in ir.ancestors(op) if ir.is_a(up, Trait.COUNTED_LOOP) and up in taken), None)
        if op in taken or loop:
            yield op


def _summary(stage: Stage) -> str:
    """A step without its handles."""
    step = re.sub(r'^.*?transform\.(apply_registered_pass |structured\.)?|( to)? %[\w#]+,?|"| : i64', "", stage.step)
    return step.replace(" with options =", "")


def _grid(launch: Launch, point: Point) -> Iterator[str]:
    for sizes, what in (
        (launch.grid, "blocks"),
        (launch.cluster, "blocks a cluster"),
        (launch.block, "threads a block"),
    ):
        with suppress(Unknown):
            if numbers := [*map(point.number, sizes)]:
                used = [number for number in numbers if number != 1]
                yield f"{prod(numbers)} {what}" + f" ({dimensions(used)})" * (len(used) > 1)


def _shared(code: KernelCode, point: Point) -> str:
    try:
        return byte_text(code.shared_bytes + point.number(Launch.of(code.launch).shared_bytes or 0))
    except Unknown:
        return f"at least {byte_text(code.shared_bytes)}"


def _built(unit: Unit, arch: str) -> nvrtc.Built | None:
    try:
        nvrtc.version()
    except Error:
        return None
    return nvrtc.build(unit.device, arch)


def _registers(name: str, code: KernelCode, built: nvrtc.Built | None) -> Iterator[str]:
    if built:
        count, spilled = built.registers(name)
        yield f"{count} a thread"
        yield f"{spilled} bytes spilled" if spilled else "no spills"
    else:
        yield "install gemmc[cuda] to count them"
    if limits := [ir.integer(op, "regCount") for op in ir.walk(code.launch, "nvvm.setmaxregister")]:
        yield f"shared out as {min(limits)} for a producer and {max(limits)} for a consumer"
    if private := [op.results[0] for op in ir.walk(code.launch, "memref.alloca")]:
        tile = max(private, key=lambda array: prod(ir.shape(array)))
        yield f"a register tile of {dimensions(ir.shape(tile))} {ir.element(tile)}"


def _sampled(findings: Findings, source: Source, arch: str, unit: Unit, description: Description) -> Simulator | Error:
    """After a call in which each launch has run only its first block, or its first cluster."""
    try:
        with collecting(), redirect_stdout(StringIO()):
            program, simulator = on_simulator(source, arch, unit, description, "warn")
            simulator.samples = True
            Function(Recipe(source, "cuda-sim", None), *program[findings.function])(
                *(a.copy() for a in findings.inputs)
            )
    except Error as error:
        return error
    return simulator


def _conflicts(code: KernelCode, simulator: Simulator | Error) -> str:
    if isinstance(simulator, Error):
        return f"not counted, as {simulator.message}"
    cycles = sum(simulator.shared_cycles[site] for site in code.sites)
    lost = sum(simulator.bank_conflicts[site] for site in code.sites)
    if not lost:
        return "none"
    place = simulator.places[max(code.sites, key=lambda site: simulator.bank_conflicts[site])]
    return f"{lost:,} of the first block's {cycles:,} cycles in shared memory" + (
        f", most at line {place.line}" if place else ""
    )
