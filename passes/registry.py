"""Where each pass and each transform step is declared. A module is imported only when one of its own is asked for."""

from __future__ import annotations

from importlib import import_module

from gemmc.passes.base import Pass

PASSES = {
    "tile": "transforms.tile.TilePass",
    "continuous-tile": "transforms.continuous.ContinuousTilePass",
    "split": "transforms.split.SplitPass",
    "linalg-generalize-named-ops": "transforms.generalize.GeneralizePass",
    "linalg-specialize-generic-ops": "transforms.specialize.SpecializePass",
    "loop-invariant-code-motion": "transforms.licm.LicmPass",
    "loop-invariant-subset-hoisting": "transforms.hoist.HoistPass",
    "scf-for-loop-peeling": "transforms.peel.PeelPass",
    "canonicalize": "canonicalize.CanonicalizePass",
    "scf-for-loop-canonicalization": "canonicalize.LoopCanonicalizationPass",
    "resolve-shaped-type-result-dims": "canonicalize.ResolveDimsPass",
    "cse": "canonicalize.cse.CsePass",
    "vectorize": "transforms.vectorize.VectorizePass",
    "bufferize": "lowering.bufferize.BufferizePass",
    "one-shot-bufferize": "lowering.bufferize.one_shot.OneShotBufferizePass",
    "convert-linalg-to-loops": "lowering.to_loops.ConvertLinalgToLoopsPass",
    "lower-affine": "lowering.lower_affine.LowerAffinePass",
    "guard": "lowering.guard.GuardPass",
    "transform-interpreter": "transform_dialect.TransformInterpreterPass",
    "transform-preload-library": "transform_dialect.PreloadLibraryPass",
    "test-transform-dialect-erase-schedule": "transform_dialect.EraseSchedulePass",
    "schedule": "schedule.cpu.SchedulePass",
    "print-schedule": "schedule.cpu.PrintSchedulePass",
    "pack-operand": "transforms.pack_operand.PackOperandPass",
    "widen-sum": "transforms.widen_sum.WidenSumPass",
    "block-sum": "transforms.block_sum.BlockSumPass",
    "sum-from-zero": "transforms.block_sum.SumFromZeroPass",
    "branch-on-size": "transforms.branch_on_size.BranchOnSizePass",
    "version": "graph.version.VersionPass",
    "fit-dot": "transforms.fit_dot.FitDotPass",
    "lower-to-gpu": "schedule.gpu.LowerToGpuPass",
    "print-gpu-schedule": "schedule.gpu.PrintGpuSchedulePass",
    "place-on-gpu": "lowering.gpu.place.PlaceOnGpuPass",
    "launch": "lowering.gpu.launch.LaunchPass",
}
"""The class of each flag, within gemmc.passes."""

STEP_MODULES = {
    "structured.tile_using_for": "transforms.tile",
    "structured.tile_using_forall": "transforms.tile",
    "structured.tile_reduction_using_for": "transforms.tile_reduction",
    "structured.fuse": "transforms.fuse",
    "structured.fuse_into_containing_op": "transforms.fuse",
    "structured.vectorize": "transforms.vectorize",
    "structured.vectorize_children_and_apply_patterns": "transforms.vectorize",
    "structured.continuous_tile_sizes": "transforms.continuous",
    "structured.multitile_sizes": "transforms.multitile",
    "structured.split": "transforms.split",
    "structured.split_reduction": "transforms.split_reduction",
    "structured.generalize": "transforms.generalize",
    "structured.specialize": "transforms.specialize",
    "structured.interchange": "transforms.interchange",
    "structured.pad": "transforms.pad",
    "structured.pack": "transforms.pack",
    "structured.promote": "transforms.promote",
    "loop.peel": "transforms.peel",
    "loop.unroll": "transforms.unroll",
    "apply_licm": "transforms.licm",
    "loop.hoist_loop_invariant_subsets": "transforms.hoist",
    "structured.hoist_redundant_vector_transfers": "transforms.hoist",
    "bufferization.one_shot_bufferize": "lowering.bufferize.one_shot",
    "apply_patterns": "canonicalize",
    "apply_dce": "canonicalize",
    "apply_cse": "canonicalize.cse",
}
"""The module of each step that rewrites the payload. Those that only steer a schedule are in transform_dialect."""


def pass_class(flag: str) -> type[Pass]:
    module, _, name = PASSES[flag].rpartition(".")
    kind: type[Pass] = getattr(import_module(f"gemmc.passes.{module}"), name)
    return kind


def load_step(name: str) -> None:
    if module := STEP_MODULES.get(name.removeprefix("transform.")):
        import_module(f"gemmc.passes.{module}")
