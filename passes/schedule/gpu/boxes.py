"""The part of an op's output that one block of threads computes."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from gemmc.passes.lowering.gpu.chain import Chain
from gemmc.passes.schedule.gpu.plan import GpuPlan
from gemmc.passes.schedule.sizes import static_bounds

_THREADS = 256
_IN_A_THREAD, _MANY = 8, 1 << 20
"""A thread takes so many elements of an elementwise op that has so many in all."""
_ROWS_IF_UNKNOWN = 4


def block_threads(plan: GpuPlan) -> int:
    return max(_THREADS, plan.lanes * plan.gap)


def box_for(chain: Chain, plan: GpuPlan, sizes: Sequence[int] = ()) -> tuple[int, ...]:
    """It takes the last dimensions whole, as far as they fit. `sizes` are those of the anchor's loops, if known."""
    bounds = static_bounds(chain.anchor)
    lengths = [bounds[loop] or (1 << (sizes[loop] - 1).bit_length() if sizes else None) for loop in chain.loops]
    room, box = block_threads(plan) // plan.lanes, list[int]()
    if not chain.anchor.reductions and prod(length or _MANY for length in lengths) >= _MANY:
        room *= _IN_A_THREAD
    for at, length in reversed([*enumerate(lengths)]):
        if length is None:  # It may be short, so the dimension before gets a share.
            length = max(1, room // (_ROWS_IF_UNKNOWN**2 if room > _THREADS else _ROWS_IF_UNKNOWN)) if at else room
        box.insert(0, max(1, min(length, room)))
        room //= box[0]
    return tuple(box)
