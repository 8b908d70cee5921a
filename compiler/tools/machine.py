"""What this machine can do at best, measured with two small kernels, and what a function asks of it."""

from __future__ import annotations

__lazy_modules__ = [
    "gemmc.compiler.pipeline",
    "gemmc.dialects",
    "gemmc.dialects.core.structured",
    "gemmc.runtime.interpreter",
    "xdsl.ir",
]

import timeit
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation

from gemmc.compiler.backends.interpreter import call
from gemmc.compiler.module import compile
from gemmc.compiler.pipeline import entry_points, make_runnable
from gemmc.dialects.core import ir
from gemmc.dialects.core.record import Trait
from gemmc.dialects.core.structured import Structured
from gemmc.runtime.arguments import laid_out
from gemmc.runtime.dtypes import Array, dtype
from gemmc.runtime.interpreter import Interpreter
from gemmc.target import select

_SUMS, _ROUNDS, _PAGE = 12, 100_000, 4096
LEAST_BYTES = 1 << 20
"""Fewer are read so soon that the time would be that of the call."""
_READ = """func.func @read(%x: tensor<?x1024xi32>, %y: tensor<?xi32>) -> tensor<?xi32> {
  %sums = linalg.reduce { arith.ori } ins(%x : tensor<?x1024xi32>) outs(%y : tensor<?xi32>) dimensions = [1]
  return %sums : tensor<?xi32>
}"""


def seconds(call: Callable[[], Any], run: float = 0.005) -> float:
    """The time of one call, in the best of some runs of about `run` seconds each."""
    number = max(1, int(run / min(timeit.repeat(call, number=1, repeat=3))))
    return min(timeit.repeat(call, number=number, repeat=9 if number > 1 else 4)) / number


def peak(element: str, threads: int) -> float:
    """Operations a second on factors of this type: one core's multiply-adds in registers, times the threads."""
    target, real = select(), "f64" if dtype(element).itemsize == 8 else "f32"
    lanes = target.lanes(dtype(real).itemsize)
    factor, sums, memory = f"vector<{lanes}x{real}>", f"vector<{_SUMS}x{lanes}x{real}>", f"{_SUMS}x{lanes}x{real}"
    spin = compile(f"""func.func @spin(%m: memref<{memory}>) {{
      %0 = arith.constant 0 : index  %1 = arith.constant 1 : index  %n = arith.constant {_ROUNDS} : index
      %first = vector.load %m[%0, %0] : memref<{memory}>, {sums}
      %row = vector.extract %first[0] : {factor} from {sums}
      %x = vector.broadcast %row : {factor} to {sums}
      %last = scf.for %i = %0 to %n step %1 iter_args(%sums = %first) -> ({sums}) {{
        %next = vector.fma %x, %x, %sums : {sums}
        scf.yield %next : {sums}
      }}
      vector.store %last, %m[%0, %0] : memref<{memory}>, {sums}
      return
    }}""")["spin"]
    terms = max([1, *(each.terms for each in target.dots if each.right == element.replace("i", "s") != "s16")])
    return threads * terms * 2 * _SUMS * lanes * _ROUNDS / seconds(partial(spin, np.zeros((_SUMS, lanes), dtype(real))))


def bandwidth(footprint: int, threads: int) -> float | None:
    """Bytes a second when so many are read again and again; None if they are too few to tell."""
    if footprint < LEAST_BYTES:
        return None
    read, pages = compile(_READ, threads=threads)["read"], footprint // _PAGE
    return pages * _PAGE / seconds(partial(read, np.ones((pages, _PAGE // 4), np.int32), np.zeros(pages, np.int32)))


class Work(NamedTuple):
    operations: int
    """The arithmetic in the bodies of its linalg ops, so two for a multiply-add."""
    bytes: int
    """Of its arguments and results."""
    element: str
    """The type of the first input of the op with the most operations."""
    values: list[Array]
    """What it gives, and then what it leaves in each memref argument."""
    sizes: dict[Operation, Sequence[int]]
    """The trip counts of the loops of each linalg op, when it last ran."""


def work_of(module: Operation, name: str, inputs: Sequence[Array]) -> Work:
    """Interprets the function, on copies of the inputs and without any schedule that the module holds."""
    counts, sizes = Counter[str](), dict["Operation", Sequence[int]]()

    def count(view: Structured, trips: Sequence[int]) -> None:
        arithmetic = sum(ir.is_a(op, Trait.ELEMENTWISE) and not ir.is_a(op, Trait.CONVERSION) for op in view.body.ops)
        counts[str(ir.element(view.operands[0]))] += arithmetic * prod(trips)
        sizes[view.op] = trips

    signature = entry_points(module)[name][1]
    specs = signature.arguments
    make_runnable(module)
    copies = [laid_out(array, spec, copy=spec.written) for array, spec in zip(inputs, specs, strict=True)]
    results = [np.asarray(result) for result in call(Interpreter(module, count), signature, copies, None)]
    written = [array for array, spec in zip(copies, specs, strict=True) if spec.written]
    footprint = sum(array.nbytes for array in (*inputs, *results))
    element = max(counts, key=counts.__getitem__, default="f32")
    return Work(counts.total(), footprint, element, [*results, *written], sizes)
