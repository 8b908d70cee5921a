"""Finds the simplest kernel that serves a call, from the sizes and strides of its arrays.

    R[b, m, n] += A[b, m, k] * B[k, n]    =>    R[bm, n] += A[bm, k] * B[k, n], if A's rows are evenly spaced

Loops that run once go, neighbours that walk every array in step become one, and each length is rounded to a class, for
which the kernel is planned. All of that depends on the call alone, and so do the bits of its result.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from numpy.lib.stride_tricks import as_strided

from gemmc.compiler.front.lengths import Loop, Nest
from gemmc.compiler.front.product import Length, Operand
from gemmc.compiler.front.products import Prepared
from gemmc.limits import SMALL_STEP
from gemmc.runtime.dtypes import Array


def can_fold(call: Prepared) -> bool:
    return all(array.size and array.flags.aligned and array.dtype.isnative for array in call.arrays)


def folded(call: Prepared) -> Prepared:
    """The same product over the fewest loops."""
    product, (outer, inner) = call.product, fewest_loops(call, loops_of(call))
    names = [*(f"i{at}" for at in range(len(outer))), *(f"k{at:02}" for at in range(len(inner)))]
    every = [*outer, *inner]
    is_dense = call.type.itemsize >= 4 and all(array.flags.forc and array.dtype == call.type for array in call.arrays)
    lengths = Nest(outer, inner, call.type.itemsize, is_dense).lengths()
    operands, views = {}, []
    for at, ((name, operand), array) in enumerate(zip(product.operands.items(), call.arrays, strict=True)):
        own = [dim for dim, loop in enumerate(every) if loop.strides[at] or not (at or any(loop.strides[:2]))]
        own.sort(key=lambda dim: -abs(every[dim].strides[at]))
        views.append(as_strided(array, [every[dim].size for dim in own], [every[dim].strides[at] for dim in own]))
        strides = _known_strides(views[-1], [lengths[dim] for dim in own])
        operands[name] = Operand(operand.element, operand.signed, tuple(names[dim] for dim in own), strides)
    simplest = replace(product, loops=tuple(names[: len(outer)]), lengths=tuple(lengths), **operands)  # type: ignore[arg-type]
    return Prepared(simplest, views, tuple(loop.size for loop in outer), call.type)


def fewest_loops(call: Prepared, loops: Mapping[str, Loop]) -> tuple[list[Loop], list[Loop]]:
    """Those of the result, and those of the sum."""
    outer, inner = ([loops[name] for name in names] for names in (call.product.loops, summing_order(call, loops)))
    return merged(outer), merged(inner)


def summing_order(call: Prepared, loops: Mapping[str, Loop]) -> list[str]:
    """As the largest array lies in memory."""
    largest = max(range(len(call.arrays)), key=lambda at: call.arrays[at].size)
    return sorted(call.product.reductions, key=lambda name: -abs(loops[name].strides[largest]))


def loops_of(call: Prepared) -> dict[str, Loop]:
    """An array that has a loop twice gives its diagonal, and a dimension of 1 is broadcast."""
    sizes: dict[str, int] = {}
    strides: dict[str, list[int]] = {}
    for at, (operand, array) in enumerate(zip(call.product.operands.values(), call.arrays, strict=True)):
        for name, size, stride in zip(operand.loops, array.shape, array.strides, strict=True):
            sizes[name] = max(size, sizes.get(name, 1))
            strides.setdefault(name, [0] * len(call.arrays))[at] += stride if size > 1 else 0
    return {name: Loop(size, tuple(strides[name])) for name, size in sizes.items()}


def merged(loops: Sequence[Loop]) -> list[Loop]:
    result: list[Loop] = []
    for loop in (loop for loop in loops if loop.size > 1):
        if result and result[-1].strides == tuple(stride * loop.size for stride in loop.strides):
            result[-1] = Loop(result[-1].size * loop.size, loop.strides)
        else:
            result.append(loop)
    return result


def _known_strides(view: Array, lengths: Sequence[Length]) -> tuple[int | None, ...]:
    """Those that follow from exact lengths, as far as the array is row-major. It may take small steps."""
    known: list[int | None] = [None] * view.ndim
    if view.ndim and view.itemsize >= 4:
        step, rest = divmod(view.strides[-1], view.itemsize)
        if not rest and 1 < step <= SMALL_STEP:
            known[-1] = step
    dense = 1
    for dim in reversed(range(view.ndim)):
        if view.strides[dim] != dense * view.itemsize:
            break
        known[dim], dense = dense, dense * lengths[dim].size
        if not lengths[dim].is_exact:
            break
    return tuple(known)
