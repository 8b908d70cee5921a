"""`gemmc.gemm`, which is WebNN's gemm with an activation."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Collection
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from gemmc.compiler.front.folding import can_fold, folded
from gemmc.compiler.front.product import Epilogue, Operand, Product, element
from gemmc.compiler.front.products import Prepared, compiled, is_lazy, products_on, promote, signless
from gemmc.compiler.front.router import Router
from gemmc.compiler.front.scalars import ACTIVATIONS
from gemmc.errors import Error, ShapeError
from gemmc.runtime.arguments import admit, view
from gemmc.runtime.cuda.libraries import is_on_gpu, on_gpu
from gemmc.runtime.dtypes import Array
from gemmc.runtime.signature import Spec
from gemmc.runtime.tensors import is_tensor, like_inputs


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

    `c` has rank 0 to 2 and broadcasts to the result. If `beta` is 0, its elements are not read.
    `activation` is relu, gelu, silu, sigmoid or tanh. The back end is "c" by default, or "cuda" for arrays on a GPU.
    """
    a, b = _transposed(a, "a") if a_transpose else a, _transposed(b, "b") if b_transpose else b
    if type(alpha) is not float or type(beta) is not float:
        alpha, beta = _factor(alpha, "alpha"), _factor(beta, "beta")
    try:
        usual, ignoring_c = _calls(activation, backend)
    except TypeError:
        raise Error(f"activation and backend must be names, not {activation!r} and {backend!r}") from None
    if c is None:
        return usual(a, b, alpha, beta, out=out)
    return (usual if beta else ignoring_c)(a, b, c, alpha, beta, out=out)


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
    alpha, beta = _factor(alpha, "alpha"), _factor(beta, "beta")
    call = prepare_gemm(Epilogue(reads_c=beta != 0), a, b, c)
    product, arrays, *_ = folded(call) if backend == "c" and can_fold(call) else call
    bound = {at: array for at, array in enumerate(arrays) if "abc"[at] in constants}
    rest = (array for at, array in enumerate(arrays) if at not in bound)
    return compiled(product, backend).bind(bound)(*rest, alpha, beta).reshape(call.shape)


def _transposed(matrix: Any, name: str) -> Any:
    if is_tensor(matrix) and not is_on_gpu(matrix) and matrix.ndim == 2:
        return matrix.T
    return (matrix if type(matrix) is np.ndarray or is_on_gpu(matrix) or is_lazy(matrix) else view(matrix, name)).T


def _factor(number: Any, name: str) -> float:
    if isinstance(number, np.ndarray) and not number.ndim:
        number = number[()]
    is_real = (
        np.can_cast(number.dtype, float, "same_kind") if isinstance(number, np.generic) else isinstance(number, Real)
    )
    if not is_real:
        raise Error(f"{name} must be a real number, not {reprlib.repr(number)}")
    try:
        return float(number)
    except OverflowError:
        raise Error(f"{name} is {reprlib.repr(number)}, which no float can hold") from None


@cache
def _calls(activation: str | None, backend: str | None) -> tuple[Callable[..., Any], Callable[..., Any]]:
    if activation is not None and activation not in ACTIVATIONS:
        raise Error(f"unknown activation {activation!r}; choose {', '.join(ACTIVATIONS)}")
    return _router(Epilogue(activation), backend).call, _router(Epilogue(activation, reads_c=False), backend).call


def _router(epilogue: Epilogue, backend: str | None) -> Router:
    def general(geometry: bytes | None, given: tuple[Any, ...], out: Any) -> Any:
        (a, b, *addend), factors = given[:-2], given[-2:]
        if backend in (None, "cuda") and (is_on_gpu(a) or is_on_gpu(b)):
            arrays = a, b, *(_beside(a, b, c) for c in addend)
            return products_on("gpu").multiply(prepare_gemm, epilogue, arrays, factors, out)
        if any(map(is_lazy, given)):
            return products_on("dask").gemm(epilogue, given[:-2], factors, out, backend or "c")
        prepared = prepare_gemm(epilogue, a, b, *addend)
        if all(type(array) is np.ndarray for array in given[:-2]):
            return router.run(geometry, given, prepared, out)
        c = [number_as_c(c, prepared.type) if type(c) in (int, float) else view(c, "c") for c in addend]
        return like_inputs(router.call(view(a, "a"), view(b, "b"), *map(np.asarray, c), *factors, out=out), given, out)

    router = Router(general, backend)
    return router


def _beside(a: Any, b: Any, c: Any) -> Any:
    """A number becomes an array on the GPU that `a` and `b` are on."""
    if type(c) not in (int, float) or not ((left := on_gpu(a)) and (right := on_gpu(b))):
        return c
    number = number_as_c(c, promote(left.elements.dtype, right.elements.dtype))
    array = left.library.empty((), number.dtype, left.card).owner
    array[...] = float(number)
    return array


def number_as_c(number: float, type: np.dtype[Any]) -> Array:
    """A Python number has no type of its own, and takes that of the product of `a` and `b`."""
    _check_floats(type)
    return admit(number, Spec("scalar", element(type)), "c")


def _check_floats(type: np.dtype[Any]) -> None:
    if "f" not in element(type):
        raise Error(f"gemm takes floats, not {type}; convert with astype, or use matmul")


def prepare_gemm(epilogue: Epilogue, a: Any, b: Any, c: Any = None) -> Prepared:
    a, b = view(a, "a"), view(b, "b")
    for name, matrix in (("a", a), ("b", b)):
        if matrix.ndim != 2:
            raise ShapeError(f"{name} must have rank 2, not shape {matrix.shape}; matmul takes vectors and batches")
    if a.shape[1] != b.shape[0]:
        raise ShapeError(f"mismatched shapes: after any transposes, a is {a.shape} and b is {b.shape}; k must be equal")
    if type(c) in (int, float):
        c = number_as_c(c, promote(a, b))
    arrays, addend = [a, b] if c is None else [a, b, view(c, "c")], None
    result = promote(*arrays)
    _check_floats(result)
    if c is not None:
        c, sizes = arrays.pop(), {"m": a.shape[0], "n": b.shape[1]}
        given = dict(zip("nm", c.shape[::-1], strict=False))
        if c.ndim > 2 or any(size not in (1, sizes[loop]) for loop, size in given.items()):
            raise ShapeError(f"c has shape {c.shape}, which does not broadcast to the result's {(*sizes.values(),)}")
        loops = [loop for loop, size in sizes.items() if given.get(loop) == size]
        arrays.append(c.reshape([sizes[loop] for loop in loops]))
        addend = Operand.of(arrays[2], loops)
    product = Product(Operand.of(a, "mk"), Operand.of(b, "kn"), ("m", "n"), element(result), epilogue, addend)
    return Prepared(product, [signless(array) for array in arrays], (a.shape[0], b.shape[1]), result)
