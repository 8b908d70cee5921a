"""What each arith and math op computes. Every function takes NumPy scalars or arrays, and broadcasts."""

from __future__ import annotations

import ctypes
import math
import operator
from functools import cache
from typing import Any

import numpy as np

from gemmc.host import LIBC
from gemmc.runtime.interpreter.code import Kernel
from gemmc.runtime.interpreter.storage import DType, Fault
from gemmc.runtime.values import rounded, rounded_to_odd


def signed(value: Any) -> Any:
    return -value.astype(np.int8) if value.dtype.kind == "b" else value


def unsigned(value: Any) -> Any:
    return value.astype(f"u{value.dtype.itemsize}")


def wrapped(value: Any, dtype: DType) -> Any:
    """The low bits of an integer."""
    return (value & 1 if dtype.kind == "b" else value).astype(dtype)


def to_float(integer: Any, dtype: DType) -> Any:
    if dtype.itemsize > 2:
        return integer.astype(dtype)
    if integer.dtype.itemsize == 8:  # Bits that f64 would round away go into one that it keeps.
        low = integer & integer.dtype.type(0x7FF)
        sticky = integer - low | (low != 0).astype(integer.dtype) << integer.dtype.type(11)
        integer = np.where(abs(integer.astype(np.float64)) < 2.0**53, integer, sticky)[()]
    return rounded(integer.astype(np.float64), dtype)


def saturated(number: Any, dtype: DType, is_signed: bool) -> Any:
    """A float as an integer, rounded towards zero. Beyond its range that is its nearest end, and NaN gives 0."""
    bits = 1 if dtype.kind == "b" else 8 * dtype.itemsize
    start, wide = (-(1 << bits - 1), np.int64) if is_signed else (0, np.uint64)
    end = start + (1 << bits)
    number = np.maximum(np.nan_to_num(number.astype(np.float64)), float(start))
    return wrapped(where(number < float(end), number.astype(wide), wide(end - 1)), dtype)


def where(condition: Any, first: Any, second: Any) -> Any:
    if type(condition) is np.ndarray:
        return np.where(condition, first, second)
    return first if condition else second


def _each(function: Kernel, dtype: Any, *values: Any) -> Any:
    """Maps a Python function over the elements, for the little that NumPy lacks."""
    return np.asarray(np.frompyfunc(function, len(values), 1)(*values), dtype)[()]


def _dividing(function: Kernel) -> Kernel:
    def divide(a: Any, b: Any) -> Any:
        if not (b.all() if type(b) is np.ndarray else b):
            a, b = np.broadcast_arrays(a, b)
            raise Fault(f"divides {a[b == 0][0]} by zero")
        return function(a, b)

    return divide


def _ceiling(a: Any, b: Any) -> Any:
    return a // b + (a % b != 0)


def _power(base: Any, exponent: Any) -> Any:
    if np.any((base == 0) & (exponent < 0)):
        raise Fault("divides by zero: it raises 0 to a negative power")
    inverse = exponent < 0
    return np.power(base, where(inverse, exponent & 1, exponent)) * (~inverse | (base == 1) | (base == -1))


def _counting(count: Kernel) -> Kernel:
    """`count` takes the bits of a number as text."""

    def run(value: Any) -> Any:
        width = 1 if value.dtype.kind == "b" else 8 * value.dtype.itemsize
        return wrapped(_each(lambda n: count(f"{int(n):0{width}b}"), np.int64, unsigned(value)), value.dtype)

    return run


def _extended(read: Kernel) -> Kernel:
    def multiply(a: Any, b: Any) -> tuple[Any, Any]:
        width = 1 if a.dtype.kind == "b" else 8 * a.dtype.itemsize
        high = _each(lambda x, y: (int(x) * int(y) >> width) % 2**64, np.uint64, read(a), read(b))
        return wrapped(read(a) * read(b), a.dtype), wrapped(high, a.dtype)

    return multiply


def _add_with_carry(a: Any, b: Any) -> tuple[Any, Any]:
    total = wrapped(unsigned(a) + unsigned(b), a.dtype)
    return total, unsigned(total) < unsigned(a)


def _extreme(beats: Kernel, zero_sign: bool, nan_wins: bool) -> Kernel:
    def pick(a: Any, b: Any) -> Any:
        nan = a != a if nan_wins else b != b
        return where(beats(a, b) | nan | ((a == b) & (np.signbit(a) == zero_sign)), a, b)

    return pick


def _in_f64(function: Kernel) -> Kernel:
    return lambda first, *rest: rounded(function(*(v.astype(np.float64) for v in (first, *rest))), first.dtype)


def _round_half_away(x: Any) -> Any:
    whole = np.trunc(x)
    return np.copysign(abs(whole) + (abs(x - whole) >= 0.5), x)


@cache
def _c_fma() -> Kernel:
    return ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(("fma", LIBC))


def fused_multiply_add(a: Any, b: Any, c: Any) -> Any:
    if a.dtype == np.float64:
        return _each(_c_fma(), np.float64, a, b, c)
    product, addend = a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64)  # Both are exact.
    total = product + addend
    part = total - product
    return rounded(rounded_to_odd(total, (product - (total - part)) + (addend - part)), a.dtype)


_sqrt = _in_f64(np.sqrt)
_NUMPY_NAMES = {
    **{name: name for name in ("cbrt", "ceil", "cos", "cosh", "exp", "exp2", "expm1", "floor", "log", "log10")},
    **{name: name for name in ("log1p", "log2", "sin", "sinh", "tan", "tanh", "trunc")},
    **{name: f"arc{name[1:]}" for name in ("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh")},
    **{"powf": "float_power", "fpowi": "float_power", "roundeven": "rint"},
}
_AS_THEY_ARE: dict[str, Kernel] = {
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.divf": operator.truediv,
    "arith.remf": _in_f64(np.fmod),
    "arith.negf": operator.neg,
    "arith.maximumf": _extreme(operator.gt, zero_sign=False, nan_wins=True),
    "arith.minimumf": _extreme(operator.lt, zero_sign=True, nan_wins=True),
    "arith.maxnumf": _extreme(operator.gt, zero_sign=False, nan_wins=False),
    "arith.minnumf": _extreme(operator.lt, zero_sign=True, nan_wins=False),
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
    "arith.select": where,
    "arith.addui_extended": _add_with_carry,
    "arith.mulsi_extended": _extended(signed),
    "arith.mului_extended": _extended(unsigned),
    "math.absf": np.abs,
    "math.copysign": np.copysign,
    "math.erf": _in_f64(lambda x: _each(math.erf, np.float64, x)),
    "math.erfc": _in_f64(lambda x: _each(math.erfc, np.float64, x)),
    "math.fma": fused_multiply_add,
    "math.round": _in_f64(_round_half_away),
    "math.sqrt": _sqrt,
    "math.rsqrt": lambda x: np.reciprocal(_sqrt(x)),
    "math.ctlz": _counting(lambda bits: len(bits) - len(bits.lstrip("0"))),
    "math.cttz": _counting(lambda bits: len(bits) - len(bits.rstrip("0"))),
    "math.ctpop": _counting(lambda bits: bits.count("1")),
    **{f"math.{name}": _in_f64(getattr(np, theirs)) for name, theirs in _NUMPY_NAMES.items()},
    "vector.fma": fused_multiply_add,
}
_ON_SIGNED: dict[str, Kernel] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.divsi": _dividing(lambda a, b: (a - np.fmod(a, b)) // b),
    "arith.remsi": _dividing(np.fmod),
    "arith.floordivsi": _dividing(operator.floordiv),
    "arith.ceildivsi": _dividing(_ceiling),
    "arith.minsi": np.minimum,
    "arith.maxsi": np.maximum,
    "arith.shrsi": np.right_shift,
    "math.absi": np.abs,
    "math.ipowi": _power,
}
_ON_UNSIGNED: dict[str, Kernel] = {
    "arith.divui": _dividing(operator.floordiv),
    "arith.remui": _dividing(operator.mod),
    "arith.ceildivui": _dividing(_ceiling),
    "arith.minui": np.minimum,
    "arith.maxui": np.maximum,
    "arith.shli": np.left_shift,
    "arith.shrui": np.right_shift,
}
NAMES = (*_AS_THEY_ARE, *_ON_SIGNED, *_ON_UNSIGNED)


def function(name: str, dtype: DType) -> Kernel:
    """The op in NAMES, for results of this type."""
    if name in _AS_THEY_ARE:
        return _AS_THEY_ARE[name]
    if name in _ON_SIGNED and dtype.kind != "b":
        return _ON_SIGNED[name]
    compute, read = (_ON_SIGNED[name], signed) if name in _ON_SIGNED else (_ON_UNSIGNED[name], unsigned)
    return lambda *values: wrapped(compute(*map(read, values)), dtype)


CASTS: dict[str, Kernel] = {
    **dict.fromkeys(("arith.extsi", "arith.trunci", "arith.index_cast"), lambda x, to: wrapped(signed(x), to)),
    **dict.fromkeys(("arith.extui", "arith.index_castui"), lambda x, to: wrapped(unsigned(x), to)),
    "arith.extf": rounded,
    "arith.truncf": rounded,
    "arith.sitofp": lambda x, to: to_float(signed(x), to),
    "arith.uitofp": lambda x, to: to_float(unsigned(x), to),
    "arith.fptosi": lambda x, to: saturated(x, to, is_signed=True),
    "arith.fptoui": lambda x, to: saturated(x, to, is_signed=False),
    "arith.bitcast": lambda x, to: np.asarray(x).view(to)[()],
}
"""Each takes a value and the type to give."""

_RELATIONS: dict[str, Kernel] = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def integer_comparison(predicate: str) -> Kernel:
    holds, read = _RELATIONS[predicate[-2:]], unsigned if predicate[0] == "u" else signed
    return lambda a, b: holds(read(a), read(b))


def float_comparison(predicate: str) -> Kernel:
    if predicate in ("true", "false"):
        return lambda a, b: (a == b) & False | (predicate == "true")
    if predicate in ("ord", "uno"):
        return lambda a, b: ((a == a) & (b == b)) ^ (predicate == "uno")
    holds = _RELATIONS[predicate[1:]]
    if predicate[0] == "o":
        return lambda a, b: holds(a, b) & (a == a) & (b == b)
    return lambda a, b: holds(a, b) | (a != a) | (b != b)
