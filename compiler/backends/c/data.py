"""Globals. A short one is a C array, and a long one is data that the C compiler never reads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import prod

import numpy as np
from xdsl.dialects import builtin
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation

from gemmc.compiler.backends.c.types import dense_array, element_name, literal, register, storage
from gemmc.dialects.core import ir
from gemmc.limits import DATA_BYTES
from gemmc.runtime.dtypes import Array

_INCLUDE = r"""__asm__(".data\n.balign 64\ngemmc_file:\n.incbin \"" __FILE__ ".bin\"\n.text");
extern __attribute__((visibility("hidden"))) char gemmc_file[] __asm__("gemmc_file");"""


def define_global(op: Operation, name: str) -> str:
    type, contents = op.properties["type"], op.properties.get("initial_value")
    stored = storage(element := element_name(type))
    if contents is None:
        raise ir.error(op, f"@{ir.word(op, 'sym_name')} is not defined; give it a value, or `uninitialized`")
    text = ""
    if not isinstance(contents, UnitAttr) and (array := dense_array(op, contents)).view(np.uint8).any():
        words = _stored_literals(array, element)
        text = " = {\n" + "".join(f"  {', '.join(words[at : at + 8])},\n" for at in range(0, len(words), 8)) + "}"
    return f"static _Alignas(64) __attribute__((unused)) {stored} {name}[{max(1, prod(ir.shape(type)))}]{text};"


def _stored_literals(array: Array, element: str) -> list[str]:
    if storage(element) == register(element):
        return [literal(number, element) for number in array.tolist()]
    return [str(bits) for bits in array.view(f"u{array.itemsize}").tolist()]


def long_contents(op: Operation) -> bytes | None:
    """The bytes of a global that is data."""
    contents = op.properties.get("initial_value")
    if not isinstance(contents, builtin.DenseIntOrFPElementsAttr) or len(contents.data.data) < DATA_BYTES:
        return None
    return stored_bytes(op) if dense_array(op, contents).view(np.uint8).any() else None


def stored_bytes(op: Operation) -> bytes:
    """Of a global, as memory holds them. They are the attribute's own, where that spells out each element so."""
    contents, type = op.properties.get("initial_value"), op.properties["type"]
    size = prod(ir.shape(type)) * ir.element_bytes(type)
    if not isinstance(contents, builtin.DenseIntOrFPElementsAttr):
        return bytes(size)
    array = dense_array(op, contents)
    return contents.data.data if array.dtype != bool and len(contents.data.data) == size else array.tobytes()


def declare_data(data: Sequence[bytes], for_c: bool) -> str:
    """`gemmc_data`, with the address of each. A C program's assembler takes them from the file FILE.c.bin."""
    if not for_c:
        return f"__attribute__((weak)) void *gemmc_data[{len(data)}];"
    starts = accumulate((len(item) + _padding(item) for item in data[:-1]), initial=0)
    addresses = "".join(f"\n  gemmc_file + {start}," for start in starts)
    return f"{_INCLUDE}\nstatic void *const gemmc_data[] = {{{addresses}\n}};"


def data_file(data: Sequence[bytes]) -> Iterator[bytes]:
    """The pieces of that file."""
    for item in data:
        yield item
        yield bytes(_padding(item))


def _padding(item: bytes) -> int:
    return -len(item) % 64
