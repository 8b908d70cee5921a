"""The kernels behind `matmul` and `gemm`: one for each mix of types, ranks and layouts, and none for a shape."""

from __future__ import annotations

__lazy_modules__ = ["gemmc.compiler.front.product_ir"]

from collections.abc import Callable, Sequence
from dataclasses import replace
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
from gemmc.runtime.cpu.dispatch import Dispatcher
from gemmc.runtime.cpu.native import Kernel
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


class Router(Dispatcher):
    """Remembers the kernels that its general function has used, so that the next such call goes straight to one.

    A kernel serves only the calls for which the general function would pick it. One for another layout may accept the
    same arrays, but it adds in another order, so the bits of a result would depend on which calls came before.
    """

    def __init__(self, general: Callable[..., Any], native: bool) -> None:
        super().__init__(general, native)
        self._known: set[Product] = set()

    def learn(self, product: Product, function: Function) -> None:
        plain = all(operand.signed for operand in product.operands.values())
        if product in self._known or not (plain and product.loops and isinstance(kernel := function.backend, Kernel)):
            return
        self._known.add(product)
        # Sizes that differ are no error yet: they may broadcast.
        specs = zip(kernel.signature.arguments, (*product.shared_sizes(), (), ()), strict=False)
        signature = kernel.signature._replace(arguments=[spec._replace(like=like) for spec, like in specs])
        not_unit = [(at, dim) for at, operand in enumerate(product.operands.values()) for dim in operand.not_unit]
        self.add(replace(kernel, signature=signature), {}, not_unit)
