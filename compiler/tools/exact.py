"""Data on which no order of summation rounds, and the comparison of results.

A sum of products of small integers is exact while no partial sum outgrows its type, and the same sum on the data's
magnitudes bounds every partial sum. So the program is first run on the magnitudes, and the data are thinned until all
that it computes is a small integer. Where none are, as after a division or an exp, floats get a tolerance.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from xdsl.ir import Operation

from gemmc.compiler.pipeline import make_runnable
from gemmc.compiler.tools.point import Point, Unknown
from gemmc.dialects.core import ir
from gemmc.dialects.core.structured import Structured, structured_ops
from gemmc.runtime.dtypes import Array, dtype
from gemmc.runtime.interpreter import Interpreter
from gemmc.runtime.interpreter.calls import Function
from gemmc.runtime.interpreter.code import Code, Frame
from gemmc.runtime.interpreter.storage import MemRef, dtype_of

THINNINGS = ((31, 1.0), (4, 1.0), (1, 1.0), (1, 1 / 4), (1, 1 / 16), (1, 1 / 64))
"""The largest magnitude, and the share of the floats that are not zero."""
SIGNS = ((-1, 1), (1,), (-1,))
"""Data of one sign show a zero that has crept into a minimum or a maximum."""


def data(shape: Sequence[int], element: str, random: np.random.Generator, thinning: int, signs: Sequence[int]) -> Array:
    """An integer is never 0, so that it may divide. Bytes start with their whole range, as their sums may saturate."""
    (most, share), size = THINNINGS[thinning], tuple(shape)
    if element == "i1":
        return np.asarray(random.integers(0, 2, size, bool))
    values = random.integers(1, 127 if element == "i8" and not thinning else most, size, np.int8, endpoint=True)
    if element != "index":
        values = values * random.choice(np.array(signs, np.int8), size)
    if share < 1 and size and is_float(dtype(element)):
        values = values * (random.random(size, np.float32) < share)
    return np.asarray(values).astype(dtype(element))


def is_float(type: np.dtype[Any]) -> bool:
    return type.kind == "f" or type.name == "bfloat16"


class Verdict(NamedTuple):
    whole: bool
    """Whether all floats were integers."""
    small: bool
    """Whether all were so small that their type holds every integer below them."""


class Probe(Interpreter):
    """An interpreter that keeps the last value of everything that it computes."""

    def __init__(self, module: Operation) -> None:
        make_runnable(module := module.clone())
        super().__init__(module)
        self._frames: dict[Operation, Frame] = {}

    def function(self, op: Operation) -> Function:
        if op.regions[0].first_block is None or op in self._functions:
            return super().function(op)
        code = Code(self, op)
        body = code.block(ir.body(op))

        def run(arguments: Sequence[Any]) -> Sequence[Any]:
            frame = self._frames[op] = code.initial.copy()
            return body(frame, arguments)

        return self._functions.setdefault(op, run)

    def _floats(self) -> Iterator[Array]:
        for value in (value for frame in self._frames.values() for value in frame):
            value = value.array if isinstance(value, MemRef) else value
            if isinstance(value, np.ndarray | np.generic) and is_float(value.dtype):
                yield np.asarray(value)

    def verdict(self) -> Verdict:
        whole = small = True
        for array in self._floats():
            wide = array.astype(np.result_type(np.float32, array) if array.dtype.kind == "f" else np.float32)
            wide = wide[wide > -np.inf]  # NaN marks what was never written, and -inf starts a maximum.
            whole &= bool(np.all(wide == np.rint(wide)))
            small &= bool(np.all(np.abs(wide) < 2 / epsilon(array.dtype)))
        return Verdict(whole, small)


def epsilon(type: np.dtype[Any]) -> float:
    return float(ml_dtypes.finfo(type).eps)  # type: ignore[no-untyped-call]


def tolerance(module: Operation) -> float:
    """Half the digits of the narrowest float that the module computes with; 0 if it has none."""
    values = (value for op in ir.walk(module) for value in op.results if ir.is_float(value))
    return float(max((epsilon(dtype_of(value)) for value in values), default=0.0) ** 0.5)


def summation_error(module: Operation, point: Point) -> float:
    """The most that a sum in a linalg op may lose if every step rounds, relative to its terms' magnitudes."""
    errors = [0.0]
    for view in map(Structured.of, structured_ops(module)):
        with suppress(Unknown):
            terms = prod(point.extents(view.op)[loop] for loop in view.reductions)
            errors += [terms * epsilon(dtype_of(output)) / 2 for output in view.outputs if ir.is_float(output)]
    return max(errors)


def differing(expected: Array, found: Array, relative: float) -> Array:
    """Marks the elements that differ. All NaNs are equal, and so are the two zeros, whose sign depends on the order."""
    if not is_float(expected.dtype):
        return np.asarray(expected != found)
    expected, found = expected.astype(np.float64), found.astype(np.float64)
    finite = np.abs(expected[np.isfinite(expected)]) if relative else np.zeros(0)
    typical = max(1.0, float(np.median(finite))) if finite.size else 1.0
    return np.asarray(~np.isclose(found, expected, relative, relative * typical, equal_nan=True))
