"""Puts dispatch.c in front of a Python function, which cuts the cost of a plain call from microseconds to nanoseconds.

A table is a row of 8-byte words, as `Table` in dispatch.c: a head, the frame if any arguments are bound in it, and
an `Operand` for each argument that the caller gives and for the result.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import accumulate, chain
from math import prod
from pathlib import Path
from threading import Thread
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gemmc.errors import Error
from gemmc.forks import delaying_forks
from gemmc.limits import LINE_BYTES, MAX_CALLS
from gemmc.runtime import cache as kernel_cache
from gemmc.runtime.cpu.native import Kernel, pool, word_count
from gemmc.runtime.dtypes import Array, dtype
from gemmc.runtime.signature import Spec
from gemmc.runtime.toolchain import Compiler

_MAX_WORDS, _MAX_OPERANDS, _ANY = 256, 16, -1
_MAX_FILLED_WORDS = 8192
_KNOWN, _STAGED, _NUMBER_KINDS = 2, 3, {"f32": 4, "f64": 5, "index": 6, "i64": 6}
_OUT = sys.intern("out")
WHILE_BUILDING: list[Callable[[], object]] = []
"""Work that fills the wait if dispatch.c has to be compiled."""


class Dispatcher:
    """`call` behaves as `general` does, and is quicker wherever one of the added kernels fits the arguments."""

    def __init__(self, general: Callable[..., Any], native: bool) -> None:
        self._first_table = ctypes.c_void_p()
        self._kept: list[object] = [self._first_table]
        self._library = library() if native else None
        self.call: Callable[..., Any] = general
        if self._library:
            state = partial(_keeping, self._kept, general), ctypes.addressof(self._first_table)
            self.call = self._library.gemmc_dispatcher(ctypes.py_object(state), 0)

    def add(self, kernel: Kernel, bound: Mapping[int, Array]) -> None:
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
            _operand(spec, starts, at, at >= len(arguments)) for at, spec in enumerate(specs) if at not in bound
        ]
        if None in operands:
            return
        frame = b""
        if is_filled_in:
            frame = kernel.frame([*map(bound.get, range(len(arguments)))], [None] * len(results), prepared[0])
        table, explain = _table(kernel, frame, [operand or () for operand in operands])
        self._kept.append((table, kernel, explain, bound, prepared))
        self._library.gemmc_add(ctypes.byref(self._first_table), ctypes.c_void_p(table.ctypes.data))


class Memo:
    """`call(*arrays, out=out)` does as `general(geometry, arrays, out)` does, which may tell it a plan for next time.

    A geometry stands for the types, shapes and strides of a call, and is None for a call that has other values than
    NumPy arrays and floats.
    """

    def __init__(self, general: Callable[[bytes | None, tuple[Any, ...], Any], Any], native: bool) -> None:
        self._plans: dict[bytes, object] = {}
        loaded = library() if native else None
        self.call: Callable[..., Any] = lambda *given, out=None: general(None, given, out)
        if loaded:
            self.call = loaded.gemmc_dispatcher(ctypes.py_object((general, self._plans)), 1)

    def remember(self, geometry: bytes, plan: Callable[..., Any] | tuple[object, ...]) -> None:
        """The plan must hold on to the types of the call's arrays, whose addresses are in the geometry."""
        if len(self._plans) >= MAX_CALLS:
            self._plans.clear()
        self._plans[geometry] = plan


def plan_of(
    kernel: Kernel,
    arrays: Sequence[Array],
    result: Array,
    allocate: Callable[[], Array],
    copies: Mapping[int, tuple[Array, Array]],
    kept: object,
) -> tuple[object, ...]:
    """Calls the kernel on such views of a call's arrays, and on its floats. Each view starts where its array does.

    `copies` has, by position, each array that is first copied, and such a copy. The view is then one of the copy.
    """
    specs = (*kernel.signature.arguments, *kernel.signature.results)
    views = [*arrays, *[None] * (len(specs) - len(arrays) - 1), result]
    starts, boxes = accumulate(map(word_count, specs), initial=0), {at: _box(*copies[at]) for at in copies}
    operands, room = [], 0
    for at, (spec, view, start) in enumerate(zip(specs, views, starts, strict=False)):
        if view is None:
            operands.append([_NUMBER_KINDS[spec.element], start, 0, 0, 0, 0, 0])
        elif at in copies:
            size, box = _reach(view)[1], boxes[at]
            operands.append(
                [_STAGED, start, 0, 2, view.itemsize, size, 0, *_reach(copies[at][0]), len(box), box.ctypes.data]
            )
            room += size + LINE_BYTES
        else:
            operands.append([_KNOWN, start, view is result, 1, 0, 0, id(allocate), *_reach(view)])
    table, explain = _table(kernel, kernel.frame(views[:-1], views[-1:], b""), operands, room)
    return table.ctypes.data, table, kernel, explain, allocate, boxes, kept


def _reach(array: Array) -> tuple[int, int]:
    """Its lowest byte and the one after its highest, counted from its first element."""
    low, high = byte_bounds(array)
    return low - array.ctypes.data, high - array.ctypes.data


def _box(source: Array, copy: Array) -> Array:
    """The loops of `copy_box`, in the copy's order. A short last one changes places with the one before."""
    loops = [loop for loop in zip(copy.shape, copy.strides, source.strides, strict=True) if loop[0] > 1 and loop[1]]
    loops.sort(key=lambda loop: -loop[1])
    if loops and loops[-1][0] < 8:
        loops[-2:] = sorted(loops[-2:])
    return np.array([(1, 0, 0)] * (2 - len(loops)) + loops, np.int64)


def _table(kernel: Kernel, frame: bytes, operands: Sequence[Sequence[int]], room: int = 0) -> tuple[Array, object]:
    """And the function that it points at, which raises a failure."""
    explain, results = partial(partial, kernel.fail), len(kernel.signature.results)
    address = ctypes.cast(kernel.entry, ctypes.c_void_p).value
    head = [0, address, id(explain), kernel.threads, kernel.signature.loops, room, len(operands) - results, results]
    words = [*head, len(frame) // 8, *np.frombuffer(frame, np.int64).tolist(), *chain(*operands)]
    return np.array(words, np.int64), explain


def _keeping(kept: object, general: Callable[..., Any], /, *arguments: object, **keywords: object) -> Any:
    """Calls `general`. `kept` holds on to what the tables point at."""
    return general(*arguments, **keywords)


def _operand(spec: Spec, starts: list[int], number: int, is_result: bool) -> list[int] | None:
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
@delaying_forks()
def library() -> ctypes.PyDLL | None:
    """None without a C compiler, which arrays on a GPU may not need, or on a NumPy that dispatch.c does not know."""
    flags = [
        f"-DPY_VERSION_HEX={sys.hexversion}",
        *(["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []),
    ]

    def build() -> tuple[bytes, kernel_cache.Description]:
        (other := Thread(target=lambda: [work() for work in WHILE_BUILDING])).start()
        try:
            return compiler.build(Path(__file__).with_suffix(".c").read_text(), flags), {}
        finally:
            other.join()

    try:
        compiler = Compiler.find()
        loaded, _ = kernel_cache.load(("dispatch", compiler.identity, flags), build)
    except Error:
        return None
    api = ctypes.PyDLL(loaded._name, handle=loaded._handle)
    api.gemmc_dispatcher.restype = ctypes.py_object
    sample = np.zeros((2, 3))
    objects = map(ctypes.py_object, (np.empty, _OUT, None, sample, sample.dtype))
    is_known = api.gemmc_start(*objects, ctypes.c_void_p(sample.ctypes.data), pool(), object.__basicsize__)
    return api if is_known else None
