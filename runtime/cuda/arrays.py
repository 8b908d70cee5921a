"""Arrays in a GPU's memory: where their elements lie, and the libraries that own them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gemmc.runtime.dtypes import Array

ALIGNMENT = 16
"""A kernel may count on this of an array without a layout."""
INTERFACE = "__cuda_array_interface__"


class Strided(NamedTuple):
    address: int
    """Of the first element."""
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    dtype: np.dtype[Any]

    @property
    def span(self) -> tuple[int, int]:
        """The address of its lowest byte, and of the one after its highest."""
        low, high, size = self.address, self.address + self.dtype.itemsize, self.dtype.itemsize
        for length, stride in zip(self.shape, self.strides, strict=True):
            if not length:
                return self.address, self.address
            if stride < 0:
                low += (length - 1) * stride * size
            else:
                high += (length - 1) * stride * size
        return low, high

    @property
    def is_dense(self) -> bool:
        step = 1
        for length, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if length > 1 and stride != step:
                return 0 in self.shape
            step *= length
        return True

    def may_overlap(self, other: Strided) -> bool:
        (low, high), (other_low, other_high) = self.span, other.span
        return max(low, other_low) < min(high, other_high)


class GpuArray(NamedTuple):
    elements: Strided
    card: int
    owner: Any
    library: Library
    is_writable: bool = True
    loan: object = None
    """What keeps its memory in place, if its owner does not."""


class Library(ABC):
    """Each makes its arrays on the stream that is current in it, which is the one that gemmc launches on."""

    @abstractmethod
    def describe(self, array: Any) -> GpuArray: ...

    def is_on_gpu(self, array: Any) -> bool:
        return True

    @abstractmethod
    def glance(self, array: Any) -> tuple[Hashable, int] | None:
        """Quickly, all that `describe` depends on, and the address apart. None if it is no plain array on a GPU."""

    def maker(self, array: Any) -> Callable[[], tuple[Any, int]]:
        """What makes dense arrays of this one's shape and type, and gives each with its address."""
        (_, shape, _, type), card, *_ = self.describe(array)
        return lambda: ((made := self.empty(shape, type, card)).owner, made.elements.address)

    @abstractmethod
    def empty(self, shape: Sequence[int], type: np.dtype[Any], card: int) -> GpuArray: ...

    @abstractmethod
    def stream(self, card: int) -> int: ...

    def copy(self, array: GpuArray) -> GpuArray:
        """A dense one, on a multiple of 256."""
        copied = self.empty(array.elements.shape, array.elements.dtype, array.card)
        self.assign(copied.owner, array.owner)
        return copied

    def assign(self, target: Any, source: Any) -> None:
        target[...] = source

    def hand_over(self, results: list[Any], like: GpuArray) -> list[Any]:
        """The results of a call that has been started, as its caller gets them."""
        return results


def stand_in(elements: Strided) -> Array:
    """A NumPy array of this shape, type and layout, for code that checks arrays. It has no elements to read."""
    strides = [stride * elements.dtype.itemsize for stride in elements.strides]
    bits = as_strided(np.empty(1, f"V{elements.dtype.itemsize}"), elements.shape, strides, writeable=False)
    return bits.view(elements.dtype)
