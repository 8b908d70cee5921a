"""The record of choices that a kernel is built from."""

from __future__ import annotations

from dataclasses import dataclass

KINDS = {
    "threads": (),
    "fma": ("tile", "band"),
    "mma": ("tile", "stages", "band"),
    "wgmma": ("tile", "stages", "cluster", "band", "teams"),
}
"""Each kind of kernel, and the fields of a plan that it reads."""


@dataclass(frozen=True)
class Plan:
    kind: str = "threads"
    """A thread for each element; tiles on the plain units; sm_80's tensor cores; or sm_90a's."""
    tile: tuple[int, ...] = (128, 128)
    """The rows and columns of the output that a block computes at a time."""
    stages: int = 3
    """How many steps of the reduction shared memory holds for the tensor cores."""
    cluster: tuple[int, ...] = (1, 1)
    """How many blocks, down and across, share their loads."""
    band: int = 8
    """How many rows of tiles, or of clusters, are taken together."""
    teams: int = 1
    """How many tiles a block has in work, so that finishing one overlaps with multiplying the next."""
    small: int = 0
    """If the output's size is dynamic, up to how many elements it gets a version with a plan of its own."""
    splits: int = 1
    """Into how many parts the reduction is split first. A second kernel adds them up."""

    @property
    def options(self) -> dict[str, object]:
        """Those of the gemmc-launch step."""
        return {name: getattr(self, name) for name in ("kind", *KINDS.get(self.kind, ()))}
