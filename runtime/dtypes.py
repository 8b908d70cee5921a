"""MLIR's element types, by name, as NumPy's."""

from __future__ import annotations

__lazy_modules__ = ["ml_dtypes"]

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from gemmc.errors import Error

Array = np.ndarray[Any, np.dtype[Any]]
_NUMPY_NAMES = {
    "i1": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "index": "int64",
}
ELEMENTS = tuple(_NUMPY_NAMES)
"""Those that the back ends compute with."""
_FLOATS_8 = ("E4M3FN", "E5M2", "E4M3FNUZ", "E5M2FNUZ", "E4M3B11FNUZ", "E4M3", "E3M4", "E8M0FNU")
NARROW = {"i4": "int4", **{f"f8{format}": f"float8_{format.lower()}" for format in _FLOATS_8}}
"""Those that a program may have too. Each takes a byte, and the compiler emulates their arithmetic."""
_NUMPY_NAMES |= NARROW


@cache
def dtype(element: str) -> np.dtype[Any]:
    if element not in _NUMPY_NAMES:
        raise Error(f"gemmc cannot compute with {element}; use one of {', '.join(ELEMENTS)}, i4 or an f8 type")
    if element == "bf16" or element in NARROW:
        type: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _NUMPY_NAMES[element]))
        return type
    return np.dtype(_NUMPY_NAMES[element])


@cache
def element_of(type: np.dtype[Any]) -> str:
    """MLIR's name for a dtype, or NumPy's where MLIR has none."""
    return next((element for element, name in _NUMPY_NAMES.items() if name == type.name), type.name)
