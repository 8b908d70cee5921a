"""Every pass, as a thin xDSL ModulePass. Each imports its transform when it runs, which keeps start-up short."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from gemmc import target


@dataclass(frozen=True)
class Pass(ModulePass):
    """Its flag is its name less `gemmc-`, its options are its fields, and its docstring is its help."""

    name: ClassVar[str]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.run(op)

    @abstractmethod
    def run(self, root: Operation) -> None:
        """Rewrite what is nested in a module, a function or any other op."""


@dataclass(frozen=True)
class TilePass(Pass):
    """Tile each contraction by these sizes, or else for this CPU's caches. A zero leaves a loop alone."""

    name = "gemmc-tile"
    sizes: tuple[int, ...] = ()

    def run(self, root: Operation) -> None:
        from gemmc.passes.tile import contractions, tile_using_for

        for op in contractions(root):
            if self.sizes:
                tile_using_for(op, self.sizes)
            else:
                from gemmc.passes.plan import cache_tiles

                tile_using_for(op, cache_tiles(op, target.select()))


@dataclass(frozen=True)
class CanonicalizePass(Pass):
    """Fold constants, sizes, slices and trivial loops, and erase dead code."""

    name = "gemmc-canonicalize"

    def run(self, root: Operation) -> None:
        from gemmc.passes.canonicalize import canonicalize

        canonicalize(root)


PASSES: dict[str, type[Pass]] = {kind.name.removeprefix("gemmc-"): kind for kind in Pass.__subclasses__()}
