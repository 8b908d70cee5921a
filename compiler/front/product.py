"""What one kernel behind `matmul` and `gemm` computes: its types, ranks and layouts, but no sizes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gemmc.errors import Error
from gemmc.runtime.dtypes import ELEMENTS, Array, element_of

Loops = tuple[str, ...]


class Operand(NamedTuple):
    element: str
    signed: bool
    loops: Loops
    unit: int | None
    """The dimension whose elements are adjacent in memory."""

    @staticmethod
    def of(array: Array, loops: Sequence[str]) -> Operand:
        dims = range(array.ndim)[-2:][::-1]
        adjacent = (
            dim for dim in dims if array.strides[dim] == array.itemsize or array.shape[dim] < 2 or not array.size
        )
        return Operand(element(array.dtype), array.dtype.kind != "u", tuple(loops), next(adjacent, None))

    @property
    def not_unit(self) -> range:
        """The dimensions that `of` has passed over. It would pick one of them if its elements were adjacent."""
        return range(len(self.loops))[-2:] if self.unit is None else range(self.unit + 1, len(self.loops))


@cache
def element(type: np.dtype[Any]) -> str:
    """MLIR's integers have no sign."""
    if (name := element_of(np.dtype(f"i{type.itemsize}") if type.kind == "u" else type)) not in ELEMENTS:
        raise Error(f"cannot multiply arrays of {type}; use a float, integer or bool type")
    return name


class Epilogue(NamedTuple):
    activation: str | None = None
    reads_c: bool = True
    """Not when beta is 0. The kernel then takes c for its type and shape alone, so that NaN in it cannot spread."""


@dataclass(frozen=True)
class Product:
    """`result[loops] = activation(alpha * sum over k of a * b + beta * c)`; without `epilogue`, the bare sum."""

    a: Operand
    b: Operand
    loops: Loops
    result: str
    epilogue: Epilogue | None = None
    c: Operand | None = None

    @property
    def operands(self) -> dict[str, Operand]:
        return {"a": self.a, "b": self.b} | ({"c": self.c} if self.c else {})

    @property
    def accumulator(self) -> str:
        return {"f16": "f32", "bf16": "f32", "i8": "i32", "i16": "i32"}.get(self.result, self.result)

    def shared_sizes(self) -> list[list[tuple[int, int] | None]]:
        """For each dimension of each array, the first other that runs over the same loop."""
        shared = []
        for at, operand in enumerate(self.operands.values()):
            origins = map(self.origin, operand.loops)
            shared.append([None if origin == (at, dim) else origin for dim, origin in enumerate(origins)])
        return shared

    def origin(self, loop: str) -> tuple[int, int]:
        """The first operand that has the loop, and the dimension in which it does."""
        return next(
            (at, each.loops.index(loop)) for at, each in enumerate(self.operands.values()) if loop in each.loops
        )
