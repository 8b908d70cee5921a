"""`gemmc.explain`: what a function becomes under its schedule, and what will limit it."""

from __future__ import annotations

__lazy_modules__ = [
    "gemmc.compiler.backends.cuda.build",
    "gemmc.compiler.tools.gpu_facts",
    "gemmc.compiler.tools.page",
    "rich",
    "rich.console",
    "rich.table",
]

from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from functools import partial
from io import StringIO

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table
from xdsl.ir import Operation

from gemmc import target as targets
from gemmc.compiler.backends.c.build import emit_c
from gemmc.compiler.backends.cuda.build import emit_program
from gemmc.compiler.module import Compilable, as_source, compile
from gemmc.compiler.tools import machine
from gemmc.compiler.tools.bottleneck import Roofline, byte_text, cache_for, diagnose, register_tile, threads_in
from gemmc.compiler.tools.destination import gpu_for
from gemmc.compiler.tools.findings import COLUMNS, Findings
from gemmc.compiler.tools.gpu_facts import describe_kernels
from gemmc.compiler.tools.inputs import make_inputs
from gemmc.compiler.tools.nest import Level, nest_of
from gemmc.compiler.tools.page import render
from gemmc.compiler.tools.point import Point
from gemmc.compiler.tools.profile import KernelTime, kernel_rows, profile, with_bounds
from gemmc.compiler.tools.stages import payload_of, record
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.errors import Source, collecting
from gemmc.passes.analysis.effects import symbol
from gemmc.runtime.cpu.native import Kernel

_TIMED = {True: 2e10, False: 2e8}
"""The most operations that a call may have and still be timed, with vectors and without."""


class Explanation(Findings):
    """`str` gives the report, and `html` the page."""

    def html(self) -> str:
        return render(self)

    def __str__(self) -> str:
        sides = [Column(name, justify="right", no_wrap=True) for name in COLUMNS[1:]]
        nest, facts = (
            Table(Column(COLUMNS[0], overflow="fold"), *sides, box=box.SIMPLE_HEAD),
            Table.grid(padding=(0, 2)),
        )
        for table, rows in ((nest, self.rows), (facts, [*self.facts.items()])):
            for row in rows:
                table.add_row(*row)
        console = Console(width=110, color_system=None, force_jupyter=False, markup=False, emoji=False)
        with console.capture() as captured:
            console.print(self.title, nest if self.rows else "", facts, sep="\n")
        return "\n".join(line.rstrip() for line in captured.get().splitlines())


def explain(
    source: Compilable,
    inputs: Sequence[object] = (),
    *,
    function: str | None = None,
    target: str | None = None,
    arch: str | None = None,
    threads: int | None = None,
) -> Explanation:
    """Describe the C or the CUDA that a function becomes. `inputs` are needed where shapes are dynamic."""
    text = as_source(source)
    with text.quoted_in_errors():
        gpu, cpu = gpu_for(text, target, arch, threads), targets.select(threads=threads)
        signature = compile(payload_of(text).text, backend="interp").entry(function).signature
        arrays = make_inputs(signature, inputs)
        if gpu is None:
            stages, code = record(text, lambda: emit_c(text, cpu, once=False).text, brief=True)
            _on_cpu(explanation := Explanation(signature.name, arrays, stages, code), text, cpu)
        else:
            stages, (unit, description) = record(text, lambda: emit_program(text, gpu), brief=True)
            explanation = Explanation(signature.name, arrays, stages, unit.text)
            describe_kernels(explanation, text, gpu, unit, description)
        return explanation


def _on_cpu(explanation: Explanation, source: Source, cpu: targets.Target) -> None:
    name, inputs, stages = explanation.function, explanation.inputs, explanation.stages
    with redirect_stdout(StringIO()):
        work = machine.work_of(stages[0].module, name, inputs)
    function = next((stage for stage in reversed(stages) if stage.step), stages[0]).function(name)
    if kernels := profile(source, name, inputs, cpu.threads):
        return _on_kernels(explanation, kernels, function, work.element, cpu)
    nest = nest_of(function, Point.entering(function, inputs))
    hot = nest.hottest()
    for call in ir.walk(function, "func.call") if work.operations and not hot else ():
        raise ir.error(call, f"the work of @{name} is in the functions that it calls; name one with --function")
    tile, threads = hot and register_tile(*hot, cpu), threads_in(hot[0] if hot else (), cpu)
    operations, seconds = work.operations or nest.points * (1 + (hot is not None and _multiplies(hot[1].op))), None
    with collecting():  # The schedule's remarks have been given once already.
        compiled = compile(source, threads=cpu.threads)[name]
    if 0 < operations <= _TIMED[bool(tile)] and isinstance(compiled.backend, Kernel) and not compiled.backend.prints:
        reusable = [spec.kind for spec in compiled.signature.results] == ["tensor"]
        seconds = machine.seconds(partial(compiled, *inputs, out=compiled(*inputs) if reusable else None))
    bandwidth = machine.bandwidth(max(work.bytes, machine.LEAST_BYTES), threads)
    assert bandwidth
    roof = Roofline(operations, work.bytes, machine.peak(work.element, threads), bandwidth, seconds)
    _describe(explanation, nest, roof, cpu)


def _on_kernels(
    explanation: Explanation, kernels: Sequence[KernelTime], function: Operation, element: str, cpu: targets.Target
) -> None:
    """List them all, and describe the slowest."""
    peak = machine.peak(element, cpu.threads)
    bandwidth = machine.bandwidth(max(*(each.bytes for each in kernels), machine.LEAST_BYTES), cpu.threads)
    assert bandwidth
    explanation.kernels, slowest = with_bounds(kernels, peak, bandwidth), kernels[0]
    calls = (call for call in ir.walk(function, "func.call") if ir.word(call, "callee") == slowest.name)
    kernel = symbol(next(calls), "callee")
    point = (
        Point.entering(kernel, [np.broadcast_to(0, shape) for shape in slowest.shapes]) if slowest.shapes else Point({})
    )
    each_call = slowest.operations // slowest.calls, slowest.bytes // slowest.calls
    explanation.facts["Slowest kernel"] = f"{slowest.name}, with {slowest.share:.0%} of the time"
    _describe(
        explanation, nest_of(kernel, point), Roofline(*each_call, peak, bandwidth, slowest.seconds / slowest.calls), cpu
    )
    explanation.facts["Kernels"] = "\n".join(kernel_rows(explanation.kernels))


def _describe(explanation: Explanation, nest: Level, roof: Roofline, cpu: targets.Target) -> None:
    hot, facts = nest.hottest(), explanation.facts
    tile, threads = hot and register_tile(*hot, cpu), threads_in(hot[0] if hot else (), cpu)
    explanation.rows, explanation.tile, explanation.roofline = [*_rows(nest, cpu)], tile, roof
    explanation.bottleneck = diagnose(nest, roof, cpu)
    facts["CPU"] = f"{cpu.name}, L1 {byte_text(cpu.l1_bytes)}, L2 {byte_text(cpu.l2_bytes)}, {threads} thread(s) used"
    facts["Register tile"] = f"{tile}, in {tile.registers} of {cpu.registers} registers" if tile else "none"
    facts["Work"] = f"{roof.operations:,} operations on {byte_text(roof.bytes)}, {roof.intensity:.3g} a byte"
    facts["Roofs"] = f"{roof.peak / 1e9:.0f} GFLOP/s and {roof.bandwidth / 1e9:.0f} GB/s, as measured now"
    if roof.seconds and roof.operations:
        facts["Speed"] = f"{roof.operations / roof.seconds / 1e9:.3g} GFLOP/s"
    facts["Likely bottleneck"] = str(explanation.bottleneck)


def _multiplies(op: Operation) -> bool:
    """Whether each of its points is a multiply and an add."""
    return ir.is_a(op, Trait.VECTOR_PRODUCT)


def _rows(nest: Level, cpu: targets.Target) -> Iterator[tuple[str, str, str, str]]:
    for depth, item in nest.rows():
        if isinstance(item, Level):
            trips = "?" if item.trips is None else str(item.trips) if depth else ""
            yield "  " * depth + item.header, trips, byte_text(item.bytes), cache_for(item.bytes, cpu)
        else:
            yield "  " * depth + str(item), "", "", ""
