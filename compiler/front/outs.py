"""NumPy's rules for the `out` of a product. All but `deliver` hold for arrays on a GPU too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gemmc.compiler.front.products import Prepared, signless
from gemmc.errors import Error, ShapeError
from gemmc.runtime.arguments import view
from gemmc.runtime.dtypes import Array
from gemmc.runtime.tensors import mark_written


def single_out(out: object) -> object:
    """The array in `out=(array,)`. Any other `out` is left as it is."""
    if not isinstance(out, tuple):
        return out
    if len(out) != 1:
        raise ShapeError(f"a product has one result, but out is a tuple of {len(out)}")
    return out[0]


def check_out(shape: tuple[int, ...], type: np.dtype[Any], result: Prepared) -> None:
    """The batch dimensions of the result must broadcast to those of `out`, and its rows and columns match exactly."""
    matrix_rank = sum(loop in ("m", "n") for loop in result.product.loops)
    sizes = [(1,) * (len(result.shape) - len(shape)) + shape, (1,) * (len(shape) - len(result.shape)) + result.shape]
    batch_rank = len(sizes[0]) - matrix_rank
    differing = [dim for dim, (given, made) in enumerate(zip(*sizes, strict=True)) if given != made]
    if len(shape) < matrix_rank or any(dim >= batch_rank or sizes[1][dim] != 1 for dim in differing):
        raise ShapeError(f"out has shape {shape}, but the result is an array of shape {result.shape}")
    if not np.can_cast(result.type, type, "same_kind"):
        raise Error(f"cannot store a result of {result.type} in an out of {type}")


def deliver(compute: Callable[[Array | None], Array], result: Prepared, out: object) -> Any:
    """The result on the host, in `out` if that is given. `compute` takes signless memory to write to."""
    if (out := single_out(out)) is None:
        return _fresh(compute, result)[()] if not result.shape else _fresh(compute, result)
    target = view(out, "out")
    if not hasattr(out, "shape") or not target.flags.writeable:
        raise Error(f"out is not a writable array, but the result is an array of shape {result.shape}")
    check_out(target.shape, target.dtype, result)
    mark_written(out)
    if not target.size:
        return out
    if (target.shape, target.dtype) == (result.shape, result.type):
        compute(signless(target))
    else:
        np.copyto(target, _fresh(compute, result), "same_kind")
    return out


def _fresh(compute: Callable[[Array | None], Array], result: Prepared) -> Array:
    """An empty result runs no kernel, whose other loops could be of any length."""
    if 0 not in result.shape:
        return compute(None).view(result.type)
    try:
        return np.empty(result.shape, result.type)
    except ValueError:
        raise ShapeError(f"the result would have shape {result.shape}, which is too large for an array") from None
