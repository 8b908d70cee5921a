"""The record of choices that the steps of a GPU kernel are written from."""

from __future__ import annotations

from dataclasses import dataclass

KINDS = ("threads", "fma", "mma", "wgmma")


@dataclass(frozen=True)
class GpuPlan:
    kind: str = "threads"
    """A thread for each element; tiles on the plain units; the tensor cores by warps; or those of sm_90a."""
    tile: tuple[int, ...] = (128, 128)
    """The rows and columns of a product that a block computes at a time."""
    stages: int = 3
    """How many steps of the reduction shared memory holds."""
    cluster: tuple[int, ...] = (1, 1)
    """How many blocks, down and across, share their loads."""
    band: int = 8
    """How many rows of tiles, or of clusters, are taken together."""
    teams: int = 1
    """How many tiles a block has in work, so that finishing one overlaps with multiplying the next."""
    spread: int = 0
    """Up to how many blocks the reduction is split, if the output alone gives fewer. A second kernel merges."""
    lanes: int = 1
    """How many threads share the reduction of one element, in a kernel of threads and in a merge."""
    gap: int = 1
    """How many threads apart the lanes of one element are. Those in between take the next elements."""
    depth: int = 0
    """How much of the reduction a step takes, if that is less than the kind's own."""
    units: tuple[int, ...] = ()
    """How many threads of `fma`, or warps of `mma`, go down and across the tile, if not as many as it suggests."""
    box: tuple[int, ...] = ()
    """The part of the output that a block of threads computes, if it is not to follow from the op's sizes."""
