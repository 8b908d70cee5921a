"""Decides which operands of a call to copy first. Most are read in place, whatever their strides.

One that is read many times over is worth laying out anew if that lets loops merge, if no two elements of one of its
matrices are adjacent, or if the kernel would transpose it in short pieces, or again for each entry of a batch.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from math import prod

import numpy as np

from gemmc.compiler.front.folding import Loop, fewest_loops, loops_of, summing_order
from gemmc.compiler.front.products import Prepared
from gemmc.runtime.dtypes import Array

type Order = Sequence[int] | None
"""The dimensions of a copy, from the farthest apart to the adjacent. None keeps their order."""

_LEAST_WORK = 4096
_READS_IF_SCATTERED, _READS, _READS_IF_SHALLOW = 4, 24, 128
"""How often each element must be read."""
_FULL_ROW, _SHALLOW = 8, 64
_MOST_BYTES, _SMALLER = 1 << 16, 4
"""A larger operand is copied only if it is so many times smaller than the other, or for a sum over several loops."""


def copied(array: Array, order: Order) -> Array:
    if order is None:
        return array.astype(array.dtype.newbyteorder("="))
    if 0 in array.strides:  # What is broadcast stays so.
        stored = array[tuple(slice(None if stride else 1) for stride in array.strides)]
        return np.broadcast_to(_in_order(stored, order), array.shape)
    return _in_order(array, order)


def _in_order(array: Array, order: Sequence[int]) -> Array:
    return array.transpose(order).copy().transpose(sorted(range(array.ndim), key=order.__getitem__))


def worth_copying(call: Prepared) -> dict[int, Order]:
    if unreadable := [at for at, array in enumerate(call.arrays) if not (array.flags.aligned and array.dtype.isnative)]:
        return dict.fromkeys(unreadable)
    if not (call.product.b and call.product.reductions and all(array.size for array in call.arrays)):
        return {}
    loops = loops_of(call)
    work, (outer, inner) = prod(loop.size for loop in loops.values()), fewest_loops(call, loops)
    reads = [prod(loop.size for loop in loops.values() if not loop.strides[at]) for at in range(2)]
    if work < _LEAST_WORK:
        return {}
    summed = summing_order(call, loops)
    room = max(_MOST_BYTES, *(array.nbytes // _SMALLER for array in call.arrays))
    reads = [count if len(inner) > 1 or call.arrays[at].nbytes <= room else 0 for at, count in enumerate(reads)]
    if min(reads) >= _READS and loops[summed[-1]].size < _FULL_ROW:  # Short rows are slow to copy.
        summed.sort(key=lambda name: loops[name].size)
    orders = {
        at: order
        for at in range(2)
        if reads[at] >= _READS_IF_SCATTERED and (order := _best_order(call, loops, summed, at))
    }
    for at in orders:
        steps = [loop.strides[at] for loop in (*outer, *inner) if loop not in outer[:-1] or not all(loop.strides[:2])]
        is_worthwhile = call.arrays[at].size <= call.arrays[1 - at].size or reads[at] >= _READS
        if any(steps) and call.arrays[at].itemsize not in steps and is_worthwhile:
            return {at: orders[at]}
    reused = [at for at in orders if reads[at] >= _READS]

    def count(chosen: Sequence[int]) -> int:
        return sum(map(len, fewest_loops(call, _after(call, loops, {at: orders[at] for at in chosen}))))

    best = min((chosen for number in range(3) for chosen in combinations(reused, number)), key=count)
    for at in () if best else reused:
        is_across = _gives_columns(outer, at) and outer[-1].strides[at] != call.arrays[at].itemsize
        is_shallow = (
            len(inner) == 1
            and inner[0].size <= _SHALLOW
            and reads[at] >= _READS_IF_SHALLOW
            and work >= 16 * _LEAST_WORK
        )
        if is_across and (is_shallow or sum(not loop.strides[at] for loop in outer) > 1):
            return {at: orders[at]}
    return {at: orders[at] for at in best}


def _gives_columns(outer: Sequence[Loop], at: int) -> bool:
    return bool(outer) and bool(outer[-1].strides[at]) and outer[-1].size >= _FULL_ROW


def _best_order(call: Prepared, loops: Mapping[str, Loop], summed: Sequence[str], at: int) -> Sequence[int]:
    """That of a matmul's operand: the batch, then rows and terms, or terms and columns. A diagonal has none."""
    own, result = [*call.product.operands.values()][at].loops, call.product.loops
    batch = [name for name in result if all(loops[name].strides[:2])]
    free = [name for name in result if name not in batch]
    if _gives_columns(outer := fewest_loops(call, loops)[0], at):
        order = [*summed, *result] if all(outer[-1].strides[:2]) else [*batch, *summed, *free]
    else:
        order = [*batch, *free, *summed]
    is_plain = len(set(own)) == len(own)
    return sorted(range(len(own)), key=lambda dim: order.index(own[dim])) if is_plain else ()


def _after(call: Prepared, loops: Mapping[str, Loop], orders: Mapping[int, Sequence[int]]) -> dict[str, Loop]:
    """The loops once these operands are copied."""
    strides = {name: list(loop.strides) for name, loop in loops.items()}
    for at, order in orders.items():
        names, array = [*call.product.operands.values()][at].loops, call.arrays[at]
        for place, dim in enumerate(order):
            inside = (array.shape[inner] for inner in order[place + 1 :] if array.strides[inner])
            strides[names[dim]][at] = array.itemsize * prod(inside) if loops[names[dim]].strides[at] else 0
    return {name: Loop(loop.size, tuple(strides[name])) for name, loop in loops.items()}
