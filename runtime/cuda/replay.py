"""Makes a repeated call on GPU arrays cheap. A call that differs from an earlier one only in its addresses has passed
every check but that for overlaps, and needs only those addresses written into the same frame.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from ctypes import c_int64
from itertools import accumulate
from typing import Any

from gemmc.runtime.cpu import native
from gemmc.runtime.cuda.arrays import ALIGNMENT, GpuArray, Strided
from gemmc.runtime.cuda.kernel import GpuKernel
from gemmc.runtime.cuda.libraries import library_of
from gemmc.runtime.dtypes import Array
from gemmc.runtime.tensors import mark_written

_MOST = 1024


class Replay:
    """A call whose arrays were all on the GPU and used in place, and whose one result, if any, went to `offer`."""

    def __init__(
        self, kernel: GpuKernel, arguments: Sequence[Strided | Array], offer: GpuArray | None, like: GpuArray
    ) -> None:
        """`arguments` are all of them, the held ones too."""
        offers, signature = [offer.elements] if offer else [], kernel.whole
        specs = (*signature.arguments, *signature.results)
        starts = list(accumulate(map(native.word_count, specs), initial=0))
        arrays = [(at, value) for at, value in enumerate((*arguments, *offers)) if isinstance(value, Strided)]
        arrays = [(at, value) for at, value in arrays if at not in kernel.held.arrays]
        self._kernel, self._library, self._card = kernel, like.library, like.card
        self._frame = bytes(kernel.frame(arguments, offers))
        self._words = c_int64 * (len(self._frame) // 8)
        self._slots = [(starts[at] + 1, specs[at].offset * value.dtype.itemsize) for at, value in arrays]
        self._make = offer and like.library.maker(offer.owner)
        reaches = [value._replace(address=0).span for _, value in arrays]
        self._written = [number for number, (at, _) in enumerate(arrays) if specs[at].written or at == len(arguments)]
        self._clashes = [
            (one, other, low - reaches[one][1], high - reaches[one][0])
            for one in self._written
            for other, (low, high) in enumerate(reaches)
            if other != one
        ]
        """Two arrays overlap if the first one's address less the other's lies strictly between these bounds."""

    def run(self, arrays: list[object], addresses: list[int], out: object) -> tuple[object] | None:
        """`arrays` and `addresses` end with `out`, if there is one."""
        for number in self._written:
            if number < len(arrays):
                mark_written(arrays[number])
        if self._make and out is None:
            out, address = self._make()
            addresses.append(address)
        for one, other, low, high in self._clashes:
            if low < addresses[one] - addresses[other] < high:
                return None
        kernel, frame = self._kernel, self._words.from_buffer_copy(self._frame)
        for (slot, offset), address in zip(self._slots, addresses, strict=True):
            frame[slot] = address - offset
        with kernel.device.queue(self._card, self._library.stream(self._card)) as queue:
            kernel.start(queue, frame)
        assert not self._make or frame[self._slots[-1][0]] == addresses[-1], "the result has moved"
        return (out,)


class Replays(dict[Hashable, Replay]):
    def attempt(self, option: Hashable, given: Sequence[Any], out: object) -> tuple[Hashable, tuple[Any] | None]:
        """The call's key, if it has one, and its result in a tuple, if it could be replayed."""
        parts, arrays, addresses = [option, len(given)], [], []
        for value in given if out is None else (*given, out):
            if type(value) in (float, int, bool):
                parts.append(repr(value))
            elif (library := library_of(value)) and (found := library.glance(value)):
                parts += (found[0], found[1] % ALIGNMENT)
                arrays.append(value)
                addresses.append(found[1])
            else:
                return None, None
        replay = self.get(key := tuple(parts))
        return key, replay.run(arrays, addresses, out) if replay else None

    def remember(self, key: Hashable, replay: Replay | None) -> None:
        if len(self) >= _MOST:
            self.clear()
        if key and replay:
            self[key] = replay
