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
    "linalg-fuse-elementwise-ops": "graph.fuse_elementwise.FuseElementwisePass",
    "linalg-fold-unit-extent-dims": "graph.unit_dims.FoldUnitExtentDimsPass",
    "resolve-sizes": "graph.sizes.ResolveSizesPass",
    "simplify-graph": "graph.simplify.SimplifyGraphPass",
    "expand-powers": "graph.bodies.ExpandPowersPass",
    "move-factors": "graph.move_factors.MoveFactorsPass",
    "narrow-operands": "graph.narrow_operands.NarrowOperandsPass",
    "choose-layouts": "graph.layouts.ChooseLayoutsPass",
    "outline-kernels": "graph.outline.OutlineKernelsPass",
    "linalg-block-pack-matmul": "transforms.layout.pack_matmul.BlockPackMatmulPass",
    "loop-invariant-code-motion": "transforms.loops.licm.LicmPass",
    "loop-invariant-subset-hoisting": "transforms.loops.hoist.HoistPass",
    "scf-for-loop-peeling": "transforms.loops.peel.PeelPass",
    "canonicalize": "canonicalize.CanonicalizePass",
    "scf-for-loop-canonicalization": "canonicalize.LoopCanonicalizationPass",
    "resolve-shaped-type-result-dims": "canonicalize.ResolveDimsPass",
    "cse": "canonicalize.cse.CsePass",
    "inline": "graph.inline.InlinePass",
    "symbol-dce": "graph.inline.SymbolDcePass",
    "fold-memref-alias-ops": "patterns.FoldMemrefAliasOpsPass",
    "eliminate-empty-tensors": "lowering.bufferize.destinations.EliminateEmptyTensorsPass",
    "vectorize": "transforms.vectorize.VectorizePass",
    "bufferize": "lowering.bufferize.BufferizePass",
    "one-shot-bufferize": "lowering.bufferize.one_shot.OneShotBufferizePass",
    "convert-linalg-to-loops": "lowering.to_loops.ConvertLinalgToLoopsPass",
    "convert-linalg-to-affine-loops": "lowering.to_loops.ConvertLinalgToAffineLoopsPass",
    "convert-linalg-to-parallel-loops": "lowering.to_loops.ConvertLinalgToParallelLoopsPass",
    "lower-affine": "lowering.lower_affine.LowerAffinePass",
    "affine-loop-tile": "transforms.loops.affine.AffineLoopTilePass",
    "affine-loop-unroll": "transforms.loops.unroll.AffineLoopUnrollPass",
    "guard": "lowering.guard.GuardPass",
    "transform-interpreter": "transform_dialect.TransformInterpreterPass",
    "transform-preload-library": "transform_dialect.PreloadLibraryPass",
    "test-transform-dialect-erase-schedule": "transform_dialect.EraseSchedulePass",
    "schedule": "schedule.cpu.SchedulePass",
    "print-schedule": "schedule.cpu.PrintSchedulePass",
    "pack-operand": "transforms.layout.pack_operand.PackOperandPass",
    "widen-sum": "transforms.loops.widen_sum.WidenSumPass",
    "block-sum": "transforms.loops.block_sum.BlockSumPass",
    "sum-from-zero": "transforms.loops.block_sum.SumFromZeroPass",
    "branch-on-size": "transforms.loops.branch_on_size.BranchOnSizePass",
    "version": "graph.version.VersionPass",
    "tile-group": "graph.tile_group.TileGroupPass",
    "fit-dot": "transforms.fit_dot.FitDotPass",
    "lower-to-gpu": "schedule.gpu.LowerToGpuPass",
    "print-gpu-schedule": "schedule.gpu.PrintGpuSchedulePass",
    "place-on-gpu": "lowering.gpu.place.PlaceOnGpuPass",
    "inline-kernels": "lowering.gpu.inline_kernels.InlineKernelsPass",
    "loops-to-grid": "lowering.gpu.loops_to_grid.LoopsToGridPass",
    "split-sum": "lowering.gpu.split_sum.SplitSumPass",
    "fuse-chain": "lowering.gpu.fuse_chain.FuseChainPass",
    "promote-tile": "lowering.gpu.promote_tile.PromoteTilePass",
    "copy-async": "lowering.gpu.copy_async.CopyAsyncPass",
    "distribute": "lowering.gpu.distribute.DistributePass",
    "fit-fma": "lowering.gpu.fit_fma.FitFmaPass",
    "fit-mma": "lowering.gpu.fit_mma.FitMmaPass",
    "fit-wgmma": "lowering.gpu.fit_wgmma.FitWgmmaPass",
    "cluster": "lowering.gpu.cluster.ClusterPass",
    "order-tiles": "lowering.gpu.order_tiles.OrderTilesPass",
    "resident": "lowering.gpu.resident.ResidentPass",
    "specialize-warps": "lowering.gpu.specialize.SpecializeWarpsPass",
    "launch": "schedule.gpu.shorthand.LaunchPass",
}
"""The class of each flag, within gemmc.passes."""

_STEPS = {
    "canonicalize": "apply_dce",
    "canonicalize.cse": "apply_cse",
    "lowering.bufferize.destinations": "bufferization.eliminate_empty_tensors structured.eliminate_empty_tensors"
    " bufferization.empty_tensor_to_alloc_tensor"
    " structured.rewrite_in_destination_passing_style",
    "lowering.bufferize.one_shot": "bufferization.one_shot_bufferize",
    "lowering.bufferize.to_allocation": "structured.bufferize_to_allocation structured.promote_tensor",
    "lowering.gpu.async_groups": "nvgpu.create_async_groups",
    "lowering.gpu.copy_tma": "nvgpu.rewrite_copy_as_tma",
    "lowering.gpu.fit_mma": "nvgpu.rewrite_matmul_as_mma_sync",
    "lowering.gpu.map_blocks": "gpu.map_forall_to_blocks",
    "lowering.gpu.map_copy": "structured.gpu.map_copy_to_threads",
    "lowering.gpu.map_threads": "gpu.map_nested_forall_to_threads",
    "lowering.gpu.pipeline_copies": "nvgpu.pipeline_shared_memory_copies",
    "lowering.to_loops": "structured.convert_to_loops",
    "patterns": "apply_patterns",
    "transform_dialect.match_structured": "match.structured match.structured.rank match.structured.num_inputs"
    " match.structured.num_inits match.structured.elemental_bitwidth"
    " match.structured.dim match.structured.input match.structured.init"
    " match.structured.result match.structured.body"
    " match.structured.classify_contraction_dims"
    " match.structured.classify_convolution_dims",
    "transform_dialect.matching": "collect_matching foreach_match select replicate num_associations"
    " get_operand get_result get_defining_op get_type match.operation_name"
    " match.operation_empty match.param.cmpi",
    "transforms.continuous": "structured.continuous_tile_sizes",
    "transforms.decompose": "structured.decompose",
    "transforms.fuse": "structured.fuse structured.fuse_into_containing_op",
    "transforms.generalize": "structured.generalize",
    "transforms.interchange": "structured.interchange",
    "transforms.layout.flatten": "structured.flatten_elementwise",
    "transforms.layout.hoist_pad": "structured.hoist_pad",
    "transforms.layout.img2col": "structured.convert_conv2d_to_img2col",
    "transforms.layout.lower_pack": "structured.lower_pack structured.lower_unpack",
    "transforms.layout.pack": "structured.pack",
    "transforms.layout.pack_matmul": "structured.pack_greedily",
    "transforms.layout.pack_transpose": "structured.pack_transpose",
    "transforms.layout.pad": "structured.pad",
    "transforms.layout.promote": "structured.promote",
    "transforms.loops.coalesce": "loop.coalesce",
    "transforms.loops.forall": "loop.forall_to_for loop.forall_to_parallel",
    "transforms.loops.fuse_sibling": "loop.fuse_sibling",
    "transforms.loops.hoist": "loop.hoist_loop_invariant_subsets structured.hoist_redundant_vector_transfers",
    "transforms.loops.licm": "apply_licm",
    "transforms.loops.multibuffer": "memref.multibuffer",
    "transforms.loops.outline": "loop.outline",
    "transforms.loops.peel": "loop.peel",
    "transforms.loops.pipeline": "loop.pipeline",
    "transforms.loops.unroll": "loop.unroll loop.unroll_and_jam",
    "transforms.multitile": "structured.multitile_sizes",
    "transforms.softmax": "structured.decompose_interface",
    "transforms.specialize": "structured.specialize",
    "transforms.split": "structured.split",
    "transforms.split_reduction": "structured.split_reduction",
    "transforms.tile": "structured.tile_using_for structured.tile_using_forall structured.scalarize",
    "transforms.tile_reduction": "structured.tile_reduction_using_for structured.tile_reduction_using_forall",
    "transforms.vectorize": "structured.vectorize structured.vectorize_children_and_apply_patterns",
}
"""The steps that each module declares. Those that only steer a schedule are always loaded."""
STEP_MODULES = {step: module for module, steps in _STEPS.items() for step in steps.split()}


def pass_class(flag: str) -> type[Pass]:
    module, _, name = PASSES[flag].rpartition(".")
    kind: type[Pass] = getattr(import_module(f"gemmc.passes.{module}"), name)
    return kind


def load_step(name: str) -> None:
    if module := STEP_MODULES.get(name.removeprefix("transform.")):
        import_module(f"gemmc.passes.{module}")
