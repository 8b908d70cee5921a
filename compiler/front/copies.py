"""Decides which operands of a call to copy first. Most are read in place, whatever their strides.

One that is read many times over is worth laying out anew if that lets loops merge, if no two elements of one of its
matrices are adjacent, or if the kernel would transpose it in short pieces, or again for each entry of a batch.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations, takewhile
from math import prod

import numpy as np

from gemmc.compiler.front.folding import fewest_loops, loops_of, summing_order
from gemmc.compiler.front.lengths import Loop
from gemmc.compiler.front.products import Prepared
from gemmc.runtime.dtypes import Array

_LEAST_WORK = 4096
_READS_IF_SCATTERED, _READS, _READS_IF_SHALLOW = 4, 24, 128
"""How often each element must be read."""
_FULL_ROW, _MANY_ROWS, _SHALLOW, _DEEP = 8, 48, 64, 256
_NARROW, _MANY_COLUMNS = 4, 256
_MOST_BYTES, _SMALLER = 1 << 16, 4
"""A larger operand is copied only if it is so many times smaller than the other, or for a sum over several loops."""
_OFTEN, _MOST_BYTES_IF_OFTEN = 32, 1 << 22
"""One that is read so often may have that many bytes, or as many as the result."""


def with_copies(call: Prepared) -> Prepared:
    """The call on copies of the operands that are worth one."""
    for _ in range(2):
        orders = _worth_copying(call)
        call = call._replace(
            arrays=[_copy(array, orders[at]) if at in orders else array for at, array in enumerate(call.arrays)]
        )
        if not orders:
            break
    return call


def _copy(array: Array, order: Sequence[int]) -> Array:
    """A dimension that is broadcast stays so."""
    strides, size = _strides(array, order)
    made = np.ndarray(array.shape, array.dtype, np.empty(size, np.uint8), 0, strides)
    stored = tuple(slice(None if stride else 1) for stride in strides)
    made[stored] = array[stored]
    return made


def _strides(array: Array, order: Sequence[int]) -> tuple[tuple[int, ...], int]:
    """Those of a copy, and its bytes."""
    strides, size = [0] * array.ndim, array.itemsize
    for dim in reversed(order):
        if array.strides[dim]:
            strides[dim], size = size, size * array.shape[dim]
    return tuple(strides), size


def _worth_copying(call: Prepared) -> dict[int, Sequence[int]]:
    """For each, the dimensions of its copy, from the farthest apart to the adjacent."""
    if not (call.product.b and call.product.reductions and all(array.size for array in call.arrays)):
        return {}
    loops = loops_of(call)
    work, (outer, inner) = prod(loop.size for loop in loops.values()), fewest_loops(call, loops)
    reads = [prod(loop.size for loop in loops.values() if not loop.strides[at]) for at in range(2)]
    if work < _LEAST_WORK:
        return {}
    summed = summing_order(call, loops)
    room = max(_MOST_BYTES, *(array.nbytes // _SMALLER for array in call.arrays))
    result_bytes = prod(loop.size for loop in outer) * call.type.itemsize
    rooms = [max(room, _MOST_BYTES_IF_OFTEN, result_bytes) if count >= _OFTEN else room for count in reads]
    reads = [count if len(inner) > 1 or call.arrays[at].nbytes <= rooms[at] else 0 for at, count in enumerate(reads)]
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
        """The loops that are left. Merging rows repays a copy only if they are few, and meet many columns."""
        outer, inner = fewest_loops(call, _after(call, loops, {at: orders[at] for at in chosen}))
        if len(outer) > 2 and _are_rows(outer) and outer[-1].size >= _READS:
            is_repaid = outer[-2].size < _MANY_ROWS and outer[-1].size >= _MANY_COLUMNS
            return len(inner) + (len(outer) if is_repaid else 2)
        return len(inner) + len(outer)

    best = min((chosen for number in range(3) for chosen in combinations(reused, number)), key=count)
    for at in () if best else reused:
        is_across = _gives_columns(outer, at) and outer[-1].strides[at] != call.arrays[at].itemsize
        is_shallow = (
            len(inner) == 1
            and inner[0].size <= _SHALLOW
            and reads[at] >= _READS_IF_SHALLOW
            and work >= 16 * _LEAST_WORK
        )
        is_met_again = sum(not loop.strides[at] for loop in outer) > 1 and not _are_rows(outer)
        is_narrow = bool(outer) and bool(outer[-1].strides[at]) and outer[-1].size <= _NARROW
        if (
            is_narrow
            and is_met_again
            and inner[-1].size >= _SHALLOW
            and inner[-1].strides[at] != call.arrays[at].itemsize
        ):
            return {at: orders[at]}  # Dot products would have it packed, a matrix at a time, for all of the other.
        is_dot = len(inner) == 1 and inner[0].size >= _DEEP and set(inner[0].strides[:2]) == {call.arrays[at].itemsize}
        if is_across and not is_dot and (is_shallow or is_met_again):
            return {at: orders[at]}
    return {at: orders[at] for at in best}


def _are_rows(outer: Sequence[Loop]) -> bool:
    """Whether one operand has the last loop alone, and the other has all the rest."""
    return any(all(not loop.strides[at] for loop in outer[:-1]) and outer[-1].strides[at] for at in range(2))


def _gives_columns(outer: Sequence[Loop], at: int) -> bool:
    return bool(outer) and bool(outer[-1].strides[at]) and outer[-1].size >= _FULL_ROW


def _best_order(call: Prepared, loops: Mapping[str, Loop], summed: Sequence[str], at: int) -> Sequence[int]:
    """That of a matmul's operand: the batch, then rows and terms, or terms and columns. A diagonal has none."""
    own, result = [*call.product.operands.values()][at].loops, call.product.loops
    batch = [name for name in result if all(loops[name].strides[:2])]
    free = [name for name in result if name not in batch]
    if _gives_columns(outer := fewest_loops(call, loops)[0], at):
        columns = [*takewhile(lambda name: name in own or loops[name].size == 1, reversed(result))][::-1]
        matrices = [name for name in result if name in batch or name not in columns]
        rest = [name for name in result if name not in matrices]
        order = [*summed, *result] if all(outer[-1].strides[:2]) else [*matrices, *summed, *rest]
    else:
        order = [*batch, *free, *summed]
    is_plain = len(set(own)) == len(own)
    return sorted(range(len(own)), key=lambda dim: order.index(own[dim])) if is_plain else ()


def _after(call: Prepared, loops: Mapping[str, Loop], orders: Mapping[int, Sequence[int]]) -> dict[str, Loop]:
    """The loops once these operands are copied."""
    strides = {name: list(loop.strides) for name, loop in loops.items()}
    for at, order in orders.items():
        names, array = [*call.product.operands.values()][at].loops, call.arrays[at]
        for name, stride in zip(names, _strides(array, order)[0], strict=True):
            strides[name][at] = stride if loops[name].strides[at] else 0
    return {name: Loop(loop.size, tuple(strides[name])) for name, loop in loops.items()}
