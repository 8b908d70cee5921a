"""Builds the scalar ops that the front ends share: arithmetic, conversions and the activations."""

from __future__ import annotations

__lazy_modules__ = ["gemmc.dialects.core", "gemmc.dialects.core.builder", "xdsl.dialects", "xdsl.ir"]

from collections.abc import Callable
from math import sqrt

from xdsl.dialects import builtin
from xdsl.ir import Attribute, SSAValue

from gemmc.dialects.core import ir
from gemmc.dialects.core.builder import Builder


def bits(element: str) -> int:
    return int(element.lstrip("bfiu"))


def scalar_type(element: str) -> Attribute:
    floats = {"f16": builtin.f16, "bf16": builtin.bf16, "f32": builtin.f32, "f64": builtin.f64}
    return floats.get(element) or builtin.IntegerType(bits(element))


def adder(value: SSAValue) -> str:
    on_integers = "arith.ori" if ir.bits(value) == 1 else "arith.addi"
    return "arith.addf" if ir.is_float(value) else on_integers


def add(b: Builder, left: SSAValue, right: SSAValue) -> SSAValue:
    return b.arith(adder(left), left, right)


def multiply(b: Builder, left: SSAValue, right: SSAValue) -> SSAValue:
    on_integers = "arith.andi" if ir.bits(left) == 1 else "arith.muli"
    return b.arith("arith.mulf" if ir.is_float(left) else on_integers, left, right)


def convert(b: Builder, value: SSAValue, element: str, signed: bool = True) -> SSAValue:
    """As NumPy's astype. Unless `signed`, an integer is read as unsigned, as a bool always is."""
    return b.convert(value, scalar_type(element), signed and ir.bits(value) > 1)


def _relu(b: Builder, x: SSAValue) -> SSAValue:
    return b.arith("arith.maximumf" if ir.is_float(x) else "arith.maxsi", x, b.constant(0, x.type))


def _gelu(b: Builder, x: SSAValue) -> SSAValue:
    erf = b.arith("math.erf", multiply(b, x, b.constant(sqrt(0.5), x.type)))
    half = multiply(b, x, b.constant(0.5, x.type))
    return multiply(b, half, add(b, erf, b.constant(1, x.type)))


def _over_one_plus_exp(b: Builder, numerator: SSAValue, x: SSAValue) -> SSAValue:
    falling = b.arith("math.exp", b.arith("arith.negf", x))
    return b.arith("arith.divf", numerator, add(b, falling, b.constant(1, x.type)))


ACTIVATIONS: dict[str, Callable[[Builder, SSAValue], SSAValue]] = {
    "relu": _relu,
    "gelu": _gelu,
    "silu": lambda b, x: _over_one_plus_exp(b, x, x),
    "sigmoid": lambda b, x: _over_one_plus_exp(b, b.constant(1, x.type), x),
    "tanh": lambda b, x: b.arith("math.tanh", x),
}
"""All but relu take floats only."""
