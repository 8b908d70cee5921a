"""Writes the scalar ops of a linalg body as text: arithmetic, conversions and the activations."""

from __future__ import annotations

from collections.abc import Callable
from math import sqrt
from typing import NamedTuple


class Scalar(NamedTuple):
    name: str
    element: str

    @property
    def is_float(self) -> bool:
        return "f" in self.element


def bits(element: str) -> int:
    return int(element.lstrip("bfi"))


class Body:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def op(self, text: str, element: str) -> Scalar:
        self.lines.append(f"%t{len(self.lines)} = {text}")
        return Scalar(f"%t{len(self.lines) - 1}", element)

    def constant(self, number: float, element: str) -> Scalar:
        return self.op(f"arith.constant {f'{number:.17e}' if 'f' in element else int(number)} : {element}", element)

    def apply(self, on_floats: str, on_integers: str, *operands: Scalar) -> Scalar:
        """An op whose operands and result have one type."""
        name, element = on_floats if operands[0].is_float else on_integers, operands[0].element
        return self.op(f"{name} {', '.join(operand.name for operand in operands)} : {element}", element)

    def add(self, left: Scalar, right: Scalar) -> Scalar:
        return self.apply("arith.addf", "arith.ori" if left.element == "i1" else "arith.addi", left, right)

    def multiply(self, left: Scalar, right: Scalar) -> Scalar:
        return self.apply("arith.mulf", "arith.andi" if left.element == "i1" else "arith.muli", left, right)

    def convert(self, value: Scalar, element: str, signed: bool = True) -> Scalar:
        """As NumPy's astype. Unless `signed`, an integer is read as unsigned, as a bool always is."""
        if value.element == element:
            return value
        sign, wider = "si" if signed and value.element != "i1" else "ui", bits(element) > bits(value.element)
        if value.is_float and "f" in element:
            if bits(element) == bits(value.element):
                return self.convert(self.convert(value, "f32"), element)
            name = "extf" if wider else "truncf"
        elif value.is_float or "f" in element:
            name = "fptosi" if value.is_float else f"{sign}tofp"
        else:
            name = f"ext{sign}" if wider else "trunci"
        return self.op(f"arith.{name} {value.name} : {value.element} to {element}", element)


def _relu(body: Body, x: Scalar) -> Scalar:
    return body.apply("arith.maximumf", "arith.maxsi", x, body.constant(0, x.element))


def _gelu(body: Body, x: Scalar) -> Scalar:
    erf = body.apply("math.erf", "", body.multiply(x, body.constant(sqrt(0.5), x.element)))
    return body.multiply(body.multiply(x, body.constant(0.5, x.element)), body.add(erf, body.constant(1, x.element)))


def _over_one_plus_exp(body: Body, numerator: Scalar, x: Scalar) -> Scalar:
    falling = body.apply("math.exp", "", body.apply("arith.negf", "", x))
    return body.apply("arith.divf", "", numerator, body.add(falling, body.constant(1, x.element)))


ACTIVATIONS: dict[str, Callable[[Body, Scalar], Scalar]] = {
    "relu": _relu,
    "gelu": _gelu,
    "silu": lambda body, x: _over_one_plus_exp(body, x, x),
    "sigmoid": lambda body, x: _over_one_plus_exp(body, body.constant(1, x.element), x),
    "tanh": lambda body, x: body.apply("math.tanh", "", x),
}
"""All but relu take floats only."""
