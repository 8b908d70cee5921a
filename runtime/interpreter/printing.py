"""Output, in the formats of MLIR's runner, and the runner's utilities."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Operation

from gemmc.dialects.core import ir, views
from gemmc.dialects.vector.syntax import PUNCTUATION
from gemmc.runtime.interpreter.arithmetic import unsigned
from gemmc.runtime.interpreter.code import Kernel, kernel
from gemmc.runtime.interpreter.storage import MemRef, readable
from gemmc.runtime.runner import MARKS, NUMBERS, Printer, utility
from gemmc.runtime.values import printf_text


def _text(element: str, value: Any) -> str:
    if value.ndim:
        return f"( {', '.join(_text(element, part) for part in value)} )"
    return printf_text(unsigned(value) if element == "index" else value)


@kernel("vector.print")
def _print(op: Operation) -> Kernel:
    ending = ir.word(op, "stringLiteral", PUNCTUATION[ir.word(op, "punctuation", "newline")])
    text = partial(_text, "".join(str(ir.element(value)) for value in op.operands))

    def run(*values: Any) -> None:
        shown: Sequence[Any] = [np.atleast_1d(values[0])] if values and ir.is_vector(op.operands[0]) else values
        sys.stdout.write("".join(map(text, shown)) + ending)

    return run


def call_utility(op: Operation) -> Kernel:
    """The kernel of a call of a function that has no body."""
    callee = utility(op)
    if isinstance(callee, Printer):
        return partial(_print_memref, callee)
    if callee in NUMBERS:
        return lambda number: sys.stdout.write(_text(NUMBERS[callee], number))
    if callee in MARKS:
        return lambda: sys.stdout.write(PUNCTUATION[MARKS[callee]])
    if callee == "printFlops":
        return lambda flops: sys.stderr.write(f"{flops / 1e9:f} GFLOPS\n")
    return lambda: np.float64(time.time())


def _print_memref(printer: Printer, value: Any) -> None:
    array = readable(value)
    if isinstance(value, MemRef):
        base, offset, strides = value.buffer.bytes.ctypes.data + value.base, value.offset, value.strides
    else:
        base, offset, strides = array.ctypes.data, 0, views.row_major(array.shape)
    layout = f"rank = {array.ndim} offset = {offset} sizes = {list(array.shape)} strides = {list(map(int, strides))}"
    # C++ streams an int8_t as a character.
    number = (lambda code: chr(int(code) % 256)) if printer.element == "i8" else partial(_text, printer.element)
    text = f"{printer.title} base@ = {base:#x} {layout} data = \n{_rows(np.atleast_1d(array), 1, number)}\n"
    if text.isascii() or not hasattr(sys.stdout, "buffer"):
        sys.stdout.write(text)
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode("latin-1"))


def _rows(array: Any, depth: int, number: Callable[[Any], str]) -> str:
    if not array.ndim:
        return number(array)
    separator = (", \n" if array.ndim > 1 else ", ") + " " * depth
    return f"[{separator.join(_rows(row, depth + 1, number) for row in array)}]"
