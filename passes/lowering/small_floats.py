"""Converts between floats and the bytes of an f8 type, with integer arithmetic and no branch.

A value is rounded to the nearest, ties to even. One that is too large gives infinity, or NaN if the type has none.
"""

from __future__ import annotations

from math import inf, nan

from xdsl.dialects import builtin
from xdsl.ir import Attribute, SSAValue

from gemmc.dialects.core import ir
from gemmc.passes.build import Build

_SIGN = 0x80
_LAYOUTS = {32: (23, 127), 64: (52, 1023)}
"""The mantissa's bits and the exponent's bias."""


def is_small_float(element: Attribute) -> bool:
    return isinstance(element, builtin.ReducedPrecisionFloatType)


def _format(element: Attribute) -> builtin.FloatSemantics:
    assert isinstance(element, builtin.ReducedPrecisionFloatType)
    return element.SEMANTICS


def _has_infinity(format: builtin.FloatSemantics) -> bool:
    return format.nonfinite == builtin.FloatNonfiniteBehavior.IEEE


def _has_one_zero(format: builtin.FloatSemantics) -> bool:
    """Whether the bits of -0 stand for NaN."""
    return format.nan_encoding == builtin.FloatNanEncoding.NEGATIVE_ZERO


class _Bits:
    """Builds arithmetic on a scalar or a vector, where a Python number stands for a constant."""

    def __init__(self, b: Build) -> None:
        self.b = b

    def apply(self, name: str, left: SSAValue, right: SSAValue | float) -> SSAValue:
        return self.b.arith(f"arith.{name}", left, self._value(right, left))

    def where(self, test: SSAValue, then: SSAValue | float, otherwise: SSAValue) -> SSAValue:
        return self.b.arith("arith.select", test, self._value(then, otherwise), otherwise)

    def test(self, predicate: str, left: SSAValue, right: SSAValue | float) -> SSAValue:
        return self.b.compare(predicate, left, self._value(right, left))

    def cast(self, value: SSAValue, element: Attribute) -> SSAValue:
        return self.b.value("arith.bitcast", ir.with_element(value, element), value)

    def _value(self, number: SSAValue | float, like: SSAValue) -> SSAValue:
        return number if isinstance(number, SSAValue) else self.b.like(number, like)


def decode_float(b: Build, byte: SSAValue, element: Attribute) -> SSAValue:
    """The exact f32."""
    do, format, code = _Bits(b), _format(element), b.convert(byte, builtin.i32, signed=False)
    if not format.has_sign:  # A bare exponent.
        power = do.cast(do.apply("shli", code, 23), builtin.f32)
        return do.where(do.test("eq", code, 0xFF), nan, do.where(do.test("eq", code, 0), 2.0**-127, power))
    size, fraction = do.apply("andi", code, _SIGN - 1), format.mantissa_bits
    rebiased = do.apply("addi", size, (127 - format.exponent_bias) << fraction)
    normal = do.cast(do.apply("shli", rebiased, 23 - fraction), builtin.f32)
    subnormal = do.apply("mulf", b.convert(size, builtin.f32), 2.0 ** (1 - format.exponent_bias - fraction))
    value = do.where(do.test("slt", size, 1 << fraction), subnormal, normal)
    if _has_infinity(format):
        infinity = format.max_exponent << fraction
        value, is_nan = do.where(do.test("eq", size, infinity), inf, value), do.test("sgt", size, infinity)
    else:
        is_nan = do.test("eq", code, _SIGN) if _has_one_zero(format) else do.test("eq", size, _SIGN - 1)
    return do.where(is_nan, nan, do.where(do.test("sge", code, _SIGN), b.arith("arith.negf", value), value))


def encode_float(b: Build, value: SSAValue, element: Attribute) -> SSAValue:
    """The byte of an f32 or an f64."""
    do, format, integer = _Bits(b), _format(element), builtin.IntegerType(ir.bits(value))
    (mantissa, bias), fraction = _LAYOUTS[ir.bits(value)], format.mantissa_bits
    size, dropped = b.arith("math.absf", value), mantissa - fraction
    bits = do.cast(size, integer)
    if not format.has_sign:  # Without a mantissa, a tie goes up.
        exponent = do.apply("shrui", do.apply("addi", bits, 1 << dropped - 1), dropped)
        code = do.apply("minsi", do.apply("subi", exponent, bias - 127), 0xFF)
        code = do.where(do.test("olt", value, 1.5 * 2.0**-127), 0, code)
        return b.convert(do.where(do.test("ule", value, 0), 0xFF, code), builtin.i8)
    is_odd = do.apply("andi", do.apply("shrui", bits, dropped), 1)
    rounded = do.apply("shrui", do.apply("addi", do.apply("addi", bits, (1 << dropped - 1) - 1), is_odd), dropped)
    normal = do.apply("subi", rounded, (bias - format.exponent_bias) << fraction)
    # Adding a power of two whose last place is the smallest subnormal rounds to a multiple of that.
    power = 1 - format.exponent_bias + dropped
    subnormal = do.apply("subi", do.cast(do.apply("addf", size, 2.0**power), integer), (power + bias) << mantissa)
    code = do.where(do.test("olt", size, 2.0 ** (1 - format.exponent_bias)), subnormal, normal)
    if _has_infinity(format):
        infinity = format.max_exponent << fraction
        code = do.where(do.test("uno", size, size), infinity | 1 << fraction - 1, do.apply("minsi", code, infinity))
    else:
        code = do.apply("minsi", code, _SIGN if _has_one_zero(format) else _SIGN - 1)
    signed = do.where(do.test("slt", do.cast(value, integer), 0), do.apply("ori", code, _SIGN), code)
    return b.convert(do.where(do.test("eq", code, 0), 0, signed) if _has_one_zero(format) else signed, builtin.i8)
