"""What `explain` finds out about a function, for the report and the page to show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from gemmc.compiler.tools.bottleneck import Bottleneck, RegisterTile, Roofline
from gemmc.compiler.tools.profile import KernelTime
from gemmc.compiler.tools.stages import Stage
from gemmc.runtime.arguments import describe
from gemmc.runtime.dtypes import Array

COLUMNS = ("loop", "trips", "one trip touches", "fits")


@dataclass
class Findings:
    function: str
    inputs: Sequence[Array] = field(repr=False)
    stages: Sequence[Stage] = field(repr=False)
    code: str = field(repr=False)
    """The emitted C or CUDA."""
    facts: dict[str, str] = field(default_factory=dict)
    rows: Sequence[tuple[str, str, str, str]] = ()
    """The loop nest on a CPU, under COLUMNS."""
    kernels: Sequence[KernelTime] = ()
    """Of a function that is cut into kernels, the slowest first. The loop nest is then that one's."""
    tile: RegisterTile | None = None
    bottleneck: Bottleneck | None = None
    roofline: Roofline | None = None
    swizzle: int = 0
    """The bytes in a swizzled row of shared memory, if any is."""

    @property
    def title(self) -> str:
        return f"@{self.function}({', '.join(map(describe, self.inputs))})"
