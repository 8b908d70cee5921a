"""C's types and literals for MLIR's elements.

In a register, f16 and bf16 are floats that hold a rounded value, and i1 is an int32 that is 0 or -1.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from gemmc.dialects import ir
from gemmc.runtime.dtypes import dtype

HALVES = ("f16", "bf16")
_REGISTER = {"f16": "f32", "bf16": "f32", "i1": "i32", "index": "i64"}
_STORAGE = {"f16": "u16", "bf16": "u16", "i1": "u8", "index": "i64"}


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
        return {"f32": "float", "f64": "double"}.get(self.scalar) or f"{'u' * (self.scalar[0] == 'u')}int{self.bits}_t"


def element_name(typed: ir.Typed) -> str:
    dtype(name := str(ir.element(typed)))  # Refuses the types that gemmc cannot compute with.
    return name


def register(element: str, width: int = 1) -> Type:
    return Type(_REGISTER.get(element, element), width)


def storage(element: str, width: int = 1) -> Type:
    return Type(_STORAGE.get(element, element), width)


def literal(number: int | float, element: str) -> str:
    type = register(element)
    if type.is_float:
        suffix = "f" * (type.bits == 32)
        if math.isfinite(number):
            text = f"{float(dtype(element).type(number))!r}{suffix}"
        else:
            text = (
                f'__builtin_nan{suffix}("")' if math.isnan(number) else f"{'-' * (number < 0)}__builtin_inf{suffix}()"
            )
    else:
        half = 1 << (0 if element == "i1" else type.bits - 1)
        number = (int(number) + half) % (2 * half) - half
        text = "INT64_MIN" if number == -(1 << 63) else str(number)
    return f"({text})" if text[0] == "-" else text


def string(text: str) -> str:
    """A string literal. Whatever could end it, or a comment around it, is escaped."""
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(n) if 32 <= n < 127 and chr(n) not in '"\\?*' else f"\\{n:03o}" for n in data) + '"'
