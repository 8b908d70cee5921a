"""The record of choices that a GPU kernel is built from."""

from __future__ import annotations

from dataclasses import dataclass

KINDS = {
    "threads": (),
    "fma": ("tile", "stages", "band"),
    "mma": ("tile", "stages", "band"),
    "wgmma": ("tile", "stages", "cluster", "band", "teams"),
}
"""Each kind of kernel, and the fields of a plan that it reads."""


@dataclass(frozen=True)
class GpuPlan:
    kind: str = "threads"
    """A thread for each element; tiles on the plain units; sm_80's tensor cores; or sm_90a's."""
    tile: tuple[int, ...] = (128, 128)
    """The rows and columns of the output that a block computes at a time."""
    stages: int = 3
    """How many steps of the reduction shared memory holds."""
    cluster: tuple[int, ...] = (1, 1)
    """How many blocks, down and across, share their loads."""
    band: int = 8
    """How many rows of tiles, or of clusters, are taken together."""
    teams: int = 1
    """How many tiles a block has in work, so that finishing one overlaps with multiplying the next."""
    prefetch: int = 0
    """How many steps of its first tile a block asks L2 for while the kernel before still runs."""
    spread: int = 0
    """Up to how many blocks the reduction is split, if the output alone gives fewer. A second kernel merges."""
    lanes: int = 1
    """How many threads share the reduction of one element, in a kernel of threads and in a merge."""
    gap: int = 1
    """How many threads apart the lanes of one element are. Those in between take the next elements."""

    @property
    def options(self) -> dict[str, object]:
        """Those of the gemmc-launch step."""
        changed = (
            name for name in ("prefetch", "spread", "lanes", "gap") if getattr(self, name) != getattr(GpuPlan, name)
        )
        return {name: getattr(self, name) for name in ("kind", *KINDS.get(self.kind, ()), *changed)}
