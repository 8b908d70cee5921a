"""Calls an entry point of an emitted launcher, on a card or on the simulator, with arrays of the host."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol
from weakref import finalize

import numpy as np

from gemmc.errors import Diagnostic, Error, Source
from gemmc.runtime.cpu import native
from gemmc.runtime.cuda.arrays import Strided
from gemmc.runtime.dtypes import Array, dtype
from gemmc.runtime.signature import Signature, Spec


class Queue(Protocol):
    """A stream of a device. Its work is done in order."""

    @property
    def number(self) -> int:
        """Of its device."""

    @property
    def allocate(self) -> Callable[[int], int]: ...
    @property
    def release(self) -> Callable[[int], None]: ...
    @property
    def copy(self) -> Callable[[int, int, int], None]: ...
    def synchronize(self) -> None: ...
    def synchronize_all(self) -> None:
        """Wait for the other streams of the device too."""

    def run(self, symbol: str, frame: object) -> tuple[int, int]:
        """The site that failed, or 0, and CUDA's error code."""

    def explain(self, code: int) -> str: ...


class Device(Protocol):
    def queue(self, number: int | None = None, stream: int = 0) -> AbstractContextManager[Queue]: ...


def _strided(array: Array) -> Strided:
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return Strided(array.ctypes.data, array.shape, strides, array.dtype)


def upload(queue: Queue, array: Array, cleanup: ExitStack) -> Strided:
    """A copy with the same strides."""
    elements = _strided(array)
    low, high = elements.span
    cleanup.callback(queue.release, memory := queue.allocate(max(1, high - low)))
    if high > low:
        queue.copy(memory, low, high - low)
    return elements._replace(address=memory + elements.address - low)


def _download(queue: Queue, elements: Strided) -> Array:
    (low, high), size = elements.span, elements.dtype.itemsize
    if high == low:
        return np.empty(elements.shape, elements.dtype)
    room = np.empty((high - low) // size, elements.dtype)
    queue.copy(room.ctypes.data, low, high - low)
    queue.synchronize()
    return np.ndarray(elements.shape, room.dtype, room, elements.address - low, [n * size for n in elements.strides])


def _words(spec: Spec, value: Strided | Array | None) -> bytes:
    if not isinstance(value, Strided):
        return native.words(spec, value)
    start = value.address - spec.offset * value.dtype.itemsize
    return struct.pack(f"{3 + 2 * len(value.shape)}q", 0, start, spec.offset, *value.shape, *value.strides)


class Held:
    """Constants and bound arguments, by position. A device gets its copies at its first call, and keeps them."""

    def __init__(self, arrays: Mapping[int, Array]) -> None:
        self.arrays, self._copies = arrays, dict[object, dict[int, Strided]]()

    def on(self, device: Device, queue: Queue) -> Mapping[int, Strided]:
        if (key := queue.number) not in self._copies:
            with ExitStack() as cleanup:
                copies = {at: upload(queue, array, cleanup) for at, array in self.arrays.items()}
                if copies:
                    queue.synchronize()  # Another stream may use them next.
                    finalize(self, _release, device, key, list(copies.values())).atexit = False
                cleanup.pop_all()
            self._copies[key] = copies
        return self._copies[key]


def _release(device: Device, number: int, copies: Sequence[Strided]) -> None:
    with device.queue(number) as queue:
        queue.synchronize_all()
        for copy in copies:
            queue.release(copy.span[0])


@dataclass(frozen=True)
class GpuKernel:
    device: Device
    symbol: str
    whole: Signature
    """With the arguments that it holds itself."""
    on_device: bool
    """Whether its arrays are in the device's memory. If not, it moves what its launches need by itself."""
    failures: Sequence[Diagnostic]
    prints: bool
    source: Source
    module_for_card: Callable[[int | None], Mapping[str, tuple[Signature, Any]]] | None
    held: Held

    @cached_property
    def signature(self) -> Signature:
        """What a caller passes."""
        free = [at for at in range(len(self.whole.arguments)) if at not in self.held.arrays]

        def renumbered(spec: Spec) -> Spec:
            """A size that follows from a held array is known."""
            sources = list(zip(spec.shape, spec.like or [None] * len(spec.shape), strict=True))
            shape = [
                self.held.arrays[like[0]].shape[like[1]] if like and like[0] not in free else size
                for size, like in sources
            ]
            return spec._replace(
                shape=shape,
                like=[(free.index(like[0]), like[1]) if like and like[0] in free else None for _, like in sources],
            )

        return self.whole._replace(
            arguments=[self.whole.arguments[at] for at in free], results=[*map(renumbered, self.whole.results)]
        )

    def bind(self, arrays: Mapping[int, Array]) -> GpuKernel:
        """It holds these arrays too, by their positions among all arguments."""
        return replace(self, held=Held({**self.held.arrays, **arrays}))

    def with_held(self, queue: Queue, arguments: Sequence[Strided | Array]) -> list[Strided | Array]:
        given, held = iter(arguments), self.held.on(self.device, queue)
        return [held[at] if at in held else next(given) for at in range(len(self.whole.arguments))]

    def for_card(self, number: int | None) -> GpuKernel:
        """This function as it is built for a card, by default the current one."""
        built = self.module_for_card(number)[self.whole.name][1] if self.module_for_card else self
        return self if built.device is self.device else replace(built, held=self.held)

    def __call__(self, arguments: Sequence[Array], offers: Sequence[Array | None]) -> list[Any]:
        return self.for_card(None)._call_with_copies(arguments, offers)

    def _call_with_copies(self, arguments: Sequence[Array], offers: Sequence[Array | None]) -> list[Any]:
        with self.device.queue() as queue, ExitStack() as cleanup:
            moved = [
                upload(queue, array, cleanup) if self.on_device and spec.is_array else array
                for spec, array in zip(self.signature.arguments, arguments, strict=True)
            ]
            results = self.run(queue, moved, [None] * len(offers) if self.on_device else offers, cleanup)
            queue.synchronize()
            for spec, array, copy in zip(self.signature.arguments, arguments, moved, strict=True):
                if spec.written and isinstance(copy, Strided):
                    array[...] = _download(queue, copy)
            return [_download(queue, result) if isinstance(result, Strided) else result for result in results]

    def frame(self, arguments: Sequence[Strided | Array], offers: Sequence[Strided | Array | None]) -> bytearray:
        """Of all arguments, the held ones too."""
        specs = (*self.whole.arguments, *self.whole.results)
        return bytearray(b"".join(map(_words, specs, (*arguments, *offers))) + bytes(8))

    def start(self, queue: Queue, frame: object) -> None:
        if self.prints:
            sys.stdout.flush()
        failure, code = queue.run(self.symbol, frame)
        if self.prints:
            queue.synchronize()
            native.flush()
        if failure:
            _, message, place = self.failures[failure - 1]
            with self.source.quoted_in_errors():
                raise Error(message.removesuffix("failed") + queue.explain(code) if code else message, place)

    def run(
        self,
        queue: Queue,
        arguments: Sequence[Strided | Array],
        offers: Sequence[Strided | Array | None],
        cleanup: ExitStack,
    ) -> list[Any]:
        """Start the work. A result in the device's memory is a `Strided`, which lives until `cleanup` ends."""
        specs, results, frame = (
            self.signature.results,
            list[Any](),
            self.frame(self.with_held(queue, arguments), offers),
        )
        self.start(queue, ctypes.byref(ctypes.c_char.from_buffer(frame)))
        start = 8 * sum(map(native.word_count, self.whole.arguments))
        for spec, offer in zip(specs, offers, strict=True):
            count, rank = native.word_count(spec), len(spec.shape)
            if self.on_device and spec.is_array:
                allocated, aligned, offset, *numbers = struct.unpack_from(f"{count}q", frame, start)
                if allocated:
                    cleanup.callback(queue.release, allocated)
                type = dtype(spec.element)
                results.append(Strided(aligned + offset * type.itemsize, (*numbers[:rank],), (*numbers[rank:],), type))
            else:
                assert not isinstance(offer, Strided)
                results.append(native.result(spec, np.frombuffer(frame, np.int64, count, start), offer))
            start += 8 * count
        return results
