"""The libraries of GPU arrays. PyTorch and CuPy are asked directly, which is quicker than any protocol."""

from __future__ import annotations

__lazy_modules__ = ["gemmc.runtime.cuda.foreign"]

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any

import numpy as np

from gemmc.errors import Error
from gemmc.runtime.cuda.arrays import INTERFACE, GpuArray, Library, Strided
from gemmc.runtime.cuda.foreign import ANY_LIBRARY
from gemmc.runtime.dtypes import dtype


class _Torch(Library):
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)

    def is_on_gpu(self, array: Any) -> bool:
        return bool(array.is_cuda)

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
    """Whoever holds an array of PyTorch or of CuPy has imported that."""
    if (kind := type(value)) not in _LIBRARIES:
        bases = ((getattr(sys.modules.get(name), base, ()), name, library) for name, base, library in _KNOWN)
        known = next((new(sys.modules[name]) for base, name, new in bases if issubclass(kind, base)), None)
        has_protocol = hasattr(kind, "__dlpack_device__") or hasattr(kind, INTERFACE) or hasattr(value, INTERFACE)
        _LIBRARIES[kind] = known or (ANY_LIBRARY if has_protocol and not issubclass(kind, np.ndarray) else None)
    return _LIBRARIES[kind]


def is_on_gpu(value: object) -> bool:
    return (library := library_of(value)) is not None and library.is_on_gpu(value)


def on_gpu(value: object) -> GpuArray | None:
    library = library_of(value)
    return library.describe(value) if library and library.is_on_gpu(value) else None
