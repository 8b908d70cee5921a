"""Sorts the loops of a contraction into those of a batch of matmuls."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple


class MatmulLoops(NamedTuple):
    """`out[batch, m, n] += left[batch, m, k] * right[batch, k, n]`, where each name stands for any number of loops."""

    batch: list[int]
    m: list[int]
    n: list[int]
    k: list[int]

    @staticmethod
    def of(left: Collection[int | None], right: Collection[int | None], out: Sequence[int]) -> MatmulLoops:
        """From the loops that index each operand. One that a single operand has is in no group."""
        return MatmulLoops(
            batch=[loop for loop in out if loop in left and loop in right],
            m=[loop for loop in out if loop in left and loop not in right],
            n=[loop for loop in out if loop in right and loop not in left],
            k=[loop for loop in left if loop is not None and loop in right and loop not in out],
        )
