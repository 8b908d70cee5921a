"""The kernels behind `matmul`, `gemm` and `einsum`."""

from __future__ import annotations

__lazy_modules__ = ["gemmc.compiler.front.product_ir"]

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any, Literal, NamedTuple

import numpy as np

from gemmc.compiler.front.generated import Generated
from gemmc.compiler.front.product import Product
from gemmc.compiler.front.product_ir import product_module
from gemmc.compiler.module import Function, compile
from gemmc.errors import Error, Source
from gemmc.forks import delaying_forks
from gemmc.runtime.dtypes import Array


def signless(array: Array) -> Array:
    return array.view(array.dtype.str.replace("u", "i")) if array.dtype.kind == "u" else array


def promote(*types: Any) -> np.dtype[Any]:
    try:
        return np.result_type(*types).newbyteorder("=")
    except TypeError:
        names = " and ".join(str(getattr(type, "dtype", type)) for type in types)
        raise Error(f"{names} have no common type; convert one with astype") from None


def source_of(product: Product) -> Source:
    return Generated(product, lambda: product_module(product))


@cache
def compiled(product: Product, backend: str, threads: int | None = None) -> Function:
    return compile(source_of(product), backend, threads)["product"]


class Prepared(NamedTuple):
    product: Product
    arrays: Sequence[Array]
    """Views that start where the given arrays do."""
    shape: tuple[int, ...]
    type: np.dtype[Any]


def is_lazy(array: object) -> bool:
    return type(array).__module__.startswith("dask.array.")


@cache
def products_on(kind: Literal["gpu", "dask"]) -> Any:
    """The module for such arrays. It is loaded on first use, which spares other programs the time."""
    with delaying_forks():
        return import_module(f"gemmc.compiler.front.{kind}_products")
