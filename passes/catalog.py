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
from gemmc.dialects import ir, register
from gemmc.dialects.structured import structured_ops
from gemmc.dialects.views import LOOPS
from gemmc.passes.gpu_plan import Plan


@dataclass(frozen=True)
class Pass(ModulePass):
    """Its flag is its name less `gemmc-`, its options are its fields, and its docstring is its help."""

    name: ClassVar[str]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        """Run on a host's module. Its context learns the ops that it lacks."""
        register(ctx)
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
        from gemmc.passes.tile import cache_tiles, contractions, tile_using_for

        for op in contractions(root):
            tile_using_for(op, self.sizes or cache_tiles(op, target.select().l2_bytes))


@dataclass(frozen=True)
class ContinuousTilePass(Pass):
    """Tile one loop of each contraction by the target size, and what is left of it by smaller powers of two."""

    name = "gemmc-continuous-tile"
    dimension: int
    target_size: int

    def run(self, root: Operation) -> None:
        from gemmc.passes.continuous import continuous_tile
        from gemmc.passes.tile import contractions

        for op in contractions(root):
            continuous_tile(op, self.dimension, self.target_size)


@dataclass(frozen=True)
class SplitPass(Pass):
    """Split each contraction in two, after that many iterations of one loop."""

    name = "gemmc-split"
    dimension: int
    point: int

    def run(self, root: Operation) -> None:
        from gemmc.passes.split import split
        from gemmc.passes.tile import contractions

        for op in contractions(root):
            split(op, self.dimension, self.point)


@dataclass(frozen=True)
class GeneralizePass(Pass):
    """Write each named structured op as a linalg.generic."""

    name = "gemmc-linalg-generalize-named-ops"

    def run(self, root: Operation) -> None:
        from gemmc.passes.generalize import generalize

        for op in structured_ops(root):
            generalize(op)


@dataclass(frozen=True)
class SpecializePass(Pass):
    """Write each linalg.generic as a named op, where there is one."""

    name = "gemmc-linalg-specialize-generic-ops"

    def run(self, root: Operation) -> None:
        from gemmc.passes.specialize import try_specialize

        for op in structured_ops(root):
            try_specialize(op)


@dataclass(frozen=True)
class LicmPass(Pass):
    """Move pure ops out of the loops that they do not depend on."""

    name = "gemmc-loop-invariant-code-motion"

    def run(self, root: Operation) -> None:
        from gemmc.passes.licm import licm

        for loop in reversed(ir.walk(root, *LOOPS)):
            licm(loop)


@dataclass(frozen=True)
class HoistPass(Pass):
    """Carry a slice or a vector through a loop that takes it out and puts it back in each iteration."""

    name = "gemmc-loop-invariant-subset-hoisting"

    def run(self, root: Operation) -> None:
        from gemmc.passes.hoist import hoist_subsets

        hoist_subsets(root)


@dataclass(frozen=True)
class PeelPass(Pass):
    """Split the short last iteration off each scf.for, or else the first one."""

    name = "gemmc-scf-for-loop-peeling"
    peel_front: bool = False
    skip_partial: bool = True

    def run(self, root: Operation) -> None:
        from gemmc.passes.peel import peel_all

        peel_all(root, self.peel_front, self.skip_partial)


@dataclass(frozen=True)
class CanonicalizePass(Pass):
    """Fold constants, sizes, slices and trivial loops, and erase dead code.

    The options steer upstream's pattern driver. The folds here always run to the end.
    """

    name = "gemmc-canonicalize"
    top_down: bool = True
    region_simplify: str = "normal"
    max_iterations: int = 10
    max_num_rewrites: int = -1
    test_convergence: bool = False

    def run(self, root: Operation) -> None:
        from gemmc.passes.canonicalize import canonicalize

        canonicalize(root)


@dataclass(frozen=True)
class LoopCanonicalizationPass(Pass):
    """Upstream's name for some of what --canonicalize does."""

    name = "gemmc-scf-for-loop-canonicalization"

    def run(self, root: Operation) -> None:
        CanonicalizePass().run(root)


@dataclass(frozen=True)
class ResolveDimsPass(Pass):
    """Upstream's name for some of what --canonicalize does."""

    name = "gemmc-resolve-shaped-type-result-dims"

    def run(self, root: Operation) -> None:
        CanonicalizePass().run(root)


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
class OneShotBufferizePass(Pass):
    """--bufferize under upstream's name. The options from allow-return-allocs-from-loops on change nothing."""

    name = "gemmc-one-shot-bufferize"
    bufferize_function_boundaries: bool = False
    function_boundary_type_conversion: str = "infer-layout-map"
    test_analysis_only: bool = False
    allow_return_allocs_from_loops: bool = False
    allow_unknown_ops: bool = False
    analysis_heuristic: str = "bottom-up"
    check_parallel_regions: bool = True
    copy_before_write: bool = False
    unknown_type_conversion: str = "fully-dynamic-layout-map"

    def run(self, root: Operation) -> None:
        from gemmc.passes.one_shot import one_shot_bufferize

        layout = self.function_boundary_type_conversion
        one_shot_bufferize(root, self.bufferize_function_boundaries, layout, self.test_analysis_only)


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
    debug_payload_root_tag: str | None = None
    disable_expensive_checks: bool = False

    def run(self, root: Operation) -> None:
        from gemmc.passes.transform import apply_schedule

        apply_schedule(root, self.entry_point, self.debug_payload_root_tag)


@dataclass(frozen=True)
class PreloadLibraryPass(Pass):
    """Add the named sequences in these files, separated by commas, to the module."""

    name = "gemmc-transform-preload-library"
    transform_library_paths: str

    def run(self, root: Operation) -> None:
        from gemmc.passes.transform import preload

        for path in self.transform_library_paths.split(","):
            preload(root, path)


@dataclass(frozen=True)
class EraseSchedulePass(Pass):
    """Erase the module's schedule, and each nested module that held nothing else."""

    name = "gemmc-test-transform-dialect-erase-schedule"

    def run(self, root: Operation) -> None:
        from gemmc.passes.transform import erase_schedule

        erase_schedule(root)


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
    order: tuple[int, ...] = ()
    words: bool = False

    def run(self, root: Operation) -> None:
        from gemmc.passes.pack_operand import pack_operand

        pack_operand(root, self.loops, self.order, self.words)


@dataclass(frozen=True)
class WidenSumPass(Pass):
    """As a schedule step on a loop: keep the lanes of the reduction that it carries apart until it ends."""

    name = "gemmc-widen-sum"

    def run(self, root: Operation) -> None:
        from gemmc.passes.widen_sum import widen_sum

        widen_sum(root)


@dataclass(frozen=True)
class BlockSumPass(Pass):
    """As a schedule step on a loop: add each float sum that it carries in blocks of that many iterations."""

    name = "gemmc-block-sum"
    size: int

    def run(self, root: Operation) -> None:
        from gemmc.passes.block_sum import block_sum

        block_sum(root, self.size)


@dataclass(frozen=True)
class SumFromZeroPass(Pass):
    """As a schedule step on a loop: start each float sum that it carries from zero, and add its initial value last."""

    name = "gemmc-sum-from-zero"

    def run(self, root: Operation) -> None:
        from gemmc.passes.block_sum import sum_from_zero

        sum_from_zero(root)


@dataclass(frozen=True)
class BranchOnSizePass(Pass):
    """As a schedule step on a loop over tiles: copy its body for tiles of at most each of these sizes."""

    name = "gemmc-branch-on-size"
    sizes: tuple[int, ...]

    def run(self, root: Operation) -> None:
        from gemmc.passes.branch_on_size import branch_on_size

        branch_on_size(root, self.sizes)


@dataclass(frozen=True)
class VersionPass(Pass):
    """As a schedule step on a structured op: when its loops fit a condition, run a copy that expects these sizes."""

    name = "gemmc-version"
    when: str
    sizes: tuple[int, ...] = ()

    def run(self, root: Operation) -> None:
        from gemmc.passes.scheduler.groups import chain_of
        from gemmc.passes.version import version

        version(chain_of(root), root, self.when, self.sizes)


@dataclass(frozen=True)
class FitDotPass(Pass):
    """As a schedule step on a product of bytes: rewrite it for a dot-product instruction, u8s8 or s16s16."""

    name = "gemmc-fit-dot"
    kind: str
    unsigned: int = 1

    def run(self, root: Operation) -> None:
        from gemmc.passes.fit_dot import fit_dot

        fit_dot(root, self.kind, self.unsigned)


@dataclass(frozen=True)
class LowerToGpuPass(Pass):
    """Apply the module's schedule, if any, and turn the structured ops that remain into kernels."""

    name = "gemmc-lower-to-gpu"
    arch: str = "sm_90a"

    def run(self, root: Operation) -> None:
        from gemmc.passes.gpu import lower_to_gpu

        lower_to_gpu(root, self.arch)


@dataclass(frozen=True)
class PrintGpuSchedulePass(Pass):
    """Append the automatic schedule for a GPU to the module as transform IR, unapplied."""

    name = "gemmc-print-gpu-schedule"
    arch: str = "sm_90a"

    def run(self, root: Operation) -> None:
        from gemmc.passes.gpu import print_gpu_schedule

        print_gpu_schedule(root, self.arch)


@dataclass(frozen=True)
class PlaceOnGpuPass(Pass):
    """Bufferize, and mark each function whose buffers can all stay in device memory."""

    name = "gemmc-place-on-gpu"

    def run(self, root: Operation) -> None:
        from gemmc.passes.gpu.place import place_on_gpu

        place_on_gpu(root)


@dataclass(frozen=True)
class LaunchPass(Pass, Plan):
    """As a schedule step on a structured op on memrefs: make it a kernel of kind threads, fma, mma or wgmma."""

    name = "gemmc-launch"

    def run(self, root: Operation) -> None:
        from gemmc.passes.gpu.launch import launch

        launch(root, self)


PASSES: dict[str, type[Pass]] = {kind.name.removeprefix("gemmc-"): kind for kind in Pass.__subclasses__()}
