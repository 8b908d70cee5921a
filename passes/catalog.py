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
                from gemmc.passes.scheduler.model import cache_tiles

                tile_using_for(op, cache_tiles(op, target.select()))


@dataclass(frozen=True)
class CanonicalizePass(Pass):
    """Fold constants, sizes, slices and trivial loops, and erase dead code."""

    name = "gemmc-canonicalize"

    def run(self, root: Operation) -> None:
        from gemmc.passes.canonicalize import canonicalize

        canonicalize(root)


@dataclass(frozen=True)
class CsePass(Pass):
    """Merge pure ops that compute the same value."""

    name = "gemmc-cse"

    def run(self, root: Operation) -> None:
        from gemmc.passes.cse import cse

        cse(root)


@dataclass(frozen=True)
class VectorizePass(Pass):
    """Turn each structured op into vector ops; one too large for registers is tiled first."""

    name = "gemmc-vectorize"

    def run(self, root: Operation) -> None:
        from gemmc.passes.vectorize import vectorize_all

        vectorize_all(root, target.select().vector_bytes)


@dataclass(frozen=True)
class BufferizePass(Pass):
    """Replace every tensor by a memref, in place wherever that is safe."""

    name = "gemmc-bufferize"

    def run(self, root: Operation) -> None:
        from gemmc.passes.bufferize import bufferize

        bufferize(root)


@dataclass(frozen=True)
class ConvertLinalgToLoopsPass(Pass):
    """Lower structured ops on memrefs to loops of loads and stores."""

    name = "gemmc-convert-linalg-to-loops"

    def run(self, root: Operation) -> None:
        from gemmc.passes.to_loops import convert_linalg_to_loops

        convert_linalg_to_loops(root)


@dataclass(frozen=True)
class LowerAffinePass(Pass):
    """Lower affine ops to arith, scf and memref ops."""

    name = "gemmc-lower-affine"

    def run(self, root: Operation) -> None:
        from gemmc.passes.lower_affine import lower_affine

        lower_affine(root)


@dataclass(frozen=True)
class GuardPass(Pass):
    """Assert at run time each size and index that cannot be proved right."""

    name = "gemmc-guard"

    def run(self, root: Operation) -> None:
        from gemmc.passes.guard import guard

        guard(root)


@dataclass(frozen=True)
class TransformInterpreterPass(Pass):
    """Apply the schedule in the module, and erase it."""

    name = "gemmc-transform-interpreter"
    entry_point: str = "__transform_main"

    def run(self, root: Operation) -> None:
        from gemmc.passes.transform import apply_schedule

        apply_schedule(root, self.entry_point)


@dataclass(frozen=True)
class SchedulePass(Pass):
    """Apply the module's schedule, if any, and then the automatic one."""

    name = "gemmc-schedule"
    cpu: str | None = None
    threads: int | None = None

    def run(self, root: Operation) -> None:
        from gemmc.passes.scheduler import schedule

        schedule(root, target.select(self.cpu, self.threads))


@dataclass(frozen=True)
class PrintSchedulePass(Pass):
    """Append the automatic schedule to the module as transform IR, unapplied."""

    name = "gemmc-print-schedule"
    cpu: str | None = None
    threads: int | None = None

    def run(self, root: Operation) -> None:
        from gemmc.passes.scheduler import print_schedule

        print_schedule(root, target.select(self.cpu, self.threads))


@dataclass(frozen=True)
class PackOperandPass(Pass):
    """As a schedule step on a vector op: compute its values into a buffer in front of that many loops."""

    name = "gemmc-pack-operand"
    loops: int

    def run(self, root: Operation) -> None:
        from gemmc.passes.pack_operand import pack_operand

        pack_operand(root, self.loops)


PASSES: dict[str, type[Pass]] = {kind.name.removeprefix("gemmc-"): kind for kind in Pass.__subclasses__()}
