"""`gemmc.gemm`, which is WebNN's gemm with an activation."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from gemmc.compiler.front.products import (
    Operand,
    Prepared,
    Product,
    Router,
    deliver,
    element,
    is_lazy,
    products_on,
    promote,
    signless,
)
from gemmc.compiler.front.scalars import ACTIVATIONS
from gemmc.errors import Error
from gemmc.runtime.arguments import view
from gemmc.runtime.cuda.arrays import is_on_gpu, on_gpu


def gemm(
    a: Any,
    b: Any,
    c: Any = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    a_transpose: bool = False,
    b_transpose: bool = False,
    activation: str | None = None,
    out: Any = None,
    *,
    backend: str | None = None,
) -> Any:
    """`activation(alpha * a @ b + beta * c)` as one kernel, for matrices of floats.

    `c` has rank 0 to 2 and broadcasts to the result. `activation` is relu, gelu, silu, sigmoid or tanh.
    The back end is "c" by default, or "cuda" for arrays on a GPU.
    """
    a, b = _transposed(a, "a") if a_transpose else a, _transposed(b, "b") if b_transpose else b
    if type(alpha) is not float or type(beta) is not float:
        alpha, beta = _factor(alpha, "alpha"), _factor(beta, "beta")
    try:
        call = _router(activation, backend).call
    except TypeError:
        raise Error(f"activation and backend must be names, not {activation!r} and {backend!r}") from None
    return call(a, b, alpha, beta, out=out) if c is None else call(a, b, c, alpha, beta, out=out)


def bound_gemm(
    constants: Collection[str],
    a: Any,
    b: Any,
    c: Any = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    a_transpose: bool = False,
    b_transpose: bool = False,
    backend: str = "c",
) -> Any:
    """As `gemm`, with the operands that `constants` names fixed by `bind`."""
    a, b = view(a, "a").T if a_transpose else a, view(b, "b").T if b_transpose else b
    product, arrays, *_ = prepare_gemm(None, a, b, c)
    bound = {at: array for at, array in enumerate(arrays) if "abc"[at] in constants}
    rest = (array for at, array in enumerate(arrays) if at not in bound)
    return product.function(backend).bind(bound)(*rest, _factor(alpha, "alpha"), _factor(beta, "beta"))


def _transposed(matrix: Any, name: str) -> Any:
    return (matrix if type(matrix) is np.ndarray or is_on_gpu(matrix) or is_lazy(matrix) else view(matrix, name)).T


def _factor(number: object, name: str) -> float:
    if isinstance(number, np.ndarray) and not number.ndim:
        number = number[()]
    if not (isinstance(number, Real | np.generic) and np.can_cast(np.asarray(number).dtype, float, "same_kind")):
        raise Error(f"{name} must be a real number, not {number!r}")
    return float(number)


@cache
def _router(activation: str | None, backend: str | None) -> Router:
    if activation is not None and activation not in ACTIVATIONS:
        raise Error(f"unknown activation {activation!r}; choose {', '.join(ACTIVATIONS)}")

    def general(a: Any, b: Any, *rest: Any, out: Any) -> Any:
        if backend in (None, "cuda") and (is_on_gpu(a) or is_on_gpu(b)):
            addend = [_beside(a, b, c) for c in rest[:-2]]
            return products_on("gpu").multiply(prepare_gemm, activation, (a, b, *addend), rest[-2:], out)
        if any(map(is_lazy, given := (a, b, *rest[:-2]))):
            return products_on("dask").gemm(activation, given, rest[-2:], out, backend or "c")
        product, arrays, shape, type = prepare_gemm(activation, *given)
        function = product.function("c" if backend is None else backend)
        if product.c is None or product.c.loops in (("n",), ("m", "n")):  # A 1-D `c` is never a column.
            router.learn(product, function)
        return deliver(lambda to: function(*arrays, *rest[-2:], out=to), shape, type, out)

    router = Router(general, native=backend in (None, "c"))
    return router


def _beside(a: Any, b: Any, c: Any) -> Any:
    """A number becomes an array on the GPU that `a` and `b` are on."""
    if type(c) not in (int, float) or not ((left := on_gpu(a)) and (right := on_gpu(b))):
        return c
    array = left.library.empty((), promote(left.elements.dtype, right.elements.dtype), left.card).owner
    array[...] = c
    return array


def prepare_gemm(activation: str | None, a: Any, b: Any, c: Any = None) -> Prepared:
    a, b = view(a, "a"), view(b, "b")
    for name, matrix in (("a", a), ("b", b)):
        if matrix.ndim != 2:
            raise Error(f"{name} must have rank 2, not shape {matrix.shape}; matmul takes vectors and batches")
    if a.shape[1] != b.shape[0]:
        raise Error(f"mismatched shapes: after any transposes, a is {a.shape} and b is {b.shape}; k must be equal")
    if type(c) in (int, float):
        c = np.asarray(c, promote(a, b))
    arrays, addend = [a, b] if c is None else [a, b, view(c, "c")], None
    result = promote(*arrays)
    if "f" not in element(result):
        raise Error(f"gemm takes floats, not {result}; convert with astype, or use matmul")
    if c is not None:
        c, sizes = arrays.pop(), {"m": a.shape[0], "n": b.shape[1]}
        given = dict(zip("nm", c.shape[::-1], strict=False))
        if c.ndim > 2 or any(size not in (1, sizes[loop]) for loop, size in given.items()):
            raise Error(f"c has shape {c.shape}, which does not broadcast to the result's {(*sizes.values(),)}")
        loops = [loop for loop, size in sizes.items() if given.get(loop) == size]
        arrays.append(c.reshape([sizes[loop] for loop in loops]))
        addend = Operand.of(arrays[2], loops)
    product = Product(Operand.of(a, "mk"), Operand.of(b, "kn"), ("m", "n"), element(result), True, addend, activation)
    return Prepared(product, [signless(array) for array in arrays], (a.shape[0], b.shape[1]), result)
