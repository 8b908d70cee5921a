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


@cache
def dtype(element: str) -> np.dtype[Any]:
    if element not in ELEMENTS:
        raise Error(f"gemmc cannot compute with {element}; use one of {', '.join(ELEMENTS)}")
    if element == "bf16":
        type: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return type
    return np.dtype(_NUMPY_NAMES[element])


@cache
def element_of(type: np.dtype[Any]) -> str:
    """MLIR's name for a dtype, or NumPy's where MLIR has none."""
    return next((element for element, name in _NUMPY_NAMES.items() if name == type.name), type.name)
