"""Puts dispatch.c in front of a Python function, which cuts the cost of a plain call from microseconds to nanoseconds.

A table is a row of 8-byte words, as `Table` in dispatch.c: a head, the frame if any arguments are bound in it, and
an `Operand` for each argument that the caller gives and for the result.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import accumulate
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from gemmc.errors import Error
from gemmc.runtime import cache as kernel_cache
from gemmc.runtime.dtypes import Array, dtype
from gemmc.runtime.native import POOL, Kernel, word_count, words
from gemmc.runtime.signature import Spec
from gemmc.runtime.toolchain import Compiler

_MAX_WORDS, _MAX_OPERANDS, _ANY = 256, 16, -1
_NUMBER_KINDS = {"f32": 2, "f64": 3, "index": 4, "i64": 4}
_OUT = sys.intern("out")


class Dispatcher:
    """`call` behaves as `general` does, and is quicker wherever one of the added kernels fits the arguments."""

    def __init__(self, general: Callable[..., Any], native: bool) -> None:
        self._kept: list[object] = []
        self._entries: list[object] = [partial(_keeping, self._kept, general)]
        loaded = native and library()
        self.call: Callable[..., Any] = general
        self.call_for_partial = general
        if loaded:
            entries = ctypes.py_object(self._entries)
            self.call, self.call_for_partial = (loaded.gemmc_dispatcher(entries, kind) for kind in (0, 1))

    def add(self, kernel: Kernel, bound: Mapping[int, Array]) -> None:
        arguments, results = kernel.signature.arguments, kernel.signature.results
        specs = (*arguments, *results)
        starts = [0, *accumulate(map(word_count, specs))]
        if kernel.prints or len(results) > 1 or len(specs) > _MAX_OPERANDS or starts[-1] > _MAX_WORDS:
            return
        operands = [
            _operand(spec, at, starts, at >= len(arguments)) for at, spec in enumerate(specs) if at not in bound
        ]
        if None in operands:
            return
        explain = partial(partial, kernel.fail)
        address = ctypes.cast(kernel.entry, ctypes.c_void_p).value
        head = [address, id(explain), kernel.threads, kernel.signature.loops, len(arguments) - len(bound), len(results)]
        frame = b"".join(words(spec, bound.get(at)) for at, spec in enumerate(specs) if bound)
        tail = [word for operand in operands for word in operand or ()]
        self._kept += (kernel, explain, bound)
        self._entries.append(
            np.array([*head, len(frame) // 8], np.int64).tobytes() + frame + np.array(tail, np.int64).tobytes()
        )


def _keeping(kept: object, general: Callable[..., Any], /, *arguments: object, **keywords: object) -> Any:
    """Calls `general`. `kept` holds on to what the tables point at."""
    return general(*arguments, **keywords)


def _operand(spec: Spec, number: int, starts: list[int], is_result: bool) -> list[int] | None:
    if not spec.is_array:
        simple = spec.kind == "scalar" and not is_result and spec.element in _NUMBER_KINDS
        return [_NUMBER_KINDS[spec.element], starts[number], 0, 0, 0, 0, 0] if simple else None
    sizes = [_ANY if size is None else size for size in spec.shape]
    for dim, like in enumerate(spec.like):
        sizes[dim] = -2 - (starts[like[0]] + 3 + like[1]) if like else sizes[dim]
    strides = [_ANY if stride is None else stride for stride in spec.strides or [None] * len(sizes)]
    if spec.offset or any((stride or 0) < 0 for stride in spec.strides or ()):
        return None
    if is_result and (_ANY in sizes or spec.kind != "tensor"):
        return None
    type = dtype(spec.element)
    head = [spec.strides is not None, starts[number], spec.written or is_result, len(sizes), type.itemsize]
    fixed_bytes = prod(sizes) * type.itemsize if spec.strides is None and None not in spec.shape else 0
    return [*head, fixed_bytes, id(type), *sizes, *strides]


@cache
def library() -> ctypes.PyDLL | None:
    """None on a Python or a NumPy whose objects dispatch.c does not know."""
    flags = ["-undefined", "dynamic_lookup"] * (sys.platform == "darwin")
    try:
        compiler = Compiler.find()
        text = Path(__file__).with_suffix(".c").read_text
        loaded, _ = kernel_cache.load(("dispatch", compiler.identity), lambda: (compiler.build(text(), flags), {}))
    except Error:
        return None
    api = ctypes.PyDLL(loaded._name, handle=loaded._handle)
    api.gemmc_start(*map(ctypes.py_object, (np.ndarray, np.empty, _OUT)), POOL, tuple.__basicsize__)
    first, array = np.int64(7).tobytes(), np.zeros((2, 3))
    samples = map(ctypes.py_object, ([first], first, array, array.dtype, (first,), {"a": 0, "b": 0}))
    if not api.gemmc_layout_holds(*samples, ctypes.c_void_p(array.ctypes.data)):
        return None
    api.gemmc_dispatcher.restype = ctypes.py_object
    return api
