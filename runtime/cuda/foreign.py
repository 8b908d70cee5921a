"""The GPU arrays of any library that has DLPack or `__cuda_array_interface__`, such as JAX and Numba.

Neither protocol lets gemmc tell a library when it is done with an array. So a call runs on the default stream, once
the arrays are ready there, and waits for its kernels before it returns.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p, py_object
from math import prod
from types import SimpleNamespace
from typing import Any
from weakref import finalize

import numpy as np

from gemmc.errors import Error
from gemmc.runtime.cuda.arrays import INTERFACE, GpuArray, Library, Strided
from gemmc.runtime.cuda.card import Stream, card, card_of
from gemmc.runtime.dtypes import dtype

_CUDA, _MANAGED = 2, 13
"""DLPack's kinds of device."""
_DEFAULT_STREAM = 1
"""As both protocols and the driver name it."""
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 6: "bool"}
_READ_ONLY = 1
_NAME = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_POINTER = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


class _Tensor(ctypes.Structure):
    """DLPack's DLTensor."""

    _fields_ = (
        *(("data", c_void_p), ("device", c_int32), ("card", c_int32), ("rank", c_int32)),
        *(("kind", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)),
        *(("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("offset", c_uint64)),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (("version", c_uint32 * 2), ("owner", c_void_p * 2), ("flags", c_uint64), ("tensor", _Tensor))


def _opened(capsule: object) -> tuple[_Tensor, int | None]:
    """Its tensor, and its flags if it has any. The capsule still owns them."""
    address = _POINTER(capsule, name := _NAME(capsule))
    if name == b"dltensor":
        return _Tensor.from_address(address), None
    return (whole := _Versioned.from_address(address)).tensor, whole.flags


def _row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(prod(shape[dim + 1 :]) for dim in range(len(shape)))


class DeviceArray:
    """A result, for a library that cannot make one. Any library takes it in place, through either protocol."""

    def __init__(self, shape: Sequence[int], type: np.dtype[Any], number: int) -> None:
        self.shape, self.dtype, self.card = tuple(shape), type, number
        with Stream(card(number), _DEFAULT_STREAM) as stream:
            self.address = stream.allocate(max(1, prod(shape) * type.itemsize))
        finalize(self, _release, number, self.address).atexit = False

    def _interface(self, type: str) -> dict[str, Any]:
        return {"shape": self.shape, "typestr": type, "data": (self.address, False), "strides": None, "version": 3}

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._interface(self.dtype.str)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self.card

    def __dlpack__(
        self, *, stream: int | None = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> object:
        """NumPy makes the capsule, of an array that it never reads. It is ready, so any stream may use it."""
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("gemmc lends this array only in place, on its own card")
        is_brain_float = self.dtype == dtype("bf16")
        interface = self._interface("<u2" if is_brain_float else self.dtype.str)
        holder = SimpleNamespace(owner=self, __array_interface__=interface)
        tensor, _ = _opened(capsule := np.asarray(holder).__dlpack__(max_version=max_version))
        tensor.device, tensor.card, tensor.kind = _CUDA, self.card, 4 if is_brain_float else tensor.kind
        return capsule


def _release(number: int, address: int) -> None:
    with Stream(card(number), _DEFAULT_STREAM) as stream:
        stream.synchronize_all()  # Whoever took it may have work in flight, on any stream.
        stream.release(address)


class _AnyLibrary(Library):
    def is_on_gpu(self, array: Any) -> bool:
        if hasattr(array, "__dlpack_device__"):
            with suppress(BufferError, RuntimeError, ValueError):
                return array.__dlpack_device__()[0] in (_CUDA, _MANAGED)
            return False
        return hasattr(array, INTERFACE)

    def describe(self, array: Any) -> GpuArray:
        if isinstance(array, DeviceArray):
            return GpuArray(
                Strided(array.address, array.shape, _row_major(array.shape), array.dtype), array.card, array, self
            )
        try:
            return self._by_dlpack(array) if hasattr(array, "__dlpack__") else self._by_interface(array)
        except (BufferError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise Error(f"a {type(array).__name__} on a GPU cannot be read as an array: {error}") from None

    def _by_dlpack(self, array: Any) -> GpuArray:
        try:
            capsule = array.__dlpack__(stream=_DEFAULT_STREAM, max_version=(1, 0))
        except TypeError:
            capsule = array.__dlpack__(stream=_DEFAULT_STREAM)
        tensor, flags = _opened(capsule)
        name = _KINDS[tensor.kind] + ("" if _KINDS[tensor.kind] == "bool" else str(tensor.bits))
        shape = tuple(tensor.shape[: tensor.rank]) if tensor.rank else ()
        strides = tuple(tensor.strides[: tensor.rank]) if tensor.strides else _row_major(shape)
        elements = Strided(
            (tensor.data or 0) + tensor.offset, shape, strides, dtype("bf16") if name == "bfloat16" else np.dtype(name)
        )
        is_writable = (
            not getattr(array, INTERFACE, {"data": (0, True)})["data"][1] if flags is None else not flags & _READ_ONLY
        )
        return GpuArray(elements, tensor.card, array, self, is_writable, capsule)

    def _by_interface(self, array: Any) -> GpuArray:
        facts = getattr(array, INTERFACE)
        (address, is_read_only), shape, type = facts["data"], tuple(facts["shape"]), np.dtype(facts["typestr"])
        steps = facts.get("strides") or [step * type.itemsize for step in _row_major(shape)]
        if facts.get("mask") is not None or not type.isnative or any(n % type.itemsize for n in (address, *steps)):
            raise ValueError("it is masked, misaligned or byte-swapped")
        number = card_of(address) if address else card().number
        if facts.get("stream") is not None:
            with Stream(card(number), facts["stream"]) as stream:
                stream.synchronize()
        elements = Strided(address, shape, tuple(step // type.itemsize for step in steps), type)
        return GpuArray(elements, number, array, self, not is_read_only)

    def glance(self, array: Any) -> None:
        """Each call must ask for its arrays anew, as that is what orders it after their writers."""

    def empty(self, shape: Sequence[int], type: np.dtype[Any], card: int) -> GpuArray:
        return self.describe(DeviceArray(shape, type, card))

    def stream(self, card: int) -> int:
        return _DEFAULT_STREAM

    def assign(self, target: Any, source: Any) -> None:
        to, given = self.describe(target), self.describe(source).elements
        if not (to.elements.is_dense and given.is_dense and to.elements[1::2] == given[1::2]):
            raise Error("this call must copy an array that is not row-major, which its library has to do; pass a copy")
        with Stream(card(to.card), _DEFAULT_STREAM) as stream:
            stream.copy(to.elements.address, given.address, prod(given.shape) * given.dtype.itemsize)
            stream.synchronize()

    def hand_over(self, results: list[Any], like: GpuArray) -> list[Any]:
        """They become arrays of the caller's library, if that has the Array API."""
        with Stream(card(like.card), _DEFAULT_STREAM) as stream:
            stream.synchronize()
        if not hasattr(like.owner, "__array_namespace__"):
            return results
        adopt = like.owner.__array_namespace__().from_dlpack
        return [adopt(result) if isinstance(result, DeviceArray) else result for result in results]


ANY_LIBRARY = _AnyLibrary()
