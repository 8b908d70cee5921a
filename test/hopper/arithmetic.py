"""How Hopper's tensor cores round. An operand is raw bytes, one row of 32 for each index of M or N."""

import ml_dtypes
import numpy as np

# Type: (NumPy type, smallest normal exponent, fraction bits that a sum keeps below its largest term's exponent).
FORMATS = {
    "f16": (np.float16, -14, 25),
    "bf16": (ml_dtypes.bfloat16, -126, 25),
    "tf32": (np.float32, -126, 25),
    "e4m3": (ml_dtypes.float8_e4m3fn, -6, 13),
}
NAN = np.uint32(0x7FFFFFFF).view(np.float32)
NO_EXPONENT = -400


def decode(data: np.ndarray, dtype: str) -> np.ndarray:
    data = np.ascontiguousarray(data)
    if dtype == "tf32":
        data = data.view(np.uint32) & 0xFFFFE000
    return data.view(np.int8 if dtype == "s8" else FORMATS[dtype][0]).astype(np.float64)


def exponent(x: np.ndarray, smallest: int) -> np.ndarray:
    return np.where(x == 0, NO_EXPONENT, np.maximum(np.frexp(x)[1] - 1, smallest))


def truncate(x: np.ndarray, unit_exponent: np.ndarray) -> np.ndarray:
    return np.ldexp(np.trunc(np.ldexp(x, -unit_exponent)), unit_exponent)


def multiply_add(a: np.ndarray, b: np.ndarray, c: np.ndarray, dtype: str, saturate: bool = False) -> np.ndarray:
    """One instruction's a @ b.T + c, on decoded operands.

    The products are exact, and each takes the sum of its factors' exponents. They and c are cut toward zero at a
    fixed distance below the largest exponent, added exactly, and cut toward zero again to fit the result.
    """
    if dtype == "s8":
        total = (a @ b.T).astype(np.int64) + c
        return (total.clip(-(2**31), 2**31 - 1) if saturate else total).astype(np.int32)
    _, smallest, bits = FORMATS[dtype]
    with np.errstate(invalid="ignore", over="ignore"):
        terms = np.dstack([a[:, None] * b, c])
        exponents = np.dstack([exponent(a, smallest)[:, None] + exponent(b, smallest), exponent(c, -126)])
        total = truncate(terms, exponents.max(axis=2, keepdims=True) - bits).sum(axis=2)
        result = truncate(total, exponent(total, -126) - min(bits, 23)).astype(np.float32)
    return np.where(np.isnan(result), NAN, result)


def narrow(values: np.ndarray, dtype: str) -> np.ndarray:
    """The bits that cvt.rn gives for f32 values in a 16-bit type. A NaN loses its sign and payload."""
    with np.errstate(over="ignore"):
        return np.where(np.isnan(values), 0x7FFF, values.astype(FORMATS[dtype][0]).view(np.uint16))
