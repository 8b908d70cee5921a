"""What one kernel behind `matmul`, `gemm` and `einsum` computes: its types, loops and layouts."""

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
    strides: tuple[int | None, ...]
    """In elements, where the kernel knows them."""

    @staticmethod
    def of(array: Array, loops: Sequence[str]) -> Operand:
        """It knows along which of its last two dimensions the elements are adjacent."""
        dims = range(array.ndim)[-2:][::-1]
        adjacent = (
            dim for dim in dims if array.strides[dim] == array.itemsize or array.shape[dim] < 2 or not array.size
        )
        unit = next(adjacent, None)
        strides = tuple(1 if dim == unit else None for dim in range(array.ndim))
        return Operand(element(array.dtype), array.dtype.kind != "u", tuple(loops), strides)


class Length(NamedTuple):
    """What a kernel knows of the length of a loop."""

    size: int
    """What it is planned for."""
    least: int = 1
    most: int | None = None

    @property
    def is_exact(self) -> bool:
        return self.least == self.most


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
    """`result[loops] = activation(alpha * sum of a * b + beta * c)`; without `epilogue`, the bare sum."""

    a: Operand
    b: Operand | None
    loops: Loops
    result: str
    epilogue: Epilogue | None = None
    c: Operand | None = None
    lengths: tuple[Length, ...] = ()
    """Of `loops` and then of `reductions`. Without them, the kernel has versions for all sizes."""

    @property
    def operands(self) -> dict[str, Operand]:
        return {name: operand for name, operand in zip("abc", (self.a, self.b, self.c), strict=True) if operand}

    @property
    def reductions(self) -> Loops:
        return tuple(sorted({loop for operand in self.operands.values() for loop in operand.loops} - {*self.loops}))

    @property
    def accumulator(self) -> str:
        return {"f16": "f32", "bf16": "f32", "i8": "i32", "i16": "i32"}.get(self.result, self.result)

    def origin(self, loop: str) -> tuple[int, int]:
        """The first operand that has the loop, and the dimension in which it does."""
        return next(
            (at, each.loops.index(loop)) for at, each in enumerate(self.operands.values()) if loop in each.loops
        )
