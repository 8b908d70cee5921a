"""Operands for the matrix probes, as raw bytes."""

import numpy as np

from probes.card import noise


def encode(dtype: str, values: np.ndarray) -> np.ndarray:
    if dtype == "bf16":
        return (np.float32(values).view(np.uint32) >> 16).astype(np.uint16).view(np.uint8)
    return values.astype({"f16": np.float16, "tf32": np.float32}[dtype]).view(np.uint8)


def small_integers(dtype: str, size: int, seed: int = 0) -> np.ndarray:
    """Values whose sums are exact, so that only the layout matters."""
    return encode(dtype, np.random.default_rng(seed).integers(-2, 3, size // (4 if dtype == "tf32" else 2)))


def reals(dtype: str, size: int, scale: float = 1, seed: int = 0) -> np.ndarray:
    """Values with full significands and mixed exponents, so that nearly every sum rounds. Any s8 may occur."""
    if dtype in ("s8", "e4m3"):
        data = noise(size, seed)
        data[:64:2] = 0x80  # -128, or -0
        return data if dtype == "s8" else np.where(data & 0x7F == 0x7F, 0, data)  # no NaN
    rng, count = np.random.default_rng(seed), size // (4 if dtype == "tf32" else 2)
    return encode(dtype, rng.standard_normal(count) * 2.0 ** rng.integers(-3, 4, count) * scale)
