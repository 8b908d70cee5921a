"""Arrays in a GPU's memory: where their elements lie, and the libraries that own them, PyTorch and CuPy."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gemmc.errors import Error
from gemmc.runtime.dtypes import Array, dtype

ALIGNMENT = 16
"""A kernel may count on this of an array without a layout."""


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


class Library(ABC):
    """Each makes its arrays on the stream that is current in it, which is the one that gemmc launches on."""

    @abstractmethod
    def describe(self, array: Any) -> GpuArray: ...

    @abstractmethod
    def glance(self, array: Any) -> tuple[Hashable, int] | None:
        """Quickly, all that `describe` depends on, and the address apart. None if it is no plain array on a GPU."""

    @abstractmethod
    def maker(self, array: Any) -> Callable[[], tuple[Any, int]]:
        """What makes dense arrays of this one's shape and type, and gives each with its address."""

    @abstractmethod
    def empty(self, shape: Sequence[int], type: np.dtype[Any], card: int) -> GpuArray: ...

    @abstractmethod
    def stream(self, card: int) -> int: ...

    def copy(self, array: GpuArray) -> GpuArray:
        """A dense one, on a multiple of 256."""
        copied = self.empty(array.elements.shape, array.elements.dtype, array.card)
        copied.owner[...] = array.owner
        return copied


class _Torch(Library):
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)

    def describe(self, array: Any) -> GpuArray:
        if array.requires_grad and self._torch.is_grad_enabled():
            raise Error("gemmc computes no gradients; detach the tensor, or call it under torch.no_grad()")
        if array.layout is not self._torch.strided or array.is_neg():
            raise Error("this tensor is sparse or lazily negated; call to_dense() or resolve_neg() first")
        elements = Strided(array.data_ptr(), tuple(array.shape), array.stride(), _numpy_type(array.dtype))
        return GpuArray(elements, array.get_device(), array, self)

    def glance(self, array: Any) -> tuple[Hashable, int] | None:
        if not array.is_cuda or array.layout is not self._torch.strided or array.is_neg():
            return None
        learns = array.requires_grad and self._torch.is_grad_enabled()
        return (array.dtype, array.shape, array.stride(), array.get_device(), learns), array.data_ptr()

    def maker(self, array: Any) -> Callable[[], tuple[Any, int]]:
        empty, shape, type, card = self._torch.empty, array.shape, array.dtype, array.get_device()
        return lambda: (made := empty(shape, dtype=type, device=card), made.data_ptr())

    def empty(self, shape: Sequence[int], type: np.dtype[Any], card: int) -> GpuArray:
        return self.describe(self._torch.empty(shape, dtype=getattr(self._torch, _name(type)), device=card))

    def stream(self, card: int) -> int:
        return int(self._raw_stream(card) if self._raw_stream else self._torch.cuda.current_stream(card).cuda_stream)


class _CuPy(Library):
    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy

    def describe(self, array: Any) -> GpuArray:
        size, address = array.dtype.itemsize, array.data.ptr
        if any(number % size for number in (address, *array.strides)) or not array.dtype.isnative:
            raise Error("this CuPy array's elements are misaligned or byte-swapped; copy it first")
        elements = Strided(address, array.shape, tuple(stride // size for stride in array.strides), array.dtype)
        return GpuArray(elements, array.device.id, array, self)

    def glance(self, array: Any) -> tuple[Hashable, int]:
        return (array.dtype, array.shape, array.strides, array.device.id), array.data.ptr

    def maker(self, array: Any) -> Callable[[], tuple[Any, int]]:
        shape, type, card = array.shape, array.dtype, array.device.id
        return lambda: ((made := self.empty(shape, type, card)).owner, made.elements.address)

    def empty(self, shape: Sequence[int], type: np.dtype[Any], card: int) -> GpuArray:
        with self._cupy.cuda.Device(card):
            return self.describe(self._cupy.empty(shape, type))

    def stream(self, card: int) -> int:
        return int(self._cupy.cuda.get_current_stream(card).ptr)


_KNOWN: Sequence[tuple[str, str, Callable[[Any], Library]]] = (
    ("torch", "Tensor", cache(_Torch)),
    ("cupy", "ndarray", cache(_CuPy)),
)
_LIBRARIES: dict[type, Library | None] = {}
"""By the class of an array."""


@cache
def _name(type: np.dtype[Any]) -> str:
    return type.name


@cache
def _numpy_type(type: object) -> np.dtype[Any]:
    try:
        return dtype("bf16") if (name := str(type).removeprefix("torch.")) == "bfloat16" else np.dtype(name)
    except TypeError:
        raise Error(f"gemmc cannot compute with {type}") from None


def library_of(value: object) -> Library | None:
    """Whoever holds such an array has imported its library."""
    if (kind := type(value)) not in _LIBRARIES:
        bases = ((getattr(sys.modules.get(name), base, ()), name, library) for name, base, library in _KNOWN)
        _LIBRARIES[kind] = next((new(sys.modules[name]) for base, name, new in bases if issubclass(kind, base)), None)
    return _LIBRARIES[kind]


def is_on_gpu(value: object) -> bool:
    return library_of(value) is not None and getattr(value, "is_cuda", True)


def on_gpu(value: object) -> GpuArray | None:
    library = library_of(value)
    return library.describe(value) if library and getattr(value, "is_cuda", True) else None


def stand_in(elements: Strided) -> Array:
    """A NumPy array of this shape, type and layout, for code that checks arrays. It has no elements to read."""
    strides = [stride * elements.dtype.itemsize for stride in elements.strides]
    bits = as_strided(np.empty(1, f"V{elements.dtype.itemsize}"), elements.shape, strides, writeable=False)
    return bits.view(elements.dtype)
