"""Finds the simplest kernel that serves a call, from the sizes and strides of its arrays.

    R[b, m, n] += A[b, m, k] * B[k, n]    =>    R[bm, n] += A[bm, k] * B[k, n], if A's rows are evenly spaced

Loops that run once go, neighbours that walk every array in step become one, and each length is rounded to a class, for
which the kernel is planned. All of that depends on the call alone, and so do the bits of its result.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from numpy.lib.stride_tricks import as_strided

from gemmc.compiler.front.product import Length, Operand
from gemmc.compiler.front.products import Prepared
from gemmc.limits import FEW_SUMS, LONG_SUM
from gemmc.runtime.dtypes import Array

_SMALL_WORK, _SMALL = 1 << 15, Length(32)
"""In a product of fewer terms, each loop without a class of its own is planned for this length."""
_LEAST_WORK = 1 << 9
"""The call takes longer than a product of fewer terms, so no loop of that needs a class."""
_SKINNY, _TINY, _NARROW = 4, 8, 16
"""In others, a skinny loop has a kernel for its exact length. So have narrow rows, and the tiny matrices of a batch."""
_CLASSES = (Length(12, 1, 24), Length(96, 25, 256), Length(2048, 257))
_DEPTHS = (Length(48, 25, 80), Length(160, 81, 256))
"""For the sums of a few rows, which are best taken as dot products from about the middle of their class on."""
_HEIGHTS = (Length(40, 25, 64), Length(96, 65, 256))
"""For the rows, which repay packing a small B from about there on."""
_DEEP = 1 << 17
"""The terms with which a product of few long sums is planned for threads to share each sum."""
_LINE_BYTES, _MOST_LINES = 64, 4
"""Rows of a few cache lines, which one tile spans, have a kernel for each number of lines."""


class Loop(NamedTuple):
    size: int
    strides: tuple[int, ...]
    """The bytes of a step in each array, and 0 in one that lacks the loop."""


def can_fold(call: Prepared) -> bool:
    return all(array.size and array.flags.aligned and array.dtype.isnative for array in call.arrays)


def folded(call: Prepared) -> Prepared:
    """The same product over the fewest loops."""
    product, (outer, inner) = call.product, fewest_loops(call, loops_of(call))
    names = [*(f"i{at}" for at in range(len(outer))), *(f"k{at:02}" for at in range(len(inner)))]
    every = [*outer, *inner]
    is_dense = call.type.itemsize >= 4 and all(array.flags.forc and array.dtype == call.type for array in call.arrays)
    line = _LINE_BYTES // max(4, call.type.itemsize)
    lengths = _lengths([loop.size for loop in every], len(outer) - 1 if outer else None, line, is_dense)
    if len(inner) == 1 and inner[0].size >= LONG_SUM and (sums := prod(loop.size for loop in outer)) <= FEW_SUMS:
        lengths[-1] = Length(_DEEP) if sums * inner[0].size >= _DEEP else lengths[-1]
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


def _lengths(sizes: Sequence[int], columns: int | None, line: int, is_dense: bool) -> list[Length]:
    """`columns` is the loop along the result's rows, and `line` the elements in a cache line.

    Short rows of a matrix that meets a vector share registers only if the arrays are dense, and need no conversion.
    """
    has_long_sums = columns is not None and columns > 0 and prod(sizes[columns + 1 :]) >= _CLASSES[2].least
    is_small = prod(sizes) < _SMALL_WORK and not has_long_sums
    exact = _SKINNY if prod(sizes) >= _LEAST_WORK else 0
    if len(sizes) > 1 and max(sizes[1:]) <= _TINY < sizes[0] and ((exact and is_dense) or len(sizes) > 2):
        exact = _TINY

    def length(at: int, size: int) -> Length:
        if size <= (_NARROW if at == columns and not is_small else exact):
            return Length(size, size, size)
        if at == columns and size <= _MOST_LINES * line:
            return Length(most := -(-size // line) * line, most - line + 1, most)
        if is_small:
            return _SMALL
        if columns and class_of(size) == _CLASSES[1]:
            if at == columns - 1:
                return class_of(size, _HEIGHTS)
            if at > columns and _SKINNY < sizes[columns - 1] < _CLASSES[1].least:
                return class_of(size, _DEPTHS)
        return class_of(size)

    return [length(at, size) for at, size in enumerate(sizes)]


def class_of(size: int, classes: Sequence[Length] = _CLASSES) -> Length:
    return next(each for each in classes if size <= (each.most or size))


def expected_size(size: int) -> int:
    """What a kernel that takes any length is planned for."""
    return 1 if size <= 1 else _SKINNY if size <= _SKINNY else class_of(size).size


def _known_strides(view: Array, lengths: Sequence[Length]) -> tuple[int | None, ...]:
    """Those that follow from exact lengths, as far as the array is row-major."""
    known: list[int | None] = [None] * view.ndim
    dense = 1
    for dim in reversed(range(view.ndim)):
        if view.strides[dim] != dense * view.itemsize:
            break
        known[dim], dense = dense, dense * lengths[dim].size
        if not lengths[dim].is_exact:
            break
    return tuple(known)
