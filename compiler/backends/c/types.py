"""C's types and literals for MLIR's elements.

In a register, f16 and bf16 are floats that hold a rounded value, and i1 is an int32 that is 0 or -1.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Attribute, Operation

from gemmc.dialects.core import ir
from gemmc.runtime.dtypes import NARROW, Array, dtype

HALVES = ("f16", "bf16")
_REGISTER = {"f16": "f32", "bf16": "f32", "i1": "i32", "index": "i64"}
_STORAGE = {"f16": "u16", "bf16": "u16", "i1": "u8", "index": "i64", **dict.fromkeys(NARROW, "i8")}


class Type(NamedTuple):
    """`width` lanes of `scalar`, such as f32, i8 or u16. With a width of 1 it is no vector."""

    scalar: str
    width: int = 1

    @property
    def bits(self) -> int:
        return int(self.scalar[1:])

    @property
    def is_float(self) -> bool:
        return self.scalar[0] == "f"

    @property
    def signed(self) -> Type:
        return Type(f"i{self.bits}", self.width)

    @property
    def unsigned(self) -> Type:
        return Type(f"u{self.bits}", self.width)

    @property
    def lane(self) -> Type:
        return Type(self.scalar)

    def __str__(self) -> str:
        if self.width > 1:
            return f"{self.scalar}x{self.width}"
        if self.is_float:
            return "float" if self.bits == 32 else "double"
        return f"{'uint' if self.scalar[0] == 'u' else 'int'}{self.bits}_t"


def element_name(typed: ir.Typed) -> str:
    dtype(name := str(ir.element(typed)))  # Refuses the types that gemmc cannot compute with.
    return name


def register(element: str, width: int = 1) -> Type:
    return Type(_REGISTER.get(element, element), width)


def storage(element: str, width: int = 1) -> Type:
    return Type(_STORAGE.get(element, element), width)


def dense_array(op: Operation, held: Attribute) -> Array:
    """The elements of a constant's or a global's value, in a row."""
    if not isinstance(held, DenseIntOrFPElementsAttr):
        raise ir.error(op, f"{op.name} has no contents in {held}; write them as dense<...>")
    element = element_name(held.type)
    data = np.frombuffer(held.data.data, np.uint8)
    return data != 0 if element == "i1" else data.view(dtype(element))


def literal(number: int | float, element: str) -> str:
    text = _float_literal(number, element) if register(element).is_float else _integer_literal(int(number), element)
    return f"({text})" if text[0] == "-" else text


def _float_literal(number: float, element: str) -> str:
    suffix = "" if element == "f64" else "f"
    with np.errstate(over="ignore"):
        number = float(dtype(element).type(number))
    if math.isfinite(number):
        return f"{number!r}{suffix}"
    sign = "-" if math.copysign(1, number) < 0 else ""
    return f'{sign}__builtin_nan{suffix}("")' if math.isnan(number) else f"{sign}__builtin_inf{suffix}()"


def _integer_literal(number: int, element: str) -> str:
    half = 1 if element == "i1" else 1 << register(element).bits - 1
    wrapped = (number + half) % (2 * half) - half
    return "INT64_MIN" if wrapped == -(1 << 63) else str(wrapped)


def string(text: str) -> str:
    """A string literal. Whatever could end it, or a comment around it, is escaped."""
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(n) if 32 <= n < 127 and chr(n) not in '"\\?*' else f"\\{n:03o}" for n in data) + '"'


def descriptor(rank: int, name: str) -> str:
    """The definition of MLIR's memref descriptor."""
    lists = f", sizes[{rank}], strides[{rank}]" if rank else ""
    return f"typedef struct {{ void *allocated, *aligned; int64_t offset{lists}; }} {name};"


def declaration(type: str, name: str) -> str:
    return f"{type}{name}" if type.endswith("*") else f"{type} {name}"


def libm_name(function: str, type: Type) -> str:
    return f"{function}f" if type.bits == 32 else function
