"""`gemmc.matmul`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from gemmc.compiler.front.einsum import einsum
from gemmc.compiler.front.folding import loops_of
from gemmc.compiler.front.product import Operand, Product, element
from gemmc.compiler.front.products import Prepared, is_lazy, products_on, promote
from gemmc.compiler.front.router import Router
from gemmc.errors import Error, ShapeError
from gemmc.runtime.arguments import view
from gemmc.runtime.cuda.libraries import is_on_gpu
from gemmc.runtime.dtypes import Array
from gemmc.runtime.tensors import like_inputs

_CALLS: dict[str | None, dict[Any, Callable[..., Any]]] = {}
"""By back end and dtype."""
_NARROW, _RAGGED = 4, 24
"""The columns up to which a B fills a vector poorly. The second repays being widened only by many rows."""
_FEW, _MANY = 8, 128


def matmul(a: Any, b: Any, out: Any = None, dtype: Any = None, *, backend: str | None = None) -> Any:
    """The matrix product by the rules of `np.matmul`, of anything that NumPy or DLPack can view.

    `dtype` is the type to compute in, so `dtype=np.int32` widens a product of bytes. Sums of f16 and bf16 are kept in
    f32. `out` may overlap `a` or `b`. The back end is "c" by default, or "cuda" for arrays on a GPU.
    """
    try:
        call = _CALLS[backend][dtype]
    except (KeyError, TypeError):
        call = _route(dtype, backend)
    return call(a, b, out=out)


def _route(dtype: Any, backend: str | None) -> Callable[..., Any]:
    try:
        wanted, _ = None if dtype is None else np.dtype(dtype).newbyteorder("="), hash((dtype, backend))
    except TypeError:
        raise Error(f"dtype must be a NumPy type and backend a name, not {dtype!r} and {backend!r}") from None

    def general(geometry: bytes | None, given: tuple[Any, ...], out: Any) -> Any:
        a, b = given
        if type(a) is np.ndarray and type(b) is np.ndarray:
            call = prepare_matmul(wanted, a, b)
            if out is not None or not _has_scattered_columns(call):
                return router.run(geometry, given, call, out)
            plan = partial(_in_any_layout, call.type, backend, (a.dtype, b.dtype))
            if geometry:
                router.remember(geometry, plan)
            return plan(a, b, out=None)
        if backend in (None, "cuda") and (is_on_gpu(a) or is_on_gpu(b)):
            return products_on("gpu").multiply(prepare_matmul, wanted, given, (), out)
        if is_lazy(a) or is_lazy(b):
            return products_on("dask").matmul(wanted, a, b, out, backend or "c")
        return like_inputs(router.call(view(a, "a"), view(b, "b"), out=out), given, out)

    router = Router(general, backend)
    return _CALLS.setdefault(backend, {}).setdefault(dtype, router.call)


def _has_scattered_columns(call: Prepared) -> bool:
    """Whether a batch of narrow Bs meets the same many rows of A, in sums so long that they repay a copy of the result.

    Side by side, those Bs are one wide matrix, but then the result's rows are not where `matmul` must put them.
    """
    loops = loops_of(call)
    rows, columns = (prod(each.size for each in loops.values() if not each.strides[at]) for at in (1, 0))
    width = loops["n"].size if {"m", "n"} <= loops.keys() else 1
    if width == 1 or min(rows, columns // width) < _FEW or loops["k"].size < _MANY:
        return False
    return width <= (_RAGGED if rows >= _MANY else _NARROW)


def _in_any_layout(type: np.dtype[Any], backend: str | None, kept: object, a: Array, b: Array, out: None) -> Any:
    result = einsum("...mk,...kn->...mn", a, b, dtype=type, backend=backend)
    if result.strides[-1] != type.itemsize:
        return np.ascontiguousarray(result)
    # NumPy is slow to copy short rows, unless each is one item.
    rows = result.view(f"V{result.shape[-1] * type.itemsize}")
    return np.ascontiguousarray(rows).view(type)


def prepare_matmul(wanted: np.dtype[Any] | None, a: Array, b: Array) -> Prepared:
    type = promote(a, b) if wanted is None else wanted
    for operand in (a, b):
        if not np.can_cast(operand.dtype, type, "same_kind"):
            raise Error(f"cannot compute a product of {operand.dtype} in {type}; convert it with astype first")
    batch, a, b = _broadcast(a, b)
    loops = [f"b{at}" for at in range(len(batch))]
    left = Operand.of(a, [*loops, "m", "k"][-a.ndim :])
    right = Operand.of(b, [*loops, "k", "n"][-b.ndim :] if b.ndim > 1 else ["k"])
    sides = [side for side, array in (("m", a), ("n", b)) if array.ndim > 1]
    product = Product(left, right, (*loops, *sides), element(type))
    return Prepared(product, (a, b), (*batch, *a.shape[-2:-1], *b.shape[1:][-1:]), type)


def _broadcast(a: Array, b: Array) -> tuple[tuple[int, ...], Array, Array]:
    """The shape of the batch, and the operands with those of its sizes for which they have a dimension."""
    shapes = f"a has shape {a.shape} and b has shape {b.shape}"
    if not (a.ndim and b.ndim):
        raise ShapeError(f"matmul needs arrays of at least one dimension, but {shapes}; multiply by a scalar with *")
    if (columns := a.shape[-1]) != (rows := b.shape[-2:][0]):
        raise ShapeError(f"mismatched shapes: k is {columns} in a but {rows} in b, as {shapes}")
    if a.ndim < 3 and b.ndim < 3:
        return (), a, b
    try:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (np.broadcast_to(x, (*batch[2 - x.ndim :], *x.shape[-2:])) if x.ndim > 2 else x for x in (a, b))
    except ValueError:
        raise ShapeError(f"the batch dimensions do not broadcast to a shape that an array can have: {shapes}") from None
    return batch, a, b
