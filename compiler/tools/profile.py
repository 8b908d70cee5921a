"""Where the time of a whole program goes: to which of its kernels, and what limits each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import prod
from time import perf_counter

import numpy as np
from xdsl.ir import Operation, SSAValue

from gemmc.compiler.backends.c.build import with_timers
from gemmc.compiler.pipeline import entry_points
from gemmc.compiler.tools.point import Point, Unknown
from gemmc.dialects import parse
from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, structured_ops
from gemmc.errors import Source, collecting
from gemmc.passes.analysis.effects import symbol
from gemmc.passes.analysis.factors import is_product
from gemmc.passes.graph.bind import KERNEL
from gemmc.passes.graph.outline import OutlineKernelsPass
from gemmc.passes.schedule.graph import has_graph
from gemmc.passes.watch import watching
from gemmc.runtime.arguments import laid_out
from gemmc.runtime.cpu.native import Kernel
from gemmc.runtime.dtypes import Array

_SECONDS, _MOST_ROUNDS = 0.5, 200


@dataclass(frozen=True)
class KernelTime:
    """All the calls of one kernel in one call of the function."""

    name: str
    calls: int
    seconds: float
    share: float
    """Of the function's time."""
    operations: int
    """The multiplications and additions of its products, as written."""
    bytes: int
    """Of its arguments and results."""
    shapes: list[tuple[int, ...]]
    """Of the arguments of its last call, if they can be told."""
    bound: str = ""
    """Either "peak" or "bandwidth": the one that it comes closer to."""
    reached: float = 0
    """How much of that."""


@dataclass
class _Work:
    calls: int = 0
    operations: int = 0
    bytes: int = 0
    shapes: list[tuple[int, ...]] = field(default_factory=list)


def profile(source: Source, name: str, inputs: Sequence[Array], threads: int) -> list[KernelTime]:
    """The slowest first. Empty for a function that is not cut into kernels."""
    if not has_graph(parse(source)):
        return []
    works: dict[str, _Work] = {}

    def look(root: Operation, step: Operation | str) -> None:
        if isinstance(step, Operation) and ir.word(step, "pass_name", "") == OutlineKernelsPass.name:
            works.update(_work_of_kernels(entry_points(root)[name][0], inputs))

    with watching(look), collecting():
        program, names, spent = with_timers(source, threads)
    signature, kernel = program[name]
    if not works or (isinstance(kernel, Kernel) and kernel.prints):
        return []
    rounds: list[tuple[float, Array]] = []
    while len(rounds) < _MOST_ROUNDS and sum(whole for whole, _ in rounds[1:]) < _SECONDS:
        copies = [
            laid_out(array, spec, copy=spec.written) for array, spec in zip(inputs, signature.arguments, strict=True)
        ]
        spent[:], start = 0, perf_counter()
        kernel(copies, [None] * len(signature.results))
        rounds.append((perf_counter() - start, spent / 1e9))
    times = np.min([each for _, each in rounds[1:]], axis=0)
    total = times.sum() + min(whole - each.sum() for whole, each in rounds[1:])
    found = [
        KernelTime(each, work.calls, seconds, seconds / total, work.operations, work.bytes, work.shapes)
        for each, seconds in zip(names, times.tolist(), strict=True)
        if seconds and (work := works.get(each))
    ]
    return sorted(found, key=lambda each: -each.seconds)


def with_bounds(kernels: Sequence[KernelTime], peak: float, bandwidth: float) -> list[KernelTime]:
    """Given the operations and the bytes that the machine manages in a second."""
    bounded = []
    for each in kernels:
        least, bound = max((each.operations / peak, "peak"), (each.bytes / bandwidth, "bandwidth"))
        bounded.append(replace(each, bound=bound, reached=least / each.seconds) if least else each)
    return bounded


def kernel_rows(kernels: Sequence[KernelTime]) -> Iterator[str]:
    width = max((len(each.name) for each in kernels), default=0)
    for each in kernels:
        bound = f"  {each.reached:4.0%} of the {each.bound}" if each.bound else ""
        yield f"{each.name:{width}} {each.calls:3}x {each.seconds * 1e3:9.3f} ms {each.share:4.0%}{bound}"
    if kernels:
        yield f"{'outside the kernels':{width + 18}} {max(0, 1 - sum(each.share for each in kernels)):4.0%}"


def _work_of_kernels(function: Operation, inputs: Sequence[Array]) -> dict[str, _Work]:
    """Arrays of the right shapes stand in for the results, so that the sizes of later calls can be told."""
    known: dict[SSAValue, Array] = dict(zip(ir.body(function).args, inputs, strict=True))
    works: dict[str, _Work] = defaultdict(_Work)

    def stand_in(value: SSAValue, point: Point) -> Array:
        return np.broadcast_to(point.number(value) if value.type == ir.INDEX else 0, point.sizes(value))

    for call in (op for op in ir.body(function).ops if op.name == "func.call"):
        callee, work = symbol(call, "callee"), works[ir.word(call, "callee")]
        work.calls += 1
        with suppress(Unknown):
            if ir.has(callee, KERNEL):
                point = Point.entering(callee, [stand_in(value, Point(known)) for value in call.operands])
                results = ir.terminator(callee).operands
                known |= zip(call.results, (stand_in(value, point) for value in results), strict=True)
                work.shapes = [tuple(point.sizes(value)) for value in ir.body(callee).args]
                arrays = (*ir.body(callee).args, *results)
                work.bytes += sum(prod(point.sizes(value)) * ir.element_bytes(value) for value in arrays)
                products = (op for op in structured_ops(callee) if is_product(Structured.of(op)))
                work.operations += sum(2 * prod(point.extents(op)) for op in products)
    return works
