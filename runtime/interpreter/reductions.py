"""Reductions and contractions of whole arrays, for linalg and vector alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from gemmc.dialects import arith
from gemmc.dialects.core.contraction import MatmulLoops
from gemmc.limits import SUM_BLOCK
from gemmc.runtime.dtypes import Array
from gemmc.runtime.interpreter import arithmetic
from gemmc.runtime.interpreter.code import Kernel
from gemmc.runtime.interpreter.storage import DType

_WIDE = 64
"""From this many results on, a NumPy call for each step of a sum costs little."""


def _is_integer(dtype: DType) -> bool:
    return dtype.kind in "bi"


def combiner(kind: str, dtype: DType) -> Kernel:
    return arithmetic.function(arith.REDUCTIONS[kind, not _is_integer(dtype)].name, dtype)


def identity(kind: str, dtype: DType) -> Any:
    if not _is_integer(dtype):
        return dtype.type(arith.identity(kind, True, 8 * dtype.itemsize))
    number = arith.identity(kind, False, 1 if dtype.kind == "b" else 8 * dtype.itemsize)
    return arithmetic.wrapped(np.int64(number), dtype)


def aligned(array: Array, dims: Sequence[int], loops: Sequence[int]) -> Array:
    """A view with an axis for each of `loops`, of an array whose axes follow the loops `dims`."""
    ordered = array.transpose([dims.index(loop) for loop in loops if loop in dims])
    return ordered[(*(slice(None) if loop in dims else np.newaxis for loop in loops), ...)]


def fold(
    kind: str, total: Any, values: Array, axes: Sequence[int], mask: Array | None = None, in_pairs: bool = False
) -> Any:
    """`total` combined with `values` along `axes`. Unless `in_pairs`, floats are added and multiplied in order."""
    dtype, combine = values.dtype, combiner(kind, values.dtype)
    if mask is not None:
        values = np.where(mask.reshape(values.shape), values, identity(kind, dtype))
    values = values.transpose([*sorted(axes), *(axis for axis in range(values.ndim) if axis not in axes)])
    values = values.reshape(prod(values.shape[: len(axes)]), *values.shape[len(axes) :])
    if in_pairs or kind not in ("add", "mul") or _is_integer(dtype):
        while (half := len(values) // 2) > 0:
            if len(values) % 2:
                total = combine(total, values[-1])
            values = combine(values[:half], values[half : 2 * half])
    elif np.size(total) < _WIDE:
        running = np.add if kind == "add" else np.multiply
        return running.accumulate(np.concatenate([np.asarray(total)[np.newaxis], values]))[-1]
    for value in values:
        total = combine(total, value)
    return total


@dataclass(frozen=True)
class BlasCall:
    """A contraction as a batch of matrix products: for each operand, its axes in the three groups that these need."""

    groups: Sequence[Sequence[Sequence[int]]]

    @staticmethod
    def of(left: Sequence[int], right: Sequence[int], out: Sequence[int], dtype: DType) -> BlasCall | None:
        """From the loops that index each operand; None if that is no such batch, or must round at every step."""
        batch, m, n, k = MatmulLoops.of(left, right, out)
        operands = (left, (batch, m, k)), (right, (batch, k, n)), (out, (batch, m, n))
        exact = dtype.kind == "i" or dtype in (np.float32, np.float64)
        if not exact or any(len(dims) != sum(map(len, groups)) for dims, groups in operands):
            return None
        return BlasCall([[[dims.index(loop) for loop in group] for group in groups] for dims, groups in operands])

    @staticmethod
    def can_add_to(out: Array) -> bool:
        """NumPy starts each sum from +0, which would turn a sum of negative zeros positive."""
        return out.dtype.kind == "i" or not (out.view(f"u{out.itemsize}") == 1 << 8 * out.itemsize - 1).any()

    def add(self, left: Array, right: Array, out: Array) -> None:
        matrices = []
        for array, groups in zip((left, right), self.groups, strict=False):
            sizes = [prod(array.shape[axis] for axis in group) for group in groups]
            matrices.append(np.ascontiguousarray(array.transpose([*groups[0], *groups[1], *groups[2]])).reshape(sizes))
        out = out.transpose([axis for group in self.groups[2] for axis in group])
        for start in range(0, matrices[0].shape[-1], SUM_BLOCK):  # BLAS adds a matrix times a vector in order.
            block = slice(start, start + SUM_BLOCK)
            out += _matmul(matrices[0][..., block], matrices[1][:, block]).reshape(out.shape)


def _matmul(left: Array, right: Array) -> Array:
    if left.dtype.kind != "i":
        return np.asarray(left @ right)
    bound = left.shape[-1] * prod(max(-int(array.min()), int(array.max())) for array in (left, right))
    if bound < 2**53:  # Every partial sum is exact in f64, where NumPy is much faster.
        return np.asarray(left.astype(np.float64) @ right.astype(np.float64)).astype(np.int64).astype(left.dtype)
    return np.asarray(np.einsum("bmk,bkn->bmn", left, right))
