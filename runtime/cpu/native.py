"""Calls an entry point of emitted C. A frame is a row of 8-byte words: MLIR's memref descriptors, and scalars."""

from __future__ import annotations

import ctypes
import os
import sys
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from math import prod
from typing import Any, NoReturn

import numpy as np

from gemmc.errors import Diagnostic, Error, Source
from gemmc.host import LIBC
from gemmc.runtime.arguments import describe
from gemmc.runtime.dtypes import Array, dtype
from gemmc.runtime.signature import Signature, Spec

_POOL_BYTES = 1024


@cache
def pool() -> ctypes.c_void_p:
    """The `gemmc_pool` of threads.h that all kernels share. It is never freed: its threads outlive the interpreter."""
    allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(("aligned_alloc", LIBC))
    memory = ctypes.c_void_p(allocate(64, _POOL_BYTES))
    clear = partial(ctypes.memset, memory, 0, _POOL_BYTES)
    clear()
    os.register_at_fork(after_in_child=clear)
    return memory


def flush() -> None:
    """Write out what native code has printed."""
    LIBC.fflush(None)


def word_count(spec: Spec) -> int:
    if spec.is_array:
        return 3 + 2 * len(spec.shape)
    return -(-prod(size or 0 for size in spec.shape) * dtype(spec.element).itemsize // 8)


def words(spec: Spec, array: Array | None) -> bytes:
    if array is None or not spec.is_array:
        return (b"" if array is None else array.tobytes()).ljust(8 * word_count(spec), b"\0")
    start = array.ctypes.data - spec.offset * array.itemsize
    strides = (stride // array.itemsize for stride in array.strides)
    return np.array([0, start, spec.offset, *array.shape, *strides], np.int64).tobytes()


@dataclass(frozen=True)
class Kernel:
    entry: Any
    signature: Signature
    failures: Sequence[Diagnostic]
    threads: int
    prints: bool
    stateful: bool
    source: Source
    prepare: Kernel | None = None
    """What runs once, on `bound`. Its results follow the arguments in each frame."""
    bound: Sequence[Array] = ()

    @cached_property
    def prepared(self) -> tuple[bytes, list[Array]]:
        """Their words, and the arrays that those point at."""
        specs = self.prepare.signature.results if self.prepare else []
        arrays = self.prepare(self.bound, [None] * len(specs)) if self.prepare else []
        return b"".join(map(words, specs, arrays)), arrays

    def frame(self, arguments: Sequence[Array | None], offers: Sequence[Array | None], prepared: bytes) -> bytes:
        given = b"".join(map(words, self.signature.arguments, arguments))
        return given + prepared + b"".join(map(words, self.signature.results, offers))

    def __call__(self, arguments: Sequence[Array], offers: Sequence[Array | None]) -> list[Any]:
        prepared = self.prepared  # Two threads may each make their own, so this one keeps hold of what it got.
        frame = np.frombuffer(bytearray(self.frame(arguments, offers, prepared[0]) + bytes(8)), np.int64)
        if self.prints:
            sys.stdout.flush()
        failure = self.entry(ctypes.c_void_p(frame.ctypes.data), self.threads, pool())
        if self.prints:
            flush()
        if failure:
            self.fail(failure, *arguments)
        results, start = [], sum(map(word_count, self.signature.arguments)) + len(prepared[0]) // 8
        for spec, offer in zip(self.signature.results, offers, strict=True):
            results.append(result(spec, frame[start : start + word_count(spec)], offer))
            start += word_count(spec)
        return results

    def fail(self, number: int, *arguments: Any) -> NoReturn:
        _, message, place = self.failures[number - 1]
        shapes = ", ".join(describe(value) if np.ndim(value) else str(value) for value in arguments)
        with self.source.quoted_in_errors():
            raise Error(message, place, [Diagnostic("note", f"the arguments are {shapes}")] if shapes else [])


class _Memory:
    """Shows native memory to NumPy."""

    def __init__(self, address: int, shape: Sequence[int], strides: Sequence[int], size: int) -> None:
        layout = {"shape": tuple(shape), "strides": tuple(stride * size for stride in strides)}
        self.__array_interface__ = {"version": 3, "typestr": f"|V{size}", "data": (address, False), **layout}


def result(spec: Spec, words: Array, offer: Array | None) -> Any:
    type, rank = dtype(spec.element), len(spec.shape)
    if not spec.is_array:
        shape = [size or 0 for size in spec.shape]
        return words.view(type)[: prod(shape)].reshape(shape).copy()[()]
    allocated, aligned, offset, *numbers = words.tolist()
    if offer is not None and aligned == offer.ctypes.data and tuple(numbers[:rank]) == offer.shape:
        return offer
    memory = _Memory(aligned + offset * type.itemsize, numbers[:rank], numbers[rank:], type.itemsize)
    array = np.asarray(memory).view(type)
    if not allocated:  # It is an argument's, a global's or another result's.
        return array.copy()
    weakref.finalize(memory, LIBC.free, ctypes.c_void_p(allocated)).atexit = False
    return array
