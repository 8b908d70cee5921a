"""`matmul` and `gemm` of Dask arrays. Dask shares out the blocks, so each kernel keeps to one thread."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from importlib import import_module
from typing import Any

import numpy as np

from gemmc.compiler.front.folding import can_fold, folded
from gemmc.compiler.front.gemm import number_as_c, prepare_gemm
from gemmc.compiler.front.matmul import prepare_matmul
from gemmc.compiler.front.product import Epilogue
from gemmc.compiler.front.products import Prepared, compiled, is_lazy, promote, signless
from gemmc.errors import Error
from gemmc.runtime.arguments import view
from gemmc.runtime.dtypes import Array, dtype

Prepare = Callable[..., Prepared]
dask: Any = import_module("dask.array")


def matmul(wanted: np.dtype[Any] | None, a: Any, b: Any, out: Any, backend: str) -> Any:
    (a, b), whole = _admit(partial(prepare_matmul, wanted), (a, b), out)
    if _is_one_step(a, b):
        return _blocks(partial(prepare_matmul, wanted), (a, b), (), whole, backend)
    return _sums(a, b, whole, backend).astype(whole.type)


def gemm(epilogue: Epilogue, given: Sequence[Any], scalars: Sequence[float], out: Any, backend: str) -> Any:
    (a, b, *c), whole = _admit(prepare := partial(prepare_gemm, epilogue), given, out)
    if _is_one_step(a, b):
        return _blocks(prepare, (a, b, *c), scalars, whole, backend)
    sums = _sums(a, b, whole, backend)
    alpha, beta = map(sums.dtype.type, scalars)
    if alpha != 1:
        sums = alpha * sums
    if c and epilogue.reads_c:
        sums = sums + beta * c[0].astype(whole.type).astype(sums.dtype)
    if epilogue.activation:
        sums = sums.map_blocks(partial(_activate, epilogue.activation, backend), meta=np.empty((0, 0), sums.dtype))
    return sums.astype(whole.type)


def _admit(prepare: Prepare, given: Sequence[Any], out: Any) -> tuple[list[Any], Prepared]:
    """The operands as Dask arrays, and their product as it is found from shapes and types alone."""
    if out is not None:
        raise Error("a product of Dask arrays is lazy, so it takes no out; write it with its store method")
    arrays: list[Any] = []
    for name, each in zip("abc", given, strict=False):
        if name == "c" and type(each) in (int, float):
            each = number_as_c(each, promote(*(array.dtype for array in arrays)))
        arrays.append(each if is_lazy(each) else dask.from_array(view(each, name), chunks=-1, name=False))
        if np.isnan(arrays[-1].shape).any():
            raise Error(f"the sizes of {name} are unknown; call its compute_chunk_sizes first")
    return arrays, prepare(*(np.broadcast_to(np.zeros((), array.dtype), array.shape) for array in arrays))


def _is_one_step(a: Any, b: Any) -> bool:
    return bool(a.numblocks[-1] == b.numblocks[-2:][0] == 1)


def _blocks(prepare: Prepare, arrays: Sequence[Any], scalars: Sequence[float], whole: Prepared, backend: str) -> Any:
    """The products of the blocks. If k has several, a last axis has an element for each."""
    product, in_parts = whole.product, not _is_one_step(*arrays[:2])
    indices, result = [product.a.loops, product.operands["b"].loops, product.loops], (*product.loops, *"k" * in_parts)
    pairs = [(array, loops[len(loops) - array.ndim :]) for array, loops in zip(arrays, indices, strict=False)]
    return dask.blockwise(
        partial(_multiply, prepare, scalars, backend, in_parts),
        result,
        *(each for pair in pairs for each in pair),
        adjust_chunks={"k": 1},
        meta=np.empty((0,) * len(result), whole.type),
        token="gemmc",
    )


def _sums(a: Any, b: Any, whole: Prepared, backend: str) -> Any:
    """The product, added up over the blocks of k in the type in which one kernel would keep its sums."""
    type = whole.type
    if "f" in whole.product.result and whole.product.accumulator != whole.product.result:
        a, b, type = a.astype(type), b.astype(type), dtype(whole.product.accumulator)
    parts = _blocks(partial(prepare_matmul, type), (a, b), (), whole._replace(type=type), backend)
    meta = np.empty((0,) * (parts.ndim - 1), type)
    return dask.reduction(parts, _add, _add, axis=-1, dtype=type, concatenate=False, meta=meta)


def _multiply(prepare: Prepare, scalars: Sequence[float], backend: str, in_parts: bool, *blocks: Any) -> Array:
    """An operand with an index that the result lacks comes as a list of its one block."""
    call = prepare(*(view(x[0] if isinstance(x, list) else x, "a block") for x in blocks))
    product, arrays, _, type = folded(call) if can_fold(call) else call
    function = compiled(product, backend, threads=1)
    result = np.asarray(function(*map(signless, arrays), *scalars)).view(type).reshape(call.shape)
    return result[..., None] if in_parts else result


def _activate(activation: str, backend: str, sums: Array) -> Array:
    """As the gemm that adds `sums` to an empty product."""
    prepare = partial(prepare_gemm, Epilogue(activation))
    return _multiply(prepare, (1.0, 1.0), backend, False, sums[:, :0], sums[:0], sums)


def _add(parts: Array | list[Array], axis: object, keepdims: bool) -> Array:
    total = reduce(np.add, parts) if isinstance(parts, list) else parts
    return total if keepdims else total[..., 0]
