"""The record of choices that a schedule is written from."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    """Sizes are given for each loop of a group's anchor.

    for each block of the parallel loops, perhaps on threads:
        for each block of the reduction loops:
            pack the operands in `packed`
            for each tile, with the loops in `order`:
                for each step of the reduction loops, `unroll` at a time:
                    update the tile in registers
    """

    blocks: tuple[int, ...]
    """What stays in cache. 0 stands for the whole loop."""
    tile: tuple[int, ...]
    """What stays in registers: the shape of the vector ops."""
    order: tuple[int, ...]
    threaded: bool = False
    packed: tuple[int, ...] = ()
    unroll: int = 1
    peeled: tuple[int, ...] = ()
    """The loops whose short last tile gets code of its own, in place of masks on every tile."""
