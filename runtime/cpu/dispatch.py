"""Puts dispatch.c in front of a Python function, which cuts the cost of a plain call from microseconds to nanoseconds.

A table is a row of 8-byte words, as `Table` in dispatch.c: a head, the frame if any arguments are bound in it, and
an `Operand` for each argument that the caller gives and for the result.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from itertools import accumulate
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from gemmc.errors import Error
from gemmc.forks import delaying_forks
from gemmc.runtime import cache as kernel_cache
from gemmc.runtime.cpu.native import Kernel, pool, word_count
from gemmc.runtime.dtypes import Array, dtype
from gemmc.runtime.signature import Spec
from gemmc.runtime.toolchain import Compiler

_MAX_WORDS, _MAX_OPERANDS, _ANY = 256, 16, -1
_MAX_FILLED_WORDS = 8192
_NOT_UNIT = -(2**63)
_NUMBER_KINDS = {"f32": 2, "f64": 3, "index": 4, "i64": 4}
_OUT = sys.intern("out")


class Dispatcher:
    """`call` behaves as `general` does, and is quicker wherever one of the added kernels fits the arguments."""

    def __init__(self, general: Callable[..., Any], native: bool) -> None:
        self._first_table = ctypes.c_void_p()
        self._kept: list[object] = [self._first_table]
        self._library = library() if native else None
        self.call: Callable[..., Any] = general
        if self._library:
            state = partial(_keeping, self._kept, general), ctypes.addressof(self._first_table)
            self.call = self._library.gemmc_dispatcher(ctypes.py_object(state))

    def add(self, kernel: Kernel, bound: Mapping[int, Array], not_unit: Collection[tuple[int, int]] = ()) -> None:
        """`not_unit` lists arguments and dimensions of theirs along which the elements must not be adjacent."""
        if not self._library:
            return
        arguments, results = kernel.signature.arguments, kernel.signature.results
        specs, prepared = (*arguments, *results), kernel.prepared
        starts = [0, *accumulate(map(word_count, arguments))]
        starts[-1] += len(prepared[0]) // 8
        is_filled_in = bool(bound or prepared[0])
        is_long = starts[-1] + sum(map(word_count, results)) > (_MAX_FILLED_WORDS if is_filled_in else _MAX_WORDS)
        if kernel.prints or len(results) > 1 or len(specs) - len(bound) > _MAX_OPERANDS or is_long:
            return
        operands = [
            _operand(spec, starts, at, at >= len(arguments), not_unit)
            for at, spec in enumerate(specs)
            if at not in bound
        ]
        if None in operands:
            return
        explain = partial(partial, kernel.fail)
        address = ctypes.cast(kernel.entry, ctypes.c_void_p).value
        head = [address, id(explain), kernel.threads, kernel.signature.loops, len(arguments) - len(bound), len(results)]
        frame = b""
        if is_filled_in:
            frame = kernel.frame([*map(bound.get, range(len(arguments)))], [None] * len(results), prepared[0])
        tail = [word for operand in operands for word in operand or ()]
        table = np.array([0, *head, len(frame) // 8, *np.frombuffer(frame, np.int64).tolist(), *tail], np.int64)
        self._kept.append((table, kernel, explain, bound, prepared))
        self._library.gemmc_add(ctypes.byref(self._first_table), ctypes.c_void_p(table.ctypes.data))


def _keeping(kept: object, general: Callable[..., Any], /, *arguments: object, **keywords: object) -> Any:
    """Calls `general`. `kept` holds on to what the tables point at."""
    return general(*arguments, **keywords)


def _operand(
    spec: Spec, starts: list[int], number: int, is_result: bool, not_unit: Collection[tuple[int, int]]
) -> list[int] | None:
    if not spec.is_array:
        simple = spec.kind == "scalar" and not is_result and spec.element in _NUMBER_KINDS
        return [_NUMBER_KINDS[spec.element], starts[number], 0, 0, 0, 0, 0] if simple else None
    sizes = [_ANY if size is None else size for size in spec.shape]
    for dim, like in enumerate(spec.like):
        sizes[dim] = -2 - (starts[like[0]] + 3 + like[1]) if like else sizes[dim]
    strides = [_ANY if stride is None else stride for stride in spec.strides or [None] * len(sizes)]
    strides = [_NOT_UNIT if (number, dim) in not_unit else stride for dim, stride in enumerate(strides)]
    if spec.offset or any((stride or 0) < 0 for stride in spec.strides or ()):
        return None
    if is_result and (_ANY in sizes or spec.kind != "tensor"):
        return None
    type = dtype(spec.element)
    head = [spec.strides is not None, starts[number], spec.written or is_result, len(sizes), type.itemsize]
    fixed_bytes = prod(sizes) * type.itemsize if spec.strides is None and None not in spec.shape else 0
    return [*head, fixed_bytes, id(type), *sizes, *strides]


@cache
@delaying_forks()
def library() -> ctypes.PyDLL | None:
    """None without a C compiler, which arrays on a GPU may not need, or on a NumPy that dispatch.c does not know."""
    flags = [
        f"-DPY_VERSION_HEX={sys.hexversion}",
        *(["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []),
    ]
    try:
        compiler = Compiler.find()
        text = Path(__file__).with_suffix(".c").read_text
        loaded, _ = kernel_cache.load(
            ("dispatch", compiler.identity, flags), lambda: (compiler.build(text(), flags), {})
        )
    except Error:
        return None
    api = ctypes.PyDLL(loaded._name, handle=loaded._handle)
    api.gemmc_dispatcher.restype = ctypes.py_object
    sample = np.zeros((2, 3))
    objects = map(ctypes.py_object, (np.empty, _OUT, None, sample, sample.dtype))
    is_known = api.gemmc_start(*objects, ctypes.c_void_p(sample.ctypes.data), pool(), object.__basicsize__)
    return api if is_known else None
