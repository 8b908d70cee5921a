"""The record of choices that a schedule is written from."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Packing:
    operand: int
    loops: int
    """How many of the tile loops, from the innermost, it is packed in front of."""
    last: int | None = None
    """The loop that the packed rows run along, if it is not the operand's last."""
    interleaved: bool = False
    """Whether its integers are packed as dot-product instructions take them: several steps of k to 32 bits."""
    once: bool = False
    """Whether it is packed whole, in front of all loops, because it is bound."""
    ahead: tuple[int, ...] = ()
    """How far ahead packing fetches, in the last dimensions of the operand."""
    stored: bool = False
    """Whether it is packed as it is read, and not as the factor that is computed from it."""
    piece: tuple[int, ...] = ()
    """The lanes and the steps of the pieces that are transposed in registers, if it lies along the reduction."""


@dataclass(frozen=True)
class Prefetch:
    operand: int
    ahead: tuple[int, ...]
    """How far ahead of each read, in the last dimensions of the operand, or of its buffer if it is packed."""
    near: bool = False
    """Whether into L1, and not L2."""


@dataclass(frozen=True)
class CpuPlan:
    """Sizes are given for each loop of a group's anchor.

    for each block of the parallel loops, perhaps on threads:
        for each block of the reduction loops:
            pack operands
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
    tasks: tuple[int, int] | None = None
    """How many blocks the threads should get, and a loop of unknown length whose blocks shrink to give them."""
    deeper: tuple[int, int, int] | None = None
    """A reduction loop, a size and a second loop. When the second fits one tile, blocks of the first get that size."""
    packed: tuple[Packing, ...] = ()
    along_k: bool = False
    """Whether registers run along the reduction, not along the output."""
    flat: bool = False
    """Whether a tile is several whole matrices, whose rows lie end to end in registers."""
    along: int | None = None
    """The loop of the output that registers run along, if it is not the last."""
    innermost: int | None = None
    """The loop of the reduction whose steps follow each other."""
    unroll: int = 1
    peeled: tuple[int, ...] = ()
    """The loops whose short last tile gets code of its own, in place of masks on every tile."""
    branched: tuple[tuple[int, tuple[int, ...]], ...] = ()
    """Loops of unknown length, each with the sizes of short tiles that get code of their own."""
    prefetch: Prefetch | None = None
    next_output: int = 0
    """How many columns on from each store the output is fetched into L1."""
    next_panel: int = 0
    """How many bytes on the next panel of a packed B begins, if it is fetched while the rows use this one."""
    finish: tuple[int, ...] = ()
    """A tile for the epilogue, if that runs in loops of its own once a block's sums are done."""
